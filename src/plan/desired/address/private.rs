//! An internal Service's address and subnet. A lost frontend comes back at the address in the status.

use std::net::IpAddr;

use super::holder::Claim;
use super::{Choice, Request, invalid};
use crate::model::arm::{Frontend, Subnet};
use crate::model::finding::list;
use crate::model::intent::ANNOTATION_PREFIX;
use crate::model::{Code, Family, Problem, ResourceId};
use crate::network::Entries;
use crate::network::ownership::service_id_of;

impl<'a> Request<'a> {
    pub(super) fn private(&self) -> Result<Choice, Problem> {
        let subnet = self.subnet()?;
        self.check_subnet(subnet)?;
        let (requested, family) = (self.wish.address, self.wish.family);
        let fits = |frontend: &&Frontend| {
            frontend.id.top_level() == self.pool_plan.lb_id
                && frontend.subnet.as_ref() == Some(&subnet.id)
                && Family::v6_if(frontend.is_private_ipv6) == family
                && match requested {
                    Some(address) => frontend.private_address == Some(address),
                    None => !self.is_anothers_too(frontend),
                }
        };
        if let Some(frontend) = self.frontends().find(fits) {
            return Ok(Choice {
                frontend: frontend.clone(),
                address: frontend.private_address,
                is_free: true,
            });
        }
        let is_its_own = |address: &IpAddr| {
            let mut holders = self
                .frontends()
                .filter(|it| it.private_address == Some(*address));
            Family::of(*address) == family
                && subnet.contains(*address)
                // ServiceLB leaves the nodes' own addresses in the status.
                && !(self.topology.machines.iter()).any(|machine| machine.has_address(*address))
                && !holders.any(|frontend| self.is_anothers_too(frontend))
        };
        let inherited = || {
            let mut addresses = self
                .inherited()
                .into_iter()
                .filter_map(|it| it.private_address);
            addresses.find(|it| Family::of(*it) == family && subnet.contains(*it))
        };
        let address = requested
            .or(self.service.held_addresses().find(is_its_own))
            .or_else(inherited);
        let claim = Claim {
            what: format!("The address {}", list(address)),
            address,
            public_ip: None,
            holder: address.and_then(|address| self.private_holder(subnet, address)),
        };
        let new = |id| Frontend {
            id,
            public_ip: None,
            subnet: Some(subnet.id.clone()),
            private_address: address,
            is_static: address.is_some(),
            is_private_ipv6: family == Family::V6,
        };
        self.settle(&claim, new).map_err(|problem| match requested {
            Some(_) => problem,
            None => Code::AddressLost.because(
                format!(
                    "The Service's frontend is gone, and cannot be recreated with the same address. {}",
                    problem.message
                ),
                "Free that address, or give the Service another in spec.loadBalancerIP.",
            ),
        })
    }

    /// Whether others use it, and this Service has it only for as long as it asks for it. The first
    /// Service keeps an address that its clients may already know.
    fn is_anothers_too(&self, frontend: &Frontend) -> bool {
        let service_id = self.service.service_id();
        let record =
            (self.topology.entries_on(&self.pool_plan.lb_id, service_id)).and_then(Entries::record);
        let is_first = service_id_of(frontend) == Some(service_id);
        let is_known =
            (self.service.held_addresses()).any(|it| Some(it) == frontend.private_address);
        record.map_or(!is_first, |it| it.is_requested && !(is_first && is_known))
            && self.others_on(&frontend.id).next().is_some()
    }

    /// The frontends that a vanished Service of this one's name had here without asking for them.
    fn inherited(&self) -> Vec<&'a Frontend> {
        let topology = self.topology;
        if self.frontends().any(|it| it.subnet.is_some()) {
            return Vec::new();
        }
        (topology.predecessors(self.service).into_iter())
            .filter(|(record, _)| !record.is_requested)
            .flat_map(|(_, entries)| &entries.frontends)
            .filter(|it| it.id.top_level() == self.pool_plan.lb_id)
            .filter(|it| topology.ownership.owns_entry(it.id.name()))
            .collect()
    }

    fn check_subnet(&self, subnet: &Subnet) -> Result<(), Problem> {
        let (name, family) = (subnet.id.name(), self.wish.family);
        let or_another =
            format!("or set the annotation {ANNOTATION_PREFIX}azure-load-balancer-internal-subnet");
        if let Some(address) = self
            .wish
            .address
            .filter(|address| !subnet.contains(*address))
        {
            return Err(invalid(
                format!(
                    "The address {address} is not in subnet {name} ({}).",
                    list(&subnet.ranges)
                ),
                format!("Ask for one in that range, {or_another}."),
            ));
        }
        if family == Family::V6 && subnet.ranges.iter().all(|range| range.addr().is_ipv4()) {
            return Err(invalid(
                format!("Subnet {name} has no IPv6 range."),
                format!("Add one, {or_another}."),
            ));
        }
        Ok(())
    }

    /// The annotated one; or the one that it is in already; or `azure.json`'s; or the nodes'.
    fn subnet(&self) -> Result<&'a Subnet, Problem> {
        let Some(first) = self
            .pool_plan
            .members
            .first()
            .copied()
            .or(self.topology.machines.first())
        else {
            return Err(invalid(
                "No node has a NIC that shows which virtual network to use.",
                "Add a node.",
            ));
        };
        let network = first.network();
        let named = |name: &str| self.topology.azure.subnet(&network.child("subnets", name));
        if let Some(name) = &self.intent.subnet {
            return named(name).ok_or_else(|| {
                let all = self
                    .topology
                    .azure
                    .networks
                    .get(&network)
                    .into_iter()
                    .flat_map(|found| &found.subnets);
                invalid(
                    format!("Virtual network {} has no subnet {name}.", network.name()),
                    format!("Use one of: {}.", list(all.map(|subnet| subnet.id.name()))),
                )
            });
        }
        let is_unannotated = |frontend: &&Frontend| {
            service_id_of(*frontend) != Some(self.service.service_id())
                || (self.frontend_names(None))
                    .any(|name| name.eq_ignore_ascii_case(frontend.id.name()))
        };
        let azure = self.topology.azure;
        let shared = (self
            .pool_plan
            .existing
            .into_iter()
            .flat_map(|lb| &lb.frontends))
        .filter(|it| self.wish.address.is_some() && it.private_address == self.wish.address);
        let current = shared
            .chain(self.frontends().filter(is_unannotated))
            .chain(self.inherited())
            .find_map(|frontend| azure.subnet(frontend.subnet.as_ref()?));
        let sibling = self
            .other_family
            .iter()
            .find_map(|family_frontend| family_frontend.frontend.subnet.as_ref());
        let current = current.or_else(|| azure.subnet(sibling?));
        let configured = || named(self.topology.settings.stock.subnet_name.as_deref()?);
        Ok(current.or_else(configured).unwrap_or(first.subnet))
    }

    fn private_holder(&self, subnet: &Subnet, address: IpAddr) -> Option<&'a ResourceId> {
        let azure = self.topology.azure;
        let frontends = azure.all_load_balancers().flat_map(|lb| &lb.frontends);
        let ip_configs = azure.nics.values().flat_map(|nic| &nic.ip_configs);
        let mut holders = (frontends
            .map(|frontend| (&frontend.id, &frontend.subnet, frontend.private_address)))
        .chain(ip_configs.map(|config| (&config.id, &config.subnet, config.address)));
        let (id, ..) = holders.find(|(_, within, held)| {
            *held == Some(address) && within.as_ref() == Some(&subnet.id)
        })?;
        Some(id)
    }
}
