//! The layouts that have names.

use super::{ApiLoadBalancer, Egress, Installer, Layout, SecurityGroups, Sku};

impl Layout {
    /// Each sample's name and description.
    pub const NAMES: &[(&str, &str)] = &[
        (
            "kubeadm",
            "three masters behind an API load balancer on 6443, with an outbound rule",
        ),
        (
            "kubeadm-single",
            "one VM with its own public IP, and no load balancer",
        ),
        (
            "no-lb",
            "three masters with no load balancer, and default outbound access only",
        ),
        (
            "shared-lb",
            "three masters whose API load balancer and pool have the stock provider's names",
        ),
        (
            "nic-security-groups",
            "as kubeadm, with a security group on each NIC and none on the subnet",
        ),
        (
            "aks-engine",
            "three masters behind public and internal Standard API load balancers on 443",
        ),
        (
            "aks-engine-basic",
            "as aks-engine, with Basic load balancers",
        ),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let kubeadm = Self::default();
        Some(match name {
            "kubeadm" => kubeadm,
            "kubeadm-single" => Self::named("no-lb")?
                .with_masters(1)
                .with_availability_set(false)
                .with_egress(Egress::OwnPublicIp),
            "no-lb" => kubeadm.with_api_load_balancer(ApiLoadBalancer::None),
            "shared-lb" => kubeadm.with_api_load_balancer(ApiLoadBalancer::Shared),
            "nic-security-groups" => kubeadm.with_security_groups(SecurityGroups::PerNic),
            "aks-engine" => Self {
                installer: Installer::AksEngine,
                ..kubeadm
            }
            .with_api_port(443)
            .with_outbound_rule(false)
            .with_internal_api_load_balancer(true)
            .with_secondary_ip_configurations(2),
            "aks-engine-basic" => Self::named("aks-engine")?.with_sku(Sku::Basic),
            _ => return None,
        })
    }
}
