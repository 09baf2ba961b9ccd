//! `labyard lti`: the learning platforms that may launch this namespace's labs.

mod enrol;

use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use labyard_api::LtiRegistration;
use serde_json::json;

use crate::cluster::Cluster;
use crate::options::{Options, object_name};
use crate::{output, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a one-use address with which a platform registers itself, by Dynamic Registration
    Invite(enrol::InviteArgs),
    /// Register a platform by hand, or change its values, and print the addresses to enter there
    Register(Box<enrol::RegisterArgs>),
    /// List the registrations
    List,
    /// Give a registration a new signing key, which takes over after an hour
    Rotate {
        /// The registration
        #[arg(value_parser = object_name)]
        name: String,
        /// For a leaked key: withdraw the old ones at once. A platform that has cached them may refuse scores for a while
        #[arg(long)]
        now: bool,
    },
    /// Delete a registration and its keys. Its classes and their grades stay
    Remove {
        /// The registration
        #[arg(value_parser = object_name)]
        name: String,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<ExitCode> {
    match command {
        Command::Invite(args) => enrol::invite(args, options).await,
        Command::Register(args) => enrol::register(*args, options).await,
        Command::List => list(options).await,
        Command::Rotate { name, now } => rotate(&name, now, options).await,
        Command::Remove { name } => remove(&name, options).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn list(options: &Options) -> Result<()> {
    let cluster = Cluster::connect(options).await?;
    let all = cluster.list::<LtiRegistration>(&cluster.api(), &ListParams::default()).await?.items;
    match options.output {
        Some(format) => format.print(&output::list(&all)),
        None if all.is_empty() => {
            output::note(format!(
                "Namespace {} has no platform. Add one with `labyard lti invite NAME`.",
                cluster.namespace
            ));
            Ok(())
        }
        None => output::print(output::table(
            &["NAME", "STATE", "ISSUER", "CLIENT", "DEPLOYMENTS"],
            all.iter().map(row),
        )),
    }
}

fn row(registration: &LtiRegistration) -> Vec<String> {
    let state = match (&registration.spec.platform, &registration.spec.invitation) {
        (Some(_), _) => "registered".to_owned(),
        (None, Some(invitation)) if Timestamp::now() < invitation.expires_at.0 => {
            format!("invited until {:.0}", invitation.expires_at.0)
        }
        (None, _) => "no platform yet".to_owned(),
    };
    let platform = registration.spec.platform.clone().unwrap_or_default();
    let cells =
        [registration.name_any(), state, platform.issuer, platform.client_id, platform.deployments.join(",")];
    cells.iter().map(|cell| text::line(cell)).collect()
}

async fn require(cluster: &Cluster, name: &str) -> Result<LtiRegistration> {
    cluster.find(name).await?.with_context(|| {
        format!(
            "there is no registration {name} in the namespace {}; see `labyard lti list`",
            cluster.namespace
        )
    })
}

async fn rotate(name: &str, at_once: bool, options: &Options) -> Result<()> {
    let cluster = Cluster::connect(options).await?;
    let registration = require(&cluster, name).await?;
    if at_once {
        cluster
            .call(cluster.api::<Secret>().delete_opt(&registration.key_secret(), &DeleteParams::default()))
            .await?;
    }
    // Two who raise it at the same time both get what they wanted, so it needs no precondition.
    let patch =
        json!({"spec": {"keyRotations": registration.spec.key_rotations.unwrap_or(0).saturating_add(1)}});
    cluster
        .call(cluster.api::<LtiRegistration>().patch(name, &PatchParams::default(), &Patch::Merge(patch)))
        .await?;
    output::note(match at_once {
        true => format!("The keys of {name} are withdrawn, and the operator is making a new one."),
        false => format!("The operator is publishing a new key for {name}. It signs from an hour later."),
    });
    Ok(())
}

async fn remove(name: &str, options: &Options) -> Result<()> {
    let cluster = Cluster::connect(options).await?;
    require(&cluster, name).await?;
    options.confirm(&format!(
        "Removing {name} stops its platform's launches, and the scores that go back to it."
    ))?;
    cluster.call(cluster.api::<LtiRegistration>().delete_opt(name, &DeleteParams::background())).await?;
    output::note(format!("Removed {name}. Its classes keep their grades, and running machines go on."));
    Ok(())
}
