//! Follows a Node to its VM, NIC, subnet and security groups.

use std::net::IpAddr;

use super::matching::Mismatch;
use crate::model::arm::{AdminState, IpConfig, Nic, Pool, Rule, SecurityGroup, Subnet, Vm};
use crate::model::{AzureState, ClusterState, Family, Listing, Node, ResourceId, Service};

/// Why a Node leads to no NIC that can be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stray {
    #[error("it has no spec.providerID, and {0}")]
    NoProviderId(Mismatch),
    #[error("its providerID {0:?} names no VM, and {1}")]
    Placeless(String, Mismatch),
    #[error("its providerID {0:?} does not name an Azure VM")]
    NotAzure(String),

    #[error("{} {} does not exist in resource group {}", .0.noun(), .0.name(), .0.group().name())]
    Missing(ResourceId),
    #[error("its VM has no network interface with a private address")]
    NoAddress,
    #[error("{0} could not be read")]
    Unread(Listing),
    /// Azure lets no reference dangle, so one of the two lists is out of date or incomplete.
    #[error("its NIC refers to {} {}, which Azure does not list", .0.top_level().noun(), .0.top_level().name())]
    Unlisted(ResourceId),
}

impl Stray {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoProviderId(Mismatch::Name(_) | Mismatch::Several(_))
            | Self::Placeless(_, Mismatch::Name(_) | Mismatch::Several(_)) => {
                "Give the Node the label masterlb.io/vm with its VM's name, or register it with the \
                 kubelet flag --provider-id=azure:// followed by its VM's resource ID."
            }
            Self::NoProviderId(_) | Self::Placeless(..) | Self::NotAzure(_) => {
                "Register the node with the kubelet flag --provider-id=azure:// followed by its \
                 VM's resource ID."
            }

            Self::Missing(_) | Self::NoAddress => {
                "Delete the Node if its VM is gone, or repair the VM."
            }
            Self::Unlisted(_) => {
                "Azure's lists can lag, so try again. If this lasts, give masterlb's identity permission to read that resource."
            }
            Self::Unread(_) => "Give masterlb's identity permission to read that resource group.",
        }
    }
}

/// A Node with everything in Azure that lies between it and a load balancer.
#[derive(Clone, Debug)]
pub struct Machine<'a> {
    pub node: &'a Node,
    pub is_master: bool,
    pub vm: &'a Vm,
    pub nic: &'a Nic,
    pub ip_config: &'a IpConfig,
    pub address: IpAddr,
    pub ipv6_config: Option<&'a IpConfig>,
    pub subnet: &'a Subnet,
    /// The subnet's, then the NIC's. Traffic must pass all of them.
    pub security_groups: Vec<&'a SecurityGroup>,
    /// The IP-based pools that have one of its addresses.
    address_pools: Vec<&'a ResourceId>,
    /// The pools in which its admin state is Down.
    pools_down: Vec<&'a ResourceId>,
}

impl<'a> Machine<'a> {
    pub fn of(
        node: &'a Node,
        cluster: &ClusterState,
        azure: &'a AzureState,
    ) -> Result<Self, Stray> {
        let absent = |id: &ResourceId| azure.absent(id);
        let unlisted = |id: &ResourceId| match absent(id) {
            Stray::Missing(id) => Stray::Unlisted(id),
            other => other,
        };
        let vm = azure.vm_of(node)?;
        let nic_id = vm.primary_nic.as_ref().ok_or(Stray::NoAddress)?;
        let nic = azure.nics.get(nic_id).ok_or_else(|| absent(nic_id))?;
        let ip_config = nic.primary().ok_or(Stray::NoAddress)?;
        let subnet_id = ip_config.subnet.as_ref().ok_or(Stray::NoAddress)?;
        let subnet = azure.subnet(subnet_id).ok_or_else(|| unlisted(subnet_id))?;
        if let Some(id) = nic
            .load_balancers()
            .find(|id| azure.load_balancer(id).is_none())
        {
            return Err(unlisted(&id));
        }
        if let Some(listing) = (subnet.route_table.as_ref()).and_then(|id| azure.unread_listing(id))
        {
            return Err(Stray::Unread(listing.clone()));
        }
        let mut group_ids: Vec<&ResourceId> = subnet
            .security_group
            .iter()
            .chain(&nic.security_group)
            .collect();
        group_ids.dedup();
        let group = |id| {
            azure
                .security_groups
                .get(id)
                .map(AsRef::as_ref)
                .ok_or_else(|| unlisted(id))
        };
        let pools = || azure.all_load_balancers().flat_map(|lb| &lb.pools);
        let has_it = |pool: &&Pool| {
            nic.ipv6()
                .into_iter()
                .chain([ip_config])
                .any(|config| pool.has_address_of(config))
        };
        let is_down = |pool: &&Pool| {
            let is_down_there = |config: &IpConfig| {
                (config.pools.contains(&pool.id) || pool.has_address_of(config))
                    && pool.admin_state_of(config) == Some(AdminState::Down)
            };
            nic.ipv6().into_iter().chain([ip_config]).any(is_down_there)
        };
        Ok(Self {
            pools_down: pools().filter(is_down).map(|pool| &pool.id).collect(),
            node,
            is_master: node.is_master(cluster),
            vm,
            nic,
            ip_config,
            address: ip_config.address.ok_or(Stray::NoAddress)?,
            ipv6_config: nic.ipv6(),
            subnet,
            security_groups: group_ids.into_iter().map(group).collect::<Result<_, _>>()?,
            address_pools: pools().filter(has_it).map(|pool| &pool.id).collect(),
        })
    }

    pub fn name(&self) -> &'a str {
        &self.node.name
    }

    pub fn runs_pod_of(&self, service: &Service) -> bool {
        service.endpoints.nodes.contains(self.name())
    }

    pub fn network(&self) -> ResourceId {
        self.subnet.id.top_level()
    }

    pub fn config_in(&self, family: Family) -> Option<&'a IpConfig> {
        match family {
            Family::V4 => Some(self.ip_config),
            Family::V6 => self.ipv6_config,
        }
    }

    pub fn address_in(&self, family: Family) -> Option<IpAddr> {
        self.config_in(family)?.address
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        self.address_in(Family::of(address)) == Some(address)
    }

    /// By its NIC or by its address.
    pub fn has_joined(&self, pool: &ResourceId) -> bool {
        let mut configs = self.ipv6_config.into_iter().chain([self.ip_config]);
        configs.any(|config| config.pools.contains(pool)) || self.address_pools.contains(&pool)
    }

    pub fn is_down_in(&self, pool: &ResourceId) -> bool {
        self.pools_down.contains(&pool)
    }

    /// Whether its admin state keeps this rule's new connections from it.
    pub fn is_down_for(&self, rule: &Rule) -> bool {
        rule.probe.is_some() && rule.pools.iter().any(|pool| self.is_down_in(pool))
    }

    pub fn is_in(&self, pool: &Pool) -> bool {
        self.family_in(pool).is_some()
    }

    /// The family of the address at which it gets the pool's traffic.
    pub fn family_in(&self, pool: &Pool) -> Option<Family> {
        Family::EACH.into_iter().find(|family| {
            self.config_in(*family).is_some_and(|config| {
                config.pools.contains(&pool.id) || pool.has_address_of(config)
            })
        })
    }
}
