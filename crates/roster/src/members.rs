//! Finds the column of users in a table, and the members in it.

use std::collections::HashMap;

use anyhow::{Result, bail};
use labyard_api::{Member, limits};

use crate::labels::Labels;
use crate::platforms::{FOOTERS, OTHER_HEADINGS, Platform, USERS, plain, plain_chars};
use crate::{Hints, Row, count, numbered, trim};

fn numbered_column(hints: &Hints) -> Option<usize> {
    numbered(hints.column.as_ref()?)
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
    let usual = || USERS.into_iter().find_map(&find);
    match (&hints.column, numbered_column(hints)) {
        _ if hints.no_header => None,
        (_, Some(column)) => usual().map(|(index, _)| (index, vec![column])),
        (Some(heading), None) => find(&[&plain(heading)]),
        (None, None) => usual(),
    }
}

pub fn find(rows: &[Row], hints: &Hints, notes: &mut Vec<String>) -> Result<Vec<Member>> {
    let Some(first) = rows.first() else { return Ok(Vec::new()) };
    let (head, column, body) = match header(rows, hints) {
        Some((index, columns)) => {
            let (title, head) = (&rows[..index], &rows[index]);
            let column = only_column(head, &columns)?;
            if Platform::of(head).is_none() {
                check_title(title, head, column, hints, notes)?;
            }
            if !title.is_empty() {
                let above = count(title.len(), "row");
                notes
                    .push(format!("Took row {} for the header, and left out {above} above it.", head.number));
            }
            (Some(head), column, &rows[index + 1..])
        }
        None => (None, headless_column(first, &rows[1..], hints, notes)?, rows),
    };
    let platform = head.and_then(Platform::of);
    let body = match platform.zip(head) {
        Some((platform, head)) => learners(platform, head, body, notes),
        None => body.iter().collect(),
    };
    let labels = Labels::find(head, &body, column, hints)?;
    let users = users(&body, column, platform.map_or("", |platform| platform.prefix), head)?;
    Ok(distinct(users, hints)?.into_iter().map(|(user, row)| labels.member(user, row)).collect())
}

/// The rows without those that the platform adds.
fn learners<'a>(platform: &Platform, head: &Row, body: &'a [Row], notes: &mut Vec<String>) -> Vec<&'a Row> {
    let next_section = body.iter().position(|row| platform.has_sections && row.cells.len() == 1);
    let (table, sections) = body.split_at(next_section.unwrap_or(body.len()));
    let marks = platform.not_learners(head);
    let (others, learners): (Vec<_>, Vec<_>) =
        table.iter().partition(|row| marks.iter().any(|&(column, cell)| row.cell(column) == cell));
    let title = platform.title;
    for row in others {
        notes.push(format!("Left out row {}, {}, which is no learner in {title}.", row.number, row.shown()));
    }
    if let Some(row) = sections.first() {
        notes.push(format!("Stopped at row {}, {}, the next section of {title}.", row.number, row.shown()));
    }
    learners
}

/// Each row's user. A refusal names every row that has none, so that one more run is enough.
fn users<'a>(
    body: &[&'a Row],
    column: usize,
    prefix: &str,
    head: Option<&Row>,
) -> Result<Vec<(&'a str, &'a Row)>> {
    let (mut users, mut bad) = (Vec::new(), Vec::new());
    for (index, &row) in body.iter().enumerate() {
        let user = row.cell(column).strip_prefix(prefix).map_or(row.cell(column), trim);
        match problem(user, row, column, head, index + 1 == body.len()) {
            None => users.push((user, row)),
            Some(problem) => bad.push((row, problem)),
        }
    }
    let Some((first, problem)) = bad.first() else { return Ok(users) };
    let numbers: Vec<_> = bad.iter().map(|(row, _)| row.number).collect();
    let ranges = numbers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        only => only.iter().map(usize::to_string).collect(),
    });
    let ranges = ranges.collect::<Vec<_>>().join(",");
    let others = match bad.len() - 1 {
        0 => String::new(),
        more => format!(" to leave out this and {} that cannot be read", count(more, "other row")),
    };
    bail!("row {}: {} {problem}, or pass --skip-rows {ranges}{others}", first.number, first.shown())
}

