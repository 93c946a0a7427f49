//! One pass: observe, plan, guard, apply and report, round after round, until nothing is left.
//! It decides nothing itself.

mod apply;
mod events;
mod flight;
mod observe;
mod progress;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::audit::Report;
use crate::azure::Arm;
use crate::cluster::{Cluster, ClusterError};
use crate::model::finding::{list, sentence};
use crate::model::{
    Code, Finding, Memory, Object, Problem, ResourceId, Settings, Snapshot, Topology,
};
use crate::plan::{self, Plan};
use events::Announcer;
use flight::Flight;
pub use progress::{Logged, Progress};

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Writes that end within this of each other share the next round. Slower ones are left running.
    pub patience: Duration,
    /// The first wait for somebody else's operation. Later ones double, up to ten times this.
    pub poll: Duration,
    /// How long to wait for somebody else's operation.
    pub give_up: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            patience: Duration::from_secs(5),
            poll: Duration::from_secs(1),
            give_up: Duration::from_secs(600),
        }
    }
}

pub struct Reconciler {
    pub pace: Pace,
    pub progress: Arc<dyn Progress>,
    arm: Arm,
    cluster: Arc<dyn Cluster>,
    settings: Settings,
    memory: Memory,
    announcer: Arc<Announcer>,
    started: Instant,
}

impl Reconciler {
    pub fn new(arm: Arm, cluster: Arc<dyn Cluster>, settings: Settings) -> Self {
        Self {
            pace: Pace::default(),
            progress: Arc::new(Logged),
            announcer: Arc::new(Announcer::new(Arc::clone(&cluster), settings.mode)),
            arm,
            cluster,
            settings,
            memory: Memory::default(),
            started: Instant::now(),
        }
    }

    pub fn cluster(&self) -> &dyn Cluster {
        &*self.cluster
    }

    /// How long until something that failed may be tried again.
    pub fn next_retry(&self) -> Option<Duration> {
        self.memory.next_retry(self.started.elapsed())
    }

    /// Reads, and says what `converge` would do.
    pub async fn audit(&mut self) -> Report {
        match self.observe(BTreeSet::new()).await {
            Ok(snapshot) => Report::forecast(&snapshot),
            Err(error) => Report::failed(true, unread_cluster(&error), Vec::new()),
        }
    }

    /// Writes until a round has nothing to do. Dropping this future at any point is safe.
    pub async fn converge(&mut self) -> Report {
        let (announcer, throttled) = (Arc::clone(&self.announcer), self.arm.throttled());
        let mut flight = Flight::new(self.arm.clone(), Arc::clone(&self.progress), self.started);
        let outcome = tokio::select! {
            outcome = self.run_rounds(&mut flight) => outcome,
            never = announcer.relay_throttling(throttled) => match never {},
        };
        self.progress.done();
        announcer.end_pass();
        match outcome {
            Ok((snapshot, findings)) => Report::after(&snapshot, findings, flight.made),
            Err(problem) => {
                announcer.tell_waiting(&problem).await;
                Report::failed(false, problem, flight.made)
            }
        }
    }

    /// The last snapshot, and what went wrong on the way that it does not show.
    async fn run_rounds(
        &mut self,
        flight: &mut Flight,
    ) -> Result<(Snapshot, Vec<Finding>), Problem> {
        let mut waited = Duration::ZERO;
        loop {
            let mut snapshot = self
                .observe(flight.resources())
                .await
                .map_err(|error| unread_cluster(&error))?;
            let (mut plan, mut mishaps) = self.plan_round(&mut snapshot).await?;
            flight.drop_refused(&mut plan.changes);
            let changes = std::mem::take(&mut plan.changes);
            let is_idle = changes.is_empty() && flight.is_empty();
            let applied = flight.launch(changes, &*self.cluster).await;
            mishaps.extend(flight.refusals());
            self.announcer
                .after_round(&Topology::new(&snapshot)?, &plan, &applied, &mishaps)
                .await;

            if !is_idle {
                waited = Duration::ZERO;
                flight
                    .wait(
                        self.pace.patience,
                        &*self.cluster,
                        &mut self.memory,
                        &snapshot.cluster,
                    )
                    .await;
            } else if plan.waiting_for.is_empty() {
                return Ok((snapshot, mishaps));
            } else if waited < self.pace.give_up {
                self.progress.waiting(&format!(
                    "an operation on {}",
                    list(plan.waiting_for.iter().map(ResourceId::name))
                ));
                let pause = waited.clamp(self.pace.poll, self.pace.poll * 10);
                sleep(pause).await;
                waited += pause;
            } else {
                mishaps.extend(plan.waiting_for.iter().map(still_busy));
                return Ok((snapshot, mishaps));
            }
        }
    }

    async fn observe(&mut self, in_flight: BTreeSet<ResourceId>) -> Result<Snapshot, ClusterError> {
        let cluster = self.cluster.read().await?;
        let now = self.started.elapsed();
        self.memory.refresh(&cluster, now);
        let (settings, memory) = (self.settings.clone(), self.memory.clone());
        let mut snapshot = Snapshot {
            now,
            settings,
            cluster,
            in_flight,
            memory,
            ..Snapshot::default()
        };
        observe::read_azure(&self.arm, &mut snapshot).await;
        Ok(snapshot)
    }

    /// A removal rests on something's absence, which only the API server itself can confirm.
    /// If it does not answer, the round goes on without its removals.
    async fn plan_round(&self, snapshot: &mut Snapshot) -> Result<(Plan, Vec<Finding>), Problem> {
        let plan = plan::plan(&Topology::new(snapshot)?);
        if !plan.needs_confirmation {
            return Ok((plan, Vec::new()));
        }
        match self.cluster.read_live().await {
            Ok(cluster) => snapshot.cluster = cluster,
            Err(error) => return Ok((plan, vec![unread_cluster(&error).error(Object::Cluster)])),
        }
        snapshot.cluster_is_confirmed = true;
        observe::read_azure(&self.arm, snapshot).await;
        Ok((plan::plan(&Topology::new(snapshot)?), Vec::new()))
    }
}

fn unread_cluster(error: &ClusterError) -> Problem {
    Code::IncompleteRead.because(
        sentence(error),
        "Restore masterlb's access to the Kubernetes API. It removes nothing until then.",
    )
}

fn still_busy(id: &ResourceId) -> Finding {
    let message = format!(
        "An operation on {} {} does not end, and masterlb has more to do after it.",
        id.noun(),
        id.name()
    );
    Code::WriteFailed
        .because(message, "See the resource's activity log in Azure.")
        .error(id)
}
