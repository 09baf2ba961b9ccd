//! The releases whose checksums are built in.

use include_dir::{Dir, File};

use crate::tools::FOLDERS;
use crate::{Architecture, Checksums, Error};

pub const OPEN_TOFU: &str = "OpenTofu";

/// Each line of each tool's file `pins`: what is pinned, its version, and its checksums for amd64 and arm64.
fn pins() -> impl Iterator<Item = [&'static str; 4]> {
    let files = FOLDERS.dirs().flat_map(Dir::files).filter(|file| file.path().ends_with("pins"));
    let lines = files.filter_map(File::contents_utf8).flat_map(str::lines);
    lines.filter_map(|line| line.split(' ').collect::<Vec<_>>().try_into().ok())
}

/// The checksums to hold a release to: those given, and the pinned ones for any other architecture.
pub fn checksums(what: &str, version: &str, given: &Checksums) -> Result<Checksums, Error> {
    let mut checksums = Checksums::new();
    if let Some([.., amd64, arm64]) = pins().find(|pin| pin[..2] == [what, version]) {
        checksums.extend([(Architecture::Amd64, amd64.into()), (Architecture::Arm64, arm64.into())]);
    }
    checksums.extend(given.clone());
    if checksums.is_empty() {
        let pinned = match pins().find(|[pinned, ..]| *pinned == what) {
            Some([_, version, ..]) => format!("version {version}"),
            None => "a provider that has one".into(),
        };
        return Err(Error::Unpinned { what: what.into(), version: version.into(), pinned });
    }
    Ok(checksums)
}
