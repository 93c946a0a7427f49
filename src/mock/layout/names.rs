//! The IDs of a layout's resources.

use std::net::Ipv4Addr;

use super::installers::Names;
use super::resources::NODE_SECURITY_GROUP;
use super::{
    ApiLoadBalancer, Egress, Grouping, Installer, Layout, Machine, NetworkHome, SecurityGroups,
};
use crate::mock::SUBSCRIPTION_ID;
use crate::mock::cloud::{NETWORK_SUBSCRIPTION_ID, computer_name, group_id};

const FIRST_MASTER: Ipv4Addr = Ipv4Addr::new(10, 240, 255, 5);
const FIRST_WORKER: Ipv4Addr = Ipv4Addr::new(10, 240, 128, 4);

impl Layout {
    /// The frontend of the internal API load balancer.
    pub const INTERNAL_API_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 240, 255, 15);

    /// The resource group of layouts that keep their network apart.
    pub const NETWORK_GROUP: &str = "demo-network-rg";

    /// The ID of a network resource where `azure.json` puts such, as in `id("loadBalancers", "demo")`.
    pub fn id(&self, collection: &str, name: &str) -> String {
        let subscription = match (self.network_home, collection) {
            (NetworkHome::OtherSubscription, other) if other != "networkInterfaces" => {
                NETWORK_SUBSCRIPTION_ID
            }
            _ => SUBSCRIPTION_ID,
        };
        let group = match (self.network_home, collection) {
            (NetworkHome::WithVms, _) | (_, "networkInterfaces" | "publicIPAddresses") => {
                Self::RESOURCE_GROUP
            }
            _ => Self::NETWORK_GROUP,
        };
        format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/{collection}/{name}"
        )
    }

    pub fn virtual_network_id(&self) -> String {
        self.id("virtualNetworks", self.names().network)
    }

    pub fn subnet_id(&self) -> String {
        format!(
            "{}/subnets/{}",
            self.virtual_network_id(),
            self.names().subnet
        )
    }

    /// The security group that `azure.json` names.
    pub fn security_group_id(&self) -> String {
        match self.installer {
            Installer::ClusterApi => self.id("networkSecurityGroups", NODE_SECURITY_GROUP),
            _ => self.masters_security_group_id(),
        }
    }

    pub(super) fn masters_security_group_id(&self) -> String {
        self.id("networkSecurityGroups", self.names().security_group)
    }

    pub fn api_load_balancer_id(&self) -> Option<String> {
        let id = self.id("loadBalancers", self.names().public.load_balancer);
        (self.api_load_balancer != ApiLoadBalancer::None).then_some(id)
    }

    pub fn api_pool_id(&self) -> Option<String> {
        Some(format!(
            "{}/backendAddressPools/{}",
            self.api_load_balancer_id()?,
            self.names().public.pool
        ))
    }

    pub fn api_public_ip_id(&self) -> Option<String> {
        self.api_load_balancer_id()
            .filter(|_| !self.private)
            .map(|_| self.masters_public_ip_id())
    }

    pub(super) fn masters_public_ip_id(&self) -> String {
        let id = self.id("publicIPAddresses", self.names().api_ip);
        match self.network_home {
            NetworkHome::OtherGroup => id.replacen(Self::RESOURCE_GROUP, Self::NETWORK_GROUP, 1),
            _ => id,
        }
    }

    pub fn internal_api_load_balancer_id(&self) -> Option<String> {
        self.internal_api_load_balancer
            .then(|| self.id("loadBalancers", self.names().internal.load_balancer))
    }

    pub(super) fn compute_id(&self, collection: &str, name: &str) -> String {
        format!(
            "{}/providers/Microsoft.Compute/{collection}/{name}",
            group_id(Self::RESOURCE_GROUP)
        )
    }

    pub(super) fn names(&self) -> Names {
        let mut names = self.installer.names();
        if self.api_load_balancer == ApiLoadBalancer::Shared {
            names.public.load_balancer = Self::CLUSTER_NAME;
            names.public.pool = Self::CLUSTER_NAME;
            names.internal.load_balancer = "demo-internal";
            names.internal.pool = Self::CLUSTER_NAME;
        }
        names
    }

    pub(super) fn machine(&self, is_master: bool, index: u16) -> Machine {
        let (names, grouping) = (self.names(), self.grouping_of(is_master));
        let (prefix, set, first) = match is_master {
            true => (names.master, names.masters_set, FIRST_MASTER),
            false => (names.worker, names.workers_set, FIRST_WORKER),
        };
        let scale_set = format!("{prefix}-vmss");
        let set_id = match grouping {
            Grouping::None | Grouping::Zones => None,
            Grouping::AvailabilitySet => Some(self.compute_id("availabilitySets", set)),
            Grouping::UniformScaleSet | Grouping::FlexibleScaleSet => {
                Some(self.compute_id("virtualMachineScaleSets", &scale_set))
            }
        };
        let (name, vm_id, nic_id) = match set_id
            .as_ref()
            .filter(|_| grouping == Grouping::UniformScaleSet)
        {
            Some(set) => {
                let id = format!("{set}/virtualMachines/{index}");
                let nic = format!("{id}/networkInterfaces/{prefix}-netintconfig");
                (computer_name(&scale_set, index.into()), id, nic)
            }
            None => {
                let name = format!("{prefix}-{index}");
                let id = self.compute_id("virtualMachines", &name);
                (
                    name,
                    id,
                    self.id("networkInterfaces", &format!("{prefix}-nic-{index}")),
                )
            }
        };
        let own = |collection, suffix| self.id(collection, &format!("{name}-{suffix}"));
        Machine {
            is_master,
            index,
            address: Ipv4Addr::from_bits(first.to_bits() + u32::from(index)),
            vm_id,
            nic_id,
            set_id,
            security_group_id: (self.security_groups != SecurityGroups::Subnet).then(|| match self
                .installer
            {
                Installer::Talos => self.security_group_id(),
                _ => own("networkSecurityGroups", "nsg"),
            }),
            public_ip_id: (self.egress == Egress::OwnPublicIp)
                .then(|| own("publicIPAddresses", "ip")),
            name,
        }
    }
}
