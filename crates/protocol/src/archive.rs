//! The body of a file copy: a tar archive with one file or directory at its top.
//!
//! Both ends pack and unpack with these blocking functions. Permission bits, modification times of
//! files and symbolic links are kept; owners and set-user-ID bits are not.

mod extract;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use bytes::Bytes;

/// Fails as [`pack`] would before its first byte.
pub fn check_source(source: &Path) -> io::Result<()> {
    let metadata = source.metadata()?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "only files and directories can be copied"));
    }
    Ok(())
}

/// Writes `source` as an archive. If `source` is itself a link it is followed; links below it are not.
/// Sockets, pipes and devices below it are left out.
pub fn pack(source: &Path, writer: impl Write) -> io::Result<()> {
    check_source(source)?;
    let real = source.canonicalize()?;
    let name = source.file_name().or(real.file_name()).unwrap_or(OsStr::new("root")).to_owned();
    let mut builder = tar::Builder::new(writer);
    builder.follow_symlinks(false);
    let mut pending = vec![(real, Path::new(&name).to_owned())];
    while let Some((path, name)) = pending.pop() {
        let metadata = path.symlink_metadata()?;
        if metadata.is_file() {
            let mut header = tar::Header::new_gnu();
            header.set_metadata(&metadata);
            // The header has promised a length, which a file that is being written would break.
            let content = fs::File::open(&path)?.chain(io::repeat(0)).take(metadata.len());
            builder.append_data(&mut header, &name, content)?;
        } else if metadata.is_symlink() {
            builder.append_path_with_name(&path, &name)?;
        } else if metadata.is_dir() {
            builder.append_dir(&name, &path)?;
            for child in fs::read_dir(&path)? {
                let child = child?;
                pending.push((child.path(), name.join(child.file_name())));
            }
        }
    }
    builder.into_inner()?.flush()
}

/// The pieces of an archive of one file. `content` is one of them, so it is not copied.
pub fn of_one_file(content: Bytes) -> [Bytes; 3] {
    const BLOCK: usize = 512;
    static ZEROS: [u8; 3 * BLOCK] = [0; 3 * BLOCK];
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..4].copy_from_slice(b"file");
    header.set_size(content.len() as u64);
    header.set_mode(0o600);
    header.set_cksum();
    let end = content.len().next_multiple_of(BLOCK) - content.len() + 2 * BLOCK;
    [Bytes::copy_from_slice(header.as_bytes()), content, Bytes::from_static(&ZEROS[..end])]
}

/// Unpacks as `cp -r` would: into `destination` if that is a directory, else under that very name.
///
/// Nothing is touched until the whole archive has arrived, and nothing outside the target ever is.
/// Whoever unpacks a guest's archive passes the `name` that they asked for, so that the guest cannot
/// choose which file of the directory to replace.
pub fn unpack(mut reader: impl Read, destination: &Path, name: Option<&OsStr>) -> io::Result<()> {
    let into = destination.is_dir();
    let parent = destination.parent().filter(|parent| !parent.as_os_str().is_empty());
    let directory = if into || destination.as_os_str().as_encoded_bytes().ends_with(b"/") {
        destination
    } else {
        parent.unwrap_or(Path::new("."))
    };
    if !directory.is_dir() {
        let message = format!("the directory {} does not exist", directory.display());
        return Err(io::Error::new(ErrorKind::NotFound, message));
    }

    let staging = staging_in(directory)?;
    extract::extract(&mut reader, staging.path())?;
    // A sender that failed may still have ended its archive properly; the transport knows.
    io::copy(&mut reader, &mut io::sink())?;
    let top = fs::read_dir(staging.path())?.take(2).collect::<io::Result<Vec<_>>>()?;
    let top = match top.as_slice() {
        [top] if !top.file_type()?.is_symlink() => top,
        _ => {
            let message = "the archive must have exactly one file or directory at its top";
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
    };
    let target = if into { destination.join(name.unwrap_or(&top.file_name())) } else { destination.into() };
    merge(&top.path(), &target)
}

/// Moves `from` over `to`, never through a link.
fn merge(from: &Path, to: &Path) -> io::Result<()> {
    let new = from.symlink_metadata()?;
    let old = to.symlink_metadata().ok();
    let fits =
        |old: &fs::Metadata| if new.is_dir() { old.is_dir() } else { old.is_file() || old.is_symlink() };
    if !old.as_ref().is_none_or(fits) {
        let message = format!("{} exists and is another kind of file", to.display());
        return Err(io::Error::new(ErrorKind::AlreadyExists, message));
    }
    if !new.is_dir() {
        return match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => copy_over(from, &new, to),
            moved => moved,
        };
    }
    if old.is_none() {
        fs::create_dir(to)?;
    }
    fs::set_permissions(from, Permissions::from_mode(0o700))?;
    for child in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        merge(&child.path(), &to.join(child.file_name()))?;
    }
    if old.is_none() { fs::set_permissions(to, new.permissions()) } else { Ok(()) }
}

