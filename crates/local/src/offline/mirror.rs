//! Serves folders of the cache to guests.

use std::path::{Component, PathBuf};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Router, routing};
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use tokio::net::TcpListener;
use tokio_util::io::ReaderStream;

/// Serves each folder under its name, and `others`, in the background.
pub fn serve<'a>(
    listener: TcpListener,
    folders: impl IntoIterator<Item = (&'a str, PathBuf)>,
    others: Router,
) {
    let router = folders.into_iter().fold(others, |router, (name, folder)| {
        router.route(&format!("/{name}/{{*path}}"), routing::get(file).with_state(folder))
    });
    tokio::spawn(axum::serve(listener, router).into_future());
}

/// Serves the folder that `build` gives. Each request waits for it, and is told why if it fails.
pub fn on_demand<F>(name: &str, build: impl Fn() -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = anyhow::Result<PathBuf>> + Send + 'static,
{
    let answer = move |path: Path<PathBuf>| async move {
        // A task of its own goes on when a guest gives up waiting.
        match tokio::spawn(build()).await.unwrap_or_else(|error| Err(error.into())) {
            Ok(folder) => file(State(folder), path).await.into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
        }
    };
    Router::new().route(&format!("/{name}/{{*path}}"), routing::get(answer))
}

async fn file(
    State(folder): State<PathBuf>,
    Path(path): Path<PathBuf>,
) -> Result<impl IntoResponse, StatusCode> {
    if !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(StatusCode::NOT_FOUND);
    }
    // A registry's client goes by this, so with it a folder can be a registry.
    let kind = match path.parent().is_some_and(|parent| parent.ends_with("manifests")) {
        true => OCI_IMAGE_MEDIA_TYPE,
        false => "application/octet-stream",
    };
    let file = tokio::fs::File::open(folder.join(path)).await.or(Err(StatusCode::NOT_FOUND))?;
    let metadata =
        file.metadata().await.ok().filter(|metadata| metadata.is_file()).ok_or(StatusCode::NOT_FOUND)?;
    Ok((
        [(header::CONTENT_LENGTH, metadata.len())],
        [(header::CONTENT_TYPE, kind)],
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 18)),
    ))
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::{files, tools};

    #[tokio::test]
    async fn only_the_files_in_a_folder_are_served() {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("public/pool/g++.deb"), "package").unwrap();
        files::write(&dir.path().join("private"), "secret").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}/debian", listener.local_addr().unwrap());
        serve(listener, [("debian", dir.path().join("public"))], Router::new());

        let get = async |path: &str| {
            tools::http().no_proxy().build().unwrap().get(format!("{base}/{path}")).send().await.unwrap()
        };
        assert_eq!(get("pool/g%2b%2b.deb").await.text().await.unwrap(), "package");
        for path in ["pool", "absent", "..%2fprivate", &format!("{}/private", dir.path().display())] {
            assert_eq!(get(path).await.status(), StatusCode::NOT_FOUND, "{path}");
        }
    }

    #[tokio::test]
    async fn a_folder_is_built_when_it_is_asked_for_and_a_failure_is_told_and_tried_again() {
        let dir = tempfile::tempdir().unwrap();
        let (folder, source) = (dir.path().join("built"), dir.path().join("source"));
        let build = {
            let (folder, source) = (folder.clone(), source.clone());
            move || {
                let built = std::fs::read(&source).context("no source");
                let built = built.and_then(|text| files::write(&folder.join("v2/it/manifests/1"), text));
                std::future::ready(built.map(|()| folder.clone()))
            }
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/late/v2/it/manifests/1", listener.local_addr().unwrap());
        serve(listener, [], on_demand("late", build));
        let get = async || tools::http().no_proxy().build().unwrap().get(&url).send().await.unwrap();

        let refusal = get().await;
        assert_eq!(refusal.status(), StatusCode::INTERNAL_SERVER_ERROR);
        assert!(refusal.text().await.unwrap().starts_with("no source: "));
        files::write(&source, "{}").unwrap();
        assert!(!folder.exists());
        let manifest = get().await;
        assert_eq!(manifest.headers()[header::CONTENT_TYPE], OCI_IMAGE_MEDIA_TYPE);
        assert_eq!(manifest.text().await.unwrap(), "{}");
    }
}
