//! Carries UDP from one guest to another through its Service, as kube-proxy, the network plugin and masquerade would.
//!
//! The policies of both pods decide. A datagram keeps its source port, and comes from the sender's pod address, which
//! is not its ClusterIP and is new with each instance. Nothing leads back to that address.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicySpec};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::policy::{self, Pod};
use crate::packet::{self, IP_HEADER, MTU, Packet, as_seen};

/// How many frames may wait for a guest. More are dropped, so that a slow guest holds up no other.
const QUEUE: usize = 1024;
const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(100, 64, 0, 1);

/// A Service's address, and the guest's port behind it.
pub type Route = (SocketAddr, u16);

#[derive(Clone, Default)]
pub struct Switch(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    next_id: u32,
    members: HashMap<u32, Member>,
    /// For a sender and a destination that have been allowed since the last change, the receiver and its port.
    flows: HashMap<(u32, SocketAddrV4), (u32, u16)>,
}

struct Member {
    pod: Pod,
    /// Nothing until its guest runs.
    policies: Option<Vec<Arc<NetworkPolicy>>>,
    routes: Vec<Route>,
    arrivals: Option<mpsc::Sender<Vec<u8>>>,
}

impl Switch {
    pub fn plug_in(&self, pod: Pod, has_ports: bool) -> Plug {
        let mut state = self.0.lock();
        let id = state.next_id;
        state.next_id = id.wrapping_add(1);
        state.members.insert(id, Member { pod, policies: None, routes: Vec::new(), arrivals: None });
        Plug(Udp { switch: self.clone(), id, has_ports })
    }
}

impl State {
    fn receiver(&mut self, sender: u32, to: SocketAddrV4) -> Option<(&Member, u16)> {
        let (id, port) = self.flows.get(&(sender, to)).copied().or_else(|| self.decide(sender, to))?;
        self.flows.insert((sender, to), (id, port));
        Some((self.members.get(&id)?, port))
    }

    fn decide(&self, sender: u32, to: SocketAddrV4) -> Option<(u32, u16)> {
        let from = self.members.get(&sender)?;
        let (id, receiver, port) =
            self.members.iter().find_map(|(id, member)| Some((*id, member, member.port_behind(to)?)))?;
        policy::carries_udp((&from.pod, &from.policies()?), (&receiver.pod, &receiver.policies()?), port)
            .then_some((id, port))
    }
}

impl Member {
    fn policies(&self) -> Option<Vec<&NetworkPolicySpec>> {
        Some(self.policies.as_ref()?.iter().filter_map(|policy| policy.spec.as_ref()).collect())
    }

    fn port_behind(&self, to: SocketAddrV4) -> Option<u16> {
        self.routes.iter().find_map(|(service, port)| match service {
            SocketAddr::V4(service) if SocketAddrV4::new(as_seen(*service.ip()), service.port()) == to => {
                Some(*port)
            }
            _ => None,
        })
    }
}

/// Keeps a pod on the switch until it is dropped.
pub struct Plug(Udp);

impl Plug {
    pub fn udp(&self) -> Udp {
        self.0.clone()
    }

    /// Takes the policies that may select the pod, and the UDP routes to it.
    pub fn update(&self, policies: Vec<Arc<NetworkPolicy>>, routes: Vec<Route>) {
        let mut state = self.0.switch.0.lock();
        state.flows.clear();
        if let Some(member) = state.members.get_mut(&self.0.id) {
            (member.policies, member.routes) = (Some(policies), routes);
        }
    }
}

impl Drop for Plug {
    fn drop(&mut self) {
        let mut state = self.0.switch.0.lock();
        state.flows.clear();
        state.members.remove(&self.0.id);
    }
}

/// One guest's end of the switch. The default is connected to nobody.
#[derive(Clone, Default)]
pub struct Udp {
    switch: Switch,
    id: u32,
    has_ports: bool,
}

impl Udp {
    /// Whether its VM lists a UDP port.
    pub fn has_ports(&self) -> bool {
        self.has_ports
    }

    /// Whether a datagram would arrive, if it were sent to this address of a Service as guests know it.
    pub fn reaches(&self, to: SocketAddrV4) -> bool {
        self.switch.0.lock().receiver(self.id, to).is_some()
    }

    /// Passes a frame on to another guest. False unless it holds a datagram that may go to one.
    pub fn send(&self, frame: &[u8]) -> bool {
        let fits = frame.len() <= IP_HEADER + usize::from(MTU);
        let Some(packet) = Packet::parse(frame).filter(|_| fits) else { return false };
        let Some(payload) = packet.udp_payload(frame) else { return false };
        let mut state = self.switch.0.lock();
        let Some((receiver, port)) = state.receiver(self.id, SocketAddrV4::new(packet.to, packet.to_port))
        else {
            return false;
        };
        if let Some(arrivals) = &receiver.arrivals {
            let pod_address = Ipv4Addr::from_bits(FIRST_POD_ADDRESS.to_bits() + self.id % (1 << 21));
            let from = SocketAddrV4::new(pod_address, packet.from_port);
            let _ = arrivals.try_send(packet::datagram(from, port, payload));
        }
        true
    }

