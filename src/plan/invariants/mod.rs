//! The facts that no write may lose if they hold now, unless the desired state waives them. So a
//! broken cluster can be repaired, and a working one cannot be broken.
//!
//! The guard checks the promises again by code of its own. These checks decide what waits.

mod egress;
mod reachable;
mod references;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::desired::DesiredState;
use super::step::Kind;
use crate::model::arm::{LoadBalancer, Nic};
use crate::model::{AzureState, AzureWrite, Change, ResourceId, ServiceId};
use crate::network::{Entries, Topology};

/// `tests/invariants` takes out each line in turn, and expects a simulated history to fail.
const INVARIANTS: &[fn(&Write<'_>) -> Vec<Violation>] = &[
    references::finalizer_comes_first,
    references::status_stays_true,
    references::link_keeps_its_frontend,
    references::set_has_one_load_balancer,
    reachable::port_stays_reachable,
    reachable::member_has_its_security_rules,
    reachable::rule_admits_only_its_sources,
    egress::nic_keeps_egress,
];

/// What the NSGs still lack of the desired state.
#[derive(Default)]
pub struct NsgGaps {
    /// Nodes' addresses that a Service's security rules have yet to gain.
    pub destinations: BTreeSet<(ServiceId, IpAddr)>,
    /// The Services whose security rules have yet to shut out clients that are not listed.
    pub too_open: BTreeSet<ServiceId>,
}

/// What a write would lose.
pub enum Loss {
    /// It would make something for a Service that no finalizer holds.
    Tracking,
    /// It would give up these addresses, which the status shows.
    Addresses(Vec<IpAddr>),
    /// It would delete a public IP whose address a status shows.
    PublicIp,
    /// It would remove a frontend from under a private link service.
    LinkedFrontend,
    /// It would put a set of VMs in two public load balancers, or in two internal ones.
    SingleLoadBalancer,
    /// A port would reach no node. With what stops it in the NSGs, if that is why.
    Port(Vec<String>),
    /// A port of a Local Service would reach no node that runs its pods.
    Pods,
    /// A new member would pass the probe, and lack the Service's security rules.
    SecurityRules,
    /// A port would be sent to this member, which is no Node and so gets no security rule.
    NonNodeMember(IpAddr),
    /// A new rule would let in clients that are not among the Service's sources.
    Sources,
    Egress(ResourceId),
}

pub struct Violation {
    /// Whose fact it is.
    pub service: Option<ServiceId>,
    pub loss: Loss,
}

impl Loss {
    fn of(self, service: impl Into<Option<ServiceId>>) -> Violation {
        Violation {
            service: service.into(),
            loss: self,
        }
    }
}

pub struct Invariants<'a> {
    desired: &'a DesiredState<'a>,
    nsg_gaps: &'a NsgGaps,
    /// Azure after the writes of members that this round has admitted so far.
    pending: Option<AzureState>,
}

impl<'a> Invariants<'a> {
    pub fn new(desired: &'a DesiredState<'a>, nsg_gaps: &'a NsgGaps) -> Self {
        Self {
            desired,
            nsg_gaps,
            pending: None,
        }
    }

    /// Writes go side by side and any may fail, so each is judged with none and with all of the
    /// pending ones landed.
    pub fn violations(&self, change: &Change) -> Vec<Violation> {
        let topology = self.desired.topology;
        let judge = |start| {
            let write = Write {
                topology,
                desired: self.desired,
                nsg_gaps: self.nsg_gaps,
                write: change.azure()?,
                services: &change.services,
                start,
                after: OnceCell::new(),
                entries_after: OnceCell::new(),
            };
            let found = Vec::from_iter(INVARIANTS.iter().flat_map(|check| check(&write)));
            (!found.is_empty()).then_some(found)
        };
        let mut starts = [topology.azure].into_iter().chain(&self.pending);
        starts.find_map(judge).unwrap_or_default()
    }

    pub fn assume(&mut self, write: &AzureWrite) {
        let start = self.pending.as_ref().unwrap_or(self.desired.topology.azure);
        self.pending = Some(start.after(write));
    }

    pub fn pending_nic(&self, id: &ResourceId) -> Option<&Nic> {
        self.pending.as_ref()?.nics.get(id).map(AsRef::as_ref)
    }
}

/// A write that is being judged. What holds now is in `topology`.
struct Write<'a> {
    topology: &'a Topology<'a>,
    desired: &'a DesiredState<'a>,
    nsg_gaps: &'a NsgGaps,
    write: &'a AzureWrite,
    /// Those whose steps are in it.
    services: &'a BTreeSet<ServiceId>,
    start: &'a AzureState,
    after: OnceCell<AzureState>,
    entries_after: OnceCell<BTreeMap<ServiceId, Entries>>,
}

impl Write<'_> {
    fn id(&self) -> &ResourceId {
        self.write.id()
    }

    fn kind(&self) -> Kind {
        Kind::of(self.id())
    }

    fn after(&self) -> &AzureState {
        self.after.get_or_init(|| self.start.after(self.write))
    }

    /// The NIC that is written, as it is and as it would be.
    fn nic(&self) -> Option<(&Nic, &Nic)> {
        let before = self.topology.azure.nics.get(self.id())?;
        Some((before, self.after().nics.get(self.id())?))
    }

    /// The load balancers whose entries or members it changes, as they are now.
    fn load_balancers(&self) -> Vec<&LoadBalancer> {
        let has_moved = |lb: &LoadBalancer| {
            let pools = lb.pools.iter();
            self.nic().is_some_and(|(before, after)| {
                (pools.clone()).any(|it| before.is_in(&it.id) != after.is_in(&it.id))
            })
        };
        (self.topology.azure.all_load_balancers())
            .filter(|lb| *lb.id() == self.id().top_level() || has_moved(lb))
            .collect()
    }

    /// A Service's entries on one of those, after the write.
    fn entries_after(&self, lb: &ResourceId, service_id: ServiceId) -> Option<&Entries> {
        if self.kind() != Kind::LoadBalancer {
            return self.topology.entries_on(lb, service_id);
        }
        let all = || (self.after().load_balancer(lb)).map_or(BTreeMap::new(), Entries::by_service);
        self.entries_after.get_or_init(all).get(&service_id)
    }
}
