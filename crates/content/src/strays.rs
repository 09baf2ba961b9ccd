//! Names the files of a lab folder that would otherwise be left out in silence.

use std::collections::BTreeSet;

use crate::document::{Document, items};
use crate::folder::{Folder, is_known};
use crate::source::Fault;

/// Beyond this many, files are only counted.
const NAMED: usize = 20;
/// What a folder may hold for the people who keep it.
const FOR_AUTHORS: [&str; 5] = ["README", "LICENSE", "LICENCE", "NOTICE", "CHANGELOG"];

pub fn warnings(folder: &Folder, outline: &Document) -> Vec<Fault> {
    let unknown = folder.files().map(|(path, _)| path).filter(|path| !is_known(path));
    let mut strays: BTreeSet<&str> = unknown.chain(folder.unread.iter().map(String::as_str)).collect();
    strays.retain(|path| !FOR_AUTHORS.iter().any(|name| path.to_uppercase().starts_with(name)));
    let mut warnings: Vec<_> =
        strays.iter().take(NAMED).map(|path| folder.fault(path, 1, advice(path))).collect();
    if let Some(next) = strays.iter().nth(NAMED) {
        let message =
            format!("this is left out of the lab too, and so are {} more", strays.len() - NAMED - 1);
        warnings.push(folder.fault(next, 1, message));
    }
    for (index, step) in items(outline.value.get("steps")).enumerate() {
        let id = step["id"].as_str().unwrap_or_default();
        let has = |start: &str| {
            let start = format!("steps/{id}/{start}");
            folder.files().any(|(path, _)| path.starts_with(&start))
        };
        if has("wrong/") && !has("check.sh") && !has("verify.sh") && step.get("quiz").is_none() {
            let message =
                format!("step `{id}` has wrong answers but no check.sh, so it is a page that anybody passes");
            warnings.push(outline.fault(&format!("steps[{index}].id"), message));
        }
    }
    warnings
}

fn advice(path: &str) -> &'static str {
    if path.starts_with("assets/") {
        "this is left out of the lab; name it under `files:` in lab.yaml to copy it into the machine"
    } else {
        "this is left out of the lab: it is no file of a lab folder, and no text shows it as an image"
    }
}
