//! One masterlb process: the real controller or command, joined to the world by a wire and a link.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::FutureExt;
use masterlb::audit::Report;
use masterlb::audit::report::ChangeReport;
use masterlb::azure::{Arm, Connection};
use masterlb::cli::text::render;
use masterlb::config::CloudConfig;
use masterlb::controller::{Controller, Election, Metrics};
use masterlb::fence::Fence;
use masterlb::mock::Layout;
use masterlb::model::floating::FloatingIpMode;
use masterlb::model::{ClusterState, Failure, Finding, Release, Settings};
use masterlb::reconciler::{Progress, Reconciler};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::checker::Basis;
use crate::history::{Command, Flags};
use crate::link::Link;
use crate::wire::Wire;
use crate::world::World;

/// Short, so that it ends within some histories and not within others.
pub const ORPHAN_GRACE: Duration = Duration::from_secs(120);
const RESYNC: Duration = Duration::from_secs(60);
const LEASE_DURATION: Duration = Duration::from_secs(15);

pub struct Process {
    pub world: Arc<World>,
    pub name: String,
    pub may_write: bool,
    /// Told of each pass that ends.
    passes: watch::Sender<()>,
    killed: Notify,
    view: Mutex<View>,
}

/// How fresh what the process knows is.
pub struct View {
    /// That of the round under way.
    pub basis: Basis,
    has_listed: bool,
    /// That of the round which planned the latest write to each resource.
    planned: BTreeMap<String, Basis>,
    /// What its cache shows while it stands still, since when, and until when.
    pub lag: Option<(ClusterState, Instant, Instant)>,
    pub cut_off_until: Instant,
    /// The name under which it seeks the Lease, if it does.
    pub identity: Option<String>,
}

impl Process {
    pub fn new(
        world: &Arc<World>,
        name: &str,
        may_write: bool,
        passes: watch::Sender<()>,
    ) -> Arc<Self> {
        world.facts().processes += 1;
        let number = world.facts().processes;
        Arc::new(Self {
            world: Arc::clone(world),
            name: name.to_owned(),
            may_write,
            passes,
            killed: Notify::new(),
            view: Mutex::new(View {
                basis: Basis::now(number),
                has_listed: false,
                planned: BTreeMap::new(),
                lag: None,
                cut_off_until: Instant::now(),
                identity: None,
            }),
        })
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap()
    }

    pub fn begin_round(&self) {
        let (view, now) = (&mut *self.view(), Instant::now());
        (view.basis.round, view.basis.cache, view.has_listed) = (now, now, false);
    }

    /// A round that lists nothing goes by the reading of the one before.
    pub fn note_list(&self, stale_since: Option<Instant>) {
        let View {
            basis, has_listed, ..
        } = &mut *self.view();
        if !std::mem::replace(has_listed, true) {
            (basis.azure, basis.has_stale_list) = (basis.round, false);
        }
        if let Some(since) = stale_since {
            (basis.azure, basis.has_stale_list) = (basis.azure.min(since), true);
        }
    }

    pub fn basis_of(&self, resource: &str) -> Basis {
        let view = self.view();
        *view
            .planned
            .get(&resource.to_lowercase())
            .unwrap_or(&view.basis)
    }

    /// Whoever calls this gets no further.
    pub async fn die<T>(&self) -> T {
        self.killed.notify_one();
        std::future::pending().await
    }

    /// Returns when the process is killed.
    pub async fn control(self: &Arc<Self>, flags: Flags) {
        let election = self.world.has_lease.then(|| self.election());
        let fence = election.as_ref().map(Election::fence).unwrap_or_default();
        let controller = Controller {
            reconciler: self.fenced_reconciler(self.settings(flags), fence),
            resync: RESYNC,
            dry_run: false,
        };
        let metrics = Metrics::new(flags.mode, false);
        self.live(controller.run_as_replica(election.as_ref(), &metrics))
            .await;
    }

    fn election(self: &Arc<Self>) -> Election {
        let identity = format!("{}-{}", self.name, self.view().basis.writer);
        self.view().identity = Some(identity.clone());
        Election::new(
            Arc::new(Link::new(self, Fence::default())),
            identity,
            LEASE_DURATION,
        )
    }

    pub async fn reconcile(self: &Arc<Self>, flags: Flags) {
        self.converge(self.settings(flags)).await;
    }

