//! Which Services, and which things in Azure, are masterlb's. Everything else is foreign.
//!
//! A name alone proves nothing, since clusters share resource groups and cluster names. What
//! counts is a UID: the cluster's, on what masterlb made, or that of a Service that it serves.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::address_record::AddressRecord;
use crate::model::arm::{
    Entry, Frontend, LoadBalancer, Pool, Probe, Protocol, PublicIp, Resource, Rule, SecurityRule,
};
use crate::model::class::CLASS;
use crate::model::cluster::{ADOPTED, FINALIZER, STOCK_FINALIZER};
use crate::model::drain;
use crate::model::names::{self, CLUSTER_UID_TAG, MADE_FOR_TAG, SERVICES_TAG, STOCK_SERVICE_TAGS};
use crate::model::{AzureState, Family, Mode, Release, ResourceId, Service, ServiceId, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Masterlb,
    Stock,
    Other,
}

impl Owner {
    /// With no mode, as in `release`, a Service is masterlb's by its class or its marks alone.
    pub fn of(service: &Service, mode: Option<Mode>) -> Self {
        match service.class.as_deref() {
            Some(CLASS) => Self::Masterlb,
            Some(_) => Self::Other,
            // Even with our finalizer: to hold on to it would start a write war.
            None if mode == Some(Mode::Companion) && service.has_finalizer(STOCK_FINALIZER) => {
                Self::Stock
            }
            None if mode == Some(Mode::Owner)
                || service.is_exposed
                || service.has_finalizer(FINALIZER) =>
            {
                Self::Masterlb
            }
            None => Self::Stock,
        }
    }
}

/// What one Service has on one load balancer. Rules and probes go by their names. A frontend goes
/// with each Service whose rule or address record names it, and by its own name only while none does.
#[derive(Clone, Debug, Default)]
pub struct Entries {
    pub frontends: Vec<Frontend>,
    pub rules: Vec<Rule>,
    pub probes: Vec<Probe>,
}

impl Entries {
    pub fn by_service(load_balancer: &LoadBalancer) -> BTreeMap<ServiceId, Self> {
        fn named<E: Entry>(entries: &[E]) -> impl Iterator<Item = (ServiceId, E)> {
            (entries.iter()).filter_map(|entry| Some((service_id_of(entry)?, entry.clone())))
        }
        let mut all = BTreeMap::<ServiceId, Self>::new();
        let mut users = BTreeMap::<ResourceId, BTreeSet<ServiceId>>::new();
        for (service_id, rule) in named(&load_balancer.rules) {
            if let Some(frontend) = rule.frontend.clone() {
                users.entry(frontend).or_default().insert(service_id);
            }
            all.entry(service_id).or_default().rules.push(rule);
        }
        for (service_id, probe) in named(&load_balancer.probes) {
            for frontend in AddressRecord::read(&probe)
                .into_iter()
                .flat_map(|it| it.frontends)
            {
                users.entry(frontend).or_default().insert(service_id);
            }
            all.entry(service_id).or_default().probes.push(probe);
        }
        for (namesake, frontend) in named(&load_balancer.frontends) {
            for service_id in users.remove(&frontend.id).unwrap_or([namesake].into()) {
                all.entry(service_id)
                    .or_default()
                    .frontends
                    .push(frontend.clone());
            }
        }
        all
    }

    pub fn record(&self) -> Option<AddressRecord> {
        AddressRecord::among(&self.probes)
    }

    pub fn is_empty(&self) -> bool {
        self.frontends.is_empty() && self.rules.is_empty() && self.probes.is_empty()
    }
}

/// Order does not count.
impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        fn same<E: Entry>(left: &[E], right: &[E]) -> bool {
            left.len() == right.len() && left.iter().all(|entry| right.contains(entry))
        }
        same(&self.frontends, &other.frontends)
            && same(&self.rules, &other.rules)
            && same(&self.probes, &other.probes)
    }
}

pub fn service_id_of(entry: &impl Entry) -> Option<ServiceId> {
    entry.id().service_id()
}

pub struct Ownership<'a> {
    /// This cluster's and, under `--take-over`, that of the one before it.
    cluster_uids: Vec<&'a str>,
    mode: Option<Mode>,
    release: Option<Release>,
    moves_stranded: bool,
    /// For each of those, the IPv4 one and then the IPv6 one.
    pool_names: Vec<String>,
    outbound_names: Vec<String>,
    filler_names: Vec<String>,
    services: BTreeMap<ServiceId, &'a Service>,
    by_key: BTreeMap<String, &'a Service>,
    /// Services, present or gone, that something carrying the cluster's UID is named after.
    marked: BTreeSet<ServiceId>,
    /// For `release`: restored Services that have an address again, which their status may not show yet.
    heirs: BTreeSet<ServiceId>,
}

