//! Snapshot in, changes out. Pure: no client, no clock, no randomness.
//!
//! A plan is one round. It holds only the writes whose inputs exist, and these can be sent side
//! by side. What must follow them is planned from the next snapshot, so any round may be the last.

pub mod adoption;
pub mod api_pool;
mod desired;
mod diff;
mod draft;
mod extra_resource_groups;
mod failed;
pub mod floating;
mod forecast;
mod invariants;
pub mod nodes;
pub(crate) mod nsg_rules;
mod render;
mod round;
mod schedule;
mod service;
mod step;

use std::collections::BTreeSet;

use self::desired::PoolPlan;
use crate::guard;
use crate::guard::Approved;
use crate::model::{Finding, ResourceId, ServiceId};
use crate::network::Topology;
use desired::DesiredState;
pub use desired::reserved_ports::listener as own_listener;
pub use forecast::forecast;
use round::Round;

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Approved>,
    pub findings: Vec<Finding>,
    /// Running operations that something more is waiting for.
    pub waiting_for: BTreeSet<ResourceId>,
    /// Services with work under way or waiting, whose state says nothing yet.
    pub unsettled: BTreeSet<ServiceId>,
    /// The API rule waits for reports from the masters' agents.
    pub awaits_agents: bool,
    /// Changes were left out, because the cluster was read from a cache.
    pub needs_confirmation: bool,
}

/// The next round, as far as the guard lets it through.
pub fn plan(topology: &Topology<'_>) -> Plan {
    let desired = DesiredState::decide(topology);
    let api_lbs = floating::ApiLoadBalancer::all(topology);
    let diff = diff::diff(&desired, &api_lbs);
    let mut round = Round::new(topology);
    (desired.findings.iter().chain(&diff.findings)).for_each(|it| round.report(it.clone()));
    schedule::schedule(&mut round, &desired, &diff, &api_lbs);
    service::plan(&mut round, &desired);
    let (mut plan, changes) = round.finish();
    let screened = guard::screen(topology, changes, &desired.waivers());
    plan.findings.extend(screened.findings);
    Plan {
        changes: screened.approved,
        needs_confirmation: screened.needs_confirmation,
        ..plan
    }
}

/// What the rounds are to arrive at, for people to read.
pub fn desired_state(topology: &Topology<'_>) -> String {
    DesiredState::decide(topology).to_string()
}

/// The pools that should send the node new connections, and do not yet.
pub fn pools_to_rejoin(topology: &Topology<'_>, node: &str) -> Vec<ResourceId> {
    let desired = DesiredState::decide(topology);
    let ours = desired
        .pool_plans
        .keys()
        .flat_map(|lb| desired.pool_plans_on(lb))
        .filter(|it| !desired.has_no_services(it));
    let lacks_it = |pool_plan: &&PoolPlan<'_>| {
        let machine = pool_plan.members.iter().find(|it| it.name() == node);
        machine
            .zip(pool_plan.existing)
            .is_some_and(|(machine, lb)| {
                let is_recorded = topology.has_drain_record(lb, machine);
                !machine.has_joined(&pool_plan.pool)
                    || topology.snapshot.is_busy(machine.nic.id())
                    || (is_recorded
                        && (topology.snapshot.is_busy(lb.id())
                            || machine.is_down_in(&pool_plan.pool)))
            })
    };
    let stocks = desired
        .stock_pools
        .values()
        .map(|(pool_plan, _)| &**pool_plan);
    ours.chain(stocks)
        .filter(lacks_it)
        .map(|it| it.pool.clone())
        .collect()
}
