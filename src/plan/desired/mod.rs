//! What each of our Services should come to. Every choice is made here, before any write; the
//! other steps only work out how to get there.

mod address;
mod address_record;
mod all_ports;
mod allocator;
mod api_port;
mod conflicts;
mod decide;
mod display;
mod entries;
mod family_frontend;
mod handover;
mod last_frontend;
mod lb_quota;
mod moves;
mod outbound;
mod placement;
mod pool_plan;
mod postponed;
mod quota;
pub mod reserved_ports;
mod rules;
mod service;
mod waivers;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use pool_plan::PoolPlans;

use crate::model::arm::{Exposure, Frontend, LoadBalancer};
use crate::model::{Family, Finding, Mode, Object, ResourceId, Service, ServiceId, intent, names};
use crate::network::topology::is_paused;
use crate::network::{Entries, Owner, Topology};

use allocator::Allocator;
use decide::{decide_move, decide_one};
pub use family_frontend::FamilyFrontend;
pub use last_frontend::last_frontend_kept;
use moves::{last_to_leave, left_behind, moves};
pub use outbound::{OutboundPlan, can_be_left};
pub use pool_plan::{PoolPlan, cannot_join, nics_of_set};
pub use reserved_ports::listener;
pub use service::{DesiredService, FinalOwner, Link, with_pinned};

pub enum Goal<'a> {
    Serve(Box<DesiredService<'a>>),
    /// Deleted, or no longer of our type or class.
    Remove,
    /// Refused, paused or postponed: it keeps what it has.
    Keep,
}

impl<'a> Goal<'a> {
    pub fn target_on(&self, lb: &ResourceId) -> Option<&DesiredService<'a>> {
        match self {
            Self::Serve(target) if target.pool_plan.lb_id == *lb => Some(target),
            _ => None,
        }
    }
}

pub struct DesiredState<'a> {
    pub topology: &'a Topology<'a>,
    pub by_service: BTreeMap<ServiceId, Goal<'a>>,
    /// Our IPv4 pool on each load balancer that has something of ours, or is about to be written.
    pub pool_plans: BTreeMap<ResourceId, Rc<PoolPlan<'a>>>,
    /// Our IPv6 pool, on those of them that have one or need one.
    ipv6_pool_plans: BTreeMap<ResourceId, Rc<PoolPlan<'a>>>,
    /// The pools of a cluster that is being taken over, which no Service is to use.
    previous_pool_plans: Vec<Rc<PoolPlan<'a>>>,
    /// The stock provider's pools that nodes should be in, with the Services that use each.
    pub stock_pools: BTreeMap<ResourceId, (Rc<PoolPlan<'a>>, Vec<ServiceId>)>,
    pub outbound: OutboundPlan,
    /// Why Services are refused, and what their owners should know.
    pub findings: Vec<Finding>,
}

