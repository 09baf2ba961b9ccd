//! Finds the column of users in a table, and the members in it.

use std::collections::HashMap;

use anyhow::{Result, bail};
use labyard_api::limits;

use super::{Duplicates, Hints, Row};
use crate::text;

const HEADINGS: [&str; 4] = ["user", "username", "login", "email"];
/// What learning platforms call them, for a file with none of [`HEADINGS`].
const PLATFORM_HEADINGS: [&str; 5] =
    ["loginid", "sisloginid", "emailaddress", "メールアドレス", "ユーザー名"];
/// Unlikely to be anybody's name, but not sure to head a column of users either.
const OTHER_HEADINGS: [&str; 16] = [
    "name",
    "names",
    "fullname",
    "id",
    "userid",
    "users",
    "usernames",
    "emails",
    "student",
    "students",
    "studentid",
    "members",
    "roster",
    "名前",
    "氏名",
    "学籍番号",
];
const FOOTERS: [&str; 5] = ["total", "totals", "sum", "count", "合計"];

/// A heading without its case, spaces and hyphens.
fn plain(heading: &str) -> String {
    heading
        .chars()
        .filter(|c| !matches!(c, ' ' | '-' | '_' | ':' | '*' | '#'))
        .flat_map(char::to_lowercase)
        .collect()
}

fn numbered_column(hints: &Hints) -> Option<usize> {
    hints.column.as_ref()?.parse::<usize>().ok()?.checked_sub(1)
}

/// The index of the header row, and the columns that it offers.
pub fn header(rows: &[Row], hints: &Hints) -> Option<(usize, Vec<usize>)> {
    let find = |headings: &[&str]| {
        rows.iter().take(100).enumerate().find_map(|(index, row)| {
            let offered = row.cells.iter().filter(|(_, cell)| is_among(headings, cell));
            let columns: Vec<_> = offered.map(|(&column, _)| column).collect();
            (!columns.is_empty()).then_some((index, columns))
        })
    };
    let usual = || find(&HEADINGS).or_else(|| find(&PLATFORM_HEADINGS));
    match (&hints.column, numbered_column(hints)) {
        _ if hints.no_header => None,
        (_, Some(column)) => usual().map(|(index, _)| (index, vec![column])),
        (Some(heading), None) => find(&[&plain(heading)]),
        (None, None) => usual(),
    }
}

pub fn find(rows: &[Row], hints: &Hints, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let Some(first) = rows.first() else { return Ok(Vec::new()) };
    let (head, column, body) = match header(rows, hints) {
        Some((index, columns)) => {
            let (title, head) = (&rows[..index], &rows[index]);
            let column = only_column(head, &columns)?;
            check_title(title, head, column, hints, notes)?;
            (Some(head), column, &rows[index + 1..])
        }
        None => (None, headless_column(first, &rows[1..], hints, notes)?, rows),
    };
    let mut seen: HashMap<String, (usize, &str)> = HashMap::new();
    let mut users = Vec::new();
    for row in body {
        let user = user(row, column, head, body.last().is_some_and(|last| last.number == row.number))?;
        let key = if hints.duplicates == Some(Duplicates::KeepCase) {
            user.to_owned()
        } else {
            user.to_lowercase()
        };
        let (number, (first, spelling)) = (row.number, *seen.entry(key).or_insert((row.number, user)));
        match hints.duplicates {
            _ if first == number => users.push(user.to_owned()),
            Some(_) => {}
            None if spelling == user => {
                bail!(
                    "row {number}: {user:?} is also on row {first}; pass --duplicates merge to count them once"
                )
            }
            None => bail!(
                "row {number}: {user:?} differs only in case from {spelling:?} on row {first}; pass --duplicates \
                 merge if they are one person, or --duplicates keep-case if they are two"
            ),
        }
    }
    Ok(users)
}

fn shown(row: &Row) -> String {
    let cells: Vec<_> =
        row.cells.values().take(8).map(|cell| cell.chars().take(40).collect::<String>()).collect();
    format!("{cells:?}")
}

fn has_space(row: &Row) -> bool {
    row.cells.values().any(|cell| cell.contains(char::is_whitespace))
}

fn has_heading(row: &Row) -> bool {
    row.cells.values().any(|cell| is_among(&OTHER_HEADINGS, cell))
}

fn is_among(headings: &[&str], cell: &str) -> bool {
    headings.contains(&&*plain(cell))
}

