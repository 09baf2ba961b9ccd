//! Checks of what Labyard stands on: Kubernetes, KubeVirt, nodes, storage and quotas.

use labyard_api::DiskType;
use labyard_machine::kubevirt::quantity;
use serde_json::Value;

use super::Verdict;
use super::facts::{Facts, Seen};
use crate::room::{Fit, Room};

const OLDEST_KUBERNETES: (u32, u32) = (1, 33);
/// The release whose behaviour Labyard was written against, and the first with ImageVolume on by default.
const KUBEVIRT: (u32, u32) = (1, 9);
const KUBERNETES_WITH_IMAGE_VOLUMES: (u32, u32) = (1, 35);

/// The major and minor numbers of a version such as `v1.34.3+k3s1`.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(|character: char| !character.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

pub fn kubernetes(facts: &Facts) -> Seen<Verdict> {
    let version = &facts.kubernetes;
    Ok(match release(version) >= Some(OLDEST_KUBERNETES) {
        true => Verdict::ok(version),
        false => Verdict::failed(format!("{version} is too old"), "Upgrade Kubernetes to 1.33 or later."),
    })
}

fn with_kubevirt(facts: &Facts, judge: impl FnOnce(&Value) -> Seen<Verdict>) -> Seen<Verdict> {
    if facts.is_local() {
        return Ok(Verdict::skipped("the local node stands in for KubeVirt"));
    }
    match facts.kubevirt.as_ref()? {
        Value::Null => Ok(Verdict::skipped("there is no KubeVirt")),
        kubevirt => judge(kubevirt),
    }
}

fn version_of(kubevirt: &Value) -> &str {
    kubevirt["status"]["observedKubeVirtVersion"].as_str().unwrap_or("an unknown version")
}

fn developer_settings(kubevirt: &Value) -> &Value {
    &kubevirt["spec"]["configuration"]["developerConfiguration"]
}

fn edit_command(kubevirt: &Value) -> String {
    let [namespace, name] =
        ["namespace", "name"].map(|key| kubevirt["metadata"][key].as_str().unwrap_or("?"));
    format!("`kubectl -n {namespace} edit kubevirt {name}`")
}

pub fn kubevirt(facts: &Facts) -> Seen<Verdict> {
    if !facts.is_local() && facts.kubevirt.as_ref()?.is_null() {
        return Ok(Verdict::failed(
            "KubeVirt is not installed",
            "Install KubeVirt 1.9 or later; see kubevirt.io.",
        ));
    }
    with_kubevirt(facts, |kubevirt| {
        let version = version_of(kubevirt);
        Ok(match kubevirt["status"]["phase"].as_str() {
            Some("Deployed") if release(version) >= Some(KUBEVIRT) => Verdict::ok(version),
            Some("Deployed") => Verdict::warning(
                format!("{version} is older than what Labyard was written for"),
                "Upgrade KubeVirt to 1.9 or later, or try it with `labyard doctor --smoke`.",
            ),
            phase => Verdict::failed(
                format!("KubeVirt is {}", phase.unwrap_or("not deployed")),
                "Wait for it, or see why with `kubectl describe kubevirt -A`.",
            ),
        })
    })
}

pub fn image_volume(facts: &Facts) -> Seen<Verdict> {
    with_kubevirt(facts, |kubevirt| {
        let lists = |key: &str| {
            developer_settings(kubevirt)[key]
                .as_array()
                .is_some_and(|gates| gates.contains(&"ImageVolume".into()))
        };
        let is_default = release(version_of(kubevirt)) >= Some(KUBEVIRT);
        let is_on = lists("featureGates") || is_default && !lists("disabledFeatureGates");
        Ok(if !is_on {
            Verdict::ok("KubeVirt's ImageVolume gate is off")
        } else if release(&facts.kubernetes) >= Some(KUBERNETES_WITH_IMAGE_VOLUMES) {
            Verdict::ok("Kubernetes has image volumes")
        } else {
            Verdict::failed(
                "KubeVirt's ImageVolume gate is on, and before Kubernetes 1.35 that leaves VMs without a disk",
                format!(
                    "With {}, list ImageVolume in disabledFeatureGates, and not in\nfeatureGates, under \
                     spec.configuration.developerConfiguration.",
                    edit_command(kubevirt)
                ),
            )
        })
    })
}

