//! Hands out private addresses from subnets, and public ones from ranges that route nowhere.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use serde_json::Value;

use super::id::{collection_of, key, resource_of};
use super::schema::Kind;
use super::state::{Provisioning, Resource, State};
use crate::mock::error::{Result, refuse, require};
use crate::mock::json::ArmJson;

/// Gives an address to each child in `collection` that sits in a subnet.
pub fn assign_private(
    state: &State,
    body: &mut Value,
    collection: &str,
    previous: Option<&Resource>,
) -> Result {
    let mut taken = taken_by_others(state, body, collection);
    let mut waiting = Vec::new();
    for holder in body["properties"][collection].items_mut() {
        // A missing subnet is reported with the other references.
        let Some(subnet) = Subnet::of(state, holder)? else {
            holder["properties"].remove("privateIPAddress");
            continue;
        };
        let address = if holder.property("privateIPAllocationMethod") == "Static" {
            Some(subnet.admit(holder)?)
        } else {
            let before = previous.and_then(|previous| previous.child(collection, holder.id()));
            before
                .filter(|before| key(before.property("subnet").id()) == subnet.key)
                .and_then(private_address)
        };
        let Some(address) = address else {
            waiting.push((holder, subnet));
            continue;
        };
        require!(
            taken.insert((subnet.key, address)),
            "MockPrivateIPAddressInUse",
            "{} asks for {address}, which is taken.",
            holder.id()
        );
        holder["properties"]["privateIPAddress"] = address.to_string().into();
    }
    for (holder, subnet) in waiting {
        let free = |address: &IpAddr| {
            !subnet.reserves(*address) && taken.insert((subnet.key.clone(), *address))
        };
        let Some(address) = subnet.range.hosts().find(free) else {
            refuse!(
                "SubnetIsFull",
                "The subnet {} has no address left for {}.",
                subnet.range,
                holder.id()
            );
        };
        holder["properties"]["privateIPAddress"] = address.to_string().into();
    }
    Ok(())
}

/// The addresses that other resources hold in the subnets that `body` uses, with the subnet's key.
fn taken_by_others(state: &State, body: &Value, collection: &str) -> HashSet<(String, IpAddr)> {
    let subnets: HashSet<_> = body
        .property(collection)
        .items()
        .iter()
        .map(|holder| key(holder.property("subnet").id()))
        .collect();
    let address = |holder| private_address(state.child(collection_of(holder), holder)?);
    let mut taken = HashSet::new();
    for subnet in subnets {
        let others = state
            .referrers(&subnet, "ipConfigurations")
            .filter(|holder| resource_of(holder) != body.id());
        taken.extend(
            others
                .filter_map(address)
                .map(|address| (subnet.clone(), address)),
        );
    }
    taken
}

fn private_address(holder: &Value) -> Option<IpAddr> {
    holder.property("privateIPAddress").text().parse().ok()
}

/// The prefixes of a subnet, as written.
pub fn prefixes(subnet: &Value) -> impl Iterator<Item = &str> {
    let many = subnet.property("addressPrefixes").items().iter();
    many.chain([subnet.property("addressPrefix")])
        .filter_map(Value::as_str)
}

struct Subnet {
    key: String,
    range: IpNet,
}

impl Subnet {
    /// The part of the holder's subnet that is of the holder's address family.
    fn of(state: &State, holder: &Value) -> Result<Option<Self>> {
        let id = holder.property("subnet").id();
        let Some(subnet) = state.child("subnets", id) else {
            return Ok(None);
        };
        let v6 = holder.property("privateIPAddressVersion") == "IPv6";
        let mut ranges = prefixes(subnet).filter_map(|prefix| prefix.parse::<IpNet>().ok());
        match ranges.find(|range| range.addr().is_ipv6() == v6) {
            Some(range) => Ok(Some(Self {
                key: key(id),
                range,
            })),
            None => refuse!(
                "MockSubnetLacksAddressFamily",
                "{id} has no prefix of the family of {}.",
                holder.id()
            ),
        }
    }

