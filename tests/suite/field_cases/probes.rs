//! Health probes that an ingress controller would fail.

use masterlb::mock::stock;
use masterlb::model::Code;
use serde_json::{Value, json};

use crate::serving::kit::*;
use crate::support::world::{World, service};

fn ingress() -> Value {
    let ports = json!([
        { "name": "http", "port": 80, "appProtocol": "http" },
        { "name": "https", "port": 443, "appProtocol": "https" },
    ]);
    with_spec(service("ingress", &[]), "ports", ports)
}

/// What the probes of ports 80 and 443 ask for.
fn probes(world: &World) -> [String; 2] {
    [80, 443].map(|port| {
        let probe = delivery(world, "ingress", port).probe.unwrap();
        probe.protocol + &probe.path.unwrap_or_default()
    })
}

/// <https://github.com/Azure/AKS/issues/3210>
#[tokio::test]
async fn fc14_app_protocol_makes_an_http_probe_only_with_a_path() {
    let world = serving(ingress()).await;
    assert_eq!(probes(&world), ["Tcp", "Tcp"]);
    let path = "azure-load-balancer-health-probe-request-path";
    serve(&world, annotated(ingress(), path, "/healthz")).await;
    assert_eq!(probes(&world), ["Http/healthz", "Https/healthz"]);
}

/// <https://github.com/Azure/AKS/issues/3210>
#[tokio::test]
async fn fc14_an_existing_probe_of_the_root_path_is_suspect_and_replaced() {
    let world = World::named("shared-lb").await;
    world.apply(ingress());
    world.edit("ingress", |ingress| {
        stock::serve(&world.mock, ingress).unwrap()
    });
    let ask_for_root = |lb: &mut Value| {
        let probe = &mut array(lb, "probes")[1]["properties"];
        probe["protocol"] = json!("Http");
        probe["requestPath"] = json!("/");
    };
    world
        .mock
        .edit(&api_load_balancer(&world), ask_for_root)
        .unwrap();
    assert_eq!(probes(&world), ["Http/", "Tcp"]);
    assert_says(
        &world.audit().await,
        Code::SuspectProbe,
        "ingress",
        &["port 80", "request-path"],
    );
    world.converge().await;
    assert_eq!(probes(&world), ["Tcp", "Tcp"]);
}
