//! Decides which of a guest's packets may leave it, as a network plugin would.
//!
//! QEMU's user-mode network cannot change what it allows while it runs, so it allows everything and gets only what
//! passes here. A guest cannot send to the host's loopback addresses either, so it knows the cluster's 127.a.b.c as
//! 10.a.b.c, and packets are translated on the way.

use std::net::{Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;

use crate::node::Destination;
use crate::packet::{
    ACK, ARP, DESTINATION, FIN, IP_HEADER, MTU, Packet, RST, SOURCE, TCP, TCP_CHECKSUM, UDP_HEADER, add,
    as_seen, replace_word, sequence, set_ip_length, set_word, sum, with_first_octet,
};

/// The user-mode network, in which the gateway is also an alias of the host's 127.0.0.1.
const LINK: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 2, 0), 24);
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 3);

pub struct Firewall {
    /// The cluster's part of 127.0.0.0/8.
    pub services: Ipv4Net,
    pub operator: Ipv4Addr,
    /// The guest's forwarded ports, from which it may always answer.
    pub ports: Vec<u16>,
}

impl Firewall {
    /// Whether a frame from the guest may go on. If so, it has been translated.
    pub fn outbound(&self, frame: &mut [u8], allows: impl Fn(Destination) -> bool) -> bool {
        let Some(packet) = Packet::parse(frame) else { return frame.get(12..14) == Some(ARP) };
        let Packet { to, to_port, is_tcp, .. } = packet;
        let address = SocketAddr::from((to, to_port));
        let on_loopback = with_first_octet(to, 127);

        if !is_tcp && to_port == 67 && (to.is_broadcast() || to == GATEWAY) {
            true // DHCP
        } else if to == RESOLVER {
            to_port == 53 && allows(Destination::ClusterDns)
        } else if LINK.contains(&to) {
            to == GATEWAY && is_tcp && !packet.opens && self.ports.contains(&packet.from_port)
        } else if as_seen(to) == to && self.services.contains(&on_loopback) {
            let is_operator = on_loopback == self.operator;
            let allowed = is_tcp
                && (allows(Destination::Tcp(address))
                    || is_operator && allows(Destination::Operator(to_port)));
            if allowed {
                packet.translate(frame, DESTINATION, 127);
            }
            allowed
        } else if matches!(to.octets()[0], 0 | 127 | 224..) {
            // On a real node these would never leave the pod. Here they would reach the host.
            false
        } else {
            allows(if is_tcp { Destination::Tcp(address) } else { Destination::Udp(address) })
        }
    }

    /// Translates a frame for the guest.
    pub fn inbound(&self, frame: &mut [u8]) {
        if let Some(packet) =
            Packet::parse(frame).filter(|packet| packet.is_tcp && self.services.contains(&packet.from))
        {
            packet.translate(frame, SOURCE, 10);
        }
    }
}

/// Turns a request for a TCP connection into its refusal, as kube-router would send it. False for any other frame.
/// If it were dropped instead, every round of a guest's isolation test would wait out its timeout.
pub fn turn_into_refusal(frame: &mut [u8]) -> bool {
    let Some(Packet { transport, .. }) = Packet::parse(frame).filter(|packet| packet.opens) else {
        return false;
    };
    turn_around(frame, transport);
    let [a, b, c, d] = sequence(frame, transport).wrapping_add(1).to_be_bytes();
    for (offset, new) in [(8, [a, b]), (10, [c, d]), (12, [frame[transport + 12], RST | ACK])] {
        replace_word(frame, transport + offset, new, &[transport + TCP_CHECKSUM]);
    }
    true
}

/// The reply to a frame that holds a query for the resolver, if `answer` has one.
pub fn dns_reply(frame: &[u8], answer: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let Packet { transport, .. } =
        Packet::parse(frame).filter(|packet| !packet.is_tcp && packet.to == RESOLVER)?;
    let (headers, query) = frame.split_at(transport + UDP_HEADER);
    let mut reply = [headers, &answer(query)?].concat();
    turn_around(&mut reply, transport);
    set_ip_length(&mut reply, transport);
    let length = (reply.len() - transport) as u16;
    set_word(&mut reply, transport + 4, length);
    // Over IPv4, this checksum means that there is none.
    set_word(&mut reply, transport + 6, 0);
    Some(reply)
}

