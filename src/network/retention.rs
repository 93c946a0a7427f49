//! Why an address stays although no Service has it. A deleted address is gone for good, and a
//! Service that vanished past its finalizer is likely to come back from a backup.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::ownership::{listed_services, made_for};
use super::{Entries, Topology};
use crate::model::address_record::AddressRecord;
use crate::model::arm::{LoadBalancer, Provisioning, PublicIp};
use crate::model::intent::retains_address;
use crate::model::names::{ORPHANED_AT_TAG, RELEASED_TAG, RETAINED_FOR_TAG, list_of_services};
use crate::model::{Release, ResourceId, Service, ServiceId};

/// A stamp this recent may be for the very Service whose rules are still to be removed.
const RECENT_SECONDS: u64 = 3600;

/// The claims on a public IP of ours, by `NAMESPACE/NAME`, which outlast a Service's UID.
#[derive(Debug, Default)]
pub struct Retention {
    /// The Services that asked for it to outlive them.
    pub retained_for: BTreeSet<String>,
    /// The Services that used it and have vanished.
    pub awaited: Vec<String>,
    /// When the wait for those began, in seconds since the epoch.
    pub orphaned_at: Option<u64>,
    /// Its Services gave it up, and go before it can. Their absence is then no reason to wait.
    pub is_released: bool,
}

impl Retention {
    /// Whether the address must not be deleted.
    pub fn holds(&self) -> bool {
        !self.retained_for.is_empty() || self.orphaned_at.is_some()
    }

    /// The tags that record this, with `None` for one that should be absent.
    pub fn tags(&self) -> [(&'static str, Option<String>); 3] {
        let keys = list_of_services(self.retained_for.iter().map(String::as_str));
        [
            (RETAINED_FOR_TAG, (!keys.is_empty()).then_some(keys)),
            (RELEASED_TAG, self.is_released.then(|| "true".to_owned())),
            (ORPHANED_AT_TAG, self.orphaned_at.map(show_time)),
        ]
    }
}

impl<'a> Topology<'a> {
    /// `is_used` says whether some Service is to have the address.
    pub fn retention(&self, public_ip: &PublicIp, is_used: bool) -> Retention {
        if self.settings.is_purge() || self.ownership.is_outbound_ip(public_ip.id()) {
            return Retention::default();
        }
        let ownership = &self.ownership;
        let retained_for = self.retained_for(public_ip);
        let is_present = |service: &Service| {
            ownership.owns(service.service_id())
                || (public_ip.address).is_some_and(|it| service.ingress.contains(&it))
        };
        let awaited: Vec<String> = listed_services(public_ip)
            .filter(|key| !ownership.service_named(key).is_some_and(is_present))
            .filter(|key| !retained_for.contains(*key))
            .map(str::to_owned)
            .collect();
        let stamp = public_ip.resource.tag(ORPHANED_AT_TAG).and_then(parse_time);
        let is_gone = |service_id: &ServiceId| ownership.service(*service_id).is_none();
        let users = self.services_at(public_ip);
        // A Service of the same name may be back, and not want the address yet.
        let is_abandoned = || {
            made_for(public_ip).iter().all(is_gone)
                && users.iter().all(is_gone)
                && (stamp.is_some()
                    || !users.is_empty()
                    || listed_services(public_ip).next().is_none())
        };
        let is_on_last_frontend = || {
            let mut holders = public_ip
                .attached_to
                .iter()
                .flat_map(|it| self.record_holders(it));
            holders.any(|holder| holder == ownership.last_frontend_holder())
        };
        let is_released = !is_used
            && retained_for.is_empty()
            && (public_ip.resource.tag(RELEASED_TAG).is_some()
                || (awaited.is_empty() && stamp.is_none() && is_on_last_frontend()));
        let is_orphan = ownership.made(&public_ip.resource)
            && !is_released
            && (!awaited.is_empty() || (!is_used && retained_for.is_empty() && is_abandoned()));
        // Each Service that vanishes from a shared address begins the wait anew.
        let is_recent = |time: &u64| self.snapshot.now.as_secs() < time + RECENT_SECONDS;
        let since = stamp.filter(|time| is_recent(time) || !users.iter().any(is_gone));
        let orphaned_at = self.still_waiting_since(since).filter(|_| is_orphan);
        Retention {
            retained_for,
            awaited: orphaned_at.map_or(Vec::new(), |_| awaited),
            orphaned_at,
            is_released,
        }
    }

    /// A Service that has the address has the say. Otherwise the last word that it left stands.
    fn retained_for(&self, public_ip: &PublicIp) -> BTreeSet<String> {
        let mut keys: BTreeSet<String> = tagged_retainers(public_ip).map(str::to_owned).collect();
        let users = self
            .services_at(public_ip)
            .into_iter()
            .chain(made_for(public_ip));
        for service in users.filter_map(|service_id| self.ownership.service(service_id)) {
            match retains_address(service) {
                true => keys.insert(service.key.to_string()),
                false => keys.remove(&service.key.to_string()),
            };
        }
        keys
    }