pub fn console(facts: &Facts) -> Seen<Verdict> {
    with_kubevirt(facts, |kubevirt| {
        Ok(
            match kubevirt["spec"]["configuration"]["virtualMachineOptions"]["disableSerialConsoleLog"]
                .is_null()
            {
                true => Verdict::ok("KubeVirt keeps guests' serial consoles"),
                false => Verdict::warning(
                    "KubeVirt keeps no serial consoles, so a guest that does not boot cannot say why",
                    format!(
                        "Remove virtualMachineOptions.disableSerialConsoleLog with {}.",
                        edit_command(kubevirt)
                    ),
                ),
            },
        )
    })
}

pub fn virtualization(facts: &Facts) -> Seen<Verdict> {
    with_kubevirt(facts, |kubevirt| {
        let config = facts.config();
        let selector = config.machine_for(None, None).node_selector;
        let is_eligible = |node: &&Value| {
            node["spec"]["unschedulable"] != true
                && selector.iter().all(|(key, value)| node["metadata"]["labels"][key] == *value)
        };
        let has_kvm = |node: &&&Value| {
            quantity::bytes(&node["status"]["allocatable"]["devices.kubevirt.io/kvm"]) > Some(0)
        };
        let nodes: Vec<_> = facts.nodes.as_ref()?.iter().filter(is_eligible).collect();
        let with_kvm = nodes.iter().filter(has_kvm).count();
        Ok(if nodes.is_empty() {
            Verdict::failed(
                "no node can take a VM",
                "Uncordon a node, or mend the setting machine.nodeSelector.",
            )
        } else if with_kvm > 0 {
            Verdict::ok(format!("{with_kvm} of {} nodes have KVM", nodes.len()))
        } else if developer_settings(kubevirt)["useEmulation"] != true {
            Verdict::failed(
                "no node has KVM, and emulation is off",
                format!(
                    "Add nodes with hardware or nested virtualisation. For a trial, set\n\
                     spec.configuration.developerConfiguration.useEmulation with {}.",
                    edit_command(kubevirt)
                ),
            )
        } else {
            let patience =
                if config.time_scale > 1 { "" } else { " Until then, raise timeScale and startDeadline." };
            Verdict::warning(
                "no node has KVM, so guests are emulated and many times slower",
                format!("Add nodes with hardware or nested virtualisation.{patience}"),
            )
        })
    })
}

pub fn pod_security(facts: &Facts) -> Seen<Verdict> {
    let namespace = &facts.namespace;
    let object = facts.namespace_object.as_ref()?;
    if object.is_null() {
        let fix = format!("Create it with `kubectl create namespace {namespace}`.");
        return Ok(Verdict::failed(format!("there is no namespace {namespace}"), fix));
    }
    with_kubevirt(facts, |kubevirt| {
        let label = "pod-security.kubernetes.io/enforce";
        let seccomp = &kubevirt["spec"]["configuration"]["seccompConfiguration"];
        Ok(match object["metadata"]["labels"][label] == "restricted" && seccomp.is_null() {
            false => Verdict::ok(format!("the level of namespace {namespace} admits KubeVirt's pods")),
            true => Verdict::failed(
                format!("namespace {namespace} is restricted, and KubeVirt's pods have no seccomp profile"),
                format!(
                    "Give KubeVirt a seccompConfiguration, or run\n`kubectl label --overwrite namespace \
                     {namespace} {label}=baseline`."
                ),
            ),
        })
    })
}