/// Swaps the two hardware addresses, IP addresses and ports, which changes no checksum.
fn turn_around(frame: &mut [u8], transport: usize) {
    for (first, length) in [(0, 6), (SOURCE, 4), (transport, 2)] {
        frame[first..first + 2 * length].rotate_left(length);
    }
}

/// Cuts a TCP segment that is too long for the guest's card into two, and gives nothing for any other frame.
/// QEMU's user-mode network ignores the size that a guest asks for, and the veth in the guest drops what is longer.
pub fn split_segment(frame: &[u8]) -> Option<[Vec<u8>; 2]> {
    let longest = IP_HEADER + usize::from(MTU);
    let Packet { transport, .. } =
        Packet::parse(frame).filter(|packet| packet.is_tcp && frame.len() > longest)?;
    let payload = transport + usize::from(frame[transport + 12] >> 4) * 4;
    let mut first = frame[..longest].to_vec();
    let mut second = [&frame[..payload], &frame[longest..]].concat();
    first[transport + 13] &= !FIN;
    let sequence = sequence(frame, transport).wrapping_add((longest - payload) as u32);
    second[transport + 4..transport + 8].copy_from_slice(&sequence.to_be_bytes());
    Some([first, second].map(|frame| with_length_and_checksums(frame, transport)))
}

