//! All targets in one program, so that it is linked once. `LABYARD_FUZZ_TARGET` chooses among them.

#![no_main]

use std::sync::LazyLock;

use labyard_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("LABYARD_FUZZ_TARGET").unwrap_or_default();
    let links: (_, Target) = ("links", labyard_gateway::fuzz::links);
    let Some((_, target)) = TARGETS.into_iter().chain([links]).find(|(known, _)| *known == name) else {
        eprintln!("LABYARD_FUZZ_TARGET is {name:?}; set it to the name of a folder in fuzz/seeds");
        std::process::exit(2);
    };
    target
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
