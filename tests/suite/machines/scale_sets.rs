//! Uniform and flexible scale sets: their models and their instances.

mod stock;

use masterlb::mock::{ApiLoadBalancer, CallKind, Effect, Egress, Fault, Grouping, Layout, Sku};
use masterlb::model::Code;
use serde_json::{Value, json};

use super::*;
use crate::promises::{story, watch};
use crate::serving::kit::*;
use crate::support::trace::{Protocol, trace};
use crate::support::world::{World, assert_status, finding, service};

fn uniform() -> Layout {
    Layout::default().with_grouping(Grouping::UniformScaleSet)
}

#[tokio::test]
async fn promise_01_to_07_hold_on_scale_sets_and_ip_pools() {
    for name in [
        "aks-engine-scale-set",
        "flexible-scale-set",
        "rke2-scale-set",
    ] {
        let world = World::named(name).await;
        let (before, nodes) = (world.azure(), world.cluster.nodes());
        watch::everything(&world);
        story::tell(&world).await;
        assert_eq!(
            (world.azure(), world.cluster.nodes()),
            (before, nodes),
            "{name}"
        );
        for write in world.mock.accepted_writes() {
            assert!(
                write.if_match.is_some() || write.if_none_match.is_some(),
                "{write}"
            );
        }
    }
}

#[tokio::test]
async fn the_model_and_then_each_instance_get_one_write_that_holds_only_their_network() {
    let world = world_of(uniform()).await;
    serve(&world, service("web", &[80])).await;
    assert!(model_has_joined(&world));
    let mut writes = world.mock.accepted_writes();
    writes.retain(|write| write.path.contains("Microsoft.Compute"));
    writes[1..].sort_by_key(|write| write.path.clone());
    let instances = world
        .layout
        .masters()
        .into_iter()
        .map(|master| master.vm_id);
    let expected: Vec<_> = [masters_set(&world)].into_iter().chain(instances).collect();
    assert_eq!(
        Vec::from_iter(writes.iter().map(|write| write.path.clone())),
        expected
    );

    let keys = |value: &Value| {
        let mut keys = Vec::from_iter(value.as_object().unwrap().keys().cloned());
        keys.sort();
        keys
    };
    for (index, write) in writes.iter().enumerate() {
        let properties = &write.body["properties"];
        assert_eq!(write.method, "PUT");
        if index == 0 {
            assert_eq!(keys(&write.body), ["location", "properties", "tags"]);
            assert_eq!(keys(properties), ["virtualMachineProfile"]);
            assert_eq!(
                keys(&properties["virtualMachineProfile"]),
                ["networkProfile"]
            );
        } else {
            assert_eq!(keys(&write.body), ["location", "properties"]);
            assert_eq!(keys(properties), ["networkProfileConfiguration"]);
        }
        assert!(properties.to_string().contains("futureSetting"));
    }
    reconcile_without_writes(&world, 0).await;
}

#[tokio::test]
async fn a_model_that_azure_would_roll_out_is_left_alone() {
    for mode in ["Automatic", "Rolling"] {
        let world = world_of(uniform()).await;
        let set_mode = |set: &mut Value| set["properties"]["upgradePolicy"]["mode"] = json!(mode);
        world.mock.edit(&masters_set(&world), set_mode).unwrap();
        let before = world.azure();
        serve(&world, service("web", &[80])).await;
        world.delete("web");
        world.converge().await;
        assert!(!written_paths(&world).contains(&masters_set(&world)));
        assert_eq!(world.azure(), before);
    }
}

#[tokio::test]
async fn a_new_instance_starts_in_the_pool() {
    let mut world = world_of(uniform()).await;
    serve(&world, service("web", &[80])).await;
    let grow = |set: &mut Value| set["sku"]["capacity"] = json!(4);
    world.mock.edit(&masters_set(&world), grow).unwrap();
    world.layout = uniform().with_masters(4);
    world.cluster.put(world.layout.nodes().remove(3));
    reconcile_without_writes(&world, 0).await;
    world.assert_served("web");
}

