//! One running QEMU. It outlives the node process, and has no network until the next one adopts it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::dns::Resolver;
use super::firewall::Firewall;
use super::qemu::{self, Accelerator, Hardware};
use super::{disks, wire};
use crate::node::{Connection, Exit, Guest, GuestSpec};
use crate::packet::as_seen;
use crate::process::{GUEST, Process};
use crate::{Cluster, Paths, files};

const FORWARDS: &str = "forwards.json";
/// Present if a disk outlives the guest, which makes a clean shutdown worth the wait.
const PERSISTENT: &str = "persistent";
const LOG: &str = "qemu.log";

pub struct Vm {
    process: Process,
    dir: PathBuf,
    forwards: BTreeMap<u16, SocketAddr>,
    _wire: AbortOnDropHandle<()>,
}

impl Vm {
    pub(super) async fn start(cluster: &Cluster, spec: GuestSpec, accelerator: Accelerator) -> Result<Self> {
        ensure!(!spec.ports.is_empty(), "this node forwards only the ports that a VM's interface lists");
        disks::make_seed(&spec).await?;
        let disks = &disks::make_data(&spec)?;
        if disks.iter().any(|disk| disk.is_persistent) {
            files::write(&spec.dir.join(PERSISTENT), "")?;
        }
        let free = |port: &u16| Ok((*port, TcpListener::bind((cluster.host_ip(), 0))?.local_addr()?));
        let forwards = &spec.ports.iter().map(free).collect::<io::Result<_>>()?;
        files::write(&spec.dir.join(FORWARDS), serde_json::to_vec(forwards)?)?;

        let hardware =
            Hardware { accelerator, cpus: spec.cpus, memory_bytes: spec.memory_bytes, disks, forwards };
        let mut command = Command::new(qemu::program()?);
        command.args(hardware.arguments()).current_dir(&spec.dir);
        let process =
            Process::spawn(&cluster.paths, &spec.process_name(), &mut command, &spec.dir.join(LOG))?;
        Self::attach(cluster, spec, process).await
    }

    pub(super) async fn adopt(cluster: &Cluster, spec: GuestSpec) -> Option<Self> {
        let process = Process::find(&cluster.paths, &spec.process_name())?;
        let attached = Self::attach(cluster, spec, process).await;
        attached.inspect_err(|error| tracing::warn!("cannot adopt a guest: {error:#}")).ok()
    }

    async fn attach(cluster: &Cluster, spec: GuestSpec, process: Process) -> Result<Self> {
        let sockets = async {
            let card = wait_for(&spec.dir, qemu::CARD).await;
            let mut uplink = wait_for(&spec.dir, qemu::UPLINK).await;
            wire::greet(&mut uplink).await.map(|()| (card, uplink))
        };
        let (card, uplink) = tokio::select! {
            Ok(sockets) = sockets => sockets,
            () = process.ended() => bail!("QEMU 7.2 or later did not start: {}", files::tail(&spec.dir.join(LOG), 5)),
            () = sleep(Duration::from_secs(60)) => bail!("QEMU did not open its network sockets"),
        };
        let firewall = Firewall {
            services: cluster.services,
            operator: cluster.operator_ip(),
            ports: spec.ports.clone(),
        };
        let resolver = Resolver { operator: as_seen(cluster.operator_ip()), is_offline: cluster.offline };
        let wire = wire::run(card, uplink, firewall, resolver, spec.egress, spec.udp);
        Ok(Self {
            process,
            forwards: serde_json::from_slice(&std::fs::read(spec.dir.join(FORWARDS))?)?,
            dir: spec.dir,
            _wire: AbortOnDropHandle::new(tokio::spawn(wire)),
        })
    }

    /// Where on loopback one of the guest's ports is.
    pub fn address(&self, port: u16) -> io::Result<SocketAddr> {
        Ok(*self.forwards.get(&port).ok_or(io::ErrorKind::ConnectionRefused)?)
    }
}

impl Guest for Vm {
    async fn connect(&self, port: u16) -> io::Result<Box<dyn Connection>> {
        let stream = TcpStream::connect(self.address(port)?).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    async fn ended(&self) -> Exit {
        self.process.ended().await;
        if self.dir.join(qemu::PID_FILE).exists() { Exit::Crashed } else { Exit::PoweredOff }
    }

    async fn stop(&self, grace: Duration) {
        shut_down(&self.process, &self.dir, grace).await;
        self.process.signal(Signal::SIGKILL);
        self.process.ended().await;
    }
}

/// Lets the guests that no node looks after any more write out their persistent disks.
pub async fn shut_down_all(paths: &Paths, grace: Duration) {
    join_all(Process::all(paths).iter().map(async |process| {
        if let Some(uid) = process.name.strip_prefix(GUEST) {
            shut_down(process, &paths.guests().join(uid), grace).await;
        }
    }))
    .await;
}

async fn shut_down(qemu: &Process, dir: &Path, grace: Duration) {
    let press_the_button = async {
        let mut monitor = connect(dir, qemu::MONITOR).await?;
        // Again and again, because a guest that is still booting does not listen to it.
        while qemu.is_alive() {
            monitor.write_all(b"system_powerdown\n").await?;
            let _ = timeout(Duration::from_secs(5), qemu.ended()).await;
        }
        io::Result::Ok(())
    };
    if dir.join(PERSISTENT).exists() {
        let _ = timeout(grace, press_the_button).await;
    }
}

/// Goes through the open folder, as its path may be longer than a socket's can be.
async fn connect(dir: &Path, socket: &str) -> io::Result<UnixStream> {
    let dir = File::open(dir)?;
    UnixStream::connect(format!("/proc/self/fd/{}/{socket}", dir.as_raw_fd())).await
}

async fn wait_for(dir: &Path, socket: &str) -> UnixStream {
    loop {
        match connect(dir, socket).await {
            Ok(stream) => return stream,
            Err(_) => sleep(Duration::from_millis(20)).await,
        }
    }
}
