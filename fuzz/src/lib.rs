//! What must hold for any input to Labyard's own parsers. `make fuzz` searches for inputs on which it does not.
//!
//! The target for links needs private functions, so it is in `crates/gateway/src/fuzz.rs`.

#![allow(clippy::unwrap_used, reason = "a target reports a fault by panicking")]

mod archives;
mod durations;
mod frames;
mod rosters;

pub type Target = fn(&[u8]);

/// Each has a folder of the same name in `seeds`.
pub const TARGETS: [(&str, Target); 4] = [
    ("archives", archives::check),
    ("durations", durations::check),
    ("frames", frames::check),
    ("rosters", rosters::check),
];

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// The seeds include each input that once found a fault.
    #[test]
    fn every_seed_passes() {
        for (name, target) in TARGETS {
            for seed in Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name).read_dir().unwrap() {
                let path = seed.unwrap().path();
                println!("{}", path.display());
                target(&std::fs::read(path).unwrap());
            }
        }
    }
}
