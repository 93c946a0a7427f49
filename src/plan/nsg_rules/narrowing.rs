//! A Service is never more open than its owner wrote, even while the rest of its edit is refused or
//! has to wait. So whatever rules it keeps are cut down to the sources that it lists now.

use std::net::IpAddr;

use crate::model::arm::{
    AddressPrefix, Entry, Exposure, LoadBalancer, PortRange, Protocol, Rule, SecurityGroup,
    SecurityRule,
};
use crate::model::intent::{families, leaves_security_rules};
use crate::model::names::security_rule_description;
use crate::model::{Family, Service, Source, SourceSet};
use crate::network::Topology;
use crate::plan::nsg_rules::must_deny_others;

/// A rule that admits anybody else is left with the listed ranges, or goes if there is none. Each
/// listed service tag gets a new rule beside it.
pub fn narrowed(service: &Service, mut rules: Vec<SecurityRule>) -> Vec<SecurityRule> {
    let Some(written) = service.readable_sources() else {
        return rules;
    };
    let listed = SourceSet::new(&written);
    let is_written = |source: &AddressPrefix| source.is_among(&listed);
    let mut for_tags = Vec::new();
    rules.retain_mut(|rule| {
        let family = rule.addresses().next().map(Family::of);
        // kube-proxy takes nothing of a family that the Service has dropped.
        let Some(family) = family.filter(|it| families(service).contains(it)) else {
            return true;
        };
        let is_for_clients = rule.allows && !rule.is_for_probes();
        let is_for_all = ranges(&written, family).iter().any(|it| it.is_any(family));
        if is_for_clients && !is_for_all && !rule.sources.iter().all(is_written) {
            for_tags.extend(tags(&written).filter_map(|tag| for_tag(service, rule, tag)));
            rule.sources = ranges(&written, family);
        }
        !rule.sources.is_empty()
    });
    for new in for_tags {
        let is_alike = |old: &SecurityRule| {
            (old.protocol, &old.ports, &old.sources, &old.destinations)
                == (new.protocol, &new.ports, &new.sources, &new.destinations)
        };
        if !rules.iter().any(|old| old.id == new.id || is_alike(old)) {
            rules.push(new);
        }
    }
    rules
}

/// Whether the old rules admit clients that are not listed, or lack a deny rule that the new ones have.
pub fn shuts_out_more(service: &Service, old: &[SecurityRule], new: &[SecurityRule]) -> bool {
    let is_new_deny = |rule: &SecurityRule| !rule.allows && old.iter().all(|it| it.id != rule.id);
    new.iter().any(is_new_deny) || narrowed(service, old.to_vec()) != old
}

fn for_tag(service: &Service, rule: &SecurityRule, tag: AddressPrefix) -> Option<SecurityRule> {
    let (port, to) = (rule.port()?, rule.destinations.first()?);
    let name =
        (service.service_id()).security_rule(rule.protocol?, port, tag.as_str(), to.as_str());
    Some(SecurityRule {
        id: rule.id.top_level().child(SecurityRule::ARRAY, &name),
        priority: 0,
        sources: vec![tag],
        ..rule.clone()
    })
}

/// For a refused Service that asks to be internal: without the rules that open its public address.
pub fn withdrawn(
    topology: &Topology<'_>,
    service: &Service,
    mut rules: Vec<SecurityRule>,
) -> Vec<SecurityRule> {
    let hosts = topology.entries_of(service.service_id()).iter();
    let mut exposures = hosts.map(|(lb, _)| lb.exposure()).peekable();
    let is_public = exposures.peek().is_some() && exposures.all(|it| it == Exposure::Public);
    if is_public && service.asks_to_be_internal() {
        rules.retain(|rule| !rule.allows || rule.is_for_probes());
    }
    rules
}

/// An internal Service is open with no rule at all, so closing a refused one takes new ones.
pub fn closed(
    topology: &Topology<'_>,
    service: &Service,
    group: &SecurityGroup,
    mut rules: Vec<SecurityRule>,
) -> Vec<SecurityRule> {
    let written = service.readable_sources();
    let Some(written) = written.filter(|_| !leaves_security_rules(service)) else {
        return rules;
    };
    let entries = topology.entries_of(service.service_id()).iter();
    for (lb, entries) in entries.filter(|(lb, _)| lb.exposure() == Exposure::Internal) {
        for rule in &entries.rules {
            let added = closing(topology, service, group, (lb, rule), &written);
            for new in added.unwrap_or_default() {
                let has_it = |old: &SecurityRule| old.id == new.id;
                if !rules.iter().any(has_it) {
                    rules.push(new);
                }
            }
        }
    }
    rules
}

/// Under the names that they have once the Service is served again.
fn closing(
    topology: &Topology<'_>,
    service: &Service,
    group: &SecurityGroup,
    (lb, rule): (&LoadBalancer, &Rule),
    written: &[Source],
) -> Option<Vec<SecurityRule>> {
    let address = topology.azure.address_of(lb.frontend_of(rule)?)?;
    let family = Family::of(address);
    let members = topology.machines_behind(lb, &rule.pools).into_iter();
    let members = members.filter(|it| it.security_groups.iter().any(|own| own.id() == group.id()));
    let nodes: Vec<IpAddr> = members.filter_map(|it| it.address_in(family)).collect();
    // Any other port of the nodes is not this Service's to close.
    let is_its_own = rule.floating || service.node_ports().any(|it| it == rule.backend_port);
    if nodes.is_empty()
        || !is_its_own
        || !families(service).contains(&family)
        || !must_deny_others(topology, service, address, rule.floating)
    {
        return None;
    }
    let (to, destinations) = match rule.floating {
        true => (address.to_string(), vec![address]),
        false => (format!("nodes{}", family.suffix()), nodes),
    };
    let mut destinations = Vec::from_iter(destinations.into_iter().map(AddressPrefix::from));
    destinations.sort();
    let make = |name: &str, protocol, sources: Vec<AddressPrefix>| SecurityRule {
        id: group.id().child(
            SecurityRule::ARRAY,
            &(service.service_id()).security_rule(protocol, rule.backend_port, name, &to),
        ),
        description: security_rule_description(&topology.snapshot.cluster.uid, &service.key),
        priority: 0,
        allows: name != "deny",
        protocol: Some(protocol),
        sources,
        source_groups: Vec::new(),
        source_ports: vec![PortRange::any()],
        destinations: destinations.clone(),
        destination_groups: Vec::new(),
        ports: vec![PortRange::of_backend_port(rule.backend_port)],
    };
    let mut rules = vec![make("deny", rule.protocol, vec![AddressPrefix::any()])];
    let ranges = ranges(written, family);
    rules.extend((!ranges.is_empty()).then(|| make("ranges", rule.protocol, ranges)));
    rules.extend(tags(written).map(|tag| make(tag.as_str(), rule.protocol, vec![tag.clone()])));
    let probes = vec![(&Source::Probe).into()];
    rules.extend((!rule.floating).then(|| make("probe", Protocol::Tcp, probes)));
    Some(rules)
}

fn tags(sources: &[Source]) -> impl Iterator<Item = AddressPrefix> {
    let tags = sources.iter().filter(|it| !matches!(it, Source::Range(_)));
    tags.map(AddressPrefix::from)
}

fn ranges(sources: &[Source], family: Family) -> Vec<AddressPrefix> {
    let is_range = |source: &&Source| matches!(source, Source::Range(_)) && source.is_of(family);
    let mut ranges = Vec::from_iter(sources.iter().filter(is_range).map(AddressPrefix::from));
    ranges.sort();
    ranges
}
