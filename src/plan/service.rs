//! Writes to Services: the finalizer first and last, and the address only when it is true.

mod class;
mod status;

use std::collections::BTreeMap;

use super::desired::{DesiredService, DesiredState, FinalOwner, Goal};
use super::diff::spares;
use super::extra_resource_groups;
use super::round::Round;
use crate::model::arm::PublicIp;
use crate::model::class::{ADOPTING, CLASS_CHANGE, IN_PLACE};
use crate::model::cluster::{ADDRESS, ADOPTED, ALSO_IN, FINALIZER, STOCK_FINALIZER, ServiceEdit};
use crate::model::placeholder::show_address;
use crate::model::{Change, Mode, Service, ServiceId};
use crate::network::Topology;
use crate::network::extra_resource_groups::spell;
use status::{publish, withdraw};

pub fn plan(round: &mut Round<'_>, desired: &DesiredState<'_>) {
    let topology = round.topology;
    let spares = spares(topology, desired);
    for (service_id, goal) in &desired.by_service {
        let Some(service) = topology.ownership.service(*service_id) else {
            continue;
        };
        let edit = match goal {
            Goal::Serve(target) => match target.final_owner {
                FinalOwner::Masterlb => claim(topology, target)
                    .or_else(|| note_places(topology, target, &spares))
                    .or_else(|| publish(round, target))
                    .or_else(|| end_adoption(service)),
                FinalOwner::Returning => is_ready_for_stock(round, target)
                    .then(|| class::take_away(topology, service).or_else(|| give_back(service)))
                    .flatten(),
                FinalOwner::Moving => None,
            },
            Goal::Remove => withdraw(topology, service).or_else(|| {
                let is_clean = !has_spares(topology, service, &spares)
                    && is_cleaned_up(round, desired, service);
                let last =
                    || class::take_away(topology, service).or_else(|| let_go(topology, service));
                is_clean.then(last).flatten()
            }),
            Goal::Keep => None,
        };
        if let Some((edit, details)) = edit {
            round.push(Change::to_service(service, edit, details));
        }
    }
    class::plan(round);
}

type Edit = (ServiceEdit, Vec<String>);

/// In owner mode the stock finalizer goes in the same write, since nothing is left to remove it.
fn claim(topology: &Topology<'_>, target: &DesiredService<'_>) -> Option<Edit> {
    let service = target.service;
    if !topology.settings.serves_as(Mode::Owner) {
        return set_metadata(service, &[FINALIZER], &[], None);
    }
    let mut rules = topology
        .entries_of(target.service_id)
        .iter()
        .flat_map(|(_, entries)| &entries.rules);
    // ServiceLB sets the same finalizer.
    let has_provider = !topology.snapshot.cluster.has_own_cloud_provider();
    let is_stock_made = (has_provider && service.has_finalizer(STOCK_FINALIZER))
        || (!service.has_finalizer(FINALIZER)
            && rules.any(|rule| {
                !rule
                    .pools
                    .iter()
                    .any(|pool| topology.ownership.is_our_pool(pool))
            }));
    set_metadata(
        service,
        &[FINALIZER],
        &[STOCK_FINALIZER],
        (is_stock_made && !service.annotations.contains_key(ADOPTED))
            .then(|| (ADOPTED, Some(IN_PLACE.to_owned()))),
    )
}

/// The status holds the addresses again. An `adopt` that was killed may have left its record too.
fn end_adoption(service: &Service) -> Option<Edit> {
    set_metadata(service, &[], &[], [(ADOPTING, None), (CLASS_CHANGE, None)])
        .filter(|_| !service.ingress.is_empty())
}

fn note_places(
    topology: &Topology<'_>,
    target: &DesiredService<'_>,
    spares: &[(ServiceId, &PublicIp)],
) -> Option<Edit> {
    let places = extra_resource_groups::wanted(topology, target, spares);
    set_metadata(target.service, &[], &[], [(ALSO_IN, spell(&places))])
}

/// A public IP that it only shared counts too, where nothing but its note leads to that.
fn has_spares(
    topology: &Topology<'_>,
    service: &Service,
    spares: &[(ServiceId, &PublicIp)],
) -> bool {
    let mut noted = topology.home.noted_on(service).into_iter();
    spares
        .iter()
        .any(|(service_id, _)| *service_id == service.service_id())
        || noted.any(|place| extra_resource_groups::may_hold_more(topology, &place, spares))
}

