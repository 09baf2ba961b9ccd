//! Keeps a session's named machines in step. None passes one of these points until all have reached it:
//!
//! 1. Isolated and provisioned. Their instances are then recorded as the private network's next generation. Once that
//!    is stored, its policy is written and the join is sent.
//! 2. Joined. The setups then run, the first machine's last.
//! 3. Set up. They then become Ready at once.
//!
//! A machine that has been Ready stays so, while another goes through all this again.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Finding, MachineStatus, PrivateNetwork, Reason, names};
use labyard_protocol::{Join, Peer};

use super::{Assessment, Boot, Observed, State};
use crate::guest::Report;

/// How long a network plugin gets to act on the policy before silence is reported. It is multiplied by `timeScale`.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
/// The least time that a tool gets after a join, however short `setupTimeout` is. Forming a cluster takes minutes.
const TOOL_SECONDS: u64 = 300;
/// A guest's word is believed up to here, which leaves the generation room to rise.
const HIGHEST_REPORTED: u32 = 1 << 30;

/// One of a session's named machines.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub index: usize,
    pub machines: &'a [MachineStatus],
    /// As it is stored. Nothing is opened or sent for a generation that a restart of the operator could forget.
    pub network: Option<&'a PrivateNetwork>,
}

/// How far the other machines let one go.
pub(super) struct Gates {
    /// Its state for as long as it, or any other, has not joined.
    pub join: Option<State>,
    pub may_set_up: bool,
    pub may_finish: bool,
}

impl Gates {
    pub const OPEN: Self = Self { join: None, may_set_up: true, may_finish: true };
    const SHUT: Self = Self { join: Some(State::Waiting), may_set_up: false, may_finish: false };
}

type Machine<'a> = (Boot<'a>, &'a Observed);

/// The state of each of a holder's machines, and the private network to store. `token` gives the agent's token of the
/// machine at a place.
pub fn assess_together(
    machines: &[Machine<'_>],
    token: impl Fn(usize) -> String,
) -> (Vec<Assessment>, Option<PrivateNetwork>) {
    let Some(first) = machines.first().and_then(|(boot, _)| boot.member) else {
        return (machines.iter().map(|(boot, observed)| boot.assess(observed)).collect(), None);
    };
    let has_reached = |(boot, observed): &Machine<'_>, gates: &Gates, state: State| {
        boot.was_ready(observed) || boot.assess_up_to(observed, gates).state == state
    };
    let admitted = |machine: &Machine<'_>| {
        let guest = machine.1.live_instance()?.uid.clone();
        has_reached(machine, &Gates::SHUT, State::Waiting).then_some((guest, machine.1.address?))
    };
    let admitted: Vec<_> = machines.iter().map(admitted).collect();
    let current = admitted.iter().cloned().collect::<Option<Vec<_>>>();
    let current = current.map(|all| network_of(all, first.network, machines));

    let joins: Vec<_> = (machines.iter())
        .map(|machine| current.as_ref().map_or(Some(State::Waiting), |network| join_state(machine, network)))
        .collect();
    let joined = joins.iter().all(Option::is_none);
    let is_set_up: Vec<_> =
        machines.iter().map(|machine| joined && has_reached(machine, &Gates::OPEN, State::Ready)).collect();
    let is_open = machines.first().is_some_and(|(_, observed)| observed.is_private_policy_applied);

    let assess = |(index, (machine, join)): (usize, (&Machine<'_>, Option<State>))| {
        let (boot, observed) = machine;
        let late_at = late_at(machine).filter(|&time| join.is_some() && time > boot.now);
        let gates = Gates {
            join: join.or((!joined).then_some(State::Waiting)),
            may_set_up: joined && (index > 0 || is_set_up.iter().skip(1).all(|&done| done)),
            may_finish: is_set_up.iter().all(|&done| done),
        };
        let mut assessment = boot.assess_up_to(observed, &gates);
        assessment.recheck_at = assessment.recheck_at.into_iter().chain(late_at).min();
        // Also while another machine is away, so that a guest that reboots meanwhile finds the rest again.
        let is_member = |network: &&PrivateNetwork| {
            is_open
                && admitted[index].as_ref().is_some_and(|(guest, _)| network.guests.get(index) == Some(guest))
        };
        if let Some((goal, network)) = assessment.goal.as_mut().zip(first.network.filter(is_member)) {
            let seconds = boot.setup_seconds().max(TOOL_SECONDS * u64::from(boot.config.time_scale.max(1)));
            goal.join = join_of(Member { index, ..first }, network, seconds, &token);
        }
        assessment
    };
    let assessments = machines.iter().zip(joins).enumerate().map(assess).collect();
    (
        assessments,
        current.or_else(|| first.network.cloned()).map(|network| PrivateNetwork { joined, ..network }),
    )
}

