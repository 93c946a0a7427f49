//! Sends the writes that touch an API rule, and checks what they did. It uses ARM alone: between
//! a switch and its check, the Kubernetes API may be out of reach.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::{Progress, Timeouts, apply};
use crate::audit::report::ChangeReport;
use crate::azure::Arm;
use crate::guard::{self, Approved};
use crate::model::arm::{LoadBalancer, Provisioning, PublicIp, Resource, Rule};
use crate::model::finding::list;
use crate::model::floating::{FloatingIpTag, HoldReason, Stage};
use crate::model::{Change, Code, Failure, FailureKind, Finding, ResourceId};
use crate::network::topology::{is_paused, paused};
use crate::plan::floating::{on_hold, writes};

/// The load balancer picks a member for each connection. With five masters of which one is
/// broken, this many miss it less than once in a hundred checks.
const CONNECTIONS: usize = 24;
const ATTEMPTS: usize = 5;

/// Opens a new connection. One that is already open survives the switch, and so proves nothing.
#[async_trait]
pub trait Dialer: Send + Sync {
    async fn connects(&self, to: SocketAddr) -> bool;
}

pub struct Tcp;

#[async_trait]
impl Dialer for Tcp {
    async fn connects(&self, to: SocketAddr) -> bool {
        matches!(
            timeout(Duration::from_secs(4), TcpStream::connect(to)).await,
            Ok(Ok(_))
        )
    }
}

pub struct Switcher {
    pub arm: Arm,
    pub dialer: Arc<dyn Dialer>,
    pub progress: Arc<dyn Progress>,
    pub timeouts: Timeouts,
    pub made: Vec<ChangeReport>,
}

impl Switcher {
    /// Switches, and then keeps that only if it works.
    pub async fn switch(
        &mut self,
        lb: &LoadBalancer,
        rules: &[&Rule],
        change: &Approved,
    ) -> Result<(), Failure> {
        if let Err(cause) = self.check(lb, rules).await {
            let message = format!(
                "The switch could not be checked from here, so it is not made: even now, {cause}."
            );
            return Err(Failure::new(FailureKind::Unverifiable, message));
        }
        let sent = self.send(change).await;
        // A write that failed, or whose answer was lost, may have been applied all the same.
        // And a controller on a master, whose check never leaves it, may have confirmed it already.
        self.settle(lb.id(), &[Stage::Pending, Stage::On])
            .await
            .and(sent)
    }

