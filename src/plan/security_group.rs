//! Security rules, in every group on the path. New ones come before traffic moves to them, and
//! old ones go after it has left.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, label};
use super::goal::{Custody, Goal, Goals, Target};
use super::round::Round;
use super::shared_rules;
use crate::model::arm::{Entry, Exposure, Protocol, Rule, SecurityGroup, SecurityRule};
use crate::model::flow::{Flow, Source};
use crate::model::names::security_rule_description;
use crate::model::path::Entrance;
use crate::model::{AzureWrite, Code, Machine, Prefix, Problem, Topology};

/// Priorities below this are left to the operator, whose rules there always win.
const FIRST_PRIORITY: u16 = 500;
const LAST_PRIORITY: u16 = 4095;

pub fn plan(round: &mut Round<'_>, goals: &Goals<'_>) {
    for group in round.topology.azure.security_groups.values() {
        plan_group(round, goals, group);
    }
}

fn plan_group(round: &mut Round<'_>, goals: &Goals<'_>, group: &SecurityGroup) {
    let topology = round.topology;
    let mut existing = BTreeMap::<Prefix, Vec<SecurityRule>>::new();
    for rule in &group.rules {
        if let Some(prefix) = topology.ownership.security_rule_owner(rule) {
            existing.entry(prefix).or_default().push(rule.clone());
        }
    }
    let old = |prefix: &Prefix| existing.get(prefix).map_or(&[][..], Vec::as_slice);
    let shared = shared_rules::of(group);
    let is_done_sharing = |prefix: &Prefix| match goals.by_service.get(prefix) {
        Some(Goal::Serve(target)) => {
            target.custody == Custody::Ours && target.has_arrived(topology)
        }
        goal => matches!(goal, Some(Goal::Remove)),
    };
    let mut edits = BTreeMap::new();
    for (prefix, goal) in &goals.by_service {
        let new = match goal {
            Goal::Serve(target) if target.is_claimed() => {
                rules_for(topology, target, group, old(prefix))
            }
            Goal::Remove
                if !old(prefix).is_empty() && goals.has_left_load_balancers(round, *prefix) =>
            {
                Vec::new()
            }
            Goal::Remove => old(prefix).to_vec(),
            _ => continue,
        };
        let has_share = !shared.is_empty()
            && is_done_sharing(prefix)
            && shared_rules::without(topology, *prefix, shared.clone()) != shared;
        let is_unproven = group.resource.has_failed() && !new.is_empty();
        if is_unproven
            || has_share
            || new.len() != old(prefix).len()
            || new.iter().any(|rule| !old(prefix).contains(rule))
        {
            edits.insert(*prefix, new);
        }
    }
    let services: BTreeSet<Prefix> = edits.keys().copied().collect();
    if services.is_empty() || !round.may_write(group.id(), &services) {
        return;
    }
    let mut batch = round.next_batch(group.id(), services);
    let mut taken: BTreeSet<u16> = group.rules.iter().map(|rule| rule.priority).collect();
    let mut draft = Draft::new(group.resource.body());
    batch.retain(|prefix| {
        let mut new = edits.remove(prefix).unwrap_or_default();
        let fits = new.iter_mut().all(|rule| prioritise(rule, &mut taken));
        match topology.ownership.service(*prefix) {
            Some(service) if !fits => round.report(no_room(group).error(&service.key)),
            _ => draft.replace(old(prefix), &new, &label(topology, *prefix)),
        }
        fits
    });
    let sharers = batch.iter().filter(|prefix| is_done_sharing(prefix));
    let left = sharers.fold(shared.clone(), |rules, prefix| {
        shared_rules::without(topology, *prefix, rules)
    });
    draft.replace(&shared, &left, "the stock provider's shared rule");
    if !batch.is_empty() {
        if group.resource.has_failed() {
            draft.cure_failure();
        }
        round.push(draft.into_change(
            |body| AzureWrite::Update {
                before: group.resource.clone(),
                body,
            },
            batch,
        ));
    }
}

/// What the Service should have in this group for now. New rules have no priority yet.
fn rules_for(
    topology: &Topology<'_>,
    target: &Target<'_>,
    group: &SecurityGroup,
    old: &[SecurityRule],
) -> Vec<SecurityRule> {
    let Some(entrance) = target.entrance().filter(|_| target.address_is_free) else {
        return old.to_vec();
    };
    let behind = |machine: &&Machine<'_>| {
        machine
            .security_groups
            .iter()
            .any(|own| own.id() == group.id())
    };
    let machines: Vec<&Machine<'_>> = target.site.reached.iter().copied().filter(behind).collect();
    let opening = Opening {
        topology,
        target,
        entrance,
        group,
        machines,
    };
    let mut new: Vec<SecurityRule> = Vec::new();
    for mut rule in target
        .entries
        .rules
        .iter()
        .flat_map(|rule| opening.rules_for(rule))
    {
        let same = old.iter().find(|same| same.id == rule.id);
        rule.priority = same.map_or(0, |same| same.priority);
        if !topology.knows_every_node() {
            rule.destinations
                .extend(same.into_iter().flat_map(|same| same.destinations.clone()));
        }
        rule.destinations.sort();
        rule.destinations.dedup();
        if new.iter().all(|other| other.id != rule.id) {
            new.push(rule);
        }
    }
    if !target.has_arrived(topology) || !topology.knows_every_node() {
        let stale: Vec<SecurityRule> = old
            .iter()
            .filter(|rule| new.iter().all(|kept| kept.id != rule.id))
            .cloned()
            .collect();
        new.extend(stale);
    }
    new
}

