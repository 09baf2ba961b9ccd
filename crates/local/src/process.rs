//! Long-lived processes that outlive the command that started them.
//!
//! There are no pid files. Each process carries its cluster and name in its environment, and its
//! descendants inherit that, so a crash at any point loses none and a reused pid never matches.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sha2::{Digest, Sha256};

use crate::{Paths, files};

/// With a VMI's UID, the name of a guest's processes. The node ends those whose VMI is gone.
pub const GUEST: &str = "guest/";

const CLUSTER_MARK: &str = "LABYARD_PROCESS_OF";
const NAME_MARK: &str = "LABYARD_PROCESS";

/// A process that `local up` keeps running and `local status` lists.
#[derive(Clone, Debug, Default)]
pub struct Daemon {
    pub name: String,
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
    /// `local up` waits until this accepts connections.
    pub listens: Option<std::net::SocketAddr>,
    /// Anything else that it reads only at start. It is restarted when this, or the above, changes.
    pub inputs: String,
}

impl Daemon {
    pub fn new(name: &str, program: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), program: program.into(), ..Self::default() }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }
}

/// One process, told apart from any later holder of its pid by its start time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub name: String,
    pub pid: i32,
    started: u64,
}

impl Process {
    /// Starts `command` in a session of its own, with its output appended to `log`.
    pub fn spawn(paths: &Paths, name: &str, command: &mut Command, log: &Path) -> Result<Self> {
        Self::spawn_with(paths, name, command, Stdio::null(), log)
    }

    pub fn spawn_with(
        paths: &Paths,
        name: &str,
        command: &mut Command,
        stdin: Stdio,
        log: &Path,
    ) -> Result<Self> {
        files::make_parent(log)?;
        let log = File::options().create(true).append(true).open(log)?;
        mark(paths, name, command).stdin(stdin).stdout(log.try_clone()?).stderr(log);
        #[allow(unsafe_code)]
        // SAFETY: setsid is async-signal-safe, and nothing is allocated.
        unsafe {
            command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?));
        }
        let mut child =
            command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let pid = i32::try_from(child.id())?;
        let started = start_time(pid).unwrap_or_default();
        std::thread::spawn(move || child.wait());
        Ok(Self { name: name.into(), pid, started })
    }

    /// The oldest living process of that name, which is the one that was spawned.
    pub fn find(paths: &Paths, name: &str) -> Option<Self> {
        Self::all(paths).into_iter().find(|process| process.name == name)
    }

    /// Every living process of the cluster but this one, oldest first.
    pub fn all(paths: &Paths) -> Vec<Self> {
        let cluster = cluster_mark(paths);
        let inspect = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok().filter(|pid| *pid != Pid::this().as_raw())?;
            let started = start_time(pid)?;
            let environ = fs::read(entry.path().join("environ")).ok()?;
            (variable(&environ, CLUSTER_MARK)? == cluster).then_some(())?;
            Some(Self { name: variable(&environ, NAME_MARK)?.into(), pid, started })
        };
        let mut all: Vec<_> =
            fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(inspect).collect();
        all.sort_by_key(|process| (process.started, process.pid));
        all
    }

    pub fn is_alive(&self) -> bool {
        start_time(self.pid) == Some(self.started)
    }

    pub fn signal(&self, signal: Signal) {
        if self.is_alive() {
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    /// Resolves when the process has ended, whether or not it is our child.
    pub async fn ended(&self) {
        while self.is_alive() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Ends the processes whose name is `chosen`, and their descendants: politely until `grace` is over.
pub async fn stop(paths: &Paths, grace: Duration, chosen: impl Fn(&str) -> bool) -> Result<()> {
    let started = Instant::now();
    let mut seen: Vec<Process> = Vec::new();
    loop {
        // A dying process loses its environment before it closes its sockets, so remember it.
        seen.retain(Process::is_alive);
        for process in Process::all(paths) {
            if chosen(&process.name) && !seen.contains(&process) {
                process.signal(Signal::SIGTERM);
                seen.push(process);
            }
        }
        let Some(Process { name, pid, .. }) = seen.first() else { return Ok(()) };
        if started.elapsed() >= grace {
            seen.iter().for_each(|process| process.signal(Signal::SIGKILL));
        }
        anyhow::ensure!(
            started.elapsed() < grace + Duration::from_secs(30),
            "{name} (pid {pid}) does not end, even when killed"
        );
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Makes a command's process, and all that it starts, one that `local down` ends.
pub fn mark<'a>(paths: &Paths, name: &str, command: &'a mut Command) -> &'a mut Command {
    command.env(CLUSTER_MARK, cluster_mark(paths)).env(NAME_MARK, name)
}

fn cluster_mark(paths: &Paths) -> String {
    // The home may have been deleted under a running cluster.
    let home = (paths.home.ancestors())
        .find_map(|known| Some(known.canonicalize().ok()?.join(paths.home.strip_prefix(known).ok()?)))
        .map_or_else(|| paths.home.clone(), |home| home.components().collect());
    hex::encode(&Sha256::digest(home.as_os_str().as_bytes())[..16])
}

fn variable<'a>(environ: &'a [u8], name: &str) -> Option<&'a str> {
    let value = |entry: &'a [u8]| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=");
    str::from_utf8(environ.split(|byte| *byte == 0).find_map(value)?).ok()
}

fn start_time(pid: i32) -> Option<u64> {
    parse_start_time(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
}

/// Reads proc_pid_stat(5). A zombie counts as gone once its other threads are.
fn parse_start_time(stat: &str) -> Option<u64> {
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, threads, started) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") { None } else { started.parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home() -> (tempfile::TempDir, Paths) {
        let dir = tempfile::tempdir().unwrap();
        let paths = Paths { home: dir.path().into(), cache: dir.path().into() };
        (dir, paths)
    }

    async fn shell(paths: &Paths, name: &str, script: &str) -> Process {
        let script = format!("{script}\necho started; sleep 60; true");
        let log = paths.log(name);
        let process = Process::spawn(paths, name, Command::new("sh").args(["-c", &script]), &log).unwrap();
        while files::tail(&log, 1) != "started" {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        process
    }

    #[tokio::test]
    async fn stop_ends_stubborn_orphans_and_spares_other_clusters() {
        let ((_a, ours), (_b, theirs)) = (home(), home());
        let parent = shell(&ours, "p", "trap '' TERM; setsid sleep 60 &").await;
        let other = shell(&theirs, "p", "").await;
        assert_eq!(Process::find(&ours, "p"), Some(parent.clone()));
        parent.signal(Signal::SIGKILL);
        parent.ended().await;
        assert_ne!(Process::all(&ours), []);

        stop(&ours, Duration::from_millis(50), |_| true).await.unwrap();
        assert_eq!(Process::all(&ours), []);
        assert!(other.is_alive());
        stop(&theirs, Duration::ZERO, |_| true).await.unwrap();
    }

    #[tokio::test]
    async fn a_reused_pid_is_not_signalled() {
        let (_dir, paths) = home();
        let newcomer = shell(&paths, "p", "").await;
        let former = Process { started: newcomer.started - 1, ..newcomer.clone() };
        former.signal(Signal::SIGKILL);
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert!(newcomer.is_alive() && !former.is_alive());
        stop(&paths, Duration::ZERO, |_| true).await.unwrap();
    }

    #[test]
    fn a_command_name_cannot_confuse_the_stat_parser() {
        let stat = |state| format!("7 (a) S (b) {state} 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0");
        assert_eq!(parse_start_time(&stat("S")), Some(4242));
        assert_eq!(parse_start_time(&stat("Z")), None);
    }
}