/// The network of these guests and addresses: the stored one, or else its next generation.
fn network_of(
    admitted: Vec<(String, IpAddr)>,
    stored: Option<&PrivateNetwork>,
    machines: &[Machine<'_>],
) -> PrivateNetwork {
    let (guests, endpoints): (Vec<_>, Vec<_>) = admitted.into_iter().unzip();
    let latest = match stored {
        Some(stored) if stored.guests == guests && stored.endpoints == endpoints => return stored.clone(),
        Some(stored) => stored.generation,
        // After a lost status, only the guests know.
        None => {
            let joins =
                machines.iter().filter_map(|(_, observed)| observed.guest.as_ref()?.state.joined.as_ref());
            joins.map(|joined| joined.generation.min(HIGHEST_REPORTED)).max().unwrap_or(0).cast_signed()
        }
    };
    PrivateNetwork { generation: latest.saturating_add(1), guests, endpoints, joined: false }
}

/// `None` once the machine has joined.
fn join_state(machine: &Machine<'_>, network: &PrivateNetwork) -> Option<State> {
    if network.endpoints.iter().any(IpAddr::is_ipv6) {
        let message = "The private network needs IPv4, and this cluster gives Services IPv6 addresses first. Run labs of \
                       several machines on a cluster whose primary Service range is IPv4.";
        return Some(State::Failed(Finding::no(Reason::JoinFailed, message)));
    }
    let Some(guest) = &machine.1.guest else {
        // An operator that has just started has not heard from it yet.
        return (!network.joined).then(|| State::Provisioning(Report::joining()));
    };
    let (generation, is_late) =
        (network.generation.cast_unsigned(), late_at(machine).is_some_and(|time| time <= machine.0.now));
    let failure = guest.join_failure(generation).map(State::Failed);
    failure.or_else(|| guest.join_shortfall(generation, is_late).map(State::Provisioning))
}

fn late_at((boot, observed): &Machine<'_>) -> Option<Timestamp> {
    observed.guest.as_ref()?.joining_since?.checked_add(TIME_TO_ANSWER * boot.config.time_scale.max(1)).ok()
}

fn join_of(
    Member { index, machines, .. }: Member<'_>,
    network: &PrivateNetwork,
    timeout_seconds: u64,
    token: &impl Fn(usize) -> String,
) -> Option<Join> {
    let peer = |(index, (entry, endpoint)): (usize, (&MachineStatus, &IpAddr))| Peer {
        name: entry.name.to_string(),
        address: entry.address,
        endpoint: as_guests_know_it(*endpoint),
        token: token(index),
        tools: match &entry.machine.tools {
            Some(tools) => tools.iter().map(ToString::to_string).collect(),
            None => labyard_cloud_init::STANDARD_TOOLS.map(String::from).into(),
        },
    };
    // The policy keeps sessions apart. This only has to differ between them as a rule, and never be 0.
    let hash = names::hash(&[machines.first()?.vm_name.as_ref()?]);
    Some(Join {
        generation: network.generation.cast_unsigned(),
        vni: u32::from_str_radix(hash.get(..6)?, 16).ok()?.max(1),
        name: machines.get(index)?.name.to_string(),
        machines: machines.iter().zip(&network.endpoints).enumerate().map(peer).collect(),
        timeout_seconds,
    })
}

/// The one-machine cluster has its Services on its host's loopback, and shows 127.a.b.c to its guests as 10.a.b.c.
fn as_guests_know_it(service: IpAddr) -> IpAddr {
    match service {
        IpAddr::V4(address) if address.is_loopback() => {
            let [_, a, b, c] = address.octets();
            [10, a, b, c].into()
        }
        address => address,
    }
}
