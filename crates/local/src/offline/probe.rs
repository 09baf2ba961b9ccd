//! Finds out whether the hosts that an online guest needs can be reached.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use labyard_api::Config;
use reqwest::{Client, StatusCode};
use serde_json::Value;

use crate::{NodeKind, overlay, progress, tools};

const HOSTS: &str = "https://quay.io/v2/ https://registry-1.docker.io/v2/ https://github.com/";

/// Whether a node has to make do with substitutes, which it then says. `LABYARD_ONLINE_URLS` replaces the public hosts.
pub async fn is_cut_off(node: NodeKind, overlay: &Value) -> Result<bool> {
    let has_own_sources = overlay::apply(&Config::default(), overlay)?.download_urls().next().is_some();
    let client = match node {
        NodeKind::Simulated => return Ok(false),
        NodeKind::Vm if has_own_sources => return Ok(false),
        // Guests do not know this machine's proxy.
        NodeKind::Vm => tools::http().no_proxy(),
        NodeKind::Sandbox => tools::http(),
    };
    let urls = std::env::var("LABYARD_ONLINE_URLS").unwrap_or_else(|_| HOSTS.into());
    let unreachable = first_unreachable(&client.build()?, &urls).await;
    if let Some(url) = &unreachable {
        progress::note(&format!("{url} cannot be reached, so Labyard works offline."));
    }
    Ok(unreachable.is_some())
}

async fn first_unreachable(client: &Client, urls: &str) -> Option<String> {
    let answers = join_all(urls.split_whitespace().map(async |url| {
        let status =
            client.head(url).timeout(Duration::from_secs(10)).send().await.map(|reply| reply.status());
        // A registry asks for a token. Any other refusal is more likely a proxy's.
        let answered = status.is_ok_and(|status| status.is_success() || status == StatusCode::UNAUTHORIZED);
        (!answered).then(|| url.to_owned())
    }));
    answers.await.into_iter().flatten().next()
}

#[cfg(test)]
mod tests {
    use axum::extract::Path;
    use axum::{Router, routing::get};
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[tokio::test]
    async fn a_closed_port_or_a_refusing_proxy_is_unreachable_and_a_registry_is_not() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let open = format!("http://{}", listener.local_addr().unwrap());
        let router =
            Router::new().route("/{code}", get(async |Path(code)| StatusCode::from_u16(code).unwrap()));
        tokio::spawn(axum::serve(listener, router).into_future());
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();

        let client = tools::http().no_proxy().build().unwrap();
        assert_eq!(first_unreachable(&client, &format!("{open}/200 {open}/401")).await, None);
        for url in [format!("http://{}/", reserved.local_addr().unwrap()), format!("{open}/403")] {
            assert_eq!(first_unreachable(&client, &format!("{open}/200 {url}")).await, Some(url));
        }
    }
}
