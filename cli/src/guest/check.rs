//! `labyard check`: grades one step, and opens the next. Exits 0 for passed, 2 for not yet and 1 for could not check.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::ResourceExt;
use labyard_api::{LabSessionStatus, LabSpec, Quiz, Step, StepKind};
use labyard_client::wire::{CheckQuery, CheckReply, CheckResult};
use labyard_protocol::last_lines;

use super::open;
use crate::cluster::Cluster;
use crate::gateway::Gateway;
use crate::options::{Options, object_name};
use crate::{output, session, text};

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// A step's id, or its number from 1 [default: the first required one that is still to do]
    step: Option<String>,
    /// Record nothing, run no setup, and ignore the order of the steps and earlier passes
    #[arg(long)]
    dry_run: bool,
    /// The answer to a quiz: the numbers of its choices, such as 2 or 1,3
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',')]
    choices: Vec<u32>,
    /// The language of the check's reasons, such as ja, if the lab has it
    #[arg(long, value_name = "TAG")]
    language: Option<String>,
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
    let (steps, status) = (&lab.spec.steps, session.status.unwrap_or_default());
    let wanted = args.step.clone().unwrap_or_else(|| (default_step(&lab.spec, &status) + 1).to_string());
    let Some((index, step)) = lab.spec.step(&wanted) else {
        let known: Vec<_> =
            steps.iter().zip(1..).map(|(step, number)| format!("{number} {}", step.id)).collect();
        bail!("{} has no step {wanted:?}; its steps are {}", lab.name_any(), known.join(", "));
    };

    let gateway = Gateway::connect(&cluster, options).await?;
    let (name, id) = (args.name.as_str(), step.id.as_str());
    let query = CheckQuery { dry_run: args.dry_run, ..CheckQuery::default() };
    let reply = match (&step.quiz, args.choices.as_slice(), &args.language) {
        (Some(quiz), [], _) => bail!("{}", question(step, quiz, &status, name, &cluster.scope)),
        (Some(_), choices, _) => gateway.answer(name, id, &query, choices).await?,
        (None, [], None) => gateway.check(name, id, &query).await?,
        (None, [], Some(language)) => gateway.check_in(name, id, &query, language).await?,
        (None, ..) => bail!("the step {id} is not a quiz, so it takes no --choices"),
    };
    match options.output {
        Some(format) => format.print(&reply)?,
        None => output::print(describe(&reply, step.kind(), steps.len()).trim_end())?,
    }
    if !args.dry_run && (reply.passed || reply.tries_left == Some(0)) {
        open::next(&gateway, name, &lab.spec, index, &status).await;
    }
    Ok(ExitCode::from(match reply.result {
        CheckResult::Passed => 0,
        CheckResult::CouldNotCheck => 1,
        CheckResult::NotYet => 2,
    }))
}

/// The index of the first required step that is still to do, or else of an optional one, or else of the last.
fn default_step(lab: &LabSpec, status: &LabSessionStatus) -> usize {
    let optional = || lab.steps.iter().position(|step| !status.is_step_settled(step));
    status.current_step(lab).or_else(optional).unwrap_or(lab.steps.len().saturating_sub(1))
}

fn question(step: &Step, quiz: &Quiz, status: &LabSessionStatus, session: &str, scope: &str) -> String {
    let choices =
        quiz.choices.iter().zip(1..).map(|(choice, number)| format!("\n  {number}. {}", text::line(choice)));
    let (how, numbers) = match quiz.is_multiple() {
        true => ("Pick all that apply", "N,N"),
        false => ("Pick one", "N"),
    };
    let tries =
        status.tries_left(step).map(|tries| format!(" ({})", session::tries_left(tries))).unwrap_or_default();
    format!(
        "the step {id} is a quiz, so it needs --choices\n{}{}\n{how}{tries} with `labyard check {session} {id} --choices {numbers}{scope}`.",
        text::block(step.task.trim_end()),
        choices.collect::<String>(),
        id = step.id,
    )
}

fn describe(reply: &CheckReply, kind: StepKind, steps: usize) -> String {
    let step = format!("step {} of {steps}, {}: {}", reply.number, reply.step, text::line(&reply.title));
    let labelled =
        |label: &str, words: &str| format!("\n  {label:10}{}", text::indent(words, 12).trim_start());
    let gap = reply.expected.as_ref().zip(reply.found.as_ref());
    let gap = gap.map(|(expected, found)| labelled("expected:", expected) + &labelled("found:", found));
    match (reply.result, gap) {
        (CheckResult::Passed, None) if kind == StepKind::Page => format!("Read {step}"),
        (CheckResult::Passed, None) => format!("Passed {step}"),
        (CheckResult::Passed, Some(gap)) => {
            format!("Passed {step}\nThe earlier pass stands, though this time:{gap}")
        }
        (CheckResult::NotYet, gap) => {
            let tries = reply.tries_left.map(|tries| format!("\n  {}", session::tries_left(tries)));
            format!("Not yet: {step}{}{}", gap.unwrap_or_default(), tries.unwrap_or_default())
        }
        (CheckResult::CouldNotCheck, _) => {
            format!("Could not check {step}\n{}", text::indent(&breakdown(reply), 2))
        }
    }
}

/// Why a grader gave no verdict, with the last of what it printed.
pub fn breakdown(reply: &CheckReply) -> String {
    format!("{}\n{}", reply.message, last_lines(reply.output.as_deref().unwrap_or_default(), 12))
}