#[tokio::test]
async fn an_excluded_instance_leaves_and_the_model_stays() {
    let world = world_of(uniform()).await;
    serve(&world, service("web", &[80])).await;
    let masters = world.layout.masters();
    label(&world, &masters[2].name, "masterlb.io/exclude", "true");
    converge_without_gap(&world, &api_address(&world), &[6443]).await;
    assert_eq!(
        world.served_by("web").unwrap(),
        [masters[0].name.as_str(), &masters[1].name]
    );
    assert!(model_has_joined(&world));
}

#[tokio::test]
async fn reads_do_not_grow_with_the_instances() {
    let mut counts = Vec::new();
    for workers in [1, 12] {
        let world = world_of(uniform().with_workers(workers)).await;
        serve(&world, service("web", &[80])).await;
        reconcile_without_writes(&world, 0).await;
        counts.push(calls(&world, CallKind::Read).len());
    }
    // Four lists of network resources, one of scale sets, and two for each of the two sets.
    assert_eq!(counts, [9, 9]);
}

#[tokio::test]
async fn a_set_that_has_shrunk_to_nothing_does_not_keep_the_last_service_from_going() {
    let layout = Layout::default().with_workers(1);
    let world = world_of(layout.with_workers_grouping(Grouping::UniformScaleSet)).await;
    serve(&world, service("web", &[80])).await;
    let worker = world.layout.workers().remove(0);
    world.mock.delete(&worker.vm_id).unwrap();
    world.cluster.delete_node(&worker.name);
    world.converge().await;

    world.delete("web");
    world.converge().await;
    assert_eq!(world.service("web"), None);
    assert_eq!(our_pool(&world, &api_load_balancer(&world)), None);
}

#[tokio::test]
async fn a_load_balancer_made_for_a_scale_set_goes_with_the_last_service() {
    let world = world_of(uniform().with_api_load_balancer(ApiLoadBalancer::None)).await;
    let before = world.azure();
    watch::everything(&world);
    serve(&world, service("web", &[80])).await;
    world.delete("web");
    world.converge().await;
    assert_eq!(world.azure(), before);
}

#[tokio::test]
async fn promise_09_an_instance_or_a_model_that_azure_refuses_holds_up_no_other() {
    for (broken, served) in [("/virtualMachines/1", 2), ("", 3)] {
        let world = world_of(uniform()).await;
        let id = masters_set(&world) + broken;
        let part = if broken.is_empty() {
            "virtualMachineProfile"
        } else {
            "networkProfileConfiguration"
        };
        world.mock.inject(
            Fault::on("PUT", &id, Effect::bad_request())
                .body_containing(part)
                .forever(),
        );
        world.apply(service("web", &[80]));
        let report = world.reconcile().await;
        assert_status(&report, 4);
        assert!(report.findings.iter().any(|finding| finding.object == id));
        assert_eq!(world.served_by("web").unwrap().len(), served);
    }
}

#[tokio::test]
async fn an_instance_that_failed_for_other_reasons_serves_and_is_not_written_again() {
    let world = world_of(uniform()).await;
    serve(&world, service("web", &[80])).await;
    for id in [masters_set(&world), world.layout.masters().remove(0).vm_id] {
        world.mock.mark_failed(&id).unwrap();
    }
    let report = reconcile_without_writes(&world, 0).await;
    assert_eq!(report.services[0].backends.len(), 3);
}

#[tokio::test]
async fn promise_05_a_pool_that_another_adds_to_an_instance_meanwhile_is_kept() {
    let world = world_of(uniform()).await;
    let pool = format!("{}/backendAddressPools/theirs", api_load_balancer(&world));
    world.mock.put(&pool, json!({})).unwrap();
    let (instance, theirs) = (world.layout.masters().remove(0).vm_id, pool.clone());
    let path = instance.clone();
    let interfere = Effect::before(move |azure| {
        let join = |instance: &mut Value| {
            let nic = &mut instance["properties"]["networkProfileConfiguration"]["networkInterfaceConfigurations"]
                [0];
            array(
                &mut array(nic, "ipConfigurations")[0],
                "loadBalancerBackendAddressPools",
            )
            .push(json!({ "id": theirs }));
        };
        azure.edit(&instance, join).unwrap();
    });
    world.mock.inject(Fault::on("PUT", &path, interfere));
    serve(&world, service("web", &[80])).await;
    assert_eq!(members(&world.mock.state().get(&pool).unwrap()).1, 1);
}

