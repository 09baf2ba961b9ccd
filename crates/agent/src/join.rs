//! Joins the guest to the other machines of its session, and reports how far that has come.
//!
//! A join makes the devices ([`scripts`]), waits until every other machine answers ([`probe`]), and lets the tools do
//! their part. It is kept ([`store`]) for the next agent and the next boot, and for [`on`]. [`overlay`] says where the
//! agents find each other.

pub mod on;
mod overlay;
mod probe;
mod scripts;
mod store;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use labyard_protocol::{JOIN, Join, Joined, Peer, Stage, StageState};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::overlay::validate;
use self::probe::Answer;
use crate::provisioning;
use crate::root::{self, Root};

#[derive(Clone)]
pub struct Progress {
    joined: Joined,
    has_devices: bool,
}

pub struct Joiner {
    root: Root,
    progress: watch::Sender<Option<Progress>>,
    /// Cancelled when a later join takes the place of this one.
    latest: Mutex<CancellationToken>,
    /// Held by the one join that is at work.
    turn: tokio::sync::Mutex<()>,
}

impl Joiner {
    /// Carries on with the join that this instance was last sent, if any.
    pub fn resume(root: Root) -> Arc<Self> {
        let joiner = Arc::new(Self {
            root,
            progress: watch::Sender::default(),
            latest: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        });
        let tools = provisioning::stage(&joiner.root, JOIN);
        match store::of_this_boot(&joiner.root) {
            Ok(join) if tools.state == StageState::Succeeded => {
                let joined = Joined { generation: join.generation, tools, ..Joined::default() };
                joiner.progress.send_replace(Some(Progress { joined, has_devices: true }));
            }
            Ok(join) => joiner.start(join),
            Err(_) => store::of_this_instance(&joiner.root).into_iter().for_each(|join| joiner.start(join)),
        }
        joiner
    }

    pub fn joined(&self) -> Option<Joined> {
        self.progress.borrow().as_ref().map(|progress| progress.joined.clone())
    }

    pub fn changes(&self) -> watch::Receiver<Option<Progress>> {
        self.progress.subscribe()
    }

    /// Whether another machine's tools can count on this one's network.
    pub fn has_devices_of(&self, generation: u32) -> bool {
        let progress = self.progress.borrow();
        progress.as_ref().is_some_and(|now| now.has_devices && now.joined.generation == generation)
    }

    /// Does not await, so on the agent's one thread nothing comes between looking and starting.
    pub fn start(self: &Arc<Self>, join: Join) {
        if self.joined().is_some_and(|joined| joined.generation == join.generation) {
            return;
        }
        let superseded = CancellationToken::new();
        std::mem::replace(&mut *self.latest.lock(), superseded.clone()).cancel();
        let joined = Joined {
            generation: join.generation,
            silent: others(&join).map(|peer| peer.name.clone()).collect(),
            tools: Stage { name: JOIN.into(), ..Stage::default() },
            ..Joined::default()
        };
        self.progress.send_replace(Some(Progress { joined, has_devices: false }));
        let attempt = Attempt { joiner: self.clone(), join, superseded };
        tokio::spawn(async move {
            let _turn = attempt.joiner.turn.lock().await;
            if let Err(error) = attempt.run().await {
                attempt.report(|now| now.joined.error = Some(format!("cannot join: {error}")));
            }
        });
    }
}

fn others(join: &Join) -> impl Iterator<Item = &Peer> {
    join.machines.iter().filter(|peer| peer.name != join.name)
}

/// The work on one join, which ends early and reports no more once it has been superseded.
struct Attempt {
    joiner: Arc<Joiner>,
    join: Join,
    superseded: CancellationToken,
}

impl Attempt {
    async fn run(&self) -> io::Result<()> {
        let (root, join) = (&self.joiner.root, &self.join);
        if self.superseded.run_until_cancelled(booted(root)).await.is_none() {
            return Ok(());
        }
        store::keep(root, join).await?;
        if let Some(failure) = scripts::make_devices(root, join).await? {
            self.report(|now| {
                now.joined.lacks_vxlan = failure.lacks_vxlan();
                now.joined.error = Some(failure.cause);
            });
            return Ok(());
        }
        self.report(|now| now.has_devices = true);

        let answers = futures::future::join_all(others(join).map(|peer| self.wait_for(peer)));
        if self.superseded.run_until_cancelled(answers).await.is_none() {
            return Ok(());
        }

        self.report(|now| now.joined.tools.state = StageState::Running);
        let started = Instant::now();
        let error = scripts::run_tools(root, join, &self.superseded).await?;
        let millis = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        if error.is_none() && !self.superseded.is_cancelled() {
            root::replace(root.stage(JOIN, "state"), format!("succeeded {millis}\n")).await?;
        }
        let state = if error.is_none() { StageState::Succeeded } else { StageState::Failed };
        self.report(|now| now.joined.tools = Stage { name: JOIN.into(), state, millis: Some(millis), error });
        Ok(())
    }

    /// Each try is more patient than the last, since an emulated guest may need that.
    async fn wait_for(&self, peer: &Peer) {
        for tries in 1_u32.. {
            let patience = Duration::from_secs(1) * tries.min(15);
            let answer = probe::ask(&self.joiner.root, peer, self.join.generation, patience).await;
            self.report(|Progress { joined, .. }| {
                for (names, listed) in
                    [(&mut joined.silent, Answer::Silent), (&mut joined.small_only, Answer::SmallOnly)]
                {
                    if answer != listed {
                        names.retain(|name| *name != peer.name);
                    } else if !names.contains(&peer.name) {
                        names.push(peer.name.clone());
                    }
                }
            });
            if answer == Answer::FullSize {
                return;
            }
            tokio::time::sleep(patience / 8).await;
        }
    }

    fn report(&self, change: impl FnOnce(&mut Progress)) {
        if !self.superseded.is_cancelled() {
            self.joiner.progress.send_modify(|progress| progress.as_mut().map_or((), change));
        }
    }
}

/// After a reboot, the disk and the tools are back only once the stages have run.
async fn booted(root: &Root) {
    while !provisioning::is_done(root) {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
