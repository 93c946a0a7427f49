//! An internal Service's address and subnet. A lost frontend comes back at the address in the status.

use super::{Choice, Request, invalid};
use crate::model::arm::{Entry, Frontend, Subnet};
use crate::model::finding::list;
use crate::model::intent::ANNOTATION_PREFIX;
use crate::model::{Code, Problem, ResourceId};
use std::net::IpAddr;

impl<'a> Request<'a> {
    pub(super) fn private(&self) -> Result<Choice, Problem> {
        let subnet = self.subnet()?;
        let requested = self.intent.address;
        if let Some(address) = requested.filter(|address| !subnet.contains(*address)) {
            return Err(invalid(
                format!(
                    "The address {address} is not in subnet {} ({}).",
                    subnet.id.name(),
                    list(&subnet.ranges)
                ),
                format!(
                    "Ask for one in that range, or set the annotation \
                     {ANNOTATION_PREFIX}azure-load-balancer-internal-subnet."
                ),
            ));
        }
        let fits = |frontend: &&Frontend| {
            frontend.subnet.as_ref() == Some(&subnet.id)
                && requested.is_none_or(|address| frontend.private_address == Some(address))
        };
        if let Some(frontend) = self.frontends_here().find(fits) {
            return Ok(Choice {
                frontend: frontend.clone(),
                address: frontend.private_address,
                is_free: true,
            });
        }
        let published = self
            .service
            .ingress
            .iter()
            .copied()
            .find(|address| subnet.contains(*address));
        let address = requested.or(published);
        let holder = address.and_then(|address| self.private_holder(subnet, address));
        let what = format!("The address {}", list(address));
        let is_free =
            self.check_holder(&what, holder, address)
                .map_err(|problem| match requested {
                    Some(_) => problem,
                    None => Code::AddressLost.because(
                        format!(
                            "The Service's frontend is gone, and cannot come back as it was. {}",
                            problem.message
                        ),
                        "Free that address, or give the Service another in spec.loadBalancerIP.",
                    ),
                })?;
        let name = self
            .service
            .prefix()
            .frontend(self.intent.subnet.as_deref());
        let frontend = Frontend {
            id: self.site.id.child(Frontend::ARRAY, &name),
            public_ip: None,
            subnet: Some(subnet.id.clone()),
            private_address: address,
            is_static: address.is_some(),
        };
        Ok(Choice {
            frontend,
            address,
            is_free,
        })
    }

    /// The annotated one; or the one that it is in already; or `azure.json`'s; or the nodes'.
    fn subnet(&self) -> Result<&'a Subnet, Problem> {
        let Some(first) = self
            .site
            .members
            .first()
            .copied()
            .or(self.topology.machines.first())
        else {
            return Err(invalid(
                "No node tells which network to use.",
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
        let plain_name = self.service.prefix().frontend(None);
        let mut unannotated = self
            .frontends()
            .filter(|frontend| frontend.id.name().eq_ignore_ascii_case(&plain_name));
        let current =
            unannotated.find_map(|frontend| self.topology.azure.subnet(frontend.subnet.as_ref()?));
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
