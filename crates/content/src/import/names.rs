//! Readable names for labs, steps and images.

use std::collections::BTreeSet;

use labyard_api::names;

use super::text::one_line;

/// The longest name that can be a label's value.
const LAB_NAME: usize = 63;
const STEP_ID: usize = 40;

/// A name of its own for each scenario, from its path in the tree. Base names alone would repeat.
pub fn lab_names(folders: &[String]) -> Vec<String> {
    let mut taken = Taken::default();
    let name = |folder: &String| match slug(folder) {
        name if name.is_empty() || name.len() > LAB_NAME => taken.claim(&names::hashed(folder, &[folder])),
        name => taken.claim(&name),
    };
    folders.iter().map(name).collect()
}

#[derive(Default)]
pub(super) struct Taken(BTreeSet<String>);

impl Taken {
    /// `wanted`, with a number if somebody has it already.
    pub fn claim(&mut self, wanted: &str) -> String {
        let numbered = (2..).map(|number| format!("{wanted}-{number}"));
        let mut candidates = std::iter::once(wanted.to_owned()).chain(numbered);
        candidates.find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

pub(super) fn slug(text: &str) -> String {
    let plain = text.to_lowercase().replace(['\'', '’'], "");
    let words = plain.split(|c: char| !c.is_alphanumeric());
    // What is left of a word without its accented letters would not be readable.
    words.filter(|word| !word.is_empty() && word.is_ascii()).collect::<Vec<_>>().join("-")
}

/// A title without a number of its own, such as "Step 2:".
pub(super) fn unnumbered(title: &str) -> &str {
    let number = pattern!(r"(?i)^(?:step[ ]*[0-9]+[ ]*[-:.)–—]?|[0-9]+[:.)]|[0-9]+[ ]+[-–—])[ ]+");
    &title[number.find(title).map_or(0, |found| found.end())..]
}

/// A title from the name of a step's file or folder, unless that is only `step1/text.md` or the like.
pub(super) fn title_from_path(path: &str) -> Option<String> {
    let is_generic = |name: &&str| {
        pattern!(r"(?i)^(?:steps?|text|index|readme|main|content|page)?[-_. 0-9]*$").is_match(name)
    };
    let name = path.trim_end_matches(".md").rsplit(['/', '\\']).find(|name| !is_generic(name))?;
    let words = one_line(&pattern!(r"(?i)^(?:step)?[-_0-9]+|[-_]").replace_all(name, " "));
    let mut letters = words.chars();
    Some(letters.next()?.to_uppercase().chain(letters).collect())
}

/// The first words of a step's title.
pub(super) fn step_id(title: &str, number: usize) -> String {
    let mut id = String::new();
    for word in slug(unnumbered(title)).split('-') {
        if id.len() + word.len() > STEP_ID {
            id = pattern!("-(?:(?:a|an|and|as|by|for|from|in|of|on|or|the|to|using|with|your)-)+$")
                .replace(&id, "")
                .into();
            break;
        }
        id.extend([word, "-"]);
    }
    match id.trim_end_matches('-') {
        "" => format!("step-{number}"),
        id if id.starts_with(|c: char| c.is_ascii_digit()) => format!("step-{id}"),
        id => id.to_owned(),
    }
}
