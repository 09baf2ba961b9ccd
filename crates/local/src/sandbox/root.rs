//! What a sandbox sees: a root folder of its own, with this machine's programs mounted read-only.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Settings, card};
use crate::node::GuestSpec;
use crate::{files, tools};

/// Where a sandbox has the whole of this machine's `/usr`.
const HOST_USR: &str = "/opt/labyard/host/usr";
const POWERED_OFF: &str = "run/labyard/powered-off";
/// What is new at every boot. The rest of the root folder is on the disk.
const OF_ONE_BOOT: [&str; 4] = ["run", "tmp", "etc/labyard", "var/lib/labyard"];
/// Links into `/usr` on most machines.
const TOP_FOLDERS: [&str; 4] = ["bin", "sbin", "lib", "lib64"];

/// Needed in `/usr/bin`, with their Debian packages.
const PROGRAMS: [(&str, &str); 3] = [("jq", "jq"), ("unshare", "util-linux"), ("find", "findutils")];
const HIDDEN: [&str; 5] = ["docker", "podman", "tofu", "terraform", "poweroff"];
const FROM_HOST_ETC: [&str; 8] =
    ["alternatives", "ld.so.cache", "os-release", "localtime", "terminfo", "vim", "profile", "bash.bashrc"];

const NAMESPACES: [&str; 11] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-net",
    "--unshare-ipc",
    "--unshare-uts",
    "--uid",
    "0",
    "--gid",
    "0",
    "--cap-add",
    "CAP_SETFCAP",
];
/// Root in a second user namespace may mount what it likes, but cannot undo a read-only mount of the first.
const BECOME_ROOT: [&str; 4] = ["unshare", "--user", "--map-root-user", "--mount"];
/// One of several machines makes network devices and sets its host name, so those must be that root's own.
const OWN_NETWORK: [&str; 2] = ["--net", "--uts"];
const TUN: [&str; 3] = ["--dev-bind", "/dev/net/tun", "/dev/net/tun"];
const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const ENVIRONMENT: &str = "TF_CLI_CONFIG_FILE=/etc/labyard/tofurc\nTF_DISABLE_PLUGIN_TLS=1\n";
const TOFU: &str = r#"#!/bin/sh
export TF_CLI_CONFIG_FILE="${TF_CLI_CONFIG_FILE-/etc/labyard/tofurc}" TF_DISABLE_PLUGIN_TLS=1
exec /opt/labyard/tofu "$@"
"#;
const TOFURC: &str =
    "provider_installation {\n  filesystem_mirror { path = \"/opt/labyard/providers\" }\n}\n";

pub async fn check_host(bubblewrap: &Path) -> Result<()> {
    for (program, package) in PROGRAMS {
        ensure!(
            Path::new("/usr/bin").join(program).exists(),
            "a sandbox needs /usr/bin/{program}; try `apt-get install {package}`"
        );
    }
    let mut trial = tokio::process::Command::new(bubblewrap);
    trial.args(NAMESPACES).args(["--ro-bind", "/", "/", "--proc", "/proc"]).args(BECOME_ROOT).arg("true");
    tools::run(&mut trial).await.map(drop).context(
        "bubblewrap cannot make a sandbox here, which takes user namespaces; \
         allow those for your user, or use --node vm",
    )
}

/// Tries what a sandbox that is one of several machines will do.
pub async fn check_private_network(bubblewrap: &Path) -> Result<()> {
    let script = card::script()
        + "ip link add name tunnel type vxlan id 1 dstport 1
           ip link add name lab0 type veth peer name wire
           tc qdisc add dev wire ingress
           tc filter add dev wire ingress protocol all u32 match u32 0 0 action mirred egress redirect dev tunnel";
    let mut trial = tokio::process::Command::new(bubblewrap);
    trial.args(NAMESPACES).args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]).args(TUN);
    trial.args(["--setenv", "PATH", PATH]).args(BECOME_ROOT).args(OWN_NETWORK).args(["bash", "-c", &script]);
    tools::run(&mut trial).await.map(drop)
}

/// Fills `dir` with links to `/usr/bin`'s programs. A mount could cover Docker's, but not remove it.
pub fn link_programs(dir: &Path) -> Result<PathBuf> {
    fs::create_dir_all(dir)?;
    let link = |target: &Path, name: &Path| match symlink(target, dir.join(name)) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    };
    for entry in fs::read_dir("/usr/bin")? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if !HIDDEN.iter().any(|hidden| name.to_string_lossy().starts_with(hidden)) {
            let target =
                fs::read_link(entry.path()).unwrap_or_else(|_| Path::new(HOST_USR).join("bin").join(&name));
            link(&target, &name)?;
        }
    }
    link(Path::new("/usr/local/bin/tofu"), Path::new("tofu"))?;
    Ok(dir.into())
}

pub fn powered_off(guest_dir: &Path) -> bool {
    guest_dir.join("root").join(POWERED_OFF).exists()
}

