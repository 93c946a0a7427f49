//! Long-running operations: every write over the wire starts one, and some get in each other's way.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use uuid::Uuid;

use super::cloud::{Change, Kind, State, Target, key};
use super::error::{ArmError, Result};

/// With no latency an operation ends when it is polled, so that a client which skips the poll is
/// caught. It must also end when its client has died, which it does after this long.
const UNPOLLED_DURATION: Duration = Duration::from_millis(250);

pub(super) struct Operation {
    pub id: String,
    change: Change,
    started: Instant,
    latency: Duration,
    pub held: bool,
    pub fails: bool,
}

impl Operation {
    pub fn new(change: Change, started: Instant, latency: Duration) -> Self {
        Self {
            id: Uuid::new_v4().to_string(),
            change,
            started,
            latency,
            held: false,
            fails: false,
        }
    }

    fn is_due(&self, now: Instant, polled: bool) -> bool {
        let duration = if polled {
            self.latency
        } else {
            self.latency.max(UNPOLLED_DURATION)
        };
        !self.held && now.duration_since(self.started) >= duration
    }
}

#[derive(Default)]
pub(super) struct Operations {
    running: Vec<Operation>,
    /// What a poll of each ended operation answers.
    ended: HashMap<String, Value>,
}

impl Operations {
    pub fn start(&mut self, operation: Operation) {
        self.running.push(operation);
    }

    /// Refuses a write to a resource that an earlier write still holds.
    pub fn admit(&self, target: &Target) -> Result {
        let resource = key(&target.resource);
        let Some(running) = self
            .running
            .iter()
            .find(|running| running.change.key == resource)
        else {
            return Ok(());
        };
        match target.shape.kind {
            _ if running.change.deletes => Err(ArmError::another_operation()),
            Kind::LoadBalancer => Ok(()),
            Kind::SecurityGroup if target.child.is_some() => Ok(()),
            Kind::VirtualNetwork => Err(ArmError::another_operation()),
            _ => Err(ArmError::locked()),
        }
    }

    /// Cancels what is running on a resource, because a later write has taken its place.
    pub fn supersede(&mut self, resource: &str) {
        let error = ArmError::new(409, "Canceled", "The operation was superseded by another.")
            .with_detail("CanceledAndSupersededDueToAnotherOperation");
        for operation in self
            .running
            .extract_if(.., |running| running.change.key == resource)
        {
            self.ended
                .insert(operation.id, unsuccessful("Canceled", &error));
        }
    }

    pub fn end_due(&mut self, state: &mut State, now: Instant) {
        self.end(state, |operation| operation.is_due(now, false));
    }

    pub fn end(&mut self, state: &mut State, which: impl Fn(&Operation) -> bool) {
        for operation in self.running.extract_if(.., |running| which(running)) {
            let status = if operation.fails {
                state.fail(&operation.change.key);
                unsuccessful(
                    "Failed",
                    &ArmError::new(500, "InternalServerError", "An error occurred."),
                )
            } else {
                state.complete(&operation.change);
                json!({"status": "Succeeded"})
            };
            self.ended.insert(operation.id, status);
        }
    }

    /// The status of an operation that has ended, or `None` while it runs.
    pub fn poll(&mut self, state: &mut State, id: &str, now: Instant) -> Result<Option<Value>> {
        self.end(state, |operation| {
            operation.id == id && operation.is_due(now, true)
        });
        let status = self.ended.get(id).cloned();
        if status.is_none() && !self.running.iter().any(|operation| operation.id == id) {
            return Err(ArmError::new(
                404,
                "NotFound",
                "There is no such operation.",
            ));
        }
        Ok(status)
    }
}

fn unsuccessful(status: &str, error: &ArmError) -> Value {
    let mut body = error.envelope();
    body["status"] = status.into();
    body
}
