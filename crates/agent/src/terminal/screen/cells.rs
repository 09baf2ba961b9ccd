//! The edits of Alacritty's grid that keep its cells where xterm.js has them.

use std::ops::Range;

use alacritty_terminal::Term;
use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::{Dimensions, Grid};
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{Handler, NamedMode};

/// Characters that no text uses, one cell wide and two.
const STAND_INS: [char; 2] = ['\u{10fffd}', '\u{3fffd}'];
const WIDE: Flags = Flags::WIDE_CHAR.union(Flags::WIDE_CHAR_SPACER);

pub fn print(term: &mut Term<VoidListener>, character: char, width: usize) {
    let is_inserting = term.mode().contains(TermMode::INSERT);
    let grid = term.grid_mut();
    if width == 0 {
        return last_printed(grid).push_zerowidth(character);
    }
    if character.is_ascii()
        && !is_inserting
        && !grid.cursor.input_needs_wrap
        && !grid.cursor_cell().flags.intersects(WIDE)
    {
        return term.input(character);
    }
    if !make_room(term, width) {
        return;
    }
    // Alacritty's own insertion lets the cells that are pushed off the row damage those at the cursor.
    if is_inserting {
        term.unset_mode(NamedMode::Insert.into());
    }
    if character.is_ascii() {
        term.input(character);
    } else {
        // Alacritty would take the width from a later Unicode, so it is given a stand-in to place.
        term.input(STAND_INS[usize::from(width > 1)]);
        last_printed(term.grid_mut()).c = character;
    }
    if is_inserting {
        term.set_mode(NamedMode::Insert.into());
    }
}

/// Wraps if need be, and frees the cells at the cursor. False for a wide character that has nowhere to go.
fn make_room(term: &mut Term<VoidListener>, width: usize) -> bool {
    let mode = *term.mode();
    let grid = term.grid_mut();
    let blank = Cell { c: ' ', ..grid.cursor.template.clone() };
    let is_pending = std::mem::take(&mut grid.cursor.input_needs_wrap);
    if is_pending || grid.cursor.point.column.0 + width > grid.columns() {
        if mode.contains(TermMode::LINE_WRAP) {
            if !is_pending {
                *grid.cursor_cell() =
                    Cell { flags: blank.flags | Flags::LEADING_WIDE_CHAR_SPACER, ..blank.clone() };
                clear_halves(grid, grid.cursor.point.line, &blank);
            }
            grid.cursor_cell().flags.insert(Flags::WRAPLINE);
            term.linefeed();
            term.carriage_return();
        } else if width > 1 {
            return false;
        }
    }
    let Point { line, column } = term.grid().cursor.point;
    if mode.contains(TermMode::INSERT) {
        term.insert_blank(width);
        clear_halves(term.grid_mut(), line, &blank);
    } else if term.grid()[line][column..column + width].iter().any(|cell| cell.flags.intersects(WIDE)) {
        term.grid_mut()[line][column..column + width].fill(blank.clone());
        // Only the cells on either side can have lost a half.
        let around = column.0.saturating_sub(1)..term.columns().min(column.0 + width + 1);
        clear_halves_in(term.grid_mut(), line, around, &blank);
    }
    true
}

fn last_printed(grid: &mut Grid<Cell>) -> &mut Cell {
    let mut point = grid.cursor.point;
    point.column.0 = point.column.0.saturating_sub((!grid.cursor.input_needs_wrap).into());
    if grid[point].flags.contains(Flags::WIDE_CHAR_SPACER) {
        point.column.0 = point.column.0.saturating_sub(1);
    }
    &mut grid[point]
}

/// Blanks each half of a wide character whose other half has gone. Writing over one would erase its neighbour.
pub fn clear_halves(grid: &mut Grid<Cell>, line: Line, blank: &Cell) {
    clear_halves_in(grid, line, 0..grid.columns(), blank);
}

fn clear_halves_in(grid: &mut Grid<Cell>, line: Line, columns: Range<usize>, blank: &Cell) {
    for column in columns {
        let row = &grid[line][..];
        let has = |column: usize, flag| row.get(column).is_some_and(|cell| cell.flags.contains(flag));
        if has(column, Flags::WIDE_CHAR) && !has(column + 1, Flags::WIDE_CHAR_SPACER)
            || has(column, Flags::WIDE_CHAR_SPACER) && !has(column.wrapping_sub(1), Flags::WIDE_CHAR)
        {
            grid[line][Column(column)] = blank.clone();
        }
    }
}

pub fn wraps(grid: &Grid<Cell>, line: Line) -> bool {
    line >= grid.topmost_line()
        && line < grid.bottommost_line()
        && grid[line][grid.last_column()].flags.contains(Flags::WRAPLINE)
}

/// Cuts the cursor's line to a new width, so that it is not reflowed: a shell draws that line again by itself.
pub fn cut_cursor_line(grid: &mut Grid<Cell>, columns: usize) {
    let (mut first, mut last) = (grid.cursor.point.line, grid.cursor.point.line);
    while wraps(grid, first - 1) {
        first -= 1;
    }
    while wraps(grid, last) {
        last += 1;
    }
    let (kept, end) = (Column(columns.min(grid.columns())), grid.last_column());
    for line in (first.0..=last.0).map(Line) {
        grid[line][end].flags.remove(Flags::WRAPLINE);
        grid[line][kept..].fill(Cell::default());
        clear_halves(grid, line, &Cell::default());
    }
    grid.cursor.point.column = grid.cursor.point.column.min(kept - 1);
    grid.cursor.input_needs_wrap = false;
}
