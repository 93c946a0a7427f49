//! Everything that a plan is made from.

use std::collections::BTreeSet;
use std::time::Duration;

use super::arm::Provisioning;
use super::board::Board;
use super::{AzureState, ClusterState, Memory, Problem, ResourceId, Settings};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The time since the epoch.
    pub now: Duration,
    pub settings: Settings,
    pub cluster: ClusterState,
    /// Whether `cluster` was read from the API server after `azure`, rather than from a cache.
    pub cluster_is_confirmed: bool,
    /// The mode asked for is owner, and `settings` says companion because the stock controller runs.
    pub rival_is_running: bool,
    /// Read only where Floating IP is in play, and before `azure`.
    pub board: Option<Result<Board, Problem>>,
    pub azure: AzureState,
    /// Resources with a write of ours under way.
    pub in_flight: BTreeSet<ResourceId>,
    pub memory: Memory,
}

impl Snapshot {
    /// Whether an operation, ours or anyone's, is running on the resource.
    pub fn is_busy(&self, id: &ResourceId) -> bool {
        self.in_flight.contains(id) || self.azure.state_of(id) == Some(Provisioning::Running)
    }
}
