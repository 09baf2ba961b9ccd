//! One simulated guest's way through the stages.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use labyard_api::names;
use labyard_protocol::{GuestState, Inventory, Network, STAGES, Stage, StageState, capability};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use super::SUBSTITUTE;
use super::download::{AgentSource, Downloader};
use super::fault::Fault;
use super::join::Membership;
use super::network::{self, Answer};
use crate::files;
use crate::node::{CONSOLE, Destination, Egress, GuestSpec, Udp};

const MEMORY: &str = "simulation.json";
const SEALED: &str = "sealed";
const DOWNLOADED: &str = "downloaded";
/// The `RestartSec` of the agent's systemd unit.
const DOWNLOAD_RETRY: Duration = Duration::from_secs(1);

pub struct Simulation {
    pub fault: Option<Fault>,
    pub state: watch::Sender<GuestState>,
    egress: watch::Receiver<Egress>,
    pub udp: Udp,
    /// Not kept in its [`Memory`], so a new node process is like a reboot to it.
    pub membership: Mutex<Option<Membership>>,
    pub last_used: Mutex<Option<SystemTime>>,
    pub notices: broadcast::Sender<String>,
    pub powered_off: CancellationToken,
    pub memory: Memory,
    has_agent: AtomicBool,
    egress_closed: OnceLock<Instant>,
    dir: PathBuf,
    setup_marker: PathBuf,
}

/// Kept in a file, so that the guest outlives the node process.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    pub token: String,
    booted: SystemTime,
    boot_time: Duration,
    /// The agent that it must download, if its image has none.
    agent: Option<AgentSource>,
}

impl Simulation {
    pub fn boot(spec: GuestSpec, boot_time: Duration) -> Result<Self> {
        let token = spec.token.clone().context("the Secret has no token")?;
        let fault = Fault::of(&spec.image)?;
        if let Some(Fault::NeverBoots(Some(console))) = fault {
            files::write(&spec.dir.join(CONSOLE), console)?;
        }
        let downloads = fault == Some(Fault::DownloadsAgent);
        let agent = downloads.then(|| AgentSource::from_user_data(&spec.user_data)).transpose()?;
        let memory = Memory { token, booted: SystemTime::now(), boot_time, agent };
        files::write(&spec.dir.join(MEMORY), serde_json::to_vec(&memory)?)?;
        Ok(Self::new(spec, memory))
    }

    pub fn recall(spec: GuestSpec) -> Option<Self> {
        let memory = serde_json::from_slice(&std::fs::read(spec.dir.join(MEMORY)).ok()?).ok()?;
        Some(Self::new(spec, memory))
    }

    fn new(spec: GuestSpec, memory: Memory) -> Self {
        let setup_marker = spec.disks.first().map_or(&spec.dir, |disk| &disk.dir).join("setup");
        let fault = Fault::of(&spec.image).ok().flatten();
        let joins = (fault != Some(Fault::OldAgent)).then_some(capability::PRIVATE_NETWORK);
        let state = GuestState {
            protocol: labyard_protocol::VERSION,
            capabilities: [capability::STAGE_MANIFEST, capability::WHOLE_DISK]
                .into_iter()
                .chain(joins)
                .map(String::from)
                .collect(),
            // Unlike any revision of an earlier node process.
            revision: fastrand::u32(..).into(),
            stages: STAGES.map(|name| stage(name, StageState::Pending)).into(),
            network: if spec.dir.join(SEALED).exists() { Network::Sealed } else { Network::Needed },
            setup: setup_marker.exists().then(|| stage("setup", StageState::Succeeded)),
            ..GuestState::default()
        };
        Self {
            fault,
            state: watch::Sender::new(state),
            egress: spec.egress,
            udp: spec.udp,
            membership: Mutex::default(),
            last_used: Mutex::default(),
            notices: broadcast::Sender::new(4),
            powered_off: CancellationToken::new(),
            has_agent: (memory.agent.is_none() || spec.dir.join(DOWNLOADED).exists()).into(),
            egress_closed: OnceLock::new(),
            memory,
            dir: spec.dir,
            setup_marker,
        }
    }

    /// All that the guest does by itself.
    pub async fn run(self: Arc<Self>, downloader: Downloader) {
        if !self.boots() {
            return;
        }
        if let Some(agent) = self.memory.agent.as_ref().filter(|_| !self.has_agent.load(Ordering::Relaxed)) {
            // Boxed, so that the many guests that download nothing reserve no room for it.
            Box::pin(self.download(agent, &downloader)).await;
        }
        tokio::join!(self.provision(), self.note_when_egress_closes());
    }

    pub fn agent_answers(&self) -> bool {
        self.boots() && !self.powered_off.is_cancelled() && self.has_agent.load(Ordering::Relaxed)
    }

