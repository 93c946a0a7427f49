//! What the tests share.

pub mod apiserver;
pub mod judge;
pub mod trace;
pub mod world;
