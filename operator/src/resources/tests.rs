use serde_json::Value;

use super::*;

fn store(
    sessions: impl IntoIterator<Item = (String, Option<&'static str>, Value, Value)>,
) -> Arc<Store<LabSession>> {
    let store = Store::new(&Client::new(axum::Router::new(), "labs"), &[]);
    for (index, (name, class, spec, status)) in sessions.into_iter().enumerate() {
        let annotations = class.map(|class| json!({names::CLASS_LABEL: class}));
        let metadata = json!({
            "namespace": "labs", "name": name, "uid": name, "resourceVersion": (index + 1).to_string(),
            "annotations": annotations,
        });
        store.remember(
            serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap(),
        );
    }
    store
}

fn names_of(sessions: &[Arc<LabSession>]) -> Vec<&str> {
    sessions.iter().filter_map(|session| session.metadata.name.as_deref()).collect()
}

#[tokio::test]
async fn an_ended_session_is_looked_at_only_while_something_depends_on_it() {
    let ended = json!({"phase": "Ended", "outOf": ["a"]});
    let statuses = [
        ("waiting", Value::Null),
        ("ended", ended.clone()),
        ("going", ended),
        ("failed", json!({"phase": "Failed"})),
        ("lost", json!({"phase": "Failed", "inUse": true})),
        ("kept", json!({"phase": "Ended", "outOf": [], "diskKeptUntil": "2027-01-01T00:00:00Z"})),
        ("unscored", json!({"phase": "Ended"})),
    ];
    let store =
        store(statuses.map(|(name, status)| (name.to_owned(), None, json!({"lab": "intro"}), status)));
    assert_eq!(names_of(&store.live_and("labs", ["going", "gone"])), ["waiting", "going", "lost"]);
    assert_eq!(names_of(&store.find(Group::KeepingDisk("labs"))), ["kept"]);
    let lab = Key::new("labs", "intro");
    assert_eq!(names_of(&store.find(Group::Lab(&lab))), ["failed", "lost", "unscored", "waiting"]);
}

#[tokio::test]
async fn relatives_are_those_that_a_search_of_every_session_finds() {
    let mut random = fastrand::Rng::with_seed(1);
    let store = store((0..200).map(|index| {
        let mut spec = json!({"user": random.choice([None, Some("a"), Some("b")])});
        if let Some(field) = random.choice([None, Some("continues"), Some("reviews")]).flatten() {
            spec[field] = json!(format!("s{}", random.usize(..60)));
        }
        (format!("s{index}"), random.choice([None, None, Some("x"), Some("y")]).flatten(), spec, Value::Null)
    }));
    let all = store.valid_in("labs");
    for session in &all {
        let is_relative =
            |other: &&Arc<LabSession>| *other != session && members::are_related(session, other);
        let expected: Vec<_> = all.iter().filter(is_relative).cloned().collect();
        assert_eq!(names_of(&store.relatives_of(session)), names_of(&expected));
    }
}
