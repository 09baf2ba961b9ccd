//! The harness of the end-to-end tests: real clusters, started with the built `labyard` binary.
//!
//! Most tests take a [`Namespace::shared`], which is their own namespace on one simulated cluster
//! per test binary. A test that kills processes or needs other settings starts a private
//! [`Cluster`]. Run `cargo build` first: Cargo does not build other packages' binaries for a test.

// Failing the test is this crate's way to report an error.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod browser;
pub mod day;
pub mod platform;

mod cluster;
mod command;
mod guide;
mod history;
mod namespace;
mod pair;
mod preview;
mod relay;
mod replica;
mod status;
mod terminal;
mod wait;

pub use cluster::{Builder, Cluster, Frozen, Node};
pub use command::{Command, Output, binary, read, repository};
pub use history::History;
pub use namespace::Namespace;
pub use pair::Pair;
pub use preview::Preview;
pub use relay::{Faults, RelayedOperator};
pub use replica::start_replica;
pub use status::{condition, faulty, text, time};
pub use terminal::Terminal;
pub use wait::{concurrently, eventually, eventually_within};
