//! Notices that a folder has changed. It polls, which also works on the shared folders of a VM or a container.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Far above what a lab can hold. Links can make any number of entries.
const MAX_ENTRIES: usize = 20_000;

/// Each file's path, inode, size and time of change.
type Stamps = Vec<(PathBuf, u64, u64, i64, i64)>;

pub struct Watcher {
    root: PathBuf,
    reported: Stamps,
    latest: Stamps,
}

impl Watcher {
    pub fn new(root: &Path) -> Self {
        let stamps = stamps(root);
        Self { root: root.to_owned(), reported: stamps.clone(), latest: stamps }
    }

    /// True once for each change, at the first call that finds it finished. An editor saves in several steps.
    pub fn has_changed(&mut self) -> bool {
        let before = std::mem::replace(&mut self.latest, stamps(&self.root));
        let has_changed = before == self.latest && before != self.reported;
        if has_changed {
            self.reported = before;
        }
        has_changed
    }
}

/// What cannot be read is left for the lab's own reader to report.
fn stamps(root: &Path) -> Stamps {
    let (mut stamps, mut pending, mut count) = (Vec::new(), VecDeque::from([root.to_owned()]), 0);
    while let Some(folder) = pending.pop_front() {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES - count) {
            count += 1;
            let path = entry.path();
            let is_ignored = entry.file_name().as_encoded_bytes().starts_with(b".")
                && !folder.starts_with(root.join("assets"));
            match path.metadata() {
                _ if is_ignored => {}
                Ok(file) if file.is_dir() => pending.push_back(path),
                Ok(file) => stamps.push((path, file.ino(), file.len(), file.ctime(), file.ctime_nsec())),
                Err(_) => {}
            }
        }
    }
    stamps.sort();
    stamps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_reported_once_and_an_editors_swap_file_never() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("assets")).unwrap();
        let mut watcher = Watcher::new(folder.path());
        for (file, expected) in [("a.md", true), (".a.md.swp", false), ("assets/.env", true)] {
            std::fs::write(folder.path().join(file), "text").unwrap();
            assert_eq!([(); 3].map(|()| watcher.has_changed()), [false, expected, false], "{file}");
        }
    }
}
