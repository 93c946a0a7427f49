//! Where Floating IP enters a pass: before Kubernetes is read, and as steps within a round.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

use super::Reconciler;
use super::in_flight::InFlightWrites;
use super::observe::read_listings;
use super::switch::Switcher;
use crate::audit::report::ChangeReport;
use crate::guard::Approved;
use crate::model::arm::{LoadBalancer, Resource};
use crate::model::floating::{ApiStep, FloatingIpMode, FloatingIpTag, Stage, backoff_id};
use crate::model::{AzureState, AzureWrite, Finding, ResourceId, Snapshot, Write};
use crate::network::drift::DriftDetector;
use crate::network::{Home, Topology};
use crate::plan::floating::{ApiLoadBalancer, Phase};

/// What a process knows of Floating IP between passes.
#[derive(Default)]
pub struct FloatingIpState {
    pub traces: Traces,
    pub is_engaged: bool,
    /// Whether a pending mark has been looked for since the start, or since Kubernetes last failed.
    has_looked: bool,
    blind_since: Option<Duration>,
    floating: BTreeSet<ResourceId>,
}

/// What shows that Floating IP is in play. A cluster that never floats needs no right to read the
/// agents' spec and reports.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Traces {
    #[default]
    None,
    /// An API rule floats. That may be the operator's own doing, or our tag may have been wiped.
    Possible,
    Certain,
}

impl Traces {
    pub fn of(snapshot: &Snapshot) -> Self {
        if snapshot.settings.floating_ip != FloatingIpMode::None || snapshot.settings.api_only {
            return Self::Certain;
        }
        let Ok(topology) = Topology::new(snapshot) else {
            return Self::None;
        };
        let mut rules = topology
            .azure
            .security_groups
            .values()
            .flat_map(|group| &group.rules);
        let is_marked = topology
            .load_balancers()
            .any(|lb| FloatingIpTag::on(lb).is_some());
        let floats = |lb: &LoadBalancer| {
            lb.rules
                .iter()
                .any(|rule| rule.floating && topology.is_api_rule(lb, rule))
        };
        if is_marked || rules.any(|rule| topology.ownership.is_api_mirror(rule)) {
            Self::Certain
        } else if topology.load_balancers().any(floats) {
            Self::Possible
        } else {
            Self::None
        }
    }
}

impl Reconciler {
    pub(super) fn lose_sight(&mut self) {
        self.floating_ip.has_looked = false;
        self.floating_ip
            .blind_since
            .get_or_insert(self.timeouts.clock.now());
    }

    pub fn switcher(&self) -> Switcher {
        Switcher {
            arm: self.arm.clone(),
            dialer: Arc::clone(&self.dialer),
            progress: Arc::clone(&self.progress),
            timeouts: self.timeouts,
            made: Vec::new(),
        }
    }

    pub(super) fn note_floating_ip(&mut self, topology: &Topology<'_>) {
        if matches!(topology.snapshot.agent_config_maps, Some(Err(_))) {
            return self.lose_sight();
        }
        let api_lbs = ApiLoadBalancer::all(topology);
        let on = api_lbs.iter().filter(|api_lb| api_lb.phase == Phase::On);
        self.floating_ip.floating = on.map(|api_lb| api_lb.lb.id().clone()).collect();
        self.floating_ip.is_engaged = api_lbs.iter().any(ApiLoadBalancer::is_engaged);
        self.floating_ip.blind_since = None;
        if self.floating_ip.is_engaged {
            self.floating_ip.traces = Traces::Certain;
        }
        // A hold that is set from here on is newer than this `enable`, and stands.
        let has_lifted = api_lbs
            .iter()
            .all(|api_lb| api_lb.is_asked && api_lb.is_engaged());
        if self.settings.floating_ip == FloatingIpMode::FloatAgain && has_lifted {
            self.settings.floating_ip = FloatingIpMode::Float;
        }
        for api_lb in api_lbs
            .iter()
            .filter(|api_lb| api_lb.noted_since(Stage::Wanted).is_none())
        {
            self.backoff.switched.remove(api_lb.lb.id());
        }
    }

