//! The kubelet's part in `kubectl logs`: a guest's serial console, as the log of a container of its launcher pod.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use k8s_openapi::api::core::v1::Node as NodeObject;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use super::placement::launcher_name;
use super::world::namespace;
use super::{Backend, CONSOLE, Node, api};
use crate::control::TlsListener;
use crate::files;
use crate::kubevirt::NODE_NAME;

const LISTENER: &str = "kubelet";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogQuery {
    tail_lines: Option<usize>,
}

/// Tells the API server where the logs are, and serves them for as long as this process runs.
pub async fn serve<B: Backend>(node: Arc<Node<B>>) -> Result<()> {
    let (listener, address) =
        (TlsListener::bind(&node.cluster, LISTENER).await?, node.cluster.address(LISTENER)?);
    let nodes = Api::<NodeObject>::all(node.client.clone());
    // Cordoned, since it can run no ordinary pod.
    let object = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE_NAME}, "spec": {"unschedulable": true}});
    nodes.patch(NODE_NAME, &PatchParams::apply(LISTENER), &Patch::Apply(object)).await?;
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": address.ip()}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
    }});
    nodes.patch_status(NODE_NAME, &api::patch_params(), &Patch::Merge(status)).await?;

    let log = async move |Path((ns, pod, _)): Path<(String, String, String)>,
                          Query(query): Query<LogQuery>| {
        let instances = node.world.instances.all();
        let vmi = instances.iter().find(|vmi| namespace(&***vmi) == ns && launcher_name(&***vmi) == pod);
        let dir =
            node.cluster.paths.guests().join(vmi.and_then(|vmi| vmi.uid()).ok_or(StatusCode::NOT_FOUND)?);
        Ok::<_, StatusCode>(files::tail(&dir.join(CONSOLE), query.tail_lines.unwrap_or(usize::MAX)))
    };
    let routes = axum::Router::new().route("/containerLogs/{ns}/{pod}/{container}", axum::routing::get(log));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
