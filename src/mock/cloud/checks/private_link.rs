//! What a private link service needs of its frontends and its subnets.

use super::at_most;
use super::families::is_ipv6_frontend;
use crate::mock::cloud::pools::is_ip_based;
use crate::mock::cloud::schema::Kind;
use crate::mock::cloud::state::{Resource, State};
use crate::mock::error::{Result, require};
use crate::mock::json::ArmJson;

pub fn check(state: &State, link: &Resource) -> Result {
    let (id, configurations) = (link.id(), link.children("ipConfigurations"));
    at_most(8, configurations.len(), "NAT addresses", id)?;
    require!(
        !configurations.is_empty(),
        "MockPropertyRequired",
        "{id} needs ipConfigurations."
    );
    for configuration in configurations {
        let subnet = configuration.property("subnet").id();
        let found = state.child("subnets", subnet);
        require!(
            found.is_some_and(|it| it.property("privateLinkServiceNetworkPolicies") == "Disabled"),
            "PrivateLinkServiceNetworkPoliciesCannotBeEnabledOnPrivateLinkServiceSubnet",
            "{subnet} must have privateLinkServiceNetworkPolicies disabled."
        );
    }
    let frontends = link.body.property("loadBalancerFrontendIpConfigurations");
    (frontends.items().iter()).try_for_each(|frontend| check_frontend(state, frontend.id()))
}

fn check_frontend(state: &State, id: &str) -> Result {
    let Some(lb) = state.resource(id) else {
        return Ok(());
    };
    let frontend = lb.child("frontendIPConfigurations", id);
    require!(
        !lb.is_basic()
            && !lb.children("backendAddressPools").iter().any(is_ip_based)
            && !frontend.is_some_and(|frontend| is_ipv6_frontend(state, frontend)),
        "MockFrontendCannotBackPrivateLinkService",
        "{id} must be IPv4, on a Standard load balancer with no IP-based pool."
    );
    Ok(())
}

/// Refuses the removal of a frontend that backs a private link service.
pub fn require_unlinked<'a>(state: &State, parts: impl Iterator<Item = &'a String>) -> Result {
    for link in parts.flat_map(|part| state.links_to(part)) {
        require!(
            (state.resource(&link.from)).is_none_or(|user| user.shape.kind != Kind::PrivateLink),
            "CannotDeleteLoadBalancerWithPrivateLinkService",
            "{} is in use by {}.",
            link.to,
            link.from
        );
    }
    Ok(())
}

pub fn require_no_connections(resource: &Resource) -> Result {
    require!(
        resource.children("privateEndpointConnections").is_empty(),
        "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted",
        "{} has private endpoint connections.",
        resource.id()
    );
    Ok(())
}
