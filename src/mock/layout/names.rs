//! What each installer calls things, and the IDs that follow.

use std::net::Ipv4Addr;

use super::{ApiLoadBalancer, Egress, Installer, Layout, Machine, SecurityGroups};
use crate::mock::cloud::group_id;

pub(super) struct Names {
    pub network: &'static str,
    pub subnet: &'static str,
    pub security_group: &'static str,
    /// The name and priority of the security rules for the API and for SSH.
    pub allow_api: (&'static str, u16),
    pub allow_ssh: (&'static str, u16),
    pub masters_set: &'static str,
    pub workers_set: &'static str,
    pub api_ip: &'static str,
    pub probe: &'static str,
    pub public: ApiNames,
    pub internal: ApiNames,
}

pub(super) struct ApiNames {
    pub load_balancer: &'static str,
    pub frontend: &'static str,
    pub pool: &'static str,
    pub rule: &'static str,
}

const KUBEADM: Names = Names {
    network: "demo-vnet",
    subnet: "demo-subnet",
    security_group: "demo-nsg",
    allow_api: ("allow-api", 1000),
    allow_ssh: ("allow-ssh", 1001),
    masters_set: "demo-masters",
    workers_set: "demo-workers",
    api_ip: "demo-api-ip",
    probe: "api-probe",
    public: ApiNames {
        load_balancer: "demo-public-lb",
        frontend: "api-frontend",
        pool: "api-pool",
        rule: "api",
    },
    internal: ApiNames {
        load_balancer: "demo-internal-lb",
        frontend: "api-frontend",
        pool: "api-pool",
        rule: "api",
    },
};

const AKS_ENGINE: Names = Names {
    network: "k8s-vnet-12345678",
    subnet: "k8s-subnet",
    security_group: "k8s-master-12345678-nsg",
    allow_api: ("allow_kube_tls", 100),
    allow_ssh: ("allow_ssh", 101),
    masters_set: "master-availabilityset-12345678",
    workers_set: "agentpool1-availabilitySet-12345678",
    api_ip: "k8s-master-ip-demo-12345678",
    probe: "tcpHTTPSProbe",
    public: ApiNames {
        load_balancer: "k8s-master-lb-12345678",
        frontend: "k8s-master-lbFrontEnd-12345678",
        pool: "k8s-master-pool-12345678",
        rule: "LBRuleHTTPS",
    },
    internal: ApiNames {
        load_balancer: "k8s-master-internal-lb-12345678",
        frontend: "k8s-master-internal-lbFrontEnd-12345678",
        pool: "k8s-master-pool-12345678",
        rule: "InternalLBRuleHTTPS",
    },
};

const FIRST_MASTER: Ipv4Addr = Ipv4Addr::new(10, 240, 255, 5);
const FIRST_WORKER: Ipv4Addr = Ipv4Addr::new(10, 240, 128, 4);

impl Layout {
    /// The frontend of the internal API load balancer.
    pub const INTERNAL_API_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 240, 255, 15);

    /// The ID of a network resource in the cluster's group, as in `id("loadBalancers", "demo")`.
    pub fn id(&self, collection: &str, name: &str) -> String {
        format!(
            "{}/providers/Microsoft.Network/{collection}/{name}",
            group_id(Self::RESOURCE_GROUP)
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
            .map(|_| self.id("publicIPAddresses", self.names().api_ip))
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
        let mut names = match self.installer {
            Installer::Kubeadm => KUBEADM,
            Installer::AksEngine => AKS_ENGINE,
        };
        if self.api_load_balancer == ApiLoadBalancer::Shared {
            names.public.load_balancer = Self::CLUSTER_NAME;
            names.public.pool = Self::CLUSTER_NAME;
            names.internal.load_balancer = "demo-internal";
            names.internal.pool = Self::CLUSTER_NAME;
        }
        names
    }

    pub(super) fn machine(&self, is_master: bool, index: u16) -> Machine {
        let prefix = match (self.installer, is_master) {
            (Installer::Kubeadm, true) => "demo-master",
            (Installer::Kubeadm, false) => "demo-worker",
            (Installer::AksEngine, true) => "k8s-master-12345678",
            (Installer::AksEngine, false) => "k8s-agentpool1-12345678",
        };
        let name = format!("{prefix}-{index}");
        let first = if is_master {
            FIRST_MASTER
        } else {
            FIRST_WORKER
        };
        let own = |collection, suffix| self.id(collection, &format!("{name}-{suffix}"));
        Machine {
            is_master,
            index,
            address: Ipv4Addr::from_bits(first.to_bits() + u32::from(index)),
            vm_id: self.compute_id("virtualMachines", &name),
            nic_id: self.id("networkInterfaces", &format!("{prefix}-nic-{index}")),
            security_group_id: (self.security_groups != SecurityGroups::Subnet)
                .then(|| own("networkSecurityGroups", "nsg")),
            public_ip_id: (self.egress == Egress::OwnPublicIp)
                .then(|| own("publicIPAddresses", "ip")),
            name,
        }
    }
}
