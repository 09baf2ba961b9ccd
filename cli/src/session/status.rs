//! `labyard status`: why a session is or is not ready. It asks only the API server, never the guest.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::DynamicObject;
use labyard_api::{LabSession, Phase};
use labyard_client::decode::Undecodable;

use super::screen::Screen;
use super::wait;
use crate::cluster::{self, Cluster};
use crate::options::{Options, object_name};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The session
    #[arg(value_parser = object_name)]
    name: String,
    /// First show each stage until the session is ready, and exit 1 if it will not be
    #[arg(long)]
    wait: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let mut session = super::get(&cluster, &args.name).await?;
    if args.wait {
        session = wait::settled(&cluster, &session, "").await?;
        output::note("");
    }
    match options.output {
        Some(format) => format.print(&session)?,
        None => output::print(describe(&cluster, &session).await)?,
    }
    Ok(if args.wait { exit_code(&session) } else { ExitCode::SUCCESS })
}

/// The outcome of waiting for a session.
pub fn exit_code(session: &LabSession) -> ExitCode {
    if session.phase() == Phase::Ready { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What cannot be read, such as a VM that the user may not see, leaves a gap and no more.
pub async fn describe(cluster: &Cluster, session: &LabSession) -> String {
    let (lab, vm) = tokio::join!(super::lab_of(cluster, session), vm_of(cluster, session));
    if let Some(lab) = lab.as_ref().err().and_then(|error| error.downcast_ref::<Undecodable>()) {
        output::warn(lab);
    }
    Screen {
        session,
        lab: lab.ok().flatten().as_ref(),
        vm: &vm,
        scope: &cluster.scope,
        now: Timestamp::now(),
    }
    .draw()
}

async fn vm_of(cluster: &Cluster, session: &LabSession) -> Result<Option<DynamicObject>> {
    let Some(name) = session.status.as_ref().and_then(|status| status.vm_name.as_ref()) else {
        return Ok(None);
    };
    let kind = cluster::resource("kubevirt.io/v1", "VirtualMachine");
    cluster.call(cluster.dynamic(&kind, Some(&cluster.namespace)).get_opt(name)).await
}
