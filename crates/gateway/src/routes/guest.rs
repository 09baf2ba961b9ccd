//! The ways into a guest. Only its state, logs and console can be read before it is ready, since until then its
//! network may be open.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use labyard_protocol::limits::ARCHIVE_BYTES;
use labyard_protocol::{Agent, FileQuery, STAGES, TerminalQuery, printable_line};
use serde::Deserialize;

use super::SessionPath;
use crate::access::{Allowed, Exec, Get, Terminal};
use crate::limits::Slot;
use crate::problem::{Error, Result};
use crate::readiness::Chosen;
use crate::wire::{Guest, GuestStage, MachineQuery};
use crate::{Gateway, relay};

const ARCHIVE: &str = "application/x-tar";
const PATH_BYTES: usize = 4096;

/// An archive's bytes, for the OpenAPI document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
struct Archive(Vec<u8>);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
pub struct StagePath {
    /// One of the session's stages, or setup.
    #[param(example = "disk")]
    stage: String,
}

/// Ask the guest how provisioning is going
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/guest", tag = "guest", params(SessionPath, MachineQuery),
    responses((status = 200, description = "The guest's own report", body = Guest)))]
pub async fn get_guest(allowed: Allowed<Get>) -> Result<Json<Guest>> {
    let state = allowed.store.agent(allowed.machine(&*allowed.session().await?)?).await?.state().await?;
    let stages = state.stages.into_iter().take(2 * STAGES.len()).chain(state.setup).map(|stage| GuestStage {
        name: printable_line(stage.name, 32),
        state: stage.state,
        millis: stage.millis,
        error: stage.error.map(|error| printable_line(error, 500)),
    });
    Ok(Json(Guest { stages: stages.collect(), network: state.network, idle_seconds: state.idle_seconds }))
}

/// Read the end of a stage's log
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/logs/{stage}", tag = "guest",
    params(SessionPath, MachineQuery, StagePath),
    responses((status = 200, description = "The last 64 KiB, without terminal escapes", body = String)))]
pub async fn get_log(allowed: Allowed<Get>, Path(path): Path<StagePath>) -> Result<String> {
    let agent = allowed.store.agent(allowed.machine(&*allowed.session().await?)?).await?;
    agent.log(&path.stage).await.map_err(Error::from_guest)
}

/// Read the end of the guest's serial console
///
/// It needs no agent, so it also works for a guest that does not boot.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/console", tag = "guest", params(SessionPath, MachineQuery),
    responses((status = 200, description = "Up to 256 KiB of the last 500 lines, without terminal escapes", body = String)))]
pub async fn get_console(allowed: Allowed<Get>) -> Result<String> {
    allowed.store.console(allowed.machine(&*allowed.session().await?)?).await
}

/// Attach to a terminal (WebSocket)
///
/// The shell outlives the connection. A binary message is a stream number (0 input, 1 output) and then
/// bytes; a text message is JSON with a `type` such as `attached`, `ack`, `resize`, `exit` or `error`.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/terminal", tag = "guest",
    params(
        SessionPath,
        MachineQuery,
        ("id" = Option<String>, Query, description = "Connections that give the same id share a shell; the default is main"),
        ("cols" = Option<u16>, Query, description = "The width; the default is 80"),
        ("rows" = Option<u16>, Query, description = "The height; the default is 24"),
        ("shell" = Option<u64>, Query, description = "To resume: `shell` from the last `attached`"),
        ("offset" = Option<u64>, Query, description = "To resume: that message's `offset` plus the bytes received since"),
        ("writer" = Option<String>, Query, description = "A random id, kept across connections, by which `ack` counts the caller's input"),
    ),
    responses((status = 101, description = "A WebSocket")))]
pub async fn open_terminal(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<TerminalQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    query.validate().map_err(|rule| Error::Invalid(rule.into()))?;
    let (agent, slot) = enter(&allowed, &gateway).await?;
    let lapse = allowed.lapse(&gateway);
    // Only `assist` says who is helping, whatever a caller gets past the check of parameters.
    let query = TerminalQuery { helper: None, watch: false, ..query };
    match agent.terminal(&query).await {
        Ok(guest) => Ok(relay::upgrade(upgrade, guest, slot, lapse)),
        Err(error) => relay::refuse_terminal(upgrade, error, slot),
    }
}

