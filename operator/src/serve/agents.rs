//! The agent binaries beside the operator, served to stock guests by their SHA-256.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::{self, State};
use axum::http::StatusCode;
use axum::routing::get;
use bytes::Bytes;
use labyard_cloud_init::Architecture;
use sha2::{Digest, Sha256};

/// Held in memory, so that what is served always matches the checksum that guests were given.
pub struct Agents(BTreeMap<Architecture, (String, Bytes)>);

impl Agents {
    /// `labyard-agent` is for the operator's own architecture, and `labyard-agent-ARCH` for another.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let mut agents = BTreeMap::new();
        for architecture in [Architecture::Amd64, Architecture::Arm64] {
            let named = folder.join(format!("labyard-agent-{}", architecture.name()));
            let own = (architecture == Architecture::HOST).then(|| folder.join("labyard-agent"));
            if let Some(path) = std::iter::once(named).chain(own).find(|path| path.exists()) {
                let binary =
                    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
                agents.insert(architecture, (hex::encode(Sha256::digest(&binary)), binary.into()));
            }
        }
        ensure!(
            !agents.is_empty(),
            "there is no labyard-agent in {}; install it beside the operator",
            folder.display()
        );
        Ok(Self(agents))
    }

    pub fn checksums(&self) -> BTreeMap<Architecture, String> {
        self.0.iter().map(|(architecture, (sha256, _))| (*architecture, sha256.clone())).collect()
    }

    /// `on_missing` is called for each request for an agent that is not here, such as an earlier release's.
    pub fn router(self, on_missing: impl Fn() + Clone + Send + Sync + 'static) -> Router {
        let download = move |State(agents): State<Arc<Self>>,
                             extract::Path(wanted): extract::Path<String>| {
            let agent =
                agents.0.values().find(|(sha256, _)| *sha256 == wanted).map(|(_, binary)| binary.clone());
            if agent.is_none() {
                on_missing();
            }
            std::future::ready(agent.ok_or((StatusCode::NOT_FOUND, "this operator has no such agent\n")))
        };
        Router::new().route("/agent/{sha256}", get(download)).with_state(Arc::new(self))
    }
}