    /// The Services that have rules on the frontend with this public IP.
    pub fn services_at(&self, public_ip: &PublicIp) -> BTreeSet<ServiceId> {
        let frontend = public_ip.attached_to.as_ref();
        frontend.map_or(BTreeSet::new(), |id| self.services_on(id))
    }

    /// Whether the Service takes the place of a gone one that this public IP was made for. One that
    /// only shared and retained it comes after that one, for as long as that may return.
    pub fn is_heir(&self, service: &Service, public_ip: &PublicIp) -> bool {
        let (key, holder) = (service.key.to_string(), listed_services(public_ip).next());
        let may_return = |holder: &str| {
            let retention = self.retention(public_ip, false);
            let is_back = self
                .ownership
                .service_named(holder)
                .is_some_and(|it| it.wants_address() && it.ingress.is_empty());
            is_back
                || retention
                    .awaited
                    .iter()
                    .chain(&retention.retained_for)
                    .any(|it| it == holder)
        };
        made_for(public_ip).is_some_and(|it| self.ownership.service(it).is_none())
            && (holder == Some(&key)
                || (tagged_retainers(public_ip).any(|it| it == key)
                    && !holder.is_some_and(may_return)))
    }

    /// What gone Services of this one's name have left on internal load balancers, newest first.
    pub fn predecessors(&self, service: &Service) -> Vec<(AddressRecord, &Entries)> {
        let key = service.key.to_string();
        let mut found: Vec<_> = (self.orphaned_records())
            .filter(|(record, _)| record.service.as_ref() == Some(&key))
            .collect();
        found.sort_by_key(|(record, _)| record.orphaned_at.map(std::cmp::Reverse));
        found
    }

    /// What stays of a vanished internal Service: its frontends, and the record that names them.
    /// That ends with the grace, or once a new Service of its name has an address.
    pub fn retained_entries(&self, lb: &LoadBalancer, service_id: ServiceId) -> Option<Entries> {
        let entries = self.entries_on(lb.id(), service_id)?;
        let record = entries.record()?;
        let heir = self.ownership.service_named(record.service.as_ref()?);
        let has_record = |heir: &Service| {
            let is_in_effect = |lb: &LoadBalancer| lb.resource.state == Provisioning::Succeeded;
            (self.entries_of(heir.service_id()).iter()).any(|(lb, it)| {
                is_in_effect(lb) && it.record().is_some_and(|it| it.service.is_some())
            })
        };
        if self.ownership.service(service_id).is_some()
            || heir.is_some_and(has_record)
            || entries.frontends.is_empty()
            || self.settings.is_purge()
        {
            return None;
        }
        let record = AddressRecord {
            cluster_uid: self.snapshot.cluster.uid.clone(),
            orphaned_at: Some(self.still_waiting_since(record.orphaned_at)?),
            frontends: entries.frontends.iter().map(|it| it.id.clone()).collect(),
            ..record
        };
        Some(Entries {
            frontends: entries.frontends.clone(),
            rules: Vec::new(),
            probes: vec![record.to_probe(lb.id(), service_id)],
        })
    }

    /// The prefixes whose address records keep this frontend in place.
    pub fn record_holders(&self, frontend: &ResourceId) -> impl Iterator<Item = ServiceId> {
        let probes = self
            .azure
            .load_balancer(frontend)
            .into_iter()
            .flat_map(|lb| &lb.probes);
        probes
            .filter(|it| AddressRecord::read(it).is_some_and(|it| it.frontends.contains(frontend)))
            .filter_map(|probe| probe.id.service_id())
    }

    /// The start of a wait that goes on or begins now. `release` does not know the controller's
    /// grace, so it ends none.
    fn still_waiting_since(&self, stamp: Option<u64>) -> Option<u64> {
        let now = self.snapshot.now.as_secs();
        let since = stamp.unwrap_or(now);
        (now < self.end_of_grace(since) || self.settings.release == Some(Release::HandBack))
            .then_some(since)
    }

    pub fn end_of_grace(&self, orphaned_at: u64) -> u64 {
        orphaned_at.saturating_add(self.settings.orphan_grace())
    }
}

fn tagged_retainers(public_ip: &PublicIp) -> impl Iterator<Item = &str> {
    let tag = public_ip.resource.tag(RETAINED_FOR_TAG).unwrap_or_default();
    tag.split(',').map(str::trim).filter(|key| !key.is_empty())
}

pub fn show_time(seconds: u64) -> String {
    let time = i64::try_from(seconds)
        .ok()
        .and_then(|it| Timestamp::from_second(it).ok());
    time.unwrap_or(Timestamp::MAX).to_string()
}

fn parse_time(text: &str) -> Option<u64> {
    text.parse::<Timestamp>().ok()?.as_second().try_into().ok()
}
