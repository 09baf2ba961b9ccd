//! What an import says about the places where the lab differs from the scenario.

use crate::source::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// The scenario has something that the lab lacks.
    LeftOut,
    /// The scenario has a fault of its own, such as a missing file.
    Warning,
    /// The lab does it in another way.
    Changed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub kind: Kind,
    /// In the scenario, with the file's path from the root of the tree.
    pub place: Place,
    pub message: String,
}

#[derive(Default)]
pub(super) struct Notes(Vec<Note>);

impl Notes {
    pub fn left_out(&mut self, place: &Place, message: impl Into<String>) {
        self.add(Kind::LeftOut, place, message);
    }

    pub fn warn(&mut self, place: &Place, message: impl Into<String>) {
        self.add(Kind::Warning, place, message);
    }

    pub fn changed(&mut self, place: &Place, message: impl Into<String>) {
        self.add(Kind::Changed, place, message);
    }

    pub fn add(&mut self, kind: Kind, place: &Place, message: impl Into<String>) {
        self.0.push(Note { kind, place: place.clone(), message: message.into() });
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The gravest first, and each once.
    pub fn sorted(mut self) -> Vec<Note> {
        self.0.sort();
        self.0.dedup();
        self.0
    }
}
