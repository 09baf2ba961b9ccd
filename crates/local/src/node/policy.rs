//! The network plugin's decisions: what the NetworkPolicies of a namespace allow one pod.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};

pub type Labels = BTreeMap<String, String>;

/// Somewhere that a guest may try to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A TCP port of the operator's pod.
    Operator(u16),
    /// UDP port 53 of the cluster's DNS pods.
    ClusterDns,
    /// Anything that is not a pod.
    Tcp(SocketAddr),
    Udp(SocketAddr),
}

/// What a guest may reach. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Egress {
    rules: Vec<Rule>,
}

impl Egress {
    /// What a pod that no policy selects may reach.
    pub fn unrestricted() -> Self {
        Self { rules: vec![Rule { peers: vec![Peer::Any], ports: Vec::new() }] }
    }

    /// Every port of one address, and the resolver, for whose answers Docker would wait at every pull.
    pub fn only(address: IpAddr) -> Self {
        let peers = vec![Peer::Block { cidr: address.into(), except: Vec::new() }, Peer::ClusterDns];
        Self { rules: vec![Rule { peers, ports: Vec::new() }] }
    }

    pub fn allows(&self, destination: Destination) -> bool {
        let (protocol, port) = match destination {
            Destination::Operator(port) => ("TCP", port),
            Destination::ClusterDns => ("UDP", 53),
            Destination::Tcp(address) => ("TCP", address.port()),
            Destination::Udp(address) => ("UDP", address.port()),
        };
        self.rules.iter().any(|rule| {
            rule.peers.iter().any(|peer| peer.covers(destination)) && covers_port(&rule.ports, protocol, port)
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    peers: Vec<Peer>,
    /// By number. Empty means all.
    ports: Vec<NetworkPolicyPort>,
}

#[derive(Clone, Debug, PartialEq)]
enum Peer {
    Any,
    Operator,
    ClusterDns,
    Block { cidr: IpNet, except: Vec<IpNet> },
}

impl Peer {
    fn covers(&self, destination: Destination) -> bool {
        let within = |net: &IpNet, ip: IpAddr| net.contains(&ip.to_canonical());
        match (self, destination) {
            (Self::Any, _)
            | (Self::Operator, Destination::Operator(_))
            | (Self::ClusterDns, Destination::ClusterDns) => true,
            (Self::Block { cidr, except }, Destination::Tcp(to) | Destination::Udp(to)) => {
                within(cidr, to.ip()) && !except.iter().any(|net| within(net, to.ip()))
            }
            _ => false,
        }
    }
}

/// A pod as policies see it.
#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub namespace: String,
    pub labels: Labels,
    pub named_ports: BTreeMap<String, u16>,
}

impl Pod {
    fn cluster_dns() -> Self {
        Self {
            namespace: "kube-system".into(),
            labels: [("k8s-app".into(), "kube-dns".into())].into(),
            named_ports: [("dns".into(), 53), ("dns-tcp".into(), 53)].into(),
        }
    }

    /// A rule that lists no peers is about all of them.
    fn is_among(&self, peers: Option<&[NetworkPolicyPeer]>, policy_namespace: &str) -> bool {
        let peers = peers.unwrap_or_default();
        peers.is_empty() || peers.iter().any(|peer| self.is_peer(peer, policy_namespace))
    }

    fn is_peer(&self, peer: &NetworkPolicyPeer, policy_namespace: &str) -> bool {
        let namespace = Labels::from([("kubernetes.io/metadata.name".into(), self.namespace.clone())]);
        peer.ip_block.is_none()
            && selects(peer.pod_selector.as_ref(), &self.labels)
            && match &peer.namespace_selector {
                Some(selector) => selects(Some(selector), &namespace),
                None => self.namespace == policy_namespace,
            }
    }

    /// Replaces the port names that this pod knows with their numbers.
    fn resolve(&self, ports: Option<&[NetworkPolicyPort]>) -> Vec<NetworkPolicyPort> {
        let mut ports = ports.unwrap_or_default().to_vec();
        for entry in &mut ports {
            if let Some(IntOrString::String(name)) = &entry.port
                && let Some(number) = self.named_ports.get(name)
            {
                entry.port = Some(IntOrString::Int((*number).into()));
            }
        }
        ports
    }
}

/// What `guest` may reach, given policies of its namespace.
pub fn egress(policies: &[&NetworkPolicySpec], guest: &Pod, operator: &Pod) -> Egress {
    let policies = isolating(policies, guest, "Egress");
    if policies.is_empty() {
        return Egress::unrestricted();
    }
    let known = [(operator, Peer::Operator), (&Pod::cluster_dns(), Peer::ClusterDns)];
    let mut rules = Vec::new();
    for rule in policies.iter().flat_map(|policy| policy.egress.iter().flatten()) {
        let to = rule.to.as_deref().unwrap_or_default();
        for (pod, peer) in &known {
            if pod.is_among(Some(to), &guest.namespace) {
                rules.push(Rule { peers: vec![peer.clone()], ports: pod.resolve(rule.ports.as_deref()) });
            }
        }
        let peers = if to.is_empty() { vec![Peer::Any] } else { to.iter().filter_map(block).collect() };
        rules.push(Rule { peers, ports: rule.ports.clone().unwrap_or_default() });
    }
    Egress { rules }
}

/// Whether `from` may connect to a TCP port of `guest`.
pub fn admits(policies: &[&NetworkPolicySpec], guest: &Pod, from: &Pod, port: u16) -> bool {
    lets_in(policies, guest, from, "TCP", port)
}

/// Whether a datagram may both leave `from` and enter a port of `to`. Each comes with the policies of its namespace.
pub fn carries_udp(
    from: (&Pod, &[&NetworkPolicySpec]),
    to: (&Pod, &[&NetworkPolicySpec]),
    port: u16,
) -> bool {
    lets_out(from.1, from.0, to.0, "UDP", port) && lets_in(to.1, to.0, from.0, "UDP", port)
}

fn lets_out(policies: &[&NetworkPolicySpec], guest: &Pod, to: &Pod, protocol: &str, port: u16) -> bool {
    let policies = isolating(policies, guest, "Egress");
    policies.is_empty()
        || policies.iter().flat_map(|policy| policy.egress.iter().flatten()).any(|rule| {
            to.is_among(rule.to.as_deref(), &guest.namespace)
                && covers_port(&to.resolve(rule.ports.as_deref()), protocol, port)
        })
}

fn lets_in(policies: &[&NetworkPolicySpec], guest: &Pod, from: &Pod, protocol: &str, port: u16) -> bool {
    let policies = isolating(policies, guest, "Ingress");
    policies.is_empty()
        || policies.iter().flat_map(|policy| policy.ingress.iter().flatten()).any(|rule| {
            from.is_among(rule.from.as_deref(), &guest.namespace)
                && covers_port(&guest.resolve(rule.ports.as_deref()), protocol, port)
        })
}

fn isolating<'a>(all: &[&'a NetworkPolicySpec], pod: &Pod, direction: &str) -> Vec<&'a NetworkPolicySpec> {
    let applies = |policy: &&NetworkPolicySpec| {
        policy.policy_types.iter().flatten().any(|kind| kind == direction)
            && selects(policy.pod_selector.as_ref(), &pod.labels)
    };
    all.iter().copied().filter(applies).collect()
}

fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    selector.is_none_or(|selector| Selector::try_from(selector.clone()).is_ok_and(|s| s.matches(labels)))
}

fn block(peer: &NetworkPolicyPeer) -> Option<Peer> {
    let block = peer.ip_block.as_ref()?;
    let except = block.except.iter().flatten().map(|net| net.parse().ok()).collect::<Option<_>>()?;
    Some(Peer::Block { cidr: block.cidr.parse().ok()?, except })
}

fn covers_port(ports: &[NetworkPolicyPort], protocol: &str, port: u16) -> bool {
    ports.is_empty()
        || ports.iter().any(|entry| {
            entry.protocol.as_deref().unwrap_or("TCP") == protocol
                && match entry.port {
                    None => true,
                    Some(IntOrString::Int(first)) => {
                        (first..=entry.end_port.unwrap_or(first)).contains(&port.into())
                    }
                    Some(IntOrString::String(_)) => false,
                }
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(namespace: &str, app: &str, port: (&str, u16)) -> Pod {
        Pod {
            namespace: namespace.into(),
            labels: [("app".into(), app.into())].into(),
            named_ports: [(port.0.into(), port.1)].into(),
        }
    }

    fn guest() -> Pod {
        pod("class", "guest", ("grading", 8080))
    }

    fn operator() -> Pod {
        pod("system", "operator", ("download", 7471))
    }

    fn policy(app: &str, direction: &str, rules: Value) -> NetworkPolicySpec {
        let spec = json!({
            "podSelector": {"matchLabels": {"app": app}}, "policyTypes": [direction], direction.to_lowercase(): rules,
        });
        serde_json::from_value(spec).unwrap()
    }

    fn allowed(rules: Value) -> Egress {
        egress(&[&policy("guest", "Egress", rules)], &guest(), &operator())
    }

    fn tcp(address: &str) -> Destination {
        Destination::Tcp(address.parse().unwrap())
    }

    fn operator_peer() -> Value {
        json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "system"}},
            "podSelector": {"matchLabels": {"app": "operator"}},
        })
    }

    #[test]
    fn only_a_policy_that_selects_the_pod_for_egress_isolates_it() {
        let others = [policy("other", "Egress", json!([])), policy("guest", "Ingress", json!([]))];
        assert!(egress(&[&others[0], &others[1]], &guest(), &operator()).allows(tcp("192.0.2.1:443")));
        assert!(!allowed(json!([])).allows(tcp("192.0.2.1:443")));
    }

    #[test]
    fn a_pod_peer_opens_only_its_listed_ports() {
        let egress = allowed(json!([{"to": [operator_peer()], "ports": [{"port": "download"}]}]));
        assert!(egress.allows(Destination::Operator(7471)));
        assert!(!egress.allows(Destination::Operator(7472)));
        assert!(!egress.allows(tcp("192.0.2.1:7471")));
    }

    #[test]
    fn a_pod_selector_alone_stays_in_its_namespace() {
        let egress = allowed(json!([{"to": [{"podSelector": {"matchLabels": {"app": "operator"}}}]}]));
        assert!(!egress.allows(Destination::Operator(7471)));
    }

    #[test]
    fn a_block_leaves_out_its_exceptions_and_pods() {
        let egress = allowed(json!([{"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8"]}}]}]));
        assert!(egress.allows(tcp("192.0.2.1:443")));
        for closed in [tcp("10.1.2.3:443"), tcp("[::ffff:10.1.2.3]:443"), Destination::Operator(7472)] {
            assert!(!egress.allows(closed), "{closed:?}");
        }
    }

    #[test]
    fn dns_needs_udp() {
        assert!(!allowed(json!([{"ports": [{"port": 53}]}])).allows(Destination::ClusterDns));
        assert!(
            allowed(json!([{"ports": [{"port": 53, "protocol": "UDP"}]}])).allows(Destination::ClusterDns)
        );
    }

    #[test]
    fn ingress_needs_both_the_peer_and_the_port() {
        let rules = json!([{"from": [operator_peer()], "ports": [{"port": "grading"}]}]);
        let policies = [&policy("guest", "Ingress", rules)];
        assert!(admits(&policies, &guest(), &operator(), 8080));
        assert!(!admits(&policies, &guest(), &operator(), 22));
        assert!(!admits(&policies, &guest(), &guest(), 8080));
    }
}
