//! Somebody who calls the gateway about one namespace: a backend, or the holder of a link.

use std::time::Duration;

use futures::StreamExt;
use labyard_protocol::{Frame, Socket};
use labyard_tests::{Namespace, text};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

#[derive(Clone)]
pub struct Caller {
    http: reqwest::Client,
    /// Host and port.
    address: String,
    namespace: String,
    token: String,
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().read_timeout(Duration::from_secs(120)).build().unwrap()
}

impl Caller {
    pub async fn with_role(ns: &Namespace, role: &str) -> Self {
        let address = ns.cluster.gateway().await.trim_start_matches("http://").into();
        Self { http: http(), address, namespace: ns.name.clone(), token: ns.token(role).await }
    }

    pub fn holding(&self, link: &Value) -> Self {
        Self { token: text(link, "/token").into(), ..self.clone() }
    }

    pub fn at(&self, address: &str) -> Self {
        Self { address: address.into(), ..self.clone() }
    }

    /// The same caller, sharing no connection with any other.
    pub fn apart(&self) -> Self {
        Self { http: http(), ..self.clone() }
    }

    fn url(&self, scheme: &str, path: &str) -> String {
        format!("{scheme}://{}/v1/namespaces/{}/{path}", self.address, self.namespace)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url("http", path)).bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Value {
        succeed(self.request(Method::GET, path)).await.json().await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        succeed(self.request(Method::POST, path).json(&body)).await.json().await.unwrap()
    }

    /// Opens an event stream, and reads its first event.
    pub async fn follow(&self, path: &str) -> Events {
        let mut events = Events { reply: succeed(self.request(Method::GET, path)).await, unread: Vec::new() };
        events.next().await.unwrap();
        events
    }

    /// Opens a terminal, and waits for its first output.
    pub async fn terminal(&self, session: &str) -> Socket {
        let writer = fastrand::u64(..);
        let url = self.url("ws", &format!("sessions/{session}/terminal?id=main&writer={writer:x}"));
        let mut request = url.into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        let stream = tokio::net::TcpStream::connect(&self.address).await.unwrap();
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let opened = tokio_tungstenite::client_async_with_config(request, stream, Some(config)).await;
        let mut socket = opened.unwrap().0;
        until_output(&mut socket).await;
        socket
    }
}

pub async fn until_output(socket: &mut Socket) {
    while !matches!(Frame::from_message(&socket.next().await.unwrap().unwrap()), Some(Frame::Stdout(_))) {}
}

pub async fn succeed(request: RequestBuilder) -> Response {
    let reply = request.send().await.unwrap();
    assert!(
        reply.status().is_success(),
        "{} {}: {:?}",
        reply.url().clone(),
        reply.status(),
        reply.text().await
    );
    reply
}

pub struct Events {
    reply: Response,
    unread: Vec<u8>,
}

impl Events {
    /// The next event or comment as it was sent, or `None` once the stream has closed.
    pub async fn next(&mut self) -> Option<String> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].windows(2).position(|pair| pair == b"\n\n") {
                let rest = self.unread.split_off(searched + end + 2);
                return String::from_utf8(std::mem::replace(&mut self.unread, rest)).ok();
            }
            searched = self.unread.len().saturating_sub(1);
            self.unread.extend(self.reply.chunk().await.ok()??);
        }
    }
}
