//! A resource's body while its entries are being edited, with a line for each edit.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::arm::{Entry, Resource, remove_named, set_tag, upsert_entry};
use crate::model::finding::list;
use crate::model::{AzureWrite, Change, ServiceId, Write};

pub struct Draft {
    pub body: Value,
    pub details: Vec<String>,
}

impl Draft {
    pub fn new(body: Value) -> Self {
        Self {
            body,
            details: Vec::new(),
        }
    }

    /// Turns the entries `old` into `new`, and touches no others.
    pub fn replace<E: Entry>(&mut self, old: &[E], new: &[E], purpose: &str) {
        for entry in old
            .iter()
            .filter(|entry| new.iter().all(|kept| kept.id() != entry.id()))
        {
            remove_named(&mut self.body, E::ARRAY, |name| {
                name.eq_ignore_ascii_case(entry.id().name())
            });
            self.details
                .push(format!("- {} ({purpose})", entry.describe()));
        }
        for entry in new.iter().filter(|entry| !old.contains(entry)) {
            upsert_entry(&mut self.body, entry);
            let line = match old.iter().find(|known| known.id() == entry.id()) {
                Some(known) => format!(
                    "~ {}{} ({purpose})",
                    entry.describe(),
                    difference(known, entry)
                ),
                None => format!("+ {} ({purpose})", entry.describe()),
            };
            self.details.push(line);
        }
    }

    /// With `None`, removes it.
    pub fn set_tag(&mut self, name: &str, value: Option<&str>) {
        set_tag(&mut self.body, name, value);
        self.details
            .push(value.map_or(format!("- tag {name}"), |value| {
                format!("~ tag {name}={value}")
            }));
    }

    /// For a resource that Azure left Failed: sending it again, changed or not, is the fix.
    pub fn resend_after_failure(&mut self) {
        self.details
            .push("~ sent again, because its last operation failed".to_owned());
    }

    /// The write that sends a Failed resource again as it is.
    pub fn resend(resource: &Resource) -> (AzureWrite, Vec<String>) {
        let (before, mut draft) = (resource.clone(), Self::new(resource.body()));
        draft.resend_after_failure();
        let Self { body, details } = draft;
        (AzureWrite::Update { before, body }, details)
    }

    pub fn into_change(
        self,
        write: impl FnOnce(Value) -> AzureWrite,
        services: BTreeSet<ServiceId>,
    ) -> Change {
        Change {
            write: Write::Azure(write(self.body)),
            details: self.details,
            services,
        }
    }
}

/// What the entry was or, where its description would show no change, each property's old and new value.
fn difference<E: Entry>(old: &E, new: &E) -> String {
    if old.describe() != new.describe() {
        return format!(", where it was {}", old.describe());
    }
    let (before, after) = (old.properties(), new.properties());
    let changed = after
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| before[key] != **value);
    let each =
        changed.map(|(key, value)| format!("{key} from {} to {}", show(&before[key]), show(value)));
    format!(": {}", list(each))
}

/// A reference goes by its name.
fn show(value: &Value) -> String {
    match (value, value["id"].as_str()) {
        (_, Some(id)) => id.rsplit('/').next().unwrap_or(id).to_owned(),
        (Value::Null, _) => "unset".to_owned(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(values), _) => format!("[{}]", list(values.iter().map(show))),
        (other, _) => other.to_string(),
    }
}
