//! One rule's way from a frontend to the nodes, through their security groups.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::flow::{Block, Flow, FrontendAddress};
use super::{Machine, Topology};
use crate::model::arm::{Exposure, LoadBalancer, Probe, Protocol, Rule, Sku};
use crate::model::cluster::ServicePort;
use crate::model::{Family, Service, Source, intent};

/// Where clients connect.
#[derive(Clone, Copy)]
pub struct Entrance {
    pub address: IpAddr,
    pub exposure: Exposure,
    pub sku: Sku,
}

impl Entrance {
    pub fn of(lb: &LoadBalancer, address: IpAddr) -> Self {
        Self {
            address,
            exposure: lb.exposure(),
            sku: lb.sku,
        }
    }

    pub fn family(self) -> Family {
        Family::of(self.address)
    }

    /// A client's connection as a rule delivers it.
    pub fn flow<'a>(self, source: &'a Source, rule: &Rule, machine: &'a Machine<'a>) -> Flow<'a> {
        let is_public = self.exposure == Exposure::Public;
        Flow {
            source,
            protocol: rule.protocol,
            port: rule.backend_port,
            machine,
            family: self.family(),
            frontend: rule.floating.then_some(FrontendAddress {
                address: self.address,
                is_public,
            }),
        }
    }

    pub fn is_closed_by_default(self) -> bool {
        self.exposure == Exposure::Public && self.sku == Sku::Standard
    }
}

#[derive(Clone)]
pub struct Route<'a> {
    pub rule: &'a Rule,
    pub probe: Option<&'a Probe>,
    pub members: Vec<&'a Machine<'a>>,
    /// The members that both clients and the probe get through to.
    pub backends: Vec<&'a Machine<'a>>,
    /// What stops either on the way to some members, and the names of those.
    pub blocks: BTreeMap<(Block, String), BTreeSet<&'a str>>,
    pub entrance: Entrance,
    sources: Vec<Source>,
    /// The rule, or what one for all ports does for each of the Service's.
    pub lanes: Vec<Rule>,
}

impl<'a> Route<'a> {
    pub fn trace(
        service: &Service,
        entrance: Entrance,
        rule: &'a Rule,
        probe: Option<&'a Probe>,
        members: Vec<&'a Machine<'a>>,
    ) -> Self {
        let mut route = Self::unjudged(entrance, rule, probe, members);
        let sources = intent::sources(service).unwrap_or_default();
        let is_up_to_operator = sources.is_empty() && intent::leaves_security_rules(service);
        if !sources.is_empty() {
            route.sources = sources;
            route
                .sources
                .retain(|source| source.is_of(entrance.family()));
            // Azure admits private ranges by default, but no client of a public address is in one.
            if entrance.exposure == Exposure::Public && !route.sources.iter().all(Source::is_inside)
            {
                route.sources.retain(|source| !source.is_inside());
            }
        }
        if rule.takes_all_ports() {
            let narrowed = |port: &ServicePort| {
                Some(rule.narrowed(Protocol::parse(&port.protocol)?, port.port))
            };
            route.lanes = intent::balanced_ports(service)
                .filter_map(narrowed)
                .collect();
        }
        route.judged(is_up_to_operator)
    }

    /// The API is often open to a few ranges only, so it counts as open if any client gets in.
    pub fn of_api(
        entrance: Entrance,
        rule: &'a Rule,
        probe: Option<&'a Probe>,
        members: Vec<&'a Machine<'a>>,
    ) -> Self {
        Self::unjudged(entrance, rule, probe, members).judged(true)
    }

    pub fn client_flows<'s>(&'s self, machine: &'s Machine<'s>) -> impl Iterator<Item = Flow<'s>> {
        self.lanes
            .iter()
            .flat_map(move |lane| self.flows_on(lane, machine))
    }

    pub fn probe_flow<'s>(&self, machine: &'s Machine<'s>) -> Option<Flow<'s>> {
        Some(Flow::of_probe(self.probe?, machine, self.entrance.family()))
    }

    /// Whether this is one of the flows that [`Self::blocks`] has for that machine.
    pub fn drops(&self, flow: &Flow<'_>) -> bool {
        let name = flow.machine.name();
        (self.blocks.iter())
            .any(|((_, blocked), nodes)| nodes.contains(name) && *blocked == flow.to_string())
    }

    /// The masters that are not among its members, although nobody has asked for that.
    pub fn absent_masters<'t>(
        &self,
        topology: &'t Topology<'t>,
    ) -> impl Iterator<Item = &'t Machine<'t>> {
        let is_for_service = self.rule.id.service_id().is_some();
        topology.masters().filter(move |master| {
            let is_drained = is_for_service && topology.is_drained_from(master, self.rule);
            !is_drained
                && master
                    .node
                    .excluded_by(&topology.snapshot.cluster)
                    .is_none()
                && self
                    .members
                    .iter()
                    .all(|member| member.name() != master.name())
        })
    }

    fn unjudged(
        entrance: Entrance,
        rule: &'a Rule,
        probe: Option<&'a Probe>,
        members: Vec<&'a Machine<'a>>,
    ) -> Self {
        Self {
            rule,
            probe,
            members,
            backends: Vec::new(),
            blocks: BTreeMap::new(),
            entrance,
            sources: vec![Source::anyone(entrance.exposure)],
            lanes: vec![rule.clone()],
        }
    }

    fn judged(mut self, any_client_will_do: bool) -> Self {
        let mut all_blocks = BTreeMap::<_, BTreeSet<_>>::new();
        let gets_through = |machine: &&'a Machine<'a>| {
            let mut passes = |flow: Flow<'_>| {
                let blocks = flow.blocks(self.entrance.is_closed_by_default());
                for block in &blocks {
                    all_blocks
                        .entry((block.clone(), flow.to_string()))
                        .or_default()
                        .insert(machine.name());
                }
                blocks.is_empty()
            };
            let is_admitted = |lane: &&Rule| {
                let flows = || self.flows_on(lane, machine);
                (any_client_will_do && flows().any(|flow| passes_from_somewhere(&flow)))
                    || flows().map(&mut passes).filter(|passes| *passes).count() > 0
            };
            let admitted = self.lanes.iter().filter(is_admitted).count() == self.lanes.len();
            let probed = self.probe_flow(machine).is_none_or(passes);
            // Source ranges that are all of the other family mean that nobody is to get in.
            (admitted || self.sources.is_empty())
                && probed
                && !machine.nic.resource.has_failed()
                && !machine.is_down_for(self.rule)
        };
        self.backends = self.members.iter().copied().filter(gets_through).collect();
        self.blocks = all_blocks;
        self
    }

    fn flows_on<'s>(
        &'s self,
        lane: &'s Rule,
        machine: &'s Machine<'s>,
    ) -> impl Iterator<Item = Flow<'s>> {
        (self.sources.iter()).map(move |source| self.entrance.flow(source, lane, machine))
    }
}

/// Whether the security groups admit any client that one of their rules names.
fn passes_from_somewhere(flow: &Flow<'_>) -> bool {
    let groups = flow.machine.security_groups.iter();
    let mut named = groups
        .flat_map(|group| flow.rules_in(group))
        .filter(|rule| rule.allows && flow.meets(rule))
        .flat_map(|rule| &rule.sources)
        .map(|from| from.source().clone())
        .filter(|source| *source != Source::Probe && source.is_of(flow.family));
    named.any(|source| {
        Flow {
            source: &source,
            ..flow.clone()
        }
        .blocks(true)
        .is_empty()
    })
}
