//! Leader election on a Lease.
//!
//! The leader steps down by its own clock when it cannot renew, before any other replica may take over.
//! The lease crates keep leading while the API server is out of reach, which is why this is not one of them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use labyard_api::{names, stored_time};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::debug;

use super::api::{Error, call, post_params};

/// How long another replica waits for a lease that has stopped changing.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long the leader carries on without renewing.
const GRACE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
/// A longer gap between renewals means that this process or the API server stalled, and the gateway with it.
const STALL: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

/// A shorter gap between leaders is a failover, through which the other replica has been serving learners.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(30);
/// A leader that lasted less than this may not have made up for the outage before it, so its successor does.
const SHORTEST_RECOVERY: Duration = Duration::from_secs(60);
/// On the Lease: the start and the end of the latest outage.
const OUTAGE: &str = "labyard.dev/outage";

/// A time in which no replica could renew the lease: all were down or frozen, or the API server was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    pub from: Timestamp,
    pub until: Timestamp,
}

/// One unbroken spell as the leader.
pub struct Term {
    /// The latest outage, which may be long past.
    pub outage: Option<Outage>,
    renewed: Mutex<Instant>,
    /// When the term began, or its latest stall ended.
    recovered: Mutex<Timestamp>,
}

impl Term {
    /// The time, for deciding by. A process that was frozen wakes up late, and must not act on how late it is.
    pub fn now(&self) -> Result<Timestamp, Error> {
        let now = Timestamp::now();
        if Instant::now() < self.deadline() { Ok(now) } else { Err(Error::Stale) }
    }

    /// Since when the lease has been renewed without a stall. During one, that is `now`.
    pub fn steady_since(&self, now: Timestamp) -> Timestamp {
        if self.is_stalled() { now } else { *self.recovered.lock() }
    }

    fn is_stalled(&self) -> bool {
        self.renewed.lock().elapsed() > STALL
    }

    fn note_renewal(&self, asked: Instant) {
        if self.is_stalled() {
            *self.recovered.lock() = Timestamp::now();
        }
        *self.renewed.lock() = asked;
    }

    fn deadline(&self) -> Instant {
        *self.renewed.lock() + GRACE
    }
}

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The last version that was seen and since when. No other machine's clock decides who leads.
    seen: Option<(Option<String>, Instant)>,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: &str) -> Self {
        Self { api: Api::namespaced(client, namespace), identity: identity.to_owned(), seen: None }
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) -> Arc<Term> {
        loop {
            let asked = Instant::now();
            match timeout(GRACE, self.write_lease()).await {
                Ok(Ok(Some(lease))) => {
                    let (renewed, recovered) = (Mutex::new(asked), Mutex::new(Timestamp::now()));
                    return Arc::new(Term { outage: recorded_outage(&lease), renewed, recovered });
                }
                Ok(Err(error)) => debug!(%error),
                Ok(Ok(None)) | Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    /// Renews the lease, and returns once this replica may no longer lead.
    pub async fn hold(&mut self, term: &Term) {
        loop {
            let renew = async {
                sleep(RENEWAL).await;
                (Instant::now(), self.write_lease().await)
            };
            match timeout_at(term.deadline(), renew).await {
                Ok((asked, Ok(Some(_)))) => term.note_renewal(asked),
                Ok((_, Err(error))) => debug!(%error),
                Ok((_, Ok(None))) | Err(_) => return,
            }
        }
    }

    /// Lets another replica take over at once.
    pub async fn resign(&self) {
        let give_up = async {
            let mut lease = self.api.get(names::OPERATOR).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.api.replace(names::OPERATOR, &post_params(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        timeout(RENEWAL, give_up).await.ok();
    }

    /// The lease as written, unless another replica holds it.
    async fn write_lease(&mut self) -> Result<Option<Lease>, Error> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: LEASE_DURATION.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let Some(mut lease) = call("read the lease", self.api.get_opt(names::OPERATOR)).await? else {
            let metadata = ObjectMeta { name: Some(names::OPERATOR.into()), ..ObjectMeta::default() };
            return call("create the lease", self.api.create(&post_params(), &Lease { metadata, spec }))
                .await
                .map(Some);
        };
        let version = lease.metadata.resource_version.clone();
        let unchanged = self.seen.take().filter(|(seen, _)| *seen == version);
        let (_, since) = self.seen.insert(unchanged.unwrap_or((version, Instant::now())));
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder.is_some_and(|holder| *holder != self.identity) && since.elapsed() < LEASE_DURATION {
            return Ok(None);
        }
        let last_renewal = lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0));
        let outage =
            last_renewal.and_then(|last| outage_since(last, recorded_outage(&lease), Timestamp::now()));
        if let Some(Outage { from, until }) = outage {
            lease.annotations_mut().insert(OUTAGE.into(), format!("{from} {until}"));
        }
        let lease = Lease { spec, ..lease };
        call("renew the lease", self.api.replace(names::OPERATOR, &post_params(), &lease)).await.map(Some)
    }
}

fn recorded_outage(lease: &Lease) -> Option<Outage> {
    let (from, until) = lease.annotations().get(OUTAGE)?.split_once(' ')?;
    Some(Outage { from: from.parse().ok()?, until: until.parse().ok()? })
}

/// The outage that a renewal at `now` ends, if there was one.
pub fn outage_since(last_renewal: Timestamp, earlier: Option<Outage>, now: Timestamp) -> Option<Outage> {
    let lasted = |from: Timestamp, until: Timestamp, least: Duration| {
        from.checked_add(least).is_ok_and(|end| end <= until)
    };
    let unfinished = earlier.filter(|earlier| !lasted(earlier.until, last_renewal, SHORTEST_RECOVERY));
    let from = unfinished.map_or(last_renewal, |earlier| earlier.from);
    // Whole seconds, as in a session's status.
    lasted(last_renewal, now, SHORTEST_OUTAGE)
        .then(|| Outage { from: stored_time(from).0, until: stored_time(now).0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failover_is_no_outage_and_two_outages_close_together_are_one() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let outage = |from, until| Some(Outage { from: at(from), until: at(until) });
        assert_eq!(outage_since(at(100), None, at(129)), None);
        assert_eq!(outage_since(at(100), None, at(130)), outage(100, 130));
        assert_eq!(outage_since(at(189), outage(100, 130), at(300)), outage(100, 300));
        assert_eq!(outage_since(at(190), outage(100, 130), at(300)), outage(190, 300));
    }
}
