//! What a Service asks for: its fields and annotations, parsed and checked once.

mod annotations;
mod probe;

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::arm::{Exposure, Protocol, Rule};
use super::cluster::ServicePort;
use super::flow::Source;
use super::{Code, Problem, Service, names};
use annotations::{Annotations, annotation, invalid};

pub use annotations::STOCK as ANNOTATION_PREFIX;
pub use probe::{HealthCheck, chose_probe_path};

pub const PAUSED: &str = "masterlb.io/paused";
pub const LOAD_BALANCER: &str = "masterlb.io/load-balancer";
pub const DENY_OTHERS: &str = "azure-deny-all-except-load-balancer-source-ranges";
const INTERNAL: &str = "azure-load-balancer-internal";
const PUBLIC_IP_NAME: &str = "azure-pip-name";
const ADDRESS: &str = "azure-load-balancer-ipv4";
/// A security group holds 4,000 source addresses in all, and each port repeats the Service's.
const MOST_SOURCES: usize = 1000;

#[derive(Clone, Debug)]
pub struct Intent {
    pub exposure: Exposure,
    pub ports: Vec<Port>,
    pub address: Option<IpAddr>,
    pub public_ip_name: Option<String>,
    pub subnet: Option<String>,
    pub load_balancer: Option<String>,
    /// Empty means anyone who can reach the address.
    pub sources: Vec<Source>,
    /// Also keep out the rest of the virtual network, which Azure admits by default.
    pub deny_others: bool,
    pub floating: bool,
    pub idle_minutes: u16,
    pub tcp_reset: bool,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub protocol: Protocol,
    pub number: u16,
    pub node_port: Option<u16>,
    pub health_check: Option<HealthCheck>,
}

impl Intent {
    pub fn of(service: &Service) -> Result<Self, Problem> {
        Annotations(service).check_supported()?;
        Self::read(service)
    }

    /// For a Service that goes to the stock provider, which honours the annotations that we do not.
    pub fn read(service: &Service) -> Result<Self, Problem> {
        let annotations = Annotations(service);
        if service.ip_families.iter().any(|family| family != "IPv4") {
            return Err(Code::InvalidService.because(
                "masterlb does not support IPv6 or dual-stack Services.",
                "Set spec.ipFamilyPolicy to SingleStack and spec.ipFamilies to [IPv4].",
            ));
        }
        let internal = annotations.flag(INTERNAL)?;
        let idle_minutes = annotations.number("azure-load-balancer-tcp-idle-timeout", 4..=100)?;
        let chosen = service
            .annotations
            .get(LOAD_BALANCER)
            .map(|name| name.trim());
        Ok(Self {
            exposure: if internal {
                Exposure::Internal
            } else {
                Exposure::Public
            },
            ports: service
                .ports
                .iter()
                .map(|port| Port::of(service, port))
                .collect::<Result<_, _>>()?,
            address: requested_address(service)?,
            public_ip_name: annotations.name(PUBLIC_IP_NAME)?.filter(|_| !internal),
            subnet: annotations
                .name("azure-load-balancer-internal-subnet")?
                .filter(|_| internal),
            load_balancer: chosen.filter(|name| !name.is_empty()).map(str::to_owned),
            sources: sources(service)?,
            deny_others: annotations.flag(DENY_OTHERS)?,
            // kube-proxy takes a frontend's address only from a LoadBalancer's status.
            floating: !annotations.flag("azure-disable-load-balancer-floating-ip")?
                && !service.is_exposed,
            idle_minutes: idle_minutes.unwrap_or(Rule::DEFAULT_IDLE_MINUTES),
            tcp_reset: !annotations.flag("azure-load-balancer-disable-tcp-reset")?,
        })
    }
}

impl Port {
    fn of(service: &Service, port: &ServicePort) -> Result<Self, Problem> {
        let protocol = Protocol::parse(&port.protocol).ok_or_else(|| {
            Code::InvalidService.because(
                format!(
                    "Port {} uses {}, which Azure's load balancer does not carry.",
                    port.port, port.protocol
                ),
                "Use TCP or UDP, or move that port to a NodePort Service.",
            )
        })?;
        if !(1..=65534).contains(&port.port) {
            return Err(invalid(
                "spec.ports",
                &port.port.to_string(),
                "a port from 1 to 65534",
            ));
        }
        Ok(Self {
            protocol,
            number: port.port,
            node_port: port.node_port,
            health_check: probe::health_check(service, port, protocol)?,
        })
    }
}

