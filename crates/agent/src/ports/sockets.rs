//! The kernel's list of listening TCP sockets in this network namespace.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use tokio::net::TcpListener;

/// What a tunnel dials, in this order.
pub const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const LISTEN: &str = "0A";

#[derive(Debug, PartialEq, Eq)]
pub struct Socket {
    address: IpAddr,
    pub port: u16,
    pub inode: u64,
}

impl Socket {
    pub fn is_on_loopback(&self) -> bool {
        self.address.is_unspecified() || LOOPBACK.contains(&self.address)
    }
}

pub fn listening() -> io::Result<Vec<Socket>> {
    let mut sockets = parse(BufReader::new(File::open("/proc/net/tcp")?));
    // A kernel without IPv6 has no such table.
    if let Ok(table) = File::open("/proc/net/tcp6") {
        sockets.extend(parse(BufReader::new(table)));
    }
    Ok(sockets)
}

/// How many TCP sockets are in use, in IPv4 and in IPv6. Unlike [`listening`], it walks no table in the kernel.
pub fn counts() -> [Option<u64>; 2] {
    ["/proc/net/sockstat", "/proc/net/sockstat6"].map(|path| parse_count(&fs::read_to_string(path).ok()?))
}

fn parse_count(statistics: &str) -> Option<u64> {
    statistics.lines().find(|line| line.starts_with("TCP"))?.split_whitespace().nth(2)?.parse().ok()
}

/// The agent's port, unless its socket is known to be in another network namespace, which leaves that port to the learner.
pub fn own_port(listener: &TcpListener) -> io::Result<Option<u16>> {
    let inode = nix::sys::stat::fstat(listener)?.st_ino;
    let is_elsewhere = listening().is_ok_and(|sockets| sockets.iter().all(|socket| socket.inode != inode));
    Ok(Some(listener.local_addr()?.port()).filter(|_| !is_elsewhere))
}

/// Listeners come first in a table, so the connections after them are never read.
fn parse(table: impl BufRead) -> Vec<Socket> {
    table.lines().skip(1).map_while(|row| parse_row(&row.ok()?)).collect()
}

fn parse_row(row: &str) -> Option<Socket> {
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    Some(Socket {
        address: parse_address(address)?,
        port: u16::from_str_radix(port, 16).ok()?,
        inode: inode.parse().ok()?,
    })
}

/// An address is printed as 32-bit words in the machine's byte order.
fn parse_address(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(hex.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ipv4 = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let address = ipv4.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some(address.ok()?.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_that_of_tcp_sockets_in_use() {
        assert_eq!(parse_count("sockets: used 11\nTCP: inuse 3 orphan 0 tw 18\nUDP: inuse 1\n"), Some(3));
        assert_eq!(parse_count("TCP6: inuse 2\nUDP6: inuse 0\n"), Some(2));
    }

    #[test]
    fn loopback_reaches_the_wildcards_and_localhost_and_nothing_else() {
        let rows = [
            ("00000000:0050", "0A"),
            ("0100007F:0051", "0A"),
            ("3500007F:0035", "0A"),
            ("0202000A:0052", "0A"),
            ("00000000000000000000000000000000:0053", "0A"),
            ("00000000000000000000000001000000:0054", "0A"),
            ("0000000000000000FFFF00000100007F:0055", "0A"),
            ("0100007F:0056", "01"),
        ];
        let rows = rows.map(|(local, state)| format!("0: {local} 0:0 {state} 0:0 0:0 0 0 0 7 1"));
        let sockets = parse(format!("heading\n{}", rows.join("\n")).as_bytes());
        let reached = sockets.iter().filter(|socket| socket.is_on_loopback()).map(|socket| socket.port);
        assert_eq!(reached.collect::<Vec<_>>(), [80, 81, 83, 84, 85]);
        assert_eq!(sockets[2], Socket { address: [127, 0, 0, 53].into(), port: 53, inode: 7 });
    }
}
