//! Lets requests that wait at the same time share one read from the API server.

use std::time::Instant;

use tokio::sync::Mutex;

/// The latest read. Holding its lock is the turn to make the next.
pub struct SharedRead<T>(Mutex<Option<Read<T>>>);

struct Read<T> {
    name: String,
    began: Instant,
    value: T,
}

impl<T> Default for SharedRead<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> SharedRead<T> {
    /// The result of a read that began after this call did, so it misses no earlier write.
    pub async fn get<E>(&self, name: &str, read: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let asked = Instant::now();
        let mut latest = self.0.lock().await;
        if let Some(read) = latest.as_ref().filter(|read| read.name == name && read.began > asked) {
            return Ok(read.value.clone());
        }
        let began = Instant::now();
        let value = read.await?;
        *latest = Some(Read { name: name.into(), began, value: value.clone() });
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_who_come_during_a_read_share_the_next_one_of_their_name() {
        let (shared, reads) = (SharedRead::default(), Cell::new(0));
        let get = |name| {
            shared.get(name, async {
                reads.set(reads.get() + 1);
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                Ok::<_, ()>(reads.get())
            })
        };
        assert_eq!(join_all(["a", "a", "a", "a", "b"].map(get)).await, [1, 2, 2, 2, 3].map(Ok));
        assert_eq!(get("b").await, Ok(4));
    }
}
