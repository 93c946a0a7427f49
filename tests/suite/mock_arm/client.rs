//! A bare HTTPS client for the mock, which retries nothing and hides nothing.

use masterlb::mock::{CLIENT_ID, CLIENT_SECRET, MockArm, TENANT_ID};
use reqwest::header::HeaderMap;
use serde_json::Value;

pub struct Client {
    http: reqwest::Client,
    origin: String,
    token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    pub body: Value,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The status, with ARM's error code or nothing.
    pub fn outcome(&self) -> (u16, &str) {
        (
            self.status,
            self.body["error"]["code"].as_str().unwrap_or_default(),
        )
    }
}

impl Client {
    pub async fn sign_in(mock: &MockArm) -> Self {
        let ca = reqwest::Certificate::from_pem(mock.ca_pem().as_bytes()).unwrap();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([ca])
            .build()
            .unwrap();
        let mut client = Self {
            http,
            origin: mock.url().to_owned(),
            token: String::new(),
        };
        let answer = client
            .request_token(TENANT_ID, "oauth2/v2.0/token", CLIENT_SECRET)
            .await;
        client.token = answer.body["access_token"].as_str().unwrap().to_owned();
        client
    }

    pub async fn request_token(&self, tenant: &str, endpoint: &str, secret: &str) -> Answer {
        let audience = &self.origin;
        let form = format!(
            "grant_type=client_credentials&client_id={CLIENT_ID}&client_secret={secret}&resource={audience}&scope={audience}/.default"
        );
        self.send("POST", &format!("/{tenant}/{endpoint}"), &[], form)
            .await
    }

    /// `target` is a path or one of the mock's own links. It gets an API version if it has no query.
    pub async fn send(
        &self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Answer {
        let path = target.strip_prefix(&self.origin).unwrap_or(target);
        assert!(path.starts_with('/'), "{target} is not at the mock");
        let query = if path.contains('?') {
            ""
        } else {
            "?api-version=2025-05-01"
        };
        let mut request = self.http.request(
            method.parse().unwrap(),
            format!("{}{path}{query}", self.origin),
        );
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = request
            .bearer_auth(&self.token)
            .body(body)
            .send()
            .await
            .unwrap();
        Answer {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default(),
        }
    }

    pub async fn get(&self, target: &str) -> Answer {
        self.send("GET", target, &[], String::new()).await
    }

    pub async fn put(&self, id: &str, body: &Value) -> Answer {
        self.send("PUT", id, &[], body.to_string()).await
    }

    pub async fn delete(&self, id: &str) -> Answer {
        self.send("DELETE", id, &[], String::new()).await
    }

    /// Asks once after the operation that a write started.
    pub async fn poll(&self, write: &Answer) -> Answer {
        self.get(
            write
                .header("azure-asyncoperation")
                .unwrap_or_else(|| panic!("no operation in {write:?}")),
        )
        .await
    }
}
