//! Which nodes get a Service's traffic.

use masterlb::mock::{ApiLoadBalancer, Layout, Sku};
use masterlb::model::{Code, Mode};
use serde_json::json;

use super::kit::*;
use crate::support::world::{World, assert_status, service};

const STOCK_EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[tokio::test]
async fn in_companion_mode_workers_join_only_the_stock_providers_load_balancer() {
    for (mode, api, nodes) in [
        (Mode::Owner, ApiLoadBalancer::Separate, 5),
        (Mode::Owner, ApiLoadBalancer::Shared, 5),
        (Mode::Companion, ApiLoadBalancer::Separate, 3),
        (Mode::Companion, ApiLoadBalancer::Shared, 5),
    ] {
        let layout = Layout::default().with_workers(2);
        let mut world = world_of(layout.with_api_load_balancer(api)).await;
        world.settings.mode = mode;
        world.apply(of_our_class(service("web", &[80])));
        world.converge().await;
        let machines = world.layout.machines().into_iter().take(nodes);
        let expected = machines.map(|machine| machine.name).collect();
        assert_eq!(world.served_by("web"), Ok(expected), "{mode:?} {api:?}");
    }
}

#[tokio::test]
async fn a_basic_load_balancer_leaves_out_the_workers_of_another_availability_set() {
    let world = world_of(Layout::default().with_sku(Sku::Basic).with_workers(1)).await;
    world.apply(service("web", &[80]));
    let report = world.converge().await;
    assert_eq!(world.served_by("web").unwrap(), MASTERS);
    assert_says(
        &report,
        Code::NodeCannotJoin,
        "demo-worker-0",
        &["availability set", "Standard"],
    );
}

#[tokio::test]
async fn the_stock_exclusion_label_takes_out_workers_and_ours_takes_out_any_node() {
    let world = world_of(Layout::default().with_workers(2)).await;
    serve(&world, service("web", &[80])).await;
    label(&world, "demo-master-0", STOCK_EXCLUDE, "true");
    label(&world, "demo-worker-0", STOCK_EXCLUDE, "");
    label(&world, "demo-master-1", "masterlb.io/exclude", "true");
    label(&world, "demo-worker-1", "masterlb.io/exclude", "true");
    converge_without_gap(&world, &api_address(&world), &[6443]).await;
    assert_eq!(world.served_by("web").unwrap(), [MASTERS[0], MASTERS[2]]);

    for node in world.layout.nodes() {
        world.cluster.put(node);
    }
    world.converge().await;
    world.assert_served("web");
}

#[tokio::test]
async fn a_node_with_no_vm_is_named_and_holds_up_nobody() {
    let world = World::named("kubeadm").await;
    let vm = world.layout.masters()[0]
        .vm_id
        .replace("demo-master-0", "gone");
    let strays = [
        ("gone", json!(format!("azure://{vm}")), "gone"),
        ("bare", json!(null), "providerID"),
        ("abroad", json!("aws:///eu-west-1a/i-0abc"), "aws://"),
    ];
    for (name, id, _) in &strays {
        let node =
            json!({ "kind": "Node", "metadata": { "name": name }, "spec": { "providerID": id } });
        world.cluster.put(node);
    }
    serve(&world, service("web", &[80])).await;
    let report = world.audit().await;
    for (name, _, cause) in strays {
        assert_says(&report, Code::NodeCannotJoin, name, &[cause]);
    }
}

#[tokio::test]
async fn a_deleted_node_leaves_our_pool_but_not_the_apis_and_joins_again_when_it_is_back() {
    let world = serving(service("web", &[80])).await;
    world.cluster.delete_node(MASTERS[2]);
    converge_without_gap(&world, &api_address(&world), &[6443]).await;
    assert_eq!(world.served_by("web").unwrap(), MASTERS[..2]);

    world.cluster.put(world.layout.nodes().remove(2));
    world.converge().await;
    world.assert_served("web");
}

#[tokio::test]
async fn a_local_service_whose_only_pod_is_on_an_excluded_node_needs_a_person() {
    let web = with_spec(
        service("web", &[80]),
        "externalTrafficPolicy",
        json!("Local"),
    );
    let world = serving(web).await;
    label(&world, MASTERS[0], "masterlb.io/exclude", "true");
    let report = world.reconcile().await;
    assert_status(&report, 4);
    assert_says(&report, Code::NodeCannotJoin, "web", &["Local", MASTERS[0]]);
}
