//! The main job, on every named layout.

use masterlb::mock::{Layout, Options};
use masterlb::model::Code;

use crate::support::world::{MIXED_FLOATING_IP, World, assert_status, finding, internal, service};

#[tokio::test]
async fn every_layout_serves_services_and_is_left_as_it_was() {
    for (name, _) in Layout::NAMES {
        for mixed_floating_ip in MIXED_FLOATING_IP {
            let options = Options {
                mixed_floating_ip,
                ..Options::default()
            };
            let world = World::new(Layout::named(name).unwrap(), options).await;
            let before = world.azure();
            let mut services = vec![
                service("web", &[80, 8443]),
                service("gateway", &[world.layout.api_port()]),
            ];
            // There an internal load balancer would cut the masters' only way out.
            services.extend((*name != "no-lb").then(|| internal(service("inside", &[8080]))));
            let names: Vec<String> = services
                .iter()
                .map(|s| s["metadata"]["name"].as_str().unwrap().into())
                .collect();

            services
                .into_iter()
                .for_each(|service| world.apply(service));
            assert_status(&world.audit().await, 3);
            world.converge().await;
            names.iter().for_each(|name| world.assert_served(name));

            names.iter().for_each(|name| world.delete(name));
            world.converge().await;
            assert!(world.cluster.services().is_empty(), "{name}");
            assert_eq!(world.azure(), before, "{name}");
        }
    }
}

#[tokio::test]
async fn masters_with_only_default_egress_join_no_standard_internal_load_balancer() {
    let world = World::named("no-lb").await;
    world.apply(internal(service("inside", &[8080])));
    let report = world.reconcile().await;
    assert_status(&report, 4);
    assert!(
        finding(&report, Code::NoBackend, "inside")
            .message
            .contains("default outbound access")
    );
    assert_eq!(world.address("inside"), None);
    assert!(world.mock.accepted_writes().is_empty());
}