/// One Service's way through one security group.
struct Opening<'a> {
    topology: &'a Topology<'a>,
    target: &'a Target<'a>,
    entrance: Entrance,
    group: &'a SecurityGroup,
    machines: Vec<&'a Machine<'a>>,
}

impl Opening<'_> {
    fn rules_for(&self, rule: &Rule) -> Vec<SecurityRule> {
        if self.machines.is_empty() {
            return Vec::new();
        }
        let intent = &self.target.intent;
        let allow = |name: &str, sources: &[&Source]| {
            let sources = sources.iter().map(ToString::to_string).collect();
            self.rule(
                rule.protocol,
                rule.backend_port,
                rule.floating,
                name,
                sources,
            )
        };
        let (ranges, mut tags): (Vec<&Source>, Vec<&Source>) = intent
            .sources
            .iter()
            .partition(|source| matches!(source, Source::Range(_)));
        let anyone = Source::anyone(intent.exposure);
        // Azure admits the virtual network by default, unless the operator has closed that.
        let is_closed = || {
            self.machines
                .iter()
                .any(|machine| self.denies(&self.entrance.flow(&anyone, rule, machine)))
        };
        if intent.sources.is_empty() && (intent.exposure == Exposure::Public || is_closed()) {
            tags.push(&anyone);
        }
        let mut rules: Vec<SecurityRule> = tags
            .iter()
            .map(|tag| allow(&tag.to_string(), &[tag]))
            .collect();
        rules.extend((!ranges.is_empty()).then(|| allow("ranges", &ranges)));
        if self.target.custody == Custody::Returning
            && rule.floating
            && self.topology.is_stock_security_group(self.group.id())
        {
            rules = rules
                .iter()
                .flat_map(|ours| self.as_the_stock_providers(ours, rule))
                .collect();
        }

        let denies_others = intent.deny_others && !intent.sources.is_empty();
        if denies_others {
            let everyone = self.rule(
                rule.protocol,
                rule.backend_port,
                rule.floating,
                "deny",
                vec!["*".to_owned()],
            );
            rules.push(SecurityRule {
                allows: false,
                ..everyone
            });
        }
        if let Some(probe) = self.target.probe_of(rule) {
            let hits_our_deny = denies_others && !rule.floating;
            if hits_our_deny
                || self
                    .machines
                    .iter()
                    .any(|machine| self.denies(&Flow::of_probe(probe, machine)))
            {
                rules.push(self.rule(
                    Protocol::Tcp,
                    probe.port,
                    false,
                    "probe",
                    vec![Source::Probe.to_string()],
                ));
            }
        }
        rules
    }

    /// One unmarked rule for each source, which the in-tree provider takes for its own.
    fn as_the_stock_providers(&self, ours: &SecurityRule, rule: &Rule) -> Vec<SecurityRule> {
        let one = |source: &String| {
            let name =
                self.target
                    .prefix
                    .stock_security_rule(rule.protocol, rule.backend_port, source);
            SecurityRule {
                id: self.group.id().child(SecurityRule::ARRAY, &name),
                description: String::new(),
                sources: vec![source.clone()],
                ..ours.clone()
            }
        };
        ours.sources.iter().map(one).collect()
    }

    /// Whether the group would drop the flow if this Service had no rules in it.
    fn denies(&self, flow: &Flow<'_>) -> bool {
        let of_others =
            |rule: &&SecurityRule| Prefix::of_name(rule.id.name()) != Some(self.target.prefix);
        !flow.passes(self.group.rules.iter().filter(of_others))
    }

    fn rule(
        &self,
        protocol: Protocol,
        port: u16,
        floating: bool,
        name: &str,
        mut sources: Vec<String>,
    ) -> SecurityRule {
        let address = self.entrance.address.to_string();
        let (to, destinations) = match floating {
            true => (address.as_str(), vec![address.clone()]),
            false => (
                "nodes",
                self.machines
                    .iter()
                    .map(|machine| machine.address.to_string())
                    .collect(),
            ),
        };
        sources.sort();
        SecurityRule {
            id: self.group.id().child(
                SecurityRule::ARRAY,
                &self.target.prefix.security_rule(protocol, port, name, to),
            ),
            description: security_rule_description(
                &self.topology.snapshot.cluster.uid,
                &self.target.service.key,
            ),
            priority: 0,
            allows: true,
            protocol: Some(protocol),
            sources,
            source_ports: vec!["*".to_owned()],
            destinations,
            destination_groups: Vec::new(),
            ports: vec![port.to_string()],
        }
    }
}

/// Gives a new rule a free priority: allowing ones from the front, denying ones from the back.
fn prioritise(rule: &mut SecurityRule, taken: &mut BTreeSet<u16>) -> bool {
    if rule.priority == 0 {
        let mut free =
            (FIRST_PRIORITY..=LAST_PRIORITY).filter(|priority| !taken.contains(priority));
        rule.priority = if rule.allows {
            free.next()
        } else {
            free.next_back()
        }
        .unwrap_or_default();
        taken.insert(rule.priority);
    }
    rule.priority != 0
}

fn no_room(group: &SecurityGroup) -> Problem {
    Code::BlockedBySecurityGroup.because(
        format!(
            "Security group {} has no free priority from {FIRST_PRIORITY} to {LAST_PRIORITY}.",
            group.id().name()
        ),
        "Remove rules that are no longer needed.",
    )
}
