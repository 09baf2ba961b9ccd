//! Reads, stores and deletes the ConfigMaps that hold a Lab's assets and images.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use labyard_api::{Blob, Lab};
use serde_json::Value;

/// Requests in flight for one blob.
const AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("ConfigMap {0}, which holds some of the lab's files, is missing; apply the lab again")]
    Missing(String),
    #[error("ConfigMap {0} does not hold what its name says; delete it, and apply the lab again")]
    Damaged(String),
    #[error("the lab's files do not match their digest; apply the lab again from its folder")]
    Mismatch,
}

/// The blob's bytes, once they are known to match its digest.
pub async fn read(client: &Client, namespace: &str, blob: &Blob) -> Result<Vec<u8>, Error> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let mut parts = stream::iter(blob.parts.clone()).map(|name| get(api.clone(), name)).buffered(AT_ONCE);
    let mut bytes = Vec::new();
    while let Some(part) = parts.try_next().await? {
        bytes.extend(part);
        if bytes.len() > Blob::MAX_BYTES {
            return Err(Error::Mismatch);
        }
    }
    blob.matches(&bytes).then_some(bytes).ok_or(Error::Mismatch)
}

async fn get(api: Api<ConfigMap>, name: String) -> Result<Vec<u8>, Error> {
    // A Lab must not be a way to read other ConfigMaps.
    let part = if Blob::is_part_name(&name) { api.get_opt(&name).await? } else { None };
    let part = part.ok_or_else(|| Error::Missing(name.clone()))?;
    Ok(Blob::content(&part).ok_or(Error::Damaged(name))?.to_vec())
}

/// Creates those of the parts that the namespace lacks.
///
/// Call it before a Lab is written, and again after: until then, somebody's [`prune`] sees no use for them.
pub async fn write(client: &Client, namespace: &str, parts: &[ConfigMap]) -> Result<(), Error> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    for part in parts {
        if api.get_metadata_opt(&part.name_any()).await?.is_some() {
            continue;
        }
        match api.create(&PostParams::default(), part).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            other => _ = other?,
        }
    }
    Ok(())
}

/// Deletes those of the parts that no Lab uses, and returns their names.
pub async fn prune(client: &Client, namespace: &str, names: &[String]) -> Result<Vec<String>, Error> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let (used, mut deleted) = (in_use(client, namespace).await?, Vec::new());
    for name in names.iter().filter(|name| Blob::is_part_name(name) && !used.contains(*name)) {
        let Some(part) = api.get_opt(name).await? else { continue };
        match api.delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            other => deleted.push(other.map(|_| part)?),
        }
    }
    // A Lab that was written meanwhile may have counted on one of them.
    let used = in_use(client, namespace).await?;
    let (wanted, gone): (Vec<_>, Vec<_>) =
        deleted.into_iter().partition(|part| used.contains(&part.name_any()));
    let wanted: Vec<_> = wanted.iter().filter_map(Blob::content).map(Blob::part).collect();
    write(client, namespace, &wanted).await?;
    Ok(gone.iter().map(ResourceExt::name_any).collect())
}

async fn in_use(client: &Client, namespace: &str) -> Result<HashSet<String>, Error> {
    let labs =
        Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Lab>(&()));
    let labs = labs.list(&ListParams::default()).await?;
    Ok(labs.iter().flat_map(|lab| parts_of(&lab.data)).map(str::to_owned).collect())
}

/// The names of a Lab's parts. It takes the Lab as JSON, so that one which cannot be decoded keeps them too.
pub fn parts_of(lab: &Value) -> impl Iterator<Item = &str> {
    let images = lab["spec"]["images"].as_array().into_iter().flatten().map(|image| &image["blob"]);
    let parts = images.chain([&lab["spec"]["assets"]]).filter_map(|blob| blob["parts"].as_array());
    parts.flatten().filter_map(Value::as_str)
}
