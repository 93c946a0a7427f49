//! Network security groups and their rules.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde_json::Value;

use super::{at_most, in_range};
use crate::mock::Limits;
use crate::mock::cloud::state::Resource;
use crate::mock::error::{Result, refuse, require};
use crate::mock::json::ArmJson;

const SIDES: [&str; 2] = ["source", "destination"];

/// The commoner service tags. Some take a region after a dot.
const SERVICE_TAGS: &[&str] = &[
    "*",
    "Internet",
    "VirtualNetwork",
    "AzureLoadBalancer",
    "ApiManagement",
    "AppService",
    "AzureActiveDirectory",
    "AzureCloud",
    "AzureContainerRegistry",
    "AzureDevOps",
    "AzureFrontDoor",
    "AzureKeyVault",
    "AzureMonitor",
    "AzureResourceManager",
    "AzureTrafficManager",
    "EventHub",
    "GatewayManager",
    "ServiceBus",
    "Sql",
    "Storage",
];

pub fn check(group: &Resource, limits: &Limits) -> Result {
    let rules = group.children("securityRules");
    at_most(limits.security_rules, rules.len(), "rules", group.id())?;
    for side in SIDES {
        let count = rules.iter().map(|rule| prefixes(rule, side).len()).sum();
        at_most(
            limits.security_addresses,
            count,
            &format!("{side} addresses"),
            group.id(),
        )?;
    }
    let mut slots = HashMap::new();
    for rule in rules {
        check_rule(rule)?;
        let slot = (
            rule.property("direction").text(),
            rule.property("priority").number(),
        );
        if let Some(other) = slots.insert(slot, rule.id()) {
            refuse!(
                "SecurityRuleConflict",
                "{} and {other} have the same priority and direction.",
                rule.id()
            );
        }
    }
    Ok(())
}

fn check_rule(rule: &Value) -> Result {
    let id = rule.id();
    in_range(rule, "priority", 100..=4096, "SecurityRuleInvalidPriority")?;
    let length = rule.property("description").text().chars().count();
    require!(
        length <= 140,
        "SecurityRuleDescriptionTooLong",
        "The description of {id} is over 140 characters."
    );
    let mut ranges = Vec::new();
    for side in SIDES {
        check_ports(rule, side)?;
        ranges.extend(check_addresses(rule, side)?);
    }
    require!(
        ranges.iter().all(|range| range.addr().is_ipv4())
            || ranges.iter().all(|range| range.addr().is_ipv6()),
        "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
        "{id} mixes IPv4 and IPv6."
    );
    Ok(())
}

/// The values of a property that comes in a singular and a plural form.
struct Values<'a> {
    one: Option<&'a str>,
    many: &'a [Value],
}

impl<'a> Values<'a> {
    fn of(rule: &'a Value, singular: &str, plural: &str) -> Self {
        Self {
            one: rule
                .property(singular)
                .as_str()
                .filter(|one| !one.is_empty()),
            many: rule.property(plural).items(),
        }
    }

    fn len(&self) -> usize {
        self.iter().count()
    }

    fn forms(&self) -> usize {
        usize::from(self.one.is_some()) + usize::from(!self.many.is_empty())
    }

    fn iter(&self) -> impl Iterator<Item = &'a str> {
        self.many.iter().map(Value::text).chain(self.one)
    }
}

fn prefixes<'a>(rule: &'a Value, side: &str) -> Values<'a> {
    Values::of(
        rule,
        &format!("{side}AddressPrefix"),
        &format!("{side}AddressPrefixes"),
    )
}

fn check_ports(rule: &Value, side: &str) -> Result {
    let id = rule.id();
    let ports = Values::of(
        rule,
        &format!("{side}PortRange"),
        &format!("{side}PortRanges"),
    );
    require!(
        ports.forms() == 1,
        "MockSecurityRuleNeedsOneForm",
        "{id} needs exactly one of {side}PortRange and {side}PortRanges."
    );
    for range in ports.iter().filter(|_| ports.one != Some("*")) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let valid = matches!((first.parse::<u16>(), last.parse::<u16>()), (Ok(first), Ok(last)) if first <= last);
        require!(
            valid,
            "SecurityRuleInvalidPortRange",
            "{id} has the invalid port range {range}."
        );
    }
    Ok(())
}

/// Returns the ranges that one side names. A tag stands only in the singular form.
fn check_addresses(rule: &Value, side: &str) -> Result<Vec<IpNet>> {
    let (id, prefixes) = (rule.id(), prefixes(rule, side));
    let groups = rule
        .property(&format!("{side}ApplicationSecurityGroups"))
        .items();
    require!(
        prefixes.forms() + usize::from(!groups.is_empty()) == 1,
        "MockSecurityRuleNeedsOneForm",
        "{id} needs exactly one of {side}AddressPrefix, {side}AddressPrefixes and {side}ApplicationSecurityGroups."
    );
    if prefixes.one.is_some_and(is_tag) {
        return Ok(Vec::new());
    }
    let mut ranges = Vec::new();
    for prefix in prefixes.iter() {
        require!(
            !is_tag(prefix),
            "SecurityRuleParameterContainsUnsupportedValue",
            "{id} has the tag {prefix} in a list."
        );
        let Some(range) = parse_range(prefix).filter(|range| *range == range.trunc()) else {
            refuse!(
                "SecurityRuleInvalidAddressPrefix",
                "{id} has the invalid address prefix {prefix}."
            );
        };
        ranges.push(range);
    }
    ranges.sort();
    require!(
        ranges
            .array_windows()
            .all(|[wider, next]| !wider.contains(next)),
        "OverlappingSubnetsNotPermittedInSecurityRule",
        "The {side} prefixes of {id} overlap."
    );
    Ok(ranges)
}

fn is_tag(prefix: &str) -> bool {
    let name = prefix.split('.').next().unwrap_or_default();
    SERVICE_TAGS
        .iter()
        .any(|tag| tag.eq_ignore_ascii_case(name))
}

/// Azure also takes an IPv4 address written as one number.
fn parse_range(prefix: &str) -> Option<IpNet> {
    let address = prefix
        .parse::<IpAddr>()
        .or_else(|_| prefix.parse().map(|bits| Ipv4Addr::from_bits(bits).into()));
    address.map(IpNet::from).or_else(|_| prefix.parse()).ok()
}
