//! Named shells that outlive their connections.
//!
//! Each shell has a task that moves its output into a bounded scrollback and on to its viewers. A slow
//! viewer slows the shell, as a real terminal would; one that has stalled is dropped, and may come back.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::ws::WebSocket;
use bytes::Bytes;
use labyard_protocol::{Control, Frame, HEARTBEAT, TerminalQuery, limits, printable_line};
use nix::sys::termios::{self, InputFlags, SetArg};
use parking_lot::Mutex;
use pty_process::{OwnedReadPty, OwnedWritePty, Size};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use crate::activity::Activity;
use crate::oom;
use crate::process::exit_code;
use crate::root::Root;
use crate::socket::{self, Gone, Sender};

/// How long a viewer may hold up its shell.
const STALL: Duration = Duration::from_secs(5);
/// How long output is awaited from a shell that has exited but left a job on the terminal.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this machine already has {limit} terminals; exit one, or attach to one of: {0}", limit = limits::TERMINALS)]
    TooMany(String),
    #[error("cannot start a shell: {0}")]
    Spawn(#[from] pty_process::Error),
}

#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<HashMap<String, Arc<Shell>>>>);

struct Shell {
    /// Tells this shell from an earlier one of the same name, in this boot or another.
    id: u64,
    input: mpsc::Sender<Frame>,
    notices: mpsc::Sender<Bytes>,
    screen: Mutex<Screen>,
    /// A second handle on the terminal, to ask it who is in the foreground.
    pty: OwnedFd,
    activity: Arc<Activity>,
}

#[derive(Default)]
struct Screen {
    scrollback: Scrollback,
    viewers: Vec<mpsc::Sender<Frame>>,
}

/// One connection's hold on a shell.
pub struct Viewer {
    greeting: Vec<Frame>,
    input: mpsc::Sender<Frame>,
    output: mpsc::Receiver<Frame>,
}

impl Terminals {
    /// Joins the shell of that name, which is started if there is none.
    pub fn attach(
        &self,
        root: &Root,
        activity: &Arc<Activity>,
        query: &TerminalQuery,
    ) -> Result<Viewer, Error> {
        let mut shells = self.0.lock();
        if let Some(shell) = shells.get(&query.id) {
            return Ok(shell.attach(query));
        }
        if shells.len() >= limits::TERMINALS {
            let mut names: Vec<_> = shells.keys().map(String::as_str).collect();
            names.sort_unstable();
            return Err(Error::TooMany(names.join(", ")));
        }
        let shell = self.start(root, activity.clone(), query)?;
        let viewer = shell.attach(query);
        shells.insert(query.id.clone(), shell);
        Ok(viewer)
    }

    pub fn notify(&self, text: &str) {
        let line = Bytes::from(format!("\r\n\x1b[1m[labyard] {}\x1b[0m\r\n", printable_line(text, 500)));
        for shell in self.0.lock().values() {
            let _ = shell.notices.try_send(line.clone());
        }
    }

    fn start(
        &self,
        root: &Root,
        activity: Arc<Activity>,
        query: &TerminalQuery,
    ) -> Result<Arc<Shell>, pty_process::Error> {
        let (pty, pts) = pty_process::open()?;
        pty.resize(Size::new(query.rows, query.cols))?;
        // Otherwise Backspace in `read` or `cat` erases one byte of a character.
        if let Ok(mut modes) = termios::tcgetattr(&pts) {
            modes.input_flags |= InputFlags::IUTF8;
            let _ = termios::tcsetattr(&pts, SetArg::TCSANOW, &modes);
        }
        // Not a login shell, whose profile would give learners another PATH than their graders have.
        let command = pty_process::Command::new("bash").env_clear().env("TERM", "xterm-256color");
        // SAFETY: the closure makes only async-signal-safe system calls.
        #[allow(unsafe_code)]
        let command = unsafe {
            command.pre_exec(|| {
                oom::expose_this_process();
                Ok(())
            })
        };
        let child = command.envs(root.environment()).current_dir(root.working_directory()).spawn(pts)?;

        let handle = pty.as_fd().try_clone_to_owned()?;
        let (reader, writer) = pty.into_split();
        let (input, keys) = mpsc::channel(8);
        let (notices, pending) = mpsc::channel(8);
        let id = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let shell = Arc::new(Shell { id, input, notices, screen: Mutex::default(), pty: handle, activity });
        let (terminals, name, running) = (self.clone(), query.id.clone(), shell.clone());
        tokio::spawn(async move {
            let last = tokio::select! {
                last = running.show_output(child, reader, pending) => last,
                last = type_input(writer, keys) => last,
            };
            terminals.0.lock().remove(&name);
            running.broadcast(last.into()).await;
        });
        Ok(shell)
    }
}

impl Shell {
    fn attach(&self, query: &TerminalQuery) -> Viewer {
        let mut screen = self.screen.lock();
        let seen = query.offset.filter(|_| query.shell == Some(self.id));
        let (offset, replay) = screen.scrollback.since(seen.unwrap_or(0));
        let mut greeting =
            vec![Control::Attached { shell: self.id, offset, replay: replay.len() as u64 }.into()];
        greeting.extend((!replay.is_empty()).then_some(Frame::Stdout(replay)));
        let (viewer, output) = mpsc::channel(32);
        screen.viewers.retain(|viewer| !viewer.is_closed());
        screen.viewers.push(viewer);
        let _ = self.input.try_send(Control::Resize { cols: query.cols, rows: query.rows }.into());
        Viewer { greeting, input: self.input.clone(), output }
    }

