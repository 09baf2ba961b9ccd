//! Gives up on work that has stopped moving, however long it has taken so far.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;

/// Awaits `work`. Each value that is sent on `patience` is progress, and says how long to wait for more.
pub async fn unless_stalled<T, E: From<io::Error>>(
    work: impl Future<Output = Result<T, E>>,
    mut patience: watch::Receiver<Duration>,
) -> Result<T, E> {
    let mut work = pin!(work);
    loop {
        let wait = *patience.borrow_and_update();
        tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            Ok(()) = patience.changed() => {}
            () = tokio::time::sleep(wait) => {
                let message = format!("nothing moved for {} s", wait.as_secs());
                return Err(io::Error::new(io::ErrorKind::TimedOut, message).into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(10);

    /// Work that reports twenty steps, which together outlast the patience, and then goes on with `end`.
    async fn after_slow_progress(end: impl Future<Output = ()>) -> io::Result<()> {
        let (progress, patience) = watch::channel(5 * STEP);
        let work = async move {
            for _ in 0..20 {
                tokio::time::sleep(STEP).await;
                progress.send_replace(5 * STEP);
            }
            drop(progress);
            end.await;
            Ok(())
        };
        unless_stalled(work, patience).await
    }

    #[tokio::test]
    async fn slow_work_is_awaited_and_stalled_work_is_not() {
        after_slow_progress(async {}).await.unwrap();
        assert_eq!(
            after_slow_progress(std::future::pending()).await.unwrap_err().kind(),
            io::ErrorKind::TimedOut
        );
    }
}
