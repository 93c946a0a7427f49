//! One write for each load balancer, with the changes of all its Services in it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::draft::{Draft, label};
use super::egress_rules;
use super::goal::{Custody, Goal, Goals, Site, Target, with_pinned};
use super::round::Round;
use crate::model::arm::{LoadBalancer, Pool, Provisioning, Resource, Rule, set_tag};
use crate::model::egress::first_cut;
use crate::model::finding::list;
use crate::model::names::CLUSTER_UID_TAG;
use crate::model::path::Route;
use crate::model::{
    AzureWrite, Change, Code, Entries, Machine, Object, Path, Prefix, ResourceId, Topology, Write,
};

pub fn plan<'a>(round: &mut Round<'a>, goals: &Goals<'a>) {
    for site in goals.sites.values() {
        let topology = round.topology;
        let planner = Planner {
            round,
            topology,
            goals,
            site,
            edits: BTreeMap::new(),
            awaited_pools: BTreeSet::new(),
        };
        planner.plan();
    }
}

struct Planner<'r, 'a> {
    round: &'r mut Round<'a>,
    topology: &'a Topology<'a>,
    goals: &'r Goals<'a>,
    site: &'r Site<'a>,
    /// What each Service that changes should have here.
    edits: BTreeMap<Prefix, Entries>,
    /// Pools that must come first, because traffic that works is waiting to move to them.
    awaited_pools: BTreeSet<ResourceId>,
}

