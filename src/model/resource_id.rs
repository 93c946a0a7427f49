//! ARM resource IDs. Azure spells one ID in several cases, so these compare without case.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use super::names::{ServiceId, fnv1a};

/// The kinds of top-level resource that masterlb reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceKind {
    PublicIp,
    SecurityGroup,
    LoadBalancer,
    Nic,
    VirtualNetwork,
    Vm,
    ScaleSet,
    /// A VM of a uniform scale set. It counts as a resource of its own, with its NICs as children.
    Instance,
    PrivateLink,
    RouteTable,
}

impl ResourceKind {
    pub const ALL: [Self; 10] = [
        Self::PublicIp,
        Self::SecurityGroup,
        Self::LoadBalancer,
        Self::Nic,
        Self::VirtualNetwork,
        Self::Vm,
        Self::ScaleSet,
        Self::Instance,
        Self::PrivateLink,
        Self::RouteTable,
    ];

    /// The provider and type, as they stand in an ID.
    pub fn path(self) -> &'static str {
        match self {
            Self::PublicIp => "Microsoft.Network/publicIPAddresses",
            Self::SecurityGroup => "Microsoft.Network/networkSecurityGroups",
            Self::LoadBalancer => "Microsoft.Network/loadBalancers",
            Self::Nic => "Microsoft.Network/networkInterfaces",
            Self::VirtualNetwork => "Microsoft.Network/virtualNetworks",
            Self::RouteTable => "Microsoft.Network/routeTables",
            Self::Vm => "Microsoft.Compute/virtualMachines",
            Self::PrivateLink => "Microsoft.Network/privateLinkServices",
            Self::ScaleSet => "Microsoft.Compute/virtualMachineScaleSets",
            Self::Instance => "Microsoft.Compute/virtualMachineScaleSets/virtualMachines",
        }
    }

    fn at(segments: &[&str]) -> Option<Self> {
        let length = segments.iter().map(|it| it.len() + 1).sum::<usize>() - 1;
        let is_at = |kind: &Self| {
            let mut pairs = kind.path().split(['/']).zip(segments);
            kind.path().len() == length && pairs.all(|(own, it)| own.eq_ignore_ascii_case(it))
        };
        Self::ALL.into_iter().find(is_at)
    }

    /// What people call it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::PublicIp => "public IP",
            Self::SecurityGroup => "security group",
            Self::LoadBalancer => "load balancer",
            Self::Nic => "network interface",
            Self::VirtualNetwork => "virtual network",
            Self::Vm => "virtual machine",
            Self::RouteTable => "route table",
            Self::PrivateLink => "private link service",
            Self::ScaleSet => "scale set",
            Self::Instance => "scale set instance",
        }
    }
}

/// Text that keeps its spelling but compares without case.
#[derive(Clone)]
struct Caseless {
    spelt: Arc<str>,
    folded: Arc<str>,
}

impl Caseless {
    fn new(text: &str) -> Self {
        Self {
            spelt: text.into(),
            folded: text.to_lowercase().into(),
        }
    }

    fn segment(&self, index: usize) -> &str {
        self.spelt.split('/').nth(index).unwrap_or_default()
    }

    fn first_segments(&self, count: usize) -> &str {
        let end = self.spelt.match_indices('/').nth(count);
        end.map_or(&self.spelt, |(end, _)| &self.spelt[..end])
    }
}

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for Caseless {}

impl PartialOrd for Caseless {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Caseless {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl Hash for Caseless {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded.hash(state);
    }
}

impl fmt::Debug for Caseless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelt.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidId {
    #[error(
        "{0:?} is not a resource ID of the form \
         /subscriptions/ID/resourceGroups/GROUP/providers/PROVIDER/TYPE/NAME"
    )]
    Shape(String),
    #[error("{0:?} is not a name that Azure allows: use letters, digits, '_', '-' and '.'")]
    Name(String),
}

/// Refuses whatever could make a URL built from the segment name another resource.
fn check_segment(segment: &str) -> Result<(), InvalidId> {
    let allowed = |c: char| matches!(c, '_' | '-' | '.' | '(' | ')') || c.is_alphanumeric();
    // Nearly every name is of these, and bytes are much quicker to check than characters.
    let is_plain = |it: u8| it.is_ascii_alphanumeric() | (it == b'-') | (it == b'.');
    let is_allowed =
        segment.bytes().fold(true, |all, it| all & is_plain(it)) || segment.chars().all(allowed);
    if segment.len() <= 260 && is_allowed && segment.bytes().any(|it| it != b'.') {
        Ok(())
    } else {
        Err(InvalidId::Name(segment.to_owned()))
    }
}

