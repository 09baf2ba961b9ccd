//! A class's progress as a grid of learners by steps, for the command and the instructor's page alike.
//!
//! As JSON it is a part of what the gateway gives for a class, with the same names and values.

mod course;
mod csv;
mod delivery;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

pub use self::course::{Course, CourseRow, Marks};
pub use self::delivery::Delivery;
use crate::{
    Lab, LabClass, LabSession, LabSessionStatus, Member, Phase, Reason, Score, StepKind, StepResult, Summary,
    Weight, members, names,
};

/// Failed checks of one step after which a learner counts as stuck.
const STUCK_ATTEMPTS: i32 = 3;
/// Minutes on a ready machine without a new pass after which a learner counts as stuck.
const STUCK_MINUTES: i64 = 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gradebook {
    pub lab: String,
    /// The Lab's steps in order, then those that it has lost and somebody has a result for.
    pub steps: Vec<Column>,
    /// Members, then former members, each sorted by user.
    pub learners: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Column {
    pub id: String,
    pub title: String,
    /// The Lab no longer has this step, so it counts only for those whose session ended while it had.
    pub removed: bool,
    pub kind: StepKind,
    /// What a pass is worth now.
    pub points: u32,
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub user: String,
    pub name: Option<String>,
    pub group: Option<String>,
    /// Unknown once the class has been deleted, which JSON gives as false.
    #[serde(serialize_with = "false_if_unknown")]
    pub on_roster: Option<bool>,
    /// The learner's live session, or else their latest.
    pub session: Option<Summary>,
    /// Passes among the steps of `out_of`.
    pub passed: usize,
    /// How many required steps carry points: the Lab's, as they were when the learner's session ended.
    pub out_of: usize,
    /// The points for their passes, optional steps included.
    pub points: usize,
    /// The points of the required steps.
    pub max_points: usize,
    /// Whether they have passed something, and no required step is left to do.
    pub finished: bool,
    /// The number, from 1, of the first required step that they have yet to do.
    pub current_step: Option<usize>,
    pub stuck: Option<Stuck>,
    /// The id of the step that they are stuck on.
    pub stuck_on: Option<String>,
    /// Why their latest check gave no verdict.
    pub broken_check: Option<String>,
    /// Whether the disk of an ended session of theirs is kept.
    pub has_files: bool,
    /// One for each column, merged over all of the learner's sessions.
    pub steps: Vec<Cell>,
    /// Whether their learning platform has this score. Left out until there is one to send.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passback: Option<Delivery>,
}

fn false_if_unknown<S: Serializer>(known: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(*known == Some(true))
}

/// One learner's results for one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    pub id: String,
    pub passed: bool,
    pub attempts: i32,
    pub passed_at: Option<Timestamp>,
    /// What the last check expected and found, until the step passes.
    pub message: Option<String>,
    /// Whether `passed` is an instructor's decision.
    pub overridden: bool,
}

/// Why a learner may need an instructor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Stuck {
    /// The session's reason and message say what is wrong with it.
    Machine,
    Checks {
        failed: i32,
    },
    Time {
        minutes: i64,
    },
    /// Their latest check gave no verdict.
    Grader,
}

impl From<Stuck> for &str {
    fn from(stuck: Stuck) -> Self {
        match stuck {
            Stuck::Machine => "Machine",
            Stuck::Checks { .. } => "Checks",
            Stuck::Time { .. } => "Time",
            Stuck::Grader => "Grader",
        }
    }
}

impl fmt::Display for Stuck {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine => write!(formatter, "no working machine"),
            Self::Checks { failed } => write!(formatter, "{failed} failed checks"),
            Self::Time { minutes } => write!(formatter, "no pass for {minutes} minutes"),
            Self::Grader => write!(formatter, "the grader is broken"),
        }
    }
}

/// The label selector for the sessions of a class, which outlive it.
pub fn selector(class_name: &str) -> String {
    format!("{}={}", names::CLASS_LABEL, names::label_value(class_name))
}

/// The name of the Lab that a class takes, or took if only its sessions are left.
pub fn lab_name<'a>(class: Option<&'a LabClass>, sessions: &'a [LabSession]) -> Option<&'a str> {
    let latest = || sessions.iter().max_by_key(|session| created(session))?.spec.lab.as_ref();
    class.map(|class| &class.spec.lab).or_else(latest).map(|name| name.as_str())
}

