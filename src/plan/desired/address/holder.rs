//! Who has an address now, and so whether a Service gets it, shares it, waits for it or is refused.

use std::net::IpAddr;

use super::{Choice, Request, Reservation, invalid};
use crate::model::arm::Frontend;
use crate::model::intent::{LOAD_BALANCER, asks_for};
use crate::model::{Problem, ResourceId, Service, ServiceId};
use crate::network::ownership::service_id_of;
use crate::network::{Entries, Owner};
use crate::plan::desired::with_pinned;

pub(super) const ASK_ANOTHER: &str = "Ask for another address, or for none.";

/// An address that a Service is after.
pub(super) struct Claim<'a> {
    /// What to call it.
    pub what: String,
    pub address: Option<IpAddr>,
    pub public_ip: Option<&'a ResourceId>,
    /// The frontend, IP configuration or NAT gateway that has it.
    pub holder: Option<&'a ResourceId>,
}

impl Claim<'_> {
    fn is_reserved_by(&self, reservation: &Reservation<'_>) -> bool {
        (self.address.is_some() && reservation.address == self.address)
            || (self.public_ip.is_some()
                && reservation.frontend.public_ip.as_ref() == self.public_ip)
    }

    fn is_shown_by(&self, service: &Service) -> bool {
        self.address.is_some_and(|it| service.ingress.contains(&it))
    }

    /// If the frontend has another public IP, the lists of public IPs and of load balancers disagree,
    /// so one of them lags.
    fn on<'f>(&self, frontend: &'f Frontend) -> Holding<'f> {
        match frontend.public_ip.as_ref() == self.public_ip {
            true => Holding::Frontend(frontend),
            false => Holding::Leaving,
        }
    }

    fn taken_by(&self, other: &Service) -> Problem {
        let message = format!("{} is in use by Service {}.", self.what, other.key);
        invalid(message, ASK_ANOTHER)
    }
}

enum Holding<'a> {
    Nobody,
    /// A frontend that is being removed.
    Leaving,
    /// A frontend on the Service's own load balancer, which it may use.
    Frontend(&'a Frontend),
}

impl<'a> Request<'a> {
    /// `new` makes the frontend, if no Service has or is about to get one with this address.
    pub(super) fn settle(
        &self,
        claim: &Claim<'a>,
        new: impl FnOnce(ResourceId) -> Frontend,
    ) -> Result<Choice, Problem> {
        let holding = match claim.holder {
            Some(holder) => self.holding(claim, holder)?,
            None => Holding::Nobody,
        };
        let reservation = self.reserved.iter().find(|it| claim.is_reserved_by(it));
        let frontend = match (&holding, reservation) {
            (Holding::Frontend(frontend), _) => Frontend::clone(frontend),
            (_, Some(reservation)) => {
                self.check_sharing(claim, reservation.service, &reservation.frontend.id)?;
                reservation.frontend.clone()
            }
            (Holding::Leaving, None) => new(self.new_frontend_id()?),
            (Holding::Nobody, None) => {
                self.check_unpublished(claim)?;
                new(self.new_frontend_id()?)
            }
        };
        Ok(Choice {
            is_free: !matches!(holding, Holding::Leaving) && !self.awaits_another(&frontend),
            frontend,
            address: claim.address,
        })
    }

    /// Whether another Service has yet to move this frontend from its old address. Only that one's
    /// write may, since its status shows the old one.
    fn awaits_another(&self, frontend: &Frontend) -> bool {
        let mut existing = (self.pool_plan.existing.into_iter()).flat_map(|lb| &lb.frontends);
        existing.any(|old| old.id == frontend.id && old != frontend)
            && (self.reserved.iter()).any(|other| other.frontend.id == frontend.id)
    }

    /// The other Services that have rules on a frontend.
    pub(super) fn others_on(&self, frontend: &ResourceId) -> impl Iterator<Item = ServiceId> {
        let users = self.topology.services_on(frontend).into_iter();
        users.filter(|service_id| *service_id != self.service.service_id())
    }

