//! What a change would cost learners: their machine, their files or their grades.

use std::collections::HashSet;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{LabSession, names};
use serde_json::Value;

use super::{Action, Change, LABYARD};
use crate::{class, text};

/// `sessions` are those of the change's namespace.
pub fn warnings(change: &Change, sessions: &[LabSession], now: Timestamp) -> Vec<String> {
    let name = &change.target.name;
    let is_deleted = matches!(change.action, Action::Replace | Action::Destroy);
    let warnings = match change.target.kind() {
        _ if change.action == Action::Create => Vec::new(),
        (LABYARD, "LabSession") => {
            let session = sessions.iter().find(|session| session.name_any() == *name);
            session.map(|session| of_session(change, session, is_deleted)).unwrap_or_default()
        }
        (LABYARD, "LabClass") => {
            let spec = &change.wanted["spec"];
            let is_over = spec["endsAt"]
                .as_str()
                .and_then(|time| time.parse().ok())
                .is_some_and(|end: Timestamp| end <= now);
            let members =
                spec["members"].as_array().into_iter().flatten().filter(|_| !is_deleted && !is_over);
            let staying: HashSet<_> = members.filter_map(|member| member["user"].as_str()).collect();
            let own =
                sessions.iter().filter(|session| session.annotations().get(names::CLASS_LABEL) == Some(name));
            let losers = class::losers(own, |user| staying.contains(user));
            Vec::from_iter(
                losers
                    .map(|losers| format!("ends the machine and erases the files of {losers}; grades stay")),
            )
        }
        (LABYARD, "Lab") if is_deleted => {
            let takes_it =
                |session: &&LabSession| session.spec.lab.as_ref().is_some_and(|lab| lab.as_str() == name);
            let users = sessions.iter().filter(takes_it).filter(|session| !session.is_ended()).count();
            Vec::from_iter(
                (users > 0)
                    .then(|| format!("leaves {} without steps or checks", text::count(users, "session"))),
            )
        }
        ("kubevirt.io", "VirtualMachine") if is_deleted => vec!["ends the machine".to_owned()],
        ("", "PersistentVolumeClaim") if is_deleted => vec!["erases the files on the volume".to_owned()],
        _ => Vec::new(),
    };
    warnings.iter().map(|warning| text::line(warning)).collect()
}

fn of_session(change: &Change, session: &LabSession, is_deleted: bool) -> Vec<String> {
    let after = |path: &str| change.fields.iter().find(|field| field.path == path).map(|field| &field.after);
    let learner = session.spec.user.as_deref().unwrap_or(&change.target.name);
    let ends = format!("ends the machine and erases the files of {learner}");
    let rises = |resets: &Value| resets.as_i64() > Some(session.spec.resets.unwrap_or(0).into());
    let is_shorter = |path: &str, old: Option<&labyard_api::Duration>| {
        let new =
            after(path).map(|new| new.as_str().and_then(|text| text.parse::<labyard_api::Duration>().ok()));
        new.is_some_and(|new| new.zip(old).is_none_or(|(new, old)| new.seconds() < old.seconds()))
    };
    let machine = if session.is_ended() {
        None
    } else if is_deleted {
        Some(ends)
    } else if after("spec.state").is_some_and(|state| state == "Ended") {
        Some(format!("{ends}; grades stay"))
    } else if after("spec.resets").is_some_and(rises) {
        Some(format!("{ends}, for a fresh one; grades stay"))
    } else if after("spec.state").is_some_and(|state| state == "Stopped") {
        Some(format!("shuts down the machine of {learner}; files stay"))
    } else if is_shorter("spec.ttl", session.spec.ttl.as_ref())
        || is_shorter("spec.idleTimeout", session.spec.idle_timeout.as_ref())
    {
        Some(format!("may bring forward the time at which the machine of {learner} expires"))
    } else {
        None
    };
    machine.into_iter().chain(is_deleted.then(|| format!("deletes the grades of {learner}"))).collect()
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;
    use serde_json::json;

    use super::super::{Target, diff};
    use super::*;

    fn warned(action: Action, before: Value, after: Value) -> String {
        let [live, wanted] = [before, after].map(|spec| json!({"metadata": {"name": "a"}, "spec": spec}));
        let session = serde_json::from_value(live.clone()).unwrap();
        let target = Target { resource: LabSession::api_resource(), namespace: None, name: "a".into() };
        let fields = diff::fields(&live, &wanted, &wanted);
        let change = Change { action, target, live, wanted, fields, warnings: Vec::new(), refusal: None };
        warnings(&change, &[session], Timestamp::UNIX_EPOCH).join(" / ")
    }

    #[test]
    fn only_changes_that_cost_a_learner_something_are_warned_of() {
        let update = |before, after| warned(Action::Update, before, after);
        assert!(update(json!({}), json!({"state": "Ended"})).starts_with("ends the machine"));
        assert!(update(json!({}), json!({"resets": 1})).starts_with("ends the machine"));
        assert!(update(json!({"ttl": "2h"}), json!({"ttl": "1h"})).starts_with("may bring forward"));
        assert_eq!(update(json!({"ttl": "1h"}), json!({"ttl": "2h", "resets": 0, "protect": true})), "");
        assert_eq!(warned(Action::Destroy, json!({"state": "Ended"}), json!({})), "deletes the grades of a");
    }
}
