//! Security rules, in every NSG on the path. They follow from the load balancers' rules and members:
//! those that are needed now, and those that are needed next.

mod served;

use super::Diff;
use crate::model::arm::{SecurityGroup, SecurityRule};
use crate::model::cluster::FINALIZER;
use crate::model::{Finding, ServiceId, intent};
use crate::network::Topology;
use crate::plan::desired::{DesiredService, DesiredState, FinalOwner, Goal};
use crate::plan::extra_resource_groups;
use crate::plan::floating::{ApiLoadBalancer, mirror};
use crate::plan::nsg_rules::existing::{RulesByService, fallback_rules, ours_in};
use crate::plan::nsg_rules::stale::StaleNsgRules;
use crate::plan::nsg_rules::{joining_nodes, narrowing};
use crate::plan::step::{Cause, Edit, Need, Step};
use crate::stock::shared_rules;

impl<'a> Diff<'a> {
    pub(super) fn security_rules(&mut self, api_lbs: &[ApiLoadBalancer<'_>]) {
        let topology = self.topology;
        let stale = &StaleNsgRules::new(topology);
        for group in topology.azure.security_groups.values() {
            let nsg = Nsg {
                topology,
                desired: self.desired,
                stale,
                group,
                existing: ours_in(topology, group),
                in_effect: (topology.snapshot.in_flight.get(group.id()))
                    .and_then(|it| Some(ours_in(topology, it.security_group_before(group.id())?))),
                shared: shared_rules::of(topology, group),
                mirrored: mirror::wanted(topology, api_lbs, group),
            };
            for (service_id, goal) in &self.desired.by_service {
                self.rules_of_service(&nsg, *service_id, goal);
            }
            let step = |edit| Step::new(group.id(), Cause::Upkeep, edit);
            self.steps.extend(nsg.upkeep().into_iter().map(step));
        }
    }

    /// What it gains and what it gives up are two steps: old rules go after their traffic has left.
    fn rules_of_service(&mut self, nsg: &Nsg<'_>, service_id: ServiceId, goal: &Goal<'_>) {
        let old = nsg.old(service_id);
        let (now, then) = match goal {
            Goal::Serve(target) if target.final_owner == FinalOwner::Moving => return,
            Goal::Serve(target) => {
                let (now, then) = nsg.rules_for(target);
                let narrowed = |rules| narrowing::narrowed(target.service, rules);
                let needs = || vec![Need::AtRest(target.pool_plan.lb_id.clone())];
                (narrowed(now), then.map(|it| (narrowed(it), needs())))
            }
            Goal::Remove if old.is_empty() => (Vec::new(), None),
            Goal::Remove => {
                let needs = self.after_leaving(service_id);
                (old.to_vec(), needs.map(|needs| (Vec::new(), needs)))
            }
            Goal::Keep => {
                self.findings.extend(nsg.kept_open(service_id));
                match nsg.rules_to_keep(service_id) {
                    Some(rules) => (rules, None),
                    None => return,
                }
            }
        };
        if matches!(goal, Goal::Serve(it) if nsg.is_being_narrowed(it)) {
            self.nsg_gaps.too_open.insert(service_id);
        }
        let leaves_shared = nsg.leaves_shared_rules(service_id, goal);
        for (mut new, needs) in [(now, Vec::new())].into_iter().chain(then) {
            new.retain(|rule| !nsg.stale.is_harmful(service_id, rule));
            let is_unproven =
                !new.is_empty() && fallback_rules(self.topology, nsg.group, service_id).is_some();
            if !(differ(old, &new) || is_unproven || leaves_shared) {
                continue;
            }
            let gained = joining_nodes::only_gain(old, &new);
            (self.nsg_gaps.destinations).extend(gained.into_iter().map(|it| (service_id, it)));
            if matches!(goal, Goal::Serve(it) if narrowing::shuts_out_more(it.service, old, &new)) {
                self.nsg_gaps.too_open.insert(service_id);
            }
            let edit = Edit::SecurityRules(new);
            let step = Step::new(nsg.group.id(), Cause::Service(service_id), edit)
                .with(leaves_shared.then_some(Edit::LeaveSharedRules));
            self.steps.push(step.needing(needs));
        }
    }
}

struct Nsg<'a> {
    topology: &'a Topology<'a>,
    desired: &'a DesiredState<'a>,
    stale: &'a StaleNsgRules<'a>,
    group: &'a SecurityGroup,
    existing: RulesByService,
    /// While a write of ours runs: the rules before it.
    in_effect: Option<RulesByService>,
    shared: Vec<SecurityRule>,
    /// The rules that the API's floating frontends should have.
    mirrored: Vec<SecurityRule>,
}

