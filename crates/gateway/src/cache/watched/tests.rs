use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::*;

fn object(name: &str, user: &str, version: u64) -> ConfigMap {
    let metadata = json!({"name": name, "resourceVersion": version.to_string(), "labels": {"user": user}});
    serde_json::from_value(json!({"metadata": metadata})).unwrap()
}

fn send(watched: &Watched<u64>, events: impl IntoIterator<Item = Event<ConfigMap>>) {
    for event in events {
        watched.apply(event, |object| Entry {
            value: version(&object),
            keys: vec![Key::User(object.labels()["user"].clone())],
        });
    }
}

fn listed() -> Arc<Watched<u64>> {
    let watched = Arc::default();
    send(&watched, [Event::Init, Event::InitApply(object("a", "ada", 1)), Event::InitDone]);
    watched
}

fn user(name: &str) -> Key {
    Key::User(name.into())
}

#[test]
fn the_copy_is_used_only_between_the_end_of_a_list_and_a_failure() {
    let watched = listed();
    assert_eq!((watched.get("a"), watched.with_key(&user("bob"))), (Some(1), Some(vec![])));
    send(&watched, [Event::Init, Event::InitApply(object("b", "bob", 2))]);
    assert_eq!((watched.get("b"), watched.with_key(&user("bob")), watched.all()), (None, None, None));
    send(&watched, [Event::InitDone]);
    assert_eq!(watched.all(), Some(vec![2]), "what was deleted meanwhile is gone");
}

#[test]
fn a_reader_can_wait_for_the_first_list() {
    assert!(Watched::<u64>::default().wait_for_list().now_or_never().is_none());
    assert!(listed().wait_for_list().now_or_never().is_some());
}

#[test]
fn a_change_wakes_the_keys_that_it_leaves_and_joins_and_nothing_is_left_behind() {
    let watched = listed();
    let keys = [Key::Name("a".into()), user("ada"), user("bob"), user("eve")];
    let mut subscriptions = keys.map(|key| watched.subscribe(key));
    let mut woken = || subscriptions.each_mut().map(|each| each.changed().now_or_never().is_some());
    send(&watched, [Event::Apply(object("a", "bob", 2))]);
    assert_eq!(woken(), [true, true, true, false]);
    assert_eq!([user("ada"), user("bob")].map(|key| watched.with_key(&key).unwrap()), [vec![], vec![2]]);
    send(&watched, [Event::Delete(object("a", "bob", 3))]);
    assert_eq!(woken(), [true, false, true, false]);
    send(&watched, [Event::Init, Event::InitDone]);
    assert_eq!(woken(), [true; 4]);

    drop(subscriptions);
    let state = watched.state.lock();
    assert!(state.index.is_empty() && state.subscribers.is_empty());
}

#[tokio::test]
async fn a_write_waits_for_the_watch_and_sets_the_copy_aside_if_that_is_late() {
    let watched = listed();
    let mut write = pin!(watched.catch_up("a", Write::Stored { version: 2 }));
    assert!(write.as_mut().now_or_never().is_none());
    send(&watched, [Event::Apply(object("a", "ada", 2))]);
    assert!(write.now_or_never().is_some());

    for (write, event) in [
        (Write::Stored { version: 3 }, Event::Apply(object("a", "ada", 3))),
        (Write::Deleted, Event::Delete(object("a", "ada", 4))),
    ] {
        watched.catch_up("a", write).await;
        assert_eq!(watched.all(), None);
        let next = watched.catch_up("b", Write::Stored { version: 9 }).now_or_never();
        assert!(next.is_none(), "a write that did not wait would keep the copy set aside");
        send(&watched, [event]);
        assert!(watched.all().is_some());
    }
}
