//! Summaries of stored objects, small enough to cache by the thousand. User-data, above all, is not kept.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kube_core::{DynamicObject, ObjectMeta};
use labyard_api::{Finding, OwnedKind, Reason, names};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Key;
use crate::guest::Evidence;
use crate::kubevirt::VirtualMachineStatus;
use crate::objects::{self, MACHINE, OUTDATED_INSTANCE, PLACE, Place, RENDERED, TENANT};
use crate::resolve::ValidMachine;

/// On a VM: the UID of the instance whose provisioning egress has been closed for good.
const CLOSED_FOR: &str = "labyard.dev/closed-for";
/// On a VM in use: the UID of its instance, and when that began to run.
const RUNNING_SINCE: &str = "labyard.dev/running-since";
/// On a VM: the UID of its instance, and what the isolation test has found of it.
const ISOLATION: &str = "labyard.dev/isolation";

/// What the API server adds to a Service's spec.
const SERVICE_DEFAULTS: [&str; 6] =
    ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy", "sessionAffinity"];

/// The metadata that decisions need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub key: Key,
    pub uid: String,
    pub version: String,
    pub created: Timestamp,
    pub is_terminating: bool,
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Meta {
    fn new(meta: &ObjectMeta) -> Self {
        let owner = meta.owner_references.iter().flatten().max_by_key(|owner| owner.controller);
        Self {
            key: Key::of(meta),
            uid: meta.uid.clone().unwrap_or_default(),
            version: meta.resource_version.clone().unwrap_or_default(),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            is_terminating: meta.deletion_timestamp.is_some(),
            owner: owner.map(|owner| Owner {
                kind: owner.kind.clone(),
                name: owner.name.clone(),
                uid: owner.uid.clone(),
            }),
        }
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.uid == uid)
    }

    /// The owner, if it is of this kind.
    pub fn owner_of_kind(&self, kind: &str) -> Option<&Owner> {
        self.owner.as_ref().filter(|owner| owner.kind == kind)
    }
}

/// A VM, Secret, Service, volume claim or policy as it is stored.
pub struct ObservedObject {
    pub meta: Arc<Meta>,
    /// See [`RENDERED`]. Only the operator's objects have it.
    pub rendered: Option<String>,
    /// The UID of the VM for which this version of a Secret was found to be exactly right.
    pub verified_for: OnceLock<String>,
    /// The object in the form of [`comparable`], as JSON text, which takes a tenth of the memory of a tree.
    comparable: Box<str>,
    detail: Detail,
}

enum Detail {
    Vm(Arc<Vm>),
    Secret {
        /// Absent if the Secret was edited by hand.
        token: Option<String>,
        outdated_instance: Option<String>,
    },
    Service(Option<IpAddr>),
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vm {
    pub meta: Arc<Meta>,
    /// The VMReady condition.
    pub finding: Finding,
    pub is_halted: bool,
    /// Whether its status says that it has an instance.
    pub has_instance: bool,
    /// That instance's pod is being ended, so its guest is as good as lost.
    pub is_pod_terminating: bool,
    pub annotations: BootAnnotations,
    pub session_label: Option<String>,
    /// See [`TENANT`].
    pub tenant: Option<String>,
    /// See [`PLACE`].
    pub place: Option<Place>,
    /// Of a spare's machine.
    pub fingerprint: Option<String>,
}

impl Vm {
    /// Whether KubeVirt says that the guest runs, whatever its probe says.
    pub fn is_running(&self) -> bool {
        matches!(self.finding.reason, Reason::Booting | Reason::Running)
    }
}

/// What must outlive the operator about one boot. It is kept on the VM, which spares have and statuses do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Milestones {
    /// When the guest began to run. Only recorded for a machine in use, which may wait hours for a node.
    pub running_since: Option<Timestamp>,
    /// Provisioning egress is over, and never opens again for this instance.
    pub is_closed: bool,
    pub isolation: Evidence,
}

/// The annotations that hold [`Milestones`]. Each names its instance, so a new boot starts with none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BootAnnotations(BTreeMap<&'static str, String>);

impl BootAnnotations {
    pub fn new(instance: &str, milestones: Milestones) -> Self {
        let Milestones { running_since, is_closed, isolation } = milestones;
        let annotations = [
            running_since.map(|since| (RUNNING_SINCE, format!("{instance} {since}"))),
            is_closed.then(|| (CLOSED_FOR, instance.to_owned())),
            (isolation != Evidence::default()).then(|| (ISOLATION, format!("{instance} {isolation}"))),
        ];
        Self(annotations.into_iter().flatten().collect())
    }

    fn read(annotation: impl Fn(&str) -> Option<String>) -> Self {
        let found = |name| Some((name, annotation(name)?));
        Self([RUNNING_SINCE, CLOSED_FOR, ISOLATION].into_iter().filter_map(found).collect())
    }

    pub fn of(&self, instance: &str) -> Milestones {
        let value = |name| {
            let text = self.0.get(name)?;
            let (uid, value) = text.split_once(' ').unwrap_or((text, ""));
            (uid == instance).then_some(value)
        };
        Milestones {
            running_since: value(RUNNING_SINCE).and_then(|time| time.parse().ok()),
            is_closed: value(CLOSED_FOR).is_some(),
            isolation: value(ISOLATION).map(Evidence::parse).unwrap_or_default(),
        }
    }

    /// The merge patch that puts these on the VM with this UID.
    pub fn patch(&self, vm_uid: &str) -> Value {
        json!({"metadata": {"uid": vm_uid, "annotations": self.0}})
    }
}