    fn holding(&self, claim: &Claim<'a>, holder: &ResourceId) -> Result<Holding<'a>, Problem> {
        let (topology, what) = (self.topology, &claim.what);
        if topology.is_api_frontend(holder) {
            return Err(invalid(
                format!(
                    "{what} belongs to the Kubernetes API. Nodes would bind it for this Service, and \
                     could lose the API."
                ),
                ASK_ANOTHER,
            ));
        }
        let is_here = holder.top_level() == self.pool_plan.lb_id;
        if let Some(own) = self.frontends().find(|own| own.id == *holder) {
            return Ok(match is_here {
                true => claim.on(own),
                false => Holding::Leaving,
            });
        }
        let foreign = || {
            let (noun, owner) = (holder.noun(), holder.top_level());
            let message = format!("{what} is in use by {noun} {}.", owner.name());
            invalid(message, ASK_ANOTHER)
        };
        let lb = topology.azure.load_balancer(holder).ok_or_else(foreign)?;
        let frontend = lb.frontends.iter().find(|found| found.id == *holder);
        let frontend = frontend.ok_or_else(foreign)?;
        let namesake = service_id_of(frontend).ok_or_else(foreign)?;
        let mut users: Vec<ServiceId> = self.others_on(holder).collect();
        let mut is_retained = false;
        if users.is_empty() {
            users.extend(topology.record_holders(holder));
            is_retained = !users.is_empty();
        }
        if users.is_empty() {
            users.push(namesake);
        }
        let is_pinned = |service_id: &ServiceId| {
            let pinned = with_pinned(topology, lb, *service_id, Entries::default());
            pinned.frontends.contains(frontend)
        };
        let is_pinned = users.iter().any(is_pinned);
        if is_retained && !is_pinned && users.iter().all(|it| topology.ownership.is_leaving(*it)) {
            let is_last = lb.frontends.len() == 1 && !topology.is_only_for_services(lb);
            return match (is_here, is_last) {
                (true, _) => Ok(claim.on(frontend)),
                (false, true) => Err(foreign()),
                (false, false) => Ok(Holding::Leaving),
            };
        }
        if is_here && !is_pinned && users == [namesake] && self.has_inherited(claim, namesake) {
            return Ok(claim.on(frontend));
        }
        users.retain(|service_id| !self.gives_up(*service_id, frontend));
        for service_id in &users {
            let other = topology
                .ownership
                .service(*service_id)
                .ok_or_else(foreign)?;
            self.check_sharing(claim, other, holder)?;
        }
        match (is_pinned, users.is_empty()) {
            (true, _) => Err(foreign()),
            // Its status still ties it to the frontend, if somebody has removed its rules.
            (false, true) if !(is_here && claim.is_shown_by(self.service)) => Ok(Holding::Leaving),
            (false, _) => Ok(claim.on(frontend)),
        }
    }

    /// A shared frontend stays when its first Service leaves. If somebody then removes this one's
    /// rules, only the published address still ties the two.
    fn has_inherited(&self, claim: &Claim<'a>, namesake: ServiceId) -> bool {
        let ownership = &self.topology.ownership;
        let has_left = |it: &Service| ownership.owner(it) == Owner::Other || !claim.is_shown_by(it);
        let remains = self.topology.entries_on(&self.pool_plan.lb_id, namesake);
        claim.is_shown_by(self.service)
            && ownership.service(namesake).is_none_or(has_left)
            && remains.is_none_or(|entries| entries.rules.is_empty())
    }

    /// Whether another Service is leaving, or has been given something else than this frontend.
    fn gives_up(&self, other: ServiceId, frontend: &Frontend) -> bool {
        let given = self
            .reserved
            .iter()
            .filter(|it| it.service.service_id() == other);
        let given: Vec<&Frontend> = given.map(|it| &it.frontend).collect();
        self.topology.ownership.is_leaving(other)
            || !(given.is_empty() || given.contains(&frontend))
    }

    fn check_sharing(
        &self,
        claim: &Claim<'a>,
        other: &Service,
        frontend: &ResourceId,
    ) -> Result<(), Problem> {
        // Azure may hand a lost private address to another Service. Then nobody meant to share it.
        let is_meant = claim.public_ip.is_some()
            || self.wish.is_particular()
            || asks_for(other, "", claim.address);
        if !is_meant {
            return Err(claim.taken_by(other));
        }
        let (what, key, lb) = (&claim.what, &other.key, frontend.top_level());
        if !self.topology.ownership.owns(other.service_id()) {
            return Err(invalid(
                format!("{what} is in use by Service {key}, which masterlb does not serve."),
                "Have one controller serve both Services, or ask for another address.",
            ));
        }
        if lb != self.pool_plan.lb_id {
            return Err(invalid(
                format!(
                    "{what} is in use by Service {key} on load balancer {}, and this Service \
                     goes on {}.",
                    lb.name(),
                    self.pool_plan.lb_id.name()
                ),
                format!("Give both the same {LOAD_BALANCER}, or ask for another address."),
            ));
        }
        Ok(())
    }

    /// Another's frontend may be gone for the moment, by drift or halfway through a move.
    fn check_unpublished(&self, claim: &Claim<'a>) -> Result<(), Problem> {
        let Some(address) = claim.address else {
            return Ok(());
        };
        let cluster = &self.topology.snapshot.cluster;
        if let Some(node) = (cluster.nodes.iter()).find(|node| node.addresses.contains(&address)) {
            let message = format!("{} is in use by node {}.", claim.what, node.name);
            return Err(invalid(message, ASK_ANOTHER));
        }
        let shows_it =
            |other: &&Service| other.wants_address() && other.status().contains(&address);
        match cluster.services.iter().find(shows_it) {
            Some(other) if !self.service.status().contains(&address) => Err(claim.taken_by(other)),
            _ => Ok(()),
        }
    }
}
