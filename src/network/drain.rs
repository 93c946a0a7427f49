//! Which nodes are drained from a pool and how, and what a drain has to wait for.

use super::path::Route;
use super::{Machine, Path, Topology};
use crate::model::arm::{AdminState, LoadBalancer, Pool, Rule, Sku};
use crate::model::drain::{self, DrainCause};
use crate::model::{ResourceId, Service, ServiceKey};

pub struct Drain<'a> {
    pub machine: &'a Machine<'a>,
    pub cause: DrainCause,
    pub way: Result<DrainBy, Obstacle<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainBy {
    AdminState,
    Leaving,
}

#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    LastMember,
    LastNodeOf(&'a ServiceKey),
    /// The Service's traffic policy is Local.
    LastPodOf(&'a ServiceKey),
    AdminStateUp,
    ForeignRule,
}

impl<'a> Topology<'a> {
    /// Why the node should get no new connections through this pool.
    pub fn drain_cause(&self, machine: &Machine<'_>, pool: &ResourceId) -> Option<DrainCause> {
        let is_unnoticed = || self.ownership.is_our_pool(pool) && self.has_unprobed_rule(pool);
        let cause = machine.node.drain_cause(self.settings);
        cause.or_else(|| (machine.node.not_ready && is_unnoticed()).then_some(DrainCause::NotReady))
    }

    pub fn is_drained_from(&self, machine: &Machine<'_>, rule: &Rule) -> bool {
        rule.pools
            .iter()
            .any(|pool| self.drain_cause(machine, pool).is_some())
    }

    pub fn has_unprobed_rule(&self, pool: &ResourceId) -> bool {
        let lb = self.azure.load_balancer(pool);
        lb.is_some_and(|lb| lb.rules_on(pool).any(|rule| rule.probe.is_none()))
    }

    /// Whether masterlb answers for the machine's admin state in its pools on this load balancer.
    pub fn has_drain_record(&self, lb: &LoadBalancer, machine: &Machine<'_>) -> bool {
        let mut names = lb.probes.iter().map(|probe| probe.id.name());
        names.any(|name| {
            drain::recorded_member(name) == Some(machine.address)
                && self.ownership.is_drain_record(name)
        })
    }

    /// Whether the pool's rules can send the machine new connections.
    pub fn sends_to(&self, pool: &ResourceId, machine: &Machine<'_>) -> bool {
        machine.has_joined(pool) && (!machine.is_down_in(pool) || self.has_unprobed_rule(pool))
    }

    /// Of `members`, which should be in the pool, those that something asks to be drained.
    pub fn drains(&'a self, pool: &ResourceId, members: &[&'a Machine<'a>]) -> Vec<Drain<'a>> {
        let asked = members
            .iter()
            .filter_map(|machine| Some((*machine, self.drain_cause(machine, pool)?)));
        let mut asked = Vec::from_iter(asked);
        // One that is drained stays so, and the next waits.
        asked.sort_by_key(|(machine, _)| self.sends_to(pool, machine));
        let (mut staying, mut drains) = (members.to_vec(), Vec::new());
        for (machine, cause) in asked {
            let others = Vec::from_iter(
                staying
                    .iter()
                    .copied()
                    .filter(|it| it.nic.id() != machine.nic.id()),
            );
            let obstacle = self.obstacle(pool, machine, &others);
            if obstacle.is_none() {
                staying = others;
            }
            drains.push(Drain {
                machine,
                cause,
                way: obstacle.map_or_else(|| Ok(self.way_to_drain(pool, machine)), Err),
            });
        }
        drains
    }

    fn obstacle(
        &'a self,
        pool: &ResourceId,
        machine: &Machine<'_>,
        others: &[&Machine<'_>],
    ) -> Option<Obstacle<'a>> {
        let lb = self.azure.load_balancer(pool);
        let is_active = self.sends_to(pool, machine);
        if is_active
            && self.ownership.is_our_pool(pool)
            && lb.is_some_and(|lb| self.ownership.is_relied_on(lb, pool))
        {
            return Some(Obstacle::ForeignRule);
        }
        if lb.and_then(|lb| admin_state(lb.pool(pool)?, machine)) == Some(AdminState::Up) {
            return Some(Obstacle::AdminStateUp);
        }
        // A running write already shows its outcome, so it is no reason to drain, and none to stop.
        let is_there = |other: &&Machine<'_>| match is_active {
            true => self.sends_to(pool, other) && !self.snapshot.is_busy(other.nic.id()),
            false => other.has_joined(pool) || !self.snapshot.backoff.was_refused(other.nic.id()),
        };
        let others = Vec::from_iter(others.iter().copied().filter(is_there));
        let published = self
            .snapshot
            .cluster
            .services
            .iter()
            .filter(|it| it.wants_address() && !it.ingress.is_empty());
        let mut each = published.filter_map(|service| {
            Path::all(self, service).find_map(|path| {
                // A Local Service that is taken over moves to our pool only with a node that has its pods.
                let is_on_its_way = service.local_traffic
                    && self.ownership.owns(service.service_id())
                    && self.ownership.is_our_pool(pool)
                    && *path.load_balancer.id() == pool.top_level();
                let mut routes = path
                    .routes()
                    .filter(|route| is_on_its_way || route.rule.pools.contains(pool));
                routes.find_map(|route| needs_it(service, route, machine, &others))
            })
        });
        each.next()
            .or(others.is_empty().then_some(Obstacle::LastMember))
    }

    fn way_to_drain(&self, pool: &ResourceId, machine: &Machine<'_>) -> DrainBy {
        let backoff = &self.snapshot.backoff;
        let by_admin_state = self.azure.load_balancer(pool).is_some_and(|lb| {
            let state = lb.pool(pool).and_then(|pool| admin_state(pool, machine));
            // One record stands for both families' pools, so it may cover no state of an operator's.
            let is_free = || {
                let mut ours = lb
                    .pools
                    .iter()
                    .filter(|it| self.ownership.is_our_pool(&it.id));
                self.has_drain_record(lb, machine)
                    || ours
                        .all(|it| admin_state(it, machine).is_none_or(|it| it == AdminState::None))
            };
            let can_be_set = || {
                state.is_some()
                    && is_free()
                    && !backoff.was_refused(pool)
                    && !backoff.was_refused(lb.id())
            };
            lb.sku == Sku::Standard
                && !self.has_unprobed_rule(pool)
                && (state == Some(AdminState::Down)
                    || (self.ownership.is_our_pool(pool) && can_be_set()))
        });
        if by_admin_state {
            DrainBy::AdminState
        } else {
            DrainBy::Leaving
        }
    }
}

/// `None` unless the machine is a member whose state Azure shows.
pub fn admin_state(pool: &Pool, machine: &Machine<'_>) -> Option<AdminState> {
    pool.admin_state_of(machine.config_in(machine.family_in(pool)?)?)
}

/// Why this port of the Service cannot do without the machine, if only `others` stay.
fn needs_it<'a>(
    service: &'a Service,
    route: &Route<'_>,
    machine: &Machine<'_>,
    others: &[&Machine<'_>],
) -> Option<Obstacle<'a>> {
    let is_backend = route.backends.iter().any(|it| it.name() == machine.name());
    // Where an NSG shuts the machine out too, to bring it back would help nobody.
    let reached = if is_backend {
        &route.backends
    } else {
        &route.members
    };
    let mut left = reached.iter().filter(|it| {
        !it.is_down_for(route.rule) && others.iter().any(|other| other.name() == it.name())
    });
    let can_serve = |it: &Machine<'_>| {
        !it.node.not_ready && (!service.local_traffic || it.runs_pod_of(service))
    };
    if is_backend && left.clone().next().is_none() {
        return Some(Obstacle::LastNodeOf(&service.key));
    }
    let obstacle = if service.local_traffic {
        Obstacle::LastPodOf
    } else {
        Obstacle::LastNodeOf
    };
    (can_serve(machine) && !left.any(|it| can_serve(it))).then(|| obstacle(&service.key))
}
