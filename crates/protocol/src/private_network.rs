//! How a guest is joined to the other machines of its session.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

/// The UDP port that carries the private network. Calico drops VXLAN's own 4789, and VMware NSX can drop 8472.
pub const PRIVATE_NETWORK_PORT: u16 = 7475;

/// The body of `POST /v1/join`. It can be repeated: only a change of `generation` does anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    /// Rises whenever any machine has a new instance or a new Service.
    pub generation: u32,
    /// The VXLAN network identifier, of 24 bits.
    pub vni: u32,
    /// Which of `machines` this guest is.
    pub name: String,
    /// All of the session's machines, in their Lab's order.
    pub machines: Vec<Peer>,
    /// How long each tool may take over what it does after a join.
    pub timeout_seconds: u64,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub name: String,
    /// On the private network.
    pub address: Ipv4Addr,
    /// The ClusterIP of its Service.
    pub endpoint: IpAddr,
    /// Its agent's token, with which a check runs commands there. One learner is root on all of them anyway.
    pub token: String,
    pub tools: Vec<String>,
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The name under which the tools' work after a join is reported and logged.
pub const JOIN: &str = "join";

/// How far a guest has come with the latest [`Join`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Joined {
    pub generation: u32,
    /// Why the network's device could not be made.
    pub error: Option<String>,
    /// The reason for `error` is a kernel without VXLAN.
    pub lacks_vxlan: bool,
    /// The machines that have not answered yet. The guest goes on trying.
    pub silent: Vec<String>,
    /// The machines that answer small packets, and not yet full-size ones.
    pub small_only: Vec<String>,
    /// What the tools do once all have answered, such as exchanging keys. The join is done when this has succeeded.
    pub tools: crate::Stage,
}
