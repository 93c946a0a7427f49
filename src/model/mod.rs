//! Facts about Azure and the cluster, as plain types. Nothing here does input or output.

pub mod arm;
pub mod azure;
pub mod change;
pub mod cluster;
pub mod egress;
pub mod finding;
pub mod flow;
pub mod intent;
pub mod join_record;
pub mod machine;
pub mod memory;
pub mod names;
pub mod ownership;
pub mod path;
pub mod predict;
pub mod resource_id;
pub mod scope;
pub mod settings;
pub mod snapshot;
pub mod topology;

pub use azure::{AzureState, Listing};
pub use change::{AzureWrite, Change, Write};
pub use cluster::{ClusterState, Node, Service, ServiceChange, ServiceKey};
pub use finding::{Code, Finding, Object, Problem, Severity};
pub use intent::Intent;
pub use machine::{Machine, Stray};
pub use memory::{Failure, FailureKind, Memory};
pub use names::Prefix;
pub use ownership::{Entries, Owner, Ownership};
pub use path::Path;
pub use resource_id::{ResourceGroup, ResourceId, ResourceKind};
pub use scope::Home;
pub use settings::{Mode, OnPortConflict, Settings};
pub use snapshot::Snapshot;
pub use topology::Topology;