/// `/subscriptions/ID/resourceGroups/NAME`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceGroup(Caseless);

impl ResourceGroup {
    pub fn new(subscription: &str, name: &str) -> Result<Self, InvalidId> {
        check_segment(subscription)?;
        check_segment(name)?;
        let path = format!("/subscriptions/{subscription}/resourceGroups/{name}");
        Ok(Self(Caseless::new(&path)))
    }

    pub fn subscription(&self) -> &str {
        self.0.segment(2)
    }

    pub fn name(&self) -> &str {
        self.0.segment(4)
    }

    pub fn as_str(&self) -> &str {
        &self.0.spelt
    }

    /// Another group of the same subscription.
    pub fn sibling(&self, name: &str) -> Result<Self, InvalidId> {
        Self::new(self.subscription(), name)
    }

    pub fn resource(&self, kind: ResourceKind, name: &str) -> Result<ResourceId, InvalidId> {
        check_segment(name)?;
        let path = format!("{}/providers/{}/{name}", self.as_str(), kind.path());
        Ok(ResourceId::new(&path, None))
    }
}

/// The ID of a resource, or of a child such as a pool or an IP configuration.
///
/// A plan compares IDs and asks for their parts in its inner loops, so both are prepared once.
#[derive(Clone)]
pub struct ResourceId {
    /// Of the name. IDs differ mostly there, at their far end.
    digest: u32,
    parts: Arc<Parts>,
}

struct Parts {
    text: Caseless,
    name_at: usize,
    kind: Option<ResourceKind>,
    is_pool: bool,
    service_id: Option<ServiceId>,
    /// `None` if it is one itself.
    top_level: Option<ResourceId>,
}

impl ResourceId {
    /// `relative` may share its top-level resource.
    fn new(text: &str, relative: Option<&Self>) -> Self {
        Self::of_segments(text, &segments_of(text), relative)
    }

    fn of_segments(text: &str, segments: &[&str], relative: Option<&Self>) -> Self {
        let segment = |index: usize| segments.get(index).copied().unwrap_or_default();
        let is_in_instance = segment(7).eq_ignore_ascii_case("virtualMachineScaleSets")
            && segment(9).eq_ignore_ascii_case("virtualMachines");
        let start_of = |index| {
            segments[..index]
                .iter()
                .map(|it| it.len() + 1)
                .sum::<usize>()
        };
        let top_count = if is_in_instance { 11 } else { 9 };
        let top_level = (segments.len() > top_count).then(|| {
            let top_level = &text[..start_of(top_count) - 1];
            let known = relative
                .map(Self::top_level)
                .filter(|it| it.as_str() == top_level);
            known.unwrap_or_else(|| Self::of_segments(top_level, &segments[..top_count], None))
        });
        let name_at = match is_in_instance && top_level.is_none() {
            true => start_of(8),
            false => text.len() - segment(segments.len() - 1).len(),
        };
        let kind = match &top_level {
            Some(top_level) => top_level.kind(),
            None if is_in_instance => ResourceKind::at(&[segment(6), segment(7), segment(9)]),
            None => ResourceKind::at(&[segment(6), segment(7)]),
        };
        let parts = Parts {
            text: Caseless::new(text),
            name_at,
            kind,
            is_pool: segment(9).eq_ignore_ascii_case("backendAddressPools")
                && segment(11).is_empty(),
            service_id: ServiceId::of_name(&text[name_at..]),
            top_level,
        };
        Self {
            digest: fnv1a(parts.text.folded.rsplit('/').next().unwrap_or_default()),
            parts: Arc::new(parts),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.parts.text.spelt
    }

    /// The last segment. An instance's is a bare number, so there it is `SET/virtualMachines/N`.
    pub fn name(&self) -> &str {
        &self.as_str()[self.parts.name_at..]
    }

    /// The Service that it is named after.
    pub fn service_id(&self) -> Option<ServiceId> {
        self.parts.service_id
    }

    /// The scale set that it is, or lies within.
    pub fn scale_set(&self) -> Option<Self> {
        matches!(
            self.kind(),
            Some(ResourceKind::ScaleSet | ResourceKind::Instance)
        )
        .then(|| Self::new(self.parts.text.first_segments(8), None))
    }

    pub fn is_pool(&self) -> bool {
        self.parts.is_pool
    }

    pub fn group(&self) -> ResourceGroup {
        ResourceGroup(Caseless::new(self.parts.text.first_segments(4)))
    }

    /// The top-level resource: a pool's load balancer, or the resource itself.
    pub fn top_level(&self) -> Self {
        self.parts.top_level.as_ref().unwrap_or(self).clone()
    }

    /// The kind of the top-level resource, if masterlb knows it.
    pub fn kind(&self) -> Option<ResourceKind> {
        self.parts.kind
    }

    /// What people call a pool, or else the top-level resource.
    pub fn noun(&self) -> &'static str {
        match self.is_pool() {
            true => "pool",
            false => self.kind().map_or("resource", ResourceKind::noun),
        }
    }

