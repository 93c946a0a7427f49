//! Reads the lists that `network::scope` asks for, side by side, until it asks for no more.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use serde_json::Value;

use crate::azure::{Arm, ArmError};
use crate::model::arm::{Resource, scale_set};
use crate::model::{AzureState, Failure, Listing, ResourceKind, Snapshot};
use crate::network::Home;
use crate::network::scope::waive_optional_reads;

/// `None` if the group does not exist.
pub type Answer = Result<Option<Vec<Resource>>, Failure>;

/// ARM, or a record of what it once said.
pub trait Lists: Sync {
    fn answer(&self, listing: &Listing) -> impl Future<Output = Answer> + Send;
}

impl Lists for Arm {
    async fn answer(&self, listing: &Listing) -> Answer {
        Ok(read_listing(self, listing).await?)
    }
}

/// A list that fails is recorded as unread. Whether that stops the round is the planner's matter.
pub async fn read_azure(lists: &impl Lists, snapshot: &mut Snapshot) {
    let Ok(home) = Home::find(&snapshot.settings, &snapshot.cluster) else {
        return;
    };
    loop {
        let listings = home.still_to_read(snapshot);
        if listings.is_empty() {
            home.refuse_excess(snapshot);
            return waive_optional_reads(snapshot);
        }
        read_listings(lists, listings, &mut snapshot.azure).await;
    }
}

/// For an audit: also the addresses of others' frontends, such as the API's, in groups that no plan
/// needs. Nothing else is taken from those, and a list that fails leaves an address unknown.
pub async fn read_azure_for_audit(lists: &impl Lists, snapshot: &mut Snapshot) {
    read_azure(lists, snapshot).await;
    let azure = &mut snapshot.azure;
    let frontends = azure.all_load_balancers().flat_map(|lb| &lb.frontends);
    let wanted: BTreeSet<_> = frontends.filter_map(|it| it.public_ip.clone()).collect();
    let mut listings: BTreeSet<Listing> = wanted.iter().filter_map(Listing::of).collect();
    listings.retain(|listing| !azure.has_tried(listing));
    let answers = join_all(listings.iter().map(|listing| lists.answer(listing))).await;
    let listed = answers.into_iter().flatten().flatten().flatten();
    (listed.filter(|resource| wanted.contains(&resource.id)))
        .for_each(|resource| azure.insert(resource));
}

pub async fn read_listings(
    lists: &impl Lists,
    listings: BTreeSet<Listing>,
    azure: &mut AzureState,
) {
    let read = async |listing: Listing| (lists.answer(&listing).await, listing);
    for (outcome, listing) in join_all(listings.into_iter().map(read)).await {
        match outcome {
            Ok(resources) => {
                azure
                    .missing_groups
                    .extend(resources.is_none().then(|| listing.group.clone()));
                resources
                    .into_iter()
                    .flatten()
                    .for_each(|resource| azure.insert(resource));
                azure.listed.insert(listing);
            }
            Err(failure) => _ = azure.unread.insert(listing, failure),
        }
    }
}

async fn read_listing(arm: &Arm, listing: &Listing) -> Result<Option<Vec<Resource>>, ArmError> {
    let Some(listed) = arm.list(&listing.group, listing.kind).await? else {
        return Ok(None);
    };
    let resources = listed.into_iter().filter_map(identify);
    if listing.kind != ResourceKind::ScaleSet {
        return Ok(Some(resources.collect()));
    }
    let sets = try_join_all(resources.map(|set| with_instances(arm, set))).await?;
    Ok(Some(sets.concat()))
}

async fn with_instances(arm: &Arm, set: Resource) -> Result<Vec<Resource>, ArmError> {
    let mut kept = vec![scale_set::keep_set(&set)];
    if scale_set::is_flexible(&set) {
        return Ok(kept);
    }
    let [instances, nics] = arm.list_instances(&set.id).await?;
    let mut by_instance = BTreeMap::<_, Vec<_>>::new();
    for nic in nics.into_iter().filter_map(identify) {
        by_instance.entry(nic.id.top_level()).or_default().push(nic);
    }
    for instance in instances.into_iter().filter_map(identify) {
        let nics = by_instance.remove(&instance.id).unwrap_or_default();
        kept.push(scale_set::keep_instance(&instance, &nics));
    }
    Ok(kept)
}

/// Skips a resource whose ID is not safe in a URL. Nothing that masterlb follows can refer to it.
pub fn identify(json: Value) -> Option<Resource> {
    Some(Resource::new(json["id"].as_str()?.parse().ok()?, json))
}
