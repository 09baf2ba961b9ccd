//! One shell on its pseudo-terminal.
//!
//! A slow viewer slows the shell, as a real terminal would. One that has stalled is dropped, and may come back.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use labyard_protocol::{Control, limits};
use nix::sys::termios::{self, FlushArg, InputFlags, LocalFlags, SetArg, Termios};
use parking_lot::Mutex;
use pty_process::{OwnedReadPty, OwnedWritePty, Pts};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout, timeout_at};

use super::input::{CTRL_C, Input};
use super::screen::Size;
use super::viewers::{ViewerId, Viewers};
use crate::activity::Activity;
use crate::oom;
use crate::process::exit_code;
use crate::root::Root;

/// How long a viewer may hold up its shell.
const STALL: Duration = Duration::from_secs(5);
/// How long a full queue of input may wait for a program to read some. Clients wait longer for a sign of life.
const INPUT_STALL: Duration = Duration::from_secs(3);
/// The pause after a Ctrl-C. If more keys are ready at once, as after an outage, bash goes on reading its line, and
/// runs all of it but the first letter.
const INTERRUPT_PAUSE: Duration = Duration::from_millis(200);
/// How long output is awaited after a shell has exited.
const LINGER: Duration = Duration::from_millis(100);
/// The most that a terminal gives in one read.
const READ_BYTES: usize = 4 << 10;
/// A terminal sends these by itself when it gains or loses the focus.
const FOCUS_REPORTS: [&[u8]; 2] = [b"\x1b[I", b"\x1b[O"];
const DISCARDED: &str =
    "A paste was discarded: it was over 1 MiB, and the running program was not reading it.";

pub struct Shell {
    viewers: Mutex<Viewers>,
    input: Mutex<Input>,
    /// There is something for [`Self::write_input`] to do.
    input_changed: Notify,
    input_written: Notify,
    /// A viewer has taken a frame, or has gone.
    pub viewer_moved: Notify,
    /// A second handle on the terminal, to ask it who is in the foreground.
    pty: OwnedFd,
    pts: Pts,
    /// What each bash starts with, whatever an earlier one has left.
    settings: Mutex<Termios>,
    pid: AtomicU32,
    /// Its start-up files are behind it, so an exit is the user's doing.
    has_started: AtomicBool,
    activity: Arc<Activity>,
}

impl Shell {
    /// The future runs the shell, and gives its last word.
    pub fn start(
        root: &Root,
        activity: Arc<Activity>,
        size: Size,
    ) -> Result<(Arc<Self>, impl Future<Output = Control> + use<>), pty_process::Error> {
        let (pty, pts) = pty_process::open()?;
        pty.resize(pty_process::Size::new(size.rows, size.cols))?;
        let mut settings = termios::tcgetattr(&pts).map_err(std::io::Error::from)?;
        // Otherwise Backspace in `read` or `cat` erases one byte of a character.
        settings.input_flags |= InputFlags::IUTF8;
        let id = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let shell = Arc::new(Self {
            viewers: Mutex::new(Viewers::new(id, size)),
            input: Mutex::default(),
            input_changed: Notify::new(),
            input_written: Notify::new(),
            viewer_moved: Notify::new(),
            pty: pty.as_fd().try_clone_to_owned()?,
            pts,
            settings: Mutex::new(settings),
            pid: AtomicU32::new(0),
            has_started: AtomicBool::new(false),
            activity,
        });
        let child = shell.spawn(root, &[])?;
        let (running, root, (reader, writer)) = (shell.clone(), root.clone(), pty.into_split());
        let run = async move {
            tokio::select! {
                last = running.run(&root, child, reader) => last,
                last = running.write_input(writer, size) => last,
            }
        };
        Ok((shell, run))
    }

    pub fn viewers<T>(&self, work: impl FnOnce(&mut Viewers) -> T) -> T {
        let mut viewers = self.viewers.lock();
        let size = viewers.screen().size();
        let outcome = work(&mut viewers);
        if viewers.screen().size() != size {
            self.input_changed.notify_one();
        }
        outcome
    }

    fn spawn(&self, root: &Root, arguments: &[&str]) -> Result<Child, pty_process::Error> {
        let _ = termios::tcsetattr(&self.pts, SetArg::TCSANOW, &self.settings.lock());
        // Not a login shell, whose profile would give learners another PATH than their graders have.
        let command =
            pty_process::Command::new("bash").args(arguments).env_clear().env("TERM", "xterm-256color");
        // SAFETY: the closure makes only async-signal-safe system calls.
        #[allow(unsafe_code)]
        let command = unsafe {
            command.pre_exec(|| {
                oom::expose_this_process();
                Ok(())
            })
        };
        let mut command = command.envs(root.environment()).current_dir(root.working_directory());
        let child = command.spawn_borrowed(&self.pts)?;
        self.pid.store(child.id().unwrap_or(0), Relaxed);
        Ok(child)
    }

    async fn run(&self, root: &Root, child: Child, mut pty: OwnedReadPty) -> Control {
        let last = self.show_output(child, &mut pty).await;
        let Control::Exit { code } = last else { return last };
        if self.has_started.load(Relaxed) {
            return last;
        }
        self.show(
            format!(
                "\r\n\x1b[0;1m[labyard] ~/.bashrc, or a file that it sources, ended the shell (status {code}).\r\n\
                 This is a plain shell that has not read it. Mend the file, and open a new terminal.\x1b[0m\r\n"
            )
            .as_bytes(),
        );
        match self.spawn(root, &["--norc"]) {
            Ok(plain) => self.show_output(plain, &mut pty).await,
            Err(error) => Control::Error { message: format!("cannot start a shell: {error}") },
        }
    }

