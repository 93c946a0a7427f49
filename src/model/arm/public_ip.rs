//! A public IP address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::json::Fields;
use super::{Resource, Sku};
use crate::model::ResourceId;

#[derive(Clone, Debug)]
pub struct PublicIp {
    pub resource: Resource,
    pub sku: Sku,
    /// A new one has none until its operation ends, and a dynamic one until it is attached.
    pub address: Option<IpAddr>,
    pub is_ipv6: bool,
    /// The frontend, IP configuration or NAT gateway that uses it.
    pub attached_to: Option<ResourceId>,
}

impl From<Resource> for PublicIp {
    fn from(resource: Resource) -> Self {
        let properties = resource.json.properties();
        let attached_to = properties.reference("ipConfiguration");
        Self {
            sku: resource.sku(),
            address: properties.parsed("ipAddress"),
            is_ipv6: properties.says("publicIPAddressVersion", "IPv6"),
            attached_to: attached_to.or_else(|| properties.reference("natGateway")),
            resource,
        }
    }
}

impl PublicIp {
    pub fn id(&self) -> &ResourceId {
        &self.resource.id
    }

    pub fn new_body(location: &str, sku: Sku, tags: &BTreeMap<String, String>) -> Value {
        json!({
            "location": location,
            "sku": { "name": sku.to_string() },
            "tags": tags,
            "properties": {
                "publicIPAllocationMethod": "Static",
                "publicIPAddressVersion": "IPv4",
            },
        })
    }
}
