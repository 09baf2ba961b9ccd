//! One command with its three streams and its exit code.
//!
//! What it leaves in the background lives on. If the connection drops first, all of it is ended.

use std::io::{self, ErrorKind};
use std::process::Stdio;

use axum::extract::ws::WebSocket;
use labyard_protocol::{Control, Frame, HEARTBEAT};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;

use crate::activity::Activity;
use crate::process::{self, Job};
use crate::root::Root;
use crate::script::GRACE;
use crate::socket::{self, Gone, Receiver, Sender};

pub async fn serve(root: &Root, activity: &Activity, socket: WebSocket) {
    let (mut sender, mut receiver) = socket::split(socket);
    let last = match receiver.next().await {
        Some(Frame::Control(Control::Start { command })) if !command.is_empty() => {
            run(root, activity, &command, &mut sender, &mut receiver).await
        }
        _ => Ok(Control::Error { message: "the first message must be `start`, with a command".into() }),
    };
    if let Ok(last) = last {
        socket::finish(sender, receiver, last).await;
    }
}

async fn run(
    root: &Root,
    activity: &Activity,
    argv: &[String],
    sender: &mut Sender,
    receiver: &mut Receiver,
) -> Result<Control, Gone> {
    let _active = activity.begin();
    let mut command = process::command(root, &argv[0]);
    let mut job = match Job::spawn(command.args(&argv[1..]).stdin(Stdio::piped())) {
        Ok(job) => job,
        Err(error) => {
            let (code, cause) = not_started(&error);
            sender.send(Frame::Stderr(format!("{}: {cause}\n", argv[0]).into())).await?;
            return Ok(Control::Exit { code });
        }
    };
    let stdin = job.stdin();
    let outcome = tokio::select! {
        outcome = follow(&mut job, sender) => outcome,
        gone = feed(stdin, receiver) => Err(gone),
    };
    if outcome.is_err() {
        job.end(GRACE).await;
    }
    outcome
}

/// What a shell would exit with and say.
fn not_started(error: &io::Error) -> (i32, String) {
    if error.kind() == ErrorKind::NotFound {
        (127, "command not found".into())
    } else {
        (126, error.to_string())
    }
}

async fn feed(mut stdin: Option<ChildStdin>, receiver: &mut Receiver) -> Gone {
    while let Some(frame) = receiver.next().await {
        match (frame, &mut stdin) {
            // A command need not read all that it is offered.
            (Frame::Stdin(data), Some(pipe)) => drop(pipe.write_all(&data).await),
            (Frame::Control(Control::Eof), _) => stdin = None,
            _ => {}
        }
    }
    Gone
}

/// Sends the job's output until it has exited, and returns the last word.
async fn follow(job: &mut Job, sender: &mut Sender) -> Result<Control, Gone> {
    let (mut stdout, mut stderr) = job.output();
    let (mut stdout_open, mut stderr_open, mut exit) = (true, true, None);
    loop {
        tokio::select! {
            data = stdout.next(), if stdout_open => match data {
                Some(data) => sender.send(Frame::Stdout(data)).await?,
                None => stdout_open = false,
            },
            data = stderr.next(), if stderr_open => match data {
                Some(data) => sender.send(Frame::Stderr(data)).await?,
                None => stderr_open = false,
            },
            code = job.wait(), if exit.is_none() => exit = Some(code),
            () = tokio::time::sleep(HEARTBEAT) => sender.ping().await?,
        }
        match exit.take_if(|_| !stdout_open && !stderr_open) {
            Some(Ok(code)) => return Ok(Control::Exit { code }),
            Some(Err(error)) => {
                return Ok(Control::Error { message: format!("lost track of the command: {error}") });
            }
            None => {}
        }
    }
}
