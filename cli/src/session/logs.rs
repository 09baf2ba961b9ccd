//! `labyard logs`: what the provisioning stages and the lab's setup printed, or the serial console.

use std::process::ExitCode;

use anyhow::{Result, bail};
use labyard_api::{LabSessionStatus, StageState, StageStatus};
use serde::Serialize;
use serde_json::json;

use super::machines::{self, Choice};
use crate::cluster::Cluster;
use crate::gateway::{Gateway, Target};
use crate::options::{Options, object_name};
use crate::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// Show only this stage, such as disk, docker, opentofu, providers, images, install, self-test or setup
    #[arg(long)]
    stage: Option<String>,
    /// Show the end of the guest's serial console, which needs no agent
    #[arg(long, conflicts_with = "stage")]
    console: bool,
    #[command(flatten)]
    machine: Choice,
}

#[derive(Serialize)]
struct Log<'a> {
    name: &'a str,
    state: StageState,
    log: String,
    #[serde(skip)]
    outcome: String,
}

impl<'a> Log<'a> {
    fn new(stage: &'a StageStatus, log: String) -> Self {
        Self { name: &stage.name, state: stage.state, log, outcome: super::stage_outcome(stage) }
    }
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let session = super::get(&cluster, &args.name).await?;
    let (target, machine) = (args.machine.of(&args.name), machines::find(&session, args.machine.name())?);
    let status = machines::status_of(&session, machine);
    if let (None, [first, others @ ..]) = (target.machine, session.machines())
        && !others.is_empty()
    {
        let others: Vec<_> = others.iter().map(|other| other.name.as_str()).collect();
        output::note(format!(
            "This is the machine {}. --machine shows another: {}.",
            first.name,
            others.join(", ")
        ));
    }
    if args.console {
        let console = console(&cluster, options, target, &status).await?;
        match options.output {
            Some(format) => format.print(&json!({"console": console}))?,
            None => output::print(text::block(console).trim_end())?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let begun = status.stages.iter().filter(|stage| stage.state != StageState::Pending);
    let stages: Vec<_> =
        begun.filter(|stage| args.stage.as_ref().is_none_or(|only| *only == stage.name)).collect();
    if stages.is_empty() {
        let (name, phase, scope) = (&args.name, session.phase(), &cluster.scope);
        let what = args.stage.map_or("no logs".to_owned(), |stage| format!("no log of {stage}"));
        let what = machine.map_or(what.clone(), |machine| format!("{what} on {}", machine.name));
        bail!(
            "session {name} is {phase} and has {what}\nSee why with `labyard status {name}{scope}`, or add --console."
        );
    }

    let logs = match from_guest(&cluster, options, target, &stages).await {
        Ok(logs) => logs,
        Err(error) => {
            let kept: Vec<_> =
                stages.iter().filter_map(|stage| Some(Log::new(stage, stage.log.clone()?))).collect();
            if kept.is_empty() {
                return Err(error);
            }
            output::note(format!("The guest cannot be asked, so this is what the status kept: {error:#}"));
            kept
        }
    };
    match options.output {
        Some(format) => format.print(&json!({"stages": logs}))?,
        None => {
            for Log { name, outcome, log, .. } in logs {
                output::print(format!("==> {}: {outcome}\n{log}", text::line(name)).trim_end())?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn console(
    cluster: &Cluster,
    options: &Options,
    target: Target<'_>,
    status: &LabSessionStatus,
) -> Result<String> {
    let live = async { Gateway::connect(cluster, options).await?.console(target).await };
    live.await.or_else(|error| {
        let Some(kept) = status.console.clone() else {
            return Err(error);
        };
        output::note(format!("The console cannot be read, so this is what the status kept: {error:#}"));
        Ok(kept)
    })
}

async fn from_guest<'a>(
    cluster: &Cluster,
    options: &Options,
    target: Target<'_>,
    stages: &[&'a StageStatus],
) -> Result<Vec<Log<'a>>> {
    let gateway = Gateway::connect(cluster, options).await?;
    let mut logs = Vec::new();
    for stage in stages {
        logs.push(Log::new(stage, gateway.log(target, &stage.name).await?));
    }
    Ok(logs)
}
