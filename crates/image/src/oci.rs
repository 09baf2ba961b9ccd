//! The client for container registries.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use oci_client::client::{Client, ClientConfig, ClientProtocol};

/// How long a registry may do nothing.
pub(crate) const SILENCE: Duration = Duration::from_secs(60);

/// A client that gives up on a silent registry. A plain one speaks HTTP, for registries on loopback.
pub fn client(is_plain: bool) -> Result<Client> {
    build(is_plain, Some(SILENCE))
}

/// A client that sends each blob in one request: ECR loses chunks, and Google's registries take none.
/// It has no read timeout, since that runs from the start of a request, so its caller must watch for stalls.
pub(crate) fn uploader(is_plain: bool) -> Result<Client> {
    build(is_plain, None)
}

fn build(is_plain: bool, read_timeout: Option<Duration>) -> Result<Client> {
    labyard_client::choose_tls();
    Ok(Client::try_from(ClientConfig {
        protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout,
        use_monolithic_push: true,
        // Only naming a proxy stops the client from taking the environment's, which cannot reach our loopback.
        http_proxy: is_plain.then(|| "http://unused.invalid".into()),
        no_proxy: is_plain.then(|| "127.0.0.0/8,localhost".into()),
        ..ClientConfig::default()
    })?)
}

/// Whether an image's name starts with a registry on this machine.
pub fn is_on_loopback(image: &str) -> bool {
    let host = image.split_once('/').and_then(|(registry, _)| registry.split(':').next()).unwrap_or_default();
    host == "localhost" || host.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
}