fn with_length_and_checksums(mut frame: Vec<u8>, transport: usize) -> Vec<u8> {
    set_ip_length(&mut frame, transport);
    set_word(&mut frame, transport + TCP_CHECKSUM, 0);
    let length = (frame.len() - transport) as u16;
    let pseudo_header = add(sum(&frame[SOURCE..DESTINATION + 4]), add(TCP.into(), length));
    let checksum = !add(pseudo_header, sum(&frame[transport..]));
    set_word(&mut frame, transport + TCP_CHECKSUM, checksum);
    frame
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddrV4;

    use labyard_api::names::{CANARY_PORT, CONTROL_PORT};

    use super::*;
    use crate::node::policy;
    use crate::packet::{IPV4, SYN, UDP, word};

    fn firewall() -> Firewall {
        Firewall {
            services: "127.20.0.0/18".parse().unwrap(),
            operator: [127, 20, 0, 10].into(),
            ports: vec![8080],
        }
    }

    /// A frame whose checksums are worked out in full.
    fn frame(protocol: u8, from: &str, to: &str, flags: u8) -> Vec<u8> {
        let (from, to): (SocketAddrV4, SocketAddrV4) = (from.parse().unwrap(), to.parse().unwrap());
        let addresses = [from.ip().octets(), to.ip().octets()].concat();
        let checksum =
            |bytes: &[u8]| (!(0..bytes.len() / 2).map(|at| word(bytes, at * 2)).fold(0, add)).to_be_bytes();
        let mut ip = [&[0x45, 0, 0, 40, 0, 0, 0x40, 0, 64, protocol, 0, 0], &addresses[..]].concat();
        let mut transport = [&from.port().to_be_bytes()[..], &to.port().to_be_bytes(), &[0; 16]].concat();
        transport[13] = flags;
        let sums = (checksum(&ip), checksum(&[&addresses[..], &[0, protocol, 0, 20], &transport].concat()));
        ip[10..12].copy_from_slice(&sums.0);
        transport[16..18].copy_from_slice(&sums.1);
        [&[0; 12], IPV4, &ip, &transport].concat()
    }

    fn passes(protocol: u8, to: &str, allows: impl Fn(Destination) -> bool) -> bool {
        firewall().outbound(&mut frame(protocol, "10.0.2.15:8080", to, SYN), allows)
    }

    #[test]
    fn a_packet_passes_only_if_a_policy_allows_its_destination() {
        for (protocol, to, destination) in [
            (TCP, "10.20.0.10:7471", Destination::Operator(7471)),
            (TCP, "10.20.0.1:5000", Destination::Tcp("10.20.0.1:5000".parse().unwrap())),
            (UDP, "10.0.2.3:53", Destination::ClusterDns),
            (TCP, "192.0.2.1:443", Destination::Tcp("192.0.2.1:443".parse().unwrap())),
            (UDP, "192.0.2.1:67", Destination::Udp("192.0.2.1:67".parse().unwrap())),
        ] {
            assert!(passes(protocol, to, |asked| asked == destination), "{to}");
            assert!(!passes(protocol, to, |asked| asked != destination && !to.ends_with("7471")), "{to}");
        }
    }

    #[test]
    fn a_guest_that_provisions_reaches_the_canary_and_not_the_control_port() {
        let policy = serde_json::from_value(serde_json::json!({"policyTypes": ["Egress"], "egress": [
            {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8"]}}]},
            {"to": [{"podSelector": {}}], "ports": [{"port": CANARY_PORT}]},
        ]}));
        let egress = policy::egress(&[&policy.unwrap()], &Default::default(), &Default::default());
        let reaches = |port| passes(TCP, &format!("10.20.0.10:{port}"), |to| egress.allows(to));
        assert!(reaches(CANARY_PORT) && !reaches(CONTROL_PORT));
    }

    #[test]
    fn a_guest_with_one_mirror_is_not_kept_waiting_for_the_resolver() {
        let egress = crate::node::Egress::only([10, 20, 0, 1].into());
        let reaches = |protocol, to| passes(protocol, to, |to| egress.allows(to));
        assert!(reaches(TCP, "10.20.0.1:5000") && reaches(UDP, "10.0.2.3:53"));
        assert!(!reaches(TCP, "10.20.0.2:5000") && !reaches(UDP, "192.0.2.1:53"));
    }

    #[test]
    fn no_policy_opens_the_hosts_own_loopback() {
        for to in
            ["10.0.2.2:22", "10.0.2.4:22", "10.0.2.3:22", "127.0.0.1:22", "0.0.0.0:22", "255.255.255.255:22"]
        {
            assert!(!passes(TCP, to, |_| true) && !passes(UDP, to, |_| true), "{to}");
        }
    }

    #[test]
    fn a_closed_guest_still_gets_its_address_and_answers_on_its_port() {
        assert!(passes(UDP, "255.255.255.255:67", |_| false));
        let answers =
            |from| firewall().outbound(&mut frame(TCP, from, "10.0.2.2:40000", SYN | ACK), |_| false);
        assert!(answers("10.0.2.15:8080") && !answers("10.0.2.15:22"));
    }

    #[test]
    fn translation_gives_the_frame_that_the_other_address_would_have() {
        for port in (0..=u16::MAX).step_by(97) {
            let guest = &format!("10.0.2.15:{port}");
            let mut request = frame(TCP, guest, "10.20.0.10:7471", SYN);
            assert!(firewall().outbound(&mut request, |_| true));
            assert_eq!(request, frame(TCP, guest, "127.20.0.10:7471", SYN));
            let mut reply = frame(TCP, "127.20.0.10:7471", guest, ACK);
            firewall().inbound(&mut reply);
            assert_eq!(reply, frame(TCP, "10.20.0.10:7471", guest, ACK));
        }
    }

    #[test]
    fn a_request_for_a_connection_becomes_its_refusal_and_nothing_else_does() {
        let (guest, operator) = ("10.0.2.15:40000", "10.20.0.10:7474");
        let mut refusal = frame(TCP, operator, guest, RST | ACK);
        // It acknowledges the request's sequence number, 0, and so its checksum is one less.
        let checksum = word(&refusal, 50) - 1;
        refusal[45] = 1;
        refusal[50..52].copy_from_slice(&checksum.to_be_bytes());

        let mut request = frame(TCP, guest, operator, SYN);
        assert!(turn_into_refusal(&mut request));
        assert_eq!(request, refusal);
        assert!(
            !turn_into_refusal(&mut request) && !turn_into_refusal(&mut frame(UDP, guest, operator, SYN))
        );
    }

    #[test]
    fn a_segment_that_is_too_long_for_the_card_becomes_two() {
        let mut header = frame(TCP, "10.20.0.1:80", "10.0.2.15:40000", FIN | ACK);
        header[46] = 5 << 4;
        assert_eq!(split_segment(&[&header[..], &[7; 1360]].concat()), None);
        let [first, second] = split_segment(&[&header[..], &[7; 1360], b"end"].concat()).unwrap();
        assert_eq!((word(&first, 16), sequence(&first, 34), first[47]), (MTU, 0, ACK));
        assert_eq!((word(&second, 16), sequence(&second, 34), second[47]), (43, 1360, FIN | ACK));
        assert_eq!(&second[54..], b"end");
    }

    #[test]
    fn fragments_and_cut_frames_are_dropped() {
        let mut whole = frame(TCP, "10.0.2.15:1", "192.0.2.1:443", SYN);
        for length in 0..whole.len() {
            assert!(!firewall().outbound(&mut whole[..length], |_| true));
        }
        whole[IP_HEADER + 7] = 1;
        assert!(!firewall().outbound(&mut whole, |_| true));
    }
}
