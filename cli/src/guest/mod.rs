//! The commands that work inside a session's machine.

pub mod check;
pub mod cp;
pub mod exec;
mod open;
pub mod port_forward;
pub mod shell;

use std::process::ExitCode;

/// A guest's exit code as ours. One that does not fit must not wrap round to success.
fn exit_code(code: i32) -> ExitCode {
    ExitCode::from(u8::try_from(code).unwrap_or(u8::MAX))
}
