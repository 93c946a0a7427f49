//! Protocols, traffic policies and the settings of a rule, as a packet meets them.

use masterlb::mock::{Layout, Sku};
use serde_json::{Value, json};

use super::kit::*;
use crate::support::trace::{self, Broken, CLIENT, Probe, Protocol};
use crate::support::world::{World, internal, service};

fn rule_property(world: &World, port: u16, property: &str) -> Value {
    let rules = entries(world, &api_load_balancer(world), "loadBalancingRules");
    let mut all = rules.iter().map(|rule| &rule["properties"]);
    all.find(|rule| rule["frontendPort"] == port).unwrap()[property].clone()
}

#[tokio::test]
async fn tcp_and_udp_are_served_on_either_sku_with_or_without_an_availability_set() {
    let ports = json!([
        { "name": "tcp", "port": 53 },
        { "name": "udp", "port": 53, "protocol": "UDP" },
        { "name": "admin", "port": 8080 },
    ]);
    // Basic takes one availability set, or else one VM.
    for (sku, set, masters) in [
        (Sku::Standard, true, 3),
        (Sku::Standard, false, 3),
        (Sku::Basic, true, 3),
        (Sku::Basic, false, 1),
    ] {
        let layout = Layout::default().with_sku(sku).with_masters(masters);
        let world = world_of(layout.with_availability_set(set)).await;
        let dns = |name| with_spec(service(name, &[]), "ports", ports.clone());
        assert!(!serve(&world, dns("outside")).await.starts_with("10."));
        assert!(
            serve(&world, internal(dns("inside")))
                .await
                .starts_with("10.240.")
        );
        world.assert_served("outside");
        assert!(admitted(&world, "inside", &[CLIENT]).is_empty());
    }
}

#[tokio::test]
async fn only_the_ports_and_protocols_asked_for_are_carried() {
    let ports = json!([{ "port": 514, "protocol": "UDP" }]);
    let world = serving(with_spec(service("syslog", &[]), "ports", ports)).await;
    let address = world.address("syslog").unwrap();
    for (protocol, port) in [
        (Protocol::Tcp, 514),
        (Protocol::Udp, 515),
        (Protocol::Tcp, 22),
    ] {
        let outcome = trace::trace(&world.mock.state(), CLIENT, &address, protocol, port);
        assert_eq!(outcome, Err(Broken::NoRule));
    }
}

#[tokio::test]
async fn two_services_have_the_same_port_on_addresses_of_their_own() {
    let world = serving(service("one", &[80])).await;
    let address = serve(&world, service("two", &[80])).await;
    assert_ne!(world.address("one"), Some(address));
    world.delete("two");
    converge_without_gap(&world, &world.address("one").unwrap(), &[80]).await;
}

#[tokio::test]
async fn a_local_service_is_probed_on_its_health_check_port_for_every_protocol() {
    let ports =
        json!([{ "name": "a", "port": 80 }, { "name": "b", "port": 53, "protocol": "UDP" }]);
    let web = with_spec(service("web", &[]), "ports", ports);
    let world = serving(with_spec(web, "externalTrafficPolicy", json!("Local"))).await;
    let port = world.service("web").unwrap()["spec"]["healthCheckNodePort"].take();
    let expected = Probe {
        protocol: "Http".into(),
        port: serde_json::from_value(port).unwrap(),
        path: Some("/healthz".into()),
    };
    assert_eq!(delivery(&world, "web", 80).probe, Some(expected));
}

#[tokio::test]
async fn affinity_idle_timeout_and_tcp_reset_follow_the_service_both_ways() {
    let settings = |world: &World| {
        let properties = ["loadDistribution", "idleTimeoutInMinutes", "enableTcpReset"];
        Value::from_iter(properties.map(|property| rule_property(world, 80, property)))
    };
    let world = serving(service("web", &[80])).await;
    assert_eq!(settings(&world), json!(["Default", 4, true]));

    let web = with_spec(service("web", &[80]), "sessionAffinity", json!("ClientIP"));
    let web = annotated(web, "azure-load-balancer-tcp-idle-timeout", "30");
    let web = annotated(web, "azure-load-balancer-disable-tcp-reset", "true");
    serve(&world, web).await;
    assert_eq!(settings(&world), json!(["SourceIP", 30, false]));

    serve(&world, service("web", &[80])).await;
    assert_eq!(settings(&world), json!(["Default", 4, true]));
}
