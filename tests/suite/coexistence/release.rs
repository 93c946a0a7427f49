//! `release`, and `release --purge`.

use masterlb::mock::Layout;
use masterlb::model::{Code, Release};
use serde_json::{Value, json};

use super::*;
use crate::promises::watch;
use crate::serving::kit::{
    FINALIZER, assert_says, converge_without_gap, cut_off, of_our_class, reconcile_without_writes,
    serve,
};
use crate::support::world::{annotate, assert_status, internal, service};

#[track_caller]
fn assert_no_trace_of_masterlb(world: &World) {
    let all = json!([world.azure(), world.cluster.services()]).to_string();
    let at = all
        .find("masterlb")
        .map(|at| &all[at.saturating_sub(200)..all.len().min(at + 100)]);
    assert_eq!(at, None);
}

#[tokio::test]
async fn released_services_keep_their_addresses_and_their_paths() {
    for layout in [
        unbalanced(),
        Layout::named("shared-lb").unwrap(),
        Layout::default(),
    ] {
        let mut world = world_of(layout).await;
        let address = serve(&world, service("web", &[80])).await;
        let inside = serve(&world, internal(service("inside", &[8080]))).await;
        world.settings.release = Some(Release::HandBack);
        let audit = world.audit().await;
        assert_status(&audit, 3);
        assert_says(
            &audit,
            Code::WillStopWorking,
            "web",
            &[EXCLUDE_LABEL, "kubectl label node"],
        );

        converge_without_gap(&world, &address, &[80]).await;
        world.assert_served("inside");
        assert_eq!(
            (world.address("web"), world.address("inside")),
            (Some(address), Some(inside))
        );
        assert_eq!(finalizers(&world, "web"), json!([STOCK_FINALIZER]));
        assert_no_trace_of_masterlb(&world);
        reconcile_without_writes(&world, 0).await;
    }
}

#[tokio::test]
async fn release_says_which_services_stop_working_and_why() {
    let mut world = World::named("aks-engine").await;
    serve(&world, service("gateway", &[443])).await;
    let inside = serve(&world, internal(service("inside", &[8080]))).await;
    serve(&world, of_our_class(service("classy", &[80]))).await;
    world.settings.release = Some(Release::HandBack);
    let refusal = world.audit().await;
    assert_status(&refusal, 4);
    assert_says(
        &refusal,
        Code::WillStopWorking,
        "inside",
        &["at once", "--force"],
    );
    assert!(
        !json!(refusal.changes)
            .to_string()
            .contains("default/inside")
    );

    world.settings.forces_release = true;
    let report = world.converge().await;
    assert_says(
        &report,
        Code::WillStopWorking,
        "gateway",
        &["Port 443 collides"],
    );
    assert_says(
        &report,
        Code::WillStopWorking,
        "inside",
        &["at once", "demo-internal", "only one"],
    );
    assert_says(&report, Code::AddressMayChange, "inside", &[&inside]);
    assert_says(&report, Code::NotHandedBack, "classy", &["--purge"]);

    let stock_lb = world
        .mock
        .state()
        .get(&world.layout.id("loadBalancers", "demo-internal"))
        .unwrap();
    assert_eq!(
        stock_lb["properties"]["frontendIPConfigurations"][0]["properties"]["privateIPAddress"],
        inside
    );
    world.assert_served("classy");
    assert_eq!(finalizers(&world, "classy"), json!([FINALIZER]));
}

#[tokio::test]
async fn release_leaves_the_outbound_rule_to_masters_that_need_it_in_the_stock_pool() {
    let mut world = World::named("no-lb").await;
    watch::egress(&world);
    let address = serve(&world, service("web", &[80])).await;
    world.settings.release = Some(Release::HandBack);
    converge_without_gap(&world, &address, &[80]).await;
    assert_eq!(finalizers(&world, "web"), json!([STOCK_FINALIZER]));
    let report = reconcile_without_writes(&world, 0).await;
    assert_says(
        &report,
        Code::OutboundRuleKept,
        "demo",
        &["only egress", "NAT gateway"],
    );
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn purge_leaves_azure_and_the_services_as_they_were_before_masterlb() {
    for (name, _) in Layout::NAMES {
        let mut world = World::named(name).await;
        let before = world.azure();
        serve(&world, service("gateway", &[80, world.layout.api_port()])).await;
        serve(&world, of_our_class(service("classy", &[80]))).await;
        world.settings.release = Some(Release::Purge);
        assert_status(&world.audit().await, 3);
        world.converge().await;
        assert_eq!(world.azure(), before, "{name}");
        for service in ["gateway", "classy"] {
            assert_eq!(
                (world.address(service), finalizers(&world, service)),
                (None, Value::Null)
            );
        }
    }
}

#[tokio::test]
async fn purge_gives_an_adopted_service_back_with_its_address() {
    let mut world = world_of(unbalanced()).await;
    let address = serve_as_stock(&world, service("web", &[80]));
    set_membership(
        &world,
        &world.layout.masters(),
        &stock_pool(&world, "demo"),
        true,
    );
    let resources: Vec<String> = world.azure().into_keys().collect();
    serve(&world, service("new", &[80])).await;

    world.settings.release = Some(Release::Purge);
    converge_without_gap(&world, &address, &[80]).await;
    assert_eq!(
        (world.address("web"), world.address("new")),
        (Some(address), None)
    );
    assert_eq!(Vec::from_iter(world.azure().into_keys()), resources);
    assert_no_trace_of_masterlb(&world);
}

#[tokio::test]
async fn purge_leaves_masters_in_a_pool_that_the_stock_provider_serves_from() {
    let mut world = companion_on(unbalanced()).await;
    serve_as_stock(&world, service("web", &[80]));
    world.converge().await;
    world.settings.release = Some(Release::Purge);
    world.converge().await;
    world.assert_served("web");
    assert_no_trace_of_masterlb(&world);
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn release_can_be_run_again_after_being_cut_off_at_any_write() {
    for release in [Release::HandBack, Release::Purge] {
        for writes_let_through in 0.. {
            let mut world = world_of(unbalanced().with_masters(1)).await;
            let address = serve_as_stock(&world, service("adopted", &[80]));
            serve(&world, service("made", &[81])).await;
            world.settings.release = Some(release);
            let was_cut = cut_off(&world, writes_let_through, world.reconcile()).await;

            world.converge().await;
            world.assert_served("adopted");
            assert_eq!(world.address("adopted"), Some(address));
            assert_eq!(
                world.served_by("made").is_ok(),
                release == Release::HandBack
            );
            assert_no_trace_of_masterlb(&world);
            if !was_cut {
                assert!(writes_let_through > 3);
                break;
            }
        }
    }
}

#[tokio::test]
async fn release_keeps_a_service_whose_address_only_an_annotation_asks_for() {
    let mut world = World::named("kubeadm").await;
    let address = serve(&world, service("web", &[80])).await;
    let mut sharer = service("sharer", &[81]);
    annotate(&mut sharer, "azure-load-balancer-ipv4", &address);
    serve(&world, sharer).await;
    world.settings.release = Some(Release::HandBack);
    assert_says(
        &world.reconcile().await,
        Code::AddressMayChange,
        "sharer",
        &["loadBalancerIP"],
    );
    assert_eq!(finalizers(&world, "sharer"), json!([FINALIZER]));

    world.edit("sharer", |it| it["spec"]["loadBalancerIP"] = json!(address));
    world.reconcile().await;
    assert_eq!(
        (finalizers(&world, "sharer"), world.address("sharer")),
        (json!([STOCK_FINALIZER]), Some(address))
    );
}
