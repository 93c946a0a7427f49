//! All that is needed to reach ARM, settled before the first call.

use std::time::Duration;

use url::Url;

use crate::config::{
    Cloud, CloudConfig, ConfigError, Credential, CredentialKind, Environment, Roots,
};

#[derive(Clone, Debug)]
pub struct Connection {
    pub cloud: Cloud,
    pub credential: Credential,
    /// `None` trusts what the operating system trusts.
    pub roots: Option<Roots>,
    pub timing: Timing,
    /// Stands in for the VM's metadata service.
    pub managed_identity_base: Option<Url>,
}

impl Connection {
    pub fn resolve(
        config: &CloudConfig,
        environment: &Environment,
        kind: Option<CredentialKind>,
    ) -> Result<Self, ConfigError> {
        Ok(Self::new(
            Cloud::resolve(config, environment)?,
            Credential::resolve(config, environment, kind)?,
            Roots::resolve(environment)?,
        ))
    }

    /// From what a mock would write to `azure.json`, the environment file and the CA file.
    #[cfg(feature = "mock")]
    pub fn for_mock(
        cloud_config: &serde_json::Value,
        environment_file: &serde_json::Value,
        ca_pem: &str,
    ) -> Result<Self, ConfigError> {
        let config = CloudConfig::parse(cloud_config.to_string().as_bytes())?;
        Ok(Self::new(
            Cloud::custom(&config, environment_file.to_string().as_bytes())?,
            Credential::resolve(&config, &Environment::default(), None)?,
            Some(Roots::from_pem(ca_pem.as_bytes())?),
        ))
    }

    fn new(cloud: Cloud, credential: Credential, roots: Option<Roots>) -> Self {
        Self {
            // An ARM on this machine is a mock, and must not be handed the VM's real token.
            managed_identity_base: cloud.is_local().then(|| cloud.resource_manager.clone()),
            cloud,
            credential,
            roots,
            timing: Timing::default(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// For one HTTP request, its answer included.
    pub request: Duration,
    /// The delay before a first retry. Later ones double, up to 16 times this.
    pub first_retry: Duration,
    /// How long a call waits when Azure tells it to.
    pub patience: Duration,
    /// For an accepted write to end.
    pub operation: Duration,
    /// Whether to stay under ARM's published request rates.
    pub paced: bool,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            request: Duration::from_secs(30),
            first_retry: Duration::from_millis(500),
            patience: Duration::from_secs(60),
            operation: Duration::from_secs(600),
            paced: true,
        }
    }
}

#[cfg(feature = "mock")]
impl Timing {
    /// For a mock, which needs no sparing. Time-outs stay long, for the sake of busy machines.
    pub fn quick() -> Self {
        Self {
            first_retry: Duration::from_millis(2),
            paced: false,
            ..Self::default()
        }
    }
}
