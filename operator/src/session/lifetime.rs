//! When a session expires. A machine is never taken away before the time that was last shown, and time in
//! which the operator was away is never held against the learner.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Finding, Lab, LabSession, LabSessionStatus, OnIdle, Phase, Reason, State, stored_time};

use crate::availability::Moment;

/// A stored time loses its fraction, so this is added wherever rounding down would cost the learner.
const SECOND: Duration = Duration::from_secs(1);

/// All that an expiry depends on.
#[derive(Clone, Copy)]
pub struct Timing<'a> {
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
    pub moment: Moment,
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
    /// Likewise, and the session is only stopped then.
    IdleStop,
    ClassEnd,
}

impl Timing<'_> {
    /// Works out the expiry of the session once it has `status`, and records it there.
    pub fn record(&self, status: &mut LabSessionStatus) -> Option<Expiry> {
        let expiry = self.expiry(status);
        if let Some(ready_at) = status.ready_at.as_ref().map(|time| time.0).filter(|_| expiry.is_some()) {
            let (ttl_from, credited_until) = self.ttl_from(ready_at);
            status.ttl_from = (ttl_from > ready_at).then(|| stored_time(ttl_from));
            status.credited_until = credited_until.map(stored_time);
        }
        status.class_ends_at = self.class_end.map(stored_time);
        status.expires_at = expiry.map(|expiry| stored_time(expiry.at));
        status.expiry_stops = expiry.is_some_and(|expiry| expiry.limit == Limit::IdleStop);
        expiry
    }

    /// The expiry of the session once it has `status`.
    pub fn expiry(&self, status: &LabSessionStatus) -> Option<Expiry> {
        let ready_at = status.ready_at.as_ref().filter(|_| !self.session.is_protected())?.0;
        let (now, shown, is_edited) = (self.moment.now, self.shown(), !self.session.is_observed());
        let after = |from: Timestamp, seconds: u64| {
            from.max(self.class_start.unwrap_or(from)).checked_add(Duration::from_secs(seconds)).ok()
        };
        // When the operator came back, if it has been away during this session. That is taken into account only
        // once an expiry is near, so that a restart rewrites no other session.
        let is_near = shown.is_some_and(|shown| self.warning_time(shown) <= now);
        let back = Some(self.moment.available_since).filter(|&back| is_near && ready_at + SECOND <= back);

        let (ttl_from, _) = self.ttl_from(ready_at);
        let by_ttl = self.session.ttl_seconds(self.lab).and_then(|ttl| after(ttl_from, ttl));
        // Nobody is idle while they cannot type.
        let can_type = status.phase == Some(Phase::Ready);
        let by_idle = self.session.idle_seconds(self.lab).filter(|_| can_type).and_then(|idle| {
            let became_ready = self.session.phase() != Phase::Ready;
            let activity =
                if is_edited || became_ready || shown.is_none() { Some(now) } else { self.activity };
            let fresh = after(activity.max(back).map_or(ready_at, |time| time + SECOND), idle);
            if activity.is_some() { fresh } else { fresh.max(shown) }
        });
        // A session that knows nothing of its missing Lab's limits keeps the time that they gave.
        let lacks_limits = self.session.spec.lab.is_some() && self.lab.is_none() && status.lifetime.is_none();
        let limits = [by_ttl, by_idle, self.class_end].into_iter().flatten();
        let due = stored_time(limits.min().or(shown.filter(|_| lacks_limits && can_type && !is_edited))?).0;

        // The time comes forward only as far as the session's own limits or a restarted idle clock ask, and never
        // past the warning. So a Lab that was shortened takes no time back when the session is stopped or reset.
        let spec = &self.session.spec;
        let by_own_ttl =
            spec.ttl.as_ref().filter(|_| is_edited).and_then(|ttl| after(ttl_from, ttl.seconds()));
        let restarts_idle = is_edited && spec.idle_timeout.is_some() || self.session.phase() != Phase::Ready;
        let asked = by_own_ttl.into_iter().chain(by_idle.filter(|_| restarts_idle)).min();
        let warned = stored_time(now + self.warning).0;
        let earliest = match shown {
            Some(shown) => asked.map_or(shown, |asked| shown.min(stored_time(asked).0.max(warned))),
            None if self.session.status.as_ref().is_some_and(|old| old.ready_at.is_some()) => warned,
            None => due,
        };
        let warned_afresh = back.map_or(due, |back| stored_time(back + SECOND + self.warning_length()).0);
        let at = due.max(earliest).max(warned_afresh).min(self.class_end.unwrap_or(Timestamp::MAX));
        let limit = if Some(at) == self.class_end {
            Limit::ClassEnd
        } else if by_idle.is_some() && by_ttl.is_none_or(|limit| at < limit) {
            let asks_to_stop =
                self.session.lifetime(self.lab).is_some_and(|limits| limits.on_idle == Some(OnIdle::Stop));
            let can_stop = status.is_persistent();
            if asks_to_stop && can_stop { Limit::IdleStop } else { Limit::Idle }
        } else {
            Limit::Ttl
        };
        Some(Expiry { at, limit })
    }

    /// When `ttl` counts from, and the end of the last outage that has moved that. It never moves back, or the
    /// session's next edit would pass for a shorter `ttl`.
    fn ttl_from(&self, ready_at: Timestamp) -> (Timestamp, Option<Timestamp>) {
        let stored = self.session.status.as_ref();
        let recorded = stored.and_then(|status| status.ttl_from.as_ref()).map(|time| time.0);
        let credited = stored.and_then(|status| status.credited_until.as_ref()).map(|time| time.0);
        let from = [self.class_start, recorded].into_iter().flatten().fold(ready_at, Timestamp::max);
        let Some(outage) = self.moment.outage.filter(|_| self.session.ttl_seconds(self.lab).is_some()) else {
            return (from, credited);
        };
        let lost = outage.until.duration_since(outage.from.max(from).max(credited.unwrap_or(from)));
        match from.checked_add(lost) {
            Ok(later) if later > from => (later, Some(outage.until)),
            _ => (from, credited),
        }
    }

    fn shown(&self) -> Option<Timestamp> {
        Some(self.session.status.as_ref()?.expires_at.as_ref()?.0)
    }

    /// The expiry that is shown, if the session is running and the time to warn of that has come.
    pub fn expiry_in_warning(&self) -> Option<Timestamp> {
        let is_running = self.session.spec.state != Some(State::Stopped) && !self.session.is_ended();
        self.shown().filter(|&shown| is_running && self.warning_time(shown) <= self.moment.now)
    }

    pub fn is_extendable(&self) -> bool {
        self.session.extended_ttl(self.lab, &labyard_api::Duration::from_seconds(1)).is_ok()
    }

    pub fn warning_time(&self, expiry: Timestamp) -> Timestamp {
        expiry.checked_sub(self.warning_length()).unwrap_or(expiry)
    }

    /// At most half the idle timeout, or else a warning would follow every keystroke.
    fn warning_length(&self) -> Duration {
        let half_idle = self.session.idle_seconds(self.lab).map(|idle| Duration::from_secs(idle) / 2);
        half_idle.map_or(self.warning, |half| half.min(self.warning))
    }
}

