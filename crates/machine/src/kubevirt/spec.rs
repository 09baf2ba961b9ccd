//! The fields of a VirtualMachine's spec that Labyard sets. An absent field is left out, since KubeVirt refuses null.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{LocalObjectReference, Probe, ResourceRequirements};
use kube_core::ObjectMeta;
use labyard_api::{ImageRef, ObjectName, Size, Toleration};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VirtualMachineSpec<'a> {
    pub run_strategy: RunStrategy,
    pub template: Template<'a>,
}

#[derive(Clone, Copy, Serialize)]
pub enum RunStrategy {
    /// Also brings back a guest that powers itself off or loses its node.
    Always,
    Halted,
}

#[derive(Serialize)]
pub struct Template<'a> {
    pub metadata: ObjectMeta,
    pub spec: InstanceSpec<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceSpec<'a> {
    pub hostname: &'a str,
    pub termination_grace_period_seconds: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction_strategy: Option<&'a str>,
    pub domain: Domain<'a>,
    pub networks: Vec<Network<'a>>,
    pub volumes: Vec<Volume<'a>>,
    pub readiness_probe: Probe,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<&'a String>,
    #[serde(skip_serializing_if = "<[Toleration]>::is_empty")]
    pub tolerations: &'a [Toleration],
}

#[derive(Serialize)]
pub struct Domain<'a> {
    pub cpu: Cpu,
    pub memory: Memory,
    pub resources: ResourceRequirements,
    pub devices: Devices<'a>,
}

#[derive(Serialize)]
pub struct Cpu {
    pub cores: i32,
}

#[derive(Serialize)]
pub struct Memory {
    pub guest: Size,
}

#[derive(Serialize)]
pub struct Devices<'a> {
    pub rng: Enabled,
    pub disks: Vec<Disk<'a>>,
    pub interfaces: Vec<Interface<'a>>,
}

/// KubeVirt turns a feature on with an empty object.
#[derive(Serialize)]
pub struct Enabled {}

#[derive(Serialize)]
pub struct Disk<'a> {
    pub name: &'a str,
    pub disk: DiskTarget<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<&'a str>,
}

#[derive(Serialize)]
pub struct DiskTarget<'a> {
    pub bus: &'a str,
}

#[derive(Serialize)]
pub struct Interface<'a> {
    pub name: &'a str,
    pub model: &'a str,
    pub masquerade: Enabled,
    pub ports: Vec<Port<'a>>,
}

#[derive(Serialize)]
pub struct Port<'a> {
    pub name: &'a str,
    pub port: u16,
    pub protocol: &'a str,
}

#[derive(Serialize)]
pub struct Network<'a> {
    pub name: &'a str,
    pub pod: PodNetwork,
}

#[derive(Serialize)]
pub struct PodNetwork {
    /// The network between the pod and the guest.
    #[serde(rename = "vmNetworkCIDR")]
    pub vm_network_cidr: String,
}

#[derive(Serialize)]
pub struct Volume<'a> {
    pub name: &'a str,
    #[serde(flatten)]
    pub source: VolumeSource<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum VolumeSource<'a> {
    ContainerDisk {
        image: &'a ImageRef,
        #[serde(skip_serializing_if = "Option::is_none")]
        image_pull_secret: Option<&'a ObjectName>,
    },
    EmptyDisk {
        capacity: Size,
    },
    PersistentVolumeClaim {
        claim_name: &'a str,
    },
    CloudInitNoCloud {
        secret_ref: LocalObjectReference,
    },
}
