//! masterlb is killed after each write in turn, and a process that remembers nothing takes over.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use masterlb::mock::{Effect, Fault, Layout, Options};
use masterlb::reconciler::{Reconciler, Timeouts};
use serde_json::Value;
use tokio::sync::Notify;

use super::isolation::{until, while_running};
use super::{story, watch};
use crate::serving::kit::{IP_GROUP, NO_FLOATING_IP, allow_private_links, annotated, dual_stack};
use crate::support::world::{World, assert_status, internal, service};

/// The Service `web` before and after what its owner does.
struct Fixture {
    layout: &'static str,
    from: Option<Value>,
    to: Option<Value>,
}

impl Fixture {
    async fn set(&self) -> (World, watch::Contents) {
        let layout = Layout::named(self.layout).unwrap().with_masters(2);
        let world = World::new(layout, Options::default()).await;
        world.mock.create_group("elsewhere");
        allow_private_links(&world, &world.layout.subnet_id());
        let empty = world.azure();
        watch::egress(&world);
        if let Some(from) = &self.from {
            world.apply(from.clone());
            assert_status(&world.reconcile().await, 0);
        }
        watch::status(&world);
        match &self.to {
            Some(to) => world.apply(to.clone()),
            None => world.delete("web"),
        }
        (world, empty)
    }

    async fn interrupt_everywhere(&self) {
        let (undisturbed, _) = self.set().await;
        let writes = undisturbed.converge().await.changes.len();
        assert!(writes >= 3, "{writes}");
        let kept = (1..=writes).map(|nth| self.resume_after(nth, &undisturbed));
        let deleted = (1..=writes).filter(|_| self.to.is_some());
        // Side by side, since each waits for the operation that the killed process left running.
        tokio::join!(
            join_all(kept),
            join_all(deleted.map(|nth| self.delete_after(nth)))
        );
    }

    async fn resume_after(&self, nth: usize, undisturbed: &World) {
        let (world, _) = self.set().await;
        kill_after(&world, nth).await;
        world.converge().await;
        match self.to {
            Some(_) => world.assert_served("web"),
            None => assert_eq!(world.service("web"), None),
        }
        let size = |world: &World| world.azure().values().flat_map(watch::ids).count();
        assert_eq!(size(&world), size(undisturbed), "after write {nth}");
        assert_eq!(
            addresses(&world),
            addresses(undisturbed),
            "after write {nth}"
        );
    }

    async fn delete_after(&self, nth: usize) {
        let (world, empty) = self.set().await;
        kill_after(&world, nth).await;
        world.delete("web");
        assert_status(&world.reconcile().await, 0);
        assert_eq!(world.service("web"), None, "after write {nth}");
        // The deletion can be over sooner than an operation that the killed process left running.
        world.mock.finish_operations();
        assert_eq!(world.azure(), empty, "after write {nth}");
    }
}

/// The Service's and those of all public IPs. The mock never gives one out twice, so any that was made
/// again shows. Which public IP has which is chance, as they are made side by side.
fn addresses(world: &World) -> BTreeSet<String> {
    let public_ips = world.mock.state().list("publicIPAddresses");
    let public = (public_ips.iter()).filter_map(|it| it["properties"]["ipAddress"].as_str());
    public
        .map(str::to_owned)
        .chain(world.address("web"))
        .collect()
}