/// Replaces `to` in one step, as a rename would, from another mount.
fn copy_over(from: &Path, metadata: &fs::Metadata, to: &Path) -> io::Result<()> {
    let staging = staging_in(to.parent().unwrap_or(to))?;
    let copy = staging.path().join("copy");
    if metadata.is_symlink() {
        symlink(fs::read_link(from)?, &copy)?;
    } else {
        fs::set_permissions(from, Permissions::from_mode(0o600))?;
        let mut file = fs::File::create_new(&copy)?;
        io::copy(&mut fs::File::open(from)?, &mut file)?;
        file.set_modified(metadata.modified()?)?;
        file.set_permissions(metadata.permissions())?;
    }
    fs::rename(copy, to)
}

fn staging_in(directory: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(".labyard-copy").tempdir_in(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(source: &Path) -> Vec<u8> {
        let mut archive = Vec::new();
        pack(source, &mut archive).unwrap();
        archive
    }

    #[test]
    fn the_receiver_names_what_lands_in_a_directory() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(from.path().join(".profile"), "x").unwrap();
        unpack(&*packed(&from.path().join(".profile")), to.path(), Some("notes".as_ref())).unwrap();
        let names: Vec<_> = fs::read_dir(&to).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(names, ["notes"]);
    }

    #[test]
    fn a_cut_archive_leaves_the_old_file() {
        let dir = tempfile::tempdir().unwrap();
        let (new, old) = (dir.path().join("new"), dir.path().join("old"));
        fs::write(&new, [1; 5000]).unwrap();
        fs::write(&old, "old").unwrap();
        unpack(&packed(&new)[..2000], &old, None).unwrap_err();
        assert_eq!(fs::read_to_string(&old).unwrap(), "old");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    }

    #[test]
    fn a_merge_crosses_a_mount_with_modes_times_and_links() {
        use std::os::unix::fs::MetadataExt;

        let (from, to) = (tempfile::tempdir_in("/dev/shm").unwrap(), tempfile::tempdir().unwrap());
        let (from, to) = (from.path(), to.path());
        assert_ne!(from.metadata().unwrap().dev(), to.metadata().unwrap().dev());
        fs::write(from.join("run"), "new").unwrap();
        let file = fs::File::open(from.join("run")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        file.set_permissions(Permissions::from_mode(0o751)).unwrap();
        symlink("run", from.join("link")).unwrap();
        fs::write(to.join("other"), "old").unwrap();
        symlink("other", to.join("run")).unwrap();

        merge(from, to).unwrap();
        let read = |name| fs::read_to_string(to.join(name)).unwrap();
        assert_eq!([read("run"), read("other")], ["new", "old"]);
        let copied = to.join("run").symlink_metadata().unwrap();
        assert_eq!((copied.mode() & 0o777, copied.mtime()), (0o751, 0));
        assert_eq!(fs::read_link(to.join("link")).unwrap(), Path::new("run"));
        assert_eq!(fs::read_dir(to).unwrap().count(), 3);
    }

    #[test]
    fn nothing_is_written_through_a_link() {
        let (outside, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut builder = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_entry_type(tar::EntryType::Symlink);
        builder.append_link(&mut header.clone(), "top/link", outside.path()).unwrap();
        header.set_entry_type(tar::EntryType::Regular);
        builder.append_data(&mut header, "top/link/file", io::empty()).unwrap();
        unpack(&*builder.into_inner().unwrap(), to.path(), None).unwrap_err();
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    }
}
