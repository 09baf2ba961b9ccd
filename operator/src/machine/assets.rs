//! Takes a lab's assets from their ConfigMaps to a guest, ahead of the setup that puts them in place.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use kube::Client;
use labyard_api::{Blob, Finding};
use labyard_client::blob_cache::BlobCache;
use labyard_content::scripts;
use labyard_machine::problems;
use labyard_protocol::{Agent, Error, Setup, archive};
use tokio::time::timeout;

/// The longest that a reconcile waits to hear whether assets can be read.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Assets {
    client: Client,
    cache: BlobCache,
}

impl Assets {
    pub fn new(client: Client) -> Self {
        Self { client, cache: BlobCache::default() }
    }

    pub async fn read(&self, namespace: &str, blob: &Blob) -> Result<Bytes, Finding> {
        self.cache.get(&self.client, namespace, blob).await.map_err(|why| problems::assets_unavailable(&why))
    }

    /// Why the assets cannot be read, if that is soon known. A slow read goes on while the guest boots.
    pub async fn problem(self: &Arc<Self>, namespace: &str, blob: &Blob) -> Option<Finding> {
        let (assets, namespace, blob) = (self.clone(), namespace.to_owned(), blob.clone());
        let read = tokio::spawn(async move { assets.read(&namespace, &blob).await.err() });
        timeout(PATIENCE, read).await.ok()?.ok()?
    }
}

/// Uploads the assets, and returns the setup to run. If the guest refuses them, as for a full disk, that one only fails
/// with the cause.
pub async fn upload(agent: &Agent, assets: Bytes, setup: Setup) -> Result<Setup, Error> {
    let pieces = stream::iter(archive::of_one_file(assets).map(Ok::<_, Infallible>));
    match agent.upload(scripts::ASSETS_PATH, pieces).await {
        Ok(()) => Ok(setup),
        Err(Error::Refused { status, message }) if status.is_client_error() => {
            let script =
                scripts::failure(&format!("cannot copy the lab's assets into the machine: {message}"));
            Ok(Setup { script, ..setup })
        }
        Err(error) => Err(error),
    }
}
