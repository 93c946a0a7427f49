//! Runs the checker after every accepted write, for the promises that are about every moment.

use std::collections::BTreeMap;
use std::sync::Mutex;

use masterlb::cluster::MemoryCluster;
use masterlb::mock::State;
use masterlb::model::ServiceChange;
use masterlb::model::cluster::ServiceEdit;
use serde_json::Value;

use crate::support::checker::addresses::{check_not_released, check_published, is_in};
use crate::support::checker::connectivity::{self, OriginalEgress};
use crate::support::checker::entries;
use crate::support::checker::foreign::{check_kept, check_order};
use crate::support::judge;
use crate::support::trace::Network;
use crate::support::world::World;

pub type Contents = BTreeMap<String, Value>;

pub fn everything(world: &World) {
    foreign_entries(world);
    api_and_ssh(world);
    egress(world);
    status(world);
}

/// All that is in Azure now counts as foreign.
pub fn foreign_entries(world: &World) {
    let before = world.azure();
    let check = move |state: &State| assert_kept(&before, &judge::contents(state));
    world.mock.after_write(check);
}

/// That `now` has all of `before`, in the same order, and differs only by new resources and entries.
pub fn assert_kept(before: &Contents, now: &Contents) {
    let is_our_tag = |key: &str| key.contains("/tags/masterlb-also-in-");
    for (id, old) in before {
        let new = now.get(id);
        let [old_entries, new_entries] = [Some(old), new].map(|it| entries::of(it.cloned()));
        check_kept(&old_entries, &new_entries, |key, _, _| is_our_tag(key)).unwrap();
        let is_new_tag = |key: &&String| {
            key.contains("/tags/") && !old_entries.contains_key(*key) && !is_our_tag(key)
        };
        assert_eq!(new_entries.keys().find(is_new_tag), None);
        check_order(old, new.unwrap_or(&Value::Null)).unwrap();
    }
}

/// Every ID in a resource: its own, its entries' and those that they refer to.
pub fn ids(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => (fields.values().flat_map(ids))
            .chain(value["id"].as_str())
            .collect(),
        Value::Array(items) => items.iter().flat_map(ids).collect(),
        _ => Vec::new(),
    }
}

/// Connections to the API and to SSH keep arriving exactly where they do now.
pub fn api_and_ssh(world: &World) {
    let state = world.mock.state();
    let endpoints = connectivity::endpoints(&world.layout, &state);
    let network = Network::read(&state);
    let before = Vec::from_iter(endpoints.iter().map(|it| it.deliveries(&network)));
    assert!(before.iter().all(|it| !it.is_empty()), "{before:?}");
    world.mock.after_write(move |state| {
        let network = Network::read(state);
        for (endpoint, before) in endpoints.iter().zip(&before) {
            let after = endpoint.deliveries(&network);
            endpoint.check(before, &after).unwrap();
            assert_eq!(after.len(), before.len(), "{endpoint:?} reaches {after:?}");
        }
    });
}

/// Each VM keeps its egress, by each protocol. Only default access may give way to another kind.
pub fn egress(world: &World) {
    let before = Network::read(&world.mock.state());
    let original = OriginalEgress::of(&world.layout, &before);
    (world.mock).after_write(move |state| {
        original
            .check(&before, &Network::read(state), |_| true)
            .unwrap()
    });
}

/// A status is written only with a complete path, and never shows an address that was released.
pub fn status(world: &World) {
    let (azure, cluster) = (world.mock.control(), world.cluster.clone());
    let shown = Mutex::new(BTreeMap::new());
    world.cluster.after_write(move |cluster, change| {
        let ServiceEdit::Ingress(new) = &change.edit else {
            return;
        };
        // To withdraw one family's address and leave the other's is to publish nothing.
        let old = shown
            .lock()
            .unwrap()
            .insert(change.uid.clone(), new.clone());
        if !old.is_some_and(|old| new.len() < old.len() && new.iter().all(|it| old.contains(it))) {
            assert_true_if_published(&azure.state(), cluster, change);
        }
    });
    world.mock.after_write(move |state| {
        let is_held = |address: &str| {
            ["publicIPAddresses", "loadBalancers"]
                .iter()
                .any(|it| is_in(state, it, address))
        };
        for service in cluster.services() {
            // Any further address may be an additional one, which Azure need not hold.
            let first = judge::address(&service);
            check_not_released(&service, |it| Some(it) == first.as_deref() && !is_held(it))
                .unwrap();
        }
    });
}

pub fn assert_true_if_published(state: &State, cluster: &MemoryCluster, change: &ServiceChange) {
    if matches!(&change.edit, ServiceEdit::Ingress(addresses) if !addresses.is_empty()) {
        let key = &change.key;
        let service = cluster.service(&key.namespace, &key.name).unwrap();
        check_published(&service, judge::served_by(state, &service)).unwrap();
    }
}
