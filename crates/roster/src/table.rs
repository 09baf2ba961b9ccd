//! Turns a workbook, or text in any encoding and with any delimiter, into rows of trimmed cells.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail};
use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, WINDOWS_1252};

use crate::budget::{Budget, ROW_BYTES, check_width};
use crate::workbook_size::{self, NOT_A_WORKBOOK};
use crate::{Delimiter, Hints, Row, members, trim, zeros};

/// Enough to find a header beneath any title.
const SAMPLE_ROWS: usize = 100;
const READ_AHEAD: usize = 4096;

pub fn read(bytes: &[u8], hints: &Hints, notes: &mut Vec<String>) -> Result<Vec<Row>> {
    if bytes.starts_with(b"PK\x03\x04") {
        return workbook(bytes, hints, notes);
    }
    if bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("this is an old or password-protected workbook; save it as xlsx or CSV");
    }
    let text = decode(bytes, hints.encoding, notes)?;
    split(&text, hints.delimiter.unwrap_or_else(|| delimiter(&text, hints)), hints).collect()
}

fn is_kept(number: usize, hints: &Hints) -> bool {
    !hints.skip_rows.iter().any(|rows| rows.contains(&number))
}

fn decode(bytes: &[u8], given: Option<&'static Encoding>, notes: &mut Vec<String>) -> Result<String> {
    let (text, encoding, _) = given.unwrap_or_else(|| guess(bytes)).decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let name = encoding.name();
    if let Some(offset) = text.find('\0') {
        bail!(
            "row {}: this is not text, unless it is --encoding utf-16le",
            text[..offset].matches('\n').count() + 1
        );
    }
    if given.is_none() && encoding.output_encoding() != UTF_8 {
        let sample = text.lines().find(|line| !line.is_ascii()).unwrap_or_default();
        let sample: String = sample.chars().take(200).collect();
        notes.push(format!("Read as {name}, as in {sample:?}. If that is wrong, pass --encoding."));
    }
    Ok(text)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    // The detector tries dozens of encodings on every byte, which takes longer than all the rest of the reading.
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // The detector takes a few kanji for Western text. Western text misread as Shift-JIS has no word without ASCII.
    let is_japanese = |word: &str| word.chars().count() > 1 && !word.contains(|c: char| c.is_ascii());
    let japanese = || SHIFT_JIS.decode_without_bom_handling_and_without_replacement(bytes);
    let has_japanese =
        || japanese().is_some_and(|text| text.split(|c: char| !c.is_alphabetic()).any(is_japanese));
    match detector.guess(None, Utf8Detection::Allow) {
        guess if guess == WINDOWS_1252 && has_japanese() => SHIFT_JIS,
        guess => guess,
    }
}

/// The delimiter that shows the widest header, or else that splits the most.
fn delimiter(text: &str, hints: &Hints) -> Delimiter {
    let merit = |&delimiter: &Delimiter| {
        let rows: Vec<_> = split(text, delimiter, hints).take(SAMPLE_ROWS).map_while(Result::ok).collect();
        let header = members::header(&rows, hints).map(|(index, _)| rows[index].width);
        (header, rows.iter().filter(|row| row.width > 1).count())
    };
    let candidates = [Delimiter::Pipe, Delimiter::Tab, Delimiter::Semicolon, Delimiter::Comma];
    candidates.into_iter().max_by_key(merit).unwrap_or(Delimiter::Comma)
}

