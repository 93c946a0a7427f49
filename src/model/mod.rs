//! Facts about Azure and the cluster, as plain types. Nothing here does input or output.

pub mod cluster;
pub mod resource_id;

pub use cluster::{ClusterState, Node, Service, ServiceChange, ServiceKey};
pub use resource_id::{ResourceGroup, ResourceId, ResourceKind};
