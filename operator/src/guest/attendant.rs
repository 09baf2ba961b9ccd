//! One guest's attendant: follows provisioning, tests the isolation, seals the guest and sends the setup.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use labyard_protocol::{Dial, Error, Network, StageState};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::debug;

use super::{Errand, Report, log_tail};

const LONG_POLL: Duration = Duration::from_secs(25);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// A blocked connection usually gets no answer at all, so this is added to every cold start.
const DIAL_MILLIS: u64 = 1000;
/// How long a network plugin gets to act on a closed policy before it is said not to enforce it.
const PROPAGATION: Duration = Duration::from_secs(5);
/// An honest guest needs far fewer steps than this. Past it, a guest is only heard once a second.
const UNHURRIED_AFTER: u32 = 60;

#[derive(Debug, PartialEq)]
enum Step {
    Read,
    Follow,
    FetchLog(String),
    Dial,
    Seal,
    SendSetup,
    Rest,
}

fn next_step(report: Option<&Report>, errand: &Errand, accepts_leaks: bool) -> Step {
    let Some(report) = report else { return Step::Read };
    let state = &report.state;
    if let Some(stage) = report.failed_stage() {
        return if report.log.is_none() { Step::FetchLog(stage.name.clone()) } else { Step::Follow };
    }
    if state.network == Network::Needed {
        Step::Follow
    } else if !errand.may_seal {
        Step::Rest
    } else if !report.passes_isolation(accepts_leaks) {
        Step::Dial
    } else if state.network == Network::Released {
        Step::Seal
    } else if !state.is_provisioned() {
        Step::Follow
    } else {
        match (&errand.setup, &state.setup) {
            (Some(_), None) => Step::SendSetup,
            (Some(_), Some(setup)) if setup.state != StageState::Succeeded => Step::Follow,
            _ => Step::Rest,
        }
    }
}

pub async fn attend(
    mut errands: watch::Receiver<Errand>,
    canary: SocketAddr,
    accepts_leaks: bool,
    publish: impl Fn(&Report),
) {
    let mut report: Option<Report> = None;
    let mut leaking_since = None;
    let (mut retry, mut steps) = (FIRST_RETRY, 0);
    loop {
        let errand = errands.borrow_and_update().clone();
        let step = next_step(report.as_ref(), &errand, accepts_leaks);
        let work = async {
            // Boxed, so that thousands of resting attendants do not each reserve room for an HTTP exchange.
            let outcome = match step {
                Step::Rest => std::future::pending().await,
                step => Box::pin(perform(step, report.clone(), &errand, canary, &mut leaking_since)).await,
            };
            steps += u32::from(outcome.is_ok());
            match &outcome {
                Ok(_) if steps > UNHURRIED_AFTER => sleep(LAST_RETRY).await,
                Ok(_) => retry = FIRST_RETRY,
                Err(error) => {
                    debug!(address = %errand.contact.address, %error, "the agent did not answer");
                    sleep(retry).await;
                    retry = (retry * 2).min(LAST_RETRY);
                }
            }
            outcome.ok()
        };
        let next = tokio::select! {
            next = work => next,
            changed = errands.changed() => if changed.is_ok() { continue } else { return },
        };
        if let Some(next) = next.filter(|next| Some(next) != report.as_ref()) {
            publish(&next);
            report = Some(next);
        }
    }
}

async fn perform(
    step: Step,
    report: Option<Report>,
    errand: &Errand,
    canary: SocketAddr,
    leaking_since: &mut Option<Instant>,
) -> Result<Report, Error> {
    let agent = errand.contact.agent();
    let mut report = report.unwrap_or_default();
    let state = match step {
        Step::Read | Step::Rest => agent.state().await?,
        Step::Follow => agent.state_after(report.state.revision, LONG_POLL).await?,
        Step::Seal => {
            agent.seal().await?;
            agent.state().await?
        }
        Step::SendSetup => {
            if let Some(setup) = &errand.setup {
                agent.setup(setup).await?;
            }
            agent.state().await?
        }
        Step::FetchLog(stage) => {
            report.log = Some(log_tail(&errand.contact, &stage).await.unwrap_or_default());
            return Ok(report);
        }
        Step::Dial => {
            if let Some(since) = leaking_since {
                sleep(since.elapsed().clamp(FIRST_RETRY, LAST_RETRY)).await;
            }
            if !agent.dial(&Dial { address: canary, timeout_millis: DIAL_MILLIS }).await?.reached {
                report.isolated = Some(true);
            } else if leaking_since.get_or_insert_with(Instant::now).elapsed() >= PROPAGATION {
                report.isolated = Some(false);
            }
            return Ok(report);
        }
    };
    Ok(report.with_state(state, &errand.contact.token))
}

#[cfg(test)]
mod tests {
    use labyard_protocol::{GuestState, Stage};

    use super::*;
    use crate::guest::Contact;

    fn step(network: Network, may_seal: bool, isolated: Option<bool>, accepts_leaks: bool) -> Step {
        let state = GuestState { network, stages: vec![Stage::default()], ..GuestState::default() };
        let contact = Contact { address: ([127, 0, 0, 1], 1).into(), token: String::new() };
        next_step(
            Some(&Report { state, isolated, log: None }),
            &Errand { contact, may_seal, setup: None },
            accepts_leaks,
        )
    }

    #[test]
    fn a_guest_is_sealed_only_after_egress_is_closed_and_tested() {
        assert_eq!(step(Network::Released, false, None, false), Step::Rest);
        assert_eq!(step(Network::Released, true, None, false), Step::Dial);
        assert_eq!(step(Network::Released, true, Some(false), false), Step::Dial);
        assert_eq!(step(Network::Released, true, Some(true), false), Step::Seal);
        assert_eq!(step(Network::Released, true, Some(false), true), Step::Seal);
    }

    #[test]
    fn a_guest_that_calls_itself_sealed_is_tested_all_the_same() {
        assert_eq!(step(Network::Sealed, true, None, false), Step::Dial);
    }
}
