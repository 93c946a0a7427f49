//! Azure takes no write of a load balancer while one of its public IPs or members' NICs is Failed.
//! Sending that resource again as it is fixes it, so that goes first.

use std::collections::BTreeSet;

use super::Scheduler;
use crate::model::arm::{LoadBalancer, Pool, Resource};
use crate::model::{Change, ServiceId, Write, intent};
use crate::plan::desired::PoolPlan;
use crate::plan::draft::Draft;

impl<'a> Scheduler<'_, 'a> {
    /// Plans the repairs, and says whether the load balancer's write waits for any. One that is
    /// backing off holds nothing up: Azure's answer to the write then names it.
    pub(super) fn waits_for_repairs(
        &mut self,
        pool_plan: &PoolPlan<'_>,
        services: &BTreeSet<ServiceId>,
    ) -> bool {
        let (snapshot, mut waits) = (self.topology.snapshot, false);
        let failed = pool_plan.existing.map(|lb| self.repairable(lb));
        for resource in failed.into_iter().flatten() {
            let is_held = snapshot
                .backoff
                .holding(&resource.id, snapshot.now)
                .is_some();
            if !self.round.waits_for(&resource.id, []) && !is_held {
                let (write, details) = Draft::resend(resource);
                self.round.push(Change {
                    write: Write::Azure(write),
                    details,
                    services: BTreeSet::new(),
                });
            }
            waits |= self.round.waits_for(&resource.id, services.iter().copied());
        }
        waits
    }

    /// Our own Failed public IPs on it, and the Failed NICs in those of its pools that have a node. A
    /// former node's is among them, which masterlb's own write may have left so.
    fn repairable(&self, lb: &LoadBalancer) -> Vec<&'a Resource> {
        let (topology, ownership) = (self.topology, &self.topology.ownership);
        let is_paused = |service_id| ownership.service(service_id).is_some_and(intent::is_paused);
        let public_ips = (lb.frontends.iter())
            .filter_map(|frontend| topology.azure.public_ip(frontend.public_ip.as_ref()?))
            .filter(|it| it.resource.has_failed())
            .filter(|it| {
                ownership.is_outbound_ip(it.id())
                    || ownership
                        .public_ip_owner(it)
                        .is_some_and(|it| !is_paused(it))
            })
            .map(|public_ip| &public_ip.resource);
        let is_the_clusters = |pool: &Pool| {
            let mut nics = (topology.machines.iter()).flat_map(|it| topology.nics_of(it.vm));
            nics.any(|nic| nic.is_in(&pool.id))
        };
        let nics = (topology.azure.nics.values())
            .filter(|nic| nic.resource.has_failed() && !nic.is_instance() && !nic.is_model())
            .filter(|nic| (lb.pools.iter()).any(|it| nic.is_in(&it.id) && is_the_clusters(it)))
            .map(|nic| &nic.resource);
        public_ips.chain(nics).collect()
    }
}
