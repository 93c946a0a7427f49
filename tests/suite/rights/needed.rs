//! Each action of the controller's role is needed: some story goes through with the role, on the
//! cluster's resource group alone, and is refused without that one action.

use std::collections::BTreeSet;

use masterlb::mock::{Effect, Fault, Layout, Options, Role};
use serde_json::{Value, json};

use crate::machines::masters_set;
use crate::mock_arm::fixture::{child, merged, primary, push, resource, security_rule};
use crate::serving::kit::{allow_private_links, annotated};
use crate::support::roles;
use crate::support::world::{World, internal, service};

/// A Service is audited, served and deleted.
struct Story {
    layout: fn() -> Layout,
    /// What others have done in Azure, and the Service.
    prepare: fn(&World) -> Value,
    /// After `Microsoft.`.
    needs: &'static [&'static str],
}

const STORIES: &[&Story] = &[
    &READS,
    &WRITES,
    &OWN_LOAD_BALANCER,
    &ROUTE_TABLE,
    &OTHERS_REFERENCES,
    &SCALE_SET,
    &IP_POOL,
    &PRIVATE_LINK,
];

const READS: Story = Story {
    layout: Layout::default,
    prepare: web,
    needs: &[
        "Authorization/permissions/read",
        "Compute/virtualMachines/read",
        "Network/loadBalancers/read",
        "Network/networkInterfaces/read",
        "Network/networkSecurityGroups/read",
        "Network/publicIPAddresses/read",
        "Network/virtualNetworks/read",
    ],
};

const WRITES: Story = Story {
    layout: || named("nic-security-groups"),
    prepare: web,
    needs: &[
        "Network/loadBalancers/backendAddressPools/join/action",
        "Network/loadBalancers/inboundNatRules/join/action",
        "Network/loadBalancers/write",
        "Network/locations/operations/read",
        "Network/networkInterfaces/write",
        "Network/networkSecurityGroups/join/action",
        "Network/networkSecurityGroups/write",
        "Network/publicIPAddresses/delete",
        "Network/publicIPAddresses/join/action",
        "Network/publicIPAddresses/write",
        "Network/virtualNetworks/subnets/join/action",
    ],
};

const OWN_LOAD_BALANCER: Story = Story {
    layout: || named("kubeadm-single"),
    prepare: web,
    needs: &["Network/loadBalancers/delete"],
};

const ROUTE_TABLE: Story = Story {
    layout: || named("no-lb"),
    prepare: |world| {
        crate::promises::egress::route_by_default_to(world, "Internet");
        web(world)
    },
    needs: &["Network/routeTables/read"],
};

const OTHERS_REFERENCES: Story = Story {
    layout: Layout::default,
    prepare: with_others_references,
    needs: &[
        "Network/applicationGateways/backendAddressPools/join/action",
        "Network/applicationSecurityGroups/joinIpConfiguration/action",
        "Network/applicationSecurityGroups/joinNetworkSecurityRule/action",
        "Network/publicIPPrefixes/join/action",
    ],
};

const SCALE_SET: Story = Story {
    layout: || named("aks-engine-scale-set"),
    prepare: with_a_health_probe,
    needs: &[
        "Compute/locations/operations/read",
        "Compute/virtualMachineScaleSets/networkInterfaces/read",
        "Compute/virtualMachineScaleSets/read",
        "Compute/virtualMachineScaleSets/virtualMachines/read",
        "Compute/virtualMachineScaleSets/virtualMachines/write",
        "Compute/virtualMachineScaleSets/write",
        "Network/loadBalancers/inboundNatPools/join/action",
        "Network/loadBalancers/probes/join/action",
    ],
};

const IP_POOL: Story = Story {
    layout: || Layout::default().with_ip_pools(true),
    prepare: |world| {
        let overtaken = Effect::error(412, "PreconditionFailed", "The etag has moved.");
        (world.mock).inject(Fault::on("PUT", "/backendAddressPools/", overtaken));
        web(world)
    },
    needs: &[
        "Network/loadBalancers/backendAddressPools/read",
        "Network/loadBalancers/backendAddressPools/write",
        "Network/virtualNetworks/joinLoadBalancer/action",
    ],
};

const PRIVATE_LINK: Story = Story {
    layout: Layout::default,
    prepare: |world| {
        allow_private_links(world, &world.layout.subnet_id());
        annotated(internal(web(world)), "azure-pls-create", "true")
    },
    needs: &[
        "Network/loadBalancers/loadBalancingRules/read",
        "Network/privateLinkServices/delete",
        "Network/privateLinkServices/privateEndpointConnections/delete",
        "Network/privateLinkServices/read",
        "Network/privateLinkServices/write",
    ],
};

