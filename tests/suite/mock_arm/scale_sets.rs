//! Scale sets: what a write changes, and what Azure refuses of them.

use masterlb::mock::{Grouping, Layout, Sku};
use serde_json::{Value, json};

use super::bench::{Bench, Outcome, push, verdict};
use super::client::Client;

const CONFIGURATIONS: &str = "networkInterfaceConfigurations";

async fn uniform() -> (Bench, String, String) {
    let bench = Bench::on(&Layout::default().with_grouping(Grouping::UniformScaleSet)).await;
    let master = bench.layout().masters().remove(0);
    (bench, master.set_id.unwrap(), master.vm_id)
}

/// Puts a set's model, or an instance, into a pool.
fn join(bench: &Bench, id: &str, pool: &str) -> Outcome {
    bench.edit(id, |body| {
        let properties = &mut body["properties"];
        let profile = match properties.get("virtualMachineProfile") {
            Some(_) => &mut properties["virtualMachineProfile"]["networkProfile"],
            None => &mut properties["networkProfileConfiguration"],
        };
        let primary = &mut profile[CONFIGURATIONS][0]["properties"]["ipConfigurations"][0];
        push(
            &mut primary["properties"]["loadBalancerBackendAddressPools"],
            json!({"id": pool}),
        );
    })
}

fn members(bench: &Bench, pool: &str) -> usize {
    bench.get(pool)["properties"]["backendIPConfigurations"]
        .as_array()
        .map_or(0, Vec::len)
}

#[tokio::test]
async fn a_manual_model_reaches_only_new_instances_and_an_automatic_one_all() {
    for (mode, running) in [("Manual", 0), ("Automatic", 3)] {
        let (bench, set, instance) = uniform().await;
        bench.put(&bench.pool("nodes"), json!({})).unwrap();
        bench
            .edit(&set, |set| {
                set["properties"]["upgradePolicy"]["mode"] = json!(mode)
            })
            .unwrap();
        join(&bench, &set, &bench.pool("nodes")).unwrap();
        assert_eq!(members(&bench, &bench.pool("nodes")), running);
        assert_eq!(
            bench.get(&instance)["properties"]["latestModelApplied"],
            running > 0
        );
        bench
            .edit(&set, |set| set["sku"]["capacity"] = json!(4))
            .unwrap();
        assert_eq!(members(&bench, &bench.pool("nodes")), running + 1);
    }
}

#[tokio::test]
async fn a_pool_or_load_balancer_that_a_model_or_an_instance_names_cannot_go() {
    for is_model in [true, false] {
        let (bench, set, instance) = uniform().await;
        bench.put(&bench.pool("nodes"), json!({})).unwrap();
        join(
            &bench,
            if is_model { &set } else { &instance },
            &bench.pool("nodes"),
        )
        .unwrap();
        assert_eq!(
            verdict(bench.delete(&bench.pool("nodes"))),
            "MockPartInUseByScaleSet"
        );
        assert_eq!(
            verdict(bench.delete(&bench.lb)),
            "LoadBalancerInUseByVirtualMachineScaleSet"
        );
    }
}

#[tokio::test]
async fn a_set_takes_one_load_balancer_of_a_type_and_one_sku() {
    let (bench, set, instance) = uniform().await;
    let public = bench.another_lb(
        "second",
        "Standard",
        bench.public_frontend("second", "Standard"),
    );
    let basic = bench.another_lb("basic", "Basic", bench.private_frontend());
    for id in [&set, &instance] {
        assert_eq!(
            verdict(join(&bench, id, &public)),
            "VMScaleSetCannotUseMultipleLoadBalancersOfSameType"
        );
        assert_eq!(
            verdict(join(&bench, id, &basic)),
            "DifferentSkuLoadBalancerAndPublicIPAddressNotAllowedInVMSS"
        );
        assert_eq!(
            verdict(join(&bench, id, &bench.pool("missing"))),
            "InvalidResourceReference"
        );
    }
}

#[tokio::test]
async fn a_basic_load_balancer_takes_no_set_that_spans_zones() {
    let layout = Layout::default().with_grouping(Grouping::UniformScaleSet);
    let bench = Bench::on(&layout.with_sku(Sku::Basic)).await;
    let set = bench.layout().masters().remove(0).set_id.unwrap();
    let outcome = bench.edit(&set, |set| set["zones"] = json!(["1", "2"]));
    assert_eq!(
        verdict(outcome),
        "VMScaleSetCannotReferenceLoadbalancerWhenLargeScaleOrCrossAZ"
    );
}

#[tokio::test]
async fn a_nat_pools_backend_port_is_taken_on_every_instance() {
    let (bench, ..) = uniform().await;
    bench.add_public_frontend("a", "Standard");
    let rule = json!({"backendAddressPool": bench.part("backendAddressPools", "api-pool"), "backendPort": 22});
    assert_eq!(
        verdict(bench.add_rule("ssh", rule)),
        "RulesOfSameLoadBalancerTypeUseSameBackendPortProtocolAndVmssIPConfig"
    );
}

#[tokio::test]
async fn instances_and_their_nics_are_listed_by_set_and_not_by_group() {
    let (bench, set, instance) = uniform().await;
    let client = Client::sign_in(&bench).await;
    let count = async |path: String| {
        client.get(&path).await.body["value"]
            .as_array()
            .map(Vec::len)
    };
    let group = set.split("/providers/").next().unwrap();
    assert_eq!(count(format!("{set}/virtualMachines")).await, Some(3));
    assert_eq!(count(format!("{set}/networkInterfaces")).await, Some(3));
    assert_eq!(
        count(format!("{instance}/networkInterfaces")).await,
        Some(1)
    );
    assert_eq!(
        count(format!(
            "{group}/providers/Microsoft.Compute/virtualMachines"
        ))
        .await,
        Some(0)
    );
    assert_eq!(
        count(format!(
            "{group}/providers/Microsoft.Network/networkInterfaces"
        ))
        .await,
        Some(0)
    );
    assert_eq!(
        client.get(&format!("{instance}x")).await.outcome(),
        (400, "InvalidParameter")
    );
    assert_eq!(
        client
            .put(&bench.nic(0), &bench.get(&bench.nic(0)))
            .await
            .status,
        405
    );
}

#[tokio::test]
async fn a_write_keeps_what_it_leaves_out() {
    let (bench, set, instance) = uniform().await;
    let client = Client::sign_in(&bench).await;
    for id in [set, instance] {
        let before = bench.get(&id);
        assert_eq!(
            client
                .put(&id, &json!({"location": before["location"]}))
                .await
                .status,
            200
        );
        bench.finish_operations();
        let after: Value = bench.get(&id);
        assert_eq!(
            [&after["properties"], &after["tags"]],
            [&before["properties"], &before["tags"]]
        );
        assert_ne!(after["etag"], before["etag"]);
    }
}
