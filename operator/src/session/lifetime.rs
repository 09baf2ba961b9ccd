//! When a session expires. A machine is never taken away before the time that was last shown.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Finding, Lab, LabSession, LabSessionStatus, Phase, Reason, stored_time};

/// All that an expiry depends on.
#[derive(Clone, Copy)]
pub struct Clock<'a> {
    /// With the status that was last shown.
    pub session: &'a LabSession,
    pub lab: Option<&'a Lab>,
    /// A class's machines are started early, and that time is not the learner's.
    pub class_start: Option<Timestamp>,
    /// The class itself ends its sessions then. It is here to be shown and warned of.
    pub class_end: Option<Timestamp>,
    /// When the learner last did something, if the guest was asked.
    pub activity: Option<Timestamp>,
    pub warning: Duration,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub at: Timestamp,
    /// Activity would move it.
    pub is_idle: bool,
}

impl Clock<'_> {
    /// The expiry of the session once it has `status`.
    pub fn expiry(&self, status: &LabSessionStatus) -> Option<Expiry> {
        let ready_at = status.ready_at.as_ref().filter(|_| !self.session.is_protected())?.0;
        let old = self.session.status.as_ref();
        let shown = old.and_then(|old| old.expires_at.as_ref()).map(|time| time.0);
        let is_edited = !self.session.is_observed();
        let after = |from: Timestamp, seconds: u64| {
            from.max(self.class_start.unwrap_or(from)).checked_add(Duration::from_secs(seconds)).ok()
        };

        let by_ttl = self.session.ttl_seconds(self.lab).and_then(|ttl| after(ready_at, ttl));
        // Nobody is idle while they cannot type.
        let can_type = status.phase == Some(Phase::Ready);
        let by_idle = self.session.idle_seconds(self.lab).filter(|_| can_type).and_then(|idle| {
            let became_ready = self.session.phase() != Phase::Ready;
            let activity =
                if is_edited || became_ready || shown.is_none() { Some(self.now) } else { self.activity };
            // One second more, since a stored time loses its fraction.
            let fresh = after(activity.map_or(ready_at, |time| time + Duration::from_secs(1)), idle);
            if activity.is_some() { fresh } else { fresh.max(shown) }
        });
        let due = stored_time([by_ttl, by_idle, self.class_end].into_iter().flatten().min()?).0;

        // Only an edit of the session itself, or its idle clock starting again, brings the time forward, and
        // then never past the warning.
        let is_idle_again = by_idle.is_some() && self.session.phase() != Phase::Ready;
        let warned = stored_time(self.now + self.warning).0;
        let earliest = match shown {
            Some(shown) if is_edited || is_idle_again => shown.min(warned),
            Some(shown) => shown,
            None if old.is_some_and(|old| old.ready_at.is_some()) => warned,
            None => due,
        };
        let at = due.max(earliest).min(self.class_end.unwrap_or(Timestamp::MAX));
        let is_idle = by_idle.is_some() && by_ttl.into_iter().chain(self.class_end).all(|limit| at < limit);
        Some(Expiry { at, is_idle })
    }

    /// When to warn of an expiry. With a short idle timeout, a warning would otherwise follow every keystroke.
    pub fn warning_time(&self, expiry: Timestamp) -> Timestamp {
        let half_idle = self.session.idle_seconds(self.lab).map(|idle| Duration::from_secs(idle) / 2);
        expiry.checked_sub(half_idle.map_or(self.warning, |half| half.min(self.warning))).unwrap_or(expiry)
    }
}

impl Expiry {
    pub fn finding(self) -> Finding {
        let (reason, cause) = match self.is_idle {
            true => (Reason::IdleTimeout, "Nobody used the session for its idleTimeout"),
            false => (Reason::Expired, "The session's time ran out"),
        };
        Finding::no(reason, format!("{cause}. Its machine is gone and its grades are kept."))
    }

