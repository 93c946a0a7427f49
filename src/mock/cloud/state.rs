//! The store: resources by ID, and the references between them. Copies share what they can.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::id::{key, resource_of};
use super::schema::{Kind, Shape};
use crate::mock::json::ArmJson;

/// Every resource at one moment. Cheap to clone.
#[derive(Clone, Default)]
pub struct State {
    pub(super) groups: BTreeSet<String>,
    resources: Arc<BTreeMap<String, Stored>>,
    /// Links by the key of their target, gathered when first needed.
    referrers: Arc<OnceLock<HashMap<String, Vec<Arc<Link>>>>>,
    /// The source of etags.
    pub(super) versions: u64,
    /// Only ever grows, so that no public address is handed out twice.
    pub(super) addresses_issued: u32,
    pub(super) upper_case: bool,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub resource: Arc<Resource>,
    pub version: u64,
    pub provisioning: Provisioning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provisioning {
    Updating,
    Deleting,
    Succeeded,
    Failed,
}

#[derive(Clone)]
pub(super) struct Resource {
    pub shape: &'static Shape,
    pub body: Value,
    /// The ID of the resource and of each descendant, by key.
    pub parts: HashMap<String, String>,
    pub links: Vec<Arc<Link>>,
}

/// A reference from one resource or child to another.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Link {
    pub from: String,
    /// A key.
    pub to: String,
    /// The property in which the target lists `from`, or empty.
    pub back: &'static str,
}

impl Link {
    pub fn is_external(&self) -> bool {
        !resource_of(&self.from).eq_ignore_ascii_case(resource_of(&self.to))
    }
}

impl Resource {
    pub fn id(&self) -> &str {
        self.body.id()
    }

    pub fn children(&self, collection: &str) -> &[Value] {
        self.body.property(collection).items()
    }

    pub fn child(&self, collection: &str, id: &str) -> Option<&Value> {
        self.children(collection)
            .iter()
            .find(|child| child.id().eq_ignore_ascii_case(id))
    }

    pub fn is_basic(&self) -> bool {
        self.body["sku"]["name"] == "Basic"
    }
}

impl State {
    /// Whether one is a copy of the other, with no resource written since.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.resources, &other.resources) && self.upper_case == other.upper_case
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&String, &Stored)> {
        self.resources.iter()
    }

    pub(super) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        self.resources
            .values()
            .map(|stored| &*stored.resource)
            .filter(move |resource| resource.shape.kind == kind)
    }

    /// The top-level resource that `id` names or lies within.
    pub(super) fn stored(&self, id: &str) -> Option<&Stored> {
        self.resources.get(&key(resource_of(id)))
    }

    pub(super) fn resource(&self, id: &str) -> Option<&Resource> {
        self.stored(id).map(|stored| &*stored.resource)
    }

    /// A child of any resource, such as a subnet.
    pub(super) fn child(&self, collection: &str, id: &str) -> Option<&Value> {
        self.resource(id)?.child(collection, id)
    }

    pub(super) fn links_to(&self, id: &str) -> &[Arc<Link>] {
        let referrers = self.referrers.get_or_init(|| {
            let mut referrers = HashMap::<_, Vec<_>>::new();
            for link in self
                .resources
                .values()
                .flat_map(|stored| &stored.resource.links)
            {
                referrers
                    .entry(link.to.clone())
                    .or_default()
                    .push(link.clone());
            }
            referrers
        });
        referrers.get(&key(id)).map_or(&[], Vec::as_slice)
    }

    /// The IDs that `id` lists in its back-reference property `back`.
    pub(super) fn referrers(
        &self,
        id: &str,
        back: &'static str,
    ) -> impl Iterator<Item = &str> + use<'_> {
        self.links_to(id)
            .iter()
            .filter(move |link| link.back == back)
            .map(|link| link.from.as_str())
    }

    pub(super) fn insert(&mut self, resource: Resource, provisioning: Provisioning) {
        self.versions += 1;
        self.referrers = Arc::default();
        let stored = Stored {
            resource: Arc::new(resource),
            version: self.versions,
            provisioning,
        };
        Arc::make_mut(&mut self.resources).insert(key(stored.resource.id()), stored);
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.referrers = Arc::default();
        Arc::make_mut(&mut self.resources).remove(key);
    }

    /// Gives a resource a new etag, and returns it for changes that leave its links alone.
    pub(super) fn touch(&mut self, key: &str) -> Option<&mut Stored> {
        self.versions += 1;
        let stored = Arc::make_mut(&mut self.resources).get_mut(key)?;
        stored.version = self.versions;
        Some(stored)
    }

    pub(super) fn set_provisioning(&mut self, key: &str, provisioning: Provisioning) {
        if let Some(stored) = self.touch(key) {
            stored.provisioning = provisioning;
        }
    }
}
