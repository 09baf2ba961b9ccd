//! What is sent to the guest for a step, and what its answer means. Nothing here does I/O.

use jiff::Timestamp;
use labyard_api::{
    Attempt, Lab, LabSession, LabSessionStatus, Quiz, Step, StepKind, StepResult, names, stored_time,
};
use labyard_content::{check_script, in_language, locate_errors};
use labyard_protocol::limits::{OUTPUT_BYTES, VERDICT_BYTES};
use labyard_protocol::{Check, CheckOutcome, Verdict, last_lines, printable};

use crate::setups;
use crate::wire::{CheckReply, CheckRequest, CheckResult};

/// How much of the end of a `verify`'s output a learner is shown.
const VERIFY_LINES: usize = 10;

pub fn request(lab: &Lab, step: &Step, language: Option<&str>, time_scale: u32) -> Check {
    let (script, time_scale) = (check_script(&lab.spec, step), time_scale.max(1));
    Check {
        script: language.map(|language| in_language(&script, language)).unwrap_or(script),
        timeout_seconds: step.timeout_seconds().max(1) * u64::from(time_scale),
        time_scale,
    }
}

/// The verdict on a page, or on a quiz with this request's body, or what is wrong with that. Other steps have a grader.
pub fn without_grader(step: &Step, body: &[u8]) -> Result<Option<Finding>, String> {
    let verdict = match (step.kind(), &step.quiz) {
        (StepKind::Quiz, Some(quiz)) => answer(quiz, &choices(quiz, body)?),
        (StepKind::Page, _) => Verdict::Passed,
        _ => return Ok(None),
    };
    Ok(Some(CheckOutcome { verdict, output: String::new() }.into()))
}

