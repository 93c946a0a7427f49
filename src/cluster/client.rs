//! The requests that masterlb sends to an API server, in forms that Kubernetes 1.17 to 1.34 accept.

use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1 as k8s;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams, WatchEvent, WatchParams};
use kube::core::Status;
use serde_json::json;
use tokio::time::timeout;

use super::convert::Object;
use super::error::{cause, cut, is_tls_failure, one_line};
use super::facts::{Facts, Key, Table};
use super::{Cluster, ClusterError, Extent, WatchedCluster, quotas};
use crate::fence::Fence;
use crate::model::admission::AdmissionFacts;
use crate::model::agent_config_maps::{AgentConfigMaps, AgentSpec};
use crate::model::cluster::{ClusterState, ObjectEvent, ServiceChange, ServiceEdit};
use crate::model::condition::Conditions;
use crate::model::survey::Survey;
use crate::model::{Service, Settings};

pub(super) const COMPONENT: &str = "masterlb";
/// A page is in memory whole, and each object in it may have 1.5 MiB.
const PAGE_SIZE: u32 = 50;
const MAX_EVENT_MESSAGE_BYTES: usize = 1024;
/// Covers the client's own retries of 429, 503 and 504.
const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 60;

/// A real cluster, listed afresh on every read.
#[derive(Clone)]
pub struct KubeCluster {
    pub(super) client: kube::Client,
    pub(super) config: kube::Config,
    server: String,
    fence: Fence,
}

pub(super) struct Listing<Fact> {
    pub table: Table<Fact>,
    pub resource_version: String,
}

impl KubeCluster {
    pub(super) fn new(client: kube::Client, config: kube::Config, server: String) -> Self {
        Self {
            client,
            config,
            server,
            fence: Fence::default(),
        }
    }

    /// Writes only while the fence is open.
    pub fn fenced(self, fence: Fence) -> Self {
        Self { fence, ..self }
    }

    /// The context's.
    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// Starts watches, which last until the result is dropped.
    pub fn watch(self) -> WatchedCluster {
        WatchedCluster::start(self)
    }

    pub(super) async fn uid(&self) -> Result<String, ClusterError> {
        let api = Api::<k8s::Namespace>::all(self.client.clone());
        let action = "get namespaces (kube-system)";
        let namespace = self.fetch(action, None, api.get("kube-system")).await?;
        namespace.metadata.uid.ok_or_else(|| ClusterError::Failed {
            action: action.into(),
            cause: "the answer has no UID".into(),
        })
    }

    pub(super) async fn list<K: Object>(&self) -> Result<Listing<K::Fact>, ClusterError> {
        self.list_from(Api::<K>::all(self.client.clone())).await
    }

