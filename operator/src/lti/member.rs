//! One member of an activity, as the caches have them.

use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::gradebook::Gradebook;
use labyard_api::{GradeCounts, LabClass, LabSession, LtiActivity, Passback, members, names};
use labyard_machine::Key;

use super::Context;
use super::owed::{Graded, Standing};
use crate::resources::{Group, Stored, class_of};
use crate::runtime::api::Error;

/// The key of the member whose score this session may bear on: their class's name, a slash and their user.
pub fn key_of(session: &LabSession) -> Option<Key> {
    // Only a platform's users have this sign for certain, which spares most other classes a look.
    let user = session.spec.user.as_deref().filter(|user| user.contains(':'))?;
    let bears = session.spec.continues.is_some() || !GradeCounts::of(session).is_empty();
    let class = class_of(&session.metadata).filter(|_| bears && !session.is_review())?;
    Some(class.sibling(&format!("{}/{user}", class.name)))
}

/// Whether an edit of a class can change what its members are owed.
pub fn class_affects_scores(old: Option<&LabClass>, new: Option<&LabClass>) -> bool {
    let facts = |class: &LabClass| {
        let may_readmit_erased =
            names::annotation(&class.metadata, names::LTI_ERASED).and(class.metadata.generation);
        (class.spec.lti.clone(), names::is_paused(&class.metadata), may_readmit_erased)
    };
    old.map(facts) != new.map(facts)
}

pub struct Member {
    pub activity: LtiActivity,
    /// The platform's name for them.
    pub subject: String,
    pub lab: String,
    pub standing: Standing,
    pub now: Timestamp,
}

impl Context {
    /// `None` if they have no score to send, or if what shows of it now may be only a part. A change then follows.
    pub(super) fn member(&self, key: &Key) -> Result<Option<Member>, Error> {
        Ok(self.moment(&key.namespace)?.and_then(|moment| self.member_at(key, moment.now)))
    }

    fn member_at(&self, key: &Key, now: Timestamp) -> Option<Member> {
        let (class_name, user) = key.name.split_once('/')?;
        let class_key = key.sibling(class_name);
        // A restore keeps the class paused until all its sessions are back.
        let class = match self.classes.cache.get(&class_key).as_deref() {
            Some(Stored::Valid(class)) if !names::is_paused(&class.metadata) => Some(class.clone()),
            Some(_) => return None,
            None => None,
        };
        if class.as_ref().is_some_and(|class| class.has_erased(user) && class.member(user).is_none()) {
            return None;
        }
        let mut sessions = self.sessions.find(Group::Member(&class_key, Some(user)));
        sessions.retain(|it| !it.is_review() && class.as_ref().is_none_or(|class| members::is_in(it, class)));
        let holder = Passback::holder(sessions.iter().map(Arc::as_ref))?;

        let (mut activity, mut latest, mut earlier) = (None, None, Vec::new());
        for session in &sessions {
            let (result, counts) = (self.results.of(session), GradeCounts::of(session));
            let is_settled = match &result {
                Some(result) => !result.is_paused && result.grades.are_in(session),
                None => counts.is_empty(),
            };
            if !is_settled || names::is_paused(&session.metadata) {
                return None;
            }
            let Some(result) = result.filter(|_| !counts.is_empty()) else { continue };
            let graded =
                Graded { session: session.clone(), counts, passback: result.grades.passback.map(|it| *it) };
            activity = result.activity.or(activity);
            if session.metadata.uid == holder.metadata.uid {
                latest = Some(graded)
            } else {
                earlier.push(graded)
            }
        }
        let activity = class.and_then(|class| class.spec.lti.clone()).or(activity.map(|it| *it))?;

        let lab_name = holder.spec.lab.as_ref()?;
        let lab = self.labs.valid(&key.sibling(lab_name.as_str()));
        let sessions: Vec<_> = sessions.iter().map(|session| LabSession::clone(session)).collect();
        let row = Gradebook::new(lab_name.as_str(), None, lab.as_deref(), &sessions, now).learners.pop()?;
        let column =
            [&activity.line_item, &activity.line_items].map(|url| url.as_deref().unwrap_or_default());
        let standing = Standing {
            score: row.platform_score(),
            finished: row.finished,
            column: names::hash(&column),
            is_registered: self.registration(&key.namespace, &activity).is_some(),
            holder: latest?,
            earlier,
        };
        Some(Member {
            subject: activity.subject(user)?.to_owned(),
            activity,
            lab: lab_name.to_string(),
            standing,
            now,
        })
    }
}
