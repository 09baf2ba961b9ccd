//! Waiting for a state, never for a time.

use std::time::{Duration, Instant};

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
