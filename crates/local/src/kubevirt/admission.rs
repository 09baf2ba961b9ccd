//! What KubeVirt adds to a VirtualMachine, and what it refuses: as a VM, as a VMI, or as a pod.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::quantity;
use super::spec::{InstanceSpec, RunStrategy, Volume};
use crate::tools::ARCH;

const INLINE_DATA_BYTES: usize = 2048;
const MACHINE_TYPE: &str = if cfg!(target_arch = "aarch64") { "virt" } else { "q35" };

/// Fills in a VM's spec. `created` holds something unique when the VM is new.
pub fn apply_defaults(spec: &mut Value, name: &str, created: Option<&str>) {
    if !spec["template"]["spec"]["domain"].is_object() {
        return;
    }
    let mut fill = |path: &str, default: Value| {
        let slot = path.split(' ').try_fold(&mut spec["template"], |parent, field| {
            (parent.is_object() || parent.is_null()).then(|| &mut parent[field])
        });
        if let Some(slot) = slot.filter(|slot| slot.is_null()) {
            *slot = default;
        }
    };
    fill("spec architecture", json!(ARCH));
    fill("spec domain machine type", json!(MACHINE_TYPE));
    fill("spec domain resources", json!({}));
    // A VM that has lost its UUID to a PUT gets one made from its name.
    fill("spec domain firmware uuid", json!(uuid(created.unwrap_or(name))));
    if let Some(unique) = created {
        fill("spec domain firmware serial", json!(uuid(&format!("serial {unique}"))));
        fill("metadata annotations kubevirt.io/pci-topology-version", json!("v3"));
    }

    let instance = &mut spec["template"]["spec"];
    let volumes = instance["volumes"].as_array().map_or(0, Vec::len);
    let resources = ["requests", "limits"]
        .into_iter()
        .flat_map(|kind| ["memory", "ephemeral-storage"].map(|r| format!("/domain/resources/{kind}/{r}")));
    let disks = (0..volumes).map(|index| format!("/volumes/{index}/emptyDisk/capacity"));
    for pointer in resources.chain(disks).chain(["/domain/memory/guest".into()]) {
        if let Some(slot) = instance.pointer_mut(&pointer)
            && let Some(canonical) = quantity::canonical(slot)
        {
            *slot = json!(canonical);
        }
    }
}

/// Refuses a VM as KubeVirt's validating webhook does.
pub fn check_vm(spec: &Value) -> Result<()> {
    ensure!(
        spec["running"].is_null() != spec["runStrategy"].is_null(),
        "spec needs exactly one of running and runStrategy"
    );
    RunStrategy::of(spec).with_context(|| format!("spec.runStrategy {} is unknown", spec["runStrategy"]))?;
    let template = &spec["template"];
    ensure!(
        template["metadata"]["labels"]["kubevirt.io/created-by"].is_null(),
        "spec.template.metadata.labels: kubevirt.io/created-by is reserved"
    );
    let instance = InstanceSpec::deserialize(&template["spec"]).context("spec.template.spec")?;
    [check_machine, check_disks, check_network]
        .iter()
        .try_for_each(|check| check(&instance))
        .map_err(|error| anyhow::anyhow!("spec.template.spec.{error}"))
}

/// Refuses the VMI of a VM that was accepted.
pub fn check_instance(spec: &InstanceSpec) -> Result<()> {
    ensure!(spec.guest_memory().is_some(), "spec.domain.memory.guest or a memory request must be set");
    Ok(())
}

/// Refuses the launcher pod of a VMI that was accepted.
pub fn check_pod(name: &str, spec: &InstanceSpec) -> Result<()> {
    ensure!(!spec.image().is_empty(), "spec.containers[1].image: Required value");
    ensure!(name.len() < 240, "metadata.name: must be no more than 253 characters");
    ensure!(is_dns_label(&spec.hostname(name)), "spec.hostname: must be an RFC 1123 label");
    Ok(())
}

