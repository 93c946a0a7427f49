//! What each of our Services should come to. Every choice is made here, before any write; the
//! other steps only work out how to get there.

mod address;
mod placement;
pub mod ports;
mod site;
mod target;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use super::Round;
use crate::model::arm::LoadBalancer;
use crate::model::intent::{self, PAUSED};
use crate::model::names::PAUSED_TAG;
use crate::model::topology::is_paused;
use crate::model::{Code, Finding, Object, Owner, Prefix, ResourceId, Service, Topology};
use site::Sites;
pub use site::{Site, Skip};
use target::Targeting;
pub use target::{Target, with_pinned};

pub enum Goal<'a> {
    Serve(Box<Target<'a>>),
    /// Deleted, or no longer of our type or class.
    Remove,
    /// Refused or paused: it keeps what it has.
    Keep,
}

pub struct Goals<'a> {
    topology: &'a Topology<'a>,
    pub by_service: BTreeMap<Prefix, Goal<'a>>,
    /// The load balancers that have something of ours, or are about to.
    pub sites: BTreeMap<ResourceId, Rc<Site<'a>>>,
}

impl<'a> Goals<'a> {
    pub fn decide(round: &mut Round<'a>) -> Self {
        let topology = round.topology;
        let ownership = &topology.ownership;
        let mut prefixes = Vec::from_iter(ownership.owned_services());
        // Who holds an address or a port keeps it; after that, the oldest Service wins.
        prefixes.sort_by_key(|prefix| {
            ownership
                .service(*prefix)
                .map(|s| (s.ingress.is_empty(), s.created, &s.key))
        });

        let mut targeting = Targeting::new(topology);
        let mut by_service = BTreeMap::new();
        for prefix in prefixes {
            let goal = decide_one(round, &mut targeting, prefix).unwrap_or_else(|finding| {
                round.report(finding);
                Goal::Keep
            });
            by_service.insert(prefix, goal);
        }
        let mut goals = Self {
            topology,
            by_service,
            sites: BTreeMap::new(),
        };
        goals.sites = goals.find_sites(&mut targeting.sites);
        goals
    }

    fn find_sites(&self, sites: &mut Sites<'a>) -> BTreeMap<ResourceId, Rc<Site<'a>>> {
        let topology = self.topology;
        let marked = topology.azure.all_load_balancers().filter(|lb| {
            topology.ownership.made(&lb.resource)
                || lb.pool(&topology.ownership.pool_on(lb.id())).is_some()
        });
        let hosting = (self.by_service.keys())
            .flat_map(|prefix| topology.entries_of(*prefix))
            .map(|(lb, _)| *lb);
        let existing = marked
            .chain(hosting)
            .filter(|lb| !is_paused(lb))
            .map(|lb| sites.existing(lb));
        let targeted = self.targets().map(|target| Rc::clone(&target.site));
        existing
            .chain(targeted)
            .map(|site| (site.id.clone(), site))
            .collect()
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target<'a>> {
        self.by_service.values().filter_map(|goal| match goal {
            Goal::Serve(target) => Some(&**target),
            _ => None,
        })
    }

    /// Whether a Service's entries on this load balancer may go now: they are not wanted there,
    /// and its status no longer points to an address that they alone serve.
    pub fn is_done_with(&self, lb: &ResourceId, prefix: Prefix) -> bool {
        match self.by_service.get(&prefix) {
            Some(Goal::Serve(target)) => {
                let moves_along = |address: &IpAddr| Some(*address) == target.address;
                target.site.id != *lb
                    && target.is_claimed()
                    && target.service.ingress.iter().all(moves_along)
            }
            Some(Goal::Remove) => {
                let service = self.topology.ownership.service(prefix);
                service.is_none_or(|service| {
                    ingress_without_ours(self.topology, service) == service.ingress
                })
            }
            Some(Goal::Keep) | None => false,
        }
    }

    /// The Services that are on this load balancer to stay, or are on their way there.
    pub fn tenants(&self, site: &Site<'_>) -> impl Iterator<Item = Prefix> {
        let is_tenant = |prefix: Prefix, goal: &Goal<'_>| match goal {
            _ if self.topology.entries_on(&site.id, prefix).is_some() => {
                !self.is_done_with(&site.id, prefix)
            }
            Goal::Serve(target) => {
                target.site.id == site.id && !target.is_stuck(self.topology.snapshot)
            }
            _ => false,
        };
        let tenants = self
            .by_service
            .iter()
            .filter(move |(prefix, goal)| is_tenant(**prefix, goal));
        tenants.map(|(prefix, _)| *prefix)
    }

