//! The sizes that a screen may have, and how much history each can afford.

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::term::Config;

pub const MOST_COLUMNS: u16 = 500;
const MOST_ROWS: u16 = 200;
const HISTORY_ROWS: usize = 2000;
/// A cell takes 24 bytes, so a wide terminal keeps fewer rows.
const HISTORY_CELLS: usize = 240_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Size {
    /// The nearest size that a screen may have. A terminal that does not know its own says 0.
    pub fn nearest(cols: u16, rows: u16) -> Self {
        if cols == 0 || rows == 0 {
            return Self { cols: 80, rows: 24 };
        }
        Self { cols: cols.clamp(2, MOST_COLUMNS), rows: rows.min(MOST_ROWS) }
    }

    pub(super) fn config(self) -> Config {
        Config { scrolling_history: HISTORY_ROWS.min(HISTORY_CELLS / self.columns()), ..Config::default() }
    }
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.rows.into()
    }

    fn screen_lines(&self) -> usize {
        self.rows.into()
    }

    fn columns(&self) -> usize {
        self.cols.into()
    }
}
