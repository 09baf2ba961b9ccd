//! The launcher pod's part: one task for each VMI, which takes it from admission to its guest's end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::network::Network;
use super::placement::{QuotaPod, Reservation};
use super::volumes::Mounts;
use super::world::namespace;
use super::{Backend, CONSOLE, Exit, Guest, GuestSpec, NoDisk, Node, probe};
use crate::kubevirt::admission;
use crate::kubevirt::spec::InstanceSpec;
use crate::kubevirt::status::PodState;
use crate::{files, process};

const RETRY: Duration = Duration::from_millis(500);

pub struct Launcher {
    state: watch::Receiver<PodState>,
    stop: CancellationToken,
}

impl Launcher {
    pub fn spawn<B: Backend>(node: Arc<Node<B>>, mut vmi: DynamicObject, adopted: bool) -> Result<Self> {
        let data = vmi.data.take();
        let spec = InstanceSpec::deserialize(&data["spec"])?;
        let was_running = adopted && data["status"]["phase"] == "Running";
        let ready = data["status"]["conditions"][0]["status"] == "True";
        let (sender, state) = watch::channel(match data["status"]["phase"].as_str() {
            Some("Running") => PodState::Running { ready },
            Some("Succeeded") => PodState::Succeeded,
            Some("Failed") => PodState::Failed { ran: true },
            _ => PodState::Starting,
        });
        let stop = CancellationToken::new();
        if !state.borrow().is_final() {
            vmi.metadata.managed_fields = None;
            tokio::spawn(Pod { node, vmi, spec, state: sender, stop: stop.clone() }.run(was_running));
        }
        Ok(Self { state, stop })
    }

    /// A final state means that nothing of the guest is left.
    pub fn state(&self) -> PodState {
        self.state.borrow().clone()
    }

    /// Gives nothing once the state can no longer change.
    pub async fn changed(&mut self) -> Option<()> {
        self.state.changed().await.ok()
    }

    /// Asks the guest to end, and waits for that no longer than `patience`.
    pub async fn stop(&mut self, patience: Duration) {
        self.stop.cancel();
        let _ = tokio::time::timeout(patience, self.state.wait_for(PodState::is_final)).await;
    }
}

struct Pod<B: Backend> {
    node: Arc<Node<B>>,
    vmi: DynamicObject,
    spec: InstanceSpec,
    state: watch::Sender<PodState>,
    stop: CancellationToken,
}

/// A guest, and what it holds for as long as it runs.
struct Started<G> {
    guest: Arc<G>,
    held: (Mounts, Reservation),
}

impl<B: Backend> Pod<B> {
    async fn run(self, was_running: bool) {
        let (node, uid) = (&self.node, self.vmi.uid().unwrap_or_default());
        let mut network = Network::new(node, &self.vmi, &self.spec);
        let mut quota = QuotaPod::new(node.client.clone(), &self.vmi);
        let start = async {
            if was_running { self.adopt(&network).await } else { self.start(&network, &mut quota).await }
        };
        let outcome = match self.stop.run_until_cancelled(Box::pin(start)).await {
            Some(Ok(started)) => self.serve(started, &mut network, &mut quota).await,
            Some(Err(error)) => {
                tracing::warn!(namespace = namespace(&self.vmi), name = self.vmi.name_any(), "{error:#}");
                PodState::Failed { ran: was_running }
            }
            None => PodState::Succeeded,
        };
        drop(network);
        if let Err(error) = self.clear(&uid).await.and(quota.delete(&node.world).await) {
            tracing::warn!(namespace = namespace(&self.vmi), name = self.vmi.name_any(), "{error:#}");
        }
        self.set(outcome);
    }

    /// Removes the processes and files of this VMI.
    async fn clear(&self, uid: &str) -> Result<()> {
        let (paths, name) = (&self.node.cluster.paths, format!("{}{uid}", process::GUEST));
        let dir = paths.guests().join(uid);
        if B::SPAWNS_PROCESSES {
            process::stop(paths, Duration::ZERO, |process| process == name).await?;
        }
        tokio::task::spawn_blocking(move || files::remove_dir(&dir)).await?
    }

    async fn adopt(&self, network: &Network<B>) -> Result<Started<B::Guest>> {
        let mounts = Mounts::take(&self.node, &self.vmi, &self.spec)?;
        let guest = self.node.backend.adopt(self.guest_spec(&mounts, network)).await;
        let guest = guest.context("the guest ended while the node was down")?;
        Ok(Started { guest: Arc::new(guest), held: (mounts, self.node.scheduler.keep(&self.spec)) })
    }

