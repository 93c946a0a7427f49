//! Which address a Service gets, and the frontend that holds it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::site::Site;
use super::target::with_pinned;
use crate::model::arm::{Entry, Exposure, Frontend, PublicIp, Subnet};
use crate::model::finding::list;
use crate::model::intent::{ANNOTATION_PREFIX, public_ip_group};
use crate::model::names::CLUSTER_UID_TAG;
use crate::model::ownership::is_stock_made_for;
use crate::model::{
    Code, Entries, Intent, Listing, Prefix, Problem, ResourceGroup, ResourceId, ResourceKind,
    Service, ServiceKey, Topology,
};

pub struct Choice {
    pub frontend: Frontend,
    pub address: Option<IpAddr>,
    /// False while a frontend that is on its way out still holds the address.
    pub is_free: bool,
}

/// Addresses given out in this round, to Services that may have no frontend yet.
pub type Promised<'a> = BTreeMap<IpAddr, &'a ServiceKey>;

pub struct Request<'a> {
    pub topology: &'a Topology<'a>,
    pub service: &'a Service,
    pub intent: &'a Intent,
    pub site: &'a Site<'a>,
    pub promised: &'a Promised<'a>,
}

impl<'a> Request<'a> {
    pub fn choose(&self) -> Result<Choice, Problem> {
        match self.intent.exposure {
            Exposure::Public => self.public(),
            Exposure::Internal => self.private(),
        }
    }

    fn public(&self) -> Result<Choice, Problem> {
        let group = self.public_ip_group()?;
        let existing = match self.requested_public_ip(&group)? {
            Some(requested) => Some(requested),
            None => self.own_public_ip()?,
        };
        let id = match existing {
            Some(public_ip) => public_ip.id().clone(),
            None => self.new_public_ip(&group)?,
        };
        let name = self.service.prefix().frontend(None);
        let frontend = Frontend {
            id: self.frontends_here().next().map_or_else(
                || self.site.id.child(Frontend::ARRAY, &name),
                |old| old.id.clone(),
            ),
            public_ip: Some(id),
            subnet: None,
            private_address: None,
            is_static: false,
        };
        let is_free = existing.map_or(Ok(true), |public_ip| self.check_public_ip(public_ip))?;
        Ok(Choice {
            frontend,
            address: existing.and_then(|public_ip| public_ip.address),
            is_free,
        })
    }

    fn public_ip_group(&self) -> Result<ResourceGroup, Problem> {
        let home = &self.topology.home.group;
        let group = home
            .sibling(public_ip_group(self.service).unwrap_or(home.name()))
            .map_err(|error| {
                invalid(
                    format!(
                        "In the annotation {ANNOTATION_PREFIX}azure-load-balancer-resource-group, \
                         {error}."
                    ),
                    "Give the name of the resource group that holds the public IP.",
                )
            })?;
        let listing = Listing {
            group: group.clone(),
            kind: ResourceKind::PublicIp,
        };
        self.topology
            .azure
            .unread_problem(&listing)
            .map_or(Ok(group), Err)
    }

