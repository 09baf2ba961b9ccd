//! Carries Ethernet frames between a guest's card and QEMU's user-mode network, through the firewall.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::watch;

use super::firewall::{Firewall, GATEWAY};
use crate::node::Egress;

/// Holds QEMU's largest frame several times over.
const BUFFER: usize = 256 << 10;

/// Waits until the user-mode network answers, by asking for its gateway's address. QEMU 7.2 crashes if someone
/// connects to a forwarded port after it has opened this socket and before it serves it.
pub async fn greet(uplink: &mut UnixStream) -> io::Result<()> {
    let (everyone, us, arp_request) = ([0xff; 6], [2, 0, 0, 0, 0, 1], [8, 6, 0, 1, 8, 0, 6, 4, 0, 1]);
    let frame = [&everyone[..], &us, &arp_request, &us, &[0; 10], &GATEWAY.octets()].concat();
    uplink.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()).await?;
    let length = uplink.read_u32().await?;
    tokio::io::copy(&mut uplink.take(length.into()), &mut tokio::io::sink()).await.map(drop)
}

/// Runs until QEMU ends. Each frame is judged by the policies of that moment.
pub async fn run(
    mut card: UnixStream,
    mut uplink: UnixStream,
    firewall: Firewall,
    egress: watch::Receiver<Egress>,
) {
    let ((from_guest, to_guest), (from_network, to_network)) = (card.split(), uplink.split());
    let outbound =
        carry(from_guest, to_network, |frame| firewall.outbound(frame, |to| egress.borrow().allows(to)));
    let inbound = carry(from_network, to_guest, |frame| {
        firewall.inbound(frame);
        true
    });
    if let Err(error) = tokio::try_join!(outbound, inbound) {
        tracing::debug!(%error, "a guest's network has ended");
    }
}

/// Copies the frames that `pass` accepts, as it leaves them. Each follows its length, in four bytes.
async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    pass: impl Fn(&mut [u8]) -> bool,
) -> io::Result<()> {
    let (mut input, mut output) = (Vec::with_capacity(BUFFER), Vec::new());
    while input.len() < BUFFER && from.read_buf(&mut input).await? > 0 {
        let mut done = 0;
        while let Some((length, rest)) = input[done..].split_first_chunk_mut::<4>()
            && let Some(frame) = rest.get_mut(..u32::from_be_bytes(*length) as usize)
        {
            if pass(frame) {
                output.extend_from_slice(length);
                output.extend_from_slice(frame);
            }
            done += length.len() + frame.len();
        }
        input.drain(..done);
        to.write_all(&output).await?;
        output.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_survive_being_split_anywhere() {
        let sent = b"\0\0\0\x03one\0\0\0\x04drop\0\0\0\x05three";
        for split in 0..sent.len() {
            let mut received = Vec::new();
            carry(sent[..split].chain(&sent[split..]), &mut received, |frame| frame != b"drop")
                .await
                .unwrap();
            assert_eq!(received, b"\0\0\0\x03one\0\0\0\x05three");
        }
    }
}