    async fn start(&self, network: &Network<B>, quota: &mut QuotaPod) -> Result<Started<B::Guest>> {
        let (node, name) = (&self.node, self.vmi.name_any());
        self.clear(&self.vmi.uid().unwrap_or_default()).await?;
        let mounts = loop {
            match Mounts::take(node, &self.vmi, &self.spec) {
                Ok(mounts) => break mounts,
                Err(error) => self.hold(PodState::ClaimMissing(format!("{error:#}")), RETRY).await,
            }
        };
        loop {
            let admitted = match admission::check_pod(&name, &self.spec) {
                Ok(()) => quota.ensure(&node.world, &self.spec).await,
                refused => refused,
            };
            let Err(error) = admitted else { break };
            self.hold(PodState::Refused(format!("cannot create the launcher pod: {error:#}")), RETRY * 2)
                .await;
        }
        while !mounts.can_bind(&node.client).await {
            let why = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
            self.hold(PodState::Unschedulable(why.into()), RETRY * 2).await;
        }
        let reservation = loop {
            match node.scheduler.place(&self.spec) {
                Ok(reservation) => break reservation,
                Err(why) => self.hold(PodState::Unschedulable(why), RETRY).await,
            }
        };
        self.set(PodState::Starting);
        mounts.bind(&node.client).await;

        let mut guest = self.guest_spec(&mounts, network);
        while let Err(error) = self.read_cloud_init(&mut guest).await {
            tracing::debug!(name, "waiting: {error:#}");
            sleep(RETRY * 2).await;
        }
        let mut backoff = Duration::from_secs(10);
        while let Err(error) = node.backend.pull(&guest.image).await {
            if error.is::<NoDisk>() {
                self.set(PodState::LaunchFailed(format!("{error:#}")));
                return std::future::pending().await;
            }
            let message = format!("cannot pull image {:?}: {error:#}", guest.image);
            self.hold(PodState::PullFailed { backing_off: false, message: message.clone() }, RETRY * 4).await;
            self.hold(PodState::PullFailed { backing_off: true, message }, backoff).await;
            backoff = (backoff * 2).min(Duration::from_secs(300));
        }
        self.set(PodState::Starting);
        network.update_egress();
        let guest = node.backend.start(guest).await.context("the guest did not start")?;
        Ok(Started { guest: Arc::new(guest), held: (mounts, reservation) })
    }

    async fn serve(
        &self,
        started: Started<B::Guest>,
        network: &mut Network<B>,
        quota: &mut QuotaPod,
    ) -> PodState {
        let (guest, (mounts, _)) = (&started.guest, &started.held);
        quota.has_console = mounts.dir.join(CONSOLE).exists();
        let (readiness, mut ready) =
            watch::channel(*self.state.borrow() == PodState::Running { ready: true });
        let follow = async {
            loop {
                let is_ready = *ready.borrow_and_update();
                let connected = network.update(guest, &self.spec, is_ready);
                self.set(PodState::Running { ready: is_ready });
                // A quota that is younger than the guest counts it if it can, and cannot evict it.
                let _ = quota.ensure(&self.node.world, &self.spec).await;
                tokio::select! {
                    () = network.changed() => {}
                    _ = ready.changed() => {}
                    () = sleep(RETRY * 2), if !connected => {}
                }
            }
        };
        tokio::select! {
            exit = guest.ended() => match exit {
                Exit::PoweredOff => PodState::Succeeded,
                Exit::Crashed => PodState::Failed { ran: true },
            },
            () = self.stop.cancelled() => {
                self.set(PodState::Terminating);
                guest.stop(Duration::from_secs(self.spec.termination_grace_period_seconds.unwrap_or(30))).await;
                PodState::Succeeded
            }
            (never, _) = futures::future::join(probe::run(&**guest, &self.spec, &readiness), follow) => match never {},
        }
    }

    fn guest_spec(&self, mounts: &Mounts, network: &Network<B>) -> GuestSpec {
        GuestSpec {
            uid: self.vmi.uid().unwrap_or_default(),
            hostname: self.spec.hostname(&self.vmi.name_any()),
            instance_id: self.spec.domain.firmware["uuid"].as_str().unwrap_or_default().into(),
            cpus: self.spec.cpus(),
            memory_bytes: self.spec.guest_memory().unwrap_or_default(),
            image: self.spec.image().into(),
            disks: mounts.disks.clone(),
            user_data: Vec::new(),
            network_data: None,
            token: None,
            ports: self.spec.listed_ports("TCP"),
            dir: mounts.dir.clone(),
            egress: network.egress(),
            udp: network.udp(),
        }
    }

    /// Reads the Secrets, which happens once for each VMI.
    async fn read_cloud_init(&self, guest: &mut GuestSpec) -> Result<()> {
        let Some(source) = self.spec.cloud_init() else { return Ok(()) };
        let secrets = Api::<Secret>::namespaced(self.node.client.clone(), &namespace(&self.vmi));
        let value = |secret: &Secret, keys: &[&str]| {
            keys.iter().find_map(|key| Some(secret.data.as_ref()?.get(*key)?.0.clone()))
        };
        guest.user_data = source.user_data.clone().unwrap_or_default().into();
        guest.network_data = source.network_data.clone().map(Into::into);
        if let Some(reference) = &source.secret_ref {
            let secret = secrets.get(&reference.name).await?;
            guest.user_data =
                value(&secret, &["userdata", "userData"]).context("the Secret has no userdata")?;
            guest.token =
                value(&secret, &[labyard_api::names::TOKEN_KEY]).and_then(|t| String::from_utf8(t).ok());
        }
        if let Some(reference) = &source.network_data_secret_ref {
            guest.network_data = value(&secrets.get(&reference.name).await?, &["networkdata", "networkData"]);
        }
        Ok(())
    }

    fn set(&self, state: PodState) {
        self.state.send_if_modified(|current| std::mem::replace(current, state.clone()) != state);
    }

    async fn hold(&self, state: PodState, time: Duration) {
        self.set(state);
        sleep(time).await;
    }
}
