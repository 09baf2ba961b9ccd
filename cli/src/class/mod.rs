//! `labyard class`: a roster becomes a LabClass, and its sessions become a grid and grades.

pub mod early_end;

mod edit;
mod grid;
mod readmit;
mod report;
mod resend;
mod roster;
mod time;

use std::process::ExitCode;

use anyhow::Result;
use kube::api::ListParams;
use labyard_api::{LabSession, gradebook};
use labyard_client::decode::Listing;

use crate::cluster::Cluster;
use crate::options::{Options, object_name};
use crate::{session, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a class from a roster, or give a class a new roster
    Import(edit::ImportArgs),
    /// Show a live grid of learners by steps, and who is stuck
    Status(report::StatusArgs),
    /// Print the grades as CSV, or with -o json; for several classes, their totals. Works after the class is deleted too
    Grades(report::GradesArgs),
    /// Print a signed link for each member, and one to the instructor's page
    Links(crate::link::ClassArgs),
    /// Give members whose session is over a new one, with their passes, files and link
    Readmit(readmit::Args),
    /// Send scores to the learning platform again, for a class that is an LTI activity
    Resend(resend::Args),
    /// End every session of a class now, keeping the grades
    End {
        /// The class
        #[arg(value_parser = object_name)]
        name: String,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<ExitCode> {
    match command {
        Command::Import(args) => edit::import(args, options).await?,
        Command::Status(args) => report::status(args, options).await?,
        Command::Grades(args) => report::grades(args, options).await?,
        Command::Links(args) => crate::link::class(args, options).await?,
        Command::Readmit(args) => return readmit::run(args, options).await,
        Command::Resend(args) => resend::run(args, options).await?,
        Command::End { name } => edit::end(&name, options).await?,
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn sessions(cluster: &Cluster, class: &str) -> Result<Listing<LabSession>> {
    let params = ListParams::default().labels(&gradebook::selector(class));
    cluster.list(&cluster.api(), &params).await
}

/// What a class does when only those for whom `stays` holds are left, as "ends the machine and erases the files of
/// 2 learners: a, b".
pub fn loss<'a>(
    sessions: impl IntoIterator<Item = &'a LabSession>,
    stays: impl Fn(&str) -> bool,
) -> Option<String> {
    let exposed = sessions.into_iter().filter(|session| !session.is_ended() && !session.is_protected());
    let leaving = exposed.filter(|session| {
        !session.is_review() && session.spec.user.as_deref().is_some_and(|user| !stays(user))
    });
    let leaving: Vec<_> = leaving.collect();
    let mut users: Vec<_> =
        leaving.iter().filter_map(|session| session.spec.user.as_deref()).map(text::line).collect();
    users.sort();
    let ending = session::ending(leaving.iter().copied())?;
    Some(format!("{ending} {}: {}", text::count(users.len(), "learner"), users.join(", ")))
}
