//! The network fails closed: one policy isolates every guest in a namespace, and a second can only open egress.
//! A third opens one port among the machines of a session.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use labyard_api::{Config, EgressMode, Machine, OwnedKind, names};

use super::{Egress, Object, string_map};
use crate::{Installation, Key};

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
/// All global unicast addresses. kube-router rewrites `::/0` to include `fd00::/8`, whatever its exceptions are.
const INTERNET_V6: &str = "2000::/3";
/// Teredo and 6to4, which can carry a private IPv4 address.
const NOT_INTERNET_V6: [&str; 2] = ["2001::/32", "2002::/16"];

/// Has no owner, so that garbage collection can never remove it from under a running guest.
pub fn namespace_policy(installation: &Installation, namespace: &str) -> Object {
    let is_lab_vm =
        LabelSelectorRequirement { key: names::VM_LABEL.into(), operator: "Exists".into(), values: None };
    let spec = NetworkPolicySpec {
        pod_selector: LabelSelector { match_expressions: Some(vec![is_lab_vm]), match_labels: None }.into(),
        policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule {
            from: Some(vec![operator(installation)]),
            ports: Some(vec![tcp(labyard_protocol::PORT)]),
        }]),
        egress: None,
    };
    let labels = string_map([(names::MANAGED_BY, names::MANAGER)]);
    Object::new(OwnedKind::NetworkPolicy, &Key::new(namespace, names::NAMESPACE_POLICY), labels, spec)
}

/// What one VM may reach, if anything.
pub(super) fn egress_policy(
    installation: &Installation,
    vm: &Key,
    machine: &Machine,
    egress: &Egress,
) -> Option<NetworkPolicySpec> {
    let config = &installation.config;
    let to_operator =
        |ports| NetworkPolicyEgressRule { to: Some(vec![operator(installation)]), ports: Some(ports) };
    let mut rules = Vec::new();
    let is_provisioning = matches!(egress, Egress::Provisioning(_));
    if machine.egress.mode == EgressMode::Internet
        || (is_provisioning && config.network.provision_from_internet)
    {
        rules.extend(every_port_of(internet(config)));
    }
    match egress {
        Egress::Provisioning(_) => {
            rules.extend(dns());
            // The canary is open too, so that finding it shut later proves that this policy has really gone.
            rules.push(to_operator(vec![tcp(names::DOWNLOAD_PORT), tcp(names::CANARY_PORT)]));
            rules.extend(mirrors(installation));
        }
        Egress::Resume(_) => {
            rules.push(to_operator(vec![tcp(names::DOWNLOAD_PORT), tcp(names::CANARY_PORT)]))
        }
        Egress::Canary(_) => rules.push(to_operator(vec![tcp(names::CANARY_PORT)])),
        Egress::Closed => {}
    }
    let pods = match egress {
        Egress::Provisioning(instance) | Egress::Resume(instance) | Egress::Canary(instance) => {
            selector([(names::VM_LABEL, &vm.name), (names::VMI_UID_LABEL, instance)])
        }
        Egress::Closed => selector([(names::VM_LABEL, &vm.name)]),
    };
    (!rules.is_empty()).then(|| NetworkPolicySpec {
        pod_selector: pods.into(),
        policy_types: Some(vec!["Egress".into()]),
        egress: Some(rules),
        ingress: None,
    })
}

/// Selects instances and not just VMs, so that a guest that replaces another is shut until its own isolation test.
pub(super) fn private_policy(vms: &[String], guests: &[String]) -> NetworkPolicySpec {
    let any_of = |key: &str, values: &[String]| LabelSelectorRequirement {
        key: key.into(),
        operator: "In".into(),
        values: Some(values.to_vec()),
    };
    let terms = vec![any_of(names::VM_LABEL, vms), any_of(names::VMI_UID_LABEL, guests)];
    let pods = LabelSelector { match_expressions: Some(terms), match_labels: None };
    let peers = Some(vec![NetworkPolicyPeer { pod_selector: Some(pods.clone()), ..Default::default() }]);
    let ports = Some(vec![port("UDP", labyard_protocol::PRIVATE_NETWORK_PORT)]);
    NetworkPolicySpec {
        pod_selector: pods.into(),
        policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule { from: peers.clone(), ports: ports.clone() }]),
        egress: Some(vec![NetworkPolicyEgressRule { to: peers, ports }]),
    }
}

