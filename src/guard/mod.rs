//! The last check before anything is sent. It knows nothing of what the planner meant: it
//! compares each change with the snapshot, and holds back any that would break a promise.

mod addresses;
mod adoption;
mod api_rule;
mod availability;
mod foreign;
mod live_read;
mod members;
mod tracking;

pub use adoption::approve_adoption;
pub use api_rule::{approve_refill, approve_way_back};

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::Deref;

use crate::model::arm::{Resource, Rule, SecurityGroup};
use crate::model::{
    AzureState, AzureWrite, Change, Code, Family, Finding, Listing, Problem, ResourceId,
    ResourceKind, ServiceId, Write, intent,
};
use crate::network::Topology;
use crate::network::egress::first_cut;
use crate::network::port_use::{self, PortUse};
use crate::network::topology::is_paused;
use addresses::{
    check_addresses, check_frontends_keep_addresses, check_service, check_status_keeps_addresses,
};
use availability::Availability;
use live_read::needs_live_read;
use members::Moves;

/// Why a change may not be sent.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("it would change something that is not masterlb's")]
    Foreign,
    #[error("it would endanger the Kubernetes API: {0}")]
    Api(&'static str),
    #[error("it would cut the egress of {0}")]
    Egress(String),
    #[error("it depends on a resource that could not be read")]
    Unread,
    #[error("it needs a live read of the cluster, which was read from a cache")]
    Unconfirmed,
    #[error("Azure gave no etag, so the write could undo another's")]
    Unconditional,
    #[error("it changes nothing")]
    Needless,
    #[error("it publishes {0}, which has no complete path to a node")]
    NoPath(IpAddr),
    #[error("it gives up {0}, which a Service's status still shows")]
    StillPublished(IpAddr),
    #[error("it deletes an address that is kept for a deleted Service")]
    Retained,
    #[error("it would put both addresses and NICs into one backend pool")]
    MixedPool,
    #[error("Azure might start or stop a scale set's instances to apply it")]
    Rollout,
    #[error("it is paused")]
    Paused,
    #[error("it would stop {0}, which works and is still wanted")]
    Interrupts(String),
    #[error("it gives up {0}, and the Service has asked for no other address")]
    AddressLost(IpAddr),
    #[error("it would leave something in Azure for a Service that no finalizer holds")]
    Untracked,
}

/// A change that has passed the guard. Only this module makes one, and nothing else can be sent.
#[derive(Clone, Debug)]
pub struct Approved(Change);

impl Deref for Approved {
    type Target = Change;

    fn deref(&self) -> &Change {
        &self.0
    }
}

/// The Services whose owners or operator have asked for something that takes a gap or another
/// address. The promises that a port keeps working and an address stays do not bind for them.
pub type Waivers = BTreeSet<ServiceId>;

#[derive(Default)]
pub struct Screened {
    pub approved: Vec<Approved>,
    /// An error for each change that was held back.
    pub findings: Vec<Finding>,
    /// Changes were left out, because the cluster was read from a cache.
    pub needs_confirmation: bool,
}

/// The changes go side by side and any may fail. So each is judged alone, and for availability also
/// together with the others that take something away.
pub fn screen(topology: &Topology<'_>, changes: Vec<Change>, waivers: &Waivers) -> Screened {
    let (mut screened, mut availability) =
        (Screened::default(), Availability::new(topology, waivers));
    for change in changes {
        match check_with(topology, &change, waivers, &mut availability) {
            Ok(()) => screened.approved.push(Approved(change)),
            Err(Violation::Unconfirmed) => screened.needs_confirmation = true,
            Err(violation) => screened
                .findings
                .push(violation.problem(&change).error(change.object())),
        }
    }
    screened
}

impl Violation {
    pub fn problem(&self, change: &Change) -> Problem {
        Code::UnsafeChange.because(
            format!("A change was not sent, because {self}: {}", change.details.join("; ")),
            "This is a fault in masterlb. Please report it, with the output of `masterlb reconcile --dry-run`.",
        )
    }
}

/// Why `screen` would hold this change back, if it came alone and with no waiver.
pub fn check(topology: &Topology<'_>, change: &Change) -> Result<(), Violation> {
    let waivers = Waivers::new();
    check_with(
        topology,
        change,
        &waivers,
        &mut Availability::new(topology, &waivers),
    )
}

fn check_with(
    topology: &Topology<'_>,
    change: &Change,
    waivers: &Waivers,
    availability: &mut Availability<'_>,
) -> Result<(), Violation> {
    let paused = |service_id: &ServiceId| {
        topology
            .ownership
            .service(*service_id)
            .is_some_and(intent::is_paused)
            && !only_closes(topology, change, *service_id)
    };
    require(!change.services.iter().any(paused), Violation::Paused)?;
    match &change.write {
        Write::Azure(write) => {
            let after = topology.azure.after(write);
            check_azure(topology, write, &after, change, waivers)?;
            availability.admit(write, after)
        }
        Write::Api(step, write) => api_rule::check(topology, *step, write),
        Write::Service(change) => {
            check_service(topology, change)?;
            check_status_keeps_addresses(topology, change, waivers)?;
            tracking::check_service(topology, change)
        }
        Write::AgentSpec { agent_spec, .. } => {
            let is_needed = agent_spec.withdraw.iter().any(|address| {
                is_floating_api_address(topology, *address) && was_accepted(topology, *address)
            });
            require(
                !is_needed,
                Violation::Api("the masters would remove an address whose rule has Floating IP on"),
            )
        }
    }
}

