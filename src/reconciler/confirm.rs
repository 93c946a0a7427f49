//! Plans a round, and reads again, past any cache or list, what its riskiest changes rest on.

use futures::future::try_join_all;

use super::{Reconciler, observe, unread_cluster};
use crate::azure::{Arm, ArmError};
use crate::model::arm::Resource;
use crate::model::{
    AzureState, Code, Failure, Finding, Listing, Mode, Object, Problem, ResourceId, Snapshot, Write,
};
use crate::network::Topology;
use crate::plan::{self, Plan};

impl Reconciler {
    /// A removal rests on something's absence, and a join on a node's presence, which only the API
    /// server itself can confirm. Like the agent spec, each also rests on the load balancers, and has
    /// none of their etags to protect it. If either read fails, the round goes on without those changes.
    pub(super) async fn plan_round(
        &mut self,
        snapshot: &mut Snapshot,
    ) -> Result<(Plan, Vec<Finding>), Problem> {
        let topology = Topology::new(snapshot)?;
        let plan = plan::plan(&topology);
        let is_agent_spec = |write: &Write| matches!(write, Write::AgentSpec { .. });
        if !plan.needs_confirmation && !plan.changes.iter().any(|it| is_agent_spec(&it.write)) {
            return Ok((plan, Vec::new()));
        }
        let ids = Vec::from_iter(topology.load_balancers().map(|lb| lb.id().clone()));
        let removes = plan.needs_confirmation;
        // Its bodies would otherwise be in memory beside the next plan's.
        drop((plan, topology));
        let outcome = self.confirm(snapshot, &ids, removes).await;
        let mut plan = plan::plan(&Topology::new(snapshot)?);
        let Err(problem) = outcome else {
            return Ok((plan, Vec::new()));
        };
        plan.changes.retain(|change| !is_agent_spec(&change.write));
        let error = problem.map(|problem| problem.error(Object::Cluster));
        Ok((plan, Vec::from_iter(error)))
    }

    /// If it fails, the snapshot is whole, but not confirmed.
    async fn confirm(
        &mut self,
        snapshot: &mut Snapshot,
        load_balancers: &[ResourceId],
        removes: bool,
    ) -> Result<(), Option<Problem>> {
        let reread = reread(&self.arm, load_balancers, &mut snapshot.azure).await;
        observe::read_azure(&self.arm, snapshot).await;
        reread.map_err(|error| Failure::from(error).problem(Code::IncompleteRead))?;
        // The cluster comes last, or what another writer has just made for a new Service would
        // pass for an orphan. It may lead to further lists, and is then read once more.
        while removes && !snapshot.cluster_is_confirmed {
            let live = self.cluster.read_live().await;
            let live = live.map_err(|error| unread_cluster(&error))?;
            // A Service that the stock controller has claimed since must first be looked into.
            if snapshot.settings.serves_as(Mode::Owner) && self.stock_controller.must_ask(&live) {
                return Err(None);
            }
            snapshot.cluster = live;
            let listed = snapshot.azure.listed.len();
            observe::read_azure(&self.arm, snapshot).await;
            snapshot.cluster_is_confirmed = snapshot.azure.listed.len() == listed;
        }
        Ok(())
    }
}

/// Replaces the listed load balancers with a GET of each. They go first, as two copies of a large one
/// would be the process's peak of memory. So after a failure their lists count as yet to be read.
async fn reread(arm: &Arm, ids: &[ResourceId], azure: &mut AzureState) -> Result<(), ArmError> {
    azure.load_balancers.retain(|id, _| !ids.contains(id));
    let fresh = try_join_all(ids.iter().map(|id| arm.get(id))).await;
    let fresh = fresh.inspect_err(|_| {
        let listings = Vec::from_iter(ids.iter().filter_map(Listing::of));
        azure.listed.retain(|it| !listings.contains(it));
    })?;
    for (id, json) in ids.iter().zip(fresh) {
        if let Some(json) = json {
            azure.insert(Resource::new(id.clone(), json));
        }
    }
    Ok(())
}
