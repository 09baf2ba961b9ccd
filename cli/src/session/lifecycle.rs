//! `labyard extend`, `stop`, `resume`, `reset` and `end`: each is one edit of the session's spec.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use labyard_api::{CannotExtend, Duration, Lab, LabSession, Phase, State, starting};
use serde_json::{Value, json};

use super::{start, wait};
use crate::cluster::{self, Cluster};
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = cluster::name)]
    name: String,
    /// Return only once it has happened, and exit 1 if it will not
    #[arg(long)]
    wait: bool,
}

#[derive(clap::Args)]
pub struct ExtendArgs {
    /// The session
    #[arg(value_parser = cluster::name)]
    name: String,
    /// How much more time, such as 30m or 1h30m
    duration: Duration,
}

pub enum Change {
    Extend(Duration),
    Stop,
    Resume,
    Reset,
    End,
}

pub async fn extend(ExtendArgs { name, duration }: ExtendArgs, options: &Options) -> Result<ExitCode> {
    if duration.seconds() == 0 {
        bail!("an extension must be at least 1s");
    }
    run(Change::Extend(duration), Args { name, wait: false }, options).await
}

pub async fn run(change: Change, args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let before = super::get(&cluster, &args.name).await?;
    let lab = super::lab_of(&cluster, &before).await?;
    // Nobody should be asked to confirm what would then be refused.
    change.spec(&before, lab.as_ref())?;
    if let (Change::Reset, false, Some(user)) = (&change, before.is_live(), &before.spec.user) {
        starting::check_reset(&before, &start::sessions_of(&cluster, before.spec.lab.as_ref(), user).await?)?;
    }
    if let Some(warning) = change.warning(&before) {
        options.confirm(&warning)?;
    }

    let mut session = write(&cluster, &change, before.clone(), lab.as_ref()).await?;
    output::note(change.outcome(&before, &session, lab.as_ref()));
    let mut code = ExitCode::SUCCESS;
    if args.wait {
        session = wait::settled(&cluster, &session, "").await?;
        if !change.has_happened(&session) {
            code = ExitCode::FAILURE;
        }
    }
    if let Some(format) = options.output {
        format.print(&session)?;
    }
    Ok(code)
}

/// Writes against the version that was read, so that two extensions at once both count.
async fn write(
    cluster: &Cluster,
    change: &Change,
    mut session: LabSession,
    lab: Option<&Lab>,
) -> Result<LabSession> {
    let (name, uid) = (session.name_any(), session.uid());
    let (sessions, params) = (cluster.api::<LabSession>(), PatchParams::default());
    for _ in 0..50 {
        let patch = json!({"metadata": {"resourceVersion": session.resource_version()}, "spec": change.spec(&session, lab)?});
        match cluster.attempt(sessions.patch(&name, &params, &Patch::Merge(patch))).await? {
            Err(status) if status.is_conflict() => {}
            reply => return cluster.accept(reply),
        }
        session = super::get(cluster, &name).await?;
        if session.uid() != uid {
            bail!("session {name} has been replaced by another of that name; nothing was changed");
        }
    }
    bail!("session {name} keeps being changed by others; try again")
}

impl Change {
    fn spec(&self, session: &LabSession, lab: Option<&Lab>) -> Result<Value> {
        let name = session.name_any();
        let machine = session.status.as_ref().and_then(|status| status.machine.as_ref());
        Ok(match self {
            Self::End | Self::Reset if session.is_protected() => {
                bail!("session {name} is protected\nSet its spec.protect to false first.")
            }
            Self::End => json!({"state": State::Ended}),
            _ if session.is_ended() => bail!("session {name} has ended\nStart another with `labyard start`."),
            Self::Stop if machine.is_some_and(|machine| !machine.is_persistent()) => bail!(
                "stopping {name} would lose its files, since its disk is not persistent\nOnly sessions with a \
                 persistent disk (`labyard start --persistent`) can be stopped. `labyard end` removes the machine."
            ),
            Self::Stop => json!({"state": State::Stopped}),
            Self::Resume => json!({"state": State::Running}),
            Self::Reset => json!({"resets": session.spec.resets.unwrap_or(0).saturating_add(1)}),
            Self::Extend(extra) => json!({"ttl": session.extended_ttl(lab, extra)?}),
        })
    }

    /// Whether a session that has settled is as this change meant it to be.
    fn has_happened(&self, session: &LabSession) -> bool {
        match self {
            Self::Extend(_) => true,
            Self::Stop => session.phase() == Phase::Stopped,
            Self::Resume => session.phase() == Phase::Ready,
            // A stopped session stays stopped, and gets its fresh machine when it is resumed.
            Self::Reset => matches!(session.phase(), Phase::Ready | Phase::Stopped),
            Self::End => session.phase() == Phase::Ended,
        }
    }

    fn warning(&self, session: &LabSession) -> Option<String> {
        let name = session.name_any();
        match self {
            Self::Reset => {
                Some(format!("Resetting {name} replaces its machine and erases its files. Grades stay."))
            }
            Self::End if !session.is_ended() => {
                Some(format!("Ending {name} erases its machine and files for good. Grades stay."))
            }
            _ => None,
        }
    }

    fn outcome(&self, before: &LabSession, after: &LabSession, lab: Option<&Lab>) -> String {
        let name = after.name_any();
        match self {
            Self::Extend(extra) => {
                let limit = match after.extended_ttl(lab, extra) {
                    Err(CannotExtend::ClassEnds) => ", until its class ends",
                    Err(CannotExtend::AtCap(_)) => ", the most that its lab allows",
                    _ => "",
                };
                let ttl = Duration::from_seconds(after.ttl_seconds(lab).unwrap_or(0));
                format!("Session {name} now lives for {ttl} in all{limit}.")
            }
            Self::Stop => format!("Stopping {name}. Its files are kept."),
            Self::Resume => format!("Resuming {name}."),
            Self::Reset => format!("Resetting {name}."),
            Self::End if before.is_ended() => format!("Session {name} had ended already."),
            Self::End => format!("Ended {name}. Its grades stay until the session is deleted."),
        }
    }
}
