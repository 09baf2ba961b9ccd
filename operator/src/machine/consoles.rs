//! Follows the serial console of a guest whose agent has not answered.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use labyard_machine::guest::Console;
use labyard_machine::{Installation, Key};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

const PERIOD: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(10);
/// Each read goes through the API server to a kubelet, and a class boots hundreds of guests together.
const READS_AT_ONCE: usize = 4;

pub struct Consoles {
    client: Client,
    installation: Arc<Installation>,
    turns: Semaphore,
}

impl Consoles {
    pub fn new(client: Client, installation: Arc<Installation>) -> Self {
        Self { client, installation, turns: Semaphore::new(READS_AT_ONCE) }
    }

    /// Hands each reading to `publish`, for as long as `is_needed`.
    pub async fn follow(
        &self,
        (vm, instance): (&Key, &str),
        token: &str,
        is_needed: impl Fn() -> bool,
        publish: impl Fn(Console),
    ) {
        let started = Instant::now();
        loop {
            sleep(PERIOD).await;
            let _turn = self.turns.acquire().await;
            if !is_needed() {
                return;
            }
            // Boxed, so that the many guests that answer in time reserve no room for it.
            let read = Box::pin(labyard_client::console::read(&self.client, vm, Some(instance)));
            match timeout(PATIENCE, read).await {
                Ok(Ok(Some(text))) => {
                    publish(Console::read(&text, token, started.elapsed(), &self.installation.config));
                }
                // KubeVirt can be set to keep no console. The start deadline applies all the same.
                Ok(Err(error)) => debug!(vm = vm.name, %error, "cannot read the console"),
                Ok(Ok(None)) | Err(_) => {}
            }
        }
    }
}
