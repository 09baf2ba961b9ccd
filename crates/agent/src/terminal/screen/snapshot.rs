//! Writes the emulator's state as output for a terminal that has just been reset.
//!
//! The cursor is moved by relative steps where that is possible, so that a terminal of another size is usable too.

use std::ops::RangeInclusive;

use alacritty_terminal::grid::{Charsets, Cursor, Dimensions, Grid};
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{CharsetIndex, Color, Handler, NamedColor, Rgb, StandardCharset};
use labyard_protocol::limits;

use super::cells::wraps;
use super::emulator::Emulator;
use super::modes;

const PLAIN: &str = "\x1b[0m";
const ATTRIBUTES: [(Flags, &str); 11] = [
    (Flags::BOLD, ";1"),
    (Flags::DIM, ";2"),
    (Flags::ITALIC, ";3"),
    (Flags::UNDERLINE, ";4"),
    (Flags::DOUBLE_UNDERLINE, ";4:2"),
    (Flags::UNDERCURL, ";4:3"),
    (Flags::DOTTED_UNDERLINE, ";4:4"),
    (Flags::DASHED_UNDERLINE, ";4:5"),
    (Flags::INVERSE, ";7"),
    (Flags::HIDDEN, ";8"),
    (Flags::STRIKEOUT, ";9"),
];
/// The flags that say where a cell is, and not how it looks.
const LAYOUT: Flags = Flags::WRAPLINE
    .union(Flags::WIDE_CHAR)
    .union(Flags::WIDE_CHAR_SPACER)
    .union(Flags::LEADING_WIDE_CHAR_SPACER);
const CHARSETS: [(CharsetIndex, char, &str); 4] = [
    (CharsetIndex::G0, '(', ""),
    (CharsetIndex::G1, ')', "\x0e"),
    (CharsetIndex::G2, '*', "\x1bn"),
    (CharsetIndex::G3, '+', "\x1bo"),
];

pub fn paint(emulator: &mut Emulator) -> String {
    let mut painter = Painter { text: colours(emulator) + &tab_stops(emulator), line: Line(0) };
    if emulator.is_alternate() {
        // Alacritty shows only the active screen, and clears the alternate one on the way back to it.
        let alternate = emulator.term.grid().clone();
        let mut on_top = Painter { text: format!("{PLAIN}\x1b[r\x1b[2J"), line: Line(0) };
        on_top.rows(&alternate, alternate.bottommost_line(), 0);

        emulator.term.swap_alt();
        let primary = emulator.term.grid();
        painter.rows(
            primary,
            primary.bottommost_line(),
            limits::SCROLLBACK_BYTES.saturating_sub(on_top.text.len()),
        );
        match &emulator.primary_margins {
            Some(lines) => painter.text += &(margins(lines) + &position(primary.cursor.point)),
            None => painter.move_to(primary.cursor.point),
        }
        painter.save(&primary.cursor, "\x1b[?1049h");
        emulator.term.swap_alt();
        *emulator.term.grid_mut() = alternate;
        painter = Painter { text: painter.text + &on_top.text, ..on_top };
    } else {
        let grid = emulator.term.grid();
        let mut last = grid.bottommost_line();
        while grid.history_size() == 0
            && !emulator.is_full_screen()
            && last > grid.cursor.point.line
            && grid[last].is_clear()
        {
            last -= 1;
        }
        painter.rows(grid, last, limits::SCROLLBACK_BYTES);
    }
    painter.saved_cursor(&emulator.term.grid().saved_cursor);
    painter.cursor(emulator);
    painter.text + &modes(emulator)
}

struct Painter {
    text: String,
    /// Where the terminal's cursor is.
    line: Line,
}

impl Painter {
    /// Paints down to `last`, with as much history as fits into `budget` bytes.
    fn rows(&mut self, grid: &Grid<Cell>, last: Line, budget: usize) {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for line in (grid.topmost_line().0..=last.0).rev().map(Line) {
            let row = row(grid, line) + if line == last || wraps(grid, line) { "" } else { "\r\n" };
            bytes += row.len();
            if line.0 < 0 && bytes > budget {
                break;
            }
            rows.push(row);
        }
        self.text.extend(rows.into_iter().rev());
        self.line = last;
    }