    pub async fn audit(self: &Arc<Self>, flags: Flags) -> Report {
        self.reconciler(self.settings(flags)).audit().await
    }

    /// Does what `cli` does for the command.
    pub async fn run(self: &Arc<Self>, command: Command, flags: Flags) {
        let mut settings = self.settings(Flags::default());
        match command {
            Command::DryRun => return self.live(async { render(&self.audit(flags).await) }).await,
            Command::Release => settings.release = Some(Release::HandBack),
            Command::Purge => settings.release = Some(Release::Purge),
            Command::EnableFloatingIp => {
                (settings.api_only, settings.floating_ip) = (true, FloatingIpMode::FloatAgain)
            }
            Command::DisableFloatingIp => {
                settings.api_only = true;
                return self.live(self.disable(settings)).await;
            }
        }
        self.converge(settings).await;
    }

    async fn disable(self: &Arc<Self>, settings: Settings) {
        let (layout, mut reconciler) = (self.world.layout(), self.reconciler(settings));
        let public = layout.api_public_ip_id().and(layout.api_load_balancer_id());
        for id in public
            .into_iter()
            .chain(layout.internal_api_load_balancer_id())
        {
            self.begin_round();
            self.note_list(None);
            let (id, mut switcher) = (id.parse().unwrap(), reconciler.switcher());
            switcher.disable(&id, None, false, false).await;
        }
        reconciler.converge().await;
    }

    async fn converge(self: &Arc<Self>, settings: Settings) {
        self.live(self.reconciler(settings).converge()).await;
    }

    async fn live<T>(&self, work: impl Future<Output = T>) {
        tokio::select! {
            biased;
            () = self.killed.notified() => self.world.note(format_args!("{} is killed", self.name)),
            ended = AssertUnwindSafe(work).catch_unwind() => {
                self.world.judge(ended.map(drop).map_err(|_| format!("Panic: in {}", self.name)))
            }
        }
    }

    fn settings(&self, flags: Flags) -> Settings {
        let config = self.world.mock.cloud_config().to_string();
        Settings {
            mode: flags.mode,
            on_port_conflict: flags.on_port_conflict,
            floating_ip: if flags.api_floating_ip {
                FloatingIpMode::Float
            } else {
                FloatingIpMode::None
            },
            orphan_grace_seconds: Some(ORPHAN_GRACE.as_secs()),
            cluster_name: Some(Layout::CLUSTER_NAME.to_owned()),
            ..Settings::from(&CloudConfig::parse(config.as_bytes()).unwrap())
        }
    }

    fn reconciler(self: &Arc<Self>, settings: Settings) -> Reconciler {
        self.fenced_reconciler(settings, Fence::default())
    }

    fn fenced_reconciler(self: &Arc<Self>, settings: Settings, fence: Fence) -> Reconciler {
        let (world, wire) = (&self.world, Arc::new(Wire(Arc::clone(self))));
        world.facts().ledger.note_settings(&settings);
        let connection =
            Connection::over(wire, &world.mock.cloud_config(), &world.mock.environment());
        let arm = Arm::new(connection.unwrap()).unwrap().fenced(fence.clone());
        let mut reconciler = Reconciler::new(arm, Arc::new(Link::new(self, fence)), settings);
        reconciler.timeouts.clock = world.clock;
        reconciler.dialer = world.clone();
        reconciler.progress = self.clone();
        reconciler
    }
}

impl Progress for Process {
    fn started(&self, change: &ChangeReport) {
        let view = &mut *self.view();
        view.planned
            .insert(change.resource.to_lowercase(), view.basis);
        let (name, title, details) = (&self.name, &change.title, change.details.join("; "));
        (self.world).note(format_args!(
            "{name} sends {:?} {title}: {details}",
            change.action
        ));
    }

    fn ended(&self, change: &ChangeReport, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            (self.world).note(format_args!(
                "{} fails on {}: {:?}",
                self.name, change.title, failure.kind
            ));
        }
    }

    fn waiting(&self, _: &str) {}

    fn held_back(&self, finding: &Finding) {
        (self.world).judge(Err(format!("UnsafeChange: {}", finding.message)));
    }

    fn done(&self) {
        self.passes.send_replace(());
    }
}