fn give_back(service: &Service) -> Option<Edit> {
    set_metadata(
        service,
        &[STOCK_FINALIZER],
        &[FINALIZER],
        [(ADOPTED, None), (ALSO_IN, None), (ADDRESS, None)],
    )
}

fn let_go(topology: &Topology<'_>, service: &Service) -> Option<Edit> {
    let removed: &[&str] = if topology.settings.serves_as(Mode::Owner) {
        &[FINALIZER, STOCK_FINALIZER]
    } else {
        &[FINALIZER]
    };
    set_metadata(
        service,
        &[],
        removed,
        [(ADOPTED, None), (ADOPTING, None), (ALSO_IN, None)],
    )
}

fn set_metadata<'n>(
    service: &Service,
    add: &[&str],
    remove: &[&str],
    annotations: impl IntoIterator<Item = (&'n str, Option<String>)>,
) -> Option<Edit> {
    let added = add
        .iter()
        .copied()
        .filter(|name| !service.has_finalizer(name));
    let (removed, kept): (Vec<&str>, Vec<&str>) = service
        .finalizers
        .iter()
        .map(String::as_str)
        .partition(|name| remove.contains(name));
    let annotations: Vec<_> = (annotations.into_iter())
        .filter(|(name, value)| service.annotations.get(*name) != value.as_ref())
        .collect();
    let mut details: Vec<String> = added
        .clone()
        .map(|name| format!("+ finalizer {name}"))
        .collect();
    details.extend(removed.iter().map(|name| format!("- finalizer {name}")));
    details.extend(annotations.iter().map(|(name, value)| match value {
        Some(value) => format!(
            "+ annotation {name}: {}",
            value.parse().map_or_else(|_| value.clone(), show_address)
        ),
        None => format!("- annotation {name}"),
    }));
    let edit = ServiceEdit::Metadata {
        finalizers: kept.into_iter().chain(added).map(str::to_owned).collect(),
        annotations: BTreeMap::from_iter(
            annotations
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value)),
        ),
    };
    (!details.is_empty()).then_some((edit, details))
}

/// Whether nothing of ours would get in the stock provider's way.
fn is_ready_for_stock(round: &mut Round<'_>, target: &DesiredService<'_>) -> bool {
    let topology = round.topology;
    let mut rules = target
        .pool_plan
        .existing
        .into_iter()
        .flat_map(|lb| &lb.rules);
    let has_filler = rules.any(|rule| {
        rule.frontend.as_ref().is_some_and(|id| target.uses(id))
            && topology.ownership.is_filler_rule(rule.id.name())
    });
    !round.waits_for(&target.pool_plan.lb_id, [target.service_id])
        && target.has_arrived(topology)
        && !has_filler
        && !round.is_unsettled(target.service_id)
        && !round.is_held(target.service_id)
}

/// Whether nothing of the Service is left in any load balancer or security group.
fn is_cleaned_up(round: &mut Round<'_>, desired: &DesiredState<'_>, service: &Service) -> bool {
    let (topology, service_id) = (round.topology, service.service_id());
    let mut places = topology
        .home
        .places_of(topology.settings, service)
        .into_iter();
    if let Some(problem) = places.find_map(|place| topology.azure.unread_problem(&place)) {
        round.report(problem.error(&service.key));
        return false;
    }
    let mut groups = topology.azure.security_groups.values();
    let has_rules = groups.any(|group| {
        let is_ours_in_flight = topology.snapshot.in_flight.contains_key(group.id())
            && round.waits_for_operation(group.id(), service_id);
        is_ours_in_flight
            || group
                .rules
                .iter()
                .any(|rule| topology.ownership.security_rule_owner(rule) == Some(service_id))
    });
    // A public IP that is being made may not be listed yet, and would be left behind.
    let mut in_flight = topology
        .snapshot
        .in_flight
        .keys()
        .filter(|id| ServiceId::within(id.name()) == Some(service_id));
    !has_rules
        && !in_flight.any(|id| round.waits_for(id, [service_id]))
        && desired.has_left_load_balancers(service_id)
        && !(topology.load_balancers()).any(|lb| round.waits_for_operation(lb.id(), service_id))
}
