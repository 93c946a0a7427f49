//! Integration tests, linked as one binary.

mod support;
