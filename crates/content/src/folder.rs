//! The files of a lab folder as text, wherever they came from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::source::{Fault, Place, entries, read_text};

/// Far above what fits in a Lab. Links can make any number of files out of one.
const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 32 << 20;

/// A lab folder that has been read into memory.
pub struct Folder {
    pub root: PathBuf,
    /// The lab's name, unless lab.yaml gives another.
    pub name: String,
    /// By path from the root, with `/` between its parts.
    files: BTreeMap<String, String>,
}

impl Folder {
    pub fn new(root: PathBuf, name: &str, files: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { root, name: name.to_owned(), files: files.into_iter().collect() }
    }

    /// Whether `path` is meant as a lab folder. One that has lost its lab.yaml must not be passed over in silence.
    pub fn is_lab(path: &Path) -> bool {
        path.join("lab.yaml").is_file() || path.join("steps").is_dir()
    }

    pub fn read(root: &Path) -> Result<Self> {
        let real = root.canonicalize().with_context(|| format!("cannot read {}", root.display()))?;
        if !root.join("lab.yaml").is_file() {
            bail!(
                "{} is not a lab folder: it has no lab.yaml\nMake one with `labyard lab new DIR`.",
                root.display()
            );
        }
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let mut folder = Self::new(root.to_owned(), &name, []);
        for file in ["lab.yaml", "intro.md", "install.sh", "setup.sh", "lib.sh"] {
            if root.join(file).exists() {
                folder.read_file(file.to_owned(), &root.join(file))?;
            }
        }
        for path in entries(root)? {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            if language_of(&file).is_some() {
                folder.read_file(file.into_owned(), &path)?;
            }
        }
        folder.read_tree("steps", 3)?;
        folder.read_tree("tests", 1)?;
        Ok(folder)
    }

    fn read_file(&mut self, file: String, path: &Path) -> Result<()> {
        self.files.insert(file, read_text(path)?);
        if self.files.len() > MAX_FILES || self.files.values().map(String::len).sum::<usize>() > MAX_BYTES {
            bail!(
                "{} is over the limit of {MAX_FILES} scripts and texts, or {} MiB of them; move out what the lab \
                 does not use",
                self.root.display(),
                MAX_BYTES >> 20
            );
        }
        Ok(())
    }

    fn read_tree(&mut self, directory: &str, depth: usize) -> Result<()> {
        if depth == 0 || !self.root.join(directory).is_dir() {
            return Ok(());
        }
        for path in entries(&self.root.join(directory))? {
            let relative = format!("{directory}/{}", path.file_name().unwrap_or_default().to_string_lossy());
            if path.is_dir() {
                self.read_tree(&relative, depth - 1)?;
            } else if path.extension().is_some_and(|extension| extension == "sh" || extension == "md") {
                self.read_file(relative, &path)?;
            }
        }
        Ok(())
    }

    pub fn get(&self, file: &str) -> Option<&str> {
        self.files.get(file).map(String::as_str)
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    /// The names of the folders under `steps/`.
    pub fn step_folders(&self) -> BTreeSet<&str> {
        self.files().filter_map(|(path, _)| Some(path.strip_prefix("steps/")?.split_once('/')?.0)).collect()
    }

    pub(crate) fn fault(&self, file: &str, line: usize, message: impl Into<String>) -> Fault {
        Place::new(self.root.join(file), line).fault(message)
    }
}

/// The language of a translated intro, task or hint.
pub(crate) fn language_of(path: &str) -> Option<&str> {
    let (stem, language) = path.rsplit('/').next()?.strip_suffix(".md")?.split_once('.')?;
    ["intro", "task", "hint"].contains(&stem).then_some(language)
}
