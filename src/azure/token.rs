//! One token for all calls. The library's credentials keep a token that ARM has refused, and make
//! each waiting call fail in turn, so each fetch builds a new credential and the cache is here.

use std::sync::Arc;
use std::time::Duration;

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::time::OffsetDateTime;
use azure_identity::{
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId,
};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::connection::Connection;
use super::error::{ArmError, ArmErrorKind};
use super::issuer::Issuer;
use super::transport::{self, Http};
use crate::config::{Cloud, Credential};

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Token {
    pub secret: Secret,
    renew_at: Instant,
}

impl From<AccessToken> for Token {
    fn from(token: AccessToken) -> Self {
        let left = Duration::try_from(token.expires_on - OffsetDateTime::now_utc());
        let left = left.unwrap_or_default().min(MAX_LIFETIME);
        Self {
            secret: token.token,
            renew_at: Instant::now() + left - RENEWAL_MARGIN.min(left / 2),
        }
    }
}

struct Fetch {
    outcome: Result<Arc<Token>, ArmError>,
    ended: Instant,
}

pub(super) struct Tokens {
    credential: Credential,
    cloud: Cloud,
    issuer: Issuer,
    latest: Mutex<Option<Fetch>>,
}

impl Tokens {
    pub fn new(connection: &Connection, http: &Http) -> Result<Self, ArmError> {
        let issuer = match connection.credential {
            Credential::Secret { .. } => Issuer::Entra(http.clone()),
            Credential::ManagedIdentity { .. } => Issuer::Metadata {
                http: Http::without_proxy(connection)?,
                stand_in: connection.managed_identity_base.clone(),
            },
        };
        Ok(Self {
            credential: connection.credential.clone(),
            cloud: connection.cloud.clone(),
            issuer,
            latest: Mutex::default(),
        })
    }

    /// A token other than the `refused` one. Calls that wait for a fetch share its outcome.
    pub async fn get(&self, refused: Option<&Arc<Token>>) -> Result<Arc<Token>, ArmError> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        let serves = |fetch: &&Fetch| match &fetch.outcome {
            _ if fetch.ended > asked => true,
            Ok(token) => asked < token.renew_at && !refused.is_some_and(|r| Arc::ptr_eq(r, token)),
            Err(_) => false,
        };
        if let Some(fetch) = latest.as_ref().filter(serves) {
            return fetch.outcome.clone();
        }
        let outcome = self.fetch().await.map(|token| Arc::new(token.into()));
        let ended = Instant::now();
        latest.insert(Fetch { outcome, ended }).outcome.clone()
    }

    async fn fetch(&self) -> Result<AccessToken, ArmError> {
        tracing::debug!("fetching a token for ARM");
        let credential = self.build_credential().map_err(|error| {
            let cause = transport::root_cause(&error);
            ArmError::new(ArmErrorKind::Unauthenticated, cause).context("cannot sign in")
        })?;
        // The parser's complaint about an answer is left out, as it could quote the token.
        let malformed = || ArmError::unavailable("the answer holds no readable token");
        let scope = format!("{}/.default", self.cloud.audience);
        let token = credential.get_token(&[&scope], None).await;
        token
            .map_err(|error| transport::from_pipeline(&error).unwrap_or_else(malformed))
            .and_then(|token| match token.token.secret() {
                "" => Err(malformed()),
                _ => Ok(token),
            })
            .map_err(|error| self.issuer.blame(error))
    }

    fn build_credential(&self) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let mut client_options = transport::client_options(self.issuer.clone());
        Ok(match self.credential.clone() {
            Credential::Secret {
                tenant_id,
                client_id,
                secret,
            } => {
                let mut cloud = CustomConfiguration::default();
                cloud.authority_host = self.cloud.authority.to_string();
                client_options.cloud = Some(Arc::new(cloud.into()));
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant_id, client_id, secret, Some(options))?
            }
            Credential::ManagedIdentity { user_assigned } => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id: user_assigned.map(user_assigned_id),
                    client_options,
                }))?
            }
        })
    }
}

fn user_assigned_id(id: String) -> UserAssignedId {
    if id.to_ascii_lowercase().contains("/subscriptions/") {
        UserAssignedId::ResourceId(id)
    } else {
        UserAssignedId::ClientId(id)
    }
}
