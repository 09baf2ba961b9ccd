//! Whether labs of several machines can run here: as far as the facts show, and by starting two machines.

use anyhow::{Result, anyhow};
use ipnet::{IpNet, Ipv4Net};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use labyard_api::{Lab, LabSession, LabSpec, Machine, Phase, Reason, names, private_address};
use labyard_machine::kubevirt::quantity;
use labyard_protocol::PRIVATE_NETWORK_PORT;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::facts::{Facts, Seen};
use super::{Verdict, network, smoke};
use crate::cluster::Cluster;
use crate::room::{Fit, Room, together};
use crate::session;

const HOST_LABEL: &str = "kubernetes.io/hostname";

/// A session gets all of its machines or none, so a quota can have room for one machine and never for a lab.
pub fn sets(facts: &Facts) -> Seen<Verdict> {
    let (config, mut quotas) = (facts.config(), facts.quotas.clone()?);
    // What is in use now will be free again.
    quotas.iter_mut().filter_map(Value::as_object_mut).for_each(|quota| drop(quota.remove("status")));
    let room = Room::new(quotas, facts.limit_ranges.clone()?);
    let obstacle = |lab: &Lab| {
        let machines = Vec::from_iter(config.machines_for(Some(lab), None).into_iter().map(|(_, it)| it));
        let full = room.fit(&together(&machines, |it| room.cost(it))).filter(|fit| fit.machines == 0);
        let full = full.map(|Fit { quota, line, .. }| format!("quota {quota} allows too little {line}"));
        let why = machines.iter().find_map(|machine| room.refusal(machine)).or(full)?;
        Some(format!("the {} machines of {} can never start, as {why}", machines.len(), lab.name_any()))
    };
    let labs = facts.labs.as_ref()?.iter().filter(|lab| lab.spec.machines.len() > 1);
    Ok(match labs.filter_map(obstacle).collect::<Vec<_>>().as_slice() {
        [] => Verdict::ok("no quota or LimitRange shuts out a lab of several machines"),
        obstacles => {
            Verdict::warning(obstacles.join("; "), "Raise that limit, or give the lab smaller machines.")
        }
    })
}

/// A guest that has joined takes the whole range for its neighbours'.
pub fn range(facts: &Facts) -> Seen<Verdict> {
    let private = IpNet::from(Ipv4Net::new_assert(private_address(0), 24).trunc());
    let (own, mut used) = (facts.config().network, network::used_ranges(facts)?);
    used.extend([own.guest_range, own.docker_range].map(IpNet::from));
    Ok(match used.iter().find(|range| range.contains(&private) || private.contains(*range)) {
        None => Verdict::ok(format!("nothing else uses {private}, the private network of a lab's machines")),
        Some(range) => Verdict::warning(
            format!("{range} is in use, and overlaps {private}, the private network of a lab's machines"),
            "Move that range, or use only labs of one machine here.",
        ),
    })
}

/// `doctor --private-network`. A session is Ready only once full-size packets have passed both ways, which is the proof.
pub async fn try_pair(cluster: &Cluster, facts: &Facts, interrupted: &CancellationToken) -> Verdict {
    // Chosen here, so that cleaning up never depends on a reply.
    let name = names::hashed("doctor", &[&fastrand::u64(..).to_string()]);
    let standard = facts.config().machine_for(None, None);
    let nodes = two_nodes(facts.nodes.as_deref().unwrap_or_default(), &standard);
    let tried = interrupted.run_until_cancelled(start_pair(cluster, facts, &name, &standard, nodes)).await;
    let verdict = match tried.unwrap_or_else(|| Err(anyhow!("interrupted"))) {
        Ok(session) => judge_pair(&session, nodes),
        Err(error) => Verdict::failed(format!("{error:#}"), "Run this again once that is put right."),
    };
    let params = DeleteParams::default();
    let deleted = [
        cluster.call(cluster.api::<LabSession>().delete_opt(&name, &params)).await.err(),
        cluster.call(cluster.api::<Lab>().delete_opt(&name, &params)).await.err(),
    ];
    match deleted.into_iter().flatten().next() {
        None => verdict,
        Some(error) => Verdict::failed(
            format!("{}; cannot clean up: {error:#}", verdict.message),
            format!("Run `kubectl delete --ignore-not-found labsession,lab {name}{}`.", cluster.scope),
        ),
    }
}

async fn start_pair(
    cluster: &Cluster,
    facts: &Facts,
    name: &str,
    standard: &Machine,
    nodes: Option<[&str; 2]>,
) -> Result<LabSession> {
    let machine = |index: usize, name: &str| {
        let mut selector = standard.node_selector.clone();
        selector.extend(nodes.map(|nodes| (HOST_LABEL.to_owned(), nodes[index].to_owned())));
        json!({"name": name, "machine": {"nodeSelector": selector}})
    };
    let spec: LabSpec = serde_json::from_value(json!({
        "machine": {"tools": [], "packages": [], "cpu": 1, "memory": "512Mi"},
        "machines": [machine(0, "one"), machine(1, "two")],
    }))?;
    cluster.call(cluster.api().create(&PostParams::default(), &Lab::new(name, spec))).await?;
    let session = smoke::create(cluster, name, Some(name.parse()?)).await?;
    // Whoever deletes the session that a killed command left is then rid of both.
    let owned = Patch::Merge(json!({"metadata": {"ownerReferences": [session.owner_ref(&())]}}));
    cluster.call(cluster.api::<Lab>().patch(name, &PatchParams::default(), &owned)).await?;
    smoke::settled(cluster, facts, &session).await
}

