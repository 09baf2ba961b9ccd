//! The VirtualMachine, and the marks that say whose it is.

use kube::ResourceExt;
use labyard_api::{LabPool, LabSession, Machine, OwnedKind, Size, names};
use serde_json::{Value, json};

use super::{Blueprint, MACHINE, TENANT, object, owner_reference, vm_labels};

/// Room on the node for what provisioning and the learner write outside the data disk.
const ROOT_OVERLAY_BYTES: u64 = 2 << 30;

/// The session that uses a VM, or the pool that keeps it spare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub name: String,
    pub uid: String,
    pub tenancy: Tenancy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenancy {
    Spare,
    /// With a hash of the session's lab and user.
    InUse(String),
}

impl Holder {
    pub fn session(session: &LabSession) -> Self {
        let lab = session.spec.lab.as_ref().map_or("", |lab| lab.as_str());
        let tenant = names::hash(&[lab, session.spec.user.as_deref().unwrap_or_default()]);
        Self {
            name: session.name_any(),
            uid: session.uid().unwrap_or_default(),
            tenancy: Tenancy::InUse(tenant),
        }
    }

    pub fn pool(pool: &LabPool) -> Self {
        Self { name: pool.name_any(), uid: pool.uid().unwrap_or_default(), tenancy: Tenancy::Spare }
    }

    fn mark(&self, metadata: &mut Value) {
        let (kind, label) = match &self.tenancy {
            Tenancy::Spare => ("LabPool", names::POOL_LABEL),
            Tenancy::InUse(tenant) => {
                metadata["annotations"][TENANT] = json!(tenant);
                ("LabSession", names::SESSION_LABEL)
            }
        };
        metadata["labels"][label] = json!(names::label_value(&self.name));
        metadata["ownerReferences"] = owner_reference("labyard.dev/v1", kind, &self.name, &self.uid);
    }

    /// The merge patch that makes a VM this holder's, if it is still at `version`.
    pub fn claim(&self, version: &str) -> Value {
        let mut metadata = json!({"resourceVersion": version, "labels": {names::POOL_LABEL: null}});
        self.mark(&mut metadata);
        json!({"metadata": metadata})
    }
}

pub fn virtual_machine(blueprint: &Blueprint<'_>, running: bool) -> Value {
    let Blueprint { key, machine, holder } = blueprint;
    let spec = json!({
        // Always brings back a guest that powers itself off or loses its node.
        "runStrategy": if running { "Always" } else { "Halted" },
        "template": {"metadata": {"labels": vm_labels(key)}, "spec": instance(&key.name, machine)},
    });
    let mut vm = object(OwnedKind::VirtualMachine, key, vm_labels(key), spec);
    vm["metadata"]["annotations"][MACHINE] = json!(json!(machine).to_string());
    holder.mark(&mut vm["metadata"]);
    vm
}

fn instance(name: &str, machine: &Machine) -> Value {
    let port = labyard_protocol::PORT;
    let mut root = json!({"image": machine.image});
    if let Some(secret) = &machine.image_pull_secret {
        root["imagePullSecret"] = json!(secret);
    }
    // KubeVirt counts neither the overlay nor an emptyDisk towards the pod's storage request.
    let (data, node_storage) = if machine.is_persistent() {
        (json!({"name": "data", "persistentVolumeClaim": {"claimName": name}}), ROOT_OVERLAY_BYTES)
    } else {
        let capacity = machine.disk.size.bytes();
        (
            json!({"name": "data", "emptyDisk": {"capacity": Size::from_bytes(capacity)}}),
            ROOT_OVERLAY_BYTES + capacity,
        )
    };
    let mut spec = json!({
        "hostname": "lab",
        // Only a persistent disk has anything to gain from a clean shutdown.
        "terminationGracePeriodSeconds": if machine.is_persistent() { 60 } else { 0 },
        "domain": {
            "cpu": {"cores": machine.cpu},
            "memory": {"guest": Size::from_bytes(machine.memory.bytes())},
            "resources": {"requests": {"ephemeral-storage": Size::from_bytes(node_storage)}},
            "devices": {
                "rng": {},
                "disks": [
                    {"name": "root", "disk": {"bus": "virtio"}},
                    {"name": "data", "disk": {"bus": "virtio"}, "serial": names::DATA_DISK_SERIAL},
                    {"name": "cloud-init", "disk": {"bus": "virtio"}},
                ],
                // Masquerade forwards every port unless some are listed.
                "interfaces": [{
                    "name": "default",
                    "model": "virtio",
                    "masquerade": {},
                    "ports": [{"name": names::GRADING_PORT_NAME, "port": port, "protocol": "TCP"}],
                }],
            },
        },
        "networks": [{"name": "default", "pod": {}}],
        "volumes": [
            {"name": "root", "containerDisk": root},
            data,
            {"name": "cloud-init", "cloudInitNoCloud": {"secretRef": {"name": name}}},
        ],
        // Quick to pass, and slow to fail while a learner keeps the guest busy.
        "readinessProbe": {
            "httpGet": {"path": labyard_protocol::READY_PATH, "port": port},
            "periodSeconds": 2,
            "timeoutSeconds": 2,
            "failureThreshold": 15,
        },
    });
    if !machine.node_selector.is_empty() {
        spec["nodeSelector"] = json!(machine.node_selector);
    }
    if let Some(architecture) = machine.node_selector.get("kubernetes.io/arch") {
        spec["architecture"] = json!(architecture);
    }
    if !machine.tolerations.is_empty() {
        spec["tolerations"] = json!(machine.tolerations);
    }
    spec
}
