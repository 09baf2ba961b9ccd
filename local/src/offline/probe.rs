//! Finds out whether the hosts that an online guest needs can be reached.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use reqwest::StatusCode;

use crate::tools;

const HOSTS: &str = "https://quay.io/v2/ https://registry-1.docker.io/v2/ https://github.com/";

/// The first URL that does not answer, of those in `LABYARD_ONLINE_URLS` or else the public hosts.
pub async fn unreachable_host() -> Result<Option<String>> {
    first_unreachable(&std::env::var("LABYARD_ONLINE_URLS").unwrap_or_else(|_| HOSTS.into())).await
}

async fn first_unreachable(urls: &str) -> Result<Option<String>> {
    let client = tools::http()?;
    let answers = join_all(urls.split_whitespace().map(async |url| {
        let status =
            client.head(url).timeout(Duration::from_secs(10)).send().await.map(|reply| reply.status());
        // A registry asks for a token. Any other refusal is more likely a proxy's.
        let answered = status.is_ok_and(|status| status.is_success() || status == StatusCode::UNAUTHORIZED);
        (!answered).then(|| url.to_owned())
    }));
    Ok(answers.await.into_iter().flatten().next())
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

        assert_eq!(first_unreachable(&format!("{open}/200 {open}/401")).await.unwrap(), None);
        for url in [format!("http://{}/", reserved.local_addr().unwrap()), format!("{open}/403")] {
            assert_eq!(first_unreachable(&format!("{open}/200 {url}")).await.unwrap(), Some(url));
        }
    }
}
