//! What a machine counts against a ResourceQuota.

use labyard_api::Machine;

/// The least that one session counts against the quota's line `resource`. KubeVirt's overhead comes on top.
pub fn quota_cost(resource: &str, machine: &Machine) -> Option<u64> {
    let disk = machine.disk.size.bytes();
    match resource.trim_start_matches("count/").trim_start_matches("requests.") {
        "memory" | "limits.memory" => Some(machine.memory.bytes()),
        "ephemeral-storage" => (!machine.is_persistent()).then_some(disk),
        "storage" => machine.is_persistent().then_some(disk),
        "persistentvolumeclaims" => machine.is_persistent().then_some(1),
        "pods" | "secrets" | "services" | "labsessions.labyard.dev" => Some(1),
        "virtualmachines.kubevirt.io" | "virtualmachineinstances.kubevirt.io" => Some(1),
        _ => None,
    }
}
