//! Where a cloud's Resource Manager and sign-in service are, and which API versions it speaks.

use url::{Host, Url};

use super::document::{self, Document, Slot};
use super::{CloudConfig, ConfigError, Environment};

#[derive(Clone, Debug, PartialEq)]
pub struct Cloud {
    pub resource_manager: Url,
    pub authority: Url,
    /// Whom tokens are made out to.
    pub audience: String,
    pub network_api_version: &'static str,
    pub compute_api_version: &'static str,
}

const AD_FS: ConfigError = ConfigError::Unsupported {
    what: "signing in through AD FS",
    remedy: "masterlb needs a cloud that uses Microsoft Entra ID",
};

impl Cloud {
    pub fn resolve(config: &CloudConfig, environment: &Environment) -> Result<Self, ConfigError> {
        let is_adfs = |value: &Option<String>| value.as_deref().is_some_and(is_adfs);
        if is_adfs(&config.identity_system) || is_adfs(&config.tenant_id) {
            return Err(AD_FS);
        }
        // Whoever names an environment file and no cloud does not mean their secret for the public one.
        let unnamed = if environment.environment_file.is_some()
            && config.resource_manager_endpoint.is_none()
        {
            "AzureStackCloud"
        } else {
            "AzurePublicCloud"
        };
        let name = config.cloud.as_deref().unwrap_or(unnamed);
        let [resource_manager, authority, audience] = match name.to_ascii_lowercase().as_str() {
            "azurepubliccloud" | "azurecloud" => [
                "https://management.azure.com",
                "https://login.microsoftonline.com",
                "https://management.core.windows.net/",
            ],
            "azurechinacloud" => [
                "https://management.chinacloudapi.cn",
                "https://login.chinacloudapi.cn",
                "https://management.core.chinacloudapi.cn/",
            ],
            "azureusgovernment" | "azureusgovernmentcloud" => [
                "https://management.usgovcloudapi.net",
                "https://login.microsoftonline.us",
                "https://management.core.usgovcloudapi.net/",
            ],
            "azurestackcloud" => return Self::from_environment_file(config, environment),
            _ => {
                let names =
                    "AzurePublicCloud, AzureChinaCloud, AzureUSGovernmentCloud or AzureStackCloud";
                return Err(ConfigError::value("cloud in the cloud config", names));
            }
        };
        let named = config.resource_manager_endpoint.as_deref();
        if named.is_some_and(|url| {
            !url.trim_end_matches('/')
                .eq_ignore_ascii_case(resource_manager)
        }) {
            return Err(ConfigError::Unsupported {
                what: "discovering a cloud from resourceManagerEndpoint",
                remedy: "set cloud to AzureStackCloud, and name a file with its endpoints in \
                         AZURE_ENVIRONMENT_FILEPATH",
            });
        }
        Self::new(Some(resource_manager), Some(authority), Some(audience))
    }

    /// The cloud that the contents of an environment file describe.
    pub fn custom(config: &CloudConfig, environment_file: &[u8]) -> Result<Self, ConfigError> {
        let file: EnvironmentFile = document::parse(environment_file)?;
        let audience = file.token_audience.or(file.service_management);
        let mut cloud = Self::new(
            file.resource_manager.as_deref(),
            file.active_directory.as_deref(),
            audience.as_deref(),
        )?;
        if cloud.authority.path().split('/').any(is_adfs) {
            return Err(AD_FS);
        }
        if config.disable_azure_stack_cloud != Some(true) {
            cloud.network_api_version = "2018-11-01";
            cloud.compute_api_version = "2017-12-01";
        }
        Ok(cloud)
    }

    /// Whether ARM is on this machine, as a mock is.
    pub fn is_local(&self) -> bool {
        match self.resource_manager.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    fn from_environment_file(
        config: &CloudConfig,
        environment: &Environment,
    ) -> Result<Self, ConfigError> {
        let path = (environment.environment_file.as_deref()).ok_or(ConfigError::Missing {
            what: "AZURE_ENVIRONMENT_FILEPATH",
            remedy: "for AzureStackCloud, set it to the file with that cloud's endpoints",
        })?;
        document::read(path)
            .and_then(|bytes| Self::custom(config, &bytes))
            .map_err(|error| error.in_file("file that AZURE_ENVIRONMENT_FILEPATH names", path))
    }

    fn new(
        resource_manager: Option<&str>,
        authority: Option<&str>,
        audience: Option<&str>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            resource_manager: endpoint("resourceManagerEndpoint", resource_manager)?,
            authority: endpoint("activeDirectoryEndpoint", authority)?,
            audience: audience.map(str::to_owned).ok_or(ConfigError::Missing {
                what: "tokenAudience",
                remedy: "set it, or serviceManagementEndpoint, to the audience of ARM's tokens",
            })?,
            network_api_version: "2025-05-01",
            compute_api_version: "2025-04-01",
        })
    }
}

