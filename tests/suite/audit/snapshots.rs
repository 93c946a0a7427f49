//! `snapshot`, and `reconcile --dry-run --from`.

use masterlb::audit::Report;
use masterlb::mock::{Effect, Fault, Layout};
use masterlb::model::proposal::Proposal;
use masterlb::reconciler::archive::Archive;
use serde_json::{Value, json};

use super::kit::{
    add_security_rule, edit_masters, pod, remove_pods, selecting, static_pod, workload,
};
use crate::serving::kit::serve;
use crate::support::binary::{Finished, Masterlb};
use crate::support::roles;
use crate::support::world::{World, internal, service};

/// One that was written by the first release with this command. It must open in every later one.
const VERSION_1: &str = include_str!("snapshot-v1.json");

/// With a blocked Service, one without pods, and one that is still to be served.
async fn troubled(layout: &str) -> World {
    let world = World::named(layout).await;
    world.apply(service("blocked", &[81]));
    world.apply(selecting("web"));
    world.reconcile().await;
    add_security_rule(&world, &world.layout.security_group_id(), "Deny", 300, "81");
    remove_pods(&world, "web");
    world.cluster.put(workload("Deployment", "web", json!({})));
    world.apply(internal(service("inside", &[8080])));
    roles::grant(&world.mock, roles::auditor());
    world
}

async fn take(world: &World) -> String {
    serde_json::to_string_pretty(&world.start().archive().await.unwrap()).unwrap()
}

async fn offline(text: &str) -> Report {
    Report::forecast(
        &Archive::parse(text)
            .unwrap()
            .into_snapshot(&Proposal::default())
            .await,
    )
}

/// With no kubeconfig and no azure.json.
async fn audit_file(content: impl AsRef<[u8]>, flags: &str) -> Finished {
    let masterlb = Masterlb::unconfigured();
    std::fs::write(masterlb.dir().join("snapshot.json"), content).unwrap();
    masterlb
        .output(&format!("reconcile --dry-run --from snapshot.json {flags}"))
        .await
}

#[tokio::test]
#[ignore = "exhaustive; tests/run runs it"]
async fn on_every_layout_the_report_is_the_same_offline() {
    for (layout, _) in Layout::NAMES {
        let world = troubled(layout).await;
        let live = world.audit().await;
        assert!(live.complete && !live.findings.is_empty(), "{layout}");
        assert_eq!(
            json!(offline(&take(&world).await).await),
            json!(live),
            "{layout}"
        );
    }
}

#[tokio::test]
async fn what_could_not_be_read_stays_unread() {
    let world = troubled("kubeadm").await;
    world
        .mock
        .inject(Fault::on("GET", "/networkInterfaces", Effect::forbidden()).forever());
    let report = offline(&take(&world).await).await;
    assert!(
        !report.complete && report.findings[0].message.contains("network interfaces"),
        "{report:#?}"
    );
}

#[tokio::test]
async fn it_holds_no_secret() {
    const SECRET: &str = "hunter2";
    for layout in ["kubeadm", "aks-engine-scale-set"] {
        let world = World::named(layout).await;
        let annotations = json!({ "kubectl.kubernetes.io/last-applied-configuration": SECRET });
        let mut web = selecting("web");
        web["metadata"]["annotations"] = annotations.clone();
        serve(&world, web).await;
        edit_masters(&world, |node| {
            node["metadata"]["annotations"] = annotations.clone()
        });
        let containers = json!([{ "name": "main", "args": [SECRET], "env": [{ "name": "KEY", "value": SECRET }] }]);
        let mut failing = pod("web-1", "web", json!({ "containers": containers }));
        failing["status"]["containerStatuses"] = json!([{ "name": "main", "state": { "waiting": { "reason": "Error", "message": SECRET } } }]);
        let server = static_pod(&format!(
            "kube-apiserver --token={SECRET} --service-node-port-range=1-2"
        ));
        for mut object in [
            failing,
            server,
            workload("DaemonSet", "web", json!({ "containers": containers })),
        ] {
            object["metadata"]["annotations"] = annotations.clone();
            world.cluster.put(object);
        }
        let profile = json!({ "osProfile": { "customData": SECRET }, "userData": SECRET, "extensionProfile": { "settings": SECRET } });
        let state = world.mock.state();
        let mut planted = 0;
        for mut compute in ["virtualMachines", "virtualMachineScaleSets"]
            .into_iter()
            .flat_map(|kind| state.list(kind))
        {
            let target = match compute["properties"].get("virtualMachineProfile") {
                Some(_) => &mut compute["properties"]["virtualMachineProfile"],
                None => &mut compute["properties"],
            };
            target
                .as_object_mut()
                .unwrap()
                .extend(profile.as_object().unwrap().clone());
            compute["tags"] = json!({ "password": SECRET });
            let id = compute["id"].as_str().unwrap().to_owned();
            world.mock.put(&id, compute).unwrap();
            planted += world
                .mock
                .state()
                .get(&id)
                .unwrap()
                .to_string()
                .matches(SECRET)
                .count();
        }
        assert!(planted >= 2, "{layout}");

        let text = take(&world).await;
        assert!(
            text.contains("web-1") && !text.contains(SECRET),
            "{layout}: {text}"
        );
        assert!(!text.contains(masterlb::mock::CLIENT_SECRET) && !text.contains("mock-token"));
    }
}

