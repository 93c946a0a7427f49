//! The switches of the cluster in memory. What it shares with real servers is tested beside them.

use futures::FutureExt;
use serde_json::json;

use super::*;
use crate::model::cluster::{FINALIZER, Service, ServiceEdit};

fn web(ports: Value) -> Value {
    let spec = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": ports});
    json!({"kind": "Service", "metadata": {"name": "web"}, "spec": spec})
}

fn cluster() -> MemoryCluster {
    let cluster = MemoryCluster::new(vec![json!({"metadata": {"name": "m0"}})], json!({}));
    cluster.put(web(json!([{"port": 80}])));
    cluster
}

async fn read_web(cluster: &MemoryCluster) -> Service {
    cluster.read().await.unwrap().services.remove(0)
}

async fn hold_web(cluster: &MemoryCluster) -> Result<(), ClusterError> {
    let service = read_web(cluster).await;
    let change = ServiceChange {
        key: service.key,
        uid: service.uid,
        resource_version: service.resource_version,
        edit: ServiceEdit::Metadata {
            finalizers: vec![FINALIZER.into()],
            annotations: Default::default(),
        },
    };
    cluster.apply(&change).await
}

#[tokio::test]
async fn a_replaced_service_keeps_its_ports_and_gets_free_ones() {
    let cluster = cluster();
    let ports = json!([{"port": 53}, {"port": 80}, {"port": 443, "nodePort": 30002}]);
    cluster.put(web(ports));
    let service = read_web(&cluster).await;
    let node_ports: Vec<_> = service.ports.iter().flat_map(|p| p.node_port).collect();
    assert_eq!(node_ports, [30003, 30000, 30002]);
    assert_eq!(service.health_check_node_port, Some(30001));
}

#[tokio::test]
async fn frozen_reads_show_our_writes_but_nobody_elses() {
    let cluster = cluster();
    cluster.freeze_reads(true);
    cluster.delete_node("m0");
    hold_web(&cluster).await.unwrap();
    assert_eq!(read_web(&cluster).await.finalizers, [FINALIZER]);
    assert_eq!(cluster.read().await.unwrap().nodes.len(), 1);
    assert_eq!(cluster.read_live().await.unwrap().nodes, []);
}

#[tokio::test]
async fn only_other_peoples_changes_wake_it() {
    let cluster = cluster();
    let has_changed = || cluster.changed().now_or_never().is_some();
    assert!(has_changed());
    hold_web(&cluster).await.unwrap();
    assert!(!has_changed());
    cluster.after_write(|cluster, _| cluster.delete_node("m0"));
    hold_web(&cluster).await.unwrap();
    assert!(has_changed());
}

#[tokio::test]
async fn failures_strike_only_where_they_are_set() {
    let cluster = cluster();
    cluster.fail_live_reads(true);
    assert!(cluster.read().await.is_ok() && cluster.read_live().await.is_err());
    cluster.fail_writes_to("default", "web", true);
    assert!(!hold_web(&cluster).await.unwrap_err().is_conflict());
    assert_eq!(cluster.writes(), []);
}
