//! The `simulated` node: each guest is a few hundred bytes of state that speak the agent's protocol.

mod download;
mod fault;
mod guest;
mod join;
mod network;
mod routes;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use labyard_api::Config;
use tokio_util::task::AbortOnDropHandle;

use self::download::Downloader;
use self::fault::Fault;
use self::guest::Simulation;
use crate::Cluster;
use crate::node::{Backend, Capacity, Connection, Exit, Guest, GuestSpec, NoDisk, Prepared};

const SUBSTITUTE: &str = "The guest is simulated: nothing is installed, no command runs and checks pass.";
/// How long the instance of a [`Fault::SlowStop`] takes to go. On KubeVirt this can outlast the guest's grace period.
const SLOW_STOP: Duration = Duration::from_secs(10);

pub struct Simulator {
    boot_time: Duration,
    downloader: Downloader,
    /// Built once for all guests: a request carries its own.
    routes: axum::Router,
}

impl Backend for Simulator {
    type Settings = Duration;
    type Guest = SimulatedGuest;

    const OVERCOMMITS: bool = true;
    const SPAWNS_PROCESSES: bool = false;

    async fn prepare(cluster: &Cluster, _: &mut Config) -> Result<Prepared<Duration>> {
        Ok(Prepared {
            settings: cluster.boot_time,
            daemons: Vec::new(),
            substitutes: vec![SUBSTITUTE.into()],
        })
    }

    async fn open(cluster: &Cluster, boot_time: Duration) -> Result<Self> {
        Ok(Self { boot_time, downloader: Downloader::new(cluster.operator_ip())?, routes: routes::router() })
    }

    fn capacity(&self) -> Capacity {
        Capacity { cpus: 32, memory_bytes: 256 << 30 }
    }

    fn admit(&self, image: &str) -> Result<()> {
        ensure!(Fault::of(image).ok().flatten() != Some(Fault::Refused), "admission denied the request");
        Ok(())
    }

    async fn pull(&self, image: &str) -> Result<()> {
        ensure!(Fault::of(image)? != Some(Fault::Missing), "manifest unknown");
        ensure!(Fault::of(image)? != Some(Fault::NoDisk), NoDisk);
        Ok(())
    }

    async fn start(&self, spec: GuestSpec) -> Result<SimulatedGuest> {
        if Fault::of(&spec.image)? == Some(Fault::CrashLoop) {
            bail!("the launcher crashed, as the image's name asks");
        }
        Ok(self.run(Simulation::boot(spec, self.boot_time)?))
    }

    async fn adopt(&self, spec: GuestSpec) -> Option<SimulatedGuest> {
        Some(self.run(Simulation::recall(spec)?))
    }
}

impl Simulator {
    fn run(&self, simulation: Simulation) -> SimulatedGuest {
        let simulation = Arc::new(simulation);
        let running = AbortOnDropHandle::new(tokio::spawn(simulation.clone().run(self.downloader.clone())));
        SimulatedGuest { simulation, routes: self.routes.clone(), _running: running }
    }
}

pub struct SimulatedGuest {
    simulation: Arc<Simulation>,
    routes: axum::Router,
    _running: AbortOnDropHandle<()>,
}

impl Guest for SimulatedGuest {
    async fn connect(&self, port: u16) -> io::Result<Box<dyn Connection>> {
        if port != labyard_protocol::PORT || !self.simulation.agent_answers() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        let (routes, simulation) = (TowerToHyperService::new(self.routes.clone()), self.simulation.clone());
        let service = hyper::service::service_fn(move |mut request: http::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(simulation.clone());
            hyper::service::Service::call(&routes, request)
        });
        let server = hyper::server::conn::http1::Builder::new();
        tokio::spawn(server.serve_connection(TokioIo::new(ours), service).with_upgrades());
        Ok(Box::new(theirs))
    }

    async fn ended(&self) -> Exit {
        self.simulation.powered_off.cancelled().await;
        Exit::PoweredOff
    }

    async fn stop(&self, _: Duration) {
        self.simulation.powered_off.cancel();
        if self.simulation.fault == Some(Fault::SlowStop) {
            tokio::time::sleep(SLOW_STOP).await;
        }
    }

    async fn probe(&self, port: u16, path: &str) -> io::Result<bool> {
        let asks_readiness = (port, path) == (labyard_protocol::PORT, labyard_protocol::READY_PATH);
        Ok(asks_readiness && self.simulation.state.borrow().is_provisioned())
    }

    /// Otherwise the delay would be most of a simulated boot, for whoever waits for the VM itself to be ready.
    fn is_probed_late(&self) -> bool {
        self.simulation.fault == Some(Fault::LateProbe)
    }

    async fn worth_probing(&self) {
        let mut state = self.simulation.state.subscribe();
        if state.borrow().is_provisioned() {
            return tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let _ = state.wait_for(|state| state.is_provisioned()).await;
    }
}
