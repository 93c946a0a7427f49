//! Integration tests, linked as one binary.

mod arm_client;
mod cli;
mod mock_arm;
mod real;
mod recordings;
mod serving;
mod support;
