//! Which load balancer a Service goes on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;

use super::pool_plan::{PoolPlan, PoolPlans};
use crate::model::arm::{Exposure, Frontend, LoadBalancer, Sku};
use crate::model::basic_sku;
use crate::model::finding::list;
use crate::model::intent::{
    ANNOTATION_PREFIX, AddressWish, LOAD_BALANCER, VM_SET, public_ip_group,
};
use crate::model::{Code, Family, Intent, Problem, ResourceId, Service, ServiceId};
use crate::network::ownership::stock_can_serve;
use crate::network::{Machine, Topology};

pub fn place<'a>(
    topology: &'a Topology<'a>,
    pool_plans: &mut PoolPlans<'a>,
    service: &Service,
    intent: &Intent,
) -> Result<Rc<PoolPlan<'a>>, Problem> {
    let (service_id, exposure) = (service.service_id(), intent.exposure);
    check_current_members(topology, service)?;
    let pool_plan = match chosen(topology, service_id, intent)? {
        Some(lb) => pool_plans.get(lb.id(), exposure),
        None => match first_that_can_serve(topology, pool_plans, service, intent) {
            Some(pool_plan) => pool_plan,
            None => first_place(topology, pool_plans, intent)?,
        },
    };
    if pool_plan.exposure != exposure {
        return Err(Code::InvalidService.because(
            format!(
                "The Service is {exposure}, but load balancer {} is {}.",
                pool_plan.lb_id.name(),
                pool_plan.exposure
            ),
            format!(
                "Name one that is {exposure} with the annotation {LOAD_BALANCER} or with \
                 --load-balancer."
            ),
        ));
    }
    if pool_plan.members.is_empty() {
        return Err(no_backend(topology, &pool_plan));
    }
    if pool_plan.existing.is_none() && topology.settings.stock.is_retired(pool_plan.sku) {
        let message = format!(
            "It needs a new {exposure} load balancer. The masters use Basic resources, so that would have to be Basic too, and Azure no longer creates Basic load balancers."
        );
        return Err(basic_sku::retired(message, &pool_plan.lb_id));
    }
    check_enforceable(&pool_plan, intent)?;
    let is_leaving = topology
        .entries_of(service_id)
        .iter()
        .any(|(lb, _)| *lb.id() != pool_plan.lb_id);
    match topology.unread_node().filter(|_| is_leaving) {
        // The node that could not be read may be the one that serves it where it is.
        Some(problem) => Err(problem),
        None => Ok(pool_plan),
    }
}

/// An address can be shared only on the load balancer that has it, so that one comes first. A Service
/// that keeps none of its addresses has no reason to stay where it is, unless its pods are one.
fn first_that_can_serve<'a>(
    topology: &'a Topology<'a>,
    pool_plans: &mut PoolPlans<'a>,
    service: &Service,
    intent: &Intent,
) -> Option<Rc<PoolPlan<'a>>> {
    let (service_id, wishes) = (service.service_id(), &intent.addresses.wishes);
    let is_replaced = |address: &IpAddr| {
        (wishes.iter()).any(|it| it.family == Family::of(*address) && it.is_particular())
    };
    let starts_anew = !service.ingress.is_empty()
        && service.ingress.iter().all(is_replaced)
        && intent.vm_set.is_none();
    let runs_pod = |it: &&Machine<'_>| it.runs_pod_of(service);
    let masters = (starts_anew.then(|| topology.masters_load_balancer(intent.exposure)))
        .flatten()
        .filter(|lb| {
            !service.local_traffic || pool_plans.existing(lb).members.iter().any(runs_pod)
        });
    let holders = (wishes.iter()).filter_map(|wish| holder_of(topology, service, wish));
    let current = topology.entries_of(service_id).iter().map(|(lb, _)| *lb);
    holders.chain(masters).chain(current).find_map(|lb| {
        let pool_plan = pool_plans.existing(lb);
        let serves = pool_plan.exposure == intent.exposure
            && can_serve(topology, &pool_plan, service_id)
            && (wishes.iter())
                .all(|it| !pool_plans.beside(&pool_plan, it.family).members.is_empty());
        serves.then_some(pool_plan)
    })
}