/// The first row of each user.
fn distinct<'a>(users: Vec<(&'a str, &'a Row)>, hints: &Hints) -> Result<Vec<(&'a str, &'a Row)>> {
    let mut seen: HashMap<String, (usize, &str)> = HashMap::with_capacity(users.len());
    let mut distinct = Vec::new();
    for (user, row) in users {
        let key = if hints.keeps_case() { user.to_owned() } else { user.to_lowercase() };
        let (number, (first, spelling)) = (row.number, *seen.entry(key).or_insert((row.number, user)));
        match hints.duplicates {
            _ if first == number => distinct.push((user, row)),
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
    Ok(distinct)
}

fn has_space(row: &Row) -> bool {
    row.cells.values().any(|cell| cell.contains(char::is_whitespace))
}

fn has_heading(row: &Row) -> bool {
    row.cells.values().any(|cell| is_among(OTHER_HEADINGS, cell))
}

fn is_among(headings: &[&str], cell: &str) -> bool {
    headings.iter().any(|heading| plain_chars(cell).eq(heading.chars()))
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
    // Then only a word in some other column makes this row the header.
    let is_unheaded = numbered_column(hints).is_some()
        && !USERS.into_iter().chain([OTHER_HEADINGS]).any(|headings| is_among(headings, head.cell(column)));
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
            head.shown()
        );
    }
    if is_unheaded {
        notes.push(format!("Left out row {number}, {}. If it is a member, pass --no-header.", head.shown()));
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
        .filter(|other| plain_chars(other).eq(plain_chars(heading)))
        .count()
    {
        1 => format!("--column {heading:?}"),
        _ => format!("--column {}", column + 1),
    };
    let flags: Vec<_> = columns.iter().zip(&headings).take(8).map(flag).collect();
    bail!("row {}: more than one column could hold the users; pass {}", head.number, flags.join(" or "))
}

fn headless_column(first: &Row, rest: &[Row], hints: &Hints, notes: &mut Vec<String>) -> Result<usize> {
    let (number, cells) = (first.number, first.shown());
    let column = match (numbered_column(hints), &hints.column) {
        (Some(column), _) => column,
        (None, Some(heading)) => bail!("no column is headed {heading:?}; row {number} has {cells}"),
        (None, None) => match [first].into_iter().chain(rest).find(|row| row.cells.len() > 1) {
            None => first.cells.keys().next().copied().unwrap_or_default(),
            Some(row) => bail!(
                "row {}: there are several columns, {}, and no header says user, username, login or email; choose one \
                 with --column HEADING or --column NUMBER, or pass --delimiter none if each line is one name",
                row.number,
                row.shown()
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
    let follows_skipped_rows = hints.skip_rows.iter().any(|rows| *rows.start() < number);
    if !hints.no_header && !follows_skipped_rows {
        notes.push(format!(
            "Took row {number}, {cells}, for a member. If it is a header, pass --skip-rows {number}."
        ));
    }
    Ok(column)
}

/// What keeps the row from being a member, and how to mend it.
fn problem(user: &str, row: &Row, column: usize, head: Option<&Row>, is_last: bool) -> Option<String> {
    let starts_a_footer =
        |cell: &String| cell.split([' ', ':']).next().is_some_and(|word| is_among(FOOTERS, word));
    let problem = if user.is_empty() {
        "has no user; fill it in"
    } else if head.is_some_and(|head| row.cells.keys().any(|&column| column >= head.width)) {
        "has more columns than the header; quote the name, pass --delimiter none if each line is one name"
    } else if head
        .and_then(|head| head.cells.get(&column))
        .is_some_and(|heading| plain_chars(heading).eq(plain_chars(user)))
    {
        "repeats the header; remove it"
    } else if is_last && head.is_some() && row.cells.values().next().is_some_and(starts_a_footer) {
        "looks like a total; move it up if it is a member"
    } else if user.contains(char::is_control) {
        "has a line break or a control character in the name; look for an unclosed quote"
    } else if user.contains(char::REPLACEMENT_CHARACTER) {
        "has a character that cannot be read; pass the right --encoding"
    } else if user.chars().all(|c| c.is_ascii_punctuation()) {
        "has no name, only punctuation; remove it"
    } else if user.chars().count() > limits::USER {
        return Some(format!("has a name of over {} characters; shorten it", limits::USER));
    } else {
        return None;
    };
    Some(problem.to_owned())
}