fn selector<const N: usize>(labels: [(&str, &str); N]) -> LabelSelector {
    LabelSelector { match_labels: Some(string_map(labels)), match_expressions: None }
}

fn port(protocol: &str, port: u16) -> NetworkPolicyPort {
    NetworkPolicyPort {
        protocol: Some(protocol.into()),
        port: Some(IntOrString::Int(port.into())),
        end_port: None,
    }
}

fn tcp(number: u16) -> NetworkPolicyPort {
    port("TCP", number)
}

fn namespace(name: &str) -> NetworkPolicyPeer {
    let namespace_selector = Some(selector([("kubernetes.io/metadata.name", name)]));
    NetworkPolicyPeer { namespace_selector, ..NetworkPolicyPeer::default() }
}

fn operator(installation: &Installation) -> NetworkPolicyPeer {
    let pod_selector = Some(selector([(names::APP_LABEL, names::OPERATOR)]));
    NetworkPolicyPeer { pod_selector, ..namespace(&installation.namespace) }
}

fn addresses(cidr: String, except: Option<Vec<String>>) -> NetworkPolicyPeer {
    NetworkPolicyPeer { ip_block: Some(IPBlock { cidr, except }), ..NetworkPolicyPeer::default() }
}

/// Gives no rule for no peers, because such a rule would allow everything.
fn every_port_of(peers: Vec<NetworkPolicyPeer>) -> Option<NetworkPolicyEgressRule> {
    (!peers.is_empty()).then_some(NetworkPolicyEgressRule { to: Some(peers), ports: None })
}

/// A policy sees the port of the pod behind a Service, and OpenShift's resolvers listen on 5353.
fn dns() -> [NetworkPolicyEgressRule; 2] {
    let rule =
        |to, number| NetworkPolicyEgressRule { to, ports: Some(vec![port("UDP", number), tcp(number)]) };
    [rule(None, 53), rule(Some(vec![namespace("openshift-dns")]), 5353)]
}

fn internet(config: &Config) -> Vec<NetworkPolicyPeer> {
    let own = &config.network.cluster_ranges;
    // The API server refuses an exception that is not a smaller part of its block.
    let family = |(block, reserved): (&str, &[&str])| {
        let block =
            block.parse::<IpNet>().ok().filter(|block| !own.iter().any(|range| range.contains(block)))?;
        let inside = own.iter().filter(|range| block.contains(*range)).map(|range| range.trunc().to_string());
        let except = reserved.iter().map(ToString::to_string).chain(inside).collect();
        Some(addresses(block.to_string(), Some(except)))
    };
    [("0.0.0.0/0", &NOT_INTERNET_V4[..]), (INTERNET_V6, &NOT_INTERNET_V6)]
        .into_iter()
        .filter_map(family)
        .collect()
}

/// Every pod of a namespace but the operator's, whose control port must stay closed.
fn mirror_namespace(installation: &Installation, name: &str) -> NetworkPolicyPeer {
    let others = LabelSelectorRequirement {
        key: names::APP_LABEL.into(),
        operator: "NotIn".into(),
        values: Some(vec![names::OPERATOR.into()]),
    };
    let others = LabelSelector { match_expressions: Some(vec![others]), match_labels: None };
    NetworkPolicyPeer { pod_selector: (name == installation.namespace).then_some(others), ..namespace(name) }
}

fn mirrors(installation: &Installation) -> Vec<NetworkPolicyEgressRule> {
    let config = &installation.config;
    let range = |range: IpNet| addresses(range.trunc().to_string(), None);
    let by_address = |(address, port): (IpAddr, u16)| NetworkPolicyEgressRule {
        to: Some(vec![range(address.into())]),
        ports: Some(vec![tcp(port)]),
    };
    let mut rules: Vec<_> = config.download_urls().filter_map(address_and_port).map(by_address).collect();
    rules.dedup();
    let ranges = config.network.mirror_ranges.iter().copied().map(range);
    let peers: Vec<_> = ranges
        .chain(config.network.mirror_namespaces.iter().map(|name| mirror_namespace(installation, name)))
        .collect();
    rules.extend(every_port_of(peers));
    rules
}

