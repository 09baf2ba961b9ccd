//! Pushes a layout. The manifest goes last, so the name never stands for part of an image.

use std::io::ErrorKind::TimedOut;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use http::HeaderValue;
use labyard_protocol::printable_line;
use oci_client::errors::OciDistributionError as Refusal;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use sha2::{Digest, Sha256};
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio_util::io::ReaderStream;

use crate::credentials::DockerConfig;
use crate::layout::Layout;
use crate::oci::{self, SILENCE};
use crate::stall::unless_stalled;

const ATTEMPTS: u32 = 3;
/// Small, so that a slow link still shows progress.
const READ_BYTES: usize = 64 << 10;
/// How long a registry may take to check and store a blob that it has in full.
const STORING: Duration = Duration::from_secs(600);

/// A tag in a registry that has been shown to accept our uploads.
pub struct Repository {
    client: Client,
    reference: Reference,
    has_credentials: bool,
}

impl Repository {
    pub async fn open(name: &str) -> Result<Self> {
        Self::open_with(name, &DockerConfig::from_env()).await
    }

    /// Proves that the registry takes an upload from us.
    pub async fn open_with(name: &str, docker: &DockerConfig) -> Result<Self> {
        let reference: Reference =
            name.parse().with_context(|| format!("{name:?} is not an image's name"))?;
        ensure!(reference.digest().is_none(), "{name} has a digest; push to a tag");
        // Docker would take it for Docker Hub, which is no place to publish by accident.
        ensure!(name.starts_with(&format!("{}/", reference.registry())), "{name} must start with a registry");
        let auth = docker.credentials(reference.registry()).await?;
        let has_credentials = auth != RegistryAuth::Anonymous;
        let this = Self { client: oci::uploader(oci::is_on_loopback(name))?, reference, has_credentials };
        let trial = async {
            promptly(this.client.auth(&this.reference, &auth, RegistryOperation::Push)).await?;
            let blob = b"{}".as_slice();
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(blob)));
            promptly(this.send(blob, blob.len() as u64, &digest, |_| ())).await
        };
        trial.await.map_err(|refusal| this.explain(refusal))?;
        Ok(this)
    }

    /// The full name of the tag.
    pub fn name(&self) -> String {
        self.reference.to_string()
    }

    /// Gives the image's name with its digest. `on_progress` is given the bytes sent so far of the current blob.
    pub async fn push(
        &self,
        layout: &Layout,
        on_progress: impl Fn(u64) + Clone + Send + 'static,
    ) -> Result<String> {
        for blob in layout.manifest.layers.iter().chain([&layout.manifest.config]) {
            let file = layout.blob(&blob.digest)?;
            self.upload(&file, &blob.digest, on_progress.clone())
                .await
                .map_err(|refusal| self.explain(refusal))?;
        }
        let manifest = std::fs::read(layout.blob(&layout.digest)?)?;
        let kind = layout.manifest.media_type.as_deref().unwrap_or(OCI_IMAGE_MEDIA_TYPE);
        let pushed = self.client.push_manifest_raw(&self.reference, manifest, HeaderValue::from_str(kind)?);
        promptly(pushed).await.map_err(|refusal| self.explain(refusal))?;
        Ok(format!("{}/{}@{}", self.reference.registry(), self.reference.repository(), layout.digest))
    }

    async fn upload(
        &self,
        file: &Path,
        digest: &str,
        on_progress: impl Fn(u64) + Clone + Send + 'static,
    ) -> Result<(), Refusal> {
        let mut attempt = 1;
        loop {
            let blob = tokio::fs::File::open(file).await?;
            let size = blob.metadata().await?.len();
            match self.send(blob, size, digest, on_progress.clone()).await {
                Err(Refusal::RequestError(_) | Refusal::ServerError { code: 500.., .. })
                    if attempt < ATTEMPTS => {}
                Err(Refusal::IoError(error)) if error.kind() == TimedOut && attempt < ATTEMPTS => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(500) * attempt).await;
            attempt += 1;
        }
    }

    /// The trial goes this way too, so that a registry which refuses the way does so before the bake.
    async fn send(
        &self,
        blob: impl AsyncRead + Send + 'static,
        size: u64,
        digest: &str,
        on_progress: impl Fn(u64) + Send + 'static,
    ) -> Result<(), Refusal> {
        let ((progress, patience), mut sent) = (watch::channel(SILENCE), 0);
        let bytes = ReaderStream::with_capacity(blob, READ_BYTES).err_into().inspect_ok(move |read| {
            sent += read.len() as u64;
            progress.send_replace(if sent < size { SILENCE } else { STORING });
            on_progress(sent);
        });
        let upload = self.client.push_blob_stream(&self.reference, bytes, digest, Some(size));
        unless_stalled(upload, patience).await.map(drop)
    }

    fn explain(&self, refusal: Refusal) -> anyhow::Error {
        let registry = self.reference.registry();
        let cause = match refusal {
            Refusal::AuthenticationFailure(_)
            | Refusal::UnauthorizedError { .. }
            | Refusal::ServerError { code: 401, .. } => {
                let problem = if self.has_credentials { "refuses your" } else { "wants" };
                format!(
                    "the registry {problem} credentials; run `docker login {registry}`, or set DOCKER_CONFIG"
                )
            }
            Refusal::ServerError { code, message, .. } => {
                format!("the registry refuses it with status {code}: {}", printable_line(message, 300))
            }
            Refusal::RequestError(error) => {
                let problem = if error.is_connect() { "cannot be reached" } else { "dropped the upload" };
                format!("the registry {problem}: {}", anyhow::Error::new(error.without_url()).root_cause())
            }
            Refusal::IoError(error) if error.kind() == TimedOut => format!("the registry stalled: {error}"),
            other => printable_line(other.to_string(), 300),
        };
        anyhow!("cannot push to {}: {cause}", self.reference)
    }
}

/// For a request that is too small to show progress.
async fn promptly<T>(request: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    unless_stalled(request, watch::channel(SILENCE).1).await
}
