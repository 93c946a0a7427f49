//! Pool membership, which is written on each NIC. A NIC gets one write for all its pools.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::goal::{Goals, Site, Skip, ports};
use super::round::Round;
use crate::model::arm::{Exposure, LoadBalancer, Nic};
use crate::model::egress::Egress;
use crate::model::finding::list;
use crate::model::{
    AzureWrite, Code, Machine, Mode, Object, Prefix, Problem, ResourceId, Topology, intent,
};

#[derive(Default)]
struct Moves {
    joins: Vec<ResourceId>,
    leaves: Vec<ResourceId>,
    /// The Services that cannot start, or finish leaving, until this is done.
    awaited_by: BTreeSet<Prefix>,
}

struct Planner<'r, 'a> {
    round: &'r mut Round<'a>,
    topology: &'a Topology<'a>,
    moves: BTreeMap<ResourceId, Moves>,
    /// The load balancer that an availability set, or a lone NIC, joins in this round.
    joining: BTreeMap<(ResourceId, Exposure), ResourceId>,
}

pub fn plan<'a>(round: &mut Round<'a>, goals: &Goals<'a>) {
    let topology = round.topology;
    let mut planner = Planner {
        round,
        topology,
        moves: BTreeMap::new(),
        joining: BTreeMap::new(),
    };
    for site in goals.sites.values() {
        let tenants: Vec<Prefix> = goals.tenants(site).collect();
        let is_paused = |prefix: &Prefix| {
            topology
                .ownership
                .service(*prefix)
                .is_some_and(intent::is_paused)
        };
        if goals.targets().any(|target| target.site.id == site.id) {
            planner.report_skipped(site);
        }
        match site.existing {
            Some(lb) if tenants.is_empty() => planner.vacate(goals, site, lb),
            Some(lb) if lb.pool(&site.pool).is_some() && !tenants.iter().all(is_paused) => {
                planner.admit_members(site, lb, &tenants);
                planner.release_strangers(site, lb);
            }
            _ => {}
        }
    }
    for (id, moves) in std::mem::take(&mut planner.moves) {
        topology
            .azure
            .nics
            .get(&id)
            .into_iter()
            .for_each(|nic| planner.write(nic, &moves));
    }
}

