//! `autoscale` against the smallest fixed pool that does as well, over seeded days in simulated time.

use std::time::Duration;

use labyard_tests::day::{Day, Drift, Outcome};

use crate::row;

const DAYS: u64 = 30;
/// A baked image, and a slower one, and installing at boot.
const BOOT_SECONDS: [u64; 3] = [30, 90, 216];

pub fn run() {
    for (drift, how) in [(Drift::ByRatio, "by ratio"), (Drift::ByAmount, "by amount")] {
        for boot in BOOT_SECONDS {
            let (ours, fixed): (Vec<_>, Vec<_>) =
                (0..DAYS).map(|seed| Day::new(seed, drift, Duration::from_secs(boot)).compare()).unzip();
            let ratio = |ours: &Outcome, fixed: &Outcome| ours.idle_minutes / fixed.idle_minutes;
            let worst = ours.iter().zip(&fixed).map(|(ours, fixed)| ratio(ours, fixed)).fold(0.0, f64::max);
            let comparison = ratio(&Outcome::total(&ours), &Outcome::total(&fixed));
            row(
                &format!("A day that drifts {how}, with boots of {boot} s"),
                [
                    describe(&ours),
                    describe(&fixed),
                    format!("{comparison:.2}x the idle time (worst day {worst:.2}x)"),
                ],
            );
        }
    }
}

fn describe(days: &[Outcome]) -> String {
    let (total, worst) = (Outcome::total(days), days.iter().map(Outcome::warm_share).fold(1.0, f64::min));
    let (warm, idle) = (100.0 * total.warm_share(), total.idle_minutes / days.len() as f64);
    format!("{warm:.1}% warm (worst day {:.1}%), {idle:.0} idle machine-minutes", 100.0 * worst)
}
