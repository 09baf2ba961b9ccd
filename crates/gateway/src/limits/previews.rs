//! The limits of previews, which take nothing from those of links, terminals and checks.
//!
//! A page may ask for hundreds of files at once, so a request that finds no free connection waits for one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Bucket, Expires, Limit, Quotas, Rate};

/// What a tunnel reads ahead, and so also the largest header of an app's reply.
pub const BUFFER_BYTES: usize = 64 << 10;
/// Tunnels that are kept for a session's next requests.
pub const IDLE_TUNNELS: usize = 8;
pub const IDLE_TUNNELS_IN_ALL: usize = 1024;

const REQUESTS: Rate = Rate::per_second(3000, 500);
/// Requests and WebSockets that a session can have open whatever others do.
const OWN_CONNECTIONS: usize = 6;
/// Those that it can have besides, while all sessions together have fewer than [`EXTRA_CONNECTIONS_IN_ALL`].
const EXTRA_CONNECTIONS: usize = 26;
const EXTRA_CONNECTIONS_IN_ALL: usize = 256;
const WAITING: usize = 1000;
/// Well under the port's connections, of which each holds one.
const WAITING_IN_ALL: usize = 4096;
/// What a browser asks for at once over HTTP/2.
const FIRST_WAITING: usize = 128;
/// Of [`WAITING_IN_ALL`], the places that are kept for each session's [`FIRST_WAITING`]. Otherwise a few sessions whose
/// apps are stuck would take them all, and everybody else's pages would lose files.
const RESERVED_WAITING: usize = 3072;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct PreviewLimits {
    /// By the id of a machine's hosts, so each machine of a session counts as a session does.
    sessions: Quotas<String, Quota>,
    extra: Arc<Semaphore>,
    waiting: Semaphore,
}

struct Quota {
    requests: Bucket,
    own: Arc<Semaphore>,
    extra: Arc<Semaphore>,
    waiting: Semaphore,
}

/// Counts as one of its session's connections until it is dropped.
pub struct PreviewSlot {
    _quota: Arc<Quota>,
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Default for PreviewLimits {
    fn default() -> Self {
        Self {
            sessions: Quotas::default(),
            extra: Arc::new(Semaphore::new(EXTRA_CONNECTIONS_IN_ALL)),
            waiting: Semaphore::new(WAITING_IN_ALL),
        }
    }
}

impl PreviewLimits {
    pub async fn admit(&self, id: &str, now: Instant) -> Result<PreviewSlot, Limit> {
        let quota = self.sessions.of(id.to_owned(), now, || Quota {
            requests: Bucket::new(REQUESTS),
            own: Arc::new(Semaphore::new(OWN_CONNECTIONS)),
            extra: Arc::new(Semaphore::new(EXTRA_CONNECTIONS)),
            waiting: Semaphore::new(WAITING),
        });
        quota.requests.take(now).map_err(|_| Limit::PreviewRate)?;
        if let Some(slot) = self.free_slot(&quota).now_or_never() {
            return Ok(slot);
        }
        let _places = quota
            .waiting
            .try_acquire()
            .ok()
            .zip(self.waiting.try_acquire().ok())
            .ok_or(Limit::PreviewConnections)?;
        let is_among_first = WAITING - quota.waiting.available_permits() <= FIRST_WAITING;
        if !is_among_first && self.waiting.available_permits() < RESERVED_WAITING {
            return Err(Limit::PreviewConnections);
        }
        timeout(LONGEST_WAIT, self.free_slot(&quota)).await.map_err(|_| Limit::PreviewConnections)
    }

    async fn free_slot(&self, quota: &Arc<Quota>) -> PreviewSlot {
        // No semaphore here is ever closed.
        let take = |slots: &Arc<Semaphore>| slots.clone().acquire_owned().map(Result::ok);
        let _permits = tokio::select! {
            biased;
            own = take(&quota.own) => [own, None],
            extra = async { [take(&quota.extra).await, take(&self.extra).await] } => extra,
        };
        PreviewSlot { _quota: quota.clone(), _permits }
    }
}

impl Expires for Quota {
    fn has_expired(&self, now: Instant) -> bool {
        self.requests.is_full(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Outside a runtime's budget, which would make a request wait for no reason.
    fn admit(
        limits: &PreviewLimits,
        id: &str,
        now: Instant,
    ) -> impl Future<Output = Result<PreviewSlot, Limit>> {
        tokio::task::coop::unconstrained(limits.admit(id, now))
    }

    fn fill(limits: &PreviewLimits, id: &str) -> Vec<PreviewSlot> {
        std::iter::from_fn(|| admit(limits, id, Instant::now()).now_or_never()?.ok()).collect()
    }

    #[tokio::test]
    async fn sessions_that_hold_all_they_can_leave_another_its_own_connections() {
        let limits = PreviewLimits::default();
        let held: Vec<_> = (0..12).map(|session| fill(&limits, &session.to_string())).collect();
        assert_eq!(
            held.iter().map(Vec::len).collect::<Vec<_>>(),
            [32, 32, 32, 32, 32, 32, 32, 32, 32, 28, 6, 6]
        );
    }

    #[tokio::test]
    async fn a_thousand_requests_wait_their_turn_and_the_next_is_refused() {
        let (limits, now) = (PreviewLimits::default(), Instant::now());
        let held = fill(&limits, "a");
        let mut waiting: Vec<_> = (0..1000).map(|_| Box::pin(admit(&limits, "a", now))).collect();
        assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
        assert_eq!(admit(&limits, "a", now).await.err(), Some(Limit::PreviewConnections));
        drop(held);
        for request in waiting {
            assert!(request.await.is_ok());
        }
    }

    #[tokio::test]
    async fn sessions_whose_apps_are_stuck_leave_another_room_to_wait() {
        let (limits, now) = (PreviewLimits::default(), Instant::now());
        let ids: Vec<_> = (0..20).map(|session| session.to_string()).collect();
        let stuck = ids.iter().map(|id| {
            let held = fill(&limits, id);
            let mut waiting: Vec<_> = (0..1000).map(|_| Box::pin(admit(&limits, id, now))).collect();
            waiting.retain_mut(|request| request.now_or_never().is_none());
            (held, waiting)
        });
        let stuck: Vec<_> = stuck.collect();
        let waiting: Vec<_> = stuck.iter().map(|(_, waiting)| waiting.len()).collect();
        assert_eq!((waiting[0], &waiting[1..]), (1000, &[128; 19][..]));
    }

    #[tokio::test]
    async fn a_flood_is_refused_after_its_burst() {
        let (limits, now) = (PreviewLimits::default(), Instant::now());
        for _ in 0..3000 {
            assert!(admit(&limits, "a", now).await.is_ok());
        }
        assert_eq!(admit(&limits, "a", now).await.err(), Some(Limit::PreviewRate));
        assert!(admit(&limits, "b", now).await.is_ok());
    }
}
