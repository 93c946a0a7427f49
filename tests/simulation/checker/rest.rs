//! Promises 9 and 10: what must hold once the faults have stopped and the passes have done their work.

use masterlb::mock::State;
use masterlb::model::Mode;
use serde_json::Value;
use std::collections::BTreeSet;

use super::entries::{self, MEMBER_OF, items, short, text};
use super::services::{has_source_ranges, name, reached};
use super::{FINALIZER, STOCK_FINALIZER, Verdict, require};
use crate::history::{Flags, Kind, Trait};
use crate::support::judge::addresses;
use crate::support::trace::{CLIENT, Network, Protocol};
use crate::world::{World, shown};

impl World {
    pub fn check_rest(&self, flags: Flags) -> Verdict {
        let state = self.mock.state();
        let network = self.network(&state);
        let of_nodes = self.network_of_nodes();
        let services = Vec::from_iter(self.cluster.services().into_iter().map(shown));
        {
            let facts = self.facts();
            facts
                .ledger
                .check_no_endpoint_drops(&network, &facts.hosts)?;
        }
        for service in &services {
            let name = name(service);
            let has = |finalizer| {
                items(&service["metadata"]["finalizers"])
                    .iter()
                    .any(|it| it == finalizer)
            };
            let is_stocks = flags.mode == Mode::Companion && has(STOCK_FINALIZER);
            if !self.wants_address(service) {
                require(!has(FINALIZER) || is_stocks, || {
                    format!("Promise 10: {name} keeps its finalizer")
                })?;
                continue;
            }
            let kind = self.facts().specs[name].kind;
            let is_ours = match kind {
                Kind::OurClass => true,
                _ if is_stocks => false,
                kind => kind == Kind::Exposed || flags.mode == Mode::Owner || has(FINALIZER),
            };
            self.check_conditions(&of_nodes, service, is_ours)?;
            let is_owed = {
                let ledger = &self.facts().ledger;
                is_stocks && ledger.is_return_owed && ledger.is_stock_made(name)
            };
            if is_owed || (is_ours && !self.may_refuse(name, flags)) {
                self.check_served(&state, [&network, &of_nodes], service)?;
            }
            if has(FINALIZER) {
                require(!self.is_breached(&state, &of_nodes, service), || {
                    format!("Promise 13: {name} admits anybody")
                })?;
            }
        }
        Ok(())
    }

    pub fn masters_serve_stock_service(&self) -> bool {
        let name = self.facts().ledger.stock_service.clone();
        let service = name.and_then(|name| self.cluster.service("default", &name));
        let vms = service.and_then(|it| reached(&self.network_of_nodes(), &it).ok());
        vms.is_some_and(|vms| vms.iter().any(|vm| vm.contains("master")))
    }

    fn check_served(
        &self,
        state: &State,
        [whole, network]: [&Network; 2],
        service: &Value,
    ) -> Verdict {
        let name = name(service);
        let broken = self.facts().machines.broken.clone();
        let masters = self
            .layout()
            .masters()
            .into_iter()
            .map(|master| master.name);
        let able =
            Vec::from_iter(masters.filter(|vm| self.should_serve(vm) && !broken.contains(vm)));
        if able.is_empty() {
            return Ok(());
        }
        let vms =
            reached(network, service).map_err(|why| format!("Promise 9: {name} is down: {why}"))?;
        let able = Vec::from_iter(able.into_iter().filter(|vm| !self.is_to_be_drained(vm)));
        // It stays where the stock provider put it, for as long as workers can serve it there. It
        // may have taken a class since.
        let is_stock_made = self.facts().ledger.is_stock_made(name);
        let is_with_workers = self.facts().ledger.has_unmarked
            && (is_stock_made || service["spec"]["loadBalancerClass"].is_null())
            && !able.iter().any(|vm| vms.contains(vm));
        require(
            is_with_workers || able.iter().all(|vm| vms.contains(vm)),
            || format!("Promise 9: {name} reaches {vms:?}, and not all of {able:?}"),
        )?;
        let families = items(&service["spec"]["ipFamilies"]).len();
        require(addresses(service).len() == families, || {
            format!("Promise 9: {name} lacks a family")
        })?;
        // A scale set's instance is born in its model's pools, and its Node may be yet to come.
        let is_awaited = |vm: &str| vm.contains("vmss") && self.node(vm).is_none();
        let vms = reached(whole, service).unwrap_or(vms);
        // A drain waits while no other node can serve a Service. All pods are on the first master.
        let first = &self.layout().masters()[0].name;
        let has_other = vms
            .iter()
            .any(|vm| self.should_serve(vm) && !self.is_to_be_drained(vm));
        let has_local = self
            .facts()
            .specs
            .values()
            .any(|it| it.traits.contains(&Trait::Local));
        // The API's pool is left to its probe, and a stock Service may be on it.
        let is_on_api_pool = || {
            pools_of(state, service).iter().any(|pool| {
                let ledger = &self.facts().ledger;
                !ledger.is_ours(pool) && ledger.carries_more_than_services(state, pool)
            })
        };
        let is_drained = |vm: &str| {
            self.is_to_be_drained(vm)
                && !is_on_api_pool()
                && has_other
                && !(has_local && vm == first)
        };
        let stray = vms.iter().find(|vm| {
            (!self.should_serve(vm) || is_drained(vm)) && !broken.contains(*vm) && !is_awaited(vm)
        });
        require(stray.is_none() || has_foreign_user(state), || {
            format!("Promise 10: {name} still reaches {stray:?}")
        })
    }

