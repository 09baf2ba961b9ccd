//! KubeVirt's API as far as the node stands in for it: what is admitted, and what a status says.
//!
//! All of it is pure but [`webhook`], which puts [`admission`] in front of the API server.

pub mod admission;
pub mod spec;
pub mod status;
pub mod webhook;

use kube::api::{ApiResource, GroupVersionKind};
pub use labyard_machine::kubevirt::quantity;

/// Installed unless `$LABYARD_KUBEVIRT_CRDS` names KubeVirt's own.
pub const MINIMAL_CRDS: &str = include_str!("crds.yaml");

pub const VM_FINALIZER: &str = "kubevirt.io/virtualMachineControllerFinalize";
pub const VMI_FINALIZER: &str = "kubevirt.io/foregroundDeleteVirtualMachine";
pub const NODE_NAME: &str = "labyard-local";

pub fn virtual_machines() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachine"))
}

pub fn instances() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachineInstance"))
}
