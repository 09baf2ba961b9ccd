//! The conversation with a booting guest's agent: follow the stages, test the isolation, seal it, join it to
//! its session's other machines, run the setup.
//!
//! [`Conversation::next_call`] says what to ask, and the caller hands back the [`Reply`]. What has been learned is a
//! [`Report`], and [`Report::shortfall`] is the one place that says whether a guest is fit for use.

mod console;
mod isolation;
mod join;
mod report;

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Blob, Config, Finding};
use labyard_protocol::{GuestState, Join, Network, Setup, StageState};

pub use self::console::Console;
use self::isolation::IsolationTest;
pub use self::isolation::{DIALS, Evidence, Greetings, Isolation};
pub use self::report::{Report, log_tail};

/// An honest guest's state changes far fewer times than this. After that, it is only read once a second.
const PROMPT_READS: u32 = 60;
const SLOW_READ: Duration = Duration::from_secs(1);

/// How far the guest may be taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Goal {
    /// Its provisioning egress is closed for good, so it may be tested and told so.
    pub is_egress_closed: bool,
    /// The boot says only that there is one. Its script is for the caller to fill in.
    pub setup: Option<Setup>,
    /// What to upload before the setup.
    pub assets: Option<Blob>,
    /// Sent whenever the guest is not at this generation, as after a reboot.
    pub join: Option<Join>,
    /// It has been Ready, so it is only kept joined.
    pub was_ready: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    ReadState,
    /// Read the state once it is no longer at this revision.
    AwaitChange(u64),
    ReadLog(String),
    /// Make [`DIALS`] dials to the canary and as many to the control port, all at once; then read the state.
    Dial {
        timeout: Duration,
    },
    /// Tell the guest that its network is closed; then read the state.
    Seal,
    /// Send this; then read the state.
    Join(Join),
    /// Upload the goal's assets and start the lab's setup script; then read the state.
    RunSetup(Setup),
}

pub enum Reply {
    State(GuestState),
    Log(String),
    Dialled(Greetings, GuestState),
    /// The setup was not started, because its assets cannot be had.
    NoAssets(Finding),
}

pub struct Conversation {
    /// Absent until the agent has answered.
    report: Option<Report>,
    /// Absent for a guest whose isolation does not matter.
    test: Option<IsolationTest>,
    accepts_leaks: bool,
    /// Kept only to remove it from what the guest says.
    token: String,
    reads: u32,
}

impl Conversation {
    /// With a guest of a cluster, of which `evidence` is known already.
    pub fn new(token: &str, evidence: Evidence, config: &Config) -> Self {
        Self {
            test: Some(IsolationTest::new(evidence, config)),
            accepts_leaks: config.network.allow_unenforced_policies,
            ..Self::without_isolation_test(token)
        }
    }

    /// With a guest that is being baked, which has no operator to dial and never meets a learner.
    pub fn without_isolation_test(token: &str) -> Self {
        Self { report: None, test: None, accepts_leaks: true, token: token.to_owned(), reads: 0 }
    }

    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// How long to wait, and the call to make then. `None` if there is nothing to do until the goal changes.
    pub fn next_call(&self, goal: &Goal) -> Option<(Duration, Call)> {
        let pause = if self.reads > PROMPT_READS { SLOW_READ } else { Duration::ZERO };
        let Some(report) = &self.report else { return Some((pause, Call::ReadState)) };
        let (state, follow) = (&report.state, Call::AwaitChange(report.state.revision));
        let pending_test = self.test.as_ref().filter(|_| !report.passes_isolation());
        let dial = |test: &IsolationTest| Some((test.pause(), Call::Dial { timeout: test.dial_timeout() }));

        let join = goal
            .join
            .as_ref()
            .filter(|_| state.is_provisioned())
            .and_then(|join| report.next_join_call(join));

        let call = if let Some(stage) = report.failed_stage() {
            if report.log.is_none() { Call::ReadLog(stage.name.clone()) } else { follow }
        } else if goal.was_ready {
            // Never a seal: the Service may lead to a new instance already.
            join.unwrap_or(follow)
        } else if let Some(test) = pending_test.filter(|test| !test.evidence.is_enforced) {
            return dial(test);
        } else if state.network == Network::Needed {
            follow
        } else if !goal.is_egress_closed {
            return None;
        } else if let Some(test) = pending_test {
            // Even if the guest calls itself sealed: its word is no proof.
            return dial(test);
        } else if state.network == Network::Released {
            Call::Seal
        } else if !state.is_provisioned() {
            follow
        } else if let Some(call) = join {
            call
        } else {
            match (&goal.setup, &state.setup) {
                (Some(setup), None) if report.missing_assets.is_some() => {
                    return Some((SLOW_READ, Call::RunSetup(setup.clone())));
                }
                (Some(setup), None) => Call::RunSetup(setup.clone()),
                (Some(_), Some(stage)) if stage.state != StageState::Succeeded => follow,
                _ => goal.join.as_ref().and(Some(follow))?,
            }
        };
        Some((pause, call))
    }

