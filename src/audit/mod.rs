//! Snapshot in, findings out: what is wrong now, whoever is to fix it. Pure, like `plan`.

mod cluster;
mod membership;
pub mod report;
mod service;

use crate::model::{Finding, Owner, Path, Topology};
pub use report::Report;

pub fn audit(topology: &Topology<'_>) -> Vec<Finding> {
    let mut findings = cluster::findings(topology);
    for service in &topology.snapshot.cluster.services {
        let is_served = topology.ownership.owner(service) != Owner::Other;
        if is_served && service.is_load_balancer && !service.deleting {
            findings.extend(service::findings(
                topology,
                service,
                Path::of(topology, service).as_ref(),
            ));
        }
    }
    findings
}
