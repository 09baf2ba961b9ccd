//! Makes a lab's folder, and never changes a file that is there.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail};
use labyard_content::source;

/// Only a folder that the user `is_named` may be a link.
pub fn lab(folder: &Path, files: &BTreeMap<String, Vec<u8>>, is_named: bool) -> Result<()> {
    let shown = folder.display();
    if folder.is_symlink() && !is_named {
        bail!("{shown} is a link; remove it, or choose another --out");
    }
    let is_new = !folder.exists();
    if !is_new && !source::entries(folder)?.is_empty() {
        if !folder.join("lab.yaml").exists() {
            bail!("{shown} is not empty; give --out a new folder");
        }
        return match files.iter().find(|(path, bytes)| !holds(&folder.join(path), bytes)) {
            None => Ok(()),
            Some((path, _)) => bail!(
                "{shown} exists, and its {path} is not what would be written; it is left as it is. Remove the folder, \
                 or choose another --out"
            ),
        };
    }
    let written = files.iter().try_for_each(|(path, bytes)| {
        create(folder, Path::new(path), bytes).with_context(|| format!("cannot write {shown}/{path}"))
    });
    if written.is_err() {
        // Half a lab would pass for an edited one at the next run. The first error is the one to tell.
        for path in if is_new { vec![folder.to_owned()] } else { source::entries(folder).unwrap_or_default() }
        {
            let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
        }
    }
    written
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == bytes.len() as u64)
        && fs::read(path).is_ok_and(|held| held == bytes)
}

fn create(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    if !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other("it would be outside the lab"));
    }
    let path = folder.join(path);
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::File::create_new(path)?.write_all(bytes)
}
