//! The service that hands out tokens, as a credential's transport. Its refusals are read here:
//! the library loses any whose description has a line break, as Entra ID's have.

use azure_core::http::{AsyncRawResponse, HttpClient, RawResponse, Request};
use url::Url;

use super::answer::{Answer, member};
use super::error::{ArmError, ArmErrorKind, one_line};
use super::transport::{self, Http};

#[derive(Clone, Debug)]
pub(super) enum Issuer {
    Entra(Http),
    /// The VM's metadata service, whose address is a constant in the library.
    Metadata {
        http: Http,
        stand_in: Option<Url>,
    },
}

#[async_trait::async_trait]
impl HttpClient for Issuer {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let outcome = self.exchange(request).await.and_then(|response| {
            let answer = Answer::from(&response);
            if answer.is_success() {
                Ok(response)
            } else {
                Err(self.refusal(&answer))
            }
        });
        transport::into_pipeline(outcome)
    }
}

impl Issuer {
    /// Says of a failed fetch who was asked. Nothing has been sent to ARM yet.
    pub fn blame(&self, mut error: ArmError) -> ArmError {
        error.in_doubt = false;
        match self {
            Self::Entra(_) => error.context("signing in with the client secret failed"),
            Self::Metadata { .. } => error
                .context("the VM's metadata service gave no managed identity token")
                .with_remedy(
                    "run on an Azure VM that has the identity assigned, and check \
                     userAssignedIdentityID",
                ),
        }
    }

    async fn exchange(&self, request: &Request) -> Result<RawResponse, ArmError> {
        match self {
            Self::Metadata {
                http,
                stand_in: Some(base),
            } => {
                let mut url = base.clone();
                url.set_path("/metadata/identity/oauth2/token");
                url.set_query(request.url().query());
                let mut diverted = request.clone();
                *diverted.url_mut() = url;
                http.exchange(&diverted).await
            }
            Self::Entra(http) | Self::Metadata { http, .. } => http.exchange(request).await,
        }
    }

    fn refusal(&self, answer: &Answer) -> ArmError {
        let text = |key| member(&answer.body, key).as_str().unwrap_or_default();
        let description = text("error_description");
        let said = format!(
            "it answered {} {} {description}",
            answer.status,
            text("error")
        );
        let transient = match answer.status {
            // The metadata service answers so while it is being updated.
            404 | 410 => matches!(self, Self::Metadata { .. }),
            status => matches!(status, 408 | 429 | 500..),
        };
        let kind = if transient {
            ArmErrorKind::Unavailable
        } else {
            ArmErrorKind::Unauthenticated
        };
        ArmError {
            transient,
            remedy: (!transient).then(|| remedy(description)),
            ..ArmError::new(kind, answer.cite(&one_line(&said)))
        }
    }
}

fn remedy(description: &str) -> &'static str {
    match description.split(':').next().unwrap_or_default() {
        "AADSTS7000215" => {
            "set aadClientSecret or AZURE_CLIENT_SECRET to the secret's value, not its ID"
        }
        "AADSTS7000222" => "create a new secret, and set aadClientSecret or AZURE_CLIENT_SECRET",
        "AADSTS700016" => "check aadClientId or AZURE_CLIENT_ID, and that it is of this tenant",
        "AADSTS90002" | "AADSTS900023" => "check tenantId or AZURE_TENANT_ID, and the cloud's name",
        _ => "check the tenant ID, the client ID and the secret",
    }
}
