//! A class's progress as a grid of learners by steps, for the command and the instructor's page alike.
//!
//! As JSON it is a part of what the gateway gives for a class, with the same names and values.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::{Lab, LabClass, LabSession, Phase, Reason, Summary, names};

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
    /// The Lab no longer has this step, so it counts towards no score.
    pub removed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub user: String,
    /// Unknown once the class has been deleted, which JSON gives as false.
    #[serde(serialize_with = "false_if_unknown")]
    pub on_roster: Option<bool>,
    /// The learner's live session, or else their latest.
    pub session: Option<Summary>,
    /// Passes among the steps that count.
    pub passed: usize,
    /// The number, from 1, of the first step that counts and has not passed.
    pub current_step: Option<usize>,
    pub stuck: Option<Stuck>,
    /// One for each column, merged over all of the learner's sessions.
    pub steps: Vec<Cell>,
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
}

impl From<Stuck> for &str {
    fn from(stuck: Stuck) -> Self {
        match stuck {
            Stuck::Machine => "Machine",
            Stuck::Checks { .. } => "Checks",
            Stuck::Time { .. } => "Time",
        }
    }
}

impl fmt::Display for Stuck {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine => write!(formatter, "no working machine"),
            Self::Checks { failed } => write!(formatter, "{failed} failed checks"),
            Self::Time { minutes } => write!(formatter, "no pass for {minutes} minutes"),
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
        let mut learners: BTreeMap<&str, (bool, Vec<&LabSession>)> =
            members.map(|member| (&*member.user, (true, Vec::new()))).collect();
        for session in sessions {
            learners.entry(session.spec.user.as_deref().unwrap_or_default()).or_default().1.push(session);
        }
        let start = class.and_then(|class| class.spec.starts_at.as_ref()).map(|time| time.0);
        let mut rows: Vec<Row> = learners
            .into_iter()
            .map(|(user, (is_member, own))| {
                Row::new(user, class.map(|_| is_member), &own, &steps, start, now)
            })
            .collect();
        rows.sort_by_key(|row| row.on_roster == Some(false));
        Self { lab: lab_name.to_owned(), steps, learners: rows }
    }

    /// How many steps count towards a score.
    pub fn total(&self) -> usize {
        self.steps.iter().filter(|step| !step.removed).count()
    }

    /// CSV for spreadsheets: marked as UTF-8, with 1 for a pass, and no score such as 3/8, which they take for a date.
    pub fn to_csv(&self) -> Result<Vec<u8>, csv::Error> {
        let mut writer = csv::WriterBuilder::new()
            .terminator(csv::Terminator::CRLF)
            // So that a spreadsheet which splits at semicolons cannot start a cell inside a name.
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer("\u{feff}".as_bytes().to_vec());
        let fixed =
            ["user", "on roster", "passed", "out of", "attempts", "last pass (UTC)"].map(String::from);
        let heading =
            |step: &Column| format!("{} {}", if step.removed { "removed step" } else { "step" }, step.id);
        writer.write_record(fixed.into_iter().chain(self.steps.iter().map(heading)))?;
        for row in &self.learners {
            let fixed = [
                inert(&row.user),
                row.on_roster.map_or("", |is_member| if is_member { "yes" } else { "no" }).to_owned(),
                row.passed.to_string(),
                self.total().to_string(),
                row.steps.iter().map(|step| i64::from(step.attempts)).sum::<i64>().to_string(),
                last_pass(&row.steps).map(|time| time.strftime("%F %T").to_string()).unwrap_or_default(),
            ];
            let passes = row.steps.iter().map(|step| u8::from(step.passed).to_string());
            writer.write_record(fixed.into_iter().chain(passes))?;
        }
        writer.into_inner().map_err(|error| error.into_error().into())
    }
}

impl Row {
    pub fn phase(&self) -> Option<Phase> {
        self.session.as_ref().map(|session| session.phase)
    }

