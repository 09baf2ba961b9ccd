//! `labyard shell`: a terminal in a guest. The shell lives in the guest, so it outlasts a dropped connection.

mod display;
mod escape;
mod keys;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Frame, TerminalQuery};
use tokio::io::Stdin;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::io::ReaderStream;

use self::display::Display;
use self::escape::Escape;
use self::keys::{Keys, Reached};
use crate::cluster::Cluster;
use crate::gateway::{self, Gateway, Socket};
use crate::options::{Options, object_name};
use crate::session::machines::{self, Choice};
use crate::{output, text};

/// A quiet connection is pinged this often, and is taken for dead when so many pings in a row bring nothing.
const PING_EVERY: Duration = Duration::from_secs(2);
const LOST_PINGS: u32 = 3;
/// How long an attempt to reconnect may take. It grows by a second each time, in case the way is only slow.
const FIRST_ATTEMPT: Duration = Duration::from_secs(4);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(15);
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
    /// Only look on. The learner is shown your name
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    machine: Choice,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    if !std::io::stdin().is_terminal() {
        bail!(
            "a shell needs a terminal\nTo run a script, use `labyard exec {}{} -- bash < SCRIPT`.",
            args.name,
            machines::flag(args.machine.name())
        );
    }
    let (cols, rows) = output::terminal_size();
    let writer = Some(format!("{:032x}", fastrand::u128(..)));
    let query = TerminalQuery {
        id: args.terminal,
        cols,
        rows,
        writer,
        watch: args.watch,
        ..TerminalQuery::default()
    };
    query.validate().map_err(|why| anyhow!(why))?;
    let cluster = Cluster::connect(options).await?;
    let gateway = Gateway::connect(&cluster, options).await?;
    if !args.watch {
        super::open::current(&cluster, &gateway, &args.name).await;
    }
    let socket = gateway.terminal(args.machine.of(&args.name), &query).await?;
    let place =
        args.machine.name().map_or(args.name.clone(), |machine| format!("{machine} of {}", args.name));
    output::note(if args.watch {
        format!("Watching {place}. Ctrl-C leaves.")
    } else {
        format!("Connected to {place}. To leave the shell running, press Enter and type ~.")
    });

    let mut terminate = signal(SignalKind::terminate())?;
    let mut shell = Shell {
        gateway,
        session: args.name,
        machine: args.machine,
        query,
        keyboard: ReaderStream::new(tokio::io::stdin()),
        escape: Escape::LineStart,
        keys: Keys::default(),
        resizes: signal(SignalKind::window_change())?,
        expects_snapshot: false,
        display: Display::enter()?,
    };
    tokio::select! {
        code = shell.serve(socket) => code,
        _ = terminate.recv() => Ok(ExitCode::FAILURE),
    }
}

struct Shell {
    gateway: Gateway,
    session: String,
    machine: Choice,
    /// Kept up to date with what has been shown, so that a new connection repeats nothing.
    query: TerminalQuery,
    keyboard: ReaderStream<Stdin>,
    escape: Escape,
    keys: Keys,
    resizes: Signal,
    /// The next output does not follow on from what has been shown.
    expects_snapshot: bool,
    display: Display,
}

impl Shell {
    async fn serve(&mut self, mut socket: Socket) -> Result<ExitCode> {
        loop {
            if let Some(code) = self.relay(socket).await? {
                return Ok(code);
            }
            self.keys.on_disconnect();
            let news = if self.keys.is_agent_old() {
                "connection lost; reconnecting, and ignoring keys (Ctrl-C gives up)"
            } else {
                "connection lost; reconnecting (Ctrl-C gives up)"
            };
            if self.display.is_full_screen() {
                self.display.overlay(news)?;
                self.query.offset = None;
            } else {
                self.display.announce(news)?;
            }
            socket = self.reconnect().await?;
        }
    }

