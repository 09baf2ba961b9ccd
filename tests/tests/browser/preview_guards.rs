//! What a guest's page cannot reach, in both of the previews' modes and inside another site's frame.

use axum::response::Html;
use labyard_tests::browser::{in_browser, in_firefox};
use labyard_tests::{Cluster, Node};
use serde_json::json;

#[tokio::test]
async fn a_guests_page_reaches_no_link_no_api_and_no_other_preview() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let portal = format!("http://portal.localhost:{}", listener.local_addr().unwrap().port());
    let site = axum::Router::new().fallback(async || Html("<!doctype html><title>Portal</title>"));
    tokio::spawn(axum::serve(listener, site).into_future());

    let settings = format!("{{previews: {{domain: null}}, links: {{frameOrigins: ['{portal}']}}}}");
    let ns = Cluster::builder(Node::Sandbox).config(&settings).start().await.namespace().await;
    for name in ["ada", "bob"] {
        ns.session(name, json!({})).await;
    }
    tokio::join!(ns.serve_app("ada"), ns.serve_app("bob"));
    for run in [in_browser, in_firefox] {
        run(&ns, "preview-guards.mjs").env("PORTAL", &portal).await.success();
    }
}
