//! A cluster in a temporary home, which is torn down however the test ends.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{Command, Namespace, Output, binary, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Simulated,
    Sandbox,
    Vm,
}

/// Cheap to clone. The last clone to go takes the cluster down.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    dir: PathBuf,
    settings: Builder,
    /// Tears everything down when its stdin closes, which a killed test process does too.
    reaper: Child,
}

/// A process that is stopped until this is dropped, which a failing test does too.
#[must_use]
pub struct Frozen(Pid);

#[must_use]
pub struct Builder {
    node: Node,
    args: Vec<String>,
    env: Vec<(String, OsString)>,
    config: Option<String>,
}

impl Builder {
    /// YAML to lay over the operator's configuration.
    pub fn config(self, yaml: &str) -> Self {
        Self { config: Some(yaml.into()), ..self }
    }

    /// More arguments for `local up`, such as `--boot-time=2s`.
    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Set for every command that is run against this cluster.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub async fn start(self) -> Cluster {
        let cluster = self.build();
        cluster.up().await.success();
        cluster
    }

    /// A cluster that is not up yet.
    pub fn build(mut self) -> Cluster {
        let dir = tempfile::Builder::new().prefix("labyard-test-").tempdir().unwrap().keep();
        let reaper = std::process::Command::new("sh")
            .args(["-c", r#"read -r _; "$1/labyard" local down --purge; rm -rf "$1""#, "reaper"])
            .arg(&dir)
            .env("LABYARD_HOME", dir.join("home"))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // A build that runs meanwhile must not change the binaries under the cluster.
        for name in ["labyard", "labyard-operator", "labyard-agent"] {
            let (from, to) = (binary(name), dir.join(name));
            if fs::hard_link(&from, &to).is_err() {
                // In a process of its own, or a thread that forks now would keep the copy busy.
                assert!(std::process::Command::new("cp").args([from, to]).status().unwrap().success());
            }
        }
        if let Some(config) = &self.config {
            fs::write(dir.join("config.yaml"), config).unwrap();
            self.args.push(format!("--config={}", dir.join("config.yaml").display()));
        }
        Cluster(Arc::new(Inner { dir, settings: self, reaper }))
    }
}

impl Cluster {
    /// The simulated cluster that all tests of this binary share. Leave its processes alone.
    pub async fn shared() -> Self {
        static SHARED: OnceCell<Result<Cluster, String>> = OnceCell::const_new();
        let start = async || {
            let cluster = Self::builder(Node::Simulated).build();
            let up = cluster.up().await;
            if up.code == 0 { Ok(cluster) } else { Err(format!("{up:?}")) }
        };
        SHARED.get_or_init(start).await.clone().unwrap_or_else(|up| panic!("no shared cluster: {up}"))
    }

    /// Likewise, with the sandbox node.
    pub async fn sandbox() -> Self {
        static SANDBOX: OnceCell<Cluster> = OnceCell::const_new();
        SANDBOX.get_or_init(|| Self::builder(Node::Sandbox).start()).await.clone()
    }

    /// A private cluster.
    pub fn builder(node: Node) -> Builder {
        Builder { node, args: Vec::new(), env: Vec::new(), config: None }
    }

    /// A fresh namespace for this test.
    pub async fn namespace(&self) -> Namespace {
        Namespace::create(self.clone()).await
    }

    /// The namespace `default`, which has the built-in labs.
    pub async fn default_namespace(&self) -> Namespace {
        self.namespace_named("default").await
    }

    /// A namespace that exists already.
    pub async fn namespace_named(&self, name: &str) -> Namespace {
        Namespace::open(self.clone(), name.into()).await
    }

    /// `labyard local up` with this cluster's settings, which also restarts what has died.
    pub async fn up(&self) -> Output {
        self.up_command().await
    }

    pub fn up_command(&self) -> Command {
        let node = format!("--node={:?}", self.0.settings.node).to_lowercase();
        self.labyard(["local", "up", "--offline", &node]).args(&self.0.settings.args)
    }

    /// `labyard local status -o json`.
    pub async fn status(&self) -> Value {
        let output = self.labyard(["local", "status", "-o", "json"]).await;
        serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error} in {output:?}"))
    }

    /// The pid of `etcd`, `kube-apiserver`, `kube-controller-manager`, `operator` or `node`, if it runs.
    pub async fn pid(&self, process: &str) -> Option<i32> {
        let status = self.status().await;
        let entry = status["processes"].as_array()?.iter().find(|entry| entry["name"] == process)?;
        entry["pid"].as_i64()?.try_into().ok()
    }

    pub async fn signal(&self, process: &str, signal: Signal) -> Pid {
        let pid = self.pid(process).await.unwrap_or_else(|| panic!("{process} is not running"));
        let pid = Pid::from_raw(pid);
        kill(pid, signal).unwrap();
        pid
    }

    /// Kills a process without warning. [`Self::up`] brings it back.
    pub async fn kill(&self, process: &str) {
        let pid = self.signal(process, Signal::SIGKILL).await;
        // It drops out of `local status` sooner, but holds its ports until its last thread has ended.
        let has_ended = async || match fs::read_to_string(format!("/proc/{pid}/status")) {
            Ok(status) => (status.contains("State:\tZ") && status.contains("Threads:\t1\n")).then_some(()),
            Err(_) => Some(()),
        };
        eventually("the process to end", has_ended).await;
    }

    /// Stops a process as a stalled machine would: its sockets stay open, and it answers nothing.
    pub async fn freeze(&self, process: &str) -> Frozen {
        Frozen(self.signal(process, Signal::SIGSTOP).await)
    }

    pub async fn restart(&self, process: &str) {
        self.kill(process).await;
        self.up().await.success();
    }

    /// The command lines of all processes that were started for this cluster, guests included.
    pub fn processes(&self) -> Vec<String> {
        let home = [b"LABYARD_HOME=", self.home().as_os_str().as_encoded_bytes()].concat();
        let inspect = |entry: fs::DirEntry| {
            let environ = fs::read(entry.path().join("environ")).ok()?;
            let line = fs::read(entry.path().join("cmdline")).ok()?;
            let ours = environ.split(|byte| *byte == 0).any(|variable| variable == home);
            (ours && entry.file_name() != *self.0.reaper.id().to_string())
                .then(|| String::from_utf8_lossy(&line).replace('\0', " "))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(inspect).collect()
    }

    pub fn home(&self) -> PathBuf {
        self.0.dir.join("home")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.home().join("kubeconfig")
    }

    /// All that a process has logged.
    pub fn log(&self, process: &str) -> String {
        let log = fs::read(self.home().join(format!("logs/{process}.log"))).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// The gateway's URL, without a slash at the end.
    pub async fn gateway(&self) -> String {
        self.status().await["gateway"].as_str().unwrap().into()
    }

    /// An administrator's client. It belongs to the runtime that made it, so do not share it between tests.
    pub async fn client(&self) -> kube::Client {
        self.client_config().await.try_into().unwrap()
    }

    pub async fn client_config(&self) -> kube::Config {
        labyard_operator::choose_tls();
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig()).unwrap();
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.unwrap();
        config.proxy_url = None;
        config
    }

    pub fn labyard(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.command(self.0.dir.join("labyard")).args(args)
    }

    pub fn kubectl(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.command(self.home().join("bin/kubectl")).args(args)
    }

    /// Any program, with this cluster's kubeconfig, and with `labyard` and `kubectl` on its `PATH`.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            [self.0.dir.clone(), self.home().join("bin")].into_iter().chain(std::env::split_paths(&path));
        let command = Command::new(program.as_ref())
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("LABYARD_HOME", self.home())
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.0.dir.join("kubectl-cache"));
        self.0.settings.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    /// How long a session may take to become Ready.
    pub(crate) fn boot_patience(&self) -> Duration {
        if self.0.settings.node == Node::Vm { Duration::from_secs(1800) } else { crate::wait::PATIENCE }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGCONT);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // Waiting closes the reaper's stdin first.
        let _ = self.reaper.wait();
    }
}
