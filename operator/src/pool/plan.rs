//! Which spares a pool removes, how many it makes, and what it says of itself.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Finding, LabPoolStatus, Reason};

use crate::status;

const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LAST_BACKOFF: Duration = Duration::from_secs(600);
/// Refilling waits for this long a gap in claims, so that it does not slow down a rush of starts.
const LULL: Duration = Duration::from_millis(500);
/// In a rush that lasts longer than this, it makes one spare in each `LULL`.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Spare {
    pub standing: Standing,
    /// When it counts as broken if it is not ready.
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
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

impl Standing {
    /// Higher is better, and `None` is of no use to a session.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::Ready => Some(usize::MAX),
            Self::Booting { progress, .. } => Some(*progress),
            Self::Broken(_) | Self::Outdated | Self::Terminating => None,
        }
    }
}

/// What a spare's probe has said so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Probe {
    #[default]
    NeverPassed,
    Passing,
    FailingSince(Timestamp),
}

impl Probe {
    pub fn after(self, passes: bool, now: Timestamp) -> Self {
        match self {
            _ if passes => Self::Passing,
            Self::Passing => Self::FailingSince(now),
            unchanged => unchanged,
        }
    }

    /// When a spare that was `created` then counts as broken. A guest that restarts gets the whole time again.
    pub fn deadline(self, created: Timestamp, allowed: Duration) -> Option<Timestamp> {
        match self {
            Self::NeverPassed => Some(created + allowed),
            Self::Passing => None,
            Self::FailingSince(since) => Some(since + allowed),
        }
    }
}

/// What holds a pool back from making spares.
#[derive(Clone, Debug, Default)]
pub struct Pace {
    /// Failures in a row, the latest one, and when to try again.
    backoff: Option<(u32, Finding, Timestamp)>,
    /// When a spare may be made although claims keep coming.
    next_turn: Option<Timestamp>,
    ready: usize,
}

impl Pace {
    /// Spares that fail together count as one failure.
    pub fn note_failure(&mut self, finding: Finding, now: Timestamp) {
        if self.retry_at().is_none_or(|retry_at| retry_at <= now) {
            let failures = self.backoff.as_ref().map_or(0, |(failures, ..)| *failures);
            let delay = FIRST_BACKOFF.saturating_mul(1 << failures.min(16)).min(LAST_BACKOFF);
            self.backoff = Some((failures + 1, finding, now + delay));
        }
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.backoff.as_ref().map(|(.., retry_at)| *retry_at)
    }
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    /// Indexes into the spares.
    pub remove: Vec<usize>,
    pub create: usize,
    pub resume_at: Option<Timestamp>,
}

pub fn decide(
    spares: &[Spare],
    wanted: usize,
    burst: usize,
    pace: &mut Pace,
    last_claim: Option<Timestamp>,
    now: Timestamp,
) -> Plan {
    let ready = spares.iter().filter(|spare| spare.standing == Standing::Ready).count();
    if ready > std::mem::replace(&mut pace.ready, ready) || ready >= wanted {
        pace.backoff = None;
    }
    let (mut remove, mut usable) = (Vec::new(), Vec::new());
    for (index, spare) in spares.iter().enumerate() {
        match &spare.standing {
            Standing::Terminating => {}
            Standing::Ready | Standing::Booting { .. } => usable.push(index),
            Standing::Outdated => remove.push(index),
            Standing::Broken(finding) => {
                pace.note_failure(finding.clone(), now);
                remove.push(index);
            }
        }
    }
    usable.sort_by_key(|&index| std::cmp::Reverse(spares[index].standing.rank()));
    remove.extend(usable.iter().skip(wanted));

    // A spare that is going still takes up its node, so it is replaced only once it has gone.
    let room = wanted.saturating_sub(spares.len()).min(burst.saturating_sub(usable.len() - ready));
    let lull = last_claim.map(|claim| claim + LULL).filter(|&lull| room > 0 && now < lull);
    let turn = lull.map(|_| pace.next_turn.unwrap_or(now + LONGEST_PAUSE));
    let has_turn = turn.is_some_and(|turn| turn <= now);
    pace.next_turn = if has_turn { Some(now + LULL) } else { turn };
    let retry_at = pace.retry_at().filter(|&time| room > 0 && time > now);
    let create = match (retry_at, lull) {
        (Some(_), _) => 0,
        (None, Some(_)) => usize::from(has_turn),
        (None, None) => room,
    };
    Plan { remove, create, resume_at: retry_at.or(lull.min(pace.next_turn)) }
}

