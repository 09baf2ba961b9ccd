//! The agent's protocol, answered by a guest that runs nothing.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Json, Router};
use futures::StreamExt;
use labyard_protocol::{
    Check, CheckOutcome, Control, Dial, DialOutcome, Encoded, Frame, GuestState, Join, Notice, RunOutcome,
    Setup, TerminalQuery, Verdict,
};
use serde::Deserialize;

use super::guest::Simulation;
use super::join::Members;
use super::network::Answer;

type Guest = Extension<Arc<Simulation>>;
type Refusal = (StatusCode, String);

const RUNS_NOTHING: &str = "this guest is simulated and runs nothing; use --node sandbox or --node vm";

pub fn router() -> Router {
    Router::new()
        .route("/v1/state", get(state))
        .route("/v1/stages/{stage}/log", get(log))
        .route("/v1/dial", post(dial))
        .route("/v1/seal", post(async |guest: Guest| guest.seal().map_err(internal)))
        .route("/v1/join", post(join))
        .route("/v1/setup", post(setup))
        .route("/v1/notice", post(notice))
        .route("/v1/check", post(check))
        .route("/v1/run", post(run))
        .route("/v1/exec", get(async |guest: Guest, ws: WebSocketUpgrade| ws.on_upgrade(|s| exec(guest, s))))
        .route(
            "/v1/terminal",
            get(async |guest: Guest, Query(query), ws: WebSocketUpgrade| {
                ws.on_upgrade(|socket| terminal(guest, query, socket))
            }),
        )
        .route("/v1/files", any(files))
        .route("/v1/editor/{route}", any(files))
        .route("/v1/ports", get(Json([0_u16; 0])))
        .route("/v1/ports/{port}/tunnel", get((StatusCode::BAD_GATEWAY, RUNS_NOTHING)))
        .layer(axum::middleware::from_fn(authenticate))
        .route(labyard_protocol::READY_PATH, get(ready))
        .with_state(Members::default())
}

/// Reads all that is sent first, or a large upload would see a broken connection and not the refusal.
async fn files(request: Request) -> Refusal {
    let mut chunks = request.into_body().into_data_stream();
    while let Some(Ok(_)) = chunks.next().await {}
    (StatusCode::BAD_REQUEST, "this guest is simulated and has no files".into())
}

async fn authenticate(guest: Guest, request: Request, next: Next) -> Response {
    if request.headers().get(labyard_protocol::TOKEN_HEADER).is_some_and(|token| *token == guest.memory.token)
    {
        return next.run(request).await;
    }
    (StatusCode::UNAUTHORIZED, "the token is missing or wrong").into_response()
}

