//! Services that want a port or an address which another rule has.

use masterlb::mock::{CallKind, Layout, Options, State};
use masterlb::model::{Code, OnPortConflict};
use serde_json::{Value, json};

use crate::promises::story::add_operators_rule;
use crate::serving::kit::*;
use crate::support::world::{MIXED_FLOATING_IP, World, assert_status, internal, service};

/// The layout under each answer that Azure might give, and each that the operator might.
async fn worlds(layout: &str) -> Vec<World> {
    let mut worlds = Vec::new();
    for mixed_floating_ip in MIXED_FLOATING_IP {
        for on_port_conflict in [OnPortConflict::NodePort, OnPortConflict::Refuse] {
            let options = Options {
                mixed_floating_ip,
                ..Options::default()
            };
            let mut world = World::new(Layout::named(layout).unwrap(), options).await;
            world.settings.on_port_conflict = on_port_conflict;
            worlds.push(world);
        }
    }
    worlds
}

/// Settles a conflict between the Service `clash` and `rule` of the API's load balancer.
async fn assert_settled(world: &World, code: Code, rule: &str, port: u16) {
    let id = format!("{}/loadBalancingRules/{rule}", api_load_balancer(world));
    let settings = move |state: &State| {
        let mut properties = state.get(&id).unwrap()["properties"].take();
        // That of the whole load balancer, while it is being written.
        properties["provisioningState"].take();
        properties
    };
    let before = settings(&world.mock.state());
    world
        .mock
        .after_write(move |state| assert_eq!(settings(state), before));
    let both_rules = [format!("-TCP-{port})"), format!("rule {rule:?} ")];
    assert_says(
        &world.audit().await,
        code,
        "clash",
        &[&both_rules[0], &both_rules[1]],
    );

    let mut reconciler = world.start();
    let report = reconciler.converge().await;
    if world.settings.on_port_conflict == OnPortConflict::NodePort {
        assert_status(&report, 0);
        world.assert_served("clash");
        let arrival = delivery(world, "clash", port);
        assert_eq!(
            (arrival.floating, arrival.port),
            (false, node_port(world, "clash"))
        );
    } else {
        assert_status(&report, 4);
        let options = [
            "another port",
            "--on-port-conflict node-port",
            NO_FLOATING_IP,
        ];
        assert_says(&report, code, "clash", &options);
        assert!(world.address("clash").is_none() && !is_claimed(world, "clash"));
    }
    assert!(world.mock.calls().iter().all(|call| call.status != 400));

    world.mock.clear_calls();
    reconciler.converge().await;
    assert!(calls(world, CallKind::Write).is_empty());
    assert_eq!(reconciler.next_retry(), None);
}

/// <https://github.com/openshift/installer/pull/3775>
#[tokio::test]
async fn fc08_a_clash_with_a_foreign_rule_is_found_before_any_write_and_holds_up_nobody() {
    for world in worlds("kubeadm").await {
        let add = |lb: &mut Value| _ = add_operators_rule(lb, 27627);
        world.mock.edit(&api_load_balancer(&world), add).unwrap();
        world.apply(service("clash", &[27627]));
        world.apply(service("web", &[80]));
        assert_settled(&world, Code::PortConflict, "operator-27627", 27627).await;
        world.assert_served("web");
    }
}

/// <https://github.com/openshift/hypershift/pull/9689>
#[tokio::test]
async fn fc09_a_service_on_the_api_port_goes_to_its_node_port_or_is_refused() {
    for (layout, rule, port) in [("kubeadm", "api", 6443), ("aks-engine", "LBRuleHTTPS", 443)] {
        for world in worlds(layout).await {
            world.apply(service("clash", &[port]));
            assert_settled(&world, Code::ApiPortConflict, rule, port).await;
            assert_eq!(
                connect(&world, &api_address(&world), port).unwrap().len(),
                3
            );

            // The way out that the refusal names works under either setting.
            serve(
                &world,
                annotated(service("clash", &[port]), NO_FLOATING_IP, "true"),
            )
            .await;
        }
    }
}

/// <https://github.com/kubernetes/kubernetes/issues/66966>
#[tokio::test]
async fn fc10_a_service_never_gets_the_apis_address() {
    for world in worlds("aks-engine").await {
        let private = Layout::INTERNAL_API_ADDRESS.to_string();
        world.apply(at(service("public", &[8080]), &api_address(&world)));
        world.apply(at(internal(service("private", &[8080])), &private));
        let ip = "k8s-master-ip-demo-12345678";
        world.apply(annotated(service("named", &[8080]), "azure-pip-name", ip));
        let report = reconcile_without_writes(&world, 4).await;
        for name in ["public", "private", "named"] {
            assert_says(
                &report,
                Code::InvalidService,
                name,
                &["bind", "lose the API"],
            );
            assert_eq!(world.address(name), None);
        }
    }
}

/// <https://github.com/kubernetes-sigs/cloud-provider-azure/pull/1729>
#[tokio::test]
async fn fc28_turning_floating_ip_off_moves_the_rule_and_its_opening_to_the_node_port() {
    let world = serving(service("web", &[80])).await;
    let address = world.address("web").unwrap();
    let opens_address = || {
        let rules = entries(&world, &world.layout.security_group_id(), "securityRules");
        Value::from(rules).to_string().contains(&address)
    };
    assert!(opens_address());
    world.apply(annotated(service("web", &[80]), NO_FLOATING_IP, "true"));
    converge_without_gap(&world, &address, &[80]).await;
    let arrival = delivery(&world, "web", 80);
    assert_eq!(
        (arrival.floating, arrival.port),
        (false, node_port(&world, "web"))
    );
    assert_eq!(world.address("web").as_ref(), Some(&address));
    assert!(!opens_address());
}

/// <https://github.com/kubernetes-sigs/cloud-provider-azure/pull/1729>
#[tokio::test]
async fn fc28_without_a_node_port_floating_ip_stays_on() {
    let web = with_spec(
        service("web", &[80]),
        "externalTrafficPolicy",
        json!("Local"),
    );
    let web = with_spec(web, "allocateLoadBalancerNodePorts", json!(false));
    let world = serving(web.clone()).await;
    world.apply(annotated(web, NO_FLOATING_IP, "true"));
    let report = reconcile_without_writes(&world, 4).await;
    assert_says(&report, Code::InvalidService, "web", &["needs a NodePort"]);
    world.assert_served("web");
}
