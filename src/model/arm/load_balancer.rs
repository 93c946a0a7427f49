//! A load balancer and its entries.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::json::{Entry, Fields, entries, reference_to};
use super::{Protocol, Resource, Sku};
use crate::model::ResourceId;

/// Azure lets a NIC be in one load balancer of each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    Public,
    Internal,
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "public",
            Self::Internal => "internal",
        })
    }
}

#[derive(Clone, Debug)]
pub struct LoadBalancer {
    pub resource: Resource,
    pub sku: Sku,
    pub frontends: Vec<Frontend>,
    pub pools: Vec<Pool>,
    pub rules: Vec<Rule>,
    pub probes: Vec<Probe>,
    /// NAT rules and NAT pools.
    pub nat_rules: Vec<NatRule>,
    pub outbound_rules: Vec<OutboundRule>,
}

impl From<Resource> for LoadBalancer {
    fn from(resource: Resource) -> Self {
        let (id, json) = (&resource.id, &*resource.json);
        let mut nat_rules = entries(id, json, "inboundNatRules", NatRule::read);
        nat_rules.extend(entries(id, json, "inboundNatPools", NatRule::read));
        Self {
            sku: resource.sku(),
            frontends: entries(id, json, Frontend::ARRAY, Frontend::read),
            pools: entries(id, json, Pool::ARRAY, Pool::read),
            rules: entries(id, json, Rule::ARRAY, Rule::read),
            probes: entries(id, json, Probe::ARRAY, Probe::read),
            nat_rules,
            outbound_rules: entries(id, json, "outboundRules", OutboundRule::read),
            resource,
        }
    }
}

impl LoadBalancer {
    pub fn id(&self) -> &ResourceId {
        &self.resource.id
    }

    /// Follows from the frontends; without any, from the stock provider's naming.
    pub fn exposure(&self) -> Exposure {
        let internal = match self.frontends.first() {
            Some(frontend) => frontend.subnet.is_some(),
            None => self.id().name().to_ascii_lowercase().ends_with("-internal"),
        };
        if internal {
            Exposure::Internal
        } else {
            Exposure::Public
        }
    }

