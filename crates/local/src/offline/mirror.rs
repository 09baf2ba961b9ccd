//! Serves folders of the cache to guests.

use std::path::{Component, PathBuf};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Router, routing};
use tokio::net::TcpListener;
use tokio_util::io::ReaderStream;

/// Serves each folder under its name, in the background.
pub fn serve<'a>(listener: TcpListener, folders: impl IntoIterator<Item = (&'a str, PathBuf)>) {
    let router = folders.into_iter().fold(Router::new(), |router, (name, folder)| {
        router.route(&format!("/{name}/{{*path}}"), routing::get(file).with_state(folder))
    });
    tokio::spawn(axum::serve(listener, router).into_future());
}

async fn file(
    State(folder): State<PathBuf>,
    Path(path): Path<PathBuf>,
) -> Result<impl IntoResponse, StatusCode> {
    if !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(StatusCode::NOT_FOUND);
    }
    let file = tokio::fs::File::open(folder.join(path)).await.or(Err(StatusCode::NOT_FOUND))?;
    let metadata =
        file.metadata().await.ok().filter(|metadata| metadata.is_file()).ok_or(StatusCode::NOT_FOUND)?;
    Ok((
        [(header::CONTENT_LENGTH, metadata.len())],
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 18)),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{files, tools};

    #[tokio::test]
    async fn only_the_files_in_a_folder_are_served() {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("public/pool/g++.deb"), "package").unwrap();
        files::write(&dir.path().join("private"), "secret").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}/debian", listener.local_addr().unwrap());
        serve(listener, [("debian", dir.path().join("public"))]);

        let get = async |path: &str| {
            tools::http().no_proxy().build().unwrap().get(format!("{base}/{path}")).send().await.unwrap()
        };
        assert_eq!(get("pool/g%2b%2b.deb").await.text().await.unwrap(), "package");
        for path in ["pool", "absent", "..%2fprivate", &format!("{}/private", dir.path().display())] {
            assert_eq!(get(path).await.status(), StatusCode::NOT_FOUND, "{path}");
        }
    }
}
