//! Why a configuration cannot be used. No message quotes a file, since files hold secrets.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("{path:?}, the {role}: {problem}")]
    InFile {
        role: &'static str,
        path: PathBuf,
        problem: Box<ConfigError>,
    },
    #[error("it cannot be read: {0}; check the path and its permissions")]
    Unreadable(String),
    #[error("it is larger than {0} MiB; check that the path names the right file")]
    TooLarge(usize),
    #[error("it is not UTF-8 or UTF-16 text; check that the path names the right file")]
    NotText,
    #[error("it is not a JSON or YAML object; look for a mistake at line {line}, column {column}")]
    Syntax { line: u64, column: u64 },
    #[error("{key} must be {expected}")]
    Value { key: String, expected: &'static str },
    #[error("it holds no usable PEM certificate; check that the path names the right file")]
    NoCertificate,
    #[error("{what} is missing; {remedy}")]
    Missing {
        what: &'static str,
        remedy: &'static str,
    },
    #[error("{what} is not supported; {remedy}")]
    Unsupported {
        what: &'static str,
        remedy: &'static str,
    },
    #[error(
        "no Azure credential is configured; name an azure.json that has one with --cloud-config, \
         or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or on an Azure VM pass \
         --credential managed-identity (the Azure CLI's login is not supported)"
    )]
    NoCredential,
}

impl ConfigError {
    pub(super) fn value(key: &str, expected: &'static str) -> Self {
        let key = key.to_owned();
        Self::Value { key, expected }
    }

    pub(super) fn in_file(self, role: &'static str, path: &Path) -> Self {
        Self::InFile {
            role,
            path: path.to_owned(),
            problem: Box::new(self),
        }
    }
}
