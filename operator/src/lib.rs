//! Turns a LabSession into a KubeVirt VirtualMachine.
//!
//! `build` makes the objects and `machine` applies them; `guest` talks to agents. The controllers in `session`,
//! `pool` and `class` decide what is wanted, `controllers` wires them to the watches in `cluster`, and
//! `runtime` is the machinery beneath. Every decision is a pure function that is given the time.

pub mod audit;

mod build;
mod class;
mod cluster;
mod controllers;
#[cfg(test)]
mod golden;
mod guest;
mod machine;
mod metrics;
mod pool;
mod render;
mod run;
mod runtime;
mod serve;
mod session;
mod site;
mod status;
mod webhook;

pub use build::provisioning;
pub use render::{RenderError, render};
pub use run::{Options, run};
pub use site::read_config;

/// Chooses the cryptography for every TLS connection of this process. It can be called again.
pub fn choose_tls() {
    #[allow(deprecated, reason = "kube brings ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
