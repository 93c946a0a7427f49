//! Where taking a Service over, or moving it, could cost it its nodes or its address.

use masterlb::mock::{Effect, Fault, Layout};
use masterlb::model::Code;
use serde_json::json;

use super::*;
use crate::serving::kit::{
    api_load_balancer, array, assert_says, label, reconcile_without_writes, serve, with_spec,
};
use crate::support::trace::{Protocol, egress};
use crate::support::world::{finding, internal, service};

/// Masters in the API's load balancer, and `web` served by a worker in the stock provider's.
async fn served_by_a_worker(layout: Layout, web: Value) -> World {
    let world = world_of(layout.with_workers(1)).await;
    serve_as_stock(&world, web);
    set_membership(
        &world,
        &world.layout.workers(),
        &stock_pool(&world, "demo"),
        true,
    );
    world
}

#[tokio::test]
async fn a_service_that_a_vm_with_no_node_serves_is_left_where_it_is() {
    let world = served_by_a_worker(Layout::default(), service("web", &[80])).await;
    world.cluster.delete_node("demo-worker-0");
    assert_says(
        &reconcile_without_writes(&world, 4).await,
        Code::NodeCannotJoin,
        "web",
        &["not Nodes"],
    );
}

#[tokio::test]
async fn a_service_is_not_moved_because_its_node_could_not_be_read() {
    let world = served_by_a_worker(
        Layout::default().with_egress(Egress::NatGateway),
        service("web", &[80]),
    )
    .await;
    world.converge().await;
    let vm = world.layout.workers()[0]
        .vm_id
        .replace("/demo-rg/", "/workers-rg/");
    world.cluster.edit_node("demo-worker-0", |node| {
        node["spec"]["providerID"] = json!(format!("azure://{vm}"))
    });
    world
        .mock
        .inject(Fault::on("GET", "/workers-rg/", Effect::forbidden()).forever());
    finding(
        &reconcile_without_writes(&world, 1).await,
        Code::IncompleteRead,
        "web",
    );
}

#[tokio::test]
async fn a_local_service_keeps_its_pool_until_the_node_with_its_pod_has_joined_ours() {
    let local = with_spec(
        service("web", &[80]),
        "externalTrafficPolicy",
        json!("Local"),
    );
    let world = served_by_a_worker(unbalanced(), local).await;
    let pods = json!([{ "addresses": [{ "ip": "10.244.0.7", "nodeName": "demo-worker-0" }] }]);
    world
        .cluster
        .put(json!({ "kind": "Endpoints", "metadata": { "name": "web" }, "subsets": pods }));
    world.mock.inject(Fault::on(
        "PUT",
        &world.layout.workers()[0].nic_id,
        Effect::bad_request(),
    ));
    assert_says(
        &world.reconcile().await,
        Code::NodeCannotJoin,
        "web",
        &["stays in its backend pool"],
    );
    assert_eq!(
        crate::serving::kit::delivery(&world, "web", 80).vm,
        "demo-worker-0"
    );
    world.converge().await;
    world.assert_served("web");
}

#[tokio::test]
async fn a_service_whose_snat_is_a_nodes_only_egress_holds_up_no_other() {
    let world = served_by_a_worker(
        Layout::named("shared-lb")
            .unwrap()
            .with_outbound_rule(false),
        service("web", &[80]),
    )
    .await;
    // The worker is alone in a pool of web's, whose rule is its only egress.
    let lb = api_load_balancer(&world);
    let pool = format!("{lb}/backendAddressPools/workers");
    let repoint = |lb: &mut Value| {
        array(lb, "backendAddressPools").push(json!({ "name": "workers" }));
        let rule = &mut array(lb, "loadBalancingRules").last_mut().unwrap()["properties"];
        (rule["backendAddressPool"], rule["backendAddressPools"]) =
            (json!({ "id": pool }), json!([{ "id": pool }]));
    };
    world.mock.edit(&lb, repoint).unwrap();
    set_membership(
        &world,
        &world.layout.workers(),
        &stock_pool(&world, "demo"),
        false,
    );
    set_membership(&world, &world.layout.workers(), &pool, true);
    label(&world, "demo-worker-0", "masterlb.io/exclude", "true");
    let rejection = Fault::on("PUT", "-outbound-", Effect::bad_request());
    world.mock.inject(rejection.forever());
    world
        .mock
        .after_write(|state| assert!(egress(state, "demo-worker-0", Protocol::Tcp).is_some()));
    world.reconcile().await;

    world.apply(service("new", &[81]));
    assert_says(
        &world.reconcile().await,
        Code::EgressAddressMoves,
        "web",
        &["only egress"],
    );
    assert_eq!(world.served_by("new").unwrap().len(), 3);

    world.mock.clear_faults();
    world.converge().await;
    assert_eq!(world.served_by("web").unwrap().len(), 3);
}

