//! Reads all that the checks judge. What cannot be read costs only the checks that need it.

use std::net::IpAddr;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ListParams, PostParams};
use labyard_api::names::{self, OPERATOR, SYSTEM_NAMESPACE};
use labyard_api::{BadConfig, Config, Lab, LabClass, LabPool, LtiRegistration};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::{self, Cluster};
use crate::gateway::{Gateway, OWN_DEPLOYMENT};
use crate::options::Options;

/// A fact, or why it could not be read.
pub type Seen<T> = Result<T, Unseen>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unseen {
    /// The caller may not look, which says nothing against the cluster.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Failed(String),
}

/// Lets `?` pass on a fact that was only borrowed.
impl From<&Self> for Unseen {
    fn from(unseen: &Self) -> Self {
        unseen.clone()
    }
}

/// A verb, an API group and a resource.
type Permission = (&'static str, &'static str, &'static str);

const YOU_NEED: [Permission; 6] = [
    ("list", "labyard.dev", "labs"),
    ("list", "labyard.dev", "labsessions"),
    ("create", "labyard.dev", "labsessions"),
    ("patch", "labyard.dev", "labsessions"),
    ("delete", "labyard.dev", "labsessions"),
    ("create", "labyard.dev", "labsessions/exec"),
];
const OPERATOR_NEEDS: [Permission; 8] = [
    ("watch", "labyard.dev", "labsessions"),
    ("patch", "labyard.dev", "labsessions/status"),
    ("create", "kubevirt.io", "virtualmachines"),
    ("watch", "kubevirt.io", "virtualmachineinstances"),
    ("create", "", "secrets"),
    ("create", "", "services"),
    ("create", "", "persistentvolumeclaims"),
    ("create", "networking.k8s.io", "networkpolicies"),
];
const GATEWAY_NEEDS: [Permission; 5] = [
    ("watch", "labyard.dev", "labsessions"),
    ("patch", "labyard.dev", "labsessions/status"),
    ("create", "labyard.dev", "labresults"),
    ("watch", "", "secrets"),
    ("watch", "", "services"),
];

/// An object that does not exist is null.
pub struct Facts {
    pub now: Timestamp,
    pub namespace: String,
    pub kubernetes: String,
    pub missing_kinds: Seen<Vec<String>>,
    pub kubevirt: Seen<Value>,
    pub nodes: Seen<Vec<Value>>,
    pub storage_classes: Seen<Vec<Value>>,
    pub namespace_object: Seen<Value>,
    pub quotas: Seen<Vec<Value>>,
    pub limit_ranges: Seen<Vec<Value>>,
    /// Cilium's ConfigMap, in whichever namespace it is.
    pub cilium: Seen<Vec<Value>>,
    /// The Services that a mirror or the proxy could be. They are read only if the settings name one.
    pub other_services: Seen<Vec<Value>>,
    pub service: Seen<Value>,
    pub deployment: Seen<Value>,
    /// Null unless the gateway has a Deployment of its own.
    pub gateway_deployment: Seen<Value>,
    pub lease: Seen<Value>,
    pub config_map: Seen<Value>,
    /// The metadata of the Secret that holds the operator's key.
    pub key: Seen<Value>,
    /// Those of the setting `namespaces` in which the operator may not list sessions.
    pub lost_namespaces: Seen<Vec<String>>,
    pub gateway: Result<(), String>,
    /// Whether a name under `previews.domain` reaches the gateway. It is tried only if that is set.
    pub previews: Result<(), String>,
    pub denied_to_you: Seen<Vec<String>>,
    pub denied_to_operator: Seen<Vec<String>>,
    pub denied_to_gateway: Seen<Vec<String>>,
    pub labs: Seen<Vec<Lab>>,
    pub classes: Seen<Vec<LabClass>>,
    pub pools: Seen<Vec<LabPool>>,
    pub registrations: Seen<Vec<LtiRegistration>>,
}

impl Facts {
    pub async fn gather(cluster: &Cluster, options: &Options) -> Result<Self> {
        let kubernetes = cluster.call(cluster.client.apiserver_version()).await?.git_version;
        let here = Some(cluster.namespace.as_str());
        let own = |version, kind| get(cluster, version, kind, Some(SYSTEM_NAMESPACE), OPERATOR);
        let gateway = async { Gateway::connect(cluster, options).await?.ping().await };
        let kubevirts = list(cluster, "kubevirt.io/v1", "KubeVirt", None, "").await;
        let secrets = Api::<Secret>::namespaced(cluster.client.clone(), SYSTEM_NAMESPACE);
        let key = read(cluster, secrets.get_metadata_opt(names::KEY_SECRET)).await;
        let cilium = ListParams::default().fields("metadata.name=cilium-config");
        let mut facts = Self {
            namespace: cluster.namespace.clone(),
            kubernetes,
            missing_kinds: missing_kinds(cluster).await,
            kubevirt: kubevirts.map(|found| found.into_iter().next().unwrap_or_default()),
            nodes: list(cluster, "v1", "Node", None, "").await,
            storage_classes: list(cluster, "storage.k8s.io/v1", "StorageClass", None, "").await,
            namespace_object: get(cluster, "v1", "Namespace", None, &cluster.namespace).await,
            quotas: list(cluster, "v1", "ResourceQuota", here, "").await,
            limit_ranges: list(cluster, "v1", "LimitRange", here, "").await,
            cilium: select(cluster, "v1", "ConfigMap", None, cilium).await,
            other_services: Ok(Vec::new()),
            service: own("v1", "Service").await,
            deployment: own("apps/v1", "Deployment").await,
            gateway_deployment: get(cluster, "apps/v1", "Deployment", Some(SYSTEM_NAMESPACE), OWN_DEPLOYMENT)
                .await,
            config_map: own("v1", "ConfigMap").await,
            key: key.map(|secret| json!(secret.map(|secret| secret.metadata))),
            lost_namespaces: Ok(Vec::new()),
            now: Timestamp::now(),
            lease: own("coordination.k8s.io/v1", "Lease").await,
            gateway: gateway.await.map_err(|error| format!("{error:#}")),
            previews: Ok(()),
            denied_to_you: denied(cluster, &cluster.namespace, None, &YOU_NEED).await,
            denied_to_operator: denied(cluster, &cluster.namespace, Some(OPERATOR), &OPERATOR_NEEDS).await,
            denied_to_gateway: Ok(Vec::new()),
            labs: list(cluster, "labyard.dev/v1", "Lab", here, "").await.map(readable),
            classes: list(cluster, "labyard.dev/v1", "LabClass", here, "").await.map(readable),
            pools: list(cluster, "labyard.dev/v1", "LabPool", here, "").await.map(readable),
            registrations: list(cluster, "labyard.dev/v1", "LtiRegistration", here, "").await.map(readable),
        };
        facts.lost_namespaces = lost_namespaces(cluster, facts.config().namespaces).await;
        if facts.gateway_deployment.as_ref().is_ok_and(Value::is_object) {
            facts.denied_to_gateway =
                denied(cluster, &cluster.namespace, Some(OWN_DEPLOYMENT), &GATEWAY_NEEDS).await;
        }
        if let Some(domain) = facts.config().previews.domain.filter(|_| facts.gateway.is_ok()) {
            let reached = async { Gateway::connect(cluster, options).await?.reach_previews(&domain).await };
            facts.previews = reached.await.map_err(|error| format!("{error:#}"));
        }
        if facts.config().download_urls().next().is_some() {
            facts.other_services =
                list(cluster, "v1", "Service", None, &format!("!{}", names::VM_LABEL)).await;
        }
        Ok(facts)
    }

    pub fn settings(&self) -> Seen<Result<Config, BadConfig>> {
        let text = self.config_map.as_ref()?["data"][names::CONFIG_KEY].as_str().unwrap_or_default();
        Ok(Config::parse(text))
    }

    /// The settings, or the defaults if they cannot be had, which the check of the settings then says.
    pub fn config(&self) -> Config {
        self.settings().ok().and_then(Result::ok).unwrap_or_default()
    }

    pub fn service_address(&self) -> Option<IpAddr> {
        self.service.as_ref().ok()?["spec"]["clusterIP"].as_str()?.parse().ok()
    }

    /// Whether this is `labyard local up`'s cluster, whose node stands in for KubeVirt and the kubelet.
    pub fn is_local(&self) -> bool {
        self.service_address().is_some_and(|address| address.is_loopback())
            && !self.kubevirt.as_ref().is_ok_and(Value::is_object)
    }
}

/// Objects of a kind that match a label selector. A kind that the cluster does not know has none.
pub async fn list(
    cluster: &Cluster,
    version: &str,
    kind: &str,
    namespace: Option<&str>,
    labels: &str,
) -> Seen<Vec<Value>> {
    select(cluster, version, kind, namespace, ListParams::default().labels(labels)).await
}

async fn select(
    cluster: &Cluster,
    version: &str,
    kind: &str,
    namespace: Option<&str>,
    params: ListParams,
) -> Seen<Vec<Value>> {
    let api = cluster.dynamic(&cluster::resource(version, kind), namespace);
    let objects = async {
        match api.list(&params).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            listed => Ok(listed?.iter().map(|object| json!(object)).collect()),
        }
    };
    read(cluster, objects).await
}

