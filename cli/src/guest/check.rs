//! `labyard check`: grades one step. Exits 0 for passed, 2 for not yet and 1 for could not check.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::ResourceExt;
use labyard_client::wire::{CheckQuery, CheckReply, CheckResult};
use labyard_protocol::last_lines;

use crate::cluster::Cluster;
use crate::gateway::Gateway;
use crate::options::{Options, object_name};
use crate::{output, session, text};

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// A step's id, or its number from 1 [default: the first that has not passed]
    step: Option<String>,
    /// Record nothing, and ignore the order of the steps and earlier passes
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let session = session::get(&cluster, &args.name).await?;
    let lab = match (session::lab_of(&cluster, &session).await?, &session.spec.lab) {
        (Some(lab), _) if !lab.spec.steps.is_empty() => lab,
        (None, Some(name)) => {
            bail!("the lab {name} is not installed\nInstall it with `labyard apply -f DIR{}`.", cluster.scope)
        }
        _ => {
            bail!("session {} has no steps to check\nStart one that has with `labyard start LAB`.", args.name)
        }
    };
    let steps = &lab.spec.steps;
    let current =
        session.status.unwrap_or_default().current_step(&lab.spec).map_or(steps.len(), |index| index + 1);
    let wanted = args.step.unwrap_or_else(|| current.to_string());
    let Some((_, step)) = lab.spec.step(&wanted) else {
        let known: Vec<_> =
            steps.iter().zip(1..).map(|(step, number)| format!("{number} {}", step.id)).collect();
        bail!("{} has no step {wanted:?}; its steps are {}", lab.name_any(), known.join(", "));
    };

    let gateway = Gateway::connect(&cluster, options).await?;
    let query = CheckQuery { dry_run: args.dry_run, ..CheckQuery::default() };
    let reply = gateway.check(&args.name, step.id.as_str(), &query).await?;
    match options.output {
        Some(format) => format.print(&reply)?,
        None => output::print(describe(&reply, steps.len()).trim_end())?,
    }
    Ok(ExitCode::from(match reply.result {
        CheckResult::Passed => 0,
        CheckResult::CouldNotCheck => 1,
        CheckResult::NotYet => 2,
    }))
}

fn describe(reply: &CheckReply, steps: usize) -> String {
    let step = format!("step {} of {steps}, {}: {}", reply.number, reply.step, text::line(&reply.title));
    let labelled =
        |label: &str, words: &str| format!("\n  {label:10}{}", text::indent(words, 12).trim_start());
    let gap = reply.expected.as_ref().zip(reply.found.as_ref());
    let gap = gap.map(|(expected, found)| labelled("expected:", expected) + &labelled("found:", found));
    match (reply.result, gap) {
        (CheckResult::Passed, None) => format!("Passed {step}"),
        (CheckResult::Passed, Some(gap)) => {
            format!("Passed {step}\nThe earlier pass stands, though this time:{gap}")
        }
        (CheckResult::NotYet, gap) => format!("Not yet: {step}{}", gap.unwrap_or_default()),
        (CheckResult::CouldNotCheck, _) => {
            format!("Could not check {step}\n{}", text::indent(&breakdown(reply), 2))
        }
    }
}

/// Why a grader gave no verdict, with the last of what it printed.
pub fn breakdown(reply: &CheckReply) -> String {
    format!("{}\n{}", reply.message, last_lines(reply.output.as_deref().unwrap_or_default(), 12))
}
