//! The checks of the promises, for the suite and the simulation alike. They know only the mock's state
//! and the cluster's objects. The suite excuses nothing; the simulation says what a fault excuses.

pub mod addresses;
pub mod connectivity;
pub mod entries;
pub mod foreign;

pub type Verdict = Result<(), String>;

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}
