//! Promise 7: an address is published only with a complete path, and is not released while it is shown.

use masterlb::mock::State;
use serde_json::Value;

use super::entries::{items, text};
use super::{Verdict, require};
use crate::support::judge::addresses;

pub fn check_published(service: &Value, path: Result<Vec<String>, String>) -> Verdict {
    require(path.as_ref().is_ok_and(|vms| !vms.is_empty()), || {
        let name = text(&service["metadata"], "name");
        format!("Promise 7: {name} is published early: {path:?}")
    })
}

/// `is_released` says whether Azure no longer holds an address.
pub fn check_not_released(service: &Value, is_released: impl Fn(&str) -> bool) -> Verdict {
    addresses(service).iter().try_for_each(|address| {
        require(!is_released(address), || {
            let name = text(&service["metadata"], "name");
            format!("Promise 7: {address} is released while {name} shows it")
        })
    })
}

pub fn is_in(state: &State, collection: &str, address: &str) -> bool {
    (state.list(collection).into_iter()).any(|it| is_in_resource(Some(&it), address))
}

/// Whether a public IP or a load balancer that is not being deleted holds the address.
pub fn is_in_resource(resource: Option<&Value>, address: &str) -> bool {
    let properties = &resource.unwrap_or(&Value::Null)["properties"];
    let mut frontends = items(&properties["frontendIPConfigurations"]).iter();
    properties["provisioningState"] != "Deleting"
        && (properties["ipAddress"] == address
            || frontends.any(|it| it["properties"]["privateIPAddress"] == address))
}
