//! Finds the cells that a workbook shows with leading zeros. They hold a bare number and have a format such as
//! `0000000`, which calamine does not pass on.

use std::collections::HashMap;
use std::io::{BufReader, Cursor};

use quick_xml::Reader;
use quick_xml::events::Event;
use zip::ZipArchive;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;
/// By their names without a prefix.
type Attributes = HashMap<String, String>;

/// More digits than any id has. It keeps a huge format from being copied into every cell.
const MAX_DIGITS: usize = 32;

/// How many digits each such cell shows, by its row and column from 0.
pub fn digits(workbook: &[u8], sheet: &str) -> Option<HashMap<(u32, u32), usize>> {
    let mut archive = ZipArchive::new(Cursor::new(workbook)).ok()?;
    let styles = styles(&mut archive).filter(|styles| styles.iter().any(Option::is_some))?;
    let id = look_up(&mut archive, "xl/workbook.xml", ("name", sheet), "id")?;
    let target = look_up(&mut archive, "xl/_rels/workbook.xml.rels", ("Id", &id), "Target")?;
    let path = target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned);
    let padded = |cell: &Attributes| {
        let digits = (*styles.get(cell.get("s")?.parse::<usize>().ok()?)?)?;
        Some((position(cell.get("r")?)?, digits))
    };
    let mut cells = HashMap::new();
    visit(&mut archive, &path, |element, attributes| {
        if element == b"c" {
            cells.extend(padded(&attributes));
        }
    })?;
    Some(cells)
}

/// For each cell style in order, its digits if its format is only zeros.
fn styles(archive: &mut Archive<'_>) -> Option<Vec<Option<usize>>> {
    let (mut formats, mut styles, mut section) = (HashMap::new(), Vec::new(), Vec::new());
    visit(archive, "xl/styles.xml", |element, mut attributes| {
        let (id, code) = (attributes.remove("numFmtId"), attributes.remove("formatCode").unwrap_or_default());
        match element {
            b"numFmts" | b"cellStyleXfs" | b"cellXfs" | b"dxfs" => section = element.to_vec(),
            b"numFmt" if section == b"numFmts" && code.bytes().all(|byte| byte == b'0') => {
                formats.insert(id, code.len().min(MAX_DIGITS));
            }
            b"xf" if section == b"cellXfs" => styles.push(formats.get(&id).copied()),
            _ => {}
        }
    })?;
    Some(styles)
}

/// The `wanted` attribute of the element whose attribute `key` has this value.
fn look_up(
    archive: &mut Archive<'_>,
    path: &str,
    (key, value): (&str, &str),
    wanted: &str,
) -> Option<String> {
    let mut found = None;
    visit(archive, path, |_, mut attributes| {
        if found.is_none() && attributes.get(key).is_some_and(|actual| actual == value) {
            found = attributes.remove(wanted);
        }
    })?;
    found
}

/// Shows `each` the name and attributes of every element of one XML file.
fn visit(archive: &mut Archive<'_>, path: &str, mut each: impl FnMut(&[u8], Attributes)) -> Option<()> {
    let mut reader = Reader::from_reader(BufReader::new(archive.by_name(path).ok()?));
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).ok()? {
            Event::Start(element) | Event::Empty(element) => {
                let attributes = element.attributes().flatten().filter_map(|attribute| {
                    let name = String::from_utf8_lossy(attribute.key.local_name().as_ref()).into_owned();
                    Some((name, attribute.decode_and_unescape_value(reader.decoder()).ok()?.into_owned()))
                });
                each(element.local_name().as_ref(), attributes.collect());
            }
            Event::Eof => return Some(()),
            _ => {}
        }
    }
}

/// The row and column of a reference such as `AB12`.
fn position(reference: &str) -> Option<(u32, u32)> {
    let (letters, row) = reference.split_at(reference.find(|c: char| c.is_ascii_digit())?);
    let column = letters.chars().try_fold(0_u32, |column, letter| {
        column.checked_mul(26)?.checked_add(letter.to_digit(36)?.checked_sub(9)?)
    })?;
    Some((row.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}
