//! The agent's routes. All but readiness need this VM's token, and errors are one line of plain text.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State, WebSocketUpgrade};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use labyard_protocol::{
    Check, CheckOutcome, Dial, DialOutcome, FileQuery, GuestState, JOIN, Join, Notice, READY_PATH, Run,
    RunOutcome, SETUP, Setup, TOKEN_HEADER, TerminalQuery, TerminalSummary, limits,
};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::time::{Instant, sleep_until, timeout};

use crate::activity::Activity;
use crate::join::{self, Joiner};
use crate::ports::{Listening, Tunnels};
use crate::root::{self, Root};
use crate::terminal::{self, Terminals};
use crate::{editor, exec, files, provisioning, script, setup, socket};

const LONGEST_POLL: Duration = Duration::from_secs(300);

struct Guest {
    root: Root,
    activity: Arc<Activity>,
    token: String,
    setup: Arc<setup::Runner>,
    joiner: Arc<Joiner>,
    terminals: Terminals,
    listening: Arc<Listening>,
    tunnels: Tunnels,
    /// Held by the one check that is running. Waiters are served in order.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Guest {
    fn state(&self) -> GuestState {
        let state = provisioning::state(&self.root, self.setup.stage(&self.root), self.joiner.joined());
        GuestState { idle_seconds: self.activity.idle_seconds(), ..state }
    }
}

type Shared = State<Arc<Guest>>;
type Refusal = (StatusCode, String);

/// `own_port` is the agent's port, if the learner's loopback reaches it.
pub fn router(root: Root, token: &str, own_port: Option<u16>) -> Router {
    let guest = Arc::new(Guest {
        joiner: Joiner::resume(root.clone()),
        root,
        activity: Arc::default(),
        token: token.into(),
        setup: Arc::default(),
        terminals: Terminals::default(),
        listening: Listening::new(own_port),
        tunnels: Tunnels::new(own_port),
        turn: Arc::default(),
    });
    let work = Router::new()
        .route("/v1/run", post(run))
        .route("/v1/check", post(check))
        .route("/v1/exec", get(exec))
        .route("/v1/files", get(download).put(upload))
        .route("/v1/ports", get(ports))
        .route("/v1/ports/{port}/tunnel", get(tunnel))
        .route("/v1/terminal", get(terminal))
        .route("/v1/terminals", get(terminals))
        .merge(editor::router(guest.root.home(), guest.activity.clone()))
        .route_layer(middleware::from_fn_with_state(guest.clone(), require_booted));
    Router::new()
        .route("/v1/state", get(state))
        .route("/v1/stages/{name}/log", get(log))
        .route("/v1/dial", post(dial))
        .route("/v1/seal", post(seal))
        .route("/v1/join", post(start_join))
        .route("/v1/join/{generation}/echo", post(echo))
        .route("/v1/setup", post(start_setup))
        .route("/v1/notice", post(notice))
        .merge(work)
        .layer(DefaultBodyLimit::max(limits::REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(guest.clone(), require_token))
        .route(READY_PATH, get(ready))
        .with_state(guest)
}

async fn require_token(State(guest): Shared, request: Request, next: Next) -> Response {
    let offered = request.headers().get(TOKEN_HEADER).map(|value| value.as_bytes()).unwrap_or_default();
    if offered.ct_eq(guest.token.as_bytes()).into() {
        next.run(request).await
    } else {
        (StatusCode::UNAUTHORIZED, format!("send this VM's token in {TOKEN_HEADER}")).into_response()
    }
}

/// A session stays Ready for a while after a `reboot`, and until the stages are done its files are not yet in place.
/// After a failed stage they never will be, so people may look around, but nothing is graded.
async fn require_booted(State(guest): Shared, request: Request, next: Next) -> Response {
    let is_booted = !guest.root.manifest().exists() || provisioning::is_done(&guest.root);
    if is_booted || request.uri().path() != "/v1/check" && provisioning::has_failed(&guest.root) {
        next.run(request).await
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the guest has not finished booting; try again").into_response()
    }
}

async fn ready(State(guest): Shared) -> (StatusCode, &'static str) {
    if provisioning::is_done(&guest.root) {
        (StatusCode::OK, "ready")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not provisioned")
    }
}

#[derive(Deserialize)]
struct Poll {
    after: Option<u64>,
    #[serde(default)]
    wait: u64,
}

async fn state(State(guest): Shared, Query(poll): Query<Poll>) -> Json<GuestState> {
    let deadline = Instant::now() + Duration::from_secs(poll.wait).min(LONGEST_POLL);
    let (mut setup, mut join) = (guest.setup.changes(), guest.joiner.changes());
    loop {
        let state = guest.state();
        if Some(state.revision) != poll.after || Instant::now() >= deadline {
            return Json(state);
        }
        // The stages' files have to be polled, but stop changing once all have succeeded.
        let pause = Duration::from_millis(if state.is_provisioned() { 10_000 } else { 200 });
        tokio::select! {
            () = sleep_until(deadline.min(Instant::now() + pause)) => {}
            _ = setup.changed() => {}
            _ = join.changed() => {}
        }
    }
}

async fn log(State(guest): Shared, Path(name): Path<String>) -> Result<Vec<u8>, Refusal> {
    let stages = guest.root.stages();
    if name != SETUP && name != JOIN && !stages.contains(&name) {
        return Err((
            StatusCode::NOT_FOUND,
            format!("no such stage; there are {}, {SETUP}", stages.join(", ")),
        ));
    }
    match root::read_tail(&guest.root.stage(&name, "log")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        log => log.map_err(failed("read the log")),
    }
}

async fn dial(Json(dial): Json<Dial>) -> Json<DialOutcome> {
    Json(provisioning::dial(&dial).await)
}

async fn seal(State(guest): Shared) -> Result<(), Refusal> {
    // The time of the seal tells one instance from the next.
    if guest.root.sealed().exists() {
        return Ok(());
    }
    root::replace(guest.root.sealed(), String::new()).await.map_err(failed("record the seal"))
}

async fn start_join(State(guest): Shared, Json(join): Json<Join>) -> Result<StatusCode, Refusal> {
    join::validate(&join).map_err(|rule| (StatusCode::BAD_REQUEST, rule.into()))?;
    // Any earlier, the guest may have yet to move into its disk's system.
    if !provisioning::is_done(&guest.root) {
        return Err((StatusCode::CONFLICT, "a join has to wait until provisioning has succeeded".into()));
    }
    guest.joiner.start(join);
    Ok(StatusCode::ACCEPTED)
}

/// Answers another machine's probe.
async fn echo(State(guest): Shared, Path(generation): Path<u32>, body: Bytes) -> Result<Bytes, Refusal> {
    let not_yet = || (StatusCode::CONFLICT, "this guest has not made that join's devices".into());
    guest.joiner.has_devices_of(generation).then_some(body).ok_or_else(not_yet)
}

async fn start_setup(State(guest): Shared, Json(setup): Json<Setup>) -> Result<StatusCode, Refusal> {
    // Any earlier, the record could land beneath the data disk's mount point.
    if !provisioning::is_done(&guest.root) {
        return Err((StatusCode::CONFLICT, "setup has to wait until provisioning has succeeded".into()));
    }
    guest.setup.start(&guest.root, setup);
    Ok(StatusCode::ACCEPTED)
}

async fn notice(State(guest): Shared, Json(notice): Json<Notice>) {
    guest.terminals.notify(&notice.text);
}

// Scripts run as tasks, so that their timeouts and clean-up hold even if the caller hangs up.

async fn run(State(guest): Shared, Json(run): Json<Run>) -> Result<Json<RunOutcome>, Refusal> {
    let task = tokio::spawn(async move {
        let _active = guest.activity.begin();
        script::run(&guest.root, &run).await
    });
    task.await.map_err(io::Error::from).flatten().map(Json).map_err(failed("run the script"))
}

async fn check(State(guest): Shared, Json(check): Json<Check>) -> Result<Json<CheckOutcome>, Refusal> {
    let Ok(turn) = timeout(check.queue_time(), guest.turn.clone().lock_owned()).await else {
        return Err((StatusCode::TOO_MANY_REQUESTS, "earlier checks are still running; try again".into()));
    };
    let task = tokio::spawn(async move {
        let (_turn, _active) = (turn, guest.activity.begin());
        script::check(&guest.root, &check).await
    });
    task.await.map_err(io::Error::from).map(Json).map_err(failed("run the check"))
}

async fn exec(State(guest): Shared, upgrade: WebSocketUpgrade) -> Response {
    socket::bounded(upgrade)
        .on_upgrade(async move |socket| exec::serve(&guest.root, &guest.activity, socket).await)
}

async fn download(State(guest): Shared, Query(file): Query<FileQuery>) -> Result<Response, Refusal> {
    guest.activity.touch();
    let body = files::download(guest.root.home().join(&file.path)).map_err(not_copied(&file))?;
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], body).into_response())
}

