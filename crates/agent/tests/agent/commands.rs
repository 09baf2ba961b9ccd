//! Exec and script runs.

use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Frame, Run, Socket};

use crate::guest::{Guest, receive, send};

async fn start(guest: &Guest, command: &[&str]) -> Socket {
    let mut socket = guest.agent.exec().await.unwrap();
    send(&mut socket, Control::Start { command: command.iter().map(|&word| word.into()).collect() }).await;
    socket
}

/// Sends `stdin` while it collects stdout, stderr and the exit code.
async fn exec(guest: &Guest, command: &[&str], stdin: &[u8]) -> (Vec<u8>, String, i32) {
    let (mut sink, mut stream) = start(guest, command).await.split();
    let feed = async {
        let chunks = stdin.chunks(32 << 10).map(|chunk| Frame::Stdin(chunk.to_vec().into()));
        for frame in chunks.chain([Control::Eof.into()]) {
            let _ = sink.send(frame.into()).await;
        }
    };
    let collect = async {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        loop {
            match Frame::from_message(&stream.next().await.unwrap().unwrap()) {
                Some(Frame::Stdout(data)) => stdout.extend(data),
                Some(Frame::Stderr(data)) => stderr.extend(data),
                Some(Frame::Control(Control::Exit { code })) => {
                    return (stdout, String::from_utf8(stderr).unwrap(), code);
                }
                other => assert_eq!(other, None),
            }
        }
    };
    tokio::join!(feed, collect).1
}

#[tokio::test]
async fn streams_and_exit_codes_pass_through() {
    let guest = Guest::start().await;
    let data: Vec<u8> = (0..5_000_000_u32).map(|n| (n % 251) as u8).collect();
    let (stdout, stderr, code) = exec(&guest, &["sh", "-c", "cat; echo oops >&2; exit 42"], &data).await;
    assert!(stdout == data);
    assert_eq!((stderr.as_str(), code), ("oops\n", 42));
    assert_eq!(exec(&guest, &["head", "-c2"], &data).await, (vec![0, 1], String::new(), 0));
    assert_eq!(exec(&guest, &["echo", "$(id)", "*"], b"").await.0, b"$(id) *\n");
    assert_eq!(exec(&guest, &["sh", "-c", "kill -TERM $$"], b"").await.2, 143);
    assert_eq!(
        exec(&guest, &["nonesuch"], b"").await,
        (Vec::new(), "nonesuch: command not found\n".into(), 127)
    );
    assert_eq!(exec(&guest, &["/"], b"").await.2, 126);
    assert!(matches!(
        receive(&mut start(&guest, &[]).await).await,
        Some(Frame::Control(Control::Error { .. }))
    ));
}

#[tokio::test]
async fn a_background_process_lives_on_and_may_still_write() {
    let guest = Guest::start().await;
    let script = "(until [ -e go ]; do sleep 0.05; done; seq 100000 && echo >alive) & echo started";
    assert_eq!(exec(&guest, &["sh", "-c", script], b"").await, (b"started\n".into(), String::new(), 0));
    guest.write("root/go", "");
    guest.read("root/alive").await;
}

#[tokio::test]
async fn hanging_up_ends_the_command() {
    let guest = Guest::start().await;
    let socket = start(&guest, &["sh", "-c", "sleep 600 & echo $! >pids; wait"]).await;
    guest.read("root/pids").await;
    drop(socket);
    guest.all_ended("root/pids").await;
}

#[tokio::test]
async fn the_environment_is_clean_and_read_afresh() {
    let guest = Guest::start().await;
    guest.write("etc/labyard/environment", "\u{feff}A=$(id) b=c\r\n# NO=1\r\nLANG=C\r\n");
    let home = guest.path("root").display().to_string();
    assert_eq!(
        guest.run(r#"echo "$A|$LANG|$AGENT_ONLY|$HOME|$PWD""#).await,
        format!("$(id) b=c|C||{home}|{home}\n")
    );
    std::fs::remove_dir(guest.path("root")).unwrap();
    assert_eq!(guest.run("pwd").await.trim(), home);
}

#[tokio::test]
async fn a_run_that_times_out_has_no_exit_code() {
    let guest = Guest::start().await;
    let outcome = guest.agent.run(&Run { script: "sleep 600".into(), timeout_seconds: 1 }).await.unwrap();
    assert_eq!(outcome.code, None);
}
