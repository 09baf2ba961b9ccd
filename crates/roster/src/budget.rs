//! The limits on a roster's table. A small file can describe a huge one, so it is counted while it is read.

use anyhow::{Result, bail};

pub const FILE_BYTES: u64 = 16 << 20;
/// Far more than a class has members, so that a whole school's list is refused with its count.
const ROWS: usize = 50_000;
/// As many as a spreadsheet has.
const COLUMNS: usize = 16_384;
/// In a text file.
pub const ROW_BYTES: usize = 1 << 20;
const CELLS: usize = 1_000_000;
/// A workbook stores a text once, however many cells show it.
const TEXT_BYTES: usize = 32 << 20;

pub const FIX: &str = "save only this class's rows, and the columns of users, names and groups";

/// What has been read so far, from all sheets together. Blank rows and empty cells are free.
#[derive(Default)]
pub struct Budget {
    rows: usize,
    cells: usize,
    text_bytes: usize,
}

impl Budget {
    pub fn add_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.rows > ROWS {
            bail!("it is over the limit of {ROWS} rows; {FIX}");
        }
        Ok(())
    }

    pub fn add_cell(&mut self, text: &str) -> Result<()> {
        self.cells += usize::from(!text.is_empty());
        self.text_bytes += text.len();
        if self.cells > CELLS {
            bail!("it is over the limit of {CELLS} cells; {FIX}");
        }
        if self.text_bytes > TEXT_BYTES {
            bail!("its cells are over the limit of {} MiB of text; {FIX}", TEXT_BYTES >> 20);
        }
        Ok(())
    }
}

pub fn check_width(row: usize, width: usize) -> Result<()> {
    if width > COLUMNS {
        bail!("row {row}: it is over the limit of {COLUMNS} columns; {FIX}");
    }
    Ok(())
}
