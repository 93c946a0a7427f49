//! When an address is published, and that it then stays.

use masterlb::mock::{Effect, Fault, LOCATION, Layout};
use masterlb::model::Code;
use serde_json::{Value, json};

use super::story;
use super::{isolation, watch};
use crate::serving::kit::{api_load_balancer, array};
use crate::support::world::{World, assert_status, finding, internal, service};

#[tokio::test]
async fn promise_07_an_address_is_published_only_when_its_path_is_complete() {
    for name in ["nic-security-groups", "no-lb"] {
        let world = World::named(name).await;
        watch::status(&world);
        story::tell(&world).await;
    }
}

#[tokio::test]
async fn promise_07_no_address_is_published_while_a_part_of_the_path_is_missing() {
    for part in [
        "loadBalancers",
        "networkSecurityGroups",
        "networkInterfaces",
    ] {
        for effect in [Effect::bad_request(), Effect::fail_operation()] {
            let world = World::named("kubeadm").await;
            world.mock.inject(Fault::on("PUT", part, effect).forever());
            world.apply(service("web", &[80]));
            let report = world.reconcile().await;
            assert!(world.mock.calls().iter().any(|call| call.faulted), "{part}");
            assert_eq!(world.address("web"), None, "{part}");
            assert_ne!(report.verdict().exit_status(), 0, "{part}");
        }
    }
}

#[tokio::test]
async fn promise_07_no_address_is_published_behind_the_operators_deny_rule() {
    let world = World::named("kubeadm").await;
    let deny = |group: &mut Value| array(group, "securityRules").push(story::deny_rule(443, 100));
    (world.mock.edit(&world.layout.security_group_id(), deny)).unwrap();
    world.apply(service("web", &[80, 443]));
    let report = world.reconcile().await;
    assert_eq!(world.address("web"), None);
    finding(&report, Code::BlockedBySecurityGroup, "web");
}

#[tokio::test]
async fn promise_07_no_address_is_published_while_its_path_is_still_being_written() {
    for part in [
        "loadBalancers",
        "networkSecurityGroups",
        "networkInterfaces",
    ] {
        let world = World::named("kubeadm").await;
        let hold = Fault::on("PUT", part, Effect::hold_operation());
        world.mock.inject(hold.forever());
        world.apply(service("web", &[80]));
        isolation::while_running(&world, async {
            isolation::until(|| world.mock.calls().iter().any(|call| call.faulted)).await;
            let_rounds_pass(&world).await;
        })
        .await;
        assert_eq!(world.address("web"), None, "{part}");
    }
}

#[tokio::test]
async fn promise_13_a_dropped_rule_does_not_return_while_the_nsg_is_still_being_narrowed() {
    let world = story::serving(Layout::default(), [service("web", &[80])]).await;
    let lb = api_load_balancer(&world);
    let has_rule = || {
        let rules =
            world.mock.state().get(&lb).unwrap()["properties"]["loadBalancingRules"].to_string();
        rules.contains("-TCP-80")
    };
    let drop_rule = |lb: &mut Value| _ = array(lb, "loadBalancingRules").pop();
    world.mock.edit(&lb, drop_rule).unwrap();
    world.edit("web", |web| {
        web["spec"]["loadBalancerSourceRanges"] = json!(["198.51.100.0/24"])
    });
    let hold = Fault::on("PUT", "networkSecurityGroups", Effect::hold_operation());
    world.mock.inject(hold);
    isolation::while_running(&world, async {
        isolation::until(|| world.mock.calls().iter().any(|call| call.faulted)).await;
        let_rounds_pass(&world).await;
        assert!(!has_rule());
        world.mock.finish_operations();
        isolation::until(has_rule).await;
    })
    .await;
}

/// Each further Service that is claimed shows that another round has been planned.
async fn let_rounds_pass(world: &World) {
    for (name, port) in [("a", 81), ("b", 82), ("c", 83), ("d", 84), ("e", 85)] {
        world.apply(service(name, &[port]));
        let is_claimed = || world.service(name).unwrap()["metadata"]["finalizers"].is_array();
        isolation::until(is_claimed).await;
    }
}

#[tokio::test]
async fn promise_07_status_is_withdrawn_before_the_address_is_released() {
    let services = [service("web", &[80]), internal(service("inside", &[81]))];
    let world = story::serving(Layout::default(), services).await;
    let before = world.azure();
    watch::status(&world);
    ["web", "inside"].iter().for_each(|it| world.delete(it));
    world.cluster.fail_writes(true);
    assert_status(&world.reconcile().await, 1);
    assert_eq!(world.azure(), before);

    world.cluster.fail_writes(false);
    world.converge().await;
    assert!(world.cluster.services().is_empty());
}

/// Somebody takes the Service's frontend, rules and probes off the load balancer.
fn wipe(world: &World, lb: &str, name: &str) {
    let prefix = story::prefix(world, name);
    let remove = |lb: &mut Value| {
        for kind in ["frontendIPConfigurations", "loadBalancingRules", "probes"] {
            array(lb, kind).retain(|it| !it["name"].as_str().unwrap().starts_with(&prefix));
        }
    };
    world.mock.edit(lb, remove).unwrap();
    assert!(world.served_by(name).is_err());
}

