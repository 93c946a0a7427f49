//! A resource that Azure left Failed shows what was attempted. This says what to put back.

use crate::model::arm::{LoadBalancer, Resource, Rule};
use crate::model::{ResourceId, ServiceId};
use crate::network::port_use::{self, PortUse};
use crate::network::{Entries, Topology};

/// For a Service that may be why the resource is Failed: its part of the resource as it was before
/// or, for a Service that never worked, nothing.
pub fn fallback<T: Default>(
    topology: &Topology<'_>,
    id: &ResourceId,
    service_id: ServiceId,
    part_of: impl Fn(&Resource) -> T,
) -> Option<T> {
    topology.azure.resource(id).filter(|it| it.has_failed())?;
    let never_worked = || {
        let service = topology.ownership.service(service_id)?;
        service.ingress.is_empty().then(T::default)
    };
    let before = topology.snapshot.backoff.before_failure(id, service_id);
    before.map(part_of).or_else(never_worked)
}

pub fn fallback_entries(
    topology: &Topology<'_>,
    lb: &ResourceId,
    service_id: ServiceId,
) -> Option<Entries> {
    let mut entries = fallback(topology, lb, service_id, |resource| {
        let mut all = Entries::by_service(&resource.clone().into());
        all.remove(&service_id).unwrap_or_default()
    })?;
    let lb = topology.azure.load_balancer(lb)?;
    let rules = entries.rules.into_iter();
    entries.rules = Vec::from_iter(rules.filter_map(|it| without_collision(topology, lb, it)));
    Some(entries)
}

/// Its backend port may have been taken since, as when the API rule has stopped floating. The rule
/// then keeps the one that was attempted.
fn without_collision(topology: &Topology<'_>, lb: &LoadBalancer, old: Rule) -> Option<Rule> {
    let wanted = PortUse::of(&old, lb.exposure());
    let mut taken = (old.pools.iter()).flat_map(|pool| port_use::foreign_uses(topology, pool));
    if lb.rules.contains(&old) || !taken.any(|other| wanted.collides_with(&other)) {
        return Some(old);
    }
    let attempted = lb.rules.iter().find(|it| it.id == old.id)?;
    Some(Rule {
        floating: attempted.floating,
        backend_port: attempted.backend_port,
        ..old
    })
}

/// Whether the load balancer is Failed from a write that added the outbound rule.
pub fn is_outbound_suspected(topology: &Topology<'_>, lb: &LoadBalancer) -> bool {
    let backoff = &topology.snapshot.backoff;
    lb.resource.has_failed() && (backoff.before_failure(lb.id(), ServiceId::OUTBOUND)).is_some()
}
