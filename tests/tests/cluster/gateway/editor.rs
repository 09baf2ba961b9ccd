//! The editor's routes: who may use them, their limits, and a guest whose disk or agent is in trouble.

use axum::routing::{get, post};
use labyard_protocol::editor::{FILE_BYTES, PATHS, TEXT_BYTES, VERSION_HEADER};
use labyard_protocol::limits::ARCHIVE_BYTES;
use labyard_tests::{Cluster, Namespace, Node, text};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::steps::bash;
use super::{Caller, Reply, lab};

const ROUTES: [(&str, &str); 6] = [
    ("GET", "paths?path=f"),
    ("DELETE", "paths?path=f"),
    ("GET", "file?path=f"),
    ("PUT", "file?path=f"),
    ("PUT", "folder?path=f"),
    ("POST", "rename"),
];

impl Caller {
    async fn edit(&self, session: &str, (method, route): (&str, &str)) -> Reply {
        let request = self.request(method, &format!("sessions/{session}/editor/{route}"));
        Reply::to(request.json(&json!({"from": "f", "to": "g"}))).await
    }

    async fn save(&self, query: &str, content: impl Into<reqwest::Body>) -> Reply {
        Reply::to(self.request("PUT", &format!("sessions/ada/editor/file?{query}")).body(content)).await
    }
}

/// A namespace with the ready session `ada` on a real agent, and the holder of its link.
async fn learner() -> (Namespace, Caller) {
    let ns = Cluster::sandbox().await.namespace().await;
    ns.session("ada", json!({})).await;
    ns.ready("ada").await;
    let ada = Caller::backend(&ns).await.linked("sessions/ada/link").await;
    (ns, ada)
}

