//! Services, as their authors make, edit and delete them.

use masterlb::mock::{LOCATION, stock};
use serde_json::{Value, json};

use super::World;
use crate::checker::STOCK_FINALIZER;
use crate::checker::entries::{items, text};
use crate::history::{Edit, Kind, Port, Spec, Trait};

pub const REJECTED_PORT: u16 = 666;
/// Within the source ranges of the Services that have any.
pub const PERMITTED_CLIENT: &str = "198.51.100.7";
const SHARED_PUBLIC_IP: &str = "their-ip";

impl World {
    pub(super) fn make_shared_address(&self) {
        let sku = json!({"name": self.mock.cloud_config()["loadBalancerSku"]});
        let properties = json!({"publicIPAllocationMethod": "Static"});
        let body = json!({"location": LOCATION, "sku": sku, "properties": properties});
        let id = self.layout().id("publicIPAddresses", SHARED_PUBLIC_IP);
        self.mock.put(&id, body).unwrap();
    }

    fn shared_private_address(&self) -> &'static str {
        match self.mock.cloud_config()["subnetName"] == "node-subnet" {
            true => "10.2.1.50",
            false => "10.240.1.50",
        }
    }

    /// Whether the spec names this frontend's address.
    pub(super) fn asks_for(&self, spec: &Spec, frontend: &Value) -> bool {
        let has = &frontend["properties"];
        spec.traits.contains(&Trait::SharedAddress)
            && match spec.traits.contains(&Trait::Internal) {
                true => has["privateIPAddress"] == self.shared_private_address(),
                false => text(&has["publicIPAddress"], "id").ends_with(SHARED_PUBLIC_IP),
            }
    }

    pub(super) fn allow_private_links(&self) {
        for network in self.mock.state().list("virtualNetworks") {
            let allow = |network: &mut Value| {
                for subnet in network["properties"]["subnets"].as_array_mut().unwrap() {
                    subnet["properties"]["privateLinkServiceNetworkPolicies"] = json!("Disabled");
                }
            };
            self.mock
                .edit(network["id"].as_str().unwrap(), allow)
                .unwrap();
        }
    }

    pub(super) fn leave_stock_service(&self) {
        let spec = Spec {
            kind: Kind::NoClass,
            ports: vec![Port::Web],
            traits: Vec::new(),
        };
        self.apply_service(0, spec);
        let before = self.mock.state();
        self.cluster.edit_service("default", &name(0), |service| {
            self.facts().ledger.note_unmarked(service);
            stock::serve(&self.mock, service).unwrap()
        });
        (self.facts().ledger).note_stock_entries(&name(0), &before, &self.mock.state());
    }

    /// While `release` runs, any Service with no class may be handed back.
    pub fn note_release(&self) {
        for service in self.cluster.services() {
            if service["spec"]["loadBalancerClass"].is_null() {
                self.facts().ledger.note_unmarked(&service);
            }
        }
    }

    pub(super) fn apply_service(&self, slot: u8, mut spec: Spec) {
        let name = name(slot);
        let live = self.cluster.service("default", &name);
        if (live.as_ref()).is_some_and(|it| !it["metadata"]["deletionTimestamp"].is_null()) {
            return;
        }
        let old = live.as_ref().and(self.facts().specs.get(&name).cloned());
        let has_class = |kind| matches!(kind, Kind::OurClass | Kind::NoClass | Kind::OtherClass);
        // Kubernetes lets a class change only with the type.
        if let Some(old) = old
            .as_ref()
            .filter(|old| has_class(old.kind) && has_class(spec.kind))
        {
            spec.kind = old.kind;
        }
        // The stock finalizer would then be the other controller's to remove.
        let mut finalizers = live
            .iter()
            .flat_map(|it| items(&it["metadata"]["finalizers"]));
        if spec.kind == Kind::OtherClass && finalizers.any(|it| it == STOCK_FINALIZER) {
            return;
        }
        let is_dual_stack = self.layout().nodes()[0]["status"]["addresses"][2].is_object();
        let config = self.mock.cloud_config();
        let can_have_link = spec.traits.contains(&Trait::Internal)
            && config["loadBalancerSku"]
                .as_str()
                .is_some_and(|it| it.eq_ignore_ascii_case("standard"))
            && config["loadBalancerBackendPoolConfigurationType"] != "nodeIP";
        spec.traits.retain(|it| match it {
            Trait::PrivateLink => can_have_link,
            Trait::DualStack => is_dual_stack && spec.kind != Kind::Exposed,
            Trait::Local | Trait::SourceRanges => has_class(spec.kind),
            _ => true,
        });
        let mut service = self.manifest(&name, &spec);
        // As `kubectl apply` does, this keeps the annotations that others wrote.
        let annotations = live
            .iter()
            .filter_map(|it| it["metadata"]["annotations"].as_object());
        for (key, value) in annotations.flatten() {
            if key.starts_with("masterlb.io/") && key != "masterlb.io/expose" {
                service["metadata"]["annotations"][key] = value.clone();
            }
        }
        self.cluster.put(service);
        let pod = json!({"ip": "10.244.0.7", "nodeName": self.layout().masters()[0].name});
        self.cluster.put(
            json!({"kind": "Endpoints", "metadata": {"name": name}, "subsets": [{"addresses": [pod]}]}),
        );
        let asks_for_another =
            old.is_some_and(|old| old.choice_of_address() != spec.choice_of_address());
        let facts = &mut *self.facts();
        if live.is_none() {
            facts.ledger.note_new_service(&name);
        }
        if spec.traits.contains(&Trait::SharedAddress) {
            facts.ledger.note_sharer(&name);
        }
        facts.ledger.note_heir(&name, &spec);
        facts.ledger.note_edit(&name, asks_for_another);
        facts.specs.insert(name, spec);
    }

    pub(super) fn edit_service(&self, slot: u8, edit: Edit) {
        let spec = self.facts().specs.get(&name(slot)).cloned();
        let Some(mut spec) = spec else { return };
        match edit {
            Edit::TogglePort(port) => toggle(&mut spec.ports, port),
            Edit::ToggleTrait(it) => toggle(&mut spec.traits, it),
            Edit::Become(kind) => spec.kind = kind,
        }
        if !spec.ports.is_empty() {
            self.apply_service(slot, spec);
        }
    }

    pub(super) fn restore_service(&self, slot: u8) {
        let backup = self.facts().specs.get(&name(slot)).cloned();
        if let Some(spec) = backup {
            self.delete_service(slot, true);
            self.apply_service(slot, spec);
        }
    }

    pub(super) fn delete_service(&self, slot: u8, by_force: bool) {
        let name = name(slot);
        if let Some(service) = self.cluster.service("default", &name) {
            let facts = &mut *self.facts();
            let spec = facts.specs.get(&name).filter(|_| by_force).cloned();
            (facts.ledger).note_deletion(&shown(service), spec, &self.mock.state());
        }
        if let Some(service) = self.cluster.service("default", &name).filter(|_| by_force) {
            self.facts()
                .ledger
                .note_force_delete(&service, &self.mock.state());
            let strike = |service: &mut Value| service["metadata"]["finalizers"] = Value::Null;
            self.cluster.edit_service("default", &name, strike);
        }
        self.cluster.delete_service("default", &name);
        let facts = &mut *self.facts();
        facts.specs.remove(&name);
        facts.ledger.note_edit(&name, false);
    }

    fn manifest(&self, name: &str, spec: &Spec) -> Value {
        let port = |port: &Port| {
            let (number, protocol) = match port {
                Port::Web => (80, "TCP"),
                Port::OtherWeb => (8080, "TCP"),
                Port::Dns => (53, "UDP"),
                Port::Api => (self.layout().api_port(), "TCP"),
                Port::Ssh => (22, "TCP"),
                Port::Rejected => (REJECTED_PORT, "TCP"),
            };
            json!({"name": format!("p{number}"), "port": number, "protocol": protocol})
        };
        let ports = Value::from_iter(spec.ports.iter().map(port));
        let (mut notes, mut body) = (json!({}), json!({"type": "LoadBalancer", "ports": ports}));
        match spec.kind {
            Kind::NoClass => {}
            Kind::OurClass => body["loadBalancerClass"] = json!("masterlb.io/azure"),
            Kind::OtherClass => body["loadBalancerClass"] = json!("example.com/other"),
            Kind::ClusterIp => body["type"] = json!("ClusterIP"),
            Kind::Exposed => {
                body["type"] = json!("NodePort");
                notes["masterlb.io/expose"] = json!("true");
            }
        }
        let mut annotate = |key: &str, value: &str| {
            notes[format!("service.beta.kubernetes.io/azure-{key}")] = json!(value)
        };
        for it in &spec.traits {
            match it {
                Trait::Internal => annotate("load-balancer-internal", "true"),
                Trait::SharedAddress if spec.traits.contains(&Trait::Internal) => {
                    annotate("load-balancer-ipv4", self.shared_private_address())
                }
                Trait::SharedAddress => annotate("pip-name", SHARED_PUBLIC_IP),
                Trait::NoFloatingIp => annotate("disable-load-balancer-floating-ip", "true"),
                Trait::Invalid => annotate("load-balancer-tcp-idle-timeout", "soon"),
                Trait::PrivateLink => annotate("pls-create", "true"),
                Trait::Local => body["externalTrafficPolicy"] = json!("Local"),
                Trait::DualStack => body["ipFamilies"] = json!(["IPv4", "IPv6"]),
                Trait::SourceRanges => {
                    let mut ranges = vec!["198.51.100.0/24", "10.1.0.0/24"];
                    if spec.traits.contains(&Trait::DualStack) {
                        ranges.extend(["2001:db8:c11e::/48", "fd00:0:0:1::/64"]);
                    }
                    body["loadBalancerSourceRanges"] = json!(ranges);
                }
            }
        }
        json!({"kind": "Service", "metadata": {"name": name, "annotations": notes}, "spec": body})
    }
}

/// The Service with an exposed one's address where a LoadBalancer has it.
pub fn shown(mut service: Value) -> Value {
    let annotated = service["metadata"]["annotations"]["masterlb.io/address"].clone();
    if service["status"]["loadBalancer"]["ingress"].is_null() && annotated.is_string() {
        service["status"]["loadBalancer"]["ingress"] = json!([{"ip": annotated}]);
    }
    service
}

pub(super) fn name(slot: u8) -> String {
    format!("s{slot}")
}

fn toggle<T: PartialEq>(list: &mut Vec<T>, item: T) {
    match list.iter().position(|it| *it == item) {
        Some(index) => _ = list.remove(index),
        None => list.push(item),
    }
}