/// Run a command (WebSocket)
///
/// Send `{"type":"start","command":[...]}`, then input and `{"type":"eof"}`. A binary message is a stream
/// number (0 stdin, 1 stdout, 2 stderr) and then bytes. The last message is of the type `exit` or `error`.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/exec", tag = "guest", params(SessionPath, MachineQuery),
    responses((status = 101, description = "A WebSocket")))]
pub async fn exec(
    allowed: Allowed<Exec>,
    State(gateway): State<Arc<Gateway>>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let (agent, slot) = enter(&allowed, &gateway).await?;
    Ok(relay::upgrade(upgrade, agent.exec().await?, slot, allowed.lapse(&gateway)))
}

/// Copy a file or directory out of the guest
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/files", tag = "guest",
    params(SessionPath, MachineQuery, ("path" = String, Query, description = "Absolute, or relative to /root")),
    responses((status = 200, description = "A tar archive, made by the untrusted guest", body = Archive, content_type = ARCHIVE)))]
pub async fn download(
    allowed: Allowed<Exec>,
    State(gateway): State<Arc<Gateway>>,
    file: Query<FileQuery>,
) -> Result<Response> {
    let path = guest_path(&file.path)?;
    let (agent, slot) = enter(&allowed, &gateway).await?;
    let chunks = agent.download(path).await.map_err(Error::from_guest)?.inspect(move |_| {
        let _held_to_the_end = &slot;
    });
    Ok(([(header::CONTENT_TYPE, ARCHIVE)], Body::from_stream(chunks)).into_response())
}

/// Copy a file or directory into the guest
///
/// The archive has one entry at its top, which lands inside `path` if that is a directory, else as `path`.
#[utoipa::path(put, path = "/v1/namespaces/{ns}/sessions/{name}/files", tag = "guest",
    params(SessionPath, MachineQuery, ("path" = String, Query, description = "Absolute, or relative to /root")),
    request_body(content = Archive, content_type = ARCHIVE),
    responses((status = 204, description = "All of it is in place")))]
pub async fn upload(
    allowed: Allowed<Exec>,
    State(gateway): State<Arc<Gateway>>,
    file: Query<FileQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode> {
    let path = guest_path(&file.path)?;
    // The agent counts a body of unknown length, which only passes through here.
    if declared_length(&headers) > ARCHIVE_BYTES {
        return Err(Error::TooLarge(format!("an archive is at most {ARCHIVE_BYTES} bytes")));
    }
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    agent.upload(path, body.into_data_stream()).await.map_err(Error::from_guest)?;
    Ok(StatusCode::NO_CONTENT)
}

/// The body itself cannot say, because the layer that times it hides its size.
pub fn declared_length(headers: &HeaderMap) -> u64 {
    headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0)
}

pub fn guest_path(path: &str) -> Result<&str> {
    if path.len() > PATH_BYTES || path.contains('\0') {
        return Err(Error::Invalid(format!("a path is at most {PATH_BYTES} bytes, none of them NUL")));
    }
    Ok(path)
}

pub async fn enter<P: 'static>(allowed: &Allowed<P>, gateway: &Gateway) -> Result<(Agent, Slot)> {
    enter_with(allowed, |machine| allowed.connect_to(gateway, machine)).await
}

/// [`enter`] for a connection that counts against a limit of its own.
pub async fn enter_with<P: 'static>(
    allowed: &Allowed<P>,
    take_slot: impl FnOnce(Chosen<'_>) -> Result<Slot>,
) -> Result<(Agent, Slot)> {
    let mut session = allowed.session().await?;
    let is_enterable = allowed.machine(&session).is_ok_and(Chosen::is_enterable);
    // A caller with a watch of their own may have seen it become ready before the cache has.
    if !is_enterable && allowed.link().is_none() {
        session = allowed.store.uncached().get(allowed.name()).await?;
    }
    let machine = allowed.machine(&session)?;
    let slot = take_slot(machine)?;
    if !machine.is_enterable() {
        return Err(machine.not_ready());
    }
    Ok((allowed.store.agent(machine).await?, slot))
}
