//! The outcome of a pass or an audit. Its JSON form is a public format: fields may only be added.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::Serialize;

use crate::model::{
    AzureWrite, Change, Code, Finding, Object, Owner, Path, Problem, Service, Severity, Snapshot,
    Topology, Write,
};
use crate::plan::{self, Plan};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub version: u32,
    /// Whether everything was read.
    pub complete: bool,
    pub dry_run: bool,
    pub services: Vec<ServiceReport>,
    pub findings: Vec<FindingReport>,
    /// Those pending after a dry run; otherwise those made.
    pub changes: Vec<ChangeReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ServiceReport {
    pub namespace: String,
    pub name: String,
    pub owner: Owner,
    pub addresses: Vec<IpAddr>,
    pub backends: Vec<String>,
    pub reachable: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FindingReport {
    pub code: Code,
    pub severity: Severity,
    pub object: String,
    pub fixed_by_plan: bool,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangeReport {
    pub action: Action,
    pub resource: String,
    pub summary: String,
    pub details: Vec<String>,
    #[serde(skip)]
    pub title: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Converged,
    /// A write failed, or not everything could be read.
    Failed,
    ChangesPending,
    NeedsPerson,
}

impl Verdict {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Converged => 0,
            Self::Failed => 1,
            Self::ChangesPending => 3,
            Self::NeedsPerson => 4,
        }
    }
}

impl Report {
    /// How things stand, after these changes were made. `mishaps` are those that it does not show.
    pub fn after(snapshot: &Snapshot, mishaps: Vec<Finding>, changes: Vec<ChangeReport>) -> Self {
        let (services, findings) = assess(snapshot);
        let findings = findings.into_iter().chain(mishaps);
        Self::new(
            false,
            services,
            findings.map(|finding| (finding, false)),
            changes,
        )
    }

    /// How things stand, what would be changed, and which findings that would fix.
    pub fn forecast(snapshot: &Snapshot) -> Self {
        let (services, now) = assess(snapshot);
        let (changes, outcome) = plan::forecast(snapshot);
        let mut later = if changes.is_empty() {
            now.clone()
        } else {
            assess(&outcome).1
        };
        let worst = |findings: &[Finding]| {
            let mut worst = BTreeMap::<(Object, Code), Severity>::new();
            findings.iter().for_each(|f| {
                _ = worst
                    .entry((f.object.clone(), f.code))
                    .or_insert(f.severity)
            });
            worst
        };
        let (worst_now, worst_later) = (worst(&now), worst(&later));
        let is_in = |worst: &BTreeMap<_, Severity>, finding: &Finding| {
            worst
                .get(&(finding.object.clone(), finding.code))
                .is_some_and(|severity| *severity <= finding.severity)
        };
        later.retain(|finding| !is_in(&worst_now, finding));
        let now = now.into_iter().map(|finding| {
            let is_fixed = !is_in(&worst_later, &finding) && !finding.code.is_consequence();
            (finding, is_fixed)
        });
        let findings = now.chain(later.into_iter().map(|finding| (finding, false)));
        Self::new(
            true,
            services,
            findings,
            changes.iter().map(ChangeReport::from).collect(),
        )
    }

    /// For a pass that could not go on.
    pub fn failed(dry_run: bool, problem: Problem, changes: Vec<ChangeReport>) -> Self {
        Self::new(
            dry_run,
            Vec::new(),
            [(problem.error(Object::Cluster), false)].into_iter(),
            changes,
        )
    }

    fn new(
        dry_run: bool,
        services: Vec<ServiceReport>,
        findings: impl Iterator<Item = (Finding, bool)>,
        changes: Vec<ChangeReport>,
    ) -> Self {
        let findings: BTreeSet<(Finding, bool)> = findings.collect();
        let complete = !findings.iter().any(|(finding, _)| {
            finding.object == Object::Cluster
                && matches!(
                    finding.code,
                    Code::AzureThrottled | Code::IncompleteRead | Code::InvalidSettings
                )
        });
        let findings = findings.into_iter().map(FindingReport::from).collect();
        Self {
            version: 1,
            complete,
            dry_run,
            services,
            findings,
            changes,
        }
    }

