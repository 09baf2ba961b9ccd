//! Which sessions a class makes and ends.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::names::{self, ENDED_BY_CLASS};
use labyard_api::{Finding, LabClass, LabSession, Phase, Reason, members};

pub struct Plan<'a> {
    pub create: Vec<LabSession>,
    pub end: Vec<&'a LabSession>,
    /// Members whose session is Ready.
    pub ready: usize,
    pub finding: Finding,
    pub next_change: Option<Timestamp>,
}

/// `sessions` are all that point at the class, ended ones included. `ends_at` is when the class ends, if ever.
pub fn decide<'a>(
    class: Option<&LabClass>,
    sessions: &[&'a LabSession],
    lead_time: Duration,
    ends_at: Option<Timestamp>,
    now: Timestamp,
) -> Plan<'a> {
    let open = class.filter(|_| ends_at.is_none_or(|end| now < end));
    let roster: HashSet<&str> =
        open.iter().flat_map(|class| &class.spec.members).map(|member| &*member.user).collect();
    let mut by_user: HashMap<&str, Vec<&LabSession>> = HashMap::new();
    let mut end = Vec::new();
    for &session in sessions.iter().filter(|session| !session.is_review()) {
        let is_this_lab = session.spec.lab.as_ref() == open.map(|class| &class.spec.lab);
        match session.spec.user.as_deref().filter(|user| is_this_lab && roster.contains(user)) {
            Some(user) => by_user.entry(user).or_default().push(session),
            None if session.is_ended() || session.is_protected() || names::is_paused(&session.metadata) => {}
            None => end.push(session),
        }
    }
    let Some(class) = open else {
        let finding = Finding::no(
            Reason::Ended,
            "The class has ended. Its sessions keep their grades; protected ones keep running.",
        );
        return Plan { create: Vec::new(), end, ready: 0, finding, next_change: None };
    };

    let opens_at =
        class.spec.start().and_then(|start| start.checked_sub(lead_time).ok()).filter(|&time| now < time);
    let taken: HashSet<String> = sessions.iter().map(|session| session.name_any()).collect();
    let (mut create, mut current) = (Vec::new(), Vec::new());
    for member in &class.spec.members {
        let latest = members::in_order(by_user.remove(&*member.user).unwrap_or_default()).pop();
        match latest.filter(|latest| !latest.is_ended() || !latest.annotations().contains_key(ENDED_BY_CLASS))
        {
            Some(session) => current.push(session),
            // An activity's members get their sessions by launching.
            None if opens_at.is_none() && class.spec.lti.is_none() => {
                create.push(members::next_session(class, &member.user, latest, &taken))
            }
            None => {}
        }
    }
    // A review has the member's disk, which their live session would wait for.
    let is_needed =
        |review: &LabSession| current.iter().any(|own| !own.is_ended() && members::are_related(own, review));
    end.extend(sessions.iter().filter(|review| {
        review.is_review() && !review.is_ended() && !review.is_protected() && is_needed(review)
    }));
    let ready = current.iter().filter(|session| session.phase() == Phase::Ready).count();
    let finding = match opens_at {
        Some(time) => Finding::no(Reason::Scheduled, format!("The machines start at {time}.")),
        None if class.spec.lti.is_some() => readiness(&current, current.len()),
        None => readiness(&current, class.spec.members.len()),
    };
    Plan { create, end, ready, finding, next_change: opens_at.or(ends_at) }
}

/// Whether a change in one of its sessions can change a class's plan. Grades cannot, and they change the most.
pub fn is_affected(old: &LabSession, new: &LabSession) -> bool {
    let ended_at = |session: &LabSession| session.status.as_ref().and_then(|status| status.ended_at.clone());
    (old.uid(), &old.spec, old.annotations(), old.phase(), old.ready_condition(), ended_at(old))
        != (new.uid(), &new.spec, new.annotations(), new.phase(), new.ready_condition(), ended_at(new))
}

fn readiness(sessions: &[&LabSession], members: usize) -> Finding {
    let is_fine = |session: &LabSession| {
        session.phase() == Phase::Ready || session.is_ended() || session.is_stopped_idle()
    };
    if sessions.iter().filter(|session| is_fine(session)).count() == members {
        return Finding::yes(Reason::Ready, "Every member who has not finished has a ready machine.");
    }
    let trouble = sessions.iter().find_map(|session| {
        let ready = session.ready_condition()?;
        let reason = Reason::parse(&ready.reason)
            .filter(|&reason| reason.is_problem() || reason == Reason::WaitingForSlot)?;
        Some(Finding::no(reason, format!("Session {}: {}", session.name_any(), ready.message)))
    });
    trouble.unwrap_or_else(|| Finding::no(Reason::Starting, "Not every member's machine is ready."))
}

