//! The calls of the [editor](crate::editor). A refusal's status is a [`Fault`](crate::editor::Fault).

use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, TryStreamExt};
use http::Method;
use http_body_util::{BodyExt, StreamBody};

use super::{Agent, BoxError, COPY_TIME, Error, escape, full, parse, within};
use crate::editor::{FILE_BYTES, PathState, Rename, SaveQuery, TEXT_BYTES, VERSION_HEADER};

/// How long deleting a large folder may take.
const DELETE_TIME: Duration = Duration::from_secs(120);

impl Agent {
    /// What is at each path, in their order.
    pub async fn inspect(&self, paths: &[&str]) -> Result<Vec<PathState>, Error> {
        let body = self.post("/v1/editor/inspect", &paths, Duration::ZERO).await?;
        // Checked first, since a megabyte of empty objects would take many times that to hold.
        if parse::<Vec<serde::de::IgnoredAny>>(&body)?.len() != paths.len() {
            return Err(Error::malformed("it is not about the paths that were asked for"));
        }
        parse(&body)
    }

    /// A file's version, if it is small enough to have one, and its content.
    pub async fn read_file(
        &self,
        path: &str,
    ) -> Result<(Option<String>, BoxStream<'static, Result<Bytes, Error>>), Error> {
        let target = format!("/v1/editor/file?path={}", escape(path));
        let reply = within(self.patience, self.send(Method::GET, &target, full(Bytes::new()))).await?;
        let version = reply.headers.get(VERSION_HEADER).map(|version| checked(version.as_bytes()));
        // A page puts all of a file that has a version into its editor.
        let limit = if version.is_some() { TEXT_BYTES } else { FILE_BYTES };
        Ok((version.transpose()?, reply.chunks(self.patience, limit)))
    }

    /// Gives the file's new version. If it fails, the old file is whole.
    pub async fn save_file<E: Into<BoxError> + 'static>(
        &self,
        query: &SaveQuery,
        content: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    ) -> Result<String, Error> {
        let body = StreamBody::new(content.map_ok(hyper::body::Frame::data).map_err(Into::into));
        let query = serde_urlencoded::to_string(query).map_err(Error::malformed)?;
        let target = format!("/v1/editor/file?{query}");
        checked(&self.call(Method::PUT, &target, body.boxed_unsync(), COPY_TIME).await?)
    }

    pub async fn make_folder(&self, path: &str) -> Result<(), Error> {
        self.post("/v1/editor/folder", &path, Duration::ZERO).await.map(drop)
    }

    /// It never replaces anything.
    pub async fn rename(&self, rename: &Rename) -> Result<(), Error> {
        self.post("/v1/editor/rename", rename, Duration::ZERO).await.map(drop)
    }

    /// Deletes a file, a link, or a folder with all that is in it.
    pub async fn delete(&self, path: &str) -> Result<(), Error> {
        self.post("/v1/editor/delete", &path, DELETE_TIME).await.map(drop)
    }
}

/// A version goes on into a header.
fn checked(version: &[u8]) -> Result<String, Error> {
    if (1..=64).contains(&version.len()) && version.iter().all(u8::is_ascii_hexdigit) {
        Ok(String::from_utf8_lossy(version).into())
    } else {
        Err(Error::malformed("a file's version is not a hash"))
    }
}