    pub fn verdict(&self) -> Verdict {
        let errors = || {
            self.findings
                .iter()
                .filter(|finding| finding.severity == Severity::Error && !finding.fixed_by_plan)
        };
        let is_failure = |code| {
            matches!(
                code,
                Code::WriteFailed | Code::AzureThrottled | Code::UnsafeChange
            )
        };
        if !self.complete || errors().any(|finding| is_failure(finding.code)) {
            Verdict::Failed
        } else if errors().next().is_some() {
            Verdict::NeedsPerson
        } else if self.dry_run && !self.changes.is_empty() {
            Verdict::ChangesPending
        } else {
            Verdict::Converged
        }
    }
}

/// The planner's findings and the audit's, worst first. That a path is incomplete goes without
/// saying where something more exact has been said.
pub fn findings(topology: &Topology<'_>, plan: &Plan) -> Vec<Finding> {
    let mut all: BTreeSet<Finding> = plan
        .findings
        .iter()
        .cloned()
        .chain(super::audit(topology))
        .collect();
    let explains = |finding: &&Finding| {
        finding.severity == Severity::Error && finding.code != Code::PathIncomplete
    };
    let explained: BTreeSet<Object> = all
        .iter()
        .filter(explains)
        .map(|finding| finding.object.clone())
        .collect();
    all.retain(|finding| {
        finding.code != Code::PathIncomplete || !explained.contains(&finding.object)
    });
    all.into_iter().collect()
}

fn assess(snapshot: &Snapshot) -> (Vec<ServiceReport>, Vec<Finding>) {
    match Topology::new(snapshot) {
        Ok(topology) => {
            let services = snapshot
                .cluster
                .services
                .iter()
                .map(|service| ServiceReport::of(&topology, service));
            (
                services.collect(),
                findings(&topology, &plan::plan(&topology)),
            )
        }
        Err(problem) => (Vec::new(), vec![problem.error(Object::Cluster)]),
    }
}

impl ServiceReport {
    fn of(topology: &Topology<'_>, service: &Service) -> Self {
        let path = Path::of(topology, service);
        Self {
            namespace: service.key.namespace.clone(),
            name: service.key.name.clone(),
            owner: topology.ownership.owner(service),
            addresses: service.ingress.clone(),
            backends: path
                .iter()
                .flat_map(Path::backends)
                .map(str::to_owned)
                .collect(),
            reachable: path.as_ref().is_some_and(Path::is_complete),
        }
    }
}

impl From<(Finding, bool)> for FindingReport {
    fn from((finding, fixed_by_plan): (Finding, bool)) -> Self {
        let Finding {
            severity,
            object,
            code,
            message,
            remedy,
        } = finding;
        Self {
            code,
            severity,
            object: object.to_string(),
            fixed_by_plan,
            message,
            remedy,
        }
    }
}

impl From<&Change> for ChangeReport {
    fn from(change: &Change) -> Self {
        let (action, resource, title) = match &change.write {
            Write::Azure(write) => {
                let action = match write {
                    AzureWrite::Create { .. } => Action::Create,
                    AzureWrite::Update { .. } => Action::Update,
                    AzureWrite::Delete { .. } => Action::Delete,
                };
                (
                    action,
                    Object::from(write.id()),
                    format!("{} {}", write.id().noun(), write.id().name()),
                )
            }
            Write::Service(change) => (
                Action::Update,
                Object::from(&change.key),
                format!("Service {}", change.key),
            ),
        };
        Self {
            action,
            resource: resource.to_string(),
            summary: change.details.join("; "),
            details: change.details.clone(),
            title,
        }
    }
}
