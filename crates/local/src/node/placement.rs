//! Whether a guest may run here: the scheduler's answer, and the namespace quota's.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::DynamicObject;
use kube::{Api, Client, Resource, ResourceExt};
use labyard_api::names;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::world::{Topic, World, namespace};
use super::{Capacity, api};
use crate::kubevirt::NODE_NAME;
use crate::kubevirt::spec::InstanceSpec;
use crate::tools::ARCH;

const NODE_LABELS: [(&str, &str); 4] = [
    ("kubernetes.io/arch", ARCH),
    ("kubernetes.io/os", "linux"),
    ("kubernetes.io/hostname", NODE_NAME),
    ("kubevirt.io/schedulable", "true"),
];

pub struct Scheduler {
    capacity: Capacity,
    overcommits: bool,
    reserved: Arc<Mutex<u64>>,
}

/// A guest's share of the node's memory, given back on drop.
pub struct Reservation {
    bytes: u64,
    reserved: Arc<Mutex<u64>>,
}

impl Scheduler {
    pub fn new(capacity: Capacity, overcommits: bool) -> Self {
        Self { capacity, overcommits, reserved: Arc::default() }
    }

    pub fn place(&self, spec: &InstanceSpec) -> Result<Reservation, String> {
        let matches = spec.node_selector.iter().all(|(key, value)| NODE_LABELS.contains(&(key, value)))
            && spec.architecture.as_ref().is_none_or(|architecture| architecture == ARCH);
        let mut reserved = self.reserved.lock();
        let why = if !matches {
            "node(s) didn't match Pod's node affinity/selector"
        } else if spec.cpus() > self.capacity.cpus {
            "Insufficient cpu"
        } else if spec.pod_memory() > self.capacity.memory_bytes.saturating_sub(*reserved) {
            "Insufficient memory"
        } else {
            return Ok(self.reserve(&mut reserved, spec));
        };
        Err(format!("0/1 nodes are available: 1 {why}."))
    }

    /// Counts a guest that already runs.
    pub fn keep(&self, spec: &InstanceSpec) -> Reservation {
        self.reserve(&mut self.reserved.lock(), spec)
    }

    fn reserve(&self, reserved: &mut u64, spec: &InstanceSpec) -> Reservation {
        let bytes = if self.overcommits { 0 } else { spec.pod_memory() };
        *reserved += bytes;
        Reservation { bytes, reserved: self.reserved.clone() }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        *self.reserved.lock() -= self.bytes;
    }
}

pub fn launcher_name(vmi: &impl Resource) -> String {
    let suffix: String = vmi.uid().unwrap_or_default().chars().take(5).collect();
    format!("virt-launcher-{}-{suffix}", vmi.name_any())
}

/// A real Pod that never runs, for the API server's quota to count or refuse, and for its log to be asked for.
/// A guest that has neither a quota nor a console is spared the writes.
pub struct QuotaPod {
    pods: Api<Pod>,
    namespace: [Topic; 1],
    name: String,
    labels: BTreeMap<String, String>,
    owner: Value,
    pub has_console: bool,
    exists: bool,
}

impl QuotaPod {
    pub fn new(client: Client, vmi: &DynamicObject) -> Self {
        let mut labels = vmi.labels().clone();
        labels.insert("kubevirt.io".into(), "virt-launcher".into());
        labels.insert(names::VMI_UID_LABEL.into(), vmi.uid().unwrap_or_default());
        Self {
            pods: Api::namespaced(client, &namespace(vmi)),
            namespace: [Topic::Namespace(namespace(vmi))],
            name: launcher_name(vmi),
            labels,
            has_console: false,
            owner: api::controller("VirtualMachineInstance", vmi),
            exists: false,
        }
    }

    pub async fn ensure(&mut self, world: &World, spec: &InstanceSpec) -> Result<()> {
        let quotas = world.quotas.under(&self.namespace);
        if self.exists || quotas.is_empty() && !self.has_console {
            return Ok(());
        }
        let quotas: Vec<_> = quotas.iter().map(|quota| json!({"spec": quota.spec})).collect();
        let pod = serde_json::from_value(json!({
            "metadata": {"name": self.name, "labels": self.labels, "ownerReferences": [self.owner]},
            "spec": {
                "containers": containers(spec, &quotas),
                "nodeName": NODE_NAME,
                // No kubelet would confirm that it has ended.
                "terminationGracePeriodSeconds": 0,
            },
        }))?;
        // Quota is checked before the name is, so a pod from before a restart would be refused too.
        if self.pods.get_metadata_opt(&self.name).await?.is_none() {
            match self.pods.create(&Default::default(), &pod).await {
                Err(kube::Error::Api(status)) => bail!("{}", status.message),
                outcome => outcome?,
            };
        }
        self.exists = true;
        Ok(())
    }

    pub async fn delete(&self, world: &World) -> Result<()> {
        if !self.exists && world.quotas.under(&self.namespace).is_empty() {
            return Ok(());
        }
        api::settled(self.pods.delete(&self.name, &Default::default()).await)
    }
}

fn containers(spec: &InstanceSpec, quotas: &[Value]) -> Vec<Value> {
    let mut containers = Vec::new();
    for (name, amounts) in spec.pod_cost(quotas) {
        let mut resources = json!({});
        for (line, amount) in amounts {
            let Some((part, resource)) = line.split_once('.') else { continue };
            resources[part][resource] =
                json!(format!("{amount}{}", if resource == "cpu" { "m" } else { "" }));
        }
        containers.push(json!({"name": name, "image": "virt-launcher", "resources": resources}));
    }
    containers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(value: Value) -> InstanceSpec {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn memory_that_one_guest_gives_back_lets_the_next_in() {
        let scheduler = Scheduler::new(Capacity { cpus: 4, memory_bytes: 4 << 30 }, false);
        let guest = spec(json!({"domain": {"memory": {"guest": "2Gi"}}}));
        let first = scheduler.place(&guest).unwrap();
        assert!(scheduler.place(&guest).err().unwrap().contains("Insufficient memory"));
        drop(first);
        assert!(scheduler.place(&guest).is_ok());
    }

    #[test]
    fn a_selector_must_match_the_node() {
        let scheduler = Scheduler::new(Capacity { cpus: 4, memory_bytes: 4 << 30 }, true);
        assert!(scheduler.place(&spec(json!({"nodeSelector": {"kubernetes.io/os": "linux"}}))).is_ok());
        assert!(scheduler.place(&spec(json!({"nodeSelector": {"gpu": "yes"}}))).is_err());
    }
}