impl<'a> Ownership<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let cluster = &snapshot.cluster;
        let previous = snapshot.settings.take_over.iter();
        let uids = [&cluster.uid]
            .into_iter()
            .chain(previous.filter(|it| **it != cluster.uid));
        let pools_of = |uid: &String| Family::EACH.map(|family| names::pool(uid) + family.suffix());
        let fillers_of = |uid: &String| Protocol::EACH.map(|it| names::filler_rule(uid, it));
        let mut ownership = Self {
            cluster_uids: uids.clone().map(String::as_str).collect(),
            mode: snapshot.settings.serving_mode(),
            release: snapshot.settings.release,
            moves_stranded: snapshot.settings.move_stranded
                && snapshot.settings.serves_as(Mode::Companion),
            outbound_names: uids.clone().map(|uid| names::outbound(uid)).collect(),
            filler_names: uids.clone().flat_map(fillers_of).collect(),
            pool_names: uids.flat_map(pools_of).collect(),
            services: cluster
                .services
                .iter()
                .map(|s| (s.service_id(), s))
                .collect(),
            by_key: cluster
                .services
                .iter()
                .map(|s| (s.key.to_string(), s))
                .collect(),
            marked: BTreeSet::new(),
            heirs: heirs(snapshot),
        };
        ownership.marked = ownership.find_marked(&snapshot.azure);
        let inherited = ownership.find_inherited(&snapshot.azure);
        ownership.marked.extend(inherited);
        ownership
    }

    fn find_marked(&self, azure: &AzureState) -> BTreeSet<ServiceId> {
        let rules = (azure.all_load_balancers().flat_map(|lb| &lb.rules))
            .filter(|rule| rule.pools.iter().any(|pool| self.is_our_pool(pool)))
            .filter_map(service_id_of);
        let public_ips = (azure.public_ips.values())
            .filter(|public_ip| self.made(&public_ip.resource))
            .flat_map(|public_ip| {
                [
                    ServiceId::within(public_ip.id().name()),
                    made_for(public_ip),
                ]
            })
            .flatten();
        let records = (azure.all_load_balancers().flat_map(|lb| &lb.probes))
            .filter_map(|probe| Some((&probe.id, AddressRecord::read(probe)?)))
            .filter(|(_, record)| self.cluster_uids.contains(&record.cluster_uid.as_str()))
            .flat_map(|(id, record)| [id.clone()].into_iter().chain(record.frontends))
            .filter_map(|id| id.service_id());
        let security_rules = (azure
            .security_groups
            .values()
            .flat_map(|group| &group.rules))
        .filter(|rule| self.is_marked(rule))
        .filter_map(service_id_of);
        (rules.chain(public_ips).chain(security_rules).chain(records)).collect()
    }

    /// A shared frontend keeps the name of its first Service, which may be long gone.
    fn find_inherited(&self, azure: &AzureState) -> BTreeSet<ServiceId> {
        (azure.all_load_balancers().flat_map(|lb| &lb.rules))
            .filter(|rule| service_id_of(*rule).is_some_and(|service_id| self.owns(service_id)))
            .filter_map(|rule| rule.frontend.as_ref()?.service_id())
            .collect()
    }

    pub fn owner(&self, service: &Service) -> Owner {
        Owner::of(service, self.mode)
    }

    pub fn service(&self, service_id: ServiceId) -> Option<&'a Service> {
        self.services.get(&service_id).copied()
    }

    /// `key` is `NAMESPACE/NAME`.
    pub fn service_named(&self, key: &str) -> Option<&'a Service> {
        self.by_key.get(key).copied()
    }

    /// What to call a Service in a plan or a finding.
    pub fn label(&self, service_id: ServiceId) -> String {
        let service = self.service(service_id);
        service.map_or_else(
            || "a Service that is gone".to_owned(),
            |service| service.key.to_string(),
        )
    }

    /// The UID of the cluster that is being taken over.
    pub fn previous_uid(&self) -> Option<&'a str> {
        self.cluster_uids.get(1).copied()
    }

    /// The name under which a load balancer's last frontend stays, as if it were a Service's.
    pub fn last_frontend_holder(&self) -> ServiceId {
        ServiceId::of_uid(self.cluster_uids[0])
    }

    /// Who holds an address or a port keeps it; after that, the oldest Service wins.
    pub fn seniority(&self, service_id: ServiceId) -> impl Ord + use<'a> {
        let service = self.service(service_id);
        service.map(|it| (it.ingress.is_empty(), it.created, &it.key))
    }

    /// Whether what is named after this Service is masterlb's to change.
    pub fn owns(&self, service_id: ServiceId) -> bool {
        let marked = self.marked.contains(&service_id) || service_id == self.last_frontend_holder();
        self.service(service_id)
            .map_or(marked, |service| match self.owner(service) {
                Owner::Masterlb => true,
                Owner::Stock => false,
                // It was ours before its type and class changed, and is yet to be cleaned up.
                Owner::Other => marked || service.has_finalizer(FINALIZER),
            })
    }

    /// Whether all that is ours of this Service should go.
    pub fn is_leaving(&self, service_id: ServiceId) -> bool {
        let stays = |service: &Service| {
            let has_address =
                service.held_addresses().next().is_some() || self.heirs.contains(&service_id);
            let is_kept = match self.release {
                None => true,
                // Without an address it has nothing that is worth handing over.
                Some(Release::HandBack) => has_address,
                Some(Release::Purge) => {
                    has_address && stock_can_serve(service) && was_stocks(service)
                }
            };
            service.is_changing_hands()
                || (is_kept && service.wants_address() && self.owner(service) != Owner::Other)
        };
        self.owns(service_id) && !self.service(service_id).is_some_and(stays)
    }

    /// Whether `--move-stranded` may take this stock Service's entries to another load balancer.
    pub fn may_move(&self, service_id: ServiceId) -> bool {
        let is_stocks = |service: &Service| {
            self.owner(service) == Owner::Stock && service.is_load_balancer && !service.deleting
        };
        self.moves_stranded && self.service(service_id).is_some_and(is_stocks)
    }

    pub fn owned_services(&self) -> BTreeSet<ServiceId> {
        let known = self.services.keys().chain(&self.marked).copied();
        known.filter(|service_id| self.owns(*service_id)).collect()
    }

    /// The IPv4 one.
    pub fn pool_on(&self, load_balancer: &ResourceId) -> ResourceId {
        load_balancer.child(Pool::ARRAY, &self.pool_names[0])
    }

    pub fn is_our_pool(&self, pool: &ResourceId) -> bool {
        (self.pool_names.iter()).any(|name| name.eq_ignore_ascii_case(pool.name()))
    }

    pub fn has_our_pool(&self, lb: &LoadBalancer) -> bool {
        lb.pools
            .iter()
            .any(|pool| self.is_our_pool(&pool.id) || self.is_outbound(&pool.id))
    }

    /// Whether it is our outbound rule, or that rule's frontend or backend pool.
    pub fn is_outbound(&self, entry: &ResourceId) -> bool {
        self.is_outbound_name(entry.name())
    }

    fn is_outbound_name(&self, name: &str) -> bool {
        self.outbound_names
            .iter()
            .any(|ours| ours.eq_ignore_ascii_case(name))
    }

    pub fn is_outbound_ip(&self, public_ip: &ResourceId) -> bool {
        let stem = public_ip.name().rsplit_once('-');
        stem.is_some_and(|(stem, _)| self.is_outbound_name(stem))
    }

    pub fn is_filler_rule(&self, name: &str) -> bool {
        (self.filler_names.iter()).any(|ours| ours.eq_ignore_ascii_case(name))
    }

    pub fn is_drain_record(&self, name: &str) -> bool {
        drain::recorded_member(name).is_some()
            && self.cluster_uids.iter().any(|uid| {
                name.to_ascii_lowercase()
                    .starts_with(&drain::record_prefix(uid))
            })
    }

    /// For a frontend, rule or probe.
    pub fn owns_entry(&self, name: &str) -> bool {
        match ServiceId::of_name(name) {
            Some(service_id) => self.owns(service_id),
            None => {
                self.is_filler_rule(name)
                    || self.is_outbound_name(name)
                    || self.is_drain_record(name)
            }
        }
    }

    /// Whether a foreign rule of any sort refers to this pool, frontend or probe.
    pub fn is_relied_on(&self, lb: &LoadBalancer, entry: &ResourceId) -> bool {
        let is_it = |id: &ResourceId| id == entry;
        let mut rules = lb.rules.iter().filter(|rule| {
            rule.frontend
                .iter()
                .chain(&rule.probe)
                .chain(&rule.pools)
                .any(is_it)
        });
        let mut outbound = lb
            .outbound_rules
            .iter()
            .filter(|rule| rule.frontends.iter().chain(&rule.pool).any(is_it));
        rules.any(|rule| !self.owns_entry(rule.id.name()))
            || outbound.any(|rule| !self.is_outbound(&rule.id))
            || lb
                .nat_rules
                .iter()
                .any(|rule| rule.frontend.iter().chain(&rule.pool).any(is_it))
    }

    /// Whether the resource carries this cluster's UID.
    pub fn made(&self, resource: &Resource) -> bool {
        (resource.tag(CLUSTER_UID_TAG)).is_some_and(|uid| self.cluster_uids.contains(&uid))
    }

    /// The Service that a public IP of ours was made for, by masterlb or by the stock provider.
    /// Using a public IP is not owning it.
    pub fn public_ip_owner(&self, public_ip: &PublicIp) -> Option<ServiceId> {
        let service_id = made_for(public_ip).filter(|service_id| self.owns(*service_id))?;
        // Once its first Service is gone, the tag lists those that shared it.
        let is_listed = |service: &&Service| {
            (service.service_id() == service_id || self.service(service_id).is_none())
                && listed_services(public_ip).any(|key| key == service.key.to_string())
        };
        let adoptable = || {
            public_ip.resource.tag(CLUSTER_UID_TAG).is_none()
                && self.services.values().any(is_listed)
        };
        (self.made(&public_ip.resource) || adoptable()).then_some(service_id)
    }

    pub fn security_rule_owner(&self, rule: &SecurityRule) -> Option<ServiceId> {
        let service_id = service_id_of(rule).filter(|service_id| self.owns(*service_id))?;
        (self.is_marked(rule) || names::is_a_services_security_rule(rule.id.name()))
            .then_some(service_id)
    }

    pub fn is_api_mirror(&self, rule: &SecurityRule) -> bool {
        rule.id.name().starts_with(names::API_MIRROR_PREFIX) && self.is_marked(rule)
    }

    fn is_marked(&self, rule: &SecurityRule) -> bool {
        (self.cluster_uids.iter()).any(|uid| {
            rule.description
                .starts_with(&names::security_rule_mark(uid))
        })
    }
}

