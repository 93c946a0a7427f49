//! Holds masterlb to its promises. It knows only the mock's state, the cluster's objects and who
//! wrote what. It shares no code with the product, and goes by none of the product's marks.
//! The checks that need no history are the suite's too, in `support::checker`.
//!
//! No write can be made conditional on another resource. So harm is excused when it comes of a
//! change that the writer cannot have seen yet, and only then.

mod conditions;
mod connectivity;
pub mod entries;
mod order;
mod orphans;
mod ownership;
mod pauses;
mod refusals;
mod remedies;
mod rest;
mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use masterlb::mock::{Call, Control, State};
use masterlb::model::floating::FloatingIpMode;
use masterlb::model::{Mode, Settings};
use serde_json::Value;
use tokio::time::Instant;

use crate::process::Process;
use crate::support::checker::connectivity::{Endpoint, OriginalEgress, endpoints};
use crate::support::checker::foreign::check_condition;
use crate::support::checker::{Verdict, require};
use crate::support::trace::Network;
use crate::world::World;

pub const FINALIZER: &str = "masterlb.io/load-balancer-cleanup";
pub const STOCK_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

/// The longest that a cache or a list stands still, and a write that rests on it stays on its way.
const OLDEST_VIEW: Duration = Duration::from_secs(200);

/// The moments as of which a writer knew the world.
#[derive(Clone, Copy)]
pub struct Basis {
    /// When its round began.
    pub round: Instant,
    pub cache: Instant,
    pub azure: Instant,
    pub has_stale_list: bool,
    /// Tells processes apart.
    pub writer: usize,
}

impl Basis {
    pub fn now(writer: usize) -> Self {
        let now = Instant::now();
        Self {
            round: now,
            cache: now,
            azure: now,
            has_stale_list: false,
            writer,
        }
    }
}

pub struct AzureWrite<'a> {
    pub call: &'a Call,
    pub before: &'a State,
    pub after: &'a State,
    /// The resource that was written, in `before` and in `after`.
    pub old: Option<Value>,
    pub new: Option<Value>,
    pub basis: Basis,
}

/// Who made what, and what was asked for when.
#[derive(Default)]
pub struct Ledger {
    /// The keys of the entries that masterlb's writes have added, or that it may adopt by now.
    ours: BTreeSet<String>,
    stocks: BTreeSet<String>,
    endpoints: Vec<Endpoint>,
    /// What the installer gave the machines.
    egress: OriginalEgress,
    was_asked_to_float: bool,
    /// When a third party last did something in Azure that could break a path.
    disturbed_at: Option<Instant>,
    /// When each process last wrote to Azure.
    written_at: BTreeMap<usize, Instant>,
    /// When a write last arrived after its sender had given up on it.
    late_write_at: Option<Instant>,
    nodes_changed_at: Option<Instant>,
    /// By name: when a node's drain last ended, or the drained node went.
    drained_until: BTreeMap<String, Instant>,
    /// When a pause last began or ended.
    paused_at: Option<Instant>,
    /// By the Service's name.
    edited_at: BTreeMap<String, Instant>,
    /// These Services have asked for another address. Once one has got it, this says until when a
    /// process with an older view may still act.
    moving: BTreeMap<String, Option<Instant>>,
    /// The name of the Service that the stock provider left, until that is deleted.
    stock_service: Option<String>,
    /// The masters served that Service until they were evicted, and nothing else has happened to it since.
    is_return_owed: bool,
    /// These have asked for the shared address at some time.
    sharers: BTreeSet<String>,
    /// Since the last quiet period.
    has_purged: bool,
    has_released: bool,

    /// Whether entries with no mark of masterlb's have ever been made for a Service.
    has_unmarked: bool,
    /// The UIDs, as names begin with them, of the Services that those were made for.
    unmarked: BTreeSet<String>,
    /// Those of them that went past their finalizer, and the keys of their frontends.
    abandoned: BTreeSet<String>,
    /// The addresses of Services that have vanished, by name.
    orphans: BTreeMap<String, orphans::Orphan>,
}

impl Ledger {
    pub fn new(mock: &Control) -> Self {
        Self {
            endpoints: endpoints(mock.layout(), &mock.state()),
            egress: OriginalEgress::of(mock.layout(), &Network::read(&mock.state())),
            ..Self::default()
        }
    }

    pub fn note_stock_entries(&mut self, service: &str, before: &State, after: &State) {
        self.has_unmarked = true;
        self.stock_service = Some(service.to_owned());
        let (before, after) = (entries::of_all(before), entries::of_all(after));
        (self.stocks).extend(after.into_keys().filter(|key| !before.contains_key(key)));
    }

    pub fn note_settings(&mut self, settings: &Settings) {
        self.was_asked_to_float |= settings.floating_ip != FloatingIpMode::None;
        self.has_released |= settings.is_release();
        self.has_unmarked |= self.has_released;
        self.has_purged |= settings.is_purge();
        self.orphans.retain(|_, _| !settings.is_purge());
        if settings.serves_as(Mode::Owner) {
            self.ours.append(&mut self.stocks);
        }
    }

    pub fn note_edit(&mut self, service: &str, asks_for_another_address: bool) {
        self.edited_at.insert(service.to_owned(), Instant::now());
        self.is_return_owed &= !self.is_stock_made(service);
        if asks_for_another_address && self.is_stock_made(service) {
            // It may have left the stock provider for our class.
            self.ours.append(&mut self.stocks);
        }
        (self.moving).extend(asks_for_another_address.then(|| (service.to_owned(), None)));
    }

