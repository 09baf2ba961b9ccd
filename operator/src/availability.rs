//! Whether the operator can decide about a namespace, and since when it has been able to.
//!
//! Learners reach their machines through the operator's gateway, and guests boot with its help. So a time in which
//! it was away is never held against them: deadlines, idle clocks and expiries all start from a [`Moment`].

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{LabClass, Reason};

use crate::runtime::api::Error;
use crate::runtime::cache::{Cache, Summary, Synced};
use crate::runtime::lease::{Outage, Term};

/// On a class that `labyard class end` ended. Its value starts with the `endsAt` that the command wrote.
const ENDED_EARLY: &str = "labyard.dev/ended-early";

/// The time of a decision.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Timestamp,
    /// Since when the operator has been at work on this namespace without a break.
    pub available_since: Timestamp,
    /// The latest time in which no replica was at work.
    pub outage: Option<Outage>,
}

impl Moment {
    /// When a class ends. If an outage hid its end or its warning, that is one whole warning after the outage.
    pub fn class_end(&self, class: &LabClass, warning: Duration) -> Option<Timestamp> {
        let end = class.spec.end()?;
        let Some(outage) = self.outage else { return Some(end) };
        let was_told_to =
            class.annotations().get(ENDED_EARLY).is_some_and(|mark| mark.starts_with(&format!("{end}/")));
        let mut conditions = class.status.iter().flat_map(|status| &status.conditions);
        let has_ended = conditions.any(|condition| condition.reason == Reason::Ended.as_str());
        let was_open =
            outage.from < end && class.creation_timestamp().is_some_and(|made| made.0 < outage.until);
        let warned =
            outage.until.checked_add(warning).ok().filter(|_| was_open && !was_told_to && !has_ended);
        warned.max(Some(end))
    }
}

/// A watch cache, whatever it holds.
pub trait Watch: Send + Sync {
    fn synced(&self, namespace: &str) -> (Synced, Timestamp);
    fn broken_for(&self) -> Duration;
}

impl<T: Summary> Watch for Cache<T> {
    fn synced(&self, namespace: &str) -> (Synced, Timestamp) {
        self.synced(namespace)
    }

    fn broken_for(&self) -> Duration {
        self.broken_for()
    }
}

pub struct Availability {
    term: Arc<Term>,
    watches: Vec<Arc<dyn Watch>>,
}

impl Availability {
    pub fn new(term: Arc<Term>, watches: Vec<Arc<dyn Watch>>) -> Self {
        Self { term, watches }
    }

    /// `None` until every cache holds the namespace: deciding on a partial view could give a session a second VM.
    /// Each object is queued again when a cache catches up.
    pub fn moment(&self, namespace: &str) -> Result<Option<Moment>, Error> {
        let now = self.term.now()?;
        let mut available_since = self.term.steady_since(now);
        for watch in &self.watches {
            match watch.synced(namespace) {
                (Synced::NotYet | Synced::Forbidden, _) => return Ok(None),
                (Synced::NoSuchKind | Synced::Yes, since) => available_since = available_since.max(since),
            }
        }
        Ok(Some(Moment { now, available_since, outage: self.term.outage }))
    }

    /// Whether the operator is confined to this namespace, among others, and may no longer read it.
    pub fn is_lost(&self, namespace: &str) -> bool {
        self.watches.iter().any(|watch| watch.synced(namespace).0 == Synced::Forbidden)
    }

    /// How long the longest-failing watch has been failing.
    pub fn broken_for(&self) -> Duration {
        self.watches.iter().map(|watch| watch.broken_for()).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_whose_end_an_outage_hid_ends_a_warning_later_unless_somebody_ended_it() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let outage = Some(Outage { from: at(100), until: at(200) });
        let moment = Moment { now: at(200), available_since: at(200), outage };
        let end = |second, annotations: &str, status: &str| {
            let metadata = format!("{{creationTimestamp: '{}', annotations: {{{annotations}}}}}", at(0));
            let yaml = format!(
                "{{metadata: {metadata}, spec: {{lab: a, endsAt: '{}'}}, status: {{{status}}}}}",
                at(second)
            );
            moment
                .class_end(&serde_yaml::from_str(&yaml).unwrap(), Duration::from_secs(50))
                .unwrap()
                .as_second()
        };
        assert_eq!([90, 150, 210, 260].map(|second| end(second, "", "")), [90, 250, 250, 260]);
        assert_eq!(end(150, &format!("{ENDED_EARLY}: '{}/'", at(150)), ""), 150);
        let ended = format!(
            "{{type: Ready, status: 'False', reason: Ended, message: '', lastTransitionTime: '{}'}}",
            at(0)
        );
        assert_eq!(end(150, "", &format!("conditions: [{ended}]")), 150);
    }
}
