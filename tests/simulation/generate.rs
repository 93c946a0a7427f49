//! Makes the history of a seed, and shrinks one that fails.

use masterlb::mock::Layout;
use masterlb::model::{Mode, OnPortConflict};
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::{Union, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::history::*;

pub const SERVICES: u8 = 4;
const MACHINES: u8 = 5;

pub struct Drawn(Box<dyn ValueTree<Value = History>>);

impl Drawn {
    pub fn from_seed(seed: u64) -> Self {
        let mut runner = TestRunner::new(Config {
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        });
        Self(history(seed).boxed().new_tree(&mut runner).unwrap())
    }

    pub fn history(&self) -> History {
        self.0.current()
    }

    /// The simplest history that was found to fail too.
    pub fn shrink(mut self, tries: usize, fails: impl Fn(&History) -> bool) -> History {
        let (mut simplest, mut has_more) = (self.history(), self.0.simplify());
        for _ in 0..tries {
            if !has_more {
                break;
            }
            let candidate = self.history();
            has_more = if fails(&candidate) {
                simplest = candidate;
                self.0.simplify()
            } else {
                self.0.complicate() || self.0.simplify()
            };
        }
        simplest
    }
}

fn history(seed: u64) -> impl Strategy<Value = History> {
    let apply = (0..SERVICES, spec()).prop_map(|(slot, spec)| Step::Now(Event::Apply(slot, spec)));
    let pause = || weigh([(3, 0), (3, 700), (3, 2_500), (4, 12_000), (1, 70_000)]);
    let steps = (vec((apply, pause()), 0..4), vec((step(), pause()), 0..20));
    (steps, site(), flags()).prop_map(move |((first, rest), site, flags)| History {
        seed,
        site,
        flags,
        steps: [first, rest].concat(),
    })
}

fn site() -> impl Strategy<Value = Site> {
    let layouts = Vec::from_iter(Layout::NAMES.iter().map(|(name, _)| match *name {
        // Only Stack Hub still makes Basic public IPs.
        "aks-engine-basic" => "aks-engine-stack-hub",
        name => name,
    }));
    let write_ms = select(&[1_000, 100, 3_000, 8_000][..]);
    let chances = [0.25, 0.5, 0.25, 0.5, 0.5].map(weighted);
    (select(layouts), 0..3u16, write_ms, chances).prop_map(|(layout, workers, write_ms, are)| {
        Site {
            layout: layout.to_owned(),
            workers,
            write_ms,
            has_small_pages: are[0],
            accepts_mixed_floating_ip: are[1],
            has_stock_service: are[2],
            has_lease: are[3],
            has_tidy_operator: are[4],
        }
    })
}

fn flags() -> impl Strategy<Value = Flags> {
    let mode = weigh([(2, Mode::Owner), (1, Mode::Companion)]);
    let policy = weigh([(6, OnPortConflict::NodePort), (1, OnPortConflict::Refuse)]);
    (mode, policy, weighted(0.1)).prop_map(|(mode, on_port_conflict, api_floating_ip)| Flags {
        mode,
        on_port_conflict,
        api_floating_ip,
    })
}

fn step() -> impl Strategy<Value = Step> {
    use Command::*;
    let seconds = || weigh([(3, 5), (3, 30), (1, 150)]);
    let command = weigh([
        (2, DryRun),
        (4, EnableFloatingIp),
        (2, DisableFloatingIp),
        (2, Release),
        (1, Purge),
    ]);
    prop_oneof![
        24 => event().prop_map(Step::Now),
        14 => fault().prop_map(Step::Arm),
        2 => seconds().prop_map(Step::Outage),
        2 => seconds().prop_map(Step::Partition),
        2 => seconds().prop_map(Step::Lag),
        3 => (collection(), seconds()).prop_map(|(kind, long)| Step::StaleLists(kind, long)),
        1 => Just(Step::ExpireTokens),
        2 => flags().prop_map(Step::Restart),
        3 => seconds().prop_map(Step::Twin),
        5 => command.prop_map(Step::Run),
        1 => Just(Step::Settle),
    ]
}

fn event() -> impl Strategy<Value = Event> {
    use NodeEvent::*;
    let edit = prop_oneof![
        3 => port().prop_map(Edit::TogglePort),
        4 => a_trait().prop_map(Edit::ToggleTrait),
        1 => kind().prop_map(Edit::Become),
    ];
    let node = select(
        &[
            Join,
            Leave,
            Destroy,
            Replace,
            ScaleIn,
            ScaleOut,
            ToggleExclusion,
            ToggleDrain,
            ToggleDrain,
            Break,
            StopAgent(150),
        ][..],
    );
    prop_oneof![
        6 => (0..SERVICES, spec()).prop_map(|(slot, spec)| Event::Apply(slot, spec)),
        6 => (0..SERVICES, edit).prop_map(|(slot, edit)| Event::Edit(slot, edit)),
        4 => (0..SERVICES).prop_map(Event::Delete),
        1 => (0..SERVICES).prop_map(Event::ForceDelete),
        2 => (0..SERVICES).prop_map(Event::Restore),
        1 => (0..SERVICES).prop_map(Event::TogglePause),
        4 => (0..MACHINES, node).prop_map(|(machine, event)| Event::Node(machine, event)),
        6 => meddling().prop_map(Event::Azure),
    ]
}

fn meddling() -> impl Strategy<Value = Meddling> {
    use Meddling::*;
    let simple = [
        ToggleRule,
        ToggleSecurityRule,
        ToggleRuleOnOurPool,
        DropOurRule,
        DropOurSecurityRule,
        Evict,
        TogglePause,
    ];
    prop_oneof![
        5 => select(simple.to_vec()),
        2 => collection().prop_map(ToggleTags),
        3 => collection().prop_map(Redeploy),
    ]
}

fn spec() -> impl Strategy<Value = Spec> {
    (kind(), vec(port(), 1..3), vec(a_trait(), 0..3)).prop_map(|(kind, mut ports, mut traits)| {
        ports.dedup();
        traits.dedup();
        Spec {
            kind,
            ports,
            traits,
        }
    })
}

fn kind() -> impl Strategy<Value = Kind> {
    use Kind::*;
    weigh([
        (6, OurClass),
        (6, NoClass),
        (2, Exposed),
        (1, OtherClass),
        (1, ClusterIp),
    ])
}

fn port() -> impl Strategy<Value = Port> {
    use Port::*;
    weigh([
        (8, Web),
        (5, OtherWeb),
        (3, Dns),
        (6, Api),
        (1, Ssh),
        (1, Rejected),
    ])
}

fn a_trait() -> impl Strategy<Value = Trait> {
    use Trait::*;
    weigh([
        (6, Internal),
        (4, SharedAddress),
        (2, Local),
        (3, SourceRanges),
        (2, NoFloatingIp),
        (3, DualStack),
        (1, Invalid),
        (3, PrivateLink),
    ])
}

fn collection() -> impl Strategy<Value = Collection> {
    use Collection::*;
    select(&[LoadBalancers, SecurityGroups, Nics, PublicIps][..])
}

fn fault() -> impl Strategy<Value = Fault> {
    use Trouble::*;
    let of_any = [KillBefore, KillAfter, LoseAnswer, ServerError];
    let of_azure = [
        Throttled(Some(7)),
        Throttled(Some(90)),
        Throttled(None),
        Hang,
        HalfAnAnswer,
    ];
    let of_writes = [
        Conflict,
        PreconditionFailed,
        Retryable,
        Locked,
        GatewayTimeout,
        Late,
        FailedOperation,
        SupersededOperation,
        SlowOperation,
    ];
    let reads = weigh([
        (2, Calls::AzureReads),
        (1, Calls::LaterPages),
        (1, Calls::Polls),
    ]);
    let writes = || weigh([(3, Calls::AzureWrites), (1, Calls::KubernetesWrites)]);
    let aimed = prop_oneof![
        4 => (writes(), select(of_any.to_vec())),
        6 => (Just(Calls::AzureWrites), select([&of_azure[..], &of_writes].concat())),
        3 => (reads, select([&of_any[..], &of_azure].concat())),
        3 => (writes(), event().prop_map(Race)),
    ];
    let times = weigh([(6, 1), (2, 2), (2, 5), (1, 12)]);
    (aimed, 0..7u8, times).prop_map(|((on, trouble), skip, times)| Fault {
        on,
        skip,
        times: if matches!(trouble, Race(_)) { 1 } else { times },
        trouble,
    })
}

/// Shrinks towards the first.
fn weigh<T: Clone + std::fmt::Debug, const N: usize>(choices: [(u32, T); N]) -> Union<Just<T>> {
    Union::new_weighted(choices.map(|(weight, it)| (weight, Just(it))).to_vec())
}