    /// The line for the learner's terminal.
    pub fn warning(self, now: Timestamp) -> String {
        let left = match now.duration_until(self.at).as_secs().max(0) {
            seconds @ ..90 => format!("{seconds} seconds"),
            seconds => format!("{} minutes", (seconds + 5) / 60),
        };
        match self.is_idle {
            true => format!("This lab is idle and ends in {left}. Press any key to keep it."),
            false => format!("This lab ends in {left}. Check your work, or extend the lab."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// The expiry at second 1000 of a session that was Ready at second 0 and last showed `shown`.
    fn expiry(spec: &str, shown: Option<i64>, is_edited: bool, activity: Option<i64>) -> Option<(i64, bool)> {
        let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
        session.metadata.generation = is_edited.then_some(2);
        let status = LabSessionStatus {
            phase: Some(Phase::Ready),
            ready_at: Some(stored_time(at(0))),
            expires_at: shown.map(at).map(stored_time),
            ..LabSessionStatus::default()
        };
        session.status = Some(status.clone());
        let warning = Duration::from_secs(300);
        let clock = Clock {
            session: &session,
            lab: None,
            class_start: None,
            class_end: None,
            activity: activity.map(at),
            warning,
            now: at(1000),
        };
        clock.expiry(&status).map(|expiry| (expiry.at.as_second(), expiry.is_idle))
    }

    #[test]
    fn a_shown_time_holds_when_the_limit_behind_it_shrinks() {
        assert_eq!(expiry("ttl: 1m", Some(3600), false, None), Some((3600, false)));
    }

    #[test]
    fn an_edit_can_shorten_a_session_but_not_skip_the_warning() {
        assert_eq!(expiry("ttl: 30m", Some(3600), true, None), Some((1800, false)));
        assert_eq!(expiry("ttl: 1m", Some(3600), true, None), Some((1300, false)));
        assert_eq!(expiry("ttl: 1m", None, true, None), Some((1300, false)));
    }

    #[test]
    fn activity_moves_an_idle_expiry_up_to_the_ttl() {
        let spec = "{ttl: 25m, idleTimeout: 10m}";
        assert_eq!(expiry(spec, Some(1000), false, None), Some((1000, true)));
        assert_eq!(expiry(spec, Some(1000), false, Some(700)), Some((1301, true)));
        assert_eq!(expiry(spec, Some(1000), false, Some(990)), Some((1500, false)));
    }

    #[test]
    fn the_idle_clock_stops_while_the_guest_is_away_and_starts_afresh() {
        let mut session =
            LabSession::new("alice", serde_yaml::from_str("{ttl: 2h, idleTimeout: 10m}").unwrap());
        let status = |phase, shown| LabSessionStatus {
            phase: Some(phase),
            ready_at: Some(stored_time(at(0))),
            expires_at: Some(stored_time(at(shown))),
            ..LabSessionStatus::default()
        };
        for (shown, phase, expected) in [(600, Phase::Starting, 7200), (7200, Phase::Ready, 1601)] {
            session.status = Some(status(Phase::Starting, shown));
            let warning = Duration::from_secs(300);
            let clock = Clock {
                session: &session,
                lab: None,
                class_start: None,
                class_end: None,
                activity: None,
                warning,
                now: at(1000),
            };
            assert_eq!(clock.expiry(&status(phase, shown)).unwrap().at, at(expected));
        }
    }

    #[test]
    fn the_end_of_a_class_is_shown_if_it_comes_first() {
        for (spec, expected) in [("{}", 3000), ("ttl: 2h", 3000), ("ttl: 10m", 1200)] {
            let session = &LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
            let (class_start, class_end) = (Some(at(600)), Some(at(3000)));
            let clock = Clock {
                session,
                lab: None,
                class_start,
                class_end,
                activity: None,
                warning: Duration::ZERO,
                now: at(0),
            };
            let status =
                LabSessionStatus { ready_at: Some(stored_time(at(0))), ..LabSessionStatus::default() };
            assert_eq!(clock.expiry(&status), Some(Expiry { at: at(expected), is_idle: false }));
        }
    }

    #[test]
    fn protected_and_unlimited_sessions_do_not_expire() {
        assert_eq!(expiry("{ttl: 1m, protect: true}", Some(60), true, None), None);
        assert_eq!(expiry("{}", Some(60), true, None), None);
    }
}
