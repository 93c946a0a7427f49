//! Which load balancer a Service goes on.

use masterlb::mock::{LOCATION, Layout};
use masterlb::model::Code;
use serde_json::{Value, json};

use super::kit::*;
use crate::support::world::{World, internal, service};

const WORKERS: [&str; 2] = ["k8s-agentpool1-12345678-0", "k8s-agentpool1-12345678-1"];

fn on(mut service: Value, load_balancer: &str) -> Value {
    service["metadata"]["annotations"]["masterlb.io/load-balancer"] = json!(load_balancer);
    service
}

fn load_balancers(world: &World) -> Vec<String> {
    let all = world.mock.state().list("loadBalancers");
    all.iter().map(name_of).collect()
}

/// Masters behind the API's load balancers, and workers behind `demo`.
async fn two_public_load_balancers() -> World {
    world_of(Layout::named("aks-engine").unwrap().with_workers(2)).await
}

#[tokio::test]
async fn services_go_where_the_masters_are_or_else_on_the_stock_providers_name() {
    let world = serving(service("web", &[80])).await;
    assert_eq!(load_balancers(&world), ["demo-public-lb"]);
    serve(&world, internal(service("db", &[5432]))).await;
    assert_eq!(load_balancers(&world), ["demo-internal", "demo-public-lb"]);
}

#[tokio::test]
async fn the_flag_chooses_a_load_balancer_in_any_group_which_is_never_deleted() {
    let mut world = World::named("no-lb").await;
    let in_network_group = |collection, name| {
        let id = world.layout.id(collection, name);
        id.replace(Layout::RESOURCE_GROUP, "network-rg")
    };
    let id = in_network_group("loadBalancers", "lb-prod-weu");
    let ip = in_network_group("publicIPAddresses", "ip-prod-weu");
    make_public_ip(&world, &ip);
    let frontend = json!({ "name": "theirs", "properties": { "publicIPAddress": { "id": ip } } });
    let properties = json!({ "frontendIPConfigurations": [frontend] });
    let body =
        json!({ "location": LOCATION, "sku": { "name": "Standard" }, "properties": properties });
    world.mock.put(&id, body).unwrap();
    world.settings.load_balancers = vec![id.parse().unwrap()];
    let before = world.azure();

    serve(&world, service("web", &[80])).await;
    assert_eq!(load_balancers(&world), ["lb-prod-weu"]);
    world.delete("web");
    world.converge().await;
    assert_eq!(world.azure(), before);
}

#[tokio::test]
async fn a_mistyped_flag_is_an_error_and_makes_no_load_balancer() {
    let mut world = World::named("no-lb").await;
    let id = world.layout.id("loadBalancers", "typo");
    world.settings.load_balancers = vec![id.parse().unwrap()];
    world.apply(service("web", &[80]));
    let report = reconcile_without_writes(&world, 1).await;
    assert_says(
        &report,
        Code::InvalidSettings,
        "Cluster",
        &["--load-balancer", &id],
    );
}

#[tokio::test]
async fn the_annotation_moves_a_service_to_another_load_balancer_with_its_address() {
    let world = two_public_load_balancers().await;
    let masters = world.layout.masters().into_iter().map(|master| master.name);
    let masters: Vec<String> = masters.collect();
    world.apply(service("web", &[80]));
    world.converge().await;
    assert_eq!(world.served_by("web").unwrap(), masters);
    let address = world.address("web");

    // Without the annotation it stays where it is, since nodes can serve it there.
    for web in [on(service("web", &[80]), "demo"), service("web", &[80])] {
        world.apply(web);
        world.converge().await;
        assert_eq!(world.served_by("web").unwrap(), WORKERS);
        assert_eq!(world.address("web"), address);
    }

    for worker in WORKERS {
        world.cluster.delete_node(worker);
    }
    world.converge().await;
    assert_eq!(world.served_by("web").unwrap(), masters);
    assert_eq!(world.address("web"), address);
}

#[tokio::test]
async fn the_annotation_overrides_the_flag() {
    let mut world = two_public_load_balancers().await;
    world.settings.load_balancers = vec![api_load_balancer(&world).parse().unwrap()];
    world.apply(on(service("web", &[80]), "demo"));
    world.converge().await;
    assert_eq!(world.served_by("web").unwrap(), WORKERS);
}

#[tokio::test]
async fn the_annotation_must_name_one_of_the_clusters_load_balancers_of_the_right_kind() {
    let world = World::named("kubeadm").await;
    world.apply(on(service("lost", &[80]), "elsewhere"));
    world.apply(on(internal(service("db", &[5432])), "demo-public-lb"));
    let report = reconcile_without_writes(&world, 4).await;
    assert_says(
        &report,
        Code::InvalidService,
        "lost",
        &["elsewhere", "demo-public-lb"],
    );
    assert_says(
        &report,
        Code::InvalidService,
        "db",
        &["is internal", "is public"],
    );
}

#[tokio::test]
async fn a_service_goes_where_the_address_that_it_shares_is() {
    let world = two_public_load_balancers().await;
    let address = make_public_ip(&world, &world.layout.id("publicIPAddresses", "shared"));
    world.apply(on(at(service("web", &[80]), &address), "demo"));
    world.converge().await;
    world.apply(at(service("mail", &[25]), &address));
    world.converge().await;
    assert_eq!(world.address("mail"), Some(address));
    assert_eq!(world.served_by("mail").unwrap(), WORKERS);
}

#[tokio::test]
async fn a_service_that_asks_for_another_address_goes_to_the_masters_unless_its_pods_keep_it() {
    for (policy, moves) in [("Cluster", true), ("Local", false)] {
        let world = two_public_load_balancers().await;
        let address = make_public_ip(&world, &world.layout.id("publicIPAddresses", "other"));
        let web = with_spec(
            service("web", &[80]),
            "externalTrafficPolicy",
            json!(policy),
        );
        for web in [on(web.clone(), "demo"), at(web, &address)] {
            world.apply(web);
            let pod = json!({"ip": "10.244.0.7", "nodeName": WORKERS[0]});
            world.cluster.put(json!({"kind": "Endpoints", "metadata": {"name": "web"}, "subsets": [{"addresses": [pod]}]}));
            world.converge().await;
        }
        assert_eq!(world.address("web"), Some(address));
        assert_eq!(
            world.served_by("web").unwrap() != WORKERS,
            moves,
            "{policy}"
        );
    }
}
