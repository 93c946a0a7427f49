//! Promise 14: once the faults have stopped, a Service's conditions say what is so, and why.

use serde_json::Value;

use super::entries::{items, text};
use super::services::{name, reached};
use super::{Verdict, require};
use crate::support::trace::Network;
use crate::world::World;

impl World {
    pub(super) fn check_conditions(
        &self,
        network: &Network,
        service: &Value,
        is_ours: bool,
    ) -> Verdict {
        let (name, conditions) = (name(service), items(&service["status"]["conditions"]));
        let fault = |what: &str| format!("Promise 14: {name} {what}: {conditions:?}");
        if !is_ours {
            return require(conditions.is_empty(), || fault("keeps its conditions"));
        }
        let current = |kind: &str| {
            let found = conditions.iter().find(|it| {
                it["type"] == kind && it["observedGeneration"] == service["metadata"]["generation"]
            });
            found.ok_or_else(|| fault(&format!("has no current {kind}")))
        };
        let (accepted, ready) = (current("Accepted")?, current("Ready")?);
        // A Service that was refused as it became Local is still probed on its NodePorts, which answer.
        let mut before_edit = service.clone();
        before_edit["spec"]["healthCheckNodePort"] = Value::Null;
        let path = reached(network, service).or_else(|_| reached(network, &before_edit));
        if ready["status"] == "True" {
            return path
                .map(drop)
                .map_err(|why| fault(&format!("is down ({why})")));
        }
        // All pods are on the first master.
        let first = &self.layout().masters()[0].name;
        let is_local = service["spec"]["externalTrafficPolicy"] == "Local";
        let works = path.is_ok_and(|vms| !vms.is_empty() && (!is_local || vms.contains(first)));
        require(!works || accepted["status"] != "True", || fault("works"))?;
        require(
            !text(ready, "message").contains("waiting for its writes"),
            || fault("waits for no write"),
        )
    }
}
