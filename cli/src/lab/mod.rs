//! `labyard lab`: making a new lab folder and proving that its graders are fair.

mod builtin;
mod new;
mod test;

use std::process::ExitCode;

use anyhow::Result;

pub use self::builtin::*;
use crate::options::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a small lab that works, to start from
    New(new::Args),
    /// Prove that a lab's graders refuse its wrong answers and pass its right ones
    Test(test::Args),
}

pub async fn run(command: Command, options: &Options) -> Result<ExitCode> {
    match command {
        Command::New(args) => new::run(&args),
        Command::Test(args) => test::run(args, options).await,
    }
}
