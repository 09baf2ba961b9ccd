//! The latest join, in files that only root can read, since it holds the other machines' tokens.

use std::io::{self, ErrorKind};
use std::time::SystemTime;

use labyard_protocol::{JOIN, Join};
use serde::{Deserialize, Serialize};

use crate::root::{self, Root};

#[derive(Serialize, Deserialize)]
struct Kept {
    /// A Persistent disk's system outlives its instance, but each instance is sealed anew.
    sealed_at: Option<SystemTime>,
    join: Join,
}

fn sealed_at(root: &Root) -> Option<SystemTime> {
    root.sealed().metadata().and_then(|file| file.modified()).ok()
}

/// Keeps a join that has yet to be carried out.
pub async fn keep(root: &Root, join: &Join) -> io::Result<()> {
    match std::fs::remove_file(root.stage(JOIN, "state")) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    root::replace(root.join_of_boot(), serde_json::to_string(join)?).await?;
    let kept = serde_json::to_string(&Kept { sealed_at: sealed_at(root), join: join.clone() })?;
    // A full disk must not stop the join. After a reboot the guest then waits to be sent one.
    if let Err(error) = root::replace(root.join_of_instance(), kept).await {
        eprintln!("cannot keep the join for the next boot: {error}");
        let _ = std::fs::remove_file(root.join_of_instance());
    }
    Ok(())
}

pub fn of_this_boot(root: &Root) -> io::Result<Join> {
    // The parser's own message could quote a token.
    serde_json::from_str(&root::read_text(&root.join_of_boot())?).map_err(|_| ErrorKind::InvalidData.into())
}

pub fn of_this_instance(root: &Root) -> Option<Join> {
    let kept: Kept = serde_json::from_str(&root::read_text(&root.join_of_instance()).ok()?).ok()?;
    (kept.sealed_at == sealed_at(root)).then_some(kept.join)
}