#[cfg(test)]
mod tests {
    use labyard_api::State;

    use super::*;

    fn class(users: &[&str], times: &str) -> LabClass {
        let members: Vec<_> = users.iter().map(|user| serde_json::json!({"user": user})).collect();
        let spec = format!("{{lab: intro, members: {}, {times}}}", serde_json::json!(members));
        LabClass::new("monday", serde_yaml::from_str(&spec).unwrap())
    }

    fn changes(
        class: Option<&LabClass>,
        sessions: &[LabSession],
        now: i64,
    ) -> (Vec<LabSession>, Vec<String>) {
        let sessions: Vec<_> = sessions.iter().collect();
        let ends_at = class.and_then(|class| class.spec.end());
        let plan =
            decide(class, &sessions, Duration::from_secs(600), ends_at, Timestamp::from_second(now).unwrap());
        (plan.create, plan.end.iter().map(|session| session.spec.user.clone().unwrap()).collect())
    }

    #[test]
    fn reordering_changes_nothing_and_a_removal_ends_one_session() {
        let (sessions, _) = changes(Some(&class(&["a", "A", "山田"], "")), &[], 0);
        assert_eq!(sessions.iter().map(LabSession::name_any).collect::<HashSet<_>>().len(), 3);
        assert_eq!(changes(Some(&class(&["山田", "a", "A"], "")), &sessions, 0), (vec![], vec![]));
        assert_eq!(changes(Some(&class(&["A", "山田"], "")), &sessions, 0), (vec![], vec!["a".to_owned()]));
        assert_eq!(changes(None, &sessions, 0).1.len(), 3);
    }

    #[test]
    fn only_a_member_whom_the_class_ended_gets_a_second_session() {
        let class = class(&["a"], "");
        let (mut sessions, _) = changes(Some(&class), &[], 0);
        sessions[0].spec.state = Some(State::Ended);
        assert_eq!(changes(Some(&class), &sessions, 0).0, []);
        sessions[0].annotations_mut().insert(ENDED_BY_CLASS.into(), "true".into());
        let mut second = changes(Some(&class), &sessions, 0).0.remove(0);
        assert_ne!(second.name_any(), sessions[0].name_any());
        assert_eq!(second.spec.continues.as_ref().unwrap().as_str(), sessions[0].name_any());
        second.spec.state = Some(State::Ended);
        assert_eq!(changes(Some(&class), &[second, sessions.remove(0)], 0).0, []);
    }

    #[test]
    fn a_review_outlasts_its_class_but_not_the_members_return() {
        let class = class(&["a"], "");
        let mut first = changes(Some(&class), &[], 0).0.remove(0);
        first.spec.state = Some(State::Ended);
        let review = members::review_of(&first, &HashSet::new());
        let next = members::next_session(&class, "a", Some(&first), &[first.name_any()].into());
        let sessions = [first, review, next];
        assert_eq!([None, Some(&class)].map(|class| changes(class, &sessions[..2], 0).1.len()), [0, 0]);
        assert_eq!(changes(Some(&class), &sessions, 0).1, ["a"]);
    }

    #[test]
    fn an_activity_starts_no_machine_and_still_ends_those_of_removed_members() {
        let lti = "lti: {registration: moodle, issuer: i, clientId: c, deployment: d, resourceLink: r}";
        let (sessions, _) = changes(Some(&class(&["a"], "")), &[], 0);
        assert_eq!(changes(Some(&class(&["b"], lti)), &sessions, 0), (vec![], vec!["a".to_owned()]));
    }

    #[test]
    fn a_pass_does_not_wake_the_class() {
        let session = |rest: &str| serde_yaml::from_str(&format!("{{metadata: {{}}, {rest}}}")).unwrap();
        let wakes = |rest| is_affected(&session("spec: {}, status: {phase: Ready}"), &session(rest));
        assert!(!wakes(
            "spec: {}, status: {phase: Ready, score: 1/2, steps: [{id: a, passed: true, attempts: 1}]}"
        ));
        assert!(wakes("spec: {}, status: {phase: Failed}"));
        assert!(wakes("spec: {state: Ended}, status: {phase: Ready}"));
    }

    #[test]
    fn machines_start_ahead_of_the_class_and_end_with_it() {
        let class = class(&["a"], "startsAt: '1970-01-01T01:00:00Z', endsAt: '1970-01-01T02:00:00.5Z'");
        assert_eq!(changes(Some(&class), &[], 2999).0, []);
        let (sessions, _) = changes(Some(&class), &[], 3000);
        assert_eq!([7199, 7200].map(|now| changes(Some(&class), &sessions, now).1.len()), [0, 1]);
    }
}