    fn move_to(&mut self, point: Point) {
        match point.line.0 - self.line.0 {
            0 => {}
            up @ ..0 => self.text += &format!("\x1b[{}A", -up),
            down => self.text += &format!("\x1b[{down}B"),
        }
        self.text += &format!("\x1b[{}G", point.column.0 + 1);
        self.line = point.line;
    }

    fn saved_cursor(&mut self, saved: &Cursor<Cell>) {
        if *saved != Cursor::default() {
            self.move_to(saved.point);
            self.save(saved, "\x1b7");
        }
    }

    /// Writes a sequence that saves the cursor, while its style and character sets are in force.
    fn save(&mut self, cursor: &Cursor<Cell>, sequence: &str) {
        self.text += &Style::of(&cursor.template).sequence();
        self.text += &charsets(cursor.charsets, '0');
        self.text += sequence;
        self.text += &charsets(cursor.charsets, 'B');
    }

    /// Sets the margins too, since that moves the cursor.
    fn cursor(&mut self, emulator: &Emulator) {
        let grid = emulator.term.grid();
        let Cursor { mut point, input_needs_wrap, .. } = grid.cursor;
        if input_needs_wrap && grid[point].flags.contains(Flags::WIDE_CHAR_SPACER) {
            point.column -= 1;
        }
        if emulator.has_margins() {
            self.text += &margins(&emulator.margins());
        }
        if emulator.modes.is_on(modes::ORIGIN) {
            let line = point.line - *emulator.margins().start();
            self.text += &format!("\x1b[?6h{}", position(Point { line, ..point }));
        } else if emulator.has_margins() {
            self.text += &position(point);
        } else {
            self.move_to(point);
        }
        // Only printing in the last column leaves the cursor about to wrap.
        if input_needs_wrap {
            self.text += &Style::of(&grid[point]).sequence();
            self.text.extend(characters(&grid[point]));
        }
        self.text += &Style::of(&grid.cursor.template).sequence();
        self.text += &charsets(grid.cursor.charsets, '0');
    }
}

fn margins(lines: &RangeInclusive<Line>) -> String {
    format!("\x1b[{};{}r", lines.start().0 + 1, lines.end().0 + 1)
}

fn position(point: Point) -> String {
    format!("\x1b[{};{}H", point.line.0.max(0) + 1, point.column.0 + 1)
}

/// Begins and ends in the plain style.
fn row(grid: &Grid<Cell>, line: Line) -> String {
    let cells = &grid[line][..];
    let is_continued = wraps(grid, line - 1);
    let blank = Cell::from(grid[line][grid.last_column()].bg);
    let length = if wraps(grid, line) {
        // A wide character that did not fit wraps by itself.
        let is_pushed = grid[line][grid.last_column()].flags.contains(Flags::LEADING_WIDE_CHAR_SPACER)
            && grid[line + 1_i32][Column(0)].flags.contains(Flags::WIDE_CHAR);
        cells.len() - usize::from(is_pushed)
    } else {
        // The row above wraps only once something is printed in this one.
        cells.iter().rposition(|cell| *cell != blank).map_or(usize::from(is_continued), |last| last + 1)
    };

    let plain = Style::of(&Cell::default());
    let (mut text, mut current) = (String::new(), plain);
    let mut change = |text: &mut String, style: Style| {
        if std::mem::replace(&mut current, style) != style {
            *text += &style.sequence();
        }
    };
    let mut printed = cells[..length].iter();
    while let Some(cell) = printed.next() {
        change(&mut text, Style::of(cell));
        text.extend(characters(cell));
        if cell.flags.contains(Flags::WIDE_CHAR) {
            printed.next();
        }
    }
    // A row that is scrolled in by wrapping is filled with the background of its first character.
    if length < cells.len() && !wraps(grid, line) && (is_continued || blank != Cell::default()) {
        change(&mut text, Style::of(&blank));
        text += "\x1b[K";
    }
    change(&mut text, plain);
    text
}

fn characters(cell: &Cell) -> impl Iterator<Item = char> {
    std::iter::once(cell.c).chain(cell.zerowidth().unwrap_or_default().iter().copied())
}

