//! Requests and responses as plain data, free of any transport.

use std::collections::HashMap;

use serde_json::Value;

use super::ArmError;

pub(super) struct Request {
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }
}

pub(super) fn parse_form(text: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(text.as_bytes())
        .into_owned()
        .collect()
}

#[derive(Clone)]
pub(super) struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Null for no body. A string is sent as it is, so that a fault can answer with broken JSON.
    pub body: Value,
}

impl Response {
    pub fn new(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body,
        }
    }

    pub fn with_header(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.headers
            .extend(value.map(|value| (name.to_owned(), value.to_string())));
        self
    }
}

impl From<ArmError> for Response {
    fn from(error: ArmError) -> Self {
        Self::new(error.status, error.envelope())
    }
}
