//! The image, installed on a real API server, and run as each pod's spec and account say.

use std::time::Duration;

use masterlb::mock::{CLIENT_ID, CLIENT_SECRET, CallKind, TENANT_ID};
use serde_json::{Value, json};

use super::access::{self, assert_never_forbidden};
use super::kubelet::Pod;
use super::manifests::overlay;
use super::monitoring::assert_that_every_queried_metric_is_in;
use super::scene::{AZURE_JSON, CA_FILE, ENVIRONMENT_FILE, Scene, play};
use super::tools::{CHART, IMAGE, each, text};
use crate::serving::kit::exposed;
use crate::support::apiserver::{NEWEST, OLDEST, eventually};
use crate::support::binary::Finished;
use crate::support::controller_manager::STOCK_FINALIZER;
use crate::support::judge;
use crate::support::world::service;

const CONTROLLER: &str = "deployment/masterlb";
const AUDIT: &str = "cronjob/masterlb-audit";
const NET_ADMIN: u64 = 1 << 12;
const ACCOUNTS: [&str; 3] = ["masterlb", "masterlb-agent", "masterlb-auditor"];

#[test]
#[ignore = "needs the image and the privileges that tests/deploy/run gets"]
fn helm_installs_upgrades_and_uninstalls_on_the_oldest_kubernetes() {
    play(OLDEST, async |scene| live(scene, "kube-system").await);
}

#[test]
#[ignore = "needs the image and the privileges that tests/deploy/run gets"]
fn helm_installs_upgrades_and_uninstalls_on_the_newest_kubernetes() {
    play(NEWEST, async |scene| live(scene, "elsewhere").await);
}

async fn live(scene: &Scene<'_>, namespace: &str) {
    let release = Release { scene, namespace };
    create(scene, exposed(service("ingress", &[80]))).await;
    release.install();
    a_dry_run_and_the_audit_only_read(&release).await;

    release.upgrade("dryRun=false");
    let controller = release.start(CONTROLLER);
    let address = scene.until_served("ingress").await;
    controller.says("pass ended").await;
    controller.terminate().await.exits(0);

    scene.federate(namespace, "masterlb-auditor");
    release.upgrade(
        "mode=owner,agent.enabled=true,apiFloatingIp=true,azure.credential=managed-identity,\
         audit.azure.credential=workload-identity",
    );
    let mut inherited = service("web", &[6443]);
    inherited["metadata"]["finalizers"] = json!([STOCK_FINALIZER]);
    create(scene, inherited).await;
    let pods = [CONTROLLER, "daemonset/masterlb-agent"].map(|it| release.start(it));
    scene.until_served("web").await;
    eventually("the API rule floats", async || floats(scene).then_some(())).await;
    assert_eq!(scene.until_served("ingress").await, address);
    assert_eq!(pods.each_ref().map(Pod::capabilities), [0, NET_ADMIN]);
    let is_clean = async || (release.audit().await.status == Some(0)).then_some(());
    eventually("the audit is clean", is_clean).await;

    every_right_is_used_and_none_is_missing(&release).await;
    the_probes_and_metrics_answer(scene, &pods[0]).await;
    the_auditor_cannot_write(&release);
    uninstalling_takes_nothing_down(&release, pods).await;
}

struct Release<'a> {
    scene: &'a Scene<'a>,
    namespace: &'a str,
}

impl Release<'_> {
    /// The controller reads the master's files, and the audit reads Secrets.
    fn install(&self) {
        let values = json!({
            "mode": "companion", "dryRun": true,
            "azure": {
                "environmentFile": {"hostPath": ENVIRONMENT_FILE},
                "caFile": {"hostPath": CA_FILE},
            },
            "audit": {"enabled": true, "output": "json", "azure": {
                "cloudConfig": {"secretName": "azure"},
                "environmentFile": {"secretName": "azure"},
                "caFile": {"secretName": "azure"},
                "clientSecret": {"secretName": "azure"},
            }},
            "monitoring": {"dashboard": {"enabled": true}},
        });
        let (Scene { tools, mock, .. }, namespace) = (self.scene, self.namespace);
        let flags = format!("-n {namespace} --create-namespace {IMAGE} --values -");
        let notes = tools.feed(&format!("helm install masterlb {CHART} {flags}"), values);
        assert!(
            notes.contains("masterlb.io/load-balancer-cleanup"),
            "{notes}"
        );

        let mut config = self.scene.cloud_config();
        config["aadClientSecret"] = "".into();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "azure"},
            "stringData": {
                "cloud-config": config.to_string(), "client-secret": CLIENT_SECRET,
                "azurestackcloud.json": mock.environment().to_string(), "ca.crt": mock.ca_pem(),
            },
        });
        tools.feed(&format!("kubectl create -n {namespace} -f -"), secret);
    }

    fn upgrade(&self, values: &str) {
        let flags = format!("-n {} --reset-then-reuse-values", self.namespace);
        (self.scene.tools).run(&format!(
            "helm upgrade masterlb {CHART} {flags} --set {values}"
        ));
    }

    fn start(&self, workload: &str) -> Pod {
        Pod::of(self.scene, self.namespace, workload)
    }

    async fn audit(&self) -> Finished {
        self.start(AUDIT).wait().await
    }
}

