//! A member of a class over all the sessions that they are given: which one is theirs now, what they have passed,
//! and the session that comes next.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use crate::{DiskType, Duration, LabClass, LabSession, LabSessionSpec, LabSpec, Member, StepResult, names};

/// How long a review lasts unless it is extended.
const REVIEW_SECONDS: u64 = 3600;

/// Whether the session counts towards a row of this class.
pub fn is_in(session: &LabSession, class: &LabClass) -> bool {
    session.class().is_some_and(|name| Some(name) == class.metadata.name.as_deref())
        && session.spec.lab.as_ref() == Some(&class.spec.lab)
        && !session.is_review()
}

/// Whether two sessions are parts of one learner's work: in the same class, or one following from the other.
pub fn are_related(one: &LabSession, other: &LabSession) -> bool {
    let origins = |session: &LabSession| {
        [session.metadata.name.clone(), session.predecessor().map(ToString::to_string)]
    };
    (&one.spec.lab, &one.spec.user, one.class()) == (&other.spec.lab, &other.spec.user, other.class())
        && (one.class().is_some()
            || origins(one).iter().any(|name| name.is_some() && origins(other).contains(name)))
}

/// One member's sessions without the reviews, ending with the live one or else the latest. A restore gives
/// sessions new creation times, so those only break ties.
pub fn in_order<'a>(sessions: impl IntoIterator<Item = &'a LabSession>) -> Vec<&'a LabSession> {
    let mut sessions: Vec<_> = sessions.into_iter().filter(|session| !session.is_review()).collect();
    let continued: HashSet<&str> =
        sessions.iter().filter_map(|session| Some(session.spec.continues.as_ref()?.as_str())).collect();
    sessions.sort_by_key(|session| {
        let (name, status) = (session.metadata.name.as_deref().unwrap_or_default(), session.status.as_ref());
        let ended_at =
            status.and_then(|status| status.ended_at.as_ref()).map_or(Timestamp::MAX, |time| time.0);
        (!session.is_ended(), !continued.contains(name), ended_at, session.creation_timestamp(), name)
    });
    sessions
}

/// How a step stands over sessions that are [`in_order`].
pub fn merged(id: &str, sessions: &[&LabSession]) -> StepResult {
    let statuses: Vec<_> = sessions.iter().filter_map(|session| session.status.as_ref()).collect();
    let all = || statuses.iter().filter_map(|status| status.step(id));
    // A session that has taken over the earlier passes has the last word on them.
    let from = statuses.iter().rposition(|status| status.has_earlier_passes).unwrap_or(0);
    let standing = || statuses[from..].iter().filter_map(|status| status.step(id));
    let first_pass = || standing().filter(|step| step.passed).min_by_key(|step| step.passed_at.clone());
    // A check that was running at the end can be stored after the passes were taken over.
    let late_pass = || all().find(|step| step.passed && !step.overridden);
    let decisive = standing().rfind(|step| step.overridden).or_else(first_pass).or_else(late_pass);
    let decisive = decisive.cloned().unwrap_or_default();
    StepResult {
        id: id.to_owned(),
        attempts: all().fold(0, |sum, step| step.attempts.saturating_add(sum)),
        message: all().next_back().filter(|_| !decisive.passed).and_then(|step| step.message.clone()),
        ..decisive
    }
}

/// The passes and overrides that a new session takes over. The attempts stay where they were made.
pub fn passes(sessions: &[&LabSession]) -> Vec<StepResult> {
    let mut seen = HashSet::new();
    let steps = sessions.iter().flat_map(|session| &session.status).flat_map(|status| &status.steps);
    let steps = steps.filter(|step| seen.insert(&step.id)).map(|step| merged(&step.id, sessions));
    let settled = steps.filter(|step| step.passed || step.overridden);
    settled.map(|step| StepResult { attempts: 0, message: None, ..step }).collect()
}

