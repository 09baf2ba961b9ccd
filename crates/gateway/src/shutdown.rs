//! Stopping a replica without costing a learner a pass.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Shutdown {
    pub(crate) begun: CancellationToken,
    pub(crate) checks: TaskTracker,
}

impl Shutdown {
    /// Answers the requests that wait, and closes streams and links' terminals, so that they move to another replica.
    pub fn begin(&self) {
        self.begun.cancel();
        self.checks.close();
    }

    /// After [`Self::begin`], returns once every check under way has run and its grade is stored.
    pub async fn checks_finished(&self) {
        self.checks.wait().await;
    }
}
