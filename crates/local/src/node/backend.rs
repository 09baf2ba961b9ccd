//! What the one node loop needs from each kind of node.
//!
//! The loop owns everything that Kubernetes can see. A backend only turns a [`GuestSpec`] into
//! something that runs and can be connected to.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use labyard_api::{Config, ImageRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::watch;

use super::{Egress, Udp};
use crate::Cluster;
use crate::process::{Daemon, GUEST};

/// The file in [`GuestSpec::dir`] that is a guest's serial console, if it has one.
pub(crate) const CONSOLE: &str = "console.log";

pub trait Backend: Sized + Send + Sync + 'static {
    /// What `local up` hands to the node process, which is restarted when this changes.
    type Settings: Serialize + DeserializeOwned;
    type Guest: Guest;

    /// Whether guests use so little memory that each only has to fit by itself.
    const OVERCOMMITS: bool = false;
    /// Whether there can be processes to look for when a guest has ended.
    const SPAWNS_PROCESSES: bool = true;

    /// Runs in every `local up`, before the operator and the node start: builds or fetches what
    /// guests need, and points the operator at it. The user's `--config` is laid over the result.
    fn prepare(
        cluster: &Cluster,
        config: &mut Config,
    ) -> impl Future<Output = Result<Prepared<Self::Settings>>>;

    /// Runs after that, so that the user sees the default image arrive and the first session need not wait for it.
    fn fetch(_cluster: &Cluster, _image: &ImageRef) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }

    /// Runs once in the node process. Servers that it spawns last as long as the node.
    fn open(cluster: &Cluster, settings: Self::Settings) -> impl Future<Output = Result<Self>>;

    /// What all guests together may ask for. One that does not fit is unschedulable.
    fn capacity(&self) -> Capacity {
        Capacity::of_this_machine()
    }

    /// A last word on a VMI, which is refused with the error.
    fn admit(&self, _image: &str) -> Result<()> {
        Ok(())
    }

    /// Likewise for a VMI that lists a UDP port.
    fn admit_udp(&self) -> Result<()> {
        Ok(())
    }

    /// Makes a containerDisk available. An error is shown as `ErrImagePull` and retried, unless it is [`NoDisk`].
    fn pull(&self, image: &str) -> impl Future<Output = Result<()>> + Send;

    /// Boots a guest. An error is a pod that died before its guest ran: `CrashLoopBackOff`.
    /// Processes named [`GuestSpec::process_name`] are ended for the backend, whatever happens.
    fn start(&self, spec: GuestSpec) -> impl Future<Output = Result<Self::Guest>> + Send;

    /// Finds a guest that an earlier node process started, if it still runs. The Secrets are not read for it.
    fn adopt(&self, spec: GuestSpec) -> impl Future<Output = Option<Self::Guest>> + Send;
}

pub trait Guest: Send + Sync + 'static {
    /// Connects to a port of the guest, for the Service or the readiness probe.
    fn connect(&self, port: u16) -> impl Future<Output = io::Result<Box<dyn Connection>>> + Send;

    /// Resolves when the guest has ended by itself. The future is dropped and asked for again freely.
    fn ended(&self) -> impl Future<Output = Exit> + Send;

    /// Shuts the guest down, taking no longer than `grace` over being polite.
    fn stop(&self, grace: Duration) -> impl Future<Output = ()> + Send;

    /// One httpGet probe. The node bounds its time.
    fn probe(&self, port: u16, path: &str) -> impl Future<Output = io::Result<bool>> + Send {
        async move {
            let mut stream = self.connect(port).await?;
            let request = format!("GET {path} HTTP/1.1\r\nHost: guest\r\nConnection: close\r\n\r\n");
            stream.write_all(request.as_bytes()).await?;
            let mut line = String::new();
            BufReader::new(stream.take(256)).read_line(&mut line).await?;
            Ok(line.split(' ').nth(1).is_some_and(|code| code.starts_with(['2', '3'])))
        }
    }

    /// Whether the first probe waits, as it does on KubeVirt.
    fn is_probed_late(&self) -> bool {
        true
    }

    /// Resolves when a failed probe is worth repeating.
    fn worth_probing(&self) -> impl Future<Output = ()> + Send {
        tokio::time::sleep(Duration::from_millis(500))
    }
}

/// An image that can be pulled, and holds nothing to boot.
#[derive(Debug, thiserror::Error)]
#[error("it has no file in /disk/, so it is not a containerDisk")]
pub(crate) struct NoDisk;

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

#[derive(Debug, Default)]
pub struct Prepared<S> {
    pub settings: S,
    /// Further processes to keep running, such as a registry. They start before the node.
    pub daemons: Vec<Daemon>,
    /// One sentence for each thing that stands in for the real one. `local up` prints them.
    pub substitutes: Vec<String>,
}

/// One VirtualMachineInstance, with all that it refers to looked up.
#[derive(Clone)]
pub struct GuestSpec {
    /// The VMI's UID: new at every start of the VM.
    pub uid: String,
    pub hostname: String,
    /// The NoCloud `instance-id`, which stays the same across stop and start.
    pub instance_id: String,
    pub cpus: u32,
    pub memory_bytes: u64,
    /// The containerDisk, which [`Backend::pull`] has accepted.
    pub image: String,
    /// The other disks, in order, cloud-init's aside.
    pub disks: Vec<Disk>,
    pub user_data: Vec<u8>,
    pub network_data: Option<Vec<u8>>,
    /// The Secret's `token`, for nodes that do not run cloud-init.
    pub token: Option<String>,
    /// The TCP ports that are listed for masquerade to forward to the guest.
    pub ports: Vec<u16>,
    /// A folder that exists, and goes with the VMI.
    pub dir: PathBuf,
    /// What the NetworkPolicies let the guest reach, now and whenever that changes.
    pub egress: watch::Receiver<Egress>,
    /// Its way to the other guests, and theirs to it.
    pub udp: Udp,
}

impl GuestSpec {
    /// The name for [`Process::spawn`](crate::process::Process::spawn) and `find`.
    pub fn process_name(&self) -> String {
        format!("{GUEST}{}", self.uid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub serial: Option<String>,
    pub bytes: u64,
    /// A folder that exists, for the backend to keep the disk in. It is empty while the disk is blank,
    /// and goes with the VMI for an emptyDisk, or with the claim for a PVC.
    pub dir: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    PoweredOff,
    Crashed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// The most vCPUs that one guest may have. They are shared, as on a real node.
    pub cpus: u32,
    pub memory_bytes: u64,
}

impl Capacity {
    pub fn of_this_machine() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        // KubeVirt requests a tenth of a core for each vCPU.
        let memory_bytes = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |info| info.ram_total());
        Self { cpus: cores * 10, memory_bytes }
    }
}
