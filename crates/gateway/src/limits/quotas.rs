//! What each link, caller and session has used. Everything here is given the time, and does no I/O.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    CHECKS, CONFIRMATIONS, CONNECTIONS, CallerLimits, Exceeded, LINK_CONNECTIONS, LargeReplies, Limit,
    RESETS, Rate, TUNNELS,
};

/// The advice to a caller who has to wait for something else to end.
const SOON: Duration = Duration::from_secs(1);

/// A token bucket, kept as the time at which it will be full again.
pub struct Bucket {
    rate: Rate,
    full_at: Mutex<Option<Instant>>,
}

impl Bucket {
    pub fn new(rate: Rate) -> Self {
        Self { rate, full_at: Mutex::new(None) }
    }

    /// Takes a token, or says how long it is until there is one.
    pub fn take(&self, now: Instant) -> Result<(), Duration> {
        let mut full_at = self.full_at.lock();
        let from = full_at.unwrap_or(now).max(now);
        let wait = (from - now).saturating_sub(self.rate.interval * (self.rate.burst - 1));
        if !wait.is_zero() {
            return Err(wait);
        }
        *full_at = Some(from + self.rate.interval);
        Ok(())
    }

    /// Like [`Self::take`], with a refusal that gives the rate of `what`.
    pub fn spend(&self, limit: Limit, what: &str, now: Instant) -> Result<(), Exceeded> {
        self.take(now).map_err(|retry_after| {
            let rule =
                format!("{what} are limited to {}; try again in {}s", self.rate, retry_after.as_secs() + 1);
            Exceeded { limit, rule, retry_after }
        })
    }

    /// Takes tokens for work that has been done, even if that leaves a debt.
    fn charge(&self, tokens: u32, now: Instant) {
        let mut full_at = self.full_at.lock();
        *full_at = Some(full_at.unwrap_or(now).max(now) + self.rate.interval * tokens);
    }

    /// Gives back a token that was taken for something that did not happen.
    pub fn refund(&self) {
        let mut full_at = self.full_at.lock();
        *full_at = full_at.and_then(|time| time.checked_sub(self.rate.interval));
    }

    pub(super) fn is_full(&self, now: Instant) -> bool {
        self.full_at.lock().is_none_or(|time| time <= now)
    }
}

/// Something that is kept for a key, until it is no different from a new one.
pub trait Expires {
    fn has_expired(&self, now: Instant) -> bool;
}

/// One `Q` for each key that is in use.
pub struct Quotas<K, Q>(Mutex<Table<K, Q>>);

struct Table<K, Q> {
    entries: HashMap<K, Arc<Q>>,
    /// Expired entries are swept out whenever the table has doubled, which costs each request a constant time.
    sweep_at: usize,
}

impl<K, Q> Default for Quotas<K, Q> {
    fn default() -> Self {
        Self(Mutex::new(Table { entries: HashMap::new(), sweep_at: 0 }))
    }
}

impl<K: Eq + Hash, Q: Expires> Quotas<K, Q> {
    pub fn of(&self, key: K, now: Instant, new: impl FnOnce() -> Q) -> Arc<Q> {
        let Table { entries, sweep_at } = &mut *self.0.lock();
        if entries.len() >= *sweep_at {
            entries.retain(|_, quota| Arc::strong_count(quota) > 1 || !quota.has_expired(now));
            *sweep_at = 2 * entries.len() + 64;
        }
        entries.entry(key).or_insert_with(|| Arc::new(new())).clone()
    }
}

/// Counts against a limit until it is dropped.
pub struct Slot {
    _permits: (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
}

/// Of one link, or of one Kubernetes user with all their tokens.
pub struct CallerQuota {
    limits: &'static CallerLimits,
    requests: Bucket,
    in_flight: Arc<Semaphore>,
    pub confirmations: Bucket,
    pub api_calls: Arc<Semaphore>,
    pub large_replies: LargeReplies,
}

impl CallerQuota {
    pub fn new(limits: &'static CallerLimits) -> Self {
        Self {
            limits,
            requests: Bucket::new(limits.requests),
            in_flight: Arc::new(Semaphore::new(limits.in_flight)),
            confirmations: Bucket::new(CONFIRMATIONS),
            api_calls: Arc::new(Semaphore::new(limits.api_calls)),
            large_replies: LargeReplies::new(if limits.is_link {
                Limit::LinkInFlight
            } else {
                Limit::CallerInFlight
            }),
        }
    }

    /// Lets one more request begin.
    pub fn admit(&self, now: Instant) -> Result<Slot, Exceeded> {
        let (rate, in_flight, requests) = match self.limits.is_link {
            true => (Limit::LinkRate, Limit::LinkInFlight, "requests with one link"),
            false => (Limit::CallerRate, Limit::CallerInFlight, "requests by one Kubernetes user"),
        };
        let permit = self.in_flight.clone().try_acquire_owned().map_err(|_| Exceeded {
            limit: in_flight,
            rule: format!("{requests} are limited to {} in flight; wait for a reply", self.limits.in_flight),
            retry_after: SOON,
        })?;
        self.requests.spend(rate, requests, now)?;
        Ok(Slot { _permits: (permit, None) })
    }

