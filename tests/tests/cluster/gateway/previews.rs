//! Previews of a real web server on the sandbox node: who gets in, what passes, and when it all stops.

use std::net::SocketAddr;

use futures::future::{join_all, ready};
use futures::{SinkExt, StreamExt, TryStreamExt};
use labyard_tests::{Cluster, Namespace, Preview, eventually, text};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::cache::Relay;
use super::limits::refusals;
use super::links::closes;
use super::{Caller, Reply, lab};

/// A namespace in which the session `ada` serves the app, a backend, and the holder of her link.
async fn room() -> (Namespace, Caller, Caller) {
    let ns = Cluster::sandbox().await.namespace().await;
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    ns.session("ada", json!({"lab": "intro"})).await;
    ns.serve_app("ada").await;
    let backend = Caller::backend(&ns).await;
    let ada = backend.linked("sessions/ada/link").await;
    (ns, backend, ada)
}

impl Caller {
    async fn preview_url(&self, port: u16) -> String {
        let preview = self.post(&format!("sessions/ada/ports/{port}/preview"), json!({})).await.ok();
        assert_eq!(preview["mode"], "origin");
        text(&preview, "/url").into()
    }

    async fn preview(&self, port: u16) -> Preview {
        Preview::open(&self.preview_url(port).await).await
    }
}

async fn get(preview: &Preview, path: &str) -> Reply {
    Reply::to(preview.request("GET", path)).await
}

async fn socket(
    preview: &Preview,
    origin: &str,
) -> tungstenite::Result<WebSocketStream<MaybeTlsStream<TcpStream>>> {
    let mut request = format!("{}/socket", preview.root.replacen("http", "ws", 1)).into_client_request()?;
    for (name, value) in [("host", preview.host.as_str()), ("cookie", &preview.cookie), ("origin", origin)] {
        request.headers_mut().insert(name, value.parse().unwrap());
    }
    Ok(tokio_tungstenite::connect_async(request).await?.0)
}

/// A connection on which the head of a request has been sent. `more` is further lines of it.
async fn begin(preview: &Preview, method_and_path: &str, more: &str) -> TcpStream {
    let Preview { root, host, cookie, .. } = preview;
    let head = format!("{method_and_path} HTTP/1.1\r\nhost: {host}\r\ncookie: {cookie}\r\n{more}\r\n");
    let mut stream = TcpStream::connect(root.trim_start_matches("http://")).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

/// The bytes that the kernel holds in the sockets that are connected to `peer`.
fn queued_with(peer: SocketAddr) -> u64 {
    let SocketAddr::V4(peer) = peer else { panic!("{peer} is not IPv4") };
    let peer = format!("{:08X}:{:04X}", u32::from_ne_bytes(peer.ip().octets()), peer.port());
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let queues = rows.filter(|row| row[2] == peer).flat_map(|row| row[4].split(':'));
    queues.map(|bytes| u64::from_str_radix(bytes, 16).unwrap()).sum()
}

/// Opens a WebSocket and a stream, and sees that both work. What it gives waits until both have been cut.
async fn hold_open(preview: &Preview) -> impl Future<Output = ()> + use<> {
    let mut socket = socket(preview, &format!("http://{}", preview.host)).await.unwrap();
    socket.send(Message::text("hello")).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("hello"));
    let mut stream = preview.request("GET", "/stream").send().await.unwrap().bytes_stream();
    assert_eq!(stream.next().await.unwrap().unwrap(), "first");
    async move {
        closes("the WebSocket", socket).await;
        let rest = eventually("the stream to end", async || Some(stream.try_next().await)).await;
        assert!(rest.is_err(), "a reply that is cut must not look complete");
    }
}

impl Reply {
    #[track_caller]
    fn notice(&self, status: u16, title: &str) {
        assert!(self.status == status && text(&self.body, "").contains(title), "{self:?}");
    }
}

