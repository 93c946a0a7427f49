//! The stock provider's security rules that several Services share. Once a Service has rules of
//! its own, or is deleted, its share is taken out of them.

use crate::model::arm::{SecurityGroup, SecurityRule};
use crate::model::names::OUT_OF_TREE_RULES;
use crate::model::{Prefix, Topology};

fn is_shared(name: &str) -> bool {
    name.starts_with(OUT_OF_TREE_RULES) || name.starts_with("shared-")
}

pub fn of(group: &SecurityGroup) -> Vec<SecurityRule> {
    group
        .rules
        .iter()
        .filter(|rule| is_shared(rule.id.name()))
        .cloned()
        .collect()
}

/// `rules` without what they hold for this Service: its address, or its NodePorts on our nodes.
pub fn without(
    topology: &Topology<'_>,
    prefix: Prefix,
    mut rules: Vec<SecurityRule>,
) -> Vec<SecurityRule> {
    let Some(service) = topology
        .ownership
        .service(prefix)
        .filter(|_| !rules.is_empty())
    else {
        return rules;
    };
    let frontends = topology
        .entries_of(prefix)
        .iter()
        .flat_map(|(_, entries)| &entries.frontends);
    let others = || {
        topology
            .snapshot
            .cluster
            .services
            .iter()
            .filter(|other| other.uid != service.uid)
    };
    let addresses: Vec<String> = frontends
        .filter_map(|frontend| topology.azure.address_of(frontend))
        .filter(|address| !others().any(|other| other.status().contains(address)))
        .map(|address| address.to_string())
        .collect();
    let is_node = |text: &String| {
        topology
            .machines
            .iter()
            .any(|machine| machine.address.to_string() == *text)
    };
    rules.retain_mut(|rule| {
        let had_destinations = !rule.destinations.is_empty();
        if had_destinations && rule.destinations.iter().all(is_node) {
            rule.ports.retain(|text| {
                service
                    .ports
                    .iter()
                    .all(|port| port.node_port != text.parse().ok().or(Some(0)))
            });
        }
        rule.destinations.retain(|text| !addresses.contains(text));
        !rule.ports.is_empty() && rule.destinations.is_empty() != had_destinations
    });
    rules
}