    /// If the load balancer is at one of these stages, checks its API rules, and switches back
    /// unless they work. A switch back that failed is sent again.
    pub async fn settle(&mut self, id: &ResourceId, stages: &[Stage]) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for _ in 0..ATTEMPTS {
            let lb = self.read_at_rest(id).await?;
            let Some(change) = self.verdict(&lb, stages).await else {
                return Ok(());
            };
            outcome = self.send_way_back(change, false).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// Whether it is on hold, and new connections through its API rules work.
    pub async fn works_on_hold(&self, lb: &LoadBalancer) -> bool {
        let is_on_hold = FloatingIpTag::on(lb).is_some_and(|it| matches!(it.stage, Stage::Hold(_)));
        match writes::find_api_rules(lb, None) {
            Ok(rules) if is_on_hold => self.check(lb, &rules).await.is_ok(),
            _ => false,
        }
    }

    async fn verdict(&self, lb: &LoadBalancer, stages: &[Stage]) -> Option<Change> {
        let mark = FloatingIpTag::on(lb).filter(|_| !is_paused(lb))?;
        let (rules, has_failed) = (mark.rules_on(lb), lb.resource.has_failed());
        match mark.stage {
            Stage::Hold(reason) => {
                has_failed.then(|| writes::switch_back(lb, &[], reason, false).change)
            }
            stage if !stages.contains(&stage) => None,
            stage if !has_failed && self.check(lb, &rules).await.is_ok() => {
                (stage == Stage::Pending).then(|| writes::confirm(lb))
            }
            _ => Some(writes::switch_back(lb, &rules, HoldReason::CheckFailed, false).change),
        }
    }

    /// Makes the API rules plain and leaves a hold. With `dry_run`, only adds that write to `made`.
    pub async fn disable(
        &mut self,
        id: &ResourceId,
        api_port: Option<u16>,
        force: bool,
        dry_run: bool,
    ) -> Vec<Finding> {
        let failed = |failure: Failure| failure.problem(failure.kind.code()).error(id);
        let mut findings = Vec::new();
        for _ in 0..ATTEMPTS {
            let lb = match self.read_at_rest(id).await {
                Ok(lb) if is_paused(&lb) => return vec![paused(&lb).error(id)],
                Ok(lb) => lb,
                Err(failure) => return vec![failure.problem(Code::WriteFailed).error(id)],
            };
            let way_back = match writes::find_api_rules(&lb, api_port) {
                Ok(rules) => writes::switch_back(&lb, &rules, HoldReason::Disabled, force),
                Err(problem) => return vec![problem.error(id)],
            };
            findings = Vec::from_iter(
                (!force)
                    .then(|| foreign_rules(id, &way_back.foreign))
                    .flatten(),
            );
            let is_done = !lb.resource.has_failed()
                && way_back.change.azure().and_then(|write| write.body())
                    == Some(&lb.resource.json);
            let outcome = match (is_done, dry_run) {
                (true, _) => Ok(()),
                (false, true) => return self.foresee(&way_back.change, findings),
                (false, false) => self.send_way_back(way_back.change, force).await,
            };
            let may_retry = outcome.as_ref().is_err_and(|failure| {
                matches!(failure.kind, FailureKind::Conflict | FailureKind::Transient)
            });
            findings.push(outcome.map_or_else(failed, |()| on_hold(HoldReason::Disabled).note(id)));
            if !may_retry {
                break;
            }
        }
        findings
    }

    fn foresee(&mut self, change: &Change, findings: Vec<Finding>) -> Vec<Finding> {
        self.made.push(change.into());
        findings
    }

    async fn send_way_back(&mut self, change: Change, force: bool) -> Result<(), Failure> {
        let approved = guard::approve_way_back(change.clone(), force).map_err(|violation| {
            let problem = violation.problem(&change);
            Failure {
                remedy: problem.remedy.to_string(),
                ..Failure::new(FailureKind::Denied, problem.message)
            }
        })?;
        self.send(&approved).await
    }

    pub async fn send(&mut self, change: &Approved) -> Result<(), Failure> {
        let report = apply::send_reporting(&self.arm, change, &*self.progress).await?;
        self.made.push(report);
        Ok(())
    }

    async fn check(&self, lb: &LoadBalancer, rules: &[&Rule]) -> Result<(), String> {
        for rule in rules {
            let to = self
                .frontend_of(lb, rule)
                .await
                .ok_or("the frontend's address cannot be read")?;
            self.progress.waiting(&format!("new connections to {to}"));
            let outcomes = join_all((0..CONNECTIONS).map(|_| self.dialer.connects(to))).await;
            let failed = outcomes.iter().filter(|connects| !**connects).count();
            if failed > 0 {
                return Err(format!(
                    "{failed} of {CONNECTIONS} new connections to {to} fail"
                ));
            }
        }
        Ok(())
    }

    async fn frontend_of(&self, lb: &LoadBalancer, rule: &Rule) -> Option<SocketAddr> {
        let frontend = lb.frontend_of(rule)?;
        let address = match &frontend.public_ip {
            Some(id) => {
                PublicIp::from(Resource::new(id.clone(), self.arm.get(id).await.ok()??)).address
            }
            None => frontend.private_address,
        };
        Some((address?, rule.frontend_port).into())
    }

    /// A running operation shows its outcome before packets follow it.
    async fn read_at_rest(&self, id: &ResourceId) -> Result<LoadBalancer, Failure> {
        let deadline = Instant::now() + self.timeouts.give_up;
        loop {
            let json = self.arm.get(id).await?;
            let missing = || Failure {
                remedy: "Correct --load-balancer.".to_owned(),
                ..Failure::new(FailureKind::Rejected, format!("{id} does not exist."))
            };
            let resource = Resource::new(id.clone(), json.ok_or_else(missing)?);
            if resource.state != Provisioning::Running || Instant::now() > deadline {
                return Ok(resource.into());
            }
            self.progress
                .waiting(&format!("an operation on {}", id.name()));
            sleep(self.timeouts.poll).await;
        }
    }
}

fn foreign_rules(lb: &ResourceId, rules: &[ResourceId]) -> Option<Finding> {
    let problem = Code::ForeignFloatingRules.because(
        format!(
            "These Floating IP rules on the API's port are not masterlb's, and would collide with the API rule once its Floating IP is off: {}.",
            list(rules.iter().map(ResourceId::name))
        ),
        "--force removes them, which takes down what they serve.",
    );
    (!rules.is_empty()).then(|| problem.warning(lb))
}
