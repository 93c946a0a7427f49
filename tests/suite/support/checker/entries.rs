//! Takes an ARM resource apart into its smallest pieces: named entries, memberships and tags.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// Stands in a membership's key, between the member and its pool's ID.
pub const MEMBER_OF: &str = " member of ";

/// Azure keeps these, whatever a client sends.
const AZURES: [&str; 5] = [
    "etag",
    "ipConfiguration",
    "provisioningState",
    "latestModelApplied",
    "defaultSecurityRules",
];
const BACK_REFERENCES: [&str; 5] = [
    "loadBalancingRules",
    "outboundRules",
    "inboundNatRules",
    "inboundNatPools",
    "backendIPConfigurations",
];

/// Each piece's own settings, by a lower-case key that begins with its resource's ID.
pub type Entries = BTreeMap<String, Value>;

/// None, if the resource is absent or on its way out.
pub fn of(resource: Option<Value>) -> Entries {
    let mut entries = Entries::new();
    let stays = |it: &Value| it["properties"]["provisioningState"] != "Deleting";
    if let Some(resource) = resource.filter(stays) {
        let key = text(&resource, "id").to_lowercase();
        let own = take_apart(&key, resource, &mut entries);
        entries.insert(key, own);
    }
    entries
}

/// Returns what is left once the pieces are in `entries`.
fn take_apart(key: &str, part: Value, entries: &mut Entries) -> Value {
    let Value::Object(fields) = part else {
        return part;
    };
    let mut own = Map::new();
    for (field, value) in fields {
        match (field.as_str(), value) {
            (field, _) if AZURES.contains(&field) => {}
            (_, Value::Null) => {}
            ("tags", Value::Object(tags)) => entries.extend(
                tags.into_iter()
                    .map(|(name, it)| (format!("{key}/tags/{name}"), it)),
            ),
            ("loadBalancerBackendAddressPools", Value::Array(pools)) => {
                for pool in pools {
                    let pool = text(&pool, "id").to_lowercase();
                    entries.insert(format!("{key}{MEMBER_OF}{pool}"), Value::Null);
                }
            }
            ("loadBalancerBackendAddresses", Value::Array(members)) => {
                // Those without an address only repeat what the NICs say.
                for address in members
                    .iter()
                    .filter_map(|it| it["properties"]["ipAddress"].as_str())
                {
                    entries.insert(format!("{key}/{address}{MEMBER_OF}{key}"), Value::Null);
                }
            }
            (field, Value::Array(children)) if children.iter().all(|it| it["name"].is_string()) => {
                for child in children {
                    let key = format!("{key}/{field}/{}", text(&child, "name")).to_lowercase();
                    let own = take_apart(&key, child, entries);
                    entries.insert(key, own);
                }
            }
            (field, Value::Array(_)) if BACK_REFERENCES.contains(&field) => {}
            (_, value) => _ = own.insert(field, take_apart(key, value, entries)),
        }
    }
    own.into()
}

/// The key without its subscription, group and provider.
pub fn short(key: &str) -> String {
    let parts = key
        .split(MEMBER_OF)
        .map(|id| id.splitn(8, '/').last().unwrap_or(id));
    Vec::from_iter(parts).join(MEMBER_OF)
}

pub fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