    fn admit(&self, holder: &Value) -> Result<IpAddr> {
        let (id, range) = (holder.id(), self.range);
        let Some(address) = private_address(holder) else {
            refuse!(
                "MockInvalidPrivateIPAddress",
                "{id} is Static, and needs a valid privateIPAddress."
            );
        };
        require!(
            range.contains(&address),
            "PrivateIPAddressNotInSubnet",
            "{address} of {id} is outside {range}."
        );
        require!(
            !self.reserves(address),
            "PrivateIPAddressInReservedRange",
            "{address} of {id} is reserved in {range}."
        );
        Ok(address)
    }

    /// Azure keeps the first four addresses and the last.
    fn reserves(&self, address: IpAddr) -> bool {
        let first_four = IpNet::new(self.range.network(), self.range.max_prefix_len() - 2);
        address == self.range.broadcast() || first_four.is_ok_and(|range| range.contains(&address))
    }
}

/// A public IP keeps its address whatever a write says, and its DNS name follows its label.
pub fn keep_public(body: &mut Value, previous: Option<&Resource>) {
    body["properties"].remove("ipAddress");
    if let Some(address) =
        previous.and_then(|previous| previous.body["properties"].get("ipAddress"))
    {
        body["properties"]["ipAddress"] = address.clone();
    }
    if let Some(label) = body.property("dnsSettings")["domainNameLabel"].as_str() {
        let name = format!("{label}.{}.cloudapp.invalid", body["location"].text());
        body["properties"]["dnsSettings"]["fqdn"] = name.into();
    }
}

/// A static public IP has an address once it is provisioned. A dynamic one has one only while it
/// is on a NIC, or on a frontend that a rule uses.
pub fn lease_public(state: &mut State, key: &str) {
    let ready = state
        .stored(key)
        .filter(|stored| stored.provisioning == Provisioning::Succeeded);
    let Some(ip) = ready
        .map(|stored| &stored.resource)
        .filter(|ip| ip.shape.kind == Kind::PublicIp)
    else {
        return;
    };
    let in_use =
        |holder| collection_of(holder) == "ipConfigurations" || !state.links_to(holder).is_empty();
    let entitled = ip.body.property("publicIPAllocationMethod") == "Static"
        || state.referrers(key, "ipConfiguration").any(in_use);
    if entitled == ip.body.property("ipAddress").is_string() {
        return;
    }
    let is_free = |address: &IpAddr| {
        let mut others = state.of_kind(Kind::PublicIp);
        others.all(|other| other.body.property("ipAddress") != &address.to_string())
    };
    let from_prefix = prefix_range(state, ip).and_then(|range| addresses_in(range).find(is_free));
    let is_ipv6 = ip.body.property("publicIPAddressVersion") == "IPv6";
    let address = from_prefix.unwrap_or(public_address(state.addresses_issued, is_ipv6));
    state.addresses_issued += u32::from(entitled);
    if let Some(stored) = state.touch(key) {
        let properties = &mut Arc::make_mut(&mut stored.resource).body["properties"];
        properties.remove("ipAddress");
        if entitled {
            properties["ipAddress"] = address.to_string().into();
        }
    }
}

/// The `ipPrefix` of the prefix that a public IP names. Whoever makes a prefix here chooses it.
pub fn prefix_range(state: &State, ip: &Resource) -> Option<IpNet> {
    let prefix = state.resource(ip.body.property("publicIPPrefix").id())?;
    prefix.body.property("ipPrefix").text().parse().ok()
}

/// Unlike a subnet, a prefix reserves none.
pub fn addresses_in(range: IpNet) -> IpAddrRange {
    match range {
        IpNet::V4(range) => Ipv4AddrRange::new(range.network(), range.broadcast()).into(),
        IpNet::V6(range) => Ipv6AddrRange::new(range.network(), range.broadcast()).into(),
    }
}

/// From the documentation ranges, and from the benchmarking range when those run out.
fn public_address(n: u32, v6: bool) -> IpAddr {
    if v6 {
        return Ipv6Addr::from_bits(
            Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10).to_bits() + u128::from(n),
        )
        .into();
    }
    let first = if n < 240 {
        Ipv4Addr::new(203, 0, 113, 10)
    } else {
        Ipv4Addr::new(198, 18, 0, 0)
    };
    Ipv4Addr::from_bits(first.to_bits() + n % (1 << 17)).into()
}
