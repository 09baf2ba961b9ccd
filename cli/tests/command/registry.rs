//! `labyard image push`, against a registry that takes no chunks, as Google's do not.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post, put};
use labyard_image::Layout;
use labyard_protocol::Inventory;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::{labyard, succeeded};

#[tokio::test]
async fn each_blob_goes_in_one_request_that_gives_its_size() {
    let home = tempfile::tempdir().unwrap();
    let disk = home.path().join("disk");
    std::fs::write(&disk, vec![7; 5 << 20]).unwrap();
    let layout = Layout::write(&home.path().join("image"), &disk, &Inventory::default()).unwrap();

    let sizes = Arc::new(Mutex::new(Vec::new()));
    let received = sizes.clone();
    let store = async move |headers: HeaderMap, blob: Bytes| {
        assert_eq!(headers["content-length"], blob.len().to_string());
        received.lock().push(blob.len() as i64);
        (StatusCode::CREATED, [("location", "/blob")])
    };
    let routes = Router::new()
        .route("/v2/", get(()))
        .route("/v2/lab/blobs/uploads/", post((StatusCode::ACCEPTED, [("location", "/upload")])))
        .route("/upload", put(store))
        .route("/v2/lab/manifests/1", put((StatusCode::CREATED, [("location", "/manifest")])))
        .layer(DefaultBodyLimit::disable());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let name = format!("{}/lab:1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());

    let push = labyard(home.path(), &["image", "push", "image", &name]);
    succeeded(tokio::process::Command::from(push).output().await.unwrap());
    assert_eq!(*sizes.lock(), [2, layout.manifest.layers[0].size, layout.manifest.config.size]);
}
