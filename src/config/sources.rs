//! The cloud config's two layers, the file and the Secret over it, as they were last read. They
//! are read again for each sign-in, which is how a rotated credential is picked up.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;

use super::{
    Cloud, CloudConfig, ConfigError, Credential, CredentialKind, Environment, Layering, document,
};

const DEFAULT_PATH: &str = "/etc/kubernetes/azure.json";
/// What is done through Azure alone must not wait long for a Kubernetes API that is down.
pub const BRIEF_PATIENCE: Duration = Duration::from_secs(3);

/// The Secret `kube-system/azure-cloud-provider`.
#[async_trait]
pub trait CloudSecret: Send + Sync {
    /// `None` if there is none, or it may not be read. An error says why nobody knows.
    async fn read(&self) -> Result<Option<Vec<u8>>, String>;
}

pub struct Sources {
    path: PathBuf,
    pub environment: Environment,
    kind: Option<CredentialKind>,
    cloud_secret: Option<Arc<dyn CloudSecret>>,
    layers: Mutex<Layers>,
}

#[derive(Clone, Default)]
struct Layers {
    file: Vec<u8>,
    secret: Option<Vec<u8>>,
}

impl Sources {
    /// Reads the file. Without a path that is the stock provider's, if it is there.
    pub fn open(
        path: Option<&Path>,
        environment: Environment,
        kind: Option<CredentialKind>,
        cloud_secret: Option<Arc<dyn CloudSecret>>,
    ) -> Result<Self, ConfigError> {
        let may_be_absent = path.is_none();
        let path = path.unwrap_or(Path::new(DEFAULT_PATH));
        // One that may be there but cannot be looked at is an error, not an empty configuration.
        let file = match path.try_exists() {
            Ok(false) if may_be_absent => Vec::new(),
            _ => read_file(path)?,
        };
        Ok(Self {
            path: path.to_owned(),
            environment,
            kind,
            cloud_secret,
            layers: Mutex::new(Layers { file, secret: None }),
        })
    }

    /// Unless the file rules the Secret out. An error says why nobody knows what it holds.
    pub async fn read_secret(&self, patience: Duration) -> Result<(), String> {
        if let Some(cloud_secret) = &self.cloud_secret
            && self.file().layering != Layering::File
        {
            let secret = timeout(patience, cloud_secret.read()).await;
            let silence = |_| format!("the Kubernetes API did not answer in {patience:?}");
            // One that has been withdrawn does not turn a running process into another identity.
            if let Some(secret) = secret.map_err(silence)?? {
                self.layers().secret = Some(secret);
            }
        }
        Ok(())
    }

    pub fn has_secret(&self) -> bool {
        self.layers().secret.is_some()
    }

    pub fn config(&self) -> Result<CloudConfig, ConfigError> {
        let Layers { file, secret } = self.layers().clone();
        let alone = CloudConfig::parse(&file)?;
        let merged = match (alone.layering, &secret) {
            (Layering::File, _) | (Layering::Merge, None) => return Ok(alone),
            (Layering::Merge, Some(secret)) => CloudConfig::merge(&[&file, secret]),
            (Layering::Secret, Some(secret)) => CloudConfig::parse(secret),
            (Layering::Secret, None) => return Err(ConfigError::NoSecret),
        };
        Ok(CloudConfig {
            // This file is sent as it is, so whoever runs a cluster does not get to pick it off its
            // auditor's laptop.
            aad_federated_token_file: alone.aad_federated_token_file,
            ..merged.map_err(|problem| ConfigError::InSecret(Box::new(problem)))?
        })
    }

    /// Nor to say where that auditor's credential is sent.
    pub fn cloud(&self) -> Result<Cloud, ConfigError> {
        let config = self.config()?;
        let cloud = Cloud::resolve(&config, &self.environment)?;
        let named_here = self.file().resource_manager_endpoint;
        if cloud.login.is_none() && config.resource_manager_endpoint != named_here {
            return Err(ConfigError::Unsupported {
                what: "a resourceManagerEndpoint that only the Secret azure-cloud-provider names",
                remedy: "name it in the file too, or set AZURE_ENVIRONMENT_FILEPATH",
            });
        }
        Ok(cloud)
    }

    /// The cluster's Secret does not talk somebody who brings a credential in variables out of it.
    pub fn kind(&self) -> Option<CredentialKind> {
        let chosen = CredentialKind::configured(&self.file(), &self.environment);
        let brought = CredentialKind::configured(&CloudConfig::default(), &self.environment);
        self.kind.or(brought.filter(|_| brought == chosen))
    }

    /// As things are now. A Secret that does not answer counts as unchanged.
    pub async fn credential(&self) -> Result<Credential, ConfigError> {
        // A pipe can be read only once.
        if self.path.is_file() {
            self.layers().file = read_file(&self.path)?;
        }
        if self.has_secret() {
            _ = self.read_secret(BRIEF_PATIENCE).await;
        }
        Credential::resolve(&self.config()?, &self.environment, self.kind())
    }

    /// It was checked when it was read.
    fn file(&self) -> CloudConfig {
        CloudConfig::parse(&self.layers().file).unwrap_or_default()
    }

    fn layers(&self) -> MutexGuard<'_, Layers> {
        self.layers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, ConfigError> {
    document::read(path)
        .and_then(|bytes| CloudConfig::parse(&bytes).map(|_| bytes))
        .map_err(|error| error.in_file("cloud config", path))
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Sources");
        shown.field("path", &self.path).finish_non_exhaustive()
    }
}
