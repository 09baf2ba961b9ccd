//! Starting a process, reading its output, and ending it with all that it started.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fs, io};

use bytes::{Bytes, BytesMut};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::sync::CancellationToken;

use crate::oom;
use crate::root::Root;

/// How long after a process exits its helpers may still add to its output, as in `> >(tee log)`.
const LINGER: Duration = Duration::from_millis(100);
/// The most that a pipe can hold, unless the system's limit was raised.
const PIPE_BYTES: usize = 1 << 20;

/// A command in the learner's home, with a clean environment and no stdin.
pub fn command(root: &Root, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(root.environment()).current_dir(root.working_directory());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // A session and not just a process group, which `timeout` and job control would leave.
    // SAFETY: its system calls are async-signal-safe, and the closure neither allocates nor locks.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(|| {
            oom::expose_this_process();
            nix::unistd::setsid().map(drop).map_err(Into::into)
        });
    }
    command
}

/// The exit code as a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// The leader of a session, and what descends from it.
pub struct Job {
    child: Child,
    family: Family,
    finished: CancellationToken,
}

impl Job {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let child = command.spawn()?;
        let session = child.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { child, family: Family { session, mark: None }, finished: CancellationToken::new() })
    }

    /// Also claims processes that have left the session but inherited this unique `KEY=VALUE`.
    pub fn marked(mut self, mark: String) -> Self {
        self.family.mark = Some(mark);
        self
    }

    pub fn stdin(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    pub fn output(&mut self) -> (Output<ChildStdout>, Output<ChildStderr>) {
        (
            Output { pipe: self.child.stdout.take(), finished: self.finished.clone() },
            Output { pipe: self.child.stderr.take(), finished: self.finished.clone() },
        )
    }

    /// Waits for the leader only. Its outputs end soon after, whoever still holds the pipes.
    pub async fn wait(&mut self) -> io::Result<i32> {
        let status = self.child.wait().await;
        let finished = self.finished.clone().drop_guard();
        tokio::spawn(async move {
            tokio::time::sleep(LINGER).await;
            drop(finished);
        });
        status.map(exit_code)
    }

    /// The exit code, or `None` once a job that ran out of time has been [ended](Self::end).
    pub async fn wait_or_end(&mut self, timeout: Duration, grace: Duration) -> io::Result<Option<i32>> {
        if let Ok(code) = tokio::time::timeout(timeout, self.wait()).await {
            return code.map(Some);
        }
        self.end(grace).await;
        Ok(None)
    }

    /// TERM for everyone, so that exit traps run, then KILL once the leader is gone or `grace` is over.
    pub async fn end(&mut self, grace: Duration) {
        self.signal(Signal::SIGTERM).await;
        let _ = tokio::time::timeout(grace, self.wait()).await;
        self.kill().await;
        self.finished.cancel();
    }

    /// Kills whatever is left, again and again if it forks meanwhile.
    pub async fn kill(&self) {
        for _ in 0..20 {
            if !self.signal(Signal::SIGKILL).await {
                return;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Whether anybody was there to be signalled.
    async fn signal(&self, signal: Signal) -> bool {
        let family = self.family.clone();
        tokio::task::spawn_blocking(move || family.signal(signal)).await.unwrap_or(false)
    }
}

#[derive(Clone)]
struct Family {
    session: i32,
    mark: Option<String>,
}

impl Family {
    fn signal(&self, signal: Signal) -> bool {
        // Listed first, so that what a trap starts in answer to the signal is spared.
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let members: Vec<_> =
            pids.filter_map(|entry| self.member(entry.file_name().to_str()?.parse().ok()?)).collect();
        // The leader's group is signalled in one step, which no fork can outrun.
        let _ = killpg(Pid::from_raw(self.session), signal);
        for &(pid, _) in members.iter().filter(|(_, group)| *group != self.session) {
            let _ = kill(pid, signal);
        }
        !members.is_empty()
    }

    /// The process and its group, if it is alive and one of ours.
    fn member(&self, pid: i32) -> Option<(Pid, i32)> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name before these fields may itself contain spaces and brackets.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let (state, group, session) = (fields.next()?, fields.nth(1)?, fields.next()?);
        let ours = state != "Z" && (session.parse() == Ok(self.session) || self.has_mark(pid));
        ours.then_some((Pid::from_raw(pid), group.parse().ok()?))
    }

    fn has_mark(&self, pid: i32) -> bool {
        self.mark.as_ref().is_some_and(|mark| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|entry| entry == mark.as_bytes())
        })
    }
}

/// One of a job's output streams.
pub struct Output<P> {
    pipe: Option<P>,
    finished: CancellationToken,
}

impl<P: AsyncRead + AsFd + Unpin + Send + 'static> Output<P> {
    pub async fn next(&mut self) -> Option<Bytes> {
        let pipe = self.pipe.as_mut()?;
        let mut chunk = BytesMut::with_capacity(32 << 10);
        tokio::select! {
            biased;
            () = self.finished.cancelled() => self.remainder(),
            read = pipe.read_buf(&mut chunk) => (read.ok()? > 0).then(|| chunk.freeze()),
        }
    }

    /// What is in the pipe now, which is all that the leader wrote. Later output is thrown away, but
    /// still read, since a closed pipe would kill a background process at its next write.
    fn remainder(&mut self) -> Option<Bytes> {
        let mut pipe = self.pipe.take()?;
        let mut chunk = vec![0; PIPE_BYTES - 1];
        let length = nix::unistd::read(&pipe, &mut chunk).unwrap_or(0);
        tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        (length > 0).then(|| Bytes::copy_from_slice(&chunk[..length]))
    }

    /// Reads to the end and keeps the last `limit` bytes.
    pub async fn tail(mut self, limit: usize) -> Vec<u8> {
        let mut kept = Vec::new();
        while let Some(chunk) = self.next().await {
            kept.extend_from_slice(&chunk);
            kept.drain(..kept.len().saturating_sub(limit));
        }
        kept
    }
}
