//! A cluster held in memory, for the demo and for tests that need no API server.

mod store;
mod workloads;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Notify;

use self::store::{Kind, Store};
use self::workloads::Workloads;
use super::facts::{Key, api_key};
use super::{Cluster, ClusterError, Extent};
use crate::model::admission::AdmissionFacts;
use crate::model::agent_config_maps::{AgentConfigMaps, AgentReport, AgentSpec};
use crate::model::cluster::{ClusterState, ObjectEvent, ServiceChange};
use crate::model::condition::Conditions;
use crate::model::survey::Survey;
use crate::model::{Service, Settings};

type WriteHook = Arc<dyn Fn(&MemoryCluster, &ServiceChange) + Send + Sync>;

/// Clones share one cluster. The inherent methods act as someone else would with kubectl: they
/// wake [`Cluster::changed`], and are not counted as writes.
#[derive(Clone)]
pub struct MemoryCluster {
    inner: Arc<Mutex<Inner>>,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Inner {
    uid: String,
    store: Store,
    /// What `read` serves instead of `store`, like a watch that has fallen behind.
    stale: Option<Store>,
    workloads: Workloads,
    published: Option<(Settings, AdmissionFacts)>,
    agent_config_maps: AgentConfigMaps,
    orders_written: u64,
    writes: Vec<ServiceChange>,
    condition_writes: usize,
    events: Vec<ObjectEvent>,
    after_write: Option<WriteHook>,
    stock_controller_runs: bool,
    failing_reads: bool,
    failing_live_reads: bool,
    failing_writes: bool,
    unwritable: BTreeSet<Key>,
}

impl MemoryCluster {
    /// `api_endpoints` is the Endpoints object `default/kubernetes`; only its `subsets` count.
    pub fn new(nodes: Vec<Value>, api_endpoints: Value) -> Self {
        let mut inner = Inner {
            uid: "5f0c2b7e-91d4-4a63-8c1e-7b3a9d60e4f2".into(),
            ..Inner::default()
        };
        for node in nodes {
            let key = Kind::Node.key_of(&node);
            inner.store.put(Kind::Node, &key, node);
        }
        inner.store.put(Kind::Endpoints, &api_key(), api_endpoints);
        Self {
            inner: Arc::new(Mutex::new(inner)),
            changed: Arc::default(),
        }
    }

    /// Creates or replaces an object, in `default` if it names no namespace. A replaced Service
    /// keeps its status, finalizers and allocated ports, as under `kubectl apply`. The status
    /// outlives even a change of type, as on Kubernetes 1.17; newer servers clear it.
    ///
    /// # Panics
    /// If its `kind` is not Service, Node, Endpoints, Pod or that of a workload.
    pub fn put(&self, object: Value) {
        let kind = match object["kind"].as_str() {
            Some("Service") => Kind::Service,
            Some("Node") => Kind::Node,
            Some("Endpoints") => Kind::Endpoints,
            Some("Pod" | "Deployment" | "StatefulSet" | "DaemonSet") => {
                return self.lock().workloads.put(object);
            }
            other => panic!("the cluster in memory holds no objects of kind {other:?}"),
        };
        self.change(|store| store.put(kind, &kind.key_of(&object), object));
    }

    /// Unlike [`Self::put`], this can also change the status and the finalizers.
    ///
    /// # Panics
    /// If there is no such Service.
    pub fn edit_service(&self, namespace: &str, name: &str, edit: impl FnOnce(&mut Value)) {
        self.edit(Kind::Service, &key(namespace, name), edit);
    }

    /// # Panics
    /// If there is no such Node.
    pub fn edit_node(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        self.edit(Kind::Node, &key("", name), edit);
    }

    /// A Service with finalizers is only marked, and goes with the last of them.
    pub fn delete_service(&self, namespace: &str, name: &str) {
        self.change(|store| store.delete(Kind::Service, &key(namespace, name)));
    }

