//! Finds the machine of a session that a caller names. Nothing here does I/O.

use labyard_api::LabSession;

use crate::refusal::Refusal;

/// [`LabSession::machine_index`], which also tells a wrong name from a session that has yet to learn its machines.
pub fn machine_index(session: &LabSession, name: Option<&str>) -> Result<usize, Refusal> {
    let is_resolved = session.status.as_ref().is_some_and(|status| status.machine.is_some());
    match session.machine_index(name) {
        Err(_) if session.machines().is_empty() && !is_resolved => Err(Refusal::NoMachinesYet),
        found => Ok(found?),
    }
}