/// A member can be called `user`, or have that role, and must not turn those above into a title.
fn check_title(
    title: &[Row],
    head: &Row,
    column: usize,
    hints: &Hints,
    notes: &mut Vec<String>,
) -> Result<()> {
    let (number, above) = (head.number, head.number - 1);
    let heading = head.cells.get(&column).map_or("", String::as_str);
    // Then only a word in some other column makes this row the header.
    let is_unheaded = numbered_column(hints).is_some()
        && !is_among(&[&HEADINGS[..], &PLATFORM_HEADINGS, &OTHER_HEADINGS].concat(), heading);
    let tabular: Vec<_> =
        title.iter().filter(|row| row.cells.len() > 1 && row.cells.contains_key(&column)).collect();
    let is_in_a_table = match is_unheaded {
        true => !tabular.is_empty(),
        false => {
            hints.column.is_none()
                && (tabular.iter().any(|row| has_heading(row))
                    || tabular.len() > 1 && !tabular.iter().any(|row| has_space(row)))
        }
    };
    if is_in_a_table || title.len() > 1 && head.cells.len() == 1 && !title.iter().any(has_space) {
        bail!(
            "row {number}: {} could be a header or a member; pass --skip-rows 1-{above} if it is the header, or \
             else --no-header, with --skip-rows for any row that is not a member",
            shown(head)
        );
    }
    if is_unheaded {
        notes.push(format!("Left out row {number}, {}. If it is a member, pass --no-header.", shown(head)));
    }
    if !title.is_empty() {
        notes.push(format!(
            "Took row {number} for the header, and left out {} above it.",
            text::count(title.len(), "row")
        ));
    }
    Ok(())
}

fn only_column(head: &Row, columns: &[usize]) -> Result<usize> {
    if let [only] = columns {
        return Ok(*only);
    }
    let headings: Vec<_> = columns.iter().map(|column| &head.cells[column]).collect();
    let flag = |(column, heading): (&usize, &&String)| match headings
        .iter()
        .filter(|other| plain(other) == plain(heading))
        .count()
    {
        1 => format!("--column {heading:?}"),
        _ => format!("--column {}", column + 1),
    };
    let flags: Vec<_> = columns.iter().zip(&headings).map(flag).collect();
    bail!("row {}: more than one column could hold the users; pass {}", head.number, flags.join(" or "))
}

fn headless_column(first: &Row, rest: &[Row], hints: &Hints, notes: &mut Vec<String>) -> Result<usize> {
    let (number, cells) = (first.number, shown(first));
    let column = match (numbered_column(hints), &hints.column) {
        (Some(column), _) => column,
        (None, Some(heading)) => bail!("no column is headed {heading:?}; row {number} has {cells}"),
        (None, None) => match [first].into_iter().chain(rest).find(|row| row.cells.len() > 1) {
            None => first.cells.keys().next().copied().unwrap_or_default(),
            Some(row) => bail!(
                "row {}: there are several columns, {}, and no header says user, username, login or email; choose one \
                 with --column HEADING or --column NUMBER, or pass --delimiter none if each line is one name",
                row.number,
                shown(row)
            ),
        },
    };
    let is_title =
        first.cells.len() == 1 && has_space(first) && rest.len() > 1 && !rest.iter().any(has_space);
    if (has_heading(first) || is_title) && !hints.no_header {
        bail!(
            "row {number}: {cells} looks like a heading; pass --skip-rows {number} if it is, or --no-header if it is a member"
        );
    }
    if first.cells.len() > 1 && !hints.no_header && hints.skip_rows.is_empty() {
        notes.push(format!(
            "Took row {number}, {cells}, for a member. If it is a header, pass --skip-rows {number}."
        ));
    }
    Ok(column)
}

fn user<'a>(row: &'a Row, column: usize, head: Option<&Row>, is_last: bool) -> Result<&'a str> {
    let number = row.number;
    let refuse =
        |problem: &str| bail!("row {number}: {} {problem}, or pass --skip-rows {number}", shown(row));
    let Some(user) = row.cells.get(&column) else { return refuse("has no user; fill it in") };
    if let Some(head) = head {
        if row.cells.keys().any(|&column| column >= head.width) {
            return refuse(
                "has more columns than the header; quote the name, pass --delimiter none if each line is one name",
            );
        }
        if head.cells.get(&column).is_some_and(|heading| plain(heading) == plain(user)) {
            return refuse("repeats the header; remove it");
        }
    }
    let starts_a_footer =
        |cell: &String| cell.split([' ', ':']).next().is_some_and(|word| FOOTERS.contains(&&*plain(word)));
    if is_last && head.is_some() && row.cells.values().next().is_some_and(starts_a_footer) {
        return refuse("looks like a total; move it up if it is a member");
    }
    if user.contains(char::is_control) {
        return refuse("has a line break or a control character in the name; look for an unclosed quote");
    }
    if user.contains(char::REPLACEMENT_CHARACTER) {
        return refuse("has a character that cannot be read; pass the right --encoding");
    }
    if user.chars().all(|c| c.is_ascii_punctuation()) {
        return refuse("has no name, only punctuation; remove it");
    }
    if user.chars().count() > limits::USER {
        return refuse(&format!("has a name of over {} characters; shorten it", limits::USER));
    }
    Ok(user)
}
