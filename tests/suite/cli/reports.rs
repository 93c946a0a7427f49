//! The report as people and scripts read it.

use masterlb::audit::Report;
use masterlb::cli::text::render;
use masterlb::mock::{Effect, Fault};
use masterlb::model::OnPortConflict;

use crate::support::world::{World, annotate, assert_status, internal, service};

/// Starts a line that passes for the verdict, wipes the screen, and turns the text around.
const HOSTILE: &str = "x\nFORGED\rFORGED\u{2028}FORGED\u{1b}[2J\u{9b}1A\u{8}\u{202e}";

#[track_caller]
fn assert_reads(name: &str, report: &Report, status: u8) {
    assert_status(report, status);
    insta::assert_snapshot!(format!("{name}_text"), render(report));
    let json = serde_json::to_string_pretty(report).unwrap();
    insta::assert_snapshot!(format!("{name}_json"), json);
}

async fn two_services() -> World {
    let world = World::named("kubeadm").await;
    world.apply(service("web", &[80, 443]));
    world.apply(internal(service("inside", &[8080])));
    world
}

#[tokio::test]
async fn pending_changes_read_like_a_plan() {
    assert_reads("pending", &two_services().await.audit().await, 3);
}

#[tokio::test]
async fn a_converged_cluster_lists_its_services() {
    let world = two_services().await;
    world.converge().await;
    assert_reads("converged", &world.audit().await, 0);
}

#[tokio::test]
async fn a_deletion_shows_all_that_would_go() {
    let world = two_services().await;
    world.converge().await;
    world.delete("web");
    assert_reads("deletion", &world.audit().await, 3);
}

#[tokio::test]
async fn a_refusal_gives_its_cause_and_the_options() {
    let mut world = World::named("kubeadm").await;
    world.settings.on_port_conflict = OnPortConflict::Refuse;
    world.apply(service("gateway", &[6443]));
    let mut typo = service("typo", &[80]);
    annotate(&mut typo, "azure-load-balancer-tcp-idle-timeout", "1h");
    world.apply(typo);
    assert_reads("refusal", &world.reconcile().await, 4);
}

#[tokio::test]
async fn an_incomplete_read_is_not_shown_as_clean() {
    let world = two_services().await;
    world.converge().await;
    let forbid = Fault::on("GET", "/networkSecurityGroups", Effect::forbidden());
    world.mock.inject(forbid.forever());
    assert_reads("incomplete", &world.audit().await, 1);
}

#[tokio::test]
async fn other_peoples_text_cannot_forge_a_line_or_move_the_cursor() {
    let mut reports = Vec::new();
    for key in [
        "service.beta.kubernetes.io/azure-load-balancer-internal",
        "service.beta.kubernetes.io/azure-load-balancer-resource-group",
        "masterlb.io/load-balancer",
    ] {
        let world = two_services().await;
        world.edit("web", |web| {
            web["metadata"]["annotations"][key] = HOSTILE.into();
        });
        reports.push(world.audit().await);
    }
    for method in ["GET", "PUT"] {
        let world = two_services().await;
        let refusal = Effect::error(400, "MockRejected", HOSTILE);
        (world.mock).inject(Fault::on(method, "/publicIPAddresses", refusal).forever());
        reports.push(world.reconcile().await);
    }
    for text in reports.iter().map(render) {
        assert!(text.contains("FORGED"), "the text is not shown:\n{text}");
        assert!(!text.contains("\nFORGED"), "{text}");
        let is_plain = |c: char| c == '\n' || (' '..='~').contains(&c);
        assert!(text.chars().all(is_plain), "{text:?}");
    }
}