/// Runs a pass until Azure and Kubernetes have accepted `nth` writes between them.
async fn kill_after(world: &World, nth: usize) {
    let (written, killed) = (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
    let (azure, cluster, signal) = (world.mock.control(), world.cluster.clone(), killed.clone());
    let total = Arc::clone(&written);
    let count = move || {
        if written.fetch_add(1, Ordering::SeqCst) + 1 == nth {
            // Nothing else that the process has begun to send gets through.
            azure.expire_tokens();
            cluster.fail_writes(true);
            signal.notify_one();
        }
    };
    let (count_too, azure) = (count.clone(), world.mock.control());
    world.mock.after_write(move |_| count_too());
    world.cluster.after_write(move |cluster, change| {
        watch::assert_true_if_published(&azure.state(), cluster, change);
        count();
    });
    tokio::select! {
        biased;
        () = killed.notified() => {}
        // After its last write a pass may end without waiting for anything.
        _ = world.reconcile() => assert_eq!(total.load(Ordering::SeqCst), nth, "the pass's writes"),
    }
    world.cluster.fail_writes(false);
}

fn web(port: u16) -> Option<Value> {
    Some(service("web", &[port]))
}

async fn interrupt(layout: &'static str, from: Option<Value>, to: Option<Value>) {
    Fixture { layout, from, to }.interrupt_everywhere().await;
}

#[tokio::test]
async fn promise_10_any_step_may_be_the_last() {
    interrupt("kubeadm", None, web(80)).await;
}

#[tokio::test]
async fn promise_10_any_step_of_making_a_load_balancer_may_be_the_last() {
    interrupt("no-lb", None, web(80)).await;
    interrupt("kubeadm", None, web(80).map(internal)).await;
}

#[tokio::test]
async fn promise_10_any_step_of_an_edit_may_be_the_last() {
    interrupt("kubeadm", web(80), web(6443)).await;
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn promise_10_any_step_of_a_move_may_be_the_last() {
    interrupt("kubeadm", web(80), web(80).map(internal)).await;
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn promise_10_any_step_of_a_deletion_may_be_the_last() {
    for layout in ["kubeadm", "no-lb"] {
        interrupt(layout, web(80), None).await;
    }
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn promise_10_any_step_on_a_scale_set_or_an_ip_pool_may_be_the_last() {
    for layout in ["aks-engine-scale-set", "rke2-scale-set"] {
        interrupt(layout, None, web(80)).await;
        interrupt(layout, web(80), None).await;
    }
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn promise_10_any_step_for_a_private_link_and_addresses_elsewhere_may_be_the_last() {
    let asks = [
        (IP_GROUP, "elsewhere"),
        (NO_FLOATING_IP, "true"),
        ("azure-pls-create", "true"),
    ];
    let ask = |web, (key, value): &(&str, &str)| annotated(web, key, value);
    let web = asks.iter().fold(dual_stack(service("web", &[80])), ask);
    interrupt("dual-stack", None, Some(web.clone())).await;
    interrupt("dual-stack", Some(web), None).await;
}

/// Kills masterlb during a write to such a resource, and returns an impatient successor.
async fn kill_during(world: &World, resource: &str) -> Reconciler {
    world
        .mock
        .inject(Fault::on("PUT", resource, Effect::hold_operation()));
    let is_held = || world.mock.calls().iter().any(|call| call.faulted);
    while_running(world, until(is_held)).await;
    let mut fresh = world.start();
    fresh.timeouts.give_up = fresh.timeouts.poll;
    fresh
}

#[tokio::test]
async fn promise_10_a_deletion_waits_for_the_joins_that_a_killed_process_left_running() {
    let world = World::named("kubeadm").await;
    let empty = world.azure();
    world.apply(internal(service("web", &[80])));
    let mut fresh = kill_during(&world, "networkInterfaces").await;
    world.delete("web");
    fresh.converge().await;

    world.mock.finish_operations();
    fresh.timeouts.give_up = Timeouts::default().give_up;
    assert_status(&fresh.converge().await, 0);
    assert_eq!(world.azure(), empty);
}

#[tokio::test]
async fn promise_10_an_edit_is_not_called_converged_while_its_clean_up_must_wait() {
    let world = story::serving_web().await;
    world.apply(service("web", &[8080]));
    let mut fresh = kill_during(&world, "loadBalancers").await;
    assert_status(&fresh.converge().await, 1);

    world.mock.finish_operations();
    world.converge().await;
    world.assert_served("web");
}
