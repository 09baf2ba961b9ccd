//! `labyard class resend`: has an activity's scores sent to its learning platform again.

use anyhow::Result;
use labyard_client::wire::ResendRequest;
use labyard_client::{Error, Refusal};

use crate::cluster::Cluster;
use crate::options::{Options, object_name};
use crate::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// The class
    #[arg(value_parser = object_name)]
    name: String,
    /// The members, as the roster has them
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    users: Vec<String>,
    /// Everybody who has a score
    #[arg(long)]
    all: bool,
}

pub async fn run(Args { name, users, all }: Args, options: &Options) -> Result<()> {
    let cluster = Cluster::connect(options).await?;
    let explain = |error| match error {
        Error::Refused(Refusal::NoSuchClass(_)) => super::report::no_such_class(&cluster, &name),
        other => cluster.explain_session(other),
    };
    let resent = cluster.sessions().resend(&name, &ResendRequest { users, all }).await.map_err(explain)?;
    match options.output {
        Some(format) => format.print(&resent),
        None if resent.users.is_empty() => {
            output::print("There is no score to send: that takes a pass or an override.")
        }
        None => output::print(format!(
            "Sending {} again. Follow it with `labyard class status {name}{}`.",
            text::count(resent.users.len(), "score"),
            cluster.scope
        )),
    }
}