#[tokio::test]
async fn promise_04_nothing_is_removed_while_a_sets_instances_cannot_be_read() {
    let world = world_of(uniform()).await;
    serve(&world, service("web", &[80])).await;
    let nics = masters_set(&world) + "/networkInterfaces";
    world
        .mock
        .inject(Fault::on("GET", &nics, Effect::forbidden()).forever());
    world.delete("web");
    finding(
        &reconcile_without_writes(&world, 1).await,
        Code::IncompleteRead,
        "",
    );
}

#[tokio::test]
async fn a_flexible_set_is_served_through_its_nics_even_where_its_model_may_not_be_read_or_written()
{
    let world = World::named("flexible-scale-set").await;
    world
        .mock
        .inject(Fault::on("GET", "/virtualMachineScaleSets", Effect::forbidden()).forever());
    serve(&world, service("web", &[80])).await;
    assert!(!model_has_joined(&world));

    world.mock.clear_faults();
    world
        .mock
        .inject(Fault::on("PUT", "/virtualMachineScaleSets", Effect::forbidden()).forever());
    let unwritable = world.reconcile().await;
    assert_eq!(unwritable.verdict().exit_status(), 0, "{unwritable:#?}");
    assert_says(&unwritable, Code::WriteFailed, "", &["403"]);

    world.mock.clear_faults();
    world.converge().await;
    assert!(model_has_joined(&world));
}

#[tokio::test]
async fn a_basic_load_balancer_takes_one_scale_set_and_none_that_spans_zones() {
    let basic = uniform().with_sku(Sku::Basic);
    let world = world_of(basic.clone().with_workers(1)).await;
    world.apply(service("web", &[80]));
    let worker = world.layout.workers().remove(0).name;
    assert_says(
        &world.converge().await,
        Code::NodeCannotJoin,
        &worker,
        &["Basic"],
    );
    assert_eq!(world.served_by("web").unwrap().len(), 3);

    let world = world_of(basic.with_api_load_balancer(ApiLoadBalancer::None)).await;
    world
        .mock
        .edit(&masters_set(&world), |set| set["zones"] = json!(["1", "2"]))
        .unwrap();
    world.apply(service("web", &[80]));
    assert_says(
        &reconcile_without_writes(&world, 4).await,
        Code::NoBackend,
        "web",
        &["zones"],
    );
}

#[tokio::test]
async fn instances_join_the_pools_of_both_families_by_nic_and_by_address() {
    for ip_pools in [false, true] {
        let world = world_of(uniform().with_dual_stack(true).with_ip_pools(ip_pools)).await;
        let before = world.azure();
        let web = with_spec(service("web", &[80]), "ipFamilies", json!(["IPv4", "IPv6"]));
        serve(&world, web).await;
        let ipv6 =
            world.service("web").unwrap()["status"]["loadBalancer"]["ingress"][1]["ip"].take();
        let state = world.mock.state();
        let reached = trace(
            &state,
            "2001:db8:ffff::1",
            ipv6.as_str().unwrap(),
            Protocol::Tcp,
            80,
        );
        assert_eq!(reached.map(|deliveries| deliveries.len()), Ok(3));
        world.delete("web");
        world.converge().await;
        assert_eq!(world.azure(), before);
    }
}

#[tokio::test]
async fn a_stopped_instance_joins_and_leaves_only_once_it_runs() {
    let world = world_of(uniform()).await;
    let master = world.layout.masters().remove(2);
    let power = |state: &str| {
        let view = json!({"statuses": [{"code": "ProvisioningState/succeeded"}, {"code": format!("PowerState/{state}")}]});
        world
            .mock
            .edit(&master.vm_id, |it| it["properties"]["instanceView"] = view)
            .unwrap();
        world.mock.clear_calls();
    };
    power("deallocated");
    world.apply(service("web", &[80]));
    assert_says(
        &world.converge().await,
        Code::NodeCannotJoin,
        &master.name,
        &["stopped"],
    );
    assert!(!written_paths(&world).contains(&master.vm_id));
    power("running");
    world.converge().await;
    world.assert_served("web");

    power("stopped");
    world.delete("web");
    world.converge().await;
    assert_eq!(world.service("web"), None);
    assert!(!written_paths(&world).contains(&master.vm_id));
    power("running");
    world.converge().await;
    assert_eq!(our_pool(&world, &api_load_balancer(&world)), None);
}
