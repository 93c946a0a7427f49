//! The agent, and the two ConfigMaps through which the controller directs it.

mod board;
mod greeting;
mod on_a_host;
mod scene;
mod withdrawal;
