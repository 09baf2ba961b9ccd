//! How each step stands, and the score that the steps add up to.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Lab, LabSession, LabSessionStatus, LabSpec, Step, limits, stored_time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepResult {
    /// The step's id.
    pub id: String,
    /// Whether the step has ever passed. Only an override revokes a pass.
    pub passed: bool,
    /// How many checks gave a verdict.
    pub attempts: i32,
    /// When the step first passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_at: Option<Time>,
    /// What the last check expected and found, until the step passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether `passed` is an instructor's decision, which no check changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overridden: bool,
    /// While it is overridden: when a check first passed it, which counts again if the override is undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earned_at: Option<Time>,
    /// For a quiz with a limit: the tries that were used in the sessions that this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_tries: Option<i32>,
}

/// A check whose grader broke or timed out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BrokenCheck {
    /// The step's id.
    pub step: String,
    /// What went wrong.
    pub message: String,
}

/// What a check that ran to its end decided. A check that could not be run is not a grade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade<'a> {
    Passed,
    NotYet(&'a str),
}

/// How a step counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Weight {
    /// What a pass is worth.
    pub points: u32,
    /// Whether the points are a bonus.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StepWeight {
    /// The step's id.
    pub id: String,
    #[serde(flatten)]
    pub weight: Weight,
}

impl Default for Weight {
    fn default() -> Self {
        Self { points: 1, optional: false }
    }
}

impl Step {
    pub fn weight(&self) -> Weight {
        Weight { points: self.worth(), optional: self.optional }
    }

    pub(crate) fn tries_left(&self, result: Option<&StepResult>) -> Option<u32> {
        let used =
            result.map_or(0, |result| result.attempts.saturating_add(result.earlier_tries.unwrap_or(0)));
        Some(self.quiz.as_ref()?.tries?.saturating_sub(used.try_into().unwrap_or(0)))
    }
}

/// An optional step's points are in `points` alone, which can therefore be the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub points: usize,
    pub max_points: usize,
}

impl Score {
    /// The sum over steps, each with whether it has passed.
    pub(crate) fn of(steps: impl IntoIterator<Item = (Weight, bool)>) -> Self {
        steps.into_iter().fold(Self::default(), |sum, (weight, passed)| Self {
            points: sum.points + if passed { weight.points as usize } else { 0 },
            max_points: sum.max_points + if weight.optional { 0 } else { weight.points as usize },
        })
    }

    /// Reads a score as a status has it.
    pub fn parse(text: &str) -> Option<Self> {
        let (points, max_points) = text.split_once('/')?;
        Some(Self { points: points.parse().ok()?, max_points: max_points.parse().ok()? })
    }
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.points, self.max_points)
    }
}

impl StepResult {
    /// The result of this step among `steps`, which is added if there is none.
    pub(crate) fn entry<'a>(steps: &'a mut Vec<Self>, id: &str) -> &'a mut Self {
        let index = steps.iter().position(|step| step.id == id).unwrap_or_else(|| {
            steps.push(Self { id: id.to_owned(), ..Self::default() });
            steps.len() - 1
        });
        &mut steps[index]
    }

    /// Whether a check has passed it, whatever an instructor has said since.
    pub(crate) fn is_earned(&self) -> bool {
        if self.overridden { self.earned_at.is_some() } else { self.passed }
    }

    pub(crate) fn count(&mut self, grade: Grade<'_>, time: &Time) {
        self.attempts = self.attempts.saturating_add(1);
        match grade {
            Grade::Passed => self.earn(Some(time.clone())),
            Grade::NotYet(_) if self.passed || self.is_earned() => {}
            Grade::NotYet(message) => self.message = Some(message.chars().take(limits::MESSAGE).collect()),
        }
    }

    pub(crate) fn earn(&mut self, time: Option<Time>) {
        let first = if self.overridden { &mut self.earned_at } else { &mut self.passed_at };
        *first = first.take().into_iter().chain(time).min();
        self.passed |= !self.overridden;
        self.message = None;
    }

    /// Decides the step in place of its checks, or with `None` leaves it to them again.
    pub(crate) fn set_override(&mut self, passed: Option<bool>, time: &Time) {
        let earned_at = match self.overridden {
            true => self.earned_at.take(),
            false => self.passed.then(|| self.passed_at.take().unwrap_or(time.clone())),
        };
        (self.overridden, self.passed) = (passed.is_some(), passed.unwrap_or(earned_at.is_some()));
        self.passed_at = self.passed.then(|| earned_at.clone().unwrap_or(time.clone()));
        self.earned_at = earned_at.filter(|_| self.overridden);
    }
}