impl<'a> Planner<'_, 'a> {
    fn report_skipped(&mut self, site: &Site<'a>) {
        for (machine, skip) in &site.skipped {
            if let Skip::Refused(problem) = skip {
                self.report_cannot_join(site, machine, problem.clone());
            }
        }
        let newcomers: Vec<&str> = site
            .snat_users
            .iter()
            .filter(|machine| !machine.has_joined(&site.pool))
            .map(|machine| machine.name())
            .collect();
        if !site.snat_users.is_empty() {
            let problem = Code::EgressAddressMoves.because(
                format!(
                    "{} had no way out but Azure's default outbound access, which a Standard load balancer ends. \
                     They get out through the addresses of the Services on {} instead, which change as Services come and go.",
                    list(site.snat_users.iter().map(|machine| machine.name())),
                    site.id.name(),
                ),
                "For a fixed outbound address, give their subnet a NAT gateway.",
            );
            self.round.report(if newcomers.is_empty() {
                problem.note(&site.id)
            } else {
                problem.warning(&site.id)
            });
        }
    }

    fn report_cannot_join(&mut self, site: &Site<'a>, machine: &Machine<'_>, mut problem: Problem) {
        problem.message = format!(
            "It cannot join load balancer {}: {}.",
            site.id.name(),
            problem.message
        );
        self.round
            .report(problem.warning(Object::Node(machine.name().to_owned())));
    }

    fn admit_members(&mut self, site: &Site<'a>, lb: &'a LoadBalancer, tenants: &[Prefix]) {
        let is_published = |prefix: &Prefix| {
            self.topology
                .ownership
                .service(*prefix)
                .is_some_and(|service| !service.ingress.is_empty())
        };
        let (published, starting): (Vec<Prefix>, Vec<Prefix>) =
            tenants.iter().partition(|prefix| is_published(prefix));
        let is_empty = self
            .topology
            .azure
            .nics_in(&site.pool)
            .all(|nic| nic.resource.has_failed());
        for machine in &site.members {
            let joins = !machine.has_joined(&site.pool);
            if !joins && !machine.nic.resource.has_failed() {
                continue;
            }
            if lb.resource.has_failed() || self.round.waits_for(lb.id(), tenants.iter().copied()) {
                return;
            }
            // A member whose security group is still closed would pass the probe and drop clients.
            let mut groups = machine
                .security_groups
                .iter()
                .filter(|_| !published.is_empty());
            if groups.any(|group| self.round.waits_for(group.id(), tenants.iter().copied()))
                || (joins && !self.may_join(site, lb, machine))
            {
                continue;
            }
            let moves = self.moves.entry(machine.nic.id().clone()).or_default();
            moves.joins.extend(joins.then(|| site.pool.clone()));
            moves
                .awaited_by
                .extend(starting.iter().filter(|_| is_empty));
        }
    }

    /// Where this says no for a reason that our own rules give, the load balancer's write cures it.
    fn may_join(&mut self, site: &Site<'a>, lb: &'a LoadBalancer, machine: &Machine<'a>) -> bool {
        if let Some((ours, other)) = ports::blocks_joining(self.topology, lb, &site.pool, machine) {
            let reason = format!(
                "rule {} would collide with {}",
                ours.rule.name(),
                other.describe()
            );
            self.report_cannot_join(
                site,
                machine,
                Code::NodeCannotJoin.because(reason, "Move one of them to another port."),
            );
            return false;
        }
        let egress = || Egress::of(machine.nic, self.topology.azure);
        if egress()
            .lost_in(&egress().joining(lb, &site.pool))
            .is_some()
        {
            return false;
        }
        let set = machine
            .vm
            .availability_set
            .as_ref()
            .unwrap_or(machine.nic.id());
        *self
            .joining
            .entry((set.clone(), site.exposure))
            .or_insert_with(|| site.id.clone())
            == site.id
    }

    /// Takes out excluded nodes, and NICs whose Node is gone.
    fn release_strangers(&mut self, site: &Site<'a>, lb: &LoadBalancer) {
        let topology = self.topology;
        if topology.ownership.is_relied_on(lb, &site.pool) {
            return;
        }
        for nic in topology.azure.nics_in(&site.pool) {
            let is_it = |machine: &Machine<'_>| machine.nic.id() == nic.id();
            let is_unwanted = site.skipped.iter().any(|(machine, _)| is_it(machine))
                || is_nodeless(topology, nic);
            if !is_unwanted || self.round.waits_for(lb.id(), []) {
                continue;
            }
            let egress = || Egress::of(nic, topology.azure);
            if egress().lost_in(&egress().leaving(&site.pool)).is_some() {
                let message = format!(
                    "It stays in the pool of load balancer {}, which is its only way out.",
                    site.id.name()
                );
                self.round.report(
                    Code::EgressAddressMoves
                        .because(message, "Give its subnet a NAT gateway.")
                        .warning(nic.id()),
                );
            } else {
                self.moves
                    .entry(nic.id().clone())
                    .or_default()
                    .leaves
                    .push(site.pool.clone());
            }
        }
    }

    /// Members leave before the last rule does, which gives them their default way out back.
    fn vacate(&mut self, goals: &Goals<'a>, site: &Site<'a>, lb: &LoadBalancer) {
        let topology = self.topology;
        let leavers: Vec<Prefix> = goals
            .by_service
            .keys()
            .copied()
            .filter(|prefix| topology.entries_on(&site.id, *prefix).is_some())
            .collect();
        let takes_all = topology.settings.mode == Mode::Owner && topology.is_disposable(lb);
        let pools = lb
            .pools
            .iter()
            .map(|pool| &pool.id)
            .filter(|pool| takes_all || **pool == site.pool);
        for pool in pools.filter(|pool| !topology.ownership.is_relied_on(lb, pool)) {
            for nic in topology.azure.nics_in(pool) {
                if !self.round.waits_for(lb.id(), leavers.iter().copied()) {
                    let moves = self.moves.entry(nic.id().clone()).or_default();
                    moves.leaves.push(pool.clone());
                    moves.awaited_by.extend(&leavers);
                }
            }
        }
    }

    fn write(&mut self, nic: &Nic, moves: &Moves) {
        if !self.round.may_write(nic.id(), &moves.awaited_by) {
            return;
        }
        let line = |sign: char, pool: &ResourceId| {
            format!(
                "{sign} member of pool {} of {}",
                pool.name(),
                pool.top_level().name()
            )
        };
        let mut draft = Draft::new(nic.body_with(&moves.joins, &moves.leaves));
        draft
            .details
            .extend(moves.joins.iter().map(|pool| line('+', pool)));
        draft
            .details
            .extend(moves.leaves.iter().map(|pool| line('-', pool)));
        if nic.resource.has_failed() {
            draft.cure_failure();
        }
        self.round.unsettle(moves.awaited_by.iter().copied());
        self.round.reshuffled.extend(
            moves
                .joins
                .iter()
                .chain(&moves.leaves)
                .map(ResourceId::top_level),
        );
        // No Service is to blame if Azure rejects this.
        let change = draft.into_change(
            |body| AzureWrite::Update {
                before: nic.resource.clone(),
                body,
            },
            BTreeSet::new(),
        );
        self.round.push(change);
    }
}

/// Whether it is certain that no Node has this NIC.
fn is_nodeless(topology: &Topology<'_>, nic: &Nic) -> bool {
    let address = nic.primary().and_then(|config| config.address);
    let may_have_it = |node: &crate::model::Node| {
        let vm = node.vm_id().ok().and_then(|id| topology.azure.vms.get(&id));
        vm.is_some_and(|vm| vm.primary_nic.as_ref() == Some(nic.id()))
            || address.is_some_and(|address| node.addresses.contains(&address))
    };
    topology.knows_every_node()
        && !topology.machines.is_empty()
        && !topology.snapshot.cluster.nodes.iter().any(may_have_it)
}