    pub fn pool(&self, id: &ResourceId) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.id == *id)
    }

    pub fn frontend_of(&self, rule: &Rule) -> Option<&Frontend> {
        self.frontends
            .iter()
            .find(|frontend| Some(&frontend.id) == rule.frontend.as_ref())
    }

    pub fn rules_on<'a>(&'a self, pool: &'a ResourceId) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(|rule| rule.pools.contains(pool))
    }

    /// Whether a NAT rule or an outbound rule refers to this frontend or pool.
    pub fn translates_through(&self, id: &ResourceId) -> bool {
        let id = Some(id);
        let by_nat = |nat: &NatRule| nat.frontend.as_ref() == id || nat.pool.as_ref() == id;
        let by_outbound = |rule: &OutboundRule| {
            rule.pool.as_ref() == id || rule.frontends.iter().any(|used| Some(used) == id)
        };
        self.nat_rules.iter().any(by_nat) || self.outbound_rules.iter().any(by_outbound)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frontend {
    pub id: ResourceId,
    pub public_ip: Option<ResourceId>,
    pub subnet: Option<ResourceId>,
    /// Left out of a new frontend, Azure picks one.
    pub private_address: Option<IpAddr>,
    pub is_static: bool,
}

impl Frontend {
    fn read(id: ResourceId, properties: &Value) -> Self {
        Self {
            id,
            public_ip: properties.reference("publicIPAddress"),
            subnet: properties.reference("subnet"),
            private_address: properties.parsed("privateIPAddress"),
            is_static: properties.says("privateIPAllocationMethod", "Static"),
        }
    }
}

impl Entry for Frontend {
    const ARRAY: &'static str = "frontendIPConfigurations";

    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn properties(&self) -> Value {
        let method = if self.is_static { "Static" } else { "Dynamic" };
        json!({
            "publicIPAddress": reference_to(self.public_ip.as_ref()),
            "subnet": reference_to(self.subnet.as_ref()),
            "privateIPAddress": self.private_address,
            "privateIPAllocationMethod": self.subnet.as_ref().map(|_| method),
        })
    }

    fn describe(&self) -> String {
        match (self.private_address, &self.subnet) {
            (Some(address), _) => format!("frontend {address}"),
            (None, Some(subnet)) => format!("frontend in subnet {}", subnet.name()),
            (None, None) => {
                let public_ip = self.public_ip.as_ref().unwrap_or(&self.id);
                format!("frontend on {}", public_ip.name())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub id: ResourceId,
    /// IP configurations, as Azure mirrors them from the NICs.
    pub members: Vec<ResourceId>,
    /// The members of an IP-based pool.
    pub addresses: Vec<IpAddr>,
}

impl Pool {
    pub fn empty(id: ResourceId) -> Self {
        Self::read(id, &Value::Null)
    }

    fn read(id: ResourceId, properties: &Value) -> Self {
        let addresses = properties.items("loadBalancerBackendAddresses").iter();
        Self {
            id,
            members: properties.references("backendIPConfigurations"),
            addresses: addresses
                .map(Fields::properties)
                .filter(|entry| entry["networkInterfaceIPConfiguration"].is_null())
                .filter_map(|entry| entry.parsed("ipAddress"))
                .collect(),
        }
    }
}

impl Entry for Pool {
    const ARRAY: &'static str = "backendAddressPools";

    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn properties(&self) -> Value {
        json!({})
    }

    fn describe(&self) -> String {
        format!("pool {}", self.id.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub id: ResourceId,
    pub frontend: Option<ResourceId>,
    pub pools: Vec<ResourceId>,
    pub probe: Option<ResourceId>,
    pub protocol: Protocol,
    /// Zero, on both sides, stands for all ports.
    pub frontend_port: u16,
    pub backend_port: u16,
    pub floating: bool,
    pub client_affinity: bool,
    pub idle_minutes: u16,
    pub tcp_reset: bool,
    /// Whether members may not use the frontend's address to get out. Standard only.
    pub snat_disabled: bool,
}

impl Rule {
    pub const DEFAULT_IDLE_MINUTES: u16 = 4;

    fn read(id: ResourceId, properties: &Value) -> Self {
        let mut pools = properties.references("backendAddressPools");
        if pools.is_empty() {
            pools.extend(properties.reference("backendAddressPool"));
        }
        let frontend_port = properties.number("frontendPort").unwrap_or_default();
        let distribution = properties.text("loadDistribution").unwrap_or("Default");
        Self {
            id,
            frontend: properties.reference("frontendIPConfiguration"),
            pools,
            probe: properties.reference("probe"),
            protocol: protocol_of(properties),
            frontend_port,
            backend_port: properties.number("backendPort").unwrap_or(frontend_port),
            floating: properties.flag("enableFloatingIP"),
            client_affinity: !distribution.eq_ignore_ascii_case("Default"),
            idle_minutes: properties
                .number("idleTimeoutInMinutes")
                .unwrap_or(Self::DEFAULT_IDLE_MINUTES),
            tcp_reset: properties.flag("enableTcpReset"),
            snat_disabled: properties.flag("disableOutboundSnat"),
        }
    }
}

impl Entry for Rule {
    const ARRAY: &'static str = "loadBalancingRules";

    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn properties(&self) -> Value {
        json!({
            "frontendIPConfiguration": reference_to(self.frontend.as_ref()),
            "backendAddressPool": reference_to(self.pools.first()),
            // Azure fills this in, then refuses it if it disagrees with the line above.
            "backendAddressPools": null,
            "probe": reference_to(self.probe.as_ref()),
            "protocol": self.protocol.in_arm(),
            "frontendPort": self.frontend_port,
            "backendPort": self.backend_port,
            "enableFloatingIP": self.floating,
            "loadDistribution": if self.client_affinity { "SourceIP" } else { "Default" },
            "idleTimeoutInMinutes": self.idle_minutes,
            // Basic load balancers know neither of these, so false is left unsaid.
            "enableTcpReset": self.tcp_reset.then_some(true),
            "disableOutboundSnat": self.snat_disabled.then_some(true),
        })
    }

    fn describe(&self) -> String {
        format!(
            "rule {} {} -> {}, Floating IP {}{}",
            self.protocol,
            self.frontend_port,
            self.backend_port,
            if self.floating { "on" } else { "off" },
            if self.client_affinity {
                ", session affinity"
            } else {
                ""
            },
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub id: ResourceId,
    pub port: u16,
    pub check: ProbeCheck,
    pub interval_seconds: u16,
    pub failures: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProbeCheck {
    Tcp,
    Http(String),
    Https(String),
}

impl ProbeCheck {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Tcp => None,
            Self::Http(path) | Self::Https(path) => Some(path),
        }
    }

    fn in_arm(&self) -> &'static str {
        match self {
            Self::Tcp => "Tcp",
            Self::Http(_) => "Http",
            Self::Https(_) => "Https",
        }
    }
}

impl Probe {
    fn read(id: ResourceId, properties: &Value) -> Self {
        let path = properties.text("requestPath").unwrap_or("/").to_owned();
        let check = if properties.says("protocol", "Http") {
            ProbeCheck::Http(path)
        } else if properties.says("protocol", "Https") {
            ProbeCheck::Https(path)
        } else {
            ProbeCheck::Tcp
        };
        // The stock providers each set only one of the two, and Azure fills the other in.
        let failures = properties.number("probeThreshold");
        Self {
            id,
            port: properties.number("port").unwrap_or_default(),
            check,
            interval_seconds: properties.number("intervalInSeconds").unwrap_or(15),
            failures: failures
                .max(properties.number("numberOfProbes"))
                .unwrap_or(2),
        }
    }
}

impl Entry for Probe {
    const ARRAY: &'static str = "probes";

    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn properties(&self) -> Value {
        json!({
            "protocol": self.check.in_arm(),
            "port": self.port,
            "requestPath": self.check.path(),
            "intervalInSeconds": self.interval_seconds,
            // Older API versions know only the first, and newer ones obey only the second.
            "numberOfProbes": self.failures,
            "probeThreshold": self.failures,
        })
    }

    fn describe(&self) -> String {
        let protocol = self.check.in_arm().to_ascii_uppercase();
        let path = self.check.path().unwrap_or_default();
        format!("probe {protocol} {}{path}", self.port)
    }
}

#[derive(Clone, Debug)]
pub struct NatRule {
    pub id: ResourceId,
    pub frontend: Option<ResourceId>,
    /// Set where the rule maps a range of ports to a whole pool. Otherwise a NIC names the rule.
    pub pool: Option<ResourceId>,
    pub protocol: Protocol,
    pub frontend_ports: RangeInclusive<u16>,
    pub backend_port: u16,
    pub floating: bool,
}

impl NatRule {
    fn read(id: ResourceId, properties: &Value) -> Self {
        let port = properties.number("frontendPort").unwrap_or_default();
        let bound = |key: &str| {
            properties
                .number(key)
                .filter(|end| *end > 0)
                .unwrap_or(port)
        };
        Self {
            id,
            frontend: properties.reference("frontendIPConfiguration"),
            pool: properties.reference("backendAddressPool"),
            protocol: protocol_of(properties),
            frontend_ports: bound("frontendPortRangeStart")..=bound("frontendPortRangeEnd"),
            backend_port: properties.number("backendPort").unwrap_or(port),
            floating: properties.flag("enableFloatingIP"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct OutboundRule {
    pub frontends: Vec<ResourceId>,
    pub pool: Option<ResourceId>,
    pub protocol: Protocol,
}

impl OutboundRule {
    fn read(_: ResourceId, properties: &Value) -> Self {
        Self {
            frontends: properties.references("frontendIPConfigurations"),
            pool: properties.reference("backendAddressPool"),
            protocol: protocol_of(properties),
        }
    }
}

/// A protocol newer than masterlb is taken to collide with everything.
fn protocol_of(properties: &Value) -> Protocol {
    properties
        .text("protocol")
        .and_then(Protocol::parse)
        .unwrap_or(Protocol::All)
}
