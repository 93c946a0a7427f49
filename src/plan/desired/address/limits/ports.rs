//! Ports on an address that Services share. Each is one Service's, and so is the say in who reaches it.

use super::Limits;
use crate::model::arm::{Protocol, SecurityRule};
use crate::model::{Code, Problem, Service, ServiceId};
use crate::network::ownership::service_id_of;
use crate::plan::desired::{DesiredService, FamilyFrontend};

pub(super) type Port = (Protocol, u16);

/// A port without a rule counts too: kube-proxy takes it, and security rules admit it.
pub(super) fn ports_of(target: &DesiredService<'_>) -> Vec<Port> {
    let rules = target.entries.rules.iter();
    let rules = rules.map(|rule| (rule.protocol, rule.frontend_port));
    declared_ports(target.service).chain(rules).collect()
}

pub(super) fn declared_ports(service: &Service) -> impl Iterator<Item = Port> {
    let ports = service.ports.iter();
    ports.filter_map(|port| Some((Protocol::parse(&port.protocol)?, port.port)))
}

pub(super) fn overlap((protocol, number): Port, (other_protocol, other): Port) -> bool {
    protocol.overlaps(other_protocol) && (number == other || number == 0 || other == 0)
}

pub fn port_taken(holder: &str, (protocol, number): Port) -> Problem {
    let taken = match number {
        0 => "ports of its own".to_owned(),
        number => format!("{protocol} {number}"),
    };
    Code::PortConflict.because(
        format!("It would share an address with {holder}, which has {taken} there."),
        "Use another port, or another address.",
    )
}

impl Limits<'_> {
    pub(super) fn check_ports(&self, family_frontend: &FamilyFrontend<'_>) -> Result<(), Problem> {
        let (target, frontend) = (self.target, &family_frontend.frontend.id);
        let rules = family_frontend
            .pool_plan
            .existing
            .into_iter()
            .flat_map(|lb| &lb.rules);
        let existing = rules
            .filter(|rule| rule.frontend.as_ref() == Some(frontend))
            .filter_map(|rule| Some((service_id_of(rule)?, (rule.protocol, rule.frontend_port))));
        let reserved = (self
            .reserved
            .iter()
            .filter(|it| it.frontend.id == *frontend))
        .flat_map(|it| it.ports.iter().map(|port| (it.service.service_id(), *port)));
        let ours = ports_of(target);
        for (other, port) in existing
            .chain(reserved)
            .filter(|it| it.0 != target.service_id)
        {
            if let Some((protocol, number)) = ours.iter().find(|own| overlap(**own, port)) {
                return Err(port_taken(
                    &self.name_of(other),
                    (*protocol, port.1.max(*number)),
                ));
            }
        }
        self.check_published_ports(family_frontend, &ours)
    }

    /// A port stays with the Service that published it, also while its rule is lost to drift.
    fn check_published_ports(
        &self,
        family_frontend: &FamilyFrontend<'_>,
        ours: &[Port],
    ) -> Result<(), Problem> {
        let service = self.target.service;
        for other in self
            .users(family_frontend)
            .filter(|other| other.uid != service.uid)
        {
            let contested = |port: &Port| ours.iter().any(|own| overlap(*own, *port));
            let is_theirs = |port: &Port| {
                self.title(other, family_frontend, *port)
                    > self.title(service, family_frontend, *port)
            };
            if let Some(port) = declared_ports(other).filter(contested).find(is_theirs) {
                return Err(port_taken(&self.name_of(other.service_id()), port));
            }
        }
        Ok(())
    }

    /// What speaks for the port being this Service's, the strongest first: its rule, its probe or
    /// security rule, and that it holds the address.
    fn title(
        &self,
        service: &Service,
        family_frontend: &FamilyFrontend<'_>,
        (protocol, number): Port,
    ) -> [bool; 3] {
        let (topology, service_id) = (self.topology, service.service_id());
        let entries = topology.entries_on(&family_frontend.pool_plan.lb_id, service_id);
        let has_rule = entries.iter().flat_map(|it| &it.rules).any(|rule| {
            rule.frontend.as_ref() == Some(&family_frontend.frontend.id)
                && overlap((rule.protocol, rule.frontend_port), (protocol, number))
        });
        let probes = entries.iter().flat_map(|it| &it.probes).map(|it| &it.id);
        let rules = topology.security_groups().flat_map(|group| &group.rules);
        let mut traces = probes.chain(
            rules
                .map(|it| &it.id)
                .filter(|id| id.service_id() == Some(service_id)),
        );
        let has_trace = self.users(family_frontend).any(|it| it.uid == service.uid)
            && traces
                .any(|id| format!("{}-", id.name()).contains(&format!("-{protocol}-{number}-")));
        let is_holder = self
            .holder(family_frontend)
            .is_some_and(|it| it.uid == service.uid);
        [has_rule, has_trace, is_holder]
    }

    /// Another Service's security rule may outlast its port, and would let its clients in.
    pub(super) fn check_sources_can_hold(
        &self,
        family_frontend: &FamilyFrontend<'_>,
    ) -> Result<(), Problem> {
        let target = self.target;
        let Some(address) = family_frontend
            .address
            .filter(|_| !target.intent.sources.is_empty())
        else {
            return Ok(());
        };
        let existing = self
            .topology
            .entries_on(&family_frontend.pool_plan.lb_id, target.service_id);
        let rules = target
            .rules_of(family_frontend)
            .filter(|rule| rule.floating);
        for rule in rules.filter(|rule| existing.is_none_or(|old| !old.rules.contains(rule))) {
            let admits = |other: &&SecurityRule| {
                other.allows
                    && other.has_address(address)
                    && other
                        .ports
                        .iter()
                        .any(|it| it.port() == Some(rule.backend_port))
                    && other.protocol.is_some_and(|it| it.overlaps(rule.protocol))
            };
            let groups = self.topology.azure.security_groups.values();
            let mut owners = (groups.flat_map(|group| &group.rules).filter(admits))
                .filter_map(|other| self.topology.ownership.security_rule_owner(other));
            if let Some(other) = owners.find(|other| *other != target.service_id) {
                return Err(Code::PortConflict.because(
                    format!(
                        "An NSG rule of {} still admits {} {} at {address}, and would override this Service's source ranges.",
                        self.name_of(other),
                        rule.protocol,
                        rule.backend_port
                    ),
                    "Correct or delete that Service, or use another port.",
                ));
            }
        }
        Ok(())
    }

    fn name_of(&self, service_id: ServiceId) -> String {
        let service = self.topology.ownership.service(service_id);
        service.map_or("a Service that is gone".to_owned(), |service| {
            format!("Service {}", service.key)
        })
    }
}
