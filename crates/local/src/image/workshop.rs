//! A cluster's addresses and home without its control plane, for one bake.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::{Cluster, NodeKind, Paths};

/// Waits for the end of its input, which comes even if this process is killed. A file that is still being written
/// can make the first removal fail.
const SWEEP: &str = r#"read -r _; "$0" local down --purge; rm -rf -- "$@" || rm -rf -- "$@""#;

pub struct Workshop {
    pub cluster: Cluster,
    sweeper: Child,
}

impl Workshop {
    /// Its processes, its home and the folder `scratch` go when it does.
    pub fn open(paths: &Paths, scratch: Option<&Path>) -> Result<Self> {
        // In the cache, because the temporary folder may be too small for a disk.
        let home = std::fs::create_dir_all(&paths.cache)
            .and_then(|()| tempfile::Builder::new().prefix("bake-").tempdir_in(&paths.cache))
            .with_context(|| format!("cannot write in {}; set LABYARD_CACHE", paths.cache.display()))?;
        let cluster =
            Cluster::new(Paths { home: home.path().into(), cache: paths.cache.clone() }, NodeKind::Vm)?;
        let sweeper = Command::new("sh")
            .args(["-c", SWEEP])
            .arg(std::env::current_exe()?)
            .arg(home.path())
            .args(scratch)
            .env("LABYARD_HOME", home.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start sh")?;
        let _ = home.keep();
        Ok(Self { cluster, sweeper })
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.sweeper.wait();
    }
}