/// With a ready pod.
async fn create(scene: &Scene<'_>, service: Value) {
    let port = &service["spec"]["ports"][0];
    let subset = json!({
        "addresses": [{"ip": "10.244.0.7", "nodeName": scene.master.name}],
        "ports": [{"name": port["name"], "port": port["port"]}],
    });
    let metadata = json!({"name": service["metadata"]["name"]});
    let endpoints = json!({"kind": "Endpoints", "metadata": metadata, "subsets": [subset]});
    scene.admin.create(endpoints).await;
    scene.admin.create(service).await;
}

fn floats(scene: &Scene) -> bool {
    let id = scene.mock.layout().api_load_balancer_id().unwrap();
    let tags = &scene.mock.state().get(&id).unwrap()["tags"];
    text(&tags["masterlb-floating-ip"]).starts_with("on")
}

async fn a_dry_run_and_the_audit_only_read(release: &Release<'_>) {
    let scene = release.scene;
    let controller = release.start(CONTROLLER);
    let report = release.audit().await.exits(3).json();
    assert_eq!(report["services"][0]["name"], "ingress");
    controller.says("would write").await;
    controller.terminate().await.exits(0);

    let calls = scene.mock.calls();
    assert!(!calls.iter().any(|call| call.kind == CallKind::Write));
    for account in ["masterlb", "masterlb-auditor"] {
        assert_never_forbidden(scene, account);
        let rights = access::rights(scene, account);
        assert!(!rights.iter().any(|(action, _)| access::is_write(action)));
    }
}

async fn every_right_is_used_and_none_is_missing(release: &Release<'_>) {
    let scene = release.scene;
    // It gets no pod here, so pods and workloads are read to find out why.
    scene
        .tools
        .run("kubectl create -f deploy/examples/hello.yaml");
    scene.until_served("hello").await;
    assert_eq!(release.audit().await.json()["complete"], true);
    for account in ACCOUNTS {
        assert_never_forbidden(scene, account);
        let unused = access::unused_rights(scene, account);
        assert!(unused.is_empty(), "{account} has no use for {unused:?}");
    }
}

async fn the_probes_and_metrics_answer(scene: &Scene<'_>, controller: &Pod) {
    let container = &controller.container;
    let client = reqwest::Client::builder().no_proxy();
    let client = client.timeout(Duration::from_secs(10)).build().unwrap();
    let page = async |request: &Value| {
        let port = each(&container["ports"]).find(|port| port["name"] == request["port"])?;
        let (address, port) = (scene.master.address, &port["containerPort"]);
        let url = format!("http://{address}:{port}{}", text(&request["path"]));
        let answer = client.get(url).send().await.ok()?;
        answer.error_for_status().ok()?.text().await.ok()
    };
    for probe in ["livenessProbe", "readinessProbe"] {
        eventually(probe, async || page(&container[probe]["httpGet"]).await).await;
    }
    let metrics = page(&json!({"port": "http", "path": "/metrics"})).await;
    assert_that_every_queried_metric_is_in(&metrics.unwrap());
}

