//! The security rules of a Service that is served: those that it needs next, and those that its
//! present path still needs.

use std::net::IpAddr;

use super::Nsg;
use crate::model::Family;
use crate::model::arm::{LoadBalancer, SecurityRule};
use crate::network::{Entries, Topology};
use crate::plan::desired::DesiredService;
use crate::plan::nsg_rules::existing::family_of_nodes;
use crate::plan::nsg_rules::quota::NsgQuota;
use crate::plan::nsg_rules::{joining_nodes, overrides_foreign_rules, rules_to_open};

impl Nsg<'_> {
    /// What the Service should have in this group for now, and what once its load balancer's running
    /// operation has ended, if that is less. New rules have no priority yet.
    pub(super) fn rules_for(
        &self,
        target: &DesiredService<'_>,
    ) -> (Vec<SecurityRule>, Option<Vec<SecurityRule>>) {
        let (topology, group) = (self.topology, self.group);
        let old = self.old(target.service_id).to_vec();
        let mut new: Vec<SecurityRule> = Vec::new();
        // A member whose way is closed would still pass the probe, and drop its share of clients.
        let non_node_members = || {
            target
                .family_frontends
                .iter()
                .flat_map(|family_frontend| &family_frontend.pool_plan.non_node_members)
        };
        // So would a member of a pool that the Service has yet to leave.
        let old_rules = topology
            .entries_of(target.service_id)
            .iter()
            .flat_map(|(_, it)| &it.rules);
        // A floating rule's security rules name no member, and so are open on every one.
        let floating = old_rules.clone().filter(|it| it.floating);
        let is_floated_to = |address: IpAddr| {
            let mut pools = floating.clone().flat_map(|rule| &rule.pools);
            pools.any(|pool| topology.azure.addresses_in(pool).any(|it| it == address))
        };
        let old_pools = old_rules
            .flat_map(|rule| &rule.pools)
            .filter(|pool| target.frontend_for(pool).is_none());
        let mut still_reached =
            Vec::from_iter(old_pools.flat_map(|pool| topology.azure.addresses_in(pool)));
        still_reached.extend(may_become_members(topology, target));
        for mut rule in rules_to_open(topology, target, group) {
            let same = old.iter().find(|same| same.id == rule.id);
            // One that was turned outbound may have lost its priority to another since.
            let has_its_own = |same: &&SecurityRule| {
                group
                    .rules
                    .iter()
                    .all(|other| other.priority != same.priority || other.id == same.id)
            };
            rule.priority = same.filter(has_its_own).map_or(0, |same| same.priority);
            // Azure may spell a service tag otherwise than it was sent.
            let lower = |rule: &SecurityRule| {
                Vec::from_iter(rule.sources.iter().map(|it| it.as_str().to_lowercase()))
            };
            if let Some(same) = same.filter(|same| lower(same) == lower(&rule)) {
                rule.sources.clone_from(&same.sources);
            }
            if let Some(same) = same.filter(|_| !topology.knows_every_node()) {
                rule.destinations.extend_from_slice(&same.destinations);
            }
            // A rule's name follows its port and its kind of source, so any old one may hold them.
            let family = family_of_nodes(topology, &rule);
            let was_open = |address: &&IpAddr| {
                family == Some(Family::of(**address))
                    && old.iter().any(|it| it.has_address(**address))
            };
            let has_clients = |address: &&IpAddr| {
                family == Some(Family::of(**address))
                    && (topology.is_awaited_instance(**address) || is_floated_to(**address))
            };
            let kept = non_node_members().filter(|it| was_open(it) || has_clients(it));
            rule.add_destinations(kept.chain(still_reached.iter().filter(was_open)).copied());
            if new.iter().all(|other| other.id != rule.id) {
                new.push(rule);
            }
        }
        if overrides_foreign_rules(target.service) && new.iter().any(|rule| !rule.allows) {
            NsgQuota::of(group, &self.mirrored).unseat_defeated(&mut new);
        }
        let stale: Vec<SecurityRule> = old
            .into_iter()
            .filter(|rule| {
                new.iter().all(|kept| kept.id != rule.id) && may_be_in_use(topology, target, rule)
            })
            .collect();
        if stale.is_empty() {
            return (new, None);
        }
        // A group that guards no node which should be a member may yet guard one that is, or is about to be.
        let is_for_other_members = new.is_empty()
            && target.intent.has_security_rules
            && (non_node_members().next().is_some()
                || may_become_members(topology, target).next().is_some());
        let has_switched = !is_for_other_members
            && target.has_its_entries(topology)
            && topology.knows_every_node();
        let then = has_switched.then(|| new.clone());
        // A node may join while they are still in use.
        let service_id = target.service_id;
        new.extend(joining_nodes::admitted(
            topology,
            self.desired,
            service_id,
            group,
            stale,
        ));
        (new, then)
    }
}

/// The addresses of nodes whose membership is being written. A join may yet land, or a leave fail.
/// The Floating IP commands leave membership to a controller, which may be adding any node.
fn may_become_members<'a>(
    topology: &'a Topology<'_>,
    target: &'a DesiredService<'_>,
) -> impl Iterator<Item = IpAddr> {
    let is_running =
        |id| topology.settings.api_only || topology.snapshot.in_flight.contains_key(id);
    target.family_frontends.iter().flat_map(move |it| {
        let machines = topology.machines.iter();
        machines
            .filter(move |machine| is_running(machine.nic.id()) || is_running(&it.pool_plan.pool))
            .filter_map(|machine| machine.address_in(it.pool_plan.family))
    })
}

/// False once no rule and no probe has the security rule's port. A Service whose ports keep changing
/// never arrives, and would otherwise fill the NSG.
fn may_be_in_use(
    topology: &Topology<'_>,
    target: &DesiredService<'_>,
    rule: &SecurityRule,
) -> bool {
    let (service, hosts) = (target.service, topology.entries_of(target.service_id));
    let Some(port) = rule.port() else { return true };
    let uses_it = |(lb, entries): &(&LoadBalancer, Entries)| {
        lb.resource.has_failed()
            || topology.snapshot.is_busy(lb.id())
            || entries
                .rules
                .iter()
                .any(|it| it.takes_all_ports() || it.backend_port == port)
            || entries.probes.iter().any(|it| it.port == port)
    };
    hosts.is_empty()
        || hosts.iter().any(uses_it)
        || service
            .node_ports()
            .chain(service.ports.iter().map(|it| it.port))
            .any(|it| it == port)
}
