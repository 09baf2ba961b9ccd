//! Archives from a guest. Each line of the input is an entry: its tar type, its name, and its link or its content.
//!
//! Names are made of a few known parts, so that even a fault that is found writes only in a temporary directory.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use labyard_protocol::archive::{pack, unpack};

/// How many `..` an archive may have in all, and how deep the destination lies.
const PARENTS: usize = 3;

pub fn check(input: &[u8]) {
    let root = tempfile::tempdir().unwrap();
    let outside = root.path().join("a/".repeat(PARENTS));
    let destination = outside.join("to");
    fs::create_dir_all(destination.join("a")).unwrap();
    fs::write(outside.join("b"), "outside").unwrap();
    fs::write(destination.join("b"), "beside the target").unwrap();
    symlink(&outside, destination.join("a/c")).unwrap();
    let target = destination.join("a");
    let rest = || {
        let mut found = tree(root.path());
        found.retain(|path, _| !root.path().join(path).starts_with(&target));
        found
    };

    let (before, archive) = (rest(), archive(input, &outside));
    let unpacked = unpack(&*archive, &destination, Some("a".as_ref()));
    assert_eq!(rest(), before, "something outside the target changed");
    if unpacked.is_ok() {
        let written = tree(&target);
        assert!(written.values().map(|file| file.content.len()).sum::<usize>() <= archive.len());
        assert!(written.values().all(|file| file.mode & 0o6000 == 0), "a set-user-ID bit was kept");

        let (mut packed, copy) = (Vec::new(), root.path().join("copy"));
        pack(&target, &mut packed).unwrap();
        unpack(&*packed, &copy, None).unwrap();
        assert_eq!(tree(&copy), written);
    }
}

fn archive(input: &[u8], outside: &Path) -> Vec<u8> {
    let mut parents = 0..PARENTS;
    let mut path = |letters: &[u8]| {
        let part = |(index, letter): (usize, &u8)| match letter {
            b'/' if index == 0 => outside.to_str().unwrap(),
            b'^' if parents.next().is_some() => "..",
            b'.' => ".",
            _ => ["c", "a", "b"][usize::from(letter % 3)],
        };
        letters.iter().take(6).enumerate().map(part).collect::<Vec<_>>().join("/").into_bytes()
    };
    let fill = |field: &mut [u8], text: &[u8]| field.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
    let mut builder = tar::Builder::new(Vec::new());
    for line in input.split(|&byte| byte == b'\n').take(12) {
        let mut fields = line.splitn(3, |&byte| byte == b' ');
        let [kind, name, rest] = [(); 3].map(|()| fields.next().unwrap_or_default());
        let kind = tar::EntryType::new(kind.first().copied().unwrap_or(b'0'));
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o6700 | (line.len() as u32 & 0o77));
        // The setters would refuse the names that matter here.
        fill(&mut header.as_old_mut().name, &path(name));
        let content = match kind {
            tar::EntryType::Link | tar::EntryType::Symlink => {
                fill(&mut header.as_old_mut().linkname, &path(rest));
                Vec::new()
            }
            tar::EntryType::GNULongName | tar::EntryType::GNULongLink => path(rest),
            tar::EntryType::XHeader | tar::EntryType::XGlobalHeader => {
                let key = if name.len() % 2 == 0 { "path" } else { "linkpath" };
                builder.append_pax_extensions([(key, &*path(rest))]).unwrap();
                continue;
            }
            _ => rest.to_vec(),
        };
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, &*content).unwrap();
    }
    builder.into_inner().unwrap()
}

#[derive(Debug, PartialEq)]
struct File {
    mode: u32,
    content: Vec<u8>,
    link: Option<PathBuf>,
}

/// All that is at or below `root`, by its path from there. Links are not followed.
fn tree(root: &Path) -> BTreeMap<PathBuf, File> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        }
        let content = if metadata.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        let file = File { mode: metadata.mode(), content, link: path.read_link().ok() };
        found.insert(path.strip_prefix(root).unwrap().to_owned(), file);
    }
    found
}
