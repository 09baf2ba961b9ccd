//! Runs a lab's setup script once per data disk, where its record lives.
//!
//! It never runs again, not even after failing: by then the disk may hold a learner's work.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use labyard_protocol::{SETUP, Setup, Stage, StageState};
use tokio::sync::watch;

use crate::process::Job;
use crate::provisioning;
use crate::root::{self, Root};
use crate::script::{self, Script};

/// The setup that this process runs, if any.
#[derive(Default)]
pub struct Runner {
    /// Kept when it has ended only if the record could not be written.
    live: watch::Sender<Option<Stage>>,
}

impl Runner {
    pub fn stage(&self, root: &Root) -> Option<Stage> {
        self.live.borrow().clone().or_else(|| {
            let recorded = provisioning::stage(root, SETUP);
            match recorded.state {
                StageState::Pending => None,
                StageState::Running => {
                    Some(failed("the guest or its agent stopped before the script ended".into()))
                }
                StageState::Succeeded | StageState::Failed => Some(recorded),
            }
        })
    }

    pub fn changes(&self) -> watch::Receiver<Option<Stage>> {
        self.live.subscribe()
    }

    /// Does not await, so on the agent's one thread nothing comes between looking and starting.
    pub fn start(self: &Arc<Self>, root: &Root, setup: Setup) {
        if self.stage(root).is_some() {
            return;
        }
        self.live.send_replace(Some(Stage {
            name: SETUP.into(),
            state: StageState::Running,
            ..Stage::default()
        }));
        let (runner, root) = (self.clone(), root.clone());
        tokio::spawn(async move {
            let started = Instant::now();
            let failure =
                run(&root, &setup).await.unwrap_or_else(|error| Some(format!("cannot run it: {error}")));
            let millis = started.elapsed().as_millis();
            let record = match failure {
                None => format!("succeeded {millis}\n"),
                Some(cause) => format!("failed {millis} {cause}\n"),
            };
            let unrecorded = root::replace(root.stage(SETUP, "state"), record).await.err();
            runner.live.send_replace(
                unrecorded.map(|error| failed(format!("cannot write to the data disk: {error}"))),
            );
        });
    }
}

/// Why the script failed, if it did.
async fn run(root: &Root, setup: &Setup) -> io::Result<Option<String>> {
    root::replace(root.stage(SETUP, "state"), "running\n".into()).await?;
    // A file and not a pipe, so that servers that the script starts do not depend on the agent.
    let log_path = root.stage(SETUP, "log");
    let log = fs::File::create(&log_path)?;
    let script = Script::new(&setup.script)?;
    let mut job = Job::spawn(script.command(root).stdout(log.try_clone()?).stderr(log))?;
    Ok(match job.wait_or_end(Duration::from_secs(setup.timeout_seconds), script::GRACE).await? {
        Some(0) => None,
        Some(code) => Some(format!("exited with {code}{}", script::last_words(&root::read_tail(&log_path)?))),
        None => Some(format!("did not finish within {} s", setup.timeout_seconds)),
    })
}

fn failed(cause: String) -> Stage {
    Stage { name: SETUP.into(), state: StageState::Failed, millis: None, error: Some(cause) }
}
