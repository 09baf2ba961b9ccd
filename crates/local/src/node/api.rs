//! The few kinds of write that the node makes.

use std::fmt::Debug;

use anyhow::Result;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some("virt-controller".into()), ..PatchParams::default() }
}

/// Accepts a write that lost to another change, which the watch is about to bring.
pub fn settled<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}

pub fn controller(kind: &str, owner: &DynamicObject) -> Value {
    json!({
        "apiVersion": "kubevirt.io/v1", "kind": kind, "name": owner.name_any(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    })
}

pub async fn delete(api: &Api<DynamicObject>, name: &str, uid: &str) -> Result<()> {
    let only = Preconditions { uid: Some(uid.into()), resource_version: None };
    settled(api.delete(name, &DeleteParams::background().preconditions(only)).await)
}

pub async fn remove_finalizers<K>(api: &Api<K>, object: &impl Resource, ours: &[&str]) -> Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let others: Vec<_> = object.finalizers().iter().filter(|name| !ours.contains(&name.as_str())).collect();
    if others.len() == object.finalizers().len() {
        return Ok(());
    }
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": others}});
    settled(api.patch_metadata(&object.name_any(), &patch_params(), &Patch::Merge(patch)).await)
}
