//! Writing a file so that only its content changes, and so that a failure leaves the old one whole.
//!
//! All of the content first goes to a new file beside it, and is then copied over the old. Renaming it into place
//! would leave hard links, open descriptors and a container's bind mount with the old content.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use labyard_protocol::editor::{ANY_VERSION, FILE_BYTES, Fault};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::CHUNK_BYTES;
use super::read::{self, open_regular};
use super::refusal::Refusal;

/// As many as Linux follows.
const LINKS: usize = 40;

/// Held from comparing versions until the file is in place, so that of two saves from one version only one succeeds.
static COMMIT: Mutex<()> = Mutex::new(());

/// Gives the new version. The file must be at `expected`, or without one must not exist.
pub fn save(path: &Path, expected: Option<&str>, content: &mut impl Read) -> Result<String, Refusal> {
    let path = follow_links(path);
    let folder = path.parent().ok_or_else(Refusal::not_a_file)?;
    let may_create = expected.is_none_or(|version| version == ANY_VERSION);
    let mode = match is_there(&path)? {
        // The old file may be a secret.
        true => 0o600,
        false if may_create => fs::create_dir_all(folder).map(|()| 0o666).map_err(Refusal::to_create)?,
        false => return Err(changed()),
    };
    let mut new = tempfile::Builder::new()
        .prefix(".labyard-save-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
        .map_err(Refusal::to_create)?;
    let version = receive(content, new.as_file_mut())?;

    let commit = COMMIT.lock();
    if is_there(&path)? {
        let found = read::open(&path).ok().and_then(|old| old.version);
        match expected {
            // The reply to an earlier try was lost, or there is nothing to change.
            _ if found.as_ref() == Some(&version) => return Ok(version),
            None => return Err(Refusal::exists()),
            Some(expected) if expected != ANY_VERSION && Some(expected) != found.as_deref() => {
                return Err(changed());
            }
            Some(_) => overwrite(&path, new.as_file_mut(), &mut tempfile::tempfile_in(folder)?)?,
        }
    } else if may_create {
        new.persist_noclobber(&path).map_err(io::Error::from)?;
    } else {
        return Err(changed());
    }
    drop(commit);
    // The file is saved whether or not its file system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(version)
}

fn changed() -> Refusal {
    Refusal::new(Fault::Changed, "the file has changed or gone since that version; read it again")
}

/// Unlike `canonicalize`, it also follows a link whose target is yet to be made.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

fn is_there(path: &Path) -> Result<bool, Refusal> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(true),
        Ok(_) => Err(Refusal::not_a_file()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn receive(content: &mut impl Read, file: &mut File) -> Result<String, Refusal> {
    let (mut hash, mut buffer, mut received) = (Sha256::new(), vec![0; CHUNK_BYTES], 0);
    loop {
        let length = content.read(&mut buffer)?;
        if length == 0 {
            file.sync_all()?;
            return Ok(read::version(hash));
        }
        received += length as u64;
        if received > FILE_BYTES {
            return Err(Refusal::too_large());
        }
        hash.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
    }
}

/// The old file is cut only at the end, so that putting its content back needs no more room on the disk.
fn overwrite(path: &Path, new: &mut File, backup: &mut File) -> Result<(), Refusal> {
    let mut old = open_regular(path, OpenOptions::new().read(true).write(true))?;
    let (before, new_length) = (old.metadata()?, new.metadata()?.len());
    io::copy(&mut Read::by_ref(&mut old).take(new_length), backup)?;
    let mut fill = |from: &mut File, length| {
        from.rewind()?;
        old.rewind()?;
        io::copy(from, &mut old)?;
        old.sync_data()?;
        old.set_len(length)
    };
    let written = fill(new, new_length).inspect_err(|_| drop(fill(backup, before.len())));
    // In a user namespace, a write clears the set-user-ID bit.
    if old.metadata()?.permissions() != before.permissions() {
        old.set_permissions(before.permissions())?;
    }
    Ok(written.and_then(|()| old.sync_all())?)
}
