//! The mock ARM judges everything else, so its own strictness is tested rule by rule.

mod bodies;
mod client;
mod data_plane;
mod protocol;

pub use client::Client;
