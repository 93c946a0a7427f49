//! `masterlb demo`

use crate::support::binary::Masterlb;

#[tokio::test]
async fn the_demo_repairs_its_cluster_with_nothing_configured() {
    let end = Masterlb::unconfigured().output("demo").await;
    assert_eq!(end.exits(0).stderr, "");
    // Writes that are sent side by side end in any order.
    let mut lines: Vec<&str> = end.stdout.lines().collect();
    lines
        .chunk_by_mut(|a, b| a.ends_with(": done") && b.ends_with(": done"))
        .for_each(<[_]>::sort);
    insta::assert_snapshot!("demo", lines.join("\n"));

    let readme = include_str!("../../../README.md");
    let excerpt = readme
        .split("```text\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    for line in excerpt.lines().filter(|line| line.trim() != "[…]") {
        assert!(lines.contains(&line), "the README has {line:?}");
    }
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn the_demo_ends_well_on_every_layout() {
    for (name, about) in &masterlb::mock::Layout::NAMES[1..] {
        let end = Masterlb::unconfigured()
            .output(&format!("demo --layout {name}"))
            .await;
        assert!(end.exits(0).stdout.contains(about), "{name}");
    }
}

#[tokio::test]
async fn a_log_that_cannot_be_written_stops_nothing() {
    // An unknown level makes sure that there is something to log.
    let masterlb = Masterlb::unconfigured().with("MASTERLB_LOG", "loud");
    masterlb.paste("masterlb demo 2>/dev/full").await.exits(0);
}