#[tokio::test]
async fn an_address_is_not_given_away_while_its_holders_frontend_is_gone() {
    let world = World::named("kubeadm").await;
    serve(&world, service("older", &[80])).await;
    let address = serve(&world, service("web", &[80])).await;
    world.edit("older", |older| {
        older["spec"]["loadBalancerIP"] = json!(address)
    });
    let prefix = world.service("web").unwrap()["metadata"]["uid"]
        .as_str()
        .unwrap()[..8]
        .to_owned();
    let strip = |lb: &mut Value| {
        for name in ["loadBalancingRules", "frontendIPConfigurations"] {
            array(lb, name).retain(|entry| !entry["name"].as_str().unwrap().contains(&prefix));
        }
    };
    world.mock.edit(&api_load_balancer(&world), strip).unwrap();
    assert_says(
        &world.reconcile().await,
        Code::PortConflict,
        "older",
        &["default/web"],
    );
    world.assert_served("web");
    assert_eq!(world.address("web"), Some(address));
}

#[tokio::test]
async fn a_lost_address_comes_back_when_the_service_that_took_it_is_deleted() {
    let world = World::named("kubeadm").await;
    let address = serve(&world, internal(service("taker", &[81]))).await;
    serve(&world, internal(service("other", &[82]))).await;
    world.apply(internal(service("web", &[80])));
    world.edit("web", |web| {
        web["status"] = json!({ "loadBalancer": { "ingress": [{ "ip": address }] } })
    });
    finding(&world.reconcile().await, Code::AddressLost, "web");
    world.delete("taker");
    world.converge().await;
    world.assert_served("web");
    assert_eq!(world.address("web"), Some(address));
}

#[tokio::test]
async fn a_service_with_more_ports_than_a_nic_takes_holds_up_no_other() {
    let world = World::named("kubeadm").await;
    world.apply(service("greedy", &Vec::from_iter(1000..1300)));
    world.apply(service("web", &[80]));
    assert_says(
        &world.reconcile().await,
        Code::InvalidService,
        "greedy",
        &["300 for each NIC"],
    );
    world.assert_served("web");
}

#[tokio::test]
async fn no_command_deletes_an_orphaned_rule_that_is_a_nodes_only_egress() {
    for (egress, is_safe) in [(Egress::Default, false), (Egress::NatGateway, true)] {
        let layout = Layout::default().with_egress(egress);
        let world = served_by_a_worker(layout, service("web", &[80])).await;
        crate::promises::restores::vanish(&world, "web");
        let report = world.audit().await;
        let orphans = report
            .findings
            .iter()
            .filter(|it| it.code == Code::OrphanedResource);
        let commands = Vec::from_iter(orphans.map(|it| it.commands.len()));
        assert_eq!(commands, [usize::from(is_safe); 2], "{report:#?}");
    }
}

#[tokio::test]
async fn nor_do_commands_delete_two_orphaned_rules_that_each_give_that_egress() {
    let world = served_by_a_worker(Layout::default(), service("web", &[80])).await;
    serve_as_stock(&world, service("shop", &[81]));
    for name in ["web", "shop"] {
        crate::promises::restores::vanish(&world, name);
    }
    let findings = world.audit().await.findings;
    let orphans = (findings.iter()).filter(|it| it.code == Code::OrphanedResource);
    let commands = Vec::from_iter(orphans.map(|it| it.commands.len()));
    assert_eq!(commands, [0; 4], "{findings:#?}");
}
