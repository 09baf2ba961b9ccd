//! Counts refusals, and slows a flood of them.
//!
//! A client that is refused at once asks again at once, and even refusing takes processor time from everybody else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;

use super::{Bucket, Limit, Rate};

/// Refusals that are sent without delay. Any others are held first.
const PROMPT: Rate = Rate::per_second(200, 20);
/// On average.
const HOLD: Duration = Duration::from_secs(1);
/// Refusals that are held at one time, so that they cannot take all of the port's connections.
const HELD: usize = 4096;

pub struct Refusals {
    count: Family<[(&'static str, &'static str); 1], Counter>,
    prompt: Bucket,
    held: Semaphore,
}

impl Refusals {
    pub fn register(metrics: &mut Registry) -> Arc<Self> {
        let refusals =
            Self { count: Family::default(), prompt: Bucket::new(PROMPT), held: Semaphore::new(HELD) };
        // A rate needs an earlier sample.
        for limit in Limit::ALL {
            drop(refusals.count.get_or_create(&[("limit", limit.label())]));
        }
        metrics.register("gateway_refusals", "Requests that went beyond a limit", refusals.count.clone());
        Arc::new(refusals)
    }
}

pub async fn count_and_slow(State(refusals): State<Arc<Refusals>>, response: Response) -> Response {
    if let Some(limit) = response.extensions().get::<Limit>() {
        refusals.count.get_or_create(&[("limit", limit.label())]).inc();
    }
    if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS)
        && refusals.prompt.take(Instant::now()).is_err()
        && let Ok(_held) = refusals.held.try_acquire()
    {
        // Refusals that were all held equally long would be asked for again together, in waves.
        tokio::time::sleep(HOLD.mul_f64(0.5 + fastrand::f64())).await;
    }
    response
}
