//! Alacritty's terminal, made to agree with xterm.js, which draws the same output in the page.
//!
//! It also keeps the state that Alacritty does not show or does not have: the margins, the active character set and the modes.

use std::ops::RangeInclusive;

use alacritty_terminal::Term;
use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::{Cursor, Dimensions};
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::Cell;
use alacritty_terminal::vte::ansi::{
    CharsetIndex, ClearMode, Handler, LineClearMode, NamedMode, NamedPrivateMode, Processor,
};
use xterm_unicode_width::UnicodeWidthChar;

use super::cells;
use super::modes::{self, Modes};
use super::size::{MOST_COLUMNS, Size};
use super::tokens::{Csi, Kind, Sequence};

/// The combining marks on one character.
const MOST_MARKS: usize = 8;

pub struct Emulator {
    pub term: Term<VoidListener>,
    pub modes: Modes,
    /// The lines that scroll, unless all do.
    margins: Option<RangeInclusive<Line>>,
    /// Those of the primary screen, while the alternate one is shown. Each has its own in xterm.js.
    pub primary_margins: Option<RangeInclusive<Line>>,
    pub charset: CharsetIndex,
    /// The parameter of the last DECSCUSR.
    pub cursor_style: u16,
    parser: Processor,
    /// The character just printed, if nothing else has come since, and how many marks have joined it.
    printed: Option<(char, usize)>,
}

impl Emulator {
    pub fn new(size: Size) -> Self {
        Self {
            term: Term::new(size.config(), &size, VoidListener),
            modes: Modes::default(),
            margins: None,
            primary_margins: None,
            charset: CharsetIndex::G0,
            cursor_style: 0,
            parser: Processor::new(),
            printed: None,
        }
    }

    pub fn margins(&self) -> RangeInclusive<Line> {
        self.margins.clone().unwrap_or(Line(0)..=self.term.bottommost_line())
    }

    pub fn has_margins(&self) -> bool {
        self.margins.is_some()
    }

    pub fn is_alternate(&self) -> bool {
        self.term.mode().contains(TermMode::ALT_SCREEN)
    }

    /// `top`, `less -X` and apt's progress bar do without the alternate screen, but each changes one of the others.
    pub fn is_full_screen(&self) -> bool {
        self.is_alternate()
            || self.has_margins()
            || self.modes.is_on(modes::CURSOR_KEYS)
            || !self.modes.is_on(modes::CURSOR_VISIBLE)
    }

    pub fn resize(&mut self, size: Size) {
        self.term.set_options(size.config());
        if size.columns() != self.term.columns() && !self.is_alternate() {
            cells::cut_cursor_line(self.term.grid_mut(), size.columns());
        }
        // In one step, each piece of a long row would keep the memory of all that followed it.
        while self.term.columns() > 2 * size.columns() {
            self.term.resize(Size { cols: self.term.columns().div_ceil(2) as u16, ..size });
        }
        self.term.resize(size);
        (self.margins, self.primary_margins) = (None, None);
        // Alacritty allocates rows a thousand at a time.
        self.term.grid_mut().truncate();
        (0..size.rows)
            .for_each(|line| cells::clear_halves(self.term.grid_mut(), Line(line.into()), &Cell::default()));
    }

    /// Takes text, and adds to `shown` what the viewers are to get for it.
    pub fn write(&mut self, text: &str, shown: &mut String) {
        for character in text.chars() {
            match character {
                '\0'..='\x1f' | '\x7f' => {
                    self.execute(character);
                    shown.push(character);
                }
                // Some terminals would begin a sequence here, and others would not.
                '\u{80}'..='\u{9f}' => {}
                _ => self.print(character, shown),
            }
        }
    }

    fn print(&mut self, character: char, shown: &mut String) {
        let width = if character.is_ascii() { 1 } else { character.width().unwrap_or(0) };
        match &mut self.printed {
            _ if width > 0 => self.printed = Some((character, 0)),
            Some((_, MOST_MARKS)) => return,
            Some((_, marks)) => *marks += 1,
            // xterm.js gives a mark that follows no character a cell of its own.
            None => {
                self.print(' ', shown);
                return self.print(character, shown);
            }
        }
        shown.push(character);
        cells::print(&mut self.term, character, width);
    }

