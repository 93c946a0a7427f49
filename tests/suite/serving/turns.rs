//! Fair turns among Services, with Azure's own durations. `benches/run` has the times.

use std::time::Duration;

use masterlb::mock::{CallKind, Layout, Options};
use masterlb::model::Code;
use serde_json::json;
use tokio::time::sleep;

use super::kit::{array, inbound_tcp};
use crate::support::judge;
use crate::support::virtual_time::{Edit, VirtualWorld, azures_pace, beside, until};
use crate::support::world::{assert_status, finding};

const FIVE_MINUTES: Duration = Duration::from_secs(300);

async fn serving(count: usize, options: Options) -> (VirtualWorld, Vec<String>) {
    let world = VirtualWorld::new(&Layout::default(), options);
    let names = Vec::from_iter((0..count).map(|it| format!("busy-{it}")));
    names.iter().for_each(|name| world.create(name));
    assert_status(&world.reconciler().converge().await, 0);
    world.mock.clear_calls();
    (world, names)
}

fn has_event(world: &VirtualWorld, name: &str, reason: &str) -> bool {
    world
        .cluster
        .events()
        .iter()
        .any(|it| it.key.name == name && it.reason == reason)
}

#[tokio::test(start_paused = true)]
async fn a_service_that_keeps_changing_is_coalesced_and_its_last_edit_is_written() {
    let (world, names) = serving(4, azures_pace()).await;
    world
        .while_running(async {
            beside(world.churn(&names, &Edit::EACH), sleep(FIVE_MINUTES)).await;
            let writes = world
                .mock
                .calls()
                .into_iter()
                .filter(|it| it.kind == CallKind::Write)
                .collect::<Vec<_>>();
            assert!(
                writes
                    .iter()
                    .filter(|it| !it.path.contains("/networkSecurityGroups/"))
                    .count()
                    < 25
                    && writes.iter().all(|it| it.accepted),
                "{writes:#?}"
            );
            assert!(has_event(&world, "busy-0", "Postponed"));
            let is_served =
                || judge::served_by(&world.mock.state(), &world.service("busy-3").unwrap()).is_ok();
            until("its last port is served", is_served).await;
            sleep(FIVE_MINUTES).await;
        })
        .await;
    assert_status(&world.reconciler().audit().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_narrowing_and_a_repair_wait_for_no_turn() {
    let (world, names) = serving(1, azures_pace()).await;
    let (layout, turns) = (world.mock.layout(), || {
        world
            .mock
            .accepted_writes()
            .iter()
            .filter(|it| it.path.contains("/publicIPAddresses/"))
            .count()
    });
    let story = async {
        until("it is postponed", || {
            has_event(&world, "busy-0", "Postponed")
        })
        .await;
        let before = turns();
        world.cluster.edit_service("default", "busy-0", |it| {
            it["spec"]["loadBalancerSourceRanges"] = json!(["192.0.2.0/24"])
        });
        let group = || {
            world
                .mock
                .state()
                .get(&layout.security_group_id())
                .unwrap()
                .to_string()
        };
        until("its access is narrowed", || {
            group().contains("192.0.2.0/24")
        })
        .await;
        assert_eq!(turns(), before, "it has waited for its turn");

        sleep(Duration::from_secs(20)).await;
        world
            .mock
            .edit(&layout.api_load_balancer_id().unwrap(), |lb| {
                drop(array(lb, "loadBalancingRules").pop())
            })
            .unwrap();
        until("the drift is told", || {
            has_event(&world, "busy-0", "RepairingDrift")
        })
        .await;
        assert!(turns() <= before + 1, "it has waited for its turn");
        assert!(
            !world
                .mock
                .accepted_writes()
                .iter()
                .any(|it| it.path.contains("/networkInterfaces/"))
        );
    };
    world
        .while_running(beside(world.churn(&names, &[Edit::PublicIpTags]), story))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_public_ip_that_keeps_changing_does_not_hold_up_its_own_services_rules() {
    let (world, names) = serving(1, azures_pace()).await;
    let story = async {
        until("it is postponed", || {
            has_event(&world, "busy-0", "Postponed")
        })
        .await;
        world
            .cluster
            .edit_service("default", "busy-0", |it| Edit::Port.apply(it, 1));
        let is_served =
            || judge::served_by(&world.mock.state(), &world.service("busy-0").unwrap()).is_ok();
        assert!(!is_served());
        until("its new port is served", is_served).await;
    };
    world
        .while_running(beside(world.churn(&names, &[Edit::PublicIpTags]), story))
        .await;
}

#[tokio::test(start_paused = true)]
async fn public_ips_that_keep_changing_hold_up_no_other_service() {
    let (world, names) = serving(4, azures_pace()).await;
    let (restless, old) = (&names[..3], &names[3]);
    let story = async {
        until("the churn is under way", || {
            world.mock.accepted_writes().len() > restless.len()
        })
        .await;
        world.create("new");
        world.cluster.delete_service("default", old);
        let is_served =
            || judge::served_by(&world.mock.state(), &world.service("new").unwrap()).is_ok();
        until("both are done", || {
            world.has_address("new") && is_served() && world.service(old).is_none()
        })
        .await;
    };
    world
        .while_running(beside(world.churn(restless, &[Edit::PublicIpTags]), story))
        .await;
    let mut calls = world.mock.calls().into_iter();
    assert!(!calls.any(|it| it.path.contains("/loadBalancers/") && it.status == 429));
}

#[tokio::test(start_paused = true)]
async fn a_break_shows_on_a_service_that_keeps_changing() {
    for edit in Edit::EACH {
        a_break_shows(edit).await;
    }
}

async fn a_break_shows(edit: Edit) {
    let (world, names) = serving(1, azures_pace()).await;
    let story = async {
        until("it is postponed", || {
            has_event(&world, "busy-0", "Postponed")
        })
        .await;
        let deny = json!({"properties": inbound_tcp(100, "Deny", "*", "*", "80")});
        world
            .mock
            .put(
                &format!(
                    "{}/securityRules/theirs",
                    world.mock.layout().security_group_id()
                ),
                deny,
            )
            .unwrap();
        until("it is told", || {
            has_event(&world, "busy-0", "BlockedBySecurityGroup")
        })
        .await;
        until("it is not Ready", || {
            world.service("busy-0").unwrap()["status"]["conditions"][1]["reason"]
                == "BlockedBySecurityGroup"
        })
        .await;
        until("the metric follows", || {
            world
                .metrics
                .encode(false)
                .contains(r#""busy-0",owner="masterlb"} 0"#)
        })
        .await;
    };
    world
        .while_running(beside(world.churn(&names, &[edit]), story))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_service_is_published_and_another_deleted_while_new_ones_keep_azure_busy() {
    let (world, _) = serving(1, azures_pace()).await;
    let arrivals = async {
        for number in 0.. {
            world.create(&format!("new-{number}"));
            assert!(number < 40, "the first is still not served");
            sleep(Duration::from_secs(6)).await;
        }
        unreachable!()
    };
    world.cluster.delete_service("default", "busy-0");
    let are_done = || world.has_address("new-0") && world.service("busy-0").is_none();
    world
        .while_running(beside(arrivals, until("both are done", are_done)))
        .await;
}

pub async fn postponed(fires: bool) -> masterlb::audit::Report {
    let world = crate::support::world::World::named("kubeadm").await;
    world.apply(crate::support::world::service("web", &[80]));
    let mut reconciler = world.start();
    if fires {
        reconciler.timeouts.intake = Duration::ZERO;
    }
    reconciler.converge().await
}

#[tokio::test(start_paused = true)]
async fn reconcile_ends_while_services_keep_coming_and_changing() {
    let (world, names) = serving(1, azures_pace()).await;
    let arrivals = async {
        for number in 0..30 {
            world.create(&format!("new-{number}"));
            sleep(Duration::from_secs(20)).await;
        }
        panic!("the pass does not end")
    };
    let pass = async {
        until("the first has come", || world.service("new-0").is_some()).await;
        world.reconciler().converge().await
    };
    let report = beside(arrivals, beside(world.churn(&names, &[Edit::Port]), pass)).await;
    assert_status(&report, 0);
    finding(&report, Code::Postponed, "busy-0");
    assert!(world.has_address("new-10"));
}
