//! What becomes of a step that would break an invariant: it waits for the write that will let it
//! through, or a finding names what it would lose.

use super::Scheduler;

use crate::model::finding::list;
use crate::model::{Code, Failure, Finding, Object, Problem, ResourceId, ServiceId};
use crate::network::outbound::Outbound;
use crate::plan::desired::cannot_join;
use crate::plan::invariants::{Loss, Violation};
use crate::plan::step::{Cause, Step};

const NAT_GATEWAY: &str = "Give its subnet a NAT gateway.";

impl<'a> Scheduler<'_, 'a> {
    pub(super) fn explain_blocked(&mut self) {
        let mut findings = Vec::new();
        for (step, violations) in std::mem::take(&mut self.blocked) {
            // An address leaves the status only for a step that nothing else blocks.
            let is_addresses = |it: &&Violation| matches!(it.loss, Loss::Addresses(_));
            let Some(violation) = violations.iter().min_by_key(is_addresses) else {
                continue;
            };
            let finding = match step.cause {
                Cause::Service(service_id) => {
                    self.explain_edit(step, service_id, &violation.loss);
                    None
                }
                Cause::Join { node, pool } => (self.why_not_join(step, violation))
                    .map(|problem| cannot_join(self.topology, node, pool, problem)),
                Cause::Leave { pool } => self.why_not_leave(step, pool, violation),
                Cause::Upkeep => None,
            };
            findings.extend(finding.filter(|it| !findings.contains(it)));
        }
        findings.into_iter().for_each(|it| self.round.report(it));
    }

    fn explain_edit(&mut self, step: &Step<'_>, service_id: ServiceId, loss: &Loss) {
        let problem = match loss {
            Loss::Addresses(addresses) => {
                self.round.unsettle([service_id]);
                self.round.withdrawals.insert(service_id, addresses.clone());
                return;
            }
            Loss::Egress(nic) if self.is_on_its_way_to_outbound_pool(nic) => {
                return self.round.unsettle([service_id]);
            }
            Loss::Egress(nic) => Code::EgressAddressMoves.because(
                format!(
                    "Its rules on load balancer {} stay as they are: their SNAT is the only egress of {}.",
                    step.resource.name(),
                    nic.name()
                ),
                "Give the subnet a NAT gateway.",
            ),
            Loss::Pods => Code::NodeCannotJoin.because(
                "It stays in its backend pool for now: no node that runs its pods has joined the new one.",
                "See the findings for those nodes, or run a pod on another.",
            ),
            Loss::Port(blocks) if blocks.is_empty() => Code::NodeCannotJoin.because(
                "The edit is not applied, because no node has joined its new backend pool.",
                "See the findings for the nodes.",
            ),
            Loss::Port(blocks) => Code::BlockedBySecurityGroup.because(
                format!(
                    "The edit is not applied, because an NSG blocks the new rules: {}.",
                    list(blocks)
                ),
                "Remove or narrow that rule, or undo the edit.",
            ),
            Loss::SecurityRules => Code::BlockedBySecurityGroup.because(
                "The edit is not applied, because its NSG rules do not cover each node of its new backend pool yet.",
                "Fix what keeps masterlb from writing the NSG.",
            ),
            Loss::NonNodeMember(address) => Code::BlockedBySecurityGroup.because(
                format!(
                    "Its rules stay as they are: the new ones would send clients to a NodePort on {address}, which is in the backend pool but is no Node, so the NSG stays closed for it."
                ),
                "Take that machine out of the backend pool, or make it a Node again.",
            ),
            // The write that these wait for is under way, or has a finding of its own.
            Loss::Sources | Loss::Tracking | Loss::PublicIp | Loss::LinkedFrontend | Loss::SingleLoadBalancer => {
                return;
            }
        };
        self.round.hold_back(service_id, &step.resource, problem);
    }

    fn why_not_join(&mut self, step: &Step<'_>, violation: &Violation) -> Option<Problem> {
        let loses_default_access = |cause: &str, remedy: &str| {
            let message = format!("it would lose its default outbound access, and {cause}");
            Code::NodeCannotJoin.because(message, remedy)
        };
        match (&violation.loss, violation.service) {
            (Loss::SecurityRules, Some(service_id)) => Some(Code::NodeCannotJoin.because(
                format!(
                    "the NSG rules of {} do not admit its clients there yet",
                    self.topology.ownership.label(service_id)
                ),
                "Fix what keeps masterlb from writing the NSG.",
            )),
            (Loss::Egress(nic), _) => {
                let Some(outbound) = self.outbound_rule_for(nic) else {
                    return Some(match self.desired.outbound.nics.get(nic) {
                        Some(Err(problem)) => problem.clone(),
                        _ => loses_default_access(
                            "the backend pool's rules would not replace it",
                            "Give its subnet a NAT gateway, or the VM a public IP.",
                        ),
                    });
                };
                let Some(failure) = self.outbound_failure(outbound) else {
                    self.round.unsettle(step.waiting());
                    return None;
                };
                let cause = failure.message.trim_end_matches('.');
                Some(loses_default_access(
                    &format!("the outbound rule could not be made. {cause}"),
                    &format!("{} Or give its subnet a NAT gateway.", failure.remedy),
                ))
            }
            _ => None,
        }
    }

    fn why_not_leave(
        &self,
        step: &Step<'_>,
        pool: &ResourceId,
        violation: &Violation,
    ) -> Option<Finding> {
        let lb = pool.top_level();
        let stays = format!(
            "It stays in the backend pool of load balancer {}",
            lb.name()
        );
        match (&violation.loss, violation.service) {
            (Loss::Egress(nic), _) => {
                let outbound = self.outbound_rule_for(nic);
                let is_final = outbound.is_none_or(|it| self.outbound_failure(it).is_some());
                let message = format!("{stays}, which is its only egress.");
                is_final
                    .then(|| (Code::EgressAddressMoves.because(message, NAT_GATEWAY)).warning(nic))
            }
            (Loss::Port(_), Some(service_id)) if !self.members_are_changing(&lb) => {
                let mut machines = self.topology.machines.iter();
                let node = machines.find(|it| *it.nic.id() == step.resource);
                let service = self.topology.ownership.label(service_id);
                let problem = Code::DrainBlocked.because(
                    format!("{stays} until another node can serve {service}."),
                    "See the findings for the other nodes.",
                );
                Some(
                    problem
                        .warning(node.map_or(pool.into(), |it| Object::Node(it.name().to_owned()))),
                )
            }
            _ => None,
        }
    }

    fn is_on_its_way_to_outbound_pool(&self, nic: &ResourceId) -> bool {
        let snapshot = self.topology.snapshot;
        snapshot.backoff.holding(nic, snapshot.now).is_none()
            && (self.outbound_rule_for(nic)).is_some_and(|it| self.outbound_failure(it).is_none())
    }

    fn outbound_rule_for(&self, nic: &ResourceId) -> Option<&'a Outbound> {
        (self.desired.outbound).rule_for(self.topology.azure.nics.get(nic)?)
    }

    /// Why the outbound rule or its public IP is not being made for now.
    fn outbound_failure(&self, outbound: &Outbound) -> Option<&'a Failure> {
        let (backoff, now) = (&self.topology.snapshot.backoff, self.topology.snapshot.now);
        let lb = outbound.pool.top_level();
        (backoff.holding(&outbound.public_ip, now))
            .or_else(|| backoff.holding_service(&lb, ServiceId::OUTBOUND, now))
            .or_else(|| backoff.holding(&lb, now))
    }
}
