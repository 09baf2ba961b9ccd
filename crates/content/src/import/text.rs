//! A scenario's text, which knows the line of each offset.

use regex::{Captures, Regex};

use crate::source::Place;

/// The limit on a title.
pub(super) const TITLE: usize = 200;

pub(super) struct Text {
    /// From the root of the tree.
    pub file: String,
    pub content: String,
    first_line: usize,
    line_ends: Vec<usize>,
}

impl Text {
    pub fn new(file: &str, first_line: usize, content: String) -> Self {
        let line_ends = content.match_indices('\n').map(|(offset, _)| offset).collect();
        Self { file: file.to_owned(), content, first_line, line_ends }
    }

    /// The same lines with other content.
    pub fn with(&self, content: String) -> Self {
        Self::new(&self.file, self.first_line, content)
    }

    /// `rewrite` takes a match and its offset, and gives None if it is to stay.
    pub fn replace(
        &self,
        pattern: &Regex,
        mut rewrite: impl FnMut(&Captures<'_>, usize) -> Option<String>,
    ) -> Self {
        let content = pattern.replace_all(&self.content, |found: &Captures<'_>| {
            found
                .get(0)
                .and_then(|whole| rewrite(found, whole.start()))
                .unwrap_or_else(|| found[0].to_owned())
        });
        self.with(content.into())
    }

    pub fn place(&self, offset: usize) -> Place {
        self.line(self.line_ends.partition_point(|&end| end < offset))
    }

    /// The place of a line, counted from 0.
    pub fn line(&self, index: usize) -> Place {
        Place::new(&self.file, self.first_line + index)
    }
}

/// Word boundaries are ASCII, with which a search stays fast in any language.
#[expect(clippy::expect_used, reason = "every pattern is a constant that a test uses")]
pub(super) fn compile(pattern: &str) -> Regex {
    Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("a valid pattern")
}

/// A capture group's text, which is empty if it took no part in the match.
pub(super) fn group<'a>(captures: &Captures<'a>, name: &str) -> &'a str {
    captures.name(name).map_or("", |found| found.as_str())
}

pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// At most `limit` characters, of which the last shows a cut.
pub(super) fn shorten(text: &str, limit: usize) -> String {
    match text.chars().count() > limit {
        true => text.chars().take(limit - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

/// One word for a shell, in which `text` stays text.
pub(super) fn shell_word(text: &str) -> String {
    match pattern!("^[A-Za-z0-9/._-]+$").is_match(text) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
