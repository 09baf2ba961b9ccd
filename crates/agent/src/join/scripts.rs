//! The shell's part of a join: `join.sh`, and each tool's `joined.sh`. Both write to the log of the stage `join`.

use std::fs::{File, OpenOptions};
use std::io;
use std::time::Duration;

use labyard_protocol::{JOIN, Join, PRIVATE_NETWORK_PORT, Peer};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::overlay;
use crate::process::{self, Job};
use crate::root::{self, Root};
use crate::script::{self, GRACE};

/// What `join.sh` exits with on a kernel without VXLAN.
const LACKS_VXLAN: i32 = 3;
/// The least time that `join.sh` gets, however little the tools do.
const DEVICES_TIME: Duration = Duration::from_secs(120);
/// The proxy closed with the seal.
const SOURCE_HOOK: &str = r#"source "$1"; unset http_proxy https_proxy; source "$2""#;

pub struct Failure {
    code: Option<i32>,
    pub cause: String,
}

impl Failure {
    pub fn lacks_vxlan(&self) -> bool {
        self.code == Some(LACKS_VXLAN)
    }
}

/// It is quick, so a later join waits for it rather than find half of its work.
pub async fn make_devices(root: &Root, join: &Join) -> io::Result<Option<Failure>> {
    File::create(root.stage(JOIN, "log"))?;
    let script = root.script("join.sh");
    if !script.exists() {
        return Ok(Some(Failure {
            code: None,
            cause: "this guest was not booted for a private network".into(),
        }));
    }
    let describe = |peer: &Peer| {
        format!("{} {} {} {}", peer.name, peer.address, overlay::agent_of(peer).ip(), peer.endpoint)
    };
    let mut command = bash(root);
    command.arg(script).args([PRIVATE_NETWORK_PORT.into(), join.vni, join.generation].map(|n| n.to_string()));
    command.arg(&join.name).args(join.machines.iter().map(describe));
    let timeout = Duration::from_secs(join.timeout_seconds).max(DEVICES_TIME);
    run(root, "join.sh", &mut command, timeout, &CancellationToken::new()).await
}

/// Why a tool failed, if one did.
pub async fn run_tools(
    root: &Root,
    join: &Join,
    superseded: &CancellationToken,
) -> io::Result<Option<String>> {
    let Some(own) = join.machines.iter().find(|peer| peer.name == join.name) else { return Ok(None) };
    let describe = |peer: &Peer| format!("{} {} {}", peer.name, peer.address, peer.tools.join(","));
    let machines = join.machines.iter().map(describe).collect::<Vec<_>>().join("\n");
    // Machines that wait for each other in one tool must all come to it in the same order.
    for tool in own.tools.iter().collect::<std::collections::BTreeSet<_>>() {
        let hook = root.script(&format!("tools/{tool}/joined.sh"));
        if !hook.exists() {
            continue;
        }
        let mut command = bash(root);
        command.args(["-c", SOURCE_HOOK, "joined.sh"]).arg(root.script("lib.sh")).arg(hook);
        command.env("LABYARD_MACHINE", &own.name).env("LABYARD_ADDRESS", own.address.to_string());
        command.env("LABYARD_MACHINES", &machines);
        let (what, timeout) = (format!("the tool {tool}"), Duration::from_secs(join.timeout_seconds));
        if let Some(failure) = run(root, &what, &mut command, timeout, superseded).await? {
            return Ok(Some(failure.cause));
        }
    }
    Ok(None)
}

/// The lock makes it wait for a script that has outlived the last agent.
fn bash(root: &Root) -> Command {
    let mut command = process::command(root, "flock");
    command.arg("--close").arg(root.stage(JOIN, "lock")).arg("bash");
    command
}

async fn run(
    root: &Root,
    what: &str,
    command: &mut Command,
    timeout: Duration,
    superseded: &CancellationToken,
) -> io::Result<Option<Failure>> {
    let path = root.stage(JOIN, "log");
    let log = OpenOptions::new().create(true).append(true).open(&path)?;
    let before = log.metadata()?.len();
    let mut job = Job::spawn(command.stdout(log.try_clone()?).stderr(log.try_clone()?))?;
    let Some(code) = superseded.run_until_cancelled(job.wait_or_end(timeout, GRACE)).await else {
        job.end(GRACE).await;
        return Ok(Some(Failure { code: None, cause: "a later join took its place".into() }));
    };
    let code = code?;
    let has_spoken = log.metadata()?.len() > before;
    let words = if has_spoken { script::last_words(&root::read_tail(&path)?) } else { String::new() };
    let cause = match code {
        Some(0) => return Ok(None),
        Some(_) if !words.is_empty() => format!("{what} failed{words}"),
        Some(code) => format!("{what} exited with {code}"),
        None => format!("{what} did not finish within {} s{words}", timeout.as_secs()),
    };
    Ok(Some(Failure { code, cause }))
}
