//! Reads the files that a scenario names, and notes each that cannot be had.

use std::path::Path;

use labyard_api::limits;

use super::hosts::Hosts;
use super::notes::Notes;
use super::text::Text;
use crate::source::{self, Place};

/// The scenarios' files. A path is from the tree's root, with `/` between its parts and `..` only at its start.
pub trait Tree {
    fn read(&self, path: &str) -> Result<Vec<u8>, Unread>;
    /// Like [`Self::read`], but it may also give an image that the repository shares from above the tree.
    fn read_image(&self, path: &str) -> Result<Vec<u8>, Unread>;
    /// Everything in a folder at any depth that is not a folder, by its path from there.
    fn list(&self, folder: &str) -> Result<Vec<String>, Unread>;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unread {
    #[error("does not exist")]
    Missing,
    #[error("is outside the folder that is being imported; copy it in, or import a folder that holds both")]
    Outside,
    #[error("cannot be read: {0}")]
    Failed(String),
}

/// A string of index.json, and where it stands.
#[derive(Clone)]
pub(super) struct Named {
    pub name: String,
    pub place: Place,
}

pub(super) struct Reader<'a> {
    pub tree: &'a dyn Tree,
    /// The scenario's folder.
    pub folder: &'a str,
    pub hosts: Hosts,
    pub notes: Notes,
}

impl<'a> Reader<'a> {
    pub fn new(tree: &'a dyn Tree, folder: &'a str) -> Self {
        Self { tree, folder, hosts: Hosts::default(), notes: Notes::default() }
    }

    /// A text or a script that has something in it.
    pub fn text(&mut self, Named { name, place }: &Named) -> Option<Text> {
        let mut path = join(self.folder, name);
        let mut bytes = self.tree.read(&path);
        if bytes == Err(Unread::Missing) {
            // Katacoda looks there too.
            path = join(&join(self.folder, "assets"), name);
            bytes = self.tree.read(&path).map_err(|_| Unread::Missing);
        }
        let bytes = bytes.map_err(|unread| self.note_unread(place, name, &unread)).ok()?;
        if bytes.len() > limits::SCRIPT {
            self.notes.left_out(place, format!("{name} is over the limit of {} KiB", limits::SCRIPT >> 10));
            return None;
        }
        let content = source::decode(&bytes, Path::new(&path)).or_else(|fault| {
            let guessed = encoding_rs::WINDOWS_1252.decode(&bytes).0;
            let guessed = source::decode(guessed.as_bytes(), Path::new(&path));
            guessed
                .inspect(|_| self.notes.warn(&fault.place, "this is not UTF-8, and was read as Windows-1252"))
        });
        match content {
            Ok(content) if !content.trim().is_empty() => {
                return Some(self.hosts.readdress(Text::new(&path, 1, content), &mut self.notes));
            }
            Ok(_) => self.notes.warn(place, format!("{name} is empty")),
            Err(_) => self.notes.left_out(place, format!("{name} is not text")),
        }
        None
    }

    /// A missing file loses nothing, since the scenario lacked it too.
    pub fn note_unread(&mut self, place: &Place, name: &str, unread: &Unread) {
        match unread {
            Unread::Missing => self.notes.warn(place, format!("{name} {unread}")),
            _ => self.notes.left_out(place, format!("{name} {unread}")),
        }
    }
}

/// The path of what `folder` calls `name`. A leading slash makes no difference, and a backslash is a slash.
pub(super) fn join(folder: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(name.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