impl<'a> Planner<'_, 'a> {
    fn plan(mut self) {
        self.collect_edits();
        let site = self.site;
        let services: BTreeSet<Prefix> = self.edits.keys().copied().collect();
        if services.is_empty() && self.compose(&services).is_none() {
            return;
        }
        // A NIC's write changes the load balancer's etag, so the two take turns.
        if self.round.reshuffled.contains(&site.id) || self.members_are_leaving() {
            self.round.unsettle(services);
            return;
        }
        if !self.round.may_write(&site.id, &services) {
            return;
        }
        let mut batch = self.round.next_batch(&site.id, services);
        let withdrawals: Vec<Prefix> = batch
            .extract_if(.., |prefix| self.must_withdraw(*prefix))
            .collect();
        self.round.withdrawals.extend(withdrawals);
        if let Some(change) = self.compose_sparing_egress(batch) {
            self.round.push(change);
        }
    }

    /// Leaves out the Services whose edits would cut a node's way out, and only those.
    fn compose_sparing_egress(&mut self, batch: BTreeSet<Prefix>) -> Option<Change> {
        let whole = self.compose(&batch)?;
        if self.cuts(&whole).is_none() {
            return Some(whole);
        }
        let mut spared = BTreeSet::new();
        for prefix in batch {
            spared.insert(prefix);
            if let Some(nic) = self.compose(&spared).and_then(|change| self.cuts(&change)) {
                spared.remove(&prefix);
                self.report_egress_hold(prefix, nic.name());
            }
        }
        self.compose(&spared)
            .filter(|change| self.cuts(change).is_none())
    }

    fn cuts(&self, change: &Change) -> Option<ResourceId> {
        let azure = self.topology.azure;
        first_cut(azure, &azure.after(change.azure()?)).map(|(nic, _)| nic.id().clone())
    }

    fn collect_edits(&mut self) {
        let site = self.site;
        for (prefix, goal) in &self.goals.by_service {
            let existing = self.topology.entries_on(&site.id, *prefix);
            let wanted = match (goal, site.existing) {
                (Goal::Serve(target), _) if target.site.id == site.id => {
                    let is_there =
                        existing == Some(&target.entries) && self.fallback(*prefix).is_none();
                    (!is_there && self.has_inputs(target) && self.new_path_is_ready(target))
                        .then(|| target.entries.clone())
                }
                (_, Some(lb))
                    if existing.is_some() && self.goals.is_done_with(&site.id, *prefix) =>
                {
                    Some(with_pinned(self.topology, lb, *prefix, Entries::default()))
                        .filter(|left| Some(left) != existing)
                }
                _ => None,
            };
            self.edits.extend(wanted.map(|wanted| (*prefix, wanted)));
        }
    }

    fn fallback(&self, prefix: Prefix) -> Option<Entries> {
        let part_of = |resource: &Resource| {
            Entries::by_service(&resource.clone().into())
                .remove(&prefix)
                .unwrap_or_default()
        };
        self.round.fallback(&self.site.id, prefix, part_of)
    }

    fn has_inputs(&mut self, target: &Target<'_>) -> bool {
        let mut elsewhere = self
            .topology
            .load_balancers()
            .filter(|lb| *lb.id() != self.site.id);
        let is_moving = !target.service.ingress.is_empty()
            && self
                .topology
                .entries_on(&self.site.id, target.prefix)
                .is_none();
        if is_moving
            && elsewhere.any(|lb| {
                self.topology.snapshot.is_busy(lb.id())
                    && self.round.waits_for(lb.id(), [target.prefix])
            })
        {
            return false;
        }
        if !target.address_is_free {
            self.round.unsettle([target.prefix]);
        }
        let public_ip_is_ready = target.frontend.public_ip.as_ref().is_none_or(|id| {
            !self.round.waits_for(id, [target.prefix])
                && self.topology.azure.state_of(id) == Some(Provisioning::Succeeded)
        });
        target.may_be_placed() && target.address_is_free && public_ip_is_ready
    }

    /// Traffic that works moves only once its new path has members and is let through.
    fn new_path_is_ready(&mut self, target: &Target<'a>) -> bool {
        let (topology, site, prefix) = (self.topology, &*target.site, target.prefix);
        let path = Path::of(topology, target.service).filter(|path| {
            *path.load_balancer.id() == site.id && !target.service.ingress.is_empty()
        });
        let working: Vec<&Rule> = path
            .iter()
            .flat_map(Path::routes)
            .filter(|route| !route.backends.is_empty())
            .map(|route| route.rule)
            .collect();
        // Only `release` aims at a pool that nobody can join, and it has said what that means.
        if working.is_empty() || site.members.is_empty() {
            return true;
        }
        self.awaited_pools.insert(site.pool.clone());
        let changes_pool = working.iter().any(|rule| !rule.pools.contains(&site.pool));
        let groups = site
            .reached
            .iter()
            .flat_map(|machine| &machine.security_groups)
            .map(|group| group.id());
        let nics = site
            .members
            .iter()
            .filter(|_| changes_pool)
            .map(|machine| machine.nic.id());
        if site.existing.is_none_or(|lb| lb.pool(&site.pool).is_none())
            || groups
                .chain(nics)
                .any(|id| self.round.waits_for(id, [prefix]))
        {
            self.round.unsettle([prefix]);
            return false;
        }
        let Some(entrance) = target.entrance() else {
            return true;
        };
        let members: Vec<_> = site
            .reached
            .iter()
            .copied()
            .filter(|machine| machine.has_joined(&site.pool))
            .collect();
        // A Local Service lives on the nodes that run its pods, and on no others.
        let runs_pod =
            |machine: &&Machine<'_>| target.service.endpoints.nodes.contains(machine.name());
        let had_pods = path
            .iter()
            .flat_map(Path::routes)
            .any(|route| route.backends.iter().any(runs_pod));
        if changes_pool && target.service.local_traffic && had_pods && !members.iter().any(runs_pod)
        {
            let message =
                "It stays in its pool for now: no node that runs its pods has joined the new one.";
            let problem = Code::NodeCannotJoin.because(
                message,
                "See the findings for those nodes, or run a pod on another.",
            );
            self.round
                .hold_back(prefix, problem.error(&target.service.key));
            return false;
        }
        let replaces_working = |rule: &&Rule| {
            working
                .iter()
                .any(|old| (old.protocol, old.frontend_port) == (rule.protocol, rule.frontend_port))
        };
        let mut routes = (target.entries.rules.iter().filter(replaces_working)).map(|rule| {
            Route::trace(
                target.service,
                entrance,
                rule,
                target.probe_of(rule),
                members.clone(),
            )
        });
        let Some(broken) = routes.find(|route| route.backends.is_empty()) else {
            return true;
        };
        if !broken.blocks.is_empty() {
            let blocks = list(
                broken
                    .blocks
                    .keys()
                    .map(|(block, flow)| format!("for {flow}, {block}")),
            );
            let message =
                format!("The Service stays as it was, because its new path is closed: {blocks}.");
            self.round.report(
                Code::BlockedBySecurityGroup
                    .because(message, "Remove or narrow that rule, or undo the edit.")
                    .error(&target.service.key),
            );
        }
        false
    }

    fn members_are_leaving(&mut self) -> bool {
        let in_flight = &self.topology.snapshot.in_flight;
        self.goals.is_vacated(self.site)
            && self
                .topology
                .machines
                .iter()
                .any(|machine| in_flight.contains(machine.nic.id()))
    }

    /// Whether the write would give up the address in the status. A public IP of ours is not given
    /// up until it is deleted, so there the status can go straight from the old to the new.
    fn must_withdraw(&self, prefix: Prefix) -> bool {
        let Some(Goal::Serve(target)) = self.goals.by_service.get(&prefix) else {
            return false;
        };
        let topology = self.topology;
        let mut old = topology
            .entries_on(&self.site.id, prefix)
            .into_iter()
            .flat_map(|entries| &entries.frontends);
        old.any(|frontend| {
            let public_ip = frontend
                .public_ip
                .as_ref()
                .and_then(|id| topology.azure.public_ip(id));
            let address = topology.azure.address_of(frontend);
            address != target.address
                && address.is_some_and(|address| target.service.ingress.contains(&address))
                && public_ip.is_none_or(|public_ip| {
                    topology.ownership.public_ip_owner(public_ip) != Some(prefix)
                })
        })
    }

    /// The write that makes these Services' edits, and whatever the load balancer itself needs.
    fn compose(&self, batch: &BTreeSet<Prefix>) -> Option<Change> {
        let (topology, site) = (self.topology, self.site);
        let mut draft = match site.existing {
            Some(lb) => Draft::new(lb.resource.body()),
            None if batch.is_empty() => return None,
            None => self.new_load_balancer()?,
        };
        let nothing = Entries::default();
        for (prefix, goal) in &self.goals.by_service {
            let is_aimed_here = matches!(goal, Goal::Serve(target) if target.site.id == site.id);
            let fallback = self.fallback(*prefix).filter(|_| is_aimed_here);
            let wanted = self.edits.get(prefix).filter(|_| batch.contains(prefix));
            let Some(new) = wanted.or(fallback.as_ref()) else {
                continue;
            };
            let old = topology.entries_on(&site.id, *prefix).unwrap_or(&nothing);
            let service = label(topology, *prefix);
            draft.replace(&old.frontends, &new.frontends, &service);
            draft.replace(&old.rules, &new.rules, &service);
            draft.replace(&old.probes, &new.probes, &service);
        }
        let edited = LoadBalancer::from(Resource::new(site.id.clone(), draft.body.clone()));
        let old_egress: Vec<Rule> = edited
            .rules
            .iter()
            .filter(|rule| topology.ownership.is_egress_rule(rule.id.name()))
            .cloned()
            .collect();
        let new_egress = egress_rules::wanted(topology, site, &edited, self.goals.is_vacated(site));
        draft.replace(&old_egress, &new_egress, "keeps the nodes' way out open");
        self.edit_pools(&mut draft, &edited, !new_egress.is_empty());

        let Some(lb) = site.existing else {
            return Some(draft.into_change(
                |body| AzureWrite::Create {
                    id: site.id.clone(),
                    body,
                },
                batch.clone(),
            ));
        };
        let before = lb.resource.clone();
        let is_vacated = self.goals.is_vacated(site);
        let is_awaited = !is_vacated
            || self
                .goals
                .targets()
                .any(|target| target.site.id == site.id && target.custody != Custody::Ours);
        // Azure may refuse to be left with no frontend, and the next one is on its way.
        if edited.frontends.is_empty()
            && is_awaited
            && !lb.frontends.is_empty()
            && !before.has_failed()
        {
            return None;
        }
        if edited.frontends.is_empty() && !is_awaited && topology.is_disposable(lb) {
            draft
                .details
                .push("- the load balancer, which has nothing left on it".to_owned());
            return Some(Change {
                write: Write::Azure(AzureWrite::Delete { before }),
                details: draft.details,
                services: batch.clone(),
            });
        }
        if is_vacated
            && topology.azure.nics_in(&site.pool).next().is_none()
            && topology.settings.mode.is_release()
            && topology.ownership.made(&before)
        {
            set_tag(&mut draft.body, CLUSTER_UID_TAG, None);
            draft.details.push(format!("- tag {CLUSTER_UID_TAG}"));
        }
        if before.has_failed() {
            draft.cure_failure();
        }
        (!draft.details.is_empty())
            .then(|| draft.into_change(|body| AzureWrite::Update { before, body }, batch.clone()))
    }

    fn new_load_balancer(&self) -> Option<Draft> {
        let mut tags = self.topology.settings.stock.tags.clone();
        tags.insert(
            CLUSTER_UID_TAG.to_owned(),
            self.topology.snapshot.cluster.uid.clone(),
        );
        let sku = self.site.sku.to_string();
        Some(Draft::new(
            json!({ "location": self.site.location?, "sku": { "name": sku }, "tags": tags }),
        ))
    }

    fn edit_pools(&self, draft: &mut Draft, edited: &LoadBalancer, keeps_egress_rules: bool) {
        const PURPOSE: &str = "shared by this cluster's Services";
        let (ownership, ours) = (&self.topology.ownership, &self.site.pool);
        let rules = edited
            .rules
            .iter()
            .filter(|rule| !ownership.is_egress_rule(rule.id.name()));
        let needed: BTreeSet<&ResourceId> = rules
            .flat_map(|rule| &rule.pools)
            .chain(&self.awaited_pools)
            .collect();
        for id in needed.iter().filter(|id| edited.pool(id).is_none()) {
            draft.replace(&[], &[Pool::empty((*id).clone())], PURPOSE);
        }
        let is_used = needed.contains(ours)
            || keeps_egress_rules
            || edited.translates_through(ours)
            || !self.goals.is_vacated(self.site);
        if let Some(pool) = edited
            .pool(ours)
            .filter(|pool| !is_used && self.topology.azure.is_empty(pool))
        {
            draft.replace(std::slice::from_ref(pool), &[], PURPOSE);
        }
    }

    fn report_egress_hold(&mut self, prefix: Prefix, nic: &str) {
        let lb = self.site.id.name();
        let problem = Code::EgressAddressMoves.because(
            format!(
                "Its rules on load balancer {lb} stay as they are: they are the only way out for \
                 {nic}."
            ),
            "Give the subnet a NAT gateway.",
        );
        let service = self.topology.ownership.service(prefix);
        self.round.hold_back(
            prefix,
            problem.error(
                service.map_or((&self.site.id).into(), |service| Object::from(&service.key)),
            ),
        );
    }
}