pub fn count(spares: &[Spare], wanted: usize) -> LabPoolStatus {
    LabPoolStatus {
        wanted: status::count(wanted),
        spares: status::count(spares.iter().filter(|spare| spare.standing.rank().is_some()).count()),
        ready: status::count(spares.iter().filter(|spare| spare.standing == Standing::Ready).count()),
        ..LabPoolStatus::default()
    }
}

/// The pool's Ready condition.
pub fn finding(spares: &[Spare], wanted: usize, pace: &Pace) -> Finding {
    if spares.iter().filter(|spare| spare.standing == Standing::Ready).count() >= wanted {
        return Finding::yes(Reason::Ready, "Every spare is ready.");
    }
    let stuck = spares.iter().find_map(|spare| match &spare.standing {
        Standing::Booting { finding, .. } if finding.reason.is_problem() => Some(finding.clone()),
        _ => None,
    });
    let backing_off = pace.backoff.as_ref().map(|(failures, finding, _)| {
        Finding::no(finding.reason, format!("Backing off after failure {failures}. {}", finding.message))
    });
    backing_off.or(stuck).unwrap_or_else(|| Finding::no(Reason::Filling, "Spares are booting."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spares(standings: impl IntoIterator<Item = Standing>) -> Vec<Spare> {
        standings.into_iter().map(|standing| Spare { standing, deadline: None }).collect()
    }

    fn booting(progress: usize) -> Standing {
        Standing::Booting { progress, finding: Finding::no(Reason::Booting, "") }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_pool_fills_a_burst_at_a_time_and_counts_what_is_still_going() {
        let create =
            |found: Vec<Spare>, wanted| decide(&found, wanted, 3, &mut Pace::default(), None, at(0)).create;
        assert_eq!(create(spares([Standing::Ready, booting(0)]), 30), 2);
        assert_eq!(create(spares([Standing::Ready, Standing::Terminating]), 2), 0);
    }

    #[test]
    fn scaling_down_keeps_the_spares_nearest_to_ready() {
        let found = spares([booting(1), Standing::Ready, Standing::Outdated, booting(4)]);
        assert_eq!(decide(&found, 2, 10, &mut Pace::default(), None, at(0)).remove, [2, 0]);
    }

    #[test]
    fn broken_spares_are_replaced_ever_more_slowly_until_one_is_ready() {
        let broken = spares(vec![Standing::Broken(Finding::no(Reason::Unschedulable, "No node.")); 2]);
        let mut pace = Pace::default();
        for (now, retry) in [(0, 10), (10, 30), (30, 70)] {
            assert_eq!(decide(&broken, 2, 10, &mut pace, None, at(now)).remove, [0, 1]);
            let plan = decide(&[], 2, 10, &mut pace, None, at(now));
            assert_eq!((plan.create, plan.resume_at), (0, Some(at(retry))));
        }
        assert_eq!(
            finding(&[], 2, &pace),
            Finding::no(Reason::Unschedulable, "Backing off after failure 3. No node.")
        );
        assert_eq!(decide(&spares([Standing::Ready]), 2, 10, &mut pace, None, at(31)).create, 1);
    }

    #[test]
    fn refilling_yields_to_a_rush_of_claims_then_trickles_and_bursts_only_in_a_lull() {
        let mut pace = Pace::default();
        let time = |millis| Timestamp::from_millisecond(millis).unwrap();
        // The last claim, the time, how many are made, and when to look again.
        for (claim, now, create, resume) in [
            (0, 0, 0, Some(500)),
            (4900, 4900, 0, Some(5000)),
            (4900, 5000, 1, Some(5400)),
            (5300, 5300, 0, Some(5500)),
            (5300, 5500, 1, Some(5800)),
            (5300, 5800, 10, None),
            (6000, 6000, 0, Some(6500)),
        ] {
            let plan = decide(&[], 30, 10, &mut pace, Some(time(claim)), time(now));
            assert_eq!((plan.create, plan.resume_at), (create, resume.map(time)), "at {now}");
        }
    }

    #[test]
    fn a_ready_spare_whose_guest_restarts_gets_one_whole_deadline_to_come_back() {
        let mut probe = Probe::default();
        let deadlines = [(1, false), (5, true), (3600, false), (3609, false)].map(|(now, passes)| {
            probe = probe.after(passes, at(now));
            probe.deadline(at(0), Duration::from_secs(10))
        });
        assert_eq!(deadlines, [Some(at(10)), None, Some(at(3610)), Some(at(3610))]);
    }
}
