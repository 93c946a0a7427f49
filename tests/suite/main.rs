//! Integration tests, linked as one binary.

mod real;
mod support;
