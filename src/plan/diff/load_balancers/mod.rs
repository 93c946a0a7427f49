//! Each Service's entries on each load balancer, and the outbound rule.

mod drain_records;

use super::Diff;
use crate::model::address_record::AddressRecord;
use crate::model::arm::Entry;
use crate::model::{ResourceId, ServiceId};
use crate::network::outbound::unused_outbound_names;
use crate::network::{Entries, Path};
use crate::plan::desired::{DesiredService, FamilyFrontend, Goal, PoolPlan, last_frontend_kept};
use crate::plan::failed::{fallback_entries, is_outbound_suspected};
use crate::plan::step::{Cause, Edit, Kind, Need, Step};

impl<'a> Diff<'a> {
    pub(super) fn load_balancers(&mut self) {
        let desired = self.desired;
        for pool_plan in desired.pool_plans.values() {
            for (service_id, goal) in &desired.by_service {
                let step = match goal.target_on(&pool_plan.lb_id) {
                    Some(target) => self.place(target),
                    None => self.remove(pool_plan, *service_id, goal),
                };
                self.steps.extend(step);
            }
            if !self.topology.settings.api_only {
                self.outbound_rules(pool_plan);
                self.drain_records(pool_plan);
            }
            self.findings.extend(last_frontend_kept(desired, pool_plan));
        }
    }

    fn place(&mut self, target: &'a DesiredService<'a>) -> Option<Step<'a>> {
        let (topology, service_id, lb) =
            (self.topology, target.service_id, &target.pool_plan.lb_id);
        let existing = topology.entries_on(lb, service_id);
        if existing == Some(&target.entries) && fallback_entries(topology, lb, service_id).is_none()
        {
            return None;
        }
        if !target.addresses_are_free() {
            self.unsettled.insert(service_id);
            return None;
        }
        // The operation that takes its frontend off another load balancer may still be running.
        let is_moving = existing.is_none() && !target.service.ingress.is_empty();
        let others = (topology.load_balancers()).filter(|it| is_moving && it.id() != lb);
        let mut needs =
            Vec::from_iter(others.map(|it| Need::AtRestFor(it.id().clone(), service_id)));
        needs.extend(target.public_ips().cloned().map(Need::Ready));

