//! Follows a packet through the mock's state as Azure's data plane would, sharing no code with the
//! product. Tests judge by this, so that they pass only if traffic would really arrive.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use masterlb::mock::State;
use serde_json::Value;

/// Somebody on the internet.
pub const CLIENT: &str = "192.0.2.1";
/// Somebody in the virtual network of every layout.
pub const NEIGHBOUR: &str = "10.1.0.4";

const PROBE_SOURCE: IpAddr = IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Protocol {
    fn is_carried_by(self, rule: &Value) -> bool {
        ["All", "*", &format!("{self:?}")].contains(&text(rule, "protocol"))
    }
}

/// A packet as it arrives at one VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub vm: String,
    pub address: String,
    pub port: u16,
    pub floating: bool,
    pub probe: Option<Probe>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// `Tcp`, `Http` or `Https`.
    pub protocol: String,
    pub port: u16,
    pub path: Option<String>,
}

/// The first hop at which a packet is lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Broken {
    /// Nothing has the address, or it is private and the client is outside.
    NoAddress,
    /// A public IP has the address, and is attached to nothing.
    NoFrontend,
    NoRule,
    /// The rule has no pool, or no VM is in it.
    NoMembers,
    /// Floating IP does not work on a secondary IP configuration.
    FloatingToSecondary {
        vm: String,
    },
    /// No member can be probed; this names the first.
    ProbeBlocked {
        vm: String,
        rule: String,
    },
    /// A Standard public address admits nothing unless a security group allows it.
    NoSecurityGroup {
        vm: String,
    },
    /// A security rule drops the packet at a member that counts as healthy.
    Blocked {
        vm: String,
        group: String,
        rule: String,
    },
}

/// How a VM reaches the internet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WayOut {
    NatGateway,
    OwnPublicIp,
    OutboundRule,
    RuleSnat,
    DefaultAccess,
}

/// Where a new connection can end up, in order of VM name.
pub fn trace(
    state: &State,
    source: &str,
    destination: &str,
    protocol: Protocol,
    port: u16,
) -> Result<Vec<Delivery>, Broken> {
    Network::read(state).trace(source, destination, protocol, port)
}

pub fn egress(state: &State, vm: &str, protocol: Protocol) -> Option<WayOut> {
    Network::read(state).egress(vm, protocol)
}

/// The address of a public IP.
pub fn public_address(state: &State, id: &str) -> String {
    let ip = state
        .get(id)
        .unwrap_or_else(|| panic!("{id} does not exist"));
    text(&ip, "ipAddress").to_owned()
}

/// The state, read once for any number of traces.
pub struct Network {
    /// By lower-case ID.
    resources: HashMap<String, Value>,
}

#[derive(Clone, Copy)]
struct Packet {
    source: IpAddr,
    destination: IpAddr,
    protocol: Protocol,
    port: u16,
}

/// An IP configuration of a VM's NIC.
struct Member<'a> {
    vm: String,
    nic: &'a Value,
    configuration: &'a Value,
}

impl Member<'_> {
    fn address(&self) -> IpAddr {
        parse(text(self.configuration, "privateIPAddress"))
    }

    fn is_in(&self, list: &str, part: &Value) -> bool {
        items(self.configuration, list)
            .iter()
            .any(|reference| same(reference, part))
    }
}

impl Network {
    pub fn read(state: &State) -> Self {
        let collections = [
            "loadBalancers",
            "publicIPAddresses",
            "networkInterfaces",
            "networkSecurityGroups",
            "virtualNetworks",
        ];
        let resources = collections
            .into_iter()
            .flat_map(|collection| state.list(collection));
        Self {
            resources: resources
                .map(|resource| (id(&resource).to_lowercase(), resource))
                .collect(),
        }
    }

    pub fn trace(
        &self,
        source: &str,
        destination: &str,
        protocol: Protocol,
        port: u16,
    ) -> Result<Vec<Delivery>, Broken> {
        let packet = Packet {
            source: parse(source),
            destination: parse(destination),
            protocol,
            port,
        };
        let (holder, closed) = self.entrance(packet)?;
        match self
            .members()
            .find(|member| same(member.configuration, holder))
        {
            Some(member) => Ok(vec![self.deliver(&member, packet, false, closed)?]),
            None => self.balance(holder, packet, closed),
        }
    }

