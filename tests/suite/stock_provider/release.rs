//! Taking over what the provider made, and giving it back.

use masterlb::mock::{Egress, Layout};
use serde_json::{Value, json};

use super::scene::{History, Scene, finding, names};
use crate::serving::kit::{FINALIZER, exposed, of_our_class};
use crate::support::controller_manager::{STOCK_FINALIZER, with_providers};
use crate::support::judge;
use crate::support::trace::Network;
use crate::support::world::{internal, service};

/// Outside the source ranges, which hold the tracer's usual client.
const STRANGER: &str = "198.51.100.7";

fn five_services() -> [Value; 5] {
    let mut local = service("local", &[443]);
    local["spec"]["externalTrafficPolicy"] = json!("Local");
    let mut udp = service("udp", &[53]);
    udp["spec"]["ports"][0]["protocol"] = json!("UDP");
    let mut ranges = service("source-ranges", &[5432]);
    ranges["spec"]["loadBalancerSourceRanges"] = json!(["192.0.2.0/24", "10.8.0.0/16"]);
    [
        service("public-tcp", &[80]),
        internal(service("internal", &[8080])),
        local,
        udp,
        ranges,
    ]
}

fn with_no_load_balancer() -> Layout {
    Layout::named("no-lb")
        .unwrap()
        .with_egress(Egress::NatGateway)
}

fn name(service: &Value) -> &str {
    service["metadata"]["name"].as_str().unwrap()
}

/// For each Service, whether it reaches every worker, and whether it lets a stranger in.
fn record_paths(scene: &Scene, services: &[Value]) -> History<Vec<(bool, bool)>> {
    let (services, workers) = (services.to_vec(), names(scene.layout.workers()));
    scene.record(move |state| {
        let path = |service| {
            let nodes = judge::served_by(state, service).unwrap_or_default();
            let is_open = judge::served_from(&Network::read(state), service, STRANGER).is_ok();
            (workers.iter().all(|worker| nodes.contains(worker)), is_open)
        };
        services.iter().map(path).collect()
    })
}

async fn assert_held_by(scene: &Scene, finalizer: &str, services: &[Value]) {
    for was in services {
        let now = scene.service(name(was)).await;
        assert_eq!(now["metadata"]["finalizers"], json!([finalizer]), "{now}");
        assert_eq!(judge::address(&now), judge::address(was), "{now}");
    }
}

/// A dry run writes nothing, the command succeeds, and the same again writes nothing.
async fn rehearse_run_and_repeat(scene: &Scene, command: &str) {
    let writes = scene.masterlb_writes();
    scene.report(&format!("{command} --dry-run")).await.exits(3);
    assert_eq!(scene.masterlb_writes(), writes, "{command} --dry-run");
    scene.report(command).await.exits(0);
    let writes = scene.masterlb_writes();
    scene.report(command).await.exits(0);
    assert_eq!(scene.masterlb_writes(), writes, "a second {command}");
}

with_providers!(services_are_adopted_and_handed_back_without_a_gap: V1_17, V1_20, V1_29);
async fn services_are_adopted_and_handed_back_without_a_gap(version: &'static str) {
    let layout = with_no_load_balancer().with_workers(3);
    let mut scene = Scene::new(version, layout.clone()).await;
    let untouched = scene.azure();
    scene.provider.start().await;
    let mut services = Vec::new();
    for service in five_services() {
        services.push(scene.create_for_provider(service).await);
    }
    scene.provider.stop();
    let paths = record_paths(&scene, &services);
    let unbroken = [[true, false, true, true, false].map(|is_open| (true, is_open))];

    rehearse_run_and_repeat(&scene, "reconcile --mode owner").await;
    assert_eq!(paths.so_far(), unbroken);
    assert_held_by(&scene, FINALIZER, &services).await;
    for service in &services {
        scene
            .assert_served_by(name(service), layout.machines())
            .await;
    }
    scene.create(service("newcomer", &[8443])).await;
    scene.report("reconcile --mode owner").await.exits(0);
    services.push(scene.service("newcomer").await);

    rehearse_run_and_repeat(&scene, "release").await;
    assert_held_by(&scene, STOCK_FINALIZER, &services).await;
    scene.provider.start().await;
    for service in &services {
        scene.provider.until_synced(name(service)).await;
    }
    assert_eq!(paths.so_far(), unbroken);
    assert_held_by(&scene, STOCK_FINALIZER, &services).await;

    for service in &services {
        the_provider_moves_its_port(&mut scene, service).await;
    }
    for service in &services {
        scene.delete(name(service)).await;
    }
    scene.assert_azure_is(&untouched);
}

