//! Reads a roster as people save them. `table` turns bytes into rows, and `members` finds the users in those,
//! with the help of what `platforms` knows.
//!
//! What cannot be told for sure is refused, with the row and the flag that settles it.

mod budget;
mod labels;
mod members;
mod platforms;
mod table;
#[cfg(test)]
mod tests;
mod workbook_size;
mod zeros;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use labyard_api::{Member, limits};

pub use crate::budget::FILE_BYTES;

/// A row that is not blank.
struct Row {
    /// From 1, as the editor or the spreadsheet shows it.
    number: usize,
    /// The cells that are not empty, by column from 0.
    cells: BTreeMap<usize, String>,
    /// With the empty cells that were written out.
    width: usize,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(&column).map_or("", String::as_str)
    }

    /// Enough of it to be recognised in a message.
    fn shown(&self) -> String {
        let cells: Vec<_> =
            self.cells.values().take(8).map(|cell| cell.chars().take(40).collect::<String>()).collect();
        format!("{cells:?}")
    }
}

/// The flags that settle what a file leaves open.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "When the roster is ambiguous")]
pub struct Hints {
    /// The column of users: its heading, or its number from 1
    #[arg(long, value_name = "HEADING|N")]
    column: Option<String>,
    /// The column of full names, or none. Repeat it to join several
    #[arg(long, value_name = "HEADING|N")]
    name_column: Vec<String>,
    /// The column of groups, or none. Repeat it to join several
    #[arg(long, value_name = "HEADING|N")]
    group_column: Vec<String>,
    /// The first row is a member too
    #[arg(long)]
    no_header: bool,
    /// Rows to leave out, such as 1,7-9
    #[arg(long, value_name = "ROWS", value_delimiter = ',', value_parser = rows)]
    skip_rows: Vec<RangeInclusive<usize>>,
    /// Accept a member who appears twice
    #[arg(long, value_name = "HOW")]
    duplicates: Option<Duplicates>,
    /// What separates the columns
    #[arg(long)]
    delimiter: Option<Delimiter>,
    /// The file's encoding, such as shift_jis or windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

impl Hints {
    /// Whether users that differ only in case are different people.
    pub fn keeps_case(&self) -> bool {
        self.duplicates == Some(Duplicates::KeepCase)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Duplicates {
    /// Keep the first, also of names that differ only in case
    Merge,
    /// Keep the first, but take names that differ in case for different people
    KeepCase,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Delimiter {
    Comma,
    Semicolon,
    Tab,
    Pipe,
    /// Each line is one name
    None,
}

/// The column, from 0, that a flag gives by its number and not by its heading.
fn numbered(choice: &str) -> Option<usize> {
    choice.parse::<usize>().ok()?.checked_sub(1)
}

/// A number and its noun: `1 row`, `2 rows`.
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'))
}

fn rows(text: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.trim().parse()?..=last.trim().parse()?)
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let label = if label.eq_ignore_ascii_case("cp932") { "shift_jis" } else { label };
    Encoding::for_label_no_replacement(label.as_bytes())
        .context("try utf-8, utf-16le, shift_jis or windows-1252")
}

#[derive(Debug, Default)]
pub struct Roster {
    pub members: Vec<Member>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

/// The caller reads the file, and refuses one of more than [`FILE_BYTES`].
pub fn parse(bytes: &[u8], hints: &Hints) -> Result<Roster> {
    let mut notes = Vec::new();
    let rows = table::read(bytes, hints, &mut notes)?;
    let members = members::find(&rows, hints, &mut notes)?;
    match members.len() {
        0 => bail!("it lists no members"),
        count if count > limits::MEMBERS => {
            bail!("it lists {count} members, and the limit for one class is {}; split it", limits::MEMBERS)
        }
        _ => Ok(Roster { members, notes }),
    }
}
