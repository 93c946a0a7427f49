//! The seeded simulation. `docs/contributing/simulation.md` says what it does, and how to run it.

mod checker;
mod generate;
mod history;
mod lease;
mod link;
mod play;
mod process;
mod search;
mod wire;
mod world;

#[allow(dead_code)]
#[path = "../suite/support"]
mod support {
    pub mod checker;
    pub mod judge;
    pub mod roles;
    pub mod trace;
    pub mod wire;
}

use std::fs;

use generate::Drawn;
use history::{History, Safeguard};
use play::play;
use serde::de::DeserializeOwned;

// A history spends much of its time making and dropping JSON.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[test]
fn random_histories_keep_the_promises() {
    let first = variable("MASTERLB_SIMULATION_SEED").unwrap_or(0);
    let count = variable("MASTERLB_SIMULATION_HISTORIES").unwrap_or(5);
    let switched_off = variable("MASTERLB_SIMULATION_WITHOUT");
    let tally = search::search(first..first + count, switched_off);
    if let Some((seed, failure)) = tally.failures.first() {
        let tries = variable("MASTERLB_SIMULATION_SHRINKS").unwrap_or(600);
        search::explain(*seed, failure, tries, switched_off);
    }
    println!("{tally}");
    assert!(tally.failures.is_empty());
}

#[test]
fn a_seed_plays_the_same_each_time() {
    for seed in 0..2 {
        let history = Drawn::from_seed(seed).history();
        let [first, second] = [(); 2].map(|()| play(&history, None).journal);
        assert_eq!(first, second, "seed {seed}");
    }
}

#[test]
fn histories_that_once_failed_keep_the_promises() {
    assert_all_pass("regressions");
}

/// `tests/invariants` shows that each of these fails without the invariant that it is named after.
#[test]
fn histories_that_need_an_invariant_keep_the_promises() {
    assert_all_pass("invariants");
}

fn assert_all_pass(folder: &str) {
    let play = |(name, history): &(String, History)| {
        let outcome = play(history, None);
        let journal = outcome.journal.join("\n");
        Some(format!("{journal}\n{name} fails: {}", outcome.failure?))
    };
    let failures = search::on_every_core(kept(folder).iter(), play);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_history_fails_without_each_safeguard() {
    let histories = kept("safeguards");
    for (safeguard, promise) in [
        (Safeguard::Etags, "Promise 1"),
        (Safeguard::ResourceVersions, "Promise 7"),
        (Safeguard::LiveConfirmation, "Promise 4"),
        (Safeguard::WholeLists, "Promise 4"),
        (Safeguard::AgentReports, "Promise 2"),
    ] {
        let found = histories
            .iter()
            .find(|(name, _)| *name == format!("{safeguard:?}"));
        let (name, history) = found.expect("a history for each safeguard");
        assert_eq!(play(history, None).failure, None, "with {name}");
        let failure = play(history, Some(safeguard)).failure;
        assert_eq!(
            failure.as_deref().map(search::heading),
            Some(promise),
            "without {name}: {failure:?}"
        );
    }
}

/// A number, or the name of a safeguard.
fn variable<T: DeserializeOwned>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    let value = text.parse::<u64>().map_or_else(|_| text.into(), Into::into);
    Some(serde_json::from_value(value).unwrap_or_else(|error| panic!("{name}: {error}")))
}

/// The histories in a folder, with their names.
fn kept(folder: &str) -> Vec<(String, History)> {
    let files = fs::read_dir(format!("tests/simulation/{folder}")).unwrap();
    let read = |path: std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let history = serde_json::from_slice(&fs::read(path).unwrap());
        let history = history.unwrap_or_else(|error| panic!("{name}: {error}"));
        (name, history)
    };
    let histories = Vec::from_iter(files.map(|file| read(file.unwrap().path())));
    assert!(!histories.is_empty(), "no history in {folder}");
    histories
}
