//! Owner mode while the stock controller is still there, when it goes, and when it comes back.

use masterlb::mock::{Egress, Grouping, Layout};
use serde_json::{Value, json};

use super::scene::{Scene, finding};
use crate::serving::kit::FINALIZER;
use crate::support::controller_manager::{STOCK_FINALIZER, with_providers};
use crate::support::judge;
use crate::support::world::service;

const OWNER: &str = "--mode owner";

with_providers!(an_owner_gives_way_for_as_long_as_the_provider_runs: V1_17, V1_29);
async fn an_owner_gives_way_for_as_long_as_the_provider_runs(version: &'static str) {
    let layout = Layout::named("no-lb")
        .unwrap()
        .with_egress(Egress::NatGateway)
        .with_workers(1);
    let mut scene = Scene::new(version, layout.clone()).await;
    scene.provider.start().await;
    let web = scene.create_for_provider(service("web", &[80])).await;

    let report = scene.report("reconcile --mode owner").await;
    finding(report.exits(4), "StockProviderConflict");
    assert_eq!(scene.service("web").await, web);
    scene.assert_served_by("web", layout.machines()).await;
    let canary = scene
        .server
        .get("Service", "kube-system/masterlb-canary")
        .await;
    assert_eq!(canary, None);

    let running = scene.run(OWNER);
    running.says("StockProviderConflict").await;
    the_provider_goes(&mut scene, &web).await;

    scene.provider.start().await;
    scene.provider.until_synced("web").await;
    let finalizers = &scene.service("web").await["metadata"]["finalizers"];
    assert!(
        finalizers
            .as_array()
            .unwrap()
            .contains(&json!(STOCK_FINALIZER))
    );
    for _ in 0..2 {
        scene.sync_each(&["web"]).await;
    }
    let running = scene.assert_peace(running, OWNER, &["web"]).await;
    running.says("StockProviderConflict").await;
    assert!(scene.served_by("web").await.is_ok());

    the_provider_goes(&mut scene, &web).await;
    running.terminate().await.exits(0);
}

with_providers!(a_service_that_the_provider_serves_from_a_scale_set_is_adopted: V1_29);
async fn a_service_that_the_provider_serves_from_a_scale_set_is_adopted(version: &'static str) {
    let layout = Layout::named("no-lb")
        .unwrap()
        .with_egress(Egress::NatGateway);
    let layout = layout
        .with_grouping(Grouping::UniformScaleSet)
        .with_workers(2);
    let mut scene = Scene::new(version, layout.clone()).await;
    scene.provider.start().await;
    let web = scene.create_for_provider(service("web", &[80])).await;
    scene.assert_served_by("web", layout.workers()).await;

    let running = scene.run(OWNER);
    running.says("StockProviderConflict").await;
    the_provider_goes(&mut scene, &web).await;
    running.terminate().await.exits(0);
}

/// masterlb notices by itself, and the Service keeps its address and never lacks a path.
async fn the_provider_goes(scene: &mut Scene, web: &Value) {
    let as_made = web.clone();
    let path = scene.record(move |state| judge::served_by(state, &as_made).map(drop));
    scene.provider.stop();
    let is_ours = |service: &Value| service["metadata"]["finalizers"] == json!([FINALIZER]);
    scene.until("web", "is adopted", is_ours).await;
    scene.until_masterlb_rests().await;
    scene.assert_served_by("web", scene.layout.machines()).await;
    assert_eq!(scene.service("web").await["status"], web["status"]);
    assert_eq!(path.so_far(), [Ok(())]);
    scene
        .report("reconcile --dry-run --mode owner")
        .await
        .exits(0);
}
