//! Whether a browser that opens a preview would reach this gateway.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow, ensure};
use labyard_api::Domain;
use labyard_client::wire::{INSTALLATION_AT_GATEWAY, INSTALLATION_AT_PREVIEW};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use super::{CONNECT_TIMEOUT, Gateway};

/// Far more than a gateway's answer has.
const ANSWER_BYTES: usize = 1024;

impl Gateway {
    /// Asks for a made-up preview's host under `domain`. No credential is sent.
    pub async fn reach_previews(&self, domain: &Domain) -> Result<()> {
        let own = self.route.url.as_str().trim_end_matches('/').to_owned() + INSTALLATION_AT_GATEWAY;
        let own = read(&self.http, own.parse()?).await.context("the gateway does not serve previews")?;

        let url: Url = (domain.origin_of(&format!("80-{:032x}", fastrand::u128(..)))
            + INSTALLATION_AT_PREVIEW)
            .parse()?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let mut http = Client::builder().redirect(Policy::none());
        if domain.is_localhost() {
            // As a browser does, whatever this machine's resolver says.
            http = http.no_proxy().tls_certs_only([]).resolve(&host, (Ipv4Addr::LOCALHOST, 0).into());
        }
        let found = read(&http.build()?, url).await.with_context(|| format!("cannot reach {host}"))?;
        ensure!(found == own, "{host} leads to another server");
        Ok(())
    }
}

async fn read(http: &Client, url: Url) -> Result<Vec<u8>> {
    let cause = |error: reqwest::Error| anyhow!(anyhow!(error).root_cause().to_string());
    let mut response = http.get(url).timeout(CONNECT_TIMEOUT).send().await.map_err(cause)?;
    ensure!(response.status().is_success(), "the answer is {}", response.status());
    let mut answer = Vec::new();
    while answer.len() < ANSWER_BYTES
        && let Some(chunk) = response.chunk().await.map_err(cause)?
    {
        answer.extend(chunk);
    }
    Ok(answer)
}
