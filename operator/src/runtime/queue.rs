//! The one work queue. A key waits at most once and is never worked on twice at a time.
//!
//! Each controller has a [`Lane`] with workers of its own, so a dead webhook receiver holds nothing else up.
//! What the lanes share is priority. The API server's writes set the pace of a rush of starts, so while
//! [`Priority::Urgent`] work keeps coming in any lane, background work waits in all of them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use labyard_machine::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, debug, info_span, warn};

use super::api::Error;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// Watches bring every change; this only bounds the harm of one that was somehow missed.
const RESYNC: Duration = Duration::from_secs(3600);
/// A rush is this many urgent reconciles within `RUSH_WINDOW`, or at once: on a slow API server few begin.
const RUSH: usize = 6;
const RUSH_WINDOW: Duration = Duration::from_millis(500);
/// Errors that go on for this long are worth a place in an object's status.
const LASTING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Somebody is waiting for it.
    Urgent,
    Normal,
    /// What a reconcile has put off with [`Next::defer`]. It runs only when there is no rush, or when it is overdue.
    Background,
}

impl Priority {
    /// How long more urgent work may keep going ahead of this.
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Urgent => 0,
            Self::Normal => 1,
            Self::Background => 10,
        })
    }
}

/// What a reconcile is told of its turn.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// False in a rush: leave what can wait, and [defer](Next::defer) it.
    pub allows_background: bool,
    /// Reconciles of this key have been failing for a while, so another error is no passing one.
    pub is_failing: bool,
}

/// When a reconcile wants to run again, if nothing changes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Next {
    /// `None` if the object is gone, or will never need anything again.
    at: Option<Timestamp>,
    is_deferred: bool,
}

impl Next {
    pub const NEVER: Self = Self { at: None, is_deferred: false };
    pub const ON_CHANGE: Self = Self::at(Timestamp::MAX);

    pub const fn at(time: Timestamp) -> Self {
        Self { at: Some(time), is_deferred: false }
    }

    /// The earliest of these times that is still to come.
    pub fn earliest(now: Timestamp, times: impl IntoIterator<Item = Option<Timestamp>>) -> Self {
        times.into_iter().flatten().filter(|&time| time > now).min().map_or(Self::ON_CHANGE, Self::at)
    }

    /// If work was left for later, also asks for a turn that allows background work.
    pub fn defer(self, is_deferred: bool) -> Self {
        Self { is_deferred, ..self }
    }
}

/// Is told of each reconcile: its lane, its outcome and how long it took.
type Observer = Box<dyn Fn(&str, &str, Duration) + Send + Sync>;

pub struct Queue {
    /// When the latest [`RUSH`] urgent reconciles began.
    urgent: Mutex<VecDeque<Instant>>,
    /// How many are under way, in all lanes.
    urgent_running: AtomicUsize,
    observer: Observer,
}

impl Queue {
    pub fn new(observer: impl Fn(&str, &str, Duration) + Send + Sync + 'static) -> Arc<Self> {
        let observer = Box::new(observer);
        Arc::new(Self { urgent: Mutex::default(), urgent_running: AtomicUsize::new(0), observer })
    }

    /// `name` is the controller's, in logs and metrics.
    pub fn lane(self: &Arc<Self>, name: &str, workers: usize) -> Arc<Lane> {
        let (queue, name) = (self.clone(), name.to_owned());
        Arc::new(Lane { queue, name, workers, state: Mutex::default(), changed: Notify::new() })
    }

    fn note_urgent(&self, now: Instant) {
        let mut urgent = self.urgent.lock();
        urgent.push_front(now);
        urgent.truncate(RUSH);
        self.urgent_running.fetch_add(1, Ordering::Relaxed);
    }

    /// When the rush ends, if there is one and no more urgent work comes.
    fn rush_until(&self, now: Instant) -> Option<Instant> {
        if self.urgent_running.load(Ordering::Relaxed) >= RUSH {
            return Some(now + RUSH_WINDOW);
        }
        self.urgent.lock().get(RUSH - 1).map(|&began| began + RUSH_WINDOW).filter(|&end| end > now)
    }
}

pub struct Lane {
    queue: Arc<Queue>,
    pub name: String,
    workers: usize,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Urgent and normal keys, each due when its patience runs out.
    waiting: Schedule,
    /// Likewise for background work. A key keeps its place here while it is also reconciled for other reasons.
    deferred: Schedule,
    timers: Schedule,
    urgent: BTreeSet<Key>,
    urgent_running: BTreeSet<Key>,
    /// With the priority at which each was added again meanwhile, if it was.
    running: HashMap<Key, Option<Priority>>,
    /// How many reconciles in a row have failed, and since when for a cause other than a lost race.
    failures: HashMap<Key, (u32, Option<Instant>)>,
}

/// Keys in the order in which they are due, and then in the order in which they came.
#[derive(Default)]
struct Schedule {
    order: BTreeSet<((Instant, u64), Key)>,
    due: HashMap<Key, (Instant, u64)>,
    added: u64,
}

impl Schedule {
    /// A key that is due earlier already stays so.
    fn add(&mut self, key: Key, due: Instant) {
        if self.due(&key).is_none_or(|existing| due < existing) {
            self.remove(&key);
            self.added += 1;
            self.order.insert(((due, self.added), key.clone()));
            self.due.insert(key, (due, self.added));
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some((key, due)) = self.due.remove_entry(key) {
            self.order.remove(&(due, key));
        }
    }

    fn due(&self, key: &Key) -> Option<Instant> {
        self.due.get(key).map(|(due, _)| *due)
    }

    fn iter(&self) -> impl Iterator<Item = (Instant, &Key)> {
        self.order.iter().map(|((due, _), key)| (*due, key))
    }
}

impl State {
    fn add(&mut self, key: Key, priority: Priority, now: Instant) {
        let due = now + priority.patience();
        match (priority, self.running.get_mut(&key)) {
            (_, Some(again)) => *again = Some(again.map_or(priority, |earlier| earlier.min(priority))),
            (Priority::Background, None) => self.deferred.add(key, due),
            (_, None) => {
                self.urgent.extend((priority == Priority::Urgent).then(|| key.clone()));
                self.waiting.add(key, due);
            }
        }
    }

