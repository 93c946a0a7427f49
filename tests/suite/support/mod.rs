//! What the tests share.

pub mod admin;
pub mod apiserver;
pub mod auditor;
pub mod binary;
pub mod checker;
pub mod controller_manager;
pub mod judge;
pub mod roles;
pub mod trace;
pub mod virtual_time;
pub mod wire;
pub mod world;
