//! Turns `details.assets` into a lab's assets and its `files`.

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobBuilder;
use labyard_api::{LabFile, limits};

use super::hosts::Host;
use super::index::Asset;
use super::names::Taken;
use super::ports;
use super::reader::{Named, Reader, Unread, base_name, join};
use super::text::Text;

/// Files that all entries copy, which globs could multiply.
const MAX_COPIES: usize = 10_000;

#[derive(Default)]
pub(super) struct Assets {
    /// By their paths from assets/.
    pub files: BTreeMap<String, Vec<u8>>,
    /// For each [`Host`], by the path that each gets there.
    copies: [BTreeMap<String, Copy>; 2],
    programs: Taken,
}

struct Copy {
    from: String,
    mode: Option<String>,
}

impl Assets {
    /// `words` is all of the scenario's text, which shows where its author expects a file to be.
    pub fn collect(entries: &[Asset], words: &str, reader: &mut Reader<'_>) -> Self {
        let mut assets = Self::default();
        let Some(first) = entries.first() else { return assets };
        let folder = join(reader.folder, "assets");
        let all = reader.tree.list(&folder).unwrap_or_else(|unread| {
            if unread != Unread::Missing {
                reader.note_unread(&first.file.place, "the folder assets", &unread);
            }
            Vec::new()
        });
        let mut copies = 0;
        for entry in entries {
            let Named { name, place } = &entry.file;
            let wanted = join("", name);
            // One that leaves assets/ may still be in the tree, and is then copied under its own name.
            let found = match wanted.starts_with("../") {
                true => vec![(base_name(&wanted).to_owned(), join(&folder, &wanted))],
                false => {
                    matching(&wanted, &all).map(|from| (from.clone(), format!("{folder}/{from}"))).collect()
                }
            };
            if found.is_empty() {
                reader.notes.warn(place, format!("{name} matches no file in assets"));
            }
            copies += found.len();
            if copies > MAX_COPIES {
                reader.notes.left_out(
                    place,
                    format!("{name} and the assets after it, which are over {MAX_COPIES} files"),
                );
                break;
            }
            for (from, path) in found {
                if assets.load(&from, &path, entry, reader) {
                    assets.copy(&from, destination(&from, &entry.target, words), entry, reader);
                }
            }
        }
        let used: BTreeSet<_> =
            assets.copies.iter().flat_map(BTreeMap::values).map(|copy| copy.from.clone()).collect();
        assets.files.retain(|from, _| used.contains(from));
        assets
    }

    fn load(&mut self, from: &str, path: &str, entry: &Asset, reader: &mut Reader<'_>) -> bool {
        let place = &entry.file.place;
        let read = reader
            .tree
            .read(path)
            .map_err(|unread| reader.note_unread(place, &format!("the asset {from}"), &unread));
        let Ok(mut bytes) = read else { return false };
        if bytes.is_empty() && entry.file.name == from {
            reader.notes.warn(place, format!("the asset {from} is empty"));
        }
        if let Some(script) = as_script(from, &bytes) {
            let plain = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let text = Text::new(path, 1, plain);
            ports::note_others(&text, &mut reader.notes);
            if text.content != script {
                reader.notes.changed(
                    &text.line(0),
                    "the byte order mark or CRLF is removed, which a shell cannot read",
                );
                bytes = text.content.into_bytes();
            }
        }
        let refusal = match self.files.get(from) {
            Some(known) if *known == bytes => return true,
            None if bytes.len() > self.room() => {
                format!("a lab holds at most {} MiB of assets", limits::ASSET_BYTES >> 20)
            }
            None if !clashes(&self.files, from) => {
                self.files.insert(from.to_owned(), bytes);
                return true;
            }
            _ => "another asset has that name".to_owned(),
        };
        reader.notes.left_out(place, format!("the asset {from}, since {refusal}"));
        false
    }

    fn copy(&mut self, from: &str, to: String, entry: &Asset, reader: &mut Reader<'_>) {
        let place = &entry.file.place;
        let copies = &mut self.copies[entry.host as usize];
        if clashes(copies, &to) {
            return reader.notes.left_out(
                place,
                format!("the copy of {from} to {to}, where a file and a folder would collide"),
            );
        }
        // A lab gives a program this mode by itself.
        let is_program = self
            .files
            .get(from)
            .is_some_and(|bytes| bytes.starts_with(b"#!") || bytes.starts_with(b"\x7fELF"));
        let usual = if is_program { 0o755 } else { 0o644 };
        let mode = entry.chmod.as_ref().and_then(|chmod| {
            let mode = mode(&chmod.name, usual);
            if mode.is_none() {
                reader
                    .notes
                    .left_out(&chmod.place, format!("the mode `{}`, which is not understood", chmod.name));
            }
            mode.filter(|mode| *mode != usual).map(|mode| format!("{mode:04o}"))
        });
        let earlier = copies.insert(to.clone(), Copy { from: from.to_owned(), mode });
        if let Some(earlier) = earlier.filter(|earlier| earlier.from != from) {
            reader.notes.warn(place, format!("{from} replaces {} at {to}", earlier.from));
        }
    }

    /// Adds a script that a setup runs, and gives its path in assets/ and in the machine.
    pub fn add_program(&mut self, name: &str, folder: &str, script: &str) -> (String, String) {
        let mut from = self.programs.claim(name);
        while self.files.contains_key(&from) || clashes(&self.files, &from) {
            from = self.programs.claim(name);
        }
        let to = format!("{folder}/{from}");
        self.files.insert(from.clone(), script.into());
        self.copies[Host::First as usize].insert(to.clone(), Copy { from: from.clone(), mode: None });
        (from, to)
    }

