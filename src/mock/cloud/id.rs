//! Resource IDs and request paths, which match without regard to case.

use super::schema::{INSTANCE, Kind, NETWORK_INTERFACE, RESOURCES, Shape};
use crate::mock::SUBSCRIPTION_ID;
use crate::mock::error::{ArmError, Result, require};

/// A second subscription, for layouts whose network is apart from their VMs.
pub const NETWORK_SUBSCRIPTION_ID: &str = "5ab5c819-0000-4000-8000-000000000002";

/// The form in which IDs are compared.
pub fn key(id: &str) -> String {
    id.to_ascii_lowercase()
}

pub fn group_id(name: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/{name}")
}

/// The stored resource that an ID names or lies within: a top-level one, or else a scale set's
/// instance or that instance's NIC.
pub fn resource_of(id: &str) -> &str {
    let top = first_segments(id, 8);
    match is_scale_set(top) {
        true => first_segments(id, 12),
        false => top,
    }
}

/// The scale set that an ID names or lies within.
pub fn scale_set_of(id: &str) -> Option<&str> {
    Some(first_segments(id, 8)).filter(|top| is_scale_set(top))
}

fn is_scale_set(id: &str) -> bool {
    is(collection_of(id), "virtualMachineScaleSets")
}

pub fn is_within_scale_set(id: &str) -> bool {
    scale_set_of(id).is_some_and(|set| set.len() < id.len())
}

pub fn group_of(id: &str) -> &str {
    first_segments(id, 4)
}

fn first_segments(id: &str, count: usize) -> &str {
    let mut slashes = id.bytes().enumerate().filter(|(_, byte)| *byte == b'/');
    slashes.nth(count).map_or(id, |(end, _)| &id[..end])
}

pub fn name_of(id: &str) -> &str {
    id.rsplit(['/']).next().unwrap_or_default()
}

pub fn collection_of(id: &str) -> &str {
    id.rsplit(['/']).nth(1).unwrap_or_default()
}

/// A resource, or one child of it.
pub struct Target {
    pub group: String,
    /// The ID of the top-level resource.
    pub resource: String,
    pub shape: &'static Shape,
    pub child: Option<(&'static Shape, String)>,
}

impl Target {
    pub fn parse(id: &str) -> Result<Self> {
        match Route::parse(id)? {
            Route::Resource(target) => Ok(target),
            _ => Err(unknown_path(id)),
        }
    }

    pub fn id(&self) -> String {
        match &self.child {
            Some((shape, name)) => format!("{}/{}/{name}", self.resource, shape.collection),
            None => self.resource.clone(),
        }
    }

    /// Whether a client may write here. Most children change only with their parent.
    pub fn is_writable(&self) -> bool {
        match &self.child {
            Some((shape, _)) => shape.kind == Kind::WritableChild,
            None => {
                self.shape.is_of_scale_set()
                    || !(self.shape.is_compute() || is_within_scale_set(&self.resource))
            }
        }
    }
}

pub enum Route {
    Operation(String),
    OperationResult(String),
    Group(String),
    /// Of one resource group, scale set or instance, or of the subscription.
    List(Option<String>, &'static Shape),
    Children(Target, &'static Shape),
    Resource(Target),
}

impl Route {
    pub fn parse(path: &str) -> Result<Self> {
        let segments: Vec<&str> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        match segments.as_slice() {
            [word, subscription, rest @ ..] if is(word, "subscriptions") => {
                let mut known = [SUBSCRIPTION_ID, NETWORK_SUBSCRIPTION_ID].into_iter();
                let Some(subscription) = known.find(|id| is(subscription, id)) else {
                    let message = format!("The subscription '{subscription}' could not be found.");
                    return Err(ArmError::new(404, "SubscriptionNotFound", message));
                };
                check_instance_number(path)?;
                Self::in_subscription(subscription, rest)
            }
            _ => None,
        }
        .ok_or_else(|| unknown_path(path))
    }

    fn in_subscription(subscription: &str, segments: &[&str]) -> Option<Self> {
        match segments {
            [word, group, rest @ ..] if is(word, "resourceGroups") => Self::in_group(
                format!("/subscriptions/{subscription}/resourceGroups/{group}"),
                rest,
            ),
            ["providers", _, "locations", _, "operations", id] => {
                Some(Self::Operation((*id).to_owned()))
            }
            ["providers", _, "locations", _, "operationResults", id] => {
                Some(Self::OperationResult((*id).to_owned()))
            }
            [word, provider, collection] => Some(Self::List(
                None,
                resource_shape(word, provider, collection)?,
            )),
            _ => None,
        }
    }

    fn in_group(group: String, segments: &[&str]) -> Option<Self> {
        let [word, provider, collection, rest @ ..] = segments else {
            return segments.is_empty().then_some(Self::Group(group));
        };
        let shape = resource_shape(word, provider, collection)?;
        let [name, rest @ ..] = rest else {
            return Some(Self::List(Some(group), shape));
        };
        let resource = format!(
            "{group}/providers/{}/{}/{name}",
            shape.provider(),
            shape.collection
        );
        let target = Target {
            group,
            resource,
            shape,
            child: None,
        };
        Self::in_resource(target, rest)
    }

    fn in_resource(target: Target, rest: &[&str]) -> Option<Self> {
        let shape = target.shape;
        let nested: &[&'static Shape] = match shape.kind {
            Kind::ScaleSet => &[&INSTANCE, &NETWORK_INTERFACE],
            Kind::Instance => &[&NETWORK_INTERFACE],
            _ => &[],
        };
        if let [collection, rest @ ..] = rest
            && let Some(&shape) = nested.iter().find(|shape| is(collection, shape.collection))
        {
            let [name, rest @ ..] = rest else {
                return Some(Self::List(Some(target.resource), shape));
            };
            let resource = format!("{}/{}/{name}", target.resource, shape.collection);
            return Self::in_resource(
                Target {
                    resource,
                    shape,
                    ..target
                },
                rest,
            );
        }
        let child_shape = |collection| {
            shape
                .children
                .iter()
                .find(|child| is(collection, child.collection))
        };
        match rest {
            [] => Some(Self::Resource(target)),
            [collection] => Some(Self::Children(target, child_shape(collection)?)),
            [collection, name] => {
                let child = Some((child_shape(collection)?, (*name).to_owned()));
                Some(Self::Resource(Target { child, ..target }))
            }
            _ => None,
        }
    }
}

fn check_instance_number(path: &str) -> Result {
    let number = path
        .split('/')
        .nth(10)
        .filter(|_| is_within_scale_set(path));
    require!(
        number.is_none_or(|number| number.parse::<u32>().is_ok()),
        "InvalidParameter",
        "The ID of a scale set's instance must be a number."
    );
    Ok(())
}

fn resource_shape(word: &str, provider: &str, collection: &str) -> Option<&'static Shape> {
    let named = |shape: &&Shape| is(provider, shape.provider()) && is(collection, shape.collection);
    RESOURCES
        .iter()
        .find(named)
        .filter(|_| is(word, "providers"))
}

fn is(segment: &str, word: &str) -> bool {
    segment.eq_ignore_ascii_case(word)
}

/// Not a 404, which a client would take for proof that a resource is gone.
fn unknown_path(path: &str) -> ArmError {
    ArmError::new(
        400,
        "MockUnknownPath",
        format!("The mock serves nothing at {path}."),
    )
}
