//! Checks of whether a guest can reach what it needs: the operator, the cluster's Services and its mirrors.

use std::collections::BTreeSet;

use ipnet::IpNet;
use labyard_api::Config;
use reqwest::Url;
use serde_json::Value;

use super::Verdict;
use super::facts::{Facts, Seen};

pub fn ip_family(facts: &Facts) -> Seen<Verdict> {
    facts.service.as_ref()?;
    Ok(match (facts.service_address(), facts.config().advertise_address) {
        (Some(address), _) if address.is_ipv6() => Verdict::failed(
            format!("Services get IPv6 addresses, such as {address}, and guests have only IPv4"),
            "Use a cluster that is IPv4 alone, or dual-stack with IPv4 first.",
        ),
        (_, Some(address)) if address.is_ipv6() => Verdict::failed(
            format!("advertiseAddress is {address}, and guests have only IPv4"),
            "Unset advertiseAddress, or give an IPv4 address.",
        ),
        (None, _) => Verdict::skipped("the operator's Service has no address"),
        _ => Verdict::ok("Services get IPv4 addresses"),
    })
}

/// A guest's connections have no socket in its pod, so balancing at the socket never translates them.
pub fn cilium(facts: &Facts) -> Seen<Verdict> {
    let Some(map) = facts.cilium.as_ref()?.first() else {
        return Ok(Verdict::ok("the cluster has no Cilium"));
    };
    let is_on = |key: &str| matches!(map["data"][key].as_str(), Some("true" | "strict"));
    let fix = format!(
        "Set Cilium's Helm value socketLB.hostNamespaceOnly=true, and then run\n\
         `kubectl -n {} rollout restart daemonset cilium`.",
        map["metadata"]["namespace"].as_str().unwrap_or_default()
    );
    Ok(if is_on("bpf-lb-sock-hostns-only") {
        Verdict::ok("Cilium balances at the socket only outside pods")
    } else if is_on("kube-proxy-replacement") {
        Verdict::failed(
            "Cilium replaces kube-proxy at the socket, so guests reach neither the operator nor DNS",
            fix,
        )
    } else if is_on("bpf-lb-sock") {
        Verdict::warning(
            "Cilium balances at the socket, which can keep guests from the operator and DNS",
            fix,
        )
    } else {
        Verdict::ok("Cilium does not balance at the socket")
    })
}

/// Where the cluster's pods, Services and mirrors are.
pub fn used_ranges(facts: &Facts) -> Seen<Vec<IpNet>> {
    let of_nodes =
        facts.nodes.as_ref()?.iter().flat_map(|node| node["spec"]["podCIDRs"].as_array()).flatten();
    let of_cilium = facts.cilium.iter().flatten().map(|map| &map["data"]["cluster-pool-ipv4-cidr"]);
    let pods = of_nodes.chain(of_cilium).filter_map(Value::as_str).flat_map(str::split_whitespace);
    Ok((pods.filter_map(|range| range.parse().ok()))
        .chain(facts.service_address().map(IpNet::from))
        .chain(facts.config().network.mirror_ranges)
        .collect())
}

/// A guest takes any address in its own ranges for its own, and so cannot answer it.
pub fn ranges(facts: &Facts) -> Seen<Verdict> {
    let (network, used) = (facts.config().network, used_ranges(facts)?);
    for (setting, own) in [("guestRange", network.guest_range), ("dockerRange", network.docker_range)] {
        let own = IpNet::from(own);
        if let Some(range) = used.iter().find(|range| range.contains(&own) || own.contains(*range)) {
            return Ok(Verdict::failed(
                format!("the cluster uses {range}, which overlaps the guests' own {own}"),
                format!("Set network.{setting} to a range that no pod, Service or mirror lies in."),
            ));
        }
    }
    Ok(Verdict::ok("the guests' own ranges overlap none of the cluster's"))
}

/// The published disks hold security updates, and apt refuses what would need an older version of one.
pub fn security_updates(facts: &Facts) -> Seen<Verdict> {
    let mirrors = facts.config().mirrors;
    Ok(match mirrors.apt.is_some() && mirrors.apt_security.is_none() {
        _ if facts.is_local() => {
            Verdict::skipped("the one-machine cluster brings its own archive when it needs one")
        }
        true => Verdict::warning(
            "mirrors.apt is set without security updates, so some packages cannot be installed",
            "Set mirrors.aptSecurity.",
        ),
        false => Verdict::ok("guests get security updates with their packages"),
    })
}

/// A policy sees the pod behind a Service, so opening the Service's own address opens nothing.
pub fn mirrors(facts: &Facts) -> Seen<Verdict> {
    let config = facts.config();
    let hosts = dialled_hosts(&config);
    let has_pods = |service: &&Value| service["spec"]["selector"].is_object();
    let services = facts.other_services.as_ref()?.iter().filter(has_pods);
    let used = services.filter(|service| hosts.iter().any(|host| answers_to(service, host)));
    let closed: BTreeSet<_> = used
        .filter_map(|service| service["metadata"]["namespace"].as_str())
        .filter(|namespace| !config.network.mirror_namespaces.iter().any(|open| open == namespace))
        .collect();
    if closed.is_empty() {
        return Ok(Verdict::ok("no mirror or proxy is a Service that is closed to guests"));
    }
    let closed = Vec::from_iter(closed).join(", ");
    let message = format!("a mirror or the proxy is a Service in {closed}, which no address opens to guests");
    let fix = format!("Add {closed} to the setting network.mirrorNamespaces.");
    // Some network plugins let a range take in pods.
    Ok(match config.network.mirror_ranges.is_empty() {
        true => Verdict::failed(message, fix),
        false => Verdict::warning(message, fix),
    })
}

