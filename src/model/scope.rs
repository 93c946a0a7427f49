//! Which lists a pass must read: the cluster's own groups, then wherever references lead.
//! Nothing is read per node or per Service.

use std::collections::BTreeSet;

use super::intent::public_ip_group;
use super::ownership::prefix_of;
use super::{
    AzureState, ClusterState, Code, Listing, Prefix, Problem, ResourceGroup, ResourceId,
    ResourceKind, Service, Settings, Snapshot,
};

/// Where masterlb makes things.
#[derive(Clone, Debug)]
pub struct Home {
    pub group: ResourceGroup,
    pub load_balancer_group: ResourceGroup,
    pub security_group_group: ResourceGroup,
}

impl Home {
    /// What the settings leave unsaid comes from the masters' providerIDs.
    pub fn find(settings: &Settings, cluster: &ClusterState) -> Result<Self, Problem> {
        let masters = cluster.nodes.iter().filter(|node| node.is_master(cluster));
        let groups: BTreeSet<ResourceGroup> = masters
            .filter_map(|node| Some(node.vm_id().ok()?.group()))
            .collect();
        let only = groups.first().filter(|_| groups.len() == 1);
        let subscription = settings
            .subscription
            .as_deref()
            .or(only.map(ResourceGroup::subscription));
        let name = settings
            .resource_group
            .as_deref()
            .or(only.map(ResourceGroup::name));
        let remedy =
            "Give --subscription and --resource-group, or an azure.json with --cloud-config.";
        let (Some(subscription), Some(name)) = (subscription, name) else {
            let message = "The masters' providerIDs do not name one resource group.";
            return Err(Code::InvalidSettings.because(message, remedy));
        };
        let group = |other: Option<&str>| {
            ResourceGroup::new(subscription, other.unwrap_or(name)).map_err(|error| {
                Code::InvalidSettings.because(
                    format!("Bad subscription or resource group: {error}."),
                    remedy,
                )
            })
        };
        Ok(Self {
            group: group(None)?,
            load_balancer_group: group(settings.stock.load_balancer_group.as_deref())?,
            security_group_group: group(settings.stock.security_group_group.as_deref())?,
        })
    }

    /// Where to look for load balancers without asking Kubernetes.
    pub fn load_balancer_listings(settings: &Settings) -> BTreeSet<Listing> {
        let home = Self::find(settings, &ClusterState::default()).ok();
        let own = home.map(|home| Listing {
            group: home.load_balancer_group,
            kind: ResourceKind::LoadBalancer,
        });
        settings
            .load_balancers
            .iter()
            .filter_map(Listing::of)
            .chain(own)
            .collect()
    }

    /// Without these nothing can be planned.
    pub fn listings(&self, settings: &Settings) -> BTreeSet<Listing> {
        let own = [
            (&self.group, ResourceKind::PublicIp),
            (&self.load_balancer_group, ResourceKind::LoadBalancer),
            (&self.security_group_group, ResourceKind::SecurityGroup),
        ];
        let own = own.map(|(group, kind)| Listing {
            group: group.clone(),
            kind,
        });
        let chosen = settings.load_balancers.iter().filter_map(Listing::of);
        chosen.chain(own).collect()
    }

    /// The listings that what has been read so far calls for, and that have not been tried.
    pub fn still_to_read(&self, snapshot: &Snapshot) -> BTreeSet<Listing> {
        let Snapshot {
            settings,
            cluster,
            azure,
            ..
        } = snapshot;
        let mut wanted = self.listings(settings);
        wanted.extend(
            cluster
                .services
                .iter()
                .filter_map(|service| self.public_ips_named_by(service)),
        );
        let found = references(cluster, azure);
        wanted.extend(found.iter().filter_map(Listing::of));
        // The API's own address matters only to Floating IP.
        let joined = found
            .iter()
            .filter(|_| snapshot.board.is_some())
            .filter_map(|id| azure.load_balancers.get(id));
        let frontends = joined.flat_map(|lb| &lb.frontends);
        wanted.extend(frontends.filter_map(|frontend| Listing::of(frontend.public_ip.as_ref()?)));
        wanted.retain(|listing| {
            !azure.listed.contains(listing) && !azure.unread.contains_key(listing)
        });
        wanted
    }

    pub fn public_ips_named_by(&self, service: &Service) -> Option<Listing> {
        let group = self.group.sibling(public_ip_group(service)?).ok()?;
        Some(Listing {
            group,
            kind: ResourceKind::PublicIp,
        })
    }
}

/// Node, VM, NIC, subnet, security groups and load balancers; and the Services' public IPs.
fn references(cluster: &ClusterState, azure: &AzureState) -> BTreeSet<ResourceId> {
    let mut found = BTreeSet::new();
    for vm in cluster.nodes.iter().filter_map(|node| node.vm_id().ok()) {
        let nic_id = azure.vms.get(&vm).and_then(|vm| vm.primary_nic.as_ref());
        found.insert(vm);
        found.extend(nic_id.cloned());
        let Some(nic) = nic_id.and_then(|id| azure.nics.get(id)) else {
            continue;
        };
        found.extend(nic.load_balancers().chain(nic.security_group.clone()));
        if let Some(config) = nic.primary() {
            let subnet = config.subnet.as_ref().and_then(|id| azure.subnet(id));
            found.extend(config.subnet.iter().chain(&config.public_ip).cloned());
            found.extend(subnet.and_then(|subnet| subnet.security_group.clone()));
        }
    }
    let services: BTreeSet<Prefix> = cluster.services.iter().map(Service::prefix).collect();
    let our_pool = super::names::pool(&cluster.uid);
    for lb in azure.all_load_balancers() {
        let frontends = (lb.frontends.iter()).filter(|frontend| {
            prefix_of(*frontend).is_some_and(|prefix| services.contains(&prefix))
        });
        found.extend(frontends.filter_map(|frontend| frontend.public_ip.clone()));
        let ours = lb
            .pools
            .iter()
            .filter(|pool| pool.id.name().eq_ignore_ascii_case(&our_pool));
        found.extend(ours.flat_map(|pool| pool.members.iter().cloned()));
    }
    found
}
