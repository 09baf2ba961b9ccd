//! Follows a guest's provisioning stages through its agent.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use labyard_api::Machine;
use labyard_machine::guest::{Call, Conversation, Goal, Reply};
use labyard_protocol::{Agent, Error, Inventory};
use tokio::time::sleep;

use crate::log::log_tail;

const LONG_POLL: Duration = Duration::from_secs(20);
/// The pause after a request that failed, as all do until the agent has started.
const RETRY: Duration = Duration::from_millis(500);

/// Takes the guest as far as the operator takes a spare, and gives what was installed. It has no deadline of its own.
///
/// `on_stage` is given the name of the running stage. `close_egress` is called once the stages have made their last
/// download, so the self-test proves that the image needs no network.
pub async fn provision(
    agent: &Agent,
    token: &str,
    machine: &Machine,
    on_stage: impl Fn(&str),
    close_egress: impl Fn(),
) -> Result<Inventory> {
    on_stage("boot");
    let (mut conversation, mut goal) = (Conversation::without_isolation_test(token), Goal::default());
    while let Some((pause, call)) = conversation.next_call(&goal) {
        sleep(pause).await;
        match make_call(agent, call).await {
            Ok(reply) => conversation.record(reply, Timestamp::now()),
            Err(_) => sleep(RETRY).await,
        }
        let Some(report) = conversation.report() else { continue };
        if let Some(outdated) = report.outdated_agent(machine) {
            bail!(outdated.message);
        }
        if let Some((stage, log)) = report.failed_stage().zip(report.log.as_ref()) {
            let cause = stage.error.as_deref().unwrap_or_default();
            bail!("the stage {} failed: {cause}\nThe end of its log:\n{}", stage.name, log_tail(log));
        }
        report.running_stage().into_iter().for_each(&on_stage);
        if report.needs_no_network() && !goal.is_egress_closed {
            close_egress();
            goal.is_egress_closed = true;
        }
    }
    let ready = conversation.report().filter(|report| report.shortfall().is_none());
    ready.and_then(|report| report.state.inventory.clone()).context("the stage self-test wrote no inventory")
}

async fn make_call(agent: &Agent, call: Call) -> Result<Reply, Error> {
    match call {
        Call::AwaitChange(revision) => return agent.state_after(revision, LONG_POLL).await.map(Reply::State),
        Call::ReadLog(stage) => return Ok(Reply::Log(agent.log(&stage).await.unwrap_or_default())),
        Call::Seal => agent.seal().await?,
        // A bake has no isolation test and no setup, so it is never asked for the last two.
        Call::ReadState | Call::Dial { .. } | Call::Join(_) | Call::RunSetup(_) => {}
    }
    agent.state().await.map(Reply::State)
}
