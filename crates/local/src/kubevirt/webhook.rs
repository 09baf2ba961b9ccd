//! Stands in for virt-api. It is a process of its own, so VMs can be written while the node is down.

use std::net::SocketAddr;

use anyhow::Result;
use axum::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::admission;
use crate::Cluster;
use crate::control::TlsListener;

pub const PROCESS: &str = "kubevirt-webhook";

/// The object that makes the API server call [`serve`].
pub fn registration(address: SocketAddr, authority: &str) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "labyard-local"},
        "webhooks": [{
            "name": "virtualmachines.kubevirt.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(authority)},
            "rules": [{
                "apiGroups": ["kubevirt.io"],
                "apiVersions": ["*"],
                "resources": ["virtualmachines"],
                "operations": ["CREATE", "UPDATE"],
            }],
            "matchConditions": [
                {"name": "spec-changes", "expression": "oldObject == null || object.?spec != oldObject.?spec"},
            ],
        }],
    })
}

pub async fn serve(cluster: &Cluster) -> Result<()> {
    let listener = TlsListener::bind(cluster, PROCESS).await?;
    let answer = axum::routing::post(async |Json(body): Json<Value>| Json(review(&body["request"])));
    Ok(axum::serve(listener, axum::Router::new().route("/", answer)).await?)
}

fn review(request: &Value) -> Value {
    let mut spec = request["object"]["spec"].clone();
    let created = request["uid"].as_str().filter(|_| request["operation"] == "CREATE");
    admission::apply_defaults(&mut spec, request["name"].as_str().unwrap_or_default(), created);
    let mut response = match admission::check_vm(&spec) {
        Ok(()) => {
            let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string();
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
        }
        Err(error) => {
            json!({"allowed": false, "status": {"code": 422, "reason": "Invalid", "message": format!("{error:#}")}})
        }
    };
    response["uid"] = request["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
