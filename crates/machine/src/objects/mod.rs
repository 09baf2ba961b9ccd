//! The Kubernetes objects that make up a machine. [`Part::all`] is the only list of them.
//! The first of a session's named machines also has the policy of their private network.

mod holder;
mod network;
mod vm;

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaimSpec, ServicePort, ServiceSpec, VolumeResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube_core::{ApiResource, GroupVersionKind, ObjectMeta};
use labyard_api::{Machine, MachineStatus, OwnedKind, PrivateNetwork, Size, names};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::holder::{Holder, Place, Tenancy};
pub use self::network::namespace_policy;
pub(crate) use self::vm::PROBE_TOLERANCE;
use crate::resolve::{self, ValidMachine};
use crate::{Installation, Key};

/// A hash of what the operator last wrote, which tells its own updates from hand edits.
pub const RENDERED: &str = "labyard.dev/rendered";
/// On a VM: its resolved machine as JSON, so that a session that has lost its status can adopt it.
pub const MACHINE: &str = "labyard.dev/machine";
/// On a VM in use: a hash of its session's lab and user, so that nobody else adopts it.
pub const TENANT: &str = "labyard.dev/tenant";
/// On the VM of a named machine: its [`Place`], so that a session that has lost its status knows which is which.
pub const PLACE: &str = "labyard.dev/place";
/// On a Secret: the UID of the instance that had already booted from it when its user-data was replaced.
pub const OUTDATED_INSTANCE: &str = "labyard.dev/outdated-instance";

const PRIVATE_NETWORK_PORT_NAME: &str = "private-network";

pub const KINDS: [OwnedKind; 5] = [
    OwnedKind::NetworkPolicy,
    OwnedKind::PersistentVolumeClaim,
    OwnedKind::Secret,
    OwnedKind::Service,
    OwnedKind::VirtualMachine,
];

/// One of a machine's objects, with whatever varies during its life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Vm {
        running: bool,
    },
    Secret,
    Service,
    VolumeClaim,
    NamespacePolicy,
    EgressPolicy(Egress),
    /// Opens the private network's port among these instances of these VMs.
    PrivatePolicy {
        vms: Vec<String>,
        guests: Vec<String>,
    },
}

/// What a guest may reach, beyond what its machine allows for good. An opening names the one instance that it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Egress {
    /// Downloads, DNS and the canary.
    Provisioning(String),
    /// The agent's download and the canary, for a disk that holds all the rest.
    Resume(String),
    /// Only the canary, for an isolation test that has outlasted the downloads.
    Canary(String),
    Closed,
}

impl Part {
    pub fn all(running: bool, egress: Egress) -> [Self; 6] {
        use Part::{EgressPolicy, NamespacePolicy, Secret, Service, Vm, VolumeClaim};
        [Vm { running }, Secret, Service, VolumeClaim, NamespacePolicy, EgressPolicy(egress)]
    }

    pub fn private_policy(machines: &[MachineStatus], network: &PrivateNetwork) -> Self {
        let vms = machines.iter().filter_map(|machine| machine.vm_name.clone()).collect();
        Self::PrivatePolicy { vms, guests: network.guests.clone() }
    }

    pub fn kind(&self) -> OwnedKind {
        match self {
            Self::Vm { .. } => OwnedKind::VirtualMachine,
            Self::Secret => OwnedKind::Secret,
            Self::Service => OwnedKind::Service,
            Self::VolumeClaim => OwnedKind::PersistentVolumeClaim,
            Self::NamespacePolicy | Self::EgressPolicy(_) | Self::PrivatePolicy { .. } => {
                OwnedKind::NetworkPolicy
            }
        }
    }

    pub fn key(&self, vm: &Key) -> Key {
        match self {
            Self::NamespacePolicy => vm.sibling(names::NAMESPACE_POLICY),
            Self::PrivatePolicy { .. } => vm.sibling(&format!("{}-network", vm.name)),
            _ => vm.clone(),
        }
    }
}

/// A machine, the name of its VM, and whose it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub key: Key,
    pub machine: ValidMachine,
    pub holder: Holder,
}

/// An object as the operator would write it.
#[derive(Clone, Debug)]
pub struct Object {
    pub kind: OwnedKind,
    pub metadata: ObjectMeta,
    /// The spec, or a Secret's data.
    pub content: Value,
}

impl Object {
    fn new(kind: OwnedKind, key: &Key, labels: BTreeMap<String, String>, content: impl Serialize) -> Self {
        let content = json!(content);
        let metadata = ObjectMeta {
            name: Some(key.name.clone()),
            namespace: Some(key.namespace.clone()),
            labels: Some(labels),
            annotations: Some(string_map([(RENDERED, &content_hash(&content))])),
            ..ObjectMeta::default()
        };
        Self { kind, metadata, content }
    }

