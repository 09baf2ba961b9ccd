//! A local cluster has no kubelet to forward a port, so a small server speaks that protocol here.

use std::net::SocketAddr;
use std::process::{Output, Stdio};

use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Request, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Child;

use crate::{labyard, refused, succeeded};

async fn serve(router: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

/// A gateway whose guest answers every download with one file, named `name`, that holds the caller's token.
async fn gateway(name: &'static str) -> SocketAddr {
    let download = move |headers: HeaderMap| async move {
        let token = headers["authorization"].as_bytes();
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(token.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header, token).unwrap();
        archive.into_inner().unwrap()
    };
    let link = async |headers: HeaderMap| {
        let url = format!("http://{}/learn#signed", headers["host"].to_str().unwrap());
        Json(json!({"url": url, "token": "signed", "expiresAt": "2100-01-01T00:00:00Z"}))
    };
    // It expects the kubeconfig, is slow to refuse it, and says who sent it.
    let upload = async |headers: HeaderMap, archive: Bytes| {
        assert!(String::from_utf8_lossy(&archive).contains("current-context"));
        let detail = format!("no room for {}", headers["authorization"].to_str().unwrap());
        let problem = json!({"type": "", "title": "", "status": 409, "reason": "Refused", "detail": detail});
        let late = json!({"status": 409, "headers": [], "body": problem});
        ([("preference-applied", headers.get("prefer").cloned().unwrap_or(0.into()))], format!("\n\n{late}"))
    };
    let authenticate =
        async |request: Request, next: Next| match request.headers()["authorization"].as_bytes() {
            b"Bearer rancher" => StatusCode::UNAUTHORIZED.into_response(),
            _ => next.run(request).await,
        };
    let routes = Router::new().route("/", get(())).route("/files", get(download).put(upload));
    // Its guest says back each message of a tunnel.
    let echo = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                let answer = match message {
                    Message::Binary(data) => Message::binary([&[1], &data[1..]].concat()),
                    other => other,
                };
                let _ = socket.send(answer).await;
            }
        })
    };
    let routes = routes.route("/ports", get(Json(json!({"ports": []})))).route("/ports/7/tunnel", get(echo));
    let routes = routes.route("/link", post(link)).layer(from_fn(authenticate));
    serve(Router::new().nest("/v1/namespaces/class/sessions/alice", routes)).await
}

/// An API server with two operator pods, of which only `second` can be ready and forwards to `gateway`.
async fn api_server(gateway: SocketAddr, ready: &'static str) -> SocketAddr {
    serve(api_routes(gateway, ready)).await
}

fn api_routes(gateway: SocketAddr, ready: &'static str) -> Router {
    let service = json!({"metadata": {}, "spec": {"clusterIP": "None", "selector": {"app": "labyard"}}});
    let pod = |name, ready| json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
    let pods = json!({"metadata": {}, "items": [pod("first", "False"), pod("second", ready)]});
    let token = json!({"metadata": {}, "spec": {"audiences": []}, "status": {"token": "minted", "expirationTimestamp": "2100-01-01T00:00:00Z"}});
    let forward = move |upgrade: WebSocketUpgrade| async move {
        upgrade.protocols(["v4.channel.k8s.io"]).on_upgrade(move |socket| forward(socket, gateway))
    };
    let routes = Router::new()
        .route("/labyard-system/services/labyard", get(Json(service)))
        .route("/labyard-system/pods", get(Json(pods)))
        .route("/labyard-system/pods/second/portforward", get(forward))
        .route("/class/serviceaccounts/labyard-instructor/token", post((StatusCode::CREATED, Json(token))));
    Router::new().nest("/api/v1/namespaces", routes)
}

