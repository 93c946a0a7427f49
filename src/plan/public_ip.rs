//! Public IPs: made before anything that uses them, and deleted after.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::label;
use super::goal::{Custody, Goal, Goals, Target};
use super::round::Round;
use crate::model::arm::{PublicIp, set_tag};
use crate::model::names::{CLUSTER_UID_TAG, public_ip_tags};
use crate::model::{AzureWrite, Change, Prefix, ResourceId, Topology, Write, intent};

pub fn plan(round: &mut Round<'_>, goals: &Goals<'_>) {
    let topology = round.topology;
    for target in goals.targets().filter(|target| target.is_claimed()) {
        if let Some((write, detail)) = target
            .frontend
            .public_ip
            .as_ref()
            .and_then(|id| provide(topology, target, id))
        {
            offer(round, target.prefix, write, detail);
        }
    }
    for (prefix, public_ip) in spares(topology, goals) {
        let published = |address| topology.snapshot.cluster.publishes(address);
        let is_released = match goals.by_service.get(&prefix) {
            Some(Goal::Serve(target)) => {
                !round.waits_for(&target.site.id, [prefix]) && public_ip.attached_to.is_none()
            }
            _ => goals.has_left_load_balancers(round, prefix),
        };
        if is_released && !public_ip.address.is_some_and(published) {
            let address = public_ip
                .address
                .map_or("its address".to_owned(), |address| address.to_string());
            let write = AzureWrite::Delete {
                before: public_ip.resource.clone(),
            };
            offer(
                round,
                prefix,
                write,
                format!("- {address} ({})", label(topology, prefix)),
            );
        }
    }
}

fn provide(
    topology: &Topology<'_>,
    target: &Target<'_>,
    id: &ResourceId,
) -> Option<(AzureWrite, String)> {
    let key = &target.service.key;
    let tags = || {
        let mut tags: BTreeMap<String, String> = topology.settings.stock.tags.clone();
        let ours = public_ip_tags(&topology.snapshot.cluster.uid, &topology.cluster_name, key);
        tags.retain(|name, _| !ours.contains_key(&name.to_ascii_lowercase()));
        tags.extend(ours);
        tags
    };
    let Some(public_ip) = topology.azure.public_ip(id) else {
        let body = PublicIp::new_body(target.site.location?, target.site.sku, &tags());
        return Some((
            AzureWrite::Create {
                id: id.clone(),
                body,
            },
            format!("+ a static {} address ({key})", target.site.sku),
        ));
    };
    let resource = &public_ip.resource;
    topology
        .ownership
        .public_ip_owner(public_ip)
        .filter(|owner| *owner == target.prefix)?;
    let mut body = resource.body();
    let detail = match (target.custody, topology.ownership.made(resource)) {
        (Custody::Ours, false) => {
            set_tag(
                &mut body,
                CLUSTER_UID_TAG,
                Some(&topology.snapshot.cluster.uid),
            );
            "tagged as masterlb's, with the same address"
        }
        (Custody::Returning, true) => {
            set_tag(&mut body, CLUSTER_UID_TAG, None);
            "no longer tagged as masterlb's"
        }
        _ if resource.has_failed() => "sent again, because its last operation failed",
        _ => return None,
    };
    Some((
        AzureWrite::Update {
            before: resource.clone(),
            body,
        },
        format!("~ {detail} ({key})"),
    ))
}

fn offer(round: &mut Round<'_>, prefix: Prefix, write: AzureWrite, detail: String) {
    let services = BTreeSet::from([prefix]);
    if round.may_write(write.id(), &services)
        && !round.next_batch(write.id(), services.clone()).is_empty()
    {
        round.push(Change {
            write: Write::Azure(write),
            details: vec![detail],
            services,
        });
    }
}

/// Our public IPs that no Service wants and nothing uses, each with the Service it was made for.
pub fn spares<'a>(topology: &Topology<'a>, goals: &Goals<'_>) -> Vec<(Prefix, &'a PublicIp)> {
    let azure = topology.azure;
    let frontends = azure
        .all_load_balancers()
        .flat_map(|lb| &lb.frontends)
        .chain(goals.targets().map(|target| &target.frontend));
    let in_use: BTreeSet<&ResourceId> = frontends
        .filter_map(|frontend| frontend.public_ip.as_ref())
        .collect();
    let is_spare = |prefix: Prefix, public_ip: &PublicIp| {
        let mut staying = (topology.snapshot.cluster.services.iter())
            .filter(|service| !topology.ownership.is_leaving(service.prefix()));
        !matches!(goals.by_service.get(&prefix), Some(Goal::Keep))
            && public_ip
                .attached_to
                .as_ref()
                .is_none_or(|holder| Prefix::of_name(holder.name()) == Some(prefix))
            && !staying.any(|service| {
                let shows_it = service.prefix() != prefix
                    && public_ip
                        .address
                        .is_some_and(|address| service.ingress.contains(&address));
                shows_it || intent::asks_for(service, public_ip.id().name(), public_ip.address)
            })
    };
    let unused = azure
        .public_ips
        .values()
        .filter(|public_ip| !in_use.contains(public_ip.id()));
    unused
        .filter_map(|public_ip| {
            Some((
                topology.ownership.public_ip_owner(public_ip)?,
                public_ip.as_ref(),
            ))
        })
        .filter(|(prefix, public_ip)| is_spare(*prefix, public_ip))
        .collect()
}
