//! The public IP of each outbound rule: made before the rule, and deleted after it.

use crate::model::arm::{PublicIp, Sku, set_tag};
use crate::model::names::{CLUSTER_UID_TAG, is_free_tag, outbound_ip_suffix};
use crate::model::{AzureWrite, Family, ResourceId};
use crate::network::Topology;
use crate::plan::diff::Diff;
use crate::plan::draft::Draft;
use crate::plan::step::{Cause, Need, Step};

impl Diff<'_> {
    pub(super) fn outbound_public_ips(&mut self) {
        let (topology, desired) = (self.topology, self.desired);
        for (lb, outbound) in &desired.outbound.rules {
            let location = desired.pool_plans.get(lb).and_then(|it| it.location);
            self.steps
                .extend(match topology.azure.public_ip(&outbound.public_ip) {
                    None => location.map(|it| create(topology, &outbound.public_ip, it)),
                    Some(public_ip) => public_ip.resource.has_failed().then(|| resend(public_ip)),
                });
        }
        let is_unwanted = |id: &ResourceId| {
            topology.ownership.is_outbound_ip(id)
                && !topology.settings.api_only
                && desired
                    .outbound
                    .rules
                    .values()
                    .all(|it| it.public_ip != *id)
        };
        let unwanted = (topology.azure.public_ips.values()).filter(|it| is_unwanted(it.id()));
        self.steps
            .extend(unwanted.filter_map(|it| delete(topology, it)));
    }
}

fn create(topology: &Topology<'_>, id: &ResourceId, location: &str) -> Step<'static> {
    let mut body = PublicIp::new_body(location, Sku::Standard, Family::V4, None, None);
    if let Some(zones) = topology.zones(Sku::Standard) {
        body["zones"] = zones.as_slice().into();
    }
    for (name, value) in
        (topology.settings.stock.tags.iter()).filter(|(name, value)| is_free_tag(name, value))
    {
        set_tag(&mut body, name, Some(value));
    }
    set_tag(
        &mut body,
        CLUSTER_UID_TAG,
        Some(&topology.snapshot.cluster.uid),
    );
    let (id, detail) = (
        id.clone(),
        "+ a static Standard address (the nodes' egress)",
    );
    Step::whole(
        Cause::Upkeep,
        AzureWrite::Create { id, body },
        vec![detail.to_owned()],
    )
}

fn resend(public_ip: &PublicIp) -> Step<'static> {
    let (write, details) = Draft::resend(&public_ip.resource);
    Step::whole(Cause::Upkeep, write, details)
}

fn delete(topology: &Topology<'_>, public_ip: &PublicIp) -> Option<Step<'static>> {
    let id = public_ip.id();
    let mut frontends = (topology.azure.all_load_balancers()).flat_map(|lb| &lb.frontends);
    if public_ip.attached_to.is_some() || frontends.any(|it| it.public_ip.as_ref() == Some(id)) {
        return None;
    }
    let hosts = (topology.azure.load_balancers.keys())
        .filter(|lb| id.name().ends_with(&outbound_ip_suffix(lb.as_str())));
    let before = public_ip.resource.clone();
    let detail = "- the nodes' outbound address, which no node needs".to_owned();
    let step = Step::whole(Cause::Upkeep, AzureWrite::Delete { before }, vec![detail]);
    Some(step.needing(hosts.cloned().map(Need::AtRest)))
}
