//! Shortens a guest's logs for error messages.

use labyard_protocol::{last_lines, printable};

const LINES: usize = 15;
const BYTES: usize = 4000;

/// The last lines of a guest's log, safe to print.
pub fn log_tail(log: &str) -> String {
    printable(last_lines(log, LINES).as_bytes(), BYTES)
}
