//! Finds members' names and groups. They are only shown, so nothing in them is a reason to refuse a roster.

use anyhow::{Context, Result};
use labyard_api::{Member, limits};

use crate::platforms::{self, GROUPS, NAMES, plain};
use crate::{Hints, Row, numbered};

/// The columns that names and groups are made of.
pub struct Labels {
    name: Vec<usize>,
    group: Vec<usize>,
}

impl Labels {
    pub fn find(head: Option<&Row>, body: &[&Row], user_column: usize, hints: &Hints) -> Result<Self> {
        let known = |table: &[&[&str]]| {
            let column =
                |heading: &&str| platforms::column(head?, heading).filter(|&found| found != user_column);
            table.iter().find_map(|headings| headings.iter().map(column).collect()).unwrap_or_default()
        };
        let given = |choice: &str| match numbered(choice) {
            Some(column) => head.iter().chain(body).any(|row| column < row.width).then_some(column),
            None => platforms::column(head?, &plain(choice)),
        };
        let columns = |flag: &str, choices: &[String], table: &[&[&str]]| -> Result<Vec<usize>> {
            let missing = |choice: &str| {
                let first = head.iter().chain(body).next().map(|row| row.shown()).unwrap_or_default();
                format!(
                    "there is no column {choice:?} for {flag}; give a heading or a number from 1 among {first}"
                )
            };
            match choices {
                [] => Ok(known(table)),
                [only] if only == "none" => Ok(Vec::new()),
                _ => choices.iter().map(|choice| given(choice).with_context(|| missing(choice))).collect(),
            }
        };
        Ok(Self {
            name: columns("--name-column", &hints.name_column, NAMES)?,
            group: columns("--group-column", &hints.group_column, GROUPS)?,
        })
    }

    pub fn member(&self, user: &str, row: &Row) -> Member {
        Member { user: user.to_owned(), name: label(row, &self.name), group: label(row, &self.group) }
    }
}

fn label(row: &Row, columns: &[usize]) -> Option<String> {
    let parts: Vec<&str> =
        columns.iter().filter_map(|column| row.cells.get(column)).map(String::as_str).collect();
    let text: String =
        parts.join(" ").replace(char::is_control, " ").trim().chars().take(limits::LABEL).collect();
    (!text.is_empty()).then_some(text)
}