fn requested_address(service: &Service) -> Result<Option<IpAddr>, Problem> {
    const ACCEPTED: &str = "an IPv4 address";
    let parse = |text: &str| text.trim().parse::<Ipv4Addr>().ok().map(IpAddr::from);
    match (
        Annotations(service).parse(ADDRESS, ACCEPTED, parse)?,
        &service.load_balancer_ip,
    ) {
        (None, Some(text)) if !text.is_empty() => parse(text)
            .map(Some)
            .ok_or_else(|| invalid("spec.loadBalancerIP", text, ACCEPTED)),
        (annotated, _) => Ok(annotated),
    }
}

/// Who may connect. Empty means anyone.
pub fn sources(service: &Service) -> Result<Vec<Source>, Problem> {
    const GENERIC: &str = "load-balancer-source-ranges";
    const ALLOWED: &str = "azure-allowed-ip-ranges";
    const TAGS: &str = "azure-allowed-service-tags";
    let annotations = Annotations(service);
    let annotated = |key| {
        annotations
            .items(key)
            .map(move |text| (annotation(key), text))
    };
    let field = "spec.loadBalancerSourceRanges";
    let mut given: Vec<(String, &str)> = service
        .source_ranges
        .iter()
        .map(|text| (field.to_owned(), text.trim()))
        .collect();
    if given.is_empty() {
        given.extend(annotated(GENERIC).chain(annotated(ALLOWED)));
    } else if annotations.text(ALLOWED).is_some() {
        return Err(Code::InvalidService.because(
            format!("Both {field} and {} are set.", annotation(ALLOWED)),
            "Keep one of them.",
        ));
    }
    if given.len() + annotations.items(TAGS).count() > MOST_SOURCES {
        return Err(Code::InvalidService.because(
            format!("The Service lists more than {MOST_SOURCES} sources."),
            "Merge them into fewer, wider ranges.",
        ));
    }
    let parse = |(what, text): (String, &str)| match text.parse() {
        Ok(range @ IpNet::V4(_)) => Ok(range.trunc()),
        _ => Err(invalid(&what, text, "IPv4 ranges such as 203.0.113.0/24")),
    };
    // Azure refuses a rule whose ranges overlap.
    let ranges = IpNet::aggregate(&given.into_iter().map(parse).collect::<Result<_, _>>()?);
    if ranges.iter().any(|range| range.prefix_len() == 0) {
        return Ok(Vec::new());
    }
    let mut sources: Vec<Source> = ranges.into_iter().map(Source::Range).collect();
    for tag in annotations.items(TAGS) {
        if !names::is_valid(tag) || !tag.starts_with(char::is_alphabetic) {
            return Err(invalid(
                &annotation(TAGS),
                tag,
                "service tags such as AzureFrontDoor.Backend",
            ));
        }
        if !sources
            .iter()
            .any(|known| known.to_string().eq_ignore_ascii_case(tag))
        {
            sources.push(Source::parse(tag));
        }
    }
    Ok(sources)
}

/// Anything but a plain "false" applies the brake: a typing error must not release it.
pub fn is_paused(service: &Service) -> bool {
    let value = service.annotations.get(PAUSED).map(|value| value.trim());
    value.is_some_and(|value| !value.is_empty() && !value.eq_ignore_ascii_case("false"))
}

pub fn public_ip_group(service: &Service) -> Option<&str> {
    Annotations(service).text("azure-load-balancer-resource-group")
}

/// Whether the Service names this public IP. Nothing is validated, so that a mistake elsewhere in
/// the Service does not cost it the address.
pub fn asks_for(service: &Service, name: &str, address: Option<IpAddr>) -> bool {
    let annotations = Annotations(service);
    let mut addresses = annotations
        .text(ADDRESS)
        .into_iter()
        .chain(service.load_balancer_ip.as_deref());
    annotations
        .text(PUBLIC_IP_NAME)
        .is_some_and(|asked| asked.eq_ignore_ascii_case(name))
        || (address.is_some() && addresses.any(|text| text.trim().parse().ok() == address))
}
