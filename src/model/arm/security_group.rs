//! A network security group's inbound rules.

use serde_json::{Value, json};

use super::json::{Entry, Fields, entries, reference_to};
use super::{Protocol, Resource};
use crate::model::predict::show_address;
use crate::model::{Prefix, ResourceId};

#[derive(Clone, Debug)]
pub struct SecurityGroup {
    pub resource: Resource,
    /// The inbound ones, in the order in which Azure tries them, without its default rules.
    pub rules: Vec<SecurityRule>,
}

impl From<Resource> for SecurityGroup {
    fn from(resource: Resource) -> Self {
        let read = |id: ResourceId, properties: &Value| {
            let inbound = properties.says("direction", "Inbound");
            let is_a_services = Prefix::of_name(id.name()).is_some();
            let rule = SecurityRule::read(id, properties);
            // One of ours that was turned around is kept, matching nothing, so that it is repaired.
            let protocol = rule.protocol.filter(|_| inbound);
            (inbound || is_a_services).then_some(SecurityRule { protocol, ..rule })
        };
        let rules = entries(&resource.id, &resource.json, SecurityRule::ARRAY, read);
        let mut rules: Vec<SecurityRule> = rules.into_iter().flatten().collect();
        rules.sort_by_key(|rule| rule.priority);
        Self { resource, rules }
    }
}

impl SecurityGroup {
    pub fn id(&self) -> &ResourceId {
        &self.resource.id
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecurityRule {
    pub id: ResourceId,
    pub description: String,
    pub priority: u16,
    pub allows: bool,
    /// `None` for a protocol that no load balancer carries.
    pub protocol: Option<Protocol>,
    /// Addresses, ranges or service tags. These lists are sorted.
    pub sources: Vec<String>,
    pub source_groups: Vec<ResourceId>,
    pub source_ports: Vec<String>,
    pub destinations: Vec<String>,
    pub destination_groups: Vec<ResourceId>,
    pub ports: Vec<String>,
}

const SOURCES: [&str; 2] = ["sourceAddressPrefix", "sourceAddressPrefixes"];
const SOURCE_PORTS: [&str; 2] = ["sourcePortRange", "sourcePortRanges"];
const DESTINATIONS: [&str; 2] = ["destinationAddressPrefix", "destinationAddressPrefixes"];
const PORTS: [&str; 2] = ["destinationPortRange", "destinationPortRanges"];

impl SecurityRule {
    fn read(id: ResourceId, properties: &Value) -> Self {
        let list = |[one, many]: [&str; 2]| {
            let mut values = properties.one_or_many(one, many);
            values.sort();
            values
        };
        Self {
            id,
            description: properties
                .text("description")
                .unwrap_or_default()
                .to_owned(),
            priority: properties.number("priority").unwrap_or_default(),
            allows: properties.says("access", "Allow"),
            protocol: properties.text("protocol").and_then(Protocol::parse),
            sources: list(SOURCES),
            source_groups: properties.references("sourceApplicationSecurityGroups"),
            source_ports: list(SOURCE_PORTS),
            destinations: list(DESTINATIONS),
            destination_groups: properties.references("destinationApplicationSecurityGroups"),
            ports: list(PORTS),
        }
    }
}

impl Entry for SecurityRule {
    const ARRAY: &'static str = "securityRules";

    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn properties(&self) -> Value {
        let protocol = self.protocol.filter(|protocol| *protocol != Protocol::All);
        let groups = |ids: &[ResourceId]| {
            (!ids.is_empty()).then(|| Vec::from_iter(ids.iter().map(|id| reference_to(Some(id)))))
        };
        let mut properties = json!({
            "description": Some(&self.description).filter(|text| !text.is_empty()),
            "priority": self.priority,
            "direction": "Inbound",
            "access": if self.allows { "Allow" } else { "Deny" },
            "protocol": protocol.map_or("*", Protocol::in_arm),
            "sourceApplicationSecurityGroups": groups(&self.source_groups),
            "destinationApplicationSecurityGroups": groups(&self.destination_groups),
        });
        for ([one, many], values) in [
            (SOURCES, &self.sources),
            (SOURCE_PORTS, &self.source_ports),
            (DESTINATIONS, &self.destinations),
            (PORTS, &self.ports),
        ] {
            // Azure takes a service tag or `*` only in the singular.
            (properties[one], properties[many]) = match values.as_slice() {
                [] => (Value::Null, Value::Null),
                [only] => (json!(only), Value::Null),
                several => (Value::Null, json!(several)),
            };
        }
        properties
    }

    fn describe(&self) -> String {
        let show = |text: &String| text.parse().map_or_else(|_| text.clone(), show_address);
        let destinations: Vec<String> = self.destinations.iter().map(show).collect();
        format!(
            "{} {} {} from {} to {}",
            if self.allows { "allow" } else { "deny" },
            self.protocol.unwrap_or(Protocol::All),
            self.ports.join(", "),
            self.sources.join(", "),
            destinations.join(", "),
        )
    }
}
