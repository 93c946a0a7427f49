//! Pods, workloads and edits by hand, for the audit to find.

use masterlb::audit::Report;
use masterlb::audit::report::ServiceReport;
use serde_json::{Value, json};

use crate::serving::kit::{api_load_balancer, array, inbound_tcp};
use crate::support::world::{World, service};

pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// A Service on port 80 for the pods labelled `app: NAME`.
pub fn selecting(name: &str) -> Value {
    let mut service = service(name, &[80]);
    service["spec"]["selector"] = json!({ "app": name });
    service
}

fn pod_spec(more: Value) -> Value {
    let mut spec = json!({
        "containers": [{ "name": "main", "image": "example.invalid/app" }],
        "automountServiceAccountToken": false,
    });
    spec.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    spec
}

/// Its pods are labelled `app: NAME`, and have `spec` besides one container.
pub fn workload(kind: &str, name: &str, spec: Value) -> Value {
    let labels = json!({ "app": name });
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": { "namespace": "default", "name": name },
        "spec": {
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": pod_spec(spec) },
        },
    })
}

pub fn pod(name: &str, app: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": { "namespace": "default", "name": name, "labels": { "app": app } },
        "spec": pod_spec(spec),
    })
}

/// The mirror of a static pod on the first master. `command` is split at spaces.
pub fn static_pod(command: &str) -> Value {
    let words: Vec<&str> = command.split_whitespace().collect();
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "namespace": "kube-system", "name": words[0],
            "annotations": { "kubernetes.io/config.mirror": "0" },
        },
        "spec": {
            "nodeName": "demo-master-0",
            "containers": [{ "name": "main", "image": "example.invalid/k8s", "command": words }],
        },
    })
}

pub fn on_host_port(port: u16) -> Value {
    let ports = json!([{ "containerPort": port, "hostPort": port }]);
    json!([{ "name": "main", "image": "example.invalid/app", "ports": ports }])
}

pub fn edit_masters(world: &World, edit: impl Fn(&mut Value)) {
    for master in world.layout.masters() {
        world.cluster.edit_node(&master.name, &edit);
    }
}

pub fn remove_pods(world: &World, name: &str) {
    world
        .cluster
        .put(json!({ "kind": "Endpoints", "metadata": { "name": name } }));
}

pub fn edit_load_balancer(world: &World, edit: impl FnOnce(&mut Value)) {
    world.mock.edit(&api_load_balancer(world), edit).unwrap();
}

/// The properties of the newest entry of one of a load balancer's arrays.
pub fn last<'a>(lb: &'a mut Value, name: &str) -> &'a mut Value {
    &mut array(lb, name).last_mut().unwrap()["properties"]
}

/// A TCP rule from anywhere to anywhere.
pub fn add_security_rule(world: &World, group: &str, access: &str, priority: u16, port: &str) {
    let properties = inbound_tcp(priority, access, "*", "*", port);
    let id = format!("{group}/securityRules/by-hand-{priority}");
    world
        .mock
        .put(&id, json!({ "properties": properties }))
        .unwrap();
}

#[track_caller]
pub fn reported<'a>(report: &'a Report, name: &str) -> &'a ServiceReport {
    let mut services = report.services.iter();
    services.find(|service| service.name == name).expect(name)
}
