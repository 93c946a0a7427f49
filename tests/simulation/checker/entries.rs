//! The suite's way to take resources apart, and how the simulation tells whose a piece is.

use masterlb::mock::State;
use serde_json::Value;

pub use crate::support::checker::entries::{Entries, MEMBER_OF, items, of, short, text};
use crate::support::judge::WRITABLE;

/// How third parties' names begin.
pub const THEIRS: &str = "their-";

pub fn of_all(state: &State) -> Entries {
    let resources = WRITABLE.into_iter().flat_map(|kind| state.list(kind));
    resources.flat_map(|resource| of(Some(resource))).collect()
}

/// What the names of a Service's entries have of its UID.
pub fn uid_in_names(service: &Value) -> String {
    text(&service["metadata"], "uid").replace('-', "")[..31].to_owned()
}

pub fn rules_named_after(state: &State, uid: &str) -> Vec<Value> {
    let lbs = state.list("loadBalancers");
    let rules = (lbs.iter()).flat_map(|lb| items(&lb["properties"]["loadBalancingRules"]));
    Vec::from_iter(rules.filter(|it| text(it, "name").contains(uid)).cloned())
}

/// The stock provider names its pools after the cluster.
pub fn is_stock_pool(id: &str) -> bool {
    let id = id.to_lowercase();
    id.ends_with("/backendaddresspools/demo") || id.ends_with("/backendaddresspools/demo-ipv6")
}
