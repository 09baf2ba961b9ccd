//! File operations that stay correct when a command is interrupted or runs twice at once.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::progress;

/// Replaces a file in one step, making its folder if need be. Only the owner can read it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let attempt = || {
        let mut file = tempfile::NamedTempFile::new_in(make_parent(path)?)?;
        file.write_all(contents.as_ref())?;
        file.persist(path)?;
        io::Result::Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Waits for an exclusive lock, which lasts until the file is dropped or the process ends.
pub async fn lock(path: &Path) -> Result<File> {
    make_parent(path).with_context(|| format!("cannot make the folder of {}", path.display()))?;
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
        if !std::mem::replace(&mut told, true) {
            progress::note(&format!("Waiting for another labyard command, which holds {}", path.display()));
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

/// Removes a folder if it exists, read-only subfolders included.
pub fn remove_dir(path: &Path) -> Result<()> {
    fn unlock(path: &Path) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                unlock(&entry.path())?;
            }
        }
        Ok(())
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(path).and_then(|()| fs::remove_dir_all(path))
        }
        outcome => outcome,
    }
    .with_context(|| format!("cannot remove {}", path.display()))
}

/// The last lines of a log, or nothing if it cannot be read.
pub fn tail(path: &Path, lines: usize) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(16 * 1024)))?;
        file.read_to_end(&mut bytes)
    });
    labyard_protocol::last_lines(&String::from_utf8_lossy(&bytes), lines)
}

/// Text that changes when a file is replaced.
pub(crate) fn stamp(path: &Path) -> String {
    let metadata = path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    format!("{} {metadata:?}", path.display())
}

pub(crate) fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(parent)?;
    Ok(parent)
}