pub fn storage(facts: &Facts) -> Seen<Verdict> {
    if facts.is_local() {
        return Ok(Verdict::skipped("the local node keeps persistent disks itself"));
    }
    let wanted = facts.config().machine_for(None, None).disk.storage_class;
    let found =
        facts.storage_classes.as_ref()?.iter().map(|class| &class["metadata"]).find(|class| match &wanted {
            Some(name) => class["name"] == name.as_str(),
            None => class["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true",
        });
    Ok(match (found.and_then(|class| class["name"].as_str()), wanted) {
        (Some(name), _) => Verdict::ok(format!("persistent disks use the class {name}")),
        (None, Some(name)) => Verdict::failed(
            format!("there is no storage class {name}"),
            "Set machine.disk.storageClass to one from `kubectl get storageclasses`.",
        ),
        (None, None) => Verdict::warning(
            "there is no default storage class, so classes and other persistent sessions will not start",
            "Mark a storage class as the default, or set machine.disk.storageClass.",
        ),
    })
}

pub fn quota(facts: &Facts) -> Seen<Verdict> {
    let limit_ranges = facts.limit_ranges.clone().unwrap_or_default();
    let room = Room::new(facts.quotas.clone()?, limit_ranges);
    let mut cost = room.cost(&facts.config().machine_for(None, None));
    cost.insert("labsessions.labyard.dev".into(), 1);
    Ok(match room.fit(&cost) {
        None => Verdict::ok("no quota limits the CPUs, memory, disks or number of sessions"),
        Some(Fit { machines: 0, quota, line }) => Verdict::failed(
            format!("quota {quota} has too little {line} left for another standard machine"),
            format!(
                "End sessions, or raise it with `kubectl -n {} edit resourcequota {quota}`.",
                facts.namespace
            ),
        ),
        Some(Fit { machines, quota, line }) => {
            Verdict::ok(format!("quota {quota} has {line} for at most {machines} more standard machines"))
        }
    })
}

pub fn limit_range(facts: &Facts) -> Seen<Verdict> {
    let room = Room::new(facts.quotas.clone()?, facts.limit_ranges.clone()?);
    let mut machine = facts.config().machine_for(None, None);
    let fix = format!("Loosen it with `kubectl -n {} edit limitranges`.", facts.namespace);
    if let Some(refusal) = room.refusal(&machine) {
        return Ok(Verdict::failed(refusal, fix));
    }
    machine.disk.kind = DiskType::Persistent;
    Ok(match room.refusal(&machine) {
        Some(refusal) => Verdict::warning(format!("classes will not start, because {refusal}"), fix),
        None => Verdict::ok("no LimitRange refuses a standard machine"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::facts::Unseen;
    use super::*;

    fn troubles(change: impl FnOnce(&mut Facts)) -> String {
        let mut facts = Facts::healthy();
        change(&mut facts);
        facts.troubles().join(", ")
    }

    fn kubevirt(version: &str, developer: Value) -> Seen<Value> {
        Ok(json!({
            "spec": {"configuration": {"developerConfiguration": developer}},
            "status": {"phase": "Deployed", "observedKubeVirtVersion": version},
        }))
    }

    #[test]
    fn the_image_volume_gate_matters_only_where_it_is_on_and_kubernetes_is_old() {
        for (kubernetes, version, developer, expected) in [
            ("v1.35.0", "v1.9.0", json!({}), ""),
            ("v1.34.3+k3s1", "v1.10.1", json!({}), "image-volume Failed"),
            ("v1.34.3", "v1.9.0", json!({"disabledFeatureGates": ["ImageVolume"]}), ""),
            ("v1.33.0", "v1.8.4", json!({}), "kubevirt Warning"),
            (
                "v1.33.0",
                "v1.8.4",
                json!({"featureGates": ["ImageVolume"]}),
                "kubevirt Warning, image-volume Failed",
            ),
            ("v1.9.11", "v1.9.0", json!({}), "kubernetes Failed, image-volume Failed"),
        ] {
            let found = troubles(|facts| {
                facts.kubernetes = kubernetes.into();
                facts.kubevirt = kubevirt(version, developer);
            });
            assert_eq!(found, expected, "{kubernetes} {version}");
        }
    }

    #[test]
    fn consoles_are_needed() {
        let mut silent = kubevirt("v1.9.0", json!({}));
        silent.as_mut().unwrap()["spec"]["configuration"]["virtualMachineOptions"] =
            json!({"disableSerialConsoleLog": {}});
        assert_eq!(troubles(|facts| facts.kubevirt = silent), "console Warning");
    }

    #[test]
    fn nodes_need_kvm_or_emulation() {
        let bare = || Ok(vec![json!({"status": {"allocatable": {"devices.kubevirt.io/kvm": "0"}}})]);
        assert_eq!(troubles(|facts| facts.nodes = bare()), "virtualization Failed");
        let emulating = kubevirt("v1.9.0", json!({"useEmulation": true}));
        assert_eq!(
            troubles(|facts| (facts.nodes, facts.kubevirt) = (bare(), emulating)),
            "virtualization Warning"
        );
        assert_eq!(
            troubles(|facts| facts.set_config("machine: {nodeSelector: {a: b}}")),
            "virtualization Failed"
        );
    }

    #[test]
    fn only_a_lack_of_permission_excuses_a_check() {
        let unread = |why| troubles(|facts| facts.nodes = Err(why));
        assert_eq!(
            unread(Unseen::Forbidden("no".into())),
            "virtualization Skipped, private-range Skipped, ranges Skipped"
        );
        assert_eq!(
            unread(Unseen::Failed("no answer".into())),
            "virtualization Failed, private-range Failed, ranges Failed"
        );
    }

    #[test]
    fn a_missing_kubevirt_fails_once() {
        let expected = "kubevirt Failed, image-volume Skipped, virtualization Skipped, pod-security Skipped, console Skipped";
        assert_eq!(troubles(|facts| facts.kubevirt = Ok(Value::Null)), expected);
    }

    #[test]
    fn a_restricted_namespace_and_a_missing_storage_class_are_found() {
        let restricted =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        assert_eq!(troubles(|facts| facts.namespace_object = Ok(restricted)), "pod-security Failed");
        assert_eq!(troubles(|facts| facts.storage_classes = Ok(Vec::new())), "storage Warning");
        assert_eq!(
            troubles(|facts| facts.set_config("machine: {disk: {storageClass: slow}}")),
            "storage Failed"
        );
    }

    #[test]
    fn the_tightest_line_of_a_quota_decides() {
        let mut facts = Facts::healthy();
        let hard = json!({"pods": "50", "requests.memory": "9Gi", "requests.cpu": "1500m"});
        let status = json!({"used": {"requests.memory": "2560Mi"}});
        facts.quotas = Ok(vec![json!({"metadata": {"name": "q"}, "spec": {"hard": hard}, "status": status})]);
        assert!(quota(&facts).unwrap().message.contains("requests.memory for at most 2 more"));
        facts.set_config("machine: {memory: 7Gi}");
        assert_eq!(facts.troubles(), ["quota Failed"]);
    }

    #[test]
    fn a_scoped_quota_counts_only_if_it_takes_in_vms() {
        let priority = |operator| {
            let term = json!({"scopeName": "PriorityClass", "operator": operator, "values": ["high"]});
            json!({"scopeSelector": {"matchExpressions": [term]}})
        };
        for (mut spec, expected) in [
            (json!({"scopes": ["BestEffort"]}), ""),
            (json!({"scopes": ["NotBestEffort", "Terminating"]}), ""),
            (json!({"scopes": ["NotTerminating"]}), "quota Failed"),
            (priority("In"), ""),
            (priority("NotIn"), "quota Failed"),
        ] {
            spec["hard"] = json!({"pods": "0"});
            assert_eq!(troubles(|facts| facts.quotas = Ok(vec![json!({"spec": spec})])), expected, "{spec}");
        }
    }

    #[test]
    fn a_quota_must_hold_the_whole_pod_and_not_only_the_guest() {
        for (line, too_little, enough) in [
            ("requests.memory", "2200Mi", "2480M"),
            ("memory", "2400M", "2480M"),
            ("limits.memory", "4Gi", "4980M"),
            ("requests.ephemeral-storage", "11Gi", "12990M"),
            ("requests.cpu", "200m", "206m"),
            ("limits.cpu", "2", "2.1"),
            ("count/labsessions.labyard.dev", "0", "1"),
        ] {
            let with =
                |hard| troubles(|facts| facts.quotas = Ok(vec![json!({"spec": {"hard": {line: hard}}})]));
            assert_eq!([too_little, enough].map(with), ["quota Failed", ""], "{line}");
        }
    }

    #[test]
    fn a_limit_range_is_held_against_each_container_the_pod_and_the_disk() {
        for (kind, field, bound, expected) in [
            (
                "Container",
                "default",
                json!({"memory": "512Mi"}),
                "compute: it requests 2324Mi of memory with a limit of 512Mi",
            ),
            ("Container", "default", json!({"memory": "3Gi", "cpu": "1"}), "no LimitRange"),
            ("Container", "min", json!({"memory": "4Mi"}), "volumeroot: it requests 1Mi"),
            ("Container", "min", json!({"cpu": "1m"}), "no LimitRange"),
            ("Container", "max", json!({"cpu": "4"}), "200m of cpu with no limit"),
            ("Container", "maxLimitRequestRatio", json!({"memory": "4"}), "maxLimitRequestRatio is 4"),
            ("Pod", "max", json!({"memory": "2Gi"}), "the pod: it requests 2359Mi"),
            ("Pod", "max", json!({"memory": "3Gi"}), "no LimitRange"),
            ("PersistentVolumeClaim", "max", json!({"storage": "1Gi"}), "classes will not start"),
            ("PersistentVolumeClaim", "max", json!({"storage": "1Ti"}), "no LimitRange"),
        ] {
            let mut facts = Facts::healthy();
            facts.limit_ranges = Ok(vec![json!({"spec": {"limits": [{"type": kind, field: bound}]}})]);
            let said = limit_range(&facts).unwrap().message;
            assert!(said.contains(expected), "{kind} {field} {bound}: {said}");
        }
    }
}
