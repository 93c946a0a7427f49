//! Life with the API rule floating.

use masterlb::mock::{CallKind, Effect, Fault};
use masterlb::model::{Code, Release, Severity};

use super::*;
use crate::serving::kit::{assert_says, calls, cut_off, make_public_ip, reconcile_without_writes};
use crate::support::world::{MIXED_FLOATING_IP, finding};

#[tokio::test]
async fn a_cold_start_changes_nothing_if_the_agents_are_back_in_time() {
    for mixed in MIXED_FLOATING_IP {
        let mut site = Site::floating(mixed).await;
        let all = site.agents.clone();
        for name in &all {
            site.stop_agent(name).await;
        }
        site.world.mock.clear_calls();
        site.world.cluster.fail_reads(true);
        assert_status(&site.pass(FloatingIpMode::Float).await, 1);
        site.world.cluster.fail_reads(false);
        finding(
            &site.pass(FloatingIpMode::Float).await,
            Code::MasterNotReadyForFloatingIp,
            "demo-master-0",
        );

        site.agents = all;
        assert_status(&site.pass(FloatingIpMode::Float).await, 0);
        assert!(calls(&site.world, CallKind::Write).is_empty());
        assert!(
            site.world
                .cluster
                .agent_spec()
                .load_balancers
                .values()
                .all(|note| !note.contains("since"))
        );
    }
}

#[tokio::test]
async fn an_agent_that_stays_away_or_a_rebuilt_master_switches_the_rule_back_after_two_minutes() {
    for mixed in MIXED_FLOATING_IP {
        for is_rebuilt in [false, true] {
            let mut site = Site::floating(mixed).await;
            site.stop_agent("demo-master-1").await;
            if is_rebuilt {
                site.hosts.wipe("demo-master-1");
            }
            let report = site.pass(FloatingIpMode::Float).await;
            assert_says(
                &report,
                Code::MasterNotReadyForFloatingIp,
                "demo-master-1",
                &["two minutes"],
            );
            assert_eq!(
                (site.api_answers(), site.tag()),
                (!is_rebuilt, json!("on rules=api"))
            );

            site.let_two_minutes_pass().await;
            assert_says(
                &site.pass(FloatingIpMode::Float).await,
                Code::FloatingIpOnHold,
                "demo-public-lb",
                &["not ready"],
            );
            site.assert_floating(false);
        }
    }
}

#[tokio::test]
async fn a_rule_that_cuts_kubernetes_off_is_switched_back_through_azure_alone() {
    for mixed in MIXED_FLOATING_IP {
        let site = Site::floating(mixed).await;
        let mut reconciler = site.start(FloatingIpMode::Float);
        reconciler.timeouts.blind = Duration::ZERO;
        site.beside_agents(reconciler.converge()).await;

        // While the frontend answers, Kubernetes is down for some other reason.
        site.world.cluster.fail_reads(true);
        reconciler.converge().await;
        reconciler.converge().await;
        site.assert_floating(true);

        site.hosts.wipe("demo-master-0");
        reconciler.converge().await;
        site.assert_floating(false);
    }
}

#[tokio::test]
async fn a_reset_rule_returns_services_to_their_node_ports_and_starts_no_war() {
    for mixed in MIXED_FLOATING_IP {
        for wipes_tags in [false, true] {
            let site = Site::floating(mixed).await;
            site.edit_load_balancer(|lb| {
                set_api_rule_floating(lb, false);
                // Where Azure refuses the mix, only a reset that drops our rule gets through.
                array(lb, "loadBalancingRules")
                    .retain(|rule| mixed == MixedFloatingIp::Accept || rule["name"] == "api");
                lb["tags"]
                    .as_object_mut()
                    .unwrap()
                    .retain(|name, _| !wipes_tags || name != TAG);
            });
            assert_says(
                &site.pass(FloatingIpMode::Float).await,
                Code::FloatingIpOnHold,
                "demo-public-lb",
                &["Terraform"],
            );
            site.assert_floating(false);
            assert_eq!(site.tag().is_null(), wipes_tags);
            assert!(site.pass(FloatingIpMode::Float).await.changes.is_empty());

            assert_status(&site.pass(FloatingIpMode::FloatAgain).await, 0);
            site.assert_floating(true);
        }
    }
}

