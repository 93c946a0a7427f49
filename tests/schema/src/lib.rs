//! Has Microsoft's own models judge the bodies that masterlb sends. masterlb and its mock could
//! share a misspelling; the SDK shows one by dropping the property, or not knowing the value.

#![cfg_attr(clippy, deny(warnings))]

use std::collections::BTreeSet;
use std::fmt::Debug;

use azure_mgmt_network::package_2024_03::models;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Complaints = BTreeSet<String>;
type Judge = fn(&Value) -> Complaints;

/// Every kind that masterlb writes to `Microsoft.Network`, as ARM's URLs spell it. Scale sets
/// belong to another SDK, and are not checked.
pub const KINDS: [(&str, Judge); 6] = [
    ("loadBalancers", judge::<models::LoadBalancer>),
    ("backendAddressPools", judge::<models::BackendAddressPool>),
    ("publicIPAddresses", judge::<models::PublicIpAddress>),
    (
        "networkSecurityGroups",
        judge::<models::NetworkSecurityGroup>,
    ),
    ("networkInterfaces", judge::<models::NetworkInterface>),
    ("privateLinkServices", judge::<models::PrivateLinkService>),
];

const UNPARSED: &str = "cannot parse";

/// What the SDK has against `sent`. Azure is newer than the SDK, so what it also has against
/// `before`, the resource as it was read, was only echoed and does not count.
pub fn complaints(kind: &str, sent: &Value, before: Option<&Value>) -> Vec<String> {
    let Some((_, judge)) = KINDS.iter().find(|(name, _)| *name == kind) else {
        return vec![format!("unknown kind {kind}")];
    };
    let mut echoed = before.map(judge).unwrap_or_default();
    // A body that was not parsed was not checked, whoever is to blame.
    echoed.retain(|complaint| !complaint.starts_with(UNPARSED));
    judge(sent).difference(&echoed).cloned().collect()
}

fn judge<Model: DeserializeOwned + Serialize + Debug>(body: &Value) -> Complaints {
    match Model::deserialize(body) {
        Ok(model) => {
            let mut complaints = unknown_values(&model);
            compare("", body, &json!(model), &mut complaints);
            complaints
        }
        Err(error) => [format!("{UNPARSED}: {error}")].into(),
    }
}

/// These survive a round trip, in a variant that only `Debug` shows for every enum alike.
fn unknown_values(model: &impl Debug) -> Complaints {
    let text = format!("{model:?}");
    let values = text.split("UnknownValue(\"").skip(1);
    (values.filter_map(|rest| rest.split_once("\")")))
        .map(|(value, _)| format!("unknown value {value}"))
        .collect()
}

fn compare(path: &str, sent: &Value, kept: &Value, complaints: &mut Complaints) {
    match (sent, kept) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, field) in fields {
                compare(&format!("{path}.{name}"), field, &kept[name], complaints);
            }
        }
        (Value::Array(items), Value::Array(_)) => {
            for (index, item) in items.iter().enumerate() {
                // By name, so that an entry's path stays the same when another goes before it.
                let label = item["name"].as_str().or(item["id"].as_str());
                let label = label.map_or(index.to_string(), String::from);
                compare(&format!("{path}[{label}]"), item, &kept[index], complaints);
            }
        }
        (Value::Array(items), Value::Null) if items.is_empty() => {}
        // The SDK drops every null, so a null says nothing for its property's spelling.
        (_, Value::Null) => {
            complaints.insert(format!("dropped {path}"));
        }
        _ if sent != kept => {
            complaints.insert(format!("changed {path}"));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests;