#[derive(Clone, Copy, PartialEq)]
struct Style {
    foreground: Color,
    background: Color,
    underline: Option<Color>,
    flags: Flags,
}

impl Style {
    fn of(cell: &Cell) -> Self {
        Self {
            foreground: cell.fg,
            background: cell.bg,
            underline: cell.underline_color(),
            flags: cell.flags - LAYOUT,
        }
    }

    fn sequence(self) -> String {
        let mut text = String::from("\x1b[0");
        text.extend(ATTRIBUTES.iter().filter(|(flag, _)| self.flags.contains(*flag)).map(|(_, code)| *code));
        for (base, colour) in [(30, Some(self.foreground)), (40, Some(self.background)), (50, self.underline)]
        {
            text += &match colour {
                Some(Color::Named(name)) if name <= NamedColor::White => format!(";{}", base + name as u16),
                Some(Color::Named(name)) if name <= NamedColor::BrightWhite => {
                    format!(";{}", base + 52 + name as u16)
                }
                Some(Color::Indexed(index)) => format!(";{};5;{index}", base + 8),
                Some(Color::Spec(Rgb { r, g, b })) => format!(";{};2;{r};{g};{b}", base + 8),
                Some(Color::Named(_)) | None => continue,
            };
        }
        text + "m"
    }
}

/// Designates `set` for each slot that holds the line-drawing characters.
fn charsets(charsets: Charsets, set: char) -> String {
    let drawing = CHARSETS.iter().filter(|(index, ..)| charsets[*index] != StandardCharset::Ascii);
    drawing.map(|(_, slot, _)| format!("\x1b{slot}{set}")).collect::<Vec<_>>().concat()
}

fn colours(emulator: &Emulator) -> String {
    let changed = (0..=NamedColor::Cursor as usize).filter_map(|index| {
        let Rgb { r, g, b } = emulator.term.colors()[index]?;
        let name =
            index.checked_sub(256).map_or_else(|| format!("4;{index}"), |special| (10 + special).to_string());
        Some(format!("\x1b]{name};rgb:{r:02x}/{g:02x}/{b:02x}\x07"))
    });
    changed.collect()
}

/// Alacritty does not show its tab stops, so the cursor is taken from one to the next.
fn tab_stops(emulator: &mut Emulator) -> String {
    let term = &mut emulator.term;
    let (cursor, last) = (term.grid().cursor.clone(), term.last_column().0);
    term.carriage_return();
    let next_stop = || {
        term.move_forward_tabs(1);
        Some(term.grid().cursor.point.column.0).filter(|&column| column < last)
    };
    let stops: Vec<_> = std::iter::from_fn(next_stop).collect();
    term.grid_mut().cursor = cursor;
    if stops.iter().copied().eq((8..last).step_by(8)) {
        return String::new();
    }
    stops.iter().fold("\x1b[3g".to_owned(), |text, stop| text + &format!("\x1b[{}G\x1bH", stop + 1)) + "\r"
}

fn modes(emulator: &Emulator) -> String {
    let action = |is_on| if is_on { 'h' } else { 'l' };
    // A reset of xterm.js leaves these two as they were.
    let new_line = emulator.term.mode().contains(TermMode::LINE_FEED_NEW_LINE);
    let is_visible = emulator.modes.is_on(modes::CURSOR_VISIBLE);
    let mut text = format!("\x1b[20{}\x1b[?25{}", action(new_line), action(is_visible));
    for (mode, is_on) in emulator.modes.changed() {
        match mode {
            modes::ORIGIN | modes::CURSOR_VISIBLE => {}
            modes::KEYPAD => text += "\x1b=",
            _ => text += &format!("\x1b[?{mode}{}", action(is_on)),
        }
    }
    if emulator.term.mode().contains(TermMode::INSERT) {
        text += "\x1b[4h";
    }
    if emulator.cursor_style != 0 {
        text += &format!("\x1b[{} q", emulator.cursor_style);
    }
    text.extend(CHARSETS.iter().filter(|(index, ..)| *index == emulator.charset).map(|(.., shift)| *shift));
    text
}