    /// A switch that was never checked may be why Kubernetes cannot be reached, so it comes first.
    /// So may a rule that floats to unprepared masters, once Kubernetes has been gone for long.
    pub(super) async fn settle_through_azure(
        &mut self,
        made: &mut Vec<ChangeReport>,
    ) -> Vec<Finding> {
        if self.floating_ip.has_looked {
            return Vec::new();
        }
        // A pending switch may be a neighbour's, whose frontend cannot be reached from here. With
        // Kubernetes, the planner can tell.
        if self.floating_ip.blind_since.is_none() && self.reaches_kubernetes().await {
            self.floating_ip.has_looked = true;
            return Vec::new();
        }
        let mut azure = AzureState::default();
        read_listings(
            &self.arm,
            Home::load_balancer_listings(&self.settings),
            &mut azure,
        )
        .await;
        self.floating_ip.has_looked = azure.unread.is_empty();
        let is_unsettled = |lb: &&LoadBalancer| {
            FloatingIpTag::is_pending(lb)
                || (lb.resource.has_failed() && FloatingIpTag::on(lb).is_some())
        };
        let unsettled =
            (azure.all_load_balancers().filter(is_unsettled)).map(|lb| (lb.id(), Stage::Pending));
        // Any other that says "on" may be another cluster's, which cannot be reached from here.
        let is_overdue = self
            .floating_ip
            .blind_since
            .is_some_and(|since| self.timeouts.clock.now() >= since + self.timeouts.blind);
        let ours: BTreeSet<&ResourceId> = self
            .floating_ip
            .floating
            .iter()
            .chain(&self.settings.load_balancers)
            .collect();
        let doubtful = ours
            .into_iter()
            .filter(|_| is_overdue)
            .map(|id| (id, Stage::On));
        let mut switcher = self.switcher();
        // The way back needs no Lease.
        switcher.arm = self.arm.unfenced();
        let mut findings = Vec::new();
        for (id, stage) in Vec::from_iter(unsettled.chain(doubtful)) {
            // A Failed load balancer that keeps nobody from the API is the leader's to repair.
            if let Some(lb) = azure.load_balancer(id)
                && switcher.works_on_hold(lb).await
            {
                continue;
            }
            let failure = switcher.settle(id, &[stage]).await.err();
            findings.extend(failure.map(|failure| failure.problem(failure.kind.code()).error(id)));
        }
        made.append(&mut switcher.made);
        findings
    }

    async fn reaches_kubernetes(&self) -> bool {
        timeout(self.timeouts.patience, self.cluster.is_reachable()).await == Ok(true)
    }

    /// Carries out the changes to API rules, one at a time, and takes them out of `changes`.
    pub(super) async fn take_api_steps(
        &mut self,
        changes: &mut Vec<Approved>,
        in_flight_writes: &mut InFlightWrites,
    ) {
        for change in changes.extract_if(.., |change| matches!(change.write, Write::Api(..))) {
            let Write::Api(step, AzureWrite::Update { before, body }) = &change.write else {
                continue;
            };
            // A switch also rewrites the rules of Services, which is no drift.
            self.drift = DriftDetector::default();
            let mut switcher = self.switcher();
            let outcome = match step {
                ApiStep::Switch => {
                    self.settings.floating_ip = FloatingIpMode::Float;
                    let lb = LoadBalancer::from(Resource::new(before.id.clone(), body.clone()));
                    let rules = FloatingIpTag::on(&lb)
                        .map(|mark| mark.rules_on(&lb))
                        .unwrap_or_default();
                    let outcome = switcher.switch(&lb, &rules, &change).await;
                    self.backoff
                        .switched
                        .extend(outcome.is_ok().then(|| before.id.clone()));
                    outcome
                }
                ApiStep::Confirm => switcher.settle(&before.id, &[Stage::Pending]).await,
                ApiStep::Plain => switcher.send(&change).await,
            };
            in_flight_writes.made.append(&mut switcher.made);
            let id = backoff_id(&before.id);
            match outcome.and_then(|()| in_flight_writes.check_repeats(&id, &change)) {
                Ok(()) => self
                    .backoff
                    .succeeded(&id, &BTreeSet::new(), self.timeouts.clock.now()),
                Err(failure) => self.backoff.hold(&id, failure, self.timeouts.clock.now()),
            }
        }
    }
}