/// Whether the change, as far as it concerns this Service, only removes security rules.
fn only_closes(topology: &Topology<'_>, change: &Change, service_id: ServiceId) -> bool {
    let write = change.azure().and_then(|write| {
        Some((
            topology.azure.security_groups.get(write.id())?,
            write.body()?,
        ))
    });
    write.is_some_and(|(old, body)| {
        let new = SecurityGroup::from(Resource::new(old.id().clone(), body.clone()));
        (new.rules.iter())
            .all(|rule| rule.id.service_id() != Some(service_id) || old.rules.contains(rule))
    })
}

fn is_floating_api_address(topology: &Topology<'_>, address: IpAddr) -> bool {
    topology.azure.all_load_balancers().any(|lb| {
        let has_it = |rule: &&Rule| {
            lb.frontend_of(rule)
                .and_then(|frontend| topology.azure.address_of(frontend))
                .is_none_or(|its| its == address)
        };
        lb.rules
            .iter()
            .filter(has_it)
            .any(|rule| rule.floating && topology.is_api_rule(lb, rule))
    })
}

fn was_accepted(topology: &Topology<'_>, address: IpAddr) -> bool {
    let mut accepted = topology
        .snapshot
        .agent_config_maps
        .iter()
        .flatten()
        .flat_map(|agent_config_maps| &agent_config_maps.agent_spec.accept);
    accepted.any(|frontend| frontend.address == address)
}

fn require(holds: bool, violation: Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation) }
}

fn check_azure(
    topology: &Topology<'_>,
    write: &AzureWrite,
    after: &AzureState,
    change: &Change,
    waivers: &Waivers,
) -> Result<(), Violation> {
    let before = topology.azure;
    require(
        Listing::of(write.id()).is_some_and(|listing| before.listed.contains(&listing)),
        Violation::Unread,
    )?;
    if let Some(old) = write.before() {
        require(old.etag().is_some(), Violation::Unconditional)?;
        require(
            old.has_failed() || write.body() != Some(&old.json),
            Violation::Needless,
        )?;
    }

    let moves = Moves::of(topology, write.id(), after);
    let touched = moves.joined.iter().chain(&moves.left).chain([write.id()]);
    require(
        !touched
            .filter_map(|id| before.load_balancer(id))
            .any(is_paused),
        Violation::Paused,
    )?;
    require(
        foreign::is_untouched(topology, write, &change.services, after),
        Violation::Foreign,
    )?;
    moves.check(write.id(), after)?;
    check_api(topology, write.id(), after, &moves)?;
    if !matches!(
        write.id().kind(),
        Some(ResourceKind::PublicIp | ResourceKind::SecurityGroup)
    ) {
        first_cut(before, after).map_or(Ok(()), |(nic, _)| {
            Err(Violation::Egress(nic.id().name().to_owned()))
        })?;
    }
    check_addresses(topology, write, after)?;
    check_frontends_keep_addresses(topology, write, after, waivers)?;
    tracking::check_azure(topology, write, after)?;
    require(
        topology.snapshot.cluster_is_confirmed || !needs_live_read(topology, write, after, &moves),
        Violation::Unconfirmed,
    )
}

fn check_api(
    topology: &Topology<'_>,
    id: &ResourceId,
    after: &AzureState,
    moves: &Moves<'_>,
) -> Result<(), Violation> {
    let azure = topology.azure;
    let is_relied_on = |pool: &ResourceId| {
        azure
            .load_balancer(pool)
            .is_some_and(|lb| topology.ownership.is_relied_on(lb, pool))
    };
    // A drained node may leave the stock provider's Services, which `Availability` keeps up.
    let is_drained_from = |pool: &ResourceId| {
        !topology.ownership.is_our_pool(pool)
            && !topology.carries_more_than_services(pool)
            && moves
                .machines
                .iter()
                .any(|it| topology.drain_cause(it, pool).is_some())
    };
    require(
        !moves
            .left
            .iter()
            .any(|pool| is_relied_on(pool) && !is_drained_from(pool)),
        Violation::Api("a NIC would leave a backend pool that somebody else's rule uses"),
    )?;

    const COLLIDES: Violation =
        Violation::Api("a rule would collide with one that is not masterlb's");
    for machine in &moves.machines {
        let collides = |pool| {
            azure
                .load_balancer(pool)
                .is_some_and(|lb| port_use::blocks_joining(topology, lb, pool, machine).is_some())
        };
        require(!moves.joined.iter().any(collides), COLLIDES)?;
    }
    let Some(lb) = after.load_balancers.get(id) else {
        return Ok(());
    };
    let pools = Family::EACH.map(|family| family.pool(&topology.ownership.pool_on(id)));
    let taken = pools
        .map(|it| port_use::foreign_uses(topology, &it))
        .concat();
    let old_rules = azure.load_balancer(id).map_or(&[][..], |old| &old.rules);
    for rule in lb.rules.iter().filter(|rule| !old_rules.contains(rule)) {
        let on_api_frontend = rule
            .frontend
            .as_ref()
            .is_some_and(|frontend| topology.is_api_frontend(frontend));
        require(
            !on_api_frontend,
            Violation::Api("a Service would get the API's address"),
        )?;
        let wanted = PortUse::of(rule, lb.exposure());
        require(
            !taken.iter().any(|other| wanted.collides_with(other)),
            COLLIDES,
        )?;
    }
    Ok(())
}
