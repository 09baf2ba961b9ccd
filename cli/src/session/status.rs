//! `labyard status`: why a session is or is not ready. It asks only the API server, never the guest.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use labyard_api::names::VMI_UID_LABEL;
use labyard_api::{LabSession, MachineName, MachineStatus, Phase};
use labyard_client::decode::Undecodable;
use serde_json::json;

use super::screen::Screen;
use super::timeline::Launch;
use super::{machines, wait};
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
    /// Whose details to show, if the lab has several machines [default: the one that holds things up, else the first]
    #[arg(long, value_name = "NAME")]
    machine: Option<MachineName>,
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let mut session = super::get(&cluster, &args.name).await?;
    if args.wait {
        session = wait::settled(&cluster, &session, "").await?;
        output::note("");
    }
    let chosen =
        args.machine.map(|name| machines::find(&session, Some(name.as_str()))).transpose()?.flatten();
    match options.output {
        Some(format) => format.print(&session)?,
        None => output::print(describe_with(&cluster, &session, chosen).await)?,
    }
    Ok(if args.wait { exit_code(&session) } else { ExitCode::SUCCESS })
}

/// The outcome of waiting for a session.
pub fn exit_code(session: &LabSession) -> ExitCode {
    if session.phase() == Phase::Ready { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub async fn describe(cluster: &Cluster, session: &LabSession) -> String {
    describe_with(cluster, session, None).await
}

/// What cannot be read, such as a VM that the user may not see, leaves a gap and no more.
async fn describe_with(cluster: &Cluster, session: &LabSession, chosen: Option<&MachineStatus>) -> String {
    let machine = chosen.or(machines::holding_up(session)).or(session.machines().first());
    let vm_name = machines::status_of(session, machine).vm_name;
    let (lab, vm, launch) = tokio::join!(
        super::lab_of(cluster, session),
        of_vm_name(cluster, vm_name.as_deref(), "VirtualMachine"),
        launch_of(cluster, vm_name.as_deref())
    );
    if let Some(lab) = lab.as_ref().err().and_then(|error| error.downcast_ref::<Undecodable>()) {
        output::warn(lab);
    }
    Screen {
        session,
        machine,
        lab: lab.ok().flatten().as_ref(),
        vm: &vm,
        launch: launch.unwrap_or_default(),
        scope: &cluster.scope,
        now: Timestamp::now(),
    }
    .draw()
}

async fn launch_of(cluster: &Cluster, vm_name: Option<&str>) -> Option<Launch> {
    let instance = of_vm_name(cluster, vm_name, "VirtualMachineInstance").await.ok()??;
    let launchers = ListParams::default().labels(&format!("{VMI_UID_LABEL}={}", instance.uid()?));
    let pods = cluster.call(cluster.api::<Pod>().list(&launchers)).await;
    Some(Launch::new(&instance.data, &json!(pods.iter().flatten().next())))
}

async fn of_vm_name(cluster: &Cluster, name: Option<&str>, kind: &str) -> Result<Option<DynamicObject>> {
    let Some(name) = name else { return Ok(None) };
    let kind = cluster::resource("kubevirt.io/v1", kind);
    cluster.call(cluster.dynamic(&kind, Some(&cluster.namespace)).get_opt(name)).await
}
