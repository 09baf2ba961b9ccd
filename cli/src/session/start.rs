//! `labyard start`: creates a session, or finds the one that the same command created before.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::api::{ListParams, ObjectMeta, PostParams};
use labyard_api::{
    DiskSpec, DiskType, Duration, Lab, LabSession, LabSessionSpec, MachineSpec, ObjectName, Phase,
};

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
        require_lab(&cluster, lab.as_str()).await?;
    }
    let mut session = match existing(&cluster, &args).await? {
        Some(session) => {
            output::note(format!("Session {} exists already.", session.name_any()));
            session
        }
        None => cluster.call(cluster.api().create(&PostParams::default(), &args.session())).await?,
    };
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
    fn session(&self) -> LabSession {
        let disk = DiskSpec { kind: Some(DiskType::Persistent), ..DiskSpec::default() };
        let stem = self.lab.as_ref().map_or("session", ObjectName::as_str);
        LabSession {
            metadata: ObjectMeta {
                name: self.name.clone(),
                generate_name: self.name.is_none().then(|| format!("{:.50}-", stem.replace('.', "-"))),
                ..ObjectMeta::default()
            },
            spec: LabSessionSpec {
                lab: self.lab.clone(),
                user: self.user.clone(),
                ttl: self.ttl.clone(),
                machine: self.persistent.then(|| MachineSpec { disk: Some(disk), ..MachineSpec::default() }),
                ..LabSessionSpec::default()
            },
            status: None,
        }
    }
}

async fn require_lab(cluster: &Cluster, name: &str) -> Result<()> {
    let labs = cluster.api::<Lab>();
    if cluster.call(labs.get_metadata_opt(name)).await?.is_some() {
        return Ok(());
    }
    let others = cluster.call(labs.list_metadata(&ListParams::default().limit(20))).await?;
    let others: Vec<_> = others.iter().map(ResourceExt::name_any).collect();
    let others = if others.is_empty() { "none".to_owned() } else { others.join(", ") };
    bail!(
        "there is no lab {name:?} in namespace {}, which has: {others}\nInstall one with `labyard apply -f DIR{}`.",
        cluster.namespace,
        cluster.scope
    )
}

async fn existing(cluster: &Cluster, args: &Args) -> Result<Option<LabSession>> {
    let sessions = cluster.api::<LabSession>();
    let same = |session: &LabSession| session.spec.lab == args.lab && session.spec.user == args.user;
    let found = match (&args.name, &args.user) {
        (None, None) => None,
        (None, Some(_)) => {
            let of_lab = format!("spec.lab={}", args.lab.as_ref().map_or("", ObjectName::as_str));
            let candidates = cluster.call(sessions.list(&ListParams::default().fields(&of_lab))).await?;
            candidates
                .into_iter()
                .find(|session| same(session) && !session.is_ended() && session.phase() != Phase::Failed)
        }
        (Some(name), _) => cluster.call(sessions.get_opt(name)).await?,
    };
    let Some(session) = found else { return Ok(None) };
    let wanted = args.session().spec;
    let obstacle = if session.is_ended() {
        "has ended"
    } else if !same(&session) {
        "is for another lab or user"
    } else if wanted.machine.is_some() && wanted.machine != session.spec.machine {
        "has another machine"
    } else if wanted.ttl.is_some() && wanted.ttl != session.spec.ttl {
        "has another ttl"
    } else {
        return Ok(Some(session));
    };
    let name = session.name_any();
    bail!(
        "session {name} exists and {obstacle}\nChoose another --name, or delete it and its grades with `kubectl delete \
         labsession {name}{}`.",
        cluster.scope
    )
}