        let (mut new_pools, mut new_paths) = (Vec::new(), Vec::new());
        for family_frontend in &target.family_frontends {
            let Some(parts) = self.new_path(target, family_frontend) else {
                continue;
            };
            let PoolPlan { existing, pool, .. } = &*family_frontend.pool_plan;
            if existing.is_some_and(|lb| lb.pool(pool).is_none()) {
                new_pools.push(Edit::AddPool(pool.clone()));
            }
            new_paths.extend(parts.into_iter().cloned().map(Need::AtRest));
        }
        // Traffic moves to a pool only once that has members, so the pool comes first and alone.
        let step = match new_pools.pop() {
            Some(pool) => Step::new(lb, Cause::Service(service_id), pool).with(new_pools),
            None => (self.set_entries(lb, service_id, target.entries.clone())).needing(new_paths),
        };
        Some(step.needing(needs))
    }

    /// For a frontend whose traffic has members to go to now: the NSGs and members of its new path.
    /// A path that an NSG closes counts too, since this very round may open it again.
    fn new_path(
        &self,
        target: &'a DesiredService<'a>,
        family_frontend: &'a FamilyFrontend<'a>,
    ) -> Option<Vec<&'a ResourceId>> {
        let pool_plan = &*family_frontend.pool_plan;
        // Only `release` aims at a pool that nobody can join, and it has said what that means.
        if target.service.ingress.is_empty() || pool_plan.members.is_empty() {
            return None;
        }
        let path = Path::all(self.topology, target.service).find(|path| {
            *path.load_balancer.id() == pool_plan.lb_id
                && path.entrance().family() == pool_plan.family
        })?;
        let changes_pool = (path.routes())
            .any(|it| !it.members.is_empty() && !it.rule.pools.contains(&pool_plan.pool));
        let groups = pool_plan.reached.iter().flat_map(|it| &it.security_groups);
        let joining = pool_plan.members.iter().filter(|_| changes_pool);
        let members = joining.map(|machine| match pool_plan.by_address {
            true => &pool_plan.pool,
            false => machine.nic.id(),
        });
        (changes_pool || path.routes().any(|it| !it.backends.is_empty()))
            .then(|| groups.map(|it| it.id()).chain(members).collect())
    }

    fn remove(
        &self,
        pool_plan: &PoolPlan<'a>,
        service_id: ServiceId,
        goal: &Goal<'a>,
    ) -> Option<Step<'a>> {
        let (topology, lb) = (self.topology, pool_plan.existing?);
        let existing = topology.entries_on(lb.id(), service_id)?;
        let left = if matches!(goal, Goal::Remove) && topology.awaits_take_over(service_id) {
            self.marked_as_ours(lb.id(), service_id, existing)?
        } else {
            let is_done = self.desired.is_done_with(lb.id(), service_id);
            is_done.then(|| self.desired.remains(lb, service_id))?
        };
        (left != *existing).then(|| self.set_entries(lb.id(), service_id, left))
    }

    /// A private link service that is being made or deleted may not be listed, and holds its frontend.
    fn set_entries(&self, lb: &ResourceId, service_id: ServiceId, new: Entries) -> Step<'a> {
        let old = self.topology.entries_on(lb, service_id);
        let drops_frontend = (old.into_iter().flat_map(|it| &it.frontends))
            .any(|old| new.frontends.iter().all(|kept| kept.id != old.id));
        let links = (self.topology.snapshot.in_flight.keys())
            .filter(|id| drops_frontend && Kind::of(id) == Kind::PrivateLink);
        Step::new(lb, Cause::Service(service_id), Edit::Entries(new))
            .needing(links.cloned().map(Need::AtRest))
    }

    /// A previous cluster's entries, with its address record made out to this one.
    fn marked_as_ours(
        &self,
        lb: &ResourceId,
        service_id: ServiceId,
        old: &Entries,
    ) -> Option<Entries> {
        let record = AddressRecord {
            cluster_uid: self.topology.snapshot.cluster.uid.clone(),
            ..old.record()?
        };
        let (probe, mut new) = (record.to_probe(lb, service_id), old.clone());
        new.probes.retain(|it| it.id() != probe.id());
        new.probes.push(probe);
        Some(new)
    }

    /// Ours, and that of a cluster which is being taken over.
    fn outbound_rules(&mut self, pool_plan: &PoolPlan<'a>) {
        let (topology, id) = (self.topology, &pool_plan.lb_id);
        let step = |edit| Step::new(id, Cause::Service(ServiceId::OUTBOUND), edit);
        let wanted = self.desired.outbound.rules.get(id);
        if let Some(outbound) = wanted
            && !(pool_plan.existing)
                .is_some_and(|lb| outbound.is_on(lb) && !is_outbound_suspected(topology, lb))
        {
            let public_ip = Need::Ready(outbound.public_ip.clone());
            (self.steps).push(step(Edit::AddOutbound(outbound)).needing([public_ip]));
        }
        let unused = (pool_plan.existing.into_iter())
            .flat_map(|lb| unused_outbound_names(topology, lb))
            .filter(|name| wanted.is_none_or(|it| !it.pool.name().eq_ignore_ascii_case(name)));
        for name in unused {
            // Any NIC may be one that has just left the pool.
            let busy = (topology.azure.nics.keys()).filter(|id| topology.snapshot.is_busy(id));
            let needs = busy.cloned().map(Need::AtRest);
            (self.steps).push(step(Edit::RemoveOutbound(name)).needing(needs));
        }
    }
}
