//! Snapshot in, findings out: what is wrong now, whoever is to fix it. Pure, like `plan`.

mod cluster;
pub mod floating;
mod membership;
pub mod report;
mod service;
mod stock;

use crate::model::{Finding, Owner, Path, Topology};
pub use report::Report;

pub fn audit(topology: &Topology<'_>) -> Vec<Finding> {
    let mut findings = cluster::unread(topology);
    // These commands have one job each, and their plans say what there is to say about it.
    if topology.settings.mode.is_release() || topology.settings.api_only {
        return findings;
    }
    findings.extend(cluster::findings(topology));
    findings.extend(stock::findings(topology));
    for service in &topology.snapshot.cluster.services {
        let is_served = topology.ownership.owner(service) != Owner::Other;
        if is_served && service.wants_address() {
            findings.extend(service::findings(
                topology,
                service,
                Path::of(topology, service).as_ref(),
            ));
        }
    }
    findings
}