#[tokio::test]
async fn a_preview_carries_an_app_and_explains_what_goes_wrong() {
    let (ns, _, ada) = room().await;
    let preview = ada.preview(3000).await;
    let origin = format!("http://{}", preview.host);

    let upload = preview.request("POST", "/echo?status=401&Set-Cookie=a%3Db").body(vec![7; 3 << 20]);
    let upload = Reply::to(upload.header("origin", &origin).header("x-forwarded-host", "elsewhere")).await;
    let arrived = json!({
        "host": "localhost:3000", "origin": "http://localhost:3000", "accept": "*/*", "content-length": "3145728",
    });
    assert_eq!(
        (upload.status, &upload.body["bytes"], &upload.body["headers"]),
        (401, &json!(3 << 20), &arrived)
    );
    assert_eq!(upload.headers["set-cookie"], "a=b; SameSite=None; Partitioned; Secure");
    let moved = get(&preview, "/echo?status=302&Location=http://localhost:3000/next").await;
    assert_eq!(moved.headers["location"], format!("{origin}/next"));
    let head = Reply::to(preview.request("HEAD", "/style.css")).await;
    assert_eq!((head.status, &head.headers["content-length"]), (200, &28.into()));
    for path in ["/learn", "/openapi.json", &format!("/v1/namespaces/{}/sessions/ada", ns.name)] {
        get(&preview, path).await.notice(200, "The app on port 3000");
    }

    // This port has no kept tunnel, whose closing would be got over anyway.
    let starting = ada.preview(8000).await.request("GET", "/starting").header("accept", "text/html");
    Reply::to(starting).await.notice(200, "The app on port 8000");
    get(&preview, "/nonsense").await.notice(502, "Port 3000 did not answer with HTTP");
    get(&preview, "/echo?status=101").await.notice(502, "Port 3000 did not answer with HTTP");
    let closed = ada.preview(8080).await;
    get(&closed, "/v1/state").await.notice(502, "Nothing is listening on port 8080");
    Reply::to(closed.request("GET", "/").header("accept-language", "ja")).await.notice(502, "ポート 8080");
    for (port, path, cause) in [("0", "/", "port"), ("65536", "/", "port"), ("80", "a", "must start with /")]
    {
        let reply = ada.post(&format!("sessions/ada/ports/{port}/preview"), json!({"path": path})).await;
        reply.problem(400, "Invalid", cause);
    }

    let report = ns.labyard(["doctor"]).await.stdout;
    assert!(report.contains("each has an origin of its own, and *.localhost:"), "{report}");
}

#[tokio::test]
async fn uploads_leave_no_connections_behind() {
    let (_ns, _, ada) = room().await;
    let preview = ada.preview(3000).await;
    for _ in 0..20 {
        Reply::to(preview.request("POST", "/echo").body("a")).await.ok();
    }
    let seen = get(&preview, "/seen").await.ok();
    let open = seen["connections"].as_u64().unwrap() - seen["closed"].as_u64().unwrap();
    assert!(open < 6, "an app that serves one connection at a time would wait on one of {open}");

    let (mut refused, mut reply) =
        (begin(&preview, "POST /unread", "content-length: 9\r\n").await, Vec::new());
    eventually("an unread upload to be cut", async || Some(refused.read_to_end(&mut reply).await))
        .await
        .unwrap();
    assert!(reply.starts_with(b"HTTP/1.1 413"));
}

