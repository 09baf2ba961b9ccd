//! The files of a lab folder, wherever they came from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::document::Document;
use crate::source::{Fault, Place};

/// A lab folder that has been read into memory.
pub struct Folder {
    pub root: PathBuf,
    /// The lab's name, unless lab.yaml gives another.
    pub name: String,
    /// The scripts and texts, by path from the root, with `/` between its parts.
    pub(crate) files: BTreeMap<String, String>,
    /// The assets and images, by path. An empty folder among the assets is there too, and ends in `/`.
    pub(crate) binaries: BTreeMap<String, Vec<u8>>,
    /// The paths of what else is there.
    pub(crate) unread: BTreeSet<String>,
}

impl Folder {
    pub fn new(root: PathBuf, name: &str, files: impl IntoIterator<Item = (String, String)>) -> Self {
        let files = files.into_iter().collect();
        Self { root, name: name.to_owned(), files, binaries: BTreeMap::new(), unread: BTreeSet::new() }
    }

    /// Adds assets and images, by their paths from the root.
    pub fn with_binaries(mut self, binaries: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        self.binaries.extend(binaries);
        self
    }

    /// Whether `path` is meant as a lab folder. One that has lost its lab.yaml must not be passed over in silence.
    pub fn is_lab(path: &Path) -> bool {
        path.join("lab.yaml").is_file() || path.join("steps").is_dir()
    }

    pub fn get(&self, file: &str) -> Option<&str> {
        self.files.get(file).map(String::as_str)
    }

    /// The scripts and texts.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    /// The names of the folders under `steps/`.
    pub fn step_folders(&self) -> BTreeSet<&str> {
        self.files().filter_map(|(path, _)| Some(path.strip_prefix("steps/")?.split_once('/')?.0)).collect()
    }

    /// What lab.yaml says.
    pub(crate) fn outline(&self) -> Result<Document, Fault> {
        let text = self.get("lab.yaml").unwrap_or_default();
        match <[Document; 1]>::try_from(Document::parse_all(text, &self.root.join("lab.yaml"))?) {
            Ok([outline]) if outline.value.is_object() => Ok(outline),
            _ => Err(self.fault("lab.yaml", 1, "this must be one YAML mapping, with a `title` and `steps`")),
        }
    }

    pub(crate) fn fault(&self, file: &str, line: usize, message: impl Into<String>) -> Fault {
        Place::new(self.root.join(file), line).fault(message)
    }
}

/// The language of a translated intro, task, hint or last page.
pub(crate) fn language_of(path: &str) -> Option<&str> {
    let (stem, language) = path.rsplit('/').next()?.strip_suffix(".md")?.split_once('.')?;
    ["intro", "task", "hint", "finish"].contains(&stem).then_some(language)
}

/// Whether the file is Markdown that learners are shown.
pub(crate) fn is_shown(path: &str) -> bool {
    let is = |file: &str, stems: [&str; 2]| {
        let stem = file.strip_suffix(".md").and_then(|name| name.split('.').next());
        stem.is_some_and(|stem| stems.contains(&stem))
    };
    match path.split('/').collect::<Vec<_>>()[..] {
        [file] => is(file, ["intro", "finish"]),
        ["steps", _, file] => is(file, ["task", "hint"]),
        _ => false,
    }
}

/// Whether the file is a script or a text that means something where it is.
pub(crate) fn is_known(path: &str) -> bool {
    match path.split('/').collect::<Vec<_>>()[..] {
        ["lab.yaml" | "install.sh" | "setup.sh" | "shell.sh" | "lib.sh"]
        | ["machines", _, "install.sh" | "setup.sh"]
        | ["steps", _, "check.sh" | "verify.sh" | "setup.sh"]
        | ["tests", "lib.sh" | "save.sh" | "restore.sh" | "cheats.yaml"] => true,
        ["steps", _, "right" | "wrong", answer] => answer.ends_with(".sh"),
        _ => is_shown(path),
    }
}
