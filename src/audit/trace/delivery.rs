//! The hops inside Azure, which are the same for a Service and for the API.

use std::collections::BTreeMap;

use super::{Hop, State, Stop};
use crate::model::arm::{Frontend, LoadBalancer, Rule, SecurityGroup};
use crate::model::finding::list;
use crate::model::placeholder::show_address;
use crate::network::flow::{Block, Flow};
use crate::network::path::{Entrance, Route};
use crate::network::{Machine, Topology};

pub fn address(topology: &Topology<'_>, frontend: &Frontend, entrance: Entrance) -> Stop {
    let address = show_address(entrance.address);
    let Some(id) = &frontend.public_ip else {
        let subnet = frontend.subnet.as_ref().map_or("", |subnet| subnet.name());
        return Hop::Address.is(State::Ok, format!("{address}, in subnet {subnet}"));
    };
    let has_failed = (topology.azure.resource(id)).is_some_and(|resource| resource.has_failed());
    unless_failed(
        Hop::Address,
        has_failed,
        format!("{address}, public IP {}", id.name()),
    )
}

pub fn frontend(lb: &LoadBalancer, frontend: &Frontend) -> Stop {
    let detail = format!("{} of load balancer {}", frontend.id.name(), lb.id().name());
    unless_failed(Hop::Frontend, lb.resource.has_failed(), detail)
}

fn unless_failed(hop: Hop, has_failed: bool, detail: String) -> Stop {
    match has_failed {
        true => hop.is(
            State::Warning,
            format!("{detail}, whose last update failed"),
        ),
        false => hop.is(State::Ok, detail),
    }
}

pub fn describe(rule: &Rule) -> String {
    let floating = if rule.floating { "on" } else { "off" };
    let (protocol, front, back) = (rule.protocol, rule.frontend_port, rule.backend_port);
    match rule.takes_all_ports() {
        true => format!("all ports, Floating IP {floating}"),
        false => format!("{protocol} {front} -> {back}, Floating IP {floating}"),
    }
}

/// The pool, its nodes, and each security group in the order in which a packet meets them.
pub fn to_nodes(topology: &Topology<'_>, lb: &LoadBalancer, route: &Route<'_>) -> Vec<Stop> {
    let pools: Vec<_> = route
        .rule
        .pools
        .iter()
        .filter_map(|id| lb.pool(id))
        .collect();
    let names = list(pools.iter().map(|pool| pool.id.name()));
    if pools.is_empty() {
        return vec![Hop::Pool.is(
            State::Broken,
            format!("rule {} has no pool", route.rule.id.name()),
        )];
    }
    if pools.iter().all(|pool| topology.azure.is_empty(pool)) && route.members.is_empty() {
        return vec![Hop::Pool.is(State::Broken, format!("pool {names} has no member"))];
    }
    let mut stops = vec![Hop::Pool.is(State::Ok, names)];
    stops.extend(nodes(topology, route));
    if stops.iter().all(|stop| stop.state != State::Broken) {
        stops.extend(security_groups(route));
    }
    stops
}

fn nodes(topology: &Topology<'_>, route: &Route<'_>) -> Vec<Stop> {
    if route.members.is_empty() {
        return vec![Hop::Node.is(
            State::Broken,
            "no member of the pool is a Node of this cluster",
        )];
    }
    let trouble = |machine: &Machine<'_>| {
        let is_drained = topology.is_drained_from(machine, route.rule);
        match (
            machine.nic.resource.has_failed(),
            machine.is_down_for(route.rule),
            machine.node.not_ready,
        ) {
            (true, ..) => Some((
                State::Warning,
                "the last update of the network interface failed",
            )),
            (_, true, _) if is_drained => Some((State::Ok, "drained")),
            (_, true, _) => Some((State::Warning, "its admin state is Down")),
            (.., true) => Some((State::Warning, "not Ready")),
            _ => None,
        }
    };
    // An API server needs no kubelet that is Ready.
    let is_out = |machine: &&Machine<'_>| {
        machine.nic.resource.has_failed()
            || machine.is_down_for(route.rule)
            || (machine.node.not_ready && route.rule.id.service_id().is_some())
    };
    let are_all_out = route.members.iter().all(is_out);
    let judge = |machine: &Machine<'_>| match trouble(machine) {
        Some((_, what)) if are_all_out => (State::Broken, what),
        trouble => trouble.unwrap_or((State::Ok, "in the pool")),
    };
    let members = route
        .members
        .iter()
        .map(|machine| (judge(machine), *machine));
    let absent = route
        .absent_masters(topology)
        .map(|master| ((State::Warning, "not in the pool"), master));
    let verdicts = members
        .chain(absent)
        .map(|((state, what), machine)| (Hop::Node.is(state, what), machine.name()));
    grouped(verdicts, |what, names| format!("{names}: {what}"))
}

