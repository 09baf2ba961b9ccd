//! A YAML document that remembers the file and line of each of its fields.

use std::collections::BTreeMap;
use std::path::Path;

use labyard_api::yaml;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::source::{Fault, Place};

/// A field's name repeats those of all that enclose it. A longer one is not kept, and has the line of its parent.
const MAX_FIELD_BYTES: usize = 200;
/// After a field's name, for the first line of a `|` block. Only there are the text's lines also the file's.
const LITERAL: &str = "|";

#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    /// By field, written as Kubernetes writes it: `spec.steps[2].title`. The document itself is ``.
    origins: BTreeMap<String, Place>,
}

impl Document {
    /// Every document of a stream that is not empty.
    pub fn parse_all(text: &str, file: &Path) -> Result<Vec<Self>, Fault> {
        yaml::check_size(text).map_err(|error| Place::new(file, error.line).fault(error.message))?;
        let mut lines = lines_of_fields(text).into_iter();
        let mut documents = Vec::new();
        for document in serde_yaml::Deserializer::from_str(text) {
            let lines = lines.next().unwrap_or_default();
            let fault = |line: Option<usize>, message: String| {
                Place::new(file, line.or(lines.get("").copied()).unwrap_or(1)).fault(message)
            };
            let value = serde_yaml::Value::deserialize(document)
                .and_then(|mut value| value.apply_merge().map(|()| value))
                .map_err(|error| fault(error.location().map(|at| at.line()), format!("bad YAML: {error}")))?;
            let value =
                serde_json::to_value(value).map_err(|error| fault(None, format!("bad YAML: {error}")))?;
            if !value.is_null() {
                let origins =
                    lines.into_iter().map(|(field, line)| (field, Place::new(file, line))).collect();
                documents.push(Self { value, origins });
            }
        }
        Ok(documents)
    }

    /// A document that nobody wrote by hand.
    pub fn without_lines(value: Value, file: &Path) -> Self {
        Self { value, origins: BTreeMap::from([(String::new(), Place::new(file, 1))]) }
    }

    /// A document whose fields at `to` are those that this one has at `from`.
    pub fn moved(&self, value: Value, from: &str, to: &str) -> Self {
        let moved = self.origins.range(from.to_owned()..).map_while(|(field, origin)| {
            let rest = field.strip_prefix(from)?.trim_start_matches('.');
            Some((if rest.is_empty() { String::new() } else { child(to, rest) }, origin.clone()))
        });
        Self { value, origins: moved.collect() }
    }

    pub(crate) fn set_origin(&mut self, field: String, origin: Place) {
        self.origins.insert(field, origin);
    }

    /// Where `field` was written, or else the nearest field that encloses it.
    pub fn origin(&self, mut field: &str) -> Place {
        while !field.is_empty() && !self.origins.contains_key(field) {
            field = &field[..field.rfind(['.', '[']).unwrap_or(0)];
        }
        self.origins.get(field).cloned().unwrap_or_default()
    }

    pub fn fault(&self, field: &str, message: impl Into<String>) -> Fault {
        self.origin(field).fault(message)
    }

    /// A fault in the `line`th line of a field's text.
    pub(crate) fn fault_within(&self, field: &str, line: usize, message: &str) -> Fault {
        match self.origins.get(&format!("{field}{LITERAL}")) {
            Some(first) => Place::new(&first.file, first.line + line - 1).fault(message),
            None if line == 1 => self.fault(field, message),
            None => self.fault(field, format!("{message}, in line {line} of its text")),
        }
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_path_to_error::deserialize(&self.value).map_err(|error| {
            let (field, message) = (error.path().to_string(), error.inner().to_string());
            let fix = match message.as_str() {
                empty if empty.starts_with("invalid type: null") => "; give it a value",
                retyped if retyped.ends_with("expected a string") => "; put it in quotes",
                single if single.ends_with("expected a sequence") => "; put it in [brackets]",
                _ => "",
            };
            let place = if field == "." { String::new() } else { format!("{}: ", last_key(&field)) };
            self.fault(&field, format!("{place}{message}{fix}"))
        })
    }
}

/// The items of a list, and none of anything else.
pub fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}

pub fn child(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// What to call a field once its file and line are given.
pub fn last_key(field: &str) -> &str {
    field.rsplit('.').next().unwrap_or(field)
}

/// For each document, the line on which each field starts. Syntax errors are left to `serde_yaml`.
fn lines_of_fields(text: &str) -> Vec<BTreeMap<String, usize>> {
    enum Within {
        List { next: usize },
        Map { key: Option<String> },
    }
    let mut documents: Vec<BTreeMap<String, usize>> = Vec::new();
    let mut open: Vec<(String, Within)> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (scalar, opens) = match &event {
            Event::Scalar(scalar, ..) => (&**scalar, None),
            Event::Alias(_) => ("", None),
            Event::SequenceStart(..) => ("", Some(Within::List { next: 0 })),
            Event::MappingStart(..) => ("", Some(Within::Map { key: None })),
            Event::SequenceEnd | Event::MappingEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let mut field = match open.last_mut() {
            None => {
                documents.push(BTreeMap::new());
                String::new()
            }
            Some((list, Within::List { next })) => format!("{list}[{}]", std::mem::replace(next, *next + 1)),
            Some((map, Within::Map { key })) => match key.take() {
                Some(field) => field,
                None => key.insert(child(map, scalar)).clone(),
            },
        };
        if field.len() > MAX_FIELD_BYTES {
            field = field[..field.ceil_char_boundary(MAX_FIELD_BYTES)].to_owned();
        } else if let Some(lines) = documents.last_mut() {
            lines.entry(field.clone()).or_insert(span.start.line());
            if let Event::Scalar(text, ScalarStyle::Literal, ..) = &event {
                // The span starts at the first line that is not blank.
                let blank = text.chars().take_while(|&c| c == '\n').count();
                lines.insert(format!("{field}{LITERAL}"), span.start.line().saturating_sub(blank));
            }
        }
        open.extend(opens.map(|within| (field, within)));
    }
    documents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_keep_their_lines_across_a_stream() {
        let text = "a: 1\n---\n# empty\n---\nsteps:\n  - {id: x}\n  - id: y\n    title:\n      z\n";
        let documents = Document::parse_all(text, Path::new("f")).unwrap();
        let lines = ["steps[0].id", "steps[1].title", "steps[1].absent", "absent"]
            .map(|f| documents[1].origin(f).line);
        assert_eq!(lines, [6, 8, 7, 5]);
    }

    #[test]
    fn bad_yaml_is_refused_with_its_line() {
        assert_eq!(Document::parse_all("a: 1\nb: c: d\n", Path::new("f")).unwrap_err().place.line, 2);
        assert!(
            Document::parse_all("a: 1\na: 2\n", Path::new("f")).unwrap_err().message.contains("duplicate")
        );
    }
}