async fn get(
    cluster: &Cluster,
    version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Seen<Value> {
    let api = cluster.dynamic(&cluster::resource(version, kind), namespace);
    read(cluster, api.get_opt(name)).await.map(|object| json!(object))
}

fn readable<K: DeserializeOwned>(objects: Vec<Value>) -> Vec<K> {
    objects.into_iter().filter_map(|object| serde_json::from_value(object).ok()).collect()
}

pub async fn read<T>(cluster: &Cluster, request: impl Future<Output = kube::Result<T>>) -> Seen<T> {
    // The rest of an error is advice that was meant for other commands.
    let cause = |error: anyhow::Error| format!("{error:#}").lines().next().unwrap_or_default().to_owned();
    match cluster.attempt(request).await {
        Ok(Err(status)) if status.code == 403 => Err(Unseen::Forbidden(status.message)),
        reply => reply.and_then(|reply| cluster.accept(reply)).map_err(|error| Unseen::Failed(cause(error))),
    }
}

async fn missing_kinds(cluster: &Cluster) -> Seen<Vec<String>> {
    let served = async {
        match cluster.client.list_api_group_resources("labyard.dev/v1").await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            served => Ok(served?.resources),
        }
    };
    let served = read(cluster, served).await?;
    let kinds = labyard_api::crds().into_iter().map(|crd| crd.spec.names.kind);
    Ok(kinds.filter(|kind| served.iter().all(|resource| resource.kind != *kind)).collect())
}