impl LabSessionStatus {
    pub fn step(&self, id: &str) -> Option<&StepResult> {
        self.steps.iter().find(|step| step.id == id)
    }

    pub fn has_passed(&self, id: &str) -> bool {
        self.step(id).is_some_and(|step| step.passed)
    }

    /// Whether the learner has nothing left to do for this step: no check can pass one that an instructor has failed.
    pub fn is_settled(&self, id: &str) -> bool {
        self.step(id).is_some_and(|step| step.passed || step.overridden)
    }

    /// How often a quiz can still be answered, if it has a limit.
    pub fn tries_left(&self, step: &Step) -> Option<u32> {
        step.tries_left(self.step(step.id.as_str()))
    }

    /// Like [`Self::is_settled`], but also of a quiz that is out of tries.
    pub fn is_step_settled(&self, step: &Step) -> bool {
        self.is_settled(step.id.as_str()) || self.tries_left(step) == Some(0)
    }

    /// The index of the first of the lab's required steps that is not settled. Later ones are locked.
    pub fn current_step(&self, lab: &LabSpec) -> Option<usize> {
        lab.steps.iter().position(|step| !step.optional && !self.is_step_settled(step))
    }

    /// Whether the step at this index has to wait for an earlier one.
    pub fn is_locked(&self, lab: &LabSpec, index: usize) -> bool {
        self.current_step(lab).is_some_and(|current| index > current)
    }

    /// Whether every required step that the score is out of has passed. A bonus makes up for none of them.
    pub fn is_complete(&self) -> bool {
        let Some(ids) = &self.out_of else {
            return self
                .score
                .as_deref()
                .and_then(Score::parse)
                .is_some_and(|score| score.points == score.max_points);
        };
        ids.iter().any(|id| self.has_passed(id))
            && ids.iter().all(|id| self.weight(id).optional || self.has_passed(id))
    }

    pub(crate) fn weight(&self, id: &str) -> Weight {
        self.weights.iter().find(|step| step.id == id).map(|step| step.weight).unwrap_or_default()
    }

    /// `None` if none of the steps carries points.
    fn sum(&self, steps: &[(&str, Weight)]) -> Option<Score> {
        let score = Score::of(steps.iter().map(|(id, weight)| (*weight, self.has_passed(id))));
        steps.iter().any(|(_, weight)| weight.points > 0).then_some(score)
    }

    /// The score against the lab as it is now. Results of removed steps are kept, but not counted.
    pub fn score_for(&self, lab: &LabSpec) -> Option<String> {
        self.sum(&weighed(lab)).map(|score| score.to_string())
    }

    /// Counts one attempt at a step, and updates the score.
    pub fn record(&mut self, lab: &LabSpec, id: &str, grade: Grade<'_>, now: Timestamp) {
        StepResult::entry(&mut self.steps, id).count(grade, &stored_time(now));
        self.score = self.score_for(lab);
    }

    /// The ids of the steps that count: the Lab's, or those that were recorded once it or the session is gone.
    pub fn scored_steps<'a>(&'a self, lab: Option<&'a Lab>, is_ended: bool) -> Option<Vec<&'a str>> {
        Some(self.weighed_steps(lab, is_ended)?.into_iter().map(|(id, _)| id).collect())
    }

