//! What the mock refuses in a single resource, what it fills in, and what it keeps.

use masterlb::mock::Limits;
use serde_json::{Value, json};

use super::bench::{Bench, merged, public_ip, resource, verdict};
use crate::support::trace::public_address;

#[tokio::test]
async fn a_rule_is_checked_field_by_field() {
    let bench = Bench::with_spare_frontends().await;
    let before = bench.get(&bench.lb);
    let foreign_pool = bench.another_lb("other", "Standard", bench.private_frontend());
    for (changes, code) in [
        (json!({"frontendPort": 65535}), "PortValueIsOutOfRange"),
        (json!({"backendPort": 65536}), "PortValueIsOutOfRange"),
        (json!({"backendPort": "80"}), "InvalidRequestFormat"),
        (json!({"backendPort": null}), "MockPropertyRequired"),
        (json!({"protocol": "Sctp"}), "InvalidRequestFormat"),
        (
            json!({"idleTimeoutInMinutes": 3}),
            "RuleIdleTimeoutIsOutOfRange",
        ),
        (
            json!({"idleTimeoutInMinutes": 101}),
            "RuleIdleTimeoutIsOutOfRange",
        ),
        (
            json!({"probe": bench.part("probes", "absent")}),
            "InvalidResourceReference",
        ),
        (
            json!({"probe": bench.part("backendAddressPools", "nodes")}),
            "InvalidResourceReference",
        ),
        (
            json!({"backendAddressPool": {"id": foreign_pool}}),
            "InvalidResourceReference",
        ),
        (
            json!({"backendAddressPools": [bench.part("backendAddressPools", "api-pool")]}),
            "LoadBalancingRuleBackendAdressPoolAndBackendAddressPoolsCannotBeSetAtTheSameTimeWithDifferentValue",
        ),
    ] {
        assert_eq!(
            verdict(bench.add_rule("web", changes.clone())),
            code,
            "{changes}"
        );
    }
    assert_eq!(
        bench.get(&bench.lb),
        before,
        "a refused write changes nothing"
    );
}

#[tokio::test]
async fn a_probe_is_checked_field_by_field() {
    let bench = Bench::named("kubeadm").await;
    for (changes, code) in [
        (json!({"port": 0}), "PortValueIsOutOfRange"),
        (json!({"intervalInSeconds": 4}), "ProbeIntervalIsOutOfRange"),
        (json!({"numberOfProbes": 0}), "NumberOfProbesIsOutOfRange"),
        (json!({"requestPath": "/"}), "ProbeRequestPathIsNotNull"),
        (json!({"protocol": "Udp"}), "InvalidRequestFormat"),
        (json!({"protocol": "Http"}), "MockProbeRequestPathRequired"),
        (
            json!({"protocol": "Http", "requestPath": "/", "port": 25}),
            "MockProbePortNotAllowed",
        ),
        (json!({"protocol": "Http", "requestPath": "/"}), "accepted"),
    ] {
        let probe = merged(json!({"protocol": "Tcp", "port": 6443}), changes);
        assert_eq!(
            verdict(bench.add("probes", "probe", probe.clone())),
            code,
            "{probe}"
        );
    }
}

#[tokio::test]
async fn a_security_rule_is_checked_field_by_field() {
    let bench = Bench::named("kubeadm").await;
    let sources =
        |list: &[&str]| json!({"sourceAddressPrefix": null, "sourceAddressPrefixes": list});
    for (changes, code) in [
        (json!({"priority": 99}), "SecurityRuleInvalidPriority"),
        (json!({"priority": 4097}), "SecurityRuleInvalidPriority"),
        (json!({"priority": 1000}), "SecurityRuleConflict"),
        (
            json!({"priority": 1000, "direction": "Outbound"}),
            "accepted",
        ),
        (
            json!({"destinationPortRange": "90-80"}),
            "SecurityRuleInvalidPortRange",
        ),
        (
            json!({"destinationPortRanges": ["81"]}),
            "MockSecurityRuleNeedsOneForm",
        ),
        (
            json!({"destinationAddressPrefix": null}),
            "MockSecurityRuleNeedsOneForm",
        ),
        (
            json!({"sourceAddressPrefix": "anywhere"}),
            "SecurityRuleInvalidAddressPrefix",
        ),
        (
            json!({"sourceAddressPrefix": "10.0.0.1/8"}),
            "SecurityRuleInvalidAddressPrefix",
        ),
        (
            json!({"description": "x".repeat(141)}),
            "SecurityRuleDescriptionTooLong",
        ),
        (
            sources(&["Internet"]),
            "SecurityRuleParameterContainsUnsupportedValue",
        ),
        (
            sources(&["10.1.0.0/16", "192.0.2.1", "10.0.0.0/8"]),
            "OverlappingSubnetsNotPermittedInSecurityRule",
        ),
        (
            sources(&["10.0.0.0/8", "2001:db8::/32"]),
            "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
        ),
        (sources(&["10.0.0.0/8", "192.0.2.1"]), "accepted"),
    ] {
        let outcome =
            bench.put_security_rule(&bench.layout().security_group_id(), "web", changes.clone());
        assert_eq!(verdict(outcome), code, "{changes}");
    }
}

