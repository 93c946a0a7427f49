//! `masterlb adopt`: what it refuses, and what it does where no provider answers.

use std::collections::BTreeSet;
use std::time::Duration;

use masterlb::audit::Report;
use masterlb::mock::CallKind;
use masterlb::model::{Code, Release, ServiceKey};
use masterlb::reconciler::Reconciler;

use super::*;
use crate::serving::kit::{annotated, assert_says, calls, cut_off, public_ip_at, until, with_spec};
use crate::support::world::{assert_status, internal, service};

fn keys(names: &[&str]) -> BTreeSet<ServiceKey> {
    let key = |name: &&str| ServiceKey {
        namespace: "default".into(),
        name: (*name).into(),
    };
    names.iter().map(key).collect()
}

fn adopter(world: &World) -> Reconciler {
    let mut reconciler = world.start();
    reconciler.timeouts.patience = Duration::from_millis(10);
    reconciler
}

async fn adopt(world: &World, name: &str) -> Report {
    adopter(world).adopt(&keys(&[name]), false).await
}

async fn assert_refused(world: &World, name: &str, code: Code, words: &[&str]) {
    world.mock.clear_calls();
    let writes = world.cluster.writes();
    let report = adopt(world, name).await;
    assert_status(&report, 4);
    assert_says(&report, code, name, words);
    assert!(calls(world, CallKind::Write).is_empty());
    assert_eq!(world.cluster.writes(), writes);
}

