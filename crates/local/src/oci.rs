//! The client for container registries.

use std::time::Duration;

use anyhow::Result;
use oci_client::client::{Client, ClientConfig, ClientProtocol};

/// A client that gives up on a silent registry. A plain one speaks HTTP, for registries on loopback.
pub fn client(is_plain: bool) -> Result<Client> {
    labyard_client::choose_tls();
    Ok(Client::try_from(ClientConfig {
        protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout: Some(Duration::from_secs(60)),
        // Only naming a proxy stops the client from taking the environment's, which cannot reach our loopback.
        http_proxy: is_plain.then(|| "http://unused.invalid".into()),
        no_proxy: is_plain.then(|| "127.0.0.0/8,localhost".into()),
        ..ClientConfig::default()
    })?)
}