fn is_adfs(word: &str) -> bool {
    word.eq_ignore_ascii_case("adfs")
}

fn endpoint(key: &str, text: Option<&str>) -> Result<Url, ConfigError> {
    text.and_then(|text| Url::parse(text).ok())
        .filter(|url| url.scheme() == "https" && url.query().is_none())
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| ConfigError::value(key, "an https:// URL with no user name or query"))
}

#[derive(Default)]
struct EnvironmentFile {
    resource_manager: Option<String>,
    active_directory: Option<String>,
    token_audience: Option<String>,
    service_management: Option<String>,
}

impl Document for EnvironmentFile {
    fn slot(&mut self, key: &str) -> Option<Slot<'_>> {
        Some(Slot::Text(match key {
            "resourcemanagerendpoint" => &mut self.resource_manager,
            "activedirectoryendpoint" => &mut self.active_directory,
            "tokenaudience" => &mut self.token_audience,
            "servicemanagementendpoint" => &mut self.service_management,
            _ => return None,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: &str = "{resourceManagerEndpoint: 'https://arm.test/', \
        activeDirectoryEndpoint: 'https://login.test/', serviceManagementEndpoint: old}";

    fn resolve(config: &str, environment_file: Option<&str>) -> Result<Cloud, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, environment_file.unwrap_or_default()).unwrap();
        let environment = Environment {
            environment_file: environment_file.map(|_| file.path().to_owned()),
            ..Environment::default()
        };
        let config = CloudConfig::parse(config.as_bytes()).unwrap();
        Cloud::resolve(&config, &environment).map_err(|error| error.to_string())
    }

    #[test]
    fn a_cloud_is_known_by_any_of_its_names() {
        for (config, host) in [
            ("", "arm.test"),
            ("cloud: AZURECLOUD", "management.azure.com"),
            (
                "resourceManagerEndpoint: https://management.azure.com/",
                "management.azure.com",
            ),
            ("cloud: AzureChinaCloud", "management.chinacloudapi.cn"),
            ("cloud: AzureUSGovernment", "management.usgovcloudapi.net"),
            (
                "cloud: azureusgovernmentcloud",
                "management.usgovcloudapi.net",
            ),
            ("cloud: AzureStackCloud", "arm.test"),
        ] {
            let cloud = resolve(config, Some(STACK)).unwrap();
            assert_eq!(cloud.resource_manager.host_str(), Some(host), "{config}");
            assert!(!cloud.is_local());
        }
        let unnamed = resolve("", None).unwrap();
        assert_eq!(
            unnamed.resource_manager.host_str(),
            Some("management.azure.com")
        );
    }

    #[test]
    fn stack_hub_gets_older_api_versions_unless_that_is_disabled() {
        let versions = |config| {
            let cloud = resolve(config, Some(STACK)).unwrap();
            (cloud.network_api_version, cloud.compute_api_version)
        };
        assert_eq!(
            versions("cloud: AzureStackCloud"),
            ("2018-11-01", "2017-12-01")
        );
        let disabled = "{cloud: AzureStackCloud, disableAzureStackCloud: true}";
        assert_eq!(versions(disabled), versions("cloud: AzurePublicCloud"));
    }

    #[test]
    fn the_token_audience_wins_over_the_management_endpoint() {
        let audience = |file| {
            resolve("cloud: AzureStackCloud", Some(file))
                .unwrap()
                .audience
        };
        let with_audience = STACK.replace('{', "{tokenAudience: new, ");
        assert_eq!(audience(STACK), "old");
        assert_eq!(audience(&with_audience), "new");
    }

    #[test]
    fn a_cloud_that_cannot_be_reached_safely_is_an_error() {
        let stack = "cloud: AzureStackCloud";
        let plain = STACK.replace("https://arm", "http://arm");
        let adfs = STACK.replace("login.test/", "login.test/adfs/");
        for (config, file, expected) in [
            ("cloud: AzureGermanCloud", None, "must be AzurePublicCloud,"),
            (
                "resourceManagerEndpoint: https://arm.test",
                None,
                "is not supported",
            ),
            ("identitySystem: ADFS", None, "AD FS is not supported"),
            ("tenantId: adfs", None, "AD FS is not supported"),
            (stack, Some(&*adfs), "AD FS is not supported"),
            (stack, None, "AZURE_ENVIRONMENT_FILEPATH is missing"),
            (
                stack,
                Some("{}"),
                "resourceManagerEndpoint must be an https://",
            ),
            (
                stack,
                Some(&*plain),
                "resourceManagerEndpoint must be an https://",
            ),
        ] {
            let message = resolve(config, file).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
