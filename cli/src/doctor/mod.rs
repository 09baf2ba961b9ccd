//! `labyard doctor`: finds what breaks real installations, and says how to mend it.
//!
//! [`facts`] reads the cluster; [`platform`], [`network`], [`setup`] and [`previews`] judge what it read; [`smoke`] tries
//! a session. [`machines`] does both for labs of several machines.

pub mod facts;
mod lti;
mod machines;
mod network;
mod platform;
mod previews;
mod setup;
mod smoke;

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use self::facts::{Facts, Seen, Unseen};
use crate::cluster::Cluster;
use crate::interrupt::{self, on_interrupt};
use crate::options::Options;
use crate::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// Also start a session, try its tools and its isolation, and delete it
    #[arg(long)]
    smoke: bool,
    /// Also start two bare machines, on two nodes if there are two, to prove that the network plugin carries their private network
    #[arg(long)]
    private_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
enum Outcome {
    Ok,
    /// It does not apply here, or the caller may not look.
    Skipped,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
struct Verdict {
    #[serde(rename = "result")]
    outcome: Outcome,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Verdict {
    fn ok(message: impl Into<String>) -> Self {
        Self { outcome: Outcome::Ok, message: message.into(), fix: None }
    }

    fn skipped(message: impl Into<String>) -> Self {
        Self { outcome: Outcome::Skipped, message: message.into(), fix: None }
    }

    fn warning(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { outcome: Outcome::Warning, message: message.into(), fix: Some(fix.into()) }
    }

    fn failed(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { outcome: Outcome::Failed, message: message.into(), fix: Some(fix.into()) }
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    name: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
}

/// Gives a verdict, or why a fact that it needs could not be read.
type Judge = fn(&Facts) -> Seen<Verdict>;

const JUDGES: [(&str, Judge); 28] = [
    ("kubernetes", platform::kubernetes),
    ("kubevirt", platform::kubevirt),
    ("image-volume", platform::image_volume),
    ("virtualization", platform::virtualization),
    ("pod-security", platform::pod_security),
    ("storage", platform::storage),
    ("quota", platform::quota),
    ("resources", setup::resources),
    ("settings", setup::settings),
    ("operator", setup::operator),
    ("gateway", setup::gateway),
    ("operator-permissions", setup::operator_permissions),
    ("your-permissions", setup::your_permissions),
    ("docker-hub", setup::docker_hub),
    ("namespaces", setup::namespaces),
    ("key", setup::key),
    ("limit-range", platform::limit_range),
    ("machine-sets", machines::sets),
    ("private-range", machines::range),
    ("ip-family", network::ip_family),
    ("cilium", network::cilium),
    ("ranges", network::ranges),
    ("mirrors", network::mirrors),
    ("security-updates", network::security_updates),
    ("console", platform::console),
    ("previews", previews::reach),
    ("preview-domain", previews::neighbours),
    ("lti", lti::platforms),
];

pub fn judge(facts: &Facts) -> Vec<Check> {
    let unseen = |unseen| match unseen {
        Unseen::Forbidden(why) => Verdict {
            fix: Some("Run this again as an administrator of the cluster.".into()),
            ..Verdict::skipped(why)
        },
        Unseen::Failed(why) => Verdict::failed(
            format!("could not check: {why}"),
            "Check the API server and the way to it, and run this again.",
        ),
    };
    JUDGES.iter().map(|(name, judge)| Check { name, verdict: judge(facts).unwrap_or_else(unseen) }).collect()
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let facts = Facts::gather(&cluster, options).await?;
    let show = |checks: &[Check]| match options.output {
        Some(_) => Ok(()),
        None => checks.iter().try_for_each(|check| output::print(check.describe())),
    };
    let mut checks = judge(&facts);
    show(&checks)?;
    let interrupted = (args.smoke || args.private_network).then(on_interrupt).transpose()?;
    if let Some(interrupted) = interrupted.as_ref().filter(|_| args.smoke) {
        let tried = match all_hold(&checks) {
            true => smoke::run(&cluster, options, &facts, interrupted).await,
            false => {
                vec![Check { name: "smoke-start", verdict: Verdict::skipped("mend the failures first") }]
            }
        };
        show(&tried)?;
        checks.extend(tried);
    }
    if let Some(interrupted) = interrupted.as_ref().filter(|_| args.private_network) {
        let verdict = match all_hold(&checks) {
            true => machines::try_pair(&cluster, &facts, interrupted).await,
            false => Verdict::skipped("mend the failures first"),
        };
        let tried = [Check { name: "private-network", verdict }];
        show(&tried)?;
        checks.extend(tried);
    }
    if let Some(format) = options.output {
        format.print(&serde_json::json!({"healthy": all_hold(&checks), "checks": checks}))?;
    }
    if interrupted.is_some_and(|interrupted| interrupted.is_cancelled()) {
        return Ok(interrupt::EXIT_CODE.into());
    }
    Ok(if all_hold(&checks) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn all_hold(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.verdict.outcome != Outcome::Failed)
}

impl Check {
    fn describe(&self) -> String {
        let Verdict { outcome, message, fix } = &self.verdict;
        let outcome = match outcome {
            Outcome::Ok => "ok",
            Outcome::Skipped => "skipped",
            Outcome::Warning => "WARNING",
            Outcome::Failed => "FAILED",
        };
        let fix = fix.as_ref().map_or(String::new(), |fix| format!("\n{}", text::indent(fix, 31)));
        format!("{outcome:9}{:22}{}{fix}", self.name, text::line(message))
    }
}
