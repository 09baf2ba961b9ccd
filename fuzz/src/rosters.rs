//! Rosters. The input is a file, or the parts of a workbook with a form feed before each.

use std::collections::HashSet;
use std::io::{Cursor, Write};
use std::sync::LazyLock;

use clap::Parser;
use labyard_api::{Member, limits};
use labyard_roster::{Hints, parse};
use zip::write::SimpleFileOptions;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    hints: Hints,
}

fn hints(flags: &str) -> Hints {
    Flags::parse_from(["import"].into_iter().chain(flags.split_whitespace())).hints
}

/// Each input is read with no flags, and with those of these that its length chooses.
static HINTS: LazyLock<[Hints; 4]> = LazyLock::new(|| {
    [
        "--duplicates keep-case",
        "--column 2 --name-column 1 --duplicates merge",
        "--no-header --delimiter none --skip-rows 2-3",
        "--column name --sheet A",
    ]
    .map(hints)
});
static PLAIN_LIST: LazyLock<Hints> =
    LazyLock::new(|| hints("--no-header --delimiter comma --duplicates keep-case"));

fn members(file: &[u8], hints: &Hints) -> Option<Vec<Member>> {
    parse(file, hints).ok().map(|roster| roster.members)
}

pub fn check(input: &[u8]) {
    let file = input.strip_prefix(b"\x0c").map_or_else(|| input.to_vec(), workbook);
    for hints in [&Hints::default(), &HINTS[input.len() % HINTS.len()]] {
        let found = members(&file, hints);
        if let Some(found) = &found {
            check_members(found);
        }
        if let Some(text) =
            str::from_utf8(&file).ok().filter(|text| !text.starts_with('\u{feff}') && !text.starts_with("PK"))
        {
            let utf16: Vec<u8> =
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(members(&utf16, hints), found, "the encoding makes a difference");
        }
    }
}

fn check_members(found: &[Member]) {
    assert!((1..=limits::MEMBERS).contains(&found.len()));
    let users: Vec<&str> = found.iter().map(|member| member.user.as_str()).collect();
    assert_eq!(users.iter().collect::<HashSet<_>>().len(), users.len(), "{users:?}");
    let fits =
        |text: &str, limit| (1..=limit).contains(&text.chars().count()) && !text.contains(char::is_control);
    for member in found {
        assert!(fits(&member.user, limits::USER), "{member:?}");
        assert!(
            member.name.iter().chain(&member.group).all(|label| fits(label, limits::LABEL)),
            "{member:?}"
        );
    }
    // The reader takes off a second pair of quotes, so each user is given one.
    let saved: String =
        users.iter().map(|user| format!("\"\"\"{}\"\"\"\n", user.replace('"', "\"\""))).collect();
    let again = members(saved.as_bytes(), &PLAIN_LIST).unwrap();
    assert_eq!(again.iter().map(|member| member.user.as_str()).collect::<Vec<_>>(), users);
}

/// A fuzzer cannot keep a ZIP file's checksums right, so it is given the XML.
fn workbook(input: &[u8]) -> Vec<u8> {
    let names =
        ["workbook.xml", "_rels/workbook.xml.rels", "worksheets/a.xml", "sharedStrings.xml", "styles.xml"];
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut book = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, part) in names.iter().zip(input.split(|&byte| byte == 0x0c)) {
        book.start_file(format!("xl/{name}"), stored).unwrap();
        book.write_all(part).unwrap();
    }
    book.finish().unwrap().into_inner()
}
