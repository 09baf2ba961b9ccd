//! An agent with a temporary root, and ways to watch what it starts.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use labyard_protocol::{Agent, Frame, Run, STAGES, Socket};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub const BINARY: &str = env!("CARGO_BIN_EXE_labyard-agent");
/// Only ever waited out by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Guest {
    pub agent: Agent,
    pub address: SocketAddr,
    process: Child,
    root: TempDir,
}

impl Guest {
    pub async fn start() -> Self {
        Self::start_with(|command| command.args(["--listen", "127.0.0.1:0"])).await
    }

    pub async fn start_with(listen: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("etc/labyard")).unwrap();
        fs::create_dir(root.path().join("root")).unwrap();
        fs::write(root.path().join("etc/labyard/token"), "secret\n").unwrap();
        Self::serve(root, listen).await
    }

    async fn serve(root: TempDir, listen: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        // Started as a background job is, with Ctrl-C ignored.
        let mut command = Command::new("sh");
        command.args(["-c", r#"trap '' INT; exec "$@""#, "sh", BINARY, "--root"]).arg(root.path());
        command.env("AGENT_ONLY", "leaked").stderr(Stdio::piped()).kill_on_drop(true);
        let mut process = listen(&mut command).spawn().unwrap();
        let line =
            BufReader::new(process.stderr.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
        let address = line.strip_prefix("listening on ").expect(&line).parse().unwrap();
        Self { agent: Agent::new(address, "secret").with_patience(PATIENCE), address, process, root }
    }

    /// Kills the agent and starts another on the same files.
    pub async fn restart(mut self) -> Self {
        self.process.kill().await.unwrap();
        Self::serve(self.root, |command| command.args(["--listen", "127.0.0.1:0"])).await
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path("new"), text).unwrap();
        fs::rename(self.path("new"), self.path(path)).unwrap();
    }

    /// Waits for a file to hold whole lines.
    pub async fn read(&self, path: &str) -> String {
        eventually(path, || fs::read_to_string(self.path(path)).ok().filter(|text| text.ends_with('\n')))
            .await
    }

    pub fn provision(&self) {
        STAGES
            .iter()
            .for_each(|name| self.write(&format!("run/labyard/stages/{name}.state"), "succeeded 5\n"));
    }

    /// The output of a script that must succeed.
    pub async fn run(&self, script: &str) -> String {
        let outcome = self.agent.run(&Run { script: script.into(), timeout_seconds: 60 }).await.unwrap();
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
        outcome.stdout
    }

    /// Waits until none of the processes whose ids are in a file is running.
    pub async fn all_ended(&self, pid_file: &str) {
        for pid in self.read(pid_file).await.lines() {
            let running =
                || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
            eventually("a process to end", || (!running()).then_some(())).await;
        }
    }

    /// The most memory that the agent has held.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id().unwrap())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }
}

pub async fn eventually<T>(what: &str, probe: impl Fn() -> Option<T>) -> T {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(tokio::time::Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub async fn send(socket: &mut Socket, frame: impl Into<Frame>) {
    socket.send(frame.into().into()).await.unwrap();
}

/// The next frame, or `None` once the socket has closed.
pub async fn receive(socket: &mut Socket) -> Option<Frame> {
    let next = async {
        loop {
            if let Some(frame) = Frame::from_message(&socket.next().await?.ok()?) {
                return Some(frame);
            }
        }
    };
    tokio::time::timeout(PATIENCE, next).await.expect("no frame came")
}
