//! Resolves one Service after another into frontends, rules and probes, within what earlier ones took.

use super::address::{Limits, Request, Reservation, choose_link, reservations};
use super::address_record::address_record;
use super::family_frontend::FamilyFrontend;
use super::lb_quota::LbQuota;
use super::placement::{no_backend, place};
use super::pool_plan::{PoolPlan, PoolPlans};
use super::service::{DesiredService, FinalOwner, with_pinned};
use super::{quota, reserved_ports, rules};
use crate::model::arm::Exposure;
use crate::model::{Code, Family, Finding, Intent, Problem, Service};
use crate::network::port_use::PortUse;
use crate::network::{Entries, Topology};
use std::rc::Rc;

/// The addresses, ports and quota that have been given out in this round.
pub struct Allocator<'a> {
    pub topology: &'a Topology<'a>,
    pub pool_plans: PoolPlans<'a>,
    addresses: Vec<Reservation<'a>>,
    ports: Vec<PortUse>,
    lb_quota: LbQuota,
}

impl<'a> Allocator<'a> {
    pub fn new(topology: &'a Topology<'a>) -> Self {
        Self {
            topology,
            pool_plans: PoolPlans::new(topology),
            addresses: Vec::new(),
            ports: Vec::new(),
            lb_quota: LbQuota::default(),
        }
    }

    /// The target, and what the Service's owner should know about it.
    pub fn resolve(
        &mut self,
        service: &'a Service,
    ) -> Result<(DesiredService<'a>, Vec<Finding>), Problem> {
        let topology = self.topology;
        topology.check_no_address_is_left_behind(service)?;
        let mut intent = Intent::of(service)?;
        let shared_probe = topology.settings.stock.shared_probe.as_ref();
        match shared_probe.filter(|_| !service.local_traffic) {
            Some(probe) => intent.share_probe(probe),
            None => reserved_ports::check_probes(topology, &intent)?,
        }
        quota::check(topology, service)?;
        reserved_ports::check_undeclared(topology, &intent)?;
        let pool_plan = place(topology, &mut self.pool_plans, service, &intent)?;

        self.resolve_in(service, intent, pool_plan, FinalOwner::Masterlb)
    }

    pub fn resolve_in(
        &mut self,
        service: &'a Service,
        intent: Intent,
        pool_plan: Rc<PoolPlan<'a>>,
        final_owner: FinalOwner,
    ) -> Result<(DesiredService<'a>, Vec<Finding>), Problem> {
        let (topology, service_id) = (self.topology, service.service_id());
        let family_frontends = self.choose_frontends(service, &intent, &pool_plan, final_owner)?;
        let mut target = DesiredService {
            service,
            service_id,
            final_owner,
            intent,
            pool_plan,
            entries: Entries {
                frontends: family_frontends
                    .iter()
                    .map(|family_frontend| family_frontend.frontend.clone())
                    .collect(),
                ..Entries::default()
            },
            family_frontends: Vec::new(),
            standby: Vec::new(),
            link: None,
        };
        let mut findings = Vec::new();
        for family_frontend in family_frontends {
            findings.extend(rules::add(
                topology,
                &mut target,
                &family_frontend,
                &self.ports,
            )?);
            target.family_frontends.push(family_frontend);
        }
        target
            .entries
            .probes
            .extend(address_record(topology, &target));
        let limits = Limits {
            topology,
            target: &target,
            reserved: &self.addresses,
        };
        findings.extend(
            limits
                .check()?
                .into_iter()
                .map(|it| it.warning(&service.key)),
        );
        let holds = Vec::from_iter(
            target
                .family_frontends
                .iter()
                .map(|family_frontend| limits.is_holder(family_frontend)),
        );
        (target.family_frontends.iter_mut().zip(holds))
            .for_each(|(family_frontend, holds)| family_frontend.is_holder = holds);
        if let Some(lb) = target.pool_plan.existing {
            target.entries = with_pinned(topology, lb, service_id, target.entries);
            let mut frontends = target
                .family_frontends
                .iter()
                .map(|family_frontend| &family_frontend.frontend);
            if let Some(frontend) = frontends.find(|frontend| {
                !target.entries.frontends.contains(frontend)
                    || topology.is_api_frontend(&frontend.id)
            }) {
                return Err(Code::InvalidService.because(
                    format!(
                        "A rule that is not this Service's uses its frontend {} on load balancer \
                         {}.",
                        frontend.id.name(),
                        lb.id().name()
                    ),
                    "Move that rule to a frontend of its own.",
                ));
            }
        }
        if final_owner == FinalOwner::Masterlb {
            target.link = choose_link(topology, &target, &self.addresses)?;
        }
        self.lb_quota.take(topology, &target)?;
        self.addresses.extend(reservations(&target));
        self.ports.extend(
            target
                .entries
                .rules
                .iter()
                .map(|rule| PortUse::of(rule, target.pool_plan.exposure)),
        );
        Ok((target, findings))
    }

    fn choose_frontends(
        &mut self,
        service: &Service,
        intent: &Intent,
        ipv4: &PoolPlan<'a>,
        final_owner: FinalOwner,
    ) -> Result<Vec<FamilyFrontend<'a>>, Problem> {
        let mut family_frontends = Vec::new();
        for wish in &intent.addresses.wishes {
            let pool_plan = self.pool_plans.beside(ipv4, wish.family);
            if pool_plan.members.is_empty() && final_owner == FinalOwner::Masterlb {
                return Err(no_backend(self.topology, &pool_plan));
            }
            let request = Request {
                topology: self.topology,
                service,
                intent,
                wish,
                pool_plan: &pool_plan,
                reserved: &self.addresses,
                other_family: &family_frontends,
            };
            let choice = request.choose()?;
            // Floating IP does not work for IPv6 on an internal load balancer.
            let can_float = (pool_plan.exposure, wish.family) != (Exposure::Internal, Family::V6);
            family_frontends.push(FamilyFrontend {
                wish: wish.clone(),
                pool_plan,
                frontend: choice.frontend,
                address: choice.address,
                is_free: choice.is_free,
                is_holder: false,
                floats: intent.floating && can_float,
            });
        }
        Ok(family_frontends)
    }
}
