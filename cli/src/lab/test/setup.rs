//! Runs a step's setup with the script that runs it for a learner.

use anyhow::Result;
use labyard_api::Step;
use labyard_content::scripts::{self, SetupFailure};

use super::guest::{Guest, Ran, call};

/// Within what `guest/run.sh` keeps, so it is in no snapshot and is gone after the test.
const FOLDER: &str = "/data/lab-test/setup";
/// As for an answer. An author may not be allowed to read the operator's `setupTimeout`.
const SECONDS: u64 = 600;

#[derive(Debug, PartialEq, Eq)]
pub struct Setup {
    script: String,
}

impl Setup {
    pub fn of(step: &Step) -> Option<Self> {
        step.setup.is_some().then(|| Self { script: scripts::trial_step_setup(step, SECONDS, FOLDER) })
    }

    pub async fn run(&self, guest: &Guest<'_>) -> Result<Ran> {
        Ok(guest.script(&call("step_setup", &[&self.script])).await?.map_err(|said| explain(&said)))
    }
}

fn explain(said: &str) -> String {
    // The guest's words come trimmed, so an empty log has taken a line's end with it.
    let whole = format!("{said}\n");
    let Some(SetupFailure { step, how, log }) = SetupFailure::parse(&whole) else { return said.to_owned() };
    format!("steps/{step}/setup.sh {how}\n{}", log.replace(FOLDER, "steps")).trim_end().to_owned()
}
