//! Turns a LabSession into a KubeVirt VirtualMachine.
//!
//! Each controller (`session`, `pool`, `class`, `notify`) observes, plans with pure functions, applies, and writes
//! status last. `machine` does the I/O for one machine, whose decisions are in the crate `labyard-machine`.
//! `resources` and `results` hold Labyard's own objects, `runtime` is the machinery beneath, and `controllers` wires
//! it all up.

mod availability;
mod class;
mod controllers;
mod installation;
mod key;
mod lti;
mod lti_keys;
mod machine;
mod metrics;
mod notify;
mod pool;
mod resources;
mod results;
mod run;
mod runtime;
mod serve;
mod session;
#[cfg(test)]
mod simulation;

pub use labyard_client::{audit, choose_tls, read_config};
pub use labyard_machine::resolve::provisioning;
pub use labyard_machine::{RenderError, render};
// For the simulated day of `make bench`.
#[doc(hidden)]
pub use pool::autoscale;
pub use run::{Options, run};
