//! How a NIC gets out to the internet, which joining or leaving a backend pool can change.
//!
//! A VM with no explicit egress has Azure's default outbound access, and loses it by joining any
//! pool of a Standard load balancer. An outbound rule then provides SNAT. So does a public
//! load-balancing rule that has it on, but only for that rule's protocol. All of this is about IPv4.

use std::sync::Arc;

use super::Ownership;
use super::ownership::service_id_of;
use crate::model::arm::{
    Exposure, LoadBalancer, Nic, Protocol, Provisioning, Rule, Sku, Subnet, scale_set,
};
use crate::model::azure::ById;
use crate::model::{AzureState, Family, ResourceId, names};

/// A NIC's egress as it is, or as it would be after some changes.
#[derive(Clone)]
pub struct Egress<'a> {
    azure: &'a AzureState,
    nic: &'a Nic,
    subnet: Option<&'a Subnet>,
    /// Those of Standard load balancers.
    pools: Vec<(&'a LoadBalancer, &'a ResourceId)>,
    /// Whether it has default outbound access that its subnet may no longer give.
    retains_default_access: bool,
    /// Rules whose SNAT does not count.
    discounted: Vec<&'a ResourceId>,
}

impl<'a> Egress<'a> {
    pub fn of(nic: &'a Nic, azure: &'a AzureState) -> Self {
        let with_load_balancer = |pool: &'a ResourceId| {
            let lb = azure
                .load_balancer(pool)
                .filter(|lb| lb.pool(pool).is_some())?;
            (lb.sku == Sku::Standard).then_some((lb, pool))
        };
        let configs = nic
            .ip_configs
            .iter()
            .filter(|config| config.family == Family::V4);
        let pools = Vec::from_iter(
            configs
                .flat_map(|config| &config.pools)
                .filter_map(with_load_balancer),
        );
        Self {
            azure,
            nic,
            subnet: nic
                .primary()
                .and_then(|config| azure.subnet(config.subnet.as_ref()?)),
            retains_default_access: nic.has_default_outbound_flag && pools.is_empty(),
            pools,
            discounted: Vec::new(),
        }
    }

    pub fn joining(mut self, pool: &ResourceId) -> Self {
        let lb = self
            .azure
            .load_balancer(pool)
            .filter(|lb| lb.sku == Sku::Standard);
        let joined = lb.and_then(|lb| Some((lb, &lb.pool(pool)?.id)));
        self.pools
            .extend(joined.filter(|_| Family::of_pool(pool) == Family::V4));
        self
    }

    pub fn leaving(mut self, is_left: impl Fn(&ResourceId) -> bool) -> Self {
        self.pools.retain(|(_, pool)| !is_left(pool));
        self
    }

    pub fn without_snat_of(mut self, is_discounted: impl Fn(&Rule) -> bool) -> Self {
        let rules = self
            .snat_rules(Protocol::All)
            .filter(|rule| is_discounted(rule));
        let ids = Vec::from_iter(rules.map(|rule| &rule.id));
        self.discounted.extend(ids);
        self
    }

    /// The egress without masterlb's outbound rule, if the join of its pool has failed or may yet fail.
    pub fn proven(mut self) -> Self {
        let is_at_rest = self.nic.resource.state == Provisioning::Succeeded;
        let rules = self
            .pools
            .iter()
            .flat_map(|(lb, _)| &lb.outbound_rules)
            .map(|rule| &rule.id);
        self.discounted
            .extend(rules.filter(|id| !is_at_rest && names::is_an_outbound_name(id.name())));
        self
    }

    /// Whether its connections can leave with this frontend's address as their source.
    pub fn uses(&self, frontend: &ResourceId) -> bool {
        let lb = self.azure.load_balancer(frontend);
        let Some(lb) = lb.filter(|lb| lb.exposure() == Exposure::Public) else {
            return false;
        };
        let is_in = |pool: &ResourceId| self.nic.is_in(pool);
        let mut outbound = lb
            .outbound_rules
            .iter()
            .filter(|rule| rule.frontends.contains(frontend));
        let mut with_snat = lb
            .rules
            .iter()
            .filter(|rule| !rule.snat_disabled && rule.frontend.as_ref() == Some(frontend));
        !self.bypasses_load_balancers()
            && (outbound.any(|rule| rule.pool.iter().any(is_in))
                || with_snat.any(|rule| rule.pools.iter().any(is_in)))
    }

    pub fn carries(&self, protocol: Protocol) -> bool {
        self.is_explicit(protocol)
            || self.snat_rules(protocol).next().is_some()
            || self.has_default_access()
    }

    pub fn carries_any(&self) -> bool {
        Protocol::EACH
            .into_iter()
            .any(|protocol| self.carries(protocol))
    }

    /// A protocol that gets out now and would not in `after`. UDP that only a Service gave it, on
    /// top of its installer's TCP, may go with that Service.
    pub fn lost_in(&self, after: &Egress<'_>) -> Option<Protocol> {
        let may_go =
            |protocol: Protocol| protocol == Protocol::Udp && self.has_only_tcp_of_its_own();
        let is_lost = |it: &Protocol| self.carries(*it) && !after.carries(*it) && !may_go(*it);
        Protocol::EACH.into_iter().find(is_lost)
    }

    /// Whether the operator or the installer gave it egress, so that no pool can take that away.
    pub fn is_its_own(&self, ownership: &Ownership<'_>) -> bool {
        let own = self.clone().leaving(|pool| ownership.is_outbound(pool));
        own.is_explicit(Protocol::Tcp) || own.snat_rules(Protocol::Tcp).any(is_installers)
    }

    /// A VM of a flexible scale set is not given it.
    pub fn has_default_access(&self) -> bool {
        let is_flexible = || {
            let vm = self.nic.vm.as_ref().and_then(|id| self.azure.vms.get(id));
            let set = vm.and_then(|vm| vm.set.as_ref()?.scale_set());
            (set.is_some() && !self.nic.is_instance()) || scale_set::is_flexible(&self.nic.resource)
        };
        let is_given = || {
            self.subnet
                .is_none_or(|subnet| subnet.default_outbound_access)
                && !is_flexible()
        };
        self.pools.is_empty() && (self.retains_default_access || is_given())
    }

    fn has_only_tcp_of_its_own(&self) -> bool {
        self.snat_rules(Protocol::Tcp).any(is_installers)
            && !self.snat_rules(Protocol::Udp).any(is_installers)
            && !self.is_explicit(Protocol::Udp)
    }

    /// Whether the protocol gets out with no default access, and no SNAT of a load-balancing rule.
    pub fn is_explicit(&self, protocol: Protocol) -> bool {
        let by_outbound_rule = self.pools.iter().any(|(lb, pool)| {
            let mut rules = lb
                .outbound_rules
                .iter()
                .filter(|rule| !self.discounted.contains(&&rule.id));
            rules.any(|rule| rule.pool.as_ref() == Some(pool) && rule.protocol.overlaps(protocol))
        });
        by_outbound_rule
            || self.bypasses_load_balancers()
            || self.has_outbound_rule_by_address(protocol)
    }

    /// Membership by address ends no default access, so it counts only for what it gives.
    fn has_outbound_rule_by_address(&self, protocol: Protocol) -> bool {
        let mut pools = self.azure.all_load_balancers().flat_map(|lb| {
            let carrying = lb
                .outbound_rules
                .iter()
                .filter(move |rule| rule.protocol.overlaps(protocol));
            carrying.filter_map(|rule| lb.pool(rule.pool.as_ref()?))
        });
        (self.nic.primary()).is_some_and(|config| pools.any(|pool| pool.has_address_of(config)))
    }

    /// Whether it has a public IP, a NAT gateway, or a default route to a firewall or a gateway.
    fn bypasses_load_balancers(&self) -> bool {
        let table = self
            .subnet
            .and_then(|subnet| self.azure.route_tables.get(subnet.route_table.as_ref()?));
        self.nic
            .primary()
            .is_some_and(|config| config.public_ip.is_some())
            || self.subnet.is_some_and(|subnet| subnet.has_nat_gateway)
            || table.is_some_and(|table| table.has_default_route)
    }

    fn snat_rules(&self, protocol: Protocol) -> impl Iterator<Item = &'a Rule> {
        let public = self
            .pools
            .iter()
            .filter(|(lb, _)| lb.exposure() == Exposure::Public);
        public
            .flat_map(|(lb, pool)| lb.rules_on(pool))
            .filter(move |rule| {
                !rule.snat_disabled
                    && rule.protocol.overlaps(protocol)
                    && !self.discounted.contains(&&rule.id)
            })
    }
}

