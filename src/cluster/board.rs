//! The two ConfigMaps of the [board](crate::model::board), from the controller's side and from
//! an agent's.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::config_maps::parse_key;
use super::{ClusterError, KubeCluster};
use crate::model::board::{AgentReport, Board, ORDERS, ORDERS_KEY, Orders, REPORTS};

impl KubeCluster {
    /// Needs only `get` on the orders. Absent orders are empty.
    pub async fn read_orders(&self) -> Result<Orders, ClusterError> {
        parse_orders(self.config_map(ORDERS).await?.as_ref())
    }

    /// Needs only `patch` on the reports, and leaves those of other Nodes as they are.
    pub async fn send_report(&self, node: &str, report: &AgentReport) -> Result<(), ClusterError> {
        self.patch_config_map(REPORTS, node, json!(report).to_string())
            .await
    }

    pub(super) async fn board(&self) -> Result<Board, ClusterError> {
        let (orders, reports) =
            tokio::try_join!(self.config_map(ORDERS), self.config_map(REPORTS))?;
        Ok(Board {
            orders: parse_orders(orders.as_ref())?,
            version: orders.and_then(|orders| orders.metadata.resource_version),
            has_reports: reports.is_some(),
            reports: reports.map(parse_reports).unwrap_or_default(),
        })
    }

    pub(super) async fn post_orders(
        &self,
        orders: &Orders,
        version: Option<&str>,
    ) -> Result<(), ClusterError> {
        // First, so that no agent gets orders that it has nowhere to answer.
        if self.config_map(REPORTS).await?.is_none() {
            self.put_config_map(REPORTS, None, BTreeMap::new()).await?;
        }
        let data = [(ORDERS_KEY.into(), json!(orders).to_string())];
        match self.put_config_map(ORDERS, version, data.into()).await? {
            true => Ok(()),
            false => Err(ClusterError::OrdersChanged),
        }
    }
}

fn parse_orders(map: Option<&ConfigMap>) -> Result<Orders, ClusterError> {
    parse_key(map, ORDERS_KEY, "masterlb").map(Option::unwrap_or_default)
}

fn parse_reports(map: ConfigMap) -> BTreeMap<String, AgentReport> {
    let parse = |(node, text): (String, String)| Some((node, serde_json::from_str(&text).ok()?));
    map.data.into_iter().flatten().filter_map(parse).collect()
}
