//! What a learner's VM is made of: [`MachineSpec`] as people write it, [`Machine`] once every default is in.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Checksum, ImageRef, ObjectName, PackageName, ProviderSource, Size, ToolName, Version, limits, names,
    tools,
};

const NEEDLESS_CLASS: &str = "only a Persistent disk has a storage class";
/// The tools that use `images` and `providers`. Any one of them will do.
const IMAGE_TOOLS: &[&str] = &["docker", "kubernetes"];
const PROVIDER_TOOLS: &[&str] = &["opentofu"];

/// Changes to the standard machine. An omitted field keeps its default, and an empty list means none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = tool_rule("images", IMAGE_TOOLS), validation = tool_rule("providers", PROVIDER_TOOLS))]
pub struct MachineSpec {
    /// The containerDisk to boot: stock Debian 13 or Ubuntu 24.04, or one made by `labyard image build`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageRef>,
    /// Virtual CPUs. The standard machine has 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub cpu: Option<i32>,
    /// The guest's memory. The standard machine has 2Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = size_rule(limits::MEMORY))]
    pub memory: Option<Size>,
    /// The data disk. It holds /root and Docker's data, and the whole system if it is Persistent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<DiskSpec>,
    /// What the guest may reach once it is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Egress>,
    /// The tools to install. The standard machine has docker and opentofu, and an empty list gives a bare Linux machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    #[x_kube(validation = tools::needs_rule())]
    pub tools: Option<Vec<ToolName>>,
    /// A bash script that runs as root after the tools are installed, while the guest can still download. Learners can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::INSTALL))]
    pub install: Option<String>,
    /// The OpenTofu release to install. The standard machine has 1.9.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_tofu: Option<OpenTofu>,
    /// Providers for the guest's offline mirror. The standard machine has hashicorp/local 2.5.3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub providers: Option<Vec<Provider>>,
    /// Container images to seed. The standard machine has alpine:3.20, busybox:1.36, python:3.12-alpine and nginx:1.27-alpine.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub images: Option<Vec<ImageRef>>,
    /// Packages to install on top of the tools, bash, curl, jq, git, vim, nano and less.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100))]
    pub packages: Option<Vec<PackageName>>,
    /// Labels that the VM's node must have. `kubernetes.io/arch` also sets the guest's architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 20))]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the VM's node may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub tolerations: Option<Vec<Toleration>>,
    /// A Secret in the session's namespace with credentials for pulling `image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secret: Option<ObjectName>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.storageClass) || !has(self.type) || self.type == 'Persistent'")
    .message(NEEDLESS_CLASS).field_path(".storageClass"))]
