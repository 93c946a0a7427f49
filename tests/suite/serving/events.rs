//! What `kubectl describe service` shows.

use serde_json::json;

use super::kit::*;
use crate::support::world::{World, service};

#[tokio::test]
async fn a_services_life_reads_ensuring_ensured_and_deleted() {
    let world = serving(service("web", &[80])).await;
    let address = serve(&world, service("web", &[80, 8080])).await;
    world.delete("web");
    world.converge().await;
    let life = [
        "EnsuringLoadBalancer",
        "EnsuredLoadBalancer",
        "EnsuredLoadBalancer",
        "DeletedLoadBalancer",
    ];
    assert_eq!(reasons(&world, "web"), life);
    let events = events(&world, "web");
    assert!(events.iter().all(|event| !event.warning));
    for part in [address.as_str(), "demo-public-lb"]
        .into_iter()
        .chain(MASTERS)
    {
        assert!(events[1].message.contains(part), "{:?}", events[1]);
    }
}

#[tokio::test]
async fn a_mistake_is_told_once_and_again_if_it_comes_back() {
    let world = World::named("kubeadm").await;
    let mut reconciler = world.start();
    let mistaken = annotated(service("web", &[80]), "azure-pls-create", "true");
    for web in [&mistaken, &mistaken, &service("web", &[80]), &mistaken] {
        world.apply(web.clone());
        reconciler.converge().await;
    }
    let told = [
        "InvalidService",
        "EnsuringLoadBalancer",
        "EnsuredLoadBalancer",
        "InvalidService",
    ];
    assert_eq!(reasons(&world, "web"), told);
}

#[tokio::test]
async fn a_restart_on_a_converged_cluster_repeats_no_warning_or_note() {
    let world = World::named("kubeadm").await;
    world.apply(service("gateway", &[6443]));
    let no_pods = json!({ "kind": "Endpoints", "metadata": { "name": "gateway" } });
    world.cluster.put(no_pods);
    world.converge().await;
    let told = reasons(&world, "gateway");
    for reason in ["ApiPortConflict", "NoEndpoints"] {
        assert_eq!(
            told.iter().filter(|told| *told == reason).count(),
            1,
            "{reason} in {told:?}"
        );
    }

    let mut restarted = world.start();
    restarted.converge().await;
    restarted.converge().await;
    assert_eq!(reasons(&world, "gateway"), told);
}
