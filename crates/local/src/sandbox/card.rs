//! The network card of a sandbox that is one of several machines: a TAP device whose other end is the node's switch.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::namespaces::Namespaces;
use crate::node::{Udp, accept};
use crate::packet::{GUEST, IP_HEADER, MTU, guest_mac};

const NAME: &str = "card";

/// Bash that gives a new network namespace its loopback, and puts the card in another, where a real guest has it.
pub fn script() -> String {
    format!(
        "set -e
ip link set dev lo up
: >/dev/.labyard-net
unshare --net=/dev/.labyard-net ip -batch - <<IP
tuntap add dev {NAME} mode tap
link set dev {NAME} address {mac} mtu {MTU} arp off up
address add {GUEST}/24 dev {NAME}
route add default dev {NAME}
IP
",
        mac = guest_mac()
    )
}

/// Takes hold of the card, and gives the work of carrying its datagrams. The card outlives that, and the node too.
pub fn attach(namespaces: &Namespaces, udp: Udp) -> Result<impl Future<Output = ()> + use<>> {
    let tap = namespaces.tun()?;
    #[allow(unsafe_code)]
    // SAFETY: zeroes are a valid `ifreq`, which is what this request reads and writes.
    let outcome = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name.iter_mut().zip(NAME.bytes()).for_each(|(to, byte)| *to = byte as libc::c_char);
        request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as libc::c_short;
        libc::ioctl(tap.as_raw_fd(), libc::TUNSETIFF, &raw mut request)
    };
    Errno::result(outcome).context("cannot attach to the sandbox's network card")?;
    #[allow(unsafe_code)]
    // SAFETY: the file owns its descriptor, and nothing replaces that from here on.
    let tap = unsafe { AsyncFd::register(tap) }.map_err(io::Error::from)?;
    Ok(async move {
        if let Err(error) = carry(&tap, &udp).await {
            tracing::debug!(%error, "a sandbox's network has ended");
        }
    })
}

/// Gives the work of passing the other agents' calls on. A real guest's agent listens beside its card, but a
/// sandbox's socket is this machine's.
pub fn serve_agent(namespaces: &Namespaces, agent: SocketAddr) -> Result<impl Future<Output = ()> + use<>> {
    let listener = namespaces.listen_beside_card((Ipv4Addr::UNSPECIFIED, labyard_protocol::PORT).into())?;
    Ok(async move {
        let mut calls = JoinSet::new();
        loop {
            let mut caller = accept(&listener).await;
            while calls.try_join_next().is_some() {}
            calls.spawn(async move {
                let mut agent = TcpStream::connect(agent).await?;
                caller.set_nodelay(true).and(agent.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut caller, &mut agent).await
            });
        }
    })
}

async fn carry(tap: &AsyncFd<File>, udp: &Udp) -> io::Result<()> {
    // One byte more than fits, so that a longer frame is dropped and not cut.
    let (mut arrivals, mut frame) = (udp.listen(), vec![0; IP_HEADER + usize::from(MTU) + 1]);
    loop {
        tokio::select! {
            length = tap.async_io(Interest::READABLE, |mut tap| tap.read(&mut frame)) => {
                udp.send(&frame[..length?]);
            }
            // This fails while the link is down.
            Some(arrival) = arrivals.recv() => drop(tap.get_ref().write(&arrival)),
        }
    }
}
