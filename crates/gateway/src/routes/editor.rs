//! The editor's view of a guest's files. Whoever has a terminal there could do all of this in it.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures::StreamExt;
use labyard_protocol::editor::{self, FILE_BYTES, Fault, Kind, PATHS, SaveQuery, VERSION_HEADER};
use labyard_protocol::{Error as Guest, FileQuery};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SessionPath;
use super::guest::{declared_length, enter, guest_path};
use crate::Gateway;
use crate::access::{Allowed, Terminal};
use crate::problem::{Error, Result};
use crate::wire::MachineQuery;

const BYTES: &str = "application/octet-stream";

/// A guest's file must never become a document of the gateway's origin, where the page has its link.
const NEVER_RENDERED: [(header::HeaderName, &str); 5] = [
    (header::CONTENT_TYPE, BYTES),
    (header::CONTENT_DISPOSITION, "attachment"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
    (header::CACHE_CONTROL, "no-store"),
];

/// A file's bytes, for the OpenAPI document.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
struct FileContent(Vec<u8>);

#[derive(Serialize, ToSchema)]
pub struct PathStates {
    /// One for each `path`, in their order.
    items: Vec<PathState>,
}

/// What is at a path, after symbolic links, in the words of the untrusted guest.
#[derive(Serialize, ToSchema)]
struct PathState {
    /// File, Folder, Special (a pipe, socket or device), Missing or Unreadable.
    #[schema(value_type = String)]
    kind: Kind,
    /// A hash of the content, for a file of up to 1 MiB.
    version: Option<String>,
    /// Of a folder, in no order.
    entries: Vec<FolderEntry>,
    /// The folder has more entries than these.
    truncated: bool,
}

#[derive(Serialize, ToSchema)]
struct FolderEntry {
    name: String,
    /// As for a path, or BadName if the name is not UTF-8.
    #[schema(value_type = String)]
    kind: Kind,
}

impl From<editor::PathState> for PathState {
    fn from(editor::PathState { kind, version, entries, truncated }: editor::PathState) -> Self {
        let entries = entries.into_iter().map(|editor::Entry { name, kind }| FolderEntry { name, kind });
        Self { kind, version, entries: entries.collect(), truncated }
    }
}

#[derive(Serialize, ToSchema)]
pub struct SavedFile {
    /// What the next save must name.
    version: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenamePath {
    /// Absolute, or relative to /root.
    from: String,
    /// Likewise. Its folder must exist.
    to: String,
}

/// List folders and get files' versions
///
/// It is not activity, so it can be polled.
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/editor/paths", tag = "editor",
    params(SessionPath, MachineQuery, ("path" = Vec<String>, Query, description = "Absolute, or relative to /root; up to 64 of them")),
    responses((status = 200, description = "What is at each path", body = PathStates)))]
pub async fn inspect_paths(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    Query(mut query): Query<Vec<(String, String)>>,
) -> Result<Json<PathStates>> {
    query.retain(|(name, _)| name == "path");
    if !(1..=PATHS).contains(&query.len()) {
        return Err(Error::Invalid(format!("give `path` 1 to {PATHS} times")));
    }
    let paths = query.iter().map(|(_, path)| guest_path(path)).collect::<Result<Vec<_>>>()?;
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    let states = agent.inspect(&paths).await.map_err(refused(paths[0]))?;
    Ok(Json(PathStates { items: states.into_iter().map(Into::into).collect() }))
}

/// Delete a file, a link, or a folder with all that is in it
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/sessions/{name}/editor/paths", tag = "editor",
    params(SessionPath, MachineQuery, ("path" = String, Query, description = "Absolute, or relative to /root")),
    responses((status = 204, description = "Nothing is there now")))]
pub async fn delete_path(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    file: Query<FileQuery>,
) -> Result<StatusCode> {
    let path = guest_path(&file.path)?;
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    agent.delete(path).await.map_err(refused(path))?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a file
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/editor/file", tag = "editor",
    params(SessionPath, MachineQuery, ("path" = String, Query, description = "Absolute, or relative to /root")),
    responses((status = 200, description = "The bytes, from the untrusted guest. Up to 1 MiB, the header Labyard-Version has their version",
        body = FileContent, content_type = BYTES)))]
