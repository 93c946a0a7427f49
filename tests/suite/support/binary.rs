//! Runs the real `masterlb` with a cleared environment, so that it can reach only what a test names.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use masterlb::mock::{CLIENT_SECRET, MockArm};
use serde_json::Value;
use tempfile::TempDir;

use super::apiserver::{NEWEST, eventually};

pub const CLOUD_CONFIG: &str = "MASTERLB_CLOUD_CONFIG";
pub const ENVIRONMENT_FILE: &str = "AZURE_ENVIRONMENT_FILEPATH";
pub const KUBECONFIG: &str = "KUBECONFIG";

/// The soak and the benchmark name a release build.
fn program() -> PathBuf {
    let chosen = std::env::var_os("MASTERLB_TEST_PROGRAM");
    chosen.map_or(env!("CARGO_BIN_EXE_masterlb").into(), PathBuf::from)
}

/// An environment to start the program in. Each `with_` method gives a changed copy.
#[derive(Clone)]
pub struct Masterlb {
    variables: BTreeMap<String, OsString>,
    dir: Arc<TempDir>,
}

impl Masterlb {
    /// Names files that do not exist, which keeps the program from this machine's own.
    pub fn unconfigured() -> Self {
        let dir = Arc::new(TempDir::new().unwrap());
        let variables = [(CLOUD_CONFIG, "azure.json"), (KUBECONFIG, "kubeconfig")]
            .map(|(name, file)| (name.into(), dir.path().join(file).into()));
        Self {
            variables: variables.into(),
            dir,
        }
    }

    /// With the mock's files. For a cluster, add `.with(KUBECONFIG, server.kubeconfig())`.
    pub fn against(mock: &MockArm) -> Self {
        let masterlb = Self::unconfigured();
        let files = mock.write_files(masterlb.dir().join("mock")).unwrap();
        masterlb
            .with(CLOUD_CONFIG, files.cloud_config)
            .with(ENVIRONMENT_FILE, files.environment)
            .with("SSL_CERT_FILE", files.ca)
    }

    pub fn with(&self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        let mut copy = self.clone();
        copy.variables.insert(variable.into(), (&value).into());
        copy
    }

    /// Points the variable at a new file.
    pub fn with_file(&self, variable: &str, content: impl ToString) -> Self {
        let (_, path) = self.new_file();
        fs::write(&path, content.to_string()).unwrap();
        self.with(variable, path)
    }

    /// The program's working directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// `arguments` are split at white space.
    pub fn spawn(&self, arguments: &str) -> Running {
        self.start(Command::new(program()).args(arguments.split_whitespace()))
    }

    /// Gives a line to a shell that finds `masterlb` and, where `tests/run` has installed it, `kubectl`.
    pub async fn paste(&self, line: &str) -> Finished {
        let tools = std::env::var_os("MASTERLB_TEST_TOOLS").map(PathBuf::from);
        let kubectl = tools.map(|tools| tools.join(format!("kubernetes-client-{NEWEST}/bin")));
        let program = program();
        let folders = [
            program.parent().unwrap(),
            Path::new("/usr/bin"),
            Path::new("/bin"),
        ];
        let path = std::env::join_paths(kubectl.as_deref().into_iter().chain(folders)).unwrap();
        let shell = self.with("PATH", path).with("HOME", self.dir());
        shell
            .start(Command::new("/bin/sh").args(["-c", line]))
            .wait()
            .await
    }

    fn start(&self, command: &mut Command) -> Running {
        let [(out, stdout), (err, stderr)] = [self.new_file(), self.new_file()];
        let child = command
            .current_dir(self.dir())
            .env_clear()
            .envs(&self.variables)
            .stdin(Stdio::null())
            .stdout(out)
            .stderr(err)
            .spawn()
            .unwrap();
        Running {
            child,
            stdout,
            stderr,
            _dir: Arc::clone(&self.dir),
        }
    }

    pub async fn output(&self, arguments: &str) -> Finished {
        self.spawn(arguments).wait().await
    }

    fn new_file(&self) -> (File, PathBuf) {
        let file = tempfile::NamedTempFile::new_in(self.dir()).unwrap();
        file.keep().unwrap()
    }
}

/// Killed when dropped. A failing test shows its log.
pub struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
    _dir: Arc<TempDir>,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until either stream holds `text`.
    pub async fn says(&self, text: &str) {
        let has_said = async || {
            (self.stdout() + &self.stderr())
                .contains(text)
                .then_some(())
        };
        eventually(&format!("masterlb says {text:?}"), has_said).await;
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.pid());
        let sent = Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(sent.success());
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(self) -> Finished {
        self.signal("TERM");
        self.wait().await
    }

    /// Whatever the test is about, no credential of the mock's may have been printed.
    pub async fn wait(mut self) -> Finished {
        let status = eventually("masterlb exits", async || self.child.try_wait().unwrap()).await;
        let finished = Finished {
            status: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        };
        finished.never_says(CLIENT_SECRET).never_says("mock-token-");
        finished
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if it has exited already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.stderr).unwrap_or_default();
            eprintln!("masterlb's log:\n{log}");
        }
    }
}

pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "\n{}", self.both());
        self
    }

    /// On either stream, wherever the lines are wrapped.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let both = self.both();
        assert!(unwrapped(&both).contains(text), "no {text:?} in:\n{both}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        let both = self.both();
        assert!(
            !both.contains(text) && !unwrapped(&both).contains(text),
            "{text:?} in:\n{both}"
        );
        self
    }

    /// Fails unless standard output is one JSON value and nothing else.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e}:\n{}", self.both()))
    }

    fn both(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
