//! What was read of Azure.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::arm::{
    Frontend, LoadBalancer, Nic, Pool, PrivateLink, Provisioning, PublicIp, Resource, RouteTable,
    SecurityGroup, Subnet, VirtualNetwork, Vm,
};
use super::{Code, Failure, FailureKind, Problem, ResourceGroup, ResourceId, ResourceKind};

/// All resources of one kind in one resource group: the unit of reading. Scale sets come with
/// their instances.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing {
    pub group: ResourceGroup,
    pub kind: ResourceKind,
}

impl Listing {
    /// The listing that would show this resource.
    pub fn of(id: &ResourceId) -> Option<Self> {
        let (group, kind) = (id.group(), id.scale_set().as_ref().unwrap_or(id).kind()?);
        Some(Self { group, kind })
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the {}s of resource group {}",
            self.kind.noun(),
            self.group.name()
        )
    }
}

pub type ById<T> = BTreeMap<ResourceId, Arc<T>>;

#[derive(Clone, Debug, Default)]
pub struct AzureState {
    pub load_balancers: ById<LoadBalancer>,
    pub public_ips: ById<PublicIp>,
    pub security_groups: ById<SecurityGroup>,
    /// With scale sets' instances and models.
    pub nics: ById<Nic>,
    pub networks: ById<VirtualNetwork>,
    pub vms: ById<Vm>,

    pub route_tables: ById<RouteTable>,
    /// Read only where a Service has or wants one.
    pub private_links: ById<PrivateLink>,
    /// Read to the end. Only here does a missing resource mean that there is none.
    pub listed: BTreeSet<Listing>,
    pub missing_groups: BTreeSet<ResourceGroup>,
    pub unread: BTreeMap<Listing, Failure>,
}

impl AzureState {
    pub fn insert(&mut self, resource: Resource) {
        fn put<T: From<Resource>>(map: &mut ById<T>, resource: Resource) {
            map.insert(resource.id.clone(), Arc::new(resource.into()));
        }
        match resource.id.kind() {
            Some(ResourceKind::LoadBalancer) => put(&mut self.load_balancers, resource),
            Some(ResourceKind::PublicIp) => put(&mut self.public_ips, resource),
            Some(ResourceKind::SecurityGroup) => put(&mut self.security_groups, resource),
            Some(ResourceKind::Instance) => {
                put(&mut self.vms, resource.clone());
                put(&mut self.nics, resource);
            }
            Some(ResourceKind::Nic | ResourceKind::ScaleSet) => put(&mut self.nics, resource),
            Some(ResourceKind::VirtualNetwork) => put(&mut self.networks, resource),
            Some(ResourceKind::RouteTable) => put(&mut self.route_tables, resource),
            Some(ResourceKind::Vm) => put(&mut self.vms, resource),
            Some(ResourceKind::PrivateLink) => put(&mut self.private_links, resource),
            None => {}
        }
    }

    /// One of the kinds that masterlb writes.
    pub fn resource(&self, id: &ResourceId) -> Option<&Resource> {
        let load_balancer = self.load_balancers.get(id).map(|found| &found.resource);
        load_balancer
            .or_else(|| Some(&self.public_ips.get(id)?.resource))
            .or_else(|| Some(&self.security_groups.get(id)?.resource))
            .or_else(|| Some(&self.private_links.get(id)?.resource))
            .or_else(|| Some(&self.nics.get(id)?.resource))
    }

    pub fn state_of(&self, id: &ResourceId) -> Option<Provisioning> {
        Some(self.resource(id)?.state)
    }

    /// Whether the listing was read, or reading it failed.
    pub fn has_tried(&self, listing: &Listing) -> bool {
        self.listed.contains(listing) || self.unread.contains_key(listing)
    }

    /// The listing that should show this resource, if reading it failed.
    pub fn unread_listing(&self, id: &ResourceId) -> Option<&Listing> {
        Some(self.unread.get_key_value(&Listing::of(id)?)?.0)
    }

