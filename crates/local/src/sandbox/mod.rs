//! The `sandbox` node: the real agent and OpenTofu under bubblewrap, on this machine's kernel and `/usr`.

mod assets;
mod canary;
mod card;
mod namespaces;
mod root;

use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use labyard_api::Config;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::node::{Backend, CONSOLE, Connection, Exit, Guest, GuestSpec, Prepared};
use crate::process::{self, Process};
use crate::{Cluster, Paths, files, tools};
use namespaces::Namespaces;

const SUBSTITUTE: &str = "A sandbox stands in for the VM: this machine's programs and the standard OpenTofu and \
                          provider, with no Docker, images, other tools, extra packages, install script or Internet.";

pub struct Sandbox {
    cluster: Cluster,
    settings: Settings,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    bubblewrap: PathBuf,
    agent: PathBuf,
    /// Holds `tofu` and `providers`.
    open_tofu: PathBuf,
    /// Stands in for `/usr/bin`.
    programs: PathBuf,
    substitutes: Vec<String>,
    /// Why this machine cannot give sandboxes a private network, if it cannot.
    no_private_network: Option<String>,
}

impl Backend for Sandbox {
    type Settings = Settings;
    type Guest = SandboxGuest;

    const OVERCOMMITS: bool = true;

    async fn prepare(cluster: &Cluster, _: &mut Config) -> Result<Prepared<Settings>> {
        let bubblewrap = tools::require("bwrap", "bubblewrap")?;
        root::check_host(&bubblewrap).await?;
        let (open_tofu, replaced) = assets::open_tofu(cluster).await?;
        let substitutes: Vec<_> = [SUBSTITUTE].iter().chain(replaced).map(|text| text.to_string()).collect();
        let settings = Settings {
            no_private_network: root::check_private_network(&bubblewrap)
                .await
                .err()
                .map(|error| format!("{error:#}")),
            bubblewrap,
            agent: tools::sibling("labyard-agent")?,
            open_tofu,
            programs: root::link_programs(&cluster.paths.home.join("run/sandbox-bin"))?,
            substitutes: substitutes.clone(),
        };
        Ok(Prepared { settings, daemons: Vec::new(), substitutes })
    }

    async fn open(cluster: &Cluster, settings: Settings) -> Result<Self> {
        Ok(Self { cluster: cluster.clone(), settings })
    }

    fn admit_udp(&self) -> Result<()> {
        let Some(cause) = &self.settings.no_private_network else { return Ok(()) };
        bail!(
            "a lab of several machines needs `labyard local up --node vm` here, because a sandbox's private network \
             takes iproute2, /dev/net/tun and the kernel's VXLAN: {cause}"
        )
    }

    async fn pull(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn start(&self, spec: GuestSpec) -> Result<SandboxGuest> {
        // A socket keeps its network namespace, so this one is the only way in.
        let listener = TcpListener::bind((self.cluster.host_ip(), 0))?;
        let address = listener.local_addr()?;
        files::write(&spec.dir.join("address"), address.to_string())?;
        files::write(&spec.dir.join(CONSOLE), "Labyard: a sandbox has no kernel to boot\n")?;
        let mut command = root::command(&self.settings, &spec)?;
        let (paths, log) = (&self.cluster.paths, self.cluster.paths.log("sandboxes"));
        let stdin = OwnedFd::from(listener).into();
        let process = Process::spawn_with(paths, &spec.process_name(), &mut command, stdin, &log)?;
        drop(command);

        let guest =
            SandboxGuest { paths: paths.clone(), process, address, dir: spec.dir.clone(), _relays: None };
        (guest.probe(labyard_protocol::PORT, labyard_protocol::READY_PATH).await.ok())
            .filter(|_| guest.process.is_alive())
            .with_context(|| format!("the sandbox ended at once: {}", files::tail(&log, 3)))?;
        Ok(SandboxGuest { _relays: Some(self.relays(&spec, address)?), ..guest })
    }

    async fn adopt(&self, spec: GuestSpec) -> Option<SandboxGuest> {
        let address = fs::read_to_string(spec.dir.join("address")).ok()?.parse().ok()?;
        Some(SandboxGuest {
            paths: self.cluster.paths.clone(),
            process: Process::find(&self.cluster.paths, &spec.process_name())?,
            address,
            // A learner may have taken the ports meanwhile, and must not lose their machine for that.
            _relays: self.relays(&spec, address).inspect_err(|error| tracing::warn!("{error:#}")).ok(),
            dir: spec.dir,
        })
    }
}

impl Sandbox {
    /// Connects a sandbox that runs to the operator's greetings and to the other guests, until the result is dropped.
    fn relays(&self, spec: &GuestSpec, agent: SocketAddr) -> Result<JoinSet<()>> {
        let namespaces = Namespaces::of(&self.cluster.paths, spec)?;
        let mut relays = canary::relay(&self.cluster, spec, &namespaces)?;
        if spec.udp.has_ports() {
            relays.spawn(card::attach(&namespaces, spec.udp.clone())?);
            relays.spawn(card::serve_agent(&namespaces, agent)?);
        }
        Ok(relays)
    }
}

pub struct SandboxGuest {
    paths: Paths,
    process: Process,
    address: SocketAddr,
    dir: PathBuf,
    _relays: Option<JoinSet<()>>,
}

impl Guest for SandboxGuest {
    async fn connect(&self, port: u16) -> io::Result<Box<dyn Connection>> {
        if port != labyard_protocol::PORT {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    async fn ended(&self) -> Exit {
        self.process.ended().await;
        if root::powered_off(&self.dir) { Exit::PoweredOff } else { Exit::Crashed }
    }

    /// Its files are this machine's, so there is nothing to flush.
    async fn stop(&self, _: Duration) {
        let _ = process::stop(&self.paths, Duration::ZERO, |name| name == self.process.name).await;
    }

    async fn worth_probing(&self) {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