impl Gradebook {
    /// `sessions` are those that [`selector`] finds. Any of another lab, left by an earlier class, are passed over.
    pub fn new(
        lab_name: &str,
        class: Option<&LabClass>,
        lab: Option<&Lab>,
        sessions: &[LabSession],
        now: Timestamp,
    ) -> Self {
        let is_this_lab =
            |session: &&LabSession| session.spec.lab.as_ref().is_some_and(|lab| lab.as_str() == lab_name);
        let mut sessions: Vec<&LabSession> = sessions.iter().filter(is_this_lab).collect();
        sessions.sort_by_key(|session| (!session.is_ended(), created(session), &session.metadata.name));
        let steps = columns(lab, &sessions);

        let members = class.iter().flat_map(|class| &class.spec.members);
        let mut learners: BTreeMap<&str, (Option<&Member>, Vec<&LabSession>)> =
            members.map(|member| (&*member.user, (Some(member), Vec::new()))).collect();
        for session in sessions {
            learners.entry(session.spec.user.as_deref().unwrap_or_default()).or_default().1.push(session);
        }
        let sheet = Sheet { class, lab, columns: &steps, now };
        let mut rows: Vec<Row> =
            learners.into_iter().map(|(user, (member, own))| Row::new(user, member, &own, &sheet)).collect();
        rows.sort_by_key(|row| row.on_roster == Some(false));
        Self { lab: lab_name.to_owned(), steps, learners: rows }
    }

    /// How many steps the Lab has.
    pub fn total(&self) -> usize {
        self.steps.iter().filter(|step| !step.removed).count()
    }
}

impl Row {
    pub fn phase(&self) -> Option<Phase> {
        self.session.as_ref().map(|session| session.phase)
    }

    /// `sessions` are all of the learner's.
    fn new(user: &str, member: Option<&Member>, sessions: &[&LabSession], sheet: &Sheet<'_>) -> Self {
        let Sheet { class, lab, columns, .. } = *sheet;
        let graded = members::in_order(sessions.iter().copied());
        let steps: Vec<Cell> =
            columns.iter().map(|column| members::merged(&column.id, &graded).into()).collect();
        let session = graded.last().copied();
        let status = session.and_then(|session| session.status.as_ref());
        let blank = LabSessionStatus::default();
        let scored =
            session.and_then(|session| status.unwrap_or(&blank).weighed_steps(lab, session.is_ended()));
        let is_recorded = scored.is_some();
        let counted = scored.unwrap_or_else(|| {
            let present = columns.iter().filter(|column| !column.removed);
            present
                .map(|column| (&*column.id, Weight { points: column.points, optional: column.optional }))
                .collect()
        });
        let has_passed = |id: &str| steps.iter().any(|cell| cell.id == id && cell.passed);
        // What a learner is working on shows in their live session, which may not have their earlier passes.
        let live = status.filter(|_| session.is_some_and(|session| !session.is_ended()));
        let is_required = |id: &str| counted.iter().any(|(own, weight)| *own == id && !weight.optional);
        let open = steps.iter().filter(|cell| is_required(&cell.id) && !is_settled(cell, live, lab));
        let open: Vec<&str> = open.map(|cell| &*cell.id).collect();
        let (stuck, stuck_on) = session.and_then(|session| stuck(session, &open, sheet)).unzip();

        let mut score = Score::of(counted.iter().map(|(id, weight)| (*weight, has_passed(id))));
        let graded_steps = counted.iter().filter(|(_, weight)| weight.points > 0 && !weight.optional);
        let mut count = Score::of(graded_steps.map(|(id, _)| (Weight::default(), has_passed(id))));
        // Of a session that the first release ended, and whose Lab has changed since, only the score is known.
        if let Some(own) = session.filter(|_| !is_recorded).and_then(|session| session.score(lab)) {
            let points = match live {
                None if graded.len() == 1 => own.points,
                None => own.points.max(count.points),
                Some(_) => count.points,
            };
            score = Score { points, max_points: own.max_points.max(points) };
            count = score;
        }
        let mut row = Self {
            user: user.to_owned(),
            name: member.and_then(|member| member.name.clone()),
            group: member.and_then(|member| member.group.clone()),
            on_roster: class.map(|_| member.is_some()),
            session: session.map(LabSession::summary),
            passed: count.points,
            out_of: count.max_points,
            points: score.points,
            max_points: score.max_points,
            finished: open.is_empty() && (count.points > 0 || counted.iter().any(|(id, _)| has_passed(id))),
            current_step: columns
                .iter()
                .position(|column| open.first() == Some(&&*column.id))
                .map(|index| index + 1),
            stuck,
            stuck_on: stuck_on.flatten(),
            broken_check: live
                .and_then(|live| live.broken_check.as_ref())
                .map(|broken| broken.message.clone()),
            has_files: members::has_files(sessions.iter().copied()),
            steps,
            passback: None,
        };
        row.passback = Delivery::of(&row, sessions, class);
        row
    }
}