    pub fn key(&self) -> Key {
        Key::of(&self.metadata)
    }

    /// See [`RENDERED`].
    pub fn rendered(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(RENDERED)
    }

    pub fn to_json(&self) -> Value {
        json!({
            "apiVersion": resource(self.kind).api_version,
            "kind": self.kind,
            "metadata": self.metadata,
            content_field(self.kind): self.content,
        })
    }
}

/// Builds the objects of one machine.
pub struct Builder<'a> {
    pub installation: &'a Installation,
    pub desired: &'a Desired,
    /// The VM owns the other objects, so that claiming a spare is one write.
    pub vm_uid: &'a str,
    /// What the guest's agent demands of its callers.
    pub token: &'a str,
}

impl Builder<'_> {
    /// `None` if this machine has no such object. Only the Secret can fail.
    pub fn build(&self, part: &Part) -> Result<Option<Object>, labyard_cloud_init::Error> {
        let Desired { key, machine, .. } = self.desired;
        Ok(match part {
            Part::Vm { running } => Some(self.desired.vm(&self.installation.config, *running)),
            Part::Secret => Some(self.secret(&resolve::user_data(self.installation, machine, self.token)?)),
            Part::Service => Some(self.child(OwnedKind::Service, service(key, machine))),
            Part::VolumeClaim => volume_claim(machine).map(|spec| self.child(part.kind(), spec)),
            Part::NamespacePolicy => Some(namespace_policy(self.installation, &key.namespace)),
            Part::EgressPolicy(egress) => network::egress_policy(self.installation, key, machine, egress)
                .map(|spec| self.child(part.kind(), spec)),
            Part::PrivatePolicy { vms, guests } => {
                let mut policy = self.child(part.kind(), network::private_policy(vms, guests));
                policy.metadata.name = Some(part.key(key).name);
                Some(policy)
            }
        })
    }

    pub fn secret(&self, user_data: &str) -> Object {
        let data = [(names::USER_DATA_KEY, user_data), (names::TOKEN_KEY, self.token)];
        self.child(OwnedKind::Secret, BTreeMap::from(data.map(|(key, text)| (key, ByteString(text.into())))))
    }

    fn child(&self, kind: OwnedKind, content: impl Serialize) -> Object {
        let vm = &self.desired.key;
        let mut child = Object::new(kind, vm, vm_labels(vm), content);
        child.metadata.owner_references =
            Some(vec![holder::controller("kubevirt.io/v1", "VirtualMachine", &vm.name, self.vm_uid)]);
        child
    }
}

/// The name, number and protocol of each port that reaches the guest. They cannot change while it runs.
fn ports(machine: &Machine) -> impl Iterator<Item = (&'static str, u16, &'static str)> {
    let private = (PRIVATE_NETWORK_PORT_NAME, labyard_protocol::PRIVATE_NETWORK_PORT, "UDP");
    let grading = (names::GRADING_PORT_NAME, labyard_protocol::PORT, "TCP");
    std::iter::once(grading).chain(machine.private_network.then_some(private))
}

fn service(vm: &Key, machine: &Machine) -> ServiceSpec {
    let port = |(name, port, protocol): (&str, u16, &str)| ServicePort {
        name: Some(name.into()),
        port: port.into(),
        target_port: Some(IntOrString::Int(port.into())),
        protocol: Some(protocol.into()),
        ..ServicePort::default()
    };
    ServiceSpec {
        type_: Some("ClusterIP".into()),
        selector: Some(string_map([(names::VM_LABEL, &vm.name)])),
        ports: Some(ports(machine).map(port).collect()),
        // The operator follows provisioning through this Service, long before the guest is ready.
        publish_not_ready_addresses: Some(true),
        ..ServiceSpec::default()
    }
}

fn volume_claim(machine: &ValidMachine) -> Option<PersistentVolumeClaimSpec> {
    machine.is_persistent().then(|| PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements {
            requests: Some(request("storage", machine.disk.size.bytes())),
            limits: None,
        }),
        storage_class_name: machine.disk.storage_class.as_ref().map(ToString::to_string),
        ..PersistentVolumeClaimSpec::default()
    })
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

pub(crate) fn content_field(kind: OwnedKind) -> &'static str {
    if kind == OwnedKind::Secret { "data" } else { "spec" }
}

pub(crate) fn content_hash(content: &Value) -> String {
    names::hash(&[&content.to_string()])
}

fn vm_labels(vm: &Key) -> BTreeMap<String, String> {
    string_map([(names::MANAGED_BY, names::MANAGER), (names::VM_LABEL, &vm.name)])
}

fn string_map<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// In the form that the API server stores, so that it reads back equal.
fn request(resource: &str, bytes: u64) -> BTreeMap<String, Quantity> {
    BTreeMap::from([(resource.to_owned(), Quantity(Size::from_bytes(bytes).to_string()))])
}