    fn first_deferred(&self) -> Option<(Instant, &Key)> {
        self.deferred.iter().find(|(_, key)| !self.running.contains_key(key))
    }
}

impl Lane {
    pub fn add(&self, key: Key, priority: Priority) {
        self.state.lock().add(key, priority, Instant::now());
        self.changed.notify_one();
    }

    /// Adds the key at normal priority after `delay`, or keeps an earlier time that it already has.
    pub fn add_after(&self, key: Key, delay: Duration) {
        self.state.lock().timers.add(key, Instant::now() + delay);
        self.changed.notify_one();
    }

    /// How many keys are waiting or being worked on, background work aside.
    pub fn depth(&self) -> usize {
        let state = self.state.lock();
        state.waiting.due.len() + state.running.len()
    }

    /// Reconciles keys for as long as the future is polled.
    pub async fn run<C, F>(&self, context: Arc<C>, reconcile: fn(Arc<C>, Key, Turn) -> F)
    where
        F: Future<Output = Result<Next, Error>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        let mut keys = HashMap::new();
        loop {
            while running.len() < self.workers {
                let Some((key, turn)) = self.take(Instant::now()) else { break };
                let span = info_span!("reconcile", controller = self.name, object = %key);
                let task = running.spawn(reconcile(context.clone(), key.clone(), turn).instrument(span));
                keys.insert(task.id(), (key, Instant::now()));
            }
            tokio::select! {
                Some(joined) = running.join_next_with_id() => {
                    // Even a panic costs only its own object.
                    let (id, outcome) = joined.unwrap_or_else(|panic| (panic.id(), Err(Error::Panicked)));
                    if let Some((key, began)) = keys.remove(&id) {
                        let label = match &outcome {
                            Ok(_) => "ok",
                            Err(Error::Stale) => "stale",
                            Err(_) => "error",
                        };
                        (self.queue.observer)(&self.name, label, began.elapsed());
                        self.finish(key, outcome, Instant::now());
                    }
                }
                () = tokio::time::sleep_until(self.next_wake(Instant::now())), if running.len() < self.workers => {}
                () = self.changed.notified() => {}
            }
        }
    }

    fn take(&self, now: Instant) -> Option<(Key, Turn)> {
        let mut state = self.state.lock();
        let fired: Vec<Key> =
            state.timers.iter().take_while(|(due, _)| *due <= now).map(|(_, key)| key.clone()).collect();
        for key in fired {
            state.timers.remove(&key);
            state.add(key, Priority::Normal, now);
        }
        let is_calm = self.queue.rush_until(now).is_none();
        let deferred = state.first_deferred().filter(|(due, _)| is_calm || *due <= now);
        let key = state.waiting.iter().next().into_iter().chain(deferred).min()?.1.clone();

        state.waiting.remove(&key);
        state.timers.remove(&key);
        state.running.insert(key.clone(), None);
        if state.urgent.remove(&key) {
            state.urgent_running.insert(key.clone());
            self.queue.note_urgent(now);
        }
        let failing_since = state.failures.get(&key).and_then(|(_, since)| *since);
        let turn = Turn {
            allows_background: is_calm || state.deferred.due(&key).is_some_and(|due| due <= now),
            is_failing: failing_since.is_some_and(|since| since + LASTING <= now),
        };
        if turn.allows_background {
            state.deferred.remove(&key);
        }
        Some((key, turn))
    }

    fn next_wake(&self, now: Instant) -> Instant {
        let state = self.state.lock();
        let deferred =
            state.first_deferred().map(|(due, _)| due.min(self.queue.rush_until(now).unwrap_or(now)));
        state
            .timers
            .iter()
            .next()
            .map(|(due, _)| due)
            .into_iter()
            .chain(deferred)
            .min()
            .unwrap_or(now + RESYNC)
    }

    fn finish(&self, key: Key, outcome: Result<Next, Error>, now: Instant) {
        let mut state = self.state.lock();
        let again = state.running.remove(&key).flatten();
        if state.urgent_running.remove(&key) {
            self.queue.urgent_running.fetch_sub(1, Ordering::Relaxed);
        }
        let (failures, since) = state.failures.remove(&key).unwrap_or_default();
        let delay = match outcome {
            Ok(next) => {
                match next.is_deferred {
                    true => state.add(key.clone(), Priority::Background, now),
                    false => state.deferred.remove(&key),
                }
                next.at.map(|time| Timestamp::now().duration_until(time).try_into().unwrap_or_default())
            }
            Err(Error::Stale) => {
                debug!(controller = self.name, object = %key, "lost a race; deciding again");
                state.failures.insert(key.clone(), (failures + 1, since));
                Some(if failures < 3 { Duration::ZERO } else { backoff(failures) })
            }
            Err(error) => {
                warn!(controller = self.name, object = %key, %error, "reconcile failed; trying again");
                state.failures.insert(key.clone(), (failures + 1, since.or(Some(now))));
                Some(backoff(failures))
            }
        };
        if let Some(delay) = delay {
            state.timers.add(key.clone(), now + delay.min(RESYNC));
        }
        if let Some(priority) = again {
            state.add(key, priority, now);
        }
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(1 << failures.min(16)).min(LAST_RETRY).mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests;
