//! A cluster's identity and addresses, which are chosen once and kept in its home.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use labyard_api::names::GATEWAY_PORT;
use serde::{Deserialize, Serialize};

use crate::{Paths, files};

/// What a VirtualMachine becomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    /// A QEMU guest with the real disk, cloud-init and Docker
    #[default]
    Vm,
    /// The real agent and OpenTofu under bubblewrap, without Docker
    Sandbox,
    /// A stand-in agent that runs nothing
    Simulated,
}

impl std::fmt::Display for NodeKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Vm => "vm",
            Self::Sandbox => "sandbox",
            Self::Simulated => "simulated",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    #[serde(skip, default = "no_paths")]
    pub paths: Paths,
    pub node: NodeKind,
    /// Whether guests get substitutes, because the user asked or the public hosts did not answer.
    pub offline: bool,
    /// How long a simulated guest takes to provision.
    pub boot_time: Duration,
    /// The default machine's image, if it is not the standard one.
    pub image: Option<labyard_api::ImageRef>,
    /// The ClusterIP range, a part of 127.0.0.0/8 that is this cluster's own.
    pub services: Ipv4Net,
    /// What stands in for the real thing, one sentence each.
    pub substitutes: Vec<String>,
    /// The user's changes to the operator's configuration.
    pub(crate) overlay: serde_json::Value,
    /// The processes that should be running, in the order in which they start.
    pub(crate) processes: Vec<String>,
    /// The port of localhost on which the gateway serves previews.
    #[serde(default)]
    pub(crate) preview_port: Option<u16>,
}

fn no_paths() -> Paths {
    Paths { home: Default::default(), cache: Default::default() }
}

impl Cluster {
    /// A cluster that has not been saved yet, on a range that no running cluster uses.
    pub fn new(paths: Paths, node: NodeKind) -> Result<Self> {
        let mut cluster = Self {
            paths,
            node,
            offline: false,
            boot_time: Duration::ZERO,
            image: None,
            services: Ipv4Net::default(),
            substitutes: Vec::new(),
            overlay: serde_json::Value::Null,
            processes: Vec::new(),
            preview_port: None,
        };
        // A cluster that is still starting has no operator yet, but it has an etcd.
        let sockets = fs::read_to_string("/proc/net/tcp").unwrap_or_default();
        let has_sockets =
            |ip: Ipv4Addr| sockets.contains(&format!("{:08X}:", u32::from_ne_bytes(ip.octets())));
        for _ in 0..50 {
            let base = Ipv4Addr::new(127, fastrand::u8(16..255), fastrand::u8(0..4) << 6, 0);
            cluster.services = Ipv4Net::new(base, 18)?;
            if !has_sockets(cluster.host_ip())
                && TcpListener::bind((cluster.operator_ip(), GATEWAY_PORT)).is_ok()
            {
                return Ok(cluster);
            }
        }
        anyhow::bail!("port {GATEWAY_PORT} is taken on every loopback address; stop what listens on it")
    }

    pub fn load(paths: &Paths) -> Result<Option<Self>> {
        let file = paths.home.join("cluster.json");
        let text = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let cluster = serde_json::from_slice(&text).with_context(|| {
            format!("{} is damaged; start afresh with `labyard local down --purge`", file.display())
        })?;
        Ok(Some(Self { paths: paths.clone(), ..cluster }))
    }

    pub(crate) fn save(&self) -> Result<()> {
        files::write(&self.paths.home.join("cluster.json"), serde_json::to_vec_pretty(self)?)
    }

    /// Where the control plane and a node's helpers listen.
    pub fn host_ip(&self) -> Ipv4Addr {
        self.nth(1)
    }

    /// The ClusterIP of the operator's Service, on which the operator itself listens.
    pub fn operator_ip(&self) -> Ipv4Addr {
        self.nth(10)
    }

    pub fn gateway_url(&self) -> String {
        format!("http://{}:{GATEWAY_PORT}", self.operator_ip())
    }

    /// A loopback address for the named listener: free when first asked for, and the same ever after.
    pub fn address(&self, name: &str) -> Result<SocketAddr> {
        let folder = self.paths.home.join("ports");
        let read = |file: std::path::PathBuf| fs::read_to_string(file).ok()?.parse::<u16>().ok();
        if let Some(port) = read(folder.join(name)) {
            return Ok((self.host_ip(), port).into());
        }
        let promised: Vec<_> =
            fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|e| read(e.path())).collect();
        loop {
            let address = TcpListener::bind((self.host_ip(), 0))?.local_addr()?;
            if !promised.contains(&address.port()) {
                files::write(&folder.join(name), address.port().to_string())?;
                return Ok(address);
            }
        }
    }

    /// The port that previews had, or else another that is free.
    ///
    /// Each range of ClusterIPs has candidates of its own, so clusters that start together never choose the same. All
    /// are below the ports that the kernel gives to outgoing connections.
    pub(crate) fn free_preview_port(&self) -> Result<u16> {
        let [_, second, third, _] = self.services.network().octets();
        let first = 20_000 + u16::from(second) * 4 + u16::from(third >> 6);
        let is_taken = |address: SocketAddr| {
            TcpListener::bind(address).is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
        };
        (self.preview_port.into_iter().chain((first..32_768).step_by(1024)))
            .find(|&port| {
                !is_taken((Ipv4Addr::LOCALHOST, port).into()) && !is_taken((Ipv6Addr::LOCALHOST, port).into())
            })
            .with_context(|| format!("previews need a port of localhost; stop what listens on {first}"))
    }

    fn nth(&self, n: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.services.network().to_bits() + n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn previews_keep_their_port_unless_another_program_has_taken_it() {
        let mut cluster = Cluster::new(no_paths(), NodeKind::Simulated).unwrap();
        let first = cluster.free_preview_port().unwrap();
        let other_program = TcpListener::bind((Ipv4Addr::LOCALHOST, first)).unwrap();
        cluster.preview_port = Some(first);
        let second = cluster.free_preview_port().unwrap();
        assert_ne!(second, first);

        drop(other_program);
        cluster.preview_port = Some(second);
        assert_eq!(cluster.free_preview_port().unwrap(), second);
    }
}
