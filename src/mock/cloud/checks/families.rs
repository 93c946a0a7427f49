//! IPv4 and IPv6 do not meet in a pool, or in a rule.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::mock::cloud::id::resource_of;
use crate::mock::cloud::schema::Kind;
use crate::mock::cloud::state::{Resource, State};
use crate::mock::error::{Result, require};
use crate::mock::json::ArmJson;

/// Checks the load balancer that was written, or those that the written NIC is in.
pub fn check(state: &State, written: &Resource) -> Result {
    let linked = written.links.iter().map(|link| resource_of(&link.to));
    let ids: BTreeSet<&str> = linked.chain([written.id()]).collect();
    ids.into_iter()
        .filter_map(|id| state.resource(id))
        .filter(|resource| resource.shape.kind == Kind::LoadBalancer)
        .try_for_each(|lb| check_load_balancer(state, lb))
}

fn check_load_balancer(state: &State, lb: &Resource) -> Result {
    for pool in lb.children("backendAddressPools") {
        let mut families = families_in(state, pool);
        require!(
            families.len() < 2,
            "MockAddressFamiliesMixed",
            "{} would have both IPv4 and IPv6 members.",
            pool.id()
        );
        let Some(is_ipv6) = families.pop_first() else {
            continue;
        };
        let rules = lb.children("loadBalancingRules").iter();
        let reaches = |rule: &&Value| {
            let pools = rule.property("backendAddressPools").items();
            pools.iter().any(|used| used.id() == pool.id())
        };
        for rule in rules.filter(reaches) {
            let frontend = rule.property("frontendIPConfiguration").id();
            let frontend = lb.child("frontendIPConfigurations", frontend);
            require!(
                frontend.is_none_or(|frontend| is_ipv6_frontend(state, frontend) == is_ipv6),
                "MockAddressFamiliesMixed",
                "The frontend and the pool of {} are of different address families.",
                rule.id()
            );
        }
    }
    Ok(())
}

/// For each family that is there, whether it is IPv6.
fn families_in(state: &State, pool: &Value) -> BTreeSet<bool> {
    let configurations = state
        .referrers(pool.id(), "backendIPConfigurations")
        .filter_map(|id| state.child("ipConfigurations", id))
        .map(|member| member.property("privateIPAddressVersion") == "IPv6");
    let addresses = pool.property("loadBalancerBackendAddresses").items().iter();
    let addresses = addresses.filter_map(|entry| entry.property("ipAddress").as_str());
    configurations
        .chain(addresses.map(|address| address.contains(':')))
        .collect()
}

pub fn is_ipv6_frontend(state: &State, frontend: &Value) -> bool {
    match state.resource(frontend.property("publicIPAddress").id()) {
        Some(ip) => ip.body.property("publicIPAddressVersion") == "IPv6",
        None => frontend.property("privateIPAddressVersion") == "IPv6",
    }
}
