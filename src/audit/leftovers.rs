//! What is named after a Service that does not exist.

mod remains;

use std::collections::BTreeMap;

use super::az;
use crate::model::arm::{Entry, PublicIp, SecurityGroup};
use crate::model::finding::list;
use crate::model::names::{CLUSTER_UID_TAG, STOCK_CLUSTER_TAGS};
use crate::model::{Code, Command, Finding, Remedy, ResourceId, ServiceId};
use crate::network::Topology;
use crate::network::ownership::{made_for, service_id_of};
use remains::Remains;

pub fn findings(topology: &Topology<'_>) -> Vec<Finding> {
    let remains = Vec::from_iter(
        topology
            .load_balancers()
            .flat_map(|lb| Remains::on(topology, lb)),
    );
    let public_ips = topology.azure.public_ips.values();
    let mut findings: Vec<Finding> = public_ips
        .filter_map(|found| public_ip(topology, found, &remains))
        .collect();
    findings.extend(remains.iter().filter_map(|it| {
        let is_ours = topology.ownership.owns(it.service_id);
        Some(orphan(it.last()?, &it.describe(), is_ours, it.remedy()))
    }));
    let is_the_clusters = |group: &&SecurityGroup| {
        topology.is_stock_security_group(group.id())
            || topology.security_groups().any(|it| it.id() == group.id())
    };
    for group in
        (topology.azure.security_groups.values().map(AsRef::as_ref)).filter(is_the_clusters)
    {
        findings.extend(orphans(topology, &group.rules).into_iter().filter_map(
            |(service_id, rules)| {
                let is_ours = topology
                    .ownership
                    .security_rule_owner(rules.first()?)
                    .is_some();
                // Another cluster's masterlb looks after its own.
                let is_anothers = !is_ours && rules.first()?.description.starts_with("masterlb ");
                let ids: Vec<&ResourceId> = rules.iter().map(|rule| &rule.id).collect();
                let remedy = by_hand(ids.iter().map(|id| az::delete_security_rule(id)).collect());
                let is_in_use = !topology.entries_of(service_id).is_empty() && !is_ours;
                (!is_anothers && !is_in_use)
                    .then(|| orphan(ids[0], &describe("security rule", &ids), is_ours, remedy))
            },
        ));
    }
    findings
}

fn public_ip(
    topology: &Topology<'_>,
    public_ip: &PublicIp,
    remains: &[Remains<'_>],
) -> Option<Finding> {
    let resource = &public_ip.resource;
    let service_id = made_for(public_ip)?;
    let names_this_cluster = |tag: &&str| {
        (resource.tag(tag)).is_some_and(|name| name.eq_ignore_ascii_case(&topology.cluster_name))
    };
    let is_ours = topology.ownership.made(resource);
    let is_stocks = resource.tag(CLUSTER_UID_TAG).is_none()
        && STOCK_CLUSTER_TAGS.iter().any(names_this_cluster);
    let is_published =
        (public_ip.address).is_some_and(|address| topology.snapshot.cluster.publishes(address));
    let is_retained = is_ours && topology.retention(public_ip, false).holds();
    let is_orphan = (is_ours || is_stocks)
        && !is_published
        && !is_retained
        && topology.ownership.service(service_id).is_none();
    is_orphan.then(|| {
        let delete = Command::new("az network public-ip delete").option("--ids", &resource.id);
        let stays = |holder: &&ResourceId| !remains.iter().any(|it| it.deletes(holder));
        let remedy = match public_ip.attached_to.as_ref().filter(stays) {
            Some(holder) => Remedy::optional(format!(
                "Azure does not let it go while {} {} uses it.",
                holder.noun(),
                holder.top_level().name()
            )),
            None => by_hand(vec![delete]),
        };
        orphan(&resource.id, "this public IP", is_ours, remedy)
    })
}

fn orphans<'a, E: Entry>(
    topology: &Topology<'_>,
    entries: &'a [E],
) -> BTreeMap<ServiceId, Vec<&'a E>> {
    let mut orphans = BTreeMap::<ServiceId, Vec<&E>>::new();
    for entry in entries {
        if let Some(service_id) = service_id_of(entry)
            .filter(|service_id| topology.ownership.service(*service_id).is_none())
        {
            orphans.entry(service_id).or_default().push(entry);
        }
    }
    orphans
}

fn describe(noun: &str, ids: &[&ResourceId]) -> String {
    list(ids.iter().map(|id| format!("{noun} {}", id.name())))
}

fn orphan(id: &ResourceId, what: &str, is_ours: bool, remedy: Remedy) -> Finding {
    if is_ours {
        let message = format!("masterlb created {what} for a Service that no longer exists.");
        let remedy = "masterlb deletes it once nothing else uses it or asks for it.";
        return Code::OrphanedResource.because(message, remedy).warning(id);
    }
    let message = format!(
        "This cluster has no Service for {what}. It may be another cluster's, so masterlb leaves it."
    );
    Code::OrphanedResource.because(message, remedy).note(id)
}

fn by_hand(deletions: Vec<Command>) -> Remedy {
    Remedy::default().run_all("If no cluster uses it, delete it by hand:", deletions)
}
