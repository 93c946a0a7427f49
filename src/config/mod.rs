//! What the operator tells masterlb: `azure.json`, the cloud it names, and variables.

mod certificates;
mod cloud;
mod cloud_config;
mod credential;
mod document;
mod environment;
mod error;

pub use certificates::Roots;
pub use cloud::Cloud;
pub use cloud_config::CloudConfig;
pub use credential::{Credential, CredentialKind};
pub use environment::Environment;
pub use error::ConfigError;
