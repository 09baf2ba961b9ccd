//! Who a Kubernetes token belongs to. Anybody can make tokens up, so their reviews are limited and known callers go first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use kube::api::PostParams;
use kube::{Api, Client};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::issuer::Issuer;
use crate::api::{CALL_TIME, call};
use crate::limits::{self, Bucket, Expires, Limit, Quotas};
use crate::problem::{Error, Result};

/// How long a yes is remembered, and so how long a revoked token or right lingers.
pub const CACHE_TIME: Duration = Duration::from_secs(10);
/// How long a no is remembered, so that one client with a bad token does not use up the reviews of new ones.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// How long after its last review a token still goes first.
const KNOWN_TIME: Duration = Duration::from_secs(12 * 3600);

/// A hash of a token, which is all that is kept of it.
pub type Fingerprint = [u8; 32];

pub fn fingerprint(token: &str) -> Fingerprint {
    Sha256::digest(token).into()
}

pub struct Tokens {
    client: Client,
    reviews: Quotas<Fingerprint, LatestReview>,
    issuer: Issuer,
    known: Semaphore,
    /// For a ServiceAccount's new token, when others have filled `unknown`.
    signed: Queue,
    unknown: Queue,
}

/// It is locked during a review, so that many requests with one token need only one.
#[derive(Default)]
struct LatestReview(tokio::sync::Mutex<Option<Review>>);

struct Review {
    time: Instant,
    user: Option<Arc<UserInfo>>,
}

impl Review {
    /// Whether it is younger than `if_accepted`, or for a refused token than [`REFUSAL_TIME`].
    fn is_within(&self, if_accepted: Duration, now: Instant) -> bool {
        now < self.time + if self.user.is_some() { if_accepted } else { REFUSAL_TIME }
    }
}

impl Expires for LatestReview {
    fn has_expired(&self, now: Instant) -> bool {
        self.0
            .try_lock()
            .is_ok_and(|latest| latest.as_ref().is_none_or(|review| !review.is_within(KNOWN_TIME, now)))
    }
}

struct Queue {
    admissions: Bucket,
    turns: Semaphore,
}

impl Default for Queue {
    fn default() -> Self {
        Self { admissions: Bucket::new(limits::UNKNOWN_TOKENS), turns: Semaphore::new(limits::REVIEWS) }
    }
}

impl Tokens {
    pub fn new(client: Client) -> Self {
        Self {
            issuer: Issuer::new(client.clone()),
            client,
            reviews: Quotas::default(),
            known: Semaphore::new(limits::REVIEWS),
            signed: Queue::default(),
            unknown: Queue::default(),
        }
    }

    pub async fn authenticate(&self, token: &str) -> Result<Arc<UserInfo>> {
        let latest = self.reviews.of(fingerprint(token), Instant::now(), LatestReview::default);
        let latest = timeout(CALL_TIME, latest.0.lock()).await;
        let mut latest = latest.map_err(|_| labyard_client::Error::Timeout(CALL_TIME))?;
        if latest.as_ref().is_none_or(|review| !review.is_within(CACHE_TIME, Instant::now())) {
            let is_known = latest.as_ref().is_some_and(|review| review.user.is_some());
            *latest = Some(self.review(token, is_known).await?);
        }
        let user = latest.as_ref().and_then(|review| review.user.clone());
        user.ok_or(Error::Unauthenticated("Kubernetes does not accept this token; it may have expired"))
    }

    async fn review(&self, token: &str, is_known: bool) -> Result<Review> {
        let turns = if is_known { &self.known } else { &self.queue_for(token).await?.turns };
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
        let question = TokenReview { spec, ..TokenReview::default() };
        let answer = call(async {
            let _turn = turns.acquire().await;
            Api::all(self.client.clone()).create(&PostParams::default(), &question).await
        });
        let status = answer.await?.status.filter(|status| status.authenticated == Some(true));
        let user = status.and_then(|status| status.user).map(Arc::new);
        Ok(Review { time: Instant::now(), user })
    }

    async fn queue_for(&self, new_token: &str) -> Result<&Queue> {
        let admit = |queue: &Queue| {
            queue.admissions.spend(Limit::UnknownTokens, "tokens that are new to the gateway", Instant::now())
        };
        match admit(&self.unknown) {
            Ok(()) => Ok(&self.unknown),
            Err(_) if self.issuer.has_signed(new_token).await => {
                Ok(admit(&self.signed).map(|()| &self.signed)?)
            }
            Err(exceeded) => Err(exceeded.into()),
        }
    }
}
