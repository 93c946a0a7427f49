//! Promises 12 and 13: a port that works keeps working, and for the clients that its owner listed.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Loss, Violation, Write};
use crate::model::arm::{LoadBalancer, Nic, Rule};
use crate::model::{AzureState, Family, ResourceId, Service};
use crate::network::path::Route;
use crate::network::{Entries, Machine, Path, Topology};
use crate::plan::step::Kind;

pub fn port_stays_reachable(write: &Write<'_>) -> Vec<Violation> {
    let only_joins = |(old, new): (&Nic, &Nic)| old.pools().all(|pool| new.is_in(pool));
    if write.nic().is_some_and(only_joins) {
        return Vec::new();
    }
    each_published(write, |lb, service| {
        let mut paths = Path::all(write.topology, service);
        paths.find_map(|path| {
            let is_here = path.load_balancer.id() == lb.id();
            is_here.then(|| match write.kind() {
                Kind::LoadBalancer => lost_by_edit(write, service, &path),
                _ => lost_by_leaving(write, &path),
            })?
        })
    })
}

/// A member without them would drop its share of the clients, or admit those that are not listed.
/// A pool's first member has no other to serve in its place, and joins all the same.
pub fn member_has_its_security_rules(write: &Write<'_>) -> Vec<Violation> {
    if write.nsg_gaps.destinations.is_empty() {
        return Vec::new();
    }
    each_published(write, |lb, service| {
        let (service_id, azure) = (service.service_id(), write.topology.azure);
        let old = write.topology.entries_on(lb.id(), service_id)?;
        let has_members = (pools(old).filter_map(|it| lb.pool(it))).any(|it| !azure.is_empty(it));
        let before = members(azure, old);
        let after = members(write.after(), write.entries_after(lb.id(), service_id)?);
        let is_missing = |it: &IpAddr| write.nsg_gaps.destinations.contains(&(service_id, *it));
        (has_members && after.difference(&before).any(is_missing)).then_some(Loss::SecurityRules)
    })
}

/// A rule that is new, or returns after drift, waits until the NSGs have been narrowed.
pub fn rule_admits_only_its_sources(write: &Write<'_>) -> Vec<Violation> {
    if write.nsg_gaps.too_open.is_empty() {
        return Vec::new();
    }
    each_published(write, |lb, service| {
        let service_id = service.service_id();
        let old = write.topology.entries_on(lb.id(), service_id);
        let is_new = |rule: &Rule| {
            !old.into_iter().flat_map(|it| &it.rules).any(|it| {
                (&it.id, &it.frontend, it.backend_port, it.floating)
                    == (&rule.id, &rule.frontend, rule.backend_port, rule.floating)
            })
        };
        let adds_rule = (write.entries_after(lb.id(), service_id)?.rules.iter()).any(is_new);
        (adds_rule && write.nsg_gaps.too_open.contains(&service_id)).then_some(Loss::Sources)
    })
}

/// The losses of the Services that the write concerns, and that have clients who are still wanted.
fn each_published(
    write: &Write<'_>,
    loss: impl Fn(&LoadBalancer, &Service) -> Option<Loss>,
) -> Vec<Violation> {
    let mut violations = Vec::new();
    for lb in write.load_balancers() {
        for service in &write.topology.snapshot.cluster.services {
            let service_id = service.service_id();
            let is_wanted = !service.ingress.is_empty()
                && (write.kind() != Kind::LoadBalancer || write.services.contains(&service_id))
                && !write.topology.ownership.is_leaving(service_id)
                && !write.desired.is_done_with(lb.id(), service_id);
            let lost = is_wanted.then(|| loss(lb, service)).flatten();
            violations.extend(lost.map(|it| it.of(service_id)));
        }
    }
    violations
}

/// An excluded node counts neither before nor after: the operator has asked for it to go.
fn lost_by_leaving(write: &Write<'_>, path: &Path<'_>) -> Option<Loss> {
    let cluster = &write.topology.snapshot.cluster;
    let is_lost = |route: &Route<'_>| {
        let stays = |machine: &&Machine<'_>| {
            (route.rule.pools.iter()).any(|pool| is_member(write.after(), machine, pool))
        };
        let mut serving = may_serve(route);
        serving.retain(|it| it.node.excluded_by(cluster).is_none());
        !serving.is_empty() && !serving.iter().any(stays)
    };
    path.routes().any(is_lost).then(|| Loss::Port(Vec::new()))
}

