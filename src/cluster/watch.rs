//! Keeps Nodes, Services and their endpoints in watches, so that a pass costs the API server nothing.
//!
//! kube's `watcher` would not do: it tells neither when a watch is running nor which version a
//! list has, and puts no deadline on a list.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{FutureExt, TryStreamExt};
use k8s_openapi::api::core::v1 as k8s;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::WatchEvent;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::cache::{Cache, News, Watched};
use super::convert::Object;
use super::endpoints::lacks_slices;
use super::error::one_line;
use super::facts::parse_version;
use super::{Cluster, ClusterError, Extent, KubeCluster, quotas};
use crate::cluster::facts::Key;
use crate::model::Settings;
use crate::model::admission::AdmissionFacts;
use crate::model::agent_config_maps::{AgentConfigMaps, AgentSpec};
use crate::model::cluster::{ClusterState, ObjectEvent, Quotas, Service, ServiceChange};
use crate::model::condition::Conditions;
use crate::model::survey::Survey;

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const QUOTAS_LAST: Duration = Duration::from_secs(30);
/// A watch that lasted this long was sound, so its failure starts the back-off afresh.
const SOUND_AFTER: Duration = Duration::from_secs(120);

/// A real cluster, read from watches. While any of them is down, reads go to the server instead.
pub struct WatchedCluster {
    shared: Arc<Shared>,
    uid: OnceCell<String>,
    quotas: tokio::sync::Mutex<Option<(Instant, Quotas)>>,
    /// Dropping this stops them.
    _watches: JoinSet<()>,
}

struct Shared {
    cluster: KubeCluster,
    cache: Mutex<Cache>,
    changed: Notify,
    /// The kinds whose first attempt at a watch has come up or failed.
    tried: watch::Sender<BTreeSet<&'static str>>,
}

impl WatchedCluster {
    pub(super) fn start(cluster: KubeCluster) -> Self {
        let shared = Arc::new(Shared {
            cluster,
            cache: Mutex::default(),
            changed: Notify::new(),
            tried: watch::Sender::default(),
        });
        let mut watches = JoinSet::new();
        watches.spawn(shared.clone().keep_watching::<k8s::Node, k8s::Node>());
        watches.spawn(shared.clone().keep_watching::<k8s::Service, k8s::Service>());
        watches.spawn(
            shared
                .clone()
                .keep_watching::<EndpointSlice, k8s::Endpoints>(),
        );
        Self {
            shared,
            uid: OnceCell::new(),
            quotas: Default::default(),
            _watches: watches,
        }
    }

    /// They change seldom, and few clusters need them, so they get no watch.
    async fn recent_quotas(&self) -> Quotas {
        let mut known = self.quotas.lock().await;
        match known
            .as_ref()
            .filter(|(read, _)| read.elapsed() < QUOTAS_LAST)
        {
            Some((_, quotas)) => quotas.clone(),
            None => {
                let quotas = self.shared.cluster.quotas().await;
                *known = Some((Instant::now(), quotas.clone()));
                quotas
            }
        }
    }

    /// Whether every watch is running, so that reads come from them.
    pub fn is_watching(&self) -> bool {
        self.shared.with_cache(|cache| cache.facts().is_some())
    }
}

#[async_trait]
impl Cluster for WatchedCluster {
    async fn read(&self) -> Result<ClusterState, ClusterError> {
        let shared = &self.shared;
        let uid = self.uid.get_or_try_init(|| shared.get_ready()).await?;
        match shared.with_cache(|cache| Some(cache.facts()?.state(uid.clone()))) {
            Some(state) if quotas::are_needed(&state) => Ok(ClusterState {
                quotas: self.recent_quotas().await,
                ..state
            }),
            Some(state) => Ok(state),
            None => self.read_live().await,
        }
    }

    async fn read_live(&self) -> Result<ClusterState, ClusterError> {
        self.shared.cluster.read_live().await
    }

    async fn is_reachable(&self) -> bool {
        self.shared.cluster.is_reachable().await
    }

    async fn apply(&self, change: &ServiceChange) -> Result<(), ClusterError> {
        let request = self.shared.cluster.patch(change);
        self.shared
            .write(&change.key, &change.resource_version, request)
            .await
    }

    async fn set_conditions(
        &self,
        service: &Service,
        conditions: &Conditions,
    ) -> Result<(), ClusterError> {
        let request = self.shared.cluster.patch_conditions(service, conditions);
        self.shared
            .write(&service.key, &service.resource_version, request)
            .await
    }

    async fn record(&self, event: &ObjectEvent) -> Result<(), ClusterError> {
        self.shared.cluster.record(event).await
    }

    async fn stock_controller_answers(&self, patience: Duration) -> Result<bool, ClusterError> {
        self.shared.cluster.try_canary(patience).await
    }

    async fn read_agent_config_maps(&self) -> Result<AgentConfigMaps, ClusterError> {
        self.shared.cluster.agent_config_maps().await
    }

