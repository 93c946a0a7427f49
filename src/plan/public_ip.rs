//! Public IPs: made before anything that uses them, and deleted after.

mod settings;

use std::collections::{BTreeMap, BTreeSet};

use super::draft::label;
use super::goal::{Goal, Goals};
use super::round::Round;
use crate::model::arm::PublicIp;
use crate::model::{AzureWrite, Change, Prefix, ResourceId, Topology, Write, intent};
use settings::{Provision, User};

pub fn plan(round: &mut Round<'_>, goals: &Goals<'_>) {
    let topology = round.topology;
    let mut wanted = BTreeMap::<&ResourceId, Vec<User<'_>>>::new();
    for target in goals.targets().filter(|target| target.is_claimed()) {
        for leg in &target.legs {
            if let Some(id) = &leg.frontend.public_ip {
                wanted.entry(id).or_default().push(User { target, leg });
            }
        }
    }
    for (id, users) in wanted {
        if let Some((prefix, write, details)) = Provision::new(topology, goals, id, users).write() {
            offer(round, prefix, write, details);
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
                vec![format!("- {address} ({})", label(topology, prefix))],
            );
        }
    }
}

fn offer(round: &mut Round<'_>, prefix: Prefix, write: AzureWrite, details: Vec<String>) {
    let services = BTreeSet::from([prefix]);
    if round.may_write(write.id(), &services)
        && !round.next_batch(write.id(), services.clone()).is_empty()
    {
        round.push(Change {
            write: Write::Azure(write),
            details,
            services,
        });
    }
}

/// Our public IPs that no Service wants and nothing uses, each with the Service it was made for.
pub fn spares<'a>(topology: &Topology<'a>, goals: &Goals<'_>) -> Vec<(Prefix, &'a PublicIp)> {
    let azure = topology.azure;
    let frontends = azure.all_load_balancers().flat_map(|lb| &lb.frontends);
    let in_use: BTreeSet<&ResourceId> = frontends
        .filter_map(|frontend| frontend.public_ip.as_ref())
        .chain(goals.targets().flat_map(|target| target.public_ips()))
        .collect();
    let is_spare = |prefix: Prefix, public_ip: &PublicIp| {
        let mut staying = (topology.snapshot.cluster.services.iter())
            .filter(|service| !topology.ownership.is_leaving(service.prefix()));
        !matches!(goals.by_service.get(&prefix), Some(Goal::Keep))
            && public_ip
                .attached_to
                .as_ref()
                .is_none_or(|holder| holder.prefix() == Some(prefix))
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
