//! Which steps' setups a step needs, and what the guest's answer means. Nothing here does I/O.

use labyard_api::{Config, Lab, LabSession, Step};
use labyard_content::scripts::{self, SetupFailure};
use labyard_protocol::limits::OUTPUT_BYTES;
use labyard_protocol::{Run, RunOutcome, last_lines, printable, printable_line};

use crate::view;

/// What the guest may take over each setup beyond its time limit, to end it.
const GRACE_SECONDS: u64 = 10;

/// A setup that did not succeed.
#[derive(Debug)]
pub struct Failure {
    /// Names the step, and says why and what to do.
    pub message: String,
    /// The end of what it printed.
    pub output: String,
}

/// What runs the setups of the unlocked steps up to the one at `index`, if any of those has one.
pub fn request(lab: &Lab, session: &LabSession, index: usize, config: &Config) -> Option<Run> {
    let status = session.status.clone().unwrap_or_default();
    let steps = lab.spec.steps.iter().enumerate().take(index + 1);
    let steps = steps.filter(|(at, step)| step.setup.is_some() && view::blocker(&status, lab, *at).is_none());
    // Neither an optional step nor one that an instructor has decided may hold up those after it.
    let may_fail =
        |step: &Step| step.optional || status.step(step.id.as_str()).is_some_and(|result| result.overridden);
    let steps: Vec<_> = steps.map(|(at, step)| (step, at == index || !may_fail(step))).collect();
    let seconds = config.setup_timeout.seconds().max(1) * u64::from(config.time_scale.max(1));
    (!steps.is_empty()).then(|| Run {
        // One share more, for waiting on another caller's setups.
        timeout_seconds: (steps.len() as u64 + 1) * (seconds + GRACE_SECONDS),
        script: scripts::step_setups(steps, seconds),
    })
}

/// How the [`request`] failed, if it did.
pub fn failure(lab: &Lab, outcome: &RunOutcome) -> Option<Failure> {
    if outcome.code == Some(0) {
        return None;
    }
    let said = SetupFailure::parse(&outcome.stdout).and_then(|said| Some((lab.spec.step(said.step)?, said)));
    let (what, output) = match said {
        Some(((index, step), SetupFailure { how, log, .. })) => {
            let log = log.replace(&format!("{}/{}/", scripts::STEP_FOLDER, step.id), "");
            (format!("the setup of step {} ({}) {}", index + 1, step.id, printable_line(how, 100)), log)
        }
        None => ("the steps' setups were cut short".to_owned(), outcome.stderr.clone()),
    };
    let output = printable(output, OUTPUT_BYTES);
    let last = printable_line(last_lines(&output, 1), 300);
    let last = if last.is_empty() { last } else { format!(": {}", last.trim_end_matches('.')) };
    let message =
        format!("{what}{last}. This does not count against you; try again, or tell your instructor");
    Some(Failure { message, output })
}
