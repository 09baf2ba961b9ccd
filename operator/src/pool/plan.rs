//! Which spares a pool removes, how many it makes, and what it says of itself.
//!
//! The spares come as one list for each of the lab's machines, and sizes count whole sets.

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
    /// How many sets were ready when the pool last looked. One more ends the backoff.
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
    /// The place of a machine, and an index into its spares.
    pub remove: Vec<(usize, usize)>,
    /// The place of each machine to make, one set after another.
    pub create: Vec<usize>,
    pub backoff: Backoff,
}

/// `burst` is how many spares may be booting at once. One whole set always may.
pub fn decide(
    spares: &[Vec<SpareState>],
    wanted: usize,
    burst: usize,
    earlier: &Backoff,
    now: Timestamp,
) -> Plan {
    let (ready, burst) = (sets(spares, is_ready), (burst / spares.len().max(1)).max(1));
    let has_recovered = ready > earlier.ready || ready >= wanted;
    let mut backoff = Backoff { failures: earlier.failures.clone().filter(|_| !has_recovered), ready };
    let (mut remove, mut create) = (Vec::new(), Vec::new());
    for (place, spares) in spares.iter().enumerate() {
        let mut usable = Vec::new();
        for (index, spare) in spares.iter().enumerate() {
            match spare {
                SpareState::Terminating => {}
                SpareState::Ready | SpareState::Booting { .. } => usable.push(index),
                SpareState::Outdated => remove.push((place, index)),
                SpareState::Broken(finding) => {
                    backoff.note_failure(finding.clone(), now);
                    remove.push((place, index));
                }
            }
        }
        usable.sort_by_key(|&index| std::cmp::Reverse(spares[index].rank()));
        remove.extend(usable.iter().skip(wanted).map(|&index| (place, index)));

        // A spare that is going still takes up its node, so it is replaced only once it has gone.
        let booting = usable.iter().filter(|&&index| !is_ready(&spares[index])).count();
        let room = wanted.saturating_sub(spares.len()).min(burst.saturating_sub(booting));
        create.extend((spares.len()..spares.len() + room).map(|set| (set, place)));
    }
    create.sort_unstable();
    create.retain(|_| backoff.retry_at().is_none_or(|time| time <= now));
    Plan { remove, create: create.into_iter().map(|(_, place)| place).collect(), backoff }
}

fn is_ready(spare: &SpareState) -> bool {
    *spare == SpareState::Ready
}

/// How many whole sets there are of the spares that count.
fn sets(spares: &[Vec<SpareState>], counts: impl Fn(&SpareState) -> bool) -> usize {
    spares.iter().map(|spares| spares.iter().filter(|spare| counts(spare)).count()).min().unwrap_or(0)
}

pub fn counts(spares: &[Vec<SpareState>], wanted: usize) -> LabPoolStatus {
    LabPoolStatus {
        wanted: count(wanted),
        spares: count(sets(spares, |spare| spare.rank().is_some())),
        ready: count(sets(spares, is_ready)),
        ..LabPoolStatus::default()
    }
}

/// The pool's Ready condition.
pub fn finding(spares: &[Vec<SpareState>], wanted: usize, backoff: &Backoff) -> Finding {
    if sets(spares, is_ready) >= wanted {
        return Finding::yes(Reason::Ready, "Every spare is ready.");
    }
    let stuck = spares.iter().flatten().find_map(|spare| match spare {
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
        let create = |spares: &[SpareState], wanted| {
            decide(&[spares.to_vec()], wanted, 3, &Backoff::default(), at(0)).create.len()
        };
        assert_eq!(create(&[Ready, booting(0)], 30), 2);
        assert_eq!(create(&[Ready, Terminating], 2), 0);
    }

    #[test]
    fn scaling_down_keeps_the_spares_nearest_to_ready() {
        let spares = [vec![booting(1), Ready, Outdated, booting(4)]];
        assert_eq!(decide(&spares, 2, 10, &Backoff::default(), at(0)).remove, [(0, 2), (0, 0)]);
    }

    #[test]
    fn a_pool_counts_whole_sets_and_completes_one_before_it_begins_another() {
        let spares = [vec![Ready, Ready], vec![Ready], vec![]];
        assert_eq!(decide(&spares, 3, 6, &Backoff::default(), at(0)).create, [2, 1, 2, 0, 1]);
        assert_eq!(decide(&[vec![], vec![]], 3, 1, &Backoff::default(), at(0)).create, [0, 1]);
        assert_eq!([counts(&spares, 3).ready, counts(&spares[..2], 3).ready], [0, 1]);
    }

    #[test]
    fn broken_spares_are_replaced_ever_more_slowly_until_one_is_ready() {
        let broken = [vec![Broken(Finding::no(Reason::Unschedulable, "No node.")); 2]];
        let mut backoff = Backoff::default();
        for (now, retry) in [(0, 10), (10, 30), (30, 70)] {
            let removal = decide(&broken, 2, 10, &backoff, at(now));
            assert_eq!(removal.remove, [(0, 0), (0, 1)]);
            let refill = decide(&[vec![]], 2, 10, &removal.backoff, at(now));
            assert_eq!((refill.create.len(), refill.backoff.retry_at()), (0, Some(at(retry))));
            backoff = refill.backoff;
        }
        let expected = Finding::no(Reason::Unschedulable, "Backing off after failure 3. No node.");
        assert_eq!(finding(&[], 2, &backoff), expected);
        assert_eq!(decide(&[vec![Ready]], 2, 10, &backoff, at(31)).create, [0]);
    }
}
