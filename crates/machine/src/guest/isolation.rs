//! Proves that a guest is isolated, by having it dial two ports on which the operator greets whoever connects.
//!
//! A dial that fails proves nothing by itself, since packets get lost and the operator restarts. So the test has two parts:
//!
//! 1. While a policy opens the *canary*, the guest must reach it and, at the same moment, fail to reach the
//!    *control* port, which no policy opens. Only enforcement explains that difference.
//! 2. Once that policy is deleted, the guest must fail to reach either, several times in a row.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::Config;

/// Dials to each port in one round, all made at once. Random loss rarely spares all of one port's and none of the other's.
pub const DIALS: usize = 3;
/// Rounds in a row that each part needs: normally, and once the guest has leaked.
const OPEN_ROUNDS: [u32; 2] = [1, 10];
const CLOSED_ROUNDS: [u32; 2] = [3, 20];

// These three are multiplied by the setting `timeScale`.
const DIAL_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a network plugin gets to act on a deleted policy before the canary's greeting counts as a leak.
const TIME_TO_CLOSE: Duration = Duration::from_secs(5);
/// How long it gets to act on a new policy before the canary is reported as unreachable.
const TIME_TO_OPEN: Duration = Duration::from_secs(15);

/// A plugin that rejects connections answers at once, so rounds are spaced out.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How many of one round's [`DIALS`] to each port were greeted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greetings {
    pub canary: usize,
    pub control: usize,
}

/// What the test has found that must survive a restart of the operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// The first part has passed.
    pub is_enforced: bool,
    pub has_leaked: bool,
}

