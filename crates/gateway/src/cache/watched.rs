//! A copy of one kind of object in one namespace, which a watch keeps current.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

/// How long the reply to a write waits for the watch to show that write.
const CATCH_UP: Duration = Duration::from_secs(1);
/// A watch that has gone silent without an error is replaced after this many seconds.
const WATCH_SECONDS: u32 = 60;
/// Objects in one page of a list. A Secret has 27 kB of user-data.
const PAGE: u32 = 200;
/// The pause after a failure, unless the list was slow. Then it is longer, so that lists cannot follow without a break.
const BACKOFF: Duration = Duration::from_secs(1);

/// What objects are looked up by, and what a subscriber is woken for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Name(String),
    User(String),
    /// The value of the class label.
    Class(String),
    Undecodable,
}

/// What is kept of an object, and the keys that it has besides its name.
pub struct Entry<T> {
    pub value: T,
    pub keys: Vec<Key>,
}

/// A write that the gateway has made.
pub enum Write {
    Stored { version: u64 },
    Deleted,
}

/// The API server numbers the changes to each kind in order.
pub fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

pub struct Watched<T> {
    state: Mutex<State<T>>,
    /// Signalled after every event.
    progress: watch::Sender<()>,
}

struct State<T> {
    objects: HashMap<String, Entry<T>>,
    index: HashMap<Key, BTreeSet<String>>,
    subscribers: HashMap<Key, watch::Sender<()>>,
    /// Whether the list is complete, and the watch has not failed since.
    is_listed: bool,
    /// Whether a list is under way, or the first is about to be.
    is_listing: bool,
    /// The latest version that the watch has shown.
    seen: u64,
    /// The latest version that was written and that the watch was too slow to show.
    overdue: u64,
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        let state = State {
            objects: HashMap::new(),
            index: HashMap::new(),
            subscribers: HashMap::new(),
            is_listed: false,
            is_listing: true,
            seen: 0,
            overdue: 0,
        };
        Self { state: Mutex::new(state), progress: watch::Sender::new(()) }
    }
}

impl<T: Clone> Watched<T> {
    /// `None` if there is no such object, or if the copy may be out of date.
    pub fn get(&self, name: &str) -> Option<T> {
        self.look_up(name).flatten()
    }

    /// The object, if there is one. `None` only if the copy may be out of date.
    pub fn look_up(&self, name: &str) -> Option<Option<T>> {
        let state = self.state.lock();
        state.is_current().then(|| state.objects.get(name).map(|entry| entry.value.clone()))
    }

    /// The object as the watch last showed it, which may be out of date.
    pub fn last_seen(&self, name: &str) -> Option<T> {
        self.state.lock().objects.get(name).map(|entry| entry.value.clone())
    }

    /// The objects that have the key, in the order of their names. `None` if the copy may be out of date.
    pub fn with_key(&self, key: &Key) -> Option<Vec<T>> {
        let state = self.state.lock();
        let entries = state.index.get(key).into_iter().flatten().filter_map(|name| state.objects.get(name));
        state.is_current().then(|| entries.map(|entry| entry.value.clone()).collect())
    }

    /// Every object, in the order of their names. `None` if the copy may be out of date.
    pub fn all(&self) -> Option<Vec<T>> {
        let state = self.state.lock();
        let mut entries: Vec<_> = state.objects.iter().collect();
        entries.sort_by_key(|(name, _)| *name);
        state.is_current().then(|| entries.into_iter().map(|(_, entry)| entry.value.clone()).collect())
    }
}

impl<T> Watched<T> {
    pub fn subscribe(self: &Arc<Self>, key: Key) -> Subscription<T> {
        let changes = self.state.lock().subscribers.entry(key.clone()).or_default().subscribe();
        Subscription { watched: self.clone(), key, changes }
    }

    /// Returns once no list is under way, whether it has succeeded or failed.
    pub async fn wait_for_list(&self) {
        drop(self.progress.subscribe().wait_for(|()| !self.state.lock().is_listing).await);
    }

    /// Returns once the copy is up to date, and has shown at least this version.
    pub async fn wait_for_version(&self, version: u64) {
        let has_shown = |state: &State<T>| state.is_current() && state.seen >= version;
        drop(self.progress.subscribe().wait_for(|()| has_shown(&self.state.lock())).await);
    }

