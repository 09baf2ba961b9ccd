//! The client for container registries.

use std::time::Duration;

use anyhow::Result;
use oci_client::client::{Client, ClientConfig, ClientProtocol};

/// A client that gives up on a silent registry. A plain one speaks HTTP, for registries on loopback.
pub fn client(is_plain: bool) -> Result<Client> {
    #[allow(deprecated, reason = "kube brings ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(Client::try_from(ClientConfig {
        protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout: Some(Duration::from_secs(60)),
        ..ClientConfig::default()
    })?)
}
