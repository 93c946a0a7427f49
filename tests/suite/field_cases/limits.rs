//! Azure's limits, and other writers.

use std::collections::BTreeSet;
use std::time::Duration;

use masterlb::mock::{Call, CallKind, Control, Effect, Fault};
use serde_json::{Value, json};

use crate::promises::story::add_operators_rule;
use crate::serving::kit::*;
use crate::support::judge::served_by;
use crate::support::world::{World, assert_status, internal, service};

const NO_RESYNC: Duration = Duration::from_secs(3600);

fn load_balancer_writes(world: &World) -> Vec<Call> {
    let mut writes = calls(world, CallKind::Write);
    writes.retain(|write| write.path.contains("/loadBalancers/"));
    writes
}

/// <https://github.com/kubernetes/kubernetes/issues/84052>
#[tokio::test]
async fn fc21_two_services_and_a_third_partys_rule_all_end_up_on_the_load_balancer() {
    for is_superseded in [false, true] {
        let world = World::named("kubeadm").await;
        let id = api_load_balancer(&world);
        let rule_id = format!("{id}/loadBalancingRules/operator-9100");
        let intrude = move |azure: &Control| {
            let add = |lb: &mut Value| _ = add_operators_rule(lb, 9100);
            azure.edit(&id, add).unwrap();
        };
        let on_write = |effect| Fault::on("PUT", "/loadBalancers/", effect);
        world.mock.inject(on_write(Effect::before(intrude)));
        if is_superseded {
            world.mock.inject(on_write(Effect::supersede_operation()));
        }
        world.apply(service("one", &[80]));
        serve(&world, service("two", &[80])).await;
        world.assert_served("one");
        assert!(world.mock.state().get(&rule_id).is_some());

        let writes = load_balancer_writes(&world);
        assert!(writes.iter().all(|write| write.if_match.is_some()));
        assert_eq!(writes[0].status, 412);
        assert_eq!(writes[1].faulted, is_superseded);
    }
}

/// Serves a new Service whose public IP is throttled so many times. Returns the time from each
/// refusal to the next call of any kind.
async fn pauses_when_throttled(retry_after: Option<u32>, times: usize) -> Vec<Duration> {
    let mut world = World::named("kubeadm").await;
    world.timing.first_retry = Duration::from_millis(20);
    // With another Service in place, nothing else is written beside the public IP.
    serve(&world, service("first", &[80])).await;
    let throttled = Effect::throttled(retry_after);
    world
        .mock
        .inject(Fault::on("PUT", "publicIPAddresses", throttled).times(times));
    world.apply(service("web", &[80]));
    let served = until("an address", || world.address("web").is_some());
    while_running(&world, NO_RESYNC, served).await;
    world.assert_served("web");
    assert!(reasons(&world, "web").contains(&"AzureThrottled".to_owned()));

    let calls = world.mock.calls();
    let after_refusal = calls.windows(2).filter(|pair| pair[0].status == 429);
    after_refusal
        .map(|pair| pair[1].time - pair[0].time)
        .collect()
}

/// <https://github.com/Azure/acs-engine/issues/3738>
#[tokio::test]
async fn fc23_no_call_leaves_before_the_time_that_azure_states() {
    let pauses = pauses_when_throttled(Some(1), 1).await;
    assert!(pauses[0] >= Duration::from_secs(1), "{pauses:?}");
}

/// <https://github.com/Azure/acs-engine/issues/3738>
#[tokio::test]
async fn fc23_with_no_time_stated_the_pauses_grow() {
    let pauses = pauses_when_throttled(None, 4).await;
    assert_eq!(pauses.len(), 4);
    for (pause, least) in pauses.iter().zip([20, 40, 80, 160]) {
        assert!(*pause >= Duration::from_millis(least), "{pauses:?}");
    }
}

/// <https://github.com/Azure/acs-engine/issues/3738>
#[tokio::test]
async fn fc23_a_throttled_audit_is_incomplete_and_never_clean() {
    let world = serving(service("web", &[80])).await;
    for list in [
        "loadBalancers",
        "publicIPAddresses",
        "networkSecurityGroups",
        "networkInterfaces",
        "virtualMachines",
        "virtualNetworks",
    ] {
        world
            .mock
            .inject(Fault::on("GET", list, Effect::throttled(Some(3600))));
        let audit = world.audit().await;
        assert_status(&audit, 1);
        assert!(!audit.complete, "{list}");
        assert!(masterlb::cli::text::render(&audit).contains("incomplete"));
    }
}

/// <https://github.com/kubernetes/kubernetes/issues/86275>
#[tokio::test]
async fn fc25_the_longest_names_give_valid_distinct_and_lasting_names_in_azure() {
    let world = World::named("kubeadm").await;
    let subnet = "s".repeat(75);
    add_subnet(&world, &subnet, "10.50.0.0/24");
    for last in ['a', 'b'] {
        let mut long = internal(service(&format!("{}{last}", "n".repeat(62)), &[80, 65534]));
        long["metadata"]["namespace"] = json!("m".repeat(63));
        long["spec"]["loadBalancerSourceRanges"] = json!(["10.1.0.0/16"]);
        world.apply(annotated(
            long,
            "azure-load-balancer-internal-subnet",
            &subnet,
        ));
    }
    world.converge().await;
    for service in world.cluster.services() {
        assert_eq!(served_by(&world.mock.state(), &service).unwrap(), MASTERS);
    }

    let lb = world.layout.id("loadBalancers", "demo-internal");
    let group = world.layout.security_group_id();
    for (id, array, least) in [
        (&lb, "frontendIPConfigurations", 2),
        (&lb, "loadBalancingRules", 4),
        (&lb, "probes", 4),
        (&group, "securityRules", 4),
    ] {
        let entries = entries(&world, id, array);
        let names: BTreeSet<String> = entries
            .iter()
            .map(|entry| name_of(entry).to_lowercase())
            .collect();
        assert!(
            names.len() >= least && names.len() == entries.len(),
            "{names:?}"
        );
        for name in names {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
            assert!(
                name.len() <= 80 && name.chars().all(is_allowed) && !name.ends_with(['.', '-']),
                "{name}"
            );
        }
    }
    reconcile_without_writes(&world, 0).await;
}

/// <https://github.com/kubernetes-sigs/cloud-provider-azure/issues/5909>
#[tokio::test]
async fn fc29_a_late_service_costs_as_little_after_fifty_as_after_one() {
    let mut costs = Vec::new();
    for count in [1, 50] {
        let world = World::named("kubeadm").await;
        (0..count).for_each(|index| world.apply(service(&format!("web-{index}"), &[80])));
        assert_status(&world.reconcile().await, 0);
        assert!(load_balancer_writes(&world).len() <= 2);
        reconcile_without_writes(&world, 0).await;
        let reads_of_restart = calls(&world, CallKind::Read).len();

        world.mock.clear_calls();
        let story = async {
            until("the first read", || {
                !calls(&world, CallKind::Read).is_empty()
            })
            .await;
            world.apply(service("late", &[80]));
            until("an address", || world.address("late").is_some()).await;
        };
        while_running(&world, NO_RESYNC, story).await;
        world.assert_served("late");
        let rounds = calls(&world, CallKind::Read).len() / reads_of_restart;
        assert!(rounds <= 10, "{rounds} rounds");
        costs.push((reads_of_restart, calls(&world, CallKind::Write).len()));
    }
    assert_eq!(costs[0], costs[1]);
}