#[tokio::test]
async fn a_public_ip_is_checked_field_by_field() {
    let bench = Bench::named("kubeadm").await;
    let label = |label| json!({"dnsSettings": {"domainNameLabel": label}});
    for (name, changes, code) in [
        (
            "a",
            json!({"publicIPAllocationMethod": "Dynamic"}),
            "MockStandardPublicIPMustBeStatic",
        ),
        (
            "a",
            json!({"idleTimeoutInMinutes": 31}),
            "PublicIPIdleTimeoutIsOutOfRange",
        ),
        ("a", label("9lives"), "InvalidDomainNameLabel"),
        ("a", label("web"), "accepted"),
        ("b", label("web"), "DnsRecordInUse"),
    ] {
        let body = resource(
            "Standard",
            merged(json!({"publicIPAllocationMethod": "Static"}), changes),
        );
        assert_eq!(
            verdict(bench.put(&bench.id("publicIPAddresses", name), body.clone())),
            code,
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_public_frontend_needs_a_free_address_of_its_region_and_has_no_zones() {
    let bench = Bench::with_spare_frontends().await;
    let add = |name| {
        verdict(bench.add(
            "frontendIPConfigurations",
            "c",
            json!({"publicIPAddress": {"id": bench.id("publicIPAddresses", name)}}),
        ))
    };
    bench
        .put(
            &bench.id("publicIPAddresses", "far"),
            merged(public_ip("Standard"), json!({"location": "eastus"})),
        )
        .unwrap();
    assert_eq!(
        [add("a"), add("absent"), add("far")],
        [
            "PublicIPReferencedByMultipleIPConfigs",
            "InvalidResourceReference",
            "InvalidResourceReference"
        ]
    );
    let zoned = bench.edit(&bench.lb, |lb| {
        lb["properties"]["frontendIPConfigurations"][1]["zones"] = json!(["1"])
    });
    assert_eq!(
        verdict(zoned),
        "LoadBalancerFrontendIPConfigCannotHaveZoneWhenReferencingPublicIPAddress"
    );
}

#[tokio::test]
async fn a_private_address_must_be_free_and_a_dynamic_one_stays() {
    let bench = Bench::named("no-lb").await;
    bench.another_lb("demo", "Standard", bench.private_frontend());
    for (address, code) in [
        ("10.241.0.4", "PrivateIPAddressNotInSubnet"),
        ("10.240.0.3", "PrivateIPAddressInReservedRange"),
        ("10.240.255.255", "PrivateIPAddressInReservedRange"),
        ("10.240.255.5", "MockPrivateIPAddressInUse"),
        ("10.240.0.4", "MockPrivateIPAddressInUse"),
        ("10.240.0.5", "accepted"),
    ] {
        let frontend = merged(
            bench.private_frontend(),
            json!({"privateIPAllocationMethod": "Static", "privateIPAddress": address}),
        );
        assert_eq!(
            verdict(bench.add("frontendIPConfigurations", "static", frontend)),
            code,
            "{address}"
        );
    }
    let wishful = merged(
        bench.private_frontend(),
        json!({"privateIPAddress": "10.240.0.99"}),
    );
    bench
        .add("frontendIPConfigurations", "dynamic", wishful)
        .unwrap();
    let address = |name| {
        bench.get(&format!("{}/frontendIPConfigurations/{name}", bench.lb))["properties"]["privateIPAddress"].take()
    };
    assert_eq!(
        [address("a"), address("dynamic")],
        ["10.240.0.4", "10.240.0.6"]
    );
}

#[tokio::test]
async fn a_subnet_can_fill_up_and_cannot_overlap_another() {
    let bench = Bench::named("no-lb").await;
    let subnet = format!("{}/subnets/tiny", bench.layout().virtual_network_id());
    let put =
        |prefix| verdict(bench.put(&subnet, json!({"properties": {"addressPrefix": prefix}})));
    assert_eq!(
        [put("10.240.0.0/29"), put("10.0.0.0/29")],
        ["MockInvalidSubnetPrefix", "accepted"]
    );
    let frontend = json!({"subnet": {"id": subnet}});
    bench.another_lb("demo", "Standard", frontend.clone());
    let verdicts = ["b", "c", "d"]
        .map(|name| verdict(bench.add("frontendIPConfigurations", name, frontend.clone())));
    assert_eq!(verdicts, ["accepted", "accepted", "SubnetIsFull"]);
}

#[tokio::test]
async fn names_are_short_plain_and_unique_in_any_case() {
    let bench = Bench::named("kubeadm").await;
    for name in ["", "-a", "a.", "a b", "a/b", &"a".repeat(81)] {
        assert_eq!(
            verdict(bench.add("backendAddressPools", name, json!({}))),
            "MockInvalidName",
            "{name}"
        );
    }
    assert_eq!(
        verdict(bench.put(&bench.id("publicIPAddresses", "a-"), public_ip("Standard"))),
        "MockInvalidName"
    );
    assert_eq!(
        verdict(bench.add("backendAddressPools", "API-POOL", json!({}))),
        "MockDuplicateName"
    );
    assert_eq!(
        verdict(bench.join(0, &bench.pool("API-POOL"))),
        "MockDuplicateReference"
    );
    assert_eq!(
        verdict(bench.add("backendAddressPools", &"a".repeat(80), json!({}))),
        "accepted"
    );
}

#[tokio::test]
async fn what_is_in_use_cannot_be_deleted() {
    let bench = Bench::named("kubeadm").await;
    let layout = bench.layout();
    for (id, code) in [
        (
            layout.api_public_ip_id().unwrap(),
            "PublicIPAddressCannotBeDeleted",
        ),
        (layout.subnet_id(), "InUseSubnetCannotBeDeleted"),
        (layout.virtual_network_id(), "InUseSubnetCannotBeDeleted"),
        (
            layout.security_group_id(),
            "InUseNetworkSecurityGroupCannotBeDeleted",
        ),
        (bench.nic(0), "MockResourceInUse"),
        (bench.pool("api-pool"), "InvalidResourceReference"),
    ] {
        assert_eq!(verdict(bench.delete(&id)), code, "{id}");
    }
}

#[tokio::test]
async fn each_limit_can_be_lowered_and_is_met_exactly() {
    let bench = Bench::with_spare_frontends().await;
    let (group, ip) = (
        bench.layout().security_group_id(),
        bench.id("publicIPAddresses", "a"),
    );
    type Limit = fn(&mut Limits) -> &mut usize;
    let cases: [(Limit, usize, &str, &str); 7] = [
        (
            |limits| &mut limits.frontends,
            3,
            &bench.lb,
            "MockLimitExceeded",
        ),
        (
            |limits| &mut limits.rules,
            4,
            &bench.lb,
            "MockLimitExceeded",
        ),
        (
            |limits| &mut limits.outbound_rules,
            1,
            &bench.lb,
            "MockLimitExceeded",
        ),
        (
            |limits| &mut limits.pool_members,
            3,
            &bench.lb,
            "MockLimitExceeded",
        ),
        (
            |limits| &mut limits.security_rules,
            2,
            &group,
            "MockLimitExceeded",
        ),
        (
            |limits| &mut limits.security_addresses,
            2,
            &group,
            "MockLimitExceeded",
        ),
        (
            |limits| &mut limits.public_ips,
            3,
            &ip,
            "PublicIPCountLimitReached",
        ),
    ];
    for (limit, used, id, code) in cases {
        for (allowed, expected) in [(used - 1, code), (used, "accepted")] {
            bench.configure(|options| *limit(&mut options.limits) = allowed);
            assert_eq!(
                verdict(bench.edit(id, |_| {})),
                expected,
                "{allowed} for {id}"
            );
        }
    }
}

#[tokio::test]
async fn a_rule_comes_back_with_defaults_back_references_and_what_was_unknown() {
    let bench = Bench::with_spare_frontends().await;
    let shouted = json!({"id": bench.pool("nodes").to_uppercase(), "name": "expanded"});
    bench.add_rule("web", json!({"protocol": "TCP", "backendAddressPool": shouted, "disableOutboundSnat": null, "novel": [1]})).unwrap();
    let (lb, pool) = (
        bench.get(&bench.lb),
        bench.part("backendAddressPools", "nodes"),
    );
    let rule = &lb["properties"]["loadBalancingRules"][1];
    let expected = json!({
        "frontendIPConfiguration": bench.part("frontendIPConfigurations", "a"), "backendAddressPool": pool, "backendAddressPools": [pool],
        "protocol": "Tcp", "frontendPort": 80, "backendPort": 80, "novel": [1], "provisioningState": "Succeeded",
        "enableFloatingIP": false, "idleTimeoutInMinutes": 4, "enableTcpReset": false, "loadDistribution": "Default",
        "disableOutboundSnat": false, "enableDestinationServiceEndpoint": false, "allowBackendPortConflict": false,
    });
    assert_eq!(
        (&rule["properties"], &rule["etag"]),
        (&expected, &lb["etag"])
    );
    let rules_of = |frontend: usize| {
        &lb["properties"]["frontendIPConfigurations"][frontend]["properties"]["loadBalancingRules"]
    };
    assert_eq!(
        [rules_of(1), rules_of(2)],
        [&json!([{"id": rule["id"]}]), &Value::Null]
    );
}

#[tokio::test]
async fn a_public_address_is_kept_through_edits_and_never_handed_out_again() {
    let bench = Bench::named("no-lb").await;
    let id = bench.id("publicIPAddresses", "a");
    let put = || {
        bench
            .put(&id, public_ip("Standard"))
            .map(|()| public_address(&bench.state(), &id))
            .unwrap()
    };
    let first = put();
    assert_eq!(put(), first);
    bench.delete(&id).unwrap();
    assert_ne!(put(), first);
}

#[tokio::test]
async fn a_dynamic_public_ip_has_an_address_only_while_a_rule_uses_it() {
    let bench = Bench::named("no-lb").await;
    let id = bench.id("publicIPAddresses", "a");
    let has_address = || !public_address(&bench.state(), &id).is_empty();
    bench.put(&id, resource("Basic", json!({}))).unwrap();
    assert!(!has_address());
    bench.another_lb("demo", "Basic", json!({"publicIPAddress": {"id": id}}));
    assert!(!has_address());
    bench.add_rule("web", json!({})).unwrap();
    assert!(has_address());
    bench.delete(&bench.lb).unwrap();
    assert!(!has_address());
}

#[tokio::test]
async fn junk_anywhere_in_a_body_is_refused_or_stored_without_a_panic() {
    let bench = Bench::with_spare_frontends().await;
    bench
        .edit(&bench.id("publicIPAddresses", "a"), |ip| {
            ip["properties"]["dnsSettings"] = json!({"domainNameLabel": "web"})
        })
        .unwrap();
    let layout = bench.layout();
    let ids = [
        bench.lb.clone(),
        bench.nic(0),
        bench.id("publicIPAddresses", "a"),
        layout.security_group_id(),
        layout.virtual_network_id(),
    ];
    let mut refusals = 0;
    for id in ids {
        let original = bench.get(&id);
        for (pointer, junk) in pointers(&original).iter().zip(
            [json!(-1), json!("é"), json!([null]), json!({}), Value::Null]
                .iter()
                .cycle(),
        ) {
            let mut body = original.clone();
            *body.pointer_mut(pointer).unwrap() = junk.clone();
            refusals += usize::from(bench.put(&id, body).is_err());
            bench.get(&id);
        }
    }
    assert!(refusals > 100, "{refusals}");
}

fn pointers(value: &Value) -> Vec<String> {
    let members: Vec<(String, &Value)> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| (name.clone(), member))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        _ => Vec::new(),
    };
    let below = members.into_iter().flat_map(|(name, member)| {
        pointers(member)
            .into_iter()
            .map(move |rest| format!("/{name}{rest}"))
    });
    below.chain([String::new()]).collect()
}
