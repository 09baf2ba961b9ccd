//! The machines that a session's status records: its named ones, or else the one that has no name.

use labyard_api::{LabSession, LabSessionStatus, Machine, MachineName};

use crate::Key;
use crate::objects::{Desired, Holder, Place};
use crate::resolve::ValidMachine;

#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    pub name: Option<&'a MachineName>,
    pub machine: Option<&'a Machine>,
    pub vm_name: Option<&'a String>,
    pub ready_guest: Option<&'a String>,
}

/// Never empty. A session that has not started has one, of which nothing is known.
pub fn machines(status: &LabSessionStatus) -> impl Iterator<Item = Recorded<'_>> {
    let nameless = status.machines.is_empty().then_some(Recorded {
        name: None,
        machine: status.machine.as_ref(),
        vm_name: status.vm_name.as_ref(),
        ready_guest: status.ready_guest.as_ref(),
    });
    nameless.into_iter().chain(status.machines.iter().map(|entry| Recorded {
        name: Some(&entry.name),
        machine: Some(&entry.machine),
        vm_name: entry.vm_name.as_ref(),
        ready_guest: entry.ready_guest.as_ref(),
    }))
}

pub fn vm_names(status: &LabSessionStatus) -> impl Iterator<Item = &String> {
    machines(status).filter_map(|machine| machine.vm_name)
}

/// The VMs that a session's stored status names.
pub fn vms(session: &LabSession) -> impl Iterator<Item = Key> {
    let namespace = session.metadata.namespace.as_deref().unwrap_or_default();
    session.status.iter().flat_map(vm_names).map(|name| Key::new(namespace, name))
}

/// All the machines of `session` once it has `status`, or none while any lacks a VM's name.
pub fn desired(session: &LabSession, status: &LabSessionStatus) -> Vec<Desired> {
    let namespace = session.metadata.namespace.as_deref().unwrap_or_default();
    let desired = |(index, recorded): (usize, Recorded<'_>)| {
        let names = status.machines.iter().map(|entry| entry.name.clone());
        let place = recorded.name.map(|_| Place { index, names: names.collect() });
        Some(Desired {
            key: Key::new(namespace, recorded.vm_name?),
            machine: ValidMachine::recorded(recorded.machine?.clone()),
            holder: Holder { place, ..Holder::session(session) },
        })
    };
    machines(status).enumerate().map(desired).collect::<Option<_>>().unwrap_or_default()
}