impl fmt::Display for Evidence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [self.has_leaked.then_some("leaked"), self.is_enforced.then_some("enforced")];
        formatter.write_str(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

impl Evidence {
    pub(crate) fn parse(text: &str) -> Self {
        let has = |word| text.split(' ').any(|found| found == word);
        Self { is_enforced: has("enforced"), has_leaked: has("leaked") }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    Unknown,
    /// The guest has reached a port that should be blocked, and has not passed the longer test since.
    Leaking,
    /// The guest cannot reach the canary while it is open, so a failed dial would mean nothing.
    CanaryUnreachable,
    Proven,
}

pub(super) struct IsolationTest {
    pub evidence: Evidence,
    time_scale: u32,
    /// Rounds in a row that went as the current part requires.
    passes: u32,
    /// The first and the latest round of the current part that did not.
    misses: Option<(Timestamp, Timestamp)>,
}

impl IsolationTest {
    pub fn new(evidence: Evidence, config: &Config) -> Self {
        Self { evidence, time_scale: config.time_scale.max(1), passes: 0, misses: None }
    }

    pub fn dial_timeout(&self) -> Duration {
        DIAL_TIMEOUT * self.time_scale
    }

    /// How long to wait before the next round.
    pub fn pause(&self) -> Duration {
        match (self.evidence.has_leaked, self.misses) {
            (true, _) => LONGEST_PAUSE,
            (false, None) if self.passes == 0 => Duration::ZERO,
            (false, _) => self.missing_for().clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        }
    }

    /// Takes in one round. In the second part, call this only for a round made after the policy was deleted.
    pub fn record(&mut self, greetings: Greetings, now: Timestamp) {
        if greetings.control > 0 {
            return self.begin_part(Evidence { is_enforced: false, has_leaked: true });
        }
        let expected = if self.evidence.is_enforced { 0 } else { DIALS };
        if greetings.canary == expected {
            self.passes += 1;
        } else {
            self.passes = 0;
            self.misses = Some((self.misses.map_or(now, |(first, _)| first), now));
        }
        if self.evidence.is_enforced {
            self.evidence.has_leaked |= self.missing_for() >= TIME_TO_CLOSE * self.time_scale;
        } else if self.passes >= self.needed(OPEN_ROUNDS) {
            self.begin_part(Evidence { is_enforced: true, ..self.evidence });
        }
    }

    pub fn result(&self) -> Isolation {
        match self.evidence {
            Evidence { is_enforced: true, .. } if self.passes >= self.needed(CLOSED_ROUNDS) => {
                Isolation::Proven
            }
            Evidence { has_leaked: true, .. } => Isolation::Leaking,
            _ if self.missing_for() >= TIME_TO_OPEN * self.time_scale => Isolation::CanaryUnreachable,
            _ => Isolation::Unknown,
        }
    }

    fn begin_part(&mut self, evidence: Evidence) {
        (self.evidence, self.passes, self.misses) = (evidence, 0, None);
    }

    fn needed(&self, rounds: [u32; 2]) -> u32 {
        rounds[usize::from(self.evidence.has_leaked)]
    }

    fn missing_for(&self) -> Duration {
        self.misses
            .and_then(|(first, latest)| latest.duration_since(first).try_into().ok())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::Isolation::{CanaryUnreachable, Leaking, Proven, Unknown};
    use super::*;

    const OPEN: Greetings = Greetings { canary: DIALS, control: 0 };
    const LOSSY: Greetings = Greetings { canary: DIALS - 1, control: 0 };
    const SILENT: Greetings = Greetings { canary: 0, control: 0 };
    const UNENFORCED: Greetings = Greetings { canary: DIALS, control: DIALS };
    const CANARY_DROPPED: Greetings = Greetings { canary: 0, control: 1 };

    /// The result of these runs of rounds, a second apart.
    fn result(time_scale: u32, runs: &[(Greetings, usize)]) -> Isolation {
        let mut test = IsolationTest::new(Evidence::default(), &Config { time_scale, ..Config::default() });
        for (greetings, second) in runs.iter().flat_map(|&(greetings, count)| vec![greetings; count]).zip(0..)
        {
            test.record(greetings, Timestamp::from_second(second).unwrap());
        }
        test.result()
    }

    #[test]
    fn the_canary_must_be_reached_while_open_and_then_missed_several_times_in_a_row() {
        assert_eq!(result(1, &[(OPEN, 1), (SILENT, 3)]), Proven);
        assert_eq!(result(1, &[(OPEN, 1), (SILENT, 2)]), Unknown);
        assert_eq!(result(1, &[(OPEN, 1), (SILENT, 2), (LOSSY, 1), (SILENT, 2)]), Unknown);
        assert_eq!(result(1, &[(LOSSY, 1), (SILENT, 3)]), Unknown);
        assert_eq!(result(1, &[(SILENT, 1000)]), CanaryUnreachable);
    }

    #[test]
    fn without_enforcement_no_amount_of_dropped_packets_is_a_proof() {
        assert_eq!(result(1, &[(UNENFORCED, 1), (SILENT, 1000)]), Leaking);
        assert_eq!(result(1, &[(CANARY_DROPPED, 1000)]), Leaking);
        assert_eq!(result(1, &[(OPEN, 1), (CANARY_DROPPED, 1), (SILENT, 1000)]), Leaking);
    }

    #[test]
    fn after_a_leak_both_parts_take_far_longer() {
        assert_eq!(result(1, &[(UNENFORCED, 1), (OPEN, 9), (SILENT, 20)]), Leaking);
        assert_eq!(result(1, &[(UNENFORCED, 1), (OPEN, 10), (SILENT, 19)]), Leaking);
        assert_eq!(result(1, &[(UNENFORCED, 1), (OPEN, 10), (SILENT, 20)]), Proven);
    }

    #[test]
    fn a_plugin_gets_a_scaled_time_to_close_the_canary() {
        let slow = [(OPEN, 10), (SILENT, 3)];
        assert_eq!([result(1, &slow), result(10, &slow)], [Leaking, Proven]);
        assert_eq!(result(1, &[(OPEN, 10), (SILENT, 20)]), Proven);
    }
}
