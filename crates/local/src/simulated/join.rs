//! A simulated guest's join. Two guests answer each other if both have taken the same join, and the node's Services
//! and policies would carry a datagram each way.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddrV4};
use std::sync::{Arc, Weak};
use std::time::Duration;

use labyard_protocol::{JOIN, Join, Joined, PRIVATE_NETWORK_PORT, Peer};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::fault::Fault;
use super::guest::Simulation;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_millis(500);

/// The node's guests that have been sent a join, by their tokens.
#[derive(Clone, Default)]
pub struct Members(Arc<Mutex<HashMap<String, Weak<Simulation>>>>);

/// A guest's latest join, and its calls to the others.
pub struct Membership {
    join: Join,
    _calling: AbortOnDropHandle<()>,
}

impl Members {
    pub fn join(&self, guest: &Arc<Simulation>, join: Join) {
        {
            let mut members = self.0.lock();
            members.retain(|_, member| member.strong_count() > 0);
            members.insert(guest.memory.token.clone(), Arc::downgrade(guest));
        }
        let mut membership = guest.membership.lock();
        if membership.as_ref().is_some_and(|membership| membership.join == join) {
            return;
        }
        let silent = others(&join).map(|peer| peer.name.clone()).collect();
        let joined = Joined { generation: join.generation, silent, ..Joined::default() };
        guest.change(|state| state.joined = Some(joined));
        let calling = tokio::spawn(self.clone().call(Arc::downgrade(guest), join.clone()));
        *membership = Some(Membership { join, _calling: AbortOnDropHandle::new(calling) });
    }

    async fn call(self, guest: Weak<Simulation>, join: Join) {
        let mut retry = FIRST_RETRY;
        while let Some(guest) = guest.upgrade() {
            let joined = self.outcome(&guest, &join);
            let is_final = joined.lacks_vxlan || joined.silent.is_empty() && joined.small_only.is_empty();
            if guest.state.borrow().joined.as_ref() != Some(&joined) {
                // Unless a later join, or a reboot, has come meanwhile.
                guest.change(|state| {
                    if let Some(current) = state.joined.as_mut().filter(|it| it.generation == join.generation)
                    {
                        *current = joined;
                    }
                });
            }
            if is_final {
                return;
            }
            drop(guest);
            tokio::time::sleep(retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }

    fn outcome(&self, guest: &Simulation, join: &Join) -> Joined {
        let mut joined = Joined { generation: join.generation, ..Joined::default() };
        if guest.fault == Some(Fault::NoVxlan) {
            return Joined { lacks_vxlan: true, error: Some("Unknown device type".into()), ..joined };
        }
        let own = join.machines.iter().find(|peer| peer.name == join.name);
        for peer in others(join) {
            let other = self.0.lock().get(&peer.token).and_then(Weak::upgrade).filter(|other| {
                let is_alike =
                    |it: &Membership| (it.join.vni, it.join.generation) == (join.vni, join.generation);
                other.membership.lock().as_ref().is_some_and(is_alike)
                    && reaches(guest, peer)
                    && own.is_some_and(|own| reaches(other, own))
            });
            match other {
                None => joined.silent.push(peer.name.clone()),
                Some(other) if [guest.fault, other.fault].contains(&Some(Fault::SmallMtu)) => {
                    joined.small_only.push(peer.name.clone());
                }
                Some(_) => {}
            }
        }
        if joined.silent.is_empty() && joined.small_only.is_empty() {
            joined.tools = guest.outcome(JOIN, false);
        }
        joined
    }
}

fn others(join: &Join) -> impl Iterator<Item = &Peer> {
    join.machines.iter().filter(|peer| peer.name != join.name)
}

fn reaches(from: &Simulation, to: &Peer) -> bool {
    let IpAddr::V4(endpoint) = to.endpoint else { return false };
    !matches!(from.fault, Some(Fault::DropsUdp | Fault::NoVxlan))
        && from.udp.reaches(SocketAddrV4::new(endpoint, PRIVATE_NETWORK_PORT))
}
