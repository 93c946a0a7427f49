//! Kubernetes objects and writes for the tests on real API servers.

use masterlb::cluster::Cluster;
use masterlb::model::cluster::{FINALIZER, Service, ServiceChange, ServiceEdit};
use serde_json::{Value, json};

use crate::support::apiserver::ApiServer;

pub fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
}

pub fn service(name: &str, kind: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"type": kind, "ports": [{"port": 80}]},
    })
}

/// With a ready pod on each of `nodes`, at 10.0.0.4 and up, and an unready one elsewhere.
pub fn endpoints(name: &str, nodes: &[&str]) -> Value {
    let address = |(node, host)| json!({"ip": format!("10.0.0.{host}"), "nodeName": node});
    json!({
        "apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": name},
        "subsets": [{
            "addresses": nodes.iter().zip(4..).map(address).collect::<Value>(),
            "notReadyAddresses": [{"ip": "10.0.1.1", "nodeName": "elsewhere"}],
            "ports": [{"port": 6443}],
        }],
    })
}

/// Gives the user `limited` a ClusterRole with these rules.
pub async fn grant(server: &ApiServer, name: &str, rules: Value) {
    let metadata = json!({"name": name});
    let role = json!({"kind": "ClusterRole", "metadata": metadata, "rules": rules});
    server.create(role).await;
    let binding = json!({
        "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": "limited"}],
    });
    server.create(binding).await;
}

pub async fn find(cluster: &dyn Cluster, name: &str) -> Option<Service> {
    let services = cluster.read().await.unwrap().services;
    services.into_iter().find(|found| found.key.name == name)
}

pub fn change(service: &Service, edit: ServiceEdit) -> ServiceChange {
    ServiceChange {
        key: service.key.clone(),
        uid: service.uid.clone(),
        resource_version: service.resource_version.clone(),
        edit,
    }
}

/// Reads the Service, writes to it, and returns what the very next read shows.
pub async fn edit(cluster: &dyn Cluster, name: &str, edit: ServiceEdit) -> Option<Service> {
    let service = find(cluster, name).await.unwrap();
    cluster.apply(&change(&service, edit)).await.unwrap();
    find(cluster, name).await
}

pub fn hold() -> ServiceEdit {
    ServiceEdit::Metadata {
        finalizers: vec![FINALIZER.into()],
        annotations: Default::default(),
    }
}

pub fn let_go() -> ServiceEdit {
    ServiceEdit::Metadata {
        finalizers: Vec::new(),
        annotations: Default::default(),
    }
}

pub fn publish(address: &str) -> ServiceEdit {
    ServiceEdit::Ingress(vec![address.parse().unwrap()])
}