    /// Takes in the reply to the last call.
    pub fn record(&mut self, reply: Reply, now: Timestamp) {
        let report = self.report.get_or_insert_default();
        report.missing_assets = None;
        match reply {
            Reply::NoAssets(finding) => report.missing_assets = Some(finding),
            Reply::Log(log) if report.failed_stage().is_none() => {
                report.join_log = Some(log_tail(&log, &self.token))
            }
            Reply::Log(log) => report.log = Some(log_tail(&log, &self.token)),
            Reply::State(state) => {
                self.reads = self.reads.saturating_add(1);
                report.set_state(state, &self.token);
            }
            Reply::Dialled(greetings, state) => {
                self.test.iter_mut().for_each(|test| test.record(greetings, now));
                report.set_state(state, &self.token);
            }
        }
        if let Some(test) = &self.test {
            (report.isolation, report.evidence) = (test.result(), test.evidence);
        }
        let has_failed = matches!(report.isolation, Isolation::Leaking | Isolation::CanaryUnreachable);
        report.is_isolation_waived = self.test.is_none() || (self.accepts_leaks && has_failed);
        report.note_progress(now);
    }
}

#[cfg(test)]
mod tests {
    use labyard_protocol::Stage;

    use super::*;

    /// The first calls to a guest that stays in one state, and whose dials get these greetings from the canary.
    fn calls(network: Network, is_egress_closed: bool, control: usize, config: &str) -> Vec<&'static str> {
        let state = GuestState { network, stages: vec![Stage::default()], ..GuestState::default() };
        let config = serde_yaml::from_str(config).unwrap();
        let mut conversation = Conversation::new("token", Evidence::default(), &config);
        let mut canary = std::iter::once(DIALS);
        let make = || {
            let (name, reply) = match conversation.next_call(&Goal { is_egress_closed, ..Goal::default() })?.1
            {
                Call::Dial { .. } => {
                    let greetings = Greetings { canary: canary.next().unwrap_or(0), control };
                    ("dial", Reply::Dialled(greetings, state.clone()))
                }
                Call::Seal => ("seal", Reply::State(state.clone())),
                _ => ("read", Reply::State(state.clone())),
            };
            conversation.record(reply, Timestamp::UNIX_EPOCH);
            Some(name)
        };
        std::iter::from_fn(make).take(6).collect()
    }

    #[test]
    fn a_guest_is_sealed_only_after_egress_is_closed_and_tested() {
        assert_eq!(calls(Network::Released, false, 0, "{}"), ["read", "dial"]);
        assert_eq!(calls(Network::Released, true, 0, "{}"), ["read", "dial", "dial", "dial", "dial", "seal"]);
        assert!(!calls(Network::Released, true, 1, "{}").contains(&"seal"));
    }

    #[test]
    fn a_setting_can_accept_a_leak_but_egress_still_closes_first() {
        let accepting = "network: {allowUnenforcedPolicies: true}";
        assert_eq!(calls(Network::Released, false, 1, accepting), ["read", "dial"]);
        assert_eq!(calls(Network::Released, true, 1, accepting)[..3], ["read", "dial", "seal"]);
    }

    #[test]
    fn that_setting_also_accepts_a_canary_that_stays_out_of_reach() {
        let config = serde_yaml::from_str("network: {allowUnenforcedPolicies: true}").unwrap();
        let mut conversation = Conversation::new("token", Evidence::default(), &config);
        let passes_at = |second| {
            let silence = Reply::Dialled(Greetings { canary: 0, control: 0 }, GuestState::default());
            conversation.record(silence, Timestamp::from_second(second).unwrap());
            conversation.report().unwrap().passes_isolation()
        };
        assert_eq!([0, 14, 15].map(passes_at), [false, false, true]);
    }

    #[test]
    fn a_setup_whose_assets_are_missing_is_reported_and_tried_again_at_leisure() {
        let stage = Stage { state: StageState::Succeeded, ..Stage::default() };
        let state = GuestState { network: Network::Sealed, stages: vec![stage], ..GuestState::default() };
        let setup = Setup { script: String::new(), timeout_seconds: 1 };
        let goal = Goal { is_egress_closed: true, setup: Some(setup.clone()), ..Goal::default() };
        let missing = crate::problems::assets_unavailable(&"gone");
        let mut conversation = Conversation::without_isolation_test("token");
        for (reply, pause, reported) in [
            (Reply::State(state.clone()), Duration::ZERO, None),
            (Reply::NoAssets(missing.clone()), SLOW_READ, Some(missing)),
            (Reply::State(state), Duration::ZERO, None),
        ] {
            conversation.record(reply, Timestamp::UNIX_EPOCH);
            assert_eq!(conversation.next_call(&goal), Some((pause, Call::RunSetup(setup.clone()))));
            assert_eq!(conversation.report().unwrap().missing_assets, reported);
        }
    }

    #[test]
    fn a_guest_that_calls_itself_sealed_is_tested_all_the_same() {
        assert_eq!(calls(Network::Sealed, true, 0, "{}")[1..5], ["dial"; 4]);
    }
}