    /// The bytes that a lab could still hold.
    pub fn room(&self) -> usize {
        limits::ASSET_BYTES.saturating_sub(self.files.values().map(Vec::len).sum())
    }

    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.copies[Host::First as usize].keys().map(String::as_str)
    }

    pub fn scripts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter_map(|(from, bytes)| as_script(from, bytes))
    }

    /// The script that a command of this name runs in the machine.
    pub fn script(&self, command: &str) -> Option<&str> {
        let copies = &self.copies[Host::First as usize];
        let copy =
            copies.get(&absolute(command)).or_else(|| copies.get(&format!("/usr/local/bin/{command}")))?;
        as_script(&copy.from, self.files.get(&copy.from)?)
    }

    /// The lab's `files`, in which a folder that is copied whole is one entry.
    pub fn entries(&self) -> Vec<LabFile> {
        [Host::First, Host::Second].map(|host| self.entries_on(host)).concat()
    }

    fn entries_on(&self, host: Host) -> Vec<LabFile> {
        let copies = &self.copies[host as usize];
        let mut entries: Vec<LabFile> = Vec::new();
        let mut covered = BTreeSet::new();
        for (to, copy) in copies {
            if covered.contains(to) {
                continue;
            }
            let mut folders = std::iter::once(0).chain(copy.from.match_indices('/').map(|(at, _)| at + 1));
            let whole = folders.find_map(|length| {
                let (folder, rest) = copy.from.split_at(length);
                let target =
                    to.strip_suffix(rest).filter(|target| target.len() > 1 && target.ends_with('/'))?;
                let mut targets = Vec::new();
                for from in self.files.keys().filter(|from| from.starts_with(folder)) {
                    let to = format!("{target}{}", &from[length..]);
                    copies.get(&to).filter(|other| {
                        other.from == *from && other.mode == copy.mode && !covered.contains(&to)
                    })?;
                    targets.push(to);
                }
                (targets.len() > 1).then_some((folder, target, targets))
            });
            let (from, to, targets) = whole.unwrap_or((&copy.from, to, Vec::new()));
            covered.extend(targets);
            let from = if from.is_empty() { "." } else { from.trim_end_matches('/') };
            entries.push(LabFile {
                from: from.to_owned(),
                to: to.trim_end_matches('/').to_owned(),
                mode: copy.mode.clone(),
                machine: host.machine(),
            });
        }
        entries
    }
}

/// The files that a name or a glob means. A folder stands for all that it holds.
fn matching<'a>(wanted: &'a str, all: &'a [String]) -> impl Iterator<Item = &'a String> {
    let glob = GlobBuilder::new(wanted).literal_separator(true).build().ok();
    let glob = glob.and_then(|glob| globset::GlobSet::new([glob]).ok());
    all.iter().filter(move |file| {
        let mut paths = file.match_indices('/').map(|(at, _)| &file[..at]).chain([file.as_str()]);
        wanted.is_empty()
            || paths.any(|path| path == wanted || glob.as_ref().is_some_and(|glob| glob.is_match(path)))
    })
}

/// A file keeps its folders below the target, unless the scenario's words show that it does not.
fn destination(from: &str, target: &str, words: &str) -> String {
    let (target, name) = (absolute(target), base_name(from));
    let [kept, flat] = [from, name].map(|below| format!("{}/{below}", target.trim_end_matches('/')));
    let is_named = |path: &str| words.contains(path) || words.contains(&path.replacen("/root/", "~/", 1));
    if base_name(&target) == name && name.contains('.') && !is_named(&flat) {
        target
    } else if kept != flat && is_named(&flat) && !is_named(&kept) {
        flat
    } else {
        kept
    }
}

/// A path as root's shell would take it in /root.
pub(super) fn absolute(path: &str) -> String {
    let from_home = ["~", "$HOME", "${HOME}"]
        .iter()
        .find_map(|home| path.strip_prefix(home).filter(|rest| rest.is_empty() || rest.starts_with('/')));
    let folder = if from_home.is_none() && path.starts_with('/') { "" } else { "root" };
    let joined = join(folder, from_home.unwrap_or(path));
    format!("/{}", joined.split('/').skip_while(|part| *part == "..").collect::<Vec<_>>().join("/"))
}

/// Whether a file at `path` would be inside one of these files, or hold one.
fn clashes<T>(files: &BTreeMap<String, T>, path: &str) -> bool {
    let folder = format!("{path}/");
    files.range(folder.clone()..).next().is_some_and(|(other, _)| other.starts_with(&folder))
        || path.match_indices('/').any(|(at, _)| files.contains_key(&path[..at]))
}

fn as_script<'a>(name: &str, bytes: &'a [u8]) -> Option<&'a str> {
    let text = str::from_utf8(bytes).ok()?;
    (name.ends_with(".sh") || text.trim_start_matches('\u{feff}').starts_with("#!")).then_some(text)
}

/// What chmod makes of `usual`, under root's umask.
fn mode(chmod: &str, usual: u32) -> Option<u32> {
    if pattern!("^[0-7]{3,4}$").is_match(chmod) {
        return u32::from_str_radix(chmod, 8).ok();
    }
    chmod.split(',').try_fold(usual, |mode, clause| {
        let found = pattern!("^([ugoa]*)([-+=])([rwx]*)$").captures(clause)?;
        let bits = |letters: &str, meanings: &[(char, u32)]| {
            meanings
                .iter()
                .filter(|(letter, _)| letters.contains(*letter))
                .fold(0, |all, (_, bits)| all | bits)
        };
        let whose = match &found[1] {
            "" => 0o755,
            who => bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)]),
        };
        let what = whose & bits(&found[3], &[('r', 0o444), ('w', 0o222), ('x', 0o111)]);
        Some(match &found[2] {
            "+" => mode | what,
            "-" => mode & !what,
            _ => mode & !whose | what,
        })
    })
}
