//! Finds programs, installs them from conda-forge, and downloads files with their checksums.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use indicatif::HumanBytes;
use labyard_protocol::last_lines;
use sha2::{Digest, Sha256};

use crate::{Paths, files, process, progress};

/// This machine's architecture, as Kubernetes and Debian name it.
pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Looks on `PATH`, then in the `sbin` folders that an ordinary user's `PATH` lacks.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|folder| folder.join(program))
        .find(|file| file.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0))
        .and_then(|file| std::path::absolute(file).ok())
}

/// Like [`find`], but an error names the Debian package to install.
pub fn require(program: &str, package: &str) -> Result<PathBuf> {
    find(program).with_context(|| format!("{program} is not installed; try `apt-get install {package}`"))
}

/// Another of Labyard's binaries, which are installed side by side.
pub fn sibling(program: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(program);
    ensure!(
        path.is_file(),
        "{} is missing; install labyard-operator and labyard-agent beside labyard",
        path.display()
    );
    Ok(path)
}

/// Runs a command to its end and gives its stdout. An error carries the end of its stderr.
pub async fn run(command: &mut tokio::process::Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot start {program}"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        bail!("{program} failed ({}):\n{}", output.status, last_lines(&stderr, 20));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Installs conda-forge packages such as `etcd=3.4.16` into the cache, once, and gives their prefix.
pub async fn conda(paths: &Paths, packages: &[&str]) -> Result<PathBuf> {
    let root = paths.cache.join("conda");
    let prefix = root.join(packages.join("_").replace('=', "-"));
    let done = prefix.join(".complete");
    if done.exists() {
        return Ok(prefix);
    }
    let list = packages.join(", ");
    let micromamba = find("micromamba")
        .with_context(|| format!("micromamba is needed to install {list}; put it on PATH"))?;
    let _lock = files::lock(&root.join("lock")).await?;
    if !done.exists() {
        files::remove_dir(&prefix)?;
        let mut command = tokio::process::Command::new(micromamba);
        command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
        command.arg("--prefix").arg(&prefix).args(packages);
        process::mark(paths, "install", command.as_std_mut());
        progress::step(&format!("Installing {list} with micromamba"), run(&mut command)).await?;
        files::write(&done, "")?;
    }
    Ok(prefix)
}

/// An HTTP client that gives up on a silent server.
pub fn http() -> reqwest::ClientBuilder {
    labyard_client::choose_tls();
    reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(60))
}

/// Downloads `url` to `to`, unless that exists. The file appears only whole and with the right checksum.
pub async fn download(url: &str, sha256: &str, to: &Path) -> Result<()> {
    if to.exists() {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(files::make_parent(to)?)?;
    progress::step_with(&format!("Downloading {url}"), async |bar| {
        let mut body = http().build()?.get(url).send().await?.error_for_status()?.bytes_stream();
        let (mut hash, mut size) = (Sha256::new(), 0);
        while let Some(chunk) = body.try_next().await? {
            std::io::Write::write_all(&mut file, &chunk)?;
            hash.update(&chunk);
            size += chunk.len() as u64;
            bar.set_message(HumanBytes(size).to_string());
        }
        let found = hex::encode(hash.finalize());
        ensure!(found.eq_ignore_ascii_case(sha256), "its SHA-256 is {found}, but should be {sha256}");
        Ok(())
    })
    .await
    .with_context(|| format!("cannot download {url}"))?;
    file.persist(to)?;
    Ok(())
}
