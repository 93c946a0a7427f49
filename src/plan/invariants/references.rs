//! Nothing is left pointing at what is gone, and nothing of ours is left with nothing pointing at it.

use std::net::IpAddr;

use super::{Loss, Violation, Write};
use crate::model::ServiceId;
use crate::model::arm::{Frontend, LoadBalancer, Nic};
use crate::plan::desired::{Goal, nics_of_set};

/// Promise 10: any write may be the last.
pub fn finalizer_comes_first(write: &Write<'_>) -> Vec<Violation> {
    let is_unclaimed = |service_id: &&ServiceId| {
        let goal = write.desired.by_service.get(service_id);
        write.write.body().is_some() && matches!(goal, Some(Goal::Serve(it)) if !it.may_be_placed())
    };
    let unclaimed = write.services.iter().filter(is_unclaimed);
    unclaimed.map(|it| Loss::Tracking.of(*it)).collect()
}

/// Promise 7: an address leaves the status before it is given up.
pub fn status_stays_true(write: &Write<'_>) -> Vec<Violation> {
    let topology = write.topology;
    if let Some(public_ip) = topology.azure.public_ip(write.id()) {
        let is_shown =
            (public_ip.address).is_some_and(|it| topology.snapshot.cluster.publishes(it));
        return Vec::from_iter(
            (is_shown && write.write.body().is_none()).then(|| Loss::PublicIp.of(None)),
        );
    }
    let loses = |service_id: &ServiceId| {
        let addresses = addresses_given_up(write, *service_id)?;
        (!addresses.is_empty()).then(|| Loss::Addresses(addresses).of(*service_id))
    };
    write.services.iter().filter_map(loses).collect()
}

/// A public IP of the Service's own is not given up until it is deleted, so there the status can go
/// straight from the old address to the new.
fn addresses_given_up(write: &Write<'_>, service_id: ServiceId) -> Option<Vec<IpAddr>> {
    let (topology, lb) = (write.topology, write.id());
    let target = write.desired.by_service.get(&service_id)?.target_on(lb)?;
    let old = topology.entries_on(lb, service_id)?;
    let given_up = |frontend: &Frontend| {
        let address = topology.azure.address_of(frontend)?;
        let public_ip = (frontend.public_ip.as_ref()).and_then(|id| topology.azure.public_ip(id));
        let owner = public_ip.and_then(|it| topology.ownership.public_ip_owner(it));
        // Another Service that shares it could take over the port.
        let lingers = || owner == Some(service_id) && topology.services_on(&frontend.id).len() <= 1;
        let is_given_up = target.service.ingress.contains(&address)
            && !target.has_address(address)
            && !lingers()
            && write.entries_after(lb, service_id) != Some(old);
        is_given_up.then_some(address)
    };
    Some(old.frontends.iter().filter_map(given_up).collect())
}

/// Azure refuses to remove the frontend of a private link service.
pub fn link_keeps_its_frontend(write: &Write<'_>) -> Vec<Violation> {
    let (topology, lb) = (write.topology, write.id());
    let is_gone = |frontend: &Frontend| {
        let has_it = |lb: &LoadBalancer| lb.frontends.iter().any(|it| it.id == frontend.id);
        topology.link_on(&frontend.id).is_some()
            && !write.after().load_balancer(lb).is_some_and(has_it)
    };
    let removes_one = |service_id: &&ServiceId| {
        (topology.entries_on(lb, **service_id)).is_some_and(|old| old.frontends.iter().any(is_gone))
    };
    let removing = write.services.iter().filter(removes_one);
    removing.map(|it| Loss::LinkedFrontend.of(*it)).collect()
}

/// Azure lets a set of VMs into one public load balancer and one internal. The desired state minds
/// those that a set is in now, so this is about two that it would join in the same round.
pub fn set_has_one_load_balancer(write: &Write<'_>) -> Vec<Violation> {
    let topology = write.topology;
    let machine = (topology.machines.iter()).find(|it| it.nic.id() == write.id());
    let Some(machine) = machine else {
        return Vec::new();
    };
    let joins = |old: &Nic, lb: &LoadBalancer| {
        let is_in = |nic: &Nic| nic.load_balancers().any(|it| it == *lb.id());
        !is_in(old) && write.after().nics.get(old.id()).is_some_and(|it| is_in(it))
    };
    let all = || topology.azure.all_load_balancers();
    let has_rival = |lb: &LoadBalancer| {
        let mut rivals = all().filter(|it| it.id() != lb.id() && it.exposure() == lb.exposure());
        rivals.any(|rival| nics_of_set(topology, machine).any(|nic| joins(nic, rival)))
    };
    let has_two = all().any(|lb| joins(machine.nic, lb) && has_rival(lb));
    Vec::from_iter(has_two.then(|| Loss::SingleLoadBalancer.of(None)))
}
