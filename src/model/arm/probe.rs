//! A load balancer's health probes.

use super::json::{Entry, Fields};
use crate::model::ResourceId;
use crate::model::address_record::AddressRecord;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Probe {
    pub id: ResourceId,
    pub port: u16,
    pub check: ProbeCheck,
    pub interval_seconds: u16,
    pub failures: u16,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum ProbeCheck {
    Tcp,
    Http(String),
    Https(String),
}

impl ProbeCheck {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Tcp => None,
            Self::Http(path) | Self::Https(path) => Some(path),
        }
    }

    fn in_arm(&self) -> &'static str {
        match self {
            Self::Tcp => "Tcp",
            Self::Http(_) => "Http",
            Self::Https(_) => "Https",
        }
    }
}

impl Probe {
    pub(super) fn read(id: ResourceId, properties: &Value) -> Self {
        let path = properties.text("requestPath").unwrap_or("/").to_owned();
        let check = if properties.says("protocol", "Http") {
            ProbeCheck::Http(path)
        } else if properties.says("protocol", "Https") {
            ProbeCheck::Https(path)
        } else {
            ProbeCheck::Tcp
        };
        // The stock providers each set only one of the two, and Azure fills the other in.
        let failures = properties.number("probeThreshold");
        Self {
            id,
            port: properties.number("port").unwrap_or_default(),
            check,
            interval_seconds: properties.number("intervalInSeconds").unwrap_or(15),
            failures: failures
                .max(properties.number("numberOfProbes"))
                .unwrap_or(2),
        }
    }
}

impl Entry for Probe {
    const ARRAY: &'static str = "probes";

    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn properties(&self) -> Value {
        json!({
            "protocol": self.check.in_arm(),
            "port": self.port,
            "requestPath": self.check.path(),
            "intervalInSeconds": self.interval_seconds,
            // Older API versions know only the first, and newer ones obey only the second.
            "numberOfProbes": self.failures,
            "probeThreshold": self.failures,
        })
    }

    fn describe(&self) -> String {
        if let Some(member) = crate::model::drain::recorded_member(self.id.name()) {
            return format!("unused probe that records the drain of {member}");
        }
        if let Some(record) = AddressRecord::read(self) {
            let has_owner = record.service.is_some() || record.is_requested;
            return match has_owner && record.orphaned_at.is_none() {
                true => "unused probe that records the address's owner".to_owned(),
                false => "unused probe that keeps the frontend and its address".to_owned(),
            };
        }
        let protocol = self.check.in_arm().to_ascii_uppercase();
        let path = self.check.path().unwrap_or_default();
        format!("probe {protocol} {}{path}", self.port)
    }
}
