//! Azure, Kubernetes, the masters' hosts and the trouble between them, as one history finds them.

mod agents;
mod machines;
mod meddling;
mod operator;
mod pauses;
mod services;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use masterlb::cluster::Lease;
use masterlb::cluster::MemoryCluster;
use masterlb::mock::{Control, Layout, MixedFloatingIp, Options, State};
use masterlb::reconciler::Clock;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::checker::Ledger;
use crate::history::{Calls, Collection, Event, Fault, Safeguard, Site, Spec, Trouble};
use crate::support::roles;
use crate::support::trace::Network;
pub use agents::Hosts;
pub use machines::Machines;
pub use pauses::{is_paused_load_balancer, is_paused_service};
pub use services::{PERMITTED_CLIENT, REJECTED_PORT, shown};

/// Later than anything that the cluster in memory dates its objects with.
const START: Duration = Duration::from_secs(1_800_000_000);

pub struct World {
    pub mock: Control,
    pub cluster: MemoryCluster,
    pub clock: Clock,
    pub switched_off: Option<Safeguard>,
    pub has_lease: bool,
    pub failure: watch::Sender<Option<String>>,
    started: Instant,
    facts: Mutex<Facts>,
    journal: Mutex<Vec<String>>,
    /// The state that was traced last. The next trace is often of the same.
    traced: Mutex<Option<(State, Network)>>,
}

/// All that changes, besides Azure and Kubernetes themselves.
pub struct Facts {
    pub faults: Vec<Fault>,
    pub outage_until: Instant,
    /// What the lists of each kind show, since when, and until when.
    pub stale: Vec<(Collection, State, Instant, Instant)>,
    /// By the Service's name.
    pub specs: BTreeMap<String, Spec>,
    pub machines: Machines,
    pub hosts: Hosts,
    pub ledger: Ledger,
    pub lease: Lease,
    pub watches: Vec<Weak<Notify>>,
    pub processes: usize,
    pub calls: usize,
    pub faulted_calls: usize,
    pub writes: usize,
}

impl World {
    pub fn new(site: &Site, switched_off: Option<Safeguard>) -> Arc<Self> {
        let layout = Layout::named(&site.layout).expect("a sample layout");
        let layout = layout.with_workers(site.workers);
        let options = Options {
            latency: Duration::from_millis(site.write_ms.into()),
            page_size: if site.has_small_pages { 2 } else { 1000 },
            mixed_floating_ip: match site.accepts_mixed_floating_ip {
                true => MixedFloatingIp::Accept,
                false => MixedFloatingIp::Refuse,
            },
            ..Options::default()
        };
        let mock = Control::new("https://127.0.0.1:1".into(), &layout, options).unwrap();
        roles::grant(&mock, roles::controller());
        let started = Instant::now();
        let world = Arc::new(Self {
            cluster: MemoryCluster::new(layout.nodes(), layout.api_endpoints()),
            clock: Clock::Virtual {
                since: started,
                then: START,
            },
            switched_off,
            has_lease: site.has_lease,
            failure: watch::Sender::default(),
            started,
            facts: Mutex::new(Facts {
                faults: Vec::new(),
                outage_until: started,
                stale: Vec::new(),
                specs: BTreeMap::new(),
                machines: Machines::default(),
                hosts: Hosts::default(),
                ledger: Ledger::new(&mock),
                lease: Lease::default(),
                watches: Vec::new(),
                processes: 0,
                calls: 0,
                faulted_calls: 0,
                writes: 0,
            }),
            journal: Mutex::default(),
            traced: Mutex::default(),
            mock,
        });
        world.make_shared_address();
        world.allow_private_links();
        if site.has_stock_service {
            world.leave_stock_service();
        }
        world
    }

    pub fn layout(&self) -> &Layout {
        self.mock.layout()
    }

    pub fn network(&self, state: &State) -> Network {
        let traced = &mut *self.traced.lock().unwrap();
        traced.take_if(|(known, _)| !known.is_same_as(state));
        let (_, network) = traced.get_or_insert_with(|| (state.clone(), Network::read(state)));
        network.clone()
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.try_lock().expect("nobody else holds the facts")
    }

    pub fn note(&self, line: impl std::fmt::Display) {
        let seconds = self.started.elapsed().as_secs_f64();
        (self.journal.lock().unwrap()).push(format!("{seconds:9.3}  {line}"));
    }

    pub fn journal(&self) -> Vec<String> {
        self.journal.lock().unwrap().clone()
    }

    /// Ends the history, if this is its first failure.
    pub fn judge(&self, verdict: Result<(), String>) {
        let Err(failure) = verdict else { return };
        if self.failure.borrow().is_none() {
            self.note(format_args!("FAILED: {failure}"));
            self.failure.send_replace(Some(failure));
        }
    }

    pub fn lacks(&self, safeguard: Safeguard) -> bool {
        self.switched_off == Some(safeguard)
    }

    pub fn happen(&self, event: &Event) {
        match event {
            Event::Apply(slot, spec) => self.apply_service(*slot, spec.clone()),
            Event::Edit(slot, edit) => self.edit_service(*slot, *edit),
            Event::Delete(slot) => self.delete_service(*slot, false),
            Event::ForceDelete(slot) => self.delete_service(*slot, true),
            Event::Restore(slot) => self.restore_service(*slot),
            Event::TogglePause(slot) => self.pause_service(*slot, |is_paused| !is_paused),
            Event::Node(machine, event) => self.change_machine(*machine, *event),
            Event::Azure(meddling) => return self.meddle(*meddling),
        }
        self.wake_watches(None);
    }

    /// Tells every process that the cluster has changed, but for the one that changed it.
    pub fn wake_watches(&self, but: Option<&Arc<Notify>>) {
        for watch in self.facts().watches.iter().filter_map(Weak::upgrade) {
            if !but.is_some_and(|own| Arc::ptr_eq(own, &watch)) {
                watch.notify_one();
            }
        }
    }

    /// Counts a call, and says what is to befall it. A race is run here and now.
    pub fn trouble_for(&self, calls: Calls) -> Option<Trouble> {
        let trouble = self.facts().faults.iter_mut().find_map(|fault| {
            if fault.on != calls || fault.times == 0 {
                return None;
            }
            if fault.skip > 0 {
                fault.skip -= 1;
                return None;
            }
            fault.times -= 1;
            Some(fault.trouble.clone())
        })?;
        self.note(format_args!("fault on {calls:?}: {trouble:?}"));
        self.facts().faulted_calls += 1;
        if let Trouble::Race(event) = &trouble {
            self.happen(event);
            return None;
        }
        Some(trouble)
    }

    pub fn has_outage(&self) -> bool {
        Instant::now() < self.facts().outage_until
    }

    pub fn stop_faults(&self) {
        self.end_pauses();
        let facts = &mut *self.facts();
        facts.faults.clear();
        facts.stale.clear();
        facts.outage_until = Instant::now();
        facts.hosts.stopped_until.clear();
    }
}

/// One way across the network.
pub async fn travel() {
    sleep(Duration::from_millis(fastrand::u64(1..40))).await;
}
