//! Scenarios in memory, and ways to read what they become.

mod hosts;
mod noise;
mod previews;
mod scenarios;
mod setups;
mod texts;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::markdown::to_html;
use crate::{Folder, compile};

struct Memory(BTreeMap<String, Vec<u8>>);

impl Tree for Memory {
    fn read(&self, path: &str) -> Result<Vec<u8>, Unread> {
        self.0.get(path).cloned().ok_or(if path.starts_with("..") {
            Unread::Outside
        } else {
            Unread::Missing
        })
    }

    fn read_image(&self, path: &str) -> Result<Vec<u8>, Unread> {
        self.read(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Unread> {
        Ok(self
            .0
            .keys()
            .filter_map(|path| Some(path.strip_prefix(&format!("{folder}/"))?.to_owned()))
            .collect())
    }
}

fn tree(index: &str, files: &[(&str, &str)]) -> Memory {
    let files = [("index.json", index)].into_iter().chain(files.iter().copied());
    Memory(files.map(|(path, text)| (reader::join("demo", path), text.into())).collect())
}

/// The scenario in the folder `demo`, whose lab must compile.
fn import(index: Value, files: &[(&str, &str)]) -> Imported {
    let imported = convert(&tree(&format!("{index:#}"), files), "demo", None).unwrap();
    let is_binary = |(path, _): &(String, _)| path.starts_with("assets/") || path.starts_with("images/");
    let (binaries, texts): (Vec<_>, Vec<_>) = imported.files.clone().into_iter().partition(is_binary);
    let texts = texts.into_iter().map(|(path, text)| (path, String::from_utf8(text).unwrap()));
    let manifest = compile(&Folder::new("demo".into(), "demo", texts).with_binaries(binaries)).unwrap();
    assert_eq!(manifest.warnings, []);
    imported
}

fn scenario(details: Value) -> Value {
    json!({"title": "Demo", "backend": {"imageid": "ubuntu"}, "details": details})
}

/// A scenario of one text. It is not compiled, which saves the time for many cases.
fn page(text: &str) -> Imported {
    let index = scenario(json!({"intro": {"text": "a.md"}})).to_string();
    convert(&tree(&index, &[("a.md", text)]), "demo", None).unwrap()
}

impl Imported {
    fn text(&self, path: &str) -> &str {
        self.files.get(path).map_or("", |bytes| str::from_utf8(bytes).unwrap())
    }

    fn outline(&self) -> Value {
        serde_yaml::from_str(self.text("lab.yaml")).unwrap()
    }

    /// A setup without its last lines, which are always the same.
    fn setup(&self, path: &str) -> &str {
        self.text(path).rsplit_once("\n\n# As on Killercoda").map_or("", |(own, _)| own)
    }

    fn said(&self, kind: Kind) -> Vec<String> {
        let notes = self.notes.iter().filter(|note| note.kind == kind);
        notes.map(|note| format!("{}: {}", note.place, note.message)).collect()
    }

    #[track_caller]
    fn assert_says(&self, kind: Kind, expected: &[&str]) {
        let said = self.said(kind);
        let is_same =
            said.len() == expected.len() && said.iter().zip(expected).all(|(said, part)| said.contains(part));
        assert!(is_same, "{said:#?}");
    }
}

#[track_caller]
fn assert_rewrites(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(page(text).text("intro.md").trim_end(), *expected, "from {text:?}");
        let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(page(&saved_on_windows).files, page(text).files);
    }
}