    /// Returns once no read can miss the write: either the watch has shown it, or the copy is not used until it has.
    pub async fn catch_up(&self, name: &str, write: Write) {
        let is_shown = |state: &State<T>| match write {
            Write::Stored { version } => state.seen >= version,
            Write::Deleted => !state.objects.contains_key(name),
        };
        let mut progress = self.progress.subscribe();
        let shown = progress.wait_for(|()| {
            let state = self.state.lock();
            !state.is_listed || is_shown(&state)
        });
        drop(timeout(CATCH_UP, shown).await);
        let mut state = self.state.lock();
        if !is_shown(&state) {
            let version = if let Write::Stored { version } = write { version } else { state.seen + 1 };
            state.overdue = state.overdue.max(version);
            state.wake(name);
        }
    }

    /// Lists and watches for as long as it is polled. After a failure the copy is not used until a new list is in.
    pub async fn follow<K>(self: Arc<Self>, api: Api<K>, labels: String, keep: fn(K) -> Entry<T>)
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let config = watcher::Config::default().labels(&labels).timeout(WATCH_SECONDS).page_size(PAGE);
        let mut is_failing = false;
        loop {
            let (began, mut pause) = (Instant::now(), BACKOFF);
            self.state.lock().is_listing = true;
            let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::InitDone) => {
                        (is_failing, pause) = (false, pause.max(4 * began.elapsed()).min(30 * BACKOFF));
                        self.apply(Event::InitDone, keep);
                    }
                    Ok(event) => self.apply(event, keep),
                    Err(error) => {
                        if !std::mem::replace(&mut is_failing, true) {
                            tracing::warn!(url = api.resource_url(), %error, "a watch of the gateway failed");
                        }
                        break;
                    }
                }
            }
            self.state.lock().is_listing = false;
            self.apply(Event::Init, keep);
            // A watch that had lasted has given the API server its break already.
            sleep(pause.saturating_sub(began.elapsed()).max(BACKOFF.mul_f64(0.25 + fastrand::f64() / 2.0)))
                .await;
        }
    }

    fn apply<K: Resource>(&self, event: Event<K>, keep: fn(K) -> Entry<T>) {
        let mut state = self.state.lock();
        match event {
            // Versions start again if etcd has been restored.
            Event::Init => {
                (state.is_listed, state.seen, state.overdue) = (false, 0, 0);
                (state.objects, state.index) = Default::default();
            }
            Event::InitDone => {
                (state.is_listed, state.is_listing) = (true, false);
                state.subscribers.values().for_each(|subscriber| subscriber.send_replace(()));
            }
            Event::InitApply(object) | Event::Apply(object) => {
                state.replace(object.name_any(), version(&object), Some(keep(object)));
            }
            Event::Delete(object) => state.replace(object.name_any(), version(&object), None),
        }
        drop(state);
        self.progress.send_replace(());
    }
}

impl<T> State<T> {
    fn is_current(&self) -> bool {
        self.is_listed && self.seen >= self.overdue
    }

    fn replace(&mut self, name: String, version: u64, new: Option<Entry<T>>) {
        self.seen = self.seen.max(version);
        // Anybody who was woken during a list would go to the API server. Its end wakes them all.
        if self.is_listed {
            self.wake(&name);
        }
        for key in self.objects.remove(&name).into_iter().flat_map(|old| old.keys) {
            if self.index.get_mut(&key).is_some_and(|names| names.remove(&name) && names.is_empty()) {
                self.index.remove(&key);
            }
        }
        if let Some(new) = new {
            for key in &new.keys {
                self.index.entry(key.clone()).or_default().insert(name.clone());
            }
            self.objects.insert(name.clone(), new);
            if self.is_listed {
                self.wake(&name);
            }
        }
    }

    fn wake(&self, name: &str) {
        let own = Key::Name(name.to_owned());
        let keys = self.objects.get(name).into_iter().flat_map(|entry| &entry.keys).chain([&own]);
        for subscriber in keys.filter_map(|key| self.subscribers.get(key)) {
            subscriber.send_replace(());
        }
    }
}

/// Says that an object with its key may have changed. Changes that come while nobody waits count as one.
pub struct Subscription<T> {
    watched: Arc<Watched<T>>,
    key: Key,
    changes: watch::Receiver<()>,
}

impl<T> Subscription<T> {
    pub async fn changed(&mut self) {
        // The sender is removed only with its last subscription.
        self.changes.changed().await.ok();
    }
}

impl<T> Drop for Subscription<T> {
    fn drop(&mut self) {
        let mut state = self.watched.state.lock();
        // The receiver goes under the lock, so that of two that are dropped at once the second sees none left.
        self.changes = self.watched.progress.subscribe();
        if state.subscribers.get(&self.key).is_some_and(watch::Sender::is_closed) {
            state.subscribers.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests;
