//! Reads and stores the ConfigMaps that hold a Lab's assets and images.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client};
use labyard_api::Blob;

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
pub async fn write(client: &Client, namespace: &str, parts: &[ConfigMap]) -> Result<(), Error> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    for part in parts {
        match api.create(&PostParams::default(), part).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            other => _ = other?,
        }
    }
    Ok(())
}
