//! Promises 1 and 5: what others made stays as they left it.

use masterlb::mock::Call;
use serde_json::Value;

use super::entries::{Entries, items, short, text};
use super::{Verdict, require};

/// `may_change` is asked about each entry that differs or is gone, with its key and its two values.
pub fn check_kept(
    before: &Entries,
    after: &Entries,
    may_change: impl Fn(&str, &Value, Option<&Value>) -> bool,
) -> Verdict {
    before.iter().try_for_each(|(key, old)| {
        let new = after.get(key);
        require(new == Some(old) || may_change(key, old, new), || {
            format!("Promise 1: {} was {old}, and is now {new:?}", short(key))
        })
    })
}

/// The entries that a resource had, and still has, are in the same order. Terraform compares by that.
pub fn check_order(old: &Value, new: &Value) -> Verdict {
    let common = |list: &Value, other: &Value| {
        let names = items(list).iter().map(|it| text(it, "name").to_owned());
        Vec::from_iter(names.filter(|name| items(other).iter().any(|it| text(it, "name") == name)))
    };
    let mut fields = old["properties"].as_object().into_iter().flatten();
    fields.try_for_each(|(field, before)| {
        let after = &new["properties"][field];
        let is_named = items(before).iter().all(|it| it["name"].is_string());
        require(
            !is_named || common(before, after) == common(after, before),
            || {
                format!(
                    "Promise 1: the {field} of {} change their order",
                    text(old, "name")
                )
            },
        )
    })
}

/// For a write that Azure accepted.
pub fn check_condition(call: &Call, has_existed: bool) -> Verdict {
    let is_conditional = match has_existed {
        true => call.if_match.as_deref().is_some_and(|etag| etag != "*"),
        false => call.if_none_match.as_deref() == Some("*"),
    };
    require(is_conditional, || {
        format!("Promise 5: {call} has no condition")
    })
}
