//! The check library: the shell functions of `labs/lib`, which every check can call.

use labyard_api::{LabSpec, Step};

const LIBRARY: &str = concat!(
    include_str!("../../../labs/lib/verdicts.sh"),
    include_str!("../../../labs/lib/run.sh"),
    include_str!("../../../labs/lib/tofu.sh"),
);

/// The script that grades a step: the check library, then the lab's own library, then the step's check.
pub fn check_script(lab: &LabSpec, step: &Step) -> String {
    let parts = [LIBRARY, lab.library.as_deref().unwrap_or_default(), &step.check];
    parts.map(|part| part.trim_start_matches('\u{feff}')).join("\n")
}
