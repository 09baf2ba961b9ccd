//! Edits what a status says of each machine. Named machines have their entries in `machines`, and the status's own
//! fields mirror the first. A nameless machine has only those fields.

use labyard_api::{Inventory, LabSessionStatus, Machine, MachineName, MachineStatus, StageStatus, Start};

pub struct Entry<'a> {
    pub vm_name: &'a mut Option<String>,
    pub service_name: &'a mut Option<String>,
    pub start: &'a mut Option<Start>,
    pub ready_guest: &'a mut Option<String>,
    pub disk_uid: &'a mut Option<String>,
    pub ready_disk: &'a mut Option<String>,
    pub guests_lost: &'a mut Option<i32>,
    pub stages: &'a mut Vec<StageStatus>,
    pub console: &'a mut Option<String>,
    pub inventory: &'a mut Option<Inventory>,
}

macro_rules! for_fields {
    ($($field:ident),+) => {
        /// Calls `edit` with the place and the entry of each machine.
        pub fn edit_each(status: &mut LabSessionStatus, mut edit: impl FnMut(usize, Entry<'_>)) {
            for (index, entry) in status.machines.iter_mut().enumerate() {
                edit(index, Entry { $($field: &mut entry.$field),+ });
            }
            match status.machines.first() {
                Some(first) => { $(status.$field.clone_from(&first.$field);)+ }
                None => edit(0, Entry { $($field: &mut status.$field),+ }),
            }
        }
    };
}

for_fields!(
    vm_name,
    service_name,
    start,
    ready_guest,
    disk_uid,
    ready_disk,
    guests_lost,
    stages,
    console,
    inventory
);

/// Records what the machines are. One that keeps its name and its place keeps the rest of its entry.
pub fn set_machines(status: &mut LabSessionStatus, machines: Vec<(Option<MachineName>, Machine)>) {
    status.machine = machines.first().map(|(_, machine)| machine.clone());
    let earlier = std::mem::take(&mut status.machines);
    let entry = |(index, (name, machine)): (usize, (Option<MachineName>, Machine))| {
        let name = name?;
        Some(match earlier.get(index).filter(|entry| entry.name == name) {
            Some(entry) => MachineStatus { machine, ..entry.clone() },
            None => MachineStatus::new(index, name, machine),
        })
    };
    status.machines = machines.into_iter().enumerate().filter_map(entry).collect();
}