    async fn write_agent_spec(
        &self,
        agent_spec: &AgentSpec,
        version: Option<&str>,
    ) -> Result<(), ClusterError> {
        self.shared.cluster.post_orders(agent_spec, version).await
    }

    async fn survey(&self, extent: &Extent) -> Survey {
        self.shared.cluster.read_survey(extent).await
    }

    async fn publish(
        &self,
        settings: &Settings,
        facts: &AdmissionFacts,
    ) -> Result<(), ClusterError> {
        self.shared.cluster.post_settings(settings, facts).await
    }

    async fn changed(&self) {
        self.shared.changed.notified().await;
    }
}

impl Shared {
    /// Gives the cluster's UID. The first read waits for the watches, or it would list everything a
    /// second time; and as it sees what they have found, that calls for no further pass.
    async fn get_ready(&self) -> Result<String, ClusterError> {
        let uid = self.cluster.uid().await?;
        let mut tried = self.tried.subscribe();
        _ = tried.wait_for(|kinds| kinds.len() == Cache::KINDS).await;
        self.changed.notified().now_or_never();
        Ok(uid)
    }

    /// Sends a write to a Service, and puts the answer into the cache.
    async fn write(
        &self,
        key: &Key,
        version_read: &str,
        request: impl Future<Output = Result<k8s::Service, ClusterError>>,
    ) -> Result<(), ClusterError> {
        self.with_cache(|cache| cache.begin_write(key));
        let mut write = Write {
            shared: self,
            key,
            version_read,
            answer: None,
        };
        let service = request.await?;
        write.answer = Some(News {
            version: service.version(),
            fact: service.into_fact(),
        });
        Ok(())
    }

    fn set_current<K: Watched>(&self, current: bool) {
        self.with_cache(|cache| cache.set_current::<K>(current));
        (self.tried).send_if_modified(|kinds| kinds.insert(K::TABLE));
    }

    fn with_cache<T>(&self, work: impl FnOnce(&mut Cache) -> T) -> T {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let result = work(&mut cache);
        if cache.take_changed() {
            self.changed.notify_one();
        }
        result
    }

    /// `Older` is watched where `K` cannot be.
    async fn keep_watching<K: Watched, Older: Watched>(self: Arc<Self>) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(MIN_PAUSE)
            .with_max_delay(MAX_PAUSE)
            .with_jitter()
            .without_max_times();
        let mut pauses = backoff.build();
        loop {
            let started = Instant::now();
            let outcome = match self.list_and_watch::<K>().await {
                Err(error) if lacks_slices(&error) && K::kind(&()) != Older::kind(&()) => {
                    self.list_and_watch::<Older>().await
                }
                outcome => outcome,
            };
            if let Err(error) = outcome {
                tracing::warn!("{error}; trying again");
            }
            self.set_current::<K>(false);
            if started.elapsed() > SOUND_AFTER {
                pauses = backoff.build();
            }
            sleep(pauses.next().unwrap_or(MAX_PAUSE)).await;
        }
    }

    /// Returns `Ok` when the server has forgotten the version we are at, which is routine.
    async fn list_and_watch<K: Watched>(&self) -> Result<(), ClusterError> {
        self.with_cache(K::start_over);
        let listing = self.cluster.list::<K>().await?;
        let mut version = listing.resource_version;
        self.with_cache(|cache| cache.replace::<K>(parse_version(&version), listing.table));
        loop {
            let opened = Instant::now();
            match self.follow::<K>(version).await? {
                Some(reached) => version = reached,
                None => return Ok(()),
            }
            // Spares a server, or a proxy, that closes every watch at once.
            sleep_until(opened + MIN_PAUSE).await;
        }
    }

    /// Follows one watch request to its end. Returns the version to go on from, if there is one.
    async fn follow<K: Watched>(&self, mut at: String) -> Result<Option<String>, ClusterError> {
        let mut events = pin!(self.cluster.events_since::<K>(&at).await?);
        self.set_current::<K>(true);
        while let Some(event) = events.try_next().await? {
            at = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.hear(object, K::into_fact)
                }
                WatchEvent::Deleted(object) => self.hear(object, |_| None),
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(status) if status.code == 410 => return Ok(None),
                WatchEvent::Error(status) => {
                    return Err(ClusterError::Failed {
                        action: format!("watch {}", K::plural(&())),
                        cause: one_line(&status.message),
                    });
                }
            };
        }
        Ok(Some(at))
    }

    /// Returns the object's `resourceVersion`.
    fn hear<K: Watched>(&self, object: K, convert: fn(K) -> Option<K::Fact>) -> String {
        let (key, version) = (object.key(), object.version());
        let fact = convert(object);
        self.with_cache(|cache| K::hear(cache, key, News { version, fact }));
        version.to_string()
    }
}

/// Tells the cache when a write ends, even if its future is dropped half-way.
struct Write<'a> {
    shared: &'a Shared,
    key: &'a Key,
    version_read: &'a str,
    answer: Option<News<Service>>,
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let answer = self.answer.take();
        (self.shared).with_cache(|cache| cache.end_write(self.key, self.version_read, answer));
    }
}