    /// Runs until the child exits.
    async fn show_output(&self, mut child: Child, pty: &mut OwnedReadPty) -> Control {
        let mut buffer = vec![0; READ_BYTES];
        let mut open = true;
        let status = loop {
            let length = tokio::select! {
                status = child.wait() => break status,
                read = pty.read(&mut buffer), if open => read.unwrap_or(0),
            };
            open = length > 0;
            if open && self.is_job_watched() {
                self.activity.touch();
            }
            self.show(&buffer[..length]);
            self.wait_for_viewers().await;
        };
        // Bounded twice, since a job that the shell left behind may write for ever, fast or slowly.
        let (mut rest, deadline) = (Vec::new(), tokio::time::Instant::now() + LINGER);
        while rest.len() < limits::SCROLLBACK_BYTES
            && let Ok(Ok(length @ 1..)) = timeout_at(deadline, pty.read(&mut buffer)).await
        {
            rest.extend_from_slice(&buffer[..length]);
        }
        self.show(&rest);
        match status {
            Ok(status) => Control::Exit { code: exit_code(status) },
            Err(error) => Control::Error { message: format!("lost track of the shell: {error}") },
        }
    }

    fn show(&self, output: &[u8]) {
        let mut viewers = self.viewers.lock();
        let answers = viewers.show(output);
        self.has_started.fetch_or(viewers.screen().has_shown_prompt(), Relaxed);
        if !answers.is_empty() {
            self.input.lock().answer(&answers);
            self.input_changed.notify_one();
        }
    }

    async fn wait_for_viewers(&self) {
        // The agent has one thread, which a flood of output must not keep from the viewers or from other requests.
        tokio::task::yield_now().await;
        let caught_up = async {
            while self.viewers.lock().is_anybody_behind() {
                self.viewer_moved.notified().await;
            }
        };
        if timeout(STALL, caught_up).await.is_err() {
            self.viewers.lock().drop_those_behind();
        }
    }

    /// Whether somebody is connected while a job is in the foreground. Its output then counts as use of the machine,
    /// and that of a job in the background, or in a closed tab, does not.
    fn is_job_watched(&self) -> bool {
        let is_job = |group: nix::unistd::Pid| u32::try_from(group.as_raw()) != Ok(self.pid.load(Relaxed));
        self.viewers.lock().is_attended() && nix::unistd::tcgetpgrp(&self.pty).is_ok_and(is_job)
    }

    /// Keeps the terminal at the screen's size, and writes the input as fast as programs read it. It never ends.
    async fn write_input(&self, mut pty: OwnedWritePty, mut size: Size) -> Control {
        loop {
            let wanted = self.viewers.lock().screen().size();
            if std::mem::replace(&mut size, wanted) != wanted {
                let _ = pty.resize(pty_process::Size::new(size.rows, size.cols));
            }
            let keys = self.input.lock().next();
            tokio::select! {
                // After a change, these keys may have been discarded.
                biased;
                () = self.input_changed.notified() => {}
                written = pty.write(&keys), if !keys.is_empty() => {
                    // A failure means that the shell is exiting, which its output side reports.
                    let written = written.unwrap_or(keys.len());
                    self.input.lock().consume(written);
                    self.input_written.notify_waiters();
                    if keys[..written].ends_with(&[CTRL_C]) {
                        sleep(INTERRUPT_PAUSE).await;
                    }
                }
            }
        }
    }

    /// Takes some of a viewer's keys, and says how many. It waits only while the queue is full and a program is reading.
    pub async fn type_keys(&self, viewer: ViewerId, keys: &[u8]) -> usize {
        if self.viewers.lock().received(viewer).is_none() {
            return keys.len();
        }
        let now = Instant::now();
        if !FOCUS_REPORTS.contains(&keys) {
            self.activity.touch();
            self.viewers(|viewers| viewers.mark_typing(viewer, now));
        }
        if !self.has_started.load(Relaxed) {
            self.has_started.store(self.is_reading_commands(), Relaxed);
        }
        let skipped = self.make_way_for_signal(keys);
        let taken = skipped + self.input.lock().push(&keys[skipped..], now);
        self.viewers.lock().count_input(viewer, taken);
        self.input_changed.notify_one();
        if taken == 0 && timeout(INPUT_STALL, self.input_written.notified()).await.is_err() {
            self.input.lock().discard_paste(Instant::now());
            self.flush_terminal();
            self.viewers.lock().notify(DISCARDED, Some("inputDiscarded"));
        }
        taken
    }

    /// The kernel would throw away unread input when it came to a Ctrl-C, but never comes to one that is behind a full
    /// buffer. So that is done here. Says how many of these keys went with it.
    fn make_way_for_signal(&self, keys: &[u8]) -> usize {
        let settings = keys.iter().any(u8::is_ascii_control).then(|| termios::tcgetattr(&self.pts));
        let Some(Ok(settings)) = settings else { return 0 };
        let mut input = self.input.lock();
        let Some(position) = input.find_signal(keys, &settings) else { return 0 };
        input.clear();
        self.flush_terminal();
        position
    }

    fn flush_terminal(&self) {
        let _ = termios::tcflush(&self.pts, FlushArg::TCIFLUSH);
        self.input_changed.notify_one();
    }

    /// For a shell whose prompt does not show itself: a line editor has the terminal, or another shell has replaced bash.
    fn is_reading_commands(&self) -> bool {
        let program = std::fs::read(format!("/proc/{}/comm", self.pid.load(Relaxed)));
        program.is_ok_and(|program| program != b"bash\n")
            || termios::tcgetattr(&self.pts)
                .is_ok_and(|settings| !settings.local_flags.contains(LocalFlags::ICANON))
    }
}
