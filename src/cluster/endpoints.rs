//! Where a Service's ready pods are: from EndpointSlices or, on servers that lack them, from Endpoints.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1 as k8s;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};

use super::convert::{Object, each, port_number};
use super::facts::{Endpoints, Key, Table, api_key};
use super::{ClusterError, KubeCluster};
use crate::model::cluster::ApiEndpoints;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

impl Object for EndpointSlice {
    type Fact = Endpoints;

    fn into_fact(self) -> Option<Endpoints> {
        let name = self.metadata.labels.as_ref()?.get(SERVICE_LABEL)?.clone();
        let service = Key { name, ..self.key() };
        let is_ready =
            |it: &Endpoint| it.conditions.as_ref().and_then(|it| it.ready) != Some(false);
        let ready = self
            .endpoints
            .into_iter()
            .filter(is_ready)
            .filter_map(|it| Some((it.addresses.into_iter().next()?, it.node_name)));
        fact(
            service,
            ready.collect(),
            each(self.ports).filter_map(|it| it.port),
        )
    }
}

impl Object for k8s::Endpoints {
    type Fact = Endpoints;

    fn into_fact(self) -> Option<Endpoints> {
        let (service, mut ready, mut ports) = (self.key(), Vec::new(), Vec::new());
        for subset in each(self.subsets) {
            ready.extend(each(subset.addresses).map(|it| (it.ip, it.node_name)));
            ports.extend(each(subset.ports).map(|it| it.port));
        }
        fact(service, ready, ports.into_iter())
    }
}

/// `ready` has each ready address with its node.
fn fact(
    service: Key,
    ready: Vec<(String, Option<String>)>,
    ports: impl Iterator<Item = i32>,
) -> Option<Endpoints> {
    let api = (service == api_key()).then(|| ApiEndpoints {
        addresses: ready
            .iter()
            .filter_map(|(address, _)| address.parse::<IpAddr>().ok())
            .collect(),
        ports: ports.filter_map(port_number).collect(),
    });
    let is_any_ready = !ready.is_empty();
    let nodes = BTreeSet::from_iter(ready.into_iter().filter_map(|(_, node)| node));
    (api.is_some() || is_any_ready).then(|| Endpoints {
        service,
        is_any_ready,
        nodes: nodes.into_iter().collect(),
        api: api.map(Box::new),
    })
}

/// Kubernetes has this version of EndpointSlices from 1.21 on. A role may allow only Endpoints.
pub(super) fn lacks_slices(error: &ClusterError) -> bool {
    matches!(
        error,
        ClusterError::NotFound { .. } | ClusterError::Forbidden { .. }
    )
}

impl KubeCluster {
    pub(super) async fn list_endpoints(&self) -> Result<Table<Endpoints>, ClusterError> {
        let listing = match self.list::<EndpointSlice>().await {
            Err(error) if lacks_slices(&error) => self.list::<k8s::Endpoints>().await,
            listing => listing,
        };
        Ok(listing?.table)
    }
}
