//! Promises 2 and 3: the ways in, to the API and to SSH, and each machine's egress.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use masterlb::mock::{Layout, State};

use super::{Verdict, require};
use crate::support::trace::{Delivery, Egress, Network, Protocol, client_for, public_address};

/// Where the API or SSH answers.
#[derive(Debug)]
pub struct Endpoint {
    pub address: String,
    pub port: u16,
}

impl Endpoint {
    /// Where a new connection can arrive.
    pub fn deliveries(&self, network: &Network) -> Vec<Delivery> {
        let client = client_for(&self.address);
        (network.trace(client, &self.address, Protocol::Tcp, self.port)).unwrap_or_default()
    }

    /// `before` and `after` are what takes its connections.
    pub fn check<T: PartialEq + Debug>(&self, before: &[T], after: &[T]) -> Verdict {
        require(before.iter().all(|it| after.contains(it)), || {
            format!("Promise 2: {self:?} reached {before:?}, and now {after:?}")
        })
    }
}

pub fn endpoints(layout: &Layout, state: &State) -> Vec<Endpoint> {
    let mut endpoints = Vec::new();
    let mut add = |address: String, port| endpoints.push(Endpoint { address, port });
    if let Some(id) = layout.api_public_ip_id() {
        let ssh = layout
            .masters()
            .into_iter()
            .filter_map(|it| layout.ssh_port(&it));
        ssh.chain([layout.api_port()])
            .for_each(|port| add(public_address(state, &id), port));
    }
    if layout.internal_api_load_balancer_id().is_some() {
        add(Layout::INTERNAL_API_ADDRESS.to_string(), layout.api_port());
    }
    for id in layout
        .masters()
        .into_iter()
        .filter_map(|it| it.public_ip_id)
    {
        add(public_address(state, &id), layout.api_port());
        // Talos has no SSH.
        if layout.api_load_balancer_id().is_none() {
            add(public_address(state, &id), 22);
        }
    }
    endpoints
}

/// The egress that each VM had at some moment, by protocol.
#[derive(Default)]
pub struct OriginalEgress(BTreeMap<(String, Protocol), (Egress, BTreeSet<String>)>);

impl OriginalEgress {
    pub fn of(layout: &Layout, network: &Network) -> Self {
        let machines = layout.machines().into_iter();
        let all =
            machines.flat_map(|vm| [Protocol::Tcp, Protocol::Udp].map(|by| (vm.name.clone(), by)));
        Self(
            all.filter_map(|key| Some((key.clone(), network.egress_through(&key.0, key.1)?)))
                .collect(),
        )
    }

    /// No write cuts such egress, and one that was explicit leaves by no new address.
    pub fn check(
        &self,
        before: &Network,
        after: &Network,
        exists: impl Fn(&str) -> bool,
    ) -> Verdict {
        for ((vm, by), (original, sources)) in self.0.iter().filter(|((vm, _), _)| exists(vm)) {
            let new = after.egress_through(vm, *by);
            if new
                .as_ref()
                .is_some_and(|new| (&new.0, &new.1) == (original, sources))
            {
                continue;
            }
            let Some(old) = before.egress_through(vm, *by) else {
                continue;
            };
            let is_explicit = *original != Egress::DefaultAccess
                && old.0 == *original
                && old.1.is_superset(sources);
            let is_kept = new
                .as_ref()
                .is_some_and(|new| !is_explicit || (new.0 == old.0 && new.1.is_subset(&old.1)));
            if !is_kept {
                return Err(format!(
                    "Promise 3: {vm}'s egress by {by:?} was {old:?}, and is now {new:?}"
                ));
            }
        }
        Ok(())
    }
}
