//! Substitutes for everything that a guest would take from the Internet, made from Debian and conda-forge packages.
//!
//! They are built once into the cache, and served on loopback in the layout of the hosts that they replace, so the
//! guest runs the same stages either way. Each one also carries a sentence that says what it is, for the inventory.

mod debian;
mod images;
mod kubernetes;
mod mirror;
mod probe;
pub mod releases;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use labyard_api::Config;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::node::Prepared;
use crate::{Cluster, Paths, files};
#[cfg(test)]
pub use images::registry;
pub use probe::is_cut_off;

/// What has been built, and where it is served.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offline {
    debian: PathBuf,
    releases: PathBuf,
    mirror: SocketAddr,
    registry: SocketAddr,
}

impl Offline {
    /// Builds what the cache lacks and points `config` at it. `as_seen` gives an address as guests see it.
    pub async fn prepare(
        cluster: &Cluster,
        config: &mut Config,
        as_seen: impl Fn(SocketAddr) -> SocketAddr,
    ) -> Result<Prepared<Self>> {
        let (mirror, registry) = (cluster.address("mirror")?, cluster.address("registry")?);
        let daemon = images::registry(&cluster.paths, registry)?;
        let releases = releases::build(&cluster.paths).await?;
        let debian = debian::build(&cluster.paths).await?;

        let url = |address, path| Some(format!("http://{}{path}", as_seen(address)));
        config.mirrors.apt = url(mirror, "/debian");
        config.mirrors.open_tofu = url(mirror, "/github");
        config.mirrors.providers = url(mirror, "/github");
        config.mirrors.registry = url(registry, "");
        config.mirrors.kubernetes = url(mirror, "/kubernetes");
        config.mirrors.kubernetes_registry = url(mirror, "/kubernetes/registry");
        config.network.provision_from_internet = false;
        releases::configure(&releases, &mut config.machine)?;

        let substitutes =
            [debian::SUBSTITUTE].into_iter().chain(releases::SUBSTITUTES).chain(images::substitutes());
        Ok(Prepared {
            settings: Self { debian, releases, mirror, registry },
            daemons: vec![daemon],
            substitutes: substitutes.map(String::from).collect(),
        })
    }

    /// Fills the registry, and serves the other files for as long as this process runs.
    pub async fn serve(&self, paths: &Paths) -> Result<()> {
        let folders = [("debian", self.debian.join("debian")), ("github", self.releases.clone())];
        let paths = paths.clone();
        let on_demand = mirror::on_demand("kubernetes", move || kubernetes::build(paths.clone()));
        mirror::serve(tokio::net::TcpListener::bind(self.mirror).await?, folders, on_demand);
        images::push(&self.debian.join("layers"), self.registry).await
    }

    /// A raw disk that stands in for the standard machine's containerDisk.
    pub fn disk(&self) -> PathBuf {
        self.debian.join("disk.raw")
    }
}

/// The cache's folder for `name` and its `inputs`, which `build` fills if it is not there. It appears only whole.
pub async fn cached(
    paths: &Paths,
    name: &str,
    inputs: &[&str],
    build: impl AsyncFnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let root = paths.cache.join("offline");
    let folder = root.join(format!("{name}-{}", hex::encode(&Sha256::digest(inputs.join("\0"))[..6])));
    if folder.exists() {
        return Ok(folder);
    }
    let _lock = files::lock(&root.join(format!("{name}.lock"))).await?;
    if !folder.exists() {
        let partial = root.join(format!("{name}.partial"));
        files::remove_dir(&partial)?;
        std::fs::create_dir(&partial)?;
        if let Err(error) = build(&partial).await {
            files::remove_dir(&partial)?;
            return Err(error);
        }
        std::fs::rename(&partial, &folder)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_build_runs_once_for_its_inputs_and_a_failed_one_leaves_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let paths = Paths { home: dir.path().into(), cache: dir.path().into() };
        let half = async |folder: &Path| {
            files::write(&folder.join("half"), "")?;
            anyhow::bail!("interrupted")
        };
        assert!(cached(&paths, "disk", &["a"], half).await.is_err());

        let builds = Cell::new(0);
        let whole = async |folder: &Path| {
            builds.set(builds.get() + 1);
            tokio::task::yield_now().await;
            files::write(&folder.join("whole"), "")
        };
        let build = |inputs| cached(&paths, "disk", inputs, &whole);
        let (first, second) = tokio::try_join!(build(&["a"]), build(&["a"])).unwrap();
        assert_eq!((builds.get(), &first), (1, &second));
        assert!(first.join("whole").exists() && !first.join("half").exists());
        assert_ne!(build(&["b"]).await.unwrap(), first);
    }
}
