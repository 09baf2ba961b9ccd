//! The editor's routes. [`read`] looks at files, [`save`] writes one, and [`refusal`] says why either could not.
//!
//! A path can be on a mount that hangs, so all file I/O is on other threads, and on only a few.

mod read;
mod refusal;
mod save;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt, stream};
use labyard_protocol::FileQuery;
use labyard_protocol::editor::{FILE_BYTES, Fault, PathState, Rename, SaveQuery, VERSION_HEADER};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tokio::sync::Semaphore;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use self::refusal::Refusal;
use crate::activity::Activity;

const CHUNK_BYTES: usize = 64 << 10;

/// Pages poll, so reads of a mount that hangs pile up. They must not take the threads that a save needs.
static READERS: Semaphore = Semaphore::const_new(8);
static WRITERS: Semaphore = Semaphore::const_new(8);

struct Editor {
    home: PathBuf,
    activity: Arc<Activity>,
}

impl Editor {
    /// Without a slash at its end, which would make a link stand for its target.
    fn locate(&self, path: &str) -> PathBuf {
        self.home.join(path).components().collect()
    }

    /// For a path that is to be taken away, which `/`, `.` and an empty one must not be by accident.
    fn locate_named(&self, path: &str) -> Result<PathBuf, Refusal> {
        let unnamed = || Refusal::new(Fault::Other, "the path must end in a name");
        Path::new(path).file_name().map(|_| self.locate(path)).ok_or_else(unnamed)
    }
}

type Shared = State<Arc<Editor>>;

/// Only writes count as activity, since a page reads by itself.
pub fn router<S>(home: PathBuf, activity: Arc<Activity>) -> Router<S> {
    Router::new()
        .route("/v1/editor/inspect", post(inspect))
        .route("/v1/editor/file", get(read_file).put(save_file))
        .route("/v1/editor/folder", post(make_folder))
        .route("/v1/editor/rename", post(rename))
        .route("/v1/editor/delete", post(delete))
        .with_state(Arc::new(Editor { home, activity }))
}

async fn inspect(
    State(editor): Shared,
    Json(paths): Json<Vec<String>>,
) -> Result<Json<Vec<PathState>>, Refusal> {
    let paths: Vec<_> = paths.iter().map(|path| editor.locate(path)).collect();
    on_thread(&READERS, move || Ok(Json(read::inspect(&paths)))).await
}

async fn read_file(State(editor): Shared, Query(file): Query<FileQuery>) -> Result<Response, Refusal> {
    let path = editor.locate(&file.path);
    let read::Opened { start, version, rest } = on_thread(&READERS, move || read::open(&path)).await?;
    Ok(match version {
        Some(version) => ([(VERSION_HEADER, version)], start).into_response(),
        None => {
            let rest = ReaderStream::with_capacity(tokio::fs::File::from_std(rest), CHUNK_BYTES);
            Body::from_stream(stream::iter([Ok(Bytes::from(start))]).chain(rest)).into_response()
        }
    })
}

async fn save_file(
    State(editor): Shared,
    Query(query): Query<SaveQuery>,
    body: Body,
) -> Result<String, Refusal> {
    let _active = editor.activity.begin();
    let path = editor.locate(&query.path);
    let mut content = SyncIoBridge::new(StreamReader::new(body.into_data_stream().map_err(io::Error::other)));
    on_thread(&WRITERS, move || {
        let saved = save::save(&path, query.version.as_deref(), &mut content);
        // A sender that is cut off in mid-body never gets to read why.
        let _ = io::copy(&mut io::Read::take(content, FILE_BYTES), &mut io::sink());
        saved
    })
    .await
}

async fn make_folder(State(editor): Shared, Json(path): Json<String>) -> Result<(), Refusal> {
    editor.activity.touch();
    let path = editor.locate(&path);
    on_thread(&WRITERS, move || fs::create_dir_all(path).map_err(Refusal::to_create)).await
}

async fn rename(State(editor): Shared, Json(rename): Json<Rename>) -> Result<(), Refusal> {
    editor.activity.touch();
    let (from, to) = (editor.locate_named(&rename.from)?, editor.locate(&rename.to));
    on_thread(&WRITERS, move || {
        if to.parent().is_some_and(|folder| !folder.is_dir()) {
            return Err(Refusal::new(Fault::Other, "the new path's folder does not exist; make it first"));
        }
        if to != from && to.starts_with(&from) {
            return Err(Refusal::new(Fault::Other, "a folder cannot be moved into itself"));
        }
        Ok(renameat_with(CWD, &from, CWD, &to, RenameFlags::NOREPLACE).map_err(io::Error::from)?)
    })
    .await
}

async fn delete(State(editor): Shared, Json(path): Json<String>) -> Result<(), Refusal> {
    editor.activity.touch();
    let path = editor.locate_named(&path)?;
    on_thread(&WRITERS, move || match fs::symlink_metadata(&path) {
        Ok(found) if found.is_dir() => Ok(fs::remove_dir_all(&path)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        _ => Ok(fs::remove_file(&path)?),
    })
    .await
}

async fn on_thread<T: Send + 'static>(
    threads: &'static Semaphore,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let permit = threads.acquire().await;
    // The work goes on if the caller hangs up, so it takes the permit with it.
    tokio::task::spawn_blocking(move || (work(), permit).0).await.map_err(io::Error::from)?
}
