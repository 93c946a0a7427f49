//! Masters that reboot under steady requests, and an API server that stops beneath its agent.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use masterlb::mock::Layout;
use serde_json::json;

use super::client::{SteadyClients, ask_pod};
use super::fixture::{ENABLE, NetworkFixture, RUN, play};
use super::master::POD_PORTS;
use crate::support::apiserver::eventually;

/// A Cluster and a Local Service, each with a pod on every master.
const SERVICES: [(&str, &str); 2] = [("web", "Cluster"), ("local", "Local")];

#[test]
#[ignore = "needs the programs and the privileges of tests/run"]
fn a_master_that_is_drained_reboots_and_no_request_fails() {
    play(
        Layout::default(),
        |_| (),
        async |fixture| {
            let _controller = fixture.masterlb.spawn(RUN);
            fixture.start_workloads();
            let mut frontends = Vec::new();
            for (name, policy) in SERVICES {
                let mut objects = fixture.service_with_pods(name, 80, POD_PORTS[0]);
                objects[1]["spec"]["externalTrafficPolicy"] = json!(policy);
                frontends.push(fixture.publish(objects).await);
            }
            let everyone = Vec::from_iter(0..fixture.masters.len());
            set_pods(fixture, &frontends, &everyone).await;

            let clients = keep_asking(fixture, &frontends).await;
            for index in everyone.clone() {
                let (name, others) = (
                    fixture.masters[index].machine.name.clone(),
                    Vec::from_iter(everyone.iter().copied().filter(|it| *it != index)),
                );
                fixture
                    .masterlb
                    .output(&format!("nodes drain {name} --wait"))
                    .await
                    .exits(0);
                set_pods(fixture, &frontends, &others).await;
                fixture.masters[index].power_off();
                clients.until_answered().await;
                boot(fixture, index).await;

                fixture
                    .masterlb
                    .output(&format!("nodes undrain {name} --wait"))
                    .await
                    .exits(0);
                set_pods(fixture, &frontends, &everyone).await;
            }
            clients.assert_no_failure().await;

            set_pods(fixture, &frontends, &everyone[..1]).await;
            let clients = keep_asking(fixture, &frontends).await;
            fixture.fabric.ignore_probes();
            fixture.masters[1].power_off();
            eventually(
                "a request fails, as the master was not drained",
                async || (clients.failures() > 0).then_some(()),
            )
            .await;
        },
    );
}

async fn keep_asking(fixture: &NetworkFixture, frontends: &[SocketAddr]) -> SteadyClients {
    let mut clients = SteadyClients::default();
    for frontend in frontends {
        let mut target = fixture.apis[0].clone();
        target.at = *frontend;
        clients.add("outside", &target, |it| ask_pod(it.at).map(drop));
    }
    clients.until_answered().await;
    clients
}

/// As `kubectl drain` and the scheduler would. Returns when exactly these masters' pods answer.
async fn set_pods(fixture: &NetworkFixture, frontends: &[SocketAddr], on: &[usize]) {
    let masters = Vec::from_iter(on.iter().map(|index| &fixture.masters[*index]));
    let endpoints = Vec::from_iter(
        masters
            .iter()
            .map(|it| json!({"addresses": [it.pod_address()], "nodeName": it.machine.name})),
    );
    let pods = BTreeSet::from_iter(
        masters
            .iter()
            .map(|it| format!("{}:{}", it.pod_address(), POD_PORTS[0])),
    );
    for ((name, _), frontend) in SERVICES.iter().zip(frontends) {
        masters[0]
            .admin
            .patch(
                "EndpointSlice",
                &format!("default/{name}"),
                json!({"endpoints": endpoints}),
            )
            .await;
        let answer = async || {
            ((0..12)
                .map(|_| ask_pod(*frontend).ok())
                .collect::<Option<BTreeSet<_>>>()?
                == pods)
                .then_some(())
        };
        eventually(&format!("{pods:?} answer for {name}"), answer).await;
    }
}

async fn boot(fixture: &mut NetworkFixture, index: usize) {
    let master = &mut fixture.masters[index];
    master.start_apiserver(&fixture.fabric);
    master.until_api_is_ready().await;
    master.start_pod();
    master.start_kube_proxy();
}

#[test]
#[ignore = "needs the programs and the privileges of tests/run"]
fn a_master_whose_api_server_is_down_reaches_the_others() {
    play(
        Layout::default(),
        |_| (),
        async |fixture| {
            fixture.start_agents();
            fixture.masterlb.output(ENABLE).await.exits(0);
            let (api, master) = (&fixture.apis[0], &mut fixture.masters[1]);
            master.stop_apiserver();
            let reaches_another = async || master.host.within(|| api.ask().ok());
            eventually("it reaches another master", reaches_another).await;
            assert!(!master.holds(api.at.ip()));

            master.resume_apiserver();
            master.until_api_is_ready().await;
            fixture.until_masters_hold_frontends(true).await;
            fixture.fabric.probe();
            fixture.assert_api_answers(true);
        },
    );
}
