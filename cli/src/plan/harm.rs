//! What a change would cost learners: their machine, their files or their grades.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Lab, LabSession, MachineName};
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Change, LABYARD, intent};
use crate::{class, session, text};

/// `sessions` are those of the change's namespace.
pub fn warnings(change: &Change, sessions: &[LabSession], now: Timestamp) -> Vec<String> {
    let name = &change.target.name;
    let is_deleted = matches!(change.action, Action::Replace | Action::Destroy);
    let takes_lab = |session: &&LabSession| session.spec.lab.as_ref().is_some_and(|lab| lab.as_str() == name);
    let learners = sessions.iter().filter(takes_lab).filter(|session| !session.is_ended());
    let warnings = match change.target.kind() {
        _ if change.action == Action::Create => Vec::new(),
        (LABYARD, "LabSession") => {
            let session = sessions.iter().find(|session| session.name_any() == *name);
            session.map(|session| of_session(change, session, is_deleted)).unwrap_or_default()
        }
        (LABYARD, "LabClass") => of_class(change, sessions, is_deleted, now),
        (LABYARD, "Lab") if is_deleted => {
            let users = learners.count();
            Vec::from_iter(
                (users > 0)
                    .then(|| format!("leaves {} without steps or checks", text::count(users, "session"))),
            )
        }
        (LABYARD, "Lab") => lacking_machines(change, learners).into_iter().collect(),
        ("kubevirt.io", "VirtualMachine") if is_deleted => vec!["ends the machine".to_owned()],
        ("", "PersistentVolumeClaim") if is_deleted => vec!["erases the files on the volume".to_owned()],
        _ => Vec::new(),
    };
    warnings.iter().map(|warning| text::line(warning)).collect()
}

/// What the change makes of a field, if it touches it.
fn after<'a>(change: &'a Change, path: &str) -> Option<&'a Value> {
    change.fields.iter().find(|field| field.path == path).map(|field| &field.after)
}

/// A session keeps the machines that it started with, while its steps follow the Lab.
fn lacking_machines<'a>(change: &Change, sessions: impl Iterator<Item = &'a LabSession>) -> Option<String> {
    let needed = |lab: &Value| -> BTreeSet<String> {
        let steps = Lab::deserialize(lab).map(|lab| lab.spec.steps).unwrap_or_default();
        steps.iter().filter_map(|step| step.machine.as_ref().map(MachineName::to_string)).collect()
    };
    let added = &needed(&change.wanted) - &needed(&change.live);
    let (mut lacking, mut count) = (BTreeSet::new(), 0);
    for session in sessions.filter(|it| it.status.as_ref().is_some_and(|status| status.machine.is_some())) {
        let lacks = Vec::from_iter(added.iter().filter(|name| session.machine_index(Some(name)).is_err()));
        count += usize::from(!lacks.is_empty());
        lacking.extend(lacks.into_iter().map(String::as_str));
    }
    (count > 0).then(|| {
        let (machines, sessions) = (Vec::from_iter(lacking).join(", "), text::count(count, "session"));
        format!("has steps on {machines}, which {sessions} started without, and so cannot check")
    })
}

fn of_class(change: &Change, sessions: &[LabSession], is_deleted: bool, now: Timestamp) -> Vec<String> {
    let old_end = intent::time(&change.live["spec"]["endsAt"]);
    let new_end = after(change, "spec.endsAt").map_or(old_end, intent::time);
    let [was_over, is_over] = [old_end, new_end].map(|end| end.is_some_and(|end| end <= now));
    let members = change.wanted["spec"]["members"].as_array().into_iter().flatten();
    let staying: HashSet<_> =
        members.filter(|_| !is_deleted && !is_over).filter_map(|member| member["user"].as_str()).collect();
    let is_own = |session: &&LabSession| session.class() == Some(&change.target.name);
    let own = || sessions.iter().filter(is_own);

    let leaving =
        class::loss(own(), |user| staying.contains(user)).map(|loss| format!("{loss}; grades stay"));
    let sooner = new_end.filter(|new| old_end.is_none_or(|old| *new < old)).and_then(|end| {
        let loss = class::loss(own(), |user| !staying.contains(user))?;
        Some(format!("brings the end forward to {end}, which then {loss}; grades stay"))
    });
    let reopened = (was_over && !staying.is_empty()).then(|| {
        format!("opens the ended class again, with machines for {}", text::count(staying.len(), "member"))
    });
    [leaving, sooner, reopened].into_iter().flatten().collect()
}

