//! A class with its lab and sessions at one moment: its grades, and how they differ from another moment's.
//! Nothing here does I/O.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::gradebook::{Delivery, Gradebook, Row};
use labyard_api::{Lab, LabClass, LabClassSpec, LabSession, LabSessionStatus};
use serde_json::{Map, Value, json};

use crate::wire::{Activity, Attempts, ClassGrades, ClassStep, Learner, Passback};
use crate::{pages, view};

/// So many rows take too little time to hold anybody up.
const FEW_ROWS: usize = 50;

pub struct Room {
    pub class: Arc<LabClass>,
    pub lab: Option<Arc<Lab>>,
    pub sessions: Vec<Arc<LabSession>>,
    /// Whether a learner is stuck, and whether the class has ended, depend on it.
    pub now: Timestamp,
}

/// What a reader of the grades has to be sent.
#[derive(Debug, PartialEq)]
pub enum Update {
    Whole(Box<ClassGrades>),
    /// For each row that differs, its `user` and what has changed.
    Rows(Vec<Value>),
}

impl Room {
    /// Gives the lab's steps their titles in the best of the `wanted` languages.
    pub fn translated(mut self, wanted: &str) -> Self {
        if let Some(lab) = &mut self.lab
            && let Some(translation) = pages::text::choose(&lab.spec, wanted)
        {
            *lab = Arc::new(Lab { metadata: lab.metadata.clone(), spec: lab.spec.translated(translation) });
        }
        self
    }

    pub fn gradebook(&self) -> Gradebook {
        let sessions: Vec<_> = self.sessions.iter().map(|session| LabSession::clone(session)).collect();
        Gradebook::new(
            self.class.spec.lab.as_str(),
            Some(&self.class),
            self.lab.as_deref(),
            &sessions,
            self.now,
        )
    }

    pub fn grades(&self) -> ClassGrades {
        let Gradebook { lab, steps, learners } = self.gradebook();
        let sessions = self.by_name();
        let learners = learners.into_iter().map(|row| {
            let session = row.session.as_ref().and_then(|session| sessions.get(session.name.as_str()));
            self.learner(row, session.copied())
        });
        let steps = steps.into_iter().map(|step| ClassStep {
            id: step.id,
            title: step.title,
            removed: step.removed,
            kind: step.kind,
            points: step.points,
            optional: step.optional,
        });
        ClassGrades {
            name: self.class.name_any(),
            title: self.lab.as_ref().map(|lab| lab.spec.title.clone()).unwrap_or_default(),
            lab,
            ends_at: self.class.spec.ends_at.as_ref().map(|time| time.0),
            steps: steps.collect(),
            learners: learners.collect(),
            starts_at: self.class.spec.start(),
            ended: self.class.has_ended(self.now),
            reopenable: self.class.planned_end(self.now).is_some(),
            activity: self.class.spec.lti.as_ref().map(|activity| Activity {
                has_roster: activity.roster_url.is_some(),
                roster_problem: roster_problem(&self.class).map(str::to_owned),
            }),
        }
    }

    /// What has changed since `old`, for which every row is worked out.
    pub fn since(&self, old: &Self) -> Update {
        let grades = self.grades();
        changed_rows(&old.grades(), &grades).map_or_else(|| Update::Whole(grades.into()), Update::Rows)
    }

    /// The same from only the rows whose sessions have changed. `None` if others may differ too.
    pub fn quickly_since(&self, old: &Self) -> Option<Update> {
        let lab_version = |room: &Self| room.lab.as_ref().map(|lab| lab.resource_version());
        if self.now != old.now || is_edited(&old.class, &self.class) || lab_version(self) != lab_version(old)
        {
            return None;
        }
        let users = Some(self.users_changed_since(old)).filter(|users| users.len() <= FEW_ROWS)?;
        let (was, is) = (old.of_users(&users).grades(), self.of_users(&users).grades());
        // The columns of steps that the lab has lost are in an order that depends on the whole class.
        changed_rows(&was, &is).filter(|_| is.steps.iter().all(|step| !step.removed)).map(Update::Rows)
    }

    fn users_changed_since<'a>(&'a self, old: &'a Self) -> BTreeSet<&'a str> {
        let (mut before, mut users) = (old.by_name(), BTreeSet::new());
        for session in &self.sessions {
            let was = before.remove(session.metadata.name.as_deref().unwrap_or_default());
            if was.is_none_or(|was| was.metadata.resource_version != session.metadata.resource_version) {
                users.extend(was.into_iter().chain([&**session]).map(user_of));
            }
        }
        users.extend(before.into_values().map(user_of));
        users
    }

