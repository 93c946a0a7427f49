//! Rules that exist only to keep the nodes' way out open.
//!
//! A Standard load balancer lends its frontends for outbound traffic one protocol at a time. Nodes
//! that depend on that would lose UDP behind only TCP Services, and TCP behind only UDP ones. So
//! the missing protocol gets a rule on a spare port, which no security rule of ours admits.

use super::goal::Site;
use super::goal::ports::{PortUse, listeners_at};
use crate::model::arm::{Entry, LoadBalancer, Protocol, Rule};
use crate::model::{Topology, names};

/// Nothing in Kubernetes uses these.
const SPARE_PORTS: std::ops::Range<u16> = 1123..2000;

/// The egress rules that `lb`, with all other edits made, should have.
pub fn wanted(topology: &Topology<'_>, site: &Site<'_>, lb: &LoadBalancer) -> Vec<Rule> {
    let is_egress = |rule: &Rule| topology.ownership.is_egress_rule(rule.id.name());
    let others: Vec<&Rule> = lb
        .rules_on(&site.pool)
        .filter(|rule| !is_egress(rule))
        .collect();
    let is_lent = |protocol: &Protocol| {
        others
            .iter()
            .any(|rule| !rule.snat_disabled && rule.protocol.overlaps(*protocol))
    };
    let lendable = || {
        let ours = others
            .iter()
            .filter(|rule| topology.ownership.owns_entry(rule.id.name()));
        ours.filter_map(|rule| rule.frontend.as_ref())
            .filter(|frontend| !lb.translates_through(frontend))
    };
    let is_free = |rule: &Rule| {
        let wanted = PortUse::of(rule, site.exposure);
        let planned = others.iter().map(|other| PortUse::of(other, site.exposure));
        !site
            .port_uses
            .iter()
            .cloned()
            .chain(planned)
            .any(|other| wanted.collides_with(&other))
            && listeners_at(lb, rule).all(|id| *id == rule.id)
    };
    let rule_for = |protocol: Protocol| {
        let id = site.id.child(
            Rule::ARRAY,
            &names::egress_rule(&topology.snapshot.cluster.uid, protocol),
        );
        let in_place = lb
            .rules
            .iter()
            .find(|rule| rule.id == id)
            .and_then(|rule| rule.frontend.as_ref());
        let frontend = lendable()
            .find(|frontend| Some(*frontend) == in_place)
            .or_else(|| lendable().next())?;
        let on_port = |port| Rule {
            id: id.clone(),
            frontend: Some(frontend.clone()),
            pools: vec![site.pool.clone()],
            probe: None,
            protocol,
            frontend_port: port,
            backend_port: port,
            floating: true,
            client_affinity: false,
            idle_minutes: Rule::DEFAULT_IDLE_MINUTES,
            tcp_reset: false,
            snat_disabled: false,
        };
        SPARE_PORTS.map(on_port).find(is_free)
    };
    let missing = Protocol::EACH
        .into_iter()
        .filter(|protocol| !site.snat_users.is_empty() && !is_lent(protocol));
    missing.filter_map(rule_for).collect()
}
