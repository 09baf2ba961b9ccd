//! The program `labyard-on`, which runs a command on another machine through that machine's agent.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::BytesMut;
use futures::{Sink, SinkExt, StreamExt};
use labyard_protocol::{Agent, Control, Frame, HEARTBEAT, Socket};
use tokio::io::AsyncReadExt;

use super::{overlay, store};
use crate::root::Root;

/// As `ssh` has it.
const NOT_RUN: i32 = 255;
/// As a shell gives it for SIGPIPE.
const NO_READER: i32 = 141;
/// Names a file that also gets this program's own errors. By it a check tells them from a command that exits with 255.
const ERRORS: &str = "LABYARD_ON_ERRORS";

/// Gives the exit code.
pub async fn run(root: &Root, arguments: Vec<OsString>) -> i32 {
    attempt(root, arguments).await.unwrap_or_else(|error| {
        let line = format!("labyard-on: {error:#}\n");
        let _ = io::stderr().write_all(line.as_bytes());
        if let Some(path) = std::env::var_os(ERRORS) {
            let file = OpenOptions::new().create(true).append(true).open(path);
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
        NOT_RUN
    })
}

async fn attempt(root: &Root, arguments: Vec<OsString>) -> anyhow::Result<i32> {
    let arguments: Result<Vec<_>, _> = arguments.into_iter().map(OsString::into_string).collect();
    let arguments = arguments.map_err(|_| anyhow!("arguments must be UTF-8; pass other bytes on stdin"))?;
    let Some((name, command)) = arguments.split_first().filter(|(_, command)| !command.is_empty()) else {
        bail!("usage: labyard-on MACHINE COMMAND [ARG...]");
    };
    let join = store::of_this_boot(root).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("this machine has not joined any others yet"),
        ErrorKind::PermissionDenied => anyhow!("only root can run commands on another machine"),
        _ => anyhow!("cannot read {}: {error}", root.join_of_boot().display()),
    })?;
    let Some(peer) = join.machines.iter().find(|peer| peer.name == *name) else {
        let names: Vec<_> = join.machines.iter().map(|peer| peer.name.as_str()).collect();
        bail!("there is no machine {name:?}; the machines are {}", names.join(", "));
    };
    // The runtime has only this thread.
    overlay::enter(root).context("cannot enter the agents' network")?;
    let agent = Agent::new(overlay::agent_of(peer), &peer.token).with_patience(patience());
    let socket = agent.exec().await.with_context(|| format!("the machine {name} is unreachable"))?;
    relay(socket, command.to_vec()).await.with_context(|| format!("lost the machine {name}"))
}

/// In a check it is less than the library's `run` allows, which would blame the learner for the wait.
fn patience() -> Duration {
    let scale = std::env::var("LABYARD_TIME_SCALE").ok().and_then(|scale| scale.parse::<u32>().ok());
    scale.map_or(Duration::from_secs(30), |scale| Duration::from_secs(8) * scale.max(1))
}

async fn relay(mut socket: Socket, command: Vec<String>) -> anyhow::Result<i32> {
    socket.send(Frame::from(Control::Start { command }).into()).await?;
    let (sink, mut stream) = socket.split();
    let follow = async {
        loop {
            let next = tokio::time::timeout(3 * HEARTBEAT, stream.next()).await;
            let message = next.context("it has stopped answering")?.context("it hung up")??;
            let written = match Frame::from_message(&message) {
                Some(Frame::Stdout(data)) => {
                    io::stdout().write_all(&data).and_then(|()| io::stdout().flush())
                }
                Some(Frame::Stderr(data)) => io::stderr().write_all(&data),
                Some(Frame::Control(Control::Exit { code })) => return Ok(code),
                Some(Frame::Control(Control::Error { message })) => bail!(message),
                _ => Ok(()),
            };
            match written {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(NO_READER),
                written => written.context("cannot write its output")?,
            }
        }
    };
    tokio::select! {
        code = follow => code,
        never = feed(sink) => match never {},
    }
}

/// Never returns, since only the other direction says how the command ended.
async fn feed<M: From<Frame>>(mut sink: impl Sink<M> + Unpin) -> Infallible {
    let mut stdin = tokio::io::stdin();
    loop {
        let mut chunk = BytesMut::with_capacity(32 << 10);
        let has_ended = stdin.read_buf(&mut chunk).await.unwrap_or(0) == 0;
        let frame = if has_ended { Control::Eof.into() } else { Frame::Stdin(chunk.freeze()) };
        if sink.send(frame.into()).await.is_err() || has_ended {
            return std::future::pending().await;
        }
    }
}
