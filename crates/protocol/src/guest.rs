//! What a guest reports about itself, and the requests that bring it to Ready.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The standard machine's provisioning stages, in the order that they are reported.
pub const STAGES: [&str; 6] = ["disk", "docker", "opentofu", "providers", "images", "self-test"];
/// The name under which a lab's setup script is reported, as a stage after [`STAGES`].
pub const SETUP: &str = "setup";

/// How the error of the self-test begins when the system on a Persistent disk cannot be booted.
pub const UNBOOTABLE: &str = "the disk's system does not boot";

/// What an agent can do that the first agents could not. One that is baked into an image lives for years.
pub mod capability {
    /// It reports the stages in the guest's manifest, where the first agents know only [`STAGES`](super::STAGES).
    pub const STAGE_MANIFEST: &str = "stage-manifest";
    /// It reports whether a Persistent disk keeps the whole system, so the stages may arrange that.
    pub const WHOLE_DISK: &str = "whole-disk";
    /// It keeps each terminal's screen, acknowledges input, and shows a learner who is helping.
    pub const SCREEN: &str = "screen";
    /// It lists, reads and saves files for the editor.
    pub const EDITOR: &str = "editor";
    /// It lists the listening ports, and opens tunnels to them.
    pub const PORTS: &str = "ports";
    /// It joins the other machines of its session, and runs commands on them.
    pub const PRIVATE_NETWORK: &str = "private-network";

    pub const ALL: [&str; 6] = [STAGE_MANIFEST, WHOLE_DISK, SCREEN, EDITOR, PORTS, PRIVATE_NETWORK];
}

/// The reply to `GET /v1/state`. A guest is untrusted, so every string is only a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GuestState {
    /// The newest protocol version that the agent speaks.
    pub protocol: u32,
    /// See [`capability`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// Changes whenever anything else here does, `idle_seconds` aside.
    pub revision: u64,
    pub stages: Vec<Stage>,
    pub network: Network,
    /// The lab's setup script, once one has been sent to this data disk.
    pub setup: Option<Stage>,
    /// Present once the self-test has passed.
    pub inventory: Option<Inventory>,
    /// Time since the last terminal input, check or command, if there has been any.
    pub idle_seconds: Option<u64>,
    /// Present once this boot has been sent a join.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined: Option<crate::Joined>,
}

impl GuestState {
    /// Whether every stage has succeeded, which is what `GET /readyz` answers.
    pub fn is_provisioned(&self) -> bool {
        !self.stages.is_empty() && self.stages.iter().all(|stage| stage.state == StageState::Succeeded)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stage {
    pub name: String,
    pub state: StageState,
    /// How long the stage took. Absent until it ends.
    pub millis: Option<u64>,
    /// One line that says why the stage failed.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StageState {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// Provisioning pauses between its downloads and the self-test until the operator has closed the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// The stages may still need to download.
    #[default]
    Needed,
    /// Downloads are done, and the guest waits for `POST /v1/seal`.
    Released,
    /// The operator has said that the network is closed.
    Sealed,
}

/// What is really installed, as the self-test found it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    pub os: String,
    pub kernel: Option<String>,
    pub docker: Option<String>,
    pub open_tofu: Option<String>,
    pub providers: Vec<InstalledProvider>,
    pub images: Vec<InstalledImage>,
    /// The versions of the other tools, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
    /// The root file system is on the data disk.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub whole_disk: bool,
    /// One sentence for each thing that stands in for what the machine asked for.
    pub substitutes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstalledProvider {
    pub source: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstalledImage {
    pub name: String,
    pub digest: String,
}

/// The body of `POST /v1/dial`: try a TCP connection from inside the guest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dial {
    pub address: std::net::SocketAddr,
    pub timeout_millis: u64,
}

/// What the operator's canary port writes to whoever connects. Proxies and user-mode networks accept
/// connections that they then drop, so only this greeting proves that a dial got through.
pub const CANARY_GREETING: &[u8] = b"labyard canary\n";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DialOutcome {
    /// The connection was made and answered with [`CANARY_GREETING`].
    pub reached: bool,
}

/// The body of `POST /v1/setup`, which starts the script in the background, once per data disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub script: String,
    pub timeout_seconds: u64,
}
