//! The security rules that let one Service, and its probes, through one security group.

pub(super) mod existing;
pub(super) mod joining_nodes;
pub(super) mod narrowing;
pub(super) mod quota;
pub(super) mod stale;

use std::net::IpAddr;

use super::desired::{DesiredService, FamilyFrontend, FinalOwner};
use crate::model::arm::{
    AddressPrefix, Entry, Exposure, PortRange, Probe, Protocol, Rule, SecurityGroup, SecurityRule,
};
use crate::model::cluster::ADOPTED;
use crate::model::names::{API_MIRROR_PREFIX, security_rule_description};
use crate::model::{Family, Service, Source, SourceSet};
use crate::network::flow::Flow;
use crate::network::path::Entrance;
use crate::network::{Machine, Topology};

/// They have no priorities yet. There are none until the Service's address is known.
pub fn rules_to_open(
    topology: &Topology<'_>,
    target: &DesiredService<'_>,
    group: &SecurityGroup,
) -> Vec<SecurityRule> {
    let family_frontends = target
        .family_frontends
        .iter()
        .filter(|_| target.intent.has_security_rules);
    family_frontends
        .flat_map(|family_frontend| rules_for_frontend(topology, target, family_frontend, group))
        .collect()
}

/// Whether an internal Service's sources hold only if a rule denies the rest of the virtual network,
/// which Azure admits by default.
pub fn must_deny_others(
    topology: &Topology<'_>,
    service: &Service,
    address: IpAddr,
    floating: bool,
) -> bool {
    let rules = || {
        topology
            .azure
            .security_groups
            .values()
            .flat_map(|group| &group.rules)
    };
    let is_its = |rule: &&SecurityRule| {
        rule.id.service_id() == Some(service.service_id()) || rule.has_address(address)
    };
    if !service.annotations.contains_key(ADOPTED) {
        return !service.has_ranges_for_kube_proxy(floating);
    }
    // Adoption changes nobody's access. One that came closed, by its spec's ranges, gets the rule
    // at once: so only one that came open is ever seen to admit its sources and deny nobody.
    !service.source_ranges.is_empty()
        || rules().filter(is_its).map(|rule| rule.allows).min() != Some(true)
}

/// Priorities below this are left to the operator, whose rules there always win.
pub const FIRST_PRIORITY: u16 = 500;

/// Whether it is a foreign rule that admits clients, and that a Service's deny rule may come before.
pub fn can_be_overridden(rule: &SecurityRule) -> bool {
    rule.allows
        && rule.priority > FIRST_PRIORITY
        && rule.id.service_id().is_none()
        && !rule.id.name().starts_with(API_MIRROR_PREFIX)
}

/// Adoption changes nobody's access. A Service with ranges in its spec came closed, by kube-proxy.
pub fn overrides_foreign_rules(service: &Service) -> bool {
    !service.annotations.contains_key(ADOPTED) || !service.source_ranges.is_empty()
}

fn rules_for_frontend(
    topology: &Topology<'_>,
    target: &DesiredService<'_>,
    family_frontend: &FamilyFrontend<'_>,
    group: &SecurityGroup,
) -> Vec<SecurityRule> {
    let is_behind = |machine: &&Machine<'_>| {
        machine
            .security_groups
            .iter()
            .any(|own| own.id() == group.id())
    };
    let machines: Vec<&Machine<'_>> = family_frontend
        .pool_plan
        .reached
        .iter()
        .copied()
        .filter(is_behind)
        .collect();
    let Some(entrance) = family_frontend
        .entrance()
        .filter(|_| family_frontend.is_free && !machines.is_empty())
    else {
        return Vec::new();
    };
    let nsg_rules = NsgRules {
        topology,
        target,
        entrance,
        group,
        machines,
    };
    target
        .entries
        .rules
        .iter()
        .chain(&target.standby)
        .filter(|rule| rule.frontend.as_ref() == Some(&family_frontend.frontend.id))
        .flat_map(|rule| nsg_rules.rules_for(rule))
        .collect()
}

