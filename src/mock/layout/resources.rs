//! A layout's network and machines as ARM resources.

use serde_json::{Value, json};

use super::{Egress, Layout, Machine, SecurityGroups, Sku};
use crate::mock::LOCATION;
use crate::mock::json::reference;

/// An ID, and the body to put there.
pub(super) type Resource = (String, Value);

impl Layout {
    /// Every resource, each after those that it refers to.
    pub(in crate::mock) fn resources(&self) -> Vec<Resource> {
        let mut resources = self.network();
        resources.extend(self.load_balancers());
        for machine in self.machines() {
            resources.extend(
                machine
                    .security_group_id
                    .clone()
                    .map(|id| self.security_group(id)),
            );
            resources.extend(
                machine
                    .public_ip_id
                    .clone()
                    .map(|id| public_ip(id, self.sku)),
            );
            resources.extend(
                self.availability_set_id(&machine)
                    .filter(|_| machine.index == 0)
                    .map(|id| resource(id, json!({}))),
            );
            resources.extend([self.nic(&machine), self.vm(&machine)]);
        }
        resources
    }

    fn network(&self) -> Vec<Resource> {
        let mut resources = vec![self.security_group(self.security_group_id())];
        let mut subnet = json!({"addressPrefix": Self::SUBNET});
        if self.security_groups != SecurityGroups::PerNic {
            subnet["networkSecurityGroup"] = reference(self.security_group_id());
        }
        if self.egress == Egress::NatGateway {
            let (ip, gateway) = (
                self.id("publicIPAddresses", "demo-nat-ip"),
                self.id("natGateways", "demo-nat"),
            );
            subnet["natGateway"] = reference(&gateway);
            let properties = json!({"publicIpAddresses": [reference(&ip)]});
            resources.extend([
                public_ip(ip, Sku::Standard),
                with_sku(resource(gateway, properties), Sku::Standard),
            ]);
        }
        let properties = json!({
            "addressSpace": {"addressPrefixes": ["10.0.0.0/8"]},
            "subnets": [child(self.names().subnet, subnet)],
        });
        resources.push(resource(self.virtual_network_id(), properties));
        resources
    }

    fn security_group(&self, id: String) -> Resource {
        let allow = |(name, priority): (&str, u16), port: u16| {
            let properties = json!({
                "priority": priority, "direction": "Inbound", "access": "Allow", "protocol": "Tcp",
                "sourceAddressPrefix": "*", "sourcePortRange": "*",
                "destinationAddressPrefix": "*", "destinationPortRange": port.to_string(),
            });
            child(name, properties)
        };
        let names = self.names();
        resource(
            id,
            json!({"securityRules": [allow(names.allow_api, self.api_port), allow(names.allow_ssh, 22)]}),
        )
    }

    fn nic(&self, machine: &Machine) -> Resource {
        let subnet = reference(self.subnet_id());
        let primary = json!({
            "primary": true,
            "subnet": subnet,
            "privateIPAllocationMethod": "Static",
            "privateIPAddress": machine.address,
            "publicIPAddress": machine.public_ip_id.as_ref().map(reference),
            "loadBalancerBackendAddressPools": references(self.pools_of(machine)),
            "loadBalancerInboundNatRules": references(self.ssh_rule_of(machine)),
        });
        let secondaries = (0..self.secondary_ip_configurations).map(|_| json!({"subnet": subnet}));
        let configurations = [primary].into_iter().chain(secondaries).zip(1..);
        let properties = json!({
            "ipConfigurations": Value::from_iter(configurations.map(|(properties, n)| child(&format!("ipconfig{n}"), properties))),
            "networkSecurityGroup": machine.security_group_id.as_ref().map(reference),
            "dnsSettings": {"dnsServers": []},
            "nicType": "Standard",
        });
        resource(machine.nic_id.clone(), properties)
    }

    fn vm(&self, machine: &Machine) -> Resource {
        let properties = json!({
            "hardwareProfile": {"vmSize": "Standard_D2s_v3"},
            "osProfile": {"computerName": machine.name},
            "networkProfile": {"networkInterfaces": [{"id": machine.nic_id, "properties": {"primary": true}}]},
            "availabilitySet": self.availability_set_id(machine).map(reference),
        });
        resource(machine.vm_id.clone(), properties)
    }

    fn availability_set_id(&self, machine: &Machine) -> Option<String> {
        let names = self.names();
        let name = if machine.is_master {
            names.masters_set
        } else {
            names.workers_set
        };
        self.availability_set
            .then(|| self.compute_id("availabilitySets", name))
    }
}

pub(super) fn resource(id: String, properties: Value) -> Resource {
    (
        id,
        json!({"location": LOCATION, "tags": {"owner": "platform-team"}, "properties": properties}),
    )
}

pub(super) fn with_sku((id, mut body): Resource, sku: Sku) -> Resource {
    body["sku"] = json!({"name": format!("{sku:?}")});
    (id, body)
}

pub(super) fn public_ip(id: String, sku: Sku) -> Resource {
    with_sku(
        resource(id, json!({"publicIPAllocationMethod": "Static"})),
        sku,
    )
}

pub(super) fn child(name: &str, properties: Value) -> Value {
    json!({"name": name, "properties": properties})
}

/// Azure leaves out a list of references that is empty.
fn references(ids: impl IntoIterator<Item = String>) -> Option<Vec<Value>> {
    Some(ids.into_iter().map(reference).collect::<Vec<_>>()).filter(|list| !list.is_empty())
}