    /// Converts page by page, so that only one page of whole objects is in memory at a time.
    pub(super) async fn list_from<K: Object>(
        &self,
        api: Api<K>,
    ) -> Result<Listing<K::Fact>, ClusterError> {
        let action = format!("list {}", K::plural(&()));
        let mut params = ListParams::default().limit(PAGE_SIZE);
        let mut table = Table::new();
        loop {
            let page = self.fetch(&action, None, api.list(&params)).await?;
            table.extend(page.items.into_iter().filter_map(K::into_entry));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Listing {
                    table,
                    resource_version: page.metadata.resource_version.unwrap_or_default(),
                });
            }
        }
    }

    /// One watch request. The stream ends when the server closes it.
    pub(super) async fn events_since<K: Object>(
        &self,
        resource_version: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<K>, ClusterError>> + use<'_, K>, ClusterError>
    {
        let api = Api::<K>::all(self.client.clone());
        let action = format!("watch {}", K::plural(&()));
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request = api.watch(&params, resource_version);
        let events = self.fetch(&action, None, request).await?.boxed();
        let silence = Duration::from_secs(WATCH_SECONDS.into()) + REQUEST_DEADLINE;
        Ok(stream::unfold(
            (events, action),
            move |(mut events, action)| async move {
                let event = match timeout(silence, events.next()).await {
                    Ok(event) => event?.map_err(|error| self.explain(&action, None, &error)),
                    Err(_) => Err(self.timed_out(&action, silence)),
                };
                Some((event, (events, action)))
            },
        ))
    }

    /// A merge patch, because old servers refuse server-side apply of a status.
    pub(super) async fn patch(&self, change: &ServiceChange) -> Result<k8s::Service, ClusterError> {
        let Key { namespace, name } = &change.key;
        let api = Api::<k8s::Service>::namespaced(self.client.clone(), namespace);
        let params = PatchParams {
            field_manager: Some(COMPONENT.into()),
            ..PatchParams::default()
        };
        let about = Some(&change.key);
        let mut metadata = json!({"uid": change.uid, "resourceVersion": change.resource_version});
        match &change.edit {
            ServiceEdit::Metadata {
                finalizers,
                annotations,
            } => {
                metadata["finalizers"] = json!(finalizers);
                metadata["annotations"] = json!(annotations);
                let patch = Patch::Merge(json!({"metadata": metadata}));
                let action = format!("patch services ({})", change.key);
                let request = api.patch(name, &params, &patch);
                self.send(&action, about, request).await
            }
            ServiceEdit::Ingress(addresses) => {
                let ingress: Vec<_> = addresses.iter().map(|ip| json!({"ip": ip})).collect();
                let status = json!({"loadBalancer": {"ingress": ingress}});
                let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
                let action = format!("patch services/status ({})", change.key);
                let request = api.patch_status(name, &params, &patch);
                self.send(&action, about, request).await
            }
            ServiceEdit::Class(class) => {
                let service = self.change_class(change, class).await?;
                serde_json::from_value(service).map_err(|error| ClusterError::Failed {
                    action: format!("update services ({})", change.key),
                    cause: one_line(&error.to_string()),
                })
            }
        }
    }

    /// For a request that writes, and so must pass the fence. `about` is the Service that it concerns.
    pub(super) async fn send<T>(
        &self,
        action: &str,
        about: Option<&Key>,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ClusterError> {
        self.fence.check().map_err(|shut| ClusterError::Failed {
            action: action.into(),
            cause: shut.to_string(),
        })?;
        self.fetch(action, about, request).await
    }

    /// For a request that only reads. `action` is for errors, and starts with the verb and resource
    /// as RBAC spells them.
    pub(super) async fn fetch<T>(
        &self,
        action: &str,
        about: Option<&Key>,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ClusterError> {
        match timeout(REQUEST_DEADLINE, request).await {
            Ok(answer) => answer.map_err(|error| self.explain(action, about, &error)),
            Err(_) => Err(self.timed_out(action, REQUEST_DEADLINE)),
        }
    }

    fn explain(&self, action: &str, about: Option<&Key>, error: &kube::Error) -> ClusterError {
        use kube::Error::{HyperError, ReadEvents, Service};
        let action = action.to_owned();
        match error {
            kube::Error::Api(status) => {
                let cause = one_line(&status.message);
                match (status.code, about) {
                    (401, _) => ClusterError::Unauthorized { action },
                    (403, _) => ClusterError::Forbidden { action, cause },
                    (404 | 409, Some(key)) => ClusterError::Conflict(key.clone()),
                    (422, Some(key)) if blames_uid(status) => ClusterError::Conflict(key.clone()),
                    (404, None) => ClusterError::NotFound {
                        action,
                        cause: format!("{} answered 404: {cause}", self.server),
                    },
                    (code, _) => ClusterError::Failed {
                        action,
                        cause: format!("{} answered {code}: {cause}", self.server),
                    },
                }
            }
            _ if is_tls_failure(error) => ClusterError::Tls {
                action,
                server: self.server.clone(),
                cause: cause(error),
            },
            HyperError(_) | Service(_) | ReadEvents(_) => self.unreachable(&action, cause(error)),
            _ => ClusterError::Failed {
                action,
                cause: cause(error),
            },
        }
    }

    fn timed_out(&self, action: &str, after: Duration) -> ClusterError {
        self.unreachable(action, format!("gave up after {} s", after.as_secs()))
    }

    fn unreachable(&self, action: &str, cause: String) -> ClusterError {
        ClusterError::Unreachable {
            action: action.into(),
            server: self.server.clone(),
            cause,
        }
    }
}

#[async_trait]
impl Cluster for KubeCluster {
    async fn read(&self) -> Result<ClusterState, ClusterError> {
        self.read_live().await
    }

    async fn read_live(&self) -> Result<ClusterState, ClusterError> {
        let (uid, nodes, services, endpoints) = tokio::try_join!(
            self.uid(),
            self.list::<k8s::Node>(),
            self.list::<k8s::Service>(),
            self.list_endpoints(),
        )?;
        let facts = Facts {
            nodes: nodes.table,
            services: services.table,
            endpoints,
        };
        let mut state = facts.state(uid);
        if quotas::are_needed(&state) {
            state.quotas = self.quotas().await;
        }
        Ok(state)
    }

    async fn is_reachable(&self) -> bool {
        self.uid().await.is_ok()
    }

    async fn apply(&self, change: &ServiceChange) -> Result<(), ClusterError> {
        self.patch(change).await.map(drop)
    }

    async fn set_conditions(
        &self,
        service: &Service,
        conditions: &Conditions,
    ) -> Result<(), ClusterError> {
        self.patch_conditions(service, conditions).await.map(drop)
    }

    async fn record(&self, event: &ObjectEvent) -> Result<(), ClusterError> {
        // A Node has no namespace, and its Events go in the default one.
        let namespace = Some(event.key.namespace.as_str()).filter(|it| !it.is_empty());
        let api = Api::namespaced(self.client.clone(), namespace.unwrap_or("default"));
        let (params, body) = (PostParams::default(), core_event(event));
        let action = format!("create events (for {})", event.key);
        let request = api.create(&params, &body);
        self.send(&action, Some(&event.key), request).await?;
        Ok(())
    }

    async fn stock_controller_answers(&self, patience: Duration) -> Result<bool, ClusterError> {
        self.try_canary(patience).await
    }

    async fn read_agent_config_maps(&self) -> Result<AgentConfigMaps, ClusterError> {
        self.agent_config_maps().await
    }

    async fn write_agent_spec(
        &self,
        agent_spec: &AgentSpec,
        version: Option<&str>,
    ) -> Result<(), ClusterError> {
        self.post_orders(agent_spec, version).await
    }

    async fn survey(&self, extent: &Extent) -> Survey {
        self.read_survey(extent).await
    }

    async fn publish(
        &self,
        settings: &Settings,
        facts: &AdmissionFacts,
    ) -> Result<(), ClusterError> {
        self.post_settings(settings, facts).await
    }

    async fn changed(&self) {
        std::future::pending().await
    }
}

/// How Kubernetes 1.17 refuses a patch that was meant for an earlier Service of the same name.
fn blames_uid(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.field == "metadata.uid")
}

/// A core/v1 Event: `events.k8s.io/v1` is missing before Kubernetes 1.19.
fn core_event(event: &ObjectEvent) -> k8s::Event {
    static SERIAL: AtomicU16 = AtomicU16::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let now = Timestamp::now();
    let Key { namespace, name } = &event.key;
    k8s::Event {
        metadata: ObjectMeta {
            // Timestamps count whole seconds, so the name keeps the order within one.
            name: Some(format!("{name}.{:x}{serial:04x}", now.as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: k8s::ObjectReference {
            api_version: Some("v1".into()),
            kind: Some(
                if namespace.is_empty() {
                    "Node"
                } else {
                    "Service"
                }
                .into(),
            ),
            namespace: Some(namespace.clone()),
            name: Some(name.clone()),
            uid: Some(event.uid.clone()),
            ..k8s::ObjectReference::default()
        },
        type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
        reason: Some(event.reason.clone()),
        message: Some(cut(&event.message, MAX_EVENT_MESSAGE_BYTES)),
        source: Some(k8s::EventSource {
            component: Some(COMPONENT.into()),
            host: None,
        }),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..k8s::Event::default()
    }
}
