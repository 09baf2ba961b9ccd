//! A first-come work queue. A key waits at most once and is never worked on twice at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, debug, info_span, warn};

use super::Key;
use super::api::Error;
use crate::metrics::Metrics;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// Watches bring every change; this only bounds the harm of one that was somehow missed.
const RESYNC: Duration = Duration::from_secs(3600);

/// When a reconcile wants to run again, if nothing changes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// The object is gone.
    Never,
    OnChange,
    At(Timestamp),
}

impl Next {
    /// The earliest of these times that is still to come.
    pub fn earliest(now: Timestamp, times: impl IntoIterator<Item = Option<Timestamp>>) -> Self {
        times.into_iter().flatten().filter(|&time| time > now).min().map_or(Self::OnChange, Self::At)
    }
}

pub struct Queue {
    /// The controller, in logs and metrics.
    pub name: String,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Key>,
    marks: HashMap<Key, Mark>,
    timers: BTreeSet<(Instant, Key)>,
    due: HashMap<Key, Instant>,
    failures: HashMap<Key, u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Waiting,
    Running,
    RunningAndStale,
}

impl Queue {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), state: Mutex::default(), changed: Notify::new() }
    }

    pub fn add(&self, key: Key) {
        self.state.lock().add(key);
        self.changed.notify_one();
    }

    /// Adds the key after `delay`, or keeps an earlier time that it already has.
    pub fn add_after(&self, key: Key, delay: Duration) {
        self.state.lock().schedule(key, Instant::now() + delay);
        self.changed.notify_one();
    }

    /// How many keys are waiting or being worked on.
    pub fn depth(&self) -> usize {
        self.state.lock().marks.len()
    }

    /// Reconciles keys, at most `workers` at a time, for as long as the future is polled.
    pub async fn run<C, F>(
        &self,
        workers: usize,
        metrics: &Metrics,
        context: &Arc<C>,
        reconcile: fn(Arc<C>, Key) -> F,
    ) where
        F: Future<Output = Result<Next, Error>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        let mut keys = HashMap::new();
        loop {
            while running.len() < workers {
                let Some(key) = self.state.lock().take(Instant::now()) else { break };
                let span = info_span!("reconcile", controller = self.name, object = %key);
                keys.insert(
                    running.spawn(reconcile(context.clone(), key.clone()).instrument(span)).id(),
                    (key, Instant::now()),
                );
            }
            let next_timer =
                self.state.lock().timers.first().map_or(Instant::now() + RESYNC, |(due, _)| *due);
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
                        metrics.reconciled(&self.name, label, began.elapsed());
                        self.finish(key, outcome);
                    }
                }
                () = tokio::time::sleep_until(next_timer), if running.len() < workers => {}
                () = self.changed.notified() => {}
            }
        }
    }

    fn finish(&self, key: Key, outcome: Result<Next, Error>) {
        let mut state = self.state.lock();
        let failures = state.failures.remove(&key).unwrap_or(0);
        let delay = match outcome {
            Ok(Next::Never) => None,
            Ok(Next::OnChange) => Some(RESYNC),
            Ok(Next::At(time)) => Some(Timestamp::now().duration_until(time).try_into().unwrap_or_default()),
            Err(error) => {
                state.failures.insert(key.clone(), failures + 1);
                let is_race = matches!(error, Error::Stale);
                if is_race {
                    debug!(controller = self.name, object = %key, "lost a race; deciding again");
                } else {
                    warn!(controller = self.name, object = %key, %error, "reconcile failed; trying again");
                }
                Some(if is_race && failures < 3 { Duration::ZERO } else { backoff(failures) })
            }
        };
        if let Some(delay) = delay {
            state.schedule(key.clone(), Instant::now() + delay.min(RESYNC));
        }
        if state.marks.remove(&key) == Some(Mark::RunningAndStale) {
            state.add(key);
        }
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(1 << failures.min(16)).min(LAST_RETRY).mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl State {
    fn add(&mut self, key: Key) {
        match self.marks.get_mut(&key) {
            Some(Mark::Waiting) => {}
            Some(mark) => *mark = Mark::RunningAndStale,
            None => {
                self.marks.insert(key.clone(), Mark::Waiting);
                self.waiting.push_back(key);
            }
        }
    }

    fn schedule(&mut self, key: Key, due: Instant) {
        if self.due.get(&key).is_none_or(|&existing| due < existing) {
            self.cancel_timer(&key);
            self.timers.insert((due, key.clone()));
            self.due.insert(key, due);
        }
    }

    fn cancel_timer(&mut self, key: &Key) {
        if let Some((key, due)) = self.due.remove_entry(key) {
            self.timers.remove(&(due, key));
        }
    }

    fn take(&mut self, now: Instant) -> Option<Key> {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.cancel_timer(&key);
            self.add(key);
        }
        let key = self.waiting.pop_front()?;
        self.cancel_timer(&key);
        self.marks.insert(key.clone(), Mark::Running);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key::new("labs", name)
    }

    fn take(queue: &Queue, later: u64) -> Option<Key> {
        queue.state.lock().take(Instant::now() + Duration::from_secs(later))
    }

    #[test]
    fn a_key_that_changes_while_it_runs_goes_to_the_back_once() {
        let queue = Queue::new("test");
        ["a", "a", "b"].into_iter().for_each(|name| queue.add(key(name)));
        assert_eq!(take(&queue, 0), Some(key("a")));
        ["a", "a"].into_iter().for_each(|name| queue.add(key(name)));
        assert_eq!([take(&queue, 0), take(&queue, 0)], [Some(key("b")), None]);
        queue.finish(key("a"), Ok(Next::Never));
        assert_eq!([take(&queue, 0), take(&queue, 0)], [Some(key("a")), None]);
    }

    #[test]
    fn the_earlier_of_two_timers_wins_and_fires_once() {
        let queue = Queue::new("test");
        [500, 100, 300]
            .into_iter()
            .for_each(|seconds| queue.add_after(key("a"), Duration::from_secs(seconds)));
        assert_eq!([take(&queue, 0), take(&queue, 200)], [None, Some(key("a"))]);
        queue.finish(key("a"), Ok(Next::Never));
        assert_eq!(take(&queue, 1000), None);
    }
}
