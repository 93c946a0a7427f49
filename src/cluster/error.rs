//! Why the cluster could not be read or written, and what to do about it.

/// Holds text rather than the client's errors, some of which quote credentials.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot use {origin}: {cause}. {remedy}")]
    Config {
        origin: String,
        cause: String,
        remedy: String,
    },
    #[error(
        "cannot {action}: no answer from the Kubernetes API at {server}: {cause}. \
         Check that it is up, and that --kubeconfig and --context name the right cluster"
    )]
    Unreachable {
        action: String,
        server: String,
        cause: String,
    },
    #[error(
        "cannot {action}: the Kubernetes API did not accept the credentials (401). \
         Renew the token or certificate, or choose others with --kubeconfig or --context"
    )]
    Unauthorized { action: String },
    #[error(
        "cannot {action}: the Kubernetes API forbids it (403): {cause}. \
         Grant that verb on that resource to masterlb's account, in a ClusterRole"
    )]
    Forbidden { action: String, cause: String },
    #[error("Service {0} was changed or deleted after it was read")]
    Conflict(crate::model::ServiceKey),
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

impl ClusterError {
    /// Whether the Service changed or went after it was read, so that reading again is the cure.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict(_))
    }
}