pub async fn read_file(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    file: Query<FileQuery>,
) -> Result<Response> {
    let path = guest_path(&file.path)?;
    let (agent, slot) = enter(&allowed, &gateway).await?;
    let (version, chunks) = agent.read_file(path).await.map_err(refused(path))?;
    let chunks = chunks.inspect(move |_| {
        let _held_to_the_end = &slot;
    });
    let version = AppendHeaders(version.map(|version| (VERSION_HEADER, version)));
    Ok((NEVER_RENDERED, version, Body::from_stream(chunks)).into_response())
}

/// Write a file
///
/// Only its content changes, and a failure leaves it whole. A new file gets the folders that it needs. A file of up to
/// 1 MiB that has this content already is left alone, so the request can be repeated.
#[utoipa::path(put, path = "/v1/namespaces/{ns}/sessions/{name}/editor/file", tag = "editor",
    params(
        SessionPath,
        MachineQuery,
        ("path" = String, Query, description = "Absolute, or relative to /root"),
        ("version" = Option<String>, Query, description = "The version to replace, or `any`. Without it, the file must not exist"),
    ),
    request_body(content = FileContent, content_type = BYTES),
    responses((status = 200, description = "It is on the disk", body = SavedFile)))]
pub async fn save_file(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    query: Query<SaveQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<SavedFile>> {
    let path = guest_path(&query.path)?;
    // The agent counts a body of unknown length, which only passes through here.
    if declared_length(&headers) > FILE_BYTES {
        return Err(Error::TooLarge(format!("a file is at most {FILE_BYTES} bytes")));
    }
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    let version = agent.save_file(&query, body.into_data_stream()).await.map_err(refused(path))?;
    Ok(Json(SavedFile { version }))
}

/// Make a folder, and those above it
#[utoipa::path(put, path = "/v1/namespaces/{ns}/sessions/{name}/editor/folder", tag = "editor",
    params(SessionPath, MachineQuery, ("path" = String, Query, description = "Absolute, or relative to /root")),
    responses((status = 204, description = "The folder exists now")))]
pub async fn make_folder(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    file: Query<FileQuery>,
) -> Result<StatusCode> {
    let path = guest_path(&file.path)?;
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    agent.make_folder(path).await.map_err(refused(path))?;
    Ok(StatusCode::NO_CONTENT)
}

/// Rename or move a file or folder
///
/// It never replaces anything.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/editor/rename", tag = "editor",
    params(SessionPath, MachineQuery), request_body = RenamePath,
    responses((status = 204, description = "It has its new path")))]
pub async fn rename_path(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    Json(RenamePath { from, to }): Json<RenamePath>,
) -> Result<StatusCode> {
    let subject = format!("{} to {}", guest_path(&from)?, guest_path(&to)?);
    let (agent, _slot) = enter(&allowed, &gateway).await?;
    agent.rename(&editor::Rename { from, to }).await.map_err(refused(&subject))?;
    Ok(StatusCode::NO_CONTENT)
}

fn refused(subject: &str) -> impl Fn(Guest) -> Error {
    move |error| {
        let Guest::Refused { status, message } = &error else { return error.into() };
        let detail = format!("{subject}: {message}");
        match Fault::from_status(status.as_u16()) {
            Some(Fault::Missing) => Error::NotFound(detail),
            Some(Fault::TooLarge) => Error::TooLarge(detail),
            Some(Fault::Other) => Error::Refused(detail),
            Some(Fault::Changed) => Error::File("FileChanged", detail),
            Some(Fault::Exists) => Error::File("FileExists", detail),
            Some(Fault::NotAFile) => Error::File("NotAFile", detail),
            Some(Fault::ReadOnly) => Error::File("ReadOnly", detail),
            Some(Fault::DiskFull) => Error::File("DiskFull", detail),
            None if *status == StatusCode::NOT_FOUND => Error::AgentTooOld("the editor"),
            None => error.into(),
        }
    }
}
