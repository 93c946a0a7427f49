//! Real packets, from a client through the mock's load balancers to real API servers and pods.

mod client;
mod fabric;
mod lockout;
mod master;
pub mod namespace;
mod stage;
mod switch;