/// Each message starts with its channel, 0 for data and 1 for errors, and each channel with the port.
async fn forward(mut socket: WebSocket, gateway: SocketAddr) {
    let [low, high] = labyard_api::names::GATEWAY_PORT.to_le_bytes();
    for channel in [0, 1] {
        socket.send(Message::binary(vec![channel, low, high])).await.unwrap();
    }
    let mut pod = TcpStream::connect(gateway).await.unwrap();
    loop {
        let mut reply = vec![0];
        tokio::select! {
            message = socket.recv() => match message {
                Some(Ok(Message::Binary(data))) => pod.write_all(&data[1..]).await.unwrap(),
                _ => return,
            },
            Ok(1..) = pod.read_buf(&mut reply) => socket.send(Message::binary(reply)).await.unwrap(),
        }
    }
}

/// Copies `alice:notes` into `home/into`.
async fn copy(server: SocketAddr, user: serde_json::Value, flags: &[&str]) -> (TempDir, Output) {
    run(server, user, &[&["cp", "alice:notes", "into"], flags].concat()).await
}

async fn run(server: SocketAddr, user: serde_json::Value, args: &[&str]) -> (TempDir, Output) {
    let (home, mut command) = command(server, user, args);
    (home, command.output().await.unwrap())
}

/// The command of a user whose kubeconfig is the local cluster's.
fn command(server: SocketAddr, user: serde_json::Value, args: &[&str]) -> (TempDir, tokio::process::Command) {
    let home = TempDir::new().unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "class"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{server}")}}],
        "users": [{"name": "u", "user": user}],
    });
    std::fs::write(home.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    std::fs::create_dir(home.path().join("into")).unwrap();
    let command = labyard(home.path(), args);
    (home, command.into())
}

fn copied((home, output): (TempDir, Output)) -> String {
    succeeded(output);
    std::fs::read_to_string(home.path().join("into/notes")).unwrap()
}

#[tokio::test]
async fn the_gateway_is_reached_through_a_ready_pod_with_the_kubeconfigs_token_or_a_minted_one() {
    let server = api_server(gateway("notes").await, "True").await;
    assert_eq!(copied(copy(server, json!({"token": "own"}), &[]).await), "Bearer own");
    assert_eq!(copied(copy(server, json!({}), &[]).await), "Bearer minted");
    refused(copy(server, json!({}), &["-n", "other"]).await.1, "kubectl -n other create serviceaccount");
}

