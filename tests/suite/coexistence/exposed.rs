//! NodePort Services annotated `masterlb.io/expose`, which the stock provider ignores.

use masterlb::mock::Layout;
use masterlb::model::Mode;
use serde_json::{Value, json};

use super::*;
use crate::serving::kit::{connect, exposed, reconcile_without_writes};
use crate::support::world::service;

fn annotated_address(world: &World, name: &str) -> Option<String> {
    world.service(name)?["metadata"]["annotations"]["masterlb.io/address"]
        .as_str()
        .map(str::to_owned)
}

#[track_caller]
fn assert_reaches_node_ports(world: &World, name: &str) -> String {
    let address = annotated_address(world, name).unwrap();
    for port in world.service(name).unwrap()["spec"]["ports"]
        .as_array()
        .unwrap()
    {
        let deliveries = connect(world, &address, port["port"].as_u64().unwrap() as u16).unwrap();
        assert_eq!(deliveries.len(), 3);
        let is_at_node_port = |at: u16| port["nodePort"] == at;
        assert!(deliveries.iter().all(|to| !to.floating
            && is_at_node_port(to.port)
            && is_at_node_port(to.probe.as_ref().unwrap().port)));
    }
    assert_eq!(world.address(name), None);
    address
}

#[tokio::test]
async fn an_exposed_service_is_served_in_either_mode_until_the_annotation_goes() {
    for (mode, policy) in [(Mode::Companion, "Cluster"), (Mode::Owner, "Local")] {
        let mut world = companion_on(Layout::named("aks-engine").unwrap()).await;
        world.settings.mode = mode;
        let before = world.azure();
        let mut ingress = exposed(service("ingress", &[80, 443]));
        ingress["spec"]["externalTrafficPolicy"] = json!(policy);
        world.apply(ingress);
        world.converge().await;
        assert_reaches_node_ports(&world, "ingress");
        reconcile_without_writes(&world, 0).await;

        world.edit("ingress", |ingress| {
            ingress["metadata"]["annotations"]["masterlb.io/expose"] = json!("false")
        });
        world.converge().await;
        assert_eq!(
            (
                annotated_address(&world, "ingress"),
                finalizers(&world, "ingress")
            ),
            (None, Value::Null)
        );
        assert_eq!(world.azure(), before);
    }
}

#[tokio::test]
async fn the_address_survives_a_change_to_load_balancer_and_back() {
    let world = World::named("kubeadm").await;
    world.apply(exposed(service("web", &[80])));
    world.converge().await;
    let address = assert_reaches_node_ports(&world, "web");

    world.edit("web", |web| web["spec"]["type"] = json!("LoadBalancer"));
    world.converge().await;
    world.assert_served("web");
    assert_eq!(
        (world.address("web"), annotated_address(&world, "web")),
        (Some(address.clone()), None)
    );

    world.edit("web", |web| web["spec"]["type"] = json!("NodePort"));
    world.converge().await;
    assert_eq!(assert_reaches_node_ports(&world, "web"), address);
}

#[tokio::test]
async fn an_address_that_an_author_writes_into_the_annotation_gains_nothing() {
    let world = World::named("kubeadm").await;
    world.apply(service("victim", &[80]));
    world.apply(exposed(service("web", &[80])));
    world.converge().await;
    let (own, other) = (
        assert_reaches_node_ports(&world, "web"),
        world.address("victim"),
    );

    world.edit("web", |web| {
        web["metadata"]["annotations"]["masterlb.io/address"] = json!(other)
    });
    world.delete("victim");
    world.converge().await;
    assert_eq!(
        (
            assert_reaches_node_ports(&world, "web"),
            world.service("victim")
        ),
        (own, None)
    );
}
