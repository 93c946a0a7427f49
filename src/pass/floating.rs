//! Where Floating IP enters a pass: before Kubernetes is read, and as steps within a round.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Reconciler;
use super::flight::Flight;
use super::observe::read_listings;
use super::switch::Switcher;
use crate::audit::report::ChangeReport;
use crate::model::arm::{LoadBalancer, Resource, Rule};
use crate::model::floating::{ApiStep, Mark, Stage, Wish, setback_id};
use crate::model::{
    AzureState, AzureWrite, Change, Finding, Home, ResourceId, Snapshot, Topology, Write,
};
use crate::plan::floating::{Phase, Side};

/// What a process knows of Floating IP between passes.
#[derive(Default)]
pub struct Vigil {
    /// Whether the agents' orders and reports are read. Clusters that never float need no right to.
    pub reads_board: bool,
    pub is_engaged: bool,
    /// Whether a pending mark has been looked for since the start, or since Kubernetes last failed.
    has_looked: bool,
    blind_since: Option<Duration>,
    floating: BTreeSet<ResourceId>,
}

impl Vigil {
    pub fn see(&mut self, topology: &Topology<'_>) {
        let sides = Side::all(topology);
        self.is_engaged = sides.iter().any(Side::is_engaged);
        self.floating = sides
            .iter()
            .filter(|side| side.phase == Phase::On)
            .map(|side| side.lb.id().clone())
            .collect();
        self.blind_since = None;
    }

    pub fn lose_sight(&mut self, now: Duration) {
        self.has_looked = false;
        self.blind_since.get_or_insert(now);
    }
}

impl Reconciler {
    pub fn switcher(&self) -> Switcher {
        Switcher {
            arm: self.arm.clone(),
            dialer: Arc::clone(&self.dialer),
            progress: Arc::clone(&self.progress),
            pace: self.pace,
            made: Vec::new(),
        }
    }

    /// A switch that was never checked may be why Kubernetes cannot be reached, so it comes first.
    /// So may a rule that floats to unprepared masters, once Kubernetes has been gone for long.
    pub(super) async fn settle_through_azure(
        &mut self,
        made: &mut Vec<ChangeReport>,
    ) -> Vec<Finding> {
        if self.vigil.has_looked {
            return Vec::new();
        }
        let mut azure = AzureState::default();
        read_listings(
            &self.arm,
            Home::load_balancer_listings(&self.settings),
            &mut azure,
        )
        .await;
        self.vigil.has_looked = azure.unread.is_empty();
        let pending = azure
            .all_load_balancers()
            .filter(|lb| Mark::is_pending(lb))
            .map(|lb| (lb.id(), Stage::Pending));
        let is_overdue = self
            .vigil
            .blind_since
            .is_some_and(|since| self.clock.now() >= since + self.pace.blind);
        let doubtful = self
            .vigil
            .floating
            .iter()
            .filter(|_| is_overdue)
            .map(|id| (id, Stage::On));
        let mut switcher = self.switcher();
        let mut findings = Vec::new();
        for (id, stage) in pending.chain(doubtful) {
            let failure = switcher.settle(id, stage).await.err();
            findings.extend(failure.map(|failure| failure.problem(failure.kind.code()).error(id)));
        }
        made.append(&mut switcher.made);
        findings
    }

    /// Carries out the changes to API rules, one at a time, and takes them out of `changes`.
    pub(super) async fn take_api_steps(&mut self, changes: &mut Vec<Change>, flight: &mut Flight) {
        for change in changes.extract_if(.., |change| matches!(change.write, Write::Api(..))) {
            let Write::Api(step, AzureWrite::Update { before, body }) = &change.write else {
                continue;
            };
            let mut switcher = self.switcher();
            let outcome = match step {
                ApiStep::Switch => {
                    // If this attempt ends in a hold, the same command must not lift that too.
                    self.settings.wish = Wish::Float;
                    let lb = LoadBalancer::from(Resource::new(before.id.clone(), body.clone()));
                    let rules: Vec<&Rule> = lb
                        .rules
                        .iter()
                        .filter(|rule| Mark::on(&lb).is_some_and(|mark| mark.names(&rule.id)))
                        .collect();
                    switcher.switch(&lb, &rules, &change).await
                }
                ApiStep::Confirm => switcher.settle(&before.id, Stage::Pending).await,
                ApiStep::Plain => switcher.send(&change).await,
            };
            flight.made.append(&mut switcher.made);
            let (id, now) = (setback_id(&before.id), self.clock.now());
            match outcome.and_then(|()| flight.check_repeats(&id, &change)) {
                Ok(()) => self.memory.succeeded(&id, &BTreeSet::new(), now),
                Err(failure) => self.memory.hold(&id, failure, now),
            }
        }
    }
}

/// Whether Azure shows that this cluster has used Floating IP.
pub fn has_traces(snapshot: &Snapshot) -> bool {
    Topology::new(snapshot).is_ok_and(|topology| {
        let mut rules = topology
            .azure
            .security_groups
            .values()
            .flat_map(|group| &group.rules);
        topology.load_balancers().any(|lb| Mark::on(lb).is_some())
            || rules.any(|rule| topology.ownership.is_api_twin(rule))
    })
}