    pub fn is_vacated(&self, site: &Site<'_>) -> bool {
        self.tenants(site).next().is_none()
    }

    /// Whether a leaving Service is off every load balancer, but for what foreign rules use.
    pub fn has_left_load_balancers(&self, round: &mut Round<'_>, prefix: Prefix) -> bool {
        let topology = self.topology;
        let is_off = |(lb, entries): &(&LoadBalancer, _)| {
            target::with_pinned(topology, lb, prefix, Default::default()) == *entries
        };
        // A running operation already shows its outcome, but may yet fail.
        topology.entries_of(prefix).iter().all(is_off)
            && !topology
                .load_balancers()
                .any(|lb| topology.snapshot.is_busy(lb.id()) && round.waits_for(lb.id(), [prefix]))
    }
}

fn decide_one<'a>(
    round: &mut Round<'a>,
    targeting: &mut Targeting<'a>,
    prefix: Prefix,
) -> Result<Goal<'a>, Finding> {
    let topology = round.topology;
    let service = topology.ownership.service(prefix);
    if let Some(service) = service.filter(|service| intent::is_paused(service)) {
        let message = format!("The annotation {PAUSED} stops all writes for this Service.");
        let remedy = format!(
            "kubectl annotate service -n {} {} {PAUSED}-",
            service.key.namespace, service.key.name
        );
        return Err(Code::Paused.because(message, remedy).warning(&service.key));
    }
    for (lb, _) in topology.entries_of(prefix) {
        check_brake(lb, service)?;
    }
    let Some(service) = service.filter(|_| !topology.ownership.is_leaving(prefix)) else {
        return Ok(Goal::Remove);
    };
    let (target, findings) = targeting
        .aim(service)
        .map_err(|problem| problem.error(&service.key))?;
    if let Some(lb) = target.site.existing {
        check_brake(lb, Some(service))?;
    }
    findings
        .into_iter()
        .for_each(|finding| round.report(finding));
    Ok(Goal::Serve(Box::new(target)))
}

fn check_brake(lb: &LoadBalancer, service: Option<&Service>) -> Result<(), Finding> {
    if !is_paused(lb) {
        return Ok(());
    }
    let problem = Code::Paused.because(
        format!(
            "The tag {PAUSED_TAG} stops all writes for load balancer {} and its Services.",
            lb.id().name()
        ),
        format!(
            "az tag update --operation Delete --tags {PAUSED_TAG}=true --resource-id '{}'",
            lb.id()
        ),
    );
    Err(problem.warning(service.map_or(lb.id().into(), |service| Object::from(&service.key))))
}

/// What a leaving Service's status should keep: only what another controller put there.
pub fn ingress_without_ours(topology: &Topology<'_>, service: &Service) -> Vec<IpAddr> {
    if topology.ownership.owner(service) != Owner::Other {
        return Vec::new();
    }
    let frontends = topology
        .entries_of(service.prefix())
        .iter()
        .flat_map(|(_, entries)| &entries.frontends);
    let ours: Vec<IpAddr> = frontends
        .filter_map(|frontend| topology.azure.address_of(frontend))
        .collect();
    service
        .ingress
        .iter()
        .copied()
        .filter(|address| !ours.contains(address))
        .collect()
}
