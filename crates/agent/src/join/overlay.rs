//! The agents' own network, which shares the private network's tunnel port and none of its devices.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;

use labyard_protocol::{Join, PORT, Peer};

use crate::root::{self, Root};

/// Where a machine's agent listens: in the /24 after the learner's, which a guest with a shared network has too.
pub fn agent_of(peer: &Peer) -> SocketAddr {
    (Ipv4Addr::from_bits(peer.address.to_bits().wrapping_add(256)), PORT).into()
}

/// Moves the calling thread to the network card's namespace, if the card has one of its own.
pub fn enter(root: &Root) -> io::Result<()> {
    if root::read_text(&root.network())?.trim() == "shared" {
        return Ok(());
    }
    let namespace = File::open(root.card_namespace())?;
    // SAFETY: the call takes no pointers, and the descriptor is open.
    #[allow(unsafe_code)]
    let status = unsafe { nix::libc::setns(namespace.as_raw_fd(), nix::libc::CLONE_NEWNET) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Says what is wrong with a join, whose names go on into scripts, paths and `/etc/hosts`.
pub fn validate(join: &Join) -> Result<(), &'static str> {
    let is_name = |name: &String| {
        name.len() <= 63
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    if join.vni >= 1 << 24 {
        return Err("the VNI must fit in 24 bits");
    }
    if join.machines.iter().all(|peer| peer.name != join.name) {
        return Err("`name` must be that of one of `machines`");
    }
    for (index, peer) in join.machines.iter().enumerate() {
        if !is_name(&peer.name) || !peer.tools.iter().all(is_name) {
            return Err(
                "a machine's or a tool's name is a lower-case letter, then such letters, digits or `-`",
            );
        }
        if join.machines[..index].iter().any(|other| other.name == peer.name || other.address == peer.address)
        {
            return Err("no two machines may have the same name or address");
        }
        if !peer.endpoint.is_ipv4() {
            return Err("a guest has only IPv4, so each machine's Service needs an IPv4 address");
        }
        if peer.token.is_empty() || !peer.token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is printable ASCII without spaces");
        }
    }
    Ok(())
}
