//! One test's namespace, which shows what is in it if the test fails.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::net::SocketAddr;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{self as core, Secret, Service};
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use labyard_protocol::Agent;
use serde_json::{Value, json};

use crate::wait::{PATIENCE, poll};
use crate::{Cluster, Command};

pub struct Namespace {
    pub name: String,
    pub client: Client,
    pub cluster: Cluster,
}

impl Namespace {
    /// A fresh namespace on the shared simulated cluster.
    pub async fn shared() -> Self {
        Cluster::shared().await.namespace().await
    }

    pub(crate) async fn open(cluster: Cluster, name: String) -> Self {
        Self { name, client: cluster.client().await, cluster }
    }

    pub(crate) async fn create(cluster: Cluster) -> Self {
        let client = cluster.client().await;
        let wanted = serde_json::from_value(json!({"metadata": {"generateName": "test-"}})).unwrap();
        let made = Api::<core::Namespace>::all(client.clone()).create(&Default::default(), &wanted).await;
        Self { name: made.unwrap().name_any(), client, cluster }
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// An untyped API for a kind such as `VirtualMachine`.
    pub fn dynamic(&self, kind: &str) -> Api<DynamicObject> {
        let group = match kind {
            "VirtualMachine" | "VirtualMachineInstance" => "kubevirt.io",
            "NetworkPolicy" => "networking.k8s.io",
            "Role" | "RoleBinding" => "rbac.authorization.k8s.io",
            _ if kind.starts_with("Lab") || kind == "LtiRegistration" => "labyard.dev",
            _ => "",
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Api::namespaced_with(self.client.clone(), &self.name, &resource)
    }

    /// Applies one object, in YAML or JSON, with strict validation, and gives what was stored.
    pub async fn try_apply(&self, object: impl ToString) -> kube::Result<Value> {
        let object: Value = serde_yaml::from_str(&object.to_string()).unwrap();
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        let params = PatchParams::apply("test").force().validation_strict();
        self.dynamic(kind).patch(name, &params, &Patch::Apply(&object)).await.map(|stored| json!(stored))
    }

    pub async fn apply(&self, object: impl ToString) -> Value {
        self.try_apply(object).await.unwrap()
    }

    /// Creates a LabSession with this spec.
    pub async fn session(&self, name: &str, spec: Value) -> Value {
        self.resource("LabSession", name, spec).await
    }

    pub async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.dynamic(kind).get_opt(name).await.unwrap().map(|object| json!(object))
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.dynamic(kind)
            .list(&Default::default())
            .await
            .unwrap()
            .iter()
            .map(|object| json!(object))
            .collect()
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        json!(self.dynamic(kind).patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap())
    }

    /// Asks for deletion, without waiting for it.
    pub async fn delete(&self, kind: &str, name: &str) {
        self.dynamic(kind).delete(name, &DeleteParams::background()).await.unwrap();
    }

    /// Waits until the object exists and `wanted` holds for it.
    pub async fn wait(&self, kind: &str, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut last = None;
        let found = poll(self.cluster.boot_patience(), async || {
            last = self.get(kind, name).await;
            last.clone().filter(&wanted)
        });
        found.await.unwrap_or_else(|| panic!("gave up waiting on {kind} {name}, which is {:#}", json!(last)))
    }

    /// Like [`Self::wait`], for a typed object.
    async fn wait_for<K>(&self, name: &str, wanted: impl Fn(&K) -> bool) -> K
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Debug,
    {
        let typed = |object: &Value| serde_json::from_value(object.clone()).unwrap();
        typed(&self.wait(&K::kind(&()), name, |object| wanted(&typed(object))).await)
    }

    pub async fn gone(&self, kind: &str, name: &str) {
        let gone = poll(PATIENCE, async || self.get(kind, name).await.is_none().then_some(())).await;
        assert!(gone.is_some(), "{kind} {name} is still there");
    }

    /// Waits for a session to be Ready, and fails at once if it is Failed.
    pub async fn ready(&self, session: &str) -> Value {
        let settled = |s: &Value| matches!(s["status"]["phase"].as_str(), Some("Ready" | "Failed"));
        let session = self.wait("LabSession", session, settled).await;
        assert_eq!(session["status"]["phase"], "Ready", "{:#}", session["status"]);
        session
    }

    /// The address of a session's grading Service, and its agent's token.
    pub async fn guest(&self, session: &str) -> (SocketAddr, String) {
        let session = self.wait("LabSession", session, |s| s["status"]["serviceName"].is_string()).await;
        let name = |field: &str| session["status"][field].as_str().unwrap();
        let service: Service = self.wait_for(name("serviceName"), |_| true).await;
        let secret: Secret = self.wait_for(name("vmName"), |_| true).await;
        let ip = service.spec.unwrap().cluster_ip.unwrap().parse().unwrap();
        let token = String::from_utf8(secret.data.unwrap().remove("token").unwrap().0).unwrap();
        (SocketAddr::new(ip, labyard_protocol::PORT), token)
    }

    /// A client for a session's agent, which bypasses the gateway.
    pub async fn agent(&self, session: &str) -> Agent {
        let (address, token) = self.guest(session).await;
        Agent::new(address, token)
    }

    /// The token of a ServiceAccount that has a ClusterRole, such as `labyard-backend`, in this namespace.
    pub async fn token(&self, cluster_role: &str) -> String {
        let metadata = json!({"name": cluster_role});
        self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await;
        self.apply(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster_role},
            "subjects": [{"kind": "ServiceAccount", "name": cluster_role, "namespace": self.name}],
        }))
        .await;
        self.kubectl(["create", "token", cluster_role]).await.success().trim().into()
    }

    /// `labyard -n NAMESPACE ...`
    pub fn labyard(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.cluster.labyard(["-n", &self.name]).args(args)
    }

    /// `kubectl -n NAMESPACE ...`
    pub fn kubectl(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.cluster.kubectl(["-n", &self.name]).args(args)
    }

    fn dump(&self) {
        let status = r#"-o=jsonpath={range .items[*]}{.kind}/{.metadata.name} {.status}{"\n"}{end}"#;
        for args in [["labsessions,virtualmachines", status], ["events,services,networkpolicies", "-owide"]] {
            let mut kubectl = self.kubectl(["get", "--request-timeout=10s"]).args(args).into_inner();
            if let Ok(output) = kubectl.as_std_mut().output() {
                eprintln!("--- {} in {}\n{}", args[0], self.name, String::from_utf8_lossy(&output.stdout));
            }
        }
        for process in ["operator", "node"] {
            let log = self.cluster.log(process);
            let lines: Vec<_> = log.lines().filter(|line| line.contains(&self.name)).collect();
            eprintln!("--- {process} log\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.dump();
        }
    }
}