    /// The ID of an entry of one of this resource's arrays. It is for references within bodies:
    /// the name is not checked, so no request may be sent to it.
    pub fn child(&self, array: &str, name: &str) -> Self {
        Self::new(&[self.as_str(), array, name].join("/"), Some(self))
    }
}

fn segments_of(text: &str) -> Vec<&str> {
    let mut segments = Vec::with_capacity(16);
    // For segments this short, a search for one `char` is slower than one for any of several.
    segments.extend(text.split(['/']));
    segments
}

impl PartialEq for ResourceId {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.parts.text == other.parts.text
    }
}

impl Eq for ResourceId {}

impl PartialOrd for ResourceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ResourceId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts.text.cmp(&other.parts.text)
    }
}

impl Hash for ResourceId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts.text.hash(state);
    }
}

impl fmt::Debug for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResourceId").field(&self.parts.text).finish()
    }
}

impl FromStr for ResourceId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let segments = segments_of(text);
        let is = |index: usize, word: &str| segments[index].eq_ignore_ascii_case(word);
        let well_formed = segments.len() >= 9
            && segments.len() % 2 == 1
            && is(0, "")
            && is(1, "subscriptions")
            && is(3, "resourceGroups")
            && is(5, "providers");
        if !well_formed {
            return Err(InvalidId::Shape(text.to_owned()));
        }
        segments[1..].iter().try_for_each(|s| check_segment(s))?;
        Ok(Self::of_segments(text, &segments, None))
    }
}

impl serde::Serialize for ResourceId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> serde::Deserialize<'de> for ResourceId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POOL: &str = "/subscriptions/s/resourceGroups/rg01/providers/Microsoft.Network/\
                        loadBalancers/lb/backendAddressPools/pool";

    #[test]
    fn spellings_of_one_id_are_equal() {
        let lower: ResourceId = POOL.parse().unwrap();
        let upper: ResourceId = POOL.to_uppercase().parse().unwrap();
        assert_eq!(lower, upper);
        assert_eq!(upper.group(), ResourceGroup::new("s", "rg01").unwrap());
        assert_eq!(upper.kind(), Some(ResourceKind::LoadBalancer));
    }

    #[test]
    fn a_child_leads_to_its_parent_and_back() {
        let pool: ResourceId = POOL.parse().unwrap();
        assert_eq!(pool.top_level().name(), "lb");
        assert_eq!(pool.top_level().child("backendAddressPools", "pool"), pool);
    }

    #[test]
    fn an_instance_stands_between_its_scale_set_and_its_nics() {
        let set = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Compute/virtualMachineScaleSets/set";
        let member: ResourceId =
            format!("{set}/virtualMachines/3/networkInterfaces/n/ipConfigurations/c")
                .parse()
                .unwrap();
        let instance = member.top_level();
        assert_eq!(
            (member.name(), instance.name()),
            ("c", "set/virtualMachines/3")
        );
        assert_eq!(instance.kind(), Some(ResourceKind::Instance));
        let set: ResourceId = set.parse().unwrap();
        assert_eq!(set.kind(), Some(ResourceKind::ScaleSet));
        assert_eq!(member.scale_set(), Some(set));
    }

    #[test]
    fn a_name_cannot_reach_another_resource() {
        let group = ResourceGroup::new("s", "rg").unwrap();
        for name in [
            "", "..", "a/b", "a?x=1", "a#b", "a%2Fb", "a b", "a\n", "a\\b",
        ] {
            assert!(
                group.resource(ResourceKind::PublicIp, name).is_err(),
                "{name:?}"
            );
            assert!(group.sibling(name).is_err(), "{name:?}");
        }
        assert!(format!("{POOL}/../..").parse::<ResourceId>().is_err());
    }
}
