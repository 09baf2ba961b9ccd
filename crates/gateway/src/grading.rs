//! What is sent to the guest for a step, and what its answer means. Nothing here does I/O.

use labyard_api::{Grade, Lab, LabSessionStatus, Step};
use labyard_protocol::limits::{OUTPUT_BYTES, VERDICT_BYTES};
use labyard_protocol::{Check, CheckOutcome, Verdict, printable};

use crate::wire::{CheckReply, CheckResult};

pub fn request(lab: &Lab, step: &Step, time_scale: u32) -> Check {
    let time_scale = time_scale.max(1);
    Check {
        script: labyard_content::check_script(&lab.spec, step),
        timeout_seconds: step.timeout_seconds().max(1) * u64::from(time_scale),
        time_scale,
    }
}

/// One run of a grader, with the guest's words made safe whatever its agent has become.
pub struct Finding {
    /// Of this run alone, whatever has passed before.
    pub result: CheckResult,
    message: String,
    difference: Option<(String, String)>,
    output: String,
}

impl From<CheckOutcome> for Finding {
    fn from(outcome: CheckOutcome) -> Self {
        let clean = |text: String| printable(text, VERDICT_BYTES);
        let (result, message, difference) = match outcome.verdict {
            Verdict::Passed => (CheckResult::Passed, "passed".into(), None),
            Verdict::NotYet { expected, found } => {
                let (expected, found) = (clean(expected), clean(found));
                (
                    CheckResult::NotYet,
                    format!("expected: {expected}\nfound: {found}"),
                    Some((expected, found)),
                )
            }
            Verdict::CouldNotCheck { reason } => {
                (CheckResult::CouldNotCheck, format!("could not check: {}", clean(reason)), None)
            }
        };
        Self { result, message, difference, output: printable(outcome.output, OUTPUT_BYTES) }
    }
}

impl Finding {
    /// What to record. A grader that broke has graded nothing.
    pub fn grade(&self) -> Option<Grade<'_>> {
        match self.result {
            CheckResult::Passed => Some(Grade::Passed),
            CheckResult::NotYet => Some(Grade::NotYet(&self.message)),
            CheckResult::CouldNotCheck => None,
        }
    }

    /// `status` is as stored, so outside a dry run it includes this finding.
    pub fn reply(
        self,
        lab: &Lab,
        (index, step): (usize, &Step),
        status: &LabSessionStatus,
        dry_run: bool,
    ) -> CheckReply {
        let id = step.id.as_str();
        let show_output = dry_run || self.result == CheckResult::CouldNotCheck;
        let (result, message) = if !dry_run && self.result != CheckResult::Passed && status.has_passed(id) {
            (CheckResult::Passed, format!("passed earlier, which stands. This time:\n{}", self.message))
        } else {
            (self.result, self.message)
        };
        let (expected, found) = self.difference.unzip();
        CheckReply {
            step: id.into(),
            number: index + 1,
            title: step.title.clone(),
            result,
            passed: result == CheckResult::Passed,
            message,
            expected,
            found,
            output: Some(self.output).filter(|output| show_output && !output.is_empty()),
            attempts: status.step(id).map_or(0, |stored| stored.attempts),
            score: status.score_for(&lab.spec),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewritten_agent_cannot_put_escapes_or_bulk_in_a_status() {
        let verdict = Verdict::NotYet { expected: "\x1b[2Ja".into(), found: "語".repeat(100_000) };
        let finding = Finding::from(CheckOutcome { verdict, output: String::new() });
        let Some(Grade::NotYet(message)) = finding.grade() else { panic!("no grade") };
        assert!(message.starts_with("expected: a\nfound: 語") && message.ends_with('…'));
        assert!(message.len() <= labyard_api::limits::MESSAGE);
    }
}