#[tokio::test]
async fn a_file_of_version_1_opens_whole() {
    let audit = audit_file(VERSION_1, "").await;
    insta::assert_snapshot!(audit.exits(4).stdout);
    // As PowerShell's redirection would store it.
    let utf16: Vec<u8> = format!("\u{feff}{VERSION_1}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(audit_file(utf16, "").await.stdout, audit.stdout);
}

#[tokio::test]
async fn flags_override_its_settings_and_choose_what_fails() {
    let codes = |audit: &Finished| {
        audit.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["code"].clone())
            .collect::<Vec<Value>>()
    };
    let ignoring = "--output json --ignore NoEndpoints,blockedbysecuritygroup";
    let audit = audit_file(VERSION_1, ignoring).await;
    assert_eq!(codes(audit.exits(3)), ["PathIncomplete", "MissingRights"]);
    assert_eq!(audit.json()["ignored"], 2);
    audit_file(VERSION_1, &format!("{ignoring} --fail-on warning"))
        .await
        .exits(3);
    audit_file(VERSION_1, &format!("{ignoring} --fail-on note"))
        .await
        .exits(4);
    audit_file(VERSION_1, "--mode companion")
        .await
        .says("NoServiceController");
    audit_file(VERSION_1, "--resource-group other")
        .await
        .exits(1)
        .says("The snapshot does not hold");

    audit_file(VERSION_1, "--ignore NoEndpoint")
        .await
        .exits(2)
        .says("the nearest is NoEndpoints");
    audit_file(VERSION_1, "--ignore IncompleteRead")
        .await
        .exits(2)
        .says("cannot be ignored");
    let writing = Masterlb::unconfigured()
        .output("reconcile --from snapshot.json")
        .await;
    writing.exits(2).says("add --dry-run");
}

#[tokio::test]
async fn a_cut_foreign_or_newer_file_gets_a_clear_error() {
    let nested = format!(
        "\"extra\": {}{}, \"etag\"",
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for (content, cause) in [
        (String::new(), "it is empty"),
        (VERSION_1[..VERSION_1.len() / 2].into(), "cut short"),
        (
            r#"{"aadClientSecret": "hunter2"}"#.into(),
            "not a file that `masterlb snapshot` wrote",
        ),
        ("apiVersion: v1 # hunter2".into(), "not a file that"),
        (
            VERSION_1.replacen("\"version\": 1", "\"version\": 2", 1),
            "use a newer masterlb",
        ),
        (
            VERSION_1.replacen("\"nodes\": [", "\"nodes\": [\"hunter2\",", 1),
            "damaged at line",
        ),
        (
            VERSION_1.replacen("\"etag\"", &nested, 1),
            "damaged at line",
        ),
    ] {
        let audit = audit_file(content, "").await;
        audit
            .exits(1)
            .says("snapshot.json")
            .says(cause)
            .never_says("hunter2");
        assert_eq!(audit.stdout, "");
    }
    let masterlb = Masterlb::unconfigured();
    let sparse = std::fs::File::create(masterlb.dir().join("huge")).unwrap();
    sparse.set_len(1 << 40).unwrap();
    masterlb
        .output("reconcile --dry-run --from huge")
        .await
        .exits(1)
        .says("larger than 256 MiB");
}

#[tokio::test]
async fn hostile_names_stay_single_words_of_a_pasted_command() {
    for name in [
        "a b;touch owned",
        "$(touch owned)`touch owned`",
        "it's \"x\" \\",
        "x\ntouch owned\u{1b}[2J",
        "--all",
        "*",
        "!!",
    ] {
        let quoted = json!(name).to_string();
        let text = VERSION_1.replace("\"name\": \"web\"", &format!("\"name\": {quoted}"));
        let report = offline(&text).await;
        let mut commands = report.findings.iter().flat_map(|found| &found.commands);
        let patch = commands
            .find(|command| command.starts_with("kubectl patch"))
            .unwrap();

        let dir = tempfile::TempDir::new().unwrap();
        let script = format!("kubectl() {{ printf '%s\\n' \"$@\"; }}; {patch}");
        let shell = std::process::Command::new("sh")
            .args(["-c", &script])
            .current_dir(&dir)
            .output()
            .unwrap();
        let printed = String::from_utf8(shell.stdout).unwrap();
        let words: Vec<&str> = printed.lines().collect();
        assert_eq!((words.len(), words[5]), (8, "--type=json"), "{patch}");
        match name.contains('\n') || name.starts_with('-') {
            true => assert!(words[4].contains("\\u{"), "{patch}"),
            false => assert_eq!(words[4], name),
        }
        assert!(!dir.path().join("owned").exists());
        let shown = masterlb::cli::text::render(&report);
        assert!(
            shown.contains(patch) && !shown.contains("\ntouch") && !shown.contains('\u{1b}'),
            "{shown}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the program script, of util-linux"]
async fn colour_is_only_for_a_terminal_that_wants_it() {
    let masterlb = Masterlb::unconfigured();
    std::fs::write(masterlb.dir().join("snapshot.json"), VERSION_1).unwrap();
    let audit = "masterlb reconcile --dry-run --from snapshot.json";
    let on_terminal = format!("script --quiet --command '{audit}' /dev/null");
    for (line, is_coloured) in [
        (on_terminal.clone(), true),
        (format!("NO_COLOR=1 {on_terminal}"), false),
        (audit.to_owned(), false),
    ] {
        let shown = masterlb.paste(&line).await.stdout;
        let down = shown
            .lines()
            .find(|line| line.contains("DOWN"))
            .expect(&shown);
        assert_eq!(down.contains('\u{1b}'), is_coloured, "{line}: {down:?}");
    }
}
