//! Addresses that no Service is to have: the tags that keep one, and what its owner is told.

use super::is_named_by_any;
use crate::model::arm::{PublicIp, set_tag};
use crate::model::cluster::FINALIZER;
use crate::model::finding::list;
use crate::model::intent::RETAIN_ADDRESS;
use crate::model::names::CLUSTER_UID_TAG;
use crate::model::{AzureWrite, Code, Command, Finding, Problem, Remedy, ServiceId};
use crate::network::Topology;
use crate::network::ownership::listed_services;
use crate::network::retention::{Retention, show_time};
use crate::plan::desired::{DesiredState, Goal};

/// The write that records why the public IP stays, or that makes it ours.
pub fn retag(
    topology: &Topology<'_>,
    service_id: ServiceId,
    public_ip: &PublicIp,
    retention: &Retention,
) -> Option<(AzureWrite, Vec<String>)> {
    let before = &public_ip.resource;
    let is_taken_over =
        topology.has_previous_mark(before) || is_adopted_in_use(topology, service_id, public_ip);
    if !retention.holds() && !retention.is_released && !is_taken_over {
        return None;
    }
    let mark = (CLUSTER_UID_TAG, Some(topology.snapshot.cluster.uid.clone()));
    let (mut body, mut details) = (before.body(), Vec::new());
    for (name, value) in retention.tags().into_iter().chain([mark]) {
        if before.tag(name) != value.as_deref() {
            set_tag(&mut body, name, value.as_deref());
            let edit = value.map_or(format!("- tag {name}"), |it| format!("~ tag {name}={it}"));
            details.push(format!("{edit} ({})", topology.ownership.label(service_id)));
        }
    }
    let before = before.clone();
    (!details.is_empty()).then_some((AzureWrite::Update { before, body }, details))
}

/// Whether the stock provider made it for a Service that masterlb now moves off it. Without the mark,
/// it would be nobody's if that Service vanished before the move has ended.
fn is_adopted_in_use(topology: &Topology<'_>, service_id: ServiceId, public_ip: &PublicIp) -> bool {
    let ownership = &topology.ownership;
    let is_claimed = (ownership.service(service_id)).is_some_and(|it| it.has_finalizer(FINALIZER));
    is_claimed
        && public_ip.attached_to.is_some()
        && !ownership.made(&public_ip.resource)
        && !ownership.is_leaving(service_id)
        && !topology.settings.is_release()
}

pub fn finding(
    topology: &Topology<'_>,
    desired: &DesiredState<'_>,
    service_id: ServiceId,
    public_ip: &PublicIp,
    retention: &Retention,
) -> Option<Finding> {
    let (id, address) = (public_ip.id(), public_ip.address?);
    let delete = Command::new("az network public-ip delete").option("--ids", id);
    if !retention.retained_for.is_empty() {
        let message = format!(
            "{address} is kept for {}, as the annotation {RETAIN_ADDRESS} asked.",
            list(&retention.retained_for)
        );
        let remedy = Remedy::optional("The next public Service of that name gets it.")
            .run("To give it up:", delete);
        return Some(Code::AddressRetained.because(message, remedy).note(id));
    }
    if let Some(since) = retention.orphaned_at {
        let mut problem = orphaned(
            topology,
            &address.to_string(),
            listed_services(public_ip),
            since,
        );
        problem.remedy = problem.remedy.run("To give it up now:", delete);
        return Some(problem.warning(id));
    }
    let users = topology.services_at(public_ip);
    let stays = |user: &ServiceId| matches!(desired.by_service.get(user), Some(Goal::Keep) | None);
    let service = topology.ownership.service(service_id).filter(|service| {
        users.contains(&service_id)
            && !users.iter().any(stays)
            && !service.deleting
            && !topology.settings.is_release()
            && !is_named_by_any(topology, service_id, public_ip)
    })?;
    let keep = Command::on_service("annotate", &service.key).arg(format!("{RETAIN_ADDRESS}=true"));
    let problem = Code::AddressWillBeReleased.because(
        format!(
            "As the Service is now written, it gives up {address}. Public IP {} is deleted, and that address cannot be recovered.",
            id.name()
        ),
        Remedy::default().run("To keep it, run this before the edit is applied:", keep),
    );
    Some(problem.warning(&service.key))
}

/// The frontends that wait for vanished internal Services.
pub fn private_addresses<'g>(
    topology: &'g Topology<'_>,
    desired: &'g DesiredState<'_>,
) -> impl Iterator<Item = Finding> {
    let leaving = (desired.by_service.iter()).filter(|(_, goal)| matches!(goal, Goal::Remove));
    let remains = leaving.flat_map(|(service_id, _)| {
        (topology.entries_of(*service_id).iter()).map(|(lb, _)| desired.remains(lb, *service_id))
    });
    remains.filter_map(|remains| {
        let (record, first) = (remains.record()?, remains.frontends.first()?);
        let addresses = || remains.frontends.iter().filter_map(|it| it.private_address);
        let is_wanted = |address| desired.targets().any(|target| target.has_address(address));
        let problem = orphaned(
            topology,
            &list(addresses()),
            record.service,
            record.orphaned_at?,
        );
        (!addresses().any(is_wanted)).then(|| problem.warning(&first.id))
    })
}

fn orphaned(
    topology: &Topology<'_>,
    address: &str,
    services: impl IntoIterator<Item = impl std::fmt::Display>,
    since: u64,
) -> Problem {
    let services = Some(list(services)).filter(|names| !names.is_empty());
    Code::AddressRetained.because(
        format!(
            "The Service that had {address} was removed without masterlb's finalizer running. The \
             address is kept for {} until {}.",
            services.as_deref().unwrap_or("it"),
            show_time(topology.end_of_grace(since))
        ),
        Remedy::optional(
            "To get the address back, restore the Service with the same namespace and name.",
        ),
    )
}
