//! The writes of this process that Azure has not finished.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::arm::Entry;
use super::{AzureState, AzureWrite, ResourceId, ServiceId};
use crate::model::arm::{LoadBalancer, SecurityGroup};

pub type InFlight = BTreeMap<ResourceId, Arc<RunningWrite>>;

#[derive(Debug)]
pub struct RunningWrite {
    services: BTreeSet<ServiceId>,
    /// Holds the one resource, as it was when the write was planned, unless it was Failed.
    before: AzureState,
}

impl RunningWrite {
    pub fn new(write: &AzureWrite, services: &BTreeSet<ServiceId>) -> Self {
        let mut before = AzureState::default();
        if let Some(resource) = write
            .before()
            .filter(|it| !it.has_failed() && !it.id.is_pool())
        {
            before.insert(resource.clone());
        }
        Self {
            services: services.clone(),
            before,
        }
    }

    pub fn security_group_before(&self, id: &ResourceId) -> Option<&SecurityGroup> {
        self.before.security_groups.get(id).map(AsRef::as_ref)
    }

    /// Whether a Service's part of the load balancer or NSG is the same however the write ends.
    pub fn leaves_alone(&self, id: &ResourceId, service: ServiceId, now: &AzureState) -> bool {
        let lbs = self
            .before
            .load_balancers
            .get(id)
            .zip(now.load_balancers.get(id));
        let groups = self
            .before
            .security_groups
            .get(id)
            .zip(now.security_groups.get(id));
        let is_same_on_lb = |(old, new): (&Arc<LoadBalancer>, &Arc<LoadBalancer>)| {
            same_part(&old.frontends, &new.frontends, service)
                && same_part(&old.rules, &new.rules, service)
                && same_part(&old.probes, &new.probes, service)
        };
        !self.services.contains(&service)
            && (lbs.is_some_and(is_same_on_lb)
                || groups.is_some_and(|(old, new)| same_part(&old.rules, &new.rules, service)))
    }
}

fn same_part<E: Entry>(old: &[E], new: &[E], service: ServiceId) -> bool {
    let is_its = |entry: &&E| entry.id().service_id() == Some(service);
    old.iter().filter(is_its).eq(new.iter().filter(is_its))
}
