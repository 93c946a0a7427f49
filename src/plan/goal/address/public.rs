//! A public Service's address: the one that it asks for, the one made for it earlier, or a new one.

use super::{Choice, Request, invalid};
use crate::model::arm::{Entry, Frontend, PublicIp};
use crate::model::intent::{ANNOTATION_PREFIX, public_ip_group};
use crate::model::names::CLUSTER_UID_TAG;
use crate::model::ownership::is_stock_made_for;
use crate::model::{Code, Listing, Prefix, Problem, ResourceGroup, ResourceId, ResourceKind};

impl<'a> Request<'a> {
    pub(super) fn public(&self) -> Result<Choice, Problem> {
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
}
