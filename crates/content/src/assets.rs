//! Packs the assets that a lab's `files` copy, once it is known that each has a place of its own in the machine.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use labyard_api::{LabFile, MachineName, limits};
use serde::Deserialize;
use tar::{EntryType, Header};

use crate::document::{Document, items};
use crate::folder::Folder;
use crate::source::{self, Fault};
use crate::{images, lab_rules};

/// The start of 2000. GNU tar warns of a time of 0.
const MODIFIED: u64 = 946_684_800;

/// By path from assets/. That of an empty folder ends in `/`.
type Assets<'a> = BTreeMap<&'a str, &'a [u8]>;

/// A tar.gz that depends on nothing but the assets' names and contents, or `None` if the lab copies none.
pub fn pack(folder: &Folder, outline: &Document, warnings: &mut Vec<Fault>) -> Result<Option<Vec<u8>>> {
    let entries: Vec<_> = items(outline.value.get("files")).collect();
    if entries.is_empty() {
        return Ok(None);
    }
    let all =
        folder.binaries.iter().filter_map(|(path, bytes)| Some((path.strip_prefix("assets/")?, &bytes[..])));
    let all: Assets = all.filter(|(path, _)| !path.is_empty()).collect();
    let (mut copied, mut faults) = (Assets::new(), Vec::new());
    let first_machine = outline.value["machines"][0]["name"].as_str().unwrap_or_default();
    let mut by_machine: BTreeMap<String, Targets> = BTreeMap::new();
    for (index, entry) in entries.into_iter().enumerate().take(limits::FILES) {
        // A malformed entry is refused with the rest of the Lab.
        let file = LabFile::deserialize(entry).ok();
        let Some(file) = file.filter(|file| lab_rules::of_file(file).is_empty()) else { continue };
        let machine = file.machine.as_ref().map_or(first_machine, MachineName::as_str);
        let targets = by_machine.entry(machine.to_owned()).or_default();
        if let Err((field, message)) = place(&file, &all, &mut copied, targets) {
            faults.push(outline.fault(&format!("files[{index}].{field}"), message));
        }
    }
    source::refuse(faults)?;

    let shown: BTreeSet<_> =
        images::named(folder, outline).into_iter().filter_map(|image| image.path).collect();
    let is_idle = |path: &&&str| {
        let is_hidden = path.split('/').any(|part| part.starts_with('.'));
        !is_hidden && !copied.contains_key(**path) && !shown.contains(&format!("assets/{path}"))
    };
    let warn = |path: &str, message| folder.fault(&format!("assets/{path}"), 1, message);
    let idle = all.keys().filter(is_idle);
    warnings.extend(
        idle.map(|path| warn(path, "this is left out of the lab, as no entry of `files:` copies it")),
    );
    warnings.extend(copied.iter().filter_map(|(path, bytes)| Some(warn(path, why_unrunnable(bytes)?))));
    Ok(Some(archive(&copied)?))
}

/// What an editor has done to a script that hides its `#!` line from the kernel, or spoils it.
fn why_unrunnable(bytes: &[u8]) -> Option<&'static str> {
    let first = bytes.split(|&byte| byte == b'\n').next()?;
    let with_marks: [&[u8]; 3] = [b"\xef\xbb\xbf#!", b"\xff\xfe#\0!\0", b"\xfe\xff\0#\0!"];
    if with_marks.iter().any(|start| first.starts_with(start)) {
        return Some("assets are copied as they are, and a byte order mark keeps this script from running");
    }
    (first.starts_with(b"#!") && first.ends_with(b"\r"))
        .then_some("assets are copied as they are, and CRLF keeps this script from running")
}

/// Adds what one entry copies. It fails with a field and what is wrong with it.
fn place<'a>(
    LabFile { from, to, mode, .. }: &LabFile,
    all: &Assets<'a>,
    copied: &mut Assets<'a>,
    targets: &mut Targets<'a>,
) -> Result<(), (&'static str, String)> {
    let (source, target) = (normal(from), normal(to));
    let within = if source.is_empty() { String::new() } else { format!("{source}/") };
    let below = |path: &'a str| if path == source { Some("") } else { path.strip_prefix(&within) };
    let found: Vec<_> = all.iter().filter_map(|(path, bytes)| Some((*path, below(path)?, *bytes))).collect();
    if found.is_empty() {
        let hint = if source.starts_with("assets") { "; `from` starts inside assets/" } else { "" };
        return Err(("from", format!("there is nothing at assets/{source}{hint}")));
    }
    if all.contains_key(&*source) && (to.ends_with('/') || target.is_empty()) {
        return Err((
            "to",
            format!("{to} is a folder, and assets/{source} is a file; give the file's whole path"),
        ));
    }
    for (path, rest, bytes) in found {
        let target = normal(&format!("{target}/{rest}"));
        // An entry may repeat one file of an earlier folder, to give it a mode of its own.
        if mode.is_none() || targets.files.get(&target) != Some(&path) {
            targets.add(&target, path).map_err(|message| ("to", message))?;
        }
        copied.insert(path, bytes);
    }
    Ok(())
}

/// Without empty parts and `.`, and so without a `/` at either end.
fn normal(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// The paths that are taken in the machine, each with the asset that took it.
#[derive(Default)]
struct Targets<'a> {
    files: BTreeMap<String, &'a str>,
    folders: BTreeMap<String, &'a str>,
}

impl<'a> Targets<'a> {
    fn add(&mut self, target: &str, asset: &'a str) -> Result<(), String> {
        let clash = |path: &str, file: &str, other: &str| {
            format!("assets/{file} goes to /{path}, where assets/{other} needs a folder")
        };
        let is_folder = asset.ends_with('/');
        for folder in parents(target).chain(is_folder.then_some(target)) {
            if let Some(file) = self.files.get(folder) {
                return Err(clash(folder, file, asset));
            }
            self.folders.entry(folder.to_owned()).or_insert(asset);
        }
        if is_folder {
            return Ok(());
        }
        if let Some(other) = self.folders.get(target) {
            return Err(clash(target, asset, other));
        }
        match self.files.insert(target.to_owned(), asset) {
            Some(other) => Err(format!("assets/{other} and assets/{asset} both go to /{target}")),
            None => Ok(()),
        }
    }
}

/// `a` and `a/b`, for `a/b/c` or `a/b/`.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn archive(assets: &Assets<'_>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let mut append = |path: &str, kind: EntryType, bytes: &[u8]| {
        // Modes on the author's disk differ between systems, and must not make a different Lab.
        let is_runnable = kind.is_dir() || bytes.starts_with(b"#!") || bytes.starts_with(b"\x7fELF");
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(if is_runnable { 0o755 } else { 0o644 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(MODIFIED);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, bytes)
    };
    let mut folders = BTreeSet::new();
    for (path, bytes) in assets {
        for folder in parents(path).filter(|folder| folders.insert(*folder)) {
            append(folder, EntryType::Directory, &[])?;
        }
        if !path.ends_with('/') {
            append(path, EntryType::Regular, bytes)?;
        }
    }
    archive.into_inner()?.finish()
}
