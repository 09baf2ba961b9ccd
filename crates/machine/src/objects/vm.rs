//! The VirtualMachine.

use std::time::Duration;

use k8s_openapi::api::core::v1::{HTTPGetAction, LocalObjectReference, Probe, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube_core::ObjectMeta;
use labyard_api::{Config, Machine, OwnedKind, Size, names};
use labyard_protocol::{PORT, READY_PATH};
use serde_json::json;

use super::{Desired, MACHINE, Object, ports, request, vm_labels};
use crate::kubevirt::spec::{
    Cpu, Devices, Disk, DiskTarget, Domain, Enabled, InstanceSpec, Interface, Memory, Network, PodNetwork,
    Port, RunStrategy, Template, VirtualMachineSpec, Volume, VolumeSource,
};

/// Room on the node for what provisioning and the learner write outside the data disk.
const ROOT_OVERLAY_BYTES: u64 = 2 << 30;

const PROBE_PERIOD_SECONDS: u16 = 2;
const PROBE_FAILURES: u16 = 15;
/// How long a guest stays ready after the last probe that it passed.
pub(crate) const PROBE_TOLERANCE: Duration =
    Duration::from_secs((PROBE_PERIOD_SECONDS * PROBE_FAILURES) as u64);

impl Desired {
    pub fn vm(&self, config: &Config, running: bool) -> Object {
        let Self { key, machine, holder } = self;
        let spec = VirtualMachineSpec {
            run_strategy: if running { RunStrategy::Always } else { RunStrategy::Halted },
            template: Template {
                metadata: ObjectMeta { labels: Some(vm_labels(key)), ..ObjectMeta::default() },
                spec: instance(&key.name, machine, config),
            },
        };
        let mut vm = Object::new(OwnedKind::VirtualMachine, key, vm_labels(key), spec);
        vm.metadata.annotations.get_or_insert_default().insert(MACHINE.into(), json!(**machine).to_string());
        holder.mark(&mut vm.metadata);
        vm
    }
}

fn instance<'a>(name: &'a str, machine: &'a Machine, config: &Config) -> InstanceSpec<'a> {
    let capacity = machine.disk.size.bytes();
    // KubeVirt counts neither the overlay nor an emptyDisk towards the pod's storage request.
    let (data, node_storage) = match machine.is_persistent() {
        true => (VolumeSource::PersistentVolumeClaim { claim_name: name }, ROOT_OVERLAY_BYTES),
        false => {
            (VolumeSource::EmptyDisk { capacity: Size::from_bytes(capacity) }, ROOT_OVERLAY_BYTES + capacity)
        }
    };
    let root = VolumeSource::ContainerDisk {
        image: &machine.image,
        image_pull_secret: machine.image_pull_secret.as_ref(),
    };
    let cloud_init =
        VolumeSource::CloudInitNoCloud { secret_ref: LocalObjectReference { name: name.into() } };
    InstanceSpec {
        hostname: "lab",
        // Only a persistent disk has anything to gain from a clean shutdown.
        termination_grace_period_seconds: match machine.is_persistent() {
            true => config.time_scale.max(1).saturating_mul(60),
            false => 0,
        },
        // Its claim cannot migrate. Where the cluster's default is to migrate, as on OpenShift, a drain would wait for ever.
        eviction_strategy: machine.is_persistent().then_some("None"),
        domain: Domain {
            cpu: Cpu { cores: machine.cpu },
            memory: Memory { guest: Size::from_bytes(machine.memory.bytes()) },
            resources: ResourceRequirements {
                requests: Some(request("ephemeral-storage", node_storage)),
                ..ResourceRequirements::default()
            },
            devices: devices(machine),
        },
        networks: vec![Network {
            name: "default",
            pod: PodNetwork { vm_network_cidr: config.network.guest_range.trunc().to_string() },
        }],
        volumes: vec![
            Volume { name: "root", source: root },
            Volume { name: "data", source: data },
            Volume { name: "cloud-init", source: cloud_init },
        ],
        readiness_probe: readiness_probe(),
        node_selector: &machine.node_selector,
        architecture: machine.node_selector.get("kubernetes.io/arch"),
        tolerations: &machine.tolerations,
    }
}

fn devices(machine: &Machine) -> Devices<'static> {
    let disk = |name, serial| Disk { name, disk: DiskTarget { bus: "virtio" }, serial };
    Devices {
        rng: Enabled {},
        disks: vec![
            disk("root", None),
            disk("data", Some(names::DATA_DISK_SERIAL)),
            disk("cloud-init", None),
        ],
        interfaces: vec![Interface {
            name: "default",
            model: "virtio",
            masquerade: Enabled {},
            // Masquerade forwards every port unless some are listed.
            ports: ports(machine).map(|(name, port, protocol)| Port { name, port, protocol }).collect(),
        }],
    }
}

/// Quick to pass, and slow to fail while a learner keeps the guest busy.
fn readiness_probe() -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(READY_PATH.into()),
            port: IntOrString::Int(PORT.into()),
            ..HTTPGetAction::default()
        }),
        period_seconds: Some(PROBE_PERIOD_SECONDS.into()),
        timeout_seconds: Some(2),
        failure_threshold: Some(PROBE_FAILURES.into()),
        ..Probe::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emulated_guest_gets_longer_to_write_out_its_disk() {
        let persistent = Machine::standard().with(&serde_yaml::from_str("disk: {type: Persistent}").unwrap());
        let config = serde_yaml::from_str("timeScale: 10").unwrap();
        let grace = |machine| instance("vm", machine, &config).termination_grace_period_seconds;
        assert_eq!([&persistent, &Machine::standard()].map(grace), [600, 0]);
    }
}
