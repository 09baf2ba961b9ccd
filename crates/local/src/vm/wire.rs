//! Carries Ethernet frames between a guest's card and QEMU's user-mode network, through the firewall.
//! Datagrams between guests go around that network.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, watch};

use super::dns::Resolver;
use super::firewall::{Firewall, GATEWAY, dns_reply, split_segment, turn_into_refusal};
use crate::node::{Egress, Udp};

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
    resolver: Resolver,
    egress: watch::Receiver<Egress>,
    udp: Udp,
) {
    let ((from_guest, to_guest), (from_network, to_network)) = (card.split(), uplink.split());
    let (to_guest, to_network) = (Mutex::new(to_guest), Mutex::new(to_network));
    let outbound = carry(from_guest, &to_network, &to_guest, |frame| {
        if udp.send(frame) {
            None
        } else if firewall.outbound(frame, |to| egress.borrow().allows(to)) {
            Some(dns_reply(frame, |query| resolver.answer(query)).map_or(Route::Onward, Route::Back))
        } else {
            turn_into_refusal(frame).then(|| Route::Back(frame.to_vec()))
        }
    });
    let inbound = carry(from_network, &to_guest, &to_network, |frame| {
        firewall.inbound(frame);
        Some(Route::Onward)
    });
    let from_other_guests = async {
        let (mut arrivals, mut frames, mut output) = (udp.listen(), Vec::new(), Vec::new());
        while arrivals.recv_many(&mut frames, 64).await > 0 {
            frames.drain(..).for_each(|frame| append(&mut output, &frame));
            to_guest.lock().await.write_all(&output).await?;
            output.clear();
        }
        Ok(())
    };
    if let Err(error) = tokio::try_join!(outbound, inbound, from_other_guests) {
        tracing::debug!(%error, "a guest's network has ended");
    }
}

enum Route {
    Onward,
    /// This frame goes to the sender instead.
    Back(Vec<u8>),
}

/// Sends each frame where `route` says, as it leaves it, or else drops it. Each follows its length, in four bytes.
async fn carry<W: AsyncWrite + Unpin>(
    mut from: impl AsyncRead + Unpin,
    onward: &Mutex<W>,
    back: &Mutex<W>,
    route: impl Fn(&mut [u8]) -> Option<Route>,
) -> io::Result<()> {
    let (mut input, mut outputs) = (Vec::with_capacity(BUFFER), [Vec::new(), Vec::new()]);
    while input.len() < BUFFER && from.read_buf(&mut input).await? > 0 {
        let mut done = 0;
        while let Some((length, rest)) = input[done..].split_first_chunk_mut::<4>()
            && let Some(frame) = rest.get_mut(..u32::from_be_bytes(*length) as usize)
        {
            let [to_pass, to_return] = &mut outputs;
            match route(frame) {
                Some(Route::Onward) => match split_segment(frame) {
                    Some(halves) => halves.iter().for_each(|half| append(to_pass, half)),
                    None => append(to_pass, frame),
                },
                Some(Route::Back(reply)) => append(to_return, &reply),
                None => {}
            }
            done += length.len() + frame.len();
        }
        input.drain(..done);
        for (output, to) in outputs.iter_mut().zip([onward, back]).filter(|(output, _)| !output.is_empty()) {
            to.lock().await.write_all(output).await?;
            output.clear();
        }
    }
    Ok(())
}

fn append(output: &mut Vec<u8>, frame: &[u8]) {
    output.extend_from_slice(&(frame.len() as u32).to_be_bytes());
    output.extend_from_slice(frame);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_survive_being_split_anywhere() {
        let sent = b"\0\0\0\x03one\0\0\0\x04drop\0\0\0\x04back\0\0\0\x05three";
        let route = |frame: &mut [u8]| match &*frame {
            b"drop" => None,
            b"back" => Some(Route::Back(frame.to_vec())),
            _ => Some(Route::Onward),
        };
        for split in 0..sent.len() {
            let (onward, back) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
            carry(sent[..split].chain(&sent[split..]), &onward, &back, route).await.unwrap();
            assert_eq!(onward.into_inner(), b"\0\0\0\x03one\0\0\0\x05three");
            assert_eq!(back.into_inner(), b"\0\0\0\x04back");
        }
    }
}
