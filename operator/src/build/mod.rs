//! The objects that make up a machine, built from a [`Blueprint`] with no I/O.

mod network;
mod user_data;
mod vm;

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::api::ApiResource;
use kube::core::GroupVersionKind;
use labyard_api::{Machine, OwnedKind, Size, names};
use serde_json::{Value, json};

pub use network::{egress_policy, namespace_policy};
pub use user_data::{check, provisioning, user_data};
pub use vm::{Holder, Tenancy, virtual_machine};

use crate::runtime::Key;

/// A hash of what the operator last wrote, which tells its own updates from hand edits.
pub const RENDERED: &str = "labyard.dev/rendered";
/// On a VM: its resolved machine as JSON, so that a session that has lost its status can adopt it.
pub const MACHINE: &str = "labyard.dev/machine";
/// On a VM in use: a hash of its session's lab and user, so that nobody else adopts it.
pub const TENANT: &str = "labyard.dev/tenant";
/// On a VM: the UID of the instance whose provisioning egress has been closed for good.
pub const CLOSED_FOR: &str = "labyard.dev/closed-for";
/// On a VM in use: the UID of its instance and when that began to run, which its opening is timed from.
pub const RUNNING_SINCE: &str = "labyard.dev/running-since";

/// What one machine should be.
pub struct Blueprint<'a> {
    /// The name that the VM and all of its objects share.
    pub key: Key,
    pub machine: &'a Machine,
    pub holder: Holder,
}

pub fn resource(kind: OwnedKind) -> ApiResource {
    let (group, plural) = match kind {
        OwnedKind::NetworkPolicy => ("networking.k8s.io", "networkpolicies"),
        OwnedKind::PersistentVolumeClaim => ("", "persistentvolumeclaims"),
        OwnedKind::Secret => ("", "secrets"),
        OwnedKind::Service => ("", "services"),
        OwnedKind::VirtualMachine => ("kubevirt.io", "virtualmachines"),
    };
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", &format!("{kind:?}")), plural)
}

/// The part of an object that is not its metadata.
pub fn content_field(kind: OwnedKind) -> &'static str {
    if kind == OwnedKind::Secret { "data" } else { "spec" }
}

pub fn content_hash(content: &Value) -> String {
    names::hash(&[&content.to_string()])
}

fn object(kind: OwnedKind, key: &Key, labels: BTreeMap<&str, &str>, content: Value) -> Value {
    let mut object = json!({
        "apiVersion": resource(kind).api_version,
        "kind": kind,
        "metadata": {
            "name": key.name,
            "namespace": key.namespace,
            "labels": labels,
            "annotations": {RENDERED: content_hash(&content)},
        },
    });
    object[content_field(kind)] = content;
    object
}

fn owner_reference(api_version: &str, kind: &str, name: &str, uid: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
}

fn vm_labels(vm: &Key) -> BTreeMap<&str, &str> {
    BTreeMap::from([(names::MANAGED_BY, names::MANAGER), (names::VM_LABEL, &vm.name)])
}

/// The VM owns everything else, so that claiming a spare is one write.
fn child(kind: OwnedKind, vm: &Key, vm_uid: &str, content: Value) -> Value {
    let mut child = object(kind, vm, vm_labels(vm), content);
    child["metadata"]["ownerReferences"] =
        owner_reference("kubevirt.io/v1", "VirtualMachine", &vm.name, vm_uid);
    child
}

pub fn secret(vm: &Key, vm_uid: &str, user_data: &str, token: &str) -> Value {
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    let data = json!({names::USER_DATA_KEY: encode(user_data), names::TOKEN_KEY: encode(token)});
    child(OwnedKind::Secret, vm, vm_uid, data)
}

pub fn service(vm: &Key, vm_uid: &str) -> Value {
    let port = labyard_protocol::PORT;
    let spec = json!({
        "type": "ClusterIP",
        "selector": {names::VM_LABEL: vm.name},
        "ports": [{"name": names::GRADING_PORT_NAME, "port": port, "targetPort": port, "protocol": "TCP"}],
        // The operator follows provisioning through this Service, long before the guest is ready.
        "publishNotReadyAddresses": true,
    });
    child(OwnedKind::Service, vm, vm_uid, spec)
}

pub fn volume_claim(vm: &Key, vm_uid: &str, machine: &Machine) -> Option<Value> {
    machine.is_persistent().then(|| {
        let storage = Size::from_bytes(machine.disk.size.bytes());
        let mut spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}});
        if let Some(class) = &machine.disk.storage_class {
            spec["storageClassName"] = json!(class);
        }
        child(OwnedKind::PersistentVolumeClaim, vm, vm_uid, spec)
    })
}
