//! The wrong answers that `--cheats` makes out of a step's right ones. One that passes the check is a survivor.
//!
//! There are three kinds: [`paste`], [`replay`] and [`omit`]. Nothing here touches the guest.

pub mod accepted;
pub mod omit;
pub mod outcome;
pub mod paste;
pub mod plan;
pub mod replay;
