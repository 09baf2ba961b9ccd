//! Shows long work on stderr: a spinner on a terminal, plain lines anywhere else.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// How often a log without a terminal hears that a step is still going.
const HEARTBEAT: Duration = Duration::from_secs(20);

/// Prints one line. Work goes on even if nobody is there to read it, where `eprintln!` would panic.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Runs `work` under a title such as "Building the guest disk".
pub async fn step<T, E>(title: &str, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    step_with(title, |_| work).await
}

/// Like [`step`], for work that has details to give with [`ProgressBar::set_message`].
pub async fn step_with<T, E, F>(title: &str, work: impl FnOnce(ProgressBar) -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    let style = ProgressStyle::with_template("{spinner} {prefix} ({elapsed}) {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style).with_prefix(title.to_owned());
    let plain = bar.is_hidden();
    if plain {
        note(title);
    } else {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    let started = Instant::now();
    let mut work = std::pin::pin!(work(bar.clone()));
    let outcome = loop {
        tokio::select! {
            outcome = &mut work => break outcome,
            () = tokio::time::sleep(HEARTBEAT), if plain => {
                note(&format!("  {}s {}", started.elapsed().as_secs(), bar.message()));
            }
        }
    };
    bar.finish_and_clear();
    if !plain {
        let mark = if outcome.is_ok() { '✓' } else { '✗' };
        note(&format!("{mark} {title} ({:.1}s)", started.elapsed().as_secs_f64()));
    }
    outcome
}
