//! Bounds the processor time and the memory of replies that have a whole class in them, which can be 15 MB.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Exceeded, LARGE_REPLIES, Limit};

/// Replies that the process works out at one time. Each takes several times its own size meanwhile.
static WORKERS: Semaphore = Semaphore::const_new(2);
const PATIENCE: Duration = Duration::from_secs(15);

/// One caller's large replies that have not been read to their end.
#[derive(Clone)]
pub struct LargeReplies {
    unread: Arc<Semaphore>,
    limit: Limit,
}

impl LargeReplies {
    pub(super) fn new(limit: Limit) -> Self {
        Self { unread: Arc::new(Semaphore::new(LARGE_REPLIES)), limit }
    }

    pub(super) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.unread) == 1
    }

    /// Waits until the caller has room for another.
    pub async fn begin(&self) -> Result<LargeReply, Exceeded> {
        let permit = timeout(PATIENCE, self.unread.clone().acquire_owned()).await.ok().and_then(Result::ok);
        permit.map(|permit| LargeReply { _permit: permit, bytes: Vec::new() }).ok_or_else(|| Exceeded {
            limit: self.limit,
            rule: format!(
                "a caller may have {LARGE_REPLIES} replies with a whole class at a time; read those first"
            ),
            retry_after: Duration::from_secs(1),
        })
    }
}

pub struct LargeReply {
    _permit: OwnedSemaphorePermit,
    bytes: Vec<u8>,
}

impl LargeReply {
    /// Runs `work` on a thread of its own, where it holds up nobody's keystrokes. `None` if it was interrupted.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let worker = WORKERS.acquire().await;
        // The work goes on if the caller hangs up, so it takes the permit with it.
        let done = tokio::task::spawn_blocking(move || (work(), worker).0);
        done.await.ok()
    }

    /// The reply counts until the last of these bytes has been sent.
    pub fn finish(self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Self { bytes, ..self })
    }
}

impl AsRef<[u8]> for LargeReply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_reply_counts_until_its_last_byte_is_gone() {
        let (replies, mut tails) = (LargeReplies::new(Limit::LinkInFlight), Vec::new());
        for _ in 0..LARGE_REPLIES {
            tails.push(replies.begin().await.unwrap().finish(vec![0; 100]).slice(99..));
        }
        assert!(replies.begin().now_or_never().is_none());
        tails.pop();
        assert!(replies.begin().now_or_never().is_some());
    }
}
