//! The local end of a port-forward: which ports and addresses were asked for, and their listeners.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU16;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

const BACKLOG: i32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// 0 for a free one.
    local: u16,
    guest: u16,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (local, guest) = text.split_once(':').unwrap_or((text, text));
        let local = if local.is_empty() { Ok(0) } else { local.parse() };
        match (local, guest.parse::<NonZeroU16>()) {
            (Ok(local), Ok(guest)) => Ok(Self { local, guest: guest.get() }),
            _ => Err("give PORT, LOCAL:PORT or :PORT, with numbers from 1 to 65535"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Address {
    /// Loopback in IPv4, and in IPv6 if this computer has it.
    Localhost,
    Ip(IpAddr),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "localhost" => Ok(Self::Localhost),
            _ => text.parse().map(Self::Ip).map_err(|_| "give localhost or an IP address, such as 0.0.0.0"),
        }
    }
}

/// Every listener with its port in the guest, or none at all.
pub fn bind_all(mappings: &[Mapping], addresses: &[Address]) -> Result<Vec<(TcpListener, u16)>> {
    let mut listeners = Vec::new();
    for &Mapping { mut local, guest } in mappings {
        for (ip, is_optional) in expand(addresses) {
            let address = SocketAddr::new(ip, local);
            match bind(address) {
                Ok(listener) => {
                    // A free port is the same one on every address.
                    local = listener.local_addr()?.port();
                    listeners.push((listener, guest));
                }
                // If another program has it, a client that asks for localhost might reach that one.
                Err(error) if is_optional && error.kind() != ErrorKind::AddrInUse => {}
                Err(error) => return Err(explain(&error, address, guest)),
            }
        }
    }
    Ok(listeners)
}

/// Each IP address once, and whether the command can do without it.
fn expand(addresses: &[Address]) -> Vec<(IpAddr, bool)> {
    let mut ips: Vec<(IpAddr, bool)> = Vec::new();
    for address in addresses {
        let more = match *address {
            Address::Localhost => {
                vec![(Ipv4Addr::LOCALHOST.into(), false), (Ipv6Addr::LOCALHOST.into(), true)]
            }
            Address::Ip(ip) => vec![(ip, false)],
        };
        for (ip, is_optional) in more {
            if ips.iter().all(|(known, _)| *known != ip) {
                ips.push((ip, is_optional));
            }
        }
    }
    ips
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // Otherwise :: would take 0.0.0.0 too.
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

fn explain(error: &io::Error, address: SocketAddr, guest: u16) -> anyhow::Error {
    let other_port = format!("Choose another local port with LOCAL:{guest}, or a free one with :{guest}.");
    match error.kind() {
        ErrorKind::AddrInUse => anyhow!("cannot listen on {address}: it is in use\n{other_port}"),
        ErrorKind::PermissionDenied => anyhow!("cannot listen on {address}: only root may\n{other_port}"),
        ErrorKind::AddrNotAvailable => {
            anyhow!("cannot listen on {address}: it is no address of this computer\nCheck --address.")
        }
        _ => anyhow!("cannot listen on {address}: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_written_as_for_kubectl() {
        for (text, local, guest) in
            [("80", 80, 80), ("8080:80", 8080, 80), (":80", 0, 80), ("0:65535", 0, 65535)]
        {
            assert_eq!(text.parse(), Ok(Mapping { local, guest }));
        }
        for text in ["", ":", "0", "80:", "80:0", "65536", "http", "1:2:3", "-1:80"] {
            assert!(text.parse::<Mapping>().is_err(), "{text}");
        }
    }
}
