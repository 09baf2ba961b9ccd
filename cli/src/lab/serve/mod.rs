//! `labyard lab serve`: opens a lab folder in a browser, and follows each saved edit on the same machine.
//!
//! [`watch`] notices an edit, [`changes`] says what it takes to follow it, and [`follow`] does that.

mod changes;
mod follow;
mod watch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use labyard_api::{Lab, LabSpec};
use labyard_client::wire::LinkQuery;
use labyard_content::{Folder, Manifest, compile};

use self::follow::Follower;
use self::watch::Watcher;
use super::test::bench::Bench;
use crate::cluster::Cluster;
use crate::gateway::{Gateway, Subject};
use crate::interrupt::{self, on_interrupt};
use crate::options::Options;
use crate::{link, output};

#[derive(clap::Args)]
pub struct Args {
    /// A lab's folder
    dir: PathBuf,
    /// Only print the link, without starting a browser
    #[arg(long)]
    print: bool,
}

/// The folder at a moment when it compiled.
struct Version {
    manifest: Manifest,
    spec: LabSpec,
}

impl Version {
    fn load(dir: &Path) -> Result<Self> {
        let manifest = compile(&Folder::read(dir)?)?;
        manifest.warnings.iter().for_each(output::warn);
        Ok(Self { spec: manifest.document.typed::<Lab>()?.spec, manifest })
    }
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    // First, so that an edit made while the machine starts is not missed.
    let watcher = Watcher::new(&args.dir);
    let first = Version::load(&args.dir)?;
    let cluster = Cluster::connect(options).await?;
    let gateway = Gateway::connect(&cluster, options).await?;
    let bench = Bench::new(&cluster, &first.manifest, None)?;
    let session = bench.session_name();

    let serve = async {
        bench.set_up().await?;
        let link = gateway.link(Subject::Session(&session), &LinkQuery::default()).await?;
        link::offer(&link, args.print, options)?;
        output::note(format!(
            "Following {} in session {session}. Ctrl-C removes the session and its Lab.",
            args.dir.display()
        ));
        Follower::new(&cluster, &gateway, &bench, first).run(&args.dir, watcher).await
    };
    let served = on_interrupt()?.run_until_cancelled(serve).await;
    let taken_down = bench.take_down(false).await.with_context(|| {
        format!("cannot clean up; run `kubectl delete labsession {session}{}` later", cluster.scope)
    });
    match served {
        Some(Err(error)) => {
            taken_down.unwrap_or_else(|also| output::warn(format!("{also:#}")));
            Err(error)
        }
        _ => taken_down.map(|()| interrupt::EXIT_CODE.into()),
    }
}
