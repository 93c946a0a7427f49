//! Our `loadBalancerClass` on Services whose authors did not write it: the webhook gives it to new
//! ones, `adopt` to existing ones, and `release` takes it away again.
//!
//! Kubernetes lets a class change only together with the type. So an existing Service is made
//! something other than a LoadBalancer for a moment, which `cluster::class_change` carries out.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;

use super::cluster::{ADDRESS, ADOPTED, ALSO_IN, FINALIZER, STOCK_FINALIZER};
use super::{Command, Service, ServiceKey};

pub const CLASS: &str = "masterlb.io/azure";
/// With the value "false", on a Service or a namespace: leave it to the stock provider.
pub const CLAIM_LABEL: &str = "masterlb.io/claim";
/// On a Service that the webhook gave our class.
pub const CLAIMED: &str = "masterlb.io/claimed";
/// The value of [`ADOPTED`] after an adoption in owner mode, which gives no class.
pub const IN_PLACE: &str = "in-place";
/// The addresses that a Service had before `adopt`, until its status shows them again.
pub const ADOPTING: &str = "masterlb.io/adopting";
/// While the class is being changed: the new class, and what the change of type takes away.
pub const CLASS_CHANGE: &str = "masterlb.io/class-change";

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum ClassChange {
    /// To our class. The API server clears the status, so the addresses are noted.
    Adopt { addresses: Vec<IpAddr> },
    /// To no class. A Service that has addresses gets them back in its status, and the stock finalizer.
    Release { addresses: Vec<IpAddr> },
}

impl ClassChange {
    pub fn class(&self) -> Option<&'static str> {
        matches!(self, Self::Adopt { .. }).then_some(CLASS)
    }

    /// The annotations that are set with the first write.
    pub fn new_annotations(&self) -> BTreeMap<String, String> {
        let Self::Adopt { addresses } = self else {
            return BTreeMap::new();
        };
        let addresses = Vec::from_iter(addresses.iter().map(IpAddr::to_string)).join(",");
        [
            (ADOPTED.into(), "true".into()),
            (ADOPTING.into(), addresses),
        ]
        .into()
    }

    /// The annotations that go with the last write.
    pub fn old_annotations(&self) -> &'static [&'static str] {
        match self {
            Self::Adopt { .. } => &[CLASS_CHANGE],
            Self::Release { .. } => &[CLASS_CHANGE, ADDRESS, ADOPTED, ADOPTING, CLAIMED, ALSO_IN],
        }
    }

    /// For the last write. Any earlier, the stock finalizer would make the provider clean up.
    pub fn swap_finalizers(&self, finalizers: &mut Vec<String>) {
        if let Self::Release { addresses } = self {
            finalizers.retain(|name| name != FINALIZER);
            if !addresses.is_empty() && finalizers.iter().all(|name| name != STOCK_FINALIZER) {
                finalizers.push(STOCK_FINALIZER.into());
            }
        }
    }
}

/// The command that has begun to change a Service's class, and has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    Adopt,
    Release,
}

impl Service {
    pub fn has_our_class(&self) -> bool {
        self.class.as_deref() == Some(CLASS)
    }

    /// Whether it has our class from masterlb, and not from its author.
    pub fn was_given_our_class(&self) -> bool {
        let is_by_adopt = (self.annotations.get(ADOPTED)).is_some_and(|it| it != IN_PLACE);
        self.has_our_class() && (is_by_adopt || self.annotations.contains_key(CLAIMED))
    }

    pub fn is_being_adopted(&self) -> bool {
        self.annotations.contains_key(ADOPTING)
    }

    /// Those that it shows, and those that an adoption has taken out of its status for a while.
    pub fn held_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let noted = self.annotations.get(ADOPTING).into_iter();
        let noted = noted.flat_map(|text| text.split(',').filter_map(|it| it.parse().ok()));
        let noted = noted.filter(|_| self.ingress.is_empty());
        self.ingress.iter().copied().chain(noted)
    }

    pub fn unfinished_class_change(&self) -> Option<Unfinished> {
        #[derive(Deserialize)]
        struct Record {
            class: Option<String>,
        }
        let text = self.annotations.get(CLASS_CHANGE);
        let record: Record = serde_json::from_str(text.filter(|_| !self.deleting)?).ok()?;
        Some(
            record
                .class
                .map_or(Unfinished::Release, |_| Unfinished::Adopt),
        )
    }

    /// Whether the stock provider has yet to remove its entries, which have the names of ours.
    pub fn awaits_stock_cleanup(&self) -> bool {
        self.has_our_class()
            && self.is_being_adopted()
            && self.has_finalizer(STOCK_FINALIZER)
            && !self.deleting
    }

    /// Whether its type and its status say nothing of what its author wants, for the moment.
    pub fn is_changing_hands(&self) -> bool {
        match self.unfinished_class_change() {
            Some(Unfinished::Adopt) if !self.has_our_class() => true,
            Some(Unfinished::Release) => true,
            _ => self.awaits_stock_cleanup(),
        }
    }
}

pub fn adopt_command<'k>(keys: impl IntoIterator<Item = &'k ServiceKey>) -> Command {
    Command::new("masterlb adopt").args(keys)
}
