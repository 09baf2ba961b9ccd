//! Measures a workbook before calamine opens it. calamine sets no limits, and a workbook is a ZIP file that can
//! unpack to a thousand times its size.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use crate::budget::FIX;

pub const NOT_A_WORKBOOK: &str = "this is not an xlsx workbook; save it as xlsx or CSV";

const UNPACKED_BYTES: u64 = 64 << 20;
const ELEMENTS: usize = 4_000_000;
const SHEETS: usize = 256;
/// Each attribute is compared with all before it.
const ATTRIBUTES: usize = 256;
/// A number format is read again for each style that has it. Excel allows 255 characters.
const FORMAT_BYTES: usize = 2048;

pub fn check(workbook: &[u8]) -> Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(workbook)).context(NOT_A_WORKBOOK)?;
    let (mut bytes_left, mut count) = (UNPACKED_BYTES + 1, Count::default());
    for index in 0..archive.len() {
        // A damaged part is left to calamine, which may not need it.
        let Ok(part) = archive.by_index(index) else { continue };
        let is_read = may_be_read(part.name());
        // The sizes that the file states may be untrue, so the bytes are counted.
        let mut part = BufReader::new(part.take(bytes_left));
        if is_read {
            count.add_part(&mut part)?;
        }
        let _ = io::copy(&mut part, &mut io::sink());
        bytes_left = part.get_ref().limit();
        if bytes_left == 0 {
            bail!("unpacked, it is over the limit of {} MiB; {FIX}", UNPACKED_BYTES >> 20);
        }
    }
    Ok(())
}

/// Pictures and other attachments are never read, and could pass for XML with very odd elements.
fn may_be_read(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with(".xml") || name.ends_with(".rels") || name.contains("sheets/")
}

#[derive(Default)]
struct Count {
    elements: usize,
    sheets: usize,
}

impl Count {
    /// Reads as far as calamine could.
    fn add_part(&mut self, part: &mut impl BufRead) -> Result<()> {
        let mut reader = Reader::from_reader(part);
        reader.config_mut().check_end_names = false;
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer) {
                Ok(Event::Start(element) | Event::Empty(element)) => self.add_element(&element)?,
                Ok(Event::Eof) | Err(_) => return Ok(()),
                Ok(_) => {}
            }
        }
    }

    fn add_element(&mut self, element: &BytesStart<'_>) -> Result<()> {
        let name = element.local_name();
        self.elements += 1;
        self.sheets += usize::from(name.as_ref() == b"sheet");
        let has_too_many_attributes = || {
            element.len() > ATTRIBUTES && element.attributes().with_checks(false).nth(ATTRIBUTES).is_some()
        };
        let limit = if self.elements > ELEMENTS {
            format!("{ELEMENTS} XML elements")
        } else if self.sheets > SHEETS {
            format!("{SHEETS} sheets")
        } else if name.as_ref() == b"numFmt" && element.len() > FORMAT_BYTES {
            format!("{FORMAT_BYTES} bytes in a number format")
        } else if has_too_many_attributes() {
            format!("{ATTRIBUTES} attributes on an XML element")
        } else {
            return Ok(());
        };
        bail!("it is over the limit of {limit}; save the roster's sheet as CSV")
    }
}