#[tokio::test]
async fn promise_07_status_survives_drift() {
    let world = story::serving_web().await;
    let address = world.address("web");
    wipe(&world, &world.layout.api_load_balancer_id().unwrap(), "web");
    (world.mock).inject(Fault::on("PUT", "loadBalancers", Effect::bad_request()).forever());
    assert_status(&world.reconcile().await, 4);
    assert_eq!(world.address("web"), address);
}

#[tokio::test]
async fn promise_08_a_service_keeps_its_address() {
    let edits: [story::Edit; 4] = [
        |spec| spec["ports"] = json!([{ "port": 6443 }, { "port": 53, "protocol": "UDP" }]),
        |spec| spec["externalTrafficPolicy"] = json!("Local"),
        |spec| spec["sessionAffinity"] = json!("ClientIP"),
        |spec| spec["loadBalancerSourceRanges"] = json!(["192.0.2.0/24", "10.0.0.0/8"]),
    ];
    let services = [service("web", &[80]), internal(service("inside", &[81]))];
    let world = story::serving(Layout::default(), services).await;
    let statuses_written = world.cluster.writes().len();
    for edit in edits {
        for name in ["web", "inside"] {
            world.edit(name, |it| edit(&mut it["spec"]));
        }
        world.converge().await;
        ["web", "inside"]
            .iter()
            .for_each(|it| world.assert_served(it));
    }
    wipe(&world, &world.layout.api_load_balancer_id().unwrap(), "web");
    world.converge().await;
    world.assert_served("web");
    assert_eq!(world.cluster.writes()[statuses_written..], []);
}

#[tokio::test]
async fn promise_08_an_adopted_service_keeps_its_address() {
    // In place on the first layout; on the second it must move to the masters' load balancer.
    for name in ["shared-lb", "kubeadm"] {
        let world = World::named(name).await;
        story::inherit_web(&world);
        let address = world.address("web");
        watch::status(&world);
        world.converge().await;
        world.assert_served("web");
        assert_eq!(world.address("web"), address, "{name}");
    }
}

#[tokio::test]
async fn promise_08_the_owner_can_ask_for_another_address() {
    let services = [service("web", &[80]), internal(service("inside", &[81]))];
    let world = story::serving(Layout::default(), services).await;
    let reserved = story::reserve_public_ip(&world);
    watch::status(&world);
    for (name, address) in [("web", reserved.as_str()), ("inside", "10.240.0.99")] {
        world.edit(name, |it| it["spec"]["loadBalancerIP"] = json!(address));
        world.converge().await;
        world.assert_served(name);
        assert_eq!(world.address(name).as_deref(), Some(address));
    }
}

/// Not the address that Azure would hand out next.
const LOST: &str = "10.240.0.77";

async fn with_lost_internal_frontend() -> World {
    let mut inside = internal(service("inside", &[80]));
    inside["spec"]["loadBalancerIP"] = json!(LOST);
    let layout = Layout::default().with_internal_api_load_balancer(true);
    let world = story::serving(layout, [inside]).await;
    world.edit("inside", |it| it["spec"]["loadBalancerIP"] = Value::Null);
    wipe(
        &world,
        &world.layout.internal_api_load_balancer_id().unwrap(),
        "inside",
    );
    world
}

#[tokio::test]
async fn promise_08_a_lost_internal_frontend_comes_back_at_its_address() {
    let world = with_lost_internal_frontend().await;
    world.converge().await;
    world.assert_served("inside");
    assert_eq!(world.address("inside").as_deref(), Some(LOST));
}

#[tokio::test]
async fn promise_08_a_person_decides_if_the_lost_address_is_taken() {
    // masterlb sees a NIC in the cluster's group; of one elsewhere it learns only from Azure.
    for (group, code) in [
        (Layout::RESOURCE_GROUP, Code::AddressLost),
        ("other", Code::AzureRejected),
    ] {
        let world = with_lost_internal_frontend().await;
        let id = world.layout.id("networkInterfaces", "squatter");
        let configuration = json!({ "name": "ipconfig1", "properties": {
            "subnet": { "id": world.layout.subnet_id() },
            "privateIPAllocationMethod": "Static",
            "privateIPAddress": LOST,
        } });
        let nic =
            json!({ "location": LOCATION, "properties": { "ipConfigurations": [configuration] } });
        (world
            .mock
            .put(&id.replace(Layout::RESOURCE_GROUP, group), nic))
        .unwrap();

        let report = world.reconcile().await;
        assert_status(&report, 4);
        finding(&report, code, "inside");
        assert_eq!(world.address("inside").as_deref(), Some(LOST));

        world.edit("inside", |it| {
            it["spec"]["loadBalancerIP"] = json!("10.240.0.78")
        });
        world.converge().await;
        world.assert_served("inside");
    }
}