    /// What to say if reading this listing failed.
    pub fn unread_problem(&self, listing: &Listing) -> Option<Problem> {
        let failure = self.unread.get(listing)?;
        let code = match failure.kind {
            FailureKind::Throttled => Code::AzureThrottled,
            _ => Code::IncompleteRead,
        };
        Some(failure.problem(code))
    }

    pub fn all_load_balancers(&self) -> impl Iterator<Item = &LoadBalancer> {
        self.load_balancers.values().map(Arc::as_ref)
    }

    /// The load balancer with this ID, or with an entry of this ID.
    pub fn load_balancer(&self, id: &ResourceId) -> Option<&LoadBalancer> {
        self.load_balancers.get(&id.top_level()).map(Arc::as_ref)
    }

    pub fn public_ip(&self, id: &ResourceId) -> Option<&PublicIp> {
        self.public_ips.get(id).map(Arc::as_ref)
    }

    pub fn subnet(&self, id: &ResourceId) -> Option<&Subnet> {
        let network = self.networks.get(&id.top_level())?;
        network.subnets.iter().find(|subnet| subnet.id == *id)
    }

    pub fn address_of(&self, frontend: &Frontend) -> Option<IpAddr> {
        let public = || self.public_ip(frontend.public_ip.as_ref()?)?.address;
        frontend.private_address.or_else(public)
    }

    /// The NICs and instances in a pool. They, not the pool, hold the membership.
    pub fn nics_in<'a>(&'a self, pool: &ResourceId) -> impl Iterator<Item = &'a Nic> {
        self.holders_of(pool).filter(|nic| !nic.is_model())
    }

    /// The addresses of a pool's members, whether they joined by their NICs or by their addresses.
    pub fn addresses_in<'a>(&'a self, pool: &'a ResourceId) -> impl Iterator<Item = IpAddr> + 'a {
        let configs = self.nics_in(pool).flat_map(|nic| &nic.ip_configs);
        let listed = self
            .load_balancer(pool)
            .and_then(|lb| lb.pool(pool))
            .into_iter()
            .flat_map(|it| it.addresses.iter().copied());
        configs
            .filter(|config| config.pools.contains(pool))
            .filter_map(|config| config.address)
            .chain(listed)
    }

    /// The NICs and instances, and the scale sets' models that name the pool.
    pub fn holders_of<'a>(&'a self, pool: &ResourceId) -> impl Iterator<Item = &'a Nic> {
        let nics = self.nics.values().map(Arc::as_ref);
        nics.filter(move |nic| nic.is_in(pool))
    }

    /// The model of the VM's scale set, if it is in one and that was read.
    pub fn model_of(&self, vm: &Vm) -> Option<&Nic> {
        self.nics.get(vm.set.as_ref()?).map(Arc::as_ref)
    }

    /// What carries a NIC's tags. An instance has only its scale set's.
    pub fn tag_holder<'a>(&'a self, nic: &'a Nic) -> &'a Nic {
        let set = nic.id().scale_set().and_then(|id| self.nics.get(&id));
        set.map_or(nic, Arc::as_ref)
    }

    /// Whether any NIC, instance or model is in the pool, read or not.
    pub fn is_held(&self, pool: &Pool) -> bool {
        self.has_unseen_nics(pool) || self.holders_of(&pool.id).next().is_some()
    }

    pub fn has_unseen_nics(&self, pool: &Pool) -> bool {
        let unseen = |member: &ResourceId| !self.nics.contains_key(&member.top_level());
        pool.members.iter().any(unseen)
    }

    /// Whether the pool holds addresses, or NICs that were not read.
    pub fn has_unseen_members(&self, pool: &Pool) -> bool {
        !pool.addresses.is_empty() || self.has_unseen_nics(pool)
    }

    pub fn is_empty(&self, pool: &Pool) -> bool {
        !self.has_unseen_members(pool) && self.nics_in(&pool.id).next().is_none()
    }
}
