//! Plans a round, and reads again, past any cache or list, what its riskiest changes rest on.

use futures::future::try_join_all;

use super::{Reconciler, observe, unread_cluster};
use crate::model::arm::Resource;
use crate::model::{Code, Failure, Finding, Mode, Object, Problem, ResourceId, Snapshot, Write};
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

    /// Leaves the snapshot as it was if it fails.
    async fn confirm(
        &mut self,
        snapshot: &mut Snapshot,
        load_balancers: &[ResourceId],
        removes: bool,
    ) -> Result<(), Option<Problem>> {
        let fresh = try_join_all(load_balancers.iter().map(|id| self.arm.get(id))).await;
        let fresh = fresh.map_err(|error| Failure::from(error).problem(Code::IncompleteRead))?;
        let mut confirmed = snapshot.clone();
        for (id, json) in load_balancers.iter().zip(fresh) {
            let listed = snapshot.azure.resource(id).map(|it| &*it.json);
            match json {
                // A second copy of a large load balancer would be the process's peak of memory.
                Some(json) if listed == Some(&json) => {}
                Some(json) => confirmed.azure.insert(Resource::new(id.clone(), json)),
                None => _ = confirmed.azure.load_balancers.remove(id),
            }
        }
        observe::read_azure(&self.arm, &mut confirmed).await;
        // The cluster comes last, or what another writer has just made for a new Service would
        // pass for an orphan. It may lead to further lists, and is then read once more.
        while removes && !confirmed.cluster_is_confirmed {
            let live = self.cluster.read_live().await;
            confirmed.cluster = live.map_err(|error| unread_cluster(&error))?;
            // A Service that the stock controller has claimed since must first be looked into.
            if confirmed.settings.serves_as(Mode::Owner)
                && self.stock_controller.must_ask(&confirmed.cluster)
            {
                return Err(None);
            }
            let listed = confirmed.azure.listed.len();
            observe::read_azure(&self.arm, &mut confirmed).await;
            confirmed.cluster_is_confirmed = confirmed.azure.listed.len() == listed;
        }
        *snapshot = confirmed;
        Ok(())
    }
}
