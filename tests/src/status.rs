//! Reading a resource's status, and what a namespace's VMs say about who holds them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Namespace, eventually};

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// A string field, such as `/status/vmName`.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("no {pointer} in {object:#}"))
}

/// A time in an object's status, such as `expiresAt`.
pub fn time(object: &Value, field: &str) -> Timestamp {
    text(object, &format!("/status/{field}")).parse().unwrap()
}

/// The spec of a session whose simulated guest has this fault.
pub fn faulty(fault: &str) -> Value {
    json!({"machine": {"image": format!("simulated/{fault}")}})
}

impl Namespace {
    /// Applies one of Labyard's resources.
    pub async fn resource(&self, kind: &str, name: &str, spec: Value) -> Value {
        self.apply(
            json!({"apiVersion": "labyard.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
        .await
    }

    /// Waits until the Ready condition gives this reason.
    pub async fn reason(&self, kind: &str, name: &str, reason: &str) -> Value {
        self.wait(kind, name, |object| condition(object, "Ready")["reason"] == reason).await
    }

    /// Waits for an Event with this reason about the object of this name.
    pub async fn event(&self, name: &str, reason: &str) -> Value {
        let is_it = |event: &Value| event["involvedObject"]["name"] == name && event["reason"] == reason;
        eventually(&format!("a {reason} Event"), async || self.list("Event").await.into_iter().find(is_it))
            .await
    }

    /// The names of the VMs that are not being deleted, by their owner as `Kind/name`.
    pub async fn vms_by_owner(&self) -> BTreeMap<String, Vec<String>> {
        let mut owners = BTreeMap::<String, Vec<String>>::new();
        for vm in self
            .list("VirtualMachine")
            .await
            .iter()
            .filter(|vm| vm["metadata"]["deletionTimestamp"].is_null())
        {
            let found = vm["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            let owner: Vec<_> =
                found.map(|owner| format!("{}/{}", text(owner, "/kind"), text(owner, "/name"))).collect();
            owners.entry(owner.join(",")).or_default().push(text(vm, "/metadata/name").into());
        }
        owners
    }
}