    pub(crate) fn weighed_steps<'a>(
        &'a self,
        lab: Option<&'a Lab>,
        is_ended: bool,
    ) -> Option<Vec<(&'a str, Weight)>> {
        // The first release recorded no steps, and the score that it ended with says whether the Lab has changed.
        let is_unchanged = |lab: &Lab| {
            self.out_of.is_none() && (self.score.is_none() || self.score == self.score_for(&lab.spec))
        };
        match lab.filter(|lab| !is_ended || is_unchanged(lab)) {
            Some(lab) => Some(weighed(&lab.spec)),
            None => Some(self.out_of.as_ref()?.iter().map(|id| (&**id, self.weight(id))).collect()),
        }
    }

    /// `None` if no step carries points.
    pub fn points(&self, lab: Option<&Lab>, is_ended: bool) -> Option<Score> {
        if let Some(steps) = self.weighed_steps(lab, is_ended) {
            return self.sum(&steps);
        }
        let stored = Score::parse(self.score.as_ref()?).filter(|stored| stored.max_points > 0)?;
        let passes = self.steps.iter().filter(|step| step.passed).count().min(stored.max_points);
        Some(Score { points: self.overrides.map_or(stored.points, |_| passes), ..stored })
    }

    /// Brings `out_of`, `weights` and `score` up to date.
    pub fn rescore(&mut self, lab: Option<&Lab>, is_ended: bool) {
        let steps = self.weighed_steps(lab, is_ended);
        let unusual = steps.iter().flatten().filter(|(_, weight)| *weight != Weight::default());
        let weights =
            unusual.map(|(id, weight)| StepWeight { id: id.to_string(), weight: *weight }).collect();
        self.out_of = steps.map(|steps| steps.into_iter().map(|(id, _)| id.to_owned()).collect());
        self.weights = weights;
        self.score = self.points(lab, is_ended).map(|score| score.to_string());
    }
}

fn weighed(lab: &LabSpec) -> Vec<(&str, Weight)> {
    lab.steps.iter().map(|step| (step.id.as_str(), step.weight())).collect()
}

impl LabSession {
    /// `None` if no step carries points.
    pub fn score(&self, lab: Option<&Lab>) -> Option<Score> {
        self.status.as_ref().unwrap_or(&LabSessionStatus::default()).points(lab, self.is_ended())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{LabResult, LabResultSpec, Phase};

    fn lab(ids: &[&str]) -> LabSpec {
        let steps: Vec<_> = ids
            .iter()
            .map(|id| serde_json::json!({"id": id, "title": id, "task": "", "check": "true"}))
            .collect();
        serde_json::from_value(serde_json::json!({"steps": steps})).unwrap()
    }

    #[test]
    fn a_pass_is_never_revoked_and_keeps_its_time() {
        let (lab, mut status) = (lab(&["one", "two"]), LabSessionStatus::default());
        let at = |second| Timestamp::from_second(second).unwrap();
        status.record(&lab, "one", Grade::NotYet("no file"), at(1));
        assert_eq!(status.steps[0].message.as_deref(), Some("no file"));
        status.record(&lab, "one", Grade::Passed, at(2));
        status.record(&lab, "one", Grade::NotYet("gone again"), at(3));
        status.record(&lab, "one", Grade::Passed, at(4));
        let expected = StepResult {
            id: "one".into(),
            passed: true,
            attempts: 4,
            passed_at: Some(Time(at(2))),
            ..StepResult::default()
        };
        assert_eq!(status.steps, [expected]);
        assert_eq!((status.score.as_deref(), status.current_step(&lab)), (Some("1/2"), Some(1)));
    }

    fn mixed() -> LabSpec {
        serde_yaml::from_str(
            "steps: [{id: read, title: t, task: t},
                     {id: fix, title: t, task: t, check: x, points: 3},
                     {id: bonus, title: t, task: t, verify: x, points: 2, optional: true},
                     {id: ask, title: t, task: t, quiz: {choices: [a, b], answer: [2], tries: 2}},
                     {id: last, title: t, task: t, check: x}]",
        )
        .unwrap()
    }

    #[test]
    fn a_page_locks_what_follows_and_a_bonus_or_a_spent_quiz_does_not() {
        let (lab, mut status) = (mixed(), LabSessionStatus::default());
        let mut record = |id, grade| {
            status.record(&lab, id, grade, Timestamp::UNIX_EPOCH);
            let unlocked = (0..5).filter(|&index| !status.is_locked(&lab, index)).count();
            (status.score.clone().unwrap(), unlocked, status.tries_left(&lab.steps[3]).unwrap())
        };
        assert!(LabSessionStatus::default().is_locked(&lab, 1));
        assert_eq!(record("read", Grade::Passed), ("0/5".into(), 2, 2));
        assert_eq!(record("fix", Grade::Passed), ("3/5".into(), 4, 2));
        assert_eq!(record("ask", Grade::NotYet("")), ("3/5".into(), 4, 1));
        assert_eq!(record("ask", Grade::NotYet("")), ("3/5".into(), 5, 0));
        assert_eq!(record("bonus", Grade::Passed), ("5/5".into(), 5, 0));
    }