    fn boots(&self) -> bool {
        !matches!(self.fault, Some(Fault::NeverBoots(_)))
    }

    /// Like `get-agent.sh` under systemd, it asks for the same agent for ever, even after a 404.
    async fn download(&self, agent: &AgentSource, downloader: &Downloader) {
        loop {
            self.wait_until_downloads_are_open().await;
            let outcome = downloader.fetch(agent).await;
            match outcome.and_then(|()| files::write(&self.dir.join(DOWNLOADED), "")) {
                Ok(()) => return self.has_agent.store(true, Ordering::Relaxed),
                Err(error) => tracing::info!("a guest cannot download its agent: {error:#}"),
            }
            tokio::time::sleep(DOWNLOAD_RETRY).await;
        }
    }

    /// A guest with no isolation waits too, so that its egress always opens before it closes.
    async fn wait_until_downloads_are_open(&self) {
        let _ = self.egress.clone().wait_for(allows_downloads).await;
    }

    async fn note_when_egress_closes(&self) {
        self.wait_until_downloads_are_open().await;
        let _ = self.egress.clone().wait_for(|egress| !allows_downloads(egress)).await;
        self.egress_closed.get_or_init(Instant::now);
    }

    async fn provision(&self) {
        let downloads = STAGES.len() - 1;
        let share = self.memory.boot_time / downloads as u32;
        for (index, name) in STAGES.into_iter().enumerate() {
            let sealed = self.state.borrow().network == Network::Sealed;
            if index == downloads && !sealed {
                self.change(|state| state.network = Network::Released);
                let _ = self.state.subscribe().wait_for(|state| state.network == Network::Sealed).await;
            }
            self.change(|state| state.stages[index].state = StageState::Running);
            if index < downloads && !sealed {
                // Like a real guest, it gets nowhere until the operator has opened its egress.
                self.wait_until_downloads_are_open().await;
                let due = self.memory.booted + share * (index as u32 + 1);
                if let Ok(left) = due.duration_since(SystemTime::now()) {
                    tokio::time::sleep(left).await;
                }
            }
            let mut outcome = self.outcome(name, false);
            let succeeded = outcome.state == StageState::Succeeded;
            outcome.millis =
                outcome.millis.map(|_| if index < downloads { share.as_millis() as u64 } else { 0 });
            self.change(|state| {
                state.stages[index] = outcome;
                state.inventory = state.is_provisioned().then(inventory);
            });
            if !succeeded {
                return;
            }
        }
    }

    /// What a connection to this port of the operator meets now.
    pub fn dial(&self, port: u16) -> Answer {
        network::dial(self.fault, &self.egress.borrow(), self.egress_closed.get().map(Instant::elapsed), port)
    }

    pub fn seal(&self) -> Result<()> {
        files::write(&self.dir.join(SEALED), "")?;
        self.change(|state| state.network = Network::Sealed);
        Ok(())
    }

    pub fn set_up(&self, broken: bool) -> Result<()> {
        if self.state.borrow().setup.is_none() {
            let outcome = self.outcome("setup", broken);
            if outcome.state == StageState::Succeeded {
                files::write(&self.setup_marker, "")?;
            }
            self.change(|state| state.setup = Some(outcome));
        }
        Ok(())
    }

    /// Inside the same instance, and in no time. All that its agent forgets is its join.
    pub fn reboot(&self) {
        *self.membership.lock() = None;
        self.change(|state| state.joined = None);
    }

    pub fn touch(&self) {
        *self.last_used.lock() = Some(SystemTime::now());
    }

    pub fn outcome(&self, name: &'static str, broken: bool) -> Stage {
        if self.fault == Some(Fault::Hang(name)) {
            stage(name, StageState::Running)
        } else if broken || self.fault == Some(Fault::Fail(name)) {
            Stage { error: Some(format!("simulated failure of {name}")), ..stage(name, StageState::Failed) }
        } else {
            stage(name, StageState::Succeeded)
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut GuestState)) {
        self.state.send_modify(|state| {
            change(state);
            state.revision += 1;
        });
    }
}

fn allows_downloads(egress: &Egress) -> bool {
    egress.allows(Destination::Operator(names::DOWNLOAD_PORT))
}

fn stage(name: &str, state: StageState) -> Stage {
    let millis = matches!(state, StageState::Succeeded | StageState::Failed).then_some(0);
    Stage { name: name.into(), state, millis, error: None }
}

fn inventory() -> Inventory {
    Inventory {
        os: "simulated".into(),
        whole_disk: true,
        substitutes: vec![SUBSTITUTE.into()],
        ..Inventory::default()
    }
}
