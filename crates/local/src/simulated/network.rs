//! What becomes of a simulated guest's connections to the operator.

use std::time::Duration;

use labyard_api::names::{CANARY_PORT, CONTROL_PORT};

use super::fault::{Fault, Loss};
use crate::node::{Destination, Egress};

const BRIEF_LOSS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Greeted,
    Refused,
    /// Nothing comes back, so the dial lasts for its whole timeout.
    Dropped,
}

/// `closed_for` is the time since the guest's provisioning egress closed, if it has.
pub fn dial(fault: Option<Fault>, egress: &Egress, closed_for: Option<Duration>, port: u16) -> Answer {
    let reaches = matches!(fault, Some(Fault::NoIsolation(_))) || egress.allows(Destination::Operator(port));
    let is_dropped = match fault {
        Some(Fault::DropsPackets) => !reaches,
        Some(Fault::NoIsolation(Some(Loss::Brief))) => closed_for.is_some_and(|time| time < BRIEF_LOSS),
        Some(Fault::NoIsolation(Some(Loss::Lasting))) => closed_for.is_some(),
        Some(Fault::NoIsolation(Some(Loss::Total))) => true,
        _ => false,
    };
    if is_dropped {
        Answer::Dropped
    } else if reaches && matches!(port, CANARY_PORT | CONTROL_PORT) {
        Answer::Greeted
    } else {
        Answer::Refused
    }
}

#[cfg(test)]
mod tests {
    use super::Answer::{Dropped, Greeted, Refused};
    use super::*;

    #[test]
    fn each_fault_answers_before_just_after_and_long_after_egress_closes() {
        let (open, closed) = (Egress::unrestricted(), Egress::default());
        let moments = [(&open, None), (&closed, Some(Duration::ZERO)), (&closed, Some(BRIEF_LOSS))];
        for (image, expected) in [
            ("any", [Greeted, Refused, Refused]),
            ("simulated/drops-packets", [Greeted, Dropped, Dropped]),
            ("simulated/no-isolation", [Greeted, Greeted, Greeted]),
            ("simulated/no-isolation-brief-loss", [Greeted, Dropped, Greeted]),
            ("simulated/no-isolation-lasting-loss", [Greeted, Dropped, Dropped]),
            ("simulated/no-isolation-total-loss", [Dropped, Dropped, Dropped]),
        ] {
            let fault = Fault::of(image).unwrap();
            for port in [CANARY_PORT, CONTROL_PORT] {
                let answers = moments.map(|(egress, closed_for)| dial(fault, egress, closed_for, port));
                assert_eq!(answers, expected, "{image}, port {port}");
            }
        }
    }

    #[test]
    fn no_other_port_greets() {
        assert_eq!(dial(None, &Egress::unrestricted(), None, labyard_api::names::HEALTH_PORT), Refused);
    }
}
