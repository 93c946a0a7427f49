//! What the watches have seen, and which of it calls for a pass. No input or output happens here.
//!
//! A Service is heard of in two ways that race: its watch, and the answers to our own writes.
//! While a write is under way the watch's news of that Service is held back, and afterwards only
//! news that is newer than the answer counts. So an echo is no change, and nothing undoes a write.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use k8s_openapi::api::core::v1 as k8s;

use super::convert::Object;
use super::facts::{Endpoints, Facts, Key, Table, Version};
use crate::model::cluster::{Node, Service};
use crate::model::condition::Conditions;

#[derive(Default)]
pub struct Cache {
    facts: Facts,
    /// The kinds whose watch is running, after a whole list.
    current: BTreeSet<&'static str>,
    /// Services with a write under way, and the latest news of each that was held back.
    writing: BTreeMap<Key, Option<News<Service>>>,
    /// The versions that our writes made, until the watch gets that far.
    written: BTreeMap<Key, Version>,
    changed: bool,
}

/// The state of one object at some version.
pub struct News<Fact> {
    pub version: Version,
    /// `None` if it is gone, or of no interest.
    pub fact: Option<Fact>,
}

/// A kind that is kept in the cache.
pub trait Watched: Object {
    /// Where its facts go. EndpointSlices and Endpoints stand in for each other.
    const TABLE: &'static str;
    fn known_keys(cache: &Cache) -> Vec<Key>;

    fn hear(cache: &mut Cache, key: Key, news: News<Self::Fact>);

    /// Called just before the kind is listed.
    fn start_over(_cache: &mut Cache) {}
}

impl Cache {
    pub const KINDS: usize = 3;

    /// `None` unless every watch is running.
    pub fn facts(&self) -> Option<&Facts> {
        (self.current.len() == Self::KINDS).then_some(&self.facts)
    }

    /// Whether a pass has been called for since this was last asked.
    pub fn take_changed(&mut self) -> bool {
        mem::take(&mut self.changed)
    }

    pub fn set_current<K: Watched>(&mut self, current: bool) {
        if current {
            // Reads went to the server meanwhile, and may have seen what no watch did.
            self.changed |= self.current.insert(K::TABLE) && self.facts().is_some();
        } else {
            self.current.remove(K::TABLE);
        }
    }

    pub fn replace<K: Watched>(&mut self, version: Version, mut table: Table<K::Fact>) {
        let mut keys = BTreeSet::from_iter(K::known_keys(self));
        keys.extend(table.keys().cloned());
        for key in keys {
            let fact = table.remove(&key);
            K::hear(self, key, News { version, fact });
        }
    }

    pub fn begin_write(&mut self, key: &Key) {
        self.writing.entry(key.clone()).or_default();
    }

    /// `answer` is `None` if the write failed or was abandoned.
    pub fn end_write(&mut self, key: &Key, version_read: &str, answer: Option<News<Service>>) {
        if let Some(News { version, fact }) = answer {
            let old = store(&mut self.facts.services, key, fact);
            // If we were behind, the answer also holds someone else's change.
            self.changed |= old.is_none_or(|old| old.resource_version != version_read);
            self.written.insert(key.clone(), version);
        }
        if let Some(Some(held)) = self.writing.remove(key) {
            k8s::Service::hear(self, key.clone(), held);
        }
    }

    /// Whether news at `version` is at most as new as our own last write.
    fn is_outdated(&mut self, key: &Key, version: Version) -> bool {
        let Some(&written) = self.written.get(key) else {
            return false;
        };
        if version >= written {
            self.written.remove(key);
        }
        version <= written
    }
}

impl Watched for k8s::Node {
    const TABLE: &str = "nodes";
    fn known_keys(cache: &Cache) -> Vec<Key> {
        cache.facts.nodes.keys().cloned().collect()
    }

    fn hear(cache: &mut Cache, key: Key, news: News<Node>) {
        let old = store(&mut cache.facts.nodes, &key, news.fact);
        cache.changed |= old.as_ref() != cache.facts.nodes.get(&key);
    }
}

impl Watched for k8s::Service {
    const TABLE: &str = "services";
    fn known_keys(cache: &Cache) -> Vec<Key> {
        let keys = cache.facts.services.keys().chain(cache.writing.keys());
        keys.cloned().collect()
    }

    fn hear(cache: &mut Cache, key: Key, news: News<Service>) {
        if let Some(held) = cache.writing.get_mut(&key) {
            *held = Some(news);
        } else if !cache.is_outdated(&key, news.version) {
            // Two writers that disagree on a condition must not wake each other without end.
            let unversioned = |service| Service {
                resource_version: String::new(),
                conditions: Conditions::default(),
                ..service
            };
            let old = store(&mut cache.facts.services, &key, news.fact.clone());
            cache.changed |= old.map(unversioned) != news.fact.map(unversioned);
        }
    }

    /// The list will show every write made so far, even if a restored etcd now counts lower.
    fn start_over(cache: &mut Cache) {
        cache.written.clear();
    }
}

impl<K: Object<Fact = Endpoints>> Watched for K {
    const TABLE: &str = "endpoints";

    fn known_keys(cache: &Cache) -> Vec<Key> {
        cache.facts.endpoints.keys().cloned().collect()
    }

    fn hear(cache: &mut Cache, key: Key, news: News<Endpoints>) {
        let old = store(&mut cache.facts.endpoints, &key, news.fact.clone()).unwrap_or_default();
        let new = news.fact.unwrap_or_default();
        let matters = |service: &Service| {
            old.service != new.service
                || old.is_any_ready != new.is_any_ready
                || (service.local_traffic && old.nodes != new.nodes)
        };
        let mut services = [&old, &new]
            .into_iter()
            .filter_map(|it| cache.facts.services.get(&it.service));
        cache.changed |= old.api != new.api || services.any(matters);
    }
}

/// Returns what was there before.
fn store<Fact>(table: &mut Table<Fact>, key: &Key, fact: Option<Fact>) -> Option<Fact> {
    match fact {
        Some(fact) => table.insert(key.clone(), fact),
        None => table.remove(key),
    }
}

#[cfg(test)]
mod tests;
