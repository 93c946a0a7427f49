//! Integration tests, linked as one binary.

mod arm_client;
mod cli;
mod coexistence;
mod docs;
mod field_cases;
mod mock_arm;
mod planner;
mod promises;
mod real;
mod recordings;
mod schema_bodies;
mod serving;
mod stock_provider;
mod support;
