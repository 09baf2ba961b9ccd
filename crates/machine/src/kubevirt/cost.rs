//! What a guest's pod asks of a cluster, as KubeVirt 1.9 builds that pod with its default configuration.

use std::collections::BTreeMap;

use serde_json::Value;

use super::quantity;

const MEGABYTE: u64 = 1_000_000;
const MEBIBYTE: u64 = 1 << 20;
/// What KubeVirt adds to the launcher, and to each containerDisk, for its own files.
const SCRATCH_BYTES: u64 = 50 * MEGABYTE;

/// Bytes or thousandths of a CPU, under the names that a quota uses, such as `requests.memory`.
type Amounts = BTreeMap<String, u64>;

/// The requests and limits of each container of the pod for `instance`, a VirtualMachineInstance's spec.
/// `quotas` are the namespace's ResourceQuotas: KubeVirt gives the launcher a limit only if one of them counts it.
///
/// With the ImageVolume gate on, a containerDisk's container ends before the guest starts, so its small share is spare.
pub fn quota_cost(instance: &Value, quotas: &[Value]) -> BTreeMap<String, Amounts> {
    let mut containers = BTreeMap::from([("compute".to_owned(), launcher(instance, quotas))]);
    if instance["domain"]["devices"]["logSerialConsole"] != false {
        containers.insert("guest-console-log".into(), sidecar([5, 15], [35, 60]));
    }
    let volumes = instance["volumes"].as_array().into_iter().flatten();
    for volume in volumes.filter(|volume| volume["containerDisk"].is_object()) {
        let mut disk = sidecar([1, 10], [1, 40]);
        disk.insert("requests.ephemeral-storage".into(), SCRATCH_BYTES);
        containers.insert(format!("volume{}", volume["name"].as_str().unwrap_or_default()), disk);
    }
    containers
}

/// Each argument is a request and a limit.
fn sidecar(millicores: [u64; 2], megabytes: [u64; 2]) -> Amounts {
    let lines = ["requests.cpu", "limits.cpu", "requests.memory", "limits.memory"].map(String::from);
    lines.into_iter().zip(millicores.into_iter().chain(megabytes.map(|count| count * MEGABYTE))).collect()
}

fn launcher(instance: &Value, quotas: &[Value]) -> Amounts {
    let domain = &instance["domain"];
    let parts = ["cores", "sockets", "threads"].map(|part| domain["cpu"][part].as_u64().unwrap_or(1).max(1));
    let cpus = parts.into_iter().fold(1, u64::saturating_mul);
    let memory = launcher_memory(instance, cpus);
    let storage = quantity::bytes(&domain["resources"]["requests"]["ephemeral-storage"]).unwrap_or(0);
    let requests = [
        ("requests.cpu", cpus.saturating_mul(100)),
        ("requests.memory", memory),
        ("requests.ephemeral-storage", storage.saturating_add(SCRATCH_BYTES)),
    ];
    let limits = [("limits.cpu", cpus.saturating_mul(1000)), ("limits.memory", memory.saturating_mul(2))];
    let is_counted =
        |(line, _): &(&str, u64)| quotas.iter().any(|quota| !quota["spec"]["hard"][line].is_null());
    let amounts = requests.into_iter().chain(limits.into_iter().filter(is_counted));
    amounts.map(|(line, amount)| (line.to_owned(), amount)).collect()
}

/// The guest's memory and the hypervisor's.
fn launcher_memory(instance: &Value, cpus: u64) -> u64 {
    let domain = &instance["domain"];
    let requested = quantity::bytes(&domain["resources"]["requests"]["memory"]);
    let guest = requested.or(quantity::bytes(&domain["memory"]["guest"])).unwrap_or(0);
    let page_tables = requested.unwrap_or(0) / 512;
    let graphics = if domain["devices"]["autoattachGraphicsDevice"] == false { 0 } else { 32 };
    let firmware = if instance["architecture"] == "arm64" { 128 } else { 0 };
    let fixed = (228 + graphics + firmware) * MEBIBYTE;
    [guest, page_tables, fixed, cpus.saturating_mul(8 * MEBIBYTE)].into_iter().fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn instance() -> Value {
        let resources = json!({"requests": {"ephemeral-storage": "12Gi"}});
        json!({
            "domain": {"cpu": {"cores": 2}, "memory": {"guest": "2Gi"}, "resources": resources},
            "volumes": [{"name": "root", "containerDisk": {}}, {"name": "data", "emptyDisk": {}}],
        })
    }

    fn total(instance: &Value, quotas: &[Value], line: &str) -> u64 {
        quota_cost(instance, quotas).values().filter_map(|container| container.get(line)).sum()
    }

    #[test]
    fn the_pod_costs_what_a_real_kubevirt_asked_for() {
        let quotas = [json!({"spec": {"hard": {"limits.memory": "1Ti", "limits.cpu": "99"}}})];
        let tens_of_megabytes = |line| total(&instance(), &quotas, line) / (10 * MEGABYTE);
        let lines = ["requests.memory", "limits.memory", "requests.ephemeral-storage"];
        assert_eq!(lines.map(tens_of_megabytes), [247, 497, 1298]);
        assert_eq!(["requests.cpu", "limits.cpu"].map(|line| total(&instance(), &quotas, line)), [206, 2025]);
    }

    #[test]
    fn the_launcher_has_only_the_limits_that_a_quota_counts() {
        let launcher = &quota_cost(&instance(), &[json!({"spec": {"hard": {"limits.cpu": "9"}}})])["compute"];
        assert_eq!((launcher.get("limits.cpu"), launcher.get("limits.memory")), (Some(&2000), None));
    }

    #[test]
    fn devices_and_the_architecture_change_the_overhead() {
        let mut lean = instance();
        lean["architecture"] = json!("arm64");
        lean["domain"]["devices"] = json!({"autoattachGraphicsDevice": false, "logSerialConsole": false});
        assert_eq!(total(&lean, &[], "requests.memory"), (2324 - 32 + 128) * MEBIBYTE + MEGABYTE);
    }
}