    #[test]
    fn a_bonus_adds_points_and_makes_up_for_no_required_step() {
        let (lab, mut status) = (Lab::new("mixed", mixed()), LabSessionStatus::default());
        for (id, score, is_complete) in [
            ("fix", "3/5", false),
            ("bonus", "5/5", false),
            ("ask", "6/5", false),
            ("last", "7/5", false),
            ("read", "7/5", true),
        ] {
            status.record(&lab.spec, id, Grade::Passed, Timestamp::UNIX_EPOCH);
            status.rescore(Some(&lab), false);
            assert_eq!((status.score.as_deref(), status.is_complete()), (Some(score), is_complete), "{id}");
        }
    }

    #[test]
    fn an_ended_score_keeps_its_weights_through_an_edit_a_restore_and_an_override() {
        let (mut lab, mut status) = (Lab::new("mixed", mixed()), LabSessionStatus::default());
        status.record(&lab.spec, "fix", Grade::Passed, Timestamp::UNIX_EPOCH);
        status.rescore(Some(&lab), false);
        (status.phase, status.ended_at) = (Some(Phase::Ended), Some(Time(Timestamp::UNIX_EPOCH)));
        lab.spec.steps.iter_mut().for_each(|step| (step.points, step.optional) = (Some(10), false));
        assert_eq!(status.points(Some(&lab), true).unwrap().to_string(), "3/5");

        let session = LabSession { status: Some(status), ..LabSession::new("ada", Default::default()) };
        let mut result = LabResult::of(&session, None).spec;
        let restored = |result: &LabResultSpec| {
            let mut status = LabSessionStatus::default();
            result.grades().write_to(&mut status);
            status.rescore(Some(&lab), true);
            status.score.unwrap()
        };
        assert_eq!(restored(&result), "3/5");
        let pass = "{time: '1970-01-01T00:00:00Z', step: bonus, verdict: Pass, by: a, reason: b}";
        result.add_override(&serde_yaml::from_str(pass).unwrap()).unwrap();
        assert_eq!(restored(&result), "5/5");
    }

    #[test]
    fn a_lab_of_pages_has_no_score() {
        let pages = LabSpec { steps: mixed().steps[..1].to_vec(), ..LabSpec::default() };
        assert_eq!(LabSessionStatus::default().score_for(&pages), None);
    }

    #[test]
    fn a_removed_step_keeps_its_result_but_leaves_the_score() {
        let mut status = LabSessionStatus::default();
        status.record(&lab(&["old", "kept"]), "old", Grade::Passed, Timestamp::UNIX_EPOCH);
        status.record(&lab(&["kept"]), "kept", Grade::Passed, Timestamp::UNIX_EPOCH);
        assert!(status.has_passed("old"));
        assert_eq!(status.score.as_deref(), Some("1/1"));
    }

    #[test]
    fn an_ended_score_outlives_edits_to_the_lab_and_its_deletion() {
        let [two, three] = [&["a", "b"][..], &["a", "new", "b"]].map(|ids| Lab::new("intro", lab(ids)));
        let mut of_the_release = LabSessionStatus::default();
        of_the_release.record(&two.spec, "a", Grade::Passed, Timestamp::UNIX_EPOCH);
        let mut recorded = of_the_release.clone();
        recorded.rescore(Some(&two), false);
        for status in [of_the_release, recorded] {
            let score = |lab, is_ended| {
                let mut status = status.clone();
                status.rescore(lab, is_ended);
                status.score.unwrap()
            };
            assert_eq!([score(Some(&three), true), score(None, true), score(None, false)], ["1/2"; 3]);
            assert_eq!(score(Some(&three), false), "1/3");
        }
    }
}