    fn execute(&mut self, control: char) {
        self.printed = None;
        match control {
            '\x08' => self.term.backspace(),
            '\t' => self.term.move_forward_tabs(1),
            '\n' | '\x0b' | '\x0c' => {
                self.term.newline();
                self.cursor().input_needs_wrap = false;
            }
            '\r' => self.term.carriage_return(),
            '\x0e' => self.shift(CharsetIndex::G1),
            '\x0f' => self.shift(CharsetIndex::G0),
            _ => {}
        }
    }

    /// Takes a sequence, and adds to `shown` what the viewers are to get for it.
    pub fn apply(&mut self, sequence: &Sequence, shown: &mut String) {
        match &sequence.kind {
            // As text, since a viewer who has just had a snapshot does not know what to repeat.
            Kind::Csi(csi @ Csi { prefix: "", action: "b", .. }) => {
                if let Some((character, _)) = self.printed {
                    (0..csi.parameter(0).clamp(1, MOST_COLUMNS)).for_each(|_| self.print(character, shown));
                }
                return;
            }
            // xterm.js does these one step at a time, however many are asked for.
            Kind::Csi(csi @ Csi { prefix: "", action: "I" | "L" | "M" | "S" | "T" | "Z", .. })
                if csi.parameter(0) > MOST_COLUMNS =>
            {
                return self.apply(&Sequence::new(&format!("\x1b[{MOST_COLUMNS}{}", csi.action)), shown);
            }
            // Erasing up to the very last cell makes xterm.js 6.0 throw, after which it draws nothing more.
            Kind::Csi(csi @ Csi { prefix: "" | "?", action: "J", .. })
                if csi.parameter(0) == 1
                    && self.term.grid().cursor.point
                        == Point::new(self.term.bottommost_line(), self.term.last_column()) =>
            {
                return self.apply(&Sequence::new("\x1b[2J"), shown);
            }
            Kind::Csi(csi) => self.apply_csi(csi, sequence.raw),
            Kind::Escape(action) => self.apply_escape(action, sequence.raw),
            Kind::Osc { body, .. } => {
                // Only colours are kept. With links, each cell could hold a string of its own.
                if matches!(
                    body.split(';').next(),
                    Some("4" | "10" | "11" | "12" | "104" | "110" | "111" | "112")
                ) {
                    self.pass(sequence.raw);
                }
            }
            Kind::Dcs(_) | Kind::Message => {}
        }
        self.printed = None;
        *shown += sequence.raw;
    }

    fn apply_escape(&mut self, action: &str, raw: &str) {
        self.pass(raw);
        match action {
            "8" | "D" | "E" | "M" => self.cursor().input_needs_wrap = false,
            "=" | ">" => self.modes.set(modes::KEYPAD, action == "="),
            "n" => self.shift(CharsetIndex::G2),
            "o" => self.shift(CharsetIndex::G3),
            "c" => {
                (self.modes, self.margins, self.primary_margins, self.cursor_style) = Default::default();
                self.charset = CharsetIndex::G0;
            }
            _ => {}
        }
    }

    fn apply_csi(&mut self, csi: &Csi, raw: &str) {
        let point = self.cursor().point;
        let count = || csi.parameter(0).max(1);
        match (csi.prefix, csi.action) {
            ("", "A") => self.move_down(-i32::from(count()), point.column),
            ("", "B") => self.move_down(count().into(), point.column),
            ("", "E") => self.move_down(count().into(), Column(0)),
            ("", "F") => self.move_down(-i32::from(count()), Column(0)),
            ("" | "?", "J" | "K") => self.erase(csi.action, csi.parameter(0)),
            ("", "@" | "P" | "X") => {
                let count = usize::from(count()).min(self.term.columns() - point.column.0);
                match csi.action {
                    "@" => self.term.insert_blank(count),
                    "P" => self.term.delete_chars(count),
                    _ => self.term.erase_chars(count),
                }
                self.cursor().input_needs_wrap = false;
                self.clear_halves();
            }
            ("", "L" | "M") => {
                self.pass(raw);
                self.cursor().input_needs_wrap = false;
                if self.margins().contains(&point.line) {
                    self.term.carriage_return();
                }
            }
            ("", "Z") if self.cursor().input_needs_wrap => {}
            ("", "r") => self.set_margins(count(), csi.parameter(1)),
            ("", "u") => self.restore_cursor(),
            ("", "!p") => self.soft_reset(),
            ("", " q") => self.cursor_style = csi.parameter(0),
            ("?", "h" | "l") => csi.parameters().for_each(|mode| self.set_mode(mode, csi.action == "h")),
            _ => self.pass(raw),
        }
    }