fn lost_by_edit(write: &Write<'_>, service: &Service, old: &Path<'_>) -> Option<Loss> {
    let (id, service_id) = (write.id(), service.service_id());
    let target = write.desired.by_service.get(&service_id)?.target_on(id)?;
    // A family that is dropped is waived, and so is `release` to a pool that nobody can join.
    let wanted = (target.family_frontends.iter()).find(|it| {
        it.pool_plan.family == old.entrance().family() && !it.pool_plan.members.is_empty()
    })?;
    let lb = write.after().load_balancer(id)?;
    let frontend = lb.frontends.iter().find(|it| it.id == wanted.frontend.id)?;
    // Its step may only add the pool that its next rules will use.
    let is_edited = |it: &&Entries| Some(*it) != write.topology.entries_on(id, service_id);
    let rules = &write.entries_after(id, service_id).filter(is_edited)?.rules;
    let new = Path::by(
        rules,
        write.topology,
        service,
        lb,
        frontend,
        wanted.address?,
    );
    let mut routes = old.ports.iter().zip(&new.ports);
    routes.find_map(|((_, old), (_, new))| {
        let (old, new) = (old.as_ref()?, new.as_ref()?);
        // A Failed NIC may well go on serving the pools that it was in, but proves no new one.
        let worked = match old.rule.pools == new.rule.pools {
            true => &old.backends[..],
            false => &may_serve(old),
        };
        let runs_pod = |it: &&Machine<'_>| it.runs_pod_of(service);
        if service.local_traffic
            && old.backends.iter().any(runs_pod)
            && !new.members.iter().any(runs_pod)
        {
            return Some(Loss::Pods);
        }
        if let Some(address) = shut_out_member(write.topology, service, old.rule, new.rule)
            && !worked.is_empty()
        {
            return Some(Loss::NonNodeMember(address));
        }
        let blocks = (new.blocks.keys()).map(|(block, flow)| format!("for {flow}, {block}"));
        (!worked.is_empty() && new.backends.is_empty()).then(|| Loss::Port(blocks.collect()))
    })
}

/// A member that is no Node, and to which the new rule would send a NodePort that is open on Nodes alone.
fn shut_out_member(
    topology: &Topology<'_>,
    service: &Service,
    old: &Rule,
    new: &Rule,
) -> Option<IpAddr> {
    let is_as_before = !old.floating && old.pools == new.pools;
    if new.floating || is_as_before || topology.settings.forces_release {
        return None;
    }
    let groups = topology.azure.security_groups.values();
    let opening = Vec::from_iter(groups.flat_map(|it| &it.rules).filter(|it| {
        it.id.service_id() == Some(service.service_id())
            && it.allows
            && !it.is_for_probes()
            && it.port() == Some(new.backend_port)
    }));
    let mut members = (new.pools.iter()).flat_map(|pool| topology.azure.addresses_in(pool));
    members.find(|address| {
        !opening.is_empty()
            && !opening.iter().any(|it| it.has_address(*address))
            && !topology.machines.iter().any(|it| it.has_address(*address))
    })
}

/// Its backends or, without any, the members whose last write failed.
fn may_serve<'a>(route: &Route<'a>) -> Vec<&'a Machine<'a>> {
    let failed = (route.members.iter().copied()).filter(|it| it.nic.resource.has_failed());
    match route.backends.is_empty() {
        true => failed.collect(),
        false => route.backends.clone(),
    }
}

fn is_member(azure: &AzureState, machine: &Machine<'_>, pool: &ResourceId) -> bool {
    let by_address = azure.load_balancer(pool).and_then(|lb| lb.pool(pool));
    let config = machine.config_in(Family::of_pool(pool));
    (azure.nics.get(machine.nic.id())).is_some_and(|nic| nic.is_in(pool))
        || (by_address.zip(config)).is_some_and(|(pool, config)| pool.has_address_of(config))
}

fn pools(entries: &Entries) -> impl Iterator<Item = &ResourceId> {
    BTreeSet::from_iter(entries.rules.iter().flat_map(|rule| &rule.pools)).into_iter()
}

fn members(azure: &AzureState, entries: &Entries) -> BTreeSet<IpAddr> {
    pools(entries)
        .flat_map(|it| azure.addresses_in(it))
        .collect()
}