#[tokio::test]
async fn an_exec_plugins_token_is_used_by_a_caller_who_cannot_mint() {
    let version = "client.authentication.k8s.io/v1";
    let status = json!({"token": "plugin", "expirationTimestamp": "2100-01-01T00:00:00Z"});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let exec = json!({"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    let url = format!("http://{}", gateway("notes").await);
    let server = serve(Router::new()).await;
    assert_eq!(copied(copy(server, json!({"exec": exec}), &["--gateway", &url]).await), "Bearer plugin");
}

#[tokio::test]
async fn a_token_that_the_gateway_refuses_gives_way_to_a_minted_one() {
    let (gateway, user) = (gateway("notes").await, json!({"token": "rancher"}));
    let server = api_server(gateway, "True").await;
    assert_eq!(copied(copy(server, user.clone(), &[]).await), "Bearer minted");
    let upload = run(server, user.clone(), &["cp", "kubeconfig", "alice:"]).await.1;
    refused(upload, "no room for Bearer minted");
    let cannot_mint =
        copy(serve(Router::new()).await, user, &["--gateway", &format!("http://{gateway}")]).await.1;
    refused(cannot_mint, "the gateway does not accept your kubeconfig's token");
}

#[tokio::test]
async fn a_refusal_that_follows_heartbeats_is_still_a_refusal() {
    let server = api_server(gateway("notes").await, "True").await;
    refused(
        run(server, json!({"token": "own"}), &["cp", "kubeconfig", "alice:"]).await.1,
        "no room for Bearer own",
    );
}

#[tokio::test]
async fn with_no_ready_pod_only_a_given_gateway_works() {
    let gateway = gateway("notes").await;
    let server = api_server(gateway, "False").await;
    refused(copy(server, json!({}), &[]).await.1, "no operator pod is ready");
    assert_eq!(
        copied(copy(server, json!({}), &["--gateway", &format!("http://{gateway}/")]).await),
        "Bearer minted"
    );
}

#[tokio::test]
async fn a_guest_cannot_choose_where_its_file_lands() {
    for name in ["../escaped", "../../escaped", ".profile"] {
        let (home, _) = copy(api_server(gateway(name).await, "True").await, json!({}), &[]).await;
        let names = |directory: &str| -> Vec<_> {
            home.path().join(directory).read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect()
        };
        assert_eq!(names(".").len(), 2, "{name}");
        assert_eq!(names("into"), if name == ".profile" { vec!["notes"] } else { vec![] }, "{name}");
    }
}

#[tokio::test]
async fn a_cluster_without_labyard_is_named_as_such() {
    let (home, output) = copy(serve(Router::new()).await, json!({}), &[]).await;
    refused(output, "there is no Service labyard-system/labyard");
    let list = tokio::process::Command::from(labyard(home.path(), &["list"])).output().await.unwrap();
    refused(list, "Labyard is not installed");
}

#[tokio::test]
async fn whoever_may_not_port_forward_is_told_which_role_allows_it() {
    let gateway = gateway("notes").await;
    for denied in ["/services/labyard", "/pods", "/portforward"] {
        let authorize = move |request: Request, next: Next| async move {
            if !request.uri().path().ends_with(denied) {
                return next.run(request).await;
            }
            let status = json!({"status": "Failure", "code": 403, "message": "User ann cannot do that"});
            (StatusCode::FORBIDDEN, Json(status)).into_response()
        };
        let server = serve(api_routes(gateway, "True").layer(from_fn(authorize))).await;
        refused(copy(server, json!({}), &[]).await.1, "--role=labyard-port-forward");
    }
}

#[tokio::test]
async fn a_link_that_would_die_with_the_command_is_not_printed() {
    let gateway = gateway("notes").await;
    let server = api_server(gateway, "True").await;
    refused(run(server, json!({}), &["open", "alice", "--print"]).await.1, "set links.publicUrl");
    let url = format!("http://{gateway}");
    let direct = run(server, json!({}), &["open", "alice", "--print", "--gateway", &url]).await.1;
    assert_eq!(succeeded(direct), format!("{url}/learn#signed\n"));
}

/// Starts `port-forward`, and gives the address that it listens on.
async fn forward_port(mut command: tokio::process::Command) -> (Child, String) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
    (child, line.split(' ').nth(2).unwrap().to_owned())
}

async fn is_echoed(address: &str, said: String) -> bool {
    let mut heard = String::new();
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(said.as_bytes()).await?;
        stream.shutdown().await?;
        stream.read_to_string(&mut heard).await
    };
    exchange.await.is_ok() && heard == said
}

#[tokio::test]
async fn a_guests_port_is_forwarded_through_the_port_forward_to_the_gateway() {
    let server = api_server(gateway("notes").await, "True").await;
    let (_home, command) = command(server, json!({"token": "rancher"}), &["port-forward", "alice", ":7"]);
    let (_child, address) = forward_port(command).await;
    let exchanges = (0..8).map(|number| is_echoed(&address, number.to_string().repeat(40_000)));
    assert_eq!(futures::future::join_all(exchanges).await, [true; 8]);
}

#[tokio::test]
async fn a_port_forward_takes_up_each_new_token_even_after_a_refused_one() {
    let (version, file) = ("client.authentication.k8s.io/v1", tempfile::NamedTempFile::new().unwrap());
    let issue = |token: &str| {
        let status = json!({"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        std::fs::write(&file, credential.to_string()).unwrap();
    };
    issue("first");
    let exec =
        json!({"apiVersion": version, "command": "cat", "args": [file.path()], "interactiveMode": "Never"});
    let url = format!("http://{}", gateway("notes").await);
    let args = ["port-forward", "alice", ":7", "--gateway", &url];
    let (_home, command) = command(serve(Router::new()).await, json!({"exec": exec}), &args);
    let (_child, address) = forward_port(command).await;
    for (token, is_taken) in [("second", true), ("rancher", false), ("third", true)] {
        issue(token);
        assert_eq!(is_echoed(&address, token.into()).await, is_taken, "{token}");
    }
}
