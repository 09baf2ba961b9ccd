//! The standard machine's OpenTofu and provider mirror, unpacked once into the cache.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use labyard_api::Machine;
use labyard_cloud_init::{Architecture, OPEN_TOFU, open_tofu_path, pinned_sha256, provider_path};
use tokio::process::Command;

use crate::offline::releases::{self, SUBSTITUTES};
use crate::{Cluster, files, offline, tools};

const RELEASES: &str = "https://github.com";

/// A folder with `tofu` and `providers`, and what in it is a substitute.
pub async fn open_tofu(cluster: &Cluster) -> Result<(PathBuf, &'static [&'static str])> {
    let (paths, machine) = (&cluster.paths, Machine::standard());
    let provider = machine.providers.first().context("the standard machine has no provider")?;
    let (tofu, source, version) =
        (machine.open_tofu.version.as_str(), provider.source.as_str(), provider.version.as_str());
    let package = format!("{source}/{version}/linux_{}", tools::ARCH);

    if !cluster.offline {
        let build = async |dir: &Path| {
            let (namespace, name) = source.split_once('/').context("a provider's source has two parts")?;
            let archives = [
                (open_tofu_path(tofu, Architecture::HOST), pinned_sha256(OPEN_TOFU, tofu)),
                (provider_path(namespace, name, version, Architecture::HOST), pinned_sha256(source, version)),
            ];
            let unpacked = tempfile::tempdir_in(dir)?;
            for (path, sha256) in archives {
                let sha256 = sha256.context("the standard machine's releases are not pinned")?;
                unpack(&format!("{RELEASES}/{path}"), &sha256, unpacked.path()).await?;
            }
            lay_out(dir, &unpacked.path().join("tofu"), unpacked.path(), &package)
        };
        return Ok((offline::cached(paths, "sandbox", &[tofu, &package], build).await?, &[]));
    }
    let build = async |dir: &Path| {
        let [tofu, provider] = releases::programs(paths).await?;
        lay_out(dir, &tofu, provider.parent().unwrap_or(&provider), &package)
    };
    Ok((offline::cached(paths, "sandbox", &SUBSTITUTES, build).await?, &SUBSTITUTES))
}

async fn unpack(url: &str, sha256: &str, into: &Path) -> Result<()> {
    let (unzip, archive) = (tools::require("unzip", "unzip")?, into.join(format!("{sha256}.zip")));
    tools::download(url, sha256, &archive).await?;
    tools::run(Command::new(unzip).args(["-q", "-o"]).arg(archive).arg("-d").arg(into)).await.map(drop)
}

/// The mirror has the provider under both registries' names, unpacked so that `tofu init` only links it.
fn lay_out(dir: &Path, tofu: &Path, provider_dir: &Path, package: &str) -> Result<()> {
    let provider = (fs::read_dir(provider_dir)?.flatten())
        .find(|entry| entry.file_name().to_string_lossy().starts_with("terraform-provider-"))
        .with_context(|| format!("{} holds no provider", provider_dir.display()))?;
    let mirrored = ["registry.opentofu.org", "registry.terraform.io"].map(|host| {
        (provider.path(), dir.join("providers").join(host).join(package).join(provider.file_name()))
    });
    for (from, to) in mirrored.into_iter().chain([(tofu.into(), dir.join("tofu"))]) {
        files::make_parent(&to)?;
        fs::copy(&from, &to).with_context(|| format!("cannot copy {}", from.display()))?;
        fs::set_permissions(to, fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[tokio::test]
    async fn a_release_archive_is_mirrored_under_both_registries() {
        let [source, unpacked, assets] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let names = ["tofu", "terraform-provider-local"];
        names.iter().for_each(|name| fs::write(source.path().join(name), name).unwrap());
        let mut zip = Command::new(tools::require("zip", "zip").unwrap());
        tools::run(zip.current_dir(source.path()).arg("release.zip").args(names)).await.unwrap();
        let archive = fs::read(source.path().join("release.zip")).unwrap();
        let sha256 = hex::encode(Sha256::digest(&archive));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(archive)).into_future());

        unpack(&url, &sha256, unpacked.path()).await.unwrap();
        lay_out(assets.path(), &unpacked.path().join("tofu"), unpacked.path(), "a/b/1/linux").unwrap();
        let read = |path: &str| fs::read_to_string(assets.path().join(path)).unwrap();
        assert_eq!(read("tofu"), "tofu");
        for host in ["registry.opentofu.org", "registry.terraform.io"] {
            assert_eq!(read(&format!("providers/{host}/a/b/1/linux/{}", names[1])), names[1]);
        }
    }
}
