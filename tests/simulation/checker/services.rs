//! Promises 4, 7 and 8: a Service's address is published late, withdrawn early and otherwise kept,
//! and a Service that works goes on working.

use serde_json::Value;

use super::entries::{items, text};
use super::{AzureWrite, Basis, FINALIZER, Verdict, require};
use crate::history::Kind;
use crate::support::checker::addresses::{check_not_released, check_published};
use crate::support::judge::{addresses, served_from};
use crate::support::trace::{CLIENT, Network, client_for};
use crate::world::{PERMITTED_CLIENT, World, is_paused_service, shown};

impl World {
    pub(super) fn check_services(
        &self,
        write: &AzureWrite<'_>,
        before: &Network,
        after: &Network,
        removes: bool,
    ) -> Verdict {
        for service in self.cluster.services().into_iter().map(shown) {
            let name = name(&service);
            let released = write.old.as_ref().filter(|_| write.call.method == "DELETE");
            let released = released.map(|ip| text(&ip["properties"], "ipAddress"));
            check_not_released(&service, |it| Some(it) == released)?;
            if self.must_stay_up(&service, write, removes) {
                let (old, new) = (reached(before, &service), reached(after, &service));
                let had_a_node = old
                    .as_ref()
                    .is_ok_and(|vms| vms.iter().any(|vm| self.should_serve(vm)));
                require(!had_a_node || new.is_ok(), || {
                    format!("Promise 4: {name} worked, and now does not: {new:?}")
                })?;
                let is_ours = items(&service["metadata"]["finalizers"]).contains(&FINALIZER.into());
                require(
                    !is_ours
                        || !self.is_breached(write.after, after, &service)
                        || self.is_breached(write.before, before, &service),
                    || format!("Promise 13: {name} is opened to anybody"),
                )?;
            }
        }
        Ok(())
    }

    /// A removal must rest on a live read of the cluster. Anything else may rest on a cache.
    fn must_stay_up(&self, service: &Value, write: &AzureWrite<'_>, removes: bool) -> bool {
        let (is_wanted, name, basis) = (self.wants_address(service), name(service), write.basis);
        let ledger = &self.facts().ledger;
        // What a Failed resource shows may not be in effect.
        let shown = write.old.as_ref().unwrap_or(&Value::Null);
        let known_since = Some(if removes { basis.round } else { basis.cache });
        is_wanted
            && shown["properties"]["provisioningState"] != "Failed"
            && ledger.edited_at.get(name).copied() < known_since
            && ledger.nodes_changed_at < known_since
            && !ledger.was_disturbed(basis)
            && !ledger.is_moving(name)
            && !ledger.has_purged
            && !(ledger.has_released && self.is_moved_by_release(service))
    }

    /// The stock provider tells an internal load balancer by its name, so `release` moves a Service
    /// off any other. It says so first.
    fn is_moved_by_release(&self, service: &Value) -> bool {
        let is_misnamed = self
            .layout()
            .internal_api_load_balancer_id()
            .is_some_and(|id| !id.ends_with("-internal"));
        is_misnamed
            && service["spec"]["loadBalancerClass"].is_null()
            && addresses(service).iter().any(|it| client_for(it) != CLIENT)
    }

    pub fn check_service_write(
        &self,
        before: Value,
        after: Option<Value>,
        basis: Basis,
    ) -> Verdict {
        require(!is_paused_service(&before), || {
            format!("Pause: {} is written", name(&before))
        })?;
        let (before, Some(after)) = (shown(before), after.map(shown)) else {
            return Ok(());
        };
        let (old, new, name) = (addresses(&before), addresses(&after), name(&after));
        let is_wanted = self.wants_address(&after);
        let ledger = &mut self.facts().ledger;
        if old.iter().any(|address| !new.contains(address)) {
            require(
                !is_wanted || ledger.has_purged || ledger.is_moving(name),
                || format!("Promise 8: {name} had {old:?}, and now has {new:?}"),
            )?;
        }
        if new.iter().all(|address| old.contains(address)) {
            return Ok(());
        }
        ledger.check_heir(name, &new)?;
        ledger.note_new_address(name);
        require(
            !ledger
                .endpoints
                .iter()
                .any(|endpoint| new.contains(&endpoint.address)),
            || format!("Promise 2: {name} is given {new:?}, where the API or SSH is"),
        )?;
        let path = reached(&self.network_of_nodes(), &after);
        let is_misled = ledger.was_disturbed(basis) || ledger.nodes_changed_at >= Some(basis.cache);
        check_published(&after, path)
            .or_else(|early| require(is_misled || self.reaches_one_node(&after), || early))
    }

    fn reaches_one_node(&self, service: &Value) -> bool {
        let machines = self.layout().machines();
        machines.iter().any(|one| {
            let mut network = self.network_of_nodes();
            for other in machines.iter().filter(|other| other.name != one.name) {
                network.ignore(&other.vm_id);
            }
            reached(&network, service).is_ok()
        })
    }

    /// A VM that is no Node may be stuck in a pool. Nothing new is opened for it.
    pub(super) fn network_of_nodes(&self) -> Network {
        let mut network = self.network(&self.mock.state());
        for machine in self.layout().machines() {
            if self.node(&machine.name).is_none() {
                network.ignore(&machine.vm_id);
            }
        }
        network
    }

    pub(super) fn wants_address(&self, service: &Value) -> bool {
        let kind = self.facts().specs.get(name(service)).map(|spec| spec.kind);
        matches!(kind, Some(Kind::OurClass | Kind::NoClass | Kind::Exposed))
    }
}

/// The VMs that take every port at every address of the Service, from a client that it admits.
pub(super) fn reached(network: &Network, service: &Value) -> Result<Vec<String>, String> {
    let mut common: Option<Vec<String>> = None;
    for address in addresses(service) {
        let client = match client_for(&address) {
            CLIENT if has_source_ranges(service) => PERMITTED_CLIENT,
            other => other,
        };
        let mut vms = served_from(network, service, client)?;
        vms.retain(|vm| common.as_ref().is_none_or(|common| common.contains(vm)));
        common = Some(vms);
    }
    common.ok_or_else(|| "it has no address".into())
}

pub(super) fn has_source_ranges(service: &Value) -> bool {
    !items(&service["spec"]["loadBalancerSourceRanges"]).is_empty()
}

pub(super) fn name(service: &Value) -> &str {
    text(&service["metadata"], "name")
}
