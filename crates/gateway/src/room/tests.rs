use labyard_api::names;

use super::*;

fn session(name: &str, user: &str, version: u32, status: Value) -> Arc<LabSession> {
    let class = json!({names::CLASS_LABEL: "monday"});
    let metadata =
        json!({"name": name, "resourceVersion": version.to_string(), "labels": class, "annotations": class});
    let session = json!({"metadata": metadata, "spec": {"lab": "intro", "user": user}, "status": status});
    Arc::new(serde_json::from_value(session).unwrap())
}

fn room(members: usize, sessions: &[Arc<LabSession>]) -> Room {
    let steps: Vec<_> = (0..50)
        .map(|n| json!({"id": format!("s{n}"), "title": "Step", "task": "", "check": "true"}))
        .collect();
    let lab = json!({"metadata": {"name": "intro"}, "spec": {"steps": steps}});
    let roster: Vec<_> = (0..members).map(|n| json!({"user": format!("u{n}")})).collect();
    let metadata = json!({"name": "monday", "generation": members});
    let class = json!({"metadata": metadata, "spec": {"lab": "intro", "members": roster}});
    Room {
        class: Arc::new(serde_json::from_value(class).unwrap()),
        lab: Some(Arc::new(serde_json::from_value(lab).unwrap())),
        sessions: sessions.to_vec(),
        now: Timestamp::UNIX_EPOCH,
    }
}

/// What the docs tell a reader of the stream to do.
fn apply(grades: &mut Value, update: Update) {
    let changes = match update {
        Update::Whole(whole) => return *grades = json!(whole),
        Update::Rows(changes) => changes,
    };
    for change in changes {
        let rows = grades["learners"].as_array_mut().unwrap();
        let row = rows.iter_mut().find(|row| row["user"] == change["user"]).unwrap();
        for (name, value) in change.as_object().unwrap() {
            match (name.as_str(), value) {
                ("session", Value::Object(fields)) => {
                    fields.iter().for_each(|(name, value)| row["session"][name] = value.clone());
                }
                ("steps", Value::Array(steps)) => {
                    for old in row["steps"].as_array_mut().unwrap() {
                        *old = steps.iter().find(|step| step["id"] == old["id"]).unwrap_or(old).clone();
                    }
                }
                _ => row[name] = value.clone(),
            }
        }
    }
}

#[test]
fn a_pass_is_one_small_change_whatever_the_size_of_the_class_and_the_lab() {
    let passed = json!({"steps": [{"id": "s0", "passed": true, "attempts": 1}]});
    let (old, new) = (session("a", "u7", 1, json!({})), session("a", "u7", 2, passed));
    let Some(Update::Rows(changes)) = room(3000, &[new]).quickly_since(&room(3000, &[old])) else {
        panic!("not rows")
    };
    let [change] = &changes[..] else { panic!("{changes:?}") };
    assert_eq!((&change["user"], &change["passed"]), (&json!("u7"), &json!(1)));
    assert!(change.to_string().len() < 500, "{change}");
}

#[test]
fn whoever_applies_the_updates_has_the_grades() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut members, mut sessions) = (3, Vec::new());
    let mut old = room(members, &sessions);
    let mut held = json!(old.grades());
    for version in 1..200 {
        let number = random.usize(..8);
        let name = format!("session-{number}");
        sessions.retain(|session: &Arc<LabSession>| session.name_any() != name);
        let id = random.choice(["s0", "s0", "s1", "s1", "s2", "lost-a", "lost-b"]).unwrap();
        let step = json!({"id": id, "passed": random.bool(), "attempts": random.i32(1..5), "message": name});
        let status = json!({"phase": random.choice(["Ready", "Failed", "Ended"]), "steps": [step]});
        match random.u8(..10) {
            0 => members = random.usize(2..6),
            1 | 2 => {}
            _ => sessions.push(session(&name, &format!("u{}", number % 5), version, status)),
        }
        let new = room(members, &sessions);
        apply(&mut held, new.quickly_since(&old).unwrap_or_else(|| new.since(&old)));
        assert_eq!(held, json!(new.grades()), "at version {version}");
        old = new;
    }
}