    /// `sessions` end with the one that the row shows.
    fn new(
        user: &str,
        on_roster: Option<bool>,
        sessions: &[&LabSession],
        columns: &[Column],
        class_start: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let steps: Vec<_> = columns.iter().map(|column| merged(&column.id, sessions)).collect();
        let counted =
            || steps.iter().zip(columns).filter(|(_, column)| !column.removed).map(|(step, _)| step);
        let current_step = counted().position(|step| !step.passed);
        let session = sessions.last().copied();
        let since = last_pass(&steps).max(class_start);
        Self {
            user: user.to_owned(),
            on_roster,
            session: session.map(LabSession::summary),
            passed: counted().filter(|step| step.passed).count(),
            current_step: current_step.map(|index| index + 1),
            stuck: session.and_then(|session| stuck(session, current_step.map(|at| &steps[at]), since, now)),
            steps,
        }
    }
}

fn stuck(
    session: &LabSession,
    step: Option<&Cell>,
    since: Option<Timestamp>,
    now: Timestamp,
) -> Option<Stuck> {
    let ready = session.ready_condition().filter(|_| !session.is_ended())?;
    if session.phase() != Phase::Ready {
        return Reason::parse(&ready.reason)?.is_problem().then_some(Stuck::Machine);
    }
    let failed = step?.attempts;
    if failed >= STUCK_ATTEMPTS {
        return Some(Stuck::Checks { failed });
    }
    let ready_since = ready.last_transition_time.0;
    let minutes = now.duration_since(since.map_or(ready_since, |since| since.max(ready_since))).as_mins();
    (minutes >= STUCK_MINUTES).then_some(Stuck::Time { minutes })
}

fn columns(lab: Option<&Lab>, sessions: &[&LabSession]) -> Vec<Column> {
    let steps = lab.iter().flat_map(|lab| &lab.spec.steps);
    let mut columns: Vec<_> = steps
        .map(|step| Column { id: step.id.to_string(), title: step.title.clone(), removed: false })
        .collect();
    for result in sessions.iter().flat_map(|session| &session.status).flat_map(|status| &status.steps) {
        if !columns.iter().any(|column| column.id == result.id) {
            // Without the Lab there is no telling which were removed, so all count.
            columns.push(Column { id: result.id.clone(), title: result.id.clone(), removed: lab.is_some() });
        }
    }
    columns
}

fn merged(id: &str, sessions: &[&LabSession]) -> Cell {
    let results = || sessions.iter().filter_map(|session| session.status.as_ref()?.step(id));
    let passed = results().any(|result| result.passed);
    Cell {
        id: id.to_owned(),
        passed,
        attempts: results().fold(0, |sum, result| result.attempts.saturating_add(sum)),
        passed_at: results().filter_map(|result| Some(result.passed_at.as_ref()?.0)).min(),
        message: results().next_back().filter(|_| !passed).and_then(|result| result.message.clone()),
    }
}

fn created(session: &LabSession) -> Option<Timestamp> {
    session.metadata.creation_timestamp.as_ref().map(|time| time.0)
}

fn last_pass(steps: &[Cell]) -> Option<Timestamp> {
    steps.iter().filter_map(|step| step.passed_at).max()
}