fn named(layout: &str) -> Layout {
    Layout::named(layout).unwrap()
}

fn web(_: &World) -> Value {
    service("web", &[80])
}

/// References that masterlb has no use for, and sends back with each write.
fn with_others_references(world: &World) -> Value {
    let World { layout, mock, .. } = world;
    let masters = json!([{"id": layout.id("applicationSecurityGroups", "masters")}]);
    let gateway_pool = layout.id("applicationGateways", "gateway") + "/backendAddressPools/all";
    mock.edit(&layout.masters()[0].nic_id, |nic| {
        primary(nic)["applicationSecurityGroups"] = masters.clone();
        primary(nic)["applicationGatewayBackendAddressPools"] = json!([{"id": gateway_pool}]);
    })
    .unwrap();

    let to_masters = json!({"priority": 2000, "destinationPortRange": "9100", "destinationAddressPrefix": null, "destinationApplicationSecurityGroups": masters});
    let rule = layout.security_group_id() + "/securityRules/monitoring";
    (mock.put(
        &rule,
        json!({"properties": merged(security_rule(), to_masters)}),
    ))
    .unwrap();

    let prefix = layout.id("publicIPPrefixes", "egress");
    (mock.put(&prefix, resource("Standard", json!({"prefixLength": 31})))).unwrap();
    mock.edit(&layout.api_load_balancer_id().unwrap(), |lb| {
        let frontend = child("egress", json!({"publicIPPrefix": {"id": prefix}}));
        push(&mut lb["properties"]["frontendIPConfigurations"], frontend);
    })
    .unwrap();
    web(world)
}

fn with_a_health_probe(world: &World) -> Value {
    let lb = world.layout.api_load_balancer_id().unwrap();
    let probe = world.mock.state().get(&lb).unwrap()["properties"]["probes"][0]["id"].take();
    let watch = |set: &mut Value| {
        set["properties"]["virtualMachineProfile"]["networkProfile"]["healthProbe"] =
            json!({"id": probe});
    };
    world.mock.edit(&masters_set(world), watch).unwrap();
    web(world)
}

fn connect_customers(world: &World) {
    for link in world.mock.state().list("privateLinkServices") {
        let link = link["id"].as_str().unwrap();
        let connection = format!("{link}/privateEndpointConnections/customer");
        world.mock.put(&connection, json!({})).unwrap();
    }
}

impl Story {
    fn actions(&self) -> impl Iterator<Item = String> {
        (self.needs.iter()).map(|action| format!("Microsoft.{action}"))
    }

    /// Goes on until Azure refuses something, and returns that call.
    async fn first_refusal(&self, role: Role) -> Option<String> {
        let world = World::new((self.layout)(), Options::default()).await;
        let group = roles::group(Layout::RESOURCE_GROUP);
        world.mock.set_roles([role.on(&group)]);
        world.apply((self.prepare)(&world));
        let refusal = || {
            let mut calls = world.mock.calls().into_iter();
            (calls.find(|call| call.status == 403)).map(|call| call.to_string())
        };
        world.audit().await;
        if refusal().is_none() {
            world.reconcile().await;
        }
        if refusal().is_none() {
            world.assert_served("web");
            connect_customers(&world);
            world.delete("web");
            world.reconcile().await;
        }
        assert!(refusal().is_some() || world.service("web").is_none());
        refusal()
    }
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn each_story_is_refused_without_any_one_of_its_actions() {
    for story in STORIES {
        assert_eq!(story.first_refusal(roles::controller()).await, None);
        for action in story.actions() {
            let refusal = story.first_refusal(roles::controller().except(&action));
            assert!(refusal.await.is_some(), "nothing needs {action}");
        }
    }
}

#[test]
fn every_action_has_a_story_and_a_row_in_the_manual() {
    let granted = BTreeSet::from_iter(roles::controller().actions);
    let needed = STORIES.iter().flat_map(|story| story.actions());
    assert_eq!(BTreeSet::from_iter(needed), granted);

    let rows = include_str!("../../../docs/reference/permissions.md").lines();
    let explained = rows.filter_map(|row| row.strip_prefix("| `Microsoft.")?.split('`').next());
    let explained = explained.map(|action| format!("Microsoft.{action}"));
    assert_eq!(BTreeSet::from_iter(explained), granted);
}