    pub fn egress(&self, vm: &str, protocol: Protocol) -> Option<WayOut> {
        let primary = |member: &Member| {
            [member.nic, member.configuration]
                .iter()
                .all(|part| property(part, "primary") == true)
        };
        let member = self
            .members()
            .find(|member| member.vm == vm && primary(member))
            .unwrap_or_else(|| panic!("no VM is named {vm}"));
        let subnet = self.follow(member.configuration, "subnet")?;
        let pools = items(member.configuration, "loadBalancerBackendAddressPools");
        let lbs: Vec<_> = pools.iter().filter_map(|pool| self.owner(pool)).collect();
        let reaches = |rule: &Value| {
            pools
                .iter()
                .any(|pool| same(pool, property(rule, "backendAddressPool")))
        };
        let has_outbound_rule = |lb: &&Value| {
            items(lb, "outboundRules")
                .iter()
                .any(|rule| reaches(rule) && protocol.is_carried_by(rule))
        };
        let lends_frontend = |lb: &&Value| {
            let public = |rule| {
                self.follow(rule, "frontendIPConfiguration")
                    .is_some_and(|frontend| property(frontend, "subnet").is_null())
            };
            let lends = |rule| {
                !is_standard(lb)
                    || (protocol.is_carried_by(rule)
                        && property(rule, "disableOutboundSnat") != true)
            };
            items(lb, "loadBalancingRules")
                .iter()
                .any(|rule| reaches(rule) && public(rule) && lends(rule))
        };
        let by_default = !lbs.iter().any(|lb| is_standard(lb))
            && property(subnet, "defaultOutboundAccess") != false;
        let ways = [
            (
                WayOut::NatGateway,
                !property(subnet, "natGateway").is_null(),
            ),
            (
                WayOut::OwnPublicIp,
                !property(member.configuration, "publicIPAddress").is_null(),
            ),
            (WayOut::OutboundRule, lbs.iter().any(has_outbound_rule)),
            (WayOut::RuleSnat, lbs.iter().any(lends_frontend)),
            (WayOut::DefaultAccess, by_default),
        ];
        ways.into_iter().find_map(|(way, open)| open.then_some(way))
    }

    /// The frontend or IP configuration that has the destination, and whether it is closed by default.
    fn entrance(&self, packet: Packet) -> Result<(&Value, bool), Broken> {
        let address = packet.destination.to_string();
        if let Some(ip) = self
            .resources
            .values()
            .find(|ip| text(ip, "ipAddress") == address)
        {
            return Ok((
                self.follow(ip, "ipConfiguration")
                    .ok_or(Broken::NoFrontend)?,
                is_standard(ip),
            ));
        }
        let mut frontends = self
            .resources
            .values()
            .flat_map(|lb| items(lb, "frontendIPConfigurations"));
        let frontend = frontends.find(|frontend| text(frontend, "privateIPAddress") == address);
        let reachable = frontend.filter(|frontend| self.in_network(frontend, packet.source));
        Ok((reachable.ok_or(Broken::NoAddress)?, false))
    }

    fn balance(
        &self,
        frontend: &Value,
        packet: Packet,
        closed: bool,
    ) -> Result<Vec<Delivery>, Broken> {
        let lb = self.owner(frontend).ok_or(Broken::NoFrontend)?;
        let takes = |rule: &&Value| {
            [0, packet.port].contains(&port(rule, "frontendPort"))
                && same(property(rule, "frontendIPConfiguration"), frontend)
                && packet.protocol.is_carried_by(rule)
        };
        let rule = items(lb, "loadBalancingRules")
            .iter()
            .chain(items(lb, "inboundNatRules"))
            .find(takes)
            .ok_or(Broken::NoRule)?;
        let probe = self.follow(rule, "probe").map(|probe| Probe {
            protocol: text(probe, "protocol").to_owned(),
            port: port(probe, "port"),
            path: property(probe, "requestPath").as_str().map(str::to_owned),
        });
        let floating = property(rule, "enableFloatingIP") == true;
        let port = Some(port(rule, "backendPort"))
            .filter(|port| *port != 0)
            .unwrap_or(packet.port);
        let deliver = |member| {
            Ok(Delivery {
                probe: probe.clone(),
                ..self.deliver(member, Packet { port, ..packet }, floating, closed)?
            })
        };
        self.healthy(self.members_of(rule), probe.as_ref())?
            .iter()
            .map(deliver)
            .collect()
    }

