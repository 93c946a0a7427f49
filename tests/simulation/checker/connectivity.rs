//! Promises 2 and 3: the ways in, to the API and to SSH, and each machine's egress.

use std::time::Duration;

use masterlb::mock::State;

use super::entries::text;
use super::{AzureWrite, Ledger, Verdict, require};
use crate::support::checker::connectivity::Endpoint;
use crate::support::trace::Network;
use crate::world::{Hosts, World};

/// An agent's report counts for this long, even if its master has been wiped since.
const REPORT_LASTS: Duration = Duration::from_secs(40);

impl Endpoint {
    /// The VMs that take a new connection, and those that drop it.
    fn connect(&self, network: &Network, hosts: &Hosts) -> [Vec<String>; 2] {
        let packets = self.deliveries(network);
        [true, false].map(|takes| {
            let those = packets.iter().filter(|packet| hosts.takes(packet) == takes);
            those.map(|packet| packet.vm.clone()).collect()
        })
    }
}

impl Ledger {
    /// After the agents have let go of an address, on masterlb's orders.
    pub fn check_hosts(&self, state: &State, before: &Hosts, after: &Hosts) -> Verdict {
        let network = Network::read(state);
        self.check_endpoints((&network, before), (&network, after))
    }

    pub(super) fn check_no_endpoint_drops(&self, network: &Network, hosts: &Hosts) -> Verdict {
        self.endpoints.iter().try_for_each(|endpoint| {
            let [_, dropping] = endpoint.connect(network, hosts);
            require(dropping.is_empty(), || {
                format!("Promise 2: {dropping:?} go on dropping {endpoint:?}")
            })
        })
    }

    pub(super) fn check_endpoints(
        &self,
        before: (&Network, &Hosts),
        after: (&Network, &Hosts),
    ) -> Verdict {
        self.endpoints.iter().try_for_each(|endpoint| {
            let ([old, _], [new, _]) = (
                endpoint.connect(before.0, before.1),
                endpoint.connect(after.0, after.1),
            );
            endpoint.check(&old, &new)
        })
    }
}

impl World {
    pub(super) fn has_vm(&self, state: &State, name: &str) -> bool {
        let mut machines = self.layout().machines().into_iter();
        machines.any(|it| it.name == name && state.get(&it.vm_id).is_some())
    }

    pub(super) fn check_connectivity(
        &self,
        write: &AzureWrite<'_>,
        before: &Network,
        after: &Network,
    ) -> Verdict {
        let facts = self.facts();
        let (ledger, hosts) = (&facts.ledger, &facts.hosts);
        let is_switch =
            text(&write.call.body["tags"], "masterlb-floating-ip").starts_with("pending");
        let is_misled = hosts
            .wiped_at
            .is_some_and(|at| at + REPORT_LASTS >= write.basis.round);
        if !(is_switch && is_misled) {
            ledger.check_endpoints((before, hosts), (after, hosts))?;
        }
        let exists = |name: &str| self.has_vm(write.before, name);
        (ledger.egress.check(before, after, exists))
            .or_else(|cut| require(ledger.was_disturbed(write.basis), || cut))
    }
}