#[tokio::test]
async fn where_no_provider_answers_a_service_is_taken_as_it_stands_and_others_are_left() {
    let world = companion_on(Layout::default()).await;
    let address = serve_as_stock(&world, service("web", &[80]));
    serve_as_stock(&world, service("other", &[81]));
    let other = world.service("other");
    world.apply(service("pending", &[82]));

    let report = adopter(&world)
        .adopt(&keys(&["web", "pending"]), false)
        .await;
    assert_status(&report, 0);
    assert_eq!(world.address("web"), Some(address));
    for name in ["web", "pending"] {
        world.assert_served(name);
        assert_eq!(
            finalizers(&world, name),
            json!(["masterlb.io/load-balancer-cleanup"])
        );
        let annotations = world.service(name).unwrap()["metadata"]["annotations"].take();
        assert_eq!(annotations, json!({"masterlb.io/adopted": "true"}));
    }
    assert_eq!(world.service("other"), other);

    world.delete("web");
    world.reconcile().await;
    assert_eq!(world.mock.state().list("publicIPAddresses").len(), 3);
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn it_can_be_cut_off_at_each_write_to_azure_with_a_controllers_pass_in_between() {
    for writes in 0.. {
        let world = companion_on(Layout::default()).await;
        let address = serve_as_stock(&world, service("web", &[80]));
        let was_cut = cut_off(&world, writes, adopt(&world, "web")).await;
        world.reconcile().await;
        assert_status(&adopt(&world, "web").await, 0);
        assert_eq!(world.address("web"), Some(address), "after {writes}");
        world.assert_served("web");
        if !was_cut {
            break;
        }
    }
}

#[tokio::test]
async fn a_service_without_node_ports_gains_none() {
    let world = companion_on(Layout::default()).await;
    let local = with_spec(
        service("web", &[80]),
        "externalTrafficPolicy",
        json!("Local"),
    );
    world.apply(with_spec(
        local,
        "allocateLoadBalancerNodePorts",
        json!(false),
    ));
    let mut expected = world.service("web").unwrap()["spec"].take();
    assert_status(&adopt(&world, "web").await, 0);
    expected["loadBalancerClass"] = json!("masterlb.io/azure");
    assert_eq!(world.service("web").unwrap()["spec"], expected);
}

#[tokio::test]
async fn the_class_waits_for_the_out_of_tree_providers_cache_and_for_tags_that_come_back() {
    let mut world = companion_on(Layout::default()).await;
    world.cluster.set_version("v1.34.3");
    world.settings.stock.public_ip_cache_seconds = Some(3600);
    let address = serve_as_stock(&world, service("web", &[80]));
    let id = public_ip_at(&world, &address)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let is_untagged = || public_ip_at(&world, &address)["tags"]["service"].is_null();
    let story = async {
        until("the tag is gone", is_untagged).await;
        let tag = |ip: &mut Value| ip["tags"]["service"] = json!("default/web");
        world.mock.edit(&id, tag).unwrap();
        until("the tag is gone again", is_untagged).await;
        world.mock.clear_calls();
        until("it has looked often", || {
            calls(&world, CallKind::Read).len() > 70
        })
        .await;
    };
    tokio::select! {
        report = adopt(&world, "web") => panic!("it did not wait: {report:#?}"),
        () = story => assert_eq!(world.cluster.writes(), []),
    }
}

#[tokio::test]
async fn what_the_providers_clean_up_would_destroy_is_refused_before_any_write() {
    let world = companion_on(Layout::default()).await;
    assert_refused(
        &world,
        "absent",
        Code::CannotMove,
        &["no LoadBalancer Service"],
    )
    .await;

    let unsupported = annotated(
        service("many", &[80]),
        "azure-load-balancer-configurations",
        "a",
    );
    serve_as_stock(&world, unsupported);
    assert_refused(
        &world,
        "many",
        Code::CannotMove,
        &["would not work", "several"],
    )
    .await;

    world.apply(annotated(
        internal(service("linked", &[81])),
        "azure-pls-create",
        "true",
    ));
    assert_refused(&world, "linked", Code::CannotMove, &["private link"]).await;

    serve_as_stock(&world, service("web", &[82]));
    world.edit("web", |web| {
        web["metadata"]["annotations"]["masterlb.io/paused"] = json!("true")
    });
    assert_refused(&world, "web", Code::Paused, &[]).await;

    world.apply(with_spec(
        service("theirs", &[83]),
        "loadBalancerClass",
        json!("example.com/lb"),
    ));
    let report = adopt(&world, "theirs").await;
    assert_says(
        &report,
        Code::CannotMove,
        "theirs",
        &["class example.com/lb"],
    );

    serve_as_stock(&world, service("old", &[84]));
    world.cluster.set_version("v1.21.14");
    assert_refused(&world, "old", Code::CannotMove, &["1.22", "mode=owner"]).await;
}

#[tokio::test]
async fn a_service_whose_rules_are_a_nodes_only_egress_is_refused() {
    let layout = unbalanced()
        .with_egress(Egress::Default)
        .with_internal_api_load_balancer(true);
    let world = companion_on(layout).await;
    serve_as_stock(&world, service("web", &[80]));
    set_membership(
        &world,
        &world.layout.masters(),
        &stock_pool(&world, "demo"),
        true,
    );
    assert_refused(
        &world,
        "web",
        Code::CannotMove,
        &["only egress", "NAT gateway"],
    )
    .await;
}

#[tokio::test]
async fn release_takes_away_the_class_that_masterlb_gave_and_no_other() {
    for release in [Release::HandBack, Release::Purge] {
        let mut world = companion_on(unbalanced()).await;
        let adopted = serve_as_stock(&world, service("adopted", &[80]));
        assert_status(&adopt(&world, "adopted").await, 0);
        let ours = |name, port| {
            with_spec(
                service(name, &[port]),
                "loadBalancerClass",
                json!("masterlb.io/azure"),
            )
        };
        let mut claimed = ours("claimed", 81);
        claimed["metadata"]["annotations"]["masterlb.io/claimed"] = json!("true");
        world.apply(claimed);
        world.apply(ours("written", 82));
        world.converge().await;
        let claimed = world
            .address("claimed")
            .filter(|_| release == Release::HandBack);

        world.settings.release = Some(release);
        world.converge().await;
        let class = |name| world.service(name).unwrap()["spec"]["loadBalancerClass"].is_string();
        assert_eq!(
            ["adopted", "claimed", "written"].map(class),
            [false, false, true]
        );
        assert_eq!(world.address("claimed"), claimed);
        assert_eq!(world.address("adopted").as_ref(), Some(&adopted));
        world.assert_served("adopted");
        assert_eq!(finalizers(&world, "adopted"), json!([STOCK_FINALIZER]));
        assert_eq!(
            public_ip_at(&world, &adopted)["tags"]["service"],
            "default/adopted"
        );
    }
}
