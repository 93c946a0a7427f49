//! Who gets in, and who does not.

use masterlb::model::Code;
use serde_json::{Value, json};

use super::kit::*;
use crate::support::trace::{self, CLIENT, NEIGHBOUR, Protocol};
use crate::support::world::{World, internal, service};

const DENY: &str = "azure-deny-all-except-load-balancer-source-ranges";
const PARTNER: &str = "198.51.100.7";
const STRANGER: &str = "100.64.0.9";
const OUTSIDE: [&str; 3] = [CLIENT, PARTNER, STRANGER];

fn from(service: Value, ranges: &[&str]) -> Value {
    with_spec(service, "loadBalancerSourceRanges", json!(ranges))
}

#[tokio::test]
async fn narrowing_and_widening_admit_exactly_the_ranges_and_never_drop_who_stays() {
    let steps: [(&[&str], &[&str]); 5] = [
        (&["192.0.2.0/24", "198.51.100.0/24"], &[CLIENT, PARTNER]),
        (&["192.0.2.1/32"], &[CLIENT]),
        (
            &["192.0.2.0/24", "192.0.2.0/25", "100.64.0.0/10"],
            &[CLIENT, STRANGER],
        ),
        (&["0.0.0.0/0"], &OUTSIDE),
        (&[], &OUTSIDE),
    ];
    for layout in ["kubeadm", "nic-security-groups", "aks-engine-basic"] {
        let world = World::named(layout).await;
        // The second port is the API's, which a foreign security rule opens to all.
        let ports = [80, world.layout.api_port()];
        let address = serve(&world, service("web", &ports)).await;
        for (ranges, expected) in steps {
            world.apply(from(service("web", &ports), ranges));
            converge_without_gap(&world, &address, &ports).await;
            let state = world.mock.state();
            for port in ports {
                let gets_in = |client: &&str| {
                    trace::trace(&state, client, &address, Protocol::Tcp, port).is_ok()
                };
                let admitted: Vec<_> = OUTSIDE.into_iter().filter(gets_in).collect();
                assert_eq!(admitted, expected, "{layout}, port {port}, {ranges:?}");
            }
        }
    }
}

#[tokio::test]
async fn ranges_can_be_given_by_either_annotation() {
    for key in ["load-balancer-source-ranges", "azure-allowed-ip-ranges"] {
        let ranges = "192.0.2.0/24, 198.51.100.0/24";
        let world = serving(annotated(service("web", &[80]), key, ranges)).await;
        assert_eq!(admitted(&world, "web", &OUTSIDE), [CLIENT, PARTNER]);
    }
}

#[tokio::test]
async fn an_open_service_does_not_open_a_closed_one_on_the_same_port() {
    let world = serving(from(service("closed", &[80]), &["192.0.2.0/24"])).await;
    serve(&world, service("open", &[80])).await;
    assert_eq!(admitted(&world, "closed", &OUTSIDE), [CLIENT]);
    assert_eq!(admitted(&world, "open", &OUTSIDE), OUTSIDE);
}

#[tokio::test]
async fn a_service_tag_admits_its_members_beside_the_ranges() {
    let web = from(service("web", &[80]), &["192.0.2.0/24"]);
    let tagged = |tags| annotated(web.clone(), "azure-allowed-service-tags", tags);
    let world = serving(tagged("AzureFrontDoor.Backend")).await;
    let rules = entries(&world, &world.layout.security_group_id(), "securityRules");
    let mut sources = rules
        .iter()
        .map(|rule| &rule["properties"]["sourceAddressPrefix"]);
    assert!(sources.any(|source| source == "AzureFrontDoor.Backend"));
    assert_eq!(admitted(&world, "web", &OUTSIDE), [CLIENT]);

    serve(&world, tagged("Internet")).await;
    assert_eq!(admitted(&world, "web", &OUTSIDE), OUTSIDE);
    serve(&world, web).await;
    assert_eq!(admitted(&world, "web", &OUTSIDE), [CLIENT]);
}

#[tokio::test]
async fn the_rest_of_the_network_reaches_an_internal_service_until_the_deny_annotation_is_set() {
    let inside = [NEIGHBOUR, "10.2.0.4"];
    for floating_off in ["false", "true"] {
        let db = from(internal(service("db", &[5432])), &["10.1.0.0/16"]);
        let db = annotated(db, NO_FLOATING_IP, floating_off);
        let world = serving(db.clone()).await;
        assert_eq!(admitted(&world, "db", &inside), inside);
        assert_says(
            &world.audit().await,
            Code::SourceRangesNotEnforced,
            "db",
            &[DENY],
        );

        serve(&world, annotated(db.clone(), DENY, "true")).await;
        assert_eq!(admitted(&world, "db", &inside), [NEIGHBOUR]);
        let findings = world.audit().await.findings;
        assert!(findings.is_empty(), "{findings:#?}");

        serve(&world, db).await;
        assert_eq!(admitted(&world, "db", &inside), inside);
    }
}
