//! A LabResult: every attempt and override of one session, and how it ended.
//!
//! It is written first, and the session's status then gets its [`Grades`]. All of it is in `spec`, because backup
//! tools leave a status behind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BrokenCheck, Grade, LabSession, LabSessionStatus, LtiActivity, ObjectName, Passback, Phase, Step,
    StepResult, StepWeight, limits,
};

/// What has happened in the session of the same name. Labyard writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "labyard.dev",
    version = "v1",
    kind = "LabResult",
    namespaced,
    category = "labyard",
    derive = "PartialEq",
    doc = "Every attempt and override of the session of the same name, which owns it.",
    selectable = ".spec.user",
    printcolumn(name = "Lab", type_ = "string", json_path = ".spec.lab"),
    printcolumn(name = "User", type_ = "string", json_path = ".spec.user"),
    printcolumn(name = "Ended", type_ = "date", json_path = ".spec.end.time"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct LabResultSpec {
    /// The session's lab.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lab: Option<ObjectName>,
    /// The session's user.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::USER))]
    pub user: Option<String>,
    /// Rises with every change, except to `passback` and `activity`.
    #[serde(default)]
    pub revision: i64,
    /// How each step stood before the attempts that are listed: the oldest attempts as counts, and passes that were taken over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<StepResult>,
    /// Whether `earlier` has the passes of the sessions that this one continues.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_earlier_passes: bool,
    /// Each step's first pass and the latest other checks, oldest first: at most 300, with 64 KiB of text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::ATTEMPTS))]
    pub attempts: Vec<Attempt>,
    /// Instructors' decisions, oldest first, at most 100. The latest one about a step stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::OVERRIDES))]
    pub overrides: Vec<Override>,
    /// The ids of the steps that the score was last out of, in case the Lab is gone after a restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of: Option<Vec<String>>,
    /// The steps in `outOf` that are optional or not worth one point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<StepWeight>,
    /// Set once the session has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Ending>,
    /// The score that the learner's learning platform has, or is owed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passback: Option<Box<Passback>>,
    /// Where that score goes, in case the class is deleted first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Box<LtiActivity>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// Tells it from every other attempt.
    pub id: String,
    /// When the grader finished.
    pub time: Time,
    /// The step's id.
    pub step: String,
    /// Passed, NotYet, or CouldNotCheck, which is not counted.
    pub verdict: Verdict,
    /// What the grader expected, if it was not satisfied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// What it found instead, or why it could not check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// A digest of the script that was run, which shows whether two attempts had the same grader.
    pub grader: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Passed,
    NotYet,
    CouldNotCheck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    /// When it was made.
    pub time: Time,
    /// The step's id.
    pub step: String,
    /// Pass, Fail, or Undo, which leaves the step to its checks again.
    pub verdict: OverrideVerdict,
    /// Who made it, as Kubernetes knows them.
    #[schemars(length(max = limits::USER))]
    pub by: String,
    /// Why.
    #[schemars(length(min = 1, max = limits::REASON))]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OverrideVerdict {
    Pass,
    Fail,
    Undo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    /// When the session ended.
    pub time: Time,
    /// The reason of its Ready condition.
    pub reason: String,
    /// The ids of the steps that its score is out of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of: Option<Vec<String>>,
    /// The steps in `outOf` that are optional or not worth one point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<StepWeight>,
    /// Its score at that time, such as 3/8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<String>,
}

/// What a session's status needs of its result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grades {
    revision: i64,
    steps: Vec<StepResult>,
    broken_check: Option<BrokenCheck>,
    overrides: Option<i32>,
    has_earlier_passes: bool,
    out_of: Option<Vec<String>>,
    weights: Vec<StepWeight>,
    pub end: Option<Ending>,
    pub passback: Option<Box<Passback>>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a session can have at most {} overrides, undone ones included", limits::OVERRIDES)]
pub struct TooManyOverrides;

impl Attempt {
    fn count_in(&self, steps: &mut Vec<StepResult>) {
        let [expected, found] = [&self.expected, &self.found].map(|text| text.as_deref().unwrap_or_default());
        let message = format!("expected: {expected}\nfound: {found}");
        let grade = match self.verdict {
            Verdict::Passed => Grade::Passed,
            Verdict::NotYet => Grade::NotYet(&message),
            Verdict::CouldNotCheck => return,
        };
        StepResult::entry(steps, &self.step).count(grade, &self.time);
    }

    fn text_bytes(&self) -> usize {
        self.expected.iter().chain(&self.found).map(String::len).sum()
    }
}

impl LabResult {
    /// The session's result with all that its status knows, whether or not one is `stored`.
    pub fn of(session: &LabSession, stored: Option<Self>) -> Self {
        let (lab, user) = (session.spec.lab.clone(), session.spec.user.clone());
        let blank =
            || Self::new(&session.name_any(), LabResultSpec { lab, user, ..LabResultSpec::default() });
        let mut result = stored.filter(|stored| stored.belongs_to(session)).unwrap_or_else(blank);
        result.metadata.namespace = session.namespace();
        result.metadata.owner_references = session.controller_owner_ref(&()).map(|mut owner| {
            owner.block_owner_deletion = None;
            vec![owner]
        });
        let before = result.spec.clone();
        session.status.iter().for_each(|status| result.spec.take_in(status));
        result.spec.revision += i64::from(result.spec != before);
        result
    }

    /// One that has lost its owner, as in a restore, goes to the session of its name, lab and user. One that has
    /// another owner was a deleted session's.
    pub fn belongs_to(&self, session: &LabSession) -> bool {
        match self.owner_references().first() {
            Some(owner) => Some(&owner.uid) == session.metadata.uid.as_ref(),
            None => (&self.spec.lab, &self.spec.user) == (&session.spec.lab, &session.spec.user),
        }
    }
}

impl LabResultSpec {
    /// Adds the attempt, unless it is there already.
    pub fn add_attempt(&mut self, attempt: &Attempt) {
        if self.attempts.iter().any(|listed| listed.id == attempt.id) {
            return;
        }
        self.attempts.push(attempt.clone());
        self.revision += 1;
        while (self.attempts.len() > limits::ATTEMPTS
            || self.attempts.iter().map(Attempt::text_bytes).sum::<usize>() > limits::ATTEMPT_BYTES)
            && !self.attempts.is_empty()
        {
            let oldest = (0..self.attempts.len()).find(|&index| !self.is_first_pass(index)).unwrap_or(0);
            self.attempts.remove(oldest).count_in(&mut self.earlier);
        }
    }

    fn is_first_pass(&self, index: usize) -> bool {
        let step = &self.attempts[index].step;
        let is_pass = |attempt: &Attempt| attempt.verdict == Verdict::Passed && attempt.step == *step;
        is_pass(&self.attempts[index]) && !self.attempts[..index].iter().any(is_pass)
    }

    /// Adds the override, unless it repeats the one that stands or has nothing to undo.
    pub fn add_override(&mut self, new: &Override) -> Result<(), TooManyOverrides> {
        let standing = self.overrides.iter().rfind(|old| old.step == new.step);
        let is_overridden = self.steps().iter().any(|step| step.id == new.step && step.overridden);
        if standing
            .is_some_and(|old| (old.verdict, &old.by, &old.reason) == (new.verdict, &new.by, &new.reason))
            || new.verdict == OverrideVerdict::Undo && !is_overridden
        {
            return Ok(());
        }
        if self.overrides.len() >= limits::OVERRIDES {
            return Err(TooManyOverrides);
        }
        self.overrides.push(new.clone());
        self.revision += 1;
        Ok(())
    }

    /// How often a quiz can still be answered, if it has a limit.
    pub fn tries_left(&self, step: &Step) -> Option<u32> {
        step.tries_left(self.steps().iter().find(|result| result.id == step.id.as_str()))
    }

    pub fn grades(&self) -> Grades {
        let broken = self.attempts.last().filter(|last| last.verdict == Verdict::CouldNotCheck);
        Grades {
            revision: self.revision,
            steps: self.steps(),
            broken_check: broken.map(|last| BrokenCheck {
                step: last.step.clone(),
                message: last.found.clone().unwrap_or_default(),
            }),
            overrides: self.overrides.len().try_into().ok().filter(|&count| count > 0),
            has_earlier_passes: self.has_earlier_passes,
            out_of: self.out_of.clone(),
            weights: self.weights.clone(),
            end: self.end.clone(),
            passback: self.passback.clone(),
        }
    }

    fn steps(&self) -> Vec<StepResult> {
        let mut steps = self.earlier.clone();
        self.attempts.iter().for_each(|attempt| attempt.count_in(&mut steps));
        for decision in &self.overrides {
            let passed = Some(decision.verdict == OverrideVerdict::Pass);
            let passed = passed.filter(|_| decision.verdict != OverrideVerdict::Undo);
            StepResult::entry(&mut steps, &decision.step).set_override(passed, &decision.time);
        }
        steps.iter_mut().filter(|step| step.passed).for_each(|step| step.message = None);
        steps
    }

    /// Takes in what only the status has: an end, passes that were taken over, and grades that the first release
    /// wrote. The status must have been read before this result was, or its latest attempt would count twice.
    fn take_in(&mut self, status: &LabSessionStatus) {
        let known = self.steps();
        for step in &status.steps {
            let Some(known) = known.iter().find(|known| known.id == step.id) else {
                self.earlier.push(step.clone());
                continue;
            };
            if step.attempts > known.attempts {
                let earlier = StepResult::entry(&mut self.earlier, &step.id);
                earlier.attempts =
                    earlier.attempts.saturating_add(step.attempts.saturating_sub(known.attempts));
            }
            if step.earlier_tries > known.earlier_tries {
                StepResult::entry(&mut self.earlier, &step.id).earlier_tries = step.earlier_tries;
            }
            if step.is_earned() && !known.is_earned() {
                StepResult::entry(&mut self.earlier, &step.id)
                    .earn(step.earned_at.clone().or(step.passed_at.clone()));
            }
        }
        self.revision = self.revision.max(status.result_revision.unwrap_or(0));
        self.has_earlier_passes |= status.has_earlier_passes;
        if status.out_of.is_some() {
            (self.out_of, self.weights) = (status.out_of.clone(), status.weights.clone());
        }
        if let Some(time) = status.ended_at.clone().filter(|_| status.phase == Some(Phase::Ended)) {
            let reason = status.conditions.first().map(|ready| ready.reason.clone()).unwrap_or_default();
            let (out_of, weights, score) =
                (status.out_of.clone(), status.weights.clone(), status.score.clone());
            self.end.get_or_insert(Ending { time, reason, out_of, weights, score });
        }
    }
}

impl Grades {
    /// Whether the session's status has these grades, or later ones.
    pub fn are_in(&self, session: &LabSession) -> bool {
        session.status.as_ref().is_some_and(|status| status.result_revision >= Some(self.revision))
    }

    /// Makes them the status's grades, unless it has these or later ones. Its score is still to be worked out.
    pub fn write_to(&self, status: &mut LabSessionStatus) {
        status.passback.clone_from(&self.passback);
        if status.result_revision >= Some(self.revision) {
            return;
        }
        status.result_revision = Some(self.revision);
        status.steps.clone_from(&self.steps);
        status.broken_check.clone_from(&self.broken_check);
        status.overrides = self.overrides;
        status.has_earlier_passes |= self.has_earlier_passes;
        if status.out_of.is_none() {
            (status.out_of, status.weights) = (self.out_of.clone(), self.weights.clone());
        }
        if let Some(end) = &self.end {
            (status.ended_at, status.score) = (Some(end.time.clone()), end.score.clone());
            (status.out_of, status.weights) = (end.out_of.clone(), end.weights.clone());
        }
    }
}

#[cfg(test)]
mod tests;
