//! `labyard completion`: the script that makes a shell complete this command.

use std::process::ExitCode;

use anyhow::Result;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print a script for
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "labyard", &mut script);
    output::raw(&script).map(|()| ExitCode::SUCCESS)
}
