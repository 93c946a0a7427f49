//! Promises 1 and 5: what others made stays as they left it. Promise 2: so does who is in their pools.

use masterlb::mock::State;
use serde_json::Value;

use super::entries::{self, MEMBER_OF, THEIRS, items, short, text};
use super::{AzureWrite, Ledger, require};
use crate::support::checker::foreign::check_kept;

impl Ledger {
    /// Also takes note of what the write made, and says whether it removed anything.
    pub(super) fn check_ownership(
        &mut self,
        write: &AzureWrite<'_>,
        is_for_drained_node: bool,
    ) -> Result<bool, String> {
        let before = entries::of(write.old.clone());
        let after = entries::of(write.new.clone());
        for key in after.keys().filter(|key| !before.contains_key(*key)) {
            require(!key.contains(THEIRS), || {
                format!(
                    "Promise 5: {} was removed by its owner, and is back",
                    short(key)
                )
            })?;
            self.ours.insert(key.clone());
        }
        check_kept(&before, &after, |key, old, new| {
            let goes_with_its_resource = after.is_empty() && key.contains("/tags/");
            self.is_ours(key) || goes_with_its_resource || self.is_requested_switch(old, new)
        })?;
        let mut removes = false;
        for key in before.keys().filter(|key| !after.contains_key(*key)) {
            removes = true;
            if let Some((_, pool)) = key.split_once(MEMBER_OF) {
                // A drained node leaves the stock provider's Services. That they stay up is checked apart.
                let is_drained =
                    is_for_drained_node && !self.carries_more_than_services(write.before, pool);
                require(
                    !self.is_relied_on(write.before, pool)
                        || is_drained
                        || self.was_disturbed(write.basis),
                    || format!("Promise 2: a foreign rule loses {}", short(key)),
                )?;
            }
        }
        Ok(removes)
    }

    pub(super) fn is_ours(&self, key: &str) -> bool {
        let pool = key.split_once(MEMBER_OF).map(|(_, pool)| pool);
        self.ours.contains(key) || pool.is_some_and(|pool| self.ours.contains(pool))
    }

    pub(super) fn is_relied_on(&self, state: &State, pool: &str) -> bool {
        rules_on(state, pool).iter().any(|rule| !self.is_ours(rule))
    }

    pub(super) fn carries_more_than_services(&self, state: &State, pool: &str) -> bool {
        let mut rules = rules_on(state, pool).into_iter();
        rules.any(|rule| !self.is_ours(&rule) && !self.stocks.contains(&rule))
    }

    /// The one change to a foreign rule that an operator can ask for.
    fn is_requested_switch(&self, old: &Value, new: Option<&Value>) -> bool {
        let is_api_rule = [443, 6443]
            .iter()
            .any(|port| old["properties"]["frontendPort"] == *port);
        if !self.was_asked_to_float || !is_api_rule {
            return false;
        }
        let mut switched = old.clone();
        let floats = &mut switched["properties"]["enableFloatingIP"];
        *floats = (*floats != true).into();
        new == Some(&switched)
    }
}

/// Their keys.
fn rules_on(state: &State, pool: &str) -> Vec<String> {
    let pool = state.get(pool).unwrap_or_default();
    let rules =
        ["loadBalancingRules", "outboundRules"].map(|kind| items(&pool["properties"][kind]));
    Vec::from_iter(
        rules
            .into_iter()
            .flatten()
            .map(|it| text(it, "id").to_lowercase()),
    )
}
