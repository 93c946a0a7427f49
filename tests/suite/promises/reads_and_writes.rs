//! When masterlb may write: on a complete read, on a condition, and only if there is a need.

use masterlb::mock::{CallKind, Effect, Fault, LOCATION, Layout};
use masterlb::model::Code;
use masterlb::model::cluster::FINALIZER;
use serde_json::json;

use super::story;
use crate::serving::kit::array;
use crate::support::checker::foreign::check_condition;
use crate::support::world::{World, assert_status, finding, internal, service};

/// Accepted or not.
fn azure_writes(world: &World) -> usize {
    let calls = world.mock.calls();
    calls.iter().filter(|it| it.kind == CallKind::Write).count()
}

fn all_writes(world: &World) -> (usize, usize, usize) {
    let cluster = &world.cluster;
    (
        azure_writes(world),
        cluster.writes().len(),
        cluster.events().len(),
    )
}

#[tokio::test]
async fn promise_04_nothing_is_deleted_after_an_incomplete_read() {
    let services = [service("stays", &[80]), service("goes", &[81])];
    let world = story::serving(Layout::default(), services).await;
    world.delete("goes");
    let before = world.azure();
    let assert_deletes_nothing = async |unread: &str| {
        let report = world.reconcile().await;
        assert_eq!(world.azure(), before, "{unread}");
        assert!(world.service("goes").is_some(), "{unread}");
        assert_status(&report, 1);
        assert!(!report.complete, "{unread}");
        world.mock.clear_faults();
    };
    for list in [
        "loadBalancers",
        "publicIPAddresses",
        "networkSecurityGroups",
        "networkInterfaces",
        "virtualNetworks",
        "virtualMachines",
    ] {
        for effect in [Effect::forbidden(), Effect::server_error()] {
            world.mock.inject(Fault::on("GET", list, effect).forever());
            assert_deletes_nothing(list).await;
        }
    }
    world.mock.configure(|options| options.page_size = 1);
    for list in ["publicIPAddresses", "networkInterfaces", "virtualMachines"] {
        let later_pages = Fault::on("GET", list, Effect::server_error()).skip(1);
        world.mock.inject(later_pages.forever());
        assert_deletes_nothing(list).await;
    }
    world.cluster.fail_reads(true);
    assert_deletes_nothing("the cluster").await;

    world.cluster.fail_reads(false);
    world.converge().await;
    assert_eq!(world.service("goes"), None);
    world.assert_served("stays");
}

#[tokio::test]
async fn promise_04_a_service_missing_from_a_stale_cache_keeps_everything() {
    let world = story::serving_web().await;
    let web = world.service("web").unwrap();
    world.edit("web", |it| *it = json!({ "spec": { "type": "ClusterIP" } }));
    world.cluster.freeze_reads(true);
    world.edit("web", |it| *it = web);
    assert_stale_cache_costs_nothing(&world).await;
}

#[tokio::test]
async fn promise_04_a_node_missing_from_a_stale_cache_stays_in_the_pool() {
    let world = story::serving_web().await;
    let node = world.cluster.nodes().remove(1);
    world.cluster.delete_node("demo-master-1");
    world.cluster.freeze_reads(true);
    world.cluster.put(node);
    assert_stale_cache_costs_nothing(&world).await;
}

async fn assert_stale_cache_costs_nothing(world: &World) {
    world.mock.clear_calls();
    assert_status(&world.reconcile().await, 0);
    world.cluster.fail_live_reads(true);
    let report = world.reconcile().await;
    assert_eq!(azure_writes(world), 0);
    assert_status(&report, 1);
    finding(&report, Code::IncompleteRead, "Cluster");
    world.assert_served("web");
}

#[tokio::test]
async fn promise_05_no_lost_updates() {
    let world = World::named("kubeadm").await;
    let layout = &world.layout;
    let (lb, group) = (
        layout.api_load_balancer_id().unwrap(),
        layout.security_group_id(),
    );
    let races: [(String, story::Edit); 3] = [
        (lb, |lb| _ = story::add_operators_rule(lb, 9000)),
        // It takes the priority that masterlb was about to use.
        (group, |it| {
            array(it, "securityRules").push(story::deny_rule(9000, 500))
        }),
        (layout.masters()[1].nic_id.clone(), |nic| {
            nic["tags"]["port"] = json!("9000")
        }),
    ];
    for (id, edit) in races.clone() {
        let path = id.clone();
        let race = Effect::before(move |azure| azure.edit(&id, edit).unwrap());
        world.mock.inject(Fault::on("PUT", &path, race));
    }
    world.apply(service("web", &[80]));
    world.converge().await;
    world.assert_served("web");
    for (id, _) in races {
        assert!(world.azure()[&id].to_string().contains("9000\""), "{id}");
    }
}

#[tokio::test]
async fn promise_05_every_write_is_conditional() {
    let world = World::named("kubeadm").await;
    story::tell(&world).await;
    let writes = world.mock.accepted_writes();
    assert!(writes.iter().any(|write| write.method == "DELETE"));
    for write in writes {
        check_condition(&write, write.status != 201).unwrap();
    }
}

#[tokio::test]
async fn promise_05_a_load_balancer_made_meanwhile_is_not_overwritten() {
    let world = World::named("kubeadm-single").await;
    let id = world.layout.id("loadBalancers", Layout::CLUSTER_NAME);
    let (path, tags) = (id.clone(), json!({ "owner": "somebody" }));
    let body = json!({ "location": LOCATION, "sku": { "name": "Standard" }, "tags": tags });
    let race = Effect::before(move |azure| azure.put(&id, body.clone()).unwrap());
    world.mock.inject(Fault::on("PUT", &path, race));
    world.apply(service("web", &[80]));
    world.converge().await;
    world.assert_served("web");
    assert_eq!(world.azure()[&path]["tags"], tags);
}

#[tokio::test]
async fn promise_05_a_finalizer_added_meanwhile_survives() {
    let world = World::named("kubeadm").await;
    world.apply(service("web", &[80]));
    world.cluster.freeze_reads(true);
    world.edit("web", |web| {
        web["metadata"]["finalizers"] = json!(["example.com/hold"])
    });
    world.reconcile().await;
    world.cluster.freeze_reads(false);
    world.converge().await;
    let finalizers = &world.service("web").unwrap()["metadata"]["finalizers"];
    assert_eq!(*finalizers, json!(["example.com/hold", FINALIZER]));
}

#[tokio::test]
async fn promise_06_a_converged_cluster_gets_no_writes() {
    for name in ["no-lb", "aks-engine"] {
        let world = World::named(name).await;
        world.mock.upper_case_references();
        let mut running = world.start();
        for chapter in story::CHAPTERS {
            chapter(&world);
            assert_status(&running.converge().await, 0);
            let before = all_writes(&world);
            assert_status(&running.converge().await, 0);
            assert_eq!(all_writes(&world), before, "{name}, at a resync");
        }
    }
}

#[tokio::test]
async fn promise_06_a_restart_writes_nothing() {
    let services = [service("web", &[80]), internal(service("inside", &[81]))];
    let world = story::serving(Layout::default(), services).await;
    let before = all_writes(&world);
    world.converge().await;
    assert_eq!(all_writes(&world), before);
}

#[tokio::test]
async fn promise_06_a_dry_run_changes_nothing() {
    let world = World::named("kubeadm").await;
    for chapter in story::CHAPTERS {
        chapter(&world);
        let before = all_writes(&world);
        let audit = world.audit().await;
        assert_eq!(all_writes(&world), before);
        assert_status(&audit, 3);
        world.reconcile().await;
    }
}
