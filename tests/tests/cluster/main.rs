//! Tests on a real API server with the simulated node.

// clippy.toml lets tests panic, but it does not know their helpers for tests.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod api_errors;
mod assets;
mod backup;
mod class;
mod cli;
mod drift;
mod failures;
mod faults;
mod gateway;
mod installation;
mod isolation;
mod kept_disks;
mod lifetimes;
mod local;
mod local_node;
mod lti;
mod machines;
mod monitoring;
mod outages;
mod passback;
mod plan;
mod pools;
mod port_forward;
mod restarts;
mod rosters;
mod schema;
mod sessions;
mod slots;
mod soak;
mod undecodable;
mod versions;
mod webhooks;
