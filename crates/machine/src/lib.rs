//! One lab VM, whoever holds it: a session, a pool or the image baker.
//!
//! Everything here is a pure function of its arguments. There is no client, no runtime and no clock.
//!
//! - [`resolve`] turns layers of settings into a machine that can be provisioned.
//! - [`objects`] lists and builds its Kubernetes objects, and [`observed`] summarises the stored ones.
//! - [`kubevirt`] has the part of KubeVirt's API that Labyard uses, and says why a VM is not running.
//! - [`drift`] compares a desired object with the observed one, and says what to write. [`audit`] does that for many.
//! - [`boot`] is the state machine from no VM to Ready, and [`guest`] its conversation with the agent.
//! - [`recorded`] lists the machines in a session's status, and [`room`] says whether quotas admit more.
//!
//! This crate serves Labyard's own programs, and its items may change in any release.

pub mod audit;
pub mod boot;
pub mod drift;
pub mod guest;
mod installation;
mod key;
pub mod kubevirt;
pub mod objects;
pub mod observed;
pub mod problems;
pub mod quota;
pub mod recorded;
mod render;
pub mod resolve;
pub mod room;

pub use installation::Installation;
pub use key::Key;
pub use render::{RenderError, render};
