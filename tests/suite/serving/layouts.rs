//! The main job, on every named layout.

use masterlb::mock::{Layout, MixedFloatingIp, Options};

use crate::promises::watch;
use crate::support::world::{MIXED_FLOATING_IP, World, assert_status, internal, service};

/// Foreign entries, the API, SSH, egress and the status are checked after every write.
#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn every_layout_serves_services_and_is_left_as_it_was() {
    for (name, _) in Layout::NAMES {
        for mixed_floating_ip in MIXED_FLOATING_IP {
            let options = Options {
                mixed_floating_ip,
                ..Options::default()
            };
            let world = World::new(Layout::named(name).unwrap(), options).await;
            let before = world.azure();
            // The writes are the same under either answer.
            if mixed_floating_ip == MixedFloatingIp::Refuse {
                watch::everything(&world);
            }
            let api_port = world.layout.api_port();
            world.apply(service("web", &[80, 8443]));
            world.apply(service("gateway", &[api_port]));
            world.apply(internal(service("inside", &[8080, api_port])));
            let names = ["web", "gateway", "inside"];

            let audit = world.audit().await;
            assert_status(&audit, 3);
            let written = world.converge().await.changes.len();
            assert_eq!(
                written,
                audit.changes.len(),
                "{name}: the dry run foretells each write"
            );
            names.iter().for_each(|name| world.assert_served(name));

            names.iter().for_each(|name| world.delete(name));
            world.converge().await;
            assert!(world.cluster.services().is_empty(), "{name}");
            assert_eq!(world.azure(), before, "{name}");
        }
    }
}