async fn ready(guest: Guest) -> StatusCode {
    if guest.state.borrow().is_provisioned() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

#[derive(Deserialize)]
struct Poll {
    after: Option<u64>,
    #[serde(default)]
    wait: u64,
}

async fn state(guest: Guest, Query(poll): Query<Poll>) -> Json<GuestState> {
    let mut state = guest.state.subscribe();
    let changed = async { state.wait_for(|state| Some(state.revision) != poll.after).await.is_ok() };
    let _ = tokio::time::timeout(Duration::from_secs(poll.wait.min(300)), changed).await;
    let idle_seconds = guest.last_used.lock().map(|time| time.elapsed().unwrap_or_default().as_secs());
    Json(GuestState { idle_seconds, ..state.borrow().clone() })
}

async fn log(guest: Guest, Path(name): Path<String>) -> Result<String, Refusal> {
    let state = guest.state.borrow();
    let join = state.joined.as_ref().map(|joined| &joined.tools);
    match state.stages.iter().chain(join).chain(&state.setup).find(|stage| stage.name == name) {
        Some(stage) => {
            Ok(format!("Simulating {name}\n{}\n", stage.error.as_deref().unwrap_or("Nothing to do")))
        }
        None if name == "setup" => Ok(String::new()),
        None => Err((StatusCode::NOT_FOUND, "there is no such stage".into())),
    }
}

async fn dial(guest: Guest, Json(dial): Json<Dial>) -> Json<DialOutcome> {
    let answer = guest.dial(dial.address.port());
    if answer == Answer::Dropped {
        tokio::time::sleep(Duration::from_millis(dial.timeout_millis)).await;
    }
    Json(DialOutcome { reached: answer == Answer::Greeted })
}

async fn join(State(members): State<Members>, guest: Guest, Json(join): Json<Join>) -> StatusCode {
    if !guest.state.borrow().is_provisioned() {
        return StatusCode::CONFLICT;
    }
    members.join(&guest, join);
    StatusCode::ACCEPTED
}

async fn setup(guest: Guest, Json(setup): Json<Setup>) -> Result<(), Refusal> {
    guest.set_up(asks_for(&setup.script, "broken")).map_err(internal)
}

async fn notice(guest: Guest, Json(notice): Json<Notice>) {
    let _ = guest.notices.send(notice.text);
}

async fn check(guest: Guest, Json(check): Json<Check>) -> Json<CheckOutcome> {
    guest.touch();
    let verdict = if asks_for(&check.script, "broken") {
        Verdict::CouldNotCheck { reason: "the grader is simulated as broken".into() }
    } else if asks_for(&check.script, "not-yet") {
        Verdict::NotYet { expected: "a right answer".into(), found: "a simulated wrong one".into() }
    } else {
        Verdict::Passed
    };
    Json(CheckOutcome { verdict, output: String::new() })
}

async fn run(guest: Guest) -> Json<RunOutcome> {
    guest.touch();
    Json(RunOutcome { code: Some(127), stdout: String::new(), stderr: format!("{RUNS_NOTHING}\n") })
}

/// `poweroff` and `reboot` are the only commands there are.
async fn exec(guest: Guest, mut socket: WebSocket) {
    guest.touch();
    let Some(Frame::Control(Control::Start { command })) = receive(&mut socket).await else { return };
    let (powers_off, reboots) = (command == ["poweroff"], command == ["reboot"]);
    if reboots {
        guest.reboot();
    }
    let reply = if powers_off || reboots {
        Control::Exit { code: 0 }
    } else {
        Control::Error { message: RUNS_NOTHING.into() }
    };
    send(&mut socket, reply.into()).await;
    let hang_up = async { while receive(&mut socket).await.is_some() {} };
    let _ = tokio::time::timeout(Duration::from_secs(1), hang_up).await;
    if powers_off {
        guest.powered_off.cancel();
    }
}

/// Echoes what is typed, until Ctrl-D. It keeps no screen, so each connection has a new shell.
async fn terminal(guest: Guest, query: TerminalQuery, mut socket: WebSocket) {
    let mut notices = guest.notices.subscribe();
    let is_writer = query.writer.is_some();
    let mut received = 0;
    let mut frames: Vec<Frame> = vec![
        Control::Attached { shell: fastrand::u32(..).into(), offset: 0, replay: 0 }.into(),
        Control::Ack { received }.into(),
        Control::Resize { cols: query.cols, rows: query.rows }.into(),
        Frame::Stdout("This terminal is simulated, and only echoes. Ctrl-D ends it.\r\n".into()),
    ];
    loop {
        for frame in frames {
            let is_for_writers =
                matches!(frame, Frame::Control(Control::Ack { .. } | Control::Resize { .. }));
            if (is_writer || !is_for_writers) && !send(&mut socket, frame).await {
                return;
            }
        }
        frames = tokio::select! {
            () = tokio::time::sleep(labyard_protocol::HEARTBEAT) => {
                let _ = socket.send(Message::Ping(Default::default())).await;
                Vec::new()
            }
            Ok(text) = notices.recv() => match is_writer {
                true => vec![Control::Notice { text, kind: None }.into()],
                false => vec![Frame::Stdout(format!("\r\n{text}\r\n").into())],
            },
            frame = receive(&mut socket) => match frame {
                Some(Frame::Stdin(typed)) if typed.contains(&4) => {
                    send(&mut socket, Control::Exit { code: 0 }.into()).await;
                    return;
                }
                Some(Frame::Stdin(typed)) => {
                    guest.touch();
                    received += typed.len() as u64;
                    let echo = typed.split(|byte| *byte == b'\r').collect::<Vec<_>>().join(&b"\r\n"[..]);
                    vec![Frame::Stdout(echo.into()), Control::Ack { received }.into()]
                }
                Some(Frame::Control(Control::Ping)) => vec![Control::Ack { received }.into()],
                Some(resize @ Frame::Control(Control::Resize { .. })) => vec![resize],
                Some(_) => Vec::new(),
                None => return,
            },
        };
    }
}

async fn receive(socket: &mut WebSocket) -> Option<Frame> {
    loop {
        let frame = match socket.recv().await?.ok()? {
            Message::Binary(bytes) => Frame::from_binary(&bytes),
            Message::Text(text) => Frame::from_text(&text),
            _ => None,
        };
        if frame.is_some() {
            return frame;
        }
    }
}

async fn send(socket: &mut WebSocket, frame: Frame) -> bool {
    let message = match frame.encode() {
        Encoded::Binary(bytes) => Message::Binary(bytes),
        Encoded::Text(text) => Message::text(text),
    };
    socket.send(message).await.is_ok()
}

fn asks_for(script: &str, outcome: &str) -> bool {
    script.lines().any(|line| line.trim().strip_prefix("# simulated: ") == Some(outcome))
}

fn internal(error: anyhow::Error) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
}