fn check_machine(spec: &InstanceSpec) -> Result<()> {
    let domain = &spec.domain;
    ensure!(spec.hostname.as_deref().is_none_or(is_dns_label), "hostname must be one DNS label");
    let machine = domain.machine["type"].as_str().unwrap_or(MACHINE_TYPE);
    ensure!(
        ["q35", "pc-q35", "virt"].iter().any(|family| machine.starts_with(family)),
        "domain.machine.type {machine} is not supported"
    );
    let efi = &domain.firmware["bootloader"]["efi"];
    ensure!(
        efi.is_null() || efi["secureBoot"] == false || !domain.features["smm"].is_null(),
        "domain.firmware.bootloader.efi has Secure Boot, which needs SMM"
    );
    let memory = &domain.memory["guest"];
    ensure!(memory.is_null() || quantity::bytes(memory).is_some(), "domain.memory.guest is no quantity");
    Ok(())
}

fn check_disks(spec: &InstanceSpec) -> Result<()> {
    for (index, disk) in spec.domain.devices.disks.iter().enumerate() {
        let field = format!("domain.devices.disks[{index}]");
        ensure!(is_dns_label(&disk.name), "{field}.name must be a DNS label");
        ensure!(spec.volumes.iter().any(|v| v.name == disk.name), "{field} has no volume {}", disk.name);
        let serial = disk.serial.as_deref().unwrap_or_default();
        ensure!(
            serial.len() <= 256 && serial.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c)),
            "{field}.serial must be at most 256 of A-Za-z0-9_.+-"
        );
    }
    for (index, Volume { cloud_init_no_cloud, .. }) in spec.volumes.iter().enumerate() {
        let Some(data) = cloud_init_no_cloud else { continue };
        let field = format!("volumes[{index}].cloudInitNoCloud");
        let user = usize::from(data.user_data.is_some()) + usize::from(data.secret_ref.is_some());
        let network = data.network_data.is_some() || data.network_data_secret_ref.is_some();
        ensure!(user == 1 || user == 0 && network, "{field} needs exactly one of userData and secretRef");
        ensure!(
            [&data.user_data, &data.network_data].into_iter().flatten().all(|d| d.len() <= INLINE_DATA_BYTES),
            "{field} has more than {INLINE_DATA_BYTES} bytes of inline data; use secretRef"
        );
    }
    Ok(())
}

fn check_network(spec: &InstanceSpec) -> Result<()> {
    let devices = &spec.domain.devices;
    for (index, interface) in devices.interfaces.iter().enumerate() {
        let field = format!("domain.devices.interfaces[{index}]");
        ensure!(spec.networks.iter().any(|n| n.name == interface.name), "{field} has no network");
        ensure!(interface.masquerade.is_some() != interface.bridge.is_some(), "{field} needs one binding");
        for port in &interface.ports {
            ensure!((1..=65535).contains(&port.port), "{field}.ports: {} is out of range", port.port);
            ensure!(
                matches!(port.protocol.as_deref(), None | Some("TCP" | "UDP")),
                "{field}.ports: the protocol must be TCP or UDP"
            );
            ensure!(
                port.name.as_deref().is_none_or(|name| name.len() <= 15 && is_dns_label(name)),
                "{field}.ports: a name must be at most 15 lower-case letters, digits and dashes"
            );
        }
    }
    let has_network = !devices.interfaces.is_empty() || devices.autoattach_pod_interface != Some(false);
    let probed =
        spec.readiness_probe.as_ref().is_some_and(|p| p.http_get.is_some() || p.tcp_socket.is_some());
    ensure!(has_network || !probed, "readinessProbe needs the pod network");
    Ok(())
}

fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}

