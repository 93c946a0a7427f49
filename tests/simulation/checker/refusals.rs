//! The reasons that the manual gives for not serving a Service, as far as a history can give cause.

use masterlb::model::OnPortConflict;
use serde_json::Value;

use super::entries::{items, rules_named_after, text, uid_in_names};
use crate::history::{Flags, Kind, Port, Spec, Trait};
use crate::support::judge::addresses;
use crate::world::{World, shown};

impl World {
    pub(super) fn may_refuse(&self, name: &str, flags: Flags) -> bool {
        let specs = self.facts().specs.clone();
        let spec = &specs[name];
        let asks_to_share = spec.traits.contains(&Trait::SharedAddress);
        let sharers = self.facts().ledger.sharers.clone();
        let others = || (specs.iter()).filter(|(it, _)| *it != name && sharers.contains(*it));
        let overlaps = |other: &Spec| other.ports.iter().any(|port| spec.ports.contains(port));
        // One that is refused keeps what it had, and the first keeps the address unasked. One that
        // the stock provider has had may be its own still, or on another load balancer.
        let stands_in_the_way = |other: &Spec| {
            overlaps(other) || self.may_refuse_alone(other, flags) || self.may_be_stocks(other)
        };
        self.may_refuse_alone(spec, flags)
            || (asks_to_share && others().any(|(_, it)| stands_in_the_way(it)))
            || others()
                .any(|(other, _)| self.would_take_port(name, other) || self.minds_link(name, other))
            || (spec.traits.contains(&Trait::Internal)
                && !asks_to_share
                && self.has_lost_its_address(name))
    }

    /// Two Services show the same private address, and the other has a rule for a port that this one wants.
    /// To serve this one would break promise 8 for it, or promise 12 for the other.
    fn would_take_port(&self, name: &str, other: &str) -> bool {
        let is_internal = self.facts().specs[name].traits.contains(&Trait::Internal);
        let [own, other] = [name, other].map(|it| self.shown_service(it));
        let rules = rules_named_after(&self.mock.state(), &uid_in_names(&other));
        let is_wanted = |rule: &Value| {
            (items(&own["spec"]["ports"]).iter())
                .any(|it| it["port"] == rule["properties"]["frontendPort"])
        };
        is_internal
            && addresses(&own)
                .iter()
                .any(|it| addresses(&other).contains(it))
            && rules.iter().any(is_wanted)
    }

    /// A private link service would lead to the other's ports too. Only the Service that had the address
    /// first may have one unasked, and only if the other has no source ranges.
    fn minds_link(&self, name: &str, other: &str) -> bool {
        let has = |name: &str, it| self.facts().specs[name].traits.contains(&it);
        let uid = uid_in_names(&self.shown_service(name));
        let rules = rules_named_after(
            &self.mock.state(),
            &uid_in_names(&self.shown_service(other)),
        );
        let is_first = (rules.iter())
            .any(|it| text(&it["properties"]["frontendIPConfiguration"], "id").contains(&uid));
        has(name, Trait::SharedAddress)
            && has(name, Trait::PrivateLink)
            && has(other, Trait::Internal)
            && !has(other, Trait::PrivateLink)
            && (!is_first || has(other, Trait::SourceRanges))
    }

    fn shown_service(&self, name: &str) -> Value {
        shown(self.cluster.service("default", name).unwrap())
    }

    /// A third party took its frontend away, and Azure has since picked that address for another.
    fn has_lost_its_address(&self, name: &str) -> bool {
        let services = self.cluster.services().into_iter().map(shown);
        let (own, others): (Vec<_>, Vec<_>) =
            services.partition(|it| super::services::name(it) == name);
        let own = Vec::from_iter(own.iter().flat_map(addresses));
        let is_taken = others
            .iter()
            .flat_map(addresses)
            .any(|it| own.contains(&it));
        let ledger = &self.facts().ledger;
        is_taken && ledger.disturbed_at.is_some() && !ledger.sharers.contains(name)
    }

    fn may_refuse_alone(&self, spec: &Spec, flags: Flags) -> bool {
        let layout = self.layout();
        let collides = spec
            .ports
            .iter()
            .any(|port| matches!(port, Port::Api | Port::Ssh));
        let has_stranger = layout
            .machines()
            .iter()
            .any(|it| self.node(&it.name).is_none());
        spec.traits.contains(&Trait::Invalid)
            || spec.ports.contains(&Port::Rejected)
            || (collides && flags.on_port_conflict == OnPortConflict::Refuse)
            || (has_stranger && self.may_be_stocks(spec))
    }

    fn may_be_stocks(&self, spec: &Spec) -> bool {
        spec.kind == Kind::NoClass && self.facts().ledger.has_unmarked
    }
}