    fn set_mode(&mut self, mode: u16, is_on: bool) {
        self.modes.set(mode, is_on);
        match (mode, is_on) {
            (modes::ORIGIN, true) => self.term.set_private_mode(NamedPrivateMode::Origin.into()),
            (modes::ORIGIN, false) => {
                self.term.unset_private_mode(NamedPrivateMode::Origin.into());
                self.term.goto(0, 0);
            }
            (modes::AUTOWRAP, true) => self.term.set_private_mode(NamedPrivateMode::LineWrap.into()),
            (modes::AUTOWRAP, false) => self.term.unset_private_mode(NamedPrivateMode::LineWrap.into()),
            (47 | 1047 | 1049, _) if is_on != self.is_alternate() => {
                let cursor = self.cursor().clone();
                self.term.swap_alt();
                let margins =
                    std::mem::replace(&mut self.primary_margins, self.margins.take().filter(|_| is_on));
                let (top, bottom) = margins.map_or((1, 0), |lines| (lines.start().0 + 1, lines.end().0 + 1));
                self.set_margins(top as u16, bottom as u16);
                *self.cursor() = cursor;
            }
            (1048 | 1049, true) => self.term.save_cursor_position(),
            _ => {}
        }
        if matches!((mode, is_on), (1048 | 1049, false)) {
            self.restore_cursor();
        }
    }

    /// Stops at a margin, unless the cursor is already beyond it.
    fn move_down(&mut self, lines: i32, column: Column) {
        let (line, (top, bottom)) = (self.cursor().point.line, self.margins().into_inner());
        let highest = if line >= top { top } else { Line(0) };
        let lowest = if line <= bottom { bottom } else { self.term.bottommost_line() };
        self.term.goto((line + lines).clamp(highest, lowest).0, column.0);
    }

    fn erase(&mut self, action: &str, scope: u16) {
        let line = self.cursor().point.line;
        match scope {
            0 => self.term.clear_line(LineClearMode::Right),
            1 => self.term.clear_line(LineClearMode::Left),
            2 => self.term.clear_line(LineClearMode::All),
            _ => {}
        }
        self.clear_halves();
        // Alacritty's own way would move the screen into the history.
        match (action, scope) {
            ("J", 0) if line < self.term.bottommost_line() => self.term.grid_mut().reset_region(line + 1..),
            ("J", 1) => self.term.grid_mut().reset_region(..line),
            ("J", 2) => self.term.grid_mut().reset_region(..),
            ("J", 3) => self.term.clear_screen(ClearMode::Saved),
            _ => {}
        }
    }

    fn set_margins(&mut self, top: u16, bottom: u16) {
        let rows = self.term.screen_lines();
        let (top, bottom) = (usize::from(top), if bottom == 0 { rows } else { rows.min(bottom.into()) });
        if top < bottom {
            self.term.set_scrolling_region(top, Some(bottom));
            self.margins = (bottom - top + 1 < rows).then(|| Line::from(top - 1)..=Line::from(bottom - 1));
        }
    }

    fn soft_reset(&mut self) {
        let Cursor { point, input_needs_wrap, .. } = *self.cursor();
        for mode in modes::SOFT {
            self.set_mode(mode, modes::is_on_by_default(mode));
        }
        self.term.unset_mode(NamedMode::Insert.into());
        self.set_margins(1, 0);
        self.shift(CharsetIndex::G0);
        self.cursor_style = 0;
        self.term.grid_mut().saved_cursor = Cursor::default();
        *self.cursor() = Cursor { point, input_needs_wrap, ..Cursor::default() };
    }

    fn restore_cursor(&mut self) {
        self.term.restore_cursor_position();
        self.cursor().input_needs_wrap = false;
    }

    fn shift(&mut self, charset: CharsetIndex) {
        self.charset = charset;
        self.term.set_active_charset(charset);
    }

    fn clear_halves(&mut self) {
        let (line, blank) = (self.cursor().point.line, self.cursor().template.bg.into());
        cells::clear_halves(self.term.grid_mut(), line, &blank);
    }

    fn cursor(&mut self) -> &mut Cursor<Cell> {
        &mut self.term.grid_mut().cursor
    }

    fn pass(&mut self, sequence: &str) {
        self.parser.advance(&mut self.term, sequence.as_bytes());
    }
}