struct NsgRules<'a> {
    topology: &'a Topology<'a>,
    target: &'a DesiredService<'a>,
    entrance: Entrance,
    group: &'a SecurityGroup,
    machines: Vec<&'a Machine<'a>>,
}

impl NsgRules<'_> {
    fn rules_for(&self, rule: &Rule) -> Vec<SecurityRule> {
        let mut rules = match rule.takes_all_ports() {
            true => (self.target.intent.ports.iter())
                .flat_map(|port| self.for_clients(&rule.narrowed(port.protocol, port.number)))
                .collect(),
            false => self.for_clients(rule),
        };
        rules.extend(self.against_others(rule));
        // The probe in place stays in use until the load balancer is written.
        let existing = self
            .topology
            .entries_on(&self.target.pool_plan.lb_id, self.target.service_id);
        let old_probe = existing.and_then(|old| {
            let id = old
                .rules
                .iter()
                .find(|it| it.id == rule.id)?
                .probe
                .as_ref()?;
            old.probes.iter().find(|it| it.id == *id)
        });
        let probes = self
            .target
            .probe_of(rule)
            .into_iter()
            .chain(old_probe.filter(|it| it.port == rule.backend_port && !rule.floating));
        rules.extend(probes.filter_map(|probe| self.for_probe(rule, probe)));
        rules
    }

    fn for_clients(&self, rule: &Rule) -> Vec<SecurityRule> {
        let (intent, family) = (&self.target.intent, self.entrance.family());
        let allow = |name: &str, sources: &[&Source]| {
            let sources = sources.iter().map(|&it| it.into()).collect();
            self.rule(
                rule.protocol,
                rule.backend_port,
                rule.floating,
                name,
                sources,
            )
        };
        let (ranges, mut tags): (Vec<&Source>, Vec<&Source>) = intent
            .sources
            .iter()
            .filter(|source| source.is_of(family))
            .partition(|source| matches!(source, Source::Range(_)));
        let anyone = Source::anyone(intent.exposure);
        // Azure admits the virtual network by default, unless a deny rule has closed that.
        let is_closed = || {
            self.machines
                .iter()
                .any(|machine| self.denies(&self.entrance.flow(&anyone, rule, machine)))
        };
        if intent.sources.is_empty() && (intent.exposure == Exposure::Public || is_closed()) {
            tags.push(&anyone);
        }
        let mut rules: Vec<SecurityRule> = tags
            .iter()
            .map(|tag| allow(&tag.to_string(), &[tag]))
            .collect();
        rules.extend((!ranges.is_empty()).then(|| allow("ranges", &ranges)));
        if self.target.final_owner == FinalOwner::Returning
            && rule.floating
            && family == Family::V4
            && self.topology.is_stock_security_group(self.group.id())
        {
            rules = rules
                .iter()
                .flat_map(|ours| self.as_the_stock_providers(ours, rule))
                .collect();
        }
        rules
    }

    fn denies_others(&self, rule: &Rule) -> bool {
        let DesiredService {
            intent, service, ..
        } = self.target;
        let is_open_by_default = || {
            intent.exposure == Exposure::Internal
                && must_deny_others(self.topology, service, self.entrance.address, rule.floating)
        };
        let is_needed = || {
            self.target.final_owner == FinalOwner::Masterlb
                && (is_open_by_default() || self.is_opened_by_another(rule))
        };
        !intent.sources.is_empty() && (intent.deny_others || is_needed())
    }

    /// Whether a foreign rule, such as an installer's for all NodePorts, admits more than the
    /// Service's sources, at a priority that a rule of ours can come before.
    fn is_opened_by_another(&self, rule: &Rule) -> bool {
        let listed = SourceSet::new(&self.target.intent.sources);
        let opens = |other: &SecurityRule| {
            let mut flows = self
                .machines
                .iter()
                .map(|machine| self.entrance.flow(&Source::Internet, rule, machine));
            can_be_overridden(other)
                && !other
                    .sources
                    .iter()
                    .all(|it| *it.source() == Source::Probe || it.is_among(&listed))
                && flows.any(|flow| flow.meets(other))
        };
        let service = self.target.service;
        // kube-proxy goes on enforcing the ranges of an adopted rule that floats.
        let stays_as_it_came = service.annotations.contains_key(ADOPTED) && rule.floating;
        overrides_foreign_rules(service) && !stays_as_it_came && self.group.rules.iter().any(opens)
    }

    fn against_others(&self, rule: &Rule) -> Option<SecurityRule> {
        let everyone = vec![AddressPrefix::any()];
        self.denies_others(rule).then(|| SecurityRule {
            allows: false,
            ..self.rule(
                rule.protocol,
                rule.backend_port,
                rule.floating,
                "deny",
                everyone,
            )
        })
    }

    /// Azure admits its probes by default, unless a rule of ours or the operator's closes that.
    fn for_probe(&self, rule: &Rule, probe: &Probe) -> Option<SecurityRule> {
        let family = self.entrance.family();
        // A port may be probed through the NodePort of another.
        let mut own = self.target.entries.rules.iter();
        let is_closed = own.any(|it| {
            !it.floating
                && (it.id == rule.id || it.backend_port == probe.port)
                && self.denies_others(it)
        }) || (self.machines.iter())
            .any(|machine| self.denies(&Flow::of_probe(probe, machine, family)));
        let sources = vec![(&Source::Probe).into()];
        is_closed.then(|| self.rule(Protocol::Tcp, probe.port, false, "probe", sources))
    }

    /// One unmarked rule for each source, which the in-tree provider takes for its own.
    fn as_the_stock_providers(&self, ours: &SecurityRule, rule: &Rule) -> Vec<SecurityRule> {
        let one = |source: &AddressPrefix| {
            let name = self.target.service_id.stock_security_rule(
                rule.protocol,
                rule.backend_port,
                source.as_str(),
            );
            SecurityRule {
                id: self.group.id().child(SecurityRule::ARRAY, &name),
                description: String::new(),
                sources: vec![source.clone()],
                ..ours.clone()
            }
        };
        ours.sources.iter().map(one).collect()
    }

    /// Whether the group would drop the flow if no rule of this Service's allowed it. Its own deny rules
    /// count: an old one stays until the new path works.
    fn denies(&self, flow: &Flow<'_>) -> bool {
        let counts = |rule: &&SecurityRule| {
            !rule.allows || rule.id.service_id() != Some(self.target.service_id)
        };
        !flow.passes(flow.rules_in(self.group).filter(counts))
    }

    fn rule(
        &self,
        protocol: Protocol,
        port: u16,
        floating: bool,
        name: &str,
        mut sources: Vec<AddressPrefix>,
    ) -> SecurityRule {
        let (address, family) = (self.entrance.address, self.entrance.family());
        let (to, destinations): (String, Vec<IpAddr>) = match floating {
            true => {
                let additional = self.target.intent.addresses.additional.iter().copied();
                let additional = additional.filter(|other| Family::of(*other) == family);
                (address.to_string(), additional.chain([address]).collect())
            }
            false => (
                format!("nodes{}", family.suffix()),
                (self.machines.iter())
                    .filter_map(|machine| machine.address_in(family))
                    .collect(),
            ),
        };
        sources.sort();
        SecurityRule {
            id: self.group.id().child(
                SecurityRule::ARRAY,
                &self
                    .target
                    .service_id
                    .security_rule(protocol, port, name, &to),
            ),
            description: security_rule_description(
                &self.topology.snapshot.cluster.uid,
                &self.target.service.key,
            ),
            priority: 0,
            allows: true,
            protocol: Some(protocol),
            sources,
            source_groups: Vec::new(),
            source_ports: vec![PortRange::any()],
            destinations: destinations.into_iter().map(Into::into).collect(),
            destination_groups: Vec::new(),
            ports: vec![PortRange::of_backend_port(port)],
        }
    }
}
