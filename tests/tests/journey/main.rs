//! `make test-cluster`: one learner's journey, on whatever cluster the kubeconfig names.
//!
//! It uses only the `labyard` command and the Kubernetes API, works in a namespace of its own, and deletes that
//! namespace however it ends. [`settings`] lists the variables that it reads.
//!
//! Every step begins with a Ready session, and all but the last end with one, so any of them can be left out.
//! To add a step, write a function that panics when a promise is broken, and list it in [`STEPS`].

// Failing the test is the way to report an error.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

/// Like `eprintln!`, but it never panics: Ctrl-C also ends a `| tee`, and the clean-up must still run.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

mod isolation;
mod journey;
mod learner;
mod lifecycle;
mod machines;
mod settings;
mod tools;
mod upgrade;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use journey::Journey;
use settings::Settings;

type Step = fn(&Journey) -> LocalBoxFuture<'_, ()>;

/// In the order in which they run. The first always runs, because the others need its session.
const STEPS: &[(&str, Step)] = &[
    ("start", |journey| lifecycle::start(journey).boxed_local()),
    ("console", |journey| lifecycle::console(journey).boxed_local()),
    ("opentofu", |journey| tools::open_tofu(journey).boxed_local()),
    ("docker", |journey| tools::docker(journey).boxed_local()),
    ("isolation", |journey| isolation::isolation(journey).boxed_local()),
    ("check", |journey| learner::check(journey).boxed_local()),
    ("terminal", |journey| learner::terminal(journey).boxed_local()),
    ("firewall", |journey| learner::firewall(journey).boxed_local()),
    ("machines", |journey| machines::machines(journey).boxed_local()),
    ("stop-resume", |journey| lifecycle::stop_and_resume(journey).boxed_local()),
    ("restart", |journey| lifecycle::restart(journey).boxed_local()),
    ("reset", |journey| lifecycle::reset(journey).boxed_local()),
    ("warm-claim", |journey| lifecycle::warm_claim(journey).boxed_local()),
    ("eviction", |journey| lifecycle::eviction(journey).boxed_local()),
    ("kept-disk", |journey| lifecycle::kept_disk(journey).boxed_local()),
    ("upgrade", |journey| upgrade::upgrade(journey).boxed_local()),
    ("delete", |journey| lifecycle::delete(journey).boxed_local()),
];

#[tokio::main]
async fn main() -> ExitCode {
    let names: Vec<_> = STEPS.iter().map(|(name, _)| *name).collect();
    let journey = match async { Journey::connect(Settings::from_env(&names)?).await }.await {
        Ok(journey) => journey,
        Err(error) => {
            say!("error: {error}");
            return ExitCode::FAILURE;
        }
    };

    let mut interruptions = interruptions();
    let started = Instant::now();
    let passed = tokio::select! {
        passed = run_steps(&journey) => passed,
        _ = interruptions.recv() => {
            say!("Interrupted.");
            false
        }
    };
    let is_clean = tokio::select! {
        is_clean = timed("clean-up", journey.delete_namespace()) => is_clean,
        _ = interruptions.recv() => false,
    };
    if !is_clean {
        say!(
            "The namespace may still be there. To remove it: kubectl delete namespace {}",
            journey.namespace
        );
    }

    let verdict = if passed && is_clean { "passed" } else { "FAILED" };
    say!("The journey {verdict} in {} s.", started.elapsed().as_secs());
    if !journey.settings.left_out.is_empty() {
        say!("Left out by the caller, and so not tested: {}.", journey.settings.left_out.join(", "));
    }
    if passed && is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Stops at the first step that fails, and says whether all passed.
async fn run_steps(journey: &Journey) -> bool {
    if !timed("set-up", journey.create_namespace()).await {
        return false;
    }
    for (name, step) in STEPS {
        if journey.settings.left_out.contains(name) {
            say!("--- {name}: LEFT OUT by the caller");
        } else if !timed(name, step(journey)).await {
            journey.describe_namespace().await;
            return false;
        }
    }
    true
}

/// Prints how a step ended and how long it took, and says whether it passed.
async fn timed(name: &str, step: impl Future<Output = ()>) -> bool {
    say!("--- {name}");
    let started = Instant::now();
    let passed = AssertUnwindSafe(step).catch_unwind().await.is_ok();
    let verdict = if passed { "ok" } else { "FAILED" };
    say!("--- {name}: {verdict}, {:.1} s", started.elapsed().as_secs_f64());
    passed
}

/// One message for each Ctrl-C, `kill` or closed terminal.
fn interruptions() -> mpsc::UnboundedReceiver<()> {
    let (sender, receiver) = mpsc::unbounded_channel();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signal, sender) = (signal(kind).unwrap(), sender.clone());
        tokio::spawn(async move { while signal.recv().await.is_some() && sender.send(()).is_ok() {} });
    }
    receiver
}
