//! Packs the guest's files into a `#cloud-config` document. It is written as JSON, in which no string can be
//! mistaken for another type.

use std::io::{self, Write};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::settings::unix_text;
use crate::tools::{self, Tools};
use crate::{Error, UserData};

macro_rules! guest_files {
    ($($directory:literal: [$($name:literal),+]),+ $(,)?) => {
        &[$($((concat!($directory, $name), include_str!(concat!("../guest/", $name)))),+),+]
    };
}

/// Each file's path in the guest, and its text.
const FILES: &[(&str, &str)] = guest_files! {
    "/etc/systemd/system/": ["labyard-agent.service", "labyard-provision.service"],
    "/usr/local/lib/labyard/": [
        "lib.sh", "apt.sh", "system.sh", "first-boot.sh", "resume.sh", "network.sh", "get-agent.sh", "run-agent.sh",
        "join.sh", "provision.sh", "inventory.py", "stages/disk.sh", "stages/packages.sh", "stages/install.sh", "stages/self-test.sh"
    ],
};

/// `runcmd` would wait for the whole boot, snaps and all. A unit queued by `bootcmd` starts with the first ordinary
/// services, by when cloud-init has written the files.
const START: &str = "test -e /etc/systemd/system/multi-user.target.wants/labyard-provision.service || \
    systemd-run --no-block --unit=labyard-first-boot --property=After=cloud-init.service \
    --property=After=cloud-init-network.service /bin/bash /usr/local/lib/labyard/first-boot.sh";

/// It is ordered before the rest of the boot, so it is of no use once that has begun, or after a reboot from inside.
const RESUME: &str = "test -e /var/lib/labyard/sealed -o -S /run/dbus/system_bus_socket || \
    systemd-run --no-block --collect --unit=labyard-resume --service-type=oneshot --property=DefaultDependencies=no \
    --property=Before=sysinit.target --property=Conflicts=shutdown.target --property=After=cloud-init.service \
    --property=After=cloud-init-network.service /bin/bash /usr/local/lib/labyard/resume.sh";

/// A machine gets only the files that it will run, since every VM stores a copy of its user-data.
fn is_needed(data: &UserData, file: &Value) -> bool {
    match file["path"].as_str() {
        Some("/usr/local/lib/labyard/resume.sh" | "/usr/local/lib/labyard/system.sh") => data.whole_disk,
        Some("/usr/local/lib/labyard/join.sh") => data.private_network,
        _ => true,
    }
}

/// Only at the first boot, since the tool `ssh` or the learner may start a server afterwards.
const NO_SSH: &str = "test -e /var/lib/labyard/sealed || { set -- ssh.socket ssh.service sshd-keygen.service; \
    for unit; do ln -sf /dev/null /etc/systemd/system/$unit; done; systemctl stop --no-block \"$@\" 2>/dev/null || true; }";

/// Each file with the tool that it belongs to, if it belongs to one.
type Packed = Vec<(Option<&'static str>, Value)>;

/// Compressed because every VM stores a copy, and only once because every reconcile renders it.
static PACKED: LazyLock<io::Result<Packed>> = LazyLock::new(|| {
    let common = FILES.iter().map(|(path, text)| Ok((None, pack(path, text.as_bytes())?)));
    let of_tools = tools::scripts()
        .map(|(tool, path, text)| Ok((Some(tool), pack(&format!("/usr/local/lib/labyard/{path}"), text)?)));
    common.chain(of_tools).collect()
});

fn pack(path: &str, text: &[u8]) -> io::Result<Value> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text)?;
    Ok(json!({"path": path, "encoding": "gz+b64", "content": BASE64_STANDARD.encode(encoder.finish()?)}))
}

/// The stages that the agent reports, one on each line.
fn manifest(data: &UserData, tools: &Tools) -> String {
    let install = (!unix_text(data.install.as_deref()).is_empty()).then_some("install");
    let stages = ["disk"].into_iter().chain(tools.stages()).chain(install).chain(["self-test"]);
    stages.map(|stage| format!("{stage}\n")).collect()
}

pub fn cloud_config(data: &UserData, tools: &Tools, settings: &str) -> Result<String, Error> {
    let mut files = vec![
        json!({"path": "/etc/labyard/token", "permissions": "0600", "content": data.token}),
        json!({"path": "/etc/labyard/machine.sh", "content": settings}),
        json!({"path": "/etc/labyard/stages", "content": manifest(data, tools)}),
    ];
    let packed = PACKED.as_ref().map_err(|error| Error::Compress(error.to_string()))?;
    let wanted = packed.iter().filter(|(tool, _)| tool.is_none_or(|tool| tools.has(tool)));
    files.extend(wanted.map(|(_, file)| file).filter(|file| is_needed(data, file)).cloned());
    let commands: Vec<_> = [NO_SSH, START].into_iter().chain(data.whole_disk.then_some(RESUME)).collect();
    let config = json!({
        "bootcmd": commands,
        "apt": {"preserve_sources_list": true},
        // Host keys cannot be turned off; this kind is the quickest to make.
        "ssh_genkeytypes": ["ed25519"],
        "write_files": files,
    });
    Ok(format!("#cloud-config\n{config}\n"))
}
