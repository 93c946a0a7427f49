//! Which lists a pass must read: the cluster's own groups, then wherever references lead.
//! Nothing is read per node or per Service.

use std::collections::BTreeSet;

use super::extra_resource_groups::MOST_PLACES_OF_NAMESPACE;
use super::ownership::{service_id_of, was_stocks};
use crate::model::address_record::AddressRecord;
use crate::model::arm::{LoadBalancer, Pool, Probe, Protocol, Sku};
use crate::model::intent::reaches_for_others;
use crate::model::{
    AzureState, ClusterState, Code, Failure, FailureKind, Family, Listing, Node, Problem,
    ResourceGroup, ResourceId, ResourceKind, Service, ServiceId, Settings, Snapshot, names,
};
use crate::network::egress::Egress;

/// Where masterlb makes things.
#[derive(Clone, Debug)]
pub struct Home {
    /// In the network's subscription, which need not be the VMs'.
    pub group: ResourceGroup,
    pub vm_group: ResourceGroup,
    pub load_balancer_group: ResourceGroup,
    pub security_group_group: ResourceGroup,
}

impl Home {
    /// What the settings leave unsaid comes from the masters' providerIDs.
    pub fn find(settings: &Settings, cluster: &ClusterState) -> Result<Self, Problem> {
        let masters = cluster.nodes.iter().filter(|node| node.is_master(cluster));
        let groups: BTreeSet<ResourceGroup> = masters
            .filter_map(|node| Some(node.vm_id()?.group()))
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
        let network = settings
            .stock
            .network_subscription
            .as_deref()
            .unwrap_or(subscription);
        let group = |subscription, other: Option<&str>| {
            ResourceGroup::new(subscription, other.unwrap_or(name)).map_err(|error| {
                Code::InvalidSettings.because(
                    format!("Bad subscription or resource group: {error}."),
                    remedy,
                )
            })
        };
        Ok(Self {
            group: group(network, None)?,
            vm_group: group(subscription, None)?,
            load_balancer_group: group(network, settings.stock.load_balancer_group.as_deref())?,
            security_group_group: group(network, settings.stock.security_group_group.as_deref())?,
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
        let mut wanted = self.cluster_listings(snapshot);
        let [annotated, _] = self.annotated_places(snapshot, &wanted);
        wanted.extend(annotated);
        wanted.retain(|it| !snapshot.azure.has_tried(it));
        wanted
    }

    /// Marks as unread what annotations name past their namespace's share.
    pub fn refuse_excess(&self, snapshot: &mut Snapshot) {
        let [_, excess] = self.annotated_places(snapshot, &self.cluster_listings(snapshot));
        for place in &excess - &snapshot.azure.listed {
            let failure = Failure {
                kind: FailureKind::Rejected,
                message: format!(
                    "masterlb does not read {place}: the Services of its namespace name more than \
                     {MOST_PLACES_OF_NAMESPACE} other resource groups."
                ),
                remedy: "Correct or delete the Services that name groups by mistake.".into(),
            };
            snapshot.azure.unread.insert(place, failure);
        }
    }

    /// The listings that the settings and Azure's own references call for, and no Service's author
    /// can choose. If another cannot be read, that concerns only the Services that name it.
    pub fn cluster_listings(&self, snapshot: &Snapshot) -> BTreeSet<Listing> {
        let Snapshot {
            settings,
            cluster,
            azure,
            ..
        } = snapshot;
        let mut wanted = self.listings(settings);
        let found = references(cluster, azure);
        wanted.extend(found.iter().filter_map(Listing::of));
        let knows_nodes = wanted.iter().all(|it| azure.has_tried(it));
        wanted.extend(self.searches(snapshot, knows_nodes));
        // The API's own address matters only to Floating IP, and to Services that could take it.
        let minds_api =
            snapshot.agent_config_maps.is_some() || cluster.services.iter().any(reaches_for_others);
        let joined = found
            .iter()
            .filter(|_| minds_api)
            .filter_map(|id| azure.load_balancers.get(id));
        let frontends = joined.flat_map(|lb| &lb.frontends);
        wanted.extend(frontends.filter_map(|frontend| Listing::of(frontend.public_ip.as_ref()?)));
        wanted
    }

    /// Where to look for what no reference leads to: the VMs of Nodes that name none, a scale set
    /// with no instance left, whose model would keep a pool of ours from going, and the private link
    /// service whose place neither a Service nor the NSG's tag lists.
    ///
    /// Until the nodes' NICs and subnets are known, a new outbound pool would pass for an abandoned one.
    fn searches(&self, snapshot: &Snapshot, knows_nodes: bool) -> Vec<Listing> {
        let Snapshot { cluster, azure, .. } = snapshot;
        let listing = |kind| Listing {
            group: self.vm_group.clone(),
            kind,
        };
        let mut sought = cluster
            .nodes
            .iter()
            .filter(|node| node.sought_name().is_some())
            .peekable();
        let vms = sought.peek().map(|_| listing(ResourceKind::Vm));
        let is_no_plain_vm = azure.listed.contains(&listing(ResourceKind::Vm))
            && sought.any(|node| azure.namesakes_of(node).is_empty());
        let sets = (is_no_plain_vm || (knows_nodes && has_abandoned_pool(snapshot)))
            .then(|| listing(ResourceKind::ScaleSet));
        let links = (has_vanished_service(snapshot) || has_stock_private_frontend(snapshot))
            .then(|| self.links_in(snapshot.settings.stock.private_link_group.as_deref()));
        vms.into_iter().chain(sets).chain(links.flatten()).collect()
    }
}

/// The right to read scale sets is needed only where a Node or a pool of ours has an instance of
/// one. Elsewhere a refusal counts as an empty list. So it does for route tables: nodes then get an
/// outbound rule that they may not need. And for private link services where nothing names any.
pub fn waive_optional_reads(snapshot: &mut Snapshot) {
    if snapshot.azure.unread.is_empty() {
        return;
    }
    let nodes = snapshot.cluster.nodes.iter().filter_map(Node::vm_id);
    let members = our_pools(&snapshot.cluster, &snapshot.azure)
        .flat_map(|(_, pool)| pool.members.iter().cloned());
    let mut needed: BTreeSet<Listing> = nodes
        .chain(members)
        .filter_map(|id| Listing::of(&id))
        .collect();
    if let Ok(home) = Home::find(&snapshot.settings, &snapshot.cluster) {
        needed.extend(
            home.annotated_places(snapshot, &BTreeSet::new())
                .into_iter()
                .flatten(),
        );
    }
    let azure = &mut snapshot.azure;
    let waived = azure.unread.extract_if(.., |listing, failure| {
        let is_optional = listing.kind == ResourceKind::RouteTable
            || (matches!(
                listing.kind,
                ResourceKind::ScaleSet | ResourceKind::PrivateLink
            ) && !needed.contains(listing));
        is_optional && failure.kind == FailureKind::Denied
    });
    azure.listed.extend(waived.map(|(listing, _)| listing));
}

fn our_pools<'a>(
    cluster: &ClusterState,
    azure: &'a AzureState,
) -> impl Iterator<Item = (&'a LoadBalancer, &'a Pool)> {
    let ipv4 = names::pool(&cluster.uid);
    let names = [
        format!("{ipv4}{}", Family::V6.suffix()),
        ipv4,
        names::outbound(&cluster.uid),
    ];
    let pools = azure
        .all_load_balancers()
        .flat_map(|lb| lb.pools.iter().map(move |pool| (lb, pool)));
    pools.filter(move |(_, pool)| {
        names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(pool.id.name()))
    })
}

