//! Writes to Services: the finalizer first and last, and the status only when it is true.

use std::net::IpAddr;

use super::goal::{Goal, Goals, Target, ingress_without_ours};
use super::public_ip::spares;
use super::round::Round;
use crate::model::cluster::{FINALIZER, STOCK_FINALIZER, ServiceEdit};
use crate::model::finding::list;
use crate::model::predict::show_address;
use crate::model::{Change, Mode, Path, Prefix, Service, ServiceChange, Write};

pub fn plan(round: &mut Round<'_>, goals: &Goals<'_>) {
    let topology = round.topology;
    let with_spares: Vec<Prefix> = spares(topology, goals)
        .into_iter()
        .map(|(prefix, _)| prefix)
        .collect();
    for (prefix, goal) in &goals.by_service {
        let Some(service) = topology.ownership.service(*prefix) else {
            continue;
        };
        let edit = match goal {
            Goal::Serve(target) => {
                set_finalizer(round, service, true).or_else(|| publish(round, target))
            }
            Goal::Remove => {
                set_ingress(service, ingress_without_ours(topology, service)).or_else(|| {
                    let is_clean =
                        !with_spares.contains(prefix) && is_cleaned_up(round, goals, service);
                    is_clean.then(|| set_finalizer(round, service, false))?
                })
            }
            Goal::Keep => None,
        };
        if let Some((edit, details)) = edit {
            let Service {
                key,
                uid,
                resource_version,
                ..
            } = service.clone();
            let write = Write::Service(ServiceChange {
                key,
                uid,
                resource_version,
                edit,
            });
            round.push(Change {
                write,
                details,
                services: [*prefix].into(),
            });
        }
    }
}

type Edit = (ServiceEdit, Vec<String>);

/// In owner mode the stock finalizer goes too, since nothing is left to remove it.
fn set_finalizer(round: &Round<'_>, service: &Service, held: bool) -> Option<Edit> {
    let replaces_stock = round.topology.settings.mode == Mode::Owner;
    let goes = |name: &&String| {
        (*name == FINALIZER && !held) || (*name == STOCK_FINALIZER && replaces_stock)
    };
    let (removed, kept): (Vec<&String>, Vec<&String>) = service.finalizers.iter().partition(goes);
    let added = (held && !service.has_finalizer(FINALIZER)).then_some(FINALIZER);
    let details: Vec<String> = (added.iter().map(|name| format!("+ finalizer {name}")))
        .chain(removed.iter().map(|name| format!("- finalizer {name}")))
        .collect();
    let finalizers = kept
        .into_iter()
        .cloned()
        .chain(added.map(str::to_owned))
        .collect();
    (!details.is_empty()).then_some((ServiceEdit::Finalizers(finalizers), details))
}

fn set_ingress(service: &Service, addresses: Vec<IpAddr>) -> Option<Edit> {
    let detail = match addresses.as_slice() {
        _ if addresses == service.ingress => return None,
        [] => format!("- status {}", list(&service.ingress)),
        _ => format!(
            "{} status {}",
            if service.ingress.is_empty() { '+' } else { '~' },
            list(addresses.iter().copied().map(show_address))
        ),
    };
    Some((ServiceEdit::Ingress(addresses), vec![detail]))
}

fn publish(round: &mut Round<'_>, target: &Target<'_>) -> Option<Edit> {
    let (topology, service) = (round.topology, target.service);
    if round.withdrawals.contains(&target.prefix) {
        return set_ingress(service, Vec::new());
    }
    // Azure may refuse a new address after the old one was withdrawn. The old one then returns.
    let old = || {
        Path::of(topology, service)
            .filter(|_| service.ingress.is_empty() && round.is_held(target.prefix))
    };
    let path = target
        .address
        .and_then(|address| Path::at(topology, service, address))
        .or_else(old)?;
    let edit = set_ingress(service, vec![path.address])?;
    let is_true = path.is_complete() && !path.load_balancer.resource.has_failed();
    (is_true && has_settled(round, target.prefix, &path)).then_some(edit)
}

/// A running operation already shows its outcome, but the path is not there until it has ended.
fn has_settled(round: &mut Round<'_>, prefix: Prefix, path: &Path<'_>) -> bool {
    let snapshot = round.topology.snapshot;
    let mut is_running = |id| snapshot.is_busy(id) && round.waits_for(id, [prefix]);
    let settled = !is_running(path.load_balancer.id())
        && path.routes().all(|route| {
            let mut groups = route
                .backends
                .iter()
                .flat_map(|machine| &machine.security_groups);
            let any_at_rest = route
                .backends
                .iter()
                .any(|machine| !snapshot.is_busy(machine.nic.id()));
            !groups.any(|group| is_running(group.id()))
                && (any_at_rest
                    || !route
                        .backends
                        .iter()
                        .any(|machine| is_running(machine.nic.id())))
        });
    settled && !round.is_unsettled(prefix)
}

/// Whether nothing of the Service is left in any load balancer or security group.
fn is_cleaned_up(round: &mut Round<'_>, goals: &Goals<'_>, service: &Service) -> bool {
    let (topology, prefix) = (round.topology, service.prefix());
    let named = topology.home.public_ips_named_by(service);
    if let Some(problem) = named.and_then(|listing| topology.azure.unread_problem(&listing)) {
        round.report(problem.error(&service.key));
        return false;
    }
    let mut groups = topology.azure.security_groups.values();
    let has_rules = groups.any(|group| {
        let is_ours_in_flight = topology.snapshot.in_flight.contains(group.id())
            && round.waits_for(group.id(), [prefix]);
        is_ours_in_flight
            || group
                .rules
                .iter()
                .any(|rule| topology.ownership.security_rule_owner(rule) == Some(prefix))
    });
    // A public IP that is being made may not be listed yet, and would be left behind.
    let mut in_flight = topology
        .snapshot
        .in_flight
        .iter()
        .filter(|id| Prefix::within(id.name()) == Some(prefix));
    !has_rules
        && !in_flight.any(|id| round.waits_for(id, [prefix]))
        && goals.has_left_load_balancers(round, prefix)
}