    /// Runs until the shell exits.
    async fn show_output(
        &self,
        mut child: Child,
        mut pty: OwnedReadPty,
        mut notices: mpsc::Receiver<Bytes>,
    ) -> Control {
        let mut buffer = vec![0; 16 << 10];
        let (mut open, pid) = (true, child.id());
        let status = loop {
            let data = tokio::select! {
                status = child.wait() => break status,
                Some(notice) = notices.recv() => notice,
                read = pty.read(&mut buffer), if open => {
                    let length = read.unwrap_or(0);
                    open = length > 0;
                    if open && self.is_job_watched(pid) {
                        self.activity.touch();
                    }
                    Bytes::copy_from_slice(&buffer[..length])
                }
            };
            if !data.is_empty() {
                self.broadcast(Frame::Stdout(data)).await;
            }
        };
        // Bounded twice, since a job that the shell left behind may write for ever, fast or slowly.
        let (mut rest, deadline) = (Vec::new(), Instant::now() + LINGER);
        while rest.len() < limits::SCROLLBACK_BYTES
            && let Ok(Ok(length @ 1..)) = tokio::time::timeout_at(deadline, pty.read(&mut buffer)).await
        {
            rest.extend_from_slice(&buffer[..length]);
        }
        if !rest.is_empty() {
            self.broadcast(Frame::Stdout(rest.into())).await;
        }
        match status {
            Ok(status) => Control::Exit { code: exit_code(status) },
            Err(error) => Control::Error { message: format!("lost track of the shell: {error}") },
        }
    }

    /// Whether somebody is connected while a job is in the foreground. Its output then counts as use of the machine,
    /// and that of a job in the background, or in a closed tab, does not.
    fn is_job_watched(&self, shell: Option<u32>) -> bool {
        let is_job = |group: nix::unistd::Pid| u32::try_from(group.as_raw()).ok() != shell;
        self.screen.lock().viewers.iter().any(|viewer| !viewer.is_closed())
            && nix::unistd::tcgetpgrp(&self.pty).is_ok_and(is_job)
    }

    async fn broadcast(&self, frame: Frame) {
        // Under one lock, so that a new viewer gets these bytes from the scrollback or live, never both.
        let viewers = {
            let mut screen = self.screen.lock();
            if let Frame::Stdout(data) = &frame {
                screen.scrollback.push(data);
            }
            screen.viewers.clone()
        };
        let deliveries = viewers.iter().map(async |viewer| {
            if viewer.send_timeout(frame.clone(), STALL).await.is_err() {
                self.screen.lock().viewers.retain(|other| !other.same_channel(viewer));
            }
        });
        futures::future::join_all(deliveries).await;
    }
}

async fn type_input(mut pty: OwnedWritePty, mut keys: mpsc::Receiver<Frame>) -> Control {
    // Failures mean that the shell is exiting, which its output side reports.
    while let Some(frame) = keys.recv().await {
        match frame {
            Frame::Stdin(data) => drop(pty.write_all(&data).await),
            Frame::Control(Control::Resize { cols, rows }) => drop(pty.resize(Size::new(rows, cols))),
            _ => {}
        }
    }
    std::future::pending().await
}

pub async fn serve(activity: &Activity, viewer: Viewer, socket: WebSocket) {
    let (mut sender, mut receiver) = socket::split(socket);
    let Viewer { greeting, input, output } = viewer;
    let typing = async {
        while let Some(frame) = receiver.next().await {
            if matches!(frame, Frame::Stdin(_)) {
                activity.touch();
            }
            let _ = input.send(frame).await;
        }
    };
    let last = tokio::select! {
        last = forward(greeting, output, &mut sender) => last,
        () = typing => Err(Gone),
    };
    if let Ok(last) = last {
        socket::finish(sender, receiver, last).await;
    }
}

/// Sends output until the shell's last word, which is returned.
async fn forward(
    greeting: Vec<Frame>,
    mut output: mpsc::Receiver<Frame>,
    sender: &mut Sender,
) -> Result<Control, Gone> {
    for frame in greeting {
        sender.send(frame).await?;
    }
    loop {
        match timeout(HEARTBEAT, output.recv()).await {
            Ok(Some(Frame::Control(last))) => return Ok(last),
            Ok(Some(frame)) => sender.send(frame).await?,
            Ok(None) => return Err(Gone),
            Err(_) => sender.ping().await?,
        }
    }
}

/// The latest output, and how much came before it.
#[derive(Default)]
struct Scrollback {
    bytes: VecDeque<u8>,
    forgotten: u64,
}

impl Scrollback {
    fn push(&mut self, data: &[u8]) {
        self.bytes.extend(data);
        let excess = self.bytes.len().saturating_sub(limits::SCROLLBACK_BYTES);
        // Never start inside a character.
        let split = self.bytes.range(excess..).take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        let cut = if excess > 0 { excess + split } else { 0 };
        self.bytes.drain(..cut);
        self.forgotten += cut as u64;
    }

    /// What is still known from `offset` on, and where that starts.
    fn since(&mut self, offset: u64) -> (u64, Bytes) {
        let skip = offset.saturating_sub(self.forgotten).min(self.bytes.len() as u64);
        (self.forgotten + skip, Bytes::copy_from_slice(&self.bytes.make_contiguous()[skip as usize..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scrollback_forgets_whole_characters_and_keeps_counting() {
        let mut scrollback = Scrollback::default();
        let total = 3 * limits::SCROLLBACK_BYTES as u64;
        scrollback.push("語".repeat(limits::SCROLLBACK_BYTES).as_bytes());
        let (offset, replay) = scrollback.since(0);
        assert!(replay.len() <= limits::SCROLLBACK_BYTES && std::str::from_utf8(&replay).is_ok());
        assert_eq!(offset + replay.len() as u64, total);
        assert_eq!(scrollback.since(total - 3), (total - 3, "語".into()));
        assert_eq!(scrollback.since(u64::MAX), (total, Bytes::new()));
    }
}