/// Whether a Standard load balancer has a private frontend that the stock provider made or had. A
/// private link service may stand on it, though no annotation asks for one any more.
fn has_stock_private_frontend(snapshot: &Snapshot) -> bool {
    let standard = (snapshot.azure.all_load_balancers()).filter(|lb| lb.sku == Sku::Standard);
    let private = (standard.flat_map(|lb| &lb.frontends)).filter(|it| it.subnet.is_some());
    let mut namesakes = BTreeSet::from_iter(private.filter_map(service_id_of));
    for service in &snapshot.cluster.services {
        if !was_stocks(service) {
            namesakes.remove(&service.service_id());
        }
    }
    !namesakes.is_empty()
}

/// Whether a Standard load balancer has rules or an address record of ours for a Service that is gone.
fn has_vanished_service(snapshot: &Snapshot) -> bool {
    let Snapshot { cluster, azure, .. } = snapshot;
    let is_ours = |probe: &&Probe| {
        AddressRecord::read(probe)
            .is_some_and(|it| it.cluster_uid == cluster.uid && it.service.is_some())
    };
    let standard = || {
        azure
            .all_load_balancers()
            .filter(|lb| lb.sku == Sku::Standard)
    };
    let records = standard().flat_map(|lb| &lb.probes).filter(is_ours);
    let pools = our_pools(cluster, azure).filter(|(lb, _)| lb.sku == Sku::Standard);
    let rules = pools.flat_map(|(lb, pool)| lb.rules_on(&pool.id));
    let present = BTreeSet::from_iter(cluster.services.iter().map(Service::service_id));
    (records.filter_map(service_id_of))
        .chain(rules.filter_map(service_id_of))
        .any(|service_id| !present.contains(&service_id))
}

