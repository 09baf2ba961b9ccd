//! `labyard backup` and `labyard restore`.
//!
//! [`collect`] reads a namespace, [`objects`] says what of each object is kept, and [`file`] is the format.
//! [`plan`] decides what a restore writes, and [`apply`] writes it.

mod apply;
mod collect;
mod file;
mod key;
mod lti;
mod objects;
mod plan;
mod report;
mod wait;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use labyard_api::Duration;

use self::file::{Backup, Draft, Header};
use crate::cluster::Cluster;
use crate::{output, text};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The file to write, which may replace an earlier backup; - for stdout
    file: PathBuf,
    /// Include the key, without which links do not work in a new cluster. Whoever has it can open any session
    #[arg(long)]
    with_key: bool,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The backup; - for stdin
    file: PathBuf,
    /// Replace the cluster's key with the backup's. Links that the cluster's key signed stop working, in every namespace
    #[arg(long)]
    with_key: bool,
    /// How long to wait while the operator makes no progress
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Duration,
}

pub async fn backup(cluster: &Cluster, args: BackupArgs) -> Result<()> {
    let mut draft = Draft::new(&Header::new(&cluster.namespace, Timestamp::now()))?;
    if args.with_key {
        draft.add(&key::read(cluster).await?)?;
    }
    let collected = collect::namespace(cluster, &mut draft, args.with_key).await?;
    draft.save(&args.file).with_context(|| format!("cannot write {}", args.file.display()))?;

    output::note(format!("Backed up namespace {}: {}.", cluster.namespace, collected.counts));
    output::note("The backup holds no disks, so none of the learners' files.");
    output::note(match args.with_key {
        true => "It holds the key, which opens any session. Guard it like a cluster credential.",
        false => "It does not hold the key, which links need in a new cluster. For that, pass --with-key.",
    });
    collected.left_out.iter().for_each(output::warn);
    match collected.left_out.len() {
        0 => Ok(()),
        count => bail!("the backup was written, but lacks {}", text::count(count, "object")),
    }
}

pub async fn restore(cluster: &Cluster, args: RestoreArgs) -> Result<()> {
    let mut backup = Backup::open(&args.file)
        .with_context(|| format!("nothing was restored from {}", args.file.display()))?;
    let origin = backup.header.namespace.clone();
    let is_moving = origin != cluster.namespace;
    // The context's namespace is too easily the wrong one, and a restore starts machines.
    if is_moving && !cluster.scope.ends_with(&format!(" -n {}", cluster.namespace)) {
        bail!(
            "the backup is of namespace {origin}, and the context's is {0}\nPass -n {origin}, or -n {0} to restore it there.",
            cluster.namespace
        );
    }
    let key = backup.objects()?.next().transpose()?;
    apply::check_installation(cluster).await?;
    match (&key, args.with_key) {
        (Some(key), true) => {
            key::restore(cluster, key).await?;
            lti::restore_keys(cluster, &mut backup).await?;
        }
        (None, true) => bail!("the backup holds no key, so nothing was restored; leave out --with-key"),
        (_, false) => {}
    }

    let report = apply::all(cluster, &mut backup, args.timeout.to_std()).await.context(
        "the restore is unfinished, and any class that it made stays paused until it is run again",
    )?;
    output::print(report.table())?;
    output::note(
        "The backup holds no disks: a session that had not ended starts on a fresh machine, with its grades.",
    );
    output::note(match (is_moving, key.is_some(), args.with_key) {
        (true, ..) => "Links name their namespace, so make new ones for this one.",
        (_, _, true) => "The cluster has the backup's key. Earlier links work within seconds.",
        (_, true, false) => {
            "Earlier links work if the cluster has their key. In a new one, run this again with --with-key."
        }
        (_, false, false) => "Earlier links work if the cluster has their key, which is not in the backup.",
    });
    report.conclude()
}
