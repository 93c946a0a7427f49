//! Plays the histories of many seeds on every core, and tells of those that fail.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::{fmt, iter, thread};

use crate::generate::Drawn;
use crate::history::{History, Safeguard};
use crate::play::{Outcome, play};

#[derive(Default)]
pub struct Tally {
    pub histories: usize,
    pub writes: usize,
    pub faults: usize,
    pub most_passes: usize,
    pub failures: Vec<(u64, String)>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            histories,
            writes,
            faults,
            most_passes,
            failures,
        } = self;
        write!(f, "{} of {histories} histories failed. ", failures.len())?;
        write!(
            f,
            "{writes} writes were checked, and {faults} calls had a fault. "
        )?;
        write!(f, "No quiet period took over {most_passes} passes.")
    }
}

pub fn search(seeds: Range<u64>, switched_off: Option<Safeguard>) -> Tally {
    let tally = Mutex::new(Tally::default());
    let mut failures = on_every_core(seeds, |seed| {
        let outcome = catch_unwind(|| play(&Drawn::from_seed(seed).history(), switched_off));
        let outcome = outcome.unwrap_or_else(|_| Outcome {
            failure: Some("Panic: in the simulation".into()),
            ..Outcome::default()
        });
        let tally = &mut *tally.lock().unwrap();
        tally.histories += 1;
        tally.writes += outcome.writes;
        tally.faults += outcome.faults;
        tally.most_passes = tally.most_passes.max(outcome.passes);
        let failure = outcome.failure?;
        println!("seed {seed}: {failure}");
        Some((seed, failure))
    });
    failures.sort();
    Tally {
        failures,
        ..tally.into_inner().unwrap()
    }
}

/// What `work` finds, in no particular order.
pub fn on_every_core<I, T: Send>(
    items: impl Iterator<Item = I> + Send,
    work: impl Fn(I) -> Option<T> + Sync,
) -> Vec<T> {
    let items = Mutex::new(items);
    let next = || items.lock().unwrap().next();
    let worker = || Vec::from_iter(iter::from_fn(next).filter_map(&work));
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(worker)));
        workers
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    })
}

pub fn explain(seed: u64, failure: &str, tries: usize, switched_off: Option<Safeguard>) {
    let fails_alike = |history: &History| {
        let outcome = play(history, switched_off);
        outcome
            .failure
            .is_some_and(|it| heading(&it) == heading(failure))
    };
    let history = Drawn::from_seed(seed).shrink(tries, fails_alike);
    println!("\n{}", play(&history, switched_off).journal.join("\n"));
    println!("\nSeed {seed}, shrunk. To keep it, save this in tests/simulation/regressions:");
    println!("{}", serde_json::to_string(&history).unwrap());
}

/// Such as `Promise 7`.
pub fn heading(failure: &str) -> &str {
    failure.split(':').next().unwrap_or_default()
}
