//! Waiting for a state, never for a time.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};

/// Long enough for a busy machine. It only ever costs time when a test fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Asks again and again until `probe` gives something.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, probe).await
}

/// Like [`eventually`], for things as slow as an emulated boot.
pub async fn eventually_within<T>(
    patience: Duration,
    what: &str,
    probe: impl AsyncFnMut() -> Option<T>,
) -> T {
    poll(patience, probe).await.unwrap_or_else(|| panic!("gave up after {patience:?} waiting for {what}"))
}

/// Runs cases side by side, each to its end, so that one failure hides no other.
pub async fn concurrently<'a>(cases: impl IntoIterator<Item = LocalBoxFuture<'a, ()>>) {
    let outcomes = join_all(cases.into_iter().map(|case| AssertUnwindSafe(case).catch_unwind())).await;
    if let Some(panic) = outcomes.into_iter().find_map(Result::err) {
        resume_unwind(panic);
    }
}

pub(crate) async fn poll<T>(patience: Duration, mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    let attempts = async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            let pause = (started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(2));
            tokio::time::sleep(pause).await;
        }
    };
    tokio::time::timeout(patience, attempts).await.ok()
}
