//! Port conflicts. At a VM, each rule must yield its own destination address, protocol and port.

use std::collections::BTreeMap;

use super::{Machine, Topology};
use crate::model::arm::{Exposure, LoadBalancer, NatRule, Protocol, Rule};
use crate::model::floating::{FloatingIpTag, Stage};
use crate::model::{Family, ResourceId};

/// A port that a rule or a NAT rule takes on the machines behind it.
#[derive(Clone, Debug)]
pub struct PortUse {
    pub rule: ResourceId,
    pub is_api: bool,
    pub is_nat: bool,
    protocol: Protocol,
    pub port: u16,
    /// Set with Floating IP, where the frontend's address is the destination.
    floating_on: Option<ResourceId>,
    /// Each has an IP configuration, and so ports, of its own.
    family: Family,
    exposure: Exposure,
}

impl PortUse {
    pub fn of(rule: &Rule, exposure: Exposure) -> Self {
        Self {
            rule: rule.id.clone(),
            is_api: false,
            is_nat: false,
            protocol: rule.protocol,
            port: rule.backend_port,
            floating_on: rule.frontend.clone().filter(|_| rule.floating),
            family: rule.pools.first().map_or(Family::V4, Family::of_pool),
            exposure,
        }
    }

    fn of_nat(rule: &NatRule, exposure: Exposure, family: Family) -> Self {
        Self {
            family,
            rule: rule.id.clone(),
            is_api: false,
            is_nat: true,
            protocol: rule.protocol,
            port: rule.backend_port,
            floating_on: rule.frontend.clone().filter(|_| rule.floating),
            exposure,
        }
    }

    pub fn takes_all_ports(&self) -> bool {
        self.port == 0
    }

    pub fn is_same_port(&self, other: &Self) -> bool {
        (self.port == other.port || self.takes_all_ports() || other.takes_all_ports())
            && self.protocol.overlaps(other.protocol)
            && self.family == other.family
    }

    pub fn collides_with(&self, other: &Self) -> bool {
        self.is_same_port(other)
            && self.rule != other.rule
            && match (&self.floating_on, &other.floating_on) {
                (Some(ours), Some(theirs)) => ours == theirs,
                (None, None) => self.exposure == other.exposure,
                // HA ports may have a public load balancer beside them.
                _ if self.takes_all_ports() || other.takes_all_ports() => {
                    self.exposure == other.exposure
                }
                // Sources disagree on whether Azure accepts this mix, and on whether it then works.
                _ => true,
            }
    }

    /// Whether it leaves no room for a floating IPv4 rule on this port, on whatever frontend.
    pub fn stops_floating(&self, protocol: Protocol, port: u16) -> bool {
        self.floating_on.is_none()
            && self.family == Family::V4
            && self.port == port
            && self.protocol.overlaps(protocol)
    }

    pub fn describe(&self) -> String {
        let what = if self.is_api { "the API rule" } else { "rule" };
        format!(
            "{what} {:?} of load balancer {}",
            self.rule.name(),
            self.rule.top_level().name()
        )
    }
}

/// What every load balancer delivers to these machines, and to `pool` whoever is in it.
/// Filler rules are left out: they give way.
pub fn uses(
    topology: &Topology<'_>,
    machines: &[&Machine<'_>],
    pool: Option<&ResourceId>,
) -> Vec<PortUse> {
    let mut uses = Vec::new();
    for lb in topology.azure.all_load_balancers() {
        let shared = |id: &ResourceId| {
            let other = lb.pool(id)?;
            let joined = machines.iter().find_map(|machine| machine.family_in(other));
            joined.or((Some(id) == pool).then(|| Family::of_pool(id)))
        };
        let shared: BTreeMap<&ResourceId, Family> = (lb.pools.iter())
            .filter_map(|other| Some((&other.id, shared(&other.id)?)))
            .collect();
        let rules = lb
            .rules
            .iter()
            .filter(|rule| !topology.ownership.is_filler_rule(rule.id.name()));
        uses.extend(rules.filter_map(|rule| {
            let family = *rule.pools.iter().find_map(|id| shared.get(id))?;
            let is_api = topology.is_api_rule(lb, rule);
            // One that is not checked yet, or is on hold, may turn plain at any moment.
            let floating = rule.floating
                && !(is_api && FloatingIpTag::on(lb).is_some_and(|mark| mark.stage != Stage::On));
            let rule = Rule {
                floating,
                ..rule.clone()
            };
            Some(PortUse {
                is_api,
                family,
                ..PortUse::of(&rule, lb.exposure())
            })
        }));
        uses.extend(lb.nat_rules.iter().filter_map(|rule| {
            let is_bound = |family: &Family| {
                let mut configs = machines
                    .iter()
                    .filter_map(|machine| machine.config_in(*family));
                configs.any(|config| config.nat_rules.contains(&rule.id))
            };
            let by_pool = rule.pool.as_ref().and_then(|id| shared.get(id)).copied();
            let family = by_pool.or_else(|| Family::EACH.into_iter().find(is_bound))?;
            Some(PortUse::of_nat(rule, lb.exposure(), family))
        }));
    }
    uses.sort_by_key(|taken| !taken.is_api);
    uses
}

/// What others' rules deliver to the pool's members.
pub fn foreign_uses(topology: &Topology<'_>, pool: &ResourceId) -> Vec<PortUse> {
    let members = (topology.machines.iter()).filter(|machine| machine.has_joined(pool));
    let mut taken = uses(topology, &Vec::from_iter(members), Some(pool));
    taken.retain(|other| !topology.ownership.owns_entry(other.rule.name()));
    taken
}

/// The rules and NAT rules that listen where `rule` would. No choice of backend port fixes that.
pub fn listeners_at<'a>(
    lb: &'a LoadBalancer,
    rule: &'a Rule,
) -> impl Iterator<Item = &'a ResourceId> {
    let rules = lb.rules.iter().filter(|other| {
        other.frontend == rule.frontend
            && other.protocol.overlaps(rule.protocol)
            && (rule.takes_all_ports() || [0, rule.frontend_port].contains(&other.frontend_port))
    });
    let nat_rules = lb.nat_rules.iter().filter(|other| {
        other.frontend == rule.frontend
            && other.protocol.overlaps(rule.protocol)
            && (rule.takes_all_ports() || other.frontend_ports.contains(&rule.frontend_port))
    });
    rules
        .map(|other| &other.id)
        .chain(nat_rules.map(|other| &other.id))
}

/// The first rule on `pool` that collides with something else that reaches the machine.
pub fn blocks_joining(
    topology: &Topology<'_>,
    lb: &LoadBalancer,
    pool: &ResourceId,
    machine: &Machine<'_>,
) -> Option<(PortUse, PortUse)> {
    let taken = uses(topology, &[machine], None);
    lb.rules_on(pool).find_map(|rule| {
        let wanted = PortUse::of(rule, lb.exposure());
        let other = taken
            .iter()
            .find(|other| wanted.collides_with(other))?
            .clone();
        Some((wanted, other))
    })
}
