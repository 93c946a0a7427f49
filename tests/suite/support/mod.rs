//! What the tests share.

pub mod apiserver;
pub mod trace;
