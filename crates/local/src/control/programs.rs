//! Finds the control plane's programs: on `PATH`, else from conda-forge, else as official releases.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::tools::{self, ARCH};
use crate::{Paths, files};

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.5.21";
/// The newest that conda-forge has.
const CONDA_ETCD: &str = "etcd=3.4.16";

pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
}

impl Programs {
    /// Also puts `kubectl` and `labyard` into [`Paths::bin`].
    pub async fn find(paths: &Paths, offline: bool) -> Result<Self> {
        let get = async |program| obtain(paths, program, offline).await;
        for (name, program) in [("kubectl", get("kubectl").await?), ("labyard", std::env::current_exe()?)] {
            let link = paths.bin().join(name);
            if link.canonicalize().ok() != program.canonicalize().ok() {
                files::make_parent(&link)?;
                let _ = fs::remove_file(&link);
                std::os::unix::fs::symlink(&program, &link)?;
            }
        }
        Ok(Self {
            etcd: get("etcd").await?,
            api_server: get("kube-apiserver").await?,
            controller_manager: get("kube-controller-manager").await?,
        })
    }
}

async fn obtain(paths: &Paths, program: &str, offline: bool) -> Result<PathBuf> {
    if let Some(found) = tools::find(program) {
        return Ok(found);
    }
    let releases = Releases::official(&paths.cache);
    if releases.path(program).exists() {
        return Ok(releases.path(program));
    }
    let packages =
        [CONDA_ETCD, &format!("kubernetes-server={KUBERNETES}"), &format!("kubernetes-client={KUBERNETES}")];
    let conda = match tools::conda(paths, &packages).await {
        Ok(prefix) => return Ok(prefix.join("bin").join(program)),
        Err(error) => error,
    };
    if offline {
        bail!("{program} is not on PATH, and offline it can only come from conda-forge: {conda:#}");
    }
    (releases.fetch(program).await).with_context(|| {
        format!(
            "{program} is not on PATH; install it or micromamba. micromamba: {conda:#}. The official release"
        )
    })
}

struct Releases {
    kubernetes: String,
    etcd: String,
    dir: PathBuf,
}

impl Releases {
    fn official(cache: &Path) -> Self {
        Self {
            kubernetes: "https://dl.k8s.io".into(),
            etcd: "https://github.com".into(),
            dir: cache.join(format!("control-plane/kubernetes-{KUBERNETES}-etcd-{ETCD}")),
        }
    }

    fn path(&self, program: &str) -> PathBuf {
        self.dir.join(program)
    }

    async fn fetch(&self, program: &str) -> Result<PathBuf> {
        let _lock = files::lock(&self.dir.join("lock")).await?;
        let scratch = tempfile::tempdir_in(&self.dir)?;
        let file = scratch.path().join(program);
        if program == "etcd" {
            let release = format!("{}/etcd-io/etcd/releases/download/v{ETCD}", self.etcd);
            let (name, archive) = (format!("etcd-v{ETCD}-linux-{ARCH}"), scratch.path().join("archive"));
            let sha256 = checksum(&format!("{release}/SHA256SUMS"), &format!("{name}.tar.gz")).await?;
            tools::download(&format!("{release}/{name}.tar.gz"), &sha256, &archive).await?;
            tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(archive)?))
                .unpack(scratch.path())?;
            fs::rename(scratch.path().join(name).join("etcd"), &file).context("the archive has no etcd")?;
        } else {
            let url = format!("{}/release/v{KUBERNETES}/bin/linux/{ARCH}/{program}", self.kubernetes);
            tools::download(&url, &checksum(&format!("{url}.sha256"), program).await?, &file).await?;
        }
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
        fs::rename(file, self.path(program))?;
        Ok(self.path(program))
    }
}

/// Reads a list in `sha256sum`'s format, or a file that holds one bare checksum.
async fn checksum(url: &str, file: &str) -> Result<String> {
    let text = tools::http().build()?.get(url).send().await?.error_for_status()?.text().await?;
    let of_file = |line: &str| {
        let mut words = line.split_whitespace();
        let sha256 = words.next()?;
        words.next().is_none_or(|name| name == file).then(|| sha256.to_owned())
    };
    text.lines().find_map(of_file).with_context(|| format!("{url} has no checksum for {file}"))
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use sha2::{Digest, Sha256};

    use super::*;

    async fn releases(dir: &Path) -> Releases {
        let sum = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(4);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("etcd-v{ETCD}-linux-{ARCH}/etcd"), &b"etcd"[..]).unwrap();
        let archive = archive.into_inner().unwrap().finish().unwrap();

        let (etcd, name) =
            (format!("/etcd-io/etcd/releases/download/v{ETCD}"), format!("etcd-v{ETCD}-linux-{ARCH}"));
        let sums = format!("{}  other.zip\n{}  {name}.tar.gz\n", sum(b""), sum(&archive));
        let bin = format!("/release/v{KUBERNETES}/bin/linux/{ARCH}");
        let router = axum::Router::new()
            .route(&format!("{etcd}/SHA256SUMS"), get(sums))
            .route(&format!("{etcd}/{name}.tar.gz"), get(archive))
            .route(&format!("{bin}/kubectl"), get("kubectl"))
            .route(&format!("{bin}/kubectl.sha256"), get(sum(b"kubectl")))
            .route(&format!("{bin}/kube-apiserver"), get("cut sho"))
            .route(&format!("{bin}/kube-apiserver.sha256"), get(sum(b"cut short")));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Releases { kubernetes: url.clone(), etcd: url, dir: dir.into() }
    }

    #[tokio::test]
    async fn official_releases_become_programs_in_the_cache() {
        let dir = tempfile::tempdir().unwrap();
        let releases = releases(dir.path()).await;
        for program in ["etcd", "kubectl"] {
            let path = releases.fetch(program).await.unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), program);
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o755);
        }
    }

    #[tokio::test]
    async fn a_wrong_checksum_leaves_nothing_to_run() {
        let dir = tempfile::tempdir().unwrap();
        let releases = releases(dir.path()).await;
        let error = releases.fetch("kube-apiserver").await.unwrap_err();
        assert!(format!("{error:#}").contains("its SHA-256 is"), "{error:#}");
        assert!(!releases.path("kube-apiserver").exists());
    }
}
