//! One write for a load balancer: a creation, an update, or the load balancer's deletion.

mod last_frontend;
mod outbound;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::arm::{Entry, Exposure, Frontend, LoadBalancer, Pool, Rule, set_tag};
use crate::model::names::CLUSTER_UID_TAG;
use crate::model::{AzureWrite, Change, ResourceId, ServiceId};
use crate::network::{Entries, Topology};
use crate::plan::desired::{DesiredState, FinalOwner, Goal, PoolPlan};
use crate::plan::draft::Draft;
use crate::plan::failed::fallback_entries;
use crate::plan::step::{self, Edit, Step};

pub fn render(desired: &DesiredState<'_>, id: &ResourceId, chosen: &[&Step<'_>]) -> Option<Change> {
    let renderer = Renderer {
        topology: desired.topology,
        desired,
        pool_plan: desired.pool_plans.get(id)?,
        chosen,
    };
    renderer.render(&step::services(chosen))
}

struct Renderer<'a> {
    topology: &'a Topology<'a>,
    desired: &'a DesiredState<'a>,
    pool_plan: &'a PoolPlan<'a>,
    chosen: &'a [&'a Step<'a>],
}

impl Renderer<'_> {
    /// The write that makes the chosen edits, and whatever the load balancer itself needs.
    fn render(&self, batch: &BTreeSet<ServiceId>) -> Option<Change> {
        let pool_plan = self.pool_plan;
        let blank = || match pool_plan.existing {
            Some(lb) if self.chosen.is_empty() && self.needs_nothing(lb) => None,
            Some(lb) => Some(Draft::new(lb.resource.body())),
            None if batch.is_empty() => None,
            None => self.new_load_balancer(),
        };
        let (mut draft, mut edits) = (blank()?, self.entries());
        let frontends_left = self.edit_services(&mut draft, &edits) + self.add_outbound(&mut draft);
        if let Some(lb) = pool_plan
            .existing
            .filter(|lb| frontends_left == 0 && self.must_stay(lb))
            && let Some(last) = self.last_frontend_of(lb)
        {
            edits.insert(self.topology.ownership.last_frontend_holder(), last);
            draft = blank()?;
            self.edit_services(&mut draft, &edits);
        }
        self.remove_outbound(&mut draft, frontends_left);
        self.spread_new_frontends(&mut draft);
        let edited = LoadBalancer::drafted(&pool_plan.lb_id, &draft.body);
        self.edit_what_they_share(&mut draft, &edited);
        self.edit_drain_records(&mut draft);
        match pool_plan.existing {
            Some(lb) => self.finish(draft, lb, &edited, batch.clone()),
            None => Some(draft.into_change(
                |body| AzureWrite::Create {
                    id: pool_plan.lb_id.clone(),
                    body,
                },
                batch.clone(),
            )),
        }
    }

    /// Most rounds end here, so the edits are tried on a blank rather than on a copy of the body.
    fn needs_nothing(&self, lb: &LoadBalancer) -> bool {
        let mut blank = Draft::new(Value::Null);
        self.edit_what_they_share(&mut blank, lb);
        !lb.resource.has_failed() && self.finish(blank, lb, lb, BTreeSet::new()).is_none()
    }

    fn new_load_balancer(&self) -> Option<Draft> {
        let mut body = json!({
            "location": self.pool_plan.location?,
            "sku": { "name": self.pool_plan.sku.to_string() },
            "tags": self.topology.settings.stock.tags,
        });
        set_tag(
            &mut body,
            CLUSTER_UID_TAG,
            Some(&self.topology.snapshot.cluster.uid),
        );
        Some(Draft::new(body))
    }

    /// A Service with no chosen entries is left alone, unless it may be why the last write failed.
    fn entries(&self) -> BTreeMap<ServiceId, Entries> {
        let id = &self.pool_plan.lb_id;
        let here = (self.desired.targets()).filter(|it| it.pool_plan.lb_id == *id);
        let fallback =
            |service_id| Some((service_id, fallback_entries(self.topology, id, service_id)?));
        let mut all = BTreeMap::from_iter(here.filter_map(|it| fallback(it.service_id)));
        for step in self.chosen {
            if let (Some(service_id), [Edit::Entries(new)]) = (step.service(), &step.edits[..]) {
                all.insert(service_id, new.clone());
            }
        }
        all
    }

    fn edit_drain_records(&self, draft: &mut Draft) {
        for edit in step::edits(self.chosen) {
            match edit {
                Edit::RemoveDrainRecords(spent) => draft.replace(spent, &[], "draining"),
                Edit::AddDrainRecords(missing) => draft.replace(&[], missing, "draining"),
                _ => {}
            }
        }
    }

    /// Returns how many frontends are left.
    fn edit_services(&self, draft: &mut Draft, edits: &BTreeMap<ServiceId, Entries>) -> usize {
        let nothing = Entries::default();
        let mut frontends = (self.pool_plan.existing).map_or(Vec::new(), |lb| lb.frontends.clone());
        for (service_id, new) in edits {
            let old = self
                .topology
                .entries_on(&self.pool_plan.lb_id, *service_id)
                .unwrap_or(&nothing);
            let service = self.topology.ownership.label(*service_id);
            // A frontend that Services share comes with the first of them, and goes with the last.
            let is_affected = |frontend: &Frontend| {
                let is_among = |all: &[Frontend]| all.iter().any(|it| it.id == frontend.id);
                is_among(&new.frontends)
                    || (is_among(&old.frontends) && !self.stays(frontend, edits))
            };
            let replaced: Vec<Frontend> = frontends.extract_if(.., |it| is_affected(it)).collect();
            draft.replace(&replaced, &new.frontends, &service);
            frontends.extend(new.frontends.iter().cloned());
            draft.replace(&old.rules, &new.rules, &service);
            draft.replace(&old.probes, &new.probes, &service);
        }
        frontends.len()
    }

    /// A public frontend has its address's zones. A private one gets its own, once and for all.
    fn spread_new_frontends(&self, draft: &mut Draft) {
        let is_internal = self.pool_plan.exposure == Exposure::Internal;
        let Some(zones) = self
            .topology
            .zones(self.pool_plan.sku)
            .filter(|_| is_internal)
        else {
            return;
        };
        let old = self.pool_plan.existing.map_or(&[][..], |lb| &lb.frontends);
        let is_new = |name: &str| !old.iter().any(|it| it.id.name().eq_ignore_ascii_case(name));
        let frontends = draft
            .body
            .pointer_mut(&format!("/properties/{}", Frontend::ARRAY));
        for frontend in frontends
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            if frontend["name"].as_str().is_some_and(is_new) {
                frontend["zones"] = json!(zones);
            }
        }
    }

    /// Whether some Service has the frontend after these edits.
    fn stays(&self, frontend: &Frontend, edits: &BTreeMap<ServiceId, Entries>) -> bool {
        let (topology, id) = (self.topology, &frontend.id);
        // No record names a frontend for its namesake, whose rules somebody may have removed.
        let still_has_it = |namesake: &ServiceId| {
            let service = topology.ownership.service(*namesake);
            let shown = service.zip(topology.azure.address_of(frontend));
            shown.is_some_and(|(service, address)| service.ingress.contains(&address))
                && matches!(
                    self.desired.by_service.get(namesake),
                    Some(Goal::Keep | Goal::Remove)
                )
        };
        let mut wanted = edits.values().flat_map(|new| &new.frontends);
        wanted.any(|kept| kept.id == *id)
            || (topology.services_on(id).into_iter())
                .chain(topology.record_holders(id))
                .chain(id.service_id().filter(still_has_it))
                .any(|user| !edits.contains_key(&user))
    }

    /// Whether some Service is on the load balancer, or on its way to it.
    fn is_awaited(&self) -> bool {
        let (desired, id) = (self.desired, &self.pool_plan.lb_id);
        let mut for_stock = desired
            .targets()
            .filter(|it| it.final_owner != FinalOwner::Masterlb);
        desired
            .pool_plans_on(id)
            .any(|pool_plan| !desired.has_no_services(pool_plan))
            || for_stock.any(|target| target.pool_plan.lb_id == *id)
    }

    /// Whether a load balancer that is left with no frontend can be neither deleted nor left
    /// unwritten until the next one comes.
    fn must_stay(&self, lb: &LoadBalancer) -> bool {
        !self.topology.is_disposable(lb) || (self.is_awaited() && lb.resource.has_failed())
    }

    /// The filler rules and the pools, which follow from the Services' rules.
    fn edit_what_they_share(&self, draft: &mut Draft, edited: &LoadBalancer) {
        const PURPOSE: &str = "shared by this cluster's Services";
        let (topology, pool_plan) = (self.topology, self.pool_plan);
        let is_filler = |rule: &Rule| topology.ownership.is_filler_rule(rule.id.name());
        let (fillers, others): (Vec<Rule>, Vec<Rule>) =
            edited.rules.iter().cloned().partition(is_filler);
        let kept = Vec::from_iter(
            fillers
                .iter()
                .filter(|it| self.keeps_filler(edited, it))
                .cloned(),
        );
        draft.replace(&fillers, &kept, "SNAT that no node relies on any more");

        let in_rules = others.iter().chain(&kept).flat_map(|rule| &rule.pools);
        let added = step::edits(self.chosen).filter_map(|edit| match edit {
            Edit::AddPool(id) => Some(id),
            _ => None,
        });
        let needed: BTreeSet<&ResourceId> = in_rules.chain(added).collect();
        for id in needed.iter().filter(|id| edited.pool(id).is_none()) {
            draft.replace(&[], &[Pool::empty((*id).clone())], PURPOSE);
        }
        for pool_plan in self.desired.pool_plans_on(&pool_plan.lb_id) {
            let is_idle = self.desired.has_no_services(pool_plan)
                && !needed.contains(&pool_plan.pool)
                && !edited.translates_through(&pool_plan.pool);
            if let Some(pool) = edited
                .pool(&pool_plan.pool)
                .filter(|pool| is_idle && !topology.azure.is_held(pool))
            {
                draft.replace(std::slice::from_ref(pool), &[], PURPOSE);
            }
        }
    }

    fn finish(
        &self,
        mut draft: Draft,
        lb: &LoadBalancer,
        edited: &LoadBalancer,
        batch: BTreeSet<ServiceId>,
    ) -> Option<Change> {
        let (topology, pool_plan, before) = (self.topology, self.pool_plan, lb.resource.clone());
        let pool_plans = || self.desired.pool_plans_on(&pool_plan.lb_id);
        let has_no_services = pool_plans().all(|pool_plan| self.desired.has_no_services(pool_plan));
        if edited.frontends.is_empty() {
            let awaits_outbound =
                lb.frontends.is_empty() && self.desired.outbound.rules.contains_key(lb.id());
            let is_awaited = self.is_awaited() || awaits_outbound;
            // The last frontend goes together with the coming of the next.
            if is_awaited && !lb.frontends.is_empty() {
                return None;
            }
            if !is_awaited && topology.is_disposable(lb) {
                draft
                    .details
                    .push("- the load balancer, which has nothing left on it".to_owned());
                return Some(draft.into_change(|_| AzureWrite::Delete { before }, batch));
            }
        }
        // While a Service that is not given back has anything here, the tag lets a later pass finish.
        let is_gone_or_given = |(service_id, goal): (&ServiceId, &Goal<'_>)| {
            goal.target_on(&pool_plan.lb_id).is_some()
                || topology.entries_on(&pool_plan.lb_id, *service_id).is_none()
        };
        let is_left = has_no_services
            && !edited
                .frontends
                .iter()
                .any(|it| topology.ownership.is_outbound(&it.id))
            && self.desired.by_service.iter().all(is_gone_or_given)
            && pool_plans().all(|PoolPlan { pool, .. }| {
                topology.azure.nics_in(pool).next().is_none()
                    && edited.rules_on(pool).next().is_none()
            });
        if is_left && topology.settings.is_release() && topology.ownership.made(&before) {
            set_tag(&mut draft.body, CLUSTER_UID_TAG, None);
            draft.details.push(format!("- tag {CLUSTER_UID_TAG}"));
        } else if topology.has_previous_mark(&before) {
            let uid = &topology.snapshot.cluster.uid;
            set_tag(&mut draft.body, CLUSTER_UID_TAG, Some(uid));
            draft.details.push(format!("~ tag {CLUSTER_UID_TAG}={uid}"));
        }
        if before.has_failed() {
            draft.resend_after_failure();
        }
        let has_edits = !draft.details.is_empty();
        has_edits.then(|| draft.into_change(|body| AzureWrite::Update { before, body }, batch))
    }
}