fn choices(quiz: &Quiz, body: &[u8]) -> Result<Vec<u32>, String> {
    let count = quiz.choices.len();
    let rule = match quiz.is_multiple() {
        true => format!("this quiz takes one or more choices from 1 to {count}, each once"),
        false => format!("this quiz takes one choice from 1 to {count}"),
    };
    let CheckRequest { mut choices } = serde_json::from_slice(body)
        .map_err(|_| format!(r#"{rule}, in a body such as {{"choices": [1]}}; no try was used"#))?;
    choices.sort_unstable();
    let is_sound = (choices.len() == 1 || choices.len() > 1 && quiz.is_multiple())
        && choices.iter().all(|&choice| (1..=count).contains(&(choice as usize)))
        && choices.windows(2).all(|pair| pair[0] != pair[1]);
    is_sound.then_some(choices).ok_or_else(|| format!("{rule}; no try was used"))
}

/// It repeats only what the learner picked, and does not say how near that was.
fn answer(quiz: &Quiz, choices: &[u32]) -> Verdict {
    if quiz.is_right(choices) {
        return Verdict::Passed;
    }
    let picked = choices.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    let expected =
        if quiz.is_multiple() { "all the right choices, and no others" } else { "the right choice" };
    let noun = if choices.len() == 1 { "choice" } else { "choices" };
    Verdict::NotYet { expected: expected.into(), found: format!("{noun} {picked}") }
}

/// Tells whether two attempts had the same grader. A quiz has so few answers that a digest of one would reveal it.
fn digest(lab: &Lab, step: &Step) -> String {
    match step.kind() {
        StepKind::Check => names::hash(&[&check_script(&lab.spec, step)]),
        StepKind::Page | StepKind::Quiz => {
            let choices = step.quiz.iter().flat_map(|quiz| &quiz.choices);
            names::hash(&choices.chain([&step.task]).map(String::as_str).collect::<Vec<_>>())
        }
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

impl From<setups::Failure> for Finding {
    fn from(setups::Failure { message, output }: setups::Failure) -> Self {
        CheckOutcome { verdict: Verdict::CouldNotCheck { reason: message }, output }.into()
    }
}

impl Finding {
    /// What came of a [`request`].
    pub fn of_grader(CheckOutcome { verdict, output }: CheckOutcome, lab: &Lab, step: &Step) -> Self {
        let locate = |text: &str| locate_errors(text, &lab.spec, step);
        let output = locate(&output);
        let verdict = match verdict {
            Verdict::CouldNotCheck { reason } => Verdict::CouldNotCheck { reason: locate(&reason) },
            Verdict::NotYet { expected, .. } if step.verify.is_some() && !output.trim().is_empty() => {
                let end = last_lines(&output, VERIFY_LINES);
                let start = end.ceil_char_boundary(end.len().saturating_sub(VERDICT_BYTES));
                Verdict::NotYet { expected, found: end[start..].trim_start_matches('\n').to_owned() }
            }
            verdict => verdict,
        };
        CheckOutcome { verdict, output }.into()
    }

    /// What to record of it.
    pub fn attempt(&self, id: String, lab: &Lab, step: &Step, now: Timestamp) -> Attempt {
        let (expected, found) = self.difference.clone().unzip();
        let (verdict, found) = match self.result {
            CheckResult::Passed => (labyard_api::Verdict::Passed, None),
            CheckResult::NotYet => (labyard_api::Verdict::NotYet, found),
            CheckResult::CouldNotCheck => (labyard_api::Verdict::CouldNotCheck, Some(self.message.clone())),
        };
        Attempt {
            id,
            time: stored_time(now),
            step: step.id.to_string(),
            verdict,
            expected,
            found,
            grader: digest(lab, step),
        }
    }

    /// `session` is as stored, so outside a dry run it includes this finding.
    pub fn reply(
        self,
        lab: &Lab,
        (index, step): (usize, &Step),
        session: &LabSession,
        dry_run: bool,
    ) -> CheckReply {
        let id = step.id.as_str();
        let show_output = dry_run || self.result == CheckResult::CouldNotCheck;
        let (stored, score) =
            (session.status.as_ref().and_then(|status| status.step(id)), session.score(Some(lab)));
        // An answer to a quiz that is decided costs no try, so the reply must not say whether it was right.
        let is_decided = |stored: &StepResult| stored.passed || stored.overridden;
        let is_ungraded = !dry_run && step.kind() == StepKind::Quiz && stored.is_some_and(is_decided);
        let stands = |result, what: &str| match is_ungraded {
            true => (result, what.to_owned()),
            false => (result, format!("{what}, which stands. This time:\n{}", self.message)),
        };
        let (result, message) = match stored.filter(|_| !dry_run) {
            Some(stored) if stored.overridden && !stored.passed => {
                stands(CheckResult::NotYet, "failed by an instructor")
            }
            Some(_) if is_ungraded => stands(CheckResult::Passed, "passed"),
            Some(stored) if stored.passed && self.result != CheckResult::Passed => stands(
                CheckResult::Passed,
                if stored.overridden { "passed by an instructor" } else { "passed earlier" },
            ),
            _ => (self.result, self.message),
        };
        let (expected, found) = self.difference.filter(|_| !is_ungraded).unzip();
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
            attempts: stored.map_or(0, |stored| stored.attempts),
            score: score.map(|score| score.to_string()),
            points: score.map(|score| score.points),
            max_points: score.map(|score| score.max_points),
            tries_left: session.status.as_ref().unwrap_or(&LabSessionStatus::default()).tries_left(step),
            this_run: Some(self.result).filter(|&found| found != result && !is_ungraded),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn lab(mut step: Value) -> Lab {
        (step["id"], step["title"], step["task"]) = (json!("one"), json!("One"), json!("Do it."));
        Lab::new("intro", serde_json::from_value(json!({"steps": [step]})).unwrap())
    }

    fn quiz(answer: &[u32]) -> Lab {
        lab(json!({"quiz": {"choices": ["a", "b", "c"], "answer": answer}}))
    }

    #[test]
    fn a_quiz_takes_only_choices_that_it_has_and_wants_all_the_right_ones() {
        let result = |answer: &[u32], body: &str| {
            without_grader(&quiz(answer).spec.steps[0], body.as_bytes())
                .map(|finding| finding.unwrap().result)
        };
        for choices in
            ["[]", "[0]", "[4]", "[-1]", "[1.5]", r#"["1"]"#, "[1, 1]", "1", "null", "[4294967297]"]
        {
            assert!(result(&[1, 3], &format!(r#"{{"choices": {choices}}}"#)).is_err(), "{choices}");
        }
        for body in ["", "{}", "{", r#"{"choices": [1, 2]}"#, r#"{"choices": [1], "choice": 2}"#] {
            assert!(result(&[1], body).unwrap_err().ends_with("no try was used"), "{body}");
        }
        let graded = ["[3, 1]", "[1]", "[1, 2, 3]"]
            .map(|picked| result(&[1, 3], &format!(r#"{{"choices": {picked}}}"#)));
        assert_eq!(graded, [CheckResult::Passed, CheckResult::NotYet, CheckResult::NotYet].map(Ok));
    }

    #[test]
    fn a_wrong_answers_attempt_is_the_same_whichever_is_right() {
        let [one, other] = [quiz(&[1]), quiz(&[2])].map(|lab| {
            let finding = without_grader(&lab.spec.steps[0], br#"{"choices": [3]}"#).unwrap().unwrap();
            finding.attempt("id".into(), &lab, &lab.spec.steps[0], Timestamp::UNIX_EPOCH)
        });
        assert_eq!(one, other);
    }

    #[test]
    fn a_rewritten_agent_cannot_put_escapes_or_bulk_in_a_status() {
        let verdict = Verdict::NotYet { expected: "\x1b[2Ja".into(), found: "語".repeat(100_000) };
        let finding = Finding::from(CheckOutcome { verdict, output: String::new() });
        let mut result = labyard_api::LabResultSpec::default();
        let lab = lab(json!({"check": "true"}));
        result.add_attempt(&finding.attempt("id".into(), &lab, &lab.spec.steps[0], Timestamp::UNIX_EPOCH));
        let mut status = Default::default();
        result.grades().write_to(&mut status);
        let message = status.steps[0].message.as_ref().unwrap();
        assert!(message.starts_with("expected: a\nfound: 語") && message.ends_with('…'));
        assert!(message.len() <= labyard_api::limits::MESSAGE);
    }
}
