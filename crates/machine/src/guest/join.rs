//! What a guest says of its join, and what that means.

use labyard_api::{Finding, Reason};
use labyard_protocol::{JOIN, Join, Joined, PRIVATE_NETWORK_PORT, StageState, last_lines};

use super::report::QUOTED_LINES;
use super::{Call, Report};
use crate::problems::{problem, quote};

/// A restart is refused for a session that has never worked, and a reset would erase the files of one that has.
const RETRY: &str = "To try again, restart the machine, or reset the session if it has never been Ready.";

impl Report {
    fn joined_at(&self, generation: u32) -> Option<&Joined> {
        self.state.joined.as_ref().filter(|joined| joined.generation == generation)
    }

    pub(super) fn next_join_call(&self, join: &Join) -> Option<Call> {
        let Some(joined) = self.joined_at(join.generation) else { return Some(Call::Join(join.clone())) };
        (joined.tools.state == StageState::Failed && self.join_log.is_none())
            .then(|| Call::ReadLog(JOIN.into()))
    }

    /// How many machines it has not heard from at full size.
    pub fn unanswered(&self) -> usize {
        self.state.joined.as_ref().map_or(0, |joined| joined.silent.len() + joined.small_only.len())
    }

    /// Why it will not join at this generation, however long it is given.
    pub(crate) fn join_failure(&self, generation: u32) -> Option<Finding> {
        let joined = self.joined_at(generation)?;
        let cause = joined.error.as_deref().map(quote);
        if joined.lacks_vxlan {
            let advice =
                "Use a machine.image whose kernel has the module vxlan, or add the package that has it.";
            return Some(problem(Reason::VxlanMissing, "The guest's kernel has no VXLAN", cause, advice));
        }
        if cause.is_some() {
            let advice = format!("Check that machine.image is a supported system. {RETRY}");
            return Some(problem(
                Reason::JoinFailed,
                "The private network's device cannot be made",
                cause,
                &advice,
            ));
        }
        let log = self.join_log.as_ref().filter(|_| joined.tools.state == StageState::Failed)?;
        let mut advice = RETRY.to_owned();
        if !log.is_empty() {
            advice += &format!(" The log ends:\n{}", last_lines(log, QUOTED_LINES));
        }
        let cause = joined.tools.error.as_deref().map(quote);
        Some(problem(Reason::JoinFailed, "A tool failed after the machines had joined", cause, &advice))
    }

    /// Why it has not joined at this generation yet. Silence is a problem only once it `is_late`.
    pub(crate) fn join_shortfall(&self, generation: u32, is_late: bool) -> Option<Finding> {
        let Some(joined) = self.joined_at(generation) else { return Some(Self::joining()) };
        let (silent, small_only) = (joined.silent.join(", "), joined.small_only.join(", "));
        let (reason, message) = match self.unanswered() {
            0 if joined.tools.state == StageState::Succeeded => return None,
            0 if joined.tools.state == StageState::Running => (
                Reason::JoiningNetwork,
                "All machines answer, and its tools are setting up what they share.".into(),
            ),
            count if count == 0 || !is_late => return Some(Self::joining()),
            _ if !silent.is_empty() => (
                Reason::PrivateNetworkBlocked,
                format!(
                    "It gets no answer from {silent} on the private network. The network plugin, the nodes' firewalls \
                     and any other policy must let UDP port {PRIVATE_NETWORK_PORT} pass between lab VMs and their Services."
                ),
            ),
            _ => (
                Reason::PacketsTooLarge,
                format!(
                    "Small packets reach {small_only} on the private network, and full-size ones do not. Lower the \
                     network plugin's MTU to what passes between nodes."
                ),
            ),
        };
        Some(Finding::no(reason, message))
    }

    pub(crate) fn joining() -> Finding {
        Finding::no(Reason::JoiningNetwork, "It is joining the private network.")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reason(mut joined: Value, is_late: bool) -> Option<Reason> {
        joined["generation"] = json!(2);
        let mut report = Report::default();
        report.set_state(serde_json::from_value(json!({"joined": joined})).unwrap(), "token");
        report.join_log = Some(String::new());
        assert_eq!((report.join_failure(3), report.join_shortfall(3, true)), (None, Some(Report::joining())));
        report.join_failure(2).or(report.join_shortfall(2, is_late)).map(|finding| finding.reason)
    }

    #[test]
    fn each_way_of_not_joining_has_its_own_reason_and_counts_only_for_its_generation() {
        let done = json!({"state": "Succeeded"});
        for (joined, early, late) in [
            (json!({"silent": ["web"]}), Reason::JoiningNetwork, Reason::PrivateNetworkBlocked),
            (json!({"smallOnly": ["web"], "tools": done}), Reason::JoiningNetwork, Reason::PacketsTooLarge),
            (json!({"tools": {"state": "Running"}}), Reason::JoiningNetwork, Reason::JoiningNetwork),
            (json!({"tools": {"state": "Failed"}}), Reason::JoinFailed, Reason::JoinFailed),
            (json!({"error": "no", "lacksVxlan": true}), Reason::VxlanMissing, Reason::VxlanMissing),
            (json!({"error": "no"}), Reason::JoinFailed, Reason::JoinFailed),
        ] {
            assert_eq!(
                [false, true].map(|is_late| reason(joined.clone(), is_late)),
                [Some(early), Some(late)]
            );
        }
        assert_eq!(reason(json!({"tools": done}), true), None);
    }
}
