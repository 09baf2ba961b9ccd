//! A pool for a lab of several machines keeps whole sets of spares. A spare belongs to no set of its own: it can be any
//! machine of the lab that is like it. So the spares are dealt to the lab's machines afresh at each reconcile.

use std::cmp::Reverse;

use labyard_api::Machine;

use super::plan::SpareState;

/// What a pool and a session must agree on for the pool's sets to be the session's.
pub fn fingerprint<'a>(machines: impl Iterator<Item = &'a Machine>) -> String {
    let mut fingerprints: Vec<_> = machines.map(Machine::fingerprint).collect();
    fingerprints.sort();
    fingerprints.join(" ")
}

/// For each of the fingerprints in `wanted`, the indexes of its spares. The best are dealt first and evenly, so that as
/// many sets as possible are whole. A spare that is like none still takes up room, wherever there are fewest.
pub fn deal(wanted: &[String], spares: &[(Option<&str>, SpareState)]) -> Vec<Vec<usize>> {
    let mut order: Vec<_> = (0..spares.len()).collect();
    order.sort_by_key(|&index| Reverse(spares[index].1.rank()));
    let mut hands = vec![Vec::new(); wanted.len().max(1)];
    for index in order {
        let is_unlike = |hand: usize| wanted.get(hand).map(String::as_str) != spares[index].0;
        let hand = (0..hands.len()).min_by_key(|&hand| (is_unlike(hand), hands[hand].len())).unwrap_or(0);
        hands[hand].push(index);
    }
    hands
}

#[cfg(test)]
mod tests {
    use super::SpareState::{Outdated, Ready, Terminating};
    use super::*;

    #[test]
    fn machines_that_are_alike_share_their_spares_evenly() {
        let wanted = ["big", "small", "small"].map(String::from);
        let spares =
            [("small", Terminating), ("old", Outdated), ("small", Ready), ("small", Ready), ("big", Ready)];
        let spares = spares.map(|(fingerprint, state)| (Some(fingerprint), state));
        assert_eq!(deal(&wanted, &spares), [vec![4, 1], vec![2, 0], vec![3]]);
    }
}
