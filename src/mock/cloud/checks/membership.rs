//! Which NICs may sit behind which load balancers, and what may reach them there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::at_most;
use super::load_balancer::is_internal;
use super::ports::{self, Rule};
use crate::mock::Options;
use crate::mock::cloud::id::{collection_of, resource_of, scale_set_of};
use crate::mock::cloud::pools::is_ip_based;
use crate::mock::cloud::scale_sets::is_flexible;
use crate::mock::cloud::schema::Kind;
use crate::mock::cloud::state::{Resource, State};
use crate::mock::error::{Result, require};
use crate::mock::json::ArmJson;

const SNAT_PORTS_PER_FRONTEND: usize = 64_000;

/// Checks the NICs and load balancers whose relations a write of `written` can have changed.
pub fn check(state: &State, written: &Resource, options: &Options) -> Result {
    let (nics, lbs) = match written.shape.kind {
        Kind::LoadBalancer => (members(state, written), vec![written]),
        Kind::Nic => (vec![written], linked(state, &[written], Kind::LoadBalancer)),
        Kind::VirtualMachine => {
            let nics = linked(state, &[written], Kind::Nic);
            let lbs = linked(state, &nics, Kind::LoadBalancer);
            (nics, lbs)
        }
        Kind::ScaleSet => return check_unit(state, written.id()),
        _ => return Ok(()),
    };
    for nic in nics.iter().filter(|nic| scale_set_of(nic.id()).is_none()) {
        check_one_of_each_type(
            state,
            &[nic],
            nic.id(),
            ["NetworkInterfaceUsesMultipleLoadBalancersOfSameType"; 2],
        )?;
    }
    for unit in nics
        .iter()
        .map(|nic| unit_of(state, nic))
        .collect::<BTreeSet<_>>()
    {
        check_unit(state, unit)?;
    }
    lbs.iter()
        .try_for_each(|lb| check_members(state, lb, options))?;
    check_rules_reaching(state, &nics, options)
}

/// The distinct resources of one kind that any of `from` refers to.
fn linked<'a>(state: &'a State, from: &[&Resource], kind: Kind) -> Vec<&'a Resource> {
    let targets = from
        .iter()
        .flat_map(|resource| &resource.links)
        .map(|link| link.to.as_str());
    distinct(state, targets, kind)
}

fn distinct<'a, 'b>(
    state: &'a State,
    ids: impl Iterator<Item = &'b str>,
    kind: Kind,
) -> Vec<&'a Resource> {
    let resources = ids
        .filter_map(|id| state.resource(id))
        .filter(|resource| resource.shape.kind == kind);
    resources
        .map(|resource| (resource.id(), resource))
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect()
}

/// The NICs in a load balancer's pools and NAT rules.
fn members<'a>(state: &'a State, lb: &Resource) -> Vec<&'a Resource> {
    let parts = lb
        .children("backendAddressPools")
        .iter()
        .chain(lb.children("inboundNatRules"));
    let links = parts
        .flat_map(|part| state.links_to(part.id()))
        .filter(|link| link.is_external());
    distinct(state, links.map(|link| link.from.as_str()), Kind::Nic)
}

/// The ID of a NIC's scale set or availability set, or failing that of its VM, or failing that its own.
fn unit_of<'a>(state: &'a State, nic: &'a Resource) -> &'a str {
    let vm = state
        .referrers(nic.id(), "virtualMachine")
        .next()
        .and_then(|vm| state.resource(vm));
    let of_vm = vm.map(|vm| {
        let set = |name| vm.body.property(name)["id"].as_str();
        set("virtualMachineScaleSet")
            .or(set("availabilitySet"))
            .unwrap_or(vm.id())
    });
    scale_set_of(nic.id()).or(of_vm).unwrap_or(nic.id())
}

fn check_unit(state: &State, unit: &str) -> Result {
    let mut nics: Vec<_> = state
        .of_kind(Kind::Nic)
        .filter(|nic| unit_of(state, nic) == unit)
        .collect();
    let mut mixed_skus = "DifferentSkuLoadBalancersAndPublicIPAddressNotAllowed";
    if let Some(set) = scale_set_of(unit).and_then(|set| state.resource(set)) {
        nics.push(set);
        mixed_skus = "DifferentSkuLoadBalancerAndPublicIPAddressNotAllowedInVMSS";
        check_scale_set(state, set, &nics)?;
    }
    if collection_of(unit) == "availabilitySets" {
        let codes = [
            "MockAvailabilitySetUsesMultiplePublicLoadBalancers",
            "AnotherInternalLoadBalancerExists",
        ];
        check_one_of_each_type(state, &nics, unit, codes)?;
    }
    let with_sku = [Kind::LoadBalancer, Kind::PublicIp]
        .into_iter()
        .flat_map(|kind| linked(state, &nics, kind));
    require!(
        agree(with_sku.map(Resource::is_basic)),
        mixed_skus,
        "{unit} would use both Basic and Standard load balancers or public IPs."
    );
    Ok(())
}

/// `holders` are the set's NICs, and the set itself for its model.
fn check_scale_set(state: &State, set: &Resource, holders: &[&Resource]) -> Result {
    let id = set.id();
    check_one_of_each_type(
        state,
        holders,
        id,
        ["VMScaleSetCannotUseMultipleLoadBalancersOfSameType"; 2],
    )?;
    let is_spread = set.body["zones"].items().len() > 1
        || set.body.property("singlePlacementGroup") == false
        || is_flexible(&set.body);
    let lbs = linked(state, holders, Kind::LoadBalancer);
    require!(
        !(is_spread && lbs.iter().any(|lb| lb.is_basic())),
        "VMScaleSetCannotReferenceLoadbalancerWhenLargeScaleOrCrossAZ",
        "{id} spans zones or placement groups, which a Basic load balancer cannot serve."
    );
    let mut pools = set
        .links
        .iter()
        .filter_map(|link| state.child("backendAddressPools", &link.to));
    require!(
        !pools.any(is_ip_based),
        "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool",
        "The model of {id} names a pool that holds addresses."
    );
    Ok(())
}

