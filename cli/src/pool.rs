//! `labyard pool`: the warm pools, and why each has its size.

use std::process::ExitCode;

use anyhow::Result;
use kube::ResourceExt;
use kube::api::ListParams;
use labyard_api::LabPool;
use labyard_client::decode::Listing;

use crate::cluster::Cluster;
use crate::options::Options;
use crate::output;

const HEADER: [&str; 6] = ["NAME", "LAB", "WANTED", "READY", "REASON", "WHY"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pools, and say why each has its size
    List,
}

pub async fn run(Command::List: Command, options: &Options) -> Result<ExitCode> {
    let cluster = Cluster::connect(options).await?;
    let Listing::<LabPool> { items: pools, undecodable } =
        cluster.list(&cluster.api(), &ListParams::default()).await?;
    match options.output {
        Some(format) => format.print(&output::list(&pools))?,
        None if pools.is_empty() && !undecodable.is_empty() => {}
        None if pools.is_empty() => output::note(format!("No pools in namespace {}.", cluster.namespace)),
        None => output::print(output::table(&HEADER, pools.iter().map(row)))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn row(pool: &LabPool) -> Vec<String> {
    let status = pool.status.as_ref();
    let cells = [
        Some(pool.name_any()),
        pool.spec.lab.as_ref().map(ToString::to_string),
        status.map(|status| status.wanted.to_string()),
        status.map(|status| status.ready.to_string()),
        status.and_then(|status| Some(status.conditions.first()?.reason.clone())),
        status.and_then(|status| status.size_message.clone()),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())).into()
}
