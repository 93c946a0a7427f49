//! The health check that each port of a Service gets.

use super::annotations::Annotations;
use crate::model::arm::{ProbeCheck, Protocol};
use crate::model::cluster::ServicePort;
use crate::model::{Code, Problem, Service};

#[derive(Clone, Debug, PartialEq)]
pub struct HealthCheck {
    pub port: u16,
    pub check: ProbeCheck,
    pub interval_seconds: u16,
    pub failures: u16,
}

/// A probe setting for one port, or else for the whole Service.
struct Lookup<'a> {
    annotations: Annotations<'a>,
    port: u16,
}

impl Lookup<'_> {
    fn key(&self, setting: &str) -> String {
        let own = format!("port_{}_health-probe_{setting}", self.port);
        match self.annotations.text(&own) {
            Some(_) => own,
            None => format!("azure-load-balancer-health-probe-{setting}"),
        }
    }

    fn health_check(&self, port: u16, check: ProbeCheck) -> Result<HealthCheck, Problem> {
        let interval_seconds = self
            .annotations
            .number(&self.key("interval"), 5..=59)?
            .unwrap_or(5);
        let most_failures = 119 / interval_seconds;
        let failures = self
            .annotations
            .number(&self.key("num-of-probe"), 2..=most_failures)?;
        Ok(HealthCheck {
            port,
            check,
            interval_seconds,
            failures: failures.unwrap_or(2),
        })
    }

    fn path(&self) -> Result<Option<String>, Problem> {
        let is_path = |path: &&str| {
            path.starts_with('/')
                && path.len() <= 1024
                && path.bytes().all(|b| b.is_ascii_graphic())
        };
        let accepted = "a URL path that starts with '/', of up to 1024 characters";
        let parse = |value| Some(value).filter(is_path).map(str::to_owned);
        self.annotations
            .parse(&self.key("request-path"), accepted, parse)
    }

    /// Unlike in the stock provider, `appProtocol` alone does not make an HTTP probe: that would
    /// ask for `/`, which an ingress controller answers with 404, and every node would be down.
    fn check(&self, app_protocol: Option<&str>) -> Result<ProbeCheck, Problem> {
        let known = |value: &str| {
            ["tcp", "http", "https"]
                .into_iter()
                .find(|p| p.eq_ignore_ascii_case(value))
        };
        let key = self.key("protocol");
        let annotated = self
            .annotations
            .parse(&key, "\"tcp\", \"http\" or \"https\"", known)?;
        let path = self.path()?;
        let from_app = app_protocol.and_then(known).filter(|_| path.is_some());
        let protocol = if key.starts_with("port_") {
            annotated
        } else {
            from_app.or(annotated)
        };
        Ok(match (protocol, path) {
            (Some("tcp"), _) | (None, None) => ProbeCheck::Tcp,
            (Some("https"), path) => ProbeCheck::Https(path.unwrap_or_else(|| "/".to_owned())),
            (_, path) => ProbeCheck::Http(path.unwrap_or_else(|| "/".to_owned())),
        })
    }
}

pub fn health_check(
    service: &Service,
    port: &ServicePort,
    protocol: Protocol,
) -> Result<Option<HealthCheck>, Problem> {
    let annotations = Annotations(service);
    let needs = |what: &str| {
        Code::InvalidService.because(
            format!(
                "Port {} has no {what} for Azure's health probe to check.",
                port.port
            ),
            "Let Kubernetes allocate one: remove spec.allocateLoadBalancerNodePorts, or set \
             nodePort.",
        )
    };
    if service.has_node_health_check() {
        let port = service
            .health_check_node_port
            .ok_or_else(|| needs("healthCheckNodePort"))?;
        let check = ProbeCheck::Http("/healthz".to_owned());
        return Lookup { annotations, port }
            .health_check(port, check)
            .map(Some);
    }
    if protocol == Protocol::Udp && service.local_traffic {
        return Err(Code::InvalidService.because(
            format!(
                "Azure cannot probe UDP port {} of a NodePort Service, so nodes without a pod \
                 would get its traffic.",
                port.port
            ),
            "Set externalTrafficPolicy: Cluster.",
        ));
    }
    if protocol == Protocol::Udp {
        return Ok(None);
    }
    let lookup = Lookup {
        annotations,
        port: port.port,
    };
    let node_port = port.node_port.ok_or_else(|| needs("NodePort"))?;
    lookup
        .health_check(node_port, lookup.check(port.app_protocol.as_deref())?)
        .map(Some)
}

/// Whether the Service's author chose the path that this port's probe asks for.
pub fn chose_probe_path(service: &Service, port: u16) -> bool {
    let lookup = Lookup {
        annotations: Annotations(service),
        port,
    };
    lookup
        .annotations
        .text(&lookup.key("request-path"))
        .is_some()
}
