//! `labyard shell`: a terminal in a guest. The shell lives in the guest, so it outlasts a dropped connection.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use crossterm::terminal;
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Frame, TerminalQuery};
use tokio::io::Stdin;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::io::ReaderStream;

use crate::cluster::Cluster;
use crate::gateway::{self, Gateway, Socket};
use crate::options::{Options, object_name};
use crate::{output, text};

const PING_EVERY: Duration = Duration::from_secs(10);
/// A connection that answers no ping for this long is taken for dead.
const SILENCE: Duration = Duration::from_secs(35);
const RECONNECT_FOR: Duration = Duration::from_secs(300);
const CTRL_C: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// Which shell to join. All who give the same name share one
    #[arg(long, value_name = "NAME", default_value_t = TerminalQuery::default().id)]
    terminal: String,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    if !std::io::stdin().is_terminal() {
        bail!(
            "a shell needs a terminal\nTo run a script, use `labyard exec {} -- bash < SCRIPT`.",
            args.name
        );
    }
    let (cols, rows) = output::terminal_size();
    let query = TerminalQuery { id: args.terminal, cols, rows, ..TerminalQuery::default() };
    query.validate().map_err(|why| anyhow!(why))?;
    let cluster = Cluster::connect(options).await?;
    let gateway = Gateway::connect(&cluster, options).await?;
    super::open::current(&cluster, &gateway, &args.name).await;
    let socket = gateway.terminal(&args.name, &query).await?;
    output::note(format!("Connected to {}. To leave the shell running, press Enter and type ~.", args.name));

    let mut terminate = signal(SignalKind::terminate())?;
    let mut shell = Shell {
        gateway,
        session: args.name,
        query,
        keys: ReaderStream::new(tokio::io::stdin()),
        escape: Escape::LineStart,
        resizes: signal(SignalKind::window_change())?,
    };
    let _raw = RawMode::enter()?;
    tokio::select! {
        code = shell.serve(socket) => code,
        _ = terminate.recv() => Ok(ExitCode::FAILURE),
    }
}

struct Shell {
    gateway: Gateway,
    session: String,
    /// Kept up to date with what has been shown, so that a new connection repeats nothing.
    query: TerminalQuery,
    keys: ReaderStream<Stdin>,
    escape: Escape,
    resizes: Signal,
}

impl Shell {
    async fn serve(&mut self, mut socket: Socket) -> Result<ExitCode> {
        loop {
            if let Some(code) = self.relay(socket).await? {
                return Ok(code);
            }
            announce("connection lost; reconnecting (Ctrl-C gives up)")?;
            socket = self.reconnect().await?;
        }
    }

    /// Gives an exit code once the user or the shell is done, or nothing if the connection dropped.
    async fn relay(&mut self, socket: Socket) -> Result<Option<ExitCode>> {
        let (sender, mut receiver) = socket.split();
        // Sending is queued: a long paste must not stop us from reading the echo that it causes.
        let (queue, queued) = futures::channel::mpsc::unbounded::<Message>();
        let mut sending = queued.map(Ok).forward(sender.sink_map_err(drop));
        let mut pings = tokio::time::interval(PING_EVERY);
        let mut heard = Instant::now();
        loop {
            let message = tokio::select! {
                biased;
                keys = self.keys.next() => match keys.and_then(|keys| self.escape.filter(&keys.ok()?)) {
                    Some(keys) => Frame::Stdin(keys.into()).into(),
                    None => return announce("left; the shell is still running").map(|()| Some(ExitCode::SUCCESS)),
                },
                _ = self.resizes.recv() => {
                    let (cols, rows) = output::terminal_size();
                    Control::Resize { cols, rows }.into()
                }
                // A failed send means a closed socket, whose last messages may still say why.
                _ = &mut sending, if !queue.is_closed() => {
                    queue.close_channel();
                    continue;
                }
                message = receiver.next() => {
                    let Some(Ok(message)) = message else { return Ok(None) };
                    heard = Instant::now();
                    match self.show(&message)? {
                        Some(code) => return Ok(Some(code)),
                        None => continue,
                    }
                }
                _ = pings.tick() => {
                    if heard.elapsed() > SILENCE {
                        return Ok(None);
                    }
                    Message::Ping(Bytes::new())
                }
            };
            let _ = queue.unbounded_send(message);
        }
    }

    fn show(&mut self, message: &Message) -> Result<Option<ExitCode>> {
        match Frame::from_message(message) {
            Some(Frame::Stdout(bytes)) => {
                output::raw(&bytes)?;
                self.query.offset = self.query.offset.map(|offset| offset.saturating_add(bytes.len() as u64));
            }
            Some(Frame::Control(Control::Attached { shell, offset, .. })) => {
                match self.query.shell.replace(shell) {
                    Some(previous) if previous == shell => announce("reconnected")?,
                    Some(_) => announce("the shell has gone; this is a new one")?,
                    None => {}
                }
                self.query.offset = Some(offset);
            }
            Some(Frame::Control(Control::Exit { code })) => return Ok(Some(super::exit_code(code))),
            Some(Frame::Control(Control::Error { message })) => bail!("{}", text::line(&message)),
            _ => {}
        }
        Ok(None)
    }

    /// What is typed meanwhile is dropped: run later, it could do something that the user no longer means.
    async fn reconnect(&mut self) -> Result<Socket> {
        (self.query.cols, self.query.rows) = output::terminal_size();
        let deadline = Instant::now() + RECONNECT_FOR;
        let connect = async {
            let mut pause = Duration::from_millis(200);
            loop {
                sleep(pause).await;
                match self.gateway.terminal(&self.session, &self.query).await {
                    Err(error) if gateway::may_pass(&error) && Instant::now() < deadline => {}
                    outcome => return outcome,
                }
                pause = (pause * 2).min(Duration::from_secs(3));
            }
        };
        let give_up =
            async { while matches!(self.keys.next().await, Some(Ok(keys)) if !keys.contains(&CTRL_C)) {} };
        tokio::select! {
            socket = connect => socket,
            () = give_up => bail!("gave up; `labyard shell {}` joins the same shell later", self.session),
        }
    }
}

fn announce(news: &str) -> Result<()> {
    output::raw(format!("\r\n[labyard: {news}]\r\n").as_bytes())
}

struct RawMode;

impl RawMode {
    fn enter() -> Result<Self> {
        terminal::enable_raw_mode()?;
        Ok(Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // Undo what a program in the guest may have left on: colours, a hidden cursor, mouse and paste reports.
        let _ = output::raw(b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1006l\x1b[?2004l");
        let _ = terminal::disable_raw_mode();
    }
}

/// Watches the keys for ssh's way to leave: `~.` at the start of a line. `~~` types one `~` there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Escape {
    LineStart,
    Tilde,
    MidLine,
}

impl Escape {
    /// Gives the keys to send, or nothing if the user has asked to leave.
    fn filter(&mut self, keys: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::with_capacity(keys.len());
        for &key in keys {
            match (*self, key) {
                (Self::LineStart, b'~') => {
                    *self = Self::Tilde;
                    continue;
                }
                (Self::Tilde, b'.') => return None,
                (Self::Tilde, _) if key != b'~' => passed.extend([b'~', key]),
                _ => passed.push(key),
            }
            *self = if matches!(key, b'\r' | b'\n') { Self::LineStart } else { Self::MidLine };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tilde_dot_at_the_start_of_a_line_leaves() {
        let mut escape = Escape::LineStart;
        assert_eq!(escape.filter(b"~/run a~.\r~~.\r~").unwrap(), b"~/run a~.\r~.\r");
        assert_eq!(escape.filter(b"."), None);
    }
}