    pub fn delete_node(&self, name: &str) {
        self.change(|store| store.delete(Kind::Node, &key("", name)));
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<Value> {
        self.lock().store.get(Kind::Service, &key(namespace, name))
    }

    pub fn services(&self) -> Vec<Value> {
        self.lock().store.all(Kind::Service).cloned().collect()
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.lock().store.all(Kind::Node).cloned().collect()
    }

    /// Everything given to [`Cluster::record`], oldest first.
    pub fn events(&self) -> Vec<ObjectEvent> {
        self.lock().events.clone()
    }

    /// Everything that [`Cluster::apply`] accepted, oldest first.
    pub fn writes(&self) -> Vec<ServiceChange> {
        self.lock().writes.clone()
    }

    pub fn condition_writes(&self) -> usize {
        self.lock().condition_writes
    }

    pub fn agent_spec(&self) -> AgentSpec {
        self.lock().agent_config_maps.agent_spec.clone()
    }

    /// As that Node's agent would: it wakes nobody, and is lost while there is no room for reports.
    pub fn report(&self, node: &str, report: AgentReport) {
        let agent_config_maps = &mut self.lock().agent_config_maps;
        if agent_config_maps.has_reports {
            agent_config_maps.reports.insert(node.into(), report);
        }
    }

    /// Deletes the agent spec and the reports.
    pub fn delete_board(&self) {
        self.lock().agent_config_maps = AgentConfigMaps::default();
    }

    /// Sets the UID of the `kube-system` namespace.
    pub fn set_uid(&self, uid: &str) {
        self.lock().uid = uid.into();
    }

    /// Such as `v1.20.3`.
    pub fn set_version(&self, version: &str) {
        self.lock().workloads.version = version.into();
    }

    /// Refuses to list pods and workloads.
    pub fn forbid_workloads(&self) {
        self.lock().workloads.are_forbidden = true;
    }

    pub fn published_settings(&self) -> Option<Settings> {
        Some(self.lock().published.clone()?.0)
    }

    pub fn published_admission_facts(&self) -> Option<AdmissionFacts> {
        Some(self.lock().published.clone()?.1)
    }

    /// Sets what [`Cluster::stock_controller_answers`] says.
    pub fn run_stock_controller(&self, running: bool) {
        self.lock().stock_controller_runs = running;
    }

    /// Fails `read`, `read_live` and `read_agent_config_maps`.
    pub fn fail_reads(&self, failing: bool) {
        self.lock().failing_reads = failing;
    }

    pub fn fail_live_reads(&self, failing: bool) {
        self.lock().failing_live_reads = failing;
    }

    /// Fails `apply`, `record` and `write_agent_spec`.
    pub fn fail_writes(&self, failing: bool) {
        self.lock().failing_writes = failing;
    }

    /// Fails `apply` for one Service, as an admission webhook might.
    pub fn fail_writes_to(&self, namespace: &str, name: &str, failing: bool) {
        let unwritable = &mut self.lock().unwritable;
        match failing {
            true => unwritable.insert(key(namespace, name)),
            false => unwritable.remove(&key(namespace, name)),
        };
    }

    /// While on, `read` shows the cluster as it is now, plus only what `apply` changes.
    pub fn freeze_reads(&self, frozen: bool) {
        let mut inner = self.lock();
        inner.stale = frozen.then(|| inner.store.clone());
        if !frozen {
            self.changed.notify_one();
        }
    }

    /// Runs `hook` after each accepted `apply`, in place of any earlier hook.
    pub fn after_write(&self, hook: impl Fn(&Self, &ServiceChange) + Send + Sync + 'static) {
        self.lock().after_write = Some(Arc::new(hook));
    }

    fn edit(&self, kind: Kind, key: &Key, edit: impl FnOnce(&mut Value)) {
        self.change(|store| {
            let Some(mut object) = store.get(kind, key) else {
                panic!("there is no {kind:?} {key} to edit");
            };
            edit(&mut object);
            store.save(kind, key, object);
        });
    }

    fn change(&self, change: impl FnOnce(&mut Store)) {
        change(&mut self.lock().store);
        self.changed.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Cluster for MemoryCluster {
    async fn read(&self) -> Result<ClusterState, ClusterError> {
        let inner = self.lock();
        fail_if(inner.failing_reads, "list services")?;
        let store = inner.stale.as_ref().unwrap_or(&inner.store);
        Ok(store.facts()?.state(inner.uid.clone()))
    }

    async fn read_live(&self) -> Result<ClusterState, ClusterError> {
        let inner = self.lock();
        let failing = inner.failing_reads || inner.failing_live_reads;
        fail_if(failing, "list services")?;
        Ok(inner.store.facts()?.state(inner.uid.clone()))
    }

    async fn is_reachable(&self) -> bool {
        let inner = self.lock();
        !(inner.failing_reads || inner.failing_live_reads)
    }

    async fn apply(&self, change: &ServiceChange) -> Result<(), ClusterError> {
        let hook = {
            let inner = &mut *self.lock();
            let failing = inner.failing_writes || inner.unwritable.contains(&change.key);
            fail_if(failing, "patch services")?;
            inner.store.apply(change)?;
            if let Some(stale) = &mut inner.stale {
                stale.copy_service(&inner.store, &change.key);
            }
            inner.writes.push(change.clone());
            inner.after_write.clone()
        };
        if let Some(hook) = hook {
            hook(self, change);
        }
        Ok(())
    }

    async fn set_conditions(
        &self,
        service: &Service,
        conditions: &Conditions,
    ) -> Result<(), ClusterError> {
        let inner = &mut *self.lock();
        fail_if(
            inner.failing_writes || inner.unwritable.contains(&service.key),
            "patch services/status",
        )?;
        inner.store.set_conditions(service, conditions)?;
        if let Some(stale) = &mut inner.stale {
            stale.copy_service(&inner.store, &service.key);
        }
        inner.condition_writes += 1;
        Ok(())
    }

    async fn record(&self, event: &ObjectEvent) -> Result<(), ClusterError> {
        let mut inner = self.lock();
        fail_if(inner.failing_writes, "create events")?;
        inner.events.push(event.clone());
        Ok(())
    }

    async fn stock_controller_answers(&self, _: Duration) -> Result<bool, ClusterError> {
        let inner = self.lock();
        fail_if(inner.failing_writes, "create services")?;
        Ok(inner.stock_controller_runs)
    }

    async fn read_agent_config_maps(&self) -> Result<AgentConfigMaps, ClusterError> {
        let inner = self.lock();
        fail_if(inner.failing_reads, "get configmaps")?;
        Ok(inner.agent_config_maps.clone())
    }

    async fn write_agent_spec(
        &self,
        agent_spec: &AgentSpec,
        version: Option<&str>,
    ) -> Result<(), ClusterError> {
        let mut inner = self.lock();
        fail_if(inner.failing_writes, "update configmaps")?;
        inner.agent_config_maps.has_reports = true;
        if inner.agent_config_maps.version.as_deref() != version {
            return Err(ClusterError::OrdersChanged);
        }
        inner.orders_written += 1;
        inner.agent_config_maps.version = Some(inner.orders_written.to_string());
        inner.agent_config_maps.agent_spec = agent_spec.clone();
        Ok(())
    }

    async fn survey(&self, _: &Extent) -> Survey {
        self.lock().workloads.survey()
    }

    async fn publish(
        &self,
        settings: &Settings,
        facts: &AdmissionFacts,
    ) -> Result<(), ClusterError> {
        let mut inner = self.lock();
        fail_if(inner.failing_writes, "update configmaps")?;
        inner.published = Some((settings.clone(), facts.clone()));
        Ok(())
    }

    async fn changed(&self) {
        self.changed.notified().await;
    }
}

fn key(namespace: &str, name: &str) -> Key {
    Key {
        namespace: namespace.into(),
        name: name.into(),
    }
}

fn fail_if(failing: bool, action: &str) -> Result<(), ClusterError> {
    match failing {
        true => Err(ClusterError::Failed {
            action: action.into(),
            cause: "the cluster in memory was told to fail".into(),
        }),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests;