impl<'a> DesiredState<'a> {
    pub fn decide(topology: &'a Topology<'a>) -> Self {
        let mut findings = Vec::new();
        let ownership = &topology.ownership;
        let mut service_ids = Vec::from_iter(ownership.owned_services());
        service_ids.sort_by_key(|service_id| ownership.seniority(*service_id));

        let mut allocator = Allocator::new(topology);
        let mut by_service = BTreeMap::new();
        for service_id in service_ids {
            let goal =
                decide_one(&mut allocator, service_id, &mut findings).unwrap_or_else(|finding| {
                    findings.push(finding);
                    Goal::Keep
                });
            by_service.insert(service_id, goal);
        }
        let services = &topology.snapshot.cluster.services;
        for service in services
            .iter()
            .filter(|service| ownership.may_move(service.service_id()))
        {
            match decide_move(&mut allocator, service) {
                Ok(target) => by_service.extend(
                    target.map(|target| (target.service_id, Goal::Serve(Box::new(target)))),
                ),
                Err(finding) => findings.push(finding),
            }
        }
        let mut desired = Self {
            topology,
            by_service,
            pool_plans: BTreeMap::new(),
            ipv6_pool_plans: BTreeMap::new(),
            previous_pool_plans: Vec::new(),
            stock_pools: BTreeMap::new(),
            outbound: OutboundPlan::default(),
            findings,
        };
        desired.keep_sharers_together();
        desired.pool_plans = desired.find_pool_plans(&mut allocator.pool_plans);
        desired.ipv6_pool_plans = desired.find_ipv6_pool_plans(&mut allocator.pool_plans);
        desired.previous_pool_plans = desired.find_previous_pool_plans(&mut allocator.pool_plans);
        for uid in topology.previous_clusters() {
            let consequence = "Its rules and addresses are left as they are.";
            let problem = topology.previous_cluster_problem(uid, consequence);
            desired.findings.push(problem.warning(Object::Cluster));
        }
        desired.stock_pools = desired.find_stock_pools(&mut allocator.pool_plans);
        desired.outbound = OutboundPlan::decide(&desired, &mut allocator.pool_plans);
        for lb in desired.outbound.rules.keys() {
            let pool_plan = allocator.pool_plans.get(lb, Exposure::Public);
            desired.pool_plans.entry(lb.clone()).or_insert(pool_plan);
        }
        desired.findings.extend(desired.outbound.findings(topology));
        let moving = Vec::from_iter(
            desired
                .targets()
                .filter_map(|target| moves(topology, target)),
        );
        desired.findings.extend(moving);
        desired
    }

