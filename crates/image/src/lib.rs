//! Baked images: containerDisks on which the provisioning stages have already run.
//!
//! The caller boots a guest. [`provision()`] follows its stages, [`clean_up`] removes its identity, and
//! [`compress_command`] shrinks its disk. A [`Layout`] holds that disk as an OCI image, which a [`Repository`] pushes.

mod credentials;
mod disk;
mod layout;
mod log;
pub mod oci;
mod provision;
mod registry;
mod stall;

pub use credentials::DockerConfig;
pub use disk::{clean_up, compress_command};
pub use layout::{Layout, Staging};
pub use log::log_tail;
pub use provision::provision;
pub use registry::Repository;
