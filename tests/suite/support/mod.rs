//! What the tests share.

pub mod apiserver;