impl Expiry {
    pub fn finding(self) -> Finding {
        let (reason, cause) = match self.limit {
            Limit::Idle | Limit::IdleStop => {
                (Reason::IdleTimeout, "Nobody used the session for its idleTimeout")
            }
            Limit::Ttl | Limit::ClassEnd => (Reason::Expired, "The session's time ran out"),
        };
        Finding::no(reason, format!("{cause}. Its machine is gone and its grades are kept."))
    }

    /// The line for the learner's terminal. It may be read much later, so it gives the time of day too.
    pub fn warning(self, now: Timestamp, is_extendable: bool) -> String {
        let left = match now.duration_until(self.at).as_secs().max(0) {
            1 => "1 second".to_owned(),
            seconds @ ..115 => format!("{seconds} seconds"),
            seconds => format!("{} minutes", (seconds + 5) / 60),
        };
        let when = format!("in {left}, at {} UTC", self.at.strftime("%H:%M:%S"));
        match self.limit {
            Limit::Idle => format!("This lab is idle and ends {when}, unless you press a key."),
            Limit::IdleStop => {
                format!("This lab is idle and stops {when}, unless you press a key. Its files are kept.")
            }
            Limit::Ttl if is_extendable => {
                format!("This lab ends {when}. Check your work, or extend the lab.")
            }
            Limit::Ttl => format!("This lab ends {when}. Check your work."),
            Limit::ClassEnd => format!("This class ends {when}. Check your work."),
        }
    }
}

#[cfg(test)]
mod tests;
