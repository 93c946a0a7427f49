//! What holds for any cluster and any history: of the planner alone, and of the real pass.

use std::collections::BTreeSet;
use std::sync::Arc;

use masterlb::audit::Report;
use masterlb::cli::text::render;
use masterlb::cluster::Cluster;
use masterlb::mock::MixedFloatingIp;
use masterlb::model::arm::Resource;
use masterlb::model::{AzureState, Change, Code, Severity, Snapshot, Write};
use masterlb::network::{Owner, Topology};
use masterlb::plan;

use super::cases::{self, Act, Case, NAMES};
use super::{resources, snapshot};
use crate::promises::watch::{self, Contents};
use crate::serving::kit::array;
use crate::support::world::{MIXED_FLOATING_IP, World};

/// The case's steps, and then the deletion of everything.
fn history(case: &Case) -> Vec<Vec<Act>> {
    let clear_out = NAMES.iter().map(|name| Act::Delete(name)).collect();
    case.steps.iter().cloned().chain([clear_out]).collect()
}

#[test]
fn any_plan_converges_safely_whatever_the_order_of_its_input() {
    cases::check(40, async |case| {
        let world = case.world(MixedFloatingIp::Refuse).await;
        let mut now = snapshot(&world).await;
        let foreign = contents(&now.azure);
        for step in history(case) {
            step.iter().for_each(|act| act.play(&world));
            now.cluster = world.cluster.read_live().await.unwrap();
            let (changes, outcome) = plan::forecast(&now);
            assert_eq!(
                outline(&changes),
                outline(&plan::forecast(&reversed(&now)).0)
            );

            // Round by round, since a later one may no longer show what the guard held back.
            let mut sent = 0;
            loop {
                let round = plan::plan(&Topology::new(&now).unwrap());
                let held_back = round
                    .findings
                    .iter()
                    .find(|it| it.code == Code::UnsafeChange);
                assert_eq!(held_back, None);
                if round.changes.is_empty() {
                    break;
                }
                sent += round.changes.len();
                assert!(sent <= changes.len(), "no end to {:#?}", round.changes);
                for change in &round.changes {
                    now.apply(&change.write);
                    mirror(&world, change).await;
                }
                watch::assert_kept(&foreign, &contents(&now.azure));
            }
            assert_eq!(contents(&now.azure), contents(&outcome.azure));
        }
        assert!(world.cluster.services().is_empty());
        assert!(contents(&now.azure).keys().eq(foreign.keys()));
    });
}

fn contents(azure: &AzureState) -> Contents {
    resources(azure)
        .map(|it| (it.id.to_string(), it.body()))
        .collect()
}

fn outline(changes: &[Change]) -> Vec<BTreeSet<&String>> {
    changes
        .iter()
        .map(|it| it.details.iter().collect())
        .collect()
}

/// The same facts, with Nodes, Services and the entries of each resource the other way round.
fn reversed(snapshot: &Snapshot) -> Snapshot {
    let mut reversed = snapshot.clone();
    reversed.cluster.nodes.reverse();
    reversed.cluster.services.reverse();
    for lb in reversed
        .azure
        .load_balancers
        .values_mut()
        .map(Arc::make_mut)
    {
        lb.frontends.reverse();
        lb.rules.reverse();
        lb.probes.reverse();
        lb.pools.reverse();
        lb.nat_rules.reverse();
    }
    for group in snapshot.azure.security_groups.values() {
        let mut json = group.resource.body();
        array(&mut json, "securityRules").reverse();
        reversed
            .azure
            .insert(Resource::new(group.id().clone(), json));
    }
    reversed
}

/// Makes a predicted write to a Service in the cluster too, for the next step to build on.
async fn mirror(world: &World, change: &Change) {
    if let Write::Service(mut write) = change.write.clone() {
        let service = world.service(&write.key.name).unwrap();
        write.resource_version = service["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .into();
        world.cluster.apply(&write).await.unwrap();
    }
}

#[test]
#[ignore = "exhaustive; tests/run runs it"]
fn any_history_is_served_as_the_dry_run_said_and_leaves_azure_as_it_began() {
    cases::check(5, async |case| {
        for mixed_floating_ip in MIXED_FLOATING_IP {
            let world = case.world(mixed_floating_ip).await;
            let before = world.azure();
            watch::everything(&world);
            for step in history(case) {
                step.iter().for_each(|act| act.play(&world));
                check_pass(&world).await;
            }
            assert!(world.cluster.services().is_empty());
            assert_eq!(world.azure(), before);
        }
    });
}

async fn check_pass(world: &World) {
    let dry_run = world.audit().await;
    let report = world.reconcile().await;
    let both = format!("{}\n{}", render(&dry_run), render(&report));
    let refused = world.mock.calls().into_iter().find(|it| it.status == 400);
    assert_eq!(refused.map(|call| call.to_string()), None, "{both}");
    assert_ne!(report.verdict().exit_status(), 1, "{both}");
    assert_eq!(errors(&dry_run), errors(&report), "{both}");
    assert_eq!(touched(&dry_run), touched(&report), "{both}");
    assert!(world.audit().await.changes.is_empty(), "{both}");

    for service in report
        .services
        .iter()
        .filter(|it| it.owner == Owner::Masterlb)
    {
        let object = format!("Service/default/{}", service.name);
        if errors(&report).iter().all(|(blamed, _)| **blamed != object) {
            let backends = world.served_by(&service.name);
            assert_eq!(backends.as_ref(), Ok(&service.backends), "{object}\n{both}");
            assert!(!service.backends.is_empty(), "{object}\n{both}");
        }
    }
}

/// Those that are left once the changes are made.
fn errors(report: &Report) -> BTreeSet<(&String, Code)> {
    (report.findings.iter())
        .filter(|it| it.severity == Severity::Error && !it.fixed_by_plan)
        .map(|it| (&it.object, it.code))
        .collect()
}

fn touched(report: &Report) -> BTreeSet<String> {
    (report.changes.iter())
        .map(|it| format!("{:?} {}", it.action, it.resource))
        .collect()
}