/// `codes` are for a second public and a second internal load balancer.
fn check_one_of_each_type(
    state: &State,
    nics: &[&Resource],
    who: &str,
    codes: [&'static str; 2],
) -> Result {
    let lbs = linked(state, nics, Kind::LoadBalancer);
    for (internal, code) in [false, true].into_iter().zip(codes) {
        let ids: Vec<_> = lbs
            .iter()
            .filter(|lb| is_internal(lb) == internal)
            .map(|lb| lb.id())
            .collect();
        require!(
            ids.len() <= 1,
            code,
            "{who} would use more than one load balancer of a type: {}.",
            ids.join(", ")
        );
    }
    Ok(())
}

fn check_members(state: &State, lb: &Resource, options: &Options) -> Result {
    let (id, nics) = (lb.id(), members(state, lb));
    let units = nics
        .iter()
        .map(|nic| unit_of(state, nic))
        .filter(|unit| collection_of(unit) != "networkInterfaces");
    require!(
        !lb.is_basic() || agree(units),
        "NetworkInterfaceAndLoadBalancerAreInDifferentAvailabilitySets",
        "{id} is Basic, so its members must be one VM or in one availability set."
    );
    let networks = linked(
        state,
        &[nics.as_slice(), &[lb]].concat(),
        Kind::VirtualNetwork,
    );
    require!(
        networks.len() <= 1,
        "MockLoadBalancerSpansVirtualNetworks",
        "The frontends and members of {id} must be in one virtual network."
    );
    let limit = options.limits.for_sku(lb.is_basic()).pool_members;
    lb.children("backendAddressPools")
        .iter()
        .try_for_each(|pool| check_pool(state, lb, pool, limit))
}

fn check_pool(state: &State, lb: &Resource, pool: &Value, limit: usize) -> Result {
    let id = pool.id();
    let configuration = |member| state.child("ipConfigurations", member);
    let members: Vec<_> = state
        .referrers(id, "backendIPConfigurations")
        .filter_map(configuration)
        .collect();
    let addresses = pool.property("loadBalancerBackendAddresses").items();
    require!(
        members.is_empty() || addresses.is_empty(),
        "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool",
        "{id} would hold both addresses and NICs."
    );
    let size = members.len() + addresses.len();
    at_most(limit, size, "members", id)?;

    let mut outbound = state
        .referrers(id, "outboundRules")
        .filter_map(|rule| lb.child("outboundRules", rule));
    outbound.try_for_each(|rule| check_outbound_rule(rule, &members, size))
}

fn check_outbound_rule(rule: &Value, members: &[&Value], pool_size: usize) -> Result {
    for member in members {
        require!(
            member.property("publicIPAddress").is_null(),
            "NicWithPublicIpCannotReferencePoolWithOutboundRule",
            "{} has a public IP, and cannot be in the pool of {}.",
            member.id(),
            rule.id()
        );
    }
    let each =
        usize::try_from(rule.property("allocatedOutboundPorts").number()).unwrap_or(usize::MAX);
    require!(
        each.saturating_mul(pool_size)
            <= SNAT_PORTS_PER_FRONTEND * rule.property("frontendIPConfigurations").items().len(),
        "SpecifiedAllocatedOutboundPortsForOutboundRuleExceedsTotalNumberOfAvailablePorts",
        "The frontends of {} have too few ports for {pool_size} members.",
        rule.id()
    );
    Ok(())
}

/// Ports collide only within a load balancer: a public and an internal one may share them.
fn check_rules_reaching(state: &State, nics: &[&Resource], options: &Options) -> Result {
    let rules: Vec<_> = linked(state, nics, Kind::LoadBalancer)
        .into_iter()
        .map(|lb| (lb.id(), Rule::all_of(lb)))
        .collect();
    // Most IP configurations are in the same pools as the one before.
    let mut checked = HashSet::new();
    for nic in nics {
        let mut count = 0;
        for configuration in nic.children("ipConfigurations") {
            for (lb, rules) in &rules {
                let memberships = memberships(configuration, lb);
                let reaching: Vec<_> = rules
                    .iter()
                    .filter(|rule| rule.reaches(&memberships))
                    .collect();
                count += reaching.len()
                    + memberships
                        .iter()
                        .flat_map(|pool| state.referrers(pool, "outboundRules"))
                        .count();
                if checked.insert(memberships) {
                    ports::check_ip_configuration(
                        configuration.id(),
                        &reaching,
                        options.mixed_floating_ip,
                    )?;
                }
            }
        }
        at_most(options.limits.rules_per_nic, count, "rules", nic.id())?;
    }
    Ok(())
}

/// The pools and NAT rules of one load balancer that an IP configuration is in.
fn memberships<'a>(configuration: &'a Value, lb: &str) -> Vec<&'a str> {
    let lists = [
        "loadBalancerBackendAddressPools",
        "loadBalancerInboundNatRules",
    ]
    .into_iter();
    lists
        .flat_map(|list| configuration.property(list).items())
        .map(Value::id)
        .filter(|id| resource_of(id) == lb)
        .collect()
}

fn agree<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values
        .next()
        .is_none_or(|first| values.all(|value| value == first))
}
