//! Writes, as data: planned, then guarded, then predicted or sent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::arm::Resource;
use super::{Prefix, ResourceId, ServiceChange};

#[derive(Clone, Debug)]
pub struct Change {
    pub write: Write,
    /// What it does, a line for each entry: `+ added`, `~ changed`, `- removed`.
    pub details: Vec<String>,
    /// The Services that it is made for.
    pub services: BTreeSet<Prefix>,
}

#[derive(Clone, Debug)]
pub enum Write {
    Azure(AzureWrite),
    Service(ServiceChange),
}

/// An update or a deletion holds the resource as it was read, whose etag it is conditional on.
#[derive(Clone, Debug)]
pub enum AzureWrite {
    Create { id: ResourceId, body: Value },
    Update { before: Resource, body: Value },
    Delete { before: Resource },
}

impl AzureWrite {
    pub fn id(&self) -> &ResourceId {
        match self {
            Self::Create { id, .. } => id,
            Self::Update { before, .. } | Self::Delete { before } => &before.id,
        }
    }

    pub fn before(&self) -> Option<&Resource> {
        match self {
            Self::Create { .. } => None,
            Self::Update { before, .. } | Self::Delete { before } => Some(before),
        }
    }

    pub fn body(&self) -> Option<&Value> {
        match self {
            Self::Create { body, .. } | Self::Update { body, .. } => Some(body),
            Self::Delete { .. } => None,
        }
    }
}

impl Change {
    pub fn azure(&self) -> Option<&AzureWrite> {
        match &self.write {
            Write::Azure(write) => Some(write),
            Write::Service(_) => None,
        }
    }
}
