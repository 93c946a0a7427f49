//! Integration tests, linked as one binary.

mod agent;
mod arm_client;
mod audit;
mod azure_cli;
mod cli;
mod coexistence;
mod contract;
mod deploy;
mod docs;
mod field_cases;
mod floating_ip;
mod identity;
mod layers;
mod machines;
mod mock_arm;
mod packets;
mod planner;
mod promises;
mod real;
mod recordings;
mod rights;
mod schema_bodies;
mod serving;
mod soak;
mod stock_provider;
mod stored;
mod support;
mod terraform;
mod upgrade;
mod upstream;

// The tests spend much of their time making and dropping JSON.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
