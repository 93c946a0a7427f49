//! A controller whose pass does not end, because Services keep changing or a write takes long.

use std::convert::Infallible;
use std::time::Duration;

use masterlb::controller::{Controller, Metrics};
use masterlb::mock::{Effect, Fault};
use masterlb::model::Mode;
use serde_json::json;

use super::kit::{array, inbound_tcp, is_claimed, serve, until};
use crate::support::world::{World, annotate, internal, service};

const SHORT: Duration = Duration::from_millis(20);

/// Gives these Services' public IPs new tags without end.
async fn churn(world: &World, names: &[&str]) -> Infallible {
    let mut turn = 0;
    loop {
        turn += 1;
        for name in names {
            world.edit(name, |it| {
                annotate(it, "azure-pip-tags", &format!("turn={turn}"))
            });
        }
        tokio::time::sleep(SHORT).await;
    }
}

async fn under_churn(
    world: &World,
    names: &[&str],
    metrics: &Metrics,
    story: impl Future<Output = ()>,
) {
    let mut reconciler = world.start();
    let timeouts = &mut reconciler.timeouts;
    (timeouts.patience, timeouts.refused_write) = (SHORT, SHORT);
    let controller = Controller {
        reconciler,
        resync: Duration::from_secs(3600),
        dry_run: false,
    };
    tokio::select! {
        () = story => {}
        never = churn(world, names) => match never {},
        never = controller.run_as_replica(None, metrics) => match never {},
    }
}

/// With a Service whose public IP's write never ends, so that no pass does.
async fn endless() -> (World, Metrics) {
    let world = World::named("kubeadm").await;
    serve(&world, service("web", &[80])).await;
    world
        .mock
        .inject(Fault::on("PUT", "/publicIPAddresses/", Effect::hang()).forever());
    world.apply(service("slow", &[81]));
    (world, Metrics::new(Mode::Owner, false))
}

fn assert_no_pass_ended(metrics: &Metrics) {
    assert!(
        metrics
            .encode(false)
            .contains("masterlb_pass_duration_seconds_count 0")
    );
}

#[tokio::test]
async fn the_metrics_follow_azure_while_the_pass_goes_on() {
    let (world, metrics) = endless().await;
    let shows = |series: &str| metrics.encode(false).contains(series);
    let story = async {
        until("it shows as reachable", || {
            shows(r#""web",owner="masterlb"} 1"#)
        })
        .await;
        assert!(shows(r#""slow",owner="masterlb"} 0"#) && !shows("PathIncomplete"));
        let deny =
            json!({"name": "their-deny", "properties": inbound_tcp(100, "Deny", "*", "*", "80")});
        let close = |group: &mut _| array(group, "securityRules").push(deny);
        world
            .mock
            .edit(&world.layout.security_group_id(), close)
            .unwrap();
        until("it shows as blocked", || {
            shows(r#""web",owner="masterlb"} 0"#) && shows("BlockedBySecurityGroup")
        })
        .await;
    };
    under_churn(&world, &["slow"], &metrics, story).await;
    assert_no_pass_ended(&metrics);
}

#[tokio::test]
async fn a_write_that_kubernetes_refused_is_tried_again_within_the_pass() {
    let (world, metrics) = endless().await;
    world.apply(internal(service("inside", &[82])));
    world.cluster.fail_writes_to("default", "inside", true);
    let story = async {
        until("the refusal shows", || {
            metrics.encode(false).contains("WriteFailed")
        })
        .await;
        world.cluster.fail_writes_to("default", "inside", false);
        until("it has its finalizer", || is_claimed(&world, "inside")).await;
    };
    under_churn(&world, &["slow"], &metrics, story).await;
    assert_no_pass_ended(&metrics);
}