    fn is_stock_made(&self, service: &str) -> bool {
        self.stock_service.as_deref() == Some(service)
    }

    fn is_moving(&self, service: &str) -> bool {
        (self.moving.get(service)).is_some_and(|until| until.is_none_or(|it| Instant::now() < it))
    }

    fn note_new_address(&mut self, service: &str) {
        (self.moving.entry(service.to_owned()))
            .and_modify(|until| _ = until.get_or_insert(Instant::now() + OLDEST_VIEW));
    }

    pub fn note_new_service(&mut self, name: &str) {
        self.stock_service.take_if(|it| it == name);
        self.moving.remove(name);
        self.sharers.remove(name);
    }

    pub fn note_sharer(&mut self, name: &str) {
        self.sharers.insert(name.to_owned());
    }

    /// A frontend that it shared has another Service's name, and is abandoned with its rules.
    pub fn note_force_delete(&mut self, service: &Value, state: &State) {
        let Some(uid) = self.unmarked.take(&entries::uid_in_names(service)) else {
            return;
        };
        let rules = entries::rules_named_after(state, &uid);
        // One that has taken a class since is masterlb's to clean up, once its rules have left the stock pool.
        let is_on_stock_pool = |rule: &Value| {
            entries::is_stock_pool(entries::text(
                &rule["properties"]["backendAddressPool"],
                "id",
            ))
        };
        let is_adopted = !rules.is_empty() && !rules.iter().any(is_on_stock_pool);
        if is_adopted && !service["spec"]["loadBalancerClass"].is_null() {
            return;
        }
        let frontends = (rules.iter()).map(|it| &it["properties"]["frontendIPConfiguration"]);
        let keys = frontends.map(|it| entries::text(it, "id").to_lowercase());
        self.abandoned.extend(keys.map(|it| entries::short(&it)));
        self.abandoned.insert(uid);
    }

    /// The stock provider has served the Service, or `release` hands it back.
    pub fn note_unmarked(&mut self, service: &Value) {
        self.unmarked.insert(entries::uid_in_names(service));
    }

    /// With the stock provider's Service deleted by hand, its load balancer is left to masterlb.
    pub fn note_clean_up(&mut self) {
        self.note_disturbance();
        if !self
            .stocks
            .iter()
            .any(|it| self.unmarked.iter().any(|uid| it.contains(uid)))
        {
            self.ours.append(&mut self.stocks);
        }
    }

    pub fn has_abandoned_entries(&self) -> bool {
        !self.abandoned.is_empty()
    }

    pub fn is_abandoned(&self, id: &str) -> bool {
        let id = id.to_lowercase();
        self.abandoned.iter().any(|part| id.contains(part))
    }

    pub fn note_eviction(&mut self, masters_were_serving: bool) {
        let is_owed = self.is_return_owed || masters_were_serving;
        self.note_disturbance();
        self.is_return_owed = is_owed;
    }

    pub fn note_disturbance(&mut self) {
        self.is_return_owed = false;
        self.disturbed_at = Some(Instant::now());
        self.orphans.retain(|_, orphan| !orphan.is_private());
    }

    /// `drained` are the nodes that were so until this change.
    pub fn note_node_change(&mut self, drained: Vec<String>) {
        (self.drained_until).extend(drained.into_iter().map(|it| (it, Instant::now())));
        self.nodes_changed_at = Some(Instant::now());
    }

    pub fn note_rest(&mut self) {
        (self.has_purged, self.has_released) = (false, false);
    }

    pub fn may_float(&self) -> bool {
        self.was_asked_to_float
    }

    fn was_disturbed(&self, basis: Basis) -> bool {
        self.disturbed_at >= Some(basis.azure)
            || (basis.has_stale_list && self.has_another_written(basis))
    }

    /// Since the writer read Azure.
    fn has_another_written(&self, basis: Basis) -> bool {
        (self.written_at.iter()).any(|(writer, at)| *writer != basis.writer && *at >= basis.azure)
    }
}

impl World {
    pub fn check_may_write(&self, writer: &Process) -> Verdict {
        require(writer.may_write, || "Promise 6: a dry run writes".into())
    }

    pub fn check_any_write(&self, writer: &Process) -> Verdict {
        self.facts().writes += 1;
        self.check_may_write(writer)
    }

    pub fn check_azure_write(&self, writer: &Process, write: &AzureWrite<'_>) -> Verdict {
        self.check_any_write(writer)?;
        let call = write.call;
        check_condition(call, write.old.is_some())?;
        (self.facts().ledger.written_at).insert(write.basis.writer, Instant::now());
        self.check_pauses(write)?;
        let is_for_drained_node = self.layout().machines().iter().any(|it| {
            [&it.nic_id, &it.vm_id]
                .iter()
                .any(|id| id.eq_ignore_ascii_case(&call.path))
                && (self.is_to_be_drained(&it.name)
                    || self.facts().ledger.drained_until.get(&it.name) >= Some(&write.basis.round))
        });
        let removes = self
            .facts()
            .ledger
            .check_ownership(write, is_for_drained_node)?;
        self.facts().ledger.check_orphans_stay(write)?;
        let (before, after) = (self.network(write.before), self.network(write.after));
        self.check_connectivity(write, &before, &after)?;
        self.check_services(write, &before, &after, removes)
    }
}