/// The load balancer on which this Service, or another of ours that stays, has the address that it asks for.
fn holder_of<'a>(
    topology: &'a Topology<'a>,
    service: &Service,
    wish: &AddressWish,
) -> Option<&'a LoadBalancer> {
    if !wish.is_particular() {
        return None;
    }
    let (ownership, home) = (&topology.ownership, &topology.home.group);
    let group = public_ip_group(service).unwrap_or(home.name());
    let is_asked_for = |frontend: &Frontend| match &wish.public_ip_name {
        Some(name) => frontend.public_ip.as_ref().is_some_and(|id| {
            id.name().eq_ignore_ascii_case(name) && id.group().name().eq_ignore_ascii_case(group)
        }),
        None => topology.azure.address_of(frontend) == wish.address,
    };
    let is_kept = |frontend: &Frontend| {
        let mut users = topology.services_on(&frontend.id).into_iter();
        frontend.id.service_id() == Some(service.service_id())
            || users.any(|it| ownership.owns(it) && !ownership.is_leaving(it))
    };
    let mut all = topology.azure.all_load_balancers();
    all.find(|lb| (lb.frontends.iter()).any(|it| is_asked_for(it) && is_kept(it)))
}

/// A node that does not serve it yet counts, unless Azure rejects its join.
fn can_serve(topology: &Topology<'_>, pool_plan: &PoolPlan<'_>, service_id: ServiceId) -> bool {
    let rules = || {
        topology
            .entries_on(&pool_plan.lb_id, service_id)
            .into_iter()
            .flat_map(|it| &it.rules)
    };
    let (backoff, now) = (&topology.snapshot.backoff, topology.snapshot.now);
    pool_plan.members.iter().any(|machine| {
        let failure = backoff.holding(machine.nic.id(), now);
        rules()
            .flat_map(|rule| &rule.pools)
            .any(|pool| machine.has_joined(pool))
            || failure.is_none_or(|failure| !failure.kind.is_about_the_body())
    })
}

/// The masters' load balancer. A Basic one serves a single set of VMs, so there the Service may ask
/// for another set's, which is named after it if it has to be made.
fn first_place<'a>(
    topology: &'a Topology<'a>,
    pool_plans: &mut PoolPlans<'a>,
    intent: &Intent,
) -> Result<Rc<PoolPlan<'a>>, Problem> {
    topology.unread_master().map_or(Ok(()), Err)?;
    let exposure = intent.exposure;
    let usual = match topology.masters_load_balancer(exposure) {
        Some(lb) => pool_plans.existing(lb),
        None => pool_plans.get(&topology.stock_load_balancer(exposure)?, exposure),
    };
    let Some(name) = intent.vm_set.as_ref().filter(|_| usual.sku == Sku::Basic) else {
        return Ok(usual);
    };
    let Some((machine, set)) = topology
        .first_of_set(name)
        .and_then(|machine| Some((machine, machine.vm.set.as_ref()?)))
    else {
        let sets = topology
            .machines
            .iter()
            .filter_map(|machine| machine.vm.set.as_ref());
        let known = BTreeSet::from_iter(sets.map(ResourceId::name).chain(["__auto__"]));
        return Err(topology.unread_node().unwrap_or_else(|| {
            Code::InvalidService.because(
                format!("The annotation {ANNOTATION_PREFIX}{VM_SET} names {name:?}, which is no node's availability set or scale set."),
                format!("Use one of: {}.", list(known)),
            )
        }));
    };
    let mut joined = machine
        .nic
        .load_balancers()
        .filter_map(|id| topology.azure.load_balancer(&id));
    if let Some(lb) = joined.find(|lb| lb.exposure() == exposure) {
        return Ok(pool_plans.existing(lb));
    }
    if usual
        .members
        .iter()
        .any(|member| member.vm.set.as_ref() == Some(set))
    {
        return Ok(usual);
    }
    Ok(pool_plans.get(
        &topology.load_balancer_named(set.name(), exposure)?,
        exposure,
    ))
}

