//! Gates that no real provider here can show, and the manual cures. `stock_provider::gates` has the rest.

use masterlb::audit::Report;
use masterlb::audit::gates::GateKind::{self, *};
use masterlb::mock::Layout;
use masterlb::model::Code;
use serde_json::{Value, json};

use super::kit::{CONTROL_PLANE, edit_masters, static_pod};
use crate::coexistence::{EXCLUDE_LABEL, companion_on, serve_as_stock, unbalanced};
use crate::support::world::{World, finding, service};

const MASTER: &str = "node-role.kubernetes.io/master";

/// A stock Service with an empty pool, which the masters could join.
async fn empty_pool(version: &str, labels: Value) -> World {
    let world = companion_on(unbalanced()).await;
    world.cluster.set_version(version);
    edit_masters(&world, |node| node["metadata"]["labels"] = labels.clone());
    serve_as_stock(&world, service("web", &[80]));
    world
}

fn gates(report: &Report) -> Vec<(GateKind, bool)> {
    let gates = report.nodes[0].stock_provider_skips_for.iter();
    gates.map(|gate| (gate.gate, gate.certain)).collect()
}

async fn remedy(world: &World) -> String {
    finding(&world.audit().await, Code::MasterNotInPool, "web")
        .remedy
        .clone()
}

#[tokio::test]
async fn every_gate_is_named_and_not_only_the_first() {
    let world = companion_on(Layout::named("aks-engine").unwrap()).await;
    world.cluster.set_version("v1.18.19");
    edit_masters(&world, |node| node["spec"]["unschedulable"] = json!(true));
    serve_as_stock(&world, service("web", &[80]));
    let report = world.audit().await;
    let all = [
        LegacyRoleLabel,
        ExclusionLabel,
        Cordoned,
        MasterOnStandard,
        OtherLoadBalancer,
    ];
    assert_eq!(gates(&report), all.map(|gate| (gate, true)));
    let found = finding(&report, Code::MasterNotInPool, "web");
    for gate in &report.nodes[0].stock_provider_skips_for {
        assert!(found.message.contains(&gate.reason), "{found:#?}");
    }
    // Neither manual cure gets a NIC into a second public load balancer.
    assert!(
        !found.remedy.contains("label") && !found.remedy.contains("Legacy"),
        "{found:#?}"
    );
}

#[tokio::test]
async fn the_control_plane_label_counts_only_for_the_out_of_tree_provider() {
    for (version, pod, expected) in [
        (
            "v1.29.4",
            Some("kube-controller-manager --cloud-provider=azure"),
            None,
        ),
        (
            "v1.29.4",
            Some("kube-controller-manager --cloud-provider external"),
            Some(true),
        ),
        (
            "v1.29.4",
            Some("cloud-controller-manager --cloud-provider=azure"),
            Some(true),
        ),
        ("v1.29.4", None, Some(false)),
        ("v1.30.0+rke2r1", None, Some(true)),
    ] {
        let world = empty_pool(version, json!({ CONTROL_PLANE: "" })).await;
        pod.into_iter()
            .for_each(|command| world.cluster.put(static_pod(command)));
        let expected = Vec::from_iter(expected.map(|certain| (MasterOnStandard, certain)));
        assert_eq!(gates(&world.audit().await), expected, "{version} {pod:?}");
    }
}

#[tokio::test]
async fn ip_based_pools_skip_masters_whatever_the_switch_says() {
    let mut world = empty_pool("v1.34.3", json!({ CONTROL_PLANE: "" })).await;
    world.settings.stock.includes_masters = true;
    assert_eq!(gates(&world.audit().await), []);
    world.settings.stock.ip_pools = true;
    assert_eq!(gates(&world.audit().await), [(MasterInIpPool, true)]);
}

#[tokio::test]
async fn the_feature_gate_is_offered_only_where_it_would_work() {
    for (version, labels, is_offered) in [
        ("v1.20.3", json!({ MASTER: "" }), true),
        ("v1.20.3", json!({ MASTER: "", EXCLUDE_LABEL: "" }), true),
        (
            "v1.20.3",
            json!({ MASTER: "", "kubernetes.io/role": "master" }),
            false,
        ),
        ("v1.21.0", json!({ MASTER: "", EXCLUDE_LABEL: "" }), false),
    ] {
        let remedy = remedy(&empty_pool(version, labels).await).await;
        assert_eq!(
            remedy.contains("LegacyNodeRoleBehavior=false"),
            is_offered,
            "{version}: {remedy}"
        );
        assert!(
            remedy.starts_with("masterlb adds them") && remedy.contains("nodes prepare --unlabel"),
            "{remedy}"
        );
        assert!(!remedy.contains("does not last"), "{remedy}");
    }
}

#[tokio::test]
async fn an_installer_that_puts_labels_back_is_named() {
    let kublr = empty_pool(
        "v1.20.3",
        json!({ MASTER: "", EXCLUDE_LABEL: "", "kublr.io/node-group": "master" }),
    )
    .await;
    let aks_engine = empty_pool(
        "v1.20.3",
        json!({ MASTER: "", "kubernetes.azure.com/role": "master" }),
    )
    .await;
    let talos = empty_pool("v1.31.1", json!({ CONTROL_PLANE: "", EXCLUDE_LABEL: "" })).await;
    edit_masters(&talos, |node| {
        node["status"]["nodeInfo"] = json!({ "osImage": "Talos (v1.8.0)" })
    });
    let kublr_keys = [
        "label-master.manifest",
        "extensions.templates_label_master_manifest",
        "labels.node_kubernetes_io_exclude_from_external_load_balancers",
        "values.legacynoderolebehavior.value",
        "kubelet_config.featureGates.LegacyNodeRoleBehavior",
    ];
    for (world, words) in [
        (kublr, &kublr_keys[..]),
        (aks_engine, &["label-nodes.service"]),
        (talos, &["machine.nodeLabels"]),
    ] {
        let remedy = remedy(&world).await;
        assert!(words.iter().all(|word| remedy.contains(word)), "{remedy}");
    }
}
