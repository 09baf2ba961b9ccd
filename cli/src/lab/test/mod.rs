//! `labyard lab test`: proves that a lab's graders are fair, on a real session and through the gateway.
//!
//! [`plan`] orders the cases, [`bench`] provides a session, [`runner`] plays the cases in it, [`judge`]
//! decides on each, and [`report`] shows the results. [`machines`] puts everything back between two cases, with the
//! shell functions of [`guest`], and [`attack`] plays the wrong answers that [`cheats`] makes.

mod attack;
pub(super) mod bench;
mod cheats;
pub(super) mod guest;
mod judge;
mod machines;
mod plan;
mod report;
mod runner;
mod setup;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use kube::ResourceExt;
use labyard_api::{Lab, LabSession, Phase};
use labyard_content::{Folder, Manifest, answers, compile, source};
use tokio_util::sync::CancellationToken;

use self::bench::Bench;
use self::guest::Guest;
use self::machines::Machines;
use self::plan::{Selection, Walk};
use self::report::{LabReport, Report};
use self::runner::Runner;
use crate::cluster::Cluster;
use crate::gateway::Gateway;
use crate::interrupt::{self, on_interrupt};
use crate::options::{Options, object_name};
use crate::{output, session};

#[derive(clap::Args)]
pub struct Args {
    /// Lab folders, or folders of them
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Use this ready session in place of a new one, and put its machine back afterwards
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    session: Option<String>,
    /// Leave the session as the last case left it, to look into or to use with --session
    #[arg(long)]
    keep: bool,
    /// How many labs to test at once, each in its own session
    #[arg(short, long, value_name = "N", default_value = "1", conflicts_with = "session")]
    jobs: NonZeroUsize,
    /// Also write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

struct Subject {
    folder: Folder,
    manifest: Manifest,
    lab: Lab,
    plan: Vec<Walk>,
}

struct Tester<'a> {
    args: &'a Args,
    cluster: Cluster,
    gateway: Gateway,
    borrowed: Option<LabSession>,
    interrupted: CancellationToken,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let mut subjects = Vec::new();
    for dir in &args.dirs {
        for dir in lab_folders(dir)? {
            subjects.push(Subject::load(&dir, &args.selection)?);
        }
    }
    let write_junit = |report: &Report| match &args.junit {
        Some(file) => {
            std::fs::write(file, report.junit()).with_context(|| format!("cannot write {}", file.display()))
        }
        None => Ok(()),
    };
    // A bad path is better found now than after an hour of tests.
    write_junit(&Report::default())?;

    let cluster = Cluster::connect(options).await?;
    let gateway = Gateway::connect(&cluster, options).await?;
    let borrowed = match &args.session {
        Some(name) => Some(borrow(&cluster, name, options).await?),
        None => None,
    };
    let tester = Tester { args: &args, cluster, gateway, borrowed, interrupted: on_interrupt()? };
    let runs = futures::stream::iter(&subjects).map(|subject| tester.test(subject)).buffered(args.jobs.get());
    let report = Report { labs: runs.collect().await };

    write_junit(&report)?;
    output::note("");
    match options.output {
        Some(format) => format.print(&report)?,
        None => output::print(report.text())?,
    }
    if tester.interrupted.is_cancelled() {
        return Ok(interrupt::EXIT_CODE.into());
    }
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn lab_folders(dir: &Path) -> Result<Vec<PathBuf>> {
    let within = if dir.is_dir() && !Folder::is_lab(dir) { source::entries(dir)? } else { Vec::new() };
    let labs: Vec<_> = within.into_iter().filter(|path| Folder::is_lab(path)).collect();
    Ok(if labs.is_empty() { vec![dir.to_owned()] } else { labs })
}

impl Subject {
    fn load(dir: &Path, selection: &Selection) -> Result<Self> {
        let folder = Folder::read(dir)?;
        let manifest = compile(&folder)?;
        let lab: Lab = manifest.document.typed()?;
        manifest.warnings.iter().for_each(output::warn);
        source::refuse(answers::faults(&folder))?;
        let plan = selection.plan(&lab.spec, &folder)?;
        Ok(Self { folder, manifest, lab, plan })
    }
}

async fn borrow(cluster: &Cluster, name: &str, options: &Options) -> Result<LabSession> {
    let session = session::get(cluster, name).await?;
    if session.phase() != Phase::Ready {
        bail!(
            "session {name} is {}\nWait for it with `labyard status {name} --wait{}`.",
            session.phase(),
            cluster.scope
        );
    }
    if !bench::is_throwaway(&session) {
        options.confirm(&format!(
            "The test changes the machine of {name}, undoes what anybody else does there meanwhile, and shows the \
             lab's answers to whoever uses it."
        ))?;
    }
    Ok(session)
}

impl Tester<'_> {
    async fn test(&self, subject: &Subject) -> LabReport {
        let mut report = LabReport { lab: subject.lab.name_any(), ..LabReport::default() };
        let bench = match Bench::new(&self.cluster, &subject.manifest, self.borrowed.as_ref()) {
            Ok(bench) => bench,
            Err(error) => return LabReport { error: Some(format!("{error:#}")), ..report },
        };
        let session = &bench.session_name();
        let guest = |machine| Guest { gateway: &self.gateway, session, lab: &bench.lab_name, machine };
        let machines = Machines {
            guests: bench.machines().into_iter().map(guest).collect(),
            folder: &subject.folder,
            missing_setup: bench.missing_setup(),
            warnings: Default::default(),
        };
        let runner = Runner { machines: &machines, rounds: if self.args.selection.quick { 1 } else { 2 } };
        let mut touched = false;
        let work = async {
            bench.set_up().await?;
            touched = true;
            machines.begin().await.context("cannot prepare the machine")?;
            runner.run(&subject.plan, &mut report).await
        };
        let tested =
            self.interrupted.run_until_cancelled(work).await.unwrap_or_else(|| Err(anyhow!("interrupted")));

        let put_back = if touched && self.borrowed.is_some() && !self.args.keep {
            machines.finish().await
        } else {
            Ok(())
        };
        let taken_down = bench.take_down(self.args.keep).await;
        let outcomes = [
            tested,
            put_back.context("cannot put the session's machine back"),
            taken_down.with_context(|| format!("cannot delete the Lab and session {}", bench.lab_name)),
        ];
        let errors: Vec<_> =
            outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        report.warnings = machines.warnings.into_inner();
        report.error = (!errors.is_empty()).then(|| errors.join("\n"));
        report
    }
}