/// Lays out the root folder and `/usr/local` of a new disk. From then on they are the learner's, and never written to.
fn make_system(system: &Path, hostname: &str) -> Result<()> {
    let new = system.with_extension("new");
    files::remove_dir(&new)?;
    for dir in ["var/tmp", "home", "mnt"] {
        fs::create_dir_all(new.join("root").join(dir))?;
    }
    for (name, contents) in [
        ("passwd", "root:x:0:0:root:/root:/bin/bash\n"),
        ("group", "root:x:0:\n"),
        ("hosts", &format!("127.0.0.1 localhost {hostname}\n")),
    ] {
        files::write(&new.join("root/etc").join(name), contents)?;
    }
    for name in TOP_FOLDERS {
        if let Ok(target) = fs::read_link(Path::new("/").join(name)) {
            symlink(target, new.join("root").join(name))?;
        }
    }
    // Process 1 is bubblewrap's, and process 2 the agent.
    for (name, script) in
        [("tofu", TOFU), ("poweroff", &format!("#!/bin/sh\ntouch /{POWERED_OFF}\nkill 2\n"))]
    {
        let path = new.join("local/bin").join(name);
        files::write(&path, script)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }
    Ok(fs::rename(new, system)?)
}

/// Gives the command that boots a sandbox from its disk. Its stdin must be the agent's socket.
pub fn command(settings: &Settings, spec: &GuestSpec) -> Result<Command> {
    let root = spec.dir.join("root");
    let disk = spec.disks.first().map_or(&spec.dir, |disk| &disk.dir);
    // Side by side, so that no sandbox can turn what the next one mounts into a link.
    let (data, home, system) = (disk.join("data"), disk.join("home"), disk.join("system"));
    if !system.exists() {
        make_system(&system, &spec.hostname)?;
    }
    for dir in OF_ONE_BOOT.iter().chain(&["run/labyard/stages"]) {
        fs::create_dir_all(root.join(dir))?;
    }
    fs::create_dir_all(&data)?;
    fs::create_dir_all(&home)?;
    for (name, contents) in [
        ("labyard/token", spec.token.as_deref().context("the Secret has no token")?),
        ("labyard/environment", ENVIRONMENT),
        ("labyard/tofurc", TOFURC),
        ("labyard/substitutes", &settings.substitutes.join("\n")),
        ("labyard/boot.sh", include_str!("boot.sh")),
    ] {
        files::write(&root.join("etc").join(name), contents)?;
    }

    let mut command = Command::new(&settings.bubblewrap);
    command.env_clear().envs(std::env::var_os("LABYARD_HOME").map(|home| ("LABYARD_HOME", home)));
    command.args(NAMESPACES).args(["--hostname", &spec.hostname, "--chdir", "/", "--clearenv"]);
    command.args(["--setenv", "PATH", PATH]);
    let mut mount = |how: &str, from: &Path, to: &str| {
        command.arg(how).arg(from).arg(to);
    };
    mount("--bind", &system.join("root"), "/");
    for dir in OF_ONE_BOOT {
        mount("--bind", &root.join(dir), &format!("/{dir}"));
    }
    mount("--bind", &data, "/data");
    mount("--bind", &home, "/root");
    mount("--ro-bind", Path::new("/usr"), "/usr");
    mount("--ro-bind", Path::new("/usr"), HOST_USR);
    mount("--ro-bind", &settings.programs, "/usr/bin");
    mount("--bind", &system.join("local"), "/usr/local");
    mount("--ro-bind", &settings.agent, "/opt/labyard/labyard-agent");
    mount("--ro-bind", &settings.open_tofu.join("tofu"), "/opt/labyard/tofu");
    mount("--ro-bind", &settings.open_tofu.join("providers"), "/opt/labyard/providers");
    for path in TOP_FOLDERS.map(|name| format!("/{name}")).iter().filter(|path| !Path::new(path).is_symlink())
    {
        mount("--ro-bind-try", Path::new(path), path);
    }
    for path in FROM_HOST_ETC.map(|name| format!("/etc/{name}")) {
        mount("--ro-bind-try", Path::new(&path), &path);
    }
    command.args(["--proc", "/proc", "--dev", "/dev"]);
    // If root started the cluster, a learner's `sysctl` would otherwise change this machine.
    for path in ["/proc/sys", "/proc/sysrq-trigger"] {
        command.args(["--ro-bind-try", path, path]);
    }
    if spec.udp.has_ports() {
        files::write(&root.join("etc/labyard/card.sh"), card::script())?;
        files::write(&root.join("etc/labyard/join.sh"), labyard_cloud_init::JOIN_SCRIPT)?;
        command.args(TUN).args(BECOME_ROOT).args(OWN_NETWORK);
    } else {
        command.args(BECOME_ROOT);
    }
    command.args(["bash", "/etc/labyard/boot.sh"]);
    Ok(command)
}
