//! The steps from what Azure has to the desired state. Which of them may go now is for `schedule`.

mod load_balancers;
mod members;
mod private_links;
mod public_ips;
mod security_rules;

use std::collections::BTreeSet;

pub use public_ips::spares;

use super::desired::DesiredState;
use super::floating::ApiLoadBalancer;
use super::invariants::NsgGaps;
use super::step::{Need, Step};
use crate::model::{Finding, ServiceId};
use crate::network::Topology;

pub struct Diff<'a> {
    topology: &'a Topology<'a>,
    desired: &'a DesiredState<'a>,
    pub steps: Vec<Step<'a>>,
    pub findings: Vec<Finding>,
    /// Services whose next step cannot be told until another step is done.
    pub unsettled: BTreeSet<ServiceId>,
    pub nsg_gaps: NsgGaps,
}

pub fn diff<'a>(desired: &'a DesiredState<'a>, api_lbs: &[ApiLoadBalancer<'_>]) -> Diff<'a> {
    let mut diff = Diff {
        topology: desired.topology,
        desired,
        steps: Vec::new(),
        findings: Vec::new(),
        unsettled: BTreeSet::new(),
        nsg_gaps: NsgGaps::default(),
    };
    diff.public_ips();
    diff.security_rules(api_lbs);
    diff.members();
    diff.load_balancers();
    diff.private_links();
    diff
}

impl Diff<'_> {
    /// For what may go once a leaving Service is off every load balancer. `None` while it is not.
    fn after_leaving(&self, service_id: ServiceId) -> Option<Vec<Need>> {
        let all = self.topology.load_balancers();
        let needs = all.map(|lb| Need::AtRestFor(lb.id().clone(), service_id));
        (self.desired.has_left_load_balancers(service_id)).then(|| needs.collect())
    }
}