async fn upload(State(guest): Shared, Query(file): Query<FileQuery>, body: Body) -> Result<(), Refusal> {
    let _active = guest.activity.begin();
    files::upload(guest.root.home().join(&file.path), body).await.map_err(not_copied(&file))
}

async fn terminal(
    State(guest): Shared,
    Query(query): Query<TerminalQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    query.validate().map_err(|rule| (StatusCode::BAD_REQUEST, rule.into()))?;
    let connection =
        guest.terminals.attach(&guest.root, &guest.activity, query).map_err(|error| match error {
            terminal::Error::TooMany(_) => (StatusCode::CONFLICT, error.to_string()),
            terminal::Error::NotOpen(_) => (StatusCode::NOT_FOUND, error.to_string()),
            terminal::Error::Spawn(_) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        })?;
    Ok(socket::bounded(upgrade)
        .on_upgrade(async move |socket| connection.serve(socket, &guest.listening).await))
}

async fn terminals(State(guest): Shared) -> Json<Vec<TerminalSummary>> {
    Json(guest.terminals.list())
}

async fn ports(State(guest): Shared) -> Result<Json<Vec<u16>>, Refusal> {
    guest.listening.ports().await.map(Json).map_err(failed("list the listening ports"))
}

async fn tunnel(State(guest): Shared, Path(port): Path<u16>, request: Request) -> Response {
    guest.tunnels.open(port, request, guest.activity.clone()).await.into_response()
}

fn failed(action: &'static str) -> impl Fn(io::Error) -> Refusal {
    move |error| (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot {action}: {error}"))
}

fn not_copied(file: &FileQuery) -> impl Fn(io::Error) -> Refusal {
    |error| {
        let status = match error.kind() {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        // The tar crate keeps the cause, such as a full disk, beneath its own message.
        (status, format!("{}: {:#}", file.path, anyhow::Error::from(error)))
    }
}
