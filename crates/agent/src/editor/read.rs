//! Looking at files and folders, in bounded time and memory whatever they are.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use labyard_protocol::editor::{ENTRIES, Entry, FILE_BYTES, Kind, PathState, TEXT_BYTES};
use labyard_protocol::limits::REPLY_BYTES;
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use sha2::{Digest, Sha256};

use super::refusal::Refusal;

/// What the entries of all folders may take of one reply.
const LISTING_BYTES: usize = REPLY_BYTES / 2;

pub struct Opened {
    /// All of the file if it has a version.
    pub start: Vec<u8>,
    pub version: Option<String>,
    pub rest: File,
}

pub fn open(path: &Path) -> Result<Opened, Refusal> {
    let mut rest = open_regular(path, OpenOptions::new().read(true))?;
    if rest.metadata()?.len() > FILE_BYTES {
        return Err(Refusal::too_large());
    }
    // The size that a file in /proc or /sys gives is not that of its content.
    let mut start = Vec::new();
    rest.by_ref().take(TEXT_BYTES + 1).read_to_end(&mut start)?;
    let version = (start.len() as u64 <= TEXT_BYTES).then(|| version(Sha256::new_with_prefix(&start)));
    Ok(Opened { start, version, rest })
}

/// Opening a pipe can block and opening a device can act, so it looks first. It looks again in case of a swap.
pub fn open_regular(path: &Path, options: &mut OpenOptions) -> Result<File, Refusal> {
    if !fs::metadata(path)?.is_file() {
        return Err(Refusal::not_a_file());
    }
    let file = options.custom_flags(O_NONBLOCK | O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(Refusal::not_a_file()) }
}

pub fn version(content: Sha256) -> String {
    hex::encode(&content.finalize()[..16])
}

pub fn inspect(paths: &[PathBuf]) -> Vec<PathState> {
    let mut room = LISTING_BYTES;
    paths.iter().map(|path| state(path, &mut room).unwrap_or_default()).collect()
}

fn state(path: &Path, room: &mut usize) -> Result<PathState, Refusal> {
    let found = fs::metadata(path);
    let mut state = PathState { kind: kind(&found), ..PathState::default() };
    match found {
        Ok(found) if found.is_file() && found.len() <= TEXT_BYTES => state.version = open(path)?.version,
        Ok(found) if found.is_dir() => (state.entries, state.truncated) = list(path, room)?,
        _ => {}
    }
    Ok(state)
}

/// Also gives whether there are more.
fn list(folder: &Path, room: &mut usize) -> io::Result<(Vec<Entry>, bool)> {
    let mut entries = Vec::new();
    for found in fs::read_dir(folder)? {
        let found = found?;
        let entry = match found.file_name().into_string() {
            Ok(name) => Entry { name, kind: kind(&fs::metadata(found.path())) },
            Err(name) => Entry { name: name.to_string_lossy().into(), kind: Kind::BadName },
        };
        let bytes = serde_json::to_vec(&entry)?.len() + 1;
        if entries.len() == ENTRIES || bytes > *room {
            return Ok((entries, true));
        }
        *room -= bytes;
        entries.push(entry);
    }
    Ok((entries, false))
}

fn kind(found: &io::Result<Metadata>) -> Kind {
    match found {
        Ok(found) if found.is_file() => Kind::File,
        Ok(found) if found.is_dir() => Kind::Folder,
        Ok(_) => Kind::Special,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Kind::Missing,
        Err(_) => Kind::Unreadable,
    }
}
