//! Stand-ins for the standard machine's four images, and the registry that serves them as Docker Hub's mirror.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use labyard_image::oci;
use oci_client::client::{Config, ImageLayer};
use oci_client::secrets::RegistryAuth;
use serde_json::{Value, json};

use crate::process::Daemon;
use crate::{Paths, files, tools};

struct StandIn {
    name: &'static str,
    /// Made by `stand-ins.sh`.
    layers: &'static [&'static str],
    command: &'static [&'static str],
    is_server: bool,
    sentence: &'static str,
}

const STAND_INS: [StandIn; 4] = [
    StandIn {
        name: "alpine:3.20",
        layers: &["busybox"],
        command: &["/bin/sh"],
        is_server: false,
        sentence: "Debian's BusyBox, without apk, stands in for alpine:3.20.",
    },
    StandIn {
        name: "busybox:1.36",
        layers: &["busybox"],
        command: &["sh"],
        is_server: false,
        sentence: "Debian's BusyBox stands in for busybox:1.36.",
    },
    StandIn {
        name: "python:3.12-alpine",
        layers: &["busybox", "python"],
        command: &["python3"],
        is_server: false,
        sentence: "Debian's Python 3.13, without pip, stands in for python:3.12-alpine.",
    },
    StandIn {
        name: "nginx:1.27-alpine",
        layers: &["busybox", "nginx"],
        command: &["nginx", "-g", "daemon off;"],
        is_server: true,
        sentence: "Debian's nginx stands in for nginx:1.27-alpine.",
    },
];

impl StandIn {
    fn config(&self, layers: &[ImageLayer]) -> Value {
        let mut config = json!({
            "Cmd": self.command,
            "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
            "Labels": {"dev.labyard.substitute": self.sentence},
        });
        if self.is_server {
            config["ExposedPorts"] = json!({"80/tcp": {}});
            config["StopSignal"] = json!("SIGQUIT");
        }
        // The layers are not compressed, so their digests are also those of their contents.
        let contents: Vec<_> = layers.iter().map(ImageLayer::sha256_digest).collect();
        json!({
            "architecture": tools::ARCH,
            "os": "linux",
            "created": "1970-01-01T00:00:00Z",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": contents},
        })
    }
}

pub fn substitutes() -> impl Iterator<Item = &'static str> {
    STAND_INS.iter().map(|image| image.sentence)
}

/// A registry that keeps its data in the cluster's home.
pub fn registry(paths: &Paths, address: SocketAddr) -> Result<Daemon> {
    let program = tools::require("docker-registry", "docker-registry")?;
    let folder = paths.home.join("registry");
    let config = json!({
        "version": "0.1",
        "log": {"level": "warn"},
        "storage": {"filesystem": {"rootdirectory": folder}},
        "http": {"addr": address},
    });
    let file = folder.join("config.json");
    files::write(&file, config.to_string())?;
    let daemon = Daemon::new("registry", program).args([Path::new("serve"), &file]);
    Ok(Daemon { listens: Some(address), inputs: config.to_string(), ..daemon })
}

pub async fn push(layers: &Path, registry: SocketAddr) -> Result<()> {
    let client = oci::client(true)?;
    for image in STAND_INS {
        let read =
            |name| Ok(ImageLayer::oci_v1(std::fs::read(layers.join(name).with_extension("tar"))?, None));
        let layers = image.layers.iter().map(read).collect::<Result<Vec<_>>>()?;
        let config = Config::oci_v1(image.config(&layers).to_string(), None);
        let reference = format!("{registry}/library/{}", image.name).parse()?;
        let pushed = client.push(&reference, &layers, config, &RegistryAuth::Anonymous, None).await;
        pushed.with_context(|| format!("cannot push {reference}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use labyard_api::Machine;

    use super::*;

    #[test]
    fn every_standard_image_has_a_stand_in() {
        let standard = Machine::standard().images;
        assert_eq!(
            standard.iter().map(|image| image.as_str()).collect::<Vec<_>>(),
            STAND_INS.map(|image| image.name)
        );
    }
}
