//! The user-data that turns a stock cloud image into a lab machine.
//!
//! The work is done by the shell files in `guest/`, which are the same for every VM. [`UserData`] says what they
//! should install; rendering it checks every value and writes it to a settings file that those scripts read.

mod bake;
mod pins;
mod render;
mod settings;
mod tools;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

pub use bake::BAKE_SCRIPT;
use ipnet::Ipv4Net;
pub use pins::OPEN_TOFU;
pub use tools::STANDARD as STANDARD_TOOLS;

/// What the agent runs to join a private network, for a guest that boots without cloud-init.
pub const JOIN_SCRIPT: &str = include_str!("../guest/join.sh");

use self::tools::Tools;

/// Everything that differs from one guest to another.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct UserData {
    /// What the agent demands of its callers.
    pub token: String,
    /// Where a guest that has no agent gets one.
    pub agents: BTreeMap<Architecture, Download>,
    /// The serial of the disk that holds `/root` and Docker's data. `None` keeps them on the root disk.
    pub data_disk: Option<String>,
    /// Keeps the whole root file system on that disk.
    pub whole_disk: bool,
    /// The machine will be joined to the others of its session.
    pub private_network: bool,
    /// The names of folders in `guest/tools`. `None` means Docker and OpenTofu.
    pub tools: Option<Vec<String>>,
    /// A bash script that runs after the tools have been installed.
    pub install: Option<String>,
    /// Where Docker's networks go. `None` leaves that to Docker.
    pub docker_range: Option<Ipv4Net>,
    pub open_tofu: OpenTofu,
    pub providers: Vec<Provider>,
    pub images: Vec<String>,
    /// Installed on top of the tools.
    pub packages: Vec<String>,
    pub sources: Sources,
    /// The resolvers to use once the cluster's is out of reach. Empty for a guest with no egress.
    pub nameservers: Vec<IpAddr>,
    /// How many times longer than usual the guest waits for anything. 0 counts as 1.
    pub time_scale: u32,
}

/// A processor architecture, as Debian, Go and Kubernetes name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    /// The architecture that this program was built for.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    pub const fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

/// The SHA-256 of a release's archive, in hex, for each architecture.
pub type Checksums = BTreeMap<Architecture, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Download {
    pub url: String,
    pub sha256: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenTofu {
    pub version: String,
    /// Overrides the built-in pins. Required for a version that has none.
    pub sha256: Checksums,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provider {
    /// `NAMESPACE/NAME`, such as `hashicorp/local`.
    pub source: String,
    pub version: String,
    /// Overrides the built-in pins. Required for a version that has none.
    pub sha256: Checksums,
}

/// Mirrors and a proxy, each an `http` or `https` URL. `None` means the public host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    /// Replaces the distribution's package archive.
    pub apt: Option<String>,
    /// Holds the security updates that go with `apt`.
    pub apt_security: Option<String>,
    /// Replaces `https://github.com` in front of [`open_tofu_path`].
    pub open_tofu: Option<String>,
    /// Replaces `https://github.com` in front of [`provider_path`].
    pub providers: Option<String>,
    /// A mirror of Docker Hub.
    pub registry: Option<String>,
    /// Replaces `https:/` in front of the downloads of the tool `kubernetes`.
    pub kubernetes: Option<String>,
    /// A mirror of registry.k8s.io.
    pub kubernetes_registry: Option<String>,
    /// The HTTP proxy for all of the above, and for the public hosts.
    pub proxy: Option<String>,
    /// The hosts and domains that are reached without the proxy.
    pub unproxied: Vec<String>,
    /// More certificate authorities to trust, as PEM.
    pub certificates: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{what} {version} has no built-in checksum: set its sha256, or use {pinned}")]
    Unpinned { what: String, version: String, pinned: String },
    #[error("{field} is {value:?}, but must be {expected}")]
    Invalid { field: &'static str, value: String, expected: &'static str },
    #[error("the agent's token must be printable ASCII without spaces")]
    Token,
    #[error("cannot compress the guest's scripts: {0}")]
    Compress(String),
}

impl UserData {
    /// Finds whatever [`render`](Self::render) would refuse, the token aside, at a fraction of its cost.
    pub fn check(&self) -> Result<(), Error> {
        settings::script(self, &Tools::of(self)?).map(drop)
    }

    /// The `#cloud-config` document. Equal values give equal text.
    pub fn render(&self) -> Result<String, Error> {
        if self.token.is_empty() || !self.token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Token);
        }
        let tools = Tools::of(self)?;
        render::cloud_config(self, &tools, &settings::script(self, &tools)?)
    }
}

/// Leaves the token out.
impl fmt::Debug for UserData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("UserData")
            .field("open_tofu", &self.open_tofu)
            .field("providers", &self.providers)
            .field("images", &self.images)
            .field("packages", &self.packages)
            .finish_non_exhaustive()
    }
}

/// The built-in checksum of a release for this machine. `what` is [`OPEN_TOFU`] or a provider's source.
pub fn pinned_sha256(what: &str, version: &str) -> Option<String> {
    pins::checksums(what, version, &Checksums::new()).ok()?.remove(&Architecture::HOST)
}

/// Where a release of OpenTofu is, below GitHub or a mirror of it.
pub fn open_tofu_path(version: &str, architecture: Architecture) -> String {
    format!("opentofu/opentofu/releases/download/v{version}/tofu_{version}_linux_{}.zip", architecture.name())
}

/// Where a release of the provider `namespace/name` is, below GitHub or a mirror of it.
pub fn provider_path(namespace: &str, name: &str, version: &str, architecture: Architecture) -> String {
    // HashiCorp attaches no binaries to its releases; OpenTofu's registry serves these builds of the same source.
    let owner = if namespace == "hashicorp" { "opentofu" } else { namespace };
    let project = format!("terraform-provider-{name}");
    format!(
        "{owner}/{project}/releases/download/v{version}/{project}_{version}_linux_{}.zip",
        architecture.name()
    )
}
