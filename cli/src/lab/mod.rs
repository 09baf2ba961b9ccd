//! `labyard lab`: making a lab folder, seeing it as a learner will and proving that its graders are fair.

mod builtin;
mod import;
mod new;
mod serve;
mod test;

use std::process::ExitCode;

use anyhow::Result;

pub use self::builtin::*;
use crate::options::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a small lab that works, to start from
    New(new::Args),
    /// Turn Killercoda or Katacoda scenarios into labs. Exits 0 if nothing was lost, 2 if something was and 1 for an error
    Import(import::Args),
    /// Open a lab folder in a browser, and follow each saved edit
    Serve(serve::Args),
    /// Prove that a lab's graders refuse its wrong answers and pass its right ones
    Test(test::Args),
}

pub async fn run(command: Command, options: &Options) -> Result<ExitCode> {
    match command {
        Command::New(args) => new::run(&args),
        Command::Import(args) => import::run(&args, options),
        Command::Serve(args) => serve::run(args, options).await,
        Command::Test(args) => test::run(args, options).await,
    }
}
