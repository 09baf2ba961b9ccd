//! Brings the throwaway Lab and its guests up to the folder's last good version, for as long as that takes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::join_all;
use labyard_api::{LabSession, Phase};
use labyard_protocol::last_lines;
use tokio::time::{Instant, sleep, timeout};

use super::Version;
use super::changes::{self, Owed};
use super::watch::Watcher;
use crate::cluster::Cluster;
use crate::gateway::{Gateway, Target};
use crate::lab::test::bench::{Bench, assets_of};
use crate::lab::test::guest::bash;
use crate::output;

const POLL: Duration = Duration::from_millis(150);
/// Between looks at the session, and between tries of an update that failed.
const PAUSE: Duration = Duration::from_secs(2);
/// A connection that was cut without a word must not hold up later edits.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Follower<'a> {
    cluster: &'a Cluster,
    gateway: &'a Gateway,
    bench: &'a Bench<'a>,
    /// The last version that compiled.
    version: Version,
    /// None once the cluster and the guest have that version.
    owed: Option<Owed>,
    /// To be told when they have.
    advice: Vec<String>,
    /// The last failure, which is not told again.
    failure: Option<String>,
    is_broken: bool,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        gateway: &'a Gateway,
        bench: &'a Bench<'a>,
        version: Version,
    ) -> Self {
        Self {
            cluster,
            gateway,
            bench,
            version,
            owed: None,
            advice: Vec::new(),
            failure: None,
            is_broken: false,
        }
    }

    /// Returns only if the session is gone.
    pub async fn run(mut self, dir: &Path, mut watcher: Watcher) -> Result<()> {
        let mut next = Instant::now() + PAUSE;
        loop {
            sleep(POLL).await;
            if watcher.has_changed() {
                self.take(Version::load(dir));
            } else if Instant::now() < next {
                continue;
            }
            self.catch_up().await;
            self.require_session().await?;
            next = Instant::now() + PAUSE;
        }
    }

    fn take(&mut self, loaded: Result<Version>) {
        let was_broken = std::mem::replace(&mut self.is_broken, loaded.is_err());
        match loaded {
            Err(error) => output::note(format!("error: {error:#}\nThe last good version stays.")),
            Ok(new) if new.spec == self.version.spec && !was_broken => {}
            Ok(new) => {
                self.owed.get_or_insert_default().add(&self.version.spec, &new.spec);
                let advice = changes::advice(&self.version.spec, &new.spec);
                self.advice.retain(|line| !advice.contains(line));
                self.advice.extend(advice);
                self.version = new;
            }
        }
    }

    async fn catch_up(&mut self) {
        let Some(owed) = &self.owed else { return };
        let failure = match timeout(UPDATE_TIMEOUT, self.update(owed)).await {
            Ok(outcome) => outcome.err().map(|error| format!("{error:#}")),
            Err(_) => Some(format!("no answer in {}s", UPDATE_TIMEOUT.as_secs())),
        };
        match &failure {
            None => {
                self.owed = None;
                output::note(
                    self.advice.drain(..).fold("Updated.".to_owned(), |all, line| all + "\n  " + &line),
                );
            }
            Some(cause) if failure != self.failure => {
                output::warn(format!("cannot follow the edit yet, and will keep trying: {cause}"))
            }
            Some(_) => {}
        }
        self.failure = failure;
    }

    /// The guests come first, since the page opens its step again as soon as the Lab changes. The Lab changes even if
    /// a guest is down, so that a reset can use a mended setup.
    async fn update(&self, owed: &Owed) -> Result<()> {
        let in_guests =
            join_all(self.bench.machines().into_iter().map(|it| self.update_guest(owed, it))).await;
        self.bench.update(&self.version.manifest).await.and(in_guests.into_iter().collect())
    }

    async fn update_guest(&self, owed: &Owed, machine: Option<&str>) -> Result<()> {
        let (Version { manifest, spec }, session) = (&self.version, self.bench.session_name());
        // The session keeps a machine that the lab has dropped.
        let Ok(index) = spec.machine_index(machine) else { return Ok(()) };
        let (target, script) = (Target { session: &session, machine }, owed.script(spec, index));
        if script.is_empty() {
            return Ok(());
        }
        if owed.needs_assets(spec, index)
            && let Some(assets) = assets_of(spec, &manifest.config_maps)
        {
            self.gateway.upload_assets(target, assets).await?;
        }
        let ran = bash(self.gateway, target, &script).await?;
        let whose = machine.unwrap_or("the machine");
        ran.map(drop).map_err(|why| anyhow!("{whose}'s update failed: {}", last_lines(&why, 5)))
    }

    /// A cluster that does not answer may come back.
    async fn require_session(&self) -> Result<()> {
        let name = self.bench.session_name();
        match timeout(PAUSE, self.cluster.find::<LabSession>(&name)).await {
            Ok(Ok(None)) => bail!("session {name} was deleted; serve the lab again"),
            Ok(Ok(Some(session))) if session.phase() == Phase::Ended => {
                bail!("session {name} has ended; serve the lab again")
            }
            _ => Ok(()),
        }
    }
}
