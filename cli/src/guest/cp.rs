//! `labyard cp`: copies a file or a directory into or out of a guest.

use std::io::Seek;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use labyard_protocol::{archive, limits};
use tokio::io::AsyncWriteExt;

use crate::gateway::{Gateway, Target};
use crate::options::{Options, object_name};
use crate::session::machines::Choice;

#[derive(clap::Args)]
pub struct Args {
    /// A local path, or SESSION:PATH. A path in a session is relative to /root
    source: String,
    /// Likewise. As with `cp -r`, the copy goes inside a directory that exists
    destination: String,
    #[command(flatten)]
    machine: Choice,
}

#[derive(Debug, PartialEq, Eq)]
enum Place<'a> {
    Local(PathBuf),
    Guest { session: &'a str, path: &'a str },
}

impl<'a> Place<'a> {
    /// As with scp, `./a:b` names a local file that has a colon in its name.
    fn parse(text: &'a str) -> Self {
        match text.split_once(':').filter(|(session, _)| object_name(session).is_ok()) {
            Some((session, "" | "~")) => Self::Guest { session, path: "/root" },
            Some((session, path)) => Self::Guest { session, path: path.strip_prefix("~/").unwrap_or(path) },
            None => Self::Local(text.into()),
        }
    }
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let copied = match (Place::parse(&args.source), Place::parse(&args.destination)) {
        (Place::Local(source), Place::Guest { session, path }) => {
            upload(options, &source, args.machine.of(session), path).await
        }
        (Place::Guest { session, path }, Place::Local(target)) => {
            download(options, args.machine.of(session), path, &target).await
        }
        _ => bail!("exactly one side must be SESSION:PATH, as in `labyard cp main.tf alice:project/`"),
    };
    copied.with_context(|| format!("cannot copy {} to {}", args.source, args.destination))?;
    Ok(ExitCode::SUCCESS)
}

// Both directions spool the archive to a file, so that a fault on either side leaves the target as it was.

async fn upload(options: &Options, source: &Path, guest: Target<'_>, path: &str) -> Result<()> {
    let mut spool = tempfile::tempfile()?;
    archive::pack(source, &mut spool)?;
    within_limit(spool.stream_position()?)?;
    spool.rewind()?;
    Gateway::from_options(options).await?.upload(guest, path, spool.into()).await
}

async fn download(options: &Options, guest: Target<'_>, path: &str, target: &Path) -> Result<()> {
    let gateway = Gateway::from_options(options).await?;
    let mut response = gateway.download(guest, path).await?;
    let mut spool = tokio::fs::File::from(tempfile::tempfile()?);
    let mut size = 0;
    while let Some(chunk) = response.chunk().await.ok().context("the connection dropped")? {
        size += chunk.len() as u64;
        within_limit(size)?;
        spool.write_all(&chunk).await?;
    }
    spool.flush().await?;
    let mut spool = spool.into_std().await;
    spool.rewind()?;
    // The guest must never choose the name, or it could replace any file in the target directory.
    let name = Path::new(path).file_name().unwrap_or("root".as_ref());
    Ok(archive::unpack(spool, target, Some(name))?)
}

fn within_limit(size: u64) -> Result<()> {
    if size > limits::ARCHIVE_BYTES {
        bail!("one copy is limited to {} MiB", limits::ARCHIVE_BYTES >> 20);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_after_a_session_name_means_the_guest() {
        assert_eq!(Place::parse("a.1:x:y"), Place::Guest { session: "a.1", path: "x:y" });
        assert_eq!(Place::parse("alice:"), Place::Guest { session: "alice", path: "/root" });
        assert_eq!(Place::parse("alice:~/x"), Place::Guest { session: "alice", path: "x" });
        assert_eq!(Place::parse("./alice:x"), Place::Local("./alice:x".into()));
    }
}
