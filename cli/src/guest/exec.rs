//! `labyard exec`: runs a command in a guest, with its streams and exit code passed through.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Frame};
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::gateway::{Gateway, Socket};
use crate::options::{Options, object_name};
use crate::session::machines::Choice;
use crate::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    #[command(flatten)]
    machine: Choice,
    /// The program and its arguments, run as root in /root. For pipes, use: bash -c '...'
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let socket = Gateway::from_options(options).await?.exec(args.machine.of(&args.name)).await?;
    let mut stdout = Filter::new(std::io::stdout().is_terminal());
    let mut stderr = Filter::new(std::io::stderr().is_terminal());
    let code = converse(socket, args.command, tokio::io::stdin(), |frame| match frame {
        Frame::Stdout(bytes) => output::raw(&stdout.pass(&bytes)),
        Frame::Stderr(bytes) => Ok(std::io::stderr().write_all(&stderr.pass(&bytes))?),
        _ => Ok(()),
    });
    Ok(super::exit_code(code.await?))
}

/// Runs `command` to its end, handing over its output as it arrives, and gives its exit code.
pub async fn converse(
    socket: Socket,
    command: Vec<String>,
    stdin: impl AsyncRead + Unpin,
    mut on_output: impl FnMut(Frame) -> Result<()>,
) -> Result<i32> {
    let (mut sender, mut receiver) = socket.split();
    let send = async {
        sender.send(Control::Start { command }.into()).await?;
        let mut chunks = ReaderStream::with_capacity(stdin, 64 << 10);
        while let Some(Ok(chunk)) = chunks.next().await {
            sender.send(Frame::Stdin(chunk).into()).await?;
        }
        sender.send(Control::Eof.into()).await
    };
    let receive = async {
        while let Some(Ok(message)) = receiver.next().await {
            match Frame::from_message(&message) {
                Some(Frame::Control(Control::Exit { code })) => return Ok(code),
                Some(Frame::Control(Control::Error { message })) => bail!("{}", text::line(&message)),
                Some(frame) => on_output(frame)?,
                None => {}
            }
        }
        bail!("the connection dropped before the command had ended, so the command was killed")
    };
    tokio::pin!(receive);
    // A command may end without reading its input, so only the receiving side decides the outcome.
    tokio::select! {
        code = &mut receive => code,
        _ = send => receive.await,
    }
}

/// Passes bytes to a pipe untouched, and to a terminal as safe text.
struct Filter {
    terminal: bool,
    /// The start of a character whose end is in the next chunk.
    held: Vec<u8>,
}

impl Filter {
    fn new(terminal: bool) -> Self {
        Self { terminal, held: Vec::new() }
    }

    fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !self.terminal {
            return bytes.to_vec();
        }
        let mut bytes = [&self.held, bytes].concat();
        let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.held = bytes.split_off(bytes.len() - unfinished);
        text::block(bytes).into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_whole_characters_and_no_escapes() {
        let mut filter = Filter::new(true);
        let shown: Vec<u8> =
            "日本\x1b]0;x\x07語".as_bytes().chunks(2).flat_map(|chunk| filter.pass(chunk)).collect();
        let shown = String::from_utf8(shown).unwrap();
        assert!(
            shown.starts_with("日本") && shown.ends_with('語') && !shown.contains(char::is_control),
            "{shown:?}"
        );
    }
}