impl Nsg<'_> {
    fn old(&self, service_id: ServiceId) -> &[SecurityRule] {
        self.existing.get(&service_id).map_or(&[], Vec::as_slice)
    }

    /// A running operation shows its outcome before packets follow it.
    fn is_being_narrowed(&self, target: &DesiredService<'_>) -> bool {
        let (service_id, has_sources) = (target.service_id, !target.intent.sources.is_empty());
        self.in_effect.as_ref().is_some_and(|all| {
            let in_effect = all.get(&service_id).map_or(&[][..], Vec::as_slice);
            has_sources
                && narrowing::shuts_out_more(target.service, in_effect, self.old(service_id))
        })
    }

    /// The edits that are no Service's.
    fn upkeep(self) -> Vec<Edit<'static>> {
        let (topology, group) = (self.topology, self.group);
        let tags = extra_resource_groups::tag_edits(topology, group).into_iter();
        let mut edits = Vec::from_iter(tags.map(|(name, value)| Edit::Tag(name, value)));
        let is_on_a_path = || {
            self.desired.targets().next().is_some()
                && topology.security_groups().any(|it| it.id() == group.id())
        };
        if group.resource.has_failed()
            && (!self.existing.is_empty() || !self.mirrored.is_empty() || is_on_a_path())
        {
            edits.push(Edit::Resend);
        }
        if differ(&mirror::existing(topology, group), &self.mirrored) {
            edits.push(Edit::MirroredRules(self.mirrored));
        }
        edits
    }

    /// Where a pause keeps a harmful rule in place.
    fn kept_open(&self, service_id: ServiceId) -> Option<Finding> {
        self.stale.finding(service_id, self.harmful(service_id)?)
    }

    fn harmful(&self, service_id: ServiceId) -> Option<&SecurityRule> {
        (self.old(service_id).iter()).find(|rule| self.stale.is_harmful(service_id, rule))
    }

    /// For a Service that is left as it is, if a rule must go or a new node needs one all the same.
    fn rules_to_keep(&self, service_id: ServiceId) -> Option<Vec<SecurityRule>> {
        let (topology, old) = (self.topology, self.old(service_id));
        if self.stale.unpause_remedy(service_id).is_some() || topology.settings.api_only {
            return None;
        }
        let (mut new, service) = (old.to_vec(), topology.ownership.service(service_id));
        // An author's pause must not keep open a port that is no longer that author's.
        if !topology.settings.is_release() && !service.is_some_and(intent::is_paused) {
            // One that was never taken over is as the stock provider left it.
            if let Some(service) = service.filter(|it| it.has_finalizer(FINALIZER)) {
                new = narrowing::narrowed(service, new);
                new = narrowing::withdrawn(topology, service, new);
                new = narrowing::closed(topology, service, self.group, new);
            }
            new = joining_nodes::admitted(topology, self.desired, service_id, self.group, new);
        }
        (self.harmful(service_id).is_some() || new != old).then_some(new)
    }

    /// Whether the Service has a share in the stock provider's shared rules, and no need of it.
    fn leaves_shared_rules(&self, service_id: ServiceId, goal: &Goal<'_>) -> bool {
        let is_done_sharing = || match goal {
            Goal::Serve(target) => {
                target.final_owner == FinalOwner::Masterlb && target.has_arrived(self.topology)
            }
            goal => matches!(goal, Goal::Remove),
        };
        !self.shared.is_empty()
            && is_done_sharing()
            && shared_rules::without(self.topology, service_id, self.shared.clone()) != self.shared
    }
}

fn differ(old: &[SecurityRule], new: &[SecurityRule]) -> bool {
    old.len() != new.len() || new.iter().any(|rule| !old.contains(rule))
}
