//! The network fails closed: one policy shuts every guest in a namespace, and a second can only open egress.

use std::collections::BTreeMap;
use std::net::IpAddr;

use axum::http::Uri;
use ipnet::IpNet;
use labyard_api::{Config, EgressMode, Machine, OwnedKind, names};
use serde_json::{Value, json};

use super::{child, object};
use crate::runtime::Key;
use crate::site::Site;

/// Private, shared, loopback, link-local and reserved ranges, and Azure's host address, which looks public.
const NOT_INTERNET_V4: [&str; 11] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "224.0.0.0/3",
];
/// Unique-local, link-local and multicast ranges, and those that can carry a private IPv4 address.
const NOT_INTERNET_V6: [&str; 6] = ["::/8", "2001::/32", "2002::/16", "fc00::/7", "fe80::/9", "ff00::/8"];

/// Has no owner, so that garbage collection can never remove it from under a running guest.
pub fn namespace_policy(site: &Site, namespace: &str) -> Value {
    let spec = json!({
        "podSelector": {"matchExpressions": [{"key": names::VM_LABEL, "operator": "Exists"}]},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [operator(site)], "ports": [tcp(labyard_protocol::PORT)]}],
    });
    let labels = BTreeMap::from([(names::MANAGED_BY, names::MANAGER)]);
    object(OwnedKind::NetworkPolicy, &Key::new(namespace, names::NAMESPACE_POLICY), labels, spec)
}

/// What one VM may reach, if anything. `provisioning` is the UID of an instance that may still download.
pub fn egress_policy(
    site: &Site,
    vm: &Key,
    vm_uid: &str,
    machine: &Machine,
    provisioning: Option<&str>,
) -> Option<Value> {
    let config = &site.config;
    let mut selector = BTreeMap::from([(names::VM_LABEL, vm.name.as_str())]);
    let mut rules = Vec::new();
    if machine.egress.mode == EgressMode::Internet
        || (provisioning.is_some() && config.network.provision_from_internet)
    {
        rules.push(json!({"to": internet(config)}));
    }
    if let Some(instance) = provisioning {
        selector.insert(names::VMI_UID_LABEL, instance);
        rules.push(json!({"ports": [{"protocol": "UDP", "port": 53}, tcp(53)]}));
        // The canary is open too, so that finding it shut later proves that this opening has really closed.
        rules.push(
            json!({"to": [operator(site)], "ports": [tcp(names::DOWNLOAD_PORT), tcp(names::CANARY_PORT)]}),
        );
        rules.extend(mirrors(config));
    }
    let spec = json!({"podSelector": {"matchLabels": selector}, "policyTypes": ["Egress"], "egress": rules});
    (!rules.is_empty()).then(|| child(OwnedKind::NetworkPolicy, vm, vm_uid, spec))
}

fn tcp(port: u16) -> Value {
    json!({"protocol": "TCP", "port": port})
}

fn namespace(name: &str) -> Value {
    json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}})
}

fn operator(site: &Site) -> Value {
    let mut peer = namespace(&site.namespace);
    peer["podSelector"] = json!({"matchLabels": {names::APP_LABEL: names::OPERATOR}});
    peer
}

fn internet(config: &Config) -> Value {
    let block = |all: &str, reserved: &[&str], is_v4: bool| {
        let own = config.network.cluster_ranges.iter().filter(|range| range.addr().is_ipv4() == is_v4);
        let reserved = reserved.iter().map(ToString::to_string);
        let except: Vec<String> = reserved.chain(own.map(|range| range.trunc().to_string())).collect();
        json!({"ipBlock": {"cidr": all, "except": except}})
    };
    json!([block("0.0.0.0/0", &NOT_INTERNET_V4, true), block("::/0", &NOT_INTERNET_V6, false)])
}

fn mirrors(config: &Config) -> Vec<Value> {
    let block = |range: IpNet| json!({"ipBlock": {"cidr": range.trunc().to_string()}});
    let by_address = config.download_urls().filter_map(address_and_port);
    let mut rules: Vec<Value> = by_address
        .map(|(address, port)| json!({"to": [block(address.into())], "ports": [tcp(port)]}))
        .collect();
    rules.dedup();
    let ranges = config.network.mirror_ranges.iter().copied().map(block);
    let peers: Vec<Value> =
        ranges.chain(config.network.mirror_namespaces.iter().map(|name| namespace(name))).collect();
    // A rule with no peers would allow everything.
    if !peers.is_empty() {
        rules.push(json!({"to": peers}));
    }
    rules
}

fn address_and_port(url: &str) -> Option<(IpAddr, u16)> {
    let url: Uri = url.parse().ok()?;
    let default_port = if url.scheme_str() == Some("https") { 443 } else { 80 };
    Some((url.host()?.trim_matches(['[', ']']).parse().ok()?, url.port_u16().unwrap_or(default_port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(config: &str, machine: &str, provisioning: Option<&str>) -> Option<Value> {
        let site = Site::placeholder(serde_yaml::from_str(config).unwrap(), "system");
        let machine = Machine::standard().with(&serde_yaml::from_str(machine).unwrap());
        egress_policy(&site, &Key::new("labs", "vm"), "uid", &machine, provisioning)
            .map(|policy| policy["spec"].clone())
    }

    fn reaches(spec: &Value, address: &str) -> bool {
        let address: IpAddr = address.parse().unwrap();
        let holds = |range: &Value| {
            range.as_str().is_some_and(|range| range.parse::<IpNet>().unwrap().contains(&address))
        };
        let peers =
            spec["egress"].as_array().unwrap().iter().filter_map(|rule| rule["to"].as_array()).flatten();
        peers.map(|peer| &peer["ipBlock"]).any(|block| {
            holds(&block["cidr"]) && !block["except"].as_array().into_iter().flatten().any(holds)
        })
    }

    #[test]
    fn a_ready_guest_without_egress_has_no_opening() {
        assert_eq!(policy("{}", "{}", None), None);
    }

    #[test]
    fn the_internet_is_only_public_addresses() {
        let spec =
            policy("network: {clusterRanges: [203.0.113.0/24]}", "egress: {mode: Internet}", None).unwrap();
        assert_eq!(spec["egress"].as_array().unwrap().len(), 1);
        for public in ["198.51.100.7", "2001:db8::1"] {
            assert!(reaches(&spec, public), "{public}");
        }
        let private = "10.96.0.1 172.20.0.1 192.168.1.1 100.64.0.1 169.254.0.1 203.0.113.9 fd00::1 fe80::1 64:ff9b::a00:1";
        for address in private.split(' ') {
            assert!(!reaches(&spec, address), "{address}");
        }
    }

    #[test]
    fn provisioning_opens_the_mirrors_and_the_proxy_to_one_instance() {
        let config = "{mirrors: {apt: 'http://10.1.2.3:81/debian'}, proxy: {url: 'http://10.1.2.5:3128'}, \
            network: {provisionFromInternet: false}}";
        let spec = policy(config, "{}", Some("instance")).unwrap();
        assert_eq!(spec["podSelector"]["matchLabels"][names::VMI_UID_LABEL], "instance");
        assert_eq!(
            ["10.1.2.3", "10.1.2.4", "10.1.2.5", "198.51.100.7"].map(|address| reaches(&spec, address)),
            [true, false, true, false]
        );
    }
}