pub struct DiskSpec {
    /// The disk's capacity. The standard machine has 10Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = size_rule(limits::DISK))]
    pub size: Option<Size>,
    /// An Ephemeral disk (the default) is lost with the guest. A Persistent one survives a stop, a poweroff or a lost node.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<DiskType>,
    /// The storage class of a Persistent disk, if not the cluster's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<ObjectName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DiskType {
    Ephemeral,
    Persistent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Egress {
    /// None (the default), or Internet: public addresses only, never the cluster or private, shared or link-local ranges.
    pub mode: EgressMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EgressMode {
    None,
    Internet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OpenTofu {
    /// The exact version.
    pub version: Version,
    /// The checksum of the release's Linux zip for the guest's architecture. Needed unless Labyard pins this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Checksum>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Provider {
    /// The provider's namespace and type, such as hashicorp/local.
    pub source: ProviderSource,
    /// The exact version.
    pub version: Version,
    /// The checksum of the release's Linux zip for the guest's architecture. Needed unless Labyard pins this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Checksum>,
}

/// A toleration, as on a pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// The taint's key. With the operator Exists, an omitted key matches every taint.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub key: Option<String>,
    /// Equal (the default) or Exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<TolerationOperator>,
    /// The taint's value, for the operator Equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub value: Option<String>,
    /// The taint's effect. An omitted effect matches them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<TaintEffect>,
    /// How long the VM may stay on a node after a NoExecute taint appears.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    Equal,
    Exists,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// A machine with every default filled in. The fields are those of `spec.machine`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// The containerDisk that is booted.
    pub image: ImageRef,
    /// Virtual CPUs.
    pub cpu: i32,
    /// The guest's memory.
    pub memory: Size,
    /// The data disk.
    pub disk: Disk,
    /// What the guest may reach once it is ready.
    pub egress: Egress,
    /// The tools, if they are not the standard machine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub tools: Option<Vec<ToolName>>,
    /// The author's own provisioning script.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<String>,
    /// The OpenTofu release.
    pub open_tofu: OpenTofu,
    /// The providers in the offline mirror.
    #[schemars(length(max = 20))]
    pub providers: Vec<Provider>,
    /// The seeded container images.
    #[schemars(length(max = 32))]
    pub images: Vec<ImageRef>,
    /// The extra packages.
    #[schemars(length(max = 100))]
    pub packages: Vec<PackageName>,
    /// Labels that the VM's node must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that the VM's node may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// The Secret with credentials for pulling `image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secret: Option<ObjectName>,
    /// Whether it is one of a Lab's `machines`, and so has the private network's port.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private_network: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    /// The disk's capacity.
    pub size: Size,
    /// Whether the disk outlives the guest.
    #[serde(rename = "type")]
    pub kind: DiskType,
    /// The storage class of a Persistent disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<ObjectName>,
}

impl MachineSpec {
    /// What the schema's CEL rules would refuse, as a field and a sentence, for tools that have no API server.
    pub fn faults(&self) -> Vec<(&'static str, String)> {
        let disk = self.disk.clone().unwrap_or_default();
        let mut faults = Vec::new();
        for (field, size, bounds) in
            [("memory", &self.memory, limits::MEMORY), ("disk.size", &disk.size, limits::DISK)]
        {
            let [least, most] = bounds.map(|bound| Size(bound.into()).bytes());
            if size.as_ref().is_some_and(|size| !(least..=most).contains(&size.bytes())) {
                faults.push((field, format!("{field} {}", between(bounds))));
            }
        }
        if disk.storage_class.is_some() && disk.kind == Some(DiskType::Ephemeral) {
            faults.push(("disk.storageClass", NEEDLESS_CLASS.into()));
        }
        faults.extend(self.tool_faults());
        faults
    }

    pub(crate) fn tool_faults(&self) -> Vec<(&'static str, String)> {
        let Some(listed) = &self.tools else { return Vec::new() };
        let mut faults: Vec<_> = tools::unmet_needs(listed).map(|sentence| ("tools", sentence)).collect();
        for (field, users, length) in [
            ("images", IMAGE_TOOLS, self.images.as_ref().map(Vec::len)),
            ("providers", PROVIDER_TOOLS, self.providers.as_ref().map(Vec::len)),
        ] {
            if length > Some(0) && !users.iter().any(|tool| tools::has(listed, tool)) {
                faults.push((field, needs_tool(field, users)));
            }
        }
        faults
    }
}

fn tool_rule(field: &str, users: &[&str]) -> kube::core::Rule {
    let listed: Vec<_> = users.iter().map(|tool| format!("'{tool}' in self.tools")).collect();
    let listed = listed.join(" || ");
    let rule = format!("!has(self.tools) || {listed} || !has(self.{field}) || size(self.{field}) == 0");
    kube::core::Rule::new(rule).message(needs_tool(field, users).as_str()).field_path(format!(".{field}"))
}

fn needs_tool(field: &str, users: &[&str]) -> String {
    format!("{field} need the tool {}; add it to tools", users.join(" or "))
}

fn size_rule(bounds @ [least, most]: [&str; 2]) -> kube::core::Rule {
    let within = format!(
        "!quantity(self).isLessThan(quantity('{least}')) && !quantity(self).isGreaterThan(quantity('{most}'))"
    );
    kube::core::Rule::new(format!("!isQuantity(self) || {within}")).message(between(bounds).as_str())
}

fn between([least, most]: [&str; 2]) -> String {
    format!("must be between {least} and {most}")
}

impl Machine {
    /// What a session gets when nobody asks for anything else.
    pub fn standard() -> Self {
        let images = ["alpine:3.20", "busybox:1.36", "python:3.12-alpine", "nginx:1.27-alpine"];
        Self {
            image: ImageRef("quay.io/containerdisks/debian:13".into()),
            cpu: 2,
            memory: Size("2Gi".into()),
            disk: Disk { size: Size("10Gi".into()), kind: DiskType::Ephemeral, storage_class: None },
            egress: Egress { mode: EgressMode::None },
            tools: None,
            install: None,
            open_tofu: OpenTofu { version: Version("1.9.0".into()), sha256: None },
            providers: vec![Provider {
                source: ProviderSource("hashicorp/local".into()),
                version: Version("2.5.3".into()),
                sha256: None,
            }],
            images: images.map(|image| ImageRef(image.into())).into(),
            packages: Vec::new(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            image_pull_secret: None,
            private_network: false,
        }
    }

    /// This machine with the fields that `changes` sets replaced.
    #[must_use]
    pub fn with(self, changes: &MachineSpec) -> Self {
        let changes = changes.clone();
        let disk = changes.disk.unwrap_or_default();
        let mut tools = changes.tools.or(self.tools);
        if let Some(tools) = &mut tools {
            tools.sort();
            tools.dedup();
        }
        Self {
            image: changes.image.unwrap_or(self.image),
            cpu: changes.cpu.unwrap_or(self.cpu),
            memory: changes.memory.unwrap_or(self.memory),
            disk: Disk {
                size: disk.size.unwrap_or(self.disk.size),
                kind: disk.kind.unwrap_or(self.disk.kind),
                storage_class: disk.storage_class.or(self.disk.storage_class),
            },
            egress: changes.egress.unwrap_or(self.egress),
            // Left out when they say nothing, so that the standard machine is spelt in one way.
            tools: tools.filter(|tools| !tools.iter().map(ToolName::as_str).eq(["docker", "opentofu"])),
            install: changes.install.or(self.install).filter(|script| !script.trim().is_empty()),
            open_tofu: changes.open_tofu.unwrap_or(self.open_tofu),
            providers: changes.providers.unwrap_or(self.providers),
            images: changes.images.unwrap_or(self.images),
            packages: changes.packages.unwrap_or(self.packages),
            node_selector: changes.node_selector.unwrap_or(self.node_selector),
            tolerations: changes.tolerations.unwrap_or(self.tolerations),
            image_pull_secret: changes.image_pull_secret.or(self.image_pull_secret),
            private_network: self.private_network,
        }
    }

    pub fn is_persistent(&self) -> bool {
        self.disk.kind == DiskType::Persistent
    }

    /// Equal for two machines exactly when one can stand in for the other, however they were spelt.
    pub fn fingerprint(&self) -> String {
        let mut plain = self.clone();
        plain.memory = Size::from_bytes(self.memory.bytes());
        plain.disk.size = Size::from_bytes(self.disk.size.bytes());
        plain.disk.storage_class = plain.disk.storage_class.filter(|_| self.is_persistent());
        plain.providers.sort_by(|a, b| (&a.source, &a.version).cmp(&(&b.source, &b.version)));
        plain.images.sort();
        plain.packages.sort();
        names::hash(&[&serde_json::json!(plain).to_string()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(yaml: &str) -> Machine {
        Machine::standard().with(&serde_yaml::from_str(yaml).unwrap())
    }

    #[test]
    fn the_standard_machine_passes_its_own_checks() {
        let json = serde_json::to_string(&Machine::standard()).unwrap();
        assert_eq!(serde_json::from_str::<Machine>(&json).unwrap(), Machine::standard());
    }

    #[test]
    fn an_omitted_list_is_the_default_and_an_empty_one_is_none() {
        let machine = changed("images: []");
        assert_eq!(machine.images, []);
        assert_eq!(machine.providers, Machine::standard().providers);
    }

    #[test]
    fn disk_fields_are_overridden_one_by_one() {
        let machine = changed("disk: {type: Persistent}");
        assert!(machine.is_persistent());
        assert_eq!(machine.disk.size.as_str(), "10Gi");
    }

    #[test]
    fn spelling_does_not_change_a_fingerprint_but_substance_does() {
        let fingerprint = |yaml| changed(yaml).fingerprint();
        assert_eq!(fingerprint("{memory: 2048Mi, packages: [jq, bc]}"), fingerprint("packages: [bc, jq]"));
        assert_eq!(fingerprint("{tools: [opentofu, docker, docker], install: ' '}"), fingerprint("{}"));
        for other in ["egress: {mode: Internet}", "tools: []", "install: 'true'"] {
            assert_ne!(fingerprint(other), fingerprint("{}"), "{other}");
        }
    }

    #[test]
    fn tools_that_are_unknown_or_lack_another_are_named() {
        let spec = serde_yaml::from_str::<MachineSpec>;
        assert!(spec("tools: [podman]").unwrap_err().to_string().contains("there is no tool \"podman\""));
        let faults = spec("{tools: [compose], images: [redis], providers: []}").unwrap().faults();
        let sentences: Vec<_> = faults.iter().map(|(_, sentence)| sentence).collect();
        assert_eq!(
            sentences,
            [
                "the tool compose needs the tool docker",
                "images need the tool docker or kubernetes; add it to tools"
            ]
        );
    }
}