/// Whether nothing is left to do for the cell's step, in the learner's `live` session if they have one.
fn is_settled(cell: &Cell, live: Option<&LabSessionStatus>, lab: Option<&Lab>) -> bool {
    let step = lab.and_then(|lab| lab.spec.step(&cell.id)).map(|(_, step)| step);
    match (live, step) {
        (Some(live), Some(step)) => live.is_step_settled(step),
        (Some(live), None) => live.is_settled(&cell.id),
        (None, _) => {
            let tries = step.and_then(|step| step.quiz.as_ref()?.tries);
            cell.passed
                || cell.overridden
                || tries.is_some_and(|tries| i64::from(cell.attempts) >= tries.into())
        }
    }
}

impl From<StepResult> for Cell {
    fn from(StepResult { id, passed, attempts, passed_at, message, overridden, .. }: StepResult) -> Self {
        Self { id, passed, attempts, passed_at: passed_at.map(|time| time.0), message, overridden }
    }
}

/// What all rows have in common.
struct Sheet<'a> {
    class: Option<&'a LabClass>,
    lab: Option<&'a Lab>,
    columns: &'a [Column],
    now: Timestamp,
}

/// Why the learner is stuck, and on which step. `open` are the required ones that they have yet to do.
fn stuck(session: &LabSession, open: &[&str], sheet: &Sheet<'_>) -> Option<(Stuck, Option<String>)> {
    let (status, ready) =
        session.status.as_ref().zip(session.ready_condition()).filter(|_| !session.is_ended())?;
    if session.phase() != Phase::Ready {
        return Reason::parse(&ready.reason)?.is_problem().then_some((Stuck::Machine, None));
    }
    let is_open_bonus = |id: &str| {
        sheet.columns.iter().any(|column| column.id == id && column.optional) && !status.is_settled(id)
    };
    let broken = status.broken_check.as_ref();
    if let Some(broken) = broken.filter(|broken| open.contains(&&*broken.step) || is_open_bonus(&broken.step))
    {
        return Some((Stuck::Grader, Some(broken.step.clone())));
    }
    // Any open step counts, so that one which is added before it does not hide the trouble.
    if let Some(step) =
        open.iter().filter_map(|id| status.step(id)).find(|step| step.attempts >= STUCK_ATTEMPTS)
    {
        return Some((Stuck::Checks { failed: step.attempts }, Some(step.id.clone())));
    }
    let passes = status.steps.iter().filter_map(|step| Some(step.passed_at.as_ref()?.0));
    let class_start = sheet.class.and_then(|class| class.spec.start());
    let since = passes.chain(class_start).fold(ready.last_transition_time.0, Timestamp::max);
    let (minutes, step) = (sheet.now.duration_since(since).as_mins(), open.first()?);
    (minutes >= STUCK_MINUTES).then(|| (Stuck::Time { minutes }, Some(step.to_string())))
}

fn columns(lab: Option<&Lab>, sessions: &[&LabSession]) -> Vec<Column> {
    let steps = lab.iter().flat_map(|lab| &lab.spec.steps);
    let mut columns: Vec<_> = steps
        .map(|step| Column {
            id: step.id.to_string(),
            title: step.title.clone(),
            removed: false,
            kind: step.kind(),
            points: step.worth(),
            optional: step.optional,
        })
        .collect();
    let statuses = || sessions.iter().flat_map(|session| &session.status);
    let checked = statuses().flat_map(|status| &status.steps).map(|step| &step.id);
    // While the Lab is there, a removed step that nobody has tried gets no column.
    let scored = statuses().filter(|_| lab.is_none()).flat_map(|status| status.out_of.iter().flatten());
    for id in scored.chain(checked) {
        if !columns.iter().any(|column| column.id == *id) {
            let scoring = statuses().rfind(|status| status.out_of.iter().flatten().any(|own| own == id));
            let Weight { points, optional } = scoring.map(|status| status.weight(id)).unwrap_or_default();
            let kind = if points == 0 { StepKind::Page } else { StepKind::Check };
            columns.push(Column {
                id: id.clone(),
                title: id.clone(),
                removed: lab.is_some(),
                kind,
                points,
                optional,
            });
        }
    }
    columns
}

fn created(session: &LabSession) -> Option<Timestamp> {
    session.metadata.creation_timestamp.as_ref().map(|time| time.0)
}

#[cfg(test)]
mod tests;
