//! A layout as Kubernetes and the cloud provider know it.

use serde_json::{Value, json};

use super::{Layout, Machine};
use crate::mock::{CLIENT_ID, CLIENT_SECRET, LOCATION, SUBSCRIPTION_ID, TENANT_ID};

const EXCLUSION_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

impl Layout {
    /// The Node objects, masters first, labelled and tainted as the installer leaves them.
    pub fn nodes(&self) -> Vec<Value> {
        self.machines()
            .iter()
            .map(|machine| self.node(machine))
            .collect()
    }

    /// The Endpoints of `default/kubernetes`.
    pub fn api_endpoints(&self) -> Value {
        let addresses: Vec<_> = self
            .masters()
            .iter()
            .map(|master| json!({"ip": master.address}))
            .collect();
        json!({
            "apiVersion": "v1",
            "kind": "Endpoints",
            "metadata": {"namespace": "default", "name": "kubernetes"},
            "subsets": [{"addresses": addresses, "ports": [{"name": "https", "port": self.api_port, "protocol": "TCP"}]}],
        })
    }

    pub(in crate::mock) fn cloud_config(&self) -> Value {
        let names = self.names();
        let primary_set = match self.workers {
            _ if !self.availability_set => "",
            0 if !self.is_aks_engine() => names.masters_set,
            _ => names.workers_set,
        };
        json!({
            "cloud": "AzureStackCloud",
            "disableAzureStackCloud": true,
            "cloudConfigType": "file",
            "tenantId": TENANT_ID,
            "subscriptionId": SUBSCRIPTION_ID,
            "aadClientId": CLIENT_ID,
            "aadClientSecret": CLIENT_SECRET,
            "useInstanceMetadata": false,
            "useManagedIdentityExtension": false,
            "resourceGroup": Self::RESOURCE_GROUP,
            "location": LOCATION,
            "vmType": "standard",
            "vnetName": names.network,
            "vnetResourceGroup": "",
            "subnetName": names.subnet,
            "securityGroupName": names.security_group,
            "primaryAvailabilitySetName": primary_set,
            "loadBalancerSku": format!("{:?}", self.sku).to_lowercase(),
        })
    }

    fn node(&self, machine: &Machine) -> Value {
        let (mut labels, taints) = self.role(machine);
        labels["kubernetes.io/hostname"] = machine.name.as_str().into();
        labels["kubernetes.io/os"] = "linux".into();
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": machine.name, "labels": labels},
            "spec": {"providerID": format!("azure://{}", machine.vm_id), "taints": taints},
            "status": {
                "addresses": [{"type": "InternalIP", "address": machine.address}, {"type": "Hostname", "address": machine.name}],
                "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            },
        })
    }

    /// The labels and taints that tell a machine's role.
    fn role(&self, machine: &Machine) -> (Value, Value) {
        match (machine.is_master, self.is_aks_engine()) {
            (false, false) => (json!({}), json!([])),
            (false, true) => (
                json!({"kubernetes.azure.com/role": "agent", "kubernetes.io/role": "agent"}),
                json!([]),
            ),
            (true, false) => (
                json!({"node-role.kubernetes.io/control-plane": "", EXCLUSION_LABEL: ""}),
                json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]),
            ),
            (true, true) => (
                json!({
                    "kubernetes.azure.com/role": "master",
                    "kubernetes.io/role": "master",
                    "node-role.kubernetes.io/master": "",
                    EXCLUSION_LABEL: "true",
                }),
                json!([{"key": "node-role.kubernetes.io/master", "value": "true", "effect": "NoSchedule"}]),
            ),
        }
    }
}
