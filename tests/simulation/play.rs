//! Plays one history to its end: its steps, a quiet period in which all must converge, and the removal of
//! every Service, after which nothing of masterlb's may be left.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use masterlb::cli::text::render;
use masterlb::cluster::Cluster;
use masterlb::model::Mode;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::history::{Command, Event, Flags, History, Safeguard, Step};
use crate::process::Process;
use crate::world::World;

/// While Floating IP is on there is a pass every 10 s, and masterlb backs off for 5 minutes at most.
pub const MOST_PASSES: usize = 40;
const LONGEST_PASS: Duration = Duration::from_secs(1800);
const LONGEST_HISTORY: Duration = Duration::from_secs(6 * 3600);
/// Longer than any call stays on its way, and than any operation runs.
const AFTERMATH: Duration = Duration::from_secs(50);
const RESTART: Duration = Duration::from_secs(3);

type Check = fn(&World, Flags) -> Result<(), String>;

#[derive(Default)]
pub struct Outcome {
    pub failure: Option<String>,
    pub journal: Vec<String>,
    pub writes: usize,
    pub faults: usize,
    /// The most that any quiet period needed.
    pub passes: usize,
}

pub fn play(history: &History, switched_off: Option<Safeguard>) -> Outcome {
    // masterlb's jitter comes from this generator too.
    fastrand::seed(history.seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::new(&history.site, switched_off);
        tokio::spawn(Arc::clone(&world).run_agents());
        let (mut play, mut failure) = (Play::new(&world, history), world.failure.subscribe());
        tokio::select! {
            biased;
            _ = failure.wait_for(Option::is_some) => {}
            () = sleep(LONGEST_HISTORY) => world.judge(Err("Livelock: the history does not end".into())),
            () = play.all(history) => {}
        }
        let (failure, writes) = (world.failure.borrow().clone(), world.facts().writes);
        let faults = world.facts().faulted_calls;
        Outcome {
            failure,
            writes,
            faults,
            passes: play.most_passes,
            journal: world.journal(),
        }
    })
}

struct Play {
    world: Arc<World>,
    flags: Flags,
    has_tidy_operator: bool,
    controller: JoinSet<()>,
    /// Twins and commands.
    others: JoinSet<()>,
    newest: Arc<Mutex<Option<Arc<Process>>>>,
    passes: watch::Sender<()>,
    most_passes: usize,
}

impl Play {
    fn new(world: &Arc<World>, history: &History) -> Self {
        Self {
            world: Arc::clone(world),
            flags: history.flags,
            has_tidy_operator: history.site.has_tidy_operator,
            controller: JoinSet::new(),
            others: JoinSet::new(),
            newest: Arc::default(),
            passes: watch::Sender::default(),
            most_passes: 0,
        }
    }

    async fn all(&mut self, history: &History) {
        self.restart(history.flags);
        for (step, pause) in &history.steps {
            self.world.note(format_args!("STEP {step:?}"));
            self.take(step).await;
            sleep(Duration::from_millis((*pause).into())).await;
        }
        self.settle().await;
        self.wind_up().await;
    }

    async fn take(&mut self, step: &Step) {
        let world = Arc::clone(&self.world);
        let after = |seconds: &u16| Instant::now() + Duration::from_secs((*seconds).into());
        match step {
            Step::Now(event) => world.happen(event),
            Step::Arm(fault) => world.facts().faults.push(fault.clone()),
            Step::Outage(seconds) => world.facts().outage_until = after(seconds),
            Step::Partition(seconds) => {
                if let Some(process) = &*self.newest.lock().unwrap() {
                    process.view().cut_off_until = after(seconds);
                }
            }
            Step::Lag(seconds) => self.lag(after(seconds)).await,
            Step::StaleLists(collection, seconds) => {
                let stale = (
                    *collection,
                    world.mock.state(),
                    Instant::now(),
                    after(seconds),
                );
                world.facts().stale.push(stale);
            }
            Step::ExpireTokens => world.mock.expire_tokens(),
            Step::Restart(flags) => self.restart(*flags),
            Step::Twin(seconds) => {
                let (twin, flags, until) = (self.process("twin", true), self.flags, after(seconds));
                self.others.spawn(async move {
                    _ = tokio::time::timeout_at(until, twin.control(flags)).await;
                });
            }
            Step::Run(command) => self.run(*command).await,
            Step::Settle => self.settle().await,
        }
    }

