//! Ctrl-C, for commands that have something to clean up.

use anyhow::Result;
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::output;

/// What a shell reports for a command that Ctrl-C ended.
pub const EXIT_CODE: u8 = 130;

/// The first signal asks for an orderly end, and the second insists.
pub fn on_interrupt() -> Result<CancellationToken> {
    let token = CancellationToken::new();
    let mut signals = Vec::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signal = signal(kind)?;
        signals.push(futures::stream::poll_fn(move |context| signal.poll_recv(context)));
    }
    let mut signals = futures::stream::select_all(signals);
    let interrupted = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        output::note("Cleaning up. Another Ctrl-C skips that.");
        interrupted.cancel();
        signals.next().await;
        std::process::exit(EXIT_CODE.into());
    });
    Ok(token)
}
