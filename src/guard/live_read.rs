//! Promise 4: the writes that may not rest on a cache of the cluster.

use super::members::{Moves, pool_in};
use crate::model::arm::{Entry, LoadBalancer, SecurityGroup};
use crate::model::names::ORPHANED_AT_TAG;
use crate::model::{AzureState, AzureWrite, ResourceId};
use crate::network::Topology;

/// A removal does. So does a join that relies on something which another process may be removing: the
/// NSG's rules for that very node, if the pool has members to serve meanwhile, or the outbound rule.
pub fn needs_live_read(
    topology: &Topology<'_>,
    write: &AzureWrite,
    after: &AzureState,
    moves: &Moves<'_>,
) -> bool {
    let (id, before) = (write.id(), topology.azure);
    // The tag starts the time at whose end the address is deleted.
    let is_orphaned = |state: &AzureState| {
        (state.public_ip(id)).is_some_and(|it| it.resource.tag(ORPHANED_AT_TAG).is_some())
    };
    let is_serving = |pool: &ResourceId| {
        topology.ownership.is_our_pool(pool)
            && pool_in(before, pool).is_some_and(|it| !before.is_empty(it))
    };
    let lbs = before.load_balancer(id).zip(after.load_balancer(id));
    let groups = (before.security_groups.get(id)).zip(after.security_groups.get(id));
    write.body().is_none()
        || !moves.left.is_empty()
        || (moves.joined.iter()).any(|it| is_serving(it) || topology.ownership.is_outbound(it))
        || lbs.is_some_and(|(old, new)| drops_entries(old, new))
        || groups.is_some_and(|(old, new)| drops_rules_or_destinations(old, new))
        || (is_orphaned(after) && !is_orphaned(before))
}

fn drops_entries(old: &LoadBalancer, new: &LoadBalancer) -> bool {
    fn drops<E: Entry>(old: &[E], new: &[E]) -> bool {
        (old.iter()).any(|entry| new.iter().all(|kept| kept.id() != entry.id()))
    }
    drops(&old.frontends, &new.frontends)
        || drops(&old.rules, &new.rules)
        || drops(&old.probes, &new.probes)
        || drops(&old.pools, &new.pools)
}

fn drops_rules_or_destinations(old: &SecurityGroup, new: &SecurityGroup) -> bool {
    old.rules.iter().any(|rule| {
        let kept = new.rules.iter().find(|it| it.id == rule.id);
        kept.is_none_or(|kept| {
            kept.destinations != rule.destinations
                && !(rule.destinations.iter()).all(|it| kept.destinations.contains(it))
        })
    })
}
