//! Reads a roster from a file or from stdin.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
pub use labyard_roster::Hints;
use labyard_roster::{FILE_BYTES, Roster, parse};

use crate::text;

pub fn read(path: &Path, hints: &Hints) -> Result<Roster> {
    let name = if path == "-" { "<stdin>".to_owned() } else { text::line(&path.to_string_lossy()) };
    let bytes = read_bytes(path).with_context(|| format!("cannot read {name}"))?;
    parse(&bytes, hints).map_err(|error| anyhow!("{name}: {error:#}"))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = if path == "-" {
        std::io::stdin().take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64
    } else {
        match path.metadata()?.len() {
            size if size > FILE_BYTES => size,
            _ => std::fs::File::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64,
        }
    };
    if size > FILE_BYTES {
        bail!("it is over the limit of {} MiB; save only the column of users", FILE_BYTES >> 20);
    }
    Ok(bytes)
}