fn of_session(change: &Change, session: &LabSession, is_deleted: bool) -> Vec<String> {
    let after = |path: &str| after(change, path);
    let learner = session.spec.user.as_deref().unwrap_or(&change.target.name);
    let (machines, its_disk) = match session.machines().len() {
        0 | 1 => ("the machine".to_owned(), "its disk is"),
        count => (format!("the {count} machines"), "the disks are"),
    };
    let ends = format!("ends {machines} and erases the files of {learner}");
    let rises =
        |path: &str, old: Option<i32>| after(path).and_then(Value::as_i64) > Some(old.unwrap_or(0).into());
    let is_shorter = |path: &str, old: Option<&labyard_api::Duration>| {
        let new =
            after(path).map(|new| new.as_str().and_then(|text| text.parse::<labyard_api::Duration>().ok()));
        new.is_some_and(|new| new.zip(old).is_none_or(|(new, old)| new.seconds() < old.seconds()))
    };
    let restarted = session.machines().iter().map(|machine| machine.name.as_str()).filter(|name| {
        rises(&format!("spec.machineRestarts.{name}"), session.spec.machine_restarts.get(*name).copied())
    });
    let restarted = Vec::from_iter(restarted).join(", ");
    let machine = if session.is_ended() {
        None
    } else if is_deleted {
        Some(ends)
    } else if after("spec.state").is_some_and(|state| state == "Ended") {
        session::ending([session]).map(|ending| format!("{ending} {learner}; grades stay"))
    } else if rises("spec.resets", session.spec.resets) {
        Some(format!("{ends}, for a fresh one; grades stay"))
    } else if after("spec.state").is_some_and(|state| state == "Stopped") {
        Some(format!("shuts down {machines} of {learner}; files stay"))
    } else if rises("spec.restarts", session.spec.restarts) {
        Some(format!(
            "restarts {machines} of {learner}, which erases their files unless {its_disk} persistent"
        ))
    } else if !restarted.is_empty() {
        Some(format!(
            "restarts {restarted} of {learner}, which erases their files there unless the disk is persistent"
        ))
    } else if is_shorter("spec.ttl", session.spec.ttl.as_ref())
        || is_shorter("spec.idleTimeout", session.spec.idle_timeout.as_ref())
    {
        Some(format!("may bring forward the time at which the machine of {learner} expires"))
    } else {
        None
    };
    let is_exposed = session.is_protected() && after("spec.protect").is_some() && !is_deleted;
    let protection = is_exposed.then(|| match session.is_ended() {
        true => format!("removes the protection that keeps retention from deleting the grades of {learner}"),
        false => format!("removes the protection of {learner}, whose files are erased once the session's time or class is over"),
    });
    let grades = is_deleted.then(|| format!("deletes the grades of {learner}"));
    [machine, protection, grades].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;
    use kube::api::ApiResource;
    use labyard_api::{LabClass, Machine, MachineStatus, names};
    use serde_json::json;

    use super::super::{Target, diff};
    use super::*;

    fn warned(action: Action, before: Value, after: Value) -> String {
        let session = json!({"metadata": {"name": "a"}, "spec": before});
        warned_with(LabSession::api_resource(), action, [before, after], session)
    }

    fn warned_with(resource: ApiResource, action: Action, specs: [Value; 2], session: Value) -> String {
        let [live, wanted] = specs.map(|spec| json!({"metadata": {"name": "a"}, "spec": spec}));
        let target = Target { resource, namespace: None, name: "a".into() };
        let fields = diff::fields(&live, &wanted, &wanted);
        let change = Change { action, target, live, wanted, fields, warnings: Vec::new(), refusal: None };
        let now = "2030-01-02T00:00:00Z".parse().unwrap();
        warnings(&change, &[serde_json::from_value(session).unwrap()], now).join(" / ")
    }

    #[test]
    fn only_changes_that_cost_a_learner_something_are_warned_of() {
        let update = |before, after| warned(Action::Update, before, after);
        assert!(update(json!({}), json!({"state": "Ended"})).starts_with("ends the machine"));
        assert!(update(json!({}), json!({"resets": 1})).starts_with("ends the machine"));
        assert!(update(json!({}), json!({"restarts": 1})).starts_with("restarts the machine"));
        assert!(update(json!({"ttl": "2h"}), json!({"ttl": "1h"})).starts_with("may bring forward"));
        assert_eq!(update(json!({"ttl": "1h"}), json!({"ttl": "2h", "resets": 0, "protect": true})), "");
        assert_eq!(warned(Action::Destroy, json!({"state": "Ended"}), json!({})), "deletes the grades of a");
    }

    fn with_machines(spec: Value) -> Value {
        let machine = Machine::standard();
        let machines =
            ["control", "web"].map(|name| MachineStatus::new(0, name.parse().unwrap(), machine.clone()));
        json!({"metadata": {"name": "a"}, "spec": spec, "status": {"machine": machine, "machines": machines}})
    }

    #[test]
    fn a_warning_says_which_of_several_machines_it_is_about() {
        let before = json!({"machineRestarts": {"web": 1}});
        for (after, expected) in [
            (json!({"machineRestarts": {"web": 2}}), "restarts web of a"),
            (json!({"machineRestarts": {"web": 1, "control": 1}}), "restarts control of a"),
            (json!({"machineRestarts": {"web": 1}, "restarts": 1}), "restarts the 2 machines of a"),
            (json!({"machineRestarts": {"web": 1, "unknown": 1}}), ""),
        ] {
            let (specs, session) = ([before.clone(), after], with_machines(before.clone()));
            let warning = warned_with(LabSession::api_resource(), Action::Update, specs, session);
            assert_eq!(warning.split(',').next(), Some(expected));
        }
    }

    #[test]
    fn a_step_on_a_machine_that_a_live_session_lacks_is_warned_of() {
        let warned = |old, new| {
            let on =
                |machine: &str| json!({"steps": [{"id": "s", "title": "", "task": "", "machine": machine}]});
            warned_with(
                Lab::api_resource(),
                Action::Update,
                [on(old), on(new)],
                with_machines(json!({"lab": "a"})),
            )
        };
        assert_eq!(
            warned("web", "db"),
            "has steps on db, which 1 session started without, and so cannot check"
        );
        assert_eq!([warned("control", "web"), warned("db", "db")], ["", ""]);
    }

    #[test]
    fn losing_protection_is_warned_of() {
        for unprotected in [json!({}), json!({"protect": false})] {
            let warning = warned(Action::Update, json!({"protect": true}), unprotected);
            assert!(warning.starts_with("removes the protection of a"), "{warning}");
        }
        assert_eq!(warned(Action::Update, json!({"protect": false}), json!({})), "");
    }

    #[test]
    fn a_class_that_ends_sooner_or_opens_again_is_warned_of() {
        let sooner = "brings the end forward to 2030-01-03T00:00:00Z, which then ends the machine and erases the files of 1 learner: ann; grades stay";
        for (old, new, expected) in [
            (None, Some(3), sooner),
            (Some(4), Some(3), sooner),
            (Some(3), Some(4), ""),
            (Some(3), None, ""),
            (Some(3), Some(1), "ends the machine and erases the files of 1 learner: ann; grades stay"),
            (Some(1), Some(3), "opens the ended class again, with machines for 1 member"),
        ] {
            let specs = [old, new].map(|day| {
                json!({"members": [{"user": "ann"}], "endsAt": day.map(|day| format!("2030-01-0{day}T00:00:00Z"))})
            });
            let session =
                json!({"metadata": {"annotations": {names::CLASS_LABEL: "a"}}, "spec": {"user": "ann"}});
            assert_eq!(warned_with(LabClass::api_resource(), Action::Update, specs, session), expected);
        }
    }
}
