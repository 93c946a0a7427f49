//! When to run a pass: after a change in the cluster, when a retry is due, and at every resync.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{sleep, timeout};

use crate::audit::Report;
use crate::audit::report::Verdict;
use crate::cluster::Cluster;
use crate::model::{Code, Severity};
use crate::pass::Reconciler;

/// A burst of changes is over when none has come for this long.
const QUIET: Duration = Duration::from_millis(250);
const LONGEST_BURST: Duration = Duration::from_secs(2);

pub struct Controller {
    pub reconciler: Reconciler,
    /// Azure has no watches, so drift there is found only by reading it again.
    pub resync: Duration,
    pub dry_run: bool,
}

impl Controller {
    /// To stop, drop the future: any step may be the last.
    pub async fn run(mut self) -> Infallible {
        self.reconciler.keep_watch();
        let api_watch = self.reconciler.api_watch();
        let writes = !self.dry_run;
        tokio::select! {
            never = self.run_passes() => never,
            never = api_watch.run(), if writes => never,
        }
    }

    async fn run_passes(mut self) -> Infallible {
        let retries = ExponentialBuilder::new()
            .with_jitter()
            .with_max_delay(self.resync)
            .without_max_times();
        let mut delays = retries.build();
        let mut journal = Journal::default();
        loop {
            let report = match self.dry_run {
                true => self.reconciler.audit().await,
                false => self.reconciler.converge().await,
            };
            journal.log(&report);
            let after_failure = match report.verdict() {
                Verdict::Failed => delays.next(),
                _ => {
                    delays = retries.build();
                    None
                }
            };
            let pause = after_failure
                .into_iter()
                .chain(self.reconciler.next_retry())
                .fold(self.resync, Duration::min);
            tokio::select! {
                () = sleep(pause) => {}
                () = end_of_burst(self.reconciler.cluster()) => {}
            }
        }
    }
}

async fn end_of_burst(cluster: &dyn Cluster) {
    cluster.changed().await;
    let quiet = async { while timeout(QUIET, cluster.changed()).await.is_ok() {} };
    _ = timeout(LONGEST_BURST, quiet).await;
}

/// Logs what a report says that the one before it did not.
#[derive(Default)]
struct Journal {
    findings: BTreeSet<(Code, String, String)>,
    pending: BTreeSet<(String, String)>,
    summary: Option<(usize, usize, Verdict)>,
}

impl Journal {
    fn log(&mut self, report: &Report) {
        let known = std::mem::take(&mut self.findings);
        for finding in &report.findings {
            let key = (
                finding.code,
                finding.object.clone(),
                finding.message.clone(),
            );
            let (code, object, cause, remedy) = (
                finding.code,
                &finding.object,
                &finding.message,
                &finding.remedy,
            );
            match finding.severity {
                _ if known.contains(&key) => {}
                Severity::Error => tracing::error!(%code, object, cause, remedy, "finding"),
                Severity::Warning => tracing::warn!(%code, object, cause, remedy, "finding"),
                Severity::Note => tracing::info!(%code, object, cause, "finding"),
            }
            self.findings.insert(key);
        }
        let known = std::mem::take(&mut self.pending);
        for change in report.changes.iter().filter(|_| report.dry_run) {
            let key = (change.resource.clone(), change.summary.clone());
            if !known.contains(&key) {
                tracing::info!(
                    resource = change.title,
                    summary = change.summary,
                    "would write"
                );
            }
            self.pending.insert(key);
        }
        let reachable = report
            .services
            .iter()
            .filter(|service| service.reachable)
            .count();
        let (services, verdict) = (report.services.len(), report.verdict());
        if self.summary.replace((services, reachable, verdict))
            != Some((services, reachable, verdict))
        {
            tracing::info!(services, reachable, ?verdict, "pass ended");
        }
    }
}
