//! The gateway's own connections to the API server, which it shares with neither the controllers nor the lease.
//!
//! Each call waits for a turn of its caller's and then for one of the gateway's, so that no caller can crowd out
//! another, and all of them together cannot crowd out the operator.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, Request, Response};
use kube::Client;
use kube::api::ObjectMeta;
use kube::client::Body;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::cache::{Cache, Write};
use crate::limits;
use crate::problem::Result;

pub const CALL_TIME: Duration = Duration::from_secs(15);

/// One call to the API server, whose client would otherwise retry for minutes.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(timeout(CALL_TIME, request).await.map_err(|_| labyard_client::Error::Timeout(CALL_TIME))??)
}

#[derive(Clone)]
pub struct Clients {
    pub retrying: Client,
    pub without_retries: Client,
}

impl Clients {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        let retrying = config.clone().try_into()?;
        config.default_retry = false;
        Ok(Self { retrying, without_retries: config.try_into()? })
    }
}

/// The share of the API server that one kind of caller has: those with links, or those with Kubernetes tokens.
pub struct Share {
    clients: Clients,
    turns: Semaphore,
}

impl Share {
    pub fn new(clients: Clients) -> Arc<Self> {
        Arc::new(Self { clients, turns: Semaphore::new(limits::API_CALLS) })
    }
}

/// One caller's way to the API server.
#[derive(Clone)]
pub struct Connection {
    pub share: Arc<Share>,
    pub own_turns: Arc<Semaphore>,
    /// A write returns only once reads from this cache cannot miss it.
    pub cache: Option<Arc<Cache>>,
}

impl Connection {
    pub fn client(&self) -> Client {
        self.through(&self.share.clients.retrying)
    }

    pub fn client_without_retries(&self) -> Client {
        self.through(&self.share.clients.without_retries)
    }

    fn through(&self, client: &Client) -> Client {
        let (connection, client) = (self.clone(), client.clone());
        Client::new(tower::service_fn(move |request| connection.clone().send(client.clone(), request)), "")
    }

    async fn send(self, client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let turns = (self.own_turns.acquire().await, self.share.turns.acquire().await);
        let response = client.send(request).await?;
        drop(turns);
        let Some(cache) = self.cache.filter(|_| method != Method::GET && response.status().is_success())
        else {
            return Ok(response);
        };
        let (head, body) = response.into_parts();
        let body = body.collect_bytes().await?;
        if let Some((resource, name, write)) = written(uri.path(), &body) {
            cache.catch_up(resource, &name, write).await;
        }
        Ok(Response::from_parts(head, body.into()))
    }
}

/// The resource and the name of what a successful write to `path` has changed, from the API server's reply.
fn written<'a>(path: &'a str, reply: &[u8]) -> Option<(&'a str, String, Write)> {
    #[derive(Deserialize)]
    struct Reply {
        metadata: ObjectMeta,
    }
    let mut parts = path.split_once("/namespaces/")?.1.split('/').skip(1);
    let (resource, name) = (parts.next()?, parts.next());
    let ObjectMeta { name: created, resource_version, .. } =
        serde_json::from_slice::<Reply>(reply).ok()?.metadata;
    // An object that is deleted at once is answered with a Status, which has no version.
    let version = resource_version.and_then(|version| version.parse().ok());
    let write = version.map_or(Write::Deleted, |version| Write::Stored { version });
    Some((resource, name.map(str::to_owned).or(created)?, write))
}
