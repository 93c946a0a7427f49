//! Judges a Service, and Azure as a whole, from the mock's state alone.

use std::collections::BTreeMap;

use masterlb::mock::State;
use serde_json::Value;

use super::trace::{Network, Protocol, client_for};

pub fn address(service: &Value) -> Option<String> {
    addresses(service).into_iter().next()
}

pub fn addresses(service: &Value) -> Vec<String> {
    let ingress = service["status"]["loadBalancer"]["ingress"].as_array();
    let texts = ingress
        .into_iter()
        .flatten()
        .filter_map(|it| it["ip"].as_str());
    texts.map(str::to_owned).collect()
}

/// The VMs on which kube-proxy would take every port of the Service, from a client that may reach
/// its address: one on the internet or, for a private address, one in the network. With two
/// families, those that would in both.
pub fn served_by(state: &State, service: &Value) -> Result<Vec<String>, String> {
    let (network, addresses) = (Network::read(state), addresses(service));
    let families = service["spec"]["ipFamilies"].as_array().map_or(1, Vec::len);
    let own = addresses
        .get(..families)
        .ok_or("no address in the status")?;
    let mut common = served_from(&network, service, client_for(&own[0]))?;
    for address in &own[1..] {
        let vms = served_from(&network, service, client_for(address))?;
        common.retain(|vm| vms.contains(vm));
    }
    Ok(common)
}

/// At the first address of the client's family.
pub fn served_from(
    network: &Network,
    service: &Value,
    client: &str,
) -> Result<Vec<String>, String> {
    let mut addresses = addresses(service).into_iter();
    let address = addresses.find(|address| address.contains(':') == client.contains(':'));
    let address = address.ok_or("no address in the status")?;
    let mut common: Option<Vec<String>> = None;
    for port in service["spec"]["ports"].as_array().unwrap() {
        let protocol = if port["protocol"] == "UDP" {
            Protocol::Udp
        } else {
            Protocol::Tcp
        };
        let number = port["port"].as_u64().unwrap() as u16;
        let deliveries = network
            .trace(client, &address, protocol, number)
            .map_err(|broken| format!("{address} {protocol:?} {number}: {broken:?}"))?;
        let health_port = match &service["spec"]["healthCheckNodePort"] {
            Value::Null => &port["nodePort"],
            local => local,
        };
        for delivery in &deliveries {
            let listening = if delivery.floating {
                &port["port"]
            } else {
                &port["nodePort"]
            };
            if *listening != delivery.port {
                return Err(format!("kube-proxy does not take {delivery:?}"));
            }
            match &delivery.probe {
                Some(probe) if *health_port == probe.port => {}
                None if protocol == Protocol::Udp && health_port == &port["nodePort"] => {}
                _ => {
                    return Err(format!(
                        "the probe of {delivery:?} should be on {health_port}"
                    ));
                }
            }
        }
        let mut vms: Vec<String> = deliveries.into_iter().map(|delivery| delivery.vm).collect();
        vms.retain(|vm| common.as_ref().is_none_or(|common| common.contains(vm)));
        common = Some(vms);
    }
    Ok(common.unwrap_or_default())
}

pub const WRITABLE: [&str; 7] = [
    "loadBalancers",
    "publicIPAddresses",
    "networkSecurityGroups",
    "privateLinkServices",
    "networkInterfaces",
    "virtualMachineScaleSets",
    "virtualMachines",
];

/// Every resource that masterlb could write, by ID, for comparing one moment with another.
pub fn contents(state: &State) -> BTreeMap<String, Value> {
    let resources = WRITABLE.into_iter().flat_map(|kind| state.list(kind));
    resources
        .map(|resource| {
            (
                resource["id"].as_str().unwrap().to_owned(),
                comparable(&resource),
            )
        })
        .collect()
}

/// Without etags, and without empty arrays, which ARM does not tell from absent ones.
pub fn comparable(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, value)| {
                *key != "etag" && value.as_array().is_none_or(|items| !items.is_empty())
            })
            .map(|(key, value)| (key.clone(), comparable(value)))
            .collect(),
        Value::Array(items) => items.iter().map(comparable).collect(),
        other => other.clone(),
    }
}