    /// The room as if the class had only these users.
    fn of_users(&self, users: &BTreeSet<&str>) -> Self {
        let LabClassSpec { lab, members, machine, starts_at, ends_at, lti } = &self.class.spec;
        let spec = LabClassSpec {
            members: members.iter().filter(|member| users.contains(&*member.user)).cloned().collect(),
            lab: lab.clone(),
            machine: machine.clone(),
            starts_at: starts_at.clone(),
            ends_at: ends_at.clone(),
            lti: lti.clone(),
        };
        Self {
            class: Arc::new(LabClass { metadata: self.class.metadata.clone(), spec, status: None }),
            lab: self.lab.clone(),
            sessions: self
                .sessions
                .iter()
                .filter(|session| users.contains(user_of(session)))
                .cloned()
                .collect(),
            now: self.now,
        }
    }

    fn by_name(&self) -> HashMap<&str, &LabSession> {
        let sessions = self.sessions.iter();
        sessions.map(|session| (session.metadata.name.as_deref().unwrap_or_default(), &**session)).collect()
    }

    fn learner(&self, row: Row, session: Option<&LabSession>) -> Learner {
        let blank = LabSessionStatus::default();
        let status = session.and_then(|session| session.status.as_ref()).unwrap_or(&blank);
        let quizzes = self.lab.iter().flat_map(|lab| &lab.spec.steps).filter(|step| step.quiz.is_some());
        let quizzes: Vec<_> = quizzes.collect();
        let tries_left = |id: &str| status.tries_left(quizzes.iter().find(|quiz| quiz.id.as_str() == id)?);
        let steps = row.steps.into_iter().map(|step| Attempts {
            tries_left: tries_left(&step.id),
            id: step.id,
            passed: step.passed,
            attempts: step.attempts,
            passed_at: step.passed_at,
            message: step.message,
            overridden: step.overridden,
        });
        Learner {
            user: row.user,
            on_roster: row.on_roster == Some(true),
            // The row has the steps, merged over all of the learner's sessions.
            session: session.map(|session| crate::wire::Session {
                steps: Vec::new(),
                lab_version: None,
                ..view::session(session, self.lab.as_deref())
            }),
            passed: row.passed,
            current_step: row.current_step,
            stuck: row.stuck.map(|stuck| <&str>::from(stuck).into()),
            steps: steps.collect(),
            name: row.name,
            group: row.group,
            out_of: row.out_of,
            stuck_on: row.stuck_on,
            broken_check: row.broken_check,
            has_files: row.has_files,
            points: row.points,
            max_points: row.max_points,
            finished: row.finished,
            passback: row.passback.map(|Delivery { state, sent_at, retry_at, reason, message }| Passback {
                state,
                sent_at,
                retry_at,
                reason,
                message,
            }),
        }
    }
}

/// Whether two versions of a class differ in more than the counts and conditions of their status, which change with every member's phase.
pub fn is_edited(old: &LabClass, new: &LabClass) -> bool {
    (old.metadata.generation, old.annotations()) != (new.metadata.generation, new.annotations())
        || roster_problem(old) != roster_problem(new)
}

fn roster_problem(class: &LabClass) -> Option<&str> {
    Some(&class.status.as_ref()?.roster.as_ref()?.problem.as_ref()?.message)
}

fn user_of(session: &LabSession) -> &str {
    session.spec.user.as_deref().unwrap_or_default()
}

/// `None` if the two differ in more than the contents of their rows.
fn changed_rows(old: &ClassGrades, new: &ClassGrades) -> Option<Vec<Value>> {
    fn outline(grades: &ClassGrades) -> impl PartialEq {
        let ClassGrades {
            name,
            lab,
            title,
            ends_at,
            steps,
            learners,
            starts_at,
            ended,
            reopenable,
            activity,
        } = grades;
        let users: Vec<_> = learners.iter().map(|learner| &learner.user).collect();
        (name, lab, title, ends_at, steps, users, starts_at, ended, reopenable, activity)
    }
    let changed = old.learners.iter().zip(&new.learners).filter(|(old, new)| old != new);
    (outline(old) == outline(new)).then(|| changed.map(|(old, new)| row_change(old, new)).collect())
}

fn row_change(old: &Learner, new: &Learner) -> Value {
    let mut change = changed_fields(&json!(old), &json!(new));
    change.insert("user".into(), json!(new.user));
    if let Some(steps) = change.get_mut("steps") {
        *steps = new.steps.iter().filter(|step| !old.steps.contains(step)).map(|step| json!(step)).collect();
    }
    if let Some(session) = change.get_mut("session").filter(|session| !session.is_null()) {
        *session = changed_fields(&json!(old.session), session).into();
    }
    change.into()
}

/// The fields of `new` that `old` lacks or has another value for, and null for those that only `old` has.
fn changed_fields(old: &Value, new: &Value) -> Map<String, Value> {
    let names = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let changed = names.filter(|name| old.get(name) != new.get(name));
    changed.map(|name| (name.clone(), new[name].clone())).collect()
}

#[cfg(test)]
mod tests;