/// Whether a pool of ours has lost its last member, and its Services are going.
fn has_abandoned_pool(snapshot: &Snapshot) -> bool {
    let Snapshot {
        settings,
        cluster,
        azure,
        ..
    } = snapshot;
    let stays = |service_id: ServiceId| {
        let mut services = cluster.services.iter();
        !settings.is_release()
            && services.any(|service| service.service_id() == service_id && service.wants_address())
    };
    our_pools(cluster, azure).any(|(lb, pool)| {
        let is_used = match names::is_an_outbound_name(pool.id.name()) {
            true => {
                cluster.services.iter().map(Service::service_id).any(stays)
                    && has_node_to_join(cluster, azure)
            }
            false => lb.rules_on(&pool.id).filter_map(service_id_of).any(stays),
        };
        pool.members.is_empty() && pool.addresses.is_empty() && !is_used
    })
}

/// Whether some node has only default outbound access, and so is about to fill an outbound pool.
fn has_node_to_join(cluster: &ClusterState, azure: &AzureState) -> bool {
    let vms = cluster
        .nodes
        .iter()
        .filter_map(|node| azure.vm_of(node).ok());
    let nics = vms.filter_map(|vm| azure.nics.get(vm.primary_nic.as_ref()?));
    nics.map(|nic| Egress::of(nic, azure))
        .any(|it| it.has_default_access() && !it.is_explicit(Protocol::Tcp))
}

/// Node, VM, NIC, subnet, security groups and load balancers; and the Services' public IPs.
fn references(cluster: &ClusterState, azure: &AzureState) -> BTreeSet<ResourceId> {
    let mut found = BTreeSet::new();
    let vm_ids = Vec::from_iter(cluster.nodes.iter().filter_map(Node::vm_id));
    found.extend(vm_ids.iter().cloned());
    let named = (vm_ids.iter()).filter_map(|id| Some(azure.vms.get(id)?.as_ref()));
    let namesakes = cluster.nodes.iter().flat_map(|it| azure.namesakes_of(it));
    for vm in named.chain(namesakes) {
        let holders = vm.nics.iter().chain(&vm.set);
        found.extend(holders.clone().cloned());
        found.extend(
            holders
                .filter_map(|id| azure.nics.get(id))
                .flat_map(|nic| nic.load_balancers()),
        );
        let Some(nic) = vm.primary_nic.as_ref().and_then(|id| azure.nics.get(id)) else {
            continue;
        };
        found.extend(nic.security_group.clone());
        if let Some(config) = nic.primary() {
            let subnet = config.subnet.as_ref().and_then(|id| azure.subnet(id));
            found.extend(config.subnet.iter().chain(&config.public_ip).cloned());
            found.extend(subnet.and_then(|subnet| subnet.security_group.clone()));
            found.extend(subnet.and_then(|subnet| subnet.route_table.clone()));
        }
    }
    let services: BTreeSet<ServiceId> = cluster.services.iter().map(Service::service_id).collect();

    for lb in azure.all_load_balancers() {
        let is_known =
            |service_id: Option<ServiceId>| service_id.is_some_and(|it| services.contains(&it));
        let rules = lb
            .rules
            .iter()
            .filter(|rule| is_known(service_id_of(*rule)));
        let used: BTreeSet<_> = rules.filter_map(|rule| rule.frontend.as_ref()).collect();
        let frontends = (lb.frontends.iter())
            .filter(|it| is_known(service_id_of(*it)) || used.contains(&it.id));
        found.extend(frontends.filter_map(|frontend| frontend.public_ip.clone()));
    }
    found.extend(our_pools(cluster, azure).flat_map(|(_, pool)| pool.members.iter().cloned()));
    found
}
