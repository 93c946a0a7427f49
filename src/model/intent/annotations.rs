//! Reads the stock provider's annotations, and says what is accepted when one is wrong.

use std::ops::RangeInclusive;

use crate::model::{Code, Problem, Service, names};

pub const STOCK: &str = "service.beta.kubernetes.io/";

/// The stock provider acts on these and masterlb does not. To ignore one would give the Service
/// something other than what it asks for.
const UNSUPPORTED: [&str; 12] = [
    "azure-additional-public-ips",
    "azure-disable-load-balancer-nsg-rule",
    "azure-dns-label-name",
    "azure-load-balancer-configurations",
    "azure-load-balancer-enable-high-availability-ports",
    "azure-load-balancer-ipv6",
    "azure-load-balancer-mixed-protocols",
    "azure-pip-ip-tags",
    "azure-pip-name-ipv6",
    "azure-pip-prefix-id",
    "azure-pip-tags",
    "azure-pls-create",
];
const UNSUPPORTED_PER_PORT: [&str; 3] = ["_health-probe_port", "_no_lb_rule", "_no_probe_rule"];

/// Keys are given without the stock provider's prefix.
#[derive(Clone, Copy)]
pub struct Annotations<'a>(pub &'a Service);

impl<'a> Annotations<'a> {
    pub fn text(self, key: &str) -> Option<&'a str> {
        let value = self.0.annotations.get(&format!("{STOCK}{key}"))?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub fn items(self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let items = self.text(key).unwrap_or_default().split(',');
        items.map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn parse<T>(
        self,
        key: &str,
        accepted: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let parsed = |value| parse(value).ok_or_else(|| invalid(&annotation(key), value, accepted));
        self.text(key).map(parsed).transpose()
    }

    pub fn flag(self, key: &str) -> Result<bool, Problem> {
        let parse = |value: &str| value.to_ascii_lowercase().parse().ok();
        Ok(self
            .parse(key, "\"true\" or \"false\"", parse)?
            .unwrap_or_default())
    }

    pub fn number(self, key: &str, range: RangeInclusive<u16>) -> Result<Option<u16>, Problem> {
        let accepted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(key, &accepted, |value| {
            value.parse().ok().filter(|n| range.contains(n))
        })
    }

    pub fn name(self, key: &str) -> Result<Option<String>, Problem> {
        let accepted = "a name of up to 80 letters, digits, '_', '.' and '-'";
        self.parse(key, accepted, |value| {
            names::is_valid(value).then(|| value.to_owned())
        })
    }

    pub fn check_supported(self) -> Result<(), Problem> {
        let keys = self
            .0
            .annotations
            .keys()
            .filter_map(|key| key.strip_prefix(STOCK));
        let is_unsupported = |key: &str| {
            UNSUPPORTED.contains(&key)
                || (key.starts_with("port_")
                    && UNSUPPORTED_PER_PORT.iter().any(|end| key.ends_with(end)))
        };
        let is_set = |key: &str| {
            self.text(key)
                .is_some_and(|value| !value.eq_ignore_ascii_case("false"))
        };
        match keys
            .into_iter()
            .find(|key| is_unsupported(key) && is_set(key))
        {
            Some(key) => Err(Code::InvalidService.because(
                format!("masterlb does not support {}.", annotation(key)),
                "Remove the annotation.",
            )),
            None => Ok(()),
        }
    }
}

pub fn annotation(key: &str) -> String {
    format!("the annotation {STOCK}{key}")
}

pub fn invalid(what: &str, value: &str, accepted: &str) -> Problem {
    let shown = &value[..value.floor_char_boundary(100)];
    Code::InvalidService.because(
        format!("{shown:?} is not accepted in {what}."),
        format!("Use {accepted}."),
    )
}
