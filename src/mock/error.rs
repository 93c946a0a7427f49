//! ARM's refusals. A code that starts with `Mock` stands in for one that Azure has not shown us.

use serde_json::{Value, json};

pub(super) type Result<T = ()> = std::result::Result<T, ArmError>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{status} {code}: {message}")]
pub struct ArmError {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    /// The code inside `details`, which is often the telling one.
    pub detail: Option<&'static str>,
}

impl ArmError {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
            detail: None,
        }
    }

    pub(super) fn with_detail(self, detail: &'static str) -> Self {
        Self {
            detail: Some(detail),
            ..self
        }
    }

    pub(super) fn malformed(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidRequestFormat", message).with_detail("InvalidJson")
    }

    pub(super) fn not_provisioned(id: &str) -> Self {
        Self::new(
            429,
            "RetryableError",
            format!("{id} is referenced while an operation runs on it."),
        )
        .with_detail("ReferencedResourceNotProvisioned")
    }

    pub(super) fn locked() -> Self {
        Self::new(
            429,
            "RetryableErrorDueToAnotherOperation",
            "Another operation holds the resource.",
        )
    }

    pub(super) fn another_operation() -> Self {
        Self::new(
            409,
            "AnotherOperationInProgress",
            "Another operation is running on the resource.",
        )
    }

    pub(super) fn envelope(&self) -> Value {
        let detail = self
            .detail
            .map(|code| json!({"code": code, "message": self.message}));
        json!({"error": {"code": self.code, "message": self.message, "details": detail.as_slice()}})
    }
}

/// Returns a 400 with the given code and message.
macro_rules! refuse {
    ($code:expr, $($message:tt)+) => {
        return Err($crate::mock::ArmError::new(400, $code, format!($($message)+)))
    };
}

/// Returns a 400 unless the condition holds.
macro_rules! require {
    ($condition:expr, $code:expr, $($message:tt)+) => {
        if !$condition {
            $crate::mock::error::refuse!($code, $($message)+);
        }
    };
}

pub(super) use {refuse, require};
