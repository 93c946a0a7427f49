//! The only code that knows order, back-off and batches. A step goes into this round's write of its
//! resource if its needs are met, no failure holds it back, and the write keeps every invariant.

mod admission;
mod blocked;
mod members;
mod repairs;
mod turns;

use std::collections::{BTreeMap, BTreeSet};

use super::desired::DesiredState;
use super::diff::Diff;
use super::floating::{self, ApiLoadBalancer};
use super::invariants::{Invariants, Violation};
use super::render::render;
use super::round::Round;
use super::step::{self, Edit, Kind, Need, Step};
use crate::model::arm::Provisioning;
use crate::model::{Change, ResourceId};
use crate::network::Topology;

/// Each kind of resource sees what the ones before it are about to write.
pub fn schedule<'a>(
    round: &mut Round<'a>,
    desired: &'a DesiredState<'a>,
    diff: &'a Diff<'a>,
    api_lbs: &[ApiLoadBalancer<'_>],
) {
    round.unsettle(diff.unsettled.iter().copied());
    let mut scheduler = Scheduler {
        topology: desired.topology,
        round,
        desired,
        steps: &diff.steps,
        invariants: Invariants::new(desired, &diff.nsg_gaps),
        reshuffled: BTreeSet::new(),
        blocked: Vec::new(),
    };
    scheduler.each_resource(Kind::PublicIp);
    scheduler.each_resource(Kind::SecurityGroup);
    floating::plan(scheduler.round, api_lbs);
    scheduler.members();
    scheduler.load_balancers();
    scheduler.each_resource(Kind::PrivateLink);
    scheduler.explain_blocked();
}

struct Scheduler<'r, 'a> {
    round: &'r mut Round<'a>,
    topology: &'a Topology<'a>,
    desired: &'a DesiredState<'a>,
    steps: &'a [Step<'a>],
    invariants: Invariants<'a>,
    /// Load balancers whose members change in this round.
    reshuffled: BTreeSet<ResourceId>,
    blocked: Vec<(&'a Step<'a>, Vec<Violation>)>,
}

impl<'a> Scheduler<'_, 'a> {
    fn each_resource(&mut self, kind: Kind) {
        let steps = Vec::from_iter(
            self.steps
                .iter()
                .filter(|it| Kind::of(&it.resource) == kind),
        );
        for steps in steps.chunk_by(|a, b| a.resource == b.resource) {
            let due = self.due(steps.iter().copied());
            let id = due.first().map(|step| &step.resource);
            if let Some(change) = id.and_then(|id| self.next_write(id, due)) {
                self.round.push(change);
            }
        }
    }

    /// One may need a write with no step: to drop what no Service uses, or because it is Failed.
    fn load_balancers(&mut self) {
        for (id, pool_plan) in &self.desired.pool_plans {
            let due = self.due(self.steps.iter().filter(|it| it.resource == *id));
            if due.is_empty() && render(self.desired, id, &[], &[]).change.is_none() {
                continue;
            }
            let waiting = step::waiting(&due);
            if self.members_are_changing(id) {
                self.round.unsettle(waiting);
            } else if !self.waits_for_repairs(pool_plan, &waiting)
                && let Some(change) = self.next_write(id, due)
                && !self.waits_for_new_service(pool_plan, &change)
                && !self.waits_for_public_ips(id, &change)
            {
                self.round.push(change);
            }
        }
    }

    /// Those whose needs are met. The Services of the others wait.
    fn due(&mut self, steps: impl IntoIterator<Item = &'a Step<'a>>) -> Vec<&'a Step<'a>> {
        let is_due = |step: &&Step<'_>| step.needs.iter().all(|need| self.is_met(step, need));
        steps.into_iter().filter(is_due).collect()
    }

    fn is_met(&mut self, step: &Step<'_>, need: &Need) -> bool {
        match need {
            Need::AtRest(id) => !self.round.waits_for(id, step.waiting()),
            Need::AtRestFor(id, service_id) => !self.round.waits_for_operation(id, *service_id),
            Need::Ready(id) => {
                (self.can_put_off(id, &step.resource) || !self.round.waits_for(id, step.waiting()))
                    && self.topology.azure.state_of(id) == Some(Provisioning::Succeeded)
            }
            Need::Joining { nic, pool } => {
                (self.invariants.pending_nic(nic)).is_some_and(|nic| nic.is_in(pool))
            }
        }
    }

    /// The write of the first batch that comes to one. A batch may have to wait for a later one, as
    /// a load balancer's last frontend does for the next.
    fn next_write(&mut self, id: &ResourceId, due: Vec<&'a Step<'a>>) -> Option<Change> {
        if !self.round.may_write(id, &step::waiting(&due)) {
            return None;
        }
        let held = self.round.held_on(id, step::services(&due));
        let (held, free): (Vec<_>, Vec<_>) =
            (due.into_iter()).partition(|it| it.service().is_some_and(|it| held.contains(&it)));
        let (admitted, mut all) = self.admit(id, free, &held);
        self.round.unsettle(step::waiting(&admitted));
        self.batches(id, &admitted).into_iter().find_map(|batch| {
            let rendered = if batch.len() == admitted.len() {
                std::mem::take(&mut all)
            } else {
                let chosen = step::services(&batch);
                let is_out = |it: &&Step<'_>| it.service().is_some_and(|it| !chosen.contains(&it));
                let left_out = admitted.iter().chain(&held).copied().filter(is_out);
                self.admit(id, batch, &Vec::from_iter(left_out)).1
            };
            for (service_id, problem) in rendered.refused {
                self.round.hold_back(service_id, id, problem);
            }
            rendered.change
        })
    }

    /// The steps in groups that may share a write, in their turn. After a refusal the suspects are
    /// kept apart. A new drain record goes with no Service, so that its refusal is blamed on none.
    fn batches(&self, id: &ResourceId, steps: &[&'a Step<'a>]) -> Vec<Vec<&'a Step<'a>>> {
        let mut batches = BTreeMap::<Option<u64>, Vec<_>>::new();
        let mut upkeep = Vec::new();
        for &step in steps {
            let turn = (step.service()).map(|it| self.topology.snapshot.backoff.batch(id, it));
            match (turn, step.edits.as_slice()) {
                (Some(_), _) | (_, [Edit::AddDrainRecords(_)]) => {
                    batches.entry(turn).or_default().push(step);
                }
                _ => upkeep.push(step),
            }
        }
        if batches.is_empty() {
            return vec![upkeep];
        }
        (batches
            .into_values()
            .map(|it| [it, upkeep.clone()].concat()))
        .collect()
    }
}