/// Our pool would lack members that are no Nodes, and the Service might live on them alone. One whose
/// author has asked for masterlb moves all the same, as nobody else would serve it.
fn check_current_members(topology: &Topology<'_>, service: &Service) -> Result<(), Problem> {
    let mut pools = topology
        .entries_of(service.service_id())
        .iter()
        .flat_map(|(lb, entries)| {
            let ids = entries.rules.iter().flat_map(|rule| &rule.pools);
            ids.filter(|id| !topology.ownership.is_our_pool(id))
                .filter_map(|id| lb.pool(id))
        });
    let Some(pool) = pools.find(|pool| topology.has_non_node_members(pool)) else {
        return Ok(());
    };
    topology.unread_node().map_or(Ok(()), Err)?;
    if !stock_can_serve(service) {
        return Ok(());
    }
    Err(Code::NodeCannotJoin.because(
        format!(
            "Backend pool {} serves it from members that are not Nodes. It is left as it is.",
            pool.id.name()
        ),
        "Leave the Service to the stock provider, with --mode companion.",
    ))
}

fn check_enforceable(pool_plan: &PoolPlan<'_>, intent: &Intent) -> Result<(), Problem> {
    let is_open = pool_plan.sku == Sku::Basic && pool_plan.exposure == Exposure::Public;
    let unguarded = pool_plan
        .members
        .iter()
        .find(|machine| machine.security_groups.is_empty());
    match unguarded.filter(|_| is_open && !intent.sources.is_empty()) {
        Some(machine) => Err(Code::InvalidService.because(
            format!(
                "Node {} has no NSG to enforce the source ranges, so anyone could \
                 connect.",
                machine.name()
            ),
            format!(
                "Attach a network security group (NSG) to subnet {}.",
                machine.subnet.id.name()
            ),
        )),
        None => Ok(()),
    }
}

/// By the Service's annotation, or else by `--load-balancer`.
fn chosen<'a>(
    topology: &Topology<'a>,
    service_id: ServiceId,
    intent: &Intent,
) -> Result<Option<&'a LoadBalancer>, Problem> {
    let Some(name) = &intent.load_balancer else {
        let by_flag = topology
            .settings
            .load_balancers
            .iter()
            .filter_map(|id| topology.azure.load_balancer(id));
        let fitting =
            by_flag.filter(|lb| lb.exposure() == intent.exposure && !topology.settings.api_only);
        return Ok(fitting.min_by_key(|lb| topology.entries_on(lb.id(), service_id).is_none()));
    };
    let is_named = |lb: &&LoadBalancer| {
        [lb.id().name(), lb.id().as_str()]
            .iter()
            .any(|text| text.eq_ignore_ascii_case(name))
    };
    topology
        .load_balancers()
        .find(is_named)
        .map(Some)
        .ok_or_else(|| {
            let known = list(topology.load_balancers().map(|lb| lb.id().name()));
            Code::InvalidService.because(
                format!(
                    "The annotation {LOAD_BALANCER} names {name:?}, which is not one of this \
                     cluster's load balancers."
                ),
                if known.is_empty() {
                    "Remove the annotation.".to_owned()
                } else {
                    format!("Use one of: {known}.")
                },
            )
        })
}

pub fn no_backend(topology: &Topology<'_>, pool_plan: &PoolPlan<'_>) -> Problem {
    let skipped = pool_plan
        .skipped
        .iter()
        .map(|(machine, skip)| format!("{} ({})", machine.name(), skip.reason()));
    let strays = topology
        .strays
        .iter()
        .map(|(node, stray)| format!("{} ({stray})", node.name));
    let reasons = list(skipped.chain(strays));
    let first_refusal = pool_plan
        .skipped
        .iter()
        .find_map(|(_, skip)| Some(skip.refusal()?.remedy.clone()));
    let remedy = first_refusal.or(topology
        .strays
        .first()
        .map(|(_, stray)| stray.remedy().into()));
    Code::NoBackend.because(
        format!(
            "No node can join load balancer {}: {}.",
            pool_plan.lb_id.name(),
            if reasons.is_empty() {
                "the cluster has none"
            } else {
                &reasons
            },
        ),
        remedy.unwrap_or("Add a node, or remove the label that keeps one out.".into()),
    )
}