    /// Counts a costly request as so many more.
    pub fn charge(&self, requests: usize, now: Instant) {
        self.requests.charge(requests.try_into().unwrap_or(self.limits.requests.burst), now);
    }
}

impl Expires for CallerQuota {
    fn has_expired(&self, now: Instant) -> bool {
        self.requests.is_full(now)
            && self.confirmations.is_full(now)
            && Arc::strong_count(&self.api_calls) == 1
            && self.large_replies.is_unused()
    }
}

/// Of one session, or of one of its further machines. A class has one too, for its event streams.
pub struct SessionQuota {
    pub checks: Bucket,
    pub resets: Bucket,
    pub restarts: Bucket,
    connections: Arc<Semaphore>,
    link_connections: Arc<Semaphore>,
    tunnels: Arc<Semaphore>,
}

impl Default for SessionQuota {
    fn default() -> Self {
        Self {
            checks: Bucket::new(CHECKS),
            resets: Bucket::new(RESETS),
            restarts: Bucket::new(RESETS),
            connections: Arc::new(Semaphore::new(CONNECTIONS)),
            link_connections: Arc::new(Semaphore::new(LINK_CONNECTIONS)),
            tunnels: Arc::new(Semaphore::new(TUNNELS)),
        }
    }
}

impl SessionQuota {
    pub fn connect(&self, is_link: bool) -> Result<Slot, Exceeded> {
        let of_links =
            is_link.then(|| take(&self.link_connections, LINK_CONNECTIONS, " from links")).transpose()?;
        Ok(Slot { _permits: (take(&self.connections, CONNECTIONS, "")?, of_links) })
    }

    pub fn tunnel(&self) -> Result<Slot, Exceeded> {
        Ok(Slot { _permits: (take(&self.tunnels, TUNNELS, " to its ports")?, None) })
    }
}

fn take(slots: &Arc<Semaphore>, most: usize, which: &str) -> Result<OwnedSemaphorePermit, Exceeded> {
    slots.clone().try_acquire_owned().map_err(|_| Exceeded {
        limit: Limit::SessionConnections,
        rule: format!("it already has {most} open connections{which}; close one"),
        retry_after: SOON,
    })
}

impl Expires for SessionQuota {
    fn has_expired(&self, now: Instant) -> bool {
        [&self.checks, &self.resets, &self.restarts].iter().all(|bucket| bucket.is_full(now))
            && self.connections.available_permits() == CONNECTIONS
            && self.tunnels.available_permits() == TUNNELS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::LEARNER;

    #[test]
    fn checks_come_in_a_burst_and_then_at_the_rate() {
        let (checks, start) = (Bucket::new(CHECKS), Instant::now());
        let granted = |after| (0..100).filter(|_| checks.take(start + after).is_ok()).count();
        assert_eq!(granted(Duration::ZERO), 30);
        assert_eq!(checks.take(start), Err(Duration::from_millis(200)));
        assert_eq!(granted(Duration::from_secs(1)), 5);
        assert_eq!(granted(Duration::from_secs(3600)), 30);
    }

    #[test]
    fn a_link_is_limited_in_flight_and_in_rate_and_pays_for_costly_replies() {
        let (quota, now) = (CallerQuota::new(&LEARNER), Instant::now());
        let refusal = |now| quota.admit(now).err().map(|exceeded| exceeded.limit);
        let in_flight: Vec<_> = (0..100).filter_map(|_| quota.admit(now).ok()).collect();
        assert_eq!((in_flight.len(), refusal(now)), (32, Some(Limit::LinkInFlight)));
        drop(in_flight);
        assert_eq!((0..1000).filter(|_| quota.admit(now).is_ok()).count(), 200 - 32);
        quota.charge(100, now);
        assert_eq!(refusal(now + Duration::from_secs(5)), Some(Limit::LinkRate));
        assert_eq!(refusal(now + Duration::from_secs(6)), None);
    }

    #[test]
    fn links_leave_slots_for_staff_and_closing_a_connection_frees_its_slot() {
        let quota = SessionQuota::default();
        let open = |is_link| (0..100).filter_map(|_| quota.connect(is_link).ok()).collect::<Vec<_>>();
        let (mut of_links, of_staff) = (open(true), open(false));
        assert_eq!((of_links.len(), of_staff.len()), (48, 16));
        of_links.pop();
        assert_eq!(open(true).len(), 1);
    }

    #[test]
    fn tunnels_take_no_slot_from_terminals_and_checks() {
        let quota = SessionQuota::default();
        let tunnels: Vec<_> = (0..200).filter_map(|_| quota.tunnel().ok()).collect();
        assert_eq!(tunnels.len(), 128);
        assert!(!quota.has_expired(Instant::now()) && quota.connect(true).is_ok());
    }

    #[test]
    fn only_quotas_that_are_in_use_take_memory() {
        let (quotas, now) = (Quotas::default(), Instant::now());
        let quota = |key: u32| quotas.of(key, now, SessionQuota::default);
        let _slot = quota(0).connect(true).unwrap();
        quota(1).resets.take(now).unwrap();
        (2..10_000).for_each(|key| drop(quota(key)));
        let entries = &quotas.0.lock().entries;
        assert!(entries.len() < 100 && entries.contains_key(&0) && entries.contains_key(&1));
    }
}
