//! The `simulated` node: each guest is a few hundred bytes of state that speak the agent's protocol.

mod guest;
mod routes;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use labyard_api::Config;
use labyard_protocol::STAGES;
use tokio_util::task::AbortOnDropHandle;

use self::guest::Simulation;
use crate::Cluster;
use crate::node::{Backend, Capacity, Connection, Exit, Guest, GuestSpec, Prepared};

const SUBSTITUTE: &str = "The guest is simulated: nothing is installed, no command runs and checks pass.";

/// What a guest whose image is `simulated/<fault>` does wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Missing,
    CrashLoop,
    Refused,
    NeverBoots,
    NoIsolation,
    /// In this stage, or in `setup`.
    Fail(&'static str),
    Hang(&'static str),
}

impl Fault {
    fn of(image: &str) -> Result<Option<Self>> {
        let Some(name) = image.strip_prefix("simulated/") else { return Ok(None) };
        let stage = |name| STAGES.into_iter().chain(["setup"]).find(|stage| *stage == name);
        let fault = match name {
            "missing" => Some(Self::Missing),
            "crash-loop" => Some(Self::CrashLoop),
            "refused" => Some(Self::Refused),
            "never-boots" => Some(Self::NeverBoots),
            "no-isolation" => Some(Self::NoIsolation),
            _ => match name.split_once('-') {
                Some(("fail", name)) => stage(name).map(Self::Fail),
                Some(("hang", name)) => stage(name).map(Self::Hang),
                _ => None,
            },
        };
        fault.map(Some).with_context(|| format!("the simulated node knows no fault {name:?}"))
    }
}

pub struct Simulator {
    boot_time: Duration,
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

    async fn open(_: &Cluster, boot_time: Duration) -> Result<Self> {
        Ok(Self { boot_time, routes: routes::router() })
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
        let provisioning = AbortOnDropHandle::new(tokio::spawn(simulation.clone().provision()));
        SimulatedGuest { simulation, routes: self.routes.clone(), _provisioning: provisioning }
    }
}

pub struct SimulatedGuest {
    simulation: Arc<Simulation>,
    routes: axum::Router,
    _provisioning: AbortOnDropHandle<()>,
}

impl Guest for SimulatedGuest {
    async fn connect(&self, port: u16) -> io::Result<Box<dyn Connection>> {
        if port != labyard_protocol::PORT || self.simulation.fault == Some(Fault::NeverBoots) {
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

    async fn stop(&self, _: Duration) {}

    async fn probe(&self, port: u16, path: &str) -> io::Result<bool> {
        let asks_readiness = (port, path) == (labyard_protocol::PORT, labyard_protocol::READY_PATH);
        Ok(asks_readiness && self.simulation.state.borrow().is_provisioned())
    }

    async fn worth_probing(&self) {
        let mut state = self.simulation.state.subscribe();
        if state.borrow().is_provisioned() {
            return tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let _ = state.wait_for(|state| state.is_provisioned()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_fault_is_an_error_and_not_a_healthy_guest() {
        assert_eq!(Fault::of("simulated/fail-self-test").unwrap(), Some(Fault::Fail("self-test")));
        assert_eq!(Fault::of("quay.io/containerdisks/debian:13").unwrap(), None);
        Fault::of("simulated/fail-dokcer").unwrap_err();
    }
}
