//! The HTTP API on a real API server. This file has what its tests share.

mod access;
mod assist;
mod cache;
mod classes;
mod editor;
mod files;
mod grades;
mod guests;
mod guide;
mod limits;
mod links;
mod machines;
mod previews;
mod races;
mod results;
mod sessions;
mod steps;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::response::Response;
use labyard_tests::Namespace;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

/// Somebody who calls one replica about one namespace.
#[derive(Clone)]
struct Caller {
    http: reqwest::Client,
    gateway: String,
    namespace: String,
    token: Option<String>,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    headers: HeaderMap,
    /// A string if it is not JSON.
    body: Value,
}

impl Caller {
    /// Calls the operator's own gateway with the role `labyard-backend`.
    async fn backend(ns: &Namespace) -> Self {
        Self {
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            gateway: ns.cluster.gateway().await,
            namespace: ns.name.clone(),
            token: Some(ns.token("labyard-backend").await),
        }
    }

    /// Likewise with the role `labyard-instructor`.
    async fn instructor(ns: &Namespace) -> Self {
        Self { token: Some(ns.token("labyard-instructor").await), ..Self::backend(ns).await }
    }

    /// Whoever has this link.
    fn holding(&self, link: &Value) -> Self {
        Self { token: Some(link["token"].as_str().unwrap().into()), ..self.clone() }
    }

    /// Whoever has the link that a POST to this path makes.
    async fn linked(&self, path: &str) -> Self {
        self.holding(&self.call("POST", path).await.ok())
    }

    /// The same caller at a second replica, which runs inside the test.
    async fn at_another_replica(&self, ns: &Namespace) -> Self {
        self.at_a_replica_with(ns.cluster.client_config().await).await
    }

    async fn at_a_replica_with(&self, api_server: kube::Config) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = format!("http://{}", listener.local_addr().unwrap());
        let router = labyard_gateway::router(
            api_server,
            Arc::default(),
            labyard_gateway::LinkKey::new([7; 32]),
            &mut Default::default(),
        )
        .unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { gateway, ..self.clone() }
    }

    /// A path that does not start with a slash is within the namespace.
    fn url(&self, path: &str) -> String {
        let prefix =
            if path.starts_with('/') { String::new() } else { format!("/v1/namespaces/{}/", self.namespace) };
        format!("{}{prefix}{path}", self.gateway)
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method.parse().unwrap(), self.url(path));
        self.token.iter().fold(request, |request, token| request.bearer_auth(token))
    }

    async fn call(&self, method: &str, path: &str) -> Reply {
        Reply::to(self.request(method, path)).await
    }

    async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request("POST", path).json(&body)).await
    }

    async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request("PUT", path).json(&body)).await
    }

    /// The name of a ready session.
    async fn start(&self, lab: &str, user: &str) -> String {
        let session = self.post("sessions?wait=120", json!({"lab": lab, "user": user})).await.ok();
        assert_eq!(session["ready"], true, "{session:#}");
        session["name"].as_str().unwrap().into()
    }

    async fn check(&self, session: &str, step: &str) -> Reply {
        self.call("POST", &format!("sessions/{session}/steps/{step}/check")).await
    }
}

impl Reply {
    async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        Self { status, headers, body: serde_json::from_str(&text).unwrap_or(text.into()) }
    }

    #[track_caller]
    fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.body
    }

    #[track_caller]
    fn problem(&self, status: u16, reason: &str, detail: &str) {
        assert_eq!(
            (self.status, &self.body["status"], &self.body["reason"]),
            (status, &json!(status), &json!(reason)),
            "{self:?}"
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.body["detail"].as_str().unwrap().contains(detail), "{self:?}");
    }
}

/// Applies a Lab with these ids and checks, and the rest of its spec.
async fn lab(ns: &Namespace, name: &str, steps: &[(&str, &str)], mut spec: Value) {
    if !steps.is_empty() {
        spec["steps"] = steps
            .iter()
            .map(|(id, check)| json!({"id": id, "title": id, "task": "Do it.", "check": check}))
            .collect();
    }
    ns.apply(
        json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": name}, "spec": spec}),
    )
    .await;
}

async fn forward(client: &kube::Client, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    client.send(Request::from_parts(head, body.into())).await.unwrap().map(Body::new)
}

/// Serves `relay` on loopback, so that the replica's real clients call it, retries and all.
async fn serve(relay: axum::Router) -> kube::Config {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, relay).into_future());
    kube::Config::new(url.parse().unwrap())
}