fn uuid(seed: &str) -> String {
    let hex = hex::encode(Sha256::digest(seed));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn valid() -> Value {
        json!({"runStrategy": "Always", "template": {"metadata": {"labels": {}}, "spec": {
            "domain": {"memory": {"guest": "2048Mi"}, "devices": {
                "disks": [{"name": "root"}],
                "interfaces": [{"name": "default", "masquerade": {}, "ports": [{"port": 8080}]}],
            }},
            "networks": [{"name": "default", "pod": {}}],
            "volumes": [
                {"name": "root", "containerDisk": {"image": "disk"}},
                {"name": "init", "cloudInitNoCloud": {"userData": "x".repeat(2048)}},
            ],
            "readinessProbe": {"httpGet": {"port": 8080}},
        }}})
    }

    #[test]
    fn each_plausible_mistake_is_refused_by_field() {
        check_vm(&valid()).unwrap();
        let (disk, interface) = ("spec/domain/devices/disks/0", "spec/domain/devices/interfaces/0");
        let (port, init) = (&*format!("{interface}/ports/0"), "spec/volumes/1/cloudInitNoCloud");
        for (parent, field, value, complaint) in [
            (init, "userData", json!("x".repeat(2049)), "2048 bytes"),
            (init, "secretRef", json!({"name": "s"}), "exactly one of userData"),
            (init, "userData", json!(null), "exactly one of userData"),
            (port, "name", json!("HTTP"), "a name must"),
            (port, "name", json!("a".repeat(16)), "a name must"),
            (port, "protocol", json!("tcp"), "TCP or UDP"),
            (port, "port", json!(70000), "out of range"),
            (disk, "name", json!("other"), "has no volume"),
            (disk, "name", json!("root_disk"), "DNS label"),
            (disk, "serial", json!("a b"), "serial"),
            (interface, "name", json!("other"), "has no network"),
            (interface, "masquerade", json!(null), "one binding"),
            ("spec/domain", "devices", json!({"autoattachPodInterface": false}), "readinessProbe"),
            ("spec/domain", "machine", json!({"type": "pc"}), "machine.type"),
            ("spec/domain", "firmware", json!({"bootloader": {"efi": {}}}), "SMM"),
            ("spec", "hostname", json!("a.b"), "hostname"),
            ("spec", "hostname", json!("a".repeat(64)), "hostname"),
            ("metadata/labels", "kubevirt.io/created-by", json!("me"), "reserved"),
        ] {
            let mut spec = valid();
            spec["template"].pointer_mut(&format!("/{parent}")).unwrap()[field] = value;
            let error = check_vm(&spec).unwrap_err().to_string();
            assert!(error.contains(complaint), "{parent}/{field}: {error}");
        }
        for (field, value) in
            [("running", json!(true)), ("runStrategy", json!("Stopped")), ("runStrategy", json!(null))]
        {
            let mut spec = valid();
            spec[field] = value;
            assert!(check_vm(&spec).unwrap_err().to_string().contains("runStrategy"));
        }
    }

    #[test]
    fn a_name_cut_at_a_dash_passes_as_a_vm_and_fails_as_a_pod() {
        let spec = InstanceSpec::deserialize(&valid()["template"]["spec"]).unwrap();
        check_pod(&"a".repeat(64), &spec).unwrap();
        check_pod(&format!("{}-a", "a".repeat(62)), &spec).unwrap_err();
    }

    #[test]
    fn defaults_settle_and_a_put_changes_the_instance_id() {
        let mut created = valid();
        apply_defaults(&mut created, "vm", Some("request"));
        let domain = |spec: &Value| spec["template"]["spec"]["domain"].clone();
        assert_eq!(domain(&created)["memory"]["guest"], "2Gi");

        let mut patched = created.clone();
        apply_defaults(&mut patched, "vm", None);
        assert_eq!(patched, created);

        let mut put = valid();
        apply_defaults(&mut put, "vm", None);
        assert_ne!(domain(&put)["firmware"]["uuid"], domain(&created)["firmware"]["uuid"]);
        assert!(domain(&put)["firmware"]["serial"].is_null());
    }
}