/// A namespace that is deleted takes the operator's RoleBinding with it.
async fn lost_namespaces(cluster: &Cluster, watched: Vec<String>) -> Seen<Vec<String>> {
    let mut lost = Vec::new();
    for namespace in watched {
        if !denied(cluster, &namespace, Some(OPERATOR), &[("list", "labyard.dev", "labsessions")])
            .await?
            .is_empty()
        {
            lost.push(namespace);
        }
    }
    Ok(lost)
}

/// Which of `needs` the caller, or else one of Labyard's ServiceAccounts, lacks in a namespace.
async fn denied(
    cluster: &Cluster,
    namespace: &str,
    account: Option<&str>,
    needs: &[Permission],
) -> Seen<Vec<String>> {
    let mut denied = Vec::new();
    for (verb, group, path) in needs {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let mut spec = json!({"resourceAttributes": {
            "namespace": namespace, "verb": verb, "group": group,
            "resource": resource, "subresource": subresource,
        }});
        let is_allowed = match account {
            None => review::<SelfSubjectAccessReview>(cluster, spec).await,
            Some(account) => {
                spec["user"] = json!(format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{account}"));
                review::<SubjectAccessReview>(cluster, spec).await
            }
        };
        if !is_allowed? {
            denied.push(format!("{verb} {path}"));
        }
    }
    Ok(denied)
}

async fn review<K>(cluster: &Cluster, spec: Value) -> Seen<bool>
where
    K: kube::Resource<DynamicType = ()> + Clone + DeserializeOwned + serde::Serialize + std::fmt::Debug,
{
    let ask = async {
        let question = serde_json::from_value(json!({"spec": spec})).map_err(kube::Error::SerdeError)?;
        Api::<K>::all(cluster.client.clone()).create(&PostParams::default(), &question).await
    };
    let answer = read(cluster, ask).await?;
    Ok(json!(answer)["status"]["allowed"] == true)
}

#[cfg(test)]
impl Facts {
    /// A real cluster with nothing wrong.
    pub fn healthy() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let is_default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
        Self {
            now,
            namespace: "labs".into(),
            kubernetes: "v1.35.1-eks-1".into(),
            missing_kinds: Ok(Vec::new()),
            kubevirt: Ok(json!({"status": {"phase": "Deployed", "observedKubeVirtVersion": "v1.9.0"}})),
            nodes: Ok(vec![json!({"status": {"allocatable": {"devices.kubevirt.io/kvm": "1k"}}})]),
            storage_classes: Ok(vec![json!({"metadata": {"name": "fast", "annotations": is_default}})]),
            namespace_object: Ok(json!({})),
            quotas: Ok(Vec::new()),
            limit_ranges: Ok(Vec::new()),
            cilium: Ok(Vec::new()),
            other_services: Ok(Vec::new()),
            service: Ok(json!({"spec": {"clusterIP": "192.0.2.1"}})),
            deployment: Ok(json!({"spec": {"replicas": 2}, "status": {"availableReplicas": 2}})),
            gateway_deployment: Ok(Value::Null),
            lease: Ok(json!({"spec": {"holderIdentity": "labyard-0", "renewTime": now}})),
            config_map: Ok(Value::Null),
            key: Ok(json!({})),
            lost_namespaces: Ok(Vec::new()),
            gateway: Ok(()),
            previews: Ok(()),
            denied_to_you: Ok(Vec::new()),
            denied_to_operator: Ok(Vec::new()),
            denied_to_gateway: Ok(Vec::new()),
            labs: Ok(Vec::new()),
            classes: Ok(Vec::new()),
            pools: Ok(Vec::new()),
            registrations: Ok(Vec::new()),
        }
    }

    pub fn set_config(&mut self, yaml: &str) {
        self.config_map = Ok(json!({"data": {names::CONFIG_KEY: yaml}}));
    }

    /// Each check that is not Ok, as `name Outcome`.
    pub fn troubles(&self) -> Vec<String> {
        let checks =
            super::judge(self).into_iter().filter(|check| check.verdict.outcome != super::Outcome::Ok);
        checks.map(|check| format!("{} {:?}", check.name, check.verdict.outcome)).collect()
    }
}
