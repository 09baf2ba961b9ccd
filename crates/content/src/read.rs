//! Reads a lab folder from the disk: its texts, and then the assets and images that those name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use labyard_api::{LabImage, limits};

use crate::document::items;
use crate::folder::{Folder, is_known, language_of};
use crate::images;
use crate::source::{entries, read_text};

/// Far above what fits in a Lab. Links can make any number of files out of one.
const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 32 << 20;
/// How far below the root a stray file is still named by itself. Deeper ones are named by their folder.
const STRAY_DEPTH: usize = 4;

impl Folder {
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
        for path in entries(root)? {
            let file = name_of(&path);
            if path.exists() && (is_known(&file) || language_of(&file).is_some()) {
                folder.read_file(file, &path)?;
            }
        }
        folder.read_tree("steps", 3)?;
        folder.read_tree("tests", 1)?;

        // What is wrong with lab.yaml is for `compile` to say.
        if let Ok(outline) = folder.outline() {
            if items(outline.value.get("machines")).next().is_some() {
                folder.read_tree("machines", 2)?;
            }
            let mut found = Binaries { root, real: &real, sizes: BTreeMap::new(), visited: 0 };
            if items(outline.value.get("files")).next().is_some()
                && root.join("assets").symlink_metadata().is_ok()
            {
                found.add_tree("assets", &mut Vec::new())?;
            }
            for path in images::named(&folder, &outline).into_iter().filter_map(|image| image.path) {
                if LabImage::media_type(&path).is_some() && root.join(&path).is_file() {
                    found.add_tree(&path, &mut Vec::new())?;
                }
            }
            folder.binaries = found.read()?;
        }
        folder.note_unread("", STRAY_DEPTH);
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
            let relative = format!("{directory}/{}", name_of(&path));
            if path.is_dir() {
                self.read_tree(&relative, depth - 1)?;
            } else if relative.ends_with(".sh") || relative.ends_with(".md") || is_known(&relative) {
                self.read_file(relative, &path)?;
            }
        }
        Ok(())
    }

    /// `prefix` is empty or ends in `/`. Nothing here is needed for the Lab, so nothing here can fail it.
    fn note_unread(&mut self, prefix: &str, depth: usize) {
        for path in entries(&self.root.join(prefix)).unwrap_or_default() {
            let relative = format!("{prefix}{}", name_of(&path));
            if self.unread.len() >= MAX_FILES {
                return;
            }
            if path.is_dir() {
                let inside = format!("{relative}/");
                let is_used =
                    self.files.keys().chain(self.binaries.keys()).any(|own| own.starts_with(&inside));
                if is_used && depth > 1 {
                    self.note_unread(&inside, depth - 1);
                } else if !is_used && entries(&path).is_ok_and(|held| !held.is_empty()) {
                    self.unread.insert(inside);
                }
            } else if !self.files.contains_key(&relative) && !self.binaries.contains_key(&relative) {
                self.unread.insert(relative);
            }
        }
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The assets and images, which are all measured before any is read.
struct Binaries<'a> {
    root: &'a Path,
    /// The root without links.
    real: &'a Path,
    sizes: BTreeMap<String, u64>,
    visited: usize,
}

impl Binaries<'_> {
    /// Adds a file, or all that a folder holds. `parents` are the folders that are being added around it.
    fn add_tree(&mut self, relative: &str, parents: &mut Vec<PathBuf>) -> Result<()> {
        let path = self.root.join(relative);
        let shown = path.display();
        self.visited += 1;
        if self.visited > MAX_FILES {
            bail!(
                "with {shown}, the lab is over the limit of {MAX_FILES} assets and images; pack some in an archive"
            );
        }
        let real =
            path.canonicalize().with_context(|| format!("cannot read {shown}, or what it links to"))?;
        if !real.starts_with(self.real) {
            bail!("{shown} leaves the lab's folder by a link; put a copy there instead");
        }
        let metadata = real.metadata().with_context(|| format!("cannot read {shown}"))?;
        if metadata.is_file() {
            self.sizes.insert(relative.to_owned(), metadata.len());
            return Ok(());
        }
        if !metadata.is_dir() {
            bail!("{shown} is neither a file nor a folder; remove it");
        }
        if parents.iter().any(|parent| parent.starts_with(&real)) {
            bail!("{shown} links to a folder that it is in; remove the link");
        }
        let listing = real.read_dir().with_context(|| format!("cannot read {shown}"))?;
        let names =
            listing.take(MAX_FILES).map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            self.sizes.insert(format!("{relative}/"), 0);
        }
        parents.push(real);
        for name in names {
            match name.to_str().filter(|name| !name.contains(char::is_control)) {
                Some(name) => self.add_tree(&format!("{relative}/{name}"), parents)?,
                None => bail!("{shown} holds {name:?}, whose name is not plain UTF-8 text; rename it"),
            }
        }
        parents.pop();
        Ok(())
    }

    fn read(self) -> Result<BTreeMap<String, Vec<u8>>> {
        let total = self.sizes.values().fold(0, |total, size| size.saturating_add(total));
        let largest = self.sizes.iter().max_by_key(|(_, size)| **size);
        if let Some((largest, size)) = largest.filter(|_| total > limits::ASSET_BYTES as u64) {
            bail!(
                "the lab's assets and images are {total} bytes, and the limit is {} ({} MiB); the largest is {}, \
                 with {size}. Have install.sh download it",
                limits::ASSET_BYTES,
                limits::ASSET_BYTES >> 20,
                self.root.join(largest).display()
            );
        }
        let read = |(relative, size): (String, u64)| {
            let (path, mut bytes) = (self.root.join(&relative), Vec::new());
            if !relative.ends_with('/') {
                File::open(&path)
                    .and_then(|file| file.take(size + 1).read_to_end(&mut bytes))
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
            if bytes.len() as u64 != size {
                bail!("{} changed while it was being read; try again", path.display());
            }
            Ok((relative, bytes))
        };
        self.sizes.into_iter().map(read).collect()
    }
}

#[cfg(test)]
mod tests;
