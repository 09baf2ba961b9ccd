//! Data goes to stdout and progress to stderr. Both are cleaned of terminal escapes on the way out.

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::text;

/// The reader of stdout has gone, as under `| head`. The command ends without a message.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct Closed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        let text = match self {
            Self::Json => escape_controls(&serde_json::to_string_pretty(value)?) + "\n",
            Self::Yaml => labyard_api::yaml::to_string(value)?,
        };
        raw(text.as_bytes())
    }

    /// Prints one document of a stream.
    pub fn print_document(self, value: &impl Serialize) -> Result<()> {
        if self == Self::Yaml {
            raw(b"---\n")?;
        }
        self.print(value)
    }
}

/// JSON allows DEL, C1 controls and direction marks to stand bare in a string, where a terminal obeys them.
fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if matches!(character, '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Several objects as the one that kubectl would print, and would accept back.
pub fn list(items: &[impl Serialize]) -> serde_json::Value {
    serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// Prints text and a newline on stdout.
pub fn print(text: impl AsRef<str>) -> Result<()> {
    raw((text::block(text.as_ref()) + "\n").as_bytes())
}

/// Prints a line of progress on stderr. Work goes on even if nobody is there to read it.
pub fn note(text: impl AsRef<str>) {
    let _ = io::stderr().write_all((text::block(text.as_ref()) + "\n").as_bytes());
}

/// Prints on stderr a problem that does not stop the command.
pub fn warn(problem: impl std::fmt::Display) {
    note(format!("warning: {problem}"));
}

/// Writes bytes to stdout as they are.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        result => Ok(result?),
    }
}

/// The terminal's columns and rows, or the classic size if it does not say.
pub fn terminal_size() -> (u16, u16) {
    crossterm::terminal::size().ok().filter(|&(columns, rows)| columns > 0 && rows > 0).unwrap_or((80, 24))
}

/// Lines up columns as kubectl does. The header may be empty.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header.to_vec());
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| text::line(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_around_wide_characters() {
        let rows = [["山田", "Ready"], ["a\nb", "Failed"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&["USER", "PHASE"], rows), "USER   PHASE\n山田   Ready\na b    Failed");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let value = "a\u{9b}b\u{202e}\x1b";
        let json = escape_controls(&serde_json::to_string(value).unwrap());
        assert!(json.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), value);
    }
}
