//! Who a Kubernetes token belongs to. Anybody can make tokens up, so their reviews are limited and known callers go first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::api::{CALL_TIME, call};
use crate::limits::{self, Bucket, Expires, Limit, Quotas};
use crate::problem::{Error, Result};

/// How long a yes is remembered, and so how long a revoked token or right lingers.
pub const CACHE_TIME: Duration = Duration::from_secs(10);
/// How long a no is remembered, so that one client with a bad token does not use up the reviews of new ones.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// How long after its last review a token, or its subject, still goes first.
const KNOWN_TIME: Duration = Duration::from_secs(12 * 3600);

/// A hash of a token, which is all that is kept of it.
pub type Fingerprint = [u8; 32];

pub fn fingerprint(token: &str) -> Fingerprint {
    Sha256::digest(token).into()
}

pub struct Tokens {
    client: Client,
    reviews: Quotas<Fingerprint, LatestReview>,
    subjects: Quotas<Fingerprint, LatestAcceptance>,
    known: Semaphore,
    /// For a new token that names the subject of an accepted one, as a backend's does each time that it is renewed.
    renewed: Queue,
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

#[derive(Default)]
struct LatestAcceptance(Mutex<Option<Instant>>);

impl Expires for LatestAcceptance {
    fn has_expired(&self, now: Instant) -> bool {
        self.0.lock().is_none_or(|time| now >= time + KNOWN_TIME)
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
            client,
            reviews: Quotas::default(),
            subjects: Quotas::default(),
            known: Semaphore::new(limits::REVIEWS),
            renewed: Queue::default(),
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
        let now = Instant::now();
        let subject = claimed_subject(token).map(|subject| self.subjects.of(subject, now, Default::default));
        let turns = if is_known {
            &self.known
        } else {
            let is_renewed = subject.as_ref().is_some_and(|subject| !subject.has_expired(now));
            let queue = if is_renewed { &self.renewed } else { &self.unknown };
            queue.admissions.spend(Limit::UnknownTokens, "tokens that are new to the gateway", now)?;
            &queue.turns
        };
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
        let question = TokenReview { spec, ..TokenReview::default() };
        let answer = call(async {
            let _turn = turns.acquire().await;
            Api::all(self.client.clone()).create(&PostParams::default(), &question).await
        });
        let status = answer.await?.status.filter(|status| status.authenticated == Some(true));
        let user = status.and_then(|status| status.user).map(Arc::new);
        if let Some(subject) = subject.filter(|_| user.is_some()) {
            *subject.0.lock() = Some(now);
        }
        Ok(Review { time: Instant::now(), user })
    }
}

/// A hash of whose a JSON web token says that it is. Nothing has verified that, so it only chooses a queue.
fn claimed_subject(token: &str) -> Option<Fingerprint> {
    #[derive(Deserialize)]
    struct Claims {
        sub: String,
    }
    let claims: Claims = serde_json::from_slice(&BASE64.decode(token.split('.').nth(1)?).ok()?).ok()?;
    Some(fingerprint(&claims.sub))
}
