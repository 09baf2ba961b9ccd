//! Labyard's resource types, defaults, validation and status transitions. Nothing here does I/O.
//!
//! The doc comments on fields become the descriptions that `kubectl explain` prints.

// Printer columns repeat `type_ = "string"`, which clippy takes for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod assets;
mod class;
mod conditions;
mod config;
mod lab;
mod lti;
mod machine;
mod machines;
mod passback;
mod pool;
mod result;
mod scalars;
mod score;
mod session;
mod status;
mod tools;

pub mod gradebook;
pub mod limits;
pub mod members;
pub mod names;
pub mod yaml;

pub use assets::*;
pub use class::*;
pub use conditions::*;
pub use config::*;
pub use lab::*;
pub use lti::*;
pub use machine::*;
pub use machines::*;
pub use passback::*;
pub use pool::*;
pub use result::*;
pub use scalars::*;
pub use score::*;
pub use session::*;
pub use status::*;
pub use tools::ToolName;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// Every CustomResourceDefinition of Labyard's.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        Lab::crd(),
        LabSession::crd(),
        LabPool::crd(),
        LabClass::crd(),
        LabResult::crd(),
        LtiRegistration::crd(),
    ]
}