    /// Gives an exit code once the user or the shell is done, or nothing if the connection dropped.
    async fn relay(&mut self, socket: Socket) -> Result<Option<ExitCode>> {
        let (sender, mut receiver) = socket.split();
        // Sending is queued: a long paste must not stop us from reading the echo that it causes.
        let (queue, queued) = futures::channel::mpsc::unbounded::<Message>();
        let send = |message: Message| drop(queue.unbounded_send(message));
        let mut sending = queued.map(Ok).forward(sender.sink_map_err(drop));
        let mut pings = tokio::time::interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        // The time for which this process was suspended is not the connection's fault.
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut unanswered = 0;
        loop {
            tokio::select! {
                biased;
                typed = self.keyboard.next() => match typed.and_then(|typed| self.escape.filter(&typed.ok()?)) {
                    Some(typed) if !self.query.watch => self.keys.push(&typed),
                    Some(typed) if !typed.contains(&CTRL_C) => {}
                    _ => {
                        self.display.reset()?;
                        self.display.announce("left; the shell is still running")?;
                        return Ok(Some(ExitCode::SUCCESS));
                    }
                },
                _ = self.resizes.recv() => {
                    let (cols, rows) = output::terminal_size();
                    send(Control::Resize { cols, rows }.into());
                }
                // A failed send means a closed socket, whose last messages may still say why.
                _ = &mut sending, if !queue.is_closed() => queue.close_channel(),
                message = receiver.next() => {
                    let Some(Ok(message)) = message else { return Ok(None) };
                    unanswered = 0;
                    pings.reset();
                    if let Some(code) = self.show(&message)? {
                        return Ok(Some(code));
                    }
                }
                _ = pings.tick() => {
                    if unanswered == LOST_PINGS {
                        return Ok(None);
                    }
                    unanswered += 1;
                    // An old agent does not answer, so then only the way to the gateway is tested.
                    send(if self.keys.has_ack() { Control::Ping.into() } else { Message::Ping(Bytes::new()) });
                }
            }
            while let Some(keys) = self.keys.next_message() {
                send(Frame::Stdin(keys).into());
            }
        }
    }

    fn show(&mut self, message: &Message) -> Result<Option<ExitCode>> {
        match Frame::from_message(message) {
            Some(Frame::Stdout(bytes)) => {
                self.keys.on_output();
                if std::mem::take(&mut self.expects_snapshot) {
                    self.display.begin_snapshot(&bytes)?;
                } else {
                    output::raw(&bytes)?;
                }
                self.query.offset = self.query.offset.map(|offset| offset.saturating_add(bytes.len() as u64));
            }
            Some(Frame::Control(control)) => match control {
                Control::Attached { shell, offset, replay } => {
                    self.attach(shell)?;
                    self.expects_snapshot = self.query.offset.replace(offset) != Some(offset) && replay > 0;
                }
                Control::Ack { received } => self.keys.on_ack(received),
                Control::Notice { text, .. } => self.display.announce(&text)?,
                Control::Helpers { helpers } if !self.query.watch => self.display.set_helpers(helpers)?,
                Control::FullScreen { active } => self.display.set_full_screen(active)?,
                Control::Exit { code } => return Ok(Some(super::exit_code(code))),
                Control::Error { message } => bail!("{}", text::line(&message)),
                _ => {}
            },
            _ => {}
        }
        Ok(None)
    }

    fn attach(&mut self, shell: u64) -> Result<()> {
        let reached = match self.query.shell.replace(shell) {
            None => Reached::First,
            Some(previous) if previous == shell => Reached::Same,
            Some(_) => Reached::Another,
        };
        self.keys.on_attached(reached);
        match reached {
            Reached::Another => {
                self.query.offset = None;
                self.display.reset()?;
                self.display
                    .announce("the shell has gone, with any keys that it had not taken; this is a new one")
            }
            Reached::Same if self.keys.is_agent_old() => self
                .display
                .announce("reconnected; keys may have been lost, so check the line before you press Enter"),
            Reached::Same if !self.display.is_full_screen() => self.display.announce("reconnected"),
            Reached::Same | Reached::First => Ok(()),
        }
    }

    async fn reconnect(&mut self) -> Result<Socket> {
        (self.query.cols, self.query.rows) = output::terminal_size();
        let deadline = Instant::now() + RECONNECT_FOR;
        let connect = async {
            let (mut pause, mut limit) = (Duration::from_millis(200), FIRST_ATTEMPT);
            loop {
                sleep(pause).await;
                match timeout(limit, self.gateway.terminal(self.machine.of(&self.session), &self.query)).await
                {
                    Ok(Err(error)) if gateway::may_pass(&error) && Instant::now() < deadline => {
                        pause = (pause * 2).min(Duration::from_secs(3));
                    }
                    Ok(outcome) => return outcome,
                    Err(_) if Instant::now() >= deadline => bail!("the gateway does not answer"),
                    Err(_) => limit = (limit + Duration::from_secs(1)).min(LONGEST_ATTEMPT),
                }
            }
        };
        let give_up = async {
            while let Some(Ok(typed)) = self.keyboard.next().await
                && let Some(typed) = self.escape.filter(&typed).filter(|typed| !typed.contains(&CTRL_C))
            {
                if !self.query.watch {
                    self.keys.push(&typed);
                }
            }
        };
        tokio::select! {
            socket = connect => socket,
            () = give_up => {
                let flag = machines::flag(self.machine.name());
                bail!("gave up; `labyard shell {}{flag}` joins the same shell later", self.session)
            }
        }
    }
}
