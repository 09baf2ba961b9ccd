//! The parts of a VirtualMachineInstance's spec that the node acts on.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{LocalObjectReference, Probe};
use labyard_machine::kubevirt::quota_cost;
use serde::Deserialize;
use serde_json::{Value, json};

use super::quantity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RunStrategy {
    Always,
    Halted,
    RerunOnFailure,
    Manual,
    Once,
}

impl RunStrategy {
    /// Reads it from a VirtualMachine's spec, which may use the older `running`.
    pub fn of(spec: &Value) -> Option<Self> {
        match spec["running"].as_bool() {
            Some(running) => Some(if running { Self::Always } else { Self::Halted }),
            None => Self::deserialize(&spec["runStrategy"]).ok(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceSpec {
    pub architecture: Option<String>,
    pub hostname: Option<String>,
    pub domain: Domain,
    pub networks: Vec<Named>,
    pub volumes: Vec<Volume>,
    pub node_selector: BTreeMap<String, String>,
    pub readiness_probe: Option<Probe>,
    pub termination_grace_period_seconds: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Domain {
    pub cpu: Value,
    pub memory: Value,
    pub resources: Value,
    pub firmware: Value,
    pub features: Value,
    pub machine: Value,
    pub devices: Devices,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Devices {
    pub disks: Vec<DiskDevice>,
    pub interfaces: Vec<Interface>,
    pub autoattach_pod_interface: Option<bool>,
    pub autoattach_graphics_device: Option<bool>,
    pub log_serial_console: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DiskDevice {
    pub name: String,
    pub serial: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    pub masquerade: Option<Value>,
    pub bridge: Option<Value>,
    pub ports: Vec<Port>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Port {
    pub name: Option<String>,
    pub port: i64,
    pub protocol: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Volume {
    pub name: String,
    pub container_disk: Option<Value>,
    pub empty_disk: Option<Value>,
    pub persistent_volume_claim: Option<Value>,
    pub cloud_init_no_cloud: Option<CloudInit>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CloudInit {
    pub secret_ref: Option<LocalObjectReference>,
    pub network_data_secret_ref: Option<LocalObjectReference>,
    pub user_data: Option<String>,
    pub network_data: Option<String>,
}

impl Volume {
    pub fn claim_name(&self) -> Option<&str> {
        self.persistent_volume_claim.as_ref()?["claimName"].as_str()
    }
}

impl InstanceSpec {
    pub fn image(&self) -> &str {
        self.volumes.iter().find_map(|v| v.container_disk.as_ref()?["image"].as_str()).unwrap_or_default()
    }

    pub fn cloud_init(&self) -> Option<&CloudInit> {
        self.volumes.iter().find_map(|volume| volume.cloud_init_no_cloud.as_ref())
    }

    pub fn cpus(&self) -> u32 {
        let count = |part| self.domain.cpu[part].as_u64().and_then(|n| u32::try_from(n).ok()).unwrap_or(1);
        ["cores", "sockets", "threads"].map(count).into_iter().fold(1, |all, n| all.saturating_mul(n.max(1)))
    }

    pub fn guest_memory(&self) -> Option<u64> {
        let Domain { memory, resources, .. } = &self.domain;
        [&memory["guest"], &resources["requests"]["memory"], &resources["limits"]["memory"]]
            .into_iter()
            .find_map(quantity::bytes)
    }

    /// The requests and limits of each container of the launcher pod, in a namespace with these quotas.
    pub fn pod_cost(&self, quotas: &[Value]) -> BTreeMap<String, BTreeMap<String, u64>> {
        let Domain { cpu, resources, devices, .. } = &self.domain;
        let devices = json!({
            "autoattachGraphicsDevice": devices.autoattach_graphics_device,
            "logSerialConsole": devices.log_serial_console,
        });
        let volume = |volume: &Volume| json!({"name": volume.name, "containerDisk": volume.container_disk});
        let instance = json!({
            "architecture": self.architecture,
            "domain": {"cpu": cpu, "memory": {"guest": self.guest_memory()}, "resources": resources, "devices": devices},
            "volumes": Value::from_iter(self.volumes.iter().map(volume)),
        });
        quota_cost(&instance, quotas)
    }

    /// The memory that the whole pod requests.
    pub fn pod_memory(&self) -> u64 {
        let containers = self.pod_cost(&[]);
        containers
            .values()
            .filter_map(|amounts| amounts.get("requests.memory").copied())
            .fold(0, u64::saturating_add)
    }

    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.domain.devices.interfaces.iter().flat_map(|interface| &interface.ports)
    }

    /// The ports of one protocol that are listed for masquerade.
    pub fn listed_ports(&self, protocol: &str) -> Vec<u16> {
        let is_wanted =
            |port: &&Port| port.protocol.as_deref().unwrap_or("TCP").eq_ignore_ascii_case(protocol);
        self.masqueraded().filter(is_wanted).filter_map(|port| port.port.try_into().ok()).collect()
    }

    /// Whether masquerade forwards a port. It forwards all if none is listed.
    pub fn forwards(&self, protocol: &str, port: u16) -> bool {
        self.masqueraded().next().is_none() || self.listed_ports(protocol).contains(&port)
    }

    fn masqueraded(&self) -> impl Iterator<Item = &Port> {
        self.domain.devices.interfaces.iter().filter(|i| i.masquerade.is_some()).flat_map(|i| &i.ports)
    }

    pub fn hostname(&self, vm: &str) -> String {
        self.hostname.clone().unwrap_or_else(|| vm.chars().take_while(|c| *c != '.').take(63).collect())
    }
}

/// Whether a running guest needs a restart to follow its template. Placement is updated live.
pub fn needs_restart(started_with: &Value, template: &Value) -> bool {
    let fixed = |spec: &Value| {
        let mut spec = spec.as_object().cloned().unwrap_or_default();
        spec.retain(|field, _| !matches!(field.as_str(), "nodeSelector" | "affinity" | "tolerations"));
        spec
    };
    started_with != template && fixed(started_with) != fixed(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pod_requests_the_overhead_that_kubevirt_does() {
        let volumes = json!([{"name": "root", "containerDisk": {}}, {"name": "data", "emptyDisk": {}}]);
        let spec = json!({"domain": {"cpu": {"cores": 2}, "memory": {"guest": "2Gi"}}, "volumes": volumes});
        assert_eq!(InstanceSpec::deserialize(spec).unwrap().pod_memory(), (2324 << 20) + 36_000_000);
    }

    #[test]
    fn masquerade_forwards_a_listed_port_only_in_its_protocol() {
        let forwarded = |ports| {
            let spec = json!({"domain": {"devices": {"interfaces": [{"masquerade": {}, "ports": ports}]}}});
            let spec = InstanceSpec::deserialize(spec).unwrap();
            [("TCP", 80), ("UDP", 80), ("TCP", 53), ("UDP", 53)]
                .map(|(protocol, port)| spec.forwards(protocol, port))
        };
        assert_eq!(
            forwarded(json!([{"port": 80}, {"port": 53, "protocol": "UDP"}])),
            [true, false, false, true]
        );
        assert_eq!(forwarded(json!([{"port": 53, "protocol": "UDP"}])), [false, false, false, true]);
        assert_eq!(forwarded(json!([])), [true; 4]);
    }

    #[test]
    fn only_placement_changes_without_a_restart() {
        let before = json!({"hostname": "a"});
        assert!(!needs_restart(&before, &json!({"hostname": "a", "nodeSelector": {"zone": "b"}})));
        assert!(needs_restart(&before, &json!({"hostname": "b"})));
    }
}
