//! What a machine needs to know about the operator that serves it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use labyard_api::{Config, names};
use labyard_cloud_init::{Architecture, Download};

/// One installation of Labyard. None of this changes while its operator runs.
pub struct Installation {
    pub config: Config,
    /// The operator's own namespace.
    pub namespace: String,
    /// The operator's address as guests see it.
    pub address: IpAddr,
    /// The SHA-256 of the agent that the operator serves for each architecture.
    pub agents: BTreeMap<Architecture, String>,
}

impl Installation {
    /// For building objects without a cluster. The address is from the range reserved for documentation.
    pub fn placeholder(config: Config) -> Self {
        Self {
            address: config.advertise_address.unwrap_or(Ipv4Addr::new(192, 0, 2, 1).into()),
            config,
            namespace: names::SYSTEM_NAMESPACE.to_owned(),
            agents: BTreeMap::from([(Architecture::HOST, "0".repeat(64))]),
        }
    }

    pub(crate) fn agent_downloads(&self) -> BTreeMap<Architecture, Download> {
        let host = SocketAddr::new(self.address, names::DOWNLOAD_PORT);
        let download = |sha256: &String| Download {
            url: format!("http://{host}/agent/{sha256}"),
            sha256: sha256.clone(),
        };
        self.agents.iter().map(|(architecture, sha256)| (*architecture, download(sha256))).collect()
    }
}