#[tokio::test]
async fn a_link_edits_its_own_machine_within_the_limits_and_nothing_is_rendered() {
    let (ns, ada) = learner().await;
    ns.session("bob", json!({"state": "Stopped", "machine": {"disk": {"type": "Persistent"}}})).await;
    let viewer = Caller { token: Some(ns.token("labyard-viewer").await), ..ada.clone() };
    let backend = Caller::backend(&ns).await;
    for route in ROUTES {
        ada.edit("bob", route).await.problem(403, "Forbidden", "link");
        viewer.edit("ada", route).await.problem(403, "Forbidden", "labsessions/exec");
        backend.edit("bob", route).await.problem(409, "NotReady", "");
    }

    let page = "<script>alert(1)</script>";
    let saved = ada.save("path=site/a.html", page).await.ok();
    let reply = ada.edit("ada", ("GET", "file?path=/root/site/a.html")).await;
    let names = ["content-type", "content-disposition", "x-content-type-options", "content-security-policy"];
    assert_eq!(
        names.map(|name| reply.headers[name].to_str().unwrap()),
        ["application/octet-stream", "attachment", "nosniff", "sandbox; default-src 'none'"]
    );
    assert_eq!(reply.headers[VERSION_HEADER], text(&saved, "/version"));
    assert_eq!(reply.ok(), page);
    let found = backend.edit("ada", ("GET", "paths?path=site&path=site/a.html")).await.ok();
    assert_eq!(found["items"][0]["entries"], json!([{"name": "a.html", "kind": "File"}]));
    assert_eq!(found["items"][1]["version"], saved["version"]);

    ada.save("path=site/a.html", "x").await.problem(409, "FileExists", "site/a.html");
    ada.save("path=site/a.html&version=00", "x").await.problem(409, "FileChanged", "read it again");
    ada.save("path=site", "x").await.problem(409, "NotAFile", "folder");
    ada.edit("ada", ("GET", "file?path=gone")).await.problem(404, "NotFound", "gone: no such file");
    ada.save("path=a%00", "x").await.problem(400, "Invalid", "NUL");
    ada.save(&format!("path={}", "a".repeat(4097)), "x").await.problem(400, "Invalid", "4096");
    ada.save(&format!("path={}", "a".repeat(256)), "x").await.problem(409, "Refused", "too long");
    for query in [String::new(), ["path=f"; PATHS + 1].join("&")] {
        ada.edit("ada", ("GET", &format!("paths?{query}"))).await.problem(400, "Invalid", "1 to 64");
    }
    let large = "x".repeat(3 << 20);
    ada.save("path=large", large.clone()).await.ok();
    assert!(ada.edit("ada", ("GET", "file?path=large")).await.ok() == large);

    // The refusal comes before any of the body has been sent.
    for (route, limit) in [("editor/file", FILE_BYTES), ("files", ARCHIVE_BYTES)] {
        let mut stream = TcpStream::connect(ada.gateway.trim_start_matches("http://")).await.unwrap();
        let head = format!(
            "PUT /v1/namespaces/{}/sessions/ada/{route}?path=f HTTP/1.1\r\nhost: gateway\r\n\
         authorization: Bearer {}\r\ncontent-length: {}\r\n\r\n",
            ns.name,
            backend.token.as_ref().unwrap(),
            limit + 1
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        let status = BufReader::new(stream).lines().next_line().await.unwrap().unwrap();
        assert!(status.contains(" 413 "), "{route}: {status}");
    }
}

#[tokio::test]
async fn a_full_disk_or_a_read_only_place_leaves_the_old_file_whole() {
    let (ns, ada) = learner().await;
    let prepare =
        "mkdir small; mount -t tmpfs -o size=256k tmpfs small; echo old | tee small/{plain,hard} source point
                   ln small/hard small/twin; mount --bind source point";
    bash(&ns, "ada", prepare).await;
    // The second fits once, beside the file, and the disk fills while the file itself is being written.
    for (name, bytes) in [("plain", 2 << 20), ("hard", 160 << 10)] {
        let reply = ada.save(&format!("path=small/{name}&version=any"), vec![b'x'; bytes]).await;
        reply.problem(409, "DiskFull", "delete something");
    }
    assert_eq!(bash(&ns, "ada", "cd small; ls -A | xargs; cat *").await, "hard plain twin\nold\nold\nold\n");

    // As with `docker run -v source:point`.
    for name in ["point", "source"] {
        ada.save(&format!("path={name}&version=any"), name).await.ok();
        assert_eq!(bash(&ns, "ada", "cat source point").await, name.repeat(2));
    }
    let across = ada.post("sessions/ada/editor/rename", json!({"from": "source", "to": "small/x"})).await;
    across.problem(409, "Refused", "use mv");

    bash(&ns, "ada", "mount -o remount,ro small").await;
    for path in ["small/plain", "small/new/file", "/proc/version"] {
        ada.save(&format!("path={path}&version=any"), "x").await.problem(409, "ReadOnly", path);
    }
    for route in [("PUT", "folder?path=small/new"), ("DELETE", "paths?path=small/plain")] {
        ada.edit("ada", route).await.problem(409, "ReadOnly", "read-only");
    }
}

#[tokio::test]
async fn an_old_agent_says_so_and_a_rewritten_one_cannot_serve_a_page() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let ns = cluster.namespace().await;
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let (old, rogue) = tokio::join!(caller.start("intro", "old"), caller.start("intro", "rogue"));

    // With these two gone the sessions stay Ready, and their addresses are free for the test's agents.
    let addresses = [ns.guest(&old).await.0, ns.guest(&rogue).await.0];
    cluster.kill("operator").await;
    cluster.kill("node").await;
    let file = async |uri: axum::http::Uri| {
        let padding = if uri.query() == Some("path=large") { TEXT_BYTES as usize } else { 0 };
        ([(VERSION_HEADER, "00")], axum::response::Html(format!("<script>{}", " ".repeat(padding))))
    };
    let rewritten = axum::Router::new()
        .route("/v1/editor/file", get(file).put("not a hash"))
        .route("/v1/editor/inspect", post("[{}, {}]"));
    for (address, agent) in addresses.into_iter().zip([axum::Router::new(), rewritten]) {
        tokio::spawn(axum::serve(TcpListener::bind(address).await.unwrap(), agent).into_future());
    }

    let caller = caller.at_another_replica(&ns).await;
    for route in ROUTES {
        caller.edit(&old, route).await.problem(501, "AgentTooOld", "bake it again");
    }
    let reply = caller.edit(&rogue, ("GET", "file?path=f")).await;
    assert_eq!(reply.headers["content-type"], "application/octet-stream");
    let large = caller.request("GET", &format!("sessions/{rogue}/editor/file?path=large"));
    let received = async { large.send().await?.bytes().await };
    assert!(received.await.is_err(), "a file that is too large to edit came with a version");
    caller.edit(&rogue, ("PUT", "file?path=f")).await.problem(502, "GuestFailed", "not a hash");
    caller.edit(&rogue, ("GET", "paths?path=f")).await.problem(502, "GuestFailed", "not about the paths");
}