/// The hosts that a guest connects to itself: the proxy, and the mirrors that it does not reach through that.
fn dialled_hosts(config: &Config) -> Vec<String> {
    let dialled = |url: &str| {
        let host = Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']', '.']).to_owned();
        let is_excepted =
            |name: &String| format!(".{host}").ends_with(&format!(".{}", name.trim_matches('.')));
        let is_direct = config
            .proxy
            .as_ref()
            .is_none_or(|proxy| proxy.url == url || proxy.except.iter().any(is_excepted));
        is_direct.then_some(host)
    };
    config.download_urls().filter_map(dialled).collect()
}

fn answers_to(service: &Value, host: &str) -> bool {
    let metadata = &service["metadata"];
    let is_named = match host.split('.').collect::<Vec<_>>()[..] {
        [name, namespace] | [name, namespace, "svc", ..] => {
            metadata["name"] == name && metadata["namespace"] == namespace
        }
        _ => false,
    };
    is_named || service["spec"]["clusterIPs"].as_array().into_iter().flatten().any(|address| address == host)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn guests_need_an_ipv4_address_for_the_operator() {
        let mut facts = Facts::healthy();
        facts.set_config("advertiseAddress: '2001:db8::1'");
        assert_eq!(facts.troubles(), ["ip-family Failed"]);
        facts.set_config("advertiseAddress: 192.0.2.9");
        assert_eq!(facts.troubles(), [""; 0]);
        facts.service = Ok(json!({"spec": {"clusterIP": "2001:db8::1"}}));
        assert_eq!(facts.troubles(), ["ip-family Failed"]);
    }

    #[test]
    fn cilium_must_not_balance_at_the_socket_inside_pods() {
        for (data, expected) in [
            (json!({"kube-proxy-replacement": "true", "bpf-lb-sock": "false"}), "cilium Failed"),
            (
                json!({"kube-proxy-replacement": "strict", "bpf-lb-sock-hostns-only": "false"}),
                "cilium Failed",
            ),
            (json!({"kube-proxy-replacement": "true", "bpf-lb-sock-hostns-only": "true"}), ""),
            (json!({"kube-proxy-replacement": "false", "bpf-lb-sock": "true"}), "cilium Warning"),
            (json!({"kube-proxy-replacement": "false", "bpf-lb-sock": "false"}), ""),
        ] {
            let mut facts = Facts::healthy();
            facts.cilium = Ok(vec![json!({"data": data})]);
            assert_eq!(facts.troubles().join(", "), expected, "{data}");
        }
    }

    #[test]
    fn the_guests_ranges_must_be_nobody_elses() {
        let mut facts = Facts::healthy();
        facts.cilium = Ok(vec![json!({"data": {"cluster-pool-ipv4-cidr": "10.0.0.0/8"}})]);
        facts.nodes.as_mut().unwrap()[0]["spec"]["podCIDRs"] = json!(["172.17.3.0/24"]);
        for (network, expected) in [
            ("{}", ""),
            ("{guestRange: 10.0.2.0/24}", "ranges Failed"),
            ("{dockerRange: 172.17.0.0/16}", "ranges Failed"),
            ("{guestRange: 192.0.2.0/24}", "ranges Failed"),
        ] {
            facts.set_config(&format!("network: {network}"));
            assert_eq!(facts.troubles().join(", "), expected, "{network}");
        }
    }

    #[test]
    fn an_archive_needs_its_security_updates() {
        let mut facts = Facts::healthy();
        facts.set_config("mirrors: {apt: 'http://mirror.example'}");
        assert_eq!(facts.troubles(), ["security-updates Warning"]);
        facts.set_config("mirrors: {apt: 'http://mirror.example', aptSecurity: 'http://mirror.example'}");
        assert_eq!(facts.troubles(), [""; 0]);
    }

    #[test]
    fn a_mirror_that_is_a_service_needs_its_namespace_opened() {
        let spec = json!({"selector": {"app": "cache"}, "clusterIPs": ["192.0.2.7"]});
        let by_name = "mirrors: {openTofu: 'http://cache.tools.svc.cluster.local/debian'}";
        for (config, expected) in [
            (by_name.to_owned(), "mirrors Failed"),
            ("mirrors: {registry: 'http://cache.tools:5000'}".into(), "mirrors Failed"),
            ("proxy: {url: 'http://192.0.2.7:3128'}".into(), "mirrors Failed"),
            ("mirrors: {openTofu: 'http://cache.tools.example/debian'}".into(), ""),
            (format!("{by_name}\nnetwork: {{mirrorNamespaces: [tools]}}"), ""),
            (format!("{by_name}\nnetwork: {{mirrorRanges: [192.0.2.0/24]}}"), "mirrors Warning"),
            (format!("{by_name}\nproxy: {{url: 'http://192.0.2.8:3128'}}"), ""),
            (
                format!("{by_name}\nproxy: {{url: 'http://192.0.2.8:3128', except: [.local]}}"),
                "mirrors Failed",
            ),
        ] {
            let mut facts = Facts::healthy();
            facts.other_services =
                Ok(vec![json!({"metadata": {"name": "cache", "namespace": "tools"}, "spec": spec})]);
            facts.set_config(&config);
            assert_eq!(facts.troubles().join(", "), expected, "{config}");
        }
    }
}