/// Text that neither a spreadsheet nor a terminal will obey. Japanese Excel also starts formulas at full-width signs.
fn inert(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, from_value, json};

    use super::*;

    const EPOCH: &str = "1970-01-01T00:00:00Z";

    fn session(user: &str, phase: &str, reason: &str, steps: Value) -> LabSession {
        let ready = json!({"type": "Ready", "status": "", "reason": reason, "message": "", "lastTransitionTime": EPOCH});
        let status = json!({"phase": phase, "conditions": [ready], "steps": steps});
        from_value(
            json!({"metadata": {"name": phase}, "spec": {"lab": "intro", "user": user}, "status": status}),
        )
        .unwrap()
    }

    fn pass(id: &str) -> Value {
        json!({"id": id, "passed": true, "attempts": 1, "passedAt": "1970-01-01T00:10:00Z"})
    }

    fn book(members: &[&str], sessions: &[LabSession], minute: i64) -> Gradebook {
        let members: Vec<_> = members.iter().map(|user| json!({"user": user})).collect();
        let class = LabClass::new("monday", from_value(json!({"lab": "intro", "members": members})).unwrap());
        let steps = ["one", "two"].map(|id| json!({"id": id, "title": id, "task": "", "check": "true"}));
        let lab = Lab::new("intro", from_value(json!({"steps": steps})).unwrap());
        Gradebook::new(
            "intro",
            Some(&class),
            Some(&lab),
            sessions,
            Timestamp::from_second(minute * 60).unwrap(),
        )
    }

    #[test]
    fn passes_merge_and_outlive_the_roster_and_the_step() {
        let mut other_lab = session("carol", "Ended", "Ended", json!([pass("one")]));
        other_lab.spec.lab = "other".parse().ok();
        let sessions = [
            session("bob", "Ready", "Ready", json!([pass("two")])),
            session("bob", "Ended", "Ended", json!([pass("one")])),
            session("alice", "Ended", "Ended", json!([pass("old")])),
            other_lab,
        ];
        let book = book(&["carol", "bob"], &sessions, 0);
        assert_eq!(book.learners[0].phase(), Some(Phase::Ready));
        let csv = String::from_utf8(book.to_csv().unwrap()).unwrap().replace('"', "");
        let expected = [
            "\u{feff}user,on roster,passed,out of,attempts,last pass (UTC),step one,step two,removed step old",
            "bob,yes,2,2,2,1970-01-01 00:10:00,1,1,0",
            "carol,yes,0,2,0,,0,0,0",
            "alice,no,0,2,1,1970-01-01 00:10:00,0,0,1",
        ];
        assert_eq!(csv.split_terminator("\r\n").collect::<Vec<_>>(), expected);
    }

    #[test]
    fn json_numbers_steps_from_one_and_names_why_a_learner_is_stuck() {
        let steps = json!([pass("one"), {"id": "two", "passed": false, "attempts": 3}]);
        let learner = &json!(book(&["a"], &[session("a", "Ready", "Ready", steps)], 0))["learners"][0];
        assert_eq!(json!([learner["currentStep"], learner["stuck"]]), json!([2, "Checks"]));
    }

    #[test]
    fn sessions_alone_are_enough() {
        let sessions = [session("alice", "Ended", "Ended", json!([pass("one")]))];
        let book =
            Gradebook::new(lab_name(None, &sessions).unwrap(), None, None, &sessions, Timestamp::UNIX_EPOCH);
        assert_eq!((book.learners[0].on_roster, book.learners[0].passed, book.total()), (None, 1, 1));
    }

    #[test]
    fn a_learner_is_stuck_on_a_machine_on_checks_or_for_time() {
        let stuck = |phase, reason, steps, minute| {
            book(&["a"], &[session("a", phase, reason, steps)], minute).learners[0].stuck
        };
        let failing = json!([pass("one"), {"id": "two", "passed": false, "attempts": 3}]);
        assert_eq!(stuck("Starting", "Unschedulable", json!([]), 0), Some(Stuck::Machine));
        assert_eq!(stuck("Starting", "Booting", json!([]), 60), None);
        assert_eq!(stuck("Ready", "Ready", failing.clone(), 11), Some(Stuck::Checks { failed: 3 }));
        assert_eq!(stuck("Ended", "Ended", failing, 11), None);
        assert_eq!(stuck("Ready", "Ready", json!([pass("one")]), 29), None);
        assert_eq!(stuck("Ready", "Ready", json!([pass("one")]), 30), Some(Stuck::Time { minutes: 20 }));
        assert_eq!(stuck("Ready", "Ready", json!([pass("one"), pass("two")]), 600), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_name_becomes_a_formula_at_either_separator(user in "[-=+@＝ \t\r\n\",;a山]{1,8}") {
            let csv = book(&[&user], &[], 0).to_csv().unwrap();
            for separator in [b',', b';'] {
                let mut reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(&*csv);
                let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
                prop_assert_eq!(rows.len(), 1);
                prop_assert!(!rows[0].iter().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@', '＝'])));
            }
        }
    }
}