    fn requested_public_ip(&self, group: &ResourceGroup) -> Result<Option<&'a PublicIp>, Problem> {
        let all = self.topology.azure.public_ips.values().map(AsRef::as_ref);
        let mut in_group = all.filter(|public_ip| public_ip.id().group() == *group);
        let (found, asked) = match (&self.intent.public_ip_name, self.intent.address) {
            (Some(name), _) => (
                in_group.find(|ip| ip.id().name().eq_ignore_ascii_case(name)),
                format!("named {name}"),
            ),
            (None, Some(address)) => (
                in_group.find(|ip| ip.address == Some(address)),
                format!("with the address {address}"),
            ),
            (None, None) => return Ok(None),
        };
        found.map(Some).ok_or_else(|| {
            invalid(
                format!("Resource group {} has no public IP {asked}.", group.name()),
                format!(
                    "Create it, or name its group in the annotation \
                     {ANNOTATION_PREFIX}azure-load-balancer-resource-group."
                ),
            )
        })
    }

    /// The one made for this Service earlier, by masterlb or by the stock provider.
    fn own_public_ip(&self) -> Result<Option<&'a PublicIp>, Problem> {
        let (azure, prefix) = (self.topology.azure, self.service.prefix());
        let is_named_for_it =
            |public_ip: &PublicIp| Prefix::within(public_ip.id().name()) == Some(prefix);
        for id in self
            .frontends()
            .filter_map(|frontend| frontend.public_ip.as_ref())
        {
            if let Some(problem) =
                Listing::of(id).and_then(|listing| azure.unread_problem(&listing))
            {
                return Err(problem);
            }
            if let Some(own) = azure
                .public_ip(id)
                .filter(|ip| is_named_for_it(ip) || is_stock_made_for(ip, self.service))
            {
                return Ok(Some(own));
            }
        }
        Ok(azure
            .public_ips
            .values()
            .map(AsRef::as_ref)
            .find(|public_ip| is_named_for_it(public_ip)))
    }

    /// Only in the cluster's own group: anywhere else, an edit of the annotation would hide it.
    fn new_public_ip(&self, group: &ResourceGroup) -> Result<ResourceId, Problem> {
        let home = &self.topology.home.group;
        if group != home {
            return Err(invalid(
                format!(
                    "masterlb makes public IPs only in resource group {}, not in {}.",
                    home.name(),
                    group.name()
                ),
                format!(
                    "Create the public IP there, and name it in the annotation \
                     {ANNOTATION_PREFIX}azure-pip-name."
                ),
            ));
        }
        let name = self.service.prefix().public_ip(&self.topology.cluster_name);
        home.resource(ResourceKind::PublicIp, &name)
            .map_err(|error| {
                Code::InvalidSettings.because(format!("{error}."), "Correct --cluster-name.")
            })
    }

    /// Whether it is free now. An error if it will not be.
    fn check_public_ip(&self, public_ip: &PublicIp) -> Result<bool, Problem> {
        let ownership = &self.topology.ownership;
        let what = format!("Public IP {}", public_ip.id().name());
        let is_free =
            self.check_holder(&what, public_ip.attached_to.as_ref(), public_ip.address)?;
        let made_for =
            Prefix::within(public_ip.id().name()).filter(|prefix| *prefix != self.service.prefix());
        let awaited_by = made_for
            .and_then(|prefix| ownership.service(prefix))
            .filter(|other| other.ingress.is_empty() && other.wants_address());
        let fault = if let Some(other) = awaited_by {
            format!("was made for Service {}", other.key)
        } else if public_ip.resource.tag(CLUSTER_UID_TAG).is_some()
            && !ownership.made(&public_ip.resource)
        {
            "belongs to another cluster".to_owned()
        } else if public_ip.is_ipv6 {
            "is an IPv6 address".to_owned()
        } else if public_ip.sku != self.site.sku {
            format!(
                "is {}, and load balancer {} is {}",
                public_ip.sku,
                self.site.id.name(),
                self.site.sku
            )
        } else {
            return Ok(is_free);
        };
        Err(invalid(
            format!("{what} {fault}."),
            format!("Ask for an unused {} IPv4 address.", self.site.sku),
        ))
    }

    fn private(&self) -> Result<Choice, Problem> {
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

    /// Whether the address is free now. An error if its holder is there to stay.
    fn check_holder(
        &self,
        what: &str,
        holder: Option<&ResourceId>,
        address: Option<IpAddr>,
    ) -> Result<bool, Problem> {
        const ASK_ANOTHER: &str = "Ask for another address, or for none.";
        let ownership = &self.topology.ownership;
        let taken_by =
            |key: &ServiceKey| invalid(format!("{what} is in use by Service {key}."), ASK_ANOTHER);
        let Some(holder) = holder else {
            // Its frontend may be gone for the moment, by drift or halfway through a move.
            let shows_it = |other: &&Service| {
                other.uid != self.service.uid
                    && other.wants_address()
                    && address.is_some_and(|address| other.status().contains(&address))
            };
            let is_ours_too =
                address.is_some_and(|address| self.service.status().contains(&address));
            let shown_by = self
                .topology
                .snapshot
                .cluster
                .services
                .iter()
                .find(shows_it)
                .filter(|_| !is_ours_too);
            let promised_to = address.and_then(|address| self.promised.get(&address).copied());
            return shown_by
                .map(|other| &other.key)
                .or(promised_to)
                .map_or(Ok(true), |key| Err(taken_by(key)));
        };
        if self.topology.is_api_frontend(holder) {
            return Err(invalid(
                format!(
                    "{what} is the Kubernetes API's. Nodes would bind it for this Service, and \
                     could lose the API."
                ),
                ASK_ANOTHER,
            ));
        }
        let prefix = Prefix::of_name(holder.name());
        match (prefix, prefix.and_then(|prefix| ownership.service(prefix))) {
            (Some(prefix), _) if prefix == self.service.prefix() => {
                Ok(holder.top_level() == self.site.id)
            }
            (Some(prefix), _)
                if ownership.is_leaving(prefix) && !self.is_pinned(holder, prefix) =>
            {
                Ok(false)
            }
            (_, Some(other)) => Err(taken_by(&other.key)),
            _ => Err(invalid(
                format!(
                    "{what} is in use by {} {}.",
                    holder.noun(),
                    holder.top_level().name()
                ),
                ASK_ANOTHER,
            )),
        }
    }

    /// Whether another's rule keeps this frontend there after its own Service has gone.
    fn is_pinned(&self, frontend: &ResourceId, prefix: Prefix) -> bool {
        let lb = self.topology.azure.load_balancer(frontend);
        lb.is_some_and(|lb| {
            !with_pinned(self.topology, lb, prefix, Entries::default())
                .frontends
                .is_empty()
        })
    }

    fn frontends(&self) -> impl Iterator<Item = &'a Frontend> {
        self.topology
            .entries_of(self.service.prefix())
            .iter()
            .flat_map(|(_, entries)| &entries.frontends)
    }

    fn frontends_here(&self) -> impl Iterator<Item = &'a Frontend> {
        self.frontends()
            .filter(|frontend| frontend.id.top_level() == self.site.id)
    }
}

fn invalid(message: impl Into<String>, remedy: impl Into<String>) -> Problem {
    Code::InvalidService.because(message, remedy)
}