fn address_and_port(url: &str) -> Option<(IpAddr, u16)> {
    let url: Uri = url.parse().ok()?;
    let default_port = if url.scheme_str() == Some("https") { 443 } else { 80 };
    Some((url.host()?.trim_matches(['[', ']']).parse().ok()?, url.port_u16().unwrap_or(default_port)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn policy(config: &str, machine: &str, egress: Egress) -> Option<Value> {
        let installation = Installation::placeholder(serde_yaml::from_str(config).unwrap());
        let machine = Machine::standard().with(&serde_yaml::from_str(machine).unwrap());
        egress_policy(&installation, &Key::new("labs", "vm"), &machine, &egress).map(|spec| json!(spec))
    }

    #[test]
    fn the_canarys_opening_has_one_port_for_one_instance() {
        let spec = policy("{}", "{}", Egress::Canary("instance".into())).unwrap();
        assert_eq!(spec["podSelector"]["matchLabels"][names::VMI_UID_LABEL], "instance");
        assert_eq!(spec["egress"].as_array().unwrap().len(), 1);
        assert_eq!(spec["egress"][0]["ports"], json!([{"protocol": "TCP", "port": names::CANARY_PORT}]));
    }

    #[test]
    fn a_mirror_namespace_never_opens_the_operators_pods() {
        let config = "network: {mirrorNamespaces: [mirrors, labyard-system]}";
        let spec = policy(config, "{}", Egress::Provisioning("instance".into())).unwrap();
        let rule = spec["egress"]
            .as_array()
            .unwrap()
            .iter()
            .find(|rule| rule["to"][1]["namespaceSelector"].is_object());
        let others = json!([{"key": names::APP_LABEL, "operator": "NotIn", "values": [names::OPERATOR]}]);
        let selectors = [0, 1].map(|peer| &rule.unwrap()["to"][peer]["podSelector"]["matchExpressions"]);
        assert_eq!(selectors, [&Value::Null, &others]);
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
        assert_eq!(policy("{}", "{}", Egress::Closed), None);
    }

    #[test]
    fn the_internet_is_only_public_addresses() {
        let spec =
            policy("network: {clusterRanges: [203.0.113.0/24]}", "egress: {mode: Internet}", Egress::Closed)
                .unwrap();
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
        let spec = policy(config, "{}", Egress::Provisioning("instance".into())).unwrap();
        assert_eq!(spec["podSelector"]["matchLabels"][names::VMI_UID_LABEL], "instance");
        assert_eq!(
            ["10.1.2.3", "10.1.2.4", "10.1.2.5", "198.51.100.7"].map(|address| reaches(&spec, address)),
            [true, false, true, false]
        );
    }

    fn ipv6_block(cluster_ranges: &str) -> Value {
        let config = format!("network: {{clusterRanges: {cluster_ranges}}}");
        policy(&config, "egress: {mode: Internet}", Egress::Closed).unwrap()["egress"][0]["to"][1]["ipBlock"]
            .clone()
    }

    #[test]
    fn ipv6_egress_is_global_unicast_with_only_exceptions_that_lie_inside_it() {
        assert_eq!(
            ipv6_block("['fd00:42::/56', '2001:db8::1/48', 203.0.113.0/24]"),
            json!({"cidr": "2000::/3", "except": ["2001::/32", "2002::/16", "2001:db8::/48"]})
        );
        for covering in ["['2000::/3']", "['::/1']"] {
            assert_eq!(ipv6_block(covering), Value::Null, "{covering}");
        }
    }

    #[test]
    fn only_a_provisioning_guest_reaches_openshifts_resolvers() {
        let expected = json!({
            "to": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "openshift-dns"}}}],
            "ports": [{"protocol": "UDP", "port": 5353}, {"protocol": "TCP", "port": 5353}],
        });
        let is_open = |egress| {
            let spec = policy("{}", "egress: {mode: Internet}", egress).unwrap();
            spec["egress"].as_array().unwrap().contains(&expected)
        };
        let stages = [Egress::Provisioning("a".into()), Egress::Canary("a".into()), Egress::Closed];
        assert_eq!(stages.map(is_open), [true, false, false]);
    }
}
