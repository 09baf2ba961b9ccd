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
    pub limit: Limit,
}

/// What sets an expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// An extension would move it.
    Ttl,
    /// Activity would move it.
    Idle,
    ClassEnd,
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

        let ttl_from = self.latest_class_start().map_or(ready_at, |start| start.max(ready_at));
        let by_ttl = self.session.ttl_seconds(self.lab).and_then(|ttl| after(ttl_from, ttl));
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

        // The time comes forward only as far as the session's own limits or a restarted idle clock ask, and never
        // past the warning. So a Lab that was shortened takes no time back when the session is stopped or reset.
        let spec = &self.session.spec;
        let by_own_ttl =
            spec.ttl.as_ref().filter(|_| is_edited).and_then(|ttl| after(ttl_from, ttl.seconds()));
        let restarts_idle = is_edited && spec.idle_timeout.is_some() || self.session.phase() != Phase::Ready;
        let asked = by_own_ttl.into_iter().chain(by_idle.filter(|_| restarts_idle)).min();
        let warned = stored_time(self.now + self.warning).0;
        let earliest = match shown {
            Some(shown) => asked.map_or(shown, |asked| shown.min(stored_time(asked).0.max(warned))),
            None if old.is_some_and(|old| old.ready_at.is_some()) => warned,
            None => due,
        };
        let at = due.max(earliest).min(self.class_end.unwrap_or(Timestamp::MAX));
        let limit = if Some(at) == self.class_end {
            Limit::ClassEnd
        } else if by_idle.is_some() && by_ttl.is_none_or(|limit| at < limit) {
            Limit::Idle
        } else {
            Limit::Ttl
        };
        Some(Expiry { at, limit })
    }

    /// The start that `ttl` waits for. It never moves back, or the session's next edit would pass for a shorter `ttl`.
    pub fn latest_class_start(&self) -> Option<Timestamp> {
        let recorded = self.session.status.as_ref().and_then(|status| status.ttl_from.as_ref());
        self.class_start.max(recorded.map(|time| time.0))
    }

    /// When to warn of an expiry. With a short idle timeout, a warning would otherwise follow every keystroke.
    pub fn warning_time(&self, expiry: Timestamp) -> Timestamp {
        let half_idle = self.session.idle_seconds(self.lab).map(|idle| Duration::from_secs(idle) / 2);
        expiry.checked_sub(half_idle.map_or(self.warning, |half| half.min(self.warning))).unwrap_or(expiry)
    }
}

impl Expiry {
    pub fn finding(self) -> Finding {
        let (reason, cause) = match self.limit {
            Limit::Idle => (Reason::IdleTimeout, "Nobody used the session for its idleTimeout"),
            Limit::Ttl | Limit::ClassEnd => (Reason::Expired, "The session's time ran out"),
        };
        Finding::no(reason, format!("{cause}. Its machine is gone and its grades are kept."))
    }

    /// The line for the learner's terminal.
    pub fn warning(self, now: Timestamp) -> String {
        let left = match now.duration_until(self.at).as_secs().max(0) {
            seconds @ ..90 => format!("{seconds} seconds"),
            seconds => format!("{} minutes", (seconds + 5) / 60),
        };
        match self.limit {
            Limit::Idle => format!("This lab is idle and ends in {left}. Press any key to keep it."),
            Limit::Ttl => format!("This lab ends in {left}. Check your work, or extend the lab."),
            Limit::ClassEnd => format!("This class ends in {left}. Check your work."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// At second 1000, with a warning of 300 s.
    fn clock(session: &LabSession) -> Clock<'_> {
        let warning = Duration::from_secs(300);
        Clock {
            session,
            lab: None,
            class_start: None,
            class_end: None,
            activity: None,
            warning,
            now: at(1000),
        }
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
        let clock = Clock { activity: activity.map(at), ..clock(&session) };
        clock.expiry(&status).map(|expiry| (expiry.at.as_second(), expiry.limit == Limit::Idle))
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
            assert_eq!(clock(&session).expiry(&status(phase, shown)).unwrap().at, at(expected));
        }
    }

    #[test]
    fn a_shortened_lab_takes_no_time_back_when_the_session_is_stopped_or_resumed() {
        use Phase::{Ready, Starting, Stopped};
        let lab = Lab::new("intro", serde_yaml::from_str("lifetime: {ttl: 1m, maxTtl: 1m}").unwrap());
        for (spec, before, after, expected) in [
            ("{}", Ready, Stopped, 7200),
            ("ttl: 2h", Stopped, Starting, 7200),
            ("idleTimeout: 1h", Starting, Ready, 4601),
            ("ttl: 1h", Ready, Ready, 3600),
        ] {
            let status = |phase| LabSessionStatus {
                phase: Some(phase),
                ready_at: Some(stored_time(at(0))),
                expires_at: Some(stored_time(at(7200))),
                ..LabSessionStatus::default()
            };
            let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
            (session.metadata.generation, session.status) = (Some(2), Some(status(before)));
            let clock = Clock { lab: Some(&lab), ..clock(&session) };
            assert_eq!(clock.expiry(&status(after)).unwrap().at, at(expected), "{spec}");
        }
    }

    #[test]
    fn a_class_that_is_moved_earlier_takes_no_time_back_at_the_next_edit() {
        for (class_start, spec, expected) in [
            (Some(600), "ttl: 1h", 4800),
            (None, "ttl: 1h", 4800),
            (Some(600), "ttl: 30m", 3000),
            (Some(1800), "ttl: 1h", 5400),
        ] {
            let status = LabSessionStatus {
                ready_at: Some(stored_time(at(0))),
                ttl_from: Some(stored_time(at(1200))),
                expires_at: Some(stored_time(at(4800))),
                ..LabSessionStatus::default()
            };
            let mut session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
            (session.metadata.generation, session.status) = (Some(2), Some(status.clone()));
            let clock = Clock { class_start: class_start.map(at), ..clock(&session) };
            assert_eq!(clock.expiry(&status).unwrap().at, at(expected), "{class_start:?}, {spec}");
        }
    }

    #[test]
    fn the_end_of_a_class_is_shown_in_whole_seconds_if_it_comes_first() {
        let class: labyard_api::LabClassSpec = serde_yaml::from_str(
            "{lab: intro, startsAt: '1970-01-01T00:10:00.5Z', endsAt: '1970-01-01T00:50:00.5Z'}",
        )
        .unwrap();
        for (spec, expected, limit) in [
            ("{}", 3000, Limit::ClassEnd),
            ("ttl: 2h", 3000, Limit::ClassEnd),
            ("ttl: 10m", 1200, Limit::Ttl),
        ] {
            let session = LabSession::new("alice", serde_yaml::from_str(spec).unwrap());
            let clock = Clock { class_start: class.start(), class_end: class.end(), ..clock(&session) };
            let status =
                LabSessionStatus { ready_at: Some(stored_time(at(0))), ..LabSessionStatus::default() };
            assert_eq!(clock.expiry(&status), Some(Expiry { at: at(expected), limit }));
        }
    }

    #[test]
    fn no_extension_is_offered_at_the_end_of_a_class() {
        let warning = Expiry { at: at(300), limit: Limit::ClassEnd }.warning(at(0));
        assert_eq!(warning, "This class ends in 5 minutes. Check your work.");
    }

    #[test]
    fn protected_and_unlimited_sessions_do_not_expire() {
        assert_eq!(expiry("{ttl: 1m, protect: true}", Some(60), true, None), None);
        assert_eq!(expiry("{}", Some(60), true, None), None);
    }
}
