//! Whose a VM is, and the labels and owner reference that say so.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_core::{ObjectMeta, ResourceExt};
use labyard_api::{LabPool, LabSession, MachineName, limits, names};
use serde_json::{Value, json};

use super::{PLACE, TENANT};

/// The session that uses a VM, or the pool that keeps it spare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub name: String,
    pub uid: String,
    pub tenancy: Tenancy,
    /// Absent for a spare, and for a session's only machine if that has no name.
    pub place: Option<Place>,
}

/// Which of its session's named machines a VM is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub index: usize,
    /// Of all of them, so that a session can adopt its machines even if one of the VMs is missing.
    pub names: Vec<MachineName>,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.names.iter().map(MachineName::as_str).collect();
        write!(formatter, "{} {}", self.index, names.join(","))
    }
}

impl Place {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (index, names) = text.split_once(' ')?;
        let names: Vec<_> = names.split(',').map(|name| name.parse().ok()).collect::<Option<_>>()?;
        let index = index.parse().ok().filter(|&index| index < names.len())?;
        (names.len() <= limits::MACHINES).then_some(Self { index, names })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenancy {
    Spare,
    /// With a hash of the session's lab and user.
    Session(String),
}

impl Holder {
    pub fn session(session: &LabSession) -> Self {
        let lab = session.spec.lab.as_ref().map_or("", |lab| lab.as_str());
        let tenant = names::hash(&[lab, session.spec.user.as_deref().unwrap_or_default()]);
        Self {
            name: session.name_any(),
            uid: session.uid().unwrap_or_default(),
            tenancy: Tenancy::Session(tenant),
            place: None,
        }
    }

    pub fn pool(pool: &LabPool) -> Self {
        Self::of_spares(&pool.name_any(), &pool.uid().unwrap_or_default())
    }

    pub fn of_spares(pool: &str, uid: &str) -> Self {
        Self { name: pool.into(), uid: uid.into(), tenancy: Tenancy::Spare, place: None }
    }

    /// The name of a VM that is made for this session, and not taken from a pool.
    pub fn cold_name(&self, machine: Option<&MachineName>, resets: i32) -> String {
        let serial = resets.unsigned_abs();
        match machine.map(MachineName::as_str) {
            None => names::vm(&self.name, &self.uid, serial.into()),
            Some(machine) => {
                names::hashed(&format!("{}-{machine}", self.name), &[&self.uid, &serial.to_string(), machine])
            }
        }
    }

    pub(super) fn mark(&self, metadata: &mut ObjectMeta) {
        let (kind, label) = match &self.tenancy {
            Tenancy::Spare => ("LabPool", names::POOL_LABEL),
            Tenancy::Session(tenant) => {
                metadata.annotations.get_or_insert_default().insert(TENANT.into(), tenant.clone());
                ("LabSession", names::SESSION_LABEL)
            }
        };
        if let Some(place) = &self.place {
            metadata.annotations.get_or_insert_default().insert(PLACE.into(), place.to_string());
        }
        metadata.labels.get_or_insert_default().insert(label.into(), names::label_value(&self.name));
        metadata.owner_references = Some(vec![controller("labyard.dev/v1", kind, &self.name, &self.uid)]);
    }

    /// The merge patch that makes a VM this session's, if the VM is still at resourceVersion `version`.
    pub fn claim_patch(&self, version: &str) -> Value {
        let mut metadata = ObjectMeta { resource_version: Some(version.into()), ..ObjectMeta::default() };
        self.mark(&mut metadata);
        let mut patch = json!({"metadata": metadata});
        patch["metadata"]["labels"][names::POOL_LABEL] = Value::Null;
        patch
    }

    /// The merge patch that lets a volume claim outlive its VM as this session's, if it is still at `version`.
    pub fn keep_disk_patch(&self, version: &str) -> Value {
        let owner = controller("labyard.dev/v1", "LabSession", &self.name, &self.uid);
        json!({"metadata": {"resourceVersion": version, "ownerReferences": [owner]}})
    }
}

pub(super) fn controller(api_version: &str, kind: &str, name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: api_version.into(),
        kind: kind.into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}
