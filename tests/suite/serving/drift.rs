//! Somebody else changes what masterlb made: the audit sees it, and a pass puts it back.

use masterlb::model::Code;
use serde_json::{Value, json};

use super::kit::*;
use crate::support::world::{World, assert_status, internal, service};

fn is_ours(entry: &Value) -> bool {
    let name = name_of(entry);
    name.starts_with("masterlb-")
        || name
            .split('-')
            .next()
            .is_some_and(|first| first.len() == 32)
}

fn strip(world: &World, id: &str, arrays: &[&str]) {
    let strip = |resource: &mut Value| {
        for name in arrays {
            array(resource, name).retain(|entry| !is_ours(entry));
        }
    };
    world.mock.edit(id, strip).unwrap();
}

fn leave_our_pools(world: &World) {
    for master in world.layout.masters() {
        let leave = |nic: &mut Value| {
            let pools = array(
                &mut array(nic, "ipConfigurations")[0],
                "loadBalancerBackendAddressPools",
            );
            pools.retain(|pool| pool["id"].as_str() == world.layout.api_pool_id().as_deref());
        };
        world.mock.edit(&master.nic_id, leave).unwrap();
    }
}

async fn assert_repaired(world: &World, address: &str) {
    assert_status(&world.audit().await, 3);
    world.converge().await;
    world.assert_served("web");
    assert_eq!(world.address("web").unwrap(), address);
}

#[tokio::test]
async fn a_changed_property_is_put_back() {
    let world = serving(service("web", &[80])).await;
    let (lb, group) = (api_load_balancer(&world), world.layout.security_group_id());
    let (address, before) = (world.address("web").unwrap(), world.azure());
    for (id, name, property, value) in [
        (&lb, "loadBalancingRules", "backendPort", json!(81)),
        (&lb, "loadBalancingRules", "enableFloatingIP", json!(false)),
        (
            &lb,
            "loadBalancingRules",
            "loadDistribution",
            json!("SourceIP"),
        ),
        (&lb, "probes", "port", json!(9)),
        (&group, "securityRules", "access", json!("Deny")),
        (&group, "securityRules", "protocol", json!("Udp")),
        (&group, "securityRules", "direction", json!("Outbound")),
    ] {
        println!("changing {property}");
        let change = |resource: &mut Value| {
            let ours = array(resource, name)
                .iter_mut()
                .find(|entry| is_ours(entry));
            ours.unwrap()["properties"][property] = value;
        };
        world.mock.edit(id, change).unwrap();
        assert_repaired(&world, &address).await;
        assert_eq!(world.azure(), before);
    }
}

#[tokio::test]
async fn whatever_is_removed_comes_back_at_the_same_address() {
    let world = serving(service("web", &[80])).await;
    let (address, lb) = (world.address("web").unwrap(), api_load_balancer(&world));
    let arrays = [
        "loadBalancingRules",
        "probes",
        "frontendIPConfigurations",
        "backendAddressPools",
    ];
    for count in 1..=3 {
        strip(&world, &lb, &arrays[..count]);
        assert_repaired(&world, &address).await;
    }
    leave_our_pools(&world);
    strip(&world, &lb, &arrays);
    assert_repaired(&world, &address).await;

    strip(
        &world,
        &world.layout.security_group_id(),
        &["securityRules"],
    );
    assert_repaired(&world, &address).await;

    world.mock.mark_failed(&lb).unwrap();
    assert_repaired(&world, &address).await;

    world.edit("web", |web| web["status"] = json!({ "loadBalancer": {} }));
    assert_repaired(&world, &address).await;

    world.edit("web", |web| web["metadata"]["finalizers"] = json!([]));
    assert_repaired(&world, &address).await;
    assert!(is_claimed(&world, "web"));
}

#[tokio::test]
async fn a_deleted_internal_load_balancer_comes_back_with_the_address_in_the_status() {
    // The first address is free again by then, so that Azure's own choice would differ.
    let world = serving(internal(service("first", &[80]))).await;
    let address = serve(&world, internal(service("web", &[80]))).await;
    world.delete("first");
    world.converge().await;
    leave_our_pools(&world);
    let lb = world.layout.id("loadBalancers", "demo-internal");
    world.mock.delete(&lb).unwrap();
    assert_repaired(&world, &address).await;
}

#[tokio::test]
async fn a_lost_internal_address_that_somebody_took_is_left_to_a_person() {
    let world = World::named("aks-engine").await;
    let address = serve(&world, internal(service("web", &[80]))).await;
    let lb = world.layout.internal_api_load_balancer_id().unwrap();
    strip(
        &world,
        &lb,
        &["loadBalancingRules", "probes", "frontendIPConfigurations"],
    );
    let take = |nic: &mut Value| {
        let secondary = &mut array(nic, "ipConfigurations")[1]["properties"];
        secondary["privateIPAllocationMethod"] = json!("Static");
        secondary["privateIPAddress"] = json!(address);
    };
    world
        .mock
        .edit(&world.layout.masters()[0].nic_id, take)
        .unwrap();
    let report = world.reconcile().await;
    assert_status(&report, 4);
    assert_says(
        &report,
        Code::AddressLost,
        "web",
        &[&address, "loadBalancerIP"],
    );
    assert_eq!(world.address("web"), Some(address));
}