fn the_auditor_cannot_write(release: &Release) {
    let Release { scene, namespace } = release;
    let token = scene.token(namespace, "masterlb-auditor", None);
    for command in [
        "annotate services --all a=b",
        "delete service web",
        "label nodes --all a=b",
        "create configmap -n kube-system new",
        "annotate configmap -n kube-system masterlb-api a=b",
        "get secret -n kube-system azure-cloud-provider",
    ] {
        let end = (scene.tools).attempt(&format!("kubectl --token {token} {command}"), "");
        end.exits(1).says("forbidden").says("masterlb-auditor");
    }
    let requests = access::requests(scene, "masterlb-auditor");
    let mut writes = requests.iter().filter(|it| it.is_write()).peekable();
    assert!(writes.peek().is_some() && writes.all(|write| write.status == 403));
}

async fn uninstalling_takes_nothing_down(release: &Release<'_>, pods: [Pod; 2]) {
    let Release { scene, namespace } = release;
    let azure = judge::contents(&scene.mock.state());
    // The pods outlive their roles, as they do in a cluster.
    (scene.tools).run(&format!("helm uninstall masterlb -n {namespace}"));
    for pod in pods {
        pod.terminate().await.exits(0);
    }

    assert!(judge::contents(&scene.mock.state()) == azure && floats(scene));
    for name in ["ingress", "web"] {
        assert!(scene.serving(name).await.is_some(), "{name} is down");
    }
    assert!(scene.host.ip("address show dev lo").contains("lo:masterlb"));
    assert!(scene.on_disk("/var/lib/masterlb/masterlb").is_file());

    let left = scene.tools.get(
        "-A deployments,daemonsets,cronjobs,serviceaccounts,roles,rolebindings,clusterroles,\
         clusterrolebindings,configmaps,leases,services",
    );
    let mut names: Vec<_> =
        (each(&left["items"]).map(|it| text(&it["metadata"]["name"]))).collect();
    names.retain(|name| name.starts_with("masterlb"));
    let as_the_notes_say = [
        "masterlb-api",
        "masterlb-api-reports",
        "masterlb-settings",
        "masterlb",
    ];
    assert_eq!(names, as_the_notes_say);
}

/// The spec names no user, so the image's own is used.
fn audit_by_hand(cloud_config: Option<&str>, scene: &Scene) -> Value {
    let env = json!({
        "KUBERNETES_SERVICE_HOST": scene.master.address, "KUBERNETES_SERVICE_PORT": "6443",
        "AZURE_TENANT_ID": TENANT_ID, "AZURE_CLIENT_ID": CLIENT_ID,
        "AZURE_CLIENT_SECRET": CLIENT_SECRET,
        "AZURE_ENVIRONMENT_FILEPATH": ENVIRONMENT_FILE, "SSL_CERT_FILE": "/ca.pem",
    });
    let mut files = vec![(ENVIRONMENT_FILE, ENVIRONMENT_FILE), (CA_FILE, "/ca.pem")];
    files.extend(cloud_config.map(|path| (path, path)));
    let env = env.as_object().unwrap().iter();
    let env = Value::from_iter(env.map(|(name, value)| json!({"name": name, "value": value})));
    let (mounts, volumes): (Vec<_>, Vec<_>) = (files.iter())
        .map(|(from, to)| {
            let volume = json!({"name": to, "hostPath": {"path": from, "type": "File"}});
            (json!({"name": to, "mountPath": to}), volume)
        })
        .unzip();
    let arguments = ["reconcile", "--dry-run", "--mode=owner"];
    json!({
        "serviceAccountName": "masterlb-auditor", "volumes": volumes,
        "containers": [{"name": "audit", "args": arguments, "env": env, "volumeMounts": mounts}],
    })
}

#[test]
#[ignore = "needs the image and the privileges that tests/deploy/run gets"]
fn the_image_audits_as_its_own_user_with_only_the_auditors_role() {
    play(NEWEST, async |scene| {
        create(scene, service("web", &[80])).await;
        scene.tools.run("kubectl apply -k deploy/kustomize/auditor");
        let run = async |spec: &Value| Pod::start(scene, "kube-system", spec).wait().await;

        let mut spec = audit_by_hand(None, scene);
        run(&spec).await.exits(3).says("default/web");
        let root_only = run(&audit_by_hand(Some(AZURE_JSON), scene)).await;
        root_only.exits(1).says(AZURE_JSON).says("denied");
        spec["containers"][0]["args"] = json!(["demo"]);
        run(&spec).await.exits(2).says("unrecognized subcommand");

        // The other manifests join it.
        let folder = overlay(&scene.tools, &["owner", "agent", "auditor"], &[]);
        scene.tools.run(&format!("kubectl apply -k {folder}"));
    });
}
