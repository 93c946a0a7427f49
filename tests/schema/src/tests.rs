//! The check of the bodies that the main tests left, and proof that the check can fail.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use crate::{KINDS, complaints};

fn read(file: &Path) -> Value {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"))
}

/// The folder holds `<kind>--<label>.json`, each perhaps with a `<kind>--<label>.before.json`.
#[test]
fn the_sdk_knows_everything_that_masterlb_sent() {
    let folder = env::var_os("MASTERLB_SCHEMA_BODIES")
        .expect("MASTERLB_SCHEMA_BODIES is not set: use tests/run, which collects the bodies");
    let mut unseen = KINDS.map(|(kind, _)| kind).to_vec();
    let mut failures = Vec::new();
    for entry in fs::read_dir(&folder).expect("MASTERLB_SCHEMA_BODIES names a folder") {
        let file = entry.unwrap().path();
        let name = file.file_name().unwrap().to_string_lossy();
        if name.ends_with(".before.json") {
            continue;
        }
        let kind = name.split("--").next().unwrap();
        unseen.retain(|other| *other != kind);
        let before = file.with_extension("before.json");
        let before = before.exists().then(|| read(&before));
        let found = complaints(kind, &read(&file), before.as_ref());
        failures.extend(found.iter().map(|complaint| format!("{name}: {complaint}")));
    }
    failures.extend(unseen.iter().map(|kind| format!("no body of kind {kind}")));
    assert!(
        failures.is_empty(),
        "in {folder:?}:\n{}",
        failures.join("\n")
    );
}

fn rule(name: &str, property: &str, value: Value) -> Value {
    let mut properties = json!({"protocol": "Tcp", "frontendPort": 80});
    properties[property] = value;
    json!({"name": name, "properties": properties})
}

fn check(rules: &[&Value], before: Option<&[&Value]>) -> Vec<String> {
    let body = |rules| json!({"properties": {"loadBalancingRules": rules, "probes": []}});
    complaints("loadBalancers", &body(rules), before.map(body).as_ref())
}

#[test]
fn a_misspelt_property_is_caught() {
    assert!(check(&[&rule("web", "enableFloatingIP", json!(true))], None).is_empty());
    assert_eq!(
        check(&[&rule("web", "enableFloatingIp", json!(true))], None),
        ["dropped .properties.loadBalancingRules[web].properties.enableFloatingIp"]
    );
}

#[test]
fn a_misspelt_value_is_caught() {
    let affinity = |value| check(&[&rule("web", "loadDistribution", json!(value))], None);
    assert!(affinity("SourceIP").is_empty());
    assert_eq!(affinity("SourceIp"), ["unknown value SourceIp"]);
}

#[test]
fn an_echo_is_excused_but_not_the_same_property_on_a_new_entry() {
    let [theirs, ours] = ["theirs", "ours"].map(|name| rule(name, "novelty", json!(1)));
    assert_eq!(
        check(&[&ours, &theirs], Some(&[&theirs])),
        ["dropped .properties.loadBalancingRules[ours].properties.novelty"]
    );
}

#[test]
fn a_body_that_cannot_be_parsed_is_never_excused() {
    let broken = rule("web", "frontendPort", json!("eighty"));
    let found = check(&[&broken], Some(&[&broken]));
    assert!(found.concat().starts_with("cannot parse"), "{found:?}");
}
