//! One process's way to the Kubernetes API, with its cache and its watch.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use masterlb::cluster::{Cluster, ClusterError, Extent};
use masterlb::fence::Fence;
use masterlb::model::admission::AdmissionFacts;
use masterlb::model::agent_config_maps::{AgentConfigMaps, AgentSpec};
use masterlb::model::cluster::{ObjectEvent, ServiceEdit};
use masterlb::model::condition::Conditions;
use masterlb::model::survey::Survey;
use masterlb::model::{ClusterState, Service, ServiceChange, ServiceKey, Settings};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::checker::entries::text;
use crate::history::{Calls, Safeguard, Trouble};
use crate::process::Process;
use crate::world::{World, travel};

type Outcome<T = ()> = Result<T, ClusterError>;

pub struct Link {
    process: Arc<Process>,
    pub world: Arc<World>,
    watch: Arc<Notify>,
    fence: Fence,
}

impl Link {
    pub fn new(process: &Arc<Process>, fence: Fence) -> Self {
        let watch = Arc::default();
        process.world.facts().watches.push(Arc::downgrade(&watch));
        Self {
            process: Arc::clone(process),
            world: Arc::clone(&process.world),
            watch,
            fence,
        }
    }

    pub async fn reach(&self) -> Outcome {
        travel().await;
        if self.world.has_outage() || Instant::now() < self.process.view().cut_off_until {
            Err(unreachable())
        } else {
            Ok(())
        }
    }

    /// What the cache shows and since when, if it stands still.
    fn lagging(&self) -> Option<(ClusterState, Instant)> {
        let lag = self.process.view().lag.clone();
        lag.filter(|(.., until)| Instant::now() < *until)
            .map(|(state, since, _)| (state, since))
    }

    async fn write(&self, write: impl Future<Output = Outcome>) -> Outcome {
        self.fence.check().map_err(|_| unreachable())?;
        self.reach().await?;
        let trouble = self.world.trouble_for(Calls::KubernetesWrites);
        match trouble {
            Some(Trouble::KillBefore) => self.process.die().await,
            Some(Trouble::ServerError) => return Err(unreachable()),
            _ => {}
        }
        write.await?;
        self.world.judge(self.world.check_any_write(&self.process));
        match trouble {
            Some(Trouble::KillAfter) => self.process.die().await,
            Some(Trouble::LoseAnswer) => Err(unreachable()),
            _ => Ok(()),
        }
    }

    async fn change_service(&self, mut change: ServiceChange) -> Outcome {
        let (world, key) = (&self.world, change.key.clone());
        let service = || world.cluster.service(&key.namespace, &key.name);
        let before = service().unwrap_or_default();
        if world.lacks(Safeguard::ResourceVersions) {
            change.resource_version = text(&before["metadata"], "resourceVersion").to_owned();
        }
        world.cluster.apply(&change).await?;
        let after = service();
        let what = match &change.edit {
            ServiceEdit::Ingress(addresses) => format!("status {addresses:?}"),
            ServiceEdit::Metadata {
                finalizers,
                annotations,
            } => format!("{finalizers:?} {annotations:?}"),
            ServiceEdit::Class(change) => format!("{change:?}"),
        };
        world.note(format_args!("{} writes {key}: {what}", self.process.name));
        let basis = self.process.view().basis;
        world.judge(world.check_service_write(before, after, basis));
        self.show_own_write(&key).await?;
        world.wake_watches(Some(&self.watch));
        Ok(())
    }

    /// A cache shows its own process's writes.
    async fn show_own_write(&self, key: &ServiceKey) -> Outcome {
        let world = &self.world;
        let live = world.cluster.read_live().await?.services;
        if let Some((cached, ..)) = &mut self.process.view().lag {
            cached.services.retain(|it| it.key != *key);
            cached
                .services
                .extend(live.into_iter().filter(|it| it.key == *key));
            cached.services.sort_by(|a, b| a.key.cmp(&b.key));
            cached.former_services.retain(|it| it.key != *key);
        }
        Ok(())
    }
}

#[async_trait]
impl Cluster for Link {
    async fn read(&self) -> Outcome<ClusterState> {
        self.process.begin_round();
        if let Some((state, since)) = self.lagging() {
            self.process.view().basis.cache = since;
            // Virtual time stands still while anything runs, so no pass may take none.
            sleep(Duration::from_millis(1)).await;
            return Ok(state);
        }
        self.reach().await?;
        self.world.cluster.read().await
    }

    async fn read_live(&self) -> Outcome<ClusterState> {
        self.reach().await?;
        match self
            .lagging()
            .filter(|_| self.world.lacks(Safeguard::LiveConfirmation))
        {
            Some((state, _)) => Ok(state),
            None => self.world.cluster.read_live().await,
        }
    }

    async fn is_reachable(&self) -> bool {
        self.reach().await.is_ok()
    }

    async fn apply(&self, change: &ServiceChange) -> Outcome {
        self.write(self.change_service(change.clone())).await
    }

    async fn set_conditions(&self, service: &Service, conditions: &Conditions) -> Outcome {
        self.reach().await?;
        self.world.judge(self.world.check_may_write(&self.process));
        self.world
            .cluster
            .set_conditions(service, conditions)
            .await?;
        self.show_own_write(&service.key).await
    }

    async fn record(&self, _: &ObjectEvent) -> Outcome {
        self.reach().await?;
        self.world.judge(self.world.check_may_write(&self.process));
        Ok(())
    }

    async fn stock_controller_answers(&self, patience: Duration) -> Outcome<bool> {
        self.reach().await?;
        sleep(patience).await;
        Ok(false)
    }

    async fn read_agent_config_maps(&self) -> Outcome<AgentConfigMaps> {
        self.reach().await?;
        self.world.cluster.read_agent_config_maps().await
    }

    async fn write_agent_spec(&self, agent_spec: &AgentSpec, version: Option<&str>) -> Outcome {
        self.write(self.world.cluster.write_agent_spec(agent_spec, version))
            .await?;
        let notes = Vec::from_iter(agent_spec.load_balancers.values());
        let (name, accept, withdraw) = (
            &self.process.name,
            agent_spec.accept.len(),
            &agent_spec.withdraw,
        );
        (self.world).note(format_args!(
            "{name} orders: accept {accept}, withdraw {withdraw:?}, {notes:?}"
        ));
        Ok(())
    }

    async fn survey(&self, extent: &Extent) -> Survey {
        self.world.cluster.survey(extent).await
    }

    async fn publish(&self, _: &Settings, _: &AdmissionFacts) -> Outcome {
        self.reach().await
    }

    async fn changed(&self) {
        self.watch.notified().await;
    }
}

fn unreachable() -> ClusterError {
    ClusterError::Failed {
        action: "reach the API".into(),
        cause: "the connection broke".into(),
    }
}
