//! Compares an answer with Azure's: all that Azure said must be there, but for the exceptions here.

use serde_json::Value;

/// Values that each server picks or words for itself. Only their presence is compared.
const CHOSEN: &[&str] = &["etag", "resourceGuid", "message", "fqdn"];

/// Defaults and host details that have no bearing on load balancing, and that the mock leaves out.
const NOT_MODELLED: &[&str] = &[
    "allowPort25Out",
    "appliedDnsServers",
    "auxiliaryMode",
    "auxiliarySku",
    "ddosSettings",
    "defaultOutboundConnectivityEnabled",
    "delegations",
    "disableTcpStateTracking",
    "dnsServers",
    "dnsSettings",
    "enableDdosProtection",
    "hostedWorkloads",
    "internalDomainNameSuffix",
    "ipPrefix",
    "kind",
    "macAddress",
    "nicType",
    "privateEndpointNetworkPolicies",
    "privateEndpointVNetPolicies",
    "privateLinkServiceNetworkPolicies",
    "tapConfigurations",
    "virtualNetworkPeerings",
    "vnetEncryptionSupported",
];

/// Absence means something here, so the mock may not add these. It may add other properties, as
/// later API versions do.
const TELLING_IF_ABSENT: &[&str] = &[
    "ipAddress",
    "ipConfiguration",
    "privateIPAddress",
    "backendIPConfiguration",
    "backendIPConfigurations",
    "loadBalancingRules",
    "inboundNatRules",
    "virtualMachine",
    "nextLink",
];

pub fn bodies(azure: &Value, mock: &Value) -> Vec<String> {
    at("", azure, mock)
}

fn at(place: &str, azure: &Value, mock: &Value) -> Vec<String> {
    let name = place.rsplit('/').next().unwrap_or_default();
    let chosen = CHOSEN.contains(&name)
        || place.ends_with("properties/ipAddress") && !place.contains("BackendAddresses");
    match (azure, mock) {
        (Value::Object(theirs), Value::Object(_)) => {
            let names = theirs.keys().map(String::as_str).chain(
                TELLING_IF_ABSENT
                    .iter()
                    .copied()
                    .filter(|name| !theirs.contains_key(*name)),
            );
            names
                .flat_map(|name| at(&format!("{place}/{name}"), &azure[name], &mock[name]))
                .collect()
        }
        (Value::Array(theirs), Value::Array(ours)) if theirs.len() == ours.len() => {
            let pairs = theirs.iter().zip(ours).enumerate();
            pairs
                .flat_map(|(index, (theirs, ours))| at(&format!("{place}/{index}"), theirs, ours))
                .collect()
        }
        (Value::String(_), Value::String(_)) if chosen => Vec::new(),
        (_, Value::Null) if NOT_MODELLED.contains(&name) => Vec::new(),
        (_, Value::Null) if name == "description" && place.contains("defaultSecurityRules") => {
            Vec::new()
        }
        _ if azure == mock => Vec::new(),
        _ => vec![format!(
            "{place} is {azure} in Azure and {mock} in the mock"
        )],
    }
}