fn is_installers(rule: &Rule) -> bool {
    service_id_of(rule).is_none() && !names::is_a_filler_rule(rule.id.name())
}

/// Whether some member of the rule's pools would have no egress by its protocol if no Service's
/// rule provided SNAT. A member that was not read may be one.
pub fn is_snat_relied_on(azure: &AzureState, rule: &Rule) -> bool {
    let relies = |nic: &Nic| {
        let without = Egress::of(nic, azure).without_snat_of(|rule| !is_installers(rule));
        !without.proven().carries(rule.protocol)
    };
    rule.pools.iter().any(|id| {
        let pool = azure.load_balancer(id).and_then(|lb| lb.pool(id));
        pool.is_some_and(|pool| azure.has_unseen_members(pool)) || azure.holders_of(id).any(relies)
    })
}

/// A NIC that gets out by some protocol in `before`, and does not in `after`.
pub fn first_cut<'a>(before: &'a AzureState, after: &AzureState) -> Option<(&'a Nic, Protocol)> {
    let mut nics = affected_nics(before, after).filter(|nic| !nic.is_model());
    nics.find_map(|nic| Some((nic, lost_protocol(nic, before, after)?)))
}

/// The NICs whose egress may differ: those that were written, or all if anything else that [`Egress`]
/// reads was. A prediction shares with its origin whatever it leaves alone.
fn affected_nics<'a>(before: &'a AzureState, after: &AzureState) -> impl Iterator<Item = &'a Nic> {
    fn is_shared<T>(old: &ById<T>, new: &ById<T>) -> bool {
        old.values()
            .map(Arc::as_ptr)
            .eq(new.values().map(Arc::as_ptr))
    }
    let is_rest_shared = is_shared(&before.load_balancers, &after.load_balancers)
        && is_shared(&before.networks, &after.networks)
        && is_shared(&before.route_tables, &after.route_tables)
        && is_shared(&before.vms, &after.vms);
    let mut later = after.nics.values();
    let is_affected = move |old: &&Arc<Nic>| {
        !(is_rest_shared && later.next().is_some_and(|new| Arc::ptr_eq(old, new)))
    };
    before.nics.values().filter(is_affected).map(Arc::as_ref)
}

/// A protocol by which the NIC gets out in `before`, and does not in `after`.
pub fn lost_protocol(nic: &Nic, before: &AzureState, after: &AzureState) -> Option<Protocol> {
    let earlier = Egress::of(nic, before);
    let mut later = Egress::of(after.nics.get(nic.id())?, after);
    // Nobody knows that it comes back once it has been lost.
    later.retains_default_access &= earlier.retains_default_access;
    (earlier.lost_in(&later)).or_else(|| earlier.proven().lost_in(&later.proven()))
}
