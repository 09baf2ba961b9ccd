//! The command without a cluster: on files alone, and against small servers on loopback.

// The helpers are test code too.
#![allow(clippy::unwrap_used)]

mod files;
mod import;
mod limits;
mod registry;
mod tunnel;

use std::path::Path;
use std::process::{Command, Output};

/// `labyard` in `directory`, which is also its home, so that it finds no real cluster.
fn labyard(directory: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_labyard"));
    command.args(args).current_dir(directory).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", directory).env("LABYARD_HOME", directory);
    command
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn refused(output: Output, message: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && stderr.contains(message), "{}: {stderr}", output.status);
    assert!(output.stdout.is_empty(), "an error belongs on stderr alone");
}
