//! The Ethernet frames on a guest's network card, and the addresses in them.

use std::net::{Ipv4Addr, SocketAddrV4};

/// Every guest has the same addresses, as it does behind KubeVirt's masquerade.
pub const GUEST_MAC: [u8; 6] = [0x52, 0x54, 0, 0x12, 0x34, 0x56];
const GATEWAY_MAC: [u8; 6] = [0x52, 0x55, 10, 0, 2, 2];
pub const GUEST: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
/// That of a typical overlay network.
pub const MTU: u16 = 1400;

pub const ARP: &[u8] = &[8, 6];
pub const IPV4: &[u8] = &[8, 0];
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;

/// Offsets in a frame.
pub const IP_HEADER: usize = 14;
pub const IP_CHECKSUM: usize = IP_HEADER + 10;
pub const SOURCE: usize = IP_HEADER + 12;
pub const DESTINATION: usize = IP_HEADER + 16;
/// From the start of the TCP header.
pub const TCP_CHECKSUM: usize = 16;
pub const UDP_HEADER: usize = 8;

/// One of the cluster's loopback addresses, as guests know it.
pub fn as_seen(address: Ipv4Addr) -> Ipv4Addr {
    with_first_octet(address, 10)
}

pub fn with_first_octet(address: Ipv4Addr, first: u8) -> Ipv4Addr {
    let [_, a, b, c] = address.octets();
    Ipv4Addr::new(first, a, b, c)
}

pub fn guest_mac() -> String {
    GUEST_MAC.map(|byte| format!("{byte:02x}")).join(":")
}

/// The frame in which a datagram arrives at a port of the guest.
pub fn datagram(from: SocketAddrV4, port: u16, payload: &[u8]) -> Vec<u8> {
    let ip = [&[0x45, 0, 0, 0, 0, 0, 0, 0, 64, UDP, 0, 0][..], &from.ip().octets(), &GUEST.octets()].concat();
    // Over IPv4, the last word means that there is no checksum.
    let udp = [from.port(), port, (UDP_HEADER + payload.len()) as u16, 0].map(u16::to_be_bytes);
    let mut frame = [&GUEST_MAC[..], &GATEWAY_MAC, IPV4, &ip, udp.as_flattened(), payload].concat();
    set_ip_length(&mut frame, IP_HEADER + ip.len());
    frame
}

/// Makes the IP header's length and checksum those of the frame as it now is.
pub fn set_ip_length(frame: &mut [u8], transport: usize) {
    set_word(frame, IP_HEADER + 2, (frame.len() - IP_HEADER) as u16);
    set_word(frame, IP_CHECKSUM, 0);
    set_word(frame, IP_CHECKSUM, !sum(&frame[IP_HEADER..transport]));
}

pub fn sum(bytes: &[u8]) -> u16 {
    bytes.chunks(2).map(|pair| u16::from_be_bytes([pair[0], *pair.get(1).unwrap_or(&0)])).fold(0, add)
}

pub fn set_word(frame: &mut [u8], at: usize, value: u16) {
    frame[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

pub fn sequence(frame: &[u8], transport: usize) -> u32 {
    u32::from(word(frame, transport + 4)) << 16 | u32::from(word(frame, transport + 6))
}

/// A whole TCP or UDP packet over IPv4. Policies cannot speak of anything else.
#[derive(Clone, Copy)]
pub struct Packet {
    pub from: Ipv4Addr,
    pub from_port: u16,
    pub to: Ipv4Addr,
    pub to_port: u16,
    pub is_tcp: bool,
    /// Whether it asks for a new TCP connection.
    pub opens: bool,
    /// The offset of the TCP or UDP header.
    pub transport: usize,
}

impl Packet {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let ip = frame.get(IP_HEADER..IP_HEADER + 20).filter(|_| &frame[12..14] == IPV4)?;
        let is_fragment = word(ip, 6) & 0x3fff != 0;
        if !matches!(ip[0], 0x45..=0x4f) || is_fragment || !matches!(ip[9], TCP | UDP) {
            return None;
        }
        let (is_tcp, transport) = (ip[9] == TCP, IP_HEADER + usize::from(ip[0] & 0xf) * 4);
        let header = frame.get(transport..transport + if is_tcp { 20 } else { UDP_HEADER })?;
        let address = |at: usize| Ipv4Addr::new(frame[at], frame[at + 1], frame[at + 2], frame[at + 3]);
        Some(Self {
            from: address(SOURCE),
            from_port: word(header, 0),
            to: address(DESTINATION),
            to_port: word(header, 2),
            is_tcp,
            opens: is_tcp && header[13] & (SYN | ACK) == SYN,
            transport,
        })
    }

    /// What a UDP packet carries, without the padding of a short frame.
    pub fn udp_payload(self, frame: &[u8]) -> Option<&[u8]> {
        let end = self.transport + usize::from(word(frame, self.transport + 4));
        frame.get(self.transport + UDP_HEADER..end).filter(|_| !self.is_tcp)
    }

    /// Replaces the first octet of a TCP packet's address.
    pub fn translate(self, frame: &mut [u8], address: usize, first_octet: u8) {
        replace_word(
            frame,
            address,
            [first_octet, frame[address + 1]],
            &[IP_CHECKSUM, self.transport + TCP_CHECKSUM],
        );
    }
}

/// Also mends the checksums at these offsets, as RFC 1624 describes.
pub fn replace_word(frame: &mut [u8], at: usize, new: [u8; 2], checksums: &[usize]) {
    for &checksum in checksums {
        let mended = !add(add(!word(frame, checksum), !word(frame, at)), u16::from_be_bytes(new));
        frame[checksum..checksum + 2].copy_from_slice(&mended.to_be_bytes());
    }
    frame[at..at + 2].copy_from_slice(&new);
}

pub fn word(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

/// Ones' complement addition.
pub fn add(a: u16, b: u16) -> u16 {
    let (sum, carry) = a.overflowing_add(b);
    sum + u16::from(carry)
}
