//! `labyard render`: shows what files amount to, without a cluster.

use std::process::ExitCode;

use anyhow::Result;
use kube::ResourceExt;
use labyard_api::{Config, Lab, LabSession};
use serde_json::Value;

use crate::manifest::{self, Files, Manifest};
use crate::options::Options;
use crate::output::{self, Format};

pub fn run(files: &Files, options: &Options) -> Result<ExitCode> {
    let manifests = manifest::load(&files.paths, false)?;
    let mut objects = Vec::new();
    for manifest in &manifests {
        if manifest.is::<LabSession>() {
            objects.extend(owned_by(manifest, &manifests, options.namespace.as_deref())?);
        } else {
            objects.push(manifest.document.value.clone());
        }
    }
    match options.output {
        Some(Format::Json) => Format::Json.print(&output::list(&objects))?,
        _ => objects.iter().try_for_each(|object| Format::Yaml.print_document(object))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The objects that the operator would make for a session, under its default settings.
fn owned_by(manifest: &Manifest, all: &[Manifest], namespace: Option<&str>) -> Result<Vec<Value>> {
    let mut session: LabSession = manifest.document.typed()?;
    session.metadata.namespace =
        Some(manifest.namespace_within(namespace, namespace.unwrap_or("default"))?.to_owned());
    let lab = match &session.spec.lab {
        None => None,
        Some(name) => Some(find_lab(name.as_str(), all)?.ok_or_else(|| {
            manifest
                .document
                .fault("spec.lab", format!("the machine depends on the lab {name}; add its folder with -f"))
        })?),
    };
    let objects = labyard_machine::render(&session, lab.as_ref(), &Config::default());
    Ok(objects.map_err(|error| manifest.document.fault("spec.machine", error.to_string()))?)
}

fn find_lab(name: &str, all: &[Manifest]) -> Result<Option<Lab>> {
    match all.iter().find(|manifest| manifest.is::<Lab>() && manifest.name == name) {
        Some(manifest) => Ok(Some(manifest.document.typed()?)),
        None => Ok(crate::lab::builtin()?.into_iter().find(|lab| lab.name_any() == name)),
    }
}