/// [`passes`], and the tries used on each quiz, so that a new session is no way to get more of them.
pub fn passes_and_tries(sessions: &[&LabSession], lab: Option<&LabSpec>) -> Vec<StepResult> {
    let mut steps = passes(sessions);
    for quiz in lab.iter().flat_map(|lab| &lab.steps).filter(|step| step.quiz.is_some()) {
        let results = sessions.iter().filter_map(|session| session.status.as_ref()?.step(quiz.id.as_str()));
        // A session also remembers the tries of those before it, which may have been deleted.
        let used = results
            .fold(0, |used, step| step.attempts.saturating_add(step.earlier_tries.unwrap_or(0).max(used)));
        if used > 0 {
            StepResult::entry(&mut steps, quiz.id.as_str()).earlier_tries = Some(used);
        }
    }
    steps
}

/// Whether one of a member's sessions has files that a new one could start from.
pub fn has_files<'a>(sessions: impl IntoIterator<Item = &'a LabSession>) -> bool {
    sessions.into_iter().any(|session| {
        let is_kept = session.status.as_ref().is_some_and(|status| status.disk_kept_until.is_some());
        is_kept || session.is_review() && !session.is_ended()
    })
}

/// A member's next session. All who make it at once choose the same name, so only one of them can.
pub fn next_session(
    class: &LabClass,
    user: &str,
    latest: Option<&LabSession>,
    taken: &HashSet<String>,
) -> LabSession {
    let class_name = class.name_any();
    let mut machine = class.spec.machine.clone().unwrap_or_default();
    machine.disk.get_or_insert_default().kind.get_or_insert(DiskType::Persistent);
    let spec = LabSessionSpec {
        lab: Some(class.spec.lab.clone()),
        user: Some(user.to_owned()),
        machine: Some(machine),
        reference: latest.and_then(|latest| latest.spec.reference.clone()),
        continues: latest.and_then(|latest| latest.name_any().parse().ok()),
        ..LabSessionSpec::default()
    };
    let name = names::session(&class_name, user, taken);
    LabSession { metadata: metadata(name, class.namespace(), Some(&class_name)), spec, status: None }
}

/// The session in which an instructor looks at what an ended one left.
pub fn review_of(ended: &LabSession, taken: &HashSet<String>) -> LabSession {
    let spec = LabSessionSpec {
        lab: ended.spec.lab.clone(),
        user: ended.spec.user.clone(),
        machine: ended.spec.machine.clone(),
        ttl: Some(Duration::from_seconds(REVIEW_SECONDS)),
        reviews: ended.name_any().parse().ok(),
        ..LabSessionSpec::default()
    };
    let name = names::session("review", &ended.name_any(), taken);
    LabSession { metadata: metadata(name, ended.namespace(), ended.class()), spec, status: None }
}

fn metadata(name: String, namespace: Option<String>, class: Option<&str>) -> ObjectMeta {
    let class_label = class.map(|class| (names::CLASS_LABEL.to_owned(), names::label_value(class)));
    let managed = (names::MANAGED_BY.to_owned(), names::MANAGER.to_owned());
    ObjectMeta {
        name: Some(name),
        namespace,
        labels: Some(class_label.into_iter().chain([managed]).collect()),
        annotations: class.map(|class| [(names::CLASS_LABEL.to_owned(), class.to_owned())].into()),
        ..ObjectMeta::default()
    }
}

/// Gives each member whose user differs only in capitals from a `known` one that spelling, and returns the
/// changes as (given, known). A roster that has both spellings means two people.
pub fn keep_spellings<'a>(
    roster: &mut [Member],
    known: impl IntoIterator<Item = &'a str>,
) -> Vec<(String, String)> {
    let known: HashSet<&str> = known.into_iter().collect();
    let given: HashSet<String> = roster.iter().map(|member| member.user.clone()).collect();
    let mut absent: Vec<_> = known.iter().filter(|user| !given.contains(**user)).collect();
    absent.sort();
    let mut absent: HashMap<String, &str> =
        absent.into_iter().map(|user| (user.to_lowercase(), *user)).collect();
    let newcomers = roster.iter_mut().filter(|member| !known.contains(&*member.user));
    let respelt = newcomers.filter_map(|member| {
        let spelling = absent.remove(&member.user.to_lowercase())?.to_owned();
        Some((std::mem::replace(&mut member.user, spelling.clone()), spelling))
    });
    respelt.collect()
}