    async fn lag(&self, until: Instant) {
        let (state, world) = (
            self.world.cluster.read().await.unwrap(),
            Arc::clone(&self.world),
        );
        if let Some(process) = &*self.newest.lock().unwrap() {
            process.view().lag = Some((state, Instant::now(), until));
        }
        tokio::spawn(async move {
            tokio::time::sleep_until(until).await;
            world.wake_watches(None);
        });
    }

    fn process(&self, name: &str, may_write: bool) -> Arc<Process> {
        Process::new(&self.world, name, may_write, watch::Sender::default())
    }

    /// Stops every process, and starts a controller that comes back whenever it is killed.
    fn restart(&mut self, flags: Flags) {
        (self.flags, self.controller, self.others) = (flags, JoinSet::new(), JoinSet::new());
        let (world, passes, newest) =
            (self.world.clone(), self.passes.clone(), self.newest.clone());
        self.controller.spawn(async move {
            loop {
                let process = Process::new(&world, "controller", true, passes.clone());
                *newest.lock().unwrap() = Some(Arc::clone(&process));
                process.control(flags).await;
                sleep(RESTART).await;
            }
        });
    }

    async fn run(&mut self, command: Command) {
        let process = self.process(&format!("{command:?}"), command != Command::DryRun);
        let flags = self.flags;
        if matches!(command, Command::Release | Command::Purge) {
            (self.controller, self.others) = (JoinSet::new(), JoinSet::new());
            self.world.note_release();
            process.run(command, flags).await;
            self.world.note_release();
            self.restart(flags);
        } else {
            (self.others).spawn(async move { process.run(command, flags).await });
        }
    }

    async fn settle(&mut self) {
        self.world.note("The faults stop.");
        self.world.stop_faults();
        if let Some(process) = &*self.newest.lock().unwrap() {
            let view = &mut *process.view();
            (view.lag, view.cut_off_until) = (None, Instant::now());
        }
        self.others = JoinSet::new();
        sleep(AFTERMATH).await;
        self.world.accept_writes_to_failed_nics();
        self.come_to_rest(World::check_rest).await;
    }

    /// The check must hold with the entries of vanished Services still there, and again without them.
    async fn come_to_rest(&mut self, check: Check) {
        self.converge(check, World::is_abandoned_address_wanted)
            .await;
        if self.has_tidy_operator && self.world.facts().ledger.has_abandoned_entries() {
            self.converge(check, |_| true).await;
        }
    }

    /// Waits until the check holds, and neither the controller nor a new process has more to write.
    async fn converge(&mut self, check: Check, operator_acts: fn(&World) -> bool) {
        let (world, mut passes) = (Arc::clone(&self.world), self.passes.subscribe());
        let mut verdict = Ok(());
        for pass in 1..=MOST_PASSES {
            let writes = world.facts().writes;
            if timeout(LONGEST_PASS, passes.changed()).await.is_err() {
                return world.judge(Err(format!("Livelock: a pass takes over {LONGEST_PASS:?}")));
            }
            self.most_passes = self.most_passes.max(pass);
            verdict = check(&world, self.flags);
            if operator_acts(&world) {
                let report = self.process("audit", false).audit(self.flags).await;
                if world.delete_abandoned(&report) {
                    verdict = Err("Promise 14: a remedy does nothing".into());
                }
            }
            if verdict.is_ok() && world.facts().writes == writes {
                self.process("reconcile", true).reconcile(self.flags).await;
            }
            if verdict.is_ok() && world.facts().writes == writes {
                return world.facts().ledger.note_rest();
            }
            verdict = verdict.and(Err("Promise 6: the writes do not end".into()));
        }
        world.note(render(
            &self.process("audit", false).audit(self.flags).await,
        ));
        world.judge(verdict);
    }

    async fn wind_up(&mut self) {
        self.world.note("Everything is deleted.");
        self.world.facts().machines.broken.clear();
        self.world.remove_their_rules();
        self.restart(Flags {
            mode: Mode::Owner,
            ..Flags::default()
        });
        for service in 0..crate::generate::SERVICES {
            self.world.happen(&Event::Delete(service));
        }
        if self.world.facts().ledger.may_float() {
            let disable = self.process("DisableFloatingIp", true);
            disable.run(Command::DisableFloatingIp, self.flags).await;
        }
        self.has_tidy_operator = true;
        self.come_to_rest(|world, flags| {
            world.check_rest(flags).and(world.check_nothing_is_left())
        })
        .await;
    }
}
