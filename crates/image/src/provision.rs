//! Follows a guest's provisioning stages through its agent.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use labyard_protocol::{Agent, GuestState, Inventory, Network, StageState, printable_line};
use tokio::time::sleep;

use crate::log::log_tail;

const LONG_POLL: Duration = Duration::from_secs(20);
/// The pause after a request that failed, as all do until the agent has started.
const RETRY: Duration = Duration::from_millis(500);

/// Waits for every stage to succeed, and gives what they installed. It has no deadline of its own.
///
/// `on_stage` is given the name of the running stage. `close_egress` is called once the stages have made their last
/// download.
pub async fn provision(agent: &Agent, on_stage: impl Fn(&str), close_egress: impl Fn()) -> Result<Inventory> {
    on_stage("boot");
    let mut state = GuestState::default();
    loop {
        state = match agent.state_after(state.revision, LONG_POLL).await {
            Ok(state) => state,
            Err(_) => {
                sleep(RETRY).await;
                continue;
            }
        };
        let first = |wanted| state.stages.iter().find(|stage| stage.state == wanted);
        if let Some(failed) = first(StageState::Failed) {
            let log = agent.log(&failed.name).await.unwrap_or_default();
            bail!(
                "the stage {} failed: {}\nThe end of its log:\n{}",
                printable_line(&failed.name, 40),
                printable_line(failed.error.as_deref().unwrap_or_default(), 500),
                log_tail(&log)
            );
        }
        if let Some(running) = first(StageState::Running) {
            on_stage(&printable_line(&running.name, 40));
        }
        if state.is_provisioned() {
            return state.inventory.context("the stage self-test wrote no inventory");
        }
        if state.network == Network::Released {
            // The self-test runs without egress, which proves that the image needs no network.
            close_egress();
            agent.seal().await?;
        }
    }
}
