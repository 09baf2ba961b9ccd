//! A watch cache that keeps a summary of each object, and that our own writes go through.

mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Resource;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;
use labyard_machine::Key;
use parking_lot::RwLock;

/// A watch that resumes says nothing, so it counts as mended once its errors have stopped for this long.
const ERROR_GAP: Duration = Duration::from_secs(10);

const ALL: &str = "";

/// What is cached of an object.
pub trait Summary: Send + Sync + 'static {
    /// The groups that [`Cache::tagged`] finds this object in.
    fn tags(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Told of each change, with the summary before and after it.
type Listener<T> = Box<dyn Fn(&Key, Option<&T>, Option<&T>) + Send + Sync>;

pub struct Cache<T> {
    /// One for each watched namespace, or a single one under [`ALL`].
    shards: BTreeMap<String, RwLock<State<T>>>,
    listener: OnceLock<Listener<T>>,
}

struct State<T> {
    entries: BTreeMap<Arc<Key>, Entry<T>>,
    tags: BTreeSet<(Box<str>, Arc<Key>)>,
    /// The newest resourceVersion that the watch has delivered.
    watched: u64,
    /// How many lists have begun. An entry that a list neither returned nor saw written is gone.
    lists: u64,
    sync: Synced,
    /// Since when the shard has followed the cluster without a long break.
    current_since: Timestamp,
    /// The first and the latest of an unbroken run of errors.
    errors: Option<(Instant, Instant)>,
}

struct Entry<T> {
    summary: Arc<T>,
    version: u64,
    first_version: u64,
    list: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Synced {
    NotYet,
    /// The operator is confined to some namespaces, and may not read this one: it has usually been deleted.
    Forbidden,
    /// The API server does not have this kind.
    NoSuchKind,
    Yes,
}

fn version(meta: &ObjectMeta) -> u64 {
    meta.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<T: Summary> Cache<T> {
    /// A cache of these namespaces, or of all if there are none.
    pub fn new(namespaces: &[String]) -> Self {
        let state = || State {
            entries: BTreeMap::new(),
            tags: BTreeSet::new(),
            watched: 0,
            lists: 0,
            sync: Synced::NotYet,
            current_since: Timestamp::MIN,
            errors: None,
        };
        let scopes = namespaces.iter().cloned().chain(namespaces.is_empty().then(|| ALL.to_owned()));
        Self {
            shards: scopes.map(|scope| (scope, RwLock::new(state()))).collect(),
            listener: OnceLock::new(),
        }
    }

    fn shard(&self, namespace: &str) -> Option<&RwLock<State<T>>> {
        self.shards.get(ALL).or_else(|| self.shards.get(namespace))
    }

    fn gather<R>(&self, read: impl Fn(&State<T>) -> Vec<R>) -> Vec<R> {
        self.shards.values().flat_map(|shard| read(&shard.read())).collect()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.shard(&key.namespace)?.read().entries.get(key).map(|entry| entry.summary.clone())
    }

    pub fn keys(&self) -> Vec<Key> {
        self.gather(|state| state.entries.keys().map(|key| Key::clone(key)).collect())
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.gather(|state| state.entries.values().map(|entry| entry.summary.clone()).collect())
    }

    /// A namespace's objects, in the order in which they were first seen.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        let Some(state) = self.shard(namespace).map(RwLock::read) else { return Vec::new() };
        let from_start = state.entries.range(Key::new(namespace, "")..);
        in_order(from_start.take_while(|(key, _)| key.namespace == namespace).map(|(_, entry)| entry))
    }

    /// Likewise, but only those that have one of these tags or names.
    pub fn select<'a>(
        &self,
        namespace: &str,
        tags: &[String],
        names: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Arc<T>> {
        let Some(state) = self.shard(namespace).map(RwLock::read) else { return Vec::new() };
        let named: Vec<_> = names.into_iter().map(|name| Key::new(namespace, name)).collect();
        let keys: BTreeSet<&Key> = tags.iter().flat_map(|tag| state.keys_tagged(tag)).chain(&named).collect();
        in_order(keys.into_iter().filter_map(|key| state.entries.get(key)))
    }

    pub fn tagged(&self, tag: &str) -> Vec<Arc<T>> {
        self.gather(|state| {
            let entries = state.keys_tagged(tag).filter_map(|key| state.entries.get(key));
            entries.map(|entry| entry.summary.clone()).collect()
        })
    }

    /// Whether the cache holds all of a namespace's objects, and since when it has.
    pub fn synced(&self, namespace: &str) -> (Synced, Timestamp) {
        let state = self.shard(namespace).map(RwLock::read);
        state.map_or((Synced::NotYet, Timestamp::MIN), |state| (state.sync, state.current_since))
    }

    /// How long a watch has been failing.
    pub fn broken_for(&self) -> Duration {
        let since = self.shards.values().filter_map(|shard| shard.read().failing_since()).min();
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn on_change(&self, listener: impl Fn(&Key, Option<&T>, Option<&T>) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// Takes in an object that the API server has just returned, unless the watch has already passed it.
    pub fn put(&self, meta: &ObjectMeta, summary: Arc<T>) {
        self.change(Key::of(meta), |state, key| {
            let is_news = version(meta) > state.watched;
            is_news.then(|| state.replace(key, version(meta), Some(summary))).flatten()
        });
    }

    /// Drops an object that the API server has said is gone, unless another of its name has come meanwhile.
    pub fn forget(&self, key: &Key, is_gone: impl FnOnce(&T) -> bool) {
        self.change(key.clone(), |state, key| {
            is_gone(&state.entries.get(key)?.summary).then(|| state.replace(key, u64::MAX, None)).flatten()
        });
    }

    fn apply<K: Resource>(&self, shard: &RwLock<State<T>>, event: Event<K>, summarize: impl Fn(K) -> T) {
        let store = |object: K, exists: bool, in_order: bool| {
            let (key, version) = (Key::of(object.meta()), version(object.meta()));
            // Our own write has been summarised already.
            let is_same = |entry: &&Entry<T>| entry.version == version;
            let known = shard.read().entries.get(&key).filter(is_same).map(|entry| entry.summary.clone());
            let summary = exists.then(|| known.unwrap_or_else(|| Arc::new(summarize(object))));
            self.change(key, |state, key| {
                if in_order {
                    state.watched = version;
                    state.errors = None;
                }
                state.replace(key, version, summary)
            });
        };
        match event {
            Event::Apply(object) => store(object, true, true),
            Event::Delete(object) => store(object, false, true),
            Event::InitApply(object) => store(object, true, false),
            Event::Init => shard.write().lists += 1,
            Event::InitDone => self.finish_list(shard),
        }
    }

    fn finish_list(&self, shard: &RwLock<State<T>>) {
        let keys: Vec<Key> = shard.read().entries.keys().map(|key| Key::clone(key)).collect();
        for key in keys {
            self.change(key, |state, key| {
                let is_gone = state.entries.get(key)?.list != state.lists;
                is_gone.then(|| state.replace(key, u64::MAX, None)).flatten()
            });
        }
        let mut state = shard.write();
        if std::mem::replace(&mut state.sync, Synced::Yes) != Synced::Yes {
            state.current_since = Timestamp::now();
        }
        state.errors = None;
    }

    /// The listener runs after the lock is released, so that it may read this cache.
    fn change(&self, key: Key, edit: impl FnOnce(&mut State<T>, &Key) -> Option<Change<T>>) {
        let change = self.shard(&key.namespace).and_then(|shard| edit(&mut shard.write(), &key));
        if let (Some((old, new)), Some(listener)) = (change, self.listener.get()) {
            listener(&key, old.as_deref(), new.as_deref());
        }
    }
}

type Change<T> = (Option<Arc<T>>, Option<Arc<T>>);

fn in_order<'a, T: 'a>(entries: impl Iterator<Item = &'a Entry<T>>) -> Vec<Arc<T>> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|entry| entry.first_version);
    entries.into_iter().map(|entry| entry.summary.clone()).collect()
}

impl<T: Summary> State<T> {
    fn keys_tagged<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a Key> {
        let from_start = self.tags.range((Box::from(tag), Arc::default())..);
        from_start.take_while(move |(found, _)| **found == *tag).map(|(_, key)| &**key)
    }

    fn failing_since(&self) -> Option<Instant> {
        self.errors.filter(|(_, latest)| latest.elapsed() < ERROR_GAP).map(|(first, _)| first)
    }

    fn note_error(&mut self) {
        let since = self.failing_since().unwrap_or_else(Instant::now);
        self.errors = Some((since, Instant::now()));
        if since.elapsed() >= ERROR_GAP {
            self.current_since = Timestamp::now();
        }
    }

    /// Stores or removes an entry, unless a version at least as new is there.
    fn replace(&mut self, key: &Key, version: u64, summary: Option<Arc<T>>) -> Option<Change<T>> {
        if let Some(entry) = self.entries.get_mut(key) {
            // Our own patch can end an object's deletion, and its reply then has the version of the delete event.
            if entry.version > version || (entry.version == version && summary.is_some()) {
                entry.list = self.lists;
                return None;
            }
        }
        let (key, old) = self
            .entries
            .remove_entry(key)
            .map_or_else(|| (Arc::new(key.clone()), None), |(key, old)| (key, Some(old)));
        for tag in old.iter().flat_map(|old| old.summary.tags()) {
            self.tags.remove(&(tag.into(), key.clone()));
        }
        if let Some(summary) = summary.clone() {
            self.tags.extend(summary.tags().into_iter().map(|tag| (tag.as_str().into(), key.clone())));
            let first_version = old.as_ref().map_or(version, |old| old.first_version);
            self.entries.insert(key, Entry { summary, version, first_version, list: self.lists });
        }
        (old.is_some() || summary.is_some()).then(|| (old.map(|old| old.summary), summary))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    impl Summary for u64 {
        fn tags(&self) -> Vec<String> {
            vec![format!("version {self}")]
        }
    }

    fn object(name: &str, version: u64) -> ConfigMap {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            resource_version: Some(version.to_string()),
            ..Default::default()
        };
        ConfigMap { metadata, ..Default::default() }
    }

    fn deliver(cache: &Cache<u64>, events: impl IntoIterator<Item = Event<ConfigMap>>) {
        events
            .into_iter()
            .for_each(|event| cache.apply(&cache.shards[ALL], event, |object| version(&object.metadata)));
    }

    fn write(cache: &Cache<u64>, name: &str, version: u64) {
        cache.put(&object(name, version).metadata, Arc::new(version));
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_own_write() {
        let cache = Cache::new(&[]);
        write(&cache, "a", 7);
        deliver(&cache, [Event::Apply(object("a", 5)), Event::Delete(object("a", 6))]);
        assert_eq!(cache.get(&Key::new("", "a")).as_deref(), Some(&7));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let cache = Cache::new(&[]);
        deliver(&cache, [Event::Apply(object("a", 5)), Event::Delete(object("a", 6))]);
        write(&cache, "a", 5);
        assert_eq!(cache.keys(), []);
    }

    #[test]
    fn a_relist_drops_what_went_meanwhile_and_keeps_what_was_written_during_it() {
        let cache = Cache::new(&[]);
        deliver(&cache, [Event::Apply(object("gone", 1)), Event::Apply(object("kept", 2)), Event::Init]);
        write(&cache, "new", 3);
        deliver(&cache, [Event::InitApply(object("kept", 2)), Event::InitDone]);
        assert_eq!(cache.keys(), [Key::new("", "kept"), Key::new("", "new")]);
    }

    #[test]
    fn tags_follow_updates_and_arrival_order_does_not() {
        let cache = Cache::new(&[]);
        deliver(&cache, [object("b", 1), object("a", 2), object("b", 3)].map(Event::Apply));
        assert_eq!((cache.tagged("version 1").len(), cache.tagged("version 3").len()), (0, 1));
        assert_eq!(cache.in_namespace(""), [Arc::new(3), Arc::new(2)]);
    }
}
