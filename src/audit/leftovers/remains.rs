//! What a Service that does not exist has left on a load balancer, and how that can be deleted safely.

use std::collections::{BTreeMap, BTreeSet};

use super::{by_hand, orphans};
use crate::audit::az;
use crate::model::arm::{Entry, LoadBalancer, Nic, PrivateLink, Rule, remove_named};
use crate::model::finding::list;
use crate::model::{AzureState, AzureWrite, Command, Remedy, ResourceId, ServiceId};
use crate::network::egress::first_cut;
use crate::network::{Entries, Topology};

pub struct Remains<'a> {
    pub service_id: ServiceId,
    lb: &'a LoadBalancer,
    /// In the order in which Azure lets them go.
    entries: Vec<Orphan<'a>>,
    /// A NIC whose only egress is the SNAT of these rules, and of other orphans'.
    reliant: Option<&'a Nic>,
    /// Azure deletes no frontend from under one.
    link: Option<&'a PrivateLink>,
    azure: &'a AzureState,
}

struct Orphan<'a> {
    id: &'a ResourceId,
    noun: &'static str,
    delete: &'static str,
}

impl<'a> Remains<'a> {
    pub fn on(topology: &Topology<'a>, lb: &'a LoadBalancer) -> Vec<Self> {
        let rules = named(topology, &lb.rules, "rule", "az network lb rule delete");
        let probes = named(topology, &lb.probes, "probe", "az network lb probe delete");
        let frontends = named(
            topology,
            &lb.frontends,
            "frontend",
            "az network lb frontend-ip delete",
        );
        let mut by_service = BTreeMap::<_, Vec<_>>::new();
        for (service_id, orphan) in rules.chain(probes).chain(frontends) {
            if !must_stay(topology, lb, orphan.id) {
                by_service.entry(service_id).or_default().push(orphan);
            }
        }
        let unowned = by_service
            .keys()
            .filter(|it| !topology.ownership.owns(**it));
        let unowned = BTreeSet::from_iter(unowned.copied());
        let reliant = reliant_on(topology, lb, &unowned);
        let remains = |(service_id, entries): (ServiceId, Vec<Orphan<'a>>)| Self {
            service_id,
            lb,
            reliant: reliant.filter(|_| unowned.contains(&service_id) && has_snat(lb, &entries)),
            link: entries.iter().find_map(|it| topology.link_on(it.id)),
            azure: topology.azure,
            entries,
        };
        by_service.into_iter().map(remains).collect()
    }

    /// Its frontend, if it has one.
    pub fn last(&self) -> Option<&'a ResourceId> {
        self.entries.last().map(|it| it.id)
    }

    pub fn describe(&self) -> String {
        list((self.entries.iter()).map(|it| format!("{} {}", it.noun, it.id.name())))
    }

    /// Whether the remedy's commands delete that entry.
    pub fn deletes(&self, id: &ResourceId) -> bool {
        self.reliant.is_none() && self.entries.iter().any(|it| it.id == id)
    }

    pub fn remedy(&self) -> Remedy {
        if let Some(nic) = self.reliant {
            return Remedy::optional(format!(
                "Do not delete it yet: orphaned rules' SNAT is the only egress of {}. Give the subnet a NAT gateway first.",
                nic.id().name()
            ));
        }
        let mut first = Vec::from_iter(
            (self.link).map(|it| format!("delete private link service {}", it.id().name())),
        );
        let deletions = if self.last().is_some_and(|it| is_only_frontend(self.lb, it)) {
            // Azure takes only plain NICs out of a load balancer that is deleted.
            let members = (self.lb.pools.iter()).flat_map(|it| self.azure.holders_of(&it.id));
            let sets = BTreeSet::from_iter(members.filter_map(|nic| nic.id().scale_set()));
            let sets = sets.iter().map(ResourceId::name);
            first.extend(sets.map(|it| format!("take scale set {it} out of the backend pools")));
            vec![Command::new("az network lb delete").option("--ids", self.lb.id())]
        } else {
            let delete = |it: &Orphan<'_>| az::on_entry(it.delete, "--lb-name", it.id);
            self.entries.iter().map(delete).collect()
        };
        if first.is_empty() {
            return by_hand(deletions);
        }
        let lead = format!(
            "If no cluster uses it, {}, and then delete it by hand:",
            list(first)
        );
        Remedy::default().run_all(lead, deletions)
    }
}

fn named<'a, E: Entry>(
    topology: &Topology<'_>,
    entries: &'a [E],
    noun: &'static str,
    delete: &'static str,
) -> impl Iterator<Item = (ServiceId, Orphan<'a>)> + use<'a, E> {
    let each = move |(service_id, entries): (ServiceId, Vec<&'a E>)| {
        let ids = entries.into_iter().map(Entry::id);
        ids.map(move |id| (service_id, Orphan { id, noun, delete }))
    };
    orphans(topology, entries).into_iter().flat_map(each)
}

fn must_stay(topology: &Topology<'_>, lb: &LoadBalancer, id: &ResourceId) -> bool {
    // A frontend outlives the Service that it is named after while another shares it.
    let exists = |service_id| topology.ownership.service(service_id).is_some();
    let is_shared = topology.services_on(id).into_iter().any(exists);
    // What an address record keeps has a finding of its own.
    let keeps = |it: &Entries| it.record().is_some_and(|it| !it.frontends.is_empty());
    let own = id
        .service_id()
        .and_then(|it| topology.entries_on(lb.id(), it));
    let is_retained = topology.record_holders(id).next().is_some() || own.is_some_and(keeps);
    is_shared || is_retained || (is_only_frontend(lb, id) && !can_go_whole(topology, lb))
}

fn is_only_frontend(lb: &LoadBalancer, id: &ResourceId) -> bool {
    matches!(&lb.frontends[..], [only] if only.id == *id)
}

/// Azure lets no load balancer lose its last frontend, so that goes only with the load balancer.
/// A member that is no Node may be another cluster's.
fn can_go_whole(topology: &Topology<'_>, lb: &LoadBalancer) -> bool {
    lb.rules.iter().all(|it| it.id.service_id().is_some())
        && lb.nat_rules.is_empty()
        && lb.outbound_rules.is_empty()
        && !lb
            .pools
            .iter()
            .any(|pool| topology.has_non_node_members(pool))
}

/// Whether a rule with SNAT is among the entries, or is on their frontend.
fn has_snat(lb: &LoadBalancer, entries: &[Orphan<'_>]) -> bool {
    let with_snat = lb.rules.iter().filter(|rule| !rule.snat_disabled);
    let mut ids = with_snat.flat_map(|rule| rule.frontend.iter().chain([&rule.id]));
    ids.any(|id| entries.iter().any(|it| it.id == id))
}

/// An operator runs all the remedies, so their effect is predicted together.
fn reliant_on<'a>(
    topology: &Topology<'a>,
    lb: &LoadBalancer,
    orphans: &BTreeSet<ServiceId>,
) -> Option<&'a Nic> {
    if orphans.is_empty() {
        return None;
    }
    let (before, mut body) = (lb.resource.clone(), lb.resource.body());
    remove_named(&mut body, Rule::ARRAY, |name| {
        ServiceId::of_name(name).is_some_and(|it| orphans.contains(&it))
    });
    let after = topology.azure.after(&AzureWrite::Update { before, body });
    first_cut(topology.azure, &after).map(|(nic, _)| nic)
}
