//! Which steps' setups a step needs, on which machines, and what the guest's answer means. Nothing here does I/O.

use labyard_api::{Config, Lab, LabSession, MachineName, Step};
use labyard_content::scripts::{self, SetupFailure};
use labyard_protocol::limits::OUTPUT_BYTES;
use labyard_protocol::{Run, RunOutcome, last_lines, printable, printable_line};

use crate::problem::{Error, Result};
use crate::readiness::Chosen;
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

/// The machine that a step's check and setup run on. It goes by name, since the Lab may have been edited.
pub fn machine_of<'a>(session: &'a LabSession, step: &Step) -> Result<Chosen<'a>> {
    Chosen::named(session, step.machine.as_ref().map(MachineName::as_str)).map_err(|error| match error {
        Error::NoSuchMachine(why) => Error::NoSuchMachine(format!(
            "the step {} needs a machine that the session was not started with, so start a new one: {why}",
            step.id
        )),
        other => other,
    })
}

/// What runs the setups of the unlocked steps up to the one at `index`, in their order. Each is for as many steps in a
/// row as are on one machine, and must have succeeded before the next is sent.
pub fn requests<'a>(
    lab: &Lab,
    session: &'a LabSession,
    index: usize,
    config: &Config,
) -> Result<Vec<(Chosen<'a>, Run)>> {
    let status = session.status.clone().unwrap_or_default();
    let steps = lab.spec.steps.iter().enumerate().take(index + 1);
    let steps = steps.filter(|(at, step)| step.setup.is_some() && view::blocker(&status, lab, *at).is_none());
    // Neither an optional step nor one that an instructor has decided may hold up those after it.
    let may_fail =
        |step: &Step| step.optional || status.step(step.id.as_str()).is_some_and(|result| result.overridden);
    let mut placed = Vec::new();
    for (at, step) in steps {
        let is_required = at == index || !may_fail(step);
        match machine_of(session, step) {
            Ok(machine) => placed.push((machine, (step, is_required))),
            Err(error) if is_required => return Err(error),
            Err(_) => {}
        }
    }
    let seconds = config.setup_timeout.seconds().max(1) * u64::from(config.time_scale.max(1));
    let rows = placed.chunk_by(|(one, _), (next, _)| one.other_name() == next.other_name());
    let run = |row: &[(Chosen<'a>, (&Step, bool))]| Run {
        // One share more, for waiting on another caller's setups.
        timeout_seconds: (row.len() as u64 + 1) * (seconds + GRACE_SECONDS),
        script: scripts::step_setups(row.iter().map(|(_, step)| *step), seconds),
    };
    Ok(rows.map(|row| (row[0].0, run(row))).collect())
}

/// How one of the [`requests`] failed, if it did.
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
