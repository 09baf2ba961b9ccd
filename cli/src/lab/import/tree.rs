//! Reads scenarios from a folder, and nothing from outside it but a repository's shared images.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use labyard_api::limits;
use labyard_content::import::{Kind, Note, Tree, Unread, is_scenario};
use labyard_content::source::{self, Place};

/// Entries below one assets folder. Links can make any number of them.
const MAX_ENTRIES: usize = 5000;
/// How far above the given folder a repository's root is looked for.
const MAX_CLIMB: usize = 4;
const REPOSITORY_MARKS: [&str; 3] = [".git", "README.md", "structure.json"];
const SHARED_FOLDERS: [&str; 3] = ["assets", "images", "img"];

pub struct Directory {
    /// With no link in it.
    root: PathBuf,
}

/// Paths from the root.
#[derive(Default)]
pub struct Found {
    pub scenarios: Vec<String>,
    /// About what is no part of a scenario.
    pub notes: Vec<Note>,
    pub unreadable: Vec<(String, anyhow::Error)>,
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self> {
        let root = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        if !root.is_dir() {
            bail!("{} is not a folder; name the folder that holds index.json", path.display());
        }
        Ok(Self { root })
    }

    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Looks neither through links, nor in `out`, nor among a scenario's assets.
    pub fn search(&self, out: &Path) -> Found {
        let (mut found, out) = (Found::default(), out.canonicalize().ok());
        let mut pending = vec![String::new()];
        while let Some(folder) = pending.pop() {
            let below = |name: &str| format!("{folder}/{name}").trim_start_matches('/').to_owned();
            let is_one = match self.read(&below("index.json")) {
                Ok(index) => is_scenario(&index),
                Err(unread) => unread != Unread::Missing,
            };
            found.scenarios.extend(is_one.then(|| folder.clone()));
            let entries = source::entries(&self.root.join(&folder)).unwrap_or_else(|error| {
                // A scenario gets its error when it is read.
                found.unreadable.extend((!is_one).then(|| (folder.clone(), error)));
                Vec::new()
            });
            for path in entries {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_skipped =
                    name == "node_modules" || (is_one && name == "assets") || Some(&path) == out.as_ref();
                let note = |kind, message: &str| Note {
                    kind,
                    place: Place::new(below(&name), 1),
                    message: message.to_owned(),
                };
                if name == "structure.json" || name.ends_with("-pathway.json") {
                    found.notes.push(note(
                        Kind::Changed,
                        "each scenario of this course became a lab of its own, under its own title",
                    ));
                }
                if !path.is_dir() || is_skipped {
                    continue;
                }
                if path.is_symlink() {
                    found.notes.extend(
                        (!is_one).then(|| {
                            note(Kind::Warning, "this is a link, so no scenario is looked for in it")
                        }),
                    );
                } else if path.file_name().is_some_and(|name| name.to_str().is_none()) {
                    found.unreadable.push((below(&name), anyhow!("its name is not UTF-8; rename it")));
                } else {
                    pending.push(below(&name));
                }
            }
        }
        found.scenarios.sort();
        found.notes.sort();
        found
    }

    /// Where a path really is. Git's own folder is no part of the tree, and may hold credentials.
    fn locate(&self, path: &str) -> Result<PathBuf, Unread> {
        if path.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Unread::Failed("its name is not UTF-8".to_owned()));
        }
        if path.split('/').next() == Some("..") {
            return Err(Unread::Outside);
        }
        let real = self.root.join(path).canonicalize().map_err(unread)?;
        let within =
            real.strip_prefix(&self.root).is_ok_and(|inner| !inner.iter().any(|part| part == ".git"));
        within.then_some(real).ok_or(Unread::Outside)
    }

    /// The folders in which the repository around the root may keep images for all its scenarios.
    fn shared_folders(&self) -> Vec<PathBuf> {
        let mut shared = Vec::new();
        for (inner, folder) in self.root.ancestors().zip(self.root.ancestors().skip(1)).take(MAX_CLIMB) {
            if inner.join(".git").exists() || Some(folder) == std::env::home_dir().as_deref() {
                break;
            }
            if REPOSITORY_MARKS.iter().any(|mark| folder.join(mark).exists()) {
                shared.extend(SHARED_FOLDERS.map(|name| folder.join(name)));
            }
        }
        shared
    }
}

impl Tree for Directory {
    fn read(&self, path: &str) -> Result<Vec<u8>, Unread> {
        read_file(&self.locate(path)?)
    }

    fn read_image(&self, path: &str) -> Result<Vec<u8>, Unread> {
        if !path.starts_with("../") {
            return self.read(path);
        }
        let (shared, mut named) = (self.shared_folders(), self.root.clone());
        for part in path.split('/') {
            match part {
                ".." => _ = named.pop(),
                _ => named.push(part),
            }
        }
        let is_shared = |path: &PathBuf| shared.iter().any(|folder| path.starts_with(folder));
        let named = Some(named).filter(is_shared).ok_or(Unread::Outside)?;
        let real = Some(named.canonicalize().map_err(unread)?).filter(is_shared).ok_or(Unread::Outside)?;
        Some(read_file(&real)?).filter(|bytes| is_image(bytes)).ok_or(Unread::Outside)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Unread> {
        let (mut files, mut entries) = (Vec::new(), 0);
        let mut pending = vec![(String::new(), vec![self.locate(folder)?])];
        while let Some((prefix, parents)) = pending.pop() {
            for entry in self.locate(&format!("{folder}/{prefix}"))?.read_dir().map_err(unread)? {
                entries += 1;
                if entries > MAX_ENTRIES {
                    return Err(Unread::Failed(format!("it has over {MAX_ENTRIES} files")));
                }
                let name = format!("{prefix}{}", entry.map_err(unread)?.file_name().to_string_lossy());
                // A link that leads out, or back to a parent, counts as a file, and is refused by name if it is read.
                match self.locate(&format!("{folder}/{name}")) {
                    Ok(real) if real.is_dir() && !parents.iter().any(|parent| parent.starts_with(&real)) => {
                        pending.push((name + "/", [parents.clone(), vec![real]].concat()));
                    }
                    _ => files.push(name),
                }
            }
        }
        files.sort();
        Ok(files)
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, Unread> {
    // Opening a pipe would wait for a writer.
    if !path.is_file() {
        return Err(Unread::Failed("it is not a regular file".to_owned()));
    }
    let (file, limit) = (std::fs::File::open(path).map_err(unread)?, limits::ASSET_BYTES as u64);
    if file.metadata().map_err(unread)?.len() > limit {
        return Err(Unread::Failed(format!("it is over the limit of {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map_err(unread)?;
    Ok(bytes)
}

fn unread(error: io::Error) -> Unread {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Unread::Missing,
        _ => Unread::Failed(error.to_string()),
    }
}

fn is_image(bytes: &[u8]) -> bool {
    let signatures: [&[u8]; 3] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF8"];
    signatures.iter().any(|signature| bytes.starts_with(signature))
        || bytes.get(8..12) == Some(b"WEBP")
        || bytes.windows(4).take(1024).any(|window| window == b"<svg")
}
