//! Integration tests, linked as one binary.

mod mock_arm;
mod real;
mod recordings;
mod support;
