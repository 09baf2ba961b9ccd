//! Writes out an archive's entries, within limits that the `tar` crate does not set.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::limits::ARCHIVE_BYTES;

/// One entry's name, link and extended attributes, which `tar` reads into memory.
const HEADER_BYTES: u64 = 1 << 20;
/// Directories are kept in memory until the end. This is room for about 100,000.
const DIRECTORY_HEADER_BYTES: u64 = 64 << 20;
/// Merging takes a stack frame for each level.
const DEPTH: usize = 256;

fn over_the_limit(limit: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the archive is over the limit of {limit}"))
}

/// Fails once it has been read for `left` bytes.
struct Metered<'a, R> {
    reader: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or_else(|| over_the_limit(format!("{} MiB in a header", HEADER_BYTES >> 20)))?);
        Ok(count)
    }
}

pub fn extract(reader: impl Read, into: &Path) -> io::Result<()> {
    let left = Cell::new(HEADER_BYTES);
    let mut archive = tar::Archive::new(Metered { reader, left: &left });
    let (mut directories, mut directory_bytes, mut file_bytes) = (Vec::new(), 0, 0_u64);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let header_bytes = HEADER_BYTES - left.replace(u64::MAX);
        // A sparse file can be far larger than the archive that holds it.
        file_bytes = file_bytes.saturating_add(entry.size());
        if file_bytes > ARCHIVE_BYTES {
            return Err(over_the_limit(format!("{} MiB of files", ARCHIVE_BYTES >> 20)));
        }
        if entry.path()?.components().count() > DEPTH {
            return Err(over_the_limit(format!("{DEPTH} levels of directories")));
        }
        let is_directory = entry.header().entry_type().is_dir();
        if !is_directory {
            entry.unpack_in(into)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        if is_directory {
            directory_bytes += header_bytes;
            if directory_bytes > DIRECTORY_HEADER_BYTES {
                return Err(over_the_limit(format!(
                    "{} MiB of directories' headers",
                    DIRECTORY_HEADER_BYTES >> 20
                )));
            }
            directories.push(entry);
        }
        left.set(HEADER_BYTES);
    }
    // Last and from the inside out, because a directory's permissions may forbid writing in it.
    directories.sort_by(|one, other| other.path_bytes().cmp(&one.path_bytes()));
    directories.iter_mut().try_for_each(|directory| directory.unpack_in(into).map(drop))
}

#[cfg(test)]
mod tests {
    use tar::{EntryType, Header};

    use super::*;

    fn header(kind: EntryType) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o755);
        header
    }

    fn refusal(mut header: Header, path: &str, count: usize) -> String {
        let mut builder = tar::Builder::new(Vec::new());
        builder.append_data(&mut header, path, io::empty()).unwrap();
        let into = tempfile::tempdir().unwrap();
        let error = extract(&*builder.get_ref().repeat(count), into.path()).unwrap_err();
        assert_eq!(into.path().read_dir().unwrap().count(), 0);
        error.to_string()
    }

    #[test]
    fn long_and_deep_names_are_refused_with_the_limit() {
        let file = || header(EntryType::Regular);
        assert!(refusal(file(), &"a".repeat(1 << 20), 1).ends_with("1 MiB in a header"));
        assert!(refusal(file(), &("a/".repeat(256) + "a"), 1).ends_with("256 levels of directories"));
        let directories = refusal(header(EntryType::Directory), &"a".repeat(1 << 19), 128);
        assert!(directories.ends_with("64 MiB of directories' headers"), "{directories}");
    }

    #[test]
    fn a_sparse_file_counts_with_its_holes() {
        let mut sparse = header(EntryType::GNUSparse);
        let gnu = sparse.as_gnu_mut().unwrap();
        gnu.set_real_size(1 << 32);
        gnu.sparse[0].set_offset(1 << 32);
        gnu.sparse[0].set_length(0);
        assert!(refusal(sparse, "a", 1).ends_with("1024 MiB of files"));
    }
}