impl ObservedObject {
    pub fn new(kind: OwnedKind, object: &DynamicObject) -> Self {
        let (metadata, meta) = (&object.metadata, Arc::new(Meta::new(&object.metadata)));
        let annotation = |name: &str| metadata.annotations.as_ref()?.get(name).cloned();
        let content = &object.data[objects::content_field(kind)];
        let rendered = annotation(RENDERED);
        let comparable = comparable(kind, &ours(metadata), content);
        let detail = match kind {
            OwnedKind::VirtualMachine => {
                let status = VirtualMachineStatus::deserialize(&object.data["status"]).unwrap_or_default();
                let spare = meta.owner_of_kind("LabPool").and_then(|_| machine_of(&comparable));
                Detail::Vm(Arc::new(Vm {
                    meta: meta.clone(),
                    finding: status.diagnose(|| machine_of(&comparable)?.disk.storage_class.clone()),
                    is_halted: content["runStrategy"] == "Halted",
                    has_instance: status.created,
                    is_pod_terminating: status.is_pod_terminating(),
                    annotations: BootAnnotations::read(annotation),
                    session_label: metadata
                        .labels
                        .as_ref()
                        .and_then(|all| all.get(names::SESSION_LABEL).cloned()),
                    tenant: annotation(TENANT),
                    place: annotation(PLACE).and_then(|text| Place::parse(&text)),
                    fingerprint: spare.map(|machine| machine.fingerprint()),
                }))
            }
            OwnedKind::Secret => {
                let intact =
                    content[names::TOKEN_KEY].as_str().filter(|_| comparable["data"] == json!(rendered));
                Detail::Secret {
                    token: intact
                        .and_then(|token| String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()),
                    outdated_instance: annotation(OUTDATED_INSTANCE),
                }
            }
            OwnedKind::Service => {
                Detail::Service(content["clusterIP"].as_str().and_then(|text| text.parse().ok()))
            }
            OwnedKind::NetworkPolicy | OwnedKind::PersistentVolumeClaim => Detail::None,
        };
        Self {
            meta,
            rendered,
            verified_for: OnceLock::new(),
            comparable: comparable.to_string().into(),
            detail,
        }
    }

    pub(crate) fn comparable(&self) -> Value {
        serde_json::from_str(&self.comparable).unwrap_or_default()
    }

    pub fn vm(&self) -> Option<&Arc<Vm>> {
        if let Detail::Vm(vm) = &self.detail { Some(vm) } else { None }
    }

    /// The machine that this VM was made as.
    pub fn machine(&self) -> Option<ValidMachine> {
        machine_of(&self.comparable())
    }

    pub fn token(&self) -> Option<&str> {
        if let Detail::Secret { token, .. } = &self.detail { token.as_deref() } else { None }
    }

    /// See [`OUTDATED_INSTANCE`].
    pub fn outdated_instance(&self) -> Option<&str> {
        if let Detail::Secret { outdated_instance, .. } = &self.detail {
            outdated_instance.as_deref()
        } else {
            None
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Detail::Service(address) = self.detail { address } else { None }
    }
}

fn machine_of(vm: &Value) -> Option<ValidMachine> {
    serde_json::from_str(vm["metadata"]["annotations"][MACHINE].as_str()?).ok().map(ValidMachine::recorded)
}

/// Other tools' labels and annotations are theirs, and some of them are large.
fn ours(meta: &ObjectMeta) -> ObjectMeta {
    let keep = |map: &Option<BTreeMap<String, String>>| {
        let ours = map
            .iter()
            .flatten()
            .filter(|(key, _)| key.starts_with("labyard.dev/") || *key == names::MANAGED_BY);
        Some(ours.map(|(key, value)| (key.clone(), value.clone())).collect())
    };
    ObjectMeta {
        labels: keep(&meta.labels),
        annotations: keep(&meta.annotations),
        owner_references: meta.owner_references.clone(),
        ..ObjectMeta::default()
    }
}

/// The parts of an object, desired or observed, in which a difference matters. A Secret's data is only a hash.
pub(crate) fn comparable(kind: OwnedKind, metadata: &ObjectMeta, content: &Value) -> Value {
    let mut content =
        if kind == OwnedKind::Secret { json!(objects::content_hash(content)) } else { content.clone() };
    if let (OwnedKind::Service, Some(spec)) = (kind, content.as_object_mut()) {
        spec.retain(|field, _| !SERVICE_DEFAULTS.contains(&field.as_str()));
    }
    let mut object = json!({"metadata": ObjectMeta { name: None, namespace: None, ..metadata.clone() }});
    object[objects::content_field(kind)] = content;
    object
}

/// A VirtualMachineInstance: one boot of a VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub uid: String,
    pub created: Timestamp,
    pub is_terminating: bool,
}

impl Instance {
    pub fn new(meta: &ObjectMeta) -> Self {
        let Meta { uid, created, is_terminating, .. } = Meta::new(meta);
        Self { uid, created, is_terminating }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn milestones_belong_to_one_instance_and_survive_being_stored() {
        for (is_enforced, has_leaked) in [(true, false), (false, true), (true, true)] {
            let milestones = Milestones {
                running_since: Some(Timestamp::new(7, 123).unwrap()),
                is_closed: true,
                isolation: Evidence { is_enforced, has_leaked },
            };
            let stored = serde_json::from_value(BootAnnotations::new("a", milestones).patch("vm")).unwrap();
            let vm = ObservedObject::new(OwnedKind::VirtualMachine, &stored);
            let annotations = &vm.vm().unwrap().annotations;
            assert_eq!([annotations.of("a"), annotations.of("ab")], [milestones, Milestones::default()]);
        }
    }
}
