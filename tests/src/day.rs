//! A seeded day of a warm pool in simulated time, sized by the operator's own functions.
//!
//! As in the operator, a start takes a ready spare, else the oldest that is booting, and the pool replaces it at once.
//! `poolBurst` and the cluster's room are no limit. A start is warm only if its spare is ready, and a spare is idle from
//! when it is ready until it is claimed or deleted.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Autoscale, Demand, LabPoolSpec};
use labyard_operator::autoscale::{self, Observation};

const DAY: f64 = 86_400.0;
/// Starts a minute. Every day reaches both.
const PACE: [f64; 2] = [0.2, 6.0];
/// The pace heads for a new random level after each of so many parts of the day.
const LEGS: usize = 12;

/// How the pace drifts between its least and its most.
#[derive(Clone, Copy, Debug)]
pub enum Drift {
    /// It doubles as easily as it halves, so a day averages about 1.7 starts a minute.
    ByRatio,
    /// It gains one as easily as it loses one. The average is about 3, which leaves little to save.
    ByAmount,
}

pub struct Day {
    seed: u64,
    /// Seconds after midnight.
    arrivals: Vec<f64>,
    /// The mean, in seconds. Each boot takes up to a quarter more or less.
    boot: f64,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub starts: usize,
    pub warm: usize,
    pub idle_minutes: f64,
    /// How often the pool grew within a minute of deleting a spare.
    pub regrets: usize,
}

struct Spare {
    made: f64,
    ready: f64,
    is_measured: bool,
}

impl Day {
    pub fn new(seed: u64, drift: Drift, boot: Duration) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let levels: Vec<f64> = (0..=LEGS).map(|_| random.f64()).collect();
        let (low, high) = levels.iter().fold((1.0, 0.0), |(low, high), it| (it.min(low), it.max(high)));
        let [least, most] = PACE;
        let pace = |second: f64| {
            let position = second / DAY * LEGS as f64;
            let (from, to) = (levels[position as usize], levels[position as usize + 1]);
            let level = (from + (to - from) * position.fract() - low) / (high - low);
            match drift {
                Drift::ByRatio => least * (most / least).powf(level),
                Drift::ByAmount => least + (most - least) * level,
            }
        };
        // Random arrivals at the highest pace, thinned to the pace of their time.
        let (mut arrivals, mut second) = (Vec::new(), 0.0);
        loop {
            second -= (1.0 - random.f64()).ln() * 60.0 / most;
            if second >= DAY {
                return Self { seed, arrivals, boot: boot.as_secs_f64() };
            }
            arrivals.extend((random.f64() < pace(second) / most).then_some(second));
        }
    }

    /// A pool that begins the day knowing nothing, and the smallest fixed one that gives as many warm starts.
    pub fn compare(&self) -> (Outcome, Outcome) {
        let spec = LabPoolSpec { autoscale: Some(Autoscale { min: 0, max: 100 }), ..LabPoolSpec::default() };
        let mut demand = Demand::default();
        let ours = self.run(|seen, now| {
            demand = autoscale::follow_demand(&demand, seen, None, now);
            autoscale::size(&spec, Some(&demand), now).spares
        });
        let fixed = (1..=1000).map(|size| self.run(|_, _| size)).find(|fixed| fixed.warm >= ours.warm);
        (ours, fixed.expect("a fixed pool that does as well"))
    }

    fn run(&self, mut size: impl FnMut(&[Observation], Timestamp) -> usize) -> Outcome {
        let (mut random, mut outcome) = (fastrand::Rng::with_seed(!self.seed), Outcome::default());
        let (mut spares, mut arrivals) = (VecDeque::<Spare>::new(), self.arrivals.iter().copied().peekable());
        let (mut now, mut wanted, mut deleted_at) = (0.0, 0, f64::MIN);
        let idle_minutes = |spare: &Spare, now: f64| (now - spare.ready).max(0.0) / 60.0;
        while now < DAY {
            let time = Timestamp::UNIX_EPOCH + Duration::from_secs_f64(now);
            let mut seen = Vec::new();
            for spare in spares.iter_mut().filter(|spare| !spare.is_measured && spare.ready <= now) {
                spare.is_measured = true;
                seen.push(Observation::Booted(Duration::from_secs_f64(spare.ready - spare.made)));
            }
            if arrivals.next_if(|&arrival| arrival <= now).is_some() {
                outcome.starts += 1;
                match spares.remove(spares.iter().position(|spare| spare.ready <= now).unwrap_or(0)) {
                    Some(spare) if spare.ready <= now => {
                        outcome.warm += 1;
                        outcome.idle_minutes += idle_minutes(&spare, now);
                    }
                    Some(spare) => {
                        seen.push(Observation::StillBooting(Duration::from_secs_f64(now - spare.made)))
                    }
                    None => {}
                }
                seen.push(Observation::Start(time));
            }

            let earlier = std::mem::replace(&mut wanted, size(&seen, time));
            outcome.regrets += usize::from(wanted > earlier && now - deleted_at < 60.0);
            for spare in spares.drain(wanted.min(spares.len())..) {
                outcome.idle_minutes += idle_minutes(&spare, now);
                deleted_at = now;
            }
            let boot = || Spare {
                made: now,
                ready: now + self.boot * (0.75 + random.f64() / 2.0),
                is_measured: false,
            };
            spares.resize_with(wanted, boot);
            now = arrivals.peek().copied().unwrap_or(DAY).min(now + autoscale::RECHECK.as_secs_f64());
        }
        outcome.idle_minutes += spares.iter().map(|spare| idle_minutes(spare, DAY)).sum::<f64>();
        outcome
    }
}

impl Outcome {
    pub fn warm_share(&self) -> f64 {
        self.warm as f64 / self.starts as f64
    }

    pub fn total<'a>(days: impl IntoIterator<Item = &'a Self>) -> Self {
        days.into_iter().fold(Self::default(), |sum, day| Self {
            starts: sum.starts + day.starts,
            warm: sum.warm + day.warm,
            idle_minutes: sum.idle_minutes + day.idle_minutes,
            regrets: sum.regrets + day.regrets,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_that_follows_demand_is_as_warm_as_a_fixed_one_with_about_half_the_idle_time() {
        for boot in [30, 90, 216].map(Duration::from_secs) {
            let (ours, fixed): (Vec<_>, Vec<_>) =
                (0..6).map(|seed| Day::new(seed, Drift::ByRatio, boot).compare()).unzip();
            let (ours, fixed) = (Outcome::total(&ours), Outcome::total(&fixed));
            assert!(ours.warm_share() >= 0.95, "{boot:?}: {ours:?}");
            assert!(ours.idle_minutes <= 0.55 * fixed.idle_minutes, "{boot:?}: {ours:?} {fixed:?}");
            assert!(ours.regrets <= 1, "{boot:?}: {ours:?}");
        }
    }
}
