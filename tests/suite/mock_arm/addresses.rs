//! Address families, public IP prefixes, DNS labels and private link services.

use serde_json::{Value, json};

use super::bench::*;

fn ipv6(mut public_ip: Value) -> Value {
    public_ip["properties"]["publicIPAddressVersion"] = json!("IPv6");
    public_ip
}

#[tokio::test]
async fn a_pool_and_a_rule_are_of_one_family() {
    let bench = Bench::named("dual-stack").await;
    bench.add_public_frontend("a", "Standard");
    bench
        .add("backendAddressPools", "nodes", json!({}))
        .unwrap();
    let pool = bench.pool("nodes");
    let join_by_ipv6 = |nic: &mut Value| {
        let configuration = &mut nic["properties"]["ipConfigurations"][1]["properties"];
        configuration["loadBalancerBackendAddressPools"] = json!([{ "id": pool }]);
    };
    bench.edit(&bench.nic(0), join_by_ipv6).unwrap();
    assert_eq!(verdict(bench.join(1, &pool)), "MockAddressFamiliesMixed");
    assert_eq!(
        verdict(bench.add_rule("web", json!({}))),
        "MockAddressFamiliesMixed"
    );

    let id = bench.id("publicIPAddresses", "b");
    bench.put(&id, ipv6(public_ip("Standard"))).unwrap();
    bench
        .add(
            "frontendIPConfigurations",
            "b",
            json!({ "publicIPAddress": { "id": id } }),
        )
        .unwrap();
    let on_b = json!({ "frontendIPConfiguration": bench.part("frontendIPConfigurations", "b") });
    assert_eq!(verdict(bench.add_rule("web", on_b)), "accepted");
}

#[tokio::test]
async fn a_dns_label_has_one_holder_in_each_family() {
    let bench = Bench::named("kubeadm").await;
    let mut labelled = public_ip("Standard");
    labelled["properties"]["dnsSettings"] = json!({ "domainNameLabel": "shop" });
    let put = |name, body| verdict(bench.put(&bench.id("publicIPAddresses", name), body));
    assert_eq!(put("a", labelled.clone()), "accepted");
    assert_eq!(put("b", ipv6(labelled.clone())), "accepted");
    assert_eq!(put("c", ipv6(labelled)), "DnsRecordInUse");
}

#[tokio::test]
async fn a_prefix_hands_out_its_addresses_until_it_has_none() {
    let bench = Bench::named("kubeadm").await;
    let prefix = bench.id("publicIPPrefixes", "range");
    bench
        .put(
            &prefix,
            resource("Standard", json!({ "ipPrefix": "198.51.100.2/31" })),
        )
        .unwrap();
    let put = |name, mut body: Value| {
        body["properties"]["publicIPPrefix"] = json!({ "id": prefix });
        verdict(bench.put(&bench.id("publicIPAddresses", name), body))
    };
    assert_eq!(put("a", public_ip("Basic")), "MockPublicIpDoesNotFitPrefix");
    for (name, address) in [("a", "198.51.100.2"), ("b", "198.51.100.3")] {
        assert_eq!(put(name, public_ip("Standard")), "accepted");
        let made = bench.get(&bench.id("publicIPAddresses", name));
        assert_eq!(made["properties"]["ipAddress"], address);
    }
    assert_eq!(
        put("c", public_ip("Standard")),
        "PublicIpPrefixOutOfIpAddresses"
    );
}

#[tokio::test]
async fn a_private_link_service_holds_its_frontend_and_is_held_by_its_connections() {
    let bench = Bench::named("kubeadm").await;
    bench.another_lb("inside", "Standard", bench.private_frontend());
    let (lb, link) = (
        bench.id("loadBalancers", "inside"),
        bench.id("privateLinkServices", "link"),
    );
    let body = resource(
        "Standard",
        json!({
            "loadBalancerFrontendIpConfigurations": [{ "id": format!("{lb}/frontendIPConfigurations/a") }],
            "ipConfigurations": [child("nat", bench.private_frontend())],
        }),
    );
    assert_eq!(
        verdict(bench.put(&link, body.clone())),
        "PrivateLinkServiceNetworkPoliciesCannotBeEnabledOnPrivateLinkServiceSubnet"
    );
    let allow = |subnet: &mut Value| {
        subnet["properties"]["privateLinkServiceNetworkPolicies"] = json!("Disabled")
    };
    bench.edit(&bench.layout().subnet_id(), allow).unwrap();
    bench.put(&link, body.clone()).unwrap();
    let connection = format!("{link}/privateEndpointConnections/customer");
    bench.put(&connection, json!({})).unwrap();
    bench.put(&link, body).unwrap();

    assert_eq!(
        verdict(bench.delete(&lb)),
        "CannotDeleteLoadBalancerWithPrivateLinkService"
    );
    assert_eq!(
        verdict(bench.delete(&link)),
        "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted"
    );
    for id in [connection, link, lb] {
        assert_eq!(verdict(bench.delete(&id)), "accepted");
    }
}
