//! Follows a packet through the mock's state as Azure's data plane would, sharing no code with the
//! product. Tests judge by this, so that they pass only if traffic would really arrive.

mod inbound;
mod json;
mod outbound;
mod security;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;
use masterlb::mock::State;
use serde_json::Value;

use json::{id, is_standard, items, property, same, text};
pub use outbound::Egress;

/// Somebody on the internet.
pub const CLIENT: &str = "192.0.2.1";
/// Somebody in the virtual network of every layout.
pub const NEIGHBOUR: &str = "10.1.0.4";

pub const IPV6_CLIENT: &str = "2001:db8:c11e::1";
pub const IPV6_NEIGHBOUR: &str = "fd00:0:0:1::4";

/// A client that may reach the address: one in the network if it is private, else one outside.
pub fn client_for(address: &str) -> &'static str {
    match parse(address) {
        IpAddr::V4(v4) if v4.is_private() => NEIGHBOUR,
        IpAddr::V4(_) => CLIENT,
        IpAddr::V6(v6) if v6.is_unique_local() => IPV6_NEIGHBOUR,
        IpAddr::V6(_) => IPV6_CLIENT,
    }
}

/// Where the probes of an address of this family come from.
fn probe_source(like: IpAddr) -> IpAddr {
    match like {
        IpAddr::V4(_) => Ipv4Addr::new(168, 63, 129, 16).into(),
        IpAddr::V6(_) => Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0x1234, 0x5678, 0x9abc).into(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// Nor does it work for IPv6 behind an internal load balancer.
    FloatingInternalIpv6,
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

pub fn egress(state: &State, vm: &str, protocol: Protocol) -> Option<Egress> {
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
#[derive(Clone)]
pub struct Network {
    /// By lower-case ID.
    resources: Arc<HashMap<String, Value>>,
    /// The lower-case IDs of VMs that count as in no pool.
    ignored: Vec<String>,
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
            "routeTables",
            "virtualNetworks",
            "virtualMachines",
        ];
        let resources = collections
            .into_iter()
            .flat_map(|collection| state.list(collection))
            .filter(|resource| text(resource, "provisioningState") != "Deleting");
        Self {
            resources: Arc::new(
                resources
                    .map(|resource| (id(&resource).to_lowercase(), resource))
                    .collect(),
            ),
            ignored: Vec::new(),
        }
    }

    /// As if the VM were in no pool.
    #[allow(dead_code, reason = "only the simulation calls it")]
    pub fn ignore(&mut self, vm_id: &str) {
        self.ignored.push(vm_id.to_lowercase());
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
            let key = property(nic, "virtualMachine")["id"]
                .as_str()?
                .to_lowercase();
            let vm = self
                .resources
                .get(&key)
                .filter(|_| !self.ignored.contains(&key))?;
            let host_name = property(vm, "osProfile")["computerName"].as_str();
            Some((nic, host_name.or(vm["name"].as_str())?))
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
        let id = id(reference);
        let end = id.match_indices(['/']).nth(8).map_or(id.len(), |it| it.0);
        self.resources.get(&id[..end].to_lowercase())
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
