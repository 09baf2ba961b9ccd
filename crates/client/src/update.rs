//! Writes one change to a session exactly once, in spite of other writers and lost replies.

use std::time::Duration;

use kube::ResourceExt;
use labyard_api::LabSession;
use tokio::time::{Instant, sleep};

use crate::change::Change;
use crate::error::Error;
use crate::lifecycle::Refusal;
use crate::sessions::Sessions;

/// How long an update keeps trying against other writers and a failing API server.
const RETRY_TIME: Duration = Duration::from_secs(30);
const FIRST_BACKOFF_MILLIS: u64 = 10;
const LONGEST_BACKOFF_MILLIS: u64 = 500;

/// A write that failed without saying whether it was stored. It can still be stored for as long as the session
/// stays at `resource_version`.
struct Unconfirmed {
    resource_version: Option<String>,
    change: Change,
}

impl Sessions {
    /// Writes the change that `decide` gives for the session, and returns the session as stored.
    ///
    /// The write names the resourceVersion that was read. After a conflict or a failed request the session is read
    /// and `decide` is asked again, unless the failed request turns out to have been stored.
    pub async fn update(
        &self,
        session: LabSession,
        decide: impl Fn(&LabSession) -> Result<Change, Refusal>,
    ) -> Result<LabSession, Error> {
        let (name, uid) = (session.name_any(), session.uid());
        let deadline = Instant::now() + RETRY_TIME;
        let (mut already_read, mut unconfirmed) = (Some(session), None);
        let mut backoff_millis = FIRST_BACKOFF_MILLIS;
        loop {
            let attempt = async {
                let current = match already_read.take() {
                    Some(session) => session,
                    None => self.get(&name).await?,
                };
                if current.uid() != uid {
                    return Err(Error::Replaced(name.clone()));
                }
                self.try_update(current, &decide, &mut unconfirmed).await
            };
            let failure = match attempt.await {
                Ok(Some(stored)) => return Ok(stored),
                Ok(None) => Error::UpdateConflict(name.clone()),
                Err(error) if error.is_transient() => error,
                Err(error) => return Err(error),
            };
            if Instant::now() >= deadline {
                return Err(failure);
            }
            sleep(Duration::from_millis(fastrand::u64(..=backoff_millis))).await;
            backoff_millis = (backoff_millis * 2).min(LONGEST_BACKOFF_MILLIS);
        }
    }

    /// `None` if nothing was stored, because the session has changed or the API server is too busy.
    async fn try_update(
        &self,
        current: LabSession,
        decide: &impl Fn(&LabSession) -> Result<Change, Refusal>,
        unconfirmed: &mut Option<Unconfirmed>,
    ) -> Result<Option<LabSession>, Error> {
        let settled = unconfirmed.take_if(|write| write.resource_version != current.resource_version());
        if settled.is_some_and(|write| write.change.is_in(&current)) {
            return Ok(Some(current));
        }
        let change = decide(&current)?;
        match self.patch_once(&current, &change).await {
            Err(Error::Api(kube::Error::Api(status))) if status.code == 429 => Ok(None),
            Err(error) => {
                *unconfirmed = Some(Unconfirmed { resource_version: current.resource_version(), change });
                Err(error)
            }
            written => written,
        }
    }
}
