//! The planner and its guard, called directly on snapshots of the mock.

mod cases;
mod guard;
mod properties;

use masterlb::cluster::Cluster;
use masterlb::model::arm::Resource;
use masterlb::model::{AzureState, Home, Snapshot};

use crate::support::world::World;

/// What a pass would read, taken straight from the mock's state.
async fn snapshot(world: &World) -> Snapshot {
    let (settings, state) = (world.settings.clone(), world.mock.state());
    let cluster = world.cluster.read_live().await.unwrap();
    let home = Home::find(&settings, &cluster).unwrap();
    let mut azure = AzureState::default();
    while let Some(listing) = home.still_to_read(&settings, &cluster, &azure).pop_first() {
        for json in state.list(listing.kind.path().rsplit('/').next().unwrap()) {
            azure.insert(Resource::new(
                json["id"].as_str().unwrap().parse().unwrap(),
                json,
            ));
        }
        azure.listed.insert(listing);
    }
    Snapshot {
        settings,
        cluster,
        azure,
        cluster_is_confirmed: true,
        ..Snapshot::default()
    }
}

/// Every resource that masterlb could write.
fn resources(azure: &AzureState) -> impl Iterator<Item = &Resource> {
    (azure.load_balancers.keys())
        .chain(azure.public_ips.keys())
        .chain(azure.security_groups.keys())
        .chain(azure.nics.keys())
        .filter_map(|id| azure.resource(id))
}