    /// Whether a client outside its source ranges gets through. Only port 80 is tried: the installer's own
    /// rules admit anybody to the API's port and to SSH. Where the Service has no rule for it, the port
    /// may be another's that shares the address.
    pub(super) fn is_breached(&self, state: &State, network: &Network, service: &Value) -> bool {
        let is_open = |address: &String| network.trace(CLIENT, address, Protocol::Tcp, 80).is_ok();
        let has_port = items(&service["spec"]["ports"])
            .iter()
            .any(|it| it["port"] == 80);
        let is_anothers = |address: &String| {
            let mut others = self
                .cluster
                .services()
                .into_iter()
                .map(shown)
                .filter(|it| name(it) != name(service));
            let rules = entries::rules_named_after(state, &entries::uid_in_names(service));
            self.facts().ledger.sharers.contains(name(service))
                && !rules
                    .iter()
                    .any(|it| it["properties"]["frontendPort"] == 80)
                && others.any(|it| addresses(&it).contains(address))
        };
        has_source_ranges(service)
            && has_port
            && addresses(service)
                .iter()
                .any(|it| !it.contains(':') && is_open(it) && !is_anothers(it))
    }

    pub fn check_nothing_is_left(&self) -> Verdict {
        let services = self.cluster.services();
        require(services.is_empty(), || {
            format!("Promise 10: {} does not go", name(&services[0]))
        })?;
        let ledger = &self.facts().ledger;
        let all = entries::of_all(&self.mock.state());
        // A member of the stock provider's pool has no default outbound access to go back to.
        let members_of = |pool: &str| {
            BTreeSet::from_iter(
                all.keys()
                    .filter_map(|key| key.split_once(MEMBER_OF))
                    .filter(|(_, of)| of.ends_with(pool))
                    .map(|(member, _)| member),
            )
        };
        let outbound_members = members_of("-outbound");
        let needs_outbound_rule = !outbound_members.is_empty()
            && outbound_members.is_subset(&members_of("/backendaddresspools/demo"));
        // The design has masterlb report what is not marked as its own, and never delete it.
        let is_unmarked = |key: &String| {
            (ledger.has_unmarked
                && (entries::is_stock_pool(key)
                    || (needs_outbound_rule && key.contains("-outbound"))))
                || ledger.is_abandoned(key)
        };
        let holds_unmarked = |key: &str| {
            let resource = key.split("/tags/").next().unwrap_or(key);
            all.keys()
                .any(|it| it.starts_with(&format!("{resource}/")) && is_unmarked(it))
        };
        // The hold outlasts `disable`, or a controller could switch again.
        let is_hold = |key: &str| key.ends_with("/tags/masterlb-floating-ip");
        let leaks = (all.keys()).filter(|key| {
            ledger.is_ours(key) && !is_unmarked(key) && !is_hold(key) && !holds_unmarked(key)
        });
        let leaks = Vec::from_iter(leaks.map(|key| short(key)));
        require(leaks.is_empty(), || {
            format!("Promise 10: left behind: {leaks:?}")
        })
    }
}

/// Then no member may leave masterlb's pool.
fn has_foreign_user(state: &State) -> bool {
    (state.list("loadBalancers").iter())
        .flat_map(|lb| items(&lb["properties"]["loadBalancingRules"]))
        .any(|rule| text(rule, "name") == "their-rule-on-our-pool")
}

fn pools_of(state: &State, service: &Value) -> Vec<String> {
    let rules = entries::rules_named_after(state, &entries::uid_in_names(service));
    let pools = rules
        .iter()
        .map(|it| &it["properties"]["backendAddressPool"]);
    Vec::from_iter(pools.map(|it| text(it, "id").to_lowercase()))
}
