//! `labyard extend`, `stop`, `resume`, `restart`, `reset` and `end`: each is one edit of the session's spec.

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use kube::ResourceExt;
use labyard_api::{CannotExtend, Duration, Lab, LabSession, MachineName, Phase};
use labyard_client::{Edit, Error, Refusal};

use super::wait;
use crate::cluster::Cluster;
use crate::options::{Options, object_name};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// Return only once it has happened, and exit 1 if it will not
    #[arg(long)]
    wait: bool,
}

#[derive(clap::Args)]
pub struct RestartArgs {
    #[command(flatten)]
    session: Args,
    /// Restart only this machine, if the lab has several [default: all of them]
    #[arg(long, value_name = "NAME")]
    machine: Option<MachineName>,
}

#[derive(clap::Args)]
pub struct ExtendArgs {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// How much more time, such as 30m or 1h30m
    duration: Duration,
}

pub async fn extend(ExtendArgs { name, duration }: ExtendArgs, options: &Options) -> Result<ExitCode> {
    if duration.seconds() == 0 {
        bail!("an extension must be at least 1s");
    }
    run(Edit::Extend(duration), Args { name, wait: false }, options).await
}

pub async fn restart(RestartArgs { session, machine }: RestartArgs, options: &Options) -> Result<ExitCode> {
    run(machine.map_or(Edit::Restart, |name| Edit::RestartMachine(name.to_string())), session, options).await
}

pub async fn run(edit: Edit, args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let sessions = cluster.sessions();
    let explain = |error| match error {
        Error::Refused(Refusal::Ended) => {
            anyhow!("session {} has ended\nStart another with `labyard start`.", args.name)
        }
        other => cluster.explain_session(other),
    };
    let before = super::get(&cluster, &args.name).await?;
    let lab = match edit {
        Edit::Extend(_) => super::lab_of(&cluster, &before).await?,
        _ => None,
    };
    let others = sessions.others_for(&edit, &before).await.map_err(explain)?;
    others.undecodable.iter().for_each(output::warn);
    let decide = |session: &LabSession| edit.change(session, lab.as_ref(), &others.items);

    // Nobody should be asked to confirm what would then be refused.
    check_admission(&edit, &before)?;
    decide(&before).map_err(|refusal| explain(refusal.into()))?;
    if let Some(warning) = warning(&edit, &before) {
        options.confirm(&warning)?;
    }

    let mut session = sessions.update(before.clone(), decide).await.map_err(explain)?;
    output::note(outcome(&edit, &before, &session, lab.as_ref()));
    let mut code = ExitCode::SUCCESS;
    if args.wait {
        session = wait::settled(&cluster, &session, "").await?;
        if !has_happened(&edit, &session) {
            code = ExitCode::FAILURE;
        }
    }
    if let Some(format) = options.output {
        format.print(&session)?;
    }
    Ok(code)
}

/// Says early, and with the command that helps, what the API server would refuse.
fn check_admission(edit: &Edit, session: &LabSession) -> Result<()> {
    let name = session.name_any();
    match edit {
        Edit::End | Edit::Reset if session.is_protected() => {
            bail!("session {name} is protected\nSet its spec.protect to false first.")
        }
        Edit::Restart | Edit::RestartMachine(_) if session.is_protected() && is_ephemeral(edit, session) => {
            bail!(
                "session {name} is protected, and a restart would lose its files, since its disk is not persistent\n\
                 Set its spec.protect to false first."
            )
        }
        Edit::Stop if !session.is_ended() && is_ephemeral(edit, session) => {
            bail!(
                "stopping {name} would lose its files, since its disk is not persistent\nOnly sessions with a \
             persistent disk (`labyard start --persistent`) can be stopped. `labyard end` removes the machine."
            )
        }
        _ => Ok(()),
    }
}

/// Whether any machine that the edit is about has a disk that is not persistent.
fn is_ephemeral(edit: &Edit, session: &LabSession) -> bool {
    if let Edit::RestartMachine(name) = edit {
        return session.machines().iter().any(|it| it.name.as_str() == name && !it.machine.is_persistent());
    }
    session.status.as_ref().is_some_and(|status| status.machine.is_some() && !status.is_persistent())
}

/// Whether a session that has settled is as the edit meant it to be.
fn has_happened(edit: &Edit, session: &LabSession) -> bool {
    match edit {
        Edit::Extend(_) => true,
        Edit::Stop => session.phase() == Phase::Stopped,
        Edit::Resume | Edit::Restart | Edit::RestartMachine(_) => session.phase() == Phase::Ready,
        // A stopped session stays stopped, and gets its fresh machine when it is resumed.
        Edit::Reset => matches!(session.phase(), Phase::Ready | Phase::Stopped),
        Edit::End => session.phase() == Phase::Ended,
    }
}

fn warning(edit: &Edit, session: &LabSession) -> Option<String> {
    let name = session.name_any();
    let machine = if session.machines().len() > 1 { "machines" } else { "machine" };
    match edit {
        Edit::Reset => {
            Some(format!("Resetting {name} replaces its {machine} and erases its files. Grades stay."))
        }
        Edit::RestartMachine(one) if is_ephemeral(edit, session) => Some(format!(
            "Restarting {one} of {name} erases that machine's files, since its disk is not persistent. Grades stay."
        )),
        Edit::Restart if is_ephemeral(edit, session) => Some(format!(
            "Restarting {name} erases its files, since its disk is not persistent. Grades stay."
        )),
        Edit::End if !session.is_ended() => Some(match super::disk_kept_for(session) {
            Some(kept) => {
                format!(
                    "Ending {name} removes its {machine}, and erases its files after {kept}. Grades stay."
                )
            }
            None => format!("Ending {name} erases its {machine} and files for good. Grades stay."),
        }),
        _ => None,
    }
}

fn outcome(edit: &Edit, before: &LabSession, after: &LabSession, lab: Option<&Lab>) -> String {
    let name = after.name_any();
    match edit {
        Edit::Extend(extra) => {
            let limit = match after.extended_ttl(lab, extra) {
                Err(CannotExtend::ClassEnds) => ", until its class ends",
                Err(CannotExtend::AtCap(_)) => ", the most that its lab allows",
                _ => "",
            };
            let ttl = Duration::from_seconds(after.ttl_seconds(lab).unwrap_or(0));
            format!("Session {name} now lives for {ttl} in all{limit}.")
        }
        Edit::Stop
            if after
                .status
                .as_ref()
                .is_some_and(|status| status.in_use == Some(true) && !status.is_disk_whole()) =>
        {
            format!("Stopping {name}. Its files in /root and Docker's data are kept.")
        }
        Edit::Stop => format!("Stopping {name}. Its files are kept."),
        Edit::Resume => format!("Resuming {name}."),
        Edit::Restart => format!("Restarting {name}."),
        Edit::RestartMachine(one) => format!("Restarting {one} of {name}."),
        Edit::Reset => format!("Resetting {name}."),
        Edit::End if before.is_ended() => format!("Session {name} had ended already."),
        Edit::End => {
            let way_back = after
                .class()
                .filter(|_| !after.is_review())
                .map(|_| " `labyard class readmit` brings its member back.");
            format!(
                "Ended {name}. Its grades stay until the session is deleted.{}",
                way_back.unwrap_or_default()
            )
        }
    }
}