#[tokio::test]
async fn each_credential_opens_one_host_and_nothing_else() {
    let (ns, backend, ada) = room().await;
    ns.session(
        "bob",
        json!({"lab": "intro", "state": "Stopped", "machine": {"disk": {"type": "Persistent"}}}),
    )
    .await;
    ada.post("sessions/bob/ports/3000/preview", json!({})).await.problem(403, "Forbidden", "");
    let viewer = Caller { token: Some(ns.token("labyard-viewer").await), ..backend.clone() };
    viewer.post("sessions/ada/ports/3000/preview", json!({})).await.problem(403, "Forbidden", "");
    let bobs = backend.post("sessions/bob/ports/3000/preview", json!({})).await.ok();
    let bobs = Preview::open(text(&bobs, "/url")).await;
    get(&bobs, "/").await.notice(503, "The machine is not ready");

    let url = ada.preview_url(3000).await;
    let (own, other_port) = (Preview::open(&url).await, ada.preview(8000).await);
    let (name, cookie) = own.cookie.split_once('=').unwrap();
    let (ticket, link) = (url.split_once('#').unwrap().1, ada.token.as_deref().unwrap());
    let refused_as_ticket = [(&bobs, ticket), (&other_port, ticket), (&own, cookie), (&own, link)];
    for (preview, secret) in refused_as_ticket {
        let reply = Reply::to(preview.request("POST", "/__labyard/ticket").body(secret.to_owned())).await;
        reply.notice(401, "This preview is not open");
    }
    for (preview, secret) in
        [(&bobs, cookie), (&other_port, cookie), (&own, ticket), (&own, link), (&own, "")]
    {
        let preview = Preview { cookie: format!("{name}={secret}"), ..preview.clone() };
        get(&preview, "/refused").await.notice(401, "This preview is not open");
        assert!(socket(&preview, &format!("http://{}", preview.host)).await.is_err());
    }
    for secret in [ticket, cookie] {
        let holder = ada.holding(&json!({"token": format!("labyard1.{secret}")}));
        holder.call("GET", "sessions/ada").await.problem(401, "LinkInvalid", "");
        ada.call("GET", &format!("/preview/{secret}/")).await.notice(401, "This preview is not open");
        assert!(!ns.cluster.log("operator").contains(secret));
    }

    let foreign = format!("http://{}", bobs.host);
    Reply::to(own.request("POST", "/refused").header("origin", &foreign)).await.notice(403, "Another site");
    assert!(socket(&own, &foreign).await.is_err());
    assert!(socket(&own, &format!("http://{}", other_port.host)).await.is_ok());
    let seen = get(&own, "/seen").await.ok();
    assert_eq!(seen["requests"].as_array().unwrap().len(), 2, "only the last two reached the app: {seen}");
}

#[tokio::test]
async fn a_preview_is_cut_by_a_revocation_a_reset_and_the_end() {
    let (ns, backend, ada) = room().await;
    let revoked = ada.preview(3000).await;
    let is_cut = hold_open(&revoked).await;
    backend.call("DELETE", "sessions/ada/link").await.ok();
    is_cut.await;
    get(&revoked, "/").await.notice(401, "This preview is not open");

    let reset = backend.preview(3000).await;
    let is_cut = hold_open(&reset).await;
    backend.call("POST", "sessions/ada/reset?wait=120").await.ok();
    is_cut.await;
    get(&reset, "/").await.notice(401, "This preview is not open");

    ns.serve_app("ada").await;
    let ended = backend.preview(3000).await;
    assert!(revoked.host != reset.host && reset.host != ended.host, "an old service worker would live on");
    let is_cut = hold_open(&ended).await;
    backend.call("DELETE", "sessions/ada").await.ok();
    is_cut.await;
    get(&ended, "/").await.notice(410, "This lab has ended");
    backend.post("sessions/ada/ports/3000/preview", json!({})).await.problem(409, "Ended", "");
}

#[tokio::test]
async fn a_preview_is_cut_when_its_link_expires() {
    let (ns, backend, _) = room().await;
    let replica = backend.at_another_replica(&ns).await;
    // In the basic mode the fewest requests have to fit into the link's time.
    let (path, stream) = eventually("a stream within its link's time", async || {
        let brief = replica.linked("sessions/ada/link?lifetime=2s").await;
        let ask = brief.request("POST", "sessions/ada/ports/3000/preview").header("host", "labs.example");
        let offer = Reply::to(ask.json(&json!({"path": "/stream"}))).await.body;
        let path = offer["url"].as_str()?.replace("http://labs.example", "");
        let stream = replica.request("GET", &path).send().await.ok()?.error_for_status().ok()?;
        Some((path, stream))
    })
    .await;
    closes("an expired stream", stream.bytes_stream().take_while(|chunk| ready(chunk.is_ok()))).await;
    replica.call("GET", &path).await.notice(401, "This preview is not open");
}

