//! `make bench`: each figure beside its baseline from the same run, as a Markdown table.
//!
//! Arguments choose among the parts: `warm`, `scale`, `day`, `roster`, `terminals`, `previews`, `lti`, `gateway` and `boot`.
//! `gateway` is `gateway-reads`, `gateway-flood`, `gateway-ended`, `gateway-class` and `gateway-memory` together.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bare;
mod boot;
mod control;
mod day;
mod gateway;
mod previews;
mod roster;
mod terminals;

use std::time::Duration;

#[tokio::main]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wants = |part: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == part);
    println!("| Figure | Labyard | Baseline | Comparison |\n|---|---|---|---|");
    if wants("warm") {
        control::warm().await;
    }
    if wants("scale") {
        control::scale().await;
    }
    if wants("day") {
        day::run();
    }
    if wants("roster") {
        roster::run().await;
    }
    if wants("terminals") {
        terminals::run().await;
    }
    if wants("previews") {
        previews::run().await;
    }
    gateway::run(wants).await;
    if wants("boot") {
        boot::run().await;
    }
}

fn row(figure: &str, [ours, baseline, comparison]: [String; 3]) {
    println!("| {figure} | {ours} | {baseline} | {comparison} |");
}

fn show(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 0.01 => format!("{:.2} ms", seconds * 1000.0),
        seconds if seconds < 10.0 => format!("{:.0} ms", seconds * 1000.0),
        seconds => format!("{seconds:.1} s"),
    }
}

/// A row for a time, as a multiple of its baseline.
fn ratio(figure: &str, ours: Duration, baseline: Duration) {
    row(figure, [show(ours), show(baseline), format!("{:.2}x", ours.div_duration_f64(baseline))]);
}

/// By nearest rank.
fn percentile(samples: &[Duration], percent: usize) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}
