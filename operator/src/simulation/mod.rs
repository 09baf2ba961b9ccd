//! Runs the pure planners through random histories, with no cluster.
//!
//! The decisions are the operator's own: the session's plan and status, the pool's plan, the boot and the
//! conversation with a guest. Around them stand small models of the API server and KubeVirt ([`cluster`]), of
//! guests and their network ([`guest`]), and of the operator's I/O ([`controllers`], [`machine`]).
//! [`history`] lets them take turns, and [`promises`] watches it all.
//!
//! A failure names its seed. `LABYARD_SIMULATION="FIRST COUNT"` runs other seeds, and prints each event if COUNT is 1.

mod cluster;
mod controllers;
mod guest;
mod history;
mod machine;
mod operator;
mod promises;
mod world;

use std::ops::Range;

use self::history::{ONE_OF_SEVERAL_IN, run};
use self::promises::Coverage;
use self::world::Regression;

const HISTORIES: u64 = 10_000;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LABYARD_SIMULATION") else { return 0..HISTORIES };
    let (first, count) = text.split_once(' ').expect("LABYARD_SIMULATION is \"FIRST COUNT\"");
    let (first, count): (u64, u64) = (first.parse().unwrap(), count.parse().unwrap());
    first..first + count
}

#[test]
fn every_history_keeps_the_promises() {
    let (seeds, threads) = (seeds(), std::thread::available_parallelism().unwrap().get());
    let is_traced = seeds.clone().count() == 1;
    let run_share = |thread| {
        let mut coverage = Coverage::default();
        for seed in seeds.clone().skip(thread).step_by(threads) {
            let covered = run(seed, None, is_traced).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
            coverage.extend(covered);
        }
        coverage
    };
    let coverage: Coverage = std::thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|thread| scope.spawn(move || run_share(thread))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });

    // Promises are easily kept by histories in which nothing happens.
    let expected = [
        "Ready",
        "Warm",
        "Stopped",
        "Restarting",
        "GuestLost",
        "Expired",
        "IdleTimeout",
        "PolicyNotEnforced",
        "CanaryUnreachable",
        "StartDeadlineExceeded",
        "Joined",
        "Rejoined",
    ];
    for outcome in expected.into_iter().filter(|_| seeds.end - seeds.start >= HISTORIES) {
        assert!(coverage.contains(outcome), "no history reached {outcome}");
    }
}

/// Whether some history breaks this promise once the fault is put back.
fn is_caught(regression: Regression, broken_promise: &str) -> bool {
    let needs_several = regression == Regression::PolicyAdmitsAnyInstance;
    (0..HISTORIES)
        .filter(|seed| seed.is_multiple_of(ONE_OF_SEVERAL_IN) == needs_several)
        .any(|seed| run(seed, Some(regression), false).is_err_and(|broken| broken.contains(broken_promise)))
}

#[test]
fn it_catches_a_failed_dial_that_is_taken_for_isolation() {
    assert!(is_caught(Regression::OneFailedDialIsProof, "is Ready on a cluster that enforces no policies"));
}

#[test]
fn it_catches_an_outage_that_is_held_against_learners() {
    assert!(is_caught(Regression::OutagesAreIgnored, "expired without a whole warning"));
}

#[test]
fn it_catches_a_replaced_guest_that_is_reachable_before_its_isolation_test() {
    assert!(is_caught(
        Regression::PolicyAdmitsAnyInstance,
        "is on a private network without a whole isolation test"
    ));
}
