//! The questions that programs ask a terminal. Were they passed on, each viewer would answer, and the program reads
//! only one answer: the others would be typed at the next prompt.

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::term::TermMode;
use alacritty_terminal::vte::ansi::{NamedColor, Rgb};

use super::emulator::Emulator;
use super::modes;
use super::tokens::{Csi, Kind, Sequence};

/// As xterm.js gives them.
const PRIMARY_ATTRIBUTES: &str = "\x1b[?1;2c";
const SECONDARY_ATTRIBUTES: &str = "\x1b[>0;276;0c";

/// The page's theme: its foreground, background and cursor, and its sixteen colours.
const THEME: [u32; 3] = [0xdde3ea, 0x10151c, 0x4fd6be];
const PALETTE: [u32; 16] = [
    0x2a323d, 0xff8080, 0x6fdc9c, 0xf0cc70, 0x7db4ff, 0xd7a2ff, 0x5fd7d7, 0xc9d1da, 0x8592a1, 0xffa3a3,
    0x9aeabb, 0xf7de9b, 0xa5cbff, 0xe5c1ff, 0x8fe7e7, 0xffffff,
];

/// `None` if the sequence asks nothing. The answer is empty where only some other terminal would have one.
pub fn answer(emulator: &Emulator, sequence: &Sequence) -> Option<String> {
    match &sequence.kind {
        Kind::Escape("Z") => Some(PRIMARY_ATTRIBUTES.into()),
        Kind::Escape(_) => None,
        Kind::Csi(csi) => answer_csi(emulator, csi),
        Kind::Osc { body, terminator } => answer_osc(emulator, body, terminator),
        Kind::Dcs(body) => match body.strip_prefix("$q") {
            Some(setting) => Some(report_setting(emulator, setting)),
            None => body.starts_with('+').then(String::new),
        },
        // The terminals that read these reply to them.
        Kind::Message => Some(String::new()),
    }
}

fn answer_csi(emulator: &Emulator, csi: &Csi) -> Option<String> {
    let (term, prefix) = (&emulator.term, csi.prefix);
    Some(match (prefix, csi.action, csi.parameter(0)) {
        ("", "c", 0) => PRIMARY_ATTRIBUTES.into(),
        (">", "c", 0) => SECONDARY_ATTRIBUTES.into(),
        ("", "n", 5) => "\x1b[0n".into(),
        ("" | "?", "n", 6) => {
            let cursor = term.grid().cursor.point;
            let top = if emulator.modes.is_on(modes::ORIGIN) { emulator.margins().start().0 } else { 0 };
            format!("\x1b[{prefix}{};{}R", (cursor.line.0 - top).max(0) + 1, cursor.column.0 + 1)
        }
        ("" | "?", "$p", mode) => {
            let is_on = match (prefix, mode) {
                ("", 4) => Some(term.mode().contains(TermMode::INSERT)),
                ("", 20) => Some(term.mode().contains(TermMode::LINE_FEED_NEW_LINE)),
                ("?", 47 | 1047 | 1049) => Some(emulator.is_alternate()),
                ("?", _) if modes::is_known(mode) => Some(emulator.modes.is_on(mode)),
                _ => None,
            };
            format!("\x1b[{prefix}{mode};{}$y", is_on.map_or(0, |is_on| if is_on { 1 } else { 2 }))
        }
        ("", "t", 18) => format!("\x1b[8;{};{}t", term.screen_lines(), term.columns()),
        (_, "c", _)
        | ("" | "?", "n", _)
        | ("", "t", 11 | 13..=21)
        | ("", "x" | "$u" | "$w" | "&u" | "*y" | "\"v" | "'|" | "#R" | "#|", _)
        | (">", "q", _)
        | ("?", "g" | "m" | "S" | "u", _) => String::new(),
        _ => return None,
    })
}

fn answer_osc(emulator: &Emulator, body: &str, terminator: &str) -> Option<String> {
    let fields: Vec<_> = body.split(';').collect();
    let command: usize = fields.first()?.parse().ok()?;
    // A title or a link may well hold a question mark.
    if matches!(command, 0..=2 | 7 | 8) || !fields.iter().any(|field| *field == "?" || field.ends_with("=?"))
    {
        return None;
    }
    let asked: Vec<(String, usize)> = match command {
        4 => {
            let pairs = fields[1..].chunks(2).filter(|pair| pair.get(1) == Some(&"?"));
            let indexes = pairs.filter_map(|pair| pair[0].parse::<u8>().ok());
            indexes.map(|index| (format!("4;{index}"), index.into())).collect()
        }
        // Each further field is about the next of foreground, background and cursor.
        10..=12 => {
            let commands = (command..=12).zip(&fields[1..]).filter(|(_, field)| **field == "?");
            let index = |command| NamedColor::Foreground as usize + command - 10;
            commands.map(|(command, _)| (command.to_string(), index(command))).collect()
        }
        _ => Vec::new(),
    };
    let reports = asked.into_iter().map(|(name, index)| {
        let Rgb { r, g, b } = emulator.term.colors()[index].unwrap_or_else(|| default_colour(index));
        format!("\x1b]{name};rgb:{r:02x}{r:02x}/{g:02x}{g:02x}/{b:02x}{b:02x}{terminator}")
    });
    Some(reports.collect())
}

fn default_colour(index: usize) -> Rgb {
    let level = |step: usize| if step == 0 { 0 } else { 55 + 40 * step as u32 };
    let colour = match index {
        ..16 => PALETTE[index],
        16..232 => {
            level((index - 16) / 36) << 16 | level((index - 16) / 6 % 6) << 8 | level((index - 16) % 6)
        }
        232..256 => 0x010101 * (8 + 10 * (index as u32 - 232)),
        _ => THEME[index - NamedColor::Foreground as usize],
    };
    let [_, r, g, b] = colour.to_be_bytes();
    Rgb { r, g, b }
}

fn report_setting(emulator: &Emulator, setting: &str) -> String {
    let (top, bottom) = emulator.margins().into_inner();
    match setting {
        "r" => format!("\x1bP1$r{};{}r\x1b\\", top.0 + 1, bottom.0 + 1),
        " q" => format!("\x1bP1$r{} q\x1b\\", emulator.cursor_style.max(1)),
        _ => "\x1bP0$r\x1b\\".into(),
    }
}
