//! Keeps an eye on the API's pool, through ARM alone, where the stock provider might empty it.
//! It runs beside the passes, which would be stuck waiting for the very API that is down.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::sleep;

use super::observe::read_listings;
use super::{Progress, apply};
use crate::audit::report::ChangeReport;
use crate::azure::Arm;
use crate::model::arm::{LoadBalancer, Resource};
use crate::model::{AzureState, Change, Code, Listing, ResourceId};
use crate::plan::api_pool::{ApiPools, is_emptied, refill};

pub struct ApiWatch {
    pub(super) arm: Arm,
    pub(super) progress: Arc<dyn Progress>,
    pub(super) pools: watch::Receiver<ApiPools>,
    /// The pools emptied since the last pass, which reports them.
    pub(super) emptied: watch::Sender<BTreeSet<ResourceId>>,
    pub(super) period: Duration,
}

impl ApiWatch {
    /// Makes no call at all on a cluster whose API has a pool of its own.
    pub async fn run(self) -> Infallible {
        loop {
            sleep(self.period).await;
            let ApiPools(pools) = self.pools.borrow().clone();
            for (pool, nics) in &pools {
                self.check(pool, nics).await;
            }
        }
    }

    async fn check(&self, pool: &ResourceId, nics: &BTreeSet<ResourceId>) {
        let id = pool.top_level();
        let Ok(Some(json)) = self.arm.get(&id).await else {
            return;
        };
        if !is_emptied(&LoadBalancer::from(Resource::new(id, json)), pool, nics) {
            return;
        }
        tracing::error!(code = %Code::StockProviderConflict, %pool, "the API's pool has been emptied; putting the masters back");
        self.emptied
            .send_modify(|emptied| _ = emptied.insert(pool.clone()));
        let mut azure = AzureState::default();
        read_listings(
            &self.arm,
            nics.iter().filter_map(Listing::of).collect(),
            &mut azure,
        )
        .await;
        join_all(
            refill(&azure, pool, nics)
                .iter()
                .map(|change| self.send(change)),
        )
        .await;
    }

    async fn send(&self, change: &Change) {
        if let Some(write) = change.azure() {
            let report = ChangeReport::from(change);
            self.progress.started(&report);
            self.progress
                .ended(&report, apply::send(&self.arm, write).await.err().as_ref());
        }
    }
}
