//! The `labyard` command, which is also `kubectl lab` when installed as `kubectl-lab`.
//!
//! Resources are read and written through [`cluster`]; whatever touches a guest goes through [`gateway`].

mod backup;
mod class;
mod cluster;
mod completion;
mod doctor;
mod drift;
mod erase;
mod gateway;
mod guest;
mod image;
mod interrupt;
mod lab;
mod link;
mod local;
mod lti;
mod manifest;
mod options;
mod output;
mod plan;
mod pool;
mod render;
mod report;
mod results;
mod room;
mod session;
mod text;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use labyard_client::Edit;

use crate::cluster::Cluster;
use crate::options::Options;
use crate::session::lifecycle;

/// Virtual machines for hands-on labs, with graders that say what is still wrong
#[derive(clap::Parser)]
#[command(name = "labyard", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a session
    Start(session::start::Args),
    /// List sessions
    List(session::list::Args),
    /// Show a session, and why it is not ready
    Status(session::status::Args),
    /// Show the logs of a session's provisioning stages, or its serial console
    Logs(session::logs::Args),
    /// Print a signed link to a session's page, and open it in a browser
    Open(link::OpenArgs),
    /// Open a terminal in a session
    Shell(guest::shell::Args),
    /// Run a command in a session, passing stdin and the exit code through
    Exec(guest::exec::Args),
    /// Copy a file or a directory to or from a session
    Cp(guest::cp::Args),
    /// Forward local ports to a session's machine, until Ctrl-C
    PortForward(guest::port_forward::Args),
    /// Grade a step. Exits 0 for passed, 2 for not yet and 1 for could not check
    Check(guest::check::Args),
    /// Give a session more time, up to its lab's cap and its class's end
    Extend(lifecycle::ExtendArgs),
    /// Shut a persistent session's machine down, keeping its files
    Stop(lifecycle::Args),
    /// Start a stopped session's machine again
    Resume(lifecycle::Args),
    /// Shut a session's guest down and boot it again, keeping a persistent disk
    Restart(lifecycle::RestartArgs),
    /// Give a session a fresh machine, keeping its grades
    Reset(lifecycle::Args),
    /// Remove a session's machine for good, keeping its grades
    End(lifecycle::Args),
    /// Show every attempt and override of a session, and of its learner's others in the same class
    History(results::HistoryArgs),
    /// Pass or fail a step by hand, or undo that
    Override(results::OverrideArgs),
    /// Open the files of an ended session, in a machine that is never graded
    Review(link::ReviewArgs),
    /// Delete a user's sessions, results and disks, and take them off every roster
    Erase(erase::Args),
    /// Write a namespace's labs, pools, classes, sessions and results to a file. It holds no disks
    Backup(backup::BackupArgs),
    /// Make what a backup holds and the namespace lacks
    Restore(backup::RestoreArgs),
    /// Run a class from a roster
    #[command(subcommand)]
    Class(class::Command),
    /// Register learning platforms such as Moodle and Canvas, whose activities are then labs
    #[command(subcommand)]
    Lti(lti::Command),
    /// Look at warm pools
    #[command(subcommand)]
    Pool(pool::Command),
    /// Show what applying files would change. Exits 0 for nothing, 2 for changes and 1 for an error
    Plan(plan::PlanArgs),
    /// Show the plan, ask, and make the cluster match the files
    Apply(plan::ApplyArgs),
    /// Report hand edits to machines, and strays. Exits 0 for OK, 2 for drift and 1 for an error
    Drift(drift::Args),
    /// Print the Lab that a folder becomes, or the objects that a session would own. Needs no cluster
    Render(manifest::Files),
    /// Write and test labs
    #[command(subcommand)]
    Lab(lab::Command),
    /// Bake images, on which sessions start sooner and need no network
    #[command(subcommand)]
    Image(image::Command),
    /// Run a cluster on this machine
    Local(local::Args),
    /// Check an installation, and say how to mend what is wrong. Exits 1 if a check fails
    Doctor(doctor::Args),
    /// Write a support bundle that holds no secrets
    Report(report::Args),
    /// Print a shell's completion script
    Completion(completion::Args),
}

async fn run(Cli { command, options }: Cli) -> Result<ExitCode> {
    let options = &options;
    match command {
        Command::Start(args) => session::start::run(args, options).await,
        Command::List(args) => session::list::run(args, options).await,
        Command::Status(args) => session::status::run(args, options).await,
        Command::Logs(args) => session::logs::run(args, options).await,
        Command::Open(args) => link::open(args, options).await,
        Command::Shell(args) => guest::shell::run(args, options).await,
        Command::Exec(args) => guest::exec::run(args, options).await,
        Command::Cp(args) => guest::cp::run(args, options).await,
        Command::PortForward(args) => guest::port_forward::run(args, options).await,
        Command::Check(args) => guest::check::run(args, options).await,
        Command::Extend(args) => lifecycle::extend(args, options).await,
        Command::Stop(args) => lifecycle::run(Edit::Stop, args, options).await,
        Command::Resume(args) => lifecycle::run(Edit::Resume, args, options).await,
        Command::Restart(args) => lifecycle::restart(args, options).await,
        Command::Reset(args) => lifecycle::run(Edit::Reset, args, options).await,
        Command::End(args) => lifecycle::run(Edit::End, args, options).await,
        Command::History(args) => results::history(args, options).await,
        Command::Override(args) => results::override_step(args, options).await,
        Command::Review(args) => link::review(args, options).await,
        Command::Erase(args) => erase::run(args, options).await,
        Command::Backup(args) => {
            backup::backup(&Cluster::connect(options).await?, args).await.map(|()| ExitCode::SUCCESS)
        }
        Command::Restore(args) => {
            backup::restore(&Cluster::connect(options).await?, args).await.map(|()| ExitCode::SUCCESS)
        }
        Command::Class(command) => class::run(command, options).await,
        Command::Lti(command) => lti::run(command, options).await,
        Command::Pool(command) => pool::run(command, options).await,
        Command::Plan(args) => plan::plan(args, options).await,
        Command::Apply(args) => plan::apply(args, options).await,
        Command::Drift(args) => drift::run(args, options).await,
        Command::Render(files) => render::run(&files, options),
        Command::Lab(command) => lab::run(command, options).await,
        Command::Image(command) => image::run(command, options).await,
        Command::Local(args) => local::run(args, options).await,
        Command::Doctor(args) => doctor::run(args, options).await,
        Command::Report(args) => report::run(args, options).await,
        Command::Completion(args) => completion::run(&args, Cli::command()),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    let program = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    let name = if program.ends_with("kubectl-lab") { "kubectl lab" } else { "labyard" };
    Cli::from_arg_matches(&Cli::command().bin_name(name).try_get_matches()?)
}

fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            // Not clap's 2, which here means "not yet".
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    labyard_client::choose_tls();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A read of stdin cannot be cancelled, and must not keep the command alive.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(code) => code,
        // What a shell reports for a command that SIGPIPE ended.
        Err(error) if error.is::<output::Closed>() => ExitCode::from(141),
        Err(error) => {
            output::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