/// Runs `enable` until its write after this many, and says whether there was one.
async fn kill_at_write(site: &Site, writes_let_through: usize) -> bool {
    cut_off(
        &site.world,
        writes_let_through,
        site.pass(FloatingIpMode::FloatAgain),
    )
    .await
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn a_kill_between_any_two_steps_is_made_good() {
    for mixed in MIXED_FLOATING_IP {
        for writes_let_through in 0.. {
            let site = Site::new(Layout::default(), mixed).await;
            site.add_security_rule("allow-api", 1000, "Allow", "*", "VirtualNetwork");
            site.demand_that_all_answers();
            let was_cut = kill_at_write(&site, writes_let_through).await;
            assert_status(&site.pass(FloatingIpMode::Float).await, 0);
            site.assert_floating(true);
            if !was_cut {
                assert!(writes_let_through >= 4);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_pending_switch_is_settled_before_kubernetes_is_read() {
    for mixed in MIXED_FLOATING_IP {
        for works in [true, false] {
            let mut site = Site::new(Layout::default(), mixed).await;
            site.firewalled
                .extend((!works).then(|| "demo-master-0".to_owned()));
            assert!(kill_at_write(&site, 1).await);
            assert_eq!(
                (site.tag(), site.api_answers()),
                (json!("pending rules=api"), works)
            );

            site.world.cluster.fail_reads(true);
            site.pass(FloatingIpMode::None).await;
            assert_eq!(
                site.tag(),
                if works {
                    "on rules=api"
                } else {
                    "hold-check-failed"
                }
            );
            assert!(site.api_answers());
        }
    }
}

#[tokio::test]
async fn without_the_flag_the_rule_goes_on_floating_and_is_still_looked_after() {
    for mixed in MIXED_FLOATING_IP {
        let mut site = Site::floating(mixed).await;
        let report = site.pass(FloatingIpMode::None).await;
        assert_eq!(
            (
                finding(&report, Code::ApiRuleFloats, "demo-public-lb").severity,
                report.changes.len()
            ),
            (Severity::Note, 0)
        );
        site.assert_floating(true);

        site.stop_agent("demo-master-0").await;
        site.pass(FloatingIpMode::None).await;
        site.let_two_minutes_pass().await;
        site.pass(FloatingIpMode::None).await;
        site.assert_floating(false);
    }
}

#[tokio::test]
async fn uninstalling_leaves_a_floating_rule_working_and_says_what_to_do() {
    for mixed in MIXED_FLOATING_IP {
        let mut site = Site::new(Layout::default(), mixed).await;
        site.add_security_rule("allow-api", 1000, "Allow", "*", "VirtualNetwork");
        site.pass(FloatingIpMode::Float).await;
        site.world.settings.release = Some(Release::Purge);
        let report = site.pass(FloatingIpMode::None).await;
        assert_status(&report, 0);
        assert_says(
            &report,
            Code::ApiRuleFloats,
            "demo-public-lb",
            &["api-floating-ip disable"],
        );
        site.let_agents_act().await;
        assert!(site.api_answers());

        site.disable(false).await;
        assert_status(&site.pass(FloatingIpMode::None).await, 0);
        assert!(site.api_answers() && !json!(site.world.azure()).to_string().contains("masterlb"));
    }
}

#[tokio::test]
async fn deleted_orders_are_written_again_and_take_nothing_away() {
    let site = Site::floating(MixedFloatingIp::Refuse).await;
    let agent_spec = site.world.cluster.agent_spec();
    site.world.cluster.delete_board();
    site.pass(FloatingIpMode::None).await;
    assert_status(&site.pass(FloatingIpMode::None).await, 0);
    assert_eq!(site.world.cluster.agent_spec(), agent_spec);
    site.assert_floating(true);
}

#[tokio::test]
async fn a_reset_right_after_the_switch_is_not_answered_with_another() {
    let site = Site::new(Layout::default(), MixedFloatingIp::Refuse).await;
    let id = api_load_balancer(&site.world);
    let original = site.world.mock.state().get(&id).unwrap();
    let reset = move |mock: &Control| mock.put(&id, original.clone()).unwrap();
    site.world
        .mock
        .inject(Fault::on("PUT", "/loadBalancers/", Effect::before(reset)).skip(1));
    assert_says(
        &site.pass(FloatingIpMode::Float).await,
        Code::FloatingIpOnHold,
        "demo-public-lb",
        &["Terraform"],
    );
    assert!(site.pass(FloatingIpMode::Float).await.changes.is_empty());
    site.assert_floating(false);
}

#[tokio::test]
async fn a_rule_whose_tag_was_wiped_keeps_its_address_and_is_still_looked_after() {
    let mut site = Site::new(Layout::default(), MixedFloatingIp::Refuse).await;
    // The API's public IP is in a group that nothing else leads to.
    let elsewhere = site
        .world
        .layout
        .api_public_ip_id()
        .unwrap()
        .replace("/demo-rg/", "/network-rg/");
    let address = make_public_ip(&site.world, &elsewhere);
    site.edit_load_balancer(|lb| {
        array(lb, "frontendIPConfigurations")[0]["properties"]["publicIPAddress"] =
            json!({ "id": elsewhere })
    });
    assert_status(&site.pass(FloatingIpMode::Float).await, 0);

    site.edit_load_balancer(|lb| _ = lb["tags"].as_object_mut().unwrap().remove(TAG));
    assert!(site.pass(FloatingIpMode::None).await.changes.is_empty());
    site.stop_agent("demo-master-0").await;
    finding(
        &site.pass(FloatingIpMode::None).await,
        Code::MasterNotReadyForFloatingIp,
        "demo-master-0",
    );
    site.let_agents_act().await;
    assert!(site.hosts.answer(&site.world.mock.state(), &address, 6443));
}

#[tokio::test]
async fn a_security_rule_that_can_no_longer_have_a_twin_switches_the_rule_back() {
    let site = Site::floating(MixedFloatingIp::Refuse).await;
    site.add_security_rule("probes", 800, "Allow", "AzureLoadBalancer", "*");
    site.add_security_rule("banned", 899, "Deny", "198.51.100.0/24", "*");
    site.add_security_rule("allow-api", 900, "Allow", "*", "VirtualNetwork");
    site.add_security_rule("others", 901, "Deny", "*", "*");
    assert!(!site.api_answers());
    site.pass(FloatingIpMode::Float).await;
    site.assert_floating(false);
}

#[tokio::test]
async fn a_controller_that_has_just_started_gives_the_agents_their_two_minutes() {
    let mut site = Site::floating(MixedFloatingIp::Refuse).await;
    site.stop_agent("demo-master-1").await;
    site.pass(FloatingIpMode::Float).await;
    site.let_two_minutes_pass().await;
    let mut reconciler = site.start(FloatingIpMode::Float);
    reconciler.keep_watch(std::time::Duration::from_secs(60));
    finding(
        &site.beside_agents(reconciler.converge()).await,
        Code::MasterNotReadyForFloatingIp,
        "demo-master-1",
    );
    site.assert_floating(true);
}

#[tokio::test]
async fn a_neighbours_pending_switch_is_left_alone() {
    let world = World::named("kubeadm").await;
    let frontend =
        json!({"name": "api", "properties": {"subnet": {"id": world.layout.subnet_id()}}});
    let id = world.layout.id("loadBalancers", "neighbours");
    let rule = json!({
        "frontendIPConfiguration": {"id": format!("{id}/frontendIPConfigurations/api")},
        "protocol": "Tcp", "frontendPort": 6443, "backendPort": 6443, "enableFloatingIP": true,
    });
    let body = json!({
        "location": masterlb::mock::LOCATION, "sku": {"name": "Standard"}, "tags": {TAG: "pending rules=api"},
        "properties": {"frontendIPConfigurations": [frontend], "loadBalancingRules": [{"name": "api", "properties": rule}]},
    });
    world.mock.put(&id, body).unwrap();
    reconcile_without_writes(&world, 0).await;
}
