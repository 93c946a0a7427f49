//! What the masters' agents are told. An address is taken back only once its rule is seen to be plain.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::side::{Phase, Side, frontend_of};
use super::writes::mark_for;
use crate::model::board::{Board, Orders};
use crate::model::floating::{Mark, Stage};
use crate::model::ownership::prefix_of;
use crate::model::{Change, Topology, Write};

pub fn change(topology: &Topology<'_>, board: &Board, sides: &[Side<'_>]) -> Option<Change> {
    let old = &board.orders;
    let mut new = Orders {
        api_ports: topology.api_ports.clone(),
        ..old.clone()
    };
    new.accept
        .retain(|frontend| may_float(topology, frontend.address));
    new.accept.extend(
        sides
            .iter()
            .filter(|side| side.is_engaged())
            .flat_map(|side| &side.frontends),
    );
    new.withdraw
        .extend(old.accept.iter().map(|frontend| frontend.address));
    new.withdraw.retain(|address| {
        new.accept
            .iter()
            .all(|frontend| frontend.address != *address)
    });
    let mut details = Vec::new();
    for side in sides {
        if let Some(note) = note(topology, side).filter(|note| side.note.as_ref() != Some(note)) {
            details.push(format!(
                "~ load balancer {}: {}",
                side.lb.id().name(),
                note.stage
            ));
            new.load_balancers
                .insert(Mark::key(side.lb.id()), note.to_string());
        }
    }
    let addresses = |orders: &Orders| -> BTreeSet<IpAddr> {
        orders
            .accept
            .iter()
            .map(|frontend| frontend.address)
            .collect()
    };
    let (before, after) = (addresses(old), addresses(&new));
    details.extend(after.difference(&before).map(|address| {
        format!("+ every master is to accept {address}; the rest waits until each has proved it")
    }));
    details.extend(
        before
            .difference(&after)
            .map(|address| format!("- the masters may let go of {address}")),
    );
    if details.is_empty() && !after.is_empty() && (new != *old || !board.has_reports) {
        details.push("~ brought up to date".to_owned());
    }
    let write = Write::Orders {
        orders: new,
        version: board.version.clone(),
    };
    (!details.is_empty()).then_some(Change {
        write,
        details,
        services: BTreeSet::new(),
    })
}

fn note(topology: &Topology<'_>, side: &Side<'_>) -> Option<Mark> {
    let snapshot = topology.snapshot;
    match side.phase {
        Phase::Preparing if !side.is_engaged() => None,
        Phase::Preparing
            if side.is_asked
                && side
                    .note
                    .as_ref()
                    .is_some_and(|note| note.stage == Stage::Wanted) =>
        {
            None
        }
        Phase::Preparing => Some(Mark {
            since: Some(snapshot.now.as_secs()),
            ..Mark::new(Stage::Wanted)
        }),
        Phase::On => Some(Mark {
            since: side.unready_since(snapshot),
            ..mark_for(Stage::On, &side.rules)
        }),
        Phase::Held(reason) => Some(Mark::new(Stage::Hold(reason))),
        Phase::Off | Phase::Pending | Phase::Lifting => None,
    }
}

/// False only if it is certain that no rule delivers packets with this address to a master.
pub fn may_float(topology: &Topology<'_>, address: IpAddr) -> bool {
    let is_floating = topology.azure.all_load_balancers().any(|lb| {
        let is_unsettled = topology.snapshot.is_busy(lb.id()) || lb.resource.has_failed();
        let mut rules = lb
            .rules
            .iter()
            .filter(|rule| prefix_of(*rule).is_none() && (rule.floating || is_unsettled));
        rules.any(|rule| {
            // One whose address could not be found may have any.
            frontend_of(topology, lb, rule).is_none_or(|frontend| frontend.address == address)
        })
    });
    is_floating || !topology.azure.unread.is_empty()
}