fn split(text: &str, delimiter: Delimiter, hints: &Hints) -> impl Iterator<Item = Result<Row>> {
    let byte = match delimiter {
        Delimiter::Comma => b',',
        Delimiter::Semicolon => b';',
        Delimiter::Tab => b'\t',
        Delimiter::Pipe => b'|',
        Delimiter::None => 0,
    };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(byte)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(READ_AHEAD)
        .from_reader(text.as_bytes().take(0));
    let (mut record, mut budget) = (csv::StringRecord::new(), Budget::default());
    let mut next_row = move || {
        loop {
            // The reader holds a whole row before it can be counted, at many times its size if the cells are short.
            reader.get_mut().set_limit((ROW_BYTES + READ_AHEAD) as u64);
            let (line, is_row) = (reader.position().line(), reader.read_record(&mut record));
            if reader.get_ref().limit() == 0 {
                bail!(
                    "row {line}: it is over the limit of {} MiB; look for an unclosed quote",
                    ROW_BYTES >> 20
                );
            }
            if !is_row? {
                return Ok(None);
            }
            let start = record.position().cloned().unwrap_or_else(csv::Position::new);
            // A record's position is that of the blank lines before it.
            let blanks =
                text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
            let number = start.line() as usize + blanks;
            if !is_kept(number, hints) {
                continue;
            }
            check_width(number, record.len())?;
            let mut cells = BTreeMap::new();
            for (column, cell) in record.iter().map(unquote).enumerate().filter(|(_, cell)| !cell.is_empty())
            {
                budget.add_cell(cell)?;
                cells.insert(column, cell.to_owned());
            }
            if !cells.is_empty() {
                budget.add_row()?;
                return Ok(Some(Row { number, cells, width: record.len() }));
            }
        }
    };
    std::iter::from_fn(move || next_row().transpose())
}

/// Padding before a quote keeps the CSV reader from seeing it as one.
fn unquote(cell: &str) -> &str {
    let cell = trim(cell);
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, trim)
}

fn workbook(bytes: &[u8], hints: &Hints, notes: &mut Vec<String>) -> Result<Vec<Row>> {
    workbook_size::check(bytes)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).context(NOT_A_WORKBOOK)?;
    let mut budget = Budget::default();
    if let Some(name) = &hints.sheet {
        let names = book.sheet_names();
        return sheet(&mut book, bytes, name, hints, &mut budget)
            .with_context(|| format!("cannot read the sheet {name:?} of {names:?}"));
    }
    let mut sheets = Vec::new();
    for about in book.sheets_metadata().to_vec() {
        if about.visible == SheetVisible::Visible && about.typ == SheetType::WorkSheet {
            sheets.push((sheet(&mut book, bytes, &about.name, hints, &mut budget)?, about.name));
        }
    }
    sheets.retain(|(rows, _)| !rows.is_empty());
    if sheets.len() < 2 {
        return Ok(sheets.pop().map(|(rows, _)| rows).unwrap_or_default());
    }
    let names: Vec<_> = sheets.iter().map(|(_, name)| name.clone()).collect();
    sheets.retain(|(rows, _)| members::header(rows, hints).is_some());
    let Ok([(rows, name)]) = <[_; 1]>::try_from(sheets) else {
        bail!("the roster could be on any of the sheets {names:?}; choose one with --sheet");
    };
    notes.push(format!("Read the sheet {name:?}. For another, pass --sheet."));
    Ok(rows)
}

/// Cell by cell, since one stray cell in a far corner would make a range of billions.
fn sheet(
    book: &mut Xlsx<Cursor<&[u8]>>,
    bytes: &[u8],
    name: &str,
    hints: &Hints,
    budget: &mut Budget,
) -> Result<Vec<Row>> {
    let mut rows: BTreeMap<usize, BTreeMap<usize, String>> = BTreeMap::new();
    let digits = zeros::digits(bytes, name).unwrap_or_default();
    let mut cells = book.worksheet_cells_reader(name)?;
    while let Some(cell) = cells.next_cell()? {
        let (row, column) = cell.get_position();
        let number = row as usize + 1;
        if !is_kept(number, hints) {
            continue;
        }
        let text = match (Data::from(cell.get_value().clone()), digits.get(&(row, column))) {
            (Data::Float(number), Some(&digits)) => format!("{number:0digits$}"),
            (value, _) => value.to_string(),
        };
        budget.add_cell(&text)?;
        if !trim(&text).is_empty() {
            check_width(number, column as usize + 1)?;
            if !rows.contains_key(&number) {
                budget.add_row()?;
            }
            rows.entry(number).or_default().insert(column as usize, trim(&text).to_owned());
        }
    }
    let width = rows.values().filter_map(|cells| cells.keys().next_back()).max().map_or(0, |last| last + 1);
    Ok(rows.into_iter().map(|(number, cells)| Row { number, cells, width }).collect())
}
