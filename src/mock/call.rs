//! The call log's entries.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::entra;
use super::wire::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Token,
    Read,
    /// A question about a running operation.
    Poll,
    Write,
}

impl CallKind {
    pub(super) fn of(request: &Request) -> Self {
        let is_poll = |segment| matches!(segment, "operations" | "operationResults");
        match request.method.as_str() {
            _ if entra::serves(request) => Self::Token,
            "GET" if request.path.rsplit('/').nth(1).is_some_and(is_poll) => Self::Poll,
            "GET" => Self::Read,
            _ => Self::Write,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub kind: CallKind,
    pub method: String,
    /// Without the query.
    pub path: String,
    /// The JSON of a write, otherwise null. Credentials are never kept.
    pub body: Arc<Value>,
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
    /// Tells the callers apart when several share the mock.
    pub user_agent: Option<String>,
    pub time: Instant,
    /// 0 if the call was left hanging.
    pub status: u16,
    /// ARM's error code, if the answer had one.
    pub code: Option<String>,
    /// Whether this is a write that started an operation, whatever the client was told.
    pub accepted: bool,
    /// Whether an injected fault fired.
    pub faulted: bool,
}

impl Call {
    /// The call as it arrives, not yet answered.
    pub(super) fn new(request: &Request, time: Instant) -> Self {
        let kind = CallKind::of(request);
        let body = match kind {
            CallKind::Write => serde_json::from_str(&request.body).unwrap_or_default(),
            _ => Value::Null,
        };
        Self {
            kind,
            method: request.method.clone(),
            path: request.path.clone(),
            body: Arc::new(body),
            if_match: request.header("if-match").map(str::to_owned),
            if_none_match: request.header("if-none-match").map(str::to_owned),
            user_agent: request.header("user-agent").map(str::to_owned),
            time,
            status: 0,
            code: None,
            accepted: false,
            faulted: false,
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.status,
            self.method,
            self.path.escape_debug()
        )?;
        self.code.iter().try_for_each(|code| write!(f, " ({code})"))
    }
}