fn security_groups(route: &Route<'_>) -> Vec<Stop> {
    let closed = if route.backends.is_empty() {
        State::Broken
    } else {
        State::Warning
    };
    let mut verdicts = Vec::new();
    for machine in &route.members {
        let clients: Vec<Flow<'_>> = route.client_flows(machine).collect();
        let probe = route.probe_flow(machine);
        if machine.security_groups.is_empty() {
            let stop = match route.entrance.is_closed_by_default() {
                true => Hop::SecurityGroup.is(closed, Block::NoGroup.to_string()),
                false => Hop::SecurityGroup.is(State::Ok, "none"),
            };
            verdicts.push((stop, machine.name()));
        }
        for group in &machine.security_groups {
            let dropped = (clients.iter().chain(&probe))
                .find(|flow| route.drops(flow) && !flow.passes(flow.rules_in(group)));
            let is_on_subnet = machine.subnet.security_group.as_ref() == Some(group.id());
            let (state, detail) = match (
                dropped,
                clients
                    .iter()
                    .find(|flow| flow.passes(flow.rules_in(group))),
            ) {
                (Some(flow), _) => (closed, decision(group, flow)),
                (None, Some(flow)) => (State::Ok, decision(group, flow)),
                (None, None) => (
                    State::Ok,
                    "admits only the clients that its rules name".to_owned(),
                ),
            };
            let place = if is_on_subnet { "subnet" } else { "NIC" };
            let detail = format!("{} ({place}): {detail}", group.id().name());
            verdicts.push((Hop::SecurityGroup.is(state, detail), machine.name()));
        }
    }
    let everyone = list(route.members.iter().map(|machine| machine.name()));
    grouped(verdicts.into_iter(), |what, names| {
        match names == everyone {
            true => what.to_owned(),
            false => format!("{what}, for {names}"),
        }
    })
}

/// By the first rule that matches, in the order of their priorities.
fn decision(group: &SecurityGroup, flow: &Flow<'_>) -> String {
    let rule = flow.deciding_rule(flow.rules_in(group));
    let verb = if flow.passes(rule) {
        "allows"
    } else {
        "denies"
    };
    match rule {
        Some(rule) => format!(
            "rule {} (priority {}) {verb} {flow}",
            rule.id.name(),
            rule.priority
        ),
        None => format!("no rule matches, and Azure's default {verb} {flow}"),
    }
}

/// One stop for all the nodes that fare alike, in the order of their first appearance.
fn grouped<'a>(
    verdicts: impl Iterator<Item = (Stop, &'a str)>,
    word: impl Fn(&str, String) -> String,
) -> Vec<Stop> {
    let mut places = BTreeMap::<String, usize>::new();
    let mut groups: Vec<(Stop, Vec<&str>)> = Vec::new();
    for (stop, name) in verdicts {
        let place = *places.entry(stop.detail.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, names)) => names.push(name),
            None => groups.push((stop, vec![name])),
        }
    }
    let finish = |(stop, names): (Stop, Vec<&str>)| Stop {
        detail: word(&stop.detail, list(names)),
        ..stop
    };
    groups.into_iter().map(finish).collect()
}
