//! Promise 8 for a Service that vanishes past its finalizer: its address waits, and returns to it.

use std::time::Duration;

use masterlb::mock::State;
use serde_json::Value;
use tokio::time::Instant;

use super::entries::items;
use super::services::name;
use super::{AzureWrite, FINALIZER, Ledger, Verdict, require};
use crate::history::{Kind, Spec, Trait};
use crate::process::ORPHAN_GRACE;
use crate::support::checker::addresses::{is_in, is_in_resource};
use crate::support::judge::addresses;

/// The grace counts from the start of the round that notices, which slow reads may draw out.
const DEMANDED: Duration = ORPHAN_GRACE.checked_div(2).unwrap();

pub struct Orphan {
    addresses: Vec<String>,
    spec: Spec,
    until: Instant,
}

impl Orphan {
    pub(super) fn is_private(&self) -> bool {
        self.spec.traits.contains(&Trait::Internal)
    }
}

impl Ledger {
    /// `spec` is there if the Service went past its finalizer, and was not being deleted.
    pub fn note_deletion(&mut self, service: &Value, spec: Option<Spec>, state: &State) {
        let (name, addresses) = (name(service), addresses(service));
        self.orphans.remove(name);
        let has_own_address = |spec: &Spec| {
            let is_marked = match spec.kind {
                Kind::OurClass | Kind::Exposed => true,
                Kind::NoClass => !self.has_unmarked,
                Kind::OtherClass | Kind::ClusterIp => false,
            };
            is_marked
                && items(&service["metadata"]["finalizers"]).contains(&FINALIZER.into())
                && !self.is_moving(name)
                && !self.sharers.contains(name)
                && !self.has_purged
                && !addresses.is_empty()
                && addresses.iter().all(|it| self.is_surely_its_own(it, state))
        };
        if let Some(spec) = spec.filter(has_own_address) {
            let orphan = Orphan {
                addresses,
                spec,
                until: Instant::now() + DEMANDED,
            };
            self.orphans.insert(name.to_owned(), orphan);
        }
    }

    /// A third party may have taken a private address away, for Azure to give to another.
    fn is_surely_its_own(&self, address: &str, state: &State) -> bool {
        is_in(state, "publicIPAddresses", address)
            || (self.disturbed_at.is_none() && is_in(state, "loadBalancers", address))
    }

    /// A Service of the same name that asks for another kind of address has no claim to the old one.
    pub fn note_heir(&mut self, name: &str, spec: &Spec) {
        self.orphans.retain(|known, orphan| {
            known != name || orphan.spec.choice_of_address() == spec.choice_of_address()
        });
    }

    pub(super) fn check_orphans_stay(&self, write: &AzureWrite<'_>) -> Verdict {
        let waiting = self
            .orphans
            .iter()
            .filter(|(_, it)| Instant::now() < it.until);
        for (name, orphan) in waiting {
            let is_kept = |address: &String| {
                !is_in_resource(write.old.as_ref(), address)
                    || is_in_resource(write.new.as_ref(), address)
            };
            require(orphan.addresses.iter().all(is_kept), || {
                format!("Promise 8: {:?} does not wait for {name}", orphan.addresses)
            })?;
        }
        Ok(())
    }

    pub(super) fn check_heir(&self, name: &str, published: &[String]) -> Verdict {
        let Some(orphan) = self
            .orphans
            .get(name)
            .filter(|it| Instant::now() < it.until)
        else {
            return Ok(());
        };
        require(published == orphan.addresses, || {
            format!(
                "Promise 8: {name} had {:?}, and is back with {published:?}",
                orphan.addresses
            )
        })
    }
}
