//! What a load balancer must satisfy by itself, whoever its members are.

use serde_json::Value;

use super::{at_most, in_range, ports};
use crate::mock::Options;
use crate::mock::cloud::pools::is_ip_based;
use crate::mock::cloud::state::{Resource, State};
use crate::mock::error::{Result, require};
use crate::mock::json::ArmJson;

const PORTS_CLOSED_TO_HTTP_PROBES: &[i64] = &[19, 21, 25, 70, 110, 119, 143, 220, 993];
const PORT_OUT_OF_RANGE: &str = "PortValueIsOutOfRange";

pub fn check(state: &State, lb: &Resource, options: &Options) -> Result {
    let limits = options.limits.for_sku(lb.is_basic());
    let count = |collection| lb.children(collection).len();
    at_most(
        limits.frontends,
        count("frontendIPConfigurations"),
        "frontends",
        lb.id(),
    )?;
    at_most(
        limits.rules,
        count("loadBalancingRules") + count("inboundNatRules"),
        "rules",
        lb.id(),
    )?;
    at_most(
        limits.outbound_rules,
        count("outboundRules"),
        "outbound rules",
        lb.id(),
    )?;

    let each = |collection, check: &dyn Fn(&Value) -> Result| {
        lb.children(collection).iter().try_for_each(check)
    };
    each("frontendIPConfigurations", &|frontend| {
        check_frontend(state, lb, frontend)
    })?;
    each("probes", &check_probe)?;
    each("loadBalancingRules", &|rule| check_rule(state, lb, rule))?;
    each("inboundNatRules", &|rule| {
        check_translation(rule, &["frontendPort"], 1)
    })?;
    each("inboundNatPools", &|pool| {
        check_translation(pool, &["frontendPortRangeStart", "frontendPortRangeEnd"], 1)
    })?;
    require!(
        count("outboundRules") == 0 || !is_internal(lb),
        "MockOutboundRuleNeedsPublicFrontend",
        "{} is internal.",
        lb.id()
    );
    if lb.is_basic() {
        check_basic(lb)?;
    }
    ports::check_load_balancer(lb, options.mixed_floating_ip)
}

pub fn is_internal(lb: &Resource) -> bool {
    lb.children("frontendIPConfigurations")
        .first()
        .is_some_and(is_private)
}

fn is_private(frontend: &Value) -> bool {
    !frontend.property("subnet").is_null()
}

fn check_frontend(state: &State, lb: &Resource, frontend: &Value) -> Result {
    let id = frontend.id();
    let sources = ["subnet", "publicIPAddress", "publicIPPrefix"]
        .into_iter()
        .filter(|name| !frontend.property(name).is_null());
    require!(
        sources.count() == 1,
        "MockFrontendNeedsOneAddress",
        "{id} needs exactly one of a subnet, a public IP and a prefix."
    );
    require!(
        is_private(frontend) == is_internal(lb),
        "MockPublicAndPrivateFrontendsMixed",
        "{} has both public and private frontends.",
        lb.id()
    );
    if let Some(ip) = state.resource(frontend.property("publicIPAddress").id()) {
        require!(
            ip.is_basic() == lb.is_basic(),
            "PublicIPAndLBSkuDoNotMatch",
            "{} and {} differ in SKU.",
            ip.id(),
            lb.id()
        );
        require!(
            frontend["zones"].items().is_empty(),
            "LoadBalancerFrontendIPConfigCannotHaveZoneWhenReferencingPublicIPAddress",
            "{id} takes its zones from its public IP."
        );
    }
    Ok(())
}

fn check_probe(probe: &Value) -> Result {
    let id = probe.id();
    let longest = i64::from(i32::MAX) - 1;
    in_range(probe, "port", 1..=65535, PORT_OUT_OF_RANGE)?;
    in_range(
        probe,
        "intervalInSeconds",
        5..=longest,
        "ProbeIntervalIsOutOfRange",
    )?;
    let most = longest / probe.property("intervalInSeconds").number();
    in_range(
        probe,
        "numberOfProbes",
        1..=most,
        "NumberOfProbesIsOutOfRange",
    )?;
    let has_path = !probe.property("requestPath").text().is_empty();
    if probe.property("protocol") == "Tcp" {
        require!(
            !has_path,
            "ProbeRequestPathIsNotNull",
            "{id} is a Tcp probe, and cannot have a request path."
        );
    } else {
        let port = probe.property("port").number();
        require!(
            has_path,
            "MockProbeRequestPathRequired",
            "{id} needs a request path."
        );
        require!(
            !PORTS_CLOSED_TO_HTTP_PROBES.contains(&port),
            "MockProbePortNotAllowed",
            "{id} cannot use HTTP on port {port}."
        );
    }
    Ok(())
}

fn check_rule(state: &State, lb: &Resource, rule: &Value) -> Result {
    let id = rule.id();
    check_translation(rule, &["frontendPort"], 0)?;
    let marks = [
        rule.property("protocol") == "All",
        rule.property("frontendPort") == 0,
        rule.property("backendPort") == 0,
    ];
    require!(
        !marks.contains(&true) || (!marks.contains(&false) && is_internal(lb) && !lb.is_basic()),
        "MockInvalidHaPortsRule",
        "{id}: protocol All and ports 0 go together, and only on an internal Standard load balancer."
    );
    let frontend = rule.property("frontendIPConfiguration").id();
    require!(
        rule.property("disableOutboundSnat") == true
            || state.referrers(frontend, "outboundRules").next().is_none(),
        "LoadBalancingRuleMustDisableSNATSinceSameFrontendIPConfigurationIsReferencedByOutboundRule",
        "{id} must set disableOutboundSnat, because an outbound rule uses {frontend}."
    );
    Ok(())
}

fn check_translation(rule: &Value, frontend_ports: &[&str], lowest: i64) -> Result {
    for property in frontend_ports {
        in_range(rule, property, lowest..=65534, PORT_OUT_OF_RANGE)?;
    }
    in_range(rule, "backendPort", lowest..=65535, PORT_OUT_OF_RANGE)?;
    in_range(
        rule,
        "idleTimeoutInMinutes",
        4..=100,
        "RuleIdleTimeoutIsOutOfRange",
    )
}

fn check_basic(lb: &Resource) -> Result {
    let any = |collection, test: fn(&Value) -> bool| lb.children(collection).iter().any(test);
    let features = [
        ("outbound rules", any("outboundRules", |_| true)),
        (
            "HTTPS probes",
            any("probes", |probe| probe.property("protocol") == "Https"),
        ),
        ("IP-based pools", any("backendAddressPools", is_ip_based)),
    ];
    for (feature, used) in features {
        require!(
            !used,
            "MockNotSupportedOnBasic",
            "{} is Basic, and cannot have {feature}.",
            lb.id()
        );
    }
    Ok(())
}
