//! `labyard apply`: makes the cluster hold what the files say, by server-side apply.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use kube::Api;
use kube::api::{DynamicObject, Patch, PatchParams};
use labyard_api::names::MANAGER;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::manifest::{Files, Manifest};
use crate::options::Options;
use crate::{output, source};

pub async fn run(files: &Files, options: &Options) -> Result<ExitCode> {
    let manifests = files.load()?;
    let cluster = Cluster::connect(options).await?;
    let mut targets = Vec::new();
    for manifest in &manifests {
        let namespace = manifest.namespace_within(options.namespace.as_deref(), &cluster.namespace)?;
        let api = Api::namespaced_with(cluster.client.clone(), namespace, &manifest.resource);
        // A dry run of everything comes first, so that one refusal leaves nothing half applied.
        send(&cluster, &api, manifest, true).await?;
        targets.push((api, manifest));
    }

    let mut applied = Vec::new();
    for (api, manifest) in targets {
        let before = cluster.call(api.get_opt(&manifest.name)).await?;
        let after = send(&cluster, &api, manifest, false).await?;
        if options.output.is_none() {
            output::print(format!("{manifest} {}", effect(before.as_ref(), &after)))?;
        }
        applied.push(after);
    }
    if let Some(format) = options.output {
        format.print(&output::list(&applied))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn send(
    cluster: &Cluster,
    api: &Api<DynamicObject>,
    manifest: &Manifest,
    dry_run: bool,
) -> Result<DynamicObject> {
    let params = PatchParams { dry_run, ..PatchParams::apply(MANAGER).force().validation_strict() };
    let patch = Patch::Apply(intent(manifest.document.value.clone()));
    let reply = cluster.call(async {
        match api.patch(&manifest.name, &params, &patch).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422 | 500) => Ok(Err(status)),
            reply => reply.map(Ok),
        }
    });
    reply.await?.or_else(|status| {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let at_fields = causes.filter(|cause| !matches!(cause.field.as_str(), "" | "<nil>"));
        let fault =
            |field: &str, message: &str| manifest.document.fault(field, format!("{field}: {message}"));
        source::refuse(at_fields.map(|cause| fault(&cause.field, &cause.message)).collect())?;
        Err(anyhow!(manifest.document.fault("", status.message)))
    })
}

/// Drops what the server keeps for itself, so that the output of `get -o yaml` can be applied.
fn intent(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let servers = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];
        metadata.retain(|key, _| !servers.contains(&key.as_str()));
    }
    if let Some(object) = object.as_object_mut() {
        object.remove("status");
    }
    object
}

/// Not by resourceVersion, which the operator's writes to the status also move.
fn effect(before: Option<&DynamicObject>, after: &DynamicObject) -> &'static str {
    let written = |object: &DynamicObject| {
        (object.metadata.generation, object.metadata.labels.clone(), object.metadata.annotations.clone())
    };
    match before {
        None => "created",
        Some(before) if written(before) == written(after) => "unchanged",
        Some(_) => "configured",
    }
}
