//! One simulated guest's way through the stages.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use labyard_api::names;
use labyard_protocol::{GuestState, Inventory, Network, STAGES, Stage, StageState};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use super::{Fault, SUBSTITUTE};
use crate::files;
use crate::node::{Destination, Egress, GuestSpec};

const MEMORY: &str = "simulation.json";
const SEALED: &str = "sealed";

pub struct Simulation {
    pub fault: Option<Fault>,
    pub state: watch::Sender<GuestState>,
    pub egress: watch::Receiver<Egress>,
    pub last_used: Mutex<Option<SystemTime>>,
    pub notices: broadcast::Sender<String>,
    pub powered_off: CancellationToken,
    pub memory: Memory,
    dir: PathBuf,
    setup_marker: PathBuf,
}

/// Kept in a file, so that the guest outlives the node process.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    pub token: String,
    booted: SystemTime,
    boot_time: Duration,
}

impl Simulation {
    pub fn boot(spec: GuestSpec, boot_time: Duration) -> Result<Self> {
        let token = spec.token.clone().context("the Secret has no token")?;
        let memory = Memory { token, booted: SystemTime::now(), boot_time };
        files::write(&spec.dir.join(MEMORY), serde_json::to_vec(&memory)?)?;
        Ok(Self::new(spec, memory))
    }

    pub fn recall(spec: GuestSpec) -> Option<Self> {
        let memory = serde_json::from_slice(&std::fs::read(spec.dir.join(MEMORY)).ok()?).ok()?;
        Some(Self::new(spec, memory))
    }

    fn new(spec: GuestSpec, memory: Memory) -> Self {
        let setup_marker = spec.disks.first().map_or(&spec.dir, |disk| &disk.dir).join("setup");
        let state = GuestState {
            protocol: labyard_protocol::VERSION,
            // Unlike any revision of an earlier node process.
            revision: fastrand::u32(..).into(),
            stages: STAGES.map(|name| stage(name, StageState::Pending)).into(),
            network: if spec.dir.join(SEALED).exists() { Network::Sealed } else { Network::Needed },
            setup: setup_marker.exists().then(|| stage("setup", StageState::Succeeded)),
            ..GuestState::default()
        };
        Self {
            fault: Fault::of(&spec.image).ok().flatten(),
            state: watch::Sender::new(state),
            egress: spec.egress,
            last_used: Mutex::default(),
            notices: broadcast::Sender::new(4),
            powered_off: CancellationToken::new(),
            memory,
            dir: spec.dir,
            setup_marker,
        }
    }

    pub async fn provision(self: Arc<Self>) {
        if self.fault == Some(Fault::NeverBoots) {
            return;
        }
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
                let open = |egress: &Egress| self.reaches(egress, names::DOWNLOAD_PORT);
                let _ = self.egress.clone().wait_for(open).await;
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

    /// Whether a connection to this port of the operator gets through.
    pub fn reaches(&self, egress: &Egress, port: u16) -> bool {
        self.fault == Some(Fault::NoIsolation) || egress.allows(Destination::Operator(port))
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

    pub fn touch(&self) {
        *self.last_used.lock() = Some(SystemTime::now());
    }

    fn outcome(&self, name: &'static str, broken: bool) -> Stage {
        if self.fault == Some(Fault::Hang(name)) {
            stage(name, StageState::Running)
        } else if broken || self.fault == Some(Fault::Fail(name)) {
            Stage { error: Some(format!("simulated failure of {name}")), ..stage(name, StageState::Failed) }
        } else {
            stage(name, StageState::Succeeded)
        }
    }

    fn change(&self, change: impl FnOnce(&mut GuestState)) {
        self.state.send_modify(|state| {
            change(state);
            state.revision += 1;
        });
    }
}

fn stage(name: &str, state: StageState) -> Stage {
    let millis = matches!(state, StageState::Succeeded | StageState::Failed).then_some(0);
    Stage { name: name.into(), state, millis, error: None }
}

fn inventory() -> Inventory {
    Inventory { os: "simulated".into(), substitutes: vec![SUBSTITUTE.into()], ..Inventory::default() }
}
