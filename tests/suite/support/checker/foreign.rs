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

/// What a resource had, and still has, is in the same order at any depth. Terraform compares by that.
pub fn check_order(old: &Value, new: &Value) -> Verdict {
    let is_same = |one: &Value, other: &Value| {
        let field = if one["id"].is_string() && other["id"].is_string() {
            "id"
        } else {
            "name"
        };
        one[field].is_string() && text(one, field).eq_ignore_ascii_case(text(other, field))
    };
    if let Value::Object(fields) = old {
        return (fields.iter()).try_for_each(|(field, it)| check_order(it, &new[field]));
    }
    let place = |it| Some((it, items(new).iter().position(|other| is_same(it, other))?));
    let kept = Vec::from_iter(items(old).iter().filter_map(place));
    require(kept.is_sorted_by_key(|(_, index)| index), || {
        format!("Promise 1: {old} changes its order, to {new}")
    })?;
    (kept.into_iter()).try_for_each(|(it, index)| check_order(it, &new[index]))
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
