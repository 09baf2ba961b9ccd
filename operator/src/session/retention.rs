//! When what is left of an ended or failed session is removed.

use jiff::Timestamp;
use labyard_api::{Config, GradeCounts, LabClass, LabSession, LabSessionStatus, PassbackState, Phase};

use crate::notify::outbox;

/// Whether the session has failed with nothing of a learner's on its machine, and has not been reset since.
fn failed_unused(session: &LabSession) -> Option<&LabSessionStatus> {
    let has_failed = session.phase() == Phase::Failed && !session.is_reset_pending();
    session.status.as_ref().filter(|status| has_failed && status.in_use != Some(true))
}

/// When the machine of a failed start is removed, which is at its start deadline.
pub fn failed_machine_removal(session: &LabSession, config: &Config) -> Option<Timestamp> {
    failed_unused(session)?.started_at.as_ref()?.0.checked_add(config.start_deadline.to_std()).ok()
}

/// When the setting `retention` deletes a session. A class would only make it again before its own end.
pub fn deletion_time(session: &LabSession, class: Option<&LabClass>, config: &Config) -> Option<Timestamp> {
    let retention = config.retention.as_ref().filter(|_| !session.is_protected())?;
    let over = match failed_unused(session) {
        // It was used before a reset, and may be reset again for as long as it was told that it had.
        Some(status) if status.ready_at.is_some() => {
            failed_machine_removal(session, config).max(Some(status.expires_at.as_ref()?.0))?
        }
        Some(status) => failed_machine_removal(session, config).max(Some(status.failed_at.as_ref()?.0))?,
        None => session.status.as_ref()?.ended_at.as_ref()?.0,
    };
    let from = match class {
        Some(class) => class.spec.end()?.max(over),
        None => over,
    };
    from.checked_add(retention.to_std()).ok()
}

/// If a webhook is still owed a notification, when that lapses. The session is kept until it is delivered or does.
pub fn owed_until(status: &LabSessionStatus, config: &Config, now: Timestamp) -> Option<Timestamp> {
    let is_owed =
        |notification: &_| config.webhooks.iter().any(|webhook| outbox::is_owed(notification, webhook, now));
    status.notifications.iter().filter(|found| is_owed(found)).filter_map(outbox::lapse_time).max()
}

/// Whether a learning platform is still owed a score that the session has a part in, which keeps it however long that
/// takes. `status` has all that its result has.
pub fn owes_score(status: &LabSessionStatus, class: Option<&LabClass>) -> bool {
    let counts = GradeCounts::in_status(status);
    match &status.passback {
        Some(passback) => passback.state == PassbackState::Owed || passback.covers != counts,
        None => !counts.is_empty() && class.is_some_and(|class| class.spec.lti.is_some()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: &str = "phase: Failed, observedResets: 0, failedAt: '1970-01-01T00:01:00Z'";
    const STARTED: &str = "startedAt: '1970-01-01T00:00:00Z'";

    /// The seconds at which the machine and the session are removed.
    fn removal(spec: &str, status: &str, config: &str) -> [Option<i64>; 2] {
        let session =
            serde_yaml::from_str(&format!("{{metadata: {{}}, spec: {{{spec}}}, status: {{{status}}}}}"))
                .unwrap();
        let config = serde_yaml::from_str(config).unwrap();
        [failed_machine_removal(&session, &config), deletion_time(&session, None, &config)]
            .map(|time| time.map(Timestamp::as_second))
    }

    #[test]
    fn a_failed_session_is_removed_only_if_nobody_has_used_its_machine() {
        let failed = format!("{FAILED}, {STARTED}");
        assert_eq!(removal("", &failed, "{}"), [Some(900), None]);
        assert_eq!(removal("", &failed, "retention: 1h"), [Some(900), Some(4500)]);
        assert_eq!(removal("", FAILED, "retention: 1h"), [None, Some(3660)]);
        assert_eq!(removal("", &format!("{failed}, inUse: true"), "retention: 1h"), [None, None]);
        assert_eq!(removal("resets: 1", &failed, "retention: 1h"), [None, None]);
    }

    #[test]
    fn a_session_that_fails_after_a_reset_keeps_its_grades_for_the_time_that_was_shown() {
        let used = format!("{FAILED}, {STARTED}, readyAt: '1970-01-01T00:00:00Z'");
        assert_eq!(removal("", &used, "retention: 1h"), [Some(900), None]);
        let limited = format!("{used}, expiresAt: '1970-01-01T01:00:00Z'");
        assert_eq!(removal("", &limited, "retention: 1h"), [Some(900), Some(7200)]);
    }

    #[test]
    fn a_score_is_owed_until_it_is_settled_and_again_from_an_override() {
        let owes = |state: &str, overrides: i32| {
            let passback =
                format!("{{state: {state}, score: 1/2, column: c, covers: {{passes: 1, overrides: 0}}}}");
            let status = format!(
                "{{steps: [{{id: a, passed: true, attempts: 1}}], overrides: {overrides}, passback: {passback}}}"
            );
            owes_score(&serde_yaml::from_str(&status).unwrap(), None)
        };
        assert_eq!(
            ["Owed", "Delivered", "Refused", "Superseded"].map(|state| owes(state, 0)),
            [true, false, false, false]
        );
        assert!(owes("Delivered", 1));
    }

    #[test]
    fn ended_sessions_are_deleted_only_when_retention_is_set() {
        let ended = "phase: Ended, endedAt: '1970-01-01T00:00:00Z'";
        assert_eq!(removal("", ended, "{}"), [None, None]);
        assert_eq!(removal("", ended, "retention: 1h"), [None, Some(3600)]);
        assert_eq!(removal("protect: true", ended, "retention: 1h"), [None, None]);
    }
}
