//! Reads the text files that users write, and points at the faults in them.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use labyard_api::Blob;

/// Far above what fits in a Lab. It only keeps a stray disk image from being read into memory.
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_RENDERED_BYTES: u64 = 64 << 20;

/// A line of a file, shown as compilers show it so that editors can jump there.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
}

impl Place {
    pub fn new(file: impl Into<PathBuf>, line: usize) -> Self {
        Self { file: file.into(), line }
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { place: self, message: message.into() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Fault {
    pub place: Place,
    pub message: String,
}

/// Fails with all the faults at once, if there are any.
pub fn refuse(mut faults: Vec<Fault>) -> Result<()> {
    faults.sort();
    match faults.as_slice() {
        [] => Ok(()),
        [only] => bail!("{only}"),
        all => {
            let lines: Vec<_> = all.iter().map(Fault::to_string).collect();
            bail!("{} problems\n{}", all.len(), lines.join("\n"))
        }
    }
}

/// What a directory holds, in order, without hidden files.
pub fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in directory.read_dir().with_context(|| format!("cannot read {}", directory.display()))? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

pub fn read_text(path: &Path) -> Result<String> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    read_text_from(file, path)
}

pub fn read_text_from(source: impl Read, path: &Path) -> Result<String> {
    read_within(source, path, |_| MAX_FILE_BYTES)
}

/// Like [`read_text_from`], with room for the ConfigMaps that `labyard render` prints with a Lab.
pub fn read_resources(source: impl Read, path: &Path) -> Result<String> {
    let has_parts = |start: &[u8]| String::from_utf8_lossy(start).contains(Blob::LABEL);
    read_within(source, path, |start| if has_parts(start) { MAX_RENDERED_BYTES } else { MAX_FILE_BYTES })
}

/// `limit` is asked only about a file that is over the usual one, and is given its start.
fn read_within(mut source: impl Read, path: &Path, limit: impl Fn(&[u8]) -> u64) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut bytes = Vec::new();
    (&mut source).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = limit(&bytes);
        source.take(limit - MAX_FILE_BYTES).read_to_end(&mut bytes).with_context(unreadable)?;
        if bytes.len() as u64 > limit {
            bail!("{}:1: the file is over the limit of {} MiB", path.display(), limit >> 20);
        }
    }
    Ok(decode(&bytes, path)?)
}

/// Gives the same text whatever byte order mark and line endings it was saved with.
pub fn decode(bytes: &[u8], path: &Path) -> Result<String, Fault> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text),
        Some(offset) => {
            let line = text[..offset].matches('\n').count() + 1;
            Err(Place::new(path, line).fault("this is not UTF-8 text; save the file as UTF-8"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_and_line_endings_make_no_difference() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["é\nb\n".as_bytes(), "\u{feff}é\r\nb\r\n".as_bytes(), "é\rb\r".as_bytes(), &utf16] {
            assert_eq!(decode(saved, Path::new("f")).unwrap(), "é\nb\n");
        }
    }

    #[test]
    fn only_a_file_with_a_labs_config_maps_may_be_over_the_usual_limit() {
        let read = |start: &'static str| {
            read_resources(start.as_bytes().chain(std::io::repeat(b'A')), Path::new("f"))
                .unwrap_err()
                .to_string()
        };
        assert_eq!(read("kind: Lab"), "f:1: the file is over the limit of 8 MiB");
        assert_eq!(read(Blob::LABEL), "f:1: the file is over the limit of 64 MiB");
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let fault = decode(b"one\r\ncaf\xe9\r\n", Path::new("task.md")).unwrap_err();
        assert_eq!(fault.to_string(), "task.md:2: this is not UTF-8 text; save the file as UTF-8");
    }
}
