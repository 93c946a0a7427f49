//! The address record among a Service's entries. A public IP of ours has tags that say whose its
//! frontend is. Any other frontend has only this record, once its rules are gone.

use super::service::{DesiredService, FinalOwner};
use crate::model::address_record::AddressRecord;
use crate::model::arm::{Exposure, Probe};
use crate::network::Topology;

pub fn address_record(topology: &Topology<'_>, target: &DesiredService<'_>) -> Option<Probe> {
    let is_internal = target.pool_plan.exposure == Exposure::Internal;
    if target.final_owner != FinalOwner::Masterlb
        || !(is_internal || has_users_public_ip(topology, target))
    {
        return None;
    }
    // A shared or inherited frontend has another Service's name, so only a rule would tie the two.
    let frontends = target.family_frontends.iter().map(|it| &it.frontend.id);
    let borrowed = frontends.filter(|id| id.service_id() != Some(target.service_id));
    let record = AddressRecord {
        cluster_uid: topology.snapshot.cluster.uid.clone(),
        // A private address finds its Service again by this, after a restore.
        service: is_internal.then(|| target.service.key.to_string()),
        is_requested: is_requested(topology, target),
        frontends: borrowed.cloned().collect(),
        orphaned_at: None,
    };
    Some(record.to_probe(&target.pool_plan.lb_id, target.service_id))
}

fn has_users_public_ip(topology: &Topology<'_>, target: &DesiredService<'_>) -> bool {
    let requested = (target.family_frontends.iter()).filter(|it| it.wish.is_particular());
    let mut public_ips =
        requested.filter_map(|it| topology.azure.public_ip(it.frontend.public_ip.as_ref()?));
    public_ips.any(|it| topology.ownership.public_ip_owner(it).is_none())
}

/// To name the address that it has anyway makes that no less its own.
fn is_requested(topology: &Topology<'_>, target: &DesiredService<'_>) -> bool {
    let old = topology.entries_on(&target.pool_plan.lb_id, target.service_id);
    let keeps_its_own = old.is_some_and(|old| {
        old.record().is_some_and(|record| !record.is_requested)
            && (target.family_frontends.iter()).all(|it| old.frontends.contains(&it.frontend))
    });
    !keeps_its_own && (target.family_frontends.iter()).any(|it| it.wish.is_particular())
}
