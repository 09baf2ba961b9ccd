//! What became of each scenario, as text or as data.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use labyard_content::import::{Kind, Note};
use labyard_content::source::Fault;
use serde::Serialize;

use crate::text;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    complete: usize,
    incomplete: usize,
    failed: usize,
    scenarios: Vec<Scenario>,
    /// About the tree itself.
    notes: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Scenario {
    scenario: String,
    /// The lab's folder, unless the import failed.
    lab: Option<String>,
    result: Outcome,
    error: Option<String>,
    notes: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Complete,
    Incomplete,
    Failed,
}

#[derive(Serialize)]
struct Entry {
    kind: Kind,
    file: String,
    line: usize,
    message: String,
}

impl Scenario {
    pub fn new(dir: &Path, folder: &str, lab: PathBuf, outcome: Result<Vec<Note>>) -> Self {
        let scenario = shown(dir, folder);
        match outcome {
            Ok(notes) => {
                let is_complete = notes.iter().all(|note| note.kind != Kind::LeftOut);
                Self {
                    scenario,
                    lab: Some(lab.display().to_string()),
                    result: if is_complete { Outcome::Complete } else { Outcome::Incomplete },
                    error: None,
                    notes: entries(notes, dir),
                }
            }
            Err(error) => {
                let error = match error.downcast_ref::<Fault>() {
                    Some(Fault { place, message }) => {
                        format!("{}:{}: {message}", shown(dir, &place.file), place.line)
                    }
                    None => format!("{error:#}"),
                };
                Self { scenario, lab: None, result: Outcome::Failed, error: Some(error), notes: Vec::new() }
            }
        }
    }
}

impl Report {
    pub fn new(notes: Vec<Note>, dir: &Path) -> Self {
        Self { complete: 0, incomplete: 0, failed: 0, scenarios: Vec::new(), notes: entries(notes, dir) }
    }

    pub fn add(&mut self, scenario: Scenario) {
        *match scenario.result {
            Outcome::Complete => &mut self.complete,
            Outcome::Incomplete => &mut self.incomplete,
            Outcome::Failed => &mut self.failed,
        } += 1;
        self.scenarios.push(scenario);
    }

    pub fn exit_code(&self) -> ExitCode {
        match (self.failed, self.incomplete) {
            (0, 0) => ExitCode::SUCCESS,
            (0, _) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for Scenario { scenario, lab, result, error, notes } in &self.scenarios {
            let lab = lab.as_deref().unwrap_or_default();
            lines.push(text::line(&match result {
                Outcome::Complete => format!("{scenario} -> {lab}: nothing lost"),
                Outcome::Incomplete => format!("{scenario} -> {lab}: something left out"),
                Outcome::Failed => format!("{scenario}: not imported"),
            }));
            lines.extend(error.iter().map(|error| text::indent(&format!("error     {error}"), 2)));
            lines.extend(note_lines(notes));
            lines.push(String::new());
        }
        if !self.notes.is_empty() {
            lines.push("Outside the scenarios".to_owned());
            lines.extend(note_lines(&self.notes));
            lines.push(String::new());
        }
        let Self { complete, incomplete, failed, .. } = self;
        let all = text::count(self.scenarios.len(), "scenario");
        lines.push(format!(
            "{all}: {complete} with nothing lost, {incomplete} with something left out, {failed} not imported"
        ));
        lines.join("\n")
    }
}

fn entries(notes: Vec<Note>, dir: &Path) -> Vec<Entry> {
    let entry = |Note { kind, place, message }| Entry {
        kind,
        file: shown(dir, place.file),
        line: place.line,
        message,
    };
    notes.into_iter().map(entry).collect()
}

/// One line for all the places in a file where the same thing happened.
fn note_lines(notes: &[Entry]) -> Vec<String> {
    let mut lines = Vec::new();
    for of_file in notes.chunk_by(|a, b| (a.kind, &a.file) == (b.kind, &b.file)) {
        let mut sorted: Vec<_> = of_file.iter().collect();
        sorted.sort_by_key(|note| &note.message);
        let mut alike: Vec<_> = sorted.chunk_by(|a, b| a.message == b.message).collect();
        alike.sort_by_key(|notes| notes[0].line);
        for notes in alike {
            let Entry { kind, file, message, .. } = notes[0];
            let kind = match kind {
                Kind::LeftOut => "left out",
                Kind::Warning => "warning",
                Kind::Changed => "changed",
            };
            let numbers: Vec<_> = notes.iter().map(|note| note.line.to_string()).collect();
            lines.push(text::line(&format!("  {kind:<9} {file}:{}: {message}", numbers.join(","))));
        }
    }
    lines
}

/// A path of the tree as the user would type it.
fn shown(dir: &Path, path: impl AsRef<Path>) -> String {
    dir.components().chain(path.as_ref().components()).collect::<PathBuf>().display().to_string()
}
