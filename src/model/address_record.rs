//! Whose a frontend is, for when no rule on it says so any more.
//!
//! A frontend has no tags, and a load balancer has room for only 50. So the record is the path of
//! a probe that no rule uses, and that therefore sends nothing.

use super::arm::{Entry, Frontend, Probe, ProbeCheck};
use super::{ResourceId, ServiceId};

const NAME_ENDING: &str = "-address";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddressRecord {
    pub cluster_uid: String,
    /// `NAMESPACE/NAME` of an internal Service. None for a public one, and on a load balancer's last frontend.
    pub service: Option<String>,
    /// The Service named its address, which may be another Service's.
    pub is_requested: bool,
    /// When the Service was found to have vanished, in seconds since the epoch.
    pub orphaned_at: Option<u64>,
    /// The frontends that stay for this record's sake.
    pub frontends: Vec<ResourceId>,
}

impl AddressRecord {
    pub fn among(probes: &[Probe]) -> Option<Self> {
        probes.iter().find_map(Self::read)
    }

    pub fn read(probe: &Probe) -> Option<Self> {
        probe.id.name().strip_suffix(NAME_ENDING)?;
        let mut words = probe.check.path()?.strip_prefix("/masterlb/")?.split('/');
        let mut record = Self {
            cluster_uid: words.next()?.to_owned(),
            ..Self::default()
        };
        while let Some(word) = words.next() {
            match word {
                "service" => record.service = Some(format!("{}/{}", words.next()?, words.next()?)),
                "requested" => record.is_requested = true,
                "orphaned-at" => record.orphaned_at = words.next()?.parse().ok(),
                "frontend" => (record.frontends)
                    .push(probe.id.top_level().child(Frontend::ARRAY, words.next()?)),
                _ => {}
            }
        }
        Some(record)
    }

    pub fn to_probe(&self, lb: &ResourceId, service_id: ServiceId) -> Probe {
        let mut path = format!("/masterlb/{}", self.cluster_uid);
        path.extend(self.service.iter().map(|key| format!("/service/{key}")));
        path.extend(self.is_requested.then_some("/requested"));
        path.extend(self.orphaned_at.map(|time| format!("/orphaned-at/{time}")));
        path.extend((self.frontends.iter()).map(|id| format!("/frontend/{}", id.name())));
        Probe {
            id: lb.child(Probe::ARRAY, &format!("{service_id}{NAME_ENDING}")),
            port: 80,
            check: ProbeCheck::Http(path),
            interval_seconds: 15,
            failures: 2,
        }
    }
}
