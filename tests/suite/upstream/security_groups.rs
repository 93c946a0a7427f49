//! The security rules that a Service gets.

use masterlb::model::Code;
use serde_json::{Value, json};

use crate::serving::kit::*;
use crate::support::trace::{CLIENT, NEIGHBOUR};
use crate::support::world::{World, assert_status, internal, service};

const NO_RULES: &str = "azure-disable-load-balancer-nsg-rule";
const RANGES: &str = "azure-allowed-ip-ranges";
const TAGS: &str = "azure-allowed-service-tags";
const STRANGER: &str = "198.51.100.7";
const NODES: &str = "10.240.255.5,10.240.255.6,10.240.255.7";

/// The Services' rules in the order in which Azure tries them, with `web`'s address as "address".
fn rules(world: &World) -> Vec<String> {
    let mut rules = entries(world, &world.layout.security_group_id(), "securityRules");
    rules.retain(|rule| {
        rule["properties"]["description"]
            .to_string()
            .contains("masterlb")
    });
    rules.sort_by_key(|rule| rule["properties"]["priority"].as_u64());
    let address = world.address("web").unwrap_or("none".to_owned());
    let show = |rule: &Value| {
        let list = |one: &str, many: &str| {
            let many = rule["properties"][many].as_array().into_iter().flatten();
            let values = many.chain([&rule["properties"][one]]);
            Vec::from_iter(values.filter_map(Value::as_str)).join(",")
        };
        format!(
            "{} {} to {}:{}",
            list("access", ""),
            list("sourceAddressPrefix", "sourceAddressPrefixes"),
            list("destinationAddressPrefix", "destinationAddressPrefixes")
                .replace(&address, "address"),
            list("destinationPortRange", "destinationPortRanges"),
        )
    };
    rules.iter().map(show).collect()
}

fn web() -> Value {
    service("web", &[80])
}

fn on_node_port(name: &str, node_port: u16) -> Value {
    let ports = json!([{"port": 80, "nodePort": node_port}]);
    annotated(
        with_spec(service(name, &[]), "ports", ports),
        NO_FLOATING_IP,
        "true",
    )
}

#[tokio::test]
async fn a_public_service_admits_the_internet_and_an_internal_one_needs_no_rule() {
    assert_eq!(
        rules(&serving(web()).await),
        ["Allow Internet to address:80"]
    );
    assert_eq!(rules(&serving(internal(web())).await), [""; 0]);
}

#[tokio::test]
async fn source_ranges_are_admitted_and_with_deny_all_nobody_else() {
    let ranges = json!(["10.1.0.0/16", "192.0.2.0/24"]);
    let web = with_spec(internal(web()), "loadBalancerSourceRanges", ranges);
    let allow = "Allow 10.1.0.0/16,192.0.2.0/24 to address:80";
    let world = serving(web.clone()).await;
    assert_eq!(rules(&world), [allow]);
    let deny = "azure-deny-all-except-load-balancer-source-ranges";
    serve(&world, annotated(web, deny, "true")).await;
    assert_eq!(rules(&world), [allow, "Deny * to address:80"]);
    assert_eq!(
        admitted(&world, "web", &[NEIGHBOUR, "10.2.0.4"]),
        [NEIGHBOUR]
    );
}

#[tokio::test]
async fn allowed_ranges_and_service_tags_work_alone_and_together() {
    let of_ranges = "Allow 192.0.2.0/24 to address:80";
    let of_tags = [
        "Allow AzureCloud to address:80",
        "Allow AzureMonitor to address:80",
    ];
    let tagged = annotated(web(), TAGS, "AzureCloud, AzureMonitor");
    let world = serving(annotated(web(), RANGES, "192.0.2.0/25,192.0.2.128/25")).await;
    assert_eq!(rules(&world), [of_ranges]);

    serve(&world, annotated(tagged.clone(), RANGES, "192.0.2.0/24")).await;
    assert_eq!(rules(&world), [of_ranges, of_tags[0], of_tags[1]]);

    world.apply(tagged);
    world.converge().await;
    assert_eq!(rules(&world), of_tags);
    assert_eq!(admitted(&world, "web", &[CLIENT]), [""; 0]);
}

#[tokio::test]
async fn with_floating_ip_off_each_service_opens_only_its_own_node_port_on_the_nodes() {
    let to_nodes = |port| format!("Allow Internet to {NODES}:{port}");
    let world = serving(on_node_port("web", 31001)).await;
    assert_eq!(rules(&world), [to_nodes(31001)]);
    serve(&world, on_node_port("other", 31002)).await;
    assert_eq!(rules(&world), [to_nodes(31001), to_nodes(31002)]);
    world.delete("web");
    world.converge().await;
    assert_eq!(rules(&world), [to_nodes(31002)]);
    world.assert_served("other");
}

/// As an operator who keeps the security group in templates of their own would.
fn allow_by_hand(world: &World, source: &str, port: u16) {
    let properties = inbound_tcp(300, "Allow", source, "*", &port.to_string());
    let rule = json!({"name": "by-hand", "properties": properties});
    let add = |group: &mut Value| array(group, "securityRules").push(rule);
    world
        .mock
        .edit(&world.layout.security_group_id(), add)
        .unwrap();
}

#[tokio::test]
async fn with_security_rules_disabled_ours_go_and_the_operators_decide() {
    let world = serving(on_node_port("web", 31001)).await;
    allow_by_hand(&world, "192.0.2.0/24", 31001);
    world.apply(annotated(on_node_port("web", 31001), NO_RULES, "true"));
    converge_without_gap(&world, &world.address("web").unwrap(), &[80]).await;
    assert_eq!(rules(&world), [""; 0]);
    assert_eq!(admitted(&world, "web", &[CLIENT, STRANGER]), [CLIENT]);
}

#[tokio::test]
async fn with_security_rules_disabled_the_address_is_published_once_the_operator_admits_somebody() {
    let world = World::named("kubeadm").await;
    world.apply(annotated(web(), NO_RULES, "true"));
    let report = world.reconcile().await;
    assert_status(&report, 4);
    assert_says(
        &report,
        Code::BlockedBySecurityGroup,
        "web",
        &["TCP 80", "to you"],
    );
    assert_eq!((world.address("web"), rules(&world)), (None, vec![]));

    allow_by_hand(&world, "192.0.2.0/24", 80);
    world.converge().await;
    world.assert_served("web");
}

#[tokio::test]
async fn services_that_ask_for_a_shared_rule_are_each_admitted_and_leave_apart() {
    let shared = |name| annotated(service(name, &[80]), "azure-shared-securityrule", "true");
    let world = serving(shared("web")).await;
    serve(&world, shared("other")).await;
    world.delete("other");
    converge_without_gap(&world, &world.address("web").unwrap(), &[80]).await;
    assert_eq!(rules(&world), ["Allow Internet to address:80"]);
}
