//! What the operator tells masterlb: flags, variables, `azure.json`, and the cloud that it names.

mod certificates;
mod cloud;
mod cloud_config;
mod credential;
mod document;
mod environment;
mod error;
mod flags;

pub use certificates::Roots;
pub use cloud::Cloud;
pub use cloud_config::CloudConfig;
pub use credential::{Credential, CredentialKind};
pub use environment::Environment;
pub use error::ConfigError;
pub use flags::{Flags, Policy};
