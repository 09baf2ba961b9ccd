//! `labyard start`: creates a session, or finds the one that the same command created before.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use labyard_api::starting::{self, RACES};
use labyard_api::{
    DiskSpec, DiskType, Duration, ImageRef, LabSession, LabSessionSpec, MachineSpec, ObjectName, State, names,
};
use serde_json::json;

use super::{status, wait};
use crate::cluster::{self, Cluster};
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The lab to work through. Without one, the session is a standard machine with no steps
    lab: Option<ObjectName>,
    /// The session's name [default: a generated one]
    #[arg(long, value_parser = cluster::name)]
    name: Option<String>,
    /// Who the session is for. Without --name, their live session of this lab is reused
    #[arg(long)]
    user: Option<String>,
    /// How long the session lives once ready, such as 90m [default: the lab's]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Duration>,
    /// The containerDisk to boot, such as one from `labyard image build` [default: the lab's]
    #[arg(long)]
    image: Option<ImageRef>,
    /// Keep the files on a persistent disk, so that the session can be stopped and resumed
    #[arg(long)]
    persistent: bool,
    /// Show each stage until the session is ready, and exit 1 if it will not be
    #[arg(long)]
    wait: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    if let Some(lab) = &args.lab {
        super::require_lab(&cluster, lab.as_str()).await?;
    }
    let mut session = find_or_create(&cluster, &args).await?;
    let name = session.name_any();
    if options.output.is_none() {
        output::print(&name)?;
    }
    if args.wait {
        session = wait::settled(&cluster, &session, "").await?;
        output::note(format!("\n{}", status::describe(&cluster, &session).await));
    } else {
        output::note(format!("Follow it with `labyard status {name} --wait{}`.", cluster.scope));
    }
    if let Some(format) = options.output {
        format.print(&session)?;
    }
    Ok(if args.wait { status::exit_code(&session) } else { ExitCode::SUCCESS })
}

impl Args {
    fn is_for(&self, session: &LabSession) -> bool {
        session.spec.lab == self.lab && session.spec.user == self.user
    }

    fn session(&self, name: Option<String>) -> LabSession {
        let disk = DiskSpec { kind: Some(DiskType::Persistent), ..DiskSpec::default() };
        let disk = self.persistent.then_some(disk);
        let machine = MachineSpec { image: self.image.clone(), disk, ..MachineSpec::default() };
        let stem = self.lab.as_ref().map_or("session", ObjectName::as_str);
        LabSession {
            metadata: ObjectMeta {
                generate_name: name.is_none().then(|| format!("{:.50}-", stem.replace('.', "-"))),
                name,
                ..ObjectMeta::default()
            },
            spec: LabSessionSpec {
                lab: self.lab.clone(),
                user: self.user.clone(),
                ttl: self.ttl.clone(),
                machine: (machine != MachineSpec::default()).then_some(machine),
                ..LabSessionSpec::default()
            },
            status: None,
        }
    }
}

/// Two commands at once choose the same name, and the one that loses it finds the other's session.
async fn find_or_create(cluster: &Cluster, args: &Args) -> Result<LabSession> {
    let sessions = cluster.api::<LabSession>();
    let lab = args.lab.as_ref().map_or("", ObjectName::as_str);
    let mut taken = HashSet::new();
    for _ in 0..RACES {
        let (found, name) = match (&args.name, &args.user) {
            (None, None) => (None, None),
            (Some(name), _) => (cluster.call(sessions.get_opt(name)).await?, Some(name.clone())),
            (None, Some(user)) => {
                let earlier = sessions_of(cluster, args.lab.as_ref(), user).await?;
                taken.extend(earlier.iter().map(ResourceExt::name_any));
                (starting::current(&earlier).cloned(), Some(names::session(lab, user, &taken)))
            }
        };
        if let Some(session) = found {
            return reuse(cluster, args, session);
        }
        match cluster.attempt(sessions.create(&PostParams::default(), &args.session(name.clone()))).await? {
            Err(status) if status.is_already_exists() => taken.extend(name),
            reply => return end_surplus(cluster, args, cluster.accept(reply)?).await,
        }
    }
    bail!("others kept taking the session's name; try again")
}

/// Gives the session that stays, which is `created` unless another start crossed this one.
async fn end_surplus(cluster: &Cluster, args: &Args, created: LabSession) -> Result<LabSession> {
    let (None, Some(user)) = (&args.name, &args.user) else { return Ok(created) };
    let (api, params) = (cluster.api::<LabSession>(), PatchParams::default());
    for _ in 0..RACES {
        let sessions = sessions_of(cluster, args.lab.as_ref(), user).await?;
        let Some(surplus) = starting::surplus(&created, &sessions) else {
            return match starting::current(&sessions).filter(|kept| kept.uid() != created.uid()) {
                Some(kept) => reuse(cluster, args, kept.clone()),
                None => Ok(created),
            };
        };
        let end = json!({"metadata": {"resourceVersion": surplus.resource_version()}, "spec": {"state": State::Ended}});
        match cluster.attempt(api.patch(&surplus.name_any(), &params, &Patch::Merge(end))).await? {
            Err(status) if status.is_conflict() => {}
            reply => drop(cluster.accept(reply)?),
        }
    }
    bail!("others kept changing the user's sessions; try again")
}

/// A user's sessions of a lab, ended ones included.
pub(super) async fn sessions_of(
    cluster: &Cluster,
    lab: Option<&ObjectName>,
    user: &str,
) -> Result<Vec<LabSession>> {
    let selector = starting::selector(Some(lab.map_or("", ObjectName::as_str)), Some(user));
    Ok(cluster.call(cluster.api::<LabSession>().list(&ListParams::default().fields(&selector))).await?.items)
}

/// Refuses a session that is not what the command asks for.
fn reuse(cluster: &Cluster, args: &Args, session: LabSession) -> Result<LabSession> {
    let (name, wanted) = (session.name_any(), args.session(None).spec);
    let obstacle = if session.is_ended() {
        "has ended"
    } else if !args.is_for(&session) {
        "is for another lab or user"
    } else if wanted.machine.is_some() && wanted.machine != session.spec.machine {
        "has another machine"
    } else if wanted.ttl.is_some() && wanted.ttl != session.spec.ttl {
        "has another ttl"
    } else {
        output::note(format!("Session {name} exists already."));
        return Ok(session);
    };
    bail!(
        "session {name} exists and {obstacle}\nChoose another --name, or delete it and its grades with `kubectl delete \
         labsession {name}{}`.",
        cluster.scope
    )
}