    /// The frames that other guests send to this one, from now on.
    pub fn listen(&self) -> mpsc::Receiver<Vec<u8>> {
        let (sender, receiver) = mpsc::channel(QUEUE);
        if let Some(member) = self.switch.0.lock().members.get_mut(&self.id) {
            member.arrivals = Some(sender);
        }
        receiver
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::packet::{DESTINATION, GUEST, sum};

    const WEB: &str = "10.20.0.2:7000";

    fn plug(switch: &Switch, namespace: &str, vm: &str) -> Plug {
        let labels = [("vm".into(), vm.into())].into();
        switch.plug_in(Pod { namespace: namespace.into(), labels, ..Pod::default() }, true)
    }

    fn web_routes() -> Vec<Route> {
        vec![("127.20.0.2:7000".parse().unwrap(), 7475)]
    }

    /// Shuts every pod, and then opens this port among `db` and `web`, in these directions.
    fn policies(directions: &[&str], port: Value) -> Vec<Arc<NetworkPolicy>> {
        let session = json!({"matchExpressions": [{"key": "vm", "operator": "In", "values": ["db", "web"]}]});
        let shut = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]});
        let open = json!({
            "podSelector": session, "policyTypes": directions,
            "ingress": [{"from": [{"podSelector": session}], "ports": [port]}],
            "egress": [{"to": [{"podSelector": session}], "ports": [port]}],
        });
        [shut, open].map(|spec| Arc::new(serde_json::from_value(json!({"spec": spec})).unwrap())).into()
    }

    fn open() -> Vec<Arc<NetworkPolicy>> {
        policies(&["Ingress", "Egress"], json!({"port": 7475, "protocol": "UDP"}))
    }

    fn frame_for_web(payload: &[u8]) -> Vec<u8> {
        let mut frame = packet::datagram(SocketAddrV4::new(GUEST, 50_000), 7000, payload);
        frame[DESTINATION..DESTINATION + 4].copy_from_slice(&[10, 20, 0, 2]);
        frame
    }

    #[test]
    fn a_datagram_needs_the_consent_of_both_pods_for_its_protocol_and_target_port() {
        let switch = Switch::default();
        let web = plug(&switch, "class", "web");
        let reaches = |namespace, vm, policies: Vec<_>| {
            let sender = plug(&switch, namespace, vm);
            sender.update(policies.clone(), Vec::new());
            web.update(policies, web_routes());
            sender.udp().reaches(WEB.parse().unwrap())
        };
        assert!(reaches("class", "db", open()) && reaches("class", "stranger", Vec::new()));
        assert!(!reaches("class", "stranger", open()) && !reaches("elsewhere", "db", open()));
        for (directions, port, protocol) in [
            (&["Ingress"][..], 7475, "UDP"),
            (&["Egress"], 7475, "UDP"),
            (&["Ingress", "Egress"], 7475, "TCP"),
            (&["Ingress", "Egress"], 7000, "UDP"),
        ] {
            let policies = policies(directions, json!({"port": port, "protocol": protocol}));
            assert!(!reaches("class", "db", policies), "{directions:?} {port} {protocol}");
        }
    }

    #[test]
    fn a_flow_ends_with_its_policy_and_follows_its_service_to_a_new_instance() {
        let switch = Switch::default();
        let (db, web) = (plug(&switch, "class", "db"), plug(&switch, "class", "web"));
        let reaches = || db.udp().reaches(WEB.parse().unwrap());
        web.update(open(), web_routes());
        assert!(!reaches(), "a pod whose policies are not known yet is shut");
        db.update(open(), Vec::new());
        assert!(reaches());
        web.update(open()[..1].into(), web_routes());
        assert!(!reaches());
        web.update(open(), web_routes());
        assert!(reaches());
        drop(web);
        assert!(!reaches());
        let web = plug(&switch, "class", "web");
        web.update(open(), web_routes());
        assert!(reaches());
    }

    #[test]
    fn a_datagram_arrives_from_the_pods_address_unless_it_is_too_long_or_cut() {
        let switch = Switch::default();
        let (db, web) = (plug(&switch, "class", "db"), plug(&switch, "class", "web"));
        db.update(open(), Vec::new());
        web.update(open(), web_routes());
        let (sender, mut arrivals) = (db.udp(), web.udp().listen());

        assert!(sender.send(&[&frame_for_web(b"hello")[..], &[0; 13]].concat()));
        let frame = arrivals.try_recv().unwrap();
        let packet = Packet::parse(&frame).unwrap();
        assert_eq!((packet.from, packet.from_port), (FIRST_POD_ADDRESS, 50_000));
        assert_eq!((packet.to, packet.to_port), (GUEST, 7475));
        assert_eq!(&frame[packet.transport + 8..], b"hello");
        assert_eq!(sum(&frame[IP_HEADER..packet.transport]), 0xffff, "the header's checksum");

        let full = frame_for_web(&[7; 1372]);
        assert!(!sender.send(&frame_for_web(&[7; 1373])));
        assert!((0..full.len()).all(|length| !sender.send(&full[..length])));
        assert!(sender.send(&full));
    }
}
