//! Takes what is ours out of a resource as it was and as it would be. The rest must be equal.

use serde_json::Value;

use crate::model::arm::{
    Entry, Frontend, LoadBalancer, Nic, Pool, Probe, Rule, SecurityGroup, SecurityRule,
    remove_named,
};
use crate::model::{AzureState, AzureWrite, ResourceId, ResourceKind, Topology};

pub fn is_untouched(topology: &Topology<'_>, write: &AzureWrite, after: &AzureState) -> bool {
    let (id, before) = (write.id(), topology.azure);
    let owns_public_ip = |state: &AzureState| {
        state
            .public_ip(id)
            .is_some_and(|ip| topology.ownership.public_ip_owner(ip).is_some())
    };
    match (id.kind(), write) {
        (Some(ResourceKind::PublicIp), AzureWrite::Create { .. }) => {
            before.resource(id).is_none() && owns_public_ip(after)
        }
        (Some(ResourceKind::LoadBalancer), AzureWrite::Create { .. }) => {
            before.resource(id).is_none()
        }
        (Some(ResourceKind::PublicIp), AzureWrite::Update { before: old, body }) => {
            owns_public_ip(before) && old.json["properties"] == body["properties"]
        }
        (Some(ResourceKind::PublicIp), AzureWrite::Delete { .. }) => owns_public_ip(before),
        (Some(ResourceKind::LoadBalancer), AzureWrite::Delete { .. }) => before
            .load_balancer(id)
            .is_some_and(|lb| topology.is_disposable(lb)),
        (Some(ResourceKind::LoadBalancer), AzureWrite::Update { .. }) => same(
            before.load_balancers.get(id),
            after.load_balancers.get(id),
            |lb| of_load_balancer(topology, lb),
        ),
        (Some(ResourceKind::SecurityGroup), AzureWrite::Update { .. }) => same(
            before.security_groups.get(id),
            after.security_groups.get(id),
            |group| of_security_group(topology, group),
        ),
        (Some(ResourceKind::Nic), AzureWrite::Update { .. }) => {
            same(before.nics.get(id), after.nics.get(id), |nic| {
                of_nic(topology, nic)
            })
        }
        _ => false,
    }
}

fn same<T>(before: Option<T>, after: Option<T>, foreign_part: impl Fn(T) -> Value) -> bool {
    let without_etag = |resource| {
        let mut part = foreign_part(resource);
        part.as_object_mut().map(|fields| fields.remove("etag"));
        part
    };
    before
        .zip(after)
        .is_some_and(|(before, after)| without_etag(before) == without_etag(after))
}

/// An entry of ours that a foreign rule uses counts as foreign too.
fn of_load_balancer(topology: &Topology<'_>, lb: &LoadBalancer) -> Value {
    let ownership = &topology.ownership;
    let foreign_rules: Vec<&Rule> = ownership.foreign_rules(lb).collect();
    let is_borrowed = |id: &ResourceId| {
        let refers = |rule: &&Rule| {
            rule.frontend
                .iter()
                .chain(&rule.probe)
                .chain(&rule.pools)
                .any(|used| used == id)
        };
        lb.translates_through(id) || foreign_rules.iter().any(refers)
    };
    let mut body = lb.resource.body();
    for array in [Frontend::ARRAY, Rule::ARRAY, Probe::ARRAY, Pool::ARRAY] {
        remove_named(&mut body, array, |name| {
            let id = lb.id().child(array, name);
            let is_ours = if array == Pool::ARRAY {
                ownership.is_our_pool(&id)
            } else {
                ownership.owns_entry(name)
            };
            is_ours && !is_borrowed(&id)
        });
    }
    body
}

fn of_security_group(topology: &Topology<'_>, group: &SecurityGroup) -> Value {
    let ours = group
        .rules
        .iter()
        .filter(|rule| topology.ownership.security_rule_owner(rule).is_some());
    let names: std::collections::BTreeSet<&str> = ours.map(|rule| rule.id.name()).collect();
    let mut body = group.resource.body();
    remove_named(&mut body, SecurityRule::ARRAY, |name| names.contains(name));
    body
}

/// The stock provider's pool is ours to empty only where the whole load balancer is about to go.
fn of_nic(topology: &Topology<'_>, nic: &Nic) -> Value {
    let is_ours = |pool: &&ResourceId| {
        topology.ownership.is_our_pool(pool)
            || topology
                .azure
                .load_balancer(pool)
                .is_some_and(|lb| topology.is_disposable(lb))
    };
    let ours: Vec<ResourceId> = nic.pools().filter(is_ours).cloned().collect();
    nic.body_with(&[], &ours)
}
