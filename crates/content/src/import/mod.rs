//! Turns a Killercoda or Katacoda scenario into the files of a lab folder, and runs none of it.
//!
//! `index` reads index.json, and `lab` puts the lab together from the other modules' work: `markdown` for the
//! texts, `scripts` for setups and shell.sh, `assets` for `files`, and `hosts` and `machine` for the stand-in machines. All read
//! through a [`Tree`], and say what they change or leave out in a [`Note`].

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($pattern:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::import::text::compile(&$pattern));
        &*PATTERN
    }};
}

mod assets;
mod hosts;
mod index;
mod lab;
mod machine;
mod markdown;
mod names;
mod notes;
mod ports;
mod reader;
mod scripts;
#[cfg(test)]
mod tests;
mod text;

pub use index::is_scenario;
pub use lab::{Imported, convert};
pub use names::lab_names;
pub use notes::{Kind, Note};
pub use reader::{Tree, Unread};