    fn members_of(&self, rule: &Value) -> Vec<Member<'_>> {
        let pool = self
            .follow(rule, "backendAddressPool")
            .unwrap_or(&Value::Null);
        let by_address = |member: &Member| {
            let address = text(member.configuration, "privateIPAddress");
            items(pool, "loadBalancerBackendAddresses")
                .iter()
                .any(|entry| text(entry, "ipAddress") == address)
        };
        let reached = |member: &Member| {
            member.is_in("loadBalancerBackendAddressPools", pool)
                || member.is_in("loadBalancerInboundNatRules", rule)
                || by_address(member)
        };
        let mut members: Vec<_> = self.members().filter(reached).collect();
        members.sort_by(|a, b| a.vm.cmp(&b.vm));
        members
    }

    /// The members that probes can reach. These always go to the NIC's own address.
    fn healthy<'a>(
        &self,
        mut members: Vec<Member<'a>>,
        probe: Option<&Probe>,
    ) -> Result<Vec<Member<'a>>, Broken> {
        let mut first_failure = None;
        members.retain(|member| {
            let packet = probe.map(|probe| Packet {
                source: PROBE_SOURCE,
                destination: member.address(),
                protocol: Protocol::Tcp,
                port: probe.port,
            });
            let denial = packet.and_then(|packet| self.denial(member, packet));
            if let Some((_, rule)) = denial {
                first_failure.get_or_insert(Broken::ProbeBlocked {
                    vm: member.vm.clone(),
                    rule: name(rule),
                });
            }
            denial.is_none()
        });
        if members.is_empty() {
            Err(first_failure.unwrap_or(Broken::NoMembers))
        } else {
            Ok(members)
        }
    }

    fn deliver(
        &self,
        member: &Member,
        mut packet: Packet,
        floating: bool,
        closed: bool,
    ) -> Result<Delivery, Broken> {
        let vm = member.vm.clone();
        if !floating {
            packet.destination = member.address();
        } else if packet.destination.is_ipv4() && property(member.configuration, "primary") != true
        {
            return Err(Broken::FloatingToSecondary { vm });
        }
        if closed && self.security_groups(member).next().is_none() {
            return Err(Broken::NoSecurityGroup { vm });
        }
        if let Some((group, rule)) = self.denial(member, packet) {
            return Err(Broken::Blocked {
                vm,
                group: name(group),
                rule: name(rule),
            });
        }
        Ok(Delivery {
            vm,
            address: packet.destination.to_string(),
            port: packet.port,
            floating,
            probe: None,
        })
    }

    /// The subnet's, then the NIC's.
    fn security_groups<'a>(&'a self, member: &Member<'a>) -> impl Iterator<Item = &'a Value> {
        let holders = self
            .follow(member.configuration, "subnet")
            .into_iter()
            .chain([member.nic]);
        holders.filter_map(|holder| self.follow(holder, "networkSecurityGroup"))
    }

    /// The first security group to drop a packet, and the rule by which it does.
    fn denial<'a>(&'a self, member: &Member<'a>, packet: Packet) -> Option<(&'a Value, &'a Value)> {
        let covers = |rule, side: &str, address| {
            values(rule, &format!("{side}AddressPrefix"), "es")
                .any(|prefix| self.covers(member, prefix, address))
        };
        let applies = |rule: &&'a Value| {
            text(rule, "direction") == "Inbound"
                && values(rule, "destinationPortRange", "s").any(|range| spans(range, packet.port))
                // Clients pick their own ports, so an allowance for some of them is not to be relied on.
                && (text(rule, "access") == "Deny" || values(rule, "sourcePortRange", "s").any(|range| spans(range, 1024) && spans(range, 65535)))
                && packet.protocol.is_carried_by(rule)
                && covers(*rule, "source", packet.source)
                && covers(*rule, "destination", packet.destination)
        };
        self.security_groups(member).find_map(|group| {
            let rules = items(group, "securityRules")
                .iter()
                .chain(items(group, "defaultSecurityRules"));
            let decisive = rules
                .filter(applies)
                .min_by_key(|rule| property(rule, "priority").as_u64())?;
            (text(decisive, "access") == "Deny").then_some((group, decisive))
        })
    }

    fn covers(&self, member: &Member, prefix: &str, address: IpAddr) -> bool {
        match prefix.to_lowercase().as_str() {
            "*" => true,
            "azureloadbalancer" => address == PROBE_SOURCE,
            "virtualnetwork" => self.in_network(member.configuration, address),
            "internet" => {
                address != PROBE_SOURCE && !self.in_network(member.configuration, address)
            }
            range => contains(range, address),
        }
    }

    /// Whether an address is in the virtual network of a frontend or an IP configuration.
    fn in_network(&self, holder: &Value, address: IpAddr) -> bool {
        let space = self
            .owner(property(holder, "subnet"))
            .and_then(|network| property(network, "addressSpace")["addressPrefixes"].as_array());
        space
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .any(|range| contains(range, address))
    }

    fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let attached = self.resources.values().filter_map(|nic| {
            Some((
                nic,
                property(nic, "virtualMachine")["id"]
                    .as_str()?
                    .rsplit('/')
                    .next()?,
            ))
        });
        attached.flat_map(|(nic, vm)| {
            items(nic, "ipConfigurations")
                .iter()
                .map(move |configuration| Member {
                    vm: vm.to_owned(),
                    nic,
                    configuration,
                })
        })
    }

    /// The top-level resource that a reference points to or into.
    fn owner(&self, reference: &Value) -> Option<&Value> {
        let segments: Vec<_> = id(reference).split('/').take(9).collect();
        self.resources.get(&segments.join("/").to_lowercase())
    }

    /// What a property of `part` refers to.
    fn follow(&self, part: &Value, name: &str) -> Option<&Value> {
        let reference = property(part, name);
        let owner = self.owner(reference)?;
        match id(reference).split('/').nth(9) {
            Some(collection) => items(owner, collection)
                .iter()
                .find(|child| same(child, reference)),
            None => Some(owner),
        }
    }
}