#[tokio::test]
async fn any_replica_serves_500_modules_on_few_tunnels_without_the_api_server() {
    let (ns, backend, _) = room().await;
    // These two share a key. They are dialled at 127.0.0.1, as through a port-forward.
    let (issuer, (server, relay)) =
        (backend.at_another_replica(&ns).await, Relay::replica(&ns, &backend).await);
    let preview = Preview { root: server.gateway, ..issuer.preview(3000).await };
    get(&preview, "/").await.ok();
    relay.take_requests();

    for module in join_all((0..500).map(|_| get(&preview, "/module.js"))).await {
        module.ok();
    }
    let connections = async || get(&preview, "/seen").await.ok()["connections"].as_u64().unwrap();
    let before = connections().await;
    for _ in 0..50 {
        get(&preview, "/module.js").await.ok();
    }
    assert!(connections().await < before + 10, "tunnels are not kept");
    assert_eq!(relay.take_requests(), [""; 0]);
}

#[tokio::test]
async fn the_basic_mode_confines_every_reply_and_passes_no_cookie() {
    let (ns, backend, _) = room().await;
    let replica = backend.at_another_replica(&ns).await;
    let ask = replica.request("POST", "sessions/ada/ports/3000/preview").header("host", "labs.example");
    let offer = Reply::to(ask.json(&json!({"path": "/../a?b"}))).await.ok();
    assert_eq!(offer["mode"], "basic");
    let prefix =
        text(&offer, "/url").strip_prefix("http://labs.example").unwrap().strip_suffix("/a?b").unwrap();
    let preview = Preview {
        root: format!("{}{prefix}", replica.gateway),
        host: "labs.example".into(),
        cookie: "portal=secret".into(),
        http: Preview::at(&replica.gateway).http,
    };

    let echo = get(&preview, "/echo?status=302&Location=/next&Set-Cookie=a%3Db").await;
    assert_eq!(echo.body["headers"], json!({"host": "localhost:3000", "accept": "*/*"}));
    assert_eq!(echo.headers["location"], format!("{prefix}/next"));
    for reply in [echo, get(&preview, "/nonsense").await, get(&preview, "A/").await, get(&preview, "").await]
    {
        let mut policies = reply.headers.get_all("content-security-policy").iter();
        assert!(policies.any(|policy| policy == "sandbox allow-scripts allow-forms"), "{reply:?}");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
        assert_eq!(reply.headers["referrer-policy"], "no-referrer");
        assert!(!reply.headers.contains_key("set-cookie"));
    }
    let is_cut = hold_open(&preview).await;
    backend.call("DELETE", "sessions/ada/link").await.ok();
    is_cut.await;
    get(&preview, "/").await.notice(401, "This preview is not open");
}

#[tokio::test]
async fn a_preview_that_floods_and_stalls_holds_up_no_terminal_or_check() {
    let (ns, _, ada) = room().await;
    let preview = ada.preview(3000).await;
    let mut flood = begin(&preview, "GET /flood?mebibytes=1000000", "").await;
    // The kernel grows the buffers of a connection that has been fast.
    flood.read_exact(&mut vec![0; 16 << 20]).await.unwrap();
    let mut last = Value::Null;
    let flooded = eventually("the flood to be held back", async || {
        let flooded = get(&preview, "/seen").await.ok()["flooded"].clone();
        (std::mem::replace(&mut last, flooded.clone()) == flooded).then_some(flooded)
    });
    // All that has left the app lies in the buffers of the sockets on its way.
    assert!(flooded.await.as_u64().unwrap() < 100);
    for peer in [flood.local_addr().unwrap(), ns.guest("ada").await.0] {
        let queued = queued_with(peer);
        assert!((1..1 << 20).contains(&queued), "the gateway's socket to {peer} holds {queued} bytes");
    }

    // Bare sockets, because a thousand clients would cost the test more than they cost the gateway.
    let (before, mut stalled) = (refusals(&ada, "preview_connections").await, Vec::new());
    raise_open_files_limit();
    for _ in 0..1040 {
        stalled.push(begin(&preview, "GET /stall", "").await);
    }
    eventually("refusals", async || (refusals(&ada, "preview_connections").await > before).then_some(()))
        .await;
    assert_eq!(ada.check("ada", "one").await.ok()["passed"], true);
    ada.terminal_from(&ada.gateway).await.unwrap().next().await.unwrap().unwrap();

    drop(stalled);
    eventually("room", async || (get(&preview, "/").await.status == 200).then_some(())).await;
}

fn raise_open_files_limit() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}
