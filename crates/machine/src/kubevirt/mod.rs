//! The part of KubeVirt's API that Labyard sets or reads.

mod cost;
mod diagnose;
pub mod quantity;
pub(crate) mod spec;

use kube_core::{ApiResource, GroupVersionKind};

pub use self::cost::quota_cost;
pub(crate) use self::diagnose::running;
pub use self::diagnose::{VirtualMachineStatus, starting};

/// VirtualMachineInstances. Each is one boot of the VM of its name.
pub fn instances() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachineInstance"))
}