/// Once `release` has taken away a class that masterlb gave.
pub fn stock_can_serve(service: &Service) -> bool {
    service.is_load_balancer && (service.class.is_none() || service.was_given_our_class())
}

/// A private address that was taken over is static, or on a frontend of another name. The rules must
/// show that too, since `release` removes the address records before it is done.
fn heirs(snapshot: &Snapshot) -> BTreeSet<ServiceId> {
    let Snapshot {
        azure,
        cluster,
        settings,
        ..
    } = snapshot;
    if !settings.is_release() {
        return BTreeSet::new();
    }
    let is_named_first = |service: &&Service| {
        let key = service.key.to_string();
        azure.public_ips.values().any(|it| {
            made_for(it) != Some(service.service_id()) && listed_services(it).next() == Some(&key)
        })
    };
    let awaited = cluster
        .services
        .iter()
        .filter(is_named_first)
        .map(Service::service_id);
    let tags = azure
        .public_ips
        .values()
        .filter_map(|it| it.resource.tag(MADE_FOR_TAG));
    let private = azure.all_load_balancers().flat_map(|lb| {
        let is_taken_over = |rule: &&Rule| {
            lb.frontend_of(rule).is_some_and(|it| {
                it.subnet.is_some() && (it.is_static || service_id_of(it) != service_id_of(*rule))
            })
        };
        let names_frontend = |probe: &&Probe| {
            AddressRecord::read(probe)
                .is_some_and(|it| !it.is_requested && !it.frontends.is_empty())
        };
        let by_rule = lb
            .rules
            .iter()
            .filter(is_taken_over)
            .filter_map(service_id_of);
        by_rule.chain(
            lb.probes
                .iter()
                .filter(names_frontend)
                .filter_map(service_id_of),
        )
    });
    tags.filter_map(ServiceId::of_name)
        .chain(private)
        .chain(awaited)
        .collect()
}

pub fn was_stocks(service: &Service) -> bool {
    service.annotations.contains_key(ADOPTED) || service.has_finalizer(STOCK_FINALIZER)
}

/// The Service that a public IP was made for or, after a restore, has passed to.
pub fn made_for(public_ip: &PublicIp) -> Option<ServiceId> {
    let tagged = public_ip
        .resource
        .tag(MADE_FOR_TAG)
        .and_then(ServiceId::of_name);
    tagged.or_else(|| ServiceId::within(public_ip.id().name()))
}

/// The Services that its tags list, from the first to have the address on.
pub fn listed_services(public_ip: &PublicIp) -> impl Iterator<Item = &str> {
    let names = [SERVICES_TAG].into_iter().chain(STOCK_SERVICE_TAGS);
    let mut tags = names.filter_map(|tag| public_ip.resource.tag(tag));
    let list = tags.find(|value| names::is_list_of_services(value));
    list.into_iter().flat_map(|it| it.split(',')).map(str::trim)
}

/// Whether the stock provider's tag names this Service, and no other.
pub fn is_stock_made_for(public_ip: &PublicIp, service: &Service) -> bool {
    listed_services(public_ip).eq([service.key.to_string().as_str()])
}