async fn the_provider_moves_its_port(scene: &mut Scene, was: &Value) {
    let mut ports = was["spec"]["ports"].clone();
    ports[0]["port"] = json!(ports[0]["port"].as_u64().unwrap() + 1);
    let (key, patch) = (
        format!("default/{}", name(was)),
        json!({"spec": {"ports": ports}}),
    );
    scene.server.patch("Service", &key, patch).await;
    scene.sync(name(was)).await;
    let nodes = scene.served_by(name(was)).await.unwrap();
    assert!(
        nodes.ends_with(&names(scene.layout.workers())),
        "{key} reaches {nodes:?}"
    );
    assert!(judge::served_by(&scene.mock.state(), was).is_err(), "{key}");
    assert_eq!(
        judge::address(&scene.service(name(was)).await),
        judge::address(was)
    );
}

with_providers!(release_says_which_services_the_provider_will_break: V1_29);
async fn release_says_which_services_the_provider_will_break(version: &'static str) {
    let layout = with_no_load_balancer();
    let mut scene = Scene::new(version, layout.clone()).await;
    scene.create(service("web", &[80])).await;
    scene.create(of_our_class(service("ours", &[8080]))).await;
    scene
        .report("reconcile --mode owner --cluster-name demo")
        .await
        .exits(0);

    let report = scene.report("release").await;
    let [why, remedy] = finding(&report, "WillStopWorking");
    assert!(
        (why + &remedy).contains("exclude-from-external-load-balancers"),
        "{}",
        report.stdout
    );
    finding(&report, "NotHandedBack");
    scene.assert_served_by("web", layout.masters()).await;

    scene.provider.start().await;
    scene.provider.until_synced("web").await;
    scene.assert_pool_is_empty("web").await;
    scene.assert_served_by("ours", layout.masters()).await;
}

with_providers!(a_guessed_cluster_name_is_pointed_out_before_it_costs_an_address: V1_29);
async fn a_guessed_cluster_name_is_pointed_out_before_it_costs_an_address(version: &'static str) {
    let mut scene = Scene::new(version, with_no_load_balancer().with_workers(1)).await;
    scene.create(service("web", &[80])).await;
    scene.report("reconcile --mode owner").await.exits(0);
    let web = [scene.service("web").await];
    let with_a_guess = scene.report("release --dry-run").await;

    let report = scene.report("release --cluster-name demo").await;
    let [_, remedy] = finding(&report, "AddressMayChange");
    let patch = serde_json::from_str(remedy.split('\'').nth(1).expect(&remedy)).unwrap();
    scene.server.patch("Service", "default/web", patch).await;
    scene.provider.start().await;
    scene.provider.until_synced("web").await;
    assert_held_by(&scene, STOCK_FINALIZER, &web).await;
    scene.assert_served_by("web", scene.layout.machines()).await;
    with_a_guess.says("--cluster-name");
}

with_providers!(a_purge_leaves_azure_as_it_was_before_masterlb: V1_29);
async fn a_purge_leaves_azure_as_it_was_before_masterlb(version: &'static str) {
    // The provider would not evict masters that have an availability set to themselves.
    let layout = with_no_load_balancer().with_availability_set(false);
    let mut scene = Scene::new(version, layout.with_workers(2)).await;
    let untouched = scene.azure();
    scene
        .create(internal(of_our_class(service("ours", &[8080]))))
        .await;
    scene.create(exposed(service("ingress", &[443]))).await;
    scene.create(service("newcomer", &[8443])).await;
    serve_and_purge(&scene, "owner", &["ours", "ingress", "newcomer"]).await;
    scene.assert_azure_is(&untouched);
    scene.delete("newcomer").await;

    scene.provider.start().await;
    let stock = [scene.create_for_provider(service("web", &[80])).await];
    let (before, paths) = (scene.azure(), record_paths(&scene, &stock));
    for mode in ["companion", "owner"] {
        scene.provider.stop();
        serve_and_purge(&scene, mode, &["ours", "ingress"]).await;
        assert_held_by(&scene, STOCK_FINALIZER, &stock).await;
        // masterlb takes nobody out of a pool that another's rule uses. That is for the provider.
        scene.assert_served_by("web", scene.layout.machines()).await;
        scene.provider.start().await;
        scene.provider.until_synced("web").await;
        scene.assert_azure_is(&before);
    }
    assert_eq!(paths.so_far(), [[(true, true)]]);
    scene.delete("web").await;
    scene.assert_azure_is(&untouched);
}

async fn serve_and_purge(scene: &Scene, mode: &str, ours: &[&str]) {
    scene
        .report(&format!("reconcile --mode {mode}"))
        .await
        .exits(0);
    for name in ours {
        assert!(
            scene
                .served_by(name)
                .await
                .unwrap()
                .starts_with(&names(scene.layout.masters()))
        );
    }
    rehearse_run_and_repeat(scene, "release --purge").await;
    for name in ours {
        let service = scene.service(name).await;
        assert_eq!(service["metadata"]["finalizers"], Value::Null, "{service}");
        assert_eq!(judge::address(&service), None, "{service}");
    }
}
