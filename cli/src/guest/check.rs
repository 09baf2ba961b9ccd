//! `labyard check`: grades one step. Exits 0 for passed, 2 for not yet and 1 for could not check.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::ResourceExt;
use labyard_protocol::Verdict;

use crate::cluster::{self, Cluster};
use crate::gateway::{CheckQuery, Gateway};
use crate::options::Options;
use crate::{output, session, text};

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = cluster::name)]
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
    let Some((index, step)) = lab.spec.step(&wanted) else {
        let known: Vec<_> =
            steps.iter().zip(1..).map(|(step, number)| format!("{number} {}", step.id)).collect();
        bail!("{} has no step {wanted:?}; its steps are {}", lab.name_any(), known.join(", "));
    };

    let gateway = Gateway::connect(&cluster, options).await?;
    let query = CheckQuery { dry_run: args.dry_run, ..CheckQuery::default() };
    let result = gateway.check(&args.name, step.id.as_str(), &query).await?;
    let heading = format!("step {} of {}, {}: {}", index + 1, steps.len(), step.id, text::line(&step.title));
    let (code, words) = describe(&result.verdict, &heading, &result.output);
    match options.output {
        Some(format) => format.print(&result)?,
        None => output::print(words.trim_end())?,
    }
    Ok(ExitCode::from(code))
}

fn describe(verdict: &Verdict, heading: &str, output: &str) -> (u8, String) {
    let labelled = |label: &str, words: &str| format!("  {label:10}{}", text::indent(words, 12).trim_start());
    match verdict {
        Verdict::Passed => (0, format!("Passed {heading}")),
        Verdict::NotYet { expected, found } => (
            2,
            format!("Not yet: {heading}\n{}\n{}", labelled("expected:", expected), labelled("found:", found)),
        ),
        Verdict::CouldNotCheck { reason } => {
            let why = format!("{reason}\n{}", text::tail(output, 12));
            (1, format!("Could not check {heading}\n{}", text::indent(&why, 2)))
        }
    }
}
