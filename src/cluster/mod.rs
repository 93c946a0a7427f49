//! Kubernetes reads and writes, behind one trait, so that a pass runs alike on a cluster that is
//! listed, one that is watched, and one that is held in memory.

mod agent_config_maps;
mod cache;
mod canary;
pub mod class_change;
mod client;
mod cloud_secret;
mod conditions;
mod config_maps;
mod connect;
mod convert;
mod endpoints;
mod error;
mod facts;
mod kubeconfig;
mod lease;
pub mod manifests;
#[cfg(feature = "mock")]
mod memory;
pub mod names;
mod nodes;
mod opt_outs;
mod presence;
mod probe_api_server;
mod published;
mod quotas;
mod survey;
mod watch;
mod webhook_configuration;
mod workloads;

use std::time::Duration;

use async_trait::async_trait;

use crate::model::admission::AdmissionFacts;
use crate::model::agent_config_maps::{AgentConfigMaps, AgentSpec};
use crate::model::cluster::{ClusterState, ObjectEvent, ServiceChange};
use crate::model::condition::Conditions;
use crate::model::survey::Survey;
use crate::model::{Service, Settings};
pub use client::KubeCluster;
pub use connect::connect;
pub use error::ClusterError;
pub use lease::{KubeLease, Lease, LeaseStore};
#[cfg(feature = "mock")]
pub use memory::MemoryCluster;
pub use presence::DEFAULT_LEASE;
pub use survey::Extent;
pub use watch::WatchedCluster;

/// Each takes a connection to the API server, and so memory.
pub const WRITES_AT_ONCE: usize = 8;

#[async_trait]
pub trait Cluster: Send + Sync {
    /// May lag behind the API server, but always shows this instance's own writes.
    async fn read(&self) -> Result<ClusterState, ClusterError>;

    /// Never comes from a cache, ours or the API server's, and is whole or an error.
    async fn read_live(&self) -> Result<ClusterState, ClusterError>;

    /// Whether the API server answers one small request, however large the cluster is.
    async fn is_reachable(&self) -> bool;

    /// Fails with a [conflict](ClusterError::is_conflict) if the Service changed since it was read.
    async fn apply(&self, change: &ServiceChange) -> Result<(), ClusterError>;

    /// Replaces masterlb's conditions in the Service's status.
    async fn set_conditions(
        &self,
        service: &Service,
        conditions: &Conditions,
    ) -> Result<(), ClusterError>;

    /// Adds an Event to those that `kubectl describe` shows.
    async fn record(&self, event: &ObjectEvent) -> Result<(), ClusterError>;

    /// Whether the stock service controller acts, within `patience`, on a Service made for that.
    async fn stock_controller_answers(&self, patience: Duration) -> Result<bool, ClusterError>;

    /// Never comes from a cache. Absent ConfigMaps are empty, and a malformed report is left out.
    async fn read_agent_config_maps(&self) -> Result<AgentConfigMaps, ClusterError>;

    /// Creates the agent spec, or replaces that at `version`, and makes room for reports. Fails with
    /// a [conflict](ClusterError::is_conflict) if it changed since it was read.
    async fn write_agent_spec(
        &self,
        agent_spec: &AgentSpec,
        version: Option<&str>,
    ) -> Result<(), ClusterError>;

    /// Never fails: what cannot be read is noted in the result.
    async fn survey(&self, extent: &Extent) -> Survey;

    /// Shows the settings to audits and the facts to the webhook, unless they are shown already.
    async fn publish(
        &self,
        settings: &Settings,
        facts: &AdmissionFacts,
    ) -> Result<(), ClusterError>;

    /// Resolves once someone else has changed what a pass depends on, since it last resolved.
    /// Dropping the future loses no change. Without watches it never resolves.
    async fn changed(&self);
}
