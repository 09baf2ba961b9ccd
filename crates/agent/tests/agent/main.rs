//! The real binary on loopback, spoken to through the real client.

// Helpers fail the test that called them.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod checks;
mod commands;
mod editor;
mod files;
mod flaky;
mod guest;
mod joins;
mod node;
mod ports;
mod provisioning;
mod screens;
mod terminals;
mod viewers;
mod xterm;

/// The types of an ELF64 file's program headers.
fn segments(elf: &[u8]) -> Vec<usize> {
    let number =
        |at: usize, bytes: usize| elf[at..at + bytes].iter().rev().fold(0, |n, &b| n << 8 | usize::from(b));
    let (table, size, count) = (number(0x20, 8), number(0x36, 2), number(0x38, 2));
    (0..count).map(|index| number(table + index * size, 4)).collect()
}

#[test]
fn the_binary_needs_nothing_from_the_guest() {
    const LOAD: usize = 1;
    const INTERPRETER: usize = 3;
    let segments = segments(&std::fs::read(guest::BINARY).unwrap());
    assert!(segments.contains(&LOAD) && !segments.contains(&INTERPRETER), "{segments:?}");
}
