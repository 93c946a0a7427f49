//! A layout's scale sets.

use serde_json::{Value, json};

use super::resources::{Resource, child, resource};
use super::{Layout, Machine};
use crate::mock::cloud::name_of;
use crate::mock::json::reference;

impl Layout {
    /// The set makes its own instances. Their NICs come first only to fix their addresses.
    pub(super) fn uniform_scale_set(&self, machines: &[Machine]) -> Vec<Resource> {
        let nics = machines.iter().map(|machine| self.nic(machine));
        let set = machines
            .first()
            .and_then(|first| self.scale_set(first, "Uniform"));
        let sized = set.map(|(id, mut set)| {
            set["sku"]["capacity"] = machines.len().into();
            (id, set)
        });
        nics.chain(sized).collect()
    }

    pub(super) fn flexible_scale_set(&self, first: &Machine) -> Option<Resource> {
        let (id, mut set) = self.scale_set(first, "Flexible")?;
        set["zones"] = json!(["1", "2", "3"]);
        set["properties"]["virtualMachineProfile"]["networkProfile"]["networkApiVersion"] =
            "2020-11-01".into();
        Some((id, set))
    }

    fn scale_set(&self, first: &Machine, mode: &str) -> Option<Resource> {
        let id = first.set_id.clone()?;
        let subnet = reference(self.subnet_id());
        let primary = json!({
            "primary": true,
            "subnet": subnet,
            "loadBalancerBackendAddressPools": Value::from_iter(self.pools_of(first).iter().map(reference)),
            "loadBalancerInboundNatPools": Value::from_iter(self.ssh_pool_of(first).map(reference)),
        });
        let ipv6 =
            (self.dual_stack).then(|| json!({"subnet": subnet, "privateIPAddressVersion": "IPv6"}));
        let nic = json!({
            "primary": true,
            "futureSetting": "kept",
            "ipConfigurations": self.ip_configurations(primary, ipv6),
        });
        let properties = json!({
            "orchestrationMode": mode,
            "upgradePolicy": {"mode": "Manual"},
            "virtualMachineProfile": {
                "osProfile": {"computerNamePrefix": name_of(&id)},
                "storageProfile": {"imageReference": {"offer": "demo-linux", "version": "latest"}},
                "extensionProfile": {"extensions": [child("bootstrap", json!({"settings": {"token": "bootstrap-secret"}}))]},
                "networkProfile": {"networkInterfaceConfigurations": [child(name_of(&first.nic_id), nic)]},
            },
        });
        let (id, mut set) = resource(id, properties);
        set["sku"] = json!({"name": "Standard_D2s_v3"});
        Some((id, set))
    }
}
