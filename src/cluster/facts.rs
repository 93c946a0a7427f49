//! The converted objects of a cluster, kind by kind, and how they join into a `ClusterState`.

use std::collections::BTreeMap;

use crate::model::cluster::{ApiEndpoints, ClusterState, Node, ReadyEndpoints, Service};

/// Names an object of any kind; a Node's namespace is empty.
pub type Key = crate::model::ServiceKey;

pub type Table<Fact> = BTreeMap<Key, Fact>;

/// A `resourceVersion`. It is etcd's revision, so within one kind a greater one is newer.
pub type Version = u64;

pub fn parse_version(resource_version: &str) -> Version {
    resource_version.parse().unwrap_or_default()
}

/// Where the API servers publish their own addresses.
pub fn api_key() -> Key {
    Key {
        namespace: "default".into(),
        name: "kubernetes".into(),
    }
}

/// Of one object. A Service can have many EndpointSlices. Every Service of the cluster has these,
/// so they are kept small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoints {
    pub service: Key,
    pub is_any_ready: bool,
    /// Of the ready pods; sorted, each once.
    pub nodes: Box<[String]>,
    /// Only for `default/kubernetes`.
    pub api: Option<Box<ApiEndpoints>>,
}

#[derive(Debug, Default)]
pub struct Facts {
    pub nodes: Table<Node>,
    /// Without their endpoints, which change apart from them.
    pub services: Table<Service>,
    pub endpoints: Table<Endpoints>,
}

impl Facts {
    pub fn state(&self, uid: String) -> ClusterState {
        let (mut ready, mut api) = (
            BTreeMap::<&Key, ReadyEndpoints>::new(),
            ApiEndpoints::default(),
        );
        for part in self.endpoints.values() {
            if let Some(its) = &part.api {
                api.addresses.extend(&its.addresses);
                api.ports.extend(&its.ports);
            }
            if self.services.contains_key(&part.service) {
                let all = ready.entry(&part.service).or_default();
                all.any |= part.is_any_ready;
                all.nodes.extend(part.nodes.iter().cloned());
            }
        }
        let with_endpoints = |service: &Service| Service {
            endpoints: ready.get(&service.key).cloned().unwrap_or_default(),
            ..service.clone()
        };
        let (services, former_services) = self
            .services
            .values()
            .map(with_endpoints)
            .partition(Service::is_of_interest);
        ClusterState {
            uid,
            nodes: self.nodes.values().cloned().collect(),
            services,
            former_services,
            api,
            quotas: Default::default(),
        }
    }
}
