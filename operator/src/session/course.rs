//! Whether a session goes on, has failed for good or is over.

use jiff::Timestamp;
use labyard_api::{Config, Finding, LabClass, LabSession, LabSessionStatus, Phase, Reason};

use super::lifetime::Expiry;

#[derive(Debug, PartialEq)]
pub enum Course {
    Run {
        is_reset: bool,
    },
    /// The machine never became ready. It stays until its deadline, so that its logs can be read.
    GiveUp {
        remove_at: Timestamp,
    },
    End(Finding),
}

pub fn decide(session: &LabSession, expiry: Option<Expiry>, config: &Config, now: Timestamp) -> Course {
    let no_status = LabSessionStatus::default();
    let status = session.status.as_ref().unwrap_or(&no_status);
    if let Some(ready) = session.ready_condition().filter(|_| session.phase() == Phase::Ended) {
        return Course::End(Finding::no(
            Reason::parse(&ready.reason).unwrap_or(Reason::Ended),
            &ready.message,
        ));
    }
    if session.is_ended() {
        return Course::End(Finding::no(
            Reason::Ended,
            "The session was ended. Its machine is gone and its grades are kept.",
        ));
    }
    if let Some(expiry) = expiry.filter(|expiry| expiry.at <= now) {
        return Course::End(expiry.finding());
    }
    let is_reset = session.is_reset_pending();
    let never_started = session.phase() == Phase::Failed && status.in_use != Some(true) && !is_reset;
    match start_deadline(status, config).filter(|_| never_started) {
        Some(remove_at) => Course::GiveUp { remove_at },
        None => Course::Run { is_reset },
    }
}

pub fn start_deadline(status: &LabSessionStatus, config: &Config) -> Option<Timestamp> {
    status.started_at.as_ref()?.0.checked_add(config.start_deadline.to_std()).ok()
}

/// When the retention setting deletes an ended session. A class would only make it again before its own end.
pub fn deletion_time(session: &LabSession, class: Option<&LabClass>, config: &Config) -> Option<Timestamp> {
    let retention = config.retention.as_ref().filter(|_| !session.is_protected())?;
    let ended = session.status.as_ref()?.ended_at.as_ref()?.0;
    let from = match class {
        Some(class) => class.spec.end()?.max(ended),
        None => ended,
    };
    from.checked_add(retention.to_std()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(spec: &str, status: &str) -> LabSession {
        serde_yaml::from_str(&format!("{{metadata: {{}}, spec: {spec}, status: {status}}}")).unwrap()
    }

    fn course(spec: &str, status: &str) -> Course {
        decide(&session(spec, status), None, &Config::default(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn only_a_machine_that_nobody_has_used_is_given_up() {
        let failed = "phase: Failed, observedResets: 0, startedAt: '1970-01-01T00:00:00Z'";
        let remove_at = Timestamp::from_second(900).unwrap();
        assert_eq!(course("{}", &format!("{{{failed}}}")), Course::GiveUp { remove_at });
        assert_eq!(course("{}", &format!("{{{failed}, inUse: true}}")), Course::Run { is_reset: false });
        assert_eq!(course("{resets: 1}", &format!("{{{failed}}}")), Course::Run { is_reset: true });
    }

    #[test]
    fn a_session_that_is_restored_without_status_is_not_reset() {
        assert_eq!(course("{resets: 3}", "{}"), Course::Run { is_reset: false });
    }

    #[test]
    fn a_reset_does_not_revive_an_expired_session() {
        assert!(matches!(course("{resets: 1}", "{phase: Ended, observedResets: 0}"), Course::End(_)));
    }

    #[test]
    fn ended_sessions_are_deleted_only_when_retention_is_set() {
        let ended = "{phase: Ended, endedAt: '1970-01-01T00:00:00Z'}";
        let config = serde_yaml::from_str("retention: 1h").unwrap();
        assert_eq!(deletion_time(&session("{}", ended), None, &Config::default()), None);
        assert_eq!(deletion_time(&session("{}", ended), None, &config), Timestamp::from_second(3600).ok());
        assert_eq!(deletion_time(&session("{protect: true}", ended), None, &config), None);
    }
}