fn property<'a>(part: &'a Value, name: &str) -> &'a Value {
    &part["properties"][name]
}

fn text<'a>(part: &'a Value, name: &str) -> &'a str {
    property(part, name).as_str().unwrap_or_default()
}

fn items<'a>(part: &'a Value, name: &str) -> &'a [Value] {
    property(part, name).as_array().map_or(&[], Vec::as_slice)
}

fn port(part: &Value, name: &str) -> u16 {
    property(part, name)
        .as_u64()
        .and_then(|port| port.try_into().ok())
        .expect("a port")
}

/// The values of a property that has a singular and a plural form.
fn values<'a>(
    rule: &'a Value,
    singular: &str,
    ending: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    items(rule, &format!("{singular}{ending}"))
        .iter()
        .chain([property(rule, singular)])
        .filter_map(Value::as_str)
}

fn id(part: &Value) -> &str {
    part["id"].as_str().unwrap_or_default()
}

fn name(part: &Value) -> String {
    part["name"].as_str().unwrap_or_default().to_owned()
}

fn same(a: &Value, b: &Value) -> bool {
    id(a).eq_ignore_ascii_case(id(b))
}

fn is_standard(resource: &Value) -> bool {
    resource["sku"]["name"] == "Standard"
}

fn parse(address: &str) -> IpAddr {
    address
        .parse()
        .unwrap_or_else(|_| panic!("{address:?} is not an address"))
}

fn contains(range: &str, address: IpAddr) -> bool {
    range.parse() == Ok(address)
        || range
            .parse::<IpNet>()
            .is_ok_and(|range| range.contains(&address))
}

fn spans(range: &str, port: u16) -> bool {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    range == "*"
        || matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&port))
}
