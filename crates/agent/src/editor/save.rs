//! Writing a file so that only its content changes, and so that a failure leaves the old one whole.
//!
//! All of the content first goes to a new file beside it. That takes the old one's place if it can be made its equal.
//! If not, as where there are hard links, the old file is overwritten.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use labyard_protocol::editor::{ANY_VERSION, FILE_BYTES, Fault};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use xattr::FileExt;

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
        // Nobody may read the new content before it has the old file's mode.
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
            Some(_) => replace(&path, folder, new)?,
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

fn replace(path: &Path, folder: &Path, mut new: NamedTempFile) -> Result<(), Refusal> {
    let old = open_regular(path, OpenOptions::new().read(true))?;
    if old.metadata()?.nlink() == 1 && copy_attributes(&old, new.as_file()).is_ok() {
        new = match new.persist(path) {
            Ok(_) => return Ok(()),
            // The file is a mount point, as /etc/hosts often is.
            Err(refused) if refused.error.kind() == ErrorKind::ResourceBusy => refused.file,
            Err(refused) => return Err(refused.error.into()),
        };
    }
    let mut old = open_regular(path, OpenOptions::new().read(true).write(true))?;
    Ok(overwrite(&mut old, new.as_file_mut(), &mut tempfile::tempfile_in(folder)?)?)
}

fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let found = old.metadata()?;
    // A change of owner clears the set-user-ID bit and capabilities, so it comes first.
    fchown(new, Some(found.uid()), Some(found.gid()))?;
    let names = match old.list_xattr() {
        Err(error) if error.kind() == ErrorKind::Unsupported => Vec::new(),
        names => names?.collect(),
    };
    // The folder's default ACL may have given the new file one that the old file lacks.
    for inherited in new.list_xattr().into_iter().flatten().filter(|name| !names.contains(name)) {
        new.remove_xattr(inherited)?;
    }
    for name in names {
        new.set_xattr(&name, &old.get_xattr(&name)?.unwrap_or_default())?;
    }
    new.set_permissions(found.permissions())
}

/// The old file is cut only at the end, so that putting its content back needs no more room on the disk.
fn overwrite(old: &mut File, new: &mut File, backup: &mut File) -> io::Result<()> {
    let (old_length, new_length) = (old.metadata()?.len(), new.metadata()?.len());
    io::copy(&mut Read::by_ref(old).take(new_length), backup)?;
    let mut fill = |from: &mut File, length| {
        from.rewind()?;
        old.rewind()?;
        io::copy(from, old)?;
        old.sync_data()?;
        old.set_len(length)
    };
    fill(new, new_length).inspect_err(|_| drop(fill(backup, old_length)))?;
    old.sync_all()
}
