//! How many machines a namespace's quotas admit, by the operator's own arithmetic.

use labyard_api::Machine;
pub use labyard_machine::room::*;

/// What these machines count in all.
pub fn together(machines: &[Machine], cost: impl Fn(&Machine) -> Amounts) -> Amounts {
    let mut total = Amounts::new();
    for (line, amount) in machines.iter().flat_map(cost) {
        let sum = total.entry(line).or_default();
        *sum = sum.saturating_add(amount);
    }
    total
}
