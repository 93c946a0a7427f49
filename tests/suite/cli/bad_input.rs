//! Mistakes on the command line and in the files that it names.

use masterlb::mock::{Layout, MockArm, Options};

use crate::support::binary::{CLOUD_CONFIG, KUBECONFIG, Masterlb};

/// Each command must stop with status 1 and one line, which does not quote the files' secret.
async fn assert_stops(masterlb: &Masterlb, cause: &str, way_out: &str) {
    for command in ["run", "reconcile", "reconcile --dry-run --output json"] {
        let end = masterlb.output(command).await;
        end.exits(1).says(cause).says(way_out).never_says("hunter2");
        assert_eq!((&*end.stdout, end.stderr.lines().count()), ("", 1));
    }
}

#[tokio::test]
async fn wrong_usage_is_status_2_and_names_the_mistake() {
    let masterlb = Masterlb::unconfigured();
    for (arguments, hint) in [
        ("", "Usage:"),
        ("reconsile", "'reconcile'"),
        ("--mode owner reconcile", "--mode"),
        ("reconcile --mode boss", "companion, owner"),
        ("reconcile --output yaml", "text, json"),
        ("reconcile --resync-seconds 5", "--resync-seconds"),
        ("reconcile --api-port 0", "--api-port"),
        ("reconcile --load-balancer demo", "--load-balancer"),
        ("reconcile --resource-group a/b", "--resource-group"),
        ("run --resync-seconds 0", "--resync-seconds"),
        ("run --on-port-conflict ignore", "node-port, refuse"),
        ("mock-arm --layout aks", "aks-engine"),
    ] {
        let end = masterlb.output(arguments).await;
        assert_eq!(end.exits(2).says(hint).stdout, "", "{arguments}");
    }
}

#[tokio::test]
async fn a_wrong_variable_is_wrong_usage_too() {
    for variable in ["MASTERLB_MODE", "MASTERLB_DRY_RUN", "MASTERLB_API_PORT"] {
        let masterlb = Masterlb::unconfigured().with(variable, "perhaps");
        masterlb.output("reconcile").await.exits(2).says("perhaps");
    }
}

#[tokio::test]
async fn a_missing_or_broken_cloud_config_is_named_and_never_quoted() {
    let masterlb = Masterlb::unconfigured();
    assert_stops(&masterlb, "azure.json", "check the path").await;
    for (content, cause, way_out) in [
        ("{\n\"aadClientSecret\": \"hunter2\" oops", "line 2", "JSON"),
        (r#"{"cloud": "hunter2"}"#, "cloud", "AzurePublicCloud"),
        (
            r#"{"loadBalancerSku": "hunter2"}"#,
            "loadBalancerSku",
            "standard",
        ),
        ("{}", "no Azure credential", "AZURE_CLIENT_SECRET"),
    ] {
        assert_stops(&masterlb.with_file(CLOUD_CONFIG, content), cause, way_out).await;
    }
}

#[tokio::test]
async fn a_missing_or_broken_kubeconfig_is_named_and_azure_is_not_called() {
    let mock = MockArm::start(&Layout::default(), Options::default()).await;
    let mock = mock.unwrap();
    let masterlb = Masterlb::against(&mock);
    assert_stops(&masterlb, "no such file", "--kubeconfig").await;
    for (content, cause) in [
        ("users:\n- user: {token: hunter2", "malformed at line"),
        ("users: hunter2", "malformed at line 1"),
        ("kind: Config", "no context"),
    ] {
        let broken = masterlb.with_file(KUBECONFIG, content);
        assert_stops(&broken, cause, "--kubeconfig").await;
    }
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn contents_in_place_of_a_path_are_not_quoted() {
    let mock = MockArm::start(&Layout::default(), Options::default()).await;
    let mock = mock.unwrap();
    let masterlb = Masterlb::against(&mock);
    let token = "hunter2.".repeat(100);
    for (variable, contents, role) in [
        (
            KUBECONFIG,
            "users:\n- user:\n    token: hunter2",
            "kubeconfig",
        ),
        (
            CLOUD_CONFIG,
            r#"{"aadClientSecret": "hunter2"}"#,
            "cloud config",
        ),
        ("AZURE_FEDERATED_TOKEN_FILE", &token, "token file"),
    ] {
        assert_stops(
            &masterlb.with(variable, contents),
            "in place of a path",
            role,
        )
        .await;
    }
}

#[tokio::test]
async fn a_log_level_that_is_not_understood_gets_a_warning() {
    for (level, warns) in [("masterlb=debug", true), ("DEBUG", false), ("", false)] {
        let masterlb = Masterlb::unconfigured().with("MASTERLB_LOG", level);
        let end = masterlb.output("completions bash").await;
        assert_eq!(
            end.exits(0).stderr.contains("MASTERLB_LOG"),
            warns,
            "{level}"
        );
    }
}

#[tokio::test]
async fn help_names_the_variables_and_not_their_values() {
    let masterlb = Masterlb::unconfigured().with(CLOUD_CONFIG, "hunter2");
    for command in ["reconcile --help", "api-floating-ip disable --help"] {
        let end = masterlb.output(command).await;
        end.exits(0).says(CLOUD_CONFIG).never_says("hunter2");
    }
}
