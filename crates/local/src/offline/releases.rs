//! Packs conda-forge's OpenTofu and provider as the release archives that GitHub would serve.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use labyard_api::MachineSpec;
use labyard_cloud_init::{Architecture, open_tofu_path, provider_path};
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::{Paths, files, progress, tools};

const OPEN_TOFU: &str = "1.9.1";
const PROVIDER: &str = "2.5.3";

pub const SUBSTITUTES: [&str; 2] = [
    "conda-forge's OpenTofu 1.9.1 stands in for the release 1.9.0.",
    "conda-forge's build of hashicorp/local 2.5.3 stands in for the release.",
];

fn archives(folder: &Path) -> [PathBuf; 2] {
    let host = Architecture::HOST;
    [open_tofu_path(OPEN_TOFU, host), provider_path("hashicorp", "local", PROVIDER, host)]
        .map(|path| folder.join(path))
}

/// Installs OpenTofu and the provider, and gives their programs.
pub async fn programs(paths: &Paths) -> Result<[PathBuf; 2]> {
    let packages = [&format!("opentofu={OPEN_TOFU}"), &format!("terraform-provider-local={PROVIDER}")];
    let prefix = tools::conda(paths, &packages.map(String::as_str)).await?;
    let folder = format!("plugins/registry.terraform.io/hashicorp/local/{PROVIDER}/linux_{}", tools::ARCH);
    Ok([prefix.join("bin/tofu"), prefix.join(folder).join(format!("terraform-provider-local_v{PROVIDER}"))])
}

pub async fn build(paths: &Paths) -> Result<PathBuf> {
    super::cached(paths, "releases", &SUBSTITUTES, async |folder| {
        let zip = tools::require("zip", "zip")?;
        let programs = programs(paths).await?;
        progress::step("Packing OpenTofu and its provider", async {
            let note = folder.join("SUBSTITUTE");
            for ((archive, program), sentence) in archives(folder).iter().zip(programs).zip(SUBSTITUTES) {
                files::write(&note, sentence)?;
                files::make_parent(archive)?;
                tools::run(Command::new(&zip).args(["-q", "-1", "-j"]).args([archive, &program, &note]))
                    .await?;
                files::write(
                    &archive.with_extension("sha256"),
                    hex::encode(Sha256::digest(fs::read(archive)?)),
                )?;
            }
            anyhow::Ok(fs::remove_file(note)?)
        })
        .await
    })
    .await
}

/// Makes the archives in `folder` the machine's default.
pub fn configure(folder: &Path, machine: &mut MachineSpec) -> Result<()> {
    let [open_tofu, provider] =
        archives(folder).map(|archive| fs::read_to_string(archive.with_extension("sha256")));
    machine.open_tofu = from_value(json!({"version": OPEN_TOFU, "sha256": open_tofu?}))?;
    machine.providers =
        from_value(json!([{"source": "hashicorp/local", "version": PROVIDER, "sha256": provider?}]))?;
    Ok(())
}