/// The counters that the links of a class's members sign: one for all, and one for each member who has had their
/// own revoked since. A member is known only by a hash.
pub struct Revocations(BTreeMap<String, u64>);

impl Revocations {
    const ALL: &str = "*";

    pub fn of(class: &LabClass) -> Self {
        // Counters that were spoilt by hand must not bring the first links back.
        let read =
            |text| serde_json::from_str(text).unwrap_or_else(|_| [(Self::ALL.to_owned(), 1 << 32)].into());
        Self(names::annotation(&class.metadata, names::MEMBER_LINKS_REVOKED).map(read).unwrap_or_default())
    }

    pub fn count(&self, user: &str) -> u64 {
        self.0.get(&names::hash(&[user])).or(self.0.get(Self::ALL)).copied().unwrap_or(0)
    }

    /// The annotation's value once this member's links are revoked.
    pub fn revoke(mut self, user: &str) -> String {
        self.0.insert(names::hash(&[user]), self.count(user).wrapping_add(1));
        serde_json::json!(self.0).to_string()
    }

    /// The annotation's value once every member's are.
    pub fn revoke_all(self) -> String {
        serde_json::json!({Self::ALL: self.0.into_values().max().unwrap_or(0).wrapping_add(1)}).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(name: &str, spec: &str, status: &str) -> LabSession {
        serde_yaml::from_str(&format!(
            "{{metadata: {{name: {name}}}, spec: {{{spec}}}, status: {{{status}}}}}"
        ))
        .unwrap()
    }

    #[test]
    fn the_session_that_took_a_pass_over_can_lose_it_and_attempts_count_once() {
        let pass = "steps: [{id: one, passed: true, attempts: 2, overridden: true}]";
        let first = session("z", "state: Ended", pass);
        let mut next = session("a", "state: Ended, continues: z", "");
        let standing = |next: &LabSession| {
            let step = merged("one", &in_order([next, &first]));
            (step.passed, step.attempts)
        };
        assert_eq!(standing(&next), (true, 2));
        let status = next.status.as_mut().unwrap();
        (status.steps, status.has_earlier_passes) = (passes(&[&first]), true);
        assert_eq!(standing(&next), (true, 2));
        next.status.as_mut().unwrap().steps[0].set_override(None, &crate::stored_time(Timestamp::UNIX_EPOCH));
        assert_eq!(standing(&next), (false, 2));
    }

    #[test]
    fn a_new_session_gets_no_new_tries() {
        let lab: LabSpec = serde_yaml::from_str(
            "steps: [{id: ask, title: t, task: t, quiz: {choices: [a, b], answer: [1], tries: 5}}]",
        )
        .unwrap();
        let first = session("a", "", "steps: [{id: ask, passed: false, attempts: 2}]");
        let second = session("b", "", "steps: [{id: ask, passed: false, attempts: 1, earlierTries: 2}]");
        for earlier in [&[&first, &second][..], &[&second]] {
            let mut third = session("c", "", "");
            third.status.as_mut().unwrap().steps = passes_and_tries(earlier, Some(&lab));
            assert_eq!(crate::LabResult::of(&third, None).spec.tries_left(&lab.steps[0]), Some(2));
            assert_eq!(third.status.unwrap().tries_left(&lab.steps[0]), Some(2));
        }
    }

    #[test]
    fn other_capitals_are_the_same_member_unless_both_are_listed() {
        let users = |given: &[&str]| {
            let mut roster: Vec<_> =
                given.iter().map(|user| Member { user: user.to_string(), ..Member::default() }).collect();
            keep_spellings(&mut roster, ["Ángel@x", "bob"]);
            roster.into_iter().map(|member| member.user).collect::<Vec<_>>()
        };
        assert_eq!(users(&["ángel@X", "eve"]), ["Ángel@x", "eve"]);
        assert_eq!(users(&["Bob", "bob"]), ["Bob", "bob"]);
        assert_eq!(users(&["Bob", "BOB"]), ["bob", "BOB"]);
    }
}
