//! Picks exactly one credential. There is no chain to fall down: acting as an identity that
//! nobody asked for is worse than stopping.

use azure_core::credentials::Secret;

use super::{CloudConfig, ConfigError, Environment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum CredentialKind {
    /// A service principal's client secret
    Secret,
    /// The identity of the Azure VM that masterlb runs on
    ManagedIdentity,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    Secret {
        tenant_id: String,
        client_id: String,
        secret: Secret,
    },
    ManagedIdentity {
        /// A client ID or a resource ID. `None` is the system-assigned identity.
        user_assigned: Option<String>,
    },
}

impl Credential {
    pub fn resolve(
        config: &CloudConfig,
        environment: &Environment,
        kind: Option<CredentialKind>,
    ) -> Result<Self, ConfigError> {
        match kind.map_or_else(|| configured_kind(config, environment), Ok)? {
            CredentialKind::Secret => secret(config, environment),
            CredentialKind::ManagedIdentity => managed_identity(config, environment),
        }
    }
}

/// The stock provider's order of preference.
fn configured_kind(
    config: &CloudConfig,
    environment: &Environment,
) -> Result<CredentialKind, ConfigError> {
    let unsupported = |what| ConfigError::Unsupported {
        what,
        remedy: "use a client secret or a managed identity, and choose it with --credential",
    };
    if config.use_federated_workload_identity_extension == Some(true) {
        Err(unsupported(
            "workload identity (useFederatedWorkloadIdentityExtension)",
        ))
    } else if environment.federated_token_file.is_some() {
        Err(unsupported(
            "workload identity (AZURE_FEDERATED_TOKEN_FILE)",
        ))
    } else if config.use_managed_identity_extension == Some(true) {
        Ok(CredentialKind::ManagedIdentity)
    } else if environment.client_secret.is_some() || config.aad_client_secret.is_some() {
        Ok(CredentialKind::Secret)
    } else if config.aad_client_cert_path.is_some() {
        Err(unsupported("a client certificate (aadClientCertPath)"))
    } else {
        Err(ConfigError::NoCredential)
    }
}

fn secret(config: &CloudConfig, environment: &Environment) -> Result<Credential, ConfigError> {
    let tenant_id = required(
        [&environment.tenant_id, &config.tenant_id],
        "the tenant ID",
        "set tenantId in the cloud config, or AZURE_TENANT_ID",
    )?;
    if !(tenant_id.chars()).all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) {
        let key = "the tenant ID (tenantId or AZURE_TENANT_ID)";
        return Err(ConfigError::value(key, "a GUID or a domain name"));
    }
    Ok(Credential::Secret {
        tenant_id,
        client_id: required(
            [&environment.client_id, &config.aad_client_id],
            "the client ID",
            "set aadClientId in the cloud config, or AZURE_CLIENT_ID",
        )?,
        secret: required(
            [&environment.client_secret, &config.aad_client_secret],
            "the client secret",
            "set aadClientSecret in the cloud config, or AZURE_CLIENT_SECRET",
        )?,
    })
}

fn required<T: Clone>(
    sources: [&Option<T>; 2],
    what: &'static str,
    remedy: &'static str,
) -> Result<T, ConfigError> {
    let first = sources.into_iter().flatten().next();
    first.cloned().ok_or(ConfigError::Missing { what, remedy })
}

