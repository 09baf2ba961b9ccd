//! What the operator keeps of the objects that it makes. User-data, above all, is not kept.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta};
use labyard_api::{Finding, Machine, OwnedKind, names};
use serde_json::{Value, json};

use super::diagnose;
use crate::build;
use crate::runtime::Key;
use crate::runtime::cache::Summary;

/// What the API server adds to a Service's spec.
const SERVICE_DEFAULTS: [&str; 6] =
    ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy", "sessionAffinity"];

/// A VM, Secret, Service, volume claim or policy as it is in the cluster.
#[derive(Debug)]
pub struct Live {
    pub key: Key,
    pub uid: String,
    pub version: String,
    pub created: Timestamp,
    pub terminating: bool,
    pub owner: Option<Owner>,
    /// See [`build::RENDERED`]. Only the operator's objects have it.
    pub rendered: Option<String>,
    /// The UID of the VM for which this version of a Secret was found to be exactly right.
    pub verified_for: OnceLock<String>,
    /// The object in the form of [`comparable`], as JSON text, which takes a tenth of the memory of a tree.
    comparable: Box<str>,
    detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Debug)]
enum Detail {
    Vm(Box<Vm>),
    /// The token, unless the Secret was edited by hand.
    Secret(Option<Token>),
    Service(Option<IpAddr>),
    None,
}

struct Token(String);

impl std::fmt::Debug for Token {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Token")
    }
}

#[derive(Debug)]
pub struct Vm {
    /// The VMReady condition.
    pub finding: Finding,
    pub is_halted: bool,
    /// See [`build::CLOSED_FOR`].
    pub closed_for: Option<String>,
    /// See [`build::RUNNING_SINCE`].
    pub running_since: Option<(String, Timestamp)>,
    pub session_label: Option<String>,
    /// See [`build::TENANT`].
    pub tenant: Option<String>,
    /// Of a spare's machine.
    pub fingerprint: Option<String>,
}

impl Live {
    pub fn new(kind: OwnedKind, object: &DynamicObject) -> Self {
        let meta = &object.metadata;
        let annotation = |name: &str| meta.annotations.as_ref()?.get(name).cloned();
        let content = &object.data[build::content_field(kind)];
        let rendered = annotation(build::RENDERED);
        let owner = meta.owner_references.iter().flatten().max_by_key(|owner| owner.controller);
        let owner = owner.map(|owner| Owner {
            kind: owner.kind.clone(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        });
        let comparable = comparable(kind, &json!(ours(meta)), content);
        let detail = match kind {
            OwnedKind::VirtualMachine => Detail::Vm(Box::new(Vm {
                finding: diagnose::vm(&object.data["status"]),
                is_halted: content["runStrategy"] == "Halted",
                closed_for: annotation(build::CLOSED_FOR),
                running_since: annotation(build::RUNNING_SINCE).and_then(|text| {
                    let (instance, time) = text.split_once(' ')?;
                    Some((instance.to_owned(), time.parse().ok()?))
                }),
                session_label: meta
                    .labels
                    .as_ref()
                    .and_then(|labels| labels.get(names::SESSION_LABEL).cloned()),
                tenant: annotation(build::TENANT),
                fingerprint: (owner.as_ref().is_some_and(|owner| owner.kind == "LabPool"))
                    .then(|| Some(machine_of(&comparable)?.fingerprint()))
                    .flatten(),
            })),
            OwnedKind::Secret => {
                let intact =
                    content[names::TOKEN_KEY].as_str().filter(|_| comparable["data"] == json!(rendered));
                Detail::Secret(
                    intact
                        .and_then(|token| String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok())
                        .map(Token),
                )
            }
            OwnedKind::Service => {
                Detail::Service(content["clusterIP"].as_str().and_then(|text| text.parse().ok()))
            }
            OwnedKind::NetworkPolicy | OwnedKind::PersistentVolumeClaim => Detail::None,
        };
        Self {
            key: Key::of(meta),
            uid: meta.uid.clone().unwrap_or_default(),
            version: meta.resource_version.clone().unwrap_or_default(),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            terminating: meta.deletion_timestamp.is_some(),
            owner,
            rendered,
            verified_for: OnceLock::new(),
            comparable: comparable.to_string().into(),
            detail,
        }
    }

    pub fn comparable(&self) -> Value {
        serde_json::from_str(&self.comparable).unwrap_or_default()
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.uid == uid)
    }

    pub fn vm(&self) -> Option<&Vm> {
        if let Detail::Vm(vm) = &self.detail { Some(vm) } else { None }
    }

    /// The machine that this VM was made as.
    pub fn machine(&self) -> Option<Machine> {
        machine_of(&self.comparable())
    }

    pub fn token(&self) -> Option<&str> {
        if let Detail::Secret(Some(Token(token))) = &self.detail { Some(token) } else { None }
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Detail::Service(address) = self.detail { address } else { None }
    }
}

fn machine_of(vm: &Value) -> Option<Machine> {
    serde_json::from_str(vm["metadata"]["annotations"][build::MACHINE].as_str()?).ok()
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

/// The parts of an object, live or wanted, in which a difference matters. A Secret's data is only a hash.
pub fn comparable(kind: OwnedKind, metadata: &Value, content: &Value) -> Value {
    let mut content =
        if kind == OwnedKind::Secret { json!(build::content_hash(content)) } else { content.clone() };
    if let (OwnedKind::Service, Some(spec)) = (kind, content.as_object_mut()) {
        spec.retain(|field, _| !SERVICE_DEFAULTS.contains(&field.as_str()));
    }
    let mut object = json!({"metadata": {}});
    for field in ["labels", "annotations", "ownerReferences"] {
        if let Some(value) = metadata.get(field) {
            object["metadata"][field] = value.clone();
        }
    }
    object[build::content_field(kind)] = content;
    object
}

/// The tag of the VMs that a session or pool owns.
pub fn owned_by(uid: &str) -> String {
    format!("owner {uid}")
}

/// The tag of a namespace's spares of one machine.
pub fn spares(namespace: &str, fingerprint: &str) -> String {
    format!("spare {namespace} {fingerprint}")
}

/// The tag of the VMs of every session that has had this name.
pub fn labelled(namespace: &str, session_label: &str) -> String {
    format!("session {namespace} {session_label}")
}

impl Summary for Live {
    fn tags(&self) -> Vec<String> {
        let Some(vm) = self.vm() else { return Vec::new() };
        let namespace = &self.key.namespace;
        let tags = [
            self.owner.as_ref().map(|owner| owned_by(&owner.uid)),
            vm.session_label.as_ref().map(|label| labelled(namespace, label)),
            vm.fingerprint.as_ref().map(|fingerprint| spares(namespace, fingerprint)),
        ];
        tags.into_iter().flatten().collect()
    }
}

/// A VirtualMachineInstance: one boot of a VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub uid: String,
    pub created: Timestamp,
    pub terminating: bool,
}

impl Instance {
    pub fn new(meta: &ObjectMeta) -> Self {
        Self {
            uid: meta.uid.clone().unwrap_or_default(),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            terminating: meta.deletion_timestamp.is_some(),
        }
    }
}

impl Summary for Instance {}
