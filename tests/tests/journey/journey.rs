//! What every step is given: the cluster, the journey's namespace, and ways to run commands and to wait.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use labyard_api::names::{INSTRUCTOR, OPERATOR, SYSTEM_NAMESPACE};
use labyard_tests::{Command, Output, binary, eventually_within, text};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::settings::{self, Settings};

pub const LAB: &str = "journey";
pub const SESSION: &str = "learner";

pub struct Journey {
    pub settings: Settings,
    /// Chosen before it is created, so that cleaning up never depends on a reply.
    pub namespace: String,
    pub client: Client,
    pub config: Config,
    /// Whether this is `labyard local up`'s cluster, whose operator is a process and not a pod.
    pub is_one_machine: bool,
}

impl Journey {
    /// Changes nothing in the cluster.
    pub async fn connect(settings: Settings) -> Result<Self, String> {
        labyard_operator::choose_tls();
        let mut config = Config::from_kubeconfig(&KubeConfigOptions::default()).await.map_err(|error| {
            format!("{error}\nSet KUBECONFIG, or run `make test-local` for a one-machine cluster.")
        })?;
        if config.cluster_url.host().is_some_and(|host| host == "localhost" || is_loopback(host)) {
            config.proxy_url = None;
        }
        let client = Client::try_from(config.clone()).map_err(|error| format!("bad kubeconfig: {error}"))?;
        let namespace = format!("labyard-journey-{:08x}", fastrand::u32(..));
        let mut journey = Self { settings, namespace, client, config, is_one_machine: false };

        let (url, services) = (&journey.config.cluster_url, journey.api_in(SYSTEM_NAMESPACE, "Service"));
        let service = (timeout(journey.settings.timeout, services.get_opt(OPERATOR)).await)
            .map_err(|_| format!("the cluster at {url} does not answer"))?
            .map_err(|error| format!("cannot use the cluster at {url}: {error}"))?
            .ok_or_else(|| format!("{url} has no Service {SYSTEM_NAMESPACE}/{OPERATOR}; install Labyard"))?;
        journey.is_one_machine = service.data["spec"]["clusterIP"].as_str().is_some_and(is_loopback);

        let Settings { upgrade, left_out, .. } = &journey.settings;
        if journey.is_one_machine && upgrade.is_none() && !left_out.contains(&"upgrade") {
            return Err(format!(
                "the one-machine cluster has no pods for a rollout to restart. Set {}=scripts/restart-local-operator.sh, \
                 or {}=upgrade",
                settings::UPGRADE,
                settings::SKIP
            ));
        }
        Ok(journey)
    }

