//! Packs the guest's files into a `#cloud-config` document. It is written as JSON, in which no string can be
//! mistaken for another type.

use std::io::{self, Write};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::Error;

macro_rules! guest_files {
    ($($directory:literal: [$($name:literal),+]),+ $(,)?) => {
        &[$($((concat!($directory, $name), include_str!(concat!("../guest/", $name)))),+),+]
    };
}

/// Each file's path in the guest, and its text.
const FILES: &[(&str, &str)] = guest_files! {
    "/etc/systemd/system/": ["labyard-agent.service", "labyard-provision.service"],
    "/usr/local/lib/labyard/": [
        "lib.sh", "first-boot.sh", "get-agent.sh", "provision.sh", "inventory.py", "stages/disk.sh",
        "stages/docker.sh", "stages/opentofu.sh", "stages/providers.sh", "stages/images.sh", "stages/self-test.sh"
    ],
};

/// `runcmd` would wait for the whole boot, snaps and all. A unit queued by `bootcmd` starts with the first ordinary
/// services, by when cloud-init has written the files.
const START: &str = "systemctl --quiet is-enabled labyard-provision.service 2>/dev/null || \
    systemd-run --no-block --unit=labyard-first-boot --property=After=cloud-init.service \
    --property=After=cloud-init-network.service /bin/bash /usr/local/lib/labyard/first-boot.sh";

const NO_SSH: &str = "for unit in ssh.socket ssh.service sshd-keygen.service; do \
    ln -sf /dev/null /etc/systemd/system/$unit; systemctl stop --no-block $unit 2>/dev/null || true; done";

/// Compressed because every VM stores a copy, and only once because every reconcile renders it.
static PACKED: LazyLock<io::Result<Vec<Value>>> = LazyLock::new(|| FILES.iter().map(pack).collect());

fn pack((path, text): &(&str, &str)) -> io::Result<Value> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    Ok(json!({"path": path, "encoding": "gz+b64", "content": BASE64_STANDARD.encode(encoder.finish()?)}))
}

pub fn cloud_config(token: &str, settings: &str) -> Result<String, Error> {
    let mut files = vec![
        json!({"path": "/etc/labyard/token", "permissions": "0600", "content": token}),
        json!({"path": "/etc/labyard/machine.sh", "content": settings}),
    ];
    files.extend_from_slice(PACKED.as_ref().map_err(|error| Error::Compress(error.to_string()))?);
    let config = json!({
        "bootcmd": [NO_SSH, START],
        "apt": {"preserve_sources_list": true},
        // Host keys cannot be turned off; this kind is the quickest to make.
        "ssh_genkeytypes": ["ed25519"],
        "write_files": files,
    });
    Ok(format!("#cloud-config\n{config}\n"))
}