    /// Services that share an address move to another load balancer together, or not at all. Nor
    /// does an address move that its load balancer cannot do without.
    fn keep_sharers_together(&mut self) {
        loop {
            let stuck = |target: &DesiredService<'_>| {
                let finding = left_behind(self, target).or_else(|| last_to_leave(self, target))?;
                Some((target.service_id, finding))
            };
            let Some((service_id, finding)) = self.targets().find_map(stuck) else {
                return;
            };
            self.findings.push(finding);
            self.by_service.insert(service_id, Goal::Keep);
        }
    }

    fn find_pool_plans(
        &self,
        pool_plans: &mut PoolPlans<'a>,
    ) -> BTreeMap<ResourceId, Rc<PoolPlan<'a>>> {
        let topology = self.topology;
        let marked = topology.azure.all_load_balancers().filter(|lb| {
            let ownership = &topology.ownership;
            ownership.made(&lb.resource)
                || ownership.has_our_pool(lb)
                || lb.frontends.iter().any(|it| ownership.is_outbound(&it.id))
                || lb
                    .probes
                    .iter()
                    .any(|it| ownership.is_drain_record(it.id.name()))
        });
        let hosting = (self.by_service.keys())
            .flat_map(|service_id| topology.entries_of(*service_id))
            .map(|(lb, _)| *lb);
        let existing = marked
            .chain(hosting)
            .filter(|lb| !is_paused(lb))
            .map(|lb| (lb.id(), lb.exposure()));
        let targeted = self
            .targets()
            .map(|target| (&target.pool_plan.lb_id, target.pool_plan.exposure));
        targeted
            .chain(existing)
            .map(|(id, exposure)| (id.clone(), pool_plans.get(id, exposure)))
            .collect()
    }

    fn find_ipv6_pool_plans(
        &self,
        pool_plans: &mut PoolPlans<'a>,
    ) -> BTreeMap<ResourceId, Rc<PoolPlan<'a>>> {
        let is_in_play = |ipv4: &&Rc<PoolPlan<'a>>| {
            let pool = Family::V6.pool(&ipv4.pool);
            ipv4.existing.is_some_and(|lb| lb.pool(&pool).is_some())
                || self
                    .targets()
                    .any(|target| target.frontend_for(&pool).is_some())
        };
        (self.pool_plans.values().filter(is_in_play))
            .map(|ipv4| (ipv4.lb_id.clone(), pool_plans.beside(ipv4, Family::V6)))
            .collect()
    }

    fn find_previous_pool_plans(&self, pool_plans: &mut PoolPlans<'a>) -> Vec<Rc<PoolPlan<'a>>> {
        let Some(uid) = self.topology.ownership.previous_uid() else {
            return Vec::new();
        };
        let hosts = self
            .pool_plans
            .values()
            .filter_map(|pool_plan| pool_plan.existing);
        hosts
            .flat_map(|lb| lb.pools.iter().map(move |pool| (lb, &pool.id)))
            .filter(|(_, pool)| names::cluster_of_pool(pool.name()) == Some(uid))
            .filter(|(_, pool)| !self.topology.ownership.is_outbound(pool))
            .map(|(lb, pool)| pool_plans.with_pool(pool, lb.exposure()))
            .collect()
    }

    /// Our pools of both families.
    pub fn pool_plans_on(&self, lb: &ResourceId) -> impl Iterator<Item = &PoolPlan<'a>> {
        let pool_plans =
            [&self.pool_plans, &self.ipv6_pool_plans].map(|pool_plans| pool_plans.get(lb));
        let previous = self
            .previous_pool_plans
            .iter()
            .filter(move |pool_plan| pool_plan.lb_id == *lb);
        (pool_plans.into_iter().flatten().chain(previous)).map(|pool_plan| &**pool_plan)
    }

    fn find_stock_pools(
        &self,
        pool_plans: &mut PoolPlans<'a>,
    ) -> BTreeMap<ResourceId, (Rc<PoolPlan<'a>>, Vec<ServiceId>)> {
        let (topology, ownership) = (self.topology, &self.topology.ownership);
        let mut users: Vec<(&ResourceId, Exposure, ServiceId)> = self
            .targets()
            .flat_map(|target| {
                target.family_frontends.iter().map(|family_frontend| {
                    (
                        &family_frontend.pool_plan.pool,
                        family_frontend.pool_plan.exposure,
                        target.service_id,
                    )
                })
            })
            .collect();
        let is_accompanied = |service: &&Service| {
            topology.settings.serves_as(Mode::Companion)
                && !topology.settings.api_only
                && topology.settings.covers(Some(service))
                && ownership.owner(service) == Owner::Stock
                && service.wants_address()
                && !self.by_service.contains_key(&service.service_id())
        };
        for service_id in topology
            .snapshot
            .cluster
            .services
            .iter()
            .filter(is_accompanied)
            .map(Service::service_id)
        {
            for (lb, entries) in topology.entries_of(service_id) {
                let pools = entries.rules.iter().flat_map(|rule| &rule.pools);
                users.extend(pools.map(|pool| (pool, lb.exposure(), service_id)));
            }
        }
        users.retain(|(pool, ..)| !ownership.is_our_pool(pool));
        users.dedup();
        let mut pools = BTreeMap::new();
        for (pool, exposure, service_id) in users {
            let (_, pool_services) = pools
                .entry(pool.clone())
                .or_insert_with(|| (pool_plans.with_pool(pool, exposure), Vec::new()));
            pool_services.push(service_id);
        }
        pools
    }

    pub fn targets(&self) -> impl Iterator<Item = &DesiredService<'a>> {
        self.by_service.values().filter_map(|goal| match goal {
            Goal::Serve(target) => Some(&**target),
            _ => None,
        })
    }

    /// Whether a Service's entries on this load balancer may go now: they are not wanted there,
    /// and its status no longer points to an address that they alone serve.
    pub fn is_done_with(&self, lb: &ResourceId, service_id: ServiceId) -> bool {
        match self.by_service.get(&service_id) {
            Some(Goal::Serve(target)) => {
                let is_served_here = |address: &IpAddr| {
                    let mut frontends = self
                        .topology
                        .entries_on(lb, service_id)
                        .into_iter()
                        .flat_map(|it| &it.frontends);
                    frontends.any(|it| {
                        self.topology
                            .azure
                            .address_of(it)
                            .is_none_or(|its| its == *address)
                    })
                };
                let can_do_without =
                    |address: &IpAddr| target.has_address(*address) || !is_served_here(address);
                target.pool_plan.lb_id != *lb
                    && target.may_be_placed()
                    && target.service.ingress.iter().all(can_do_without)
            }
            Some(Goal::Remove) => {
                let service = self.topology.ownership.service(service_id);
                service.is_none_or(|service| {
                    status_without_ours(self.topology, service) == service.ingress
                }) && !self.topology.awaits_take_over(service_id)
            }
            Some(Goal::Keep) | None => false,
        }
    }

    /// Whether a leaving Service is off every load balancer, but for what remains of it.
    pub fn has_left_load_balancers(&self, service_id: ServiceId) -> bool {
        let mut hosts = self.topology.entries_of(service_id).iter();
        hosts.all(|(lb, entries)| self.remains(lb, service_id) == *entries)
    }

    /// The Services that use this pool and go on doing so for now, or are on their way to it.
    pub fn pool_services(&self, pool_plan: &PoolPlan<'_>) -> impl Iterator<Item = ServiceId> {
        let uses_pool = |service_id: ServiceId, goal: &Goal<'_>| {
            let entries = self.topology.entries_on(&pool_plan.lb_id, service_id);
            match goal {
                Goal::Serve(target) if target.frontend_for(&pool_plan.pool).is_some() => {
                    entries.is_some()
                        || (target.addresses_are_free() && !target.is_stuck(self.topology.snapshot))
                }
                _ => {
                    let mut rules = entries.into_iter().flat_map(|entries| &entries.rules);
                    rules.any(|rule| rule.pools.contains(&pool_plan.pool))
                        && !self.is_done_with(&pool_plan.lb_id, service_id)
                }
            }
        };
        let pool_services = self
            .by_service
            .iter()
            .filter(move |(service_id, goal)| uses_pool(**service_id, goal));
        pool_services.map(|(service_id, _)| *service_id)
    }

    pub fn has_no_services(&self, pool_plan: &PoolPlan<'_>) -> bool {
        self.pool_services(pool_plan).next().is_none()
    }

    /// What stays of a Service on a load balancer that it leaves: what foreign rules use, and a
    /// private address that waits for its return.
    pub fn remains(&self, lb: &LoadBalancer, service_id: ServiceId) -> Entries {
        let retained = self
            .topology
            .retained_entries(lb, service_id)
            .filter(|retained| {
                let mut frontends = retained.frontends.iter();
                !frontends.any(|frontend| self.is_wanted_elsewhere(frontend))
            });
        with_pinned(self.topology, lb, service_id, retained.unwrap_or_default())
    }

    /// Whether a Service is to have this frontend's address on another load balancer.
    pub fn is_wanted_elsewhere(&self, frontend: &Frontend) -> bool {
        let (lb, address) = (
            frontend.id.top_level(),
            self.topology.azure.address_of(frontend),
        );
        let mut elsewhere = self.targets().filter(|target| target.pool_plan.lb_id != lb);
        address.is_some_and(|address| elsewhere.any(|target| target.has_address(address)))
    }
}

/// What a leaving Service's status should keep: only what another controller put there.
pub fn status_without_ours(topology: &Topology<'_>, service: &Service) -> Vec<IpAddr> {
    if topology.ownership.owner(service) != Owner::Other {
        return Vec::new();
    }
    let frontends = topology
        .entries_of(service.service_id())
        .iter()
        .flat_map(|(_, entries)| &entries.frontends);
    // A public IP is on no frontend while it moves to another load balancer.
    let detached = topology.azure.public_ips.values().filter(|it| {
        it.attached_to.is_none()
            && topology.ownership.public_ip_owner(it) == Some(service.service_id())
    });
    let ours: Vec<IpAddr> = frontends
        .filter_map(|frontend| topology.azure.address_of(frontend))
        .chain(detached.filter_map(|it| it.address))
        .collect();
    // Once the frontends are gone, such an address is the other controller's word.
    let additional = (intent::additional(service)
        .ok()
        .filter(|_| ours.iter().any(|it| service.status().contains(it))))
    .unwrap_or_default();
    service
        .status()
        .iter()
        .copied()
        .filter(|address| !ours.contains(address) && !additional.contains(address))
        .collect()
}
