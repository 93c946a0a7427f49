//! Trouble on demand: which requests to pick, and what to do to them.

use std::sync::Arc;

use serde_json::Value;

use super::wire::{Request, Response};
use super::{ArmError, Control};

/// Fires once, on the first matching request, unless told otherwise.
pub struct Fault {
    method: String,
    path: String,
    body: String,
    skip: usize,
    times: usize,
    action: Action,
}

impl Fault {
    /// Picks requests with this method (`*` for any) whose path contains `path`, in any case.
    pub fn on(method: &str, path: &str, effect: Effect) -> Self {
        Self {
            method: method.to_ascii_uppercase(),
            path: path.to_ascii_lowercase(),
            body: String::new(),
            skip: 0,
            times: 1,
            action: effect.0,
        }
    }

    pub fn body_containing(self, text: &str) -> Self {
        Self {
            body: text.to_owned(),
            ..self
        }
    }

    /// Lets the first matches pass.
    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn forever(self) -> Self {
        self.times(usize::MAX)
    }

    /// Counts the request if it matches, and says whether to act on it.
    fn fires(&mut self, request: &Request) -> bool {
        let matches = (self.method == "*" || self.method == request.method)
            && request.path.to_ascii_lowercase().contains(&self.path)
            && request.body.contains(&self.body);
        if !matches || self.times == 0 {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times -= 1;
        true
    }
}

/// What a fault does. Those that act on an operation count only writes that are accepted.
pub struct Effect(Action);

enum Action {
    Before(Interference),
    /// Takes the place of the answer; `None` never answers.
    Instead(Option<Response>),
    After(Mishap),
}

pub(super) type Interference = Arc<dyn Fn(&Control) + Send + Sync>;

/// What befalls an accepted write.
#[derive(Clone, Copy)]
pub(super) enum Mishap {
    AnswerLost,
    Failed,
    Superseded,
    Held,
}

impl Effect {
    /// Answers without handling the request. A null body is no body; a string is sent as it is.
    pub fn answer(status: u16, headers: &[(&str, &str)], body: Value) -> Self {
        let add = |response: Response, (name, value): &(&str, &str)| {
            response.with_header(name, Some(value))
        };
        Self::instead(headers.iter().fold(Response::new(status, body), add))
    }

    /// Answers with ARM's error envelope.
    pub fn error(status: u16, code: &'static str, message: &str) -> Self {
        Self::instead(ArmError::new(status, code, message))
    }

    /// 429 for too many requests, with or without `Retry-After`.
    pub fn throttled(retry_after_seconds: Option<u32>) -> Self {
        let error = ArmError::new(429, "SubscriptionRequestsThrottled", "Too many requests.");
        Self::instead(Response::from(error).with_header("retry-after", retry_after_seconds))
    }

    /// 429 `RetryableError`: something referenced is still being written.
    pub fn retryable() -> Self {
        Self::instead(ArmError::not_provisioned("A resource"))
    }

    /// 429 `RetryableErrorDueToAnotherOperation`.
    pub fn locked() -> Self {
        Self::instead(ArmError::locked())
    }

    /// 409 `AnotherOperationInProgress`.
    pub fn conflict() -> Self {
        Self::instead(ArmError::another_operation())
    }

    pub fn forbidden() -> Self {
        Self::error(
            403,
            "AuthorizationFailed",
            "The client may not perform this action.",
        )
    }

    pub fn server_error() -> Self {
        Self::error(500, "InternalServerError", "An error occurred.")
    }

    pub fn bad_request() -> Self {
        Self::error(
            400,
            "MockRejected",
            "The request was rejected by an injected fault.",
        )
    }

    /// Neither handles the request nor answers it.
    pub fn hang() -> Self {
        Self(Action::Instead(None))
    }

    /// Carries the write out to its end, and answers 504.
    pub fn lose_answer() -> Self {
        Self(Action::After(Mishap::AnswerLost))
    }

    /// Ends the operation `Failed`. The resource is left `Failed`, showing what was attempted.
    pub fn fail_operation() -> Self {
        Self(Action::After(Mishap::Failed))
    }

    /// Ends the operation `Canceled`, as if another writer had put back what was there before.
    pub fn supersede_operation() -> Self {
        Self(Action::After(Mishap::Superseded))
    }

    /// Keeps the operation running until [`Control::finish_operations`].
    pub fn hold_operation() -> Self {
        Self(Action::After(Mishap::Held))
    }

    /// Runs `action`, typically a third party's write, just before the request is handled.
    pub fn before(action: impl Fn(&Control) + Send + Sync + 'static) -> Self {
        Self(Action::Before(Arc::new(action)))
    }

    fn instead(response: impl Into<Response>) -> Self {
        Self(Action::Instead(Some(response.into())))
    }
}

/// The injected faults. At each stage of a request, the first one to fire wins.
#[derive(Default)]
pub(super) struct Faults(pub Vec<Fault>);

impl Faults {
    pub fn before(&mut self, request: &Request) -> Option<Interference> {
        self.fire(request, |action| match action {
            Action::Before(interference) => Some(interference.clone()),
            _ => None,
        })
    }

    pub fn instead(&mut self, request: &Request) -> Option<Option<Response>> {
        self.fire(request, |action| match action {
            Action::Instead(response) => Some(response.clone()),
            _ => None,
        })
    }

    pub fn after(&mut self, request: &Request) -> Option<Mishap> {
        self.fire(request, |action| match action {
            Action::After(mishap) => Some(*mishap),
            _ => None,
        })
    }

    fn fire<T>(&mut self, request: &Request, stage: impl Fn(&Action) -> Option<T>) -> Option<T> {
        self.0
            .iter_mut()
            .find_map(|fault| stage(&fault.action).filter(|_| fault.fires(request)))
    }
}
