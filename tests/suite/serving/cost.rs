//! What many Services cost in calls to Azure.

use std::collections::BTreeMap;
use std::time::Duration;

use masterlb::mock::CallKind;

use super::kit::*;
use crate::support::judge::served_from;
use crate::support::trace::{CLIENT, Network};
use crate::support::world::{World, assert_status, service};

#[derive(Debug, PartialEq)]
struct Reads {
    first_pass: usize,
    restart: usize,
}

/// Serves so many new Services, and holds the writes to their bounds.
async fn reads_to_serve(layout: &str, count: usize) -> Reads {
    let world = World::named(layout).await;
    (0..count).for_each(|index| world.apply(service(&format!("web-{index}"), &[80])));
    let mut reconciler = world.start();
    // Or a slow machine would split a round's writes over two rounds.
    reconciler.timeouts.patience = Duration::from_secs(600);
    assert_status(&reconciler.converge().await, 0);
    let network = Network::read(&world.mock.state());
    for service in world.cluster.services() {
        assert_eq!(served_from(&network, &service, CLIENT).unwrap(), MASTERS);
    }

    let mut writes = BTreeMap::<String, usize>::new();
    for write in world.mock.accepted_writes() {
        let resource = write.path.split('/').skip(7).take(2).collect::<Vec<_>>();
        *writes.entry(resource.join("/")).or_default() += 1;
    }
    for (resource, times) in &writes {
        let most = if resource.starts_with("loadBalancers/") {
            2
        } else {
            1
        };
        assert!(*times <= most, "{layout}: {times} writes of {resource}");
    }
    let all = writes.len();
    writes.retain(|resource, _| !resource.starts_with("publicIPAddresses/"));
    let outbound_addresses = usize::from(world.layout.api_load_balancer_id().is_none());
    assert_eq!(all - writes.len(), count + outbound_addresses);
    let first_pass = calls(&world, CallKind::Read).len();
    let sent = calls(&world, CallKind::Write).len();

    let events = world.cluster.events();
    reconcile_without_writes(&world, 0).await;
    assert_eq!(world.cluster.events(), events);
    let restart = calls(&world, CallKind::Read).len();
    // Four readings of Azure, and two GETs of a new load balancer: before it is made, and before the
    // nodes join its outbound pool.
    assert!(
        first_pass <= 4 * restart + 2,
        "{layout}: {first_pass} reads"
    );
    let reads = Reads {
        first_pass,
        restart,
    };
    println!("{layout}, {count} Services: {reads:?}, {sent} writes sent, {writes:?}");
    reads
}

async fn assert_cost(layout: &str) {
    assert_eq!(
        reads_to_serve(layout, 50).await,
        reads_to_serve(layout, 5).await
    );
}

#[tokio::test]
async fn fifty_services_share_their_writes_and_reads_on_the_apis_load_balancer() {
    assert_cost("kubeadm").await;
}

#[tokio::test]
async fn fifty_services_share_their_writes_and_reads_on_a_new_load_balancer() {
    assert_cost("no-lb").await;
}

#[tokio::test]
async fn fifty_services_share_their_writes_and_reads_with_a_security_group_on_each_nic() {
    assert_cost("nic-security-groups").await;
}
