//! The masters' hosts, and the agents that make them accept the API's frontend addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use masterlb::cluster::Cluster;
use masterlb::model::agent_config_maps::{AgentReport, AgentSpec, REPORT_EVERY};
use masterlb::reconciler::Dialer;
use tokio::time::{Instant, sleep};

use super::World;
use crate::history::Safeguard;
use crate::support::trace::{Delivery, Protocol, client_for};

#[derive(Clone, Default)]
pub struct Hosts {
    /// Which VM accepts which address.
    accepted: BTreeSet<(String, String)>,
    pub wiped_at: Option<Instant>,
    pub stopped_until: BTreeMap<String, Instant>,
    /// The last connection made, as many are made at one instant.
    dialled: Option<(Instant, SocketAddr, bool)>,
}

impl Hosts {
    pub fn takes(&self, packet: &Delivery) -> bool {
        // A worker fails the API's probe, and so gets none of its connections.
        let is_unhealthy = packet.vm.contains("worker") && packet.probe.is_some();
        !packet.floating
            || is_unhealthy
            || (self.accepted).contains(&(packet.vm.clone(), packet.address.clone()))
    }

    pub fn wipe(&mut self, vm: &str) {
        self.accepted.retain(|(host, _)| host != vm);
        self.wiped_at = Some(Instant::now());
    }

    fn obey(&mut self, vm: &str, agent_spec: &AgentSpec) {
        for address in &agent_spec.withdraw {
            self.accepted.remove(&(vm.to_owned(), address.to_string()));
        }
        let wanted = agent_spec
            .accept
            .iter()
            .map(|frontend| frontend.address.to_string());
        self.accepted
            .extend(wanted.map(|address| (vm.to_owned(), address)));
    }
}

impl World {
    pub async fn run_agents(self: Arc<Self>) -> Infallible {
        loop {
            sleep(REPORT_EVERY / 2).await;
            let agent_config_maps = self.cluster.read_agent_config_maps().await.unwrap();
            if self.has_outage() || !agent_config_maps.has_reports {
                continue;
            }
            let before = self.facts().hosts.clone();
            for master in self.layout().masters() {
                self.run_agent(&master.name, &agent_config_maps.agent_spec);
            }
            let verdict = {
                let facts = self.facts();
                let has_let_go = !before.accepted.is_subset(&facts.hosts.accepted);
                has_let_go.then(|| {
                    facts
                        .ledger
                        .check_hosts(&self.mock.state(), &before, &facts.hosts)
                })
            };
            self.judge(verdict.unwrap_or(Ok(())));
        }
    }

    fn run_agent(&self, vm: &str, agent_spec: &AgentSpec) {
        let hosts = &mut self.facts().hosts;
        let is_stopped = (hosts.stopped_until.get(vm)).is_some_and(|until| Instant::now() < *until);
        let runs = !is_stopped && self.node(vm).is_some();
        if runs {
            hosts.obey(vm, agent_spec);
        }
        if runs || self.lacks(Safeguard::AgentReports) {
            let report = AgentReport {
                at: self.clock.now().as_secs(),
                answers: agent_spec.accept.clone(),
                errors: Vec::new(),
            };
            self.cluster.report(vm, report);
        }
    }
}

#[async_trait]
impl Dialer for World {
    async fn connects(&self, to: SocketAddr) -> bool {
        let (hosts, now) = (&mut self.facts().hosts, Instant::now());
        if let Some((.., connects)) = hosts.dialled.filter(|it| (it.0, it.1) == (now, to)) {
            return connects;
        }
        let (network, address) = (self.network(&self.mock.state()), to.ip().to_string());
        let packets = network.trace(client_for(&address), &address, Protocol::Tcp, to.port());
        let connects = packets.is_ok_and(|packets| packets.iter().all(|it| hosts.takes(it)));
        hosts.dialled = Some((now, to, connects));
        connects
    }
}