/// Packets between nodes take another way than those within one. Nodes with KVM are preferred.
fn two_nodes<'a>(nodes: &'a [Value], machine: &Machine) -> Option<[&'a str; 2]> {
    let is_tolerated = |taint: &Value| {
        taint["effect"] == "PreferNoSchedule"
            || machine.tolerations.iter().any(|it| it.key.as_ref().is_none_or(|key| taint["key"] == **key))
    };
    let takes_vms = |node: &&Value| {
        let labels = &node["metadata"]["labels"];
        node["spec"]["unschedulable"] != true
            && labels["kubevirt.io/schedulable"] == "true"
            && machine.node_selector.iter().all(|(key, value)| labels[key] == *value)
            && node["spec"]["taints"].as_array().into_iter().flatten().all(is_tolerated)
    };
    let has_kvm =
        |node: &Value| quantity::bytes(&node["status"]["allocatable"]["devices.kubevirt.io/kvm"]) > Some(0);
    let eligible = Vec::from_iter(nodes.iter().filter(takes_vms));
    let needs_kvm = eligible.iter().any(|node| has_kvm(node));
    let usable = eligible.into_iter().filter(|node| !needs_kvm || has_kvm(node));
    let mut names = usable.filter_map(|node| node["metadata"]["labels"][HOST_LABEL].as_str());
    Some([names.next()?, names.next()?])
}

fn judge_pair(session: &LabSession, nodes: Option<[&str; 2]>) -> Verdict {
    if session.phase() == Phase::Ready {
        let carried =
            format!("UDP port {PRIVATE_NETWORK_PORT} carries full-size packets between two machines");
        return Verdict::ok(match nodes {
            Some([one, two]) => format!("{carried}, on the nodes {one} and {two}"),
            None => format!("{carried}, which may share a node, as no two were found to put them on"),
        });
    }
    let ready = session.ready_condition();
    let why = ready.map_or("no answer".into(), |ready| format!("{}: {}", ready.reason, ready.message));
    let fix = match session::reason(session) {
        Some(Reason::PrivateNetworkBlocked) => format!(
            "Let UDP port {PRIVATE_NETWORK_PORT} pass between lab VMs' pods, through their Services. Look for a\n\
             cluster-wide policy, a service mesh or a firewall between the nodes."
        ),
        Some(Reason::PacketsTooLarge) => {
            "Set the network plugin's MTU to what the nodes' network carries.".into()
        }
        Some(Reason::VxlanMissing) => "Set machine.image to one whose kernel has the module vxlan.".into(),
        _ => "That says nothing of the network. Try one machine with `labyard doctor --smoke`.".into(),
    };
    Verdict::failed(why, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_must_hold_a_labs_whole_set_once_it_is_empty() {
        let mut facts = Facts::healthy();
        let spec = serde_yaml::from_str("machines: [{name: a}, {name: b}, {name: c}]").unwrap();
        facts.labs = Ok(vec![Lab::new("three", spec)]);
        for (pods, expected) in [("2", "machine-sets Warning"), ("3", "")] {
            facts.quotas =
                Ok(vec![json!({"spec": {"hard": {"pods": pods}}, "status": {"used": {"pods": "1"}}})]);
            assert_eq!(facts.troubles().join(", "), expected);
        }
    }

    #[test]
    fn the_private_range_must_be_nobody_elses() {
        let mut facts = Facts::healthy();
        facts.nodes.as_mut().unwrap()[0]["spec"]["podCIDRs"] = json!(["198.18.1.128/25"]);
        assert_eq!(facts.troubles(), ["private-range Warning"]);
    }

    #[test]
    fn the_pair_goes_on_two_nodes_that_can_take_it() {
        let node = |name: &str, spec: Value, kvm: &str| {
            let labels = json!({HOST_LABEL: name, "kubevirt.io/schedulable": "true"});
            json!({"metadata": {"labels": labels}, "spec": spec, "status": {"allocatable": {"devices.kubevirt.io/kvm": kvm}}})
        };
        let nodes = [
            node("cordoned", json!({"unschedulable": true}), "1k"),
            node("tainted", json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}), "1k"),
            node("emulated", json!({}), "0"),
            node("a", json!({}), "1k"),
            node("b", json!({}), "1k"),
        ];
        assert_eq!(two_nodes(&nodes, &Machine::standard()), Some(["a", "b"]));
        assert_eq!(two_nodes(&nodes[..4], &Machine::standard()), None);
    }

    #[test]
    fn only_a_failure_of_the_network_is_blamed_on_it() {
        for (reason, fix) in [
            ("PrivateNetworkBlocked", "port 7475"),
            ("PacketsTooLarge", "MTU"),
            ("ImagePullFailed", "--smoke"),
        ] {
            let ready = json!({"type": "Ready", "status": "False", "reason": reason, "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
            let session =
                json!({"metadata": {}, "spec": {}, "status": {"phase": "Failed", "conditions": [ready]}});
            let verdict = judge_pair(&serde_json::from_value(session).unwrap(), None);
            assert!(verdict.fix.is_some_and(|given| given.contains(fix)), "{reason}");
        }
    }
}