fn managed_identity(
    config: &CloudConfig,
    environment: &Environment,
) -> Result<Credential, ConfigError> {
    // The Azure library would heed this variable or silently ignore it, depending on others.
    if environment.identity_endpoint.is_some() {
        return Err(ConfigError::Unsupported {
            what: "a managed identity behind IDENTITY_ENDPOINT",
            remedy: "unset the variable to use the VM's identity, or use a client secret",
        });
    }
    // A file that asks for managed identity also says which, if only by leaving the ID out.
    let file_decides = config.use_managed_identity_extension == Some(true);
    let from_variable = environment.client_id.clone().filter(|_| !file_decides);
    let user_assigned = from_variable.or_else(|| config.user_assigned_identity_id.clone());
    Ok(Credential::ManagedIdentity { user_assigned })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "tenantId: t\naadClientId: c\naadClientSecret: s\n";
    const MANAGED: &str = "useManagedIdentityExtension: true\n";

    fn resolve(
        config: &str,
        environment: &Environment,
        kind: Option<CredentialKind>,
    ) -> Result<Credential, String> {
        let config = CloudConfig::parse(config.as_bytes()).unwrap();
        Credential::resolve(&config, environment, kind).map_err(|error| error.to_string())
    }

    fn secret_of(tenant_id: &str, client_id: &str, secret: &'static str) -> Credential {
        Credential::Secret {
            tenant_id: tenant_id.into(),
            client_id: client_id.into(),
            secret: secret.into(),
        }
    }

    fn identity(id: Option<&str>) -> Credential {
        let user_assigned = id.map(str::to_owned);
        Credential::ManagedIdentity { user_assigned }
    }

    fn variables() -> Environment {
        Environment {
            tenant_id: Some("T".into()),
            client_id: Some("C".into()),
            client_secret: Some("S".into()),
            ..Environment::default()
        }
    }

    #[test]
    fn variables_override_the_file() {
        let none = Environment::default();
        assert_eq!(resolve(SECRET, &none, None), Ok(secret_of("t", "c", "s")));
        assert_eq!(
            resolve(SECRET, &variables(), None),
            Ok(secret_of("T", "C", "S"))
        );
        assert_eq!(
            resolve("", &variables(), None),
            Ok(secret_of("T", "C", "S"))
        );
    }

    #[test]
    fn managed_identity_wins_over_a_secret_unless_the_flag_says_otherwise() {
        let (both, none) = (format!("{SECRET}{MANAGED}"), Environment::default());
        assert_eq!(resolve(&both, &variables(), None), Ok(identity(None)));
        let by_flag = resolve(&both, &none, Some(CredentialKind::Secret));
        assert_eq!(by_flag, Ok(secret_of("t", "c", "s")));
    }

    #[test]
    fn a_user_assigned_identity_comes_from_whatever_asked_for_it() {
        let file = format!("{MANAGED}userAssignedIdentityID: u");
        assert_eq!(resolve(&file, &variables(), None), Ok(identity(Some("u"))));
        let by_flag = resolve("", &variables(), Some(CredentialKind::ManagedIdentity));
        assert_eq!(by_flag, Ok(identity(Some("C"))));
    }

    #[test]
    fn nothing_falls_back_to_another_credential() {
        let workload = format!("{SECRET}useFederatedWorkloadIdentityExtension: true");
        for (config, expected) in [
            ("", "no Azure credential is configured"),
            (
                "userAssignedIdentityID: u",
                "no Azure credential is configured",
            ),
            (
                "aadClientCertPath: /a.pfx",
                "(aadClientCertPath) is not supported",
            ),
            (&workload, "workload identity"),
            ("aadClientSecret: s", "set tenantId"),
            ("{aadClientSecret: s, tenantId: t}", "set aadClientId"),
            (
                "{aadClientSecret: s, tenantId: a/b}",
                "must be a GUID or a domain name",
            ),
        ] {
            let message = resolve(config, &Environment::default(), None).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn variables_that_ask_for_an_unsupported_credential_are_not_ignored() {
        let environment = Environment {
            federated_token_file: Some("token".into()),
            identity_endpoint: Some("https://identity.test".into()),
            ..Environment::default()
        };
        let message = |kind| resolve(SECRET, &environment, kind).unwrap_err();
        assert!(message(None).contains("AZURE_FEDERATED_TOKEN_FILE"));
        assert!(message(Some(CredentialKind::ManagedIdentity)).contains("IDENTITY_ENDPOINT"));
    }
}
