//! Keeps labs' assets and images in a fixed amount of memory, so that any number of sessions cost one read and one copy.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use kube::Client;
use labyard_api::Blob;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::blobs;

/// Room for two of the largest blobs. Bytes that somebody still holds count too.
const CAPACITY: usize = 2 * Blob::MAX_BYTES;
/// The least that an entry counts for, which bounds their number.
const ENTRY_BYTES: usize = 16 << 10;
/// How long a failure is remembered, which is how often a missing blob is asked for.
const FAILURE_TIME: Duration = Duration::from_secs(1);
const READ_TIME: Duration = Duration::from_secs(60);
const ROOM_POLL: Duration = Duration::from_millis(50);

/// Why a blob cannot be had, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

#[derive(Default)]
pub struct BlobCache {
    /// The one that was used last is at the back.
    entries: Mutex<VecDeque<Entry>>,
    /// Held by the one read that is under way.
    reading: tokio::sync::Mutex<()>,
}

struct Entry {
    /// Knowing a digest must not open another namespace's blob.
    namespace: String,
    digest: String,
    read_at: Instant,
    content: Result<Bytes, Unavailable>,
}

impl Entry {
    fn size(&self) -> usize {
        self.content.as_ref().map_or(0, Bytes::len).max(ENTRY_BYTES)
    }

    fn is_held(&self) -> bool {
        self.content.as_ref().is_ok_and(|bytes| !bytes.is_empty() && !bytes.is_unique())
    }
}

impl BlobCache {
    /// The blob's bytes. It waits for room for as long as others hold all of it.
    pub async fn get(&self, client: &Client, namespace: &str, blob: &Blob) -> Result<Bytes, Unavailable> {
        let read = async || match timeout(READ_TIME, blobs::read(client, namespace, blob)).await {
            Ok(Ok(bytes)) => Ok(bytes.into_boxed_slice().into()),
            Ok(Err(blobs::Error::Api(error))) => {
                Err(Unavailable(format!("cannot read the ConfigMaps that hold the lab's files: {error}")))
            }
            Ok(Err(error)) => Err(Unavailable(error.to_string())),
            Err(_) => Err(Unavailable("the Kubernetes API did not send the lab's files in time".into())),
        };
        self.get_or_read(namespace, blob, read()).await
    }

    async fn get_or_read(
        &self,
        namespace: &str,
        blob: &Blob,
        read: impl Future<Output = Result<Bytes, Unavailable>>,
    ) -> Result<Bytes, Unavailable> {
        let size = usize::try_from(blob.size).unwrap_or(usize::MAX).clamp(ENTRY_BYTES, Blob::MAX_BYTES);
        let _turn = loop {
            if let Some(content) = self.find(namespace, blob) {
                return content;
            }
            let turn = self.reading.lock().await;
            if let Some(content) = self.find(namespace, blob) {
                return content;
            }
            if self.make_room(size) {
                break turn;
            }
            drop(turn);
            sleep(ROOM_POLL).await;
        };
        let content = read.await;
        self.entries.lock().push_back(Entry {
            namespace: namespace.to_owned(),
            digest: blob.digest.clone(),
            read_at: Instant::now(),
            content: content.clone(),
        });
        content
    }

    fn find(&self, namespace: &str, blob: &Blob) -> Option<Result<Bytes, Unavailable>> {
        let mut entries = self.entries.lock();
        entries.retain(|entry| entry.content.is_ok() || entry.read_at.elapsed() < FAILURE_TIME);
        let index =
            entries.iter().position(|entry| entry.digest == blob.digest && entry.namespace == namespace);
        let entry = entries.remove(index?)?;
        let content = entry.content.clone();
        entries.push_back(entry);
        Some(content)
    }

    /// Drops the oldest entries that nobody holds until `size` more bytes fit, and says whether they do.
    fn make_room(&self, size: usize) -> bool {
        let mut entries = self.entries.lock();
        let mut needed = size + entries.iter().map(Entry::size).sum::<usize>();
        entries.retain(|entry| {
            let goes = needed > CAPACITY && !entry.is_held();
            needed -= if goes { entry.size() } else { 0 };
            !goes
        });
        needed <= CAPACITY
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    const LARGE: usize = labyard_api::limits::ASSET_BYTES;

    async fn get(cache: &BlobCache, namespace: &str, digest: &str, reads: &Cell<usize>) -> Bytes {
        let blob = Blob { digest: digest.into(), size: LARGE as u64, parts: Vec::new() };
        let read = async {
            tokio::task::yield_now().await;
            reads.set(reads.get() + 1);
            Ok(vec![0; LARGE].into())
        };
        cache.get_or_read(namespace, &blob, read).await.unwrap()
    }

    #[tokio::test]
    async fn three_hundred_sessions_share_one_read_and_one_copy_but_namespaces_do_not() {
        let (cache, reads) = (BlobCache::default(), Cell::new(0));
        let copies = join_all((0..300).map(|_| get(&cache, "labs", "a", &reads))).await;
        assert!(copies.iter().all(|copy| copy.as_ptr() == copies[0].as_ptr()));
        assert_eq!(reads.get(), 1);
        get(&cache, "other", "a", &reads).await;
        assert_eq!(reads.get(), 2);
    }

    #[tokio::test]
    async fn a_blob_waits_while_others_are_held_and_then_takes_the_room_of_one_that_is_not() {
        let (cache, reads) = (BlobCache::default(), Cell::new(0));
        let (_a, b) = (get(&cache, "labs", "a", &reads).await, get(&cache, "labs", "b", &reads).await);
        assert!(!cache.make_room(LARGE));
        let mut third = Box::pin(get(&cache, "labs", "c", &reads));
        assert!((&mut third).now_or_never().is_none());
        drop(b);
        third.await;
        let kept: Vec<_> = cache.entries.lock().iter().map(|entry| entry.digest.clone()).collect();
        assert_eq!(kept, ["a", "c"]);
    }
}
