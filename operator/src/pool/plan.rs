//! Which spares a pool removes, how many it makes, and what it says of itself.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Config, Finding, LabPoolStatus, Reason};
use labyard_machine::boot::{Observed, State};

use crate::resources::count;

const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LAST_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
pub enum SpareState {
    Ready,
    /// Higher `progress` is nearer to ready.
    Booting {
        progress: usize,
        finding: Finding,
    },
    Broken(Finding),
    /// Made for a machine that the pool no longer has.
    Outdated,
    Terminating,
}

impl SpareState {
    /// What a state of the boot means to a pool.
    pub fn of(state: &State, observed: &Observed, config: &Config) -> Self {
        let finding = state.finding();
        let progress = match state {
            State::Ready => return Self::Ready,
            State::Failed(_) => return Self::Broken(finding),
            State::Overdue(_) => {
                let reason =
                    if finding.reason.is_problem() { finding.reason } else { Reason::StartDeadlineExceeded };
                let message =
                    format!("A spare was not ready after {}. {}", config.start_deadline, finding.message);
                return Self::Broken(Finding::no(reason, message));
            }
            _ if finding.reason.is_problem() => 0,
            State::Booting => 2,
            State::Provisioning(_) | State::AwaitingProbe => {
                3 + observed.guest.as_ref().map_or(0, |guest| guest.stages_done())
            }
            _ => 1,
        };
        Self::Booting { progress, finding }
    }

    /// Higher is better, and `None` is of no use to a session.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::Ready => Some(usize::MAX),
            Self::Booting { progress, .. } => Some(*progress),
            Self::Broken(_) | Self::Outdated | Self::Terminating => None,
        }
    }
}

/// What keeps a pool from replacing broken spares as fast as they break.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backoff {
    /// Failures in a row, the latest one, and when to try again.
    failures: Option<(u32, Finding, Timestamp)>,
    /// How many spares were ready when the pool last looked. One more ends the backoff.
    ready: usize,
}

impl Backoff {
    /// Spares that fail together count as one failure.
    pub fn note_failure(&mut self, finding: Finding, now: Timestamp) {
        if self.retry_at().is_none_or(|retry_at| retry_at <= now) {
            let failures = self.failures.as_ref().map_or(0, |(failures, ..)| *failures);
            let delay = FIRST_BACKOFF.saturating_mul(1 << failures.min(16)).min(LAST_BACKOFF);
            self.failures = Some((failures + 1, finding, now + delay));
        }
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.failures.as_ref().map(|(.., retry_at)| *retry_at)
    }
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    /// Indexes into the spares.
    pub remove: Vec<usize>,
    pub create: usize,
    pub backoff: Backoff,
}

/// `burst` is how many spares may be booting at once.
pub fn decide(spares: &[SpareState], wanted: usize, burst: usize, earlier: &Backoff, now: Timestamp) -> Plan {
    let ready = ready(spares);
    let has_recovered = ready > earlier.ready || ready >= wanted;
    let mut backoff = Backoff { failures: earlier.failures.clone().filter(|_| !has_recovered), ready };
    let (mut remove, mut usable) = (Vec::new(), Vec::new());
    for (index, spare) in spares.iter().enumerate() {
        match spare {
            SpareState::Terminating => {}
            SpareState::Ready | SpareState::Booting { .. } => usable.push(index),
            SpareState::Outdated => remove.push(index),
            SpareState::Broken(finding) => {
                backoff.note_failure(finding.clone(), now);
                remove.push(index);
            }
        }
    }
    usable.sort_by_key(|&index| std::cmp::Reverse(spares[index].rank()));
    remove.extend(usable.iter().skip(wanted));

    // A spare that is going still takes up its node, so it is replaced only once it has gone.
    let room = wanted.saturating_sub(spares.len()).min(burst.saturating_sub(usable.len() - ready));
    let create = if backoff.retry_at().is_some_and(|time| now < time) { 0 } else { room };
    Plan { remove, create, backoff }
}

fn ready(spares: &[SpareState]) -> usize {
    spares.iter().filter(|&spare| *spare == SpareState::Ready).count()
}

pub fn counts(spares: &[SpareState], wanted: usize) -> LabPoolStatus {
    LabPoolStatus {
        wanted: count(wanted),
        spares: count(spares.iter().filter(|spare| spare.rank().is_some()).count()),
        ready: count(ready(spares)),
        ..LabPoolStatus::default()
    }
}

/// The pool's Ready condition.
pub fn finding(spares: &[SpareState], wanted: usize, backoff: &Backoff) -> Finding {
    if ready(spares) >= wanted {
        return Finding::yes(Reason::Ready, "Every spare is ready.");
    }
    let stuck = spares.iter().find_map(|spare| match spare {
        SpareState::Booting { finding, .. } if finding.reason.is_problem() => Some(finding.clone()),
        _ => None,
    });
    let backing_off = backoff.failures.as_ref().map(|(failures, finding, _)| {
        Finding::no(finding.reason, format!("Backing off after failure {failures}. {}", finding.message))
    });
    backing_off.or(stuck).unwrap_or_else(|| Finding::no(Reason::Filling, "Spares are booting."))
}

#[cfg(test)]
mod tests {
    use super::SpareState::{Broken, Outdated, Ready, Terminating};
    use super::*;

    fn booting(progress: usize) -> SpareState {
        SpareState::Booting { progress, finding: Finding::no(Reason::Booting, "") }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_pool_fills_a_burst_at_a_time_and_counts_what_is_still_going() {
        let create =
            |spares: &[SpareState], wanted| decide(spares, wanted, 3, &Backoff::default(), at(0)).create;
        assert_eq!(create(&[Ready, booting(0)], 30), 2);
        assert_eq!(create(&[Ready, Terminating], 2), 0);
    }

    #[test]
    fn scaling_down_keeps_the_spares_nearest_to_ready() {
        let spares = [booting(1), Ready, Outdated, booting(4)];
        assert_eq!(decide(&spares, 2, 10, &Backoff::default(), at(0)).remove, [2, 0]);
    }

    #[test]
    fn broken_spares_are_replaced_ever_more_slowly_until_one_is_ready() {
        let broken = vec![Broken(Finding::no(Reason::Unschedulable, "No node.")); 2];
        let mut backoff = Backoff::default();
        for (now, retry) in [(0, 10), (10, 30), (30, 70)] {
            let removal = decide(&broken, 2, 10, &backoff, at(now));
            assert_eq!(removal.remove, [0, 1]);
            let refill = decide(&[], 2, 10, &removal.backoff, at(now));
            assert_eq!((refill.create, refill.backoff.retry_at()), (0, Some(at(retry))));
            backoff = refill.backoff;
        }
        let expected = Finding::no(Reason::Unschedulable, "Backing off after failure 3. No node.");
        assert_eq!(finding(&[], 2, &backoff), expected);
        assert_eq!(decide(&[Ready], 2, 10, &backoff, at(31)).create, 1);
    }
}