    pub async fn create_namespace(&self) {
        say!("Namespace {} at {}", self.namespace, self.config.cluster_url);
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        let namespace = serde_json::from_value(namespace).unwrap();
        self.call("a new namespace", self.namespaces().create(&Default::default(), &namespace)).await;

        // Where the kubeconfig has a certificate and no token, the command mints a token for this account.
        let metadata = json!({"name": INSTRUCTOR});
        self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await;
        self.apply(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": INSTRUCTOR},
            "subjects": [{"kind": "ServiceAccount", "name": INSTRUCTOR, "namespace": self.namespace}],
        }))
        .await;
    }

    pub async fn delete_namespace(&self) {
        let (namespaces, name, params) = (self.namespaces(), &self.namespace, DeleteParams::default());
        self.retry("the namespace's deletion", async || namespaces.delete_opt(name, &params).await).await;
        let is_gone = async || matches!(namespaces.get_opt(name).await, Ok(None)).then_some(());
        eventually_within(self.settings.boot_timeout, "the namespace to go", is_gone).await;
    }

    /// Prints what explains a failure. A cluster that does not answer must not keep the clean-up from running.
    pub async fn describe_namespace(&self) {
        let describe = async {
            for kind in ["LabSession", "LabPool", "VirtualMachine", "VirtualMachineInstance"] {
                for object in self.list(kind).await {
                    let status = serde_yaml::to_string(&object["status"]).unwrap();
                    say!("=== Status of {kind} {}\n{status}", text(&object, "/metadata/name"));
                }
            }
            say!("=== Events");
            let mut events = self.list("Event").await;
            events.sort_by_key(|event| event["metadata"]["creationTimestamp"].to_string());
            let columns = [
                "/metadata/creationTimestamp",
                "/involvedObject/kind",
                "/involvedObject/name",
                "/reason",
                "/message",
            ];
            for event in events {
                say!(
                    "{}",
                    columns.map(|at| event.pointer(at).and_then(Value::as_str).unwrap_or("-")).join("  ")
                );
            }
        };
        let _ = std::panic::AssertUnwindSafe(describe).catch_unwind().await;
    }

    // Commands

    /// A program that sees the caller's cluster, which [`Command::new`] hides.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherit = |command: Command, name| match std::env::var_os(name) {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
        ["KUBECONFIG", "LABYARD_HOME", "LABYARD_GATEWAY"].into_iter().fold(Command::new(program), inherit)
    }

    pub fn labyard_command(&self, args: &[&str]) -> Command {
        self.command(binary("labyard")).args(["--namespace", &self.namespace, "--yes"]).args(args)
    }

    pub async fn labyard(&self, args: &[&str]) -> Output {
        within(self.settings.timeout, &format!("labyard {args:?}"), self.labyard_command(args)).await
    }

    /// Runs a command that may take as long as a boot, shows its output as it comes, and asserts that it succeeds.
    pub async fn run_long(&self, what: &str, command: Command) {
        let mut command = command.into_inner();
        let status = within(self.settings.boot_timeout, what, command.stdin(Stdio::null()).status()).await;
        let status = status.unwrap();
        assert!(status.success(), "{what} failed with {status}");
    }

    /// Runs `labyard VERB SESSION --wait`.
    pub async fn labyard_and_wait(&self, verb: &str) {
        self.run_long(&format!("labyard {verb} --wait"), self.labyard_command(&[verb, SESSION, "--wait"]))
            .await;
    }

    pub async fn apply(&self, object: Value) {
        let apply = self.labyard_command(&["apply", "--filename", "-"]).stdin(object.to_string());
        within(self.settings.timeout, "labyard apply", apply).await.success();
    }

    /// Runs a script in the guest, asserts that every line succeeds, and gives what it printed.
    pub async fn bash(&self, script: &str) -> String {
        self.labyard(&["exec", SESSION, "--", "bash", "-euo", "pipefail", "-c", script]).await.success()
    }

    // The Kubernetes API

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.api_in(&self.namespace, kind)
    }

    pub fn api_in(&self, namespace: &str, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &resource(kind))
    }

    fn namespaces(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &resource("Namespace"))
    }

    /// Makes a request once.
    pub async fn call<T>(&self, what: &str, request: impl Future<Output = kube::Result<T>>) -> T {
        within(self.settings.timeout, what, request).await.unwrap_or_else(|error| panic!("{what}: {error}"))
    }

    /// Repeats a request until it succeeds. An API server that shares its cores with a guest drops a few.
    async fn retry<T>(&self, what: &str, request: impl AsyncFn() -> kube::Result<T>) -> T {
        self.wait(what, async || request().await.inspect_err(|error| say!("{what}: {error}")).ok()).await
    }

    pub async fn get_in(&self, namespace: &str, kind: &str, name: &str) -> Option<Value> {
        let api = self.api_in(namespace, kind);
        self.retry(&format!("{kind} {name}"), async || api.get_opt(name).await).await.map(|it| json!(it))
    }

    pub async fn list_in(&self, namespace: &str, kind: &str, labels: &str) -> Vec<Value> {
        let (api, params) = (self.api_in(namespace, kind), ListParams::default().labels(labels));
        let list = self.retry(&format!("the list of {kind}"), async || api.list(&params).await).await;
        list.iter().map(|object| json!(object)).collect()
    }

    pub async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.get_in(&self.namespace, kind, name).await
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.list_in(&self.namespace, kind, "").await
    }

    pub async fn wait<T>(&self, what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
        eventually_within(self.settings.timeout, what, probe).await
    }

    /// Like [`Self::wait`], for what includes a guest's boot or shutdown.
    pub async fn wait_long<T>(&self, what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
        eventually_within(self.settings.boot_timeout, what, probe).await
    }

    // The session

    pub async fn session(&self) -> Value {
        self.get("LabSession", SESSION).await.expect("the session has gone")
    }

    /// Tells this run of the session's guest from any other.
    pub async fn boot(&self) -> Boot {
        let vm = text(&self.session().await, "/status/vmName").to_owned();
        let instance = self.get("VirtualMachineInstance", &vm).await.expect("the session has no instance");
        // A sandbox shares the host's boot id, so the time at which its first process started is added.
        let id = self.bash("echo $(</proc/sys/kernel/random/boot_id) $(cut -d ' ' -f 22 /proc/1/stat)").await;
        Boot { vm, instance_uid: text(&instance, "/metadata/uid").into(), id }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Boot {
    pub vm: String,
    pub instance_uid: String,
    /// As the guest itself tells it.
    pub id: String,
}

pub async fn within<T>(limit: Duration, what: &str, work: impl IntoFuture<Output = T>) -> T {
    timeout(limit, work).await.unwrap_or_else(|_| panic!("gave up after {limit:?} waiting for {what}"))
}

/// The items of a JSON list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_loopback(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn resource(kind: &str) -> ApiResource {
    let group = match kind {
        "VirtualMachine" | "VirtualMachineInstance" => "kubevirt.io",
        "NetworkPolicy" => "networking.k8s.io",
        "EndpointSlice" => "discovery.k8s.io",
        "Deployment" => "apps",
        _ if kind.starts_with("Lab") => "labyard.dev",
        _ => "",
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}
