//! The members that should not be in a pool of ours.

use std::net::IpAddr;

use crate::model::arm::{LoadBalancer, Nic};
use crate::model::{Node, ResourceId, ServiceId};
use crate::network::Topology;
use crate::plan::desired::PoolPlan;
use crate::plan::diff::Diff;
use crate::plan::step::{Cause, Edit, Step};

impl<'a> Diff<'a> {
    /// `leavers` are the Services that cannot finish leaving until the NIC has.
    pub(super) fn leave(&mut self, nic: &Nic, pool: &'a ResourceId, leavers: &[ServiceId]) {
        let step = Step::new(nic.id(), Cause::Leave { pool }, Edit::Leave(pool.clone()));
        (self.steps).push(step.after(&pool.top_level()).awaited_by(leavers));
    }

    /// Excluded and drained nodes, and whatever is certainly no Node's.
    pub(super) fn remove_other_members(&mut self, pool_plan: &'a PoolPlan<'a>, lb: &LoadBalancer) {
        let (topology, pool) = (self.topology, &pool_plan.pool);
        let nics = (topology.azure.nics_in(pool)).filter(|it| is_unwanted(topology, pool_plan, it));
        let models = (topology.azure.holders_of(pool))
            .filter(|it| is_unwanted_model(topology, pool_plan, it));
        nics.chain(models).for_each(|it| self.leave(it, pool, &[]));

        let addresses = lb.pool(pool).into_iter().flat_map(|it| &it.addresses);
        for address in addresses.filter(|it| is_unwanted_address(topology, pool_plan, **it)) {
            let step = Step::new(pool, Cause::Leave { pool }, Edit::RemoveAddress(*address));
            self.steps.push(step.after(lb.id()));
        }
    }

    /// Members leave before the last rule does, since Azure drops no pool that has any.
    pub(super) fn empty_pool(&mut self, pool_plan: &'a PoolPlan<'a>, lb: &LoadBalancer) {
        let (topology, desired, pool) = (self.topology, self.desired, &pool_plan.pool);
        if topology.ownership.is_relied_on(lb, pool) {
            return;
        }
        let is_here = |it: &ServiceId| {
            topology.entries_on(lb.id(), *it).is_some() && desired.is_done_with(lb.id(), *it)
        };
        let leavers = Vec::from_iter(desired.by_service.keys().copied().filter(is_here));
        // These commands do not follow other Services, whose rules may have come since they read.
        if topology.settings.api_only && leavers.is_empty() {
            return;
        }
        for nic in (topology.azure.holders_of(pool)).filter(|nic| nic.may_change_pools()) {
            self.leave(nic, pool, &leavers);
        }
    }
}

fn is_unwanted(topology: &Topology<'_>, pool_plan: &PoolPlan<'_>, nic: &Nic) -> bool {
    // An instance is born in its model's pools, and its Node comes later.
    let is_awaited = || nic.is_instance() && topology.azure.tag_holder(nic).is_in(&pool_plan.pool);
    (pool_plan.skipped.iter()).any(|(machine, _)| machine.nic.id() == nic.id())
        || (is_nodeless(topology, nic) && !is_awaited())
}

/// One whose scale set has no member left.
fn is_unwanted_model(topology: &Topology<'_>, pool_plan: &PoolPlan<'_>, nic: &Nic) -> bool {
    nic.is_model()
        && nic.may_change_pools()
        && topology.can_tell_non_node_members()
        && !(pool_plan.members.iter()).any(|it| it.vm.set.as_ref() == Some(nic.id()))
}

fn is_unwanted_address(topology: &Topology<'_>, pool_plan: &PoolPlan<'_>, address: IpAddr) -> bool {
    let mut nodes = topology.snapshot.cluster.nodes.iter();
    match topology.machines.iter().any(|it| it.has_address(address)) {
        true => !pool_plan.members.iter().any(|it| it.has_address(address)),
        false => {
            topology.can_tell_non_node_members()
                && !nodes.any(|node| node.addresses.contains(&address))
        }
    }
}

/// Whether it is certain that no Node has this NIC.
fn is_nodeless(topology: &Topology<'_>, nic: &Nic) -> bool {
    let address = nic.primary().and_then(|config| config.address);
    let may_have_it = |node: &Node| {
        let vm = topology.azure.vm_of(node).ok();
        vm.is_some_and(|vm| vm.primary_nic.as_ref() == Some(nic.id()))
            || address.is_some_and(|address| node.addresses.contains(&address))
    };
    // The machines settle nearly every case, and without reading each Node's providerID again.
    topology.can_tell_non_node_members()
        && !topology.machines.iter().any(|it| it.nic.id() == nic.id())
        && !topology.snapshot.cluster.nodes.iter().any(may_have_it)
}
