//! Whether a namespace's ResourceQuotas have room for all of a session's machines. Kubernetes admits them one by one,
//! so two sessions could otherwise each get some, and wait for the rest.

use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use labyard_api::{Finding, Machine, OwnedKind, Reason};
use labyard_machine::Key;
use labyard_machine::room::{Amounts, Room};

use super::lookup::Locks;
use super::{Context, slots};
use crate::resources::Group;
use crate::runtime::api::Error;

/// Why a session's machines do not fit.
pub struct Lack {
    pub finding: Finding,
    /// A machine with a Persistent disk, for which kept disks might give way.
    pub persistent: Option<Machine>,
    /// Each line of a quota that is exceeded, and by how much.
    pub excess: Vec<(String, u64)>,
}

/// A machine that no quota has counted in full yet.
struct Uncounted {
    machine: Machine,
    has_objects: bool,
    has_disk: bool,
}

impl Context {
    /// `wanted` has the name of each machine's VM.
    pub(super) async fn lack_of_room<'a>(
        &'a self,
        session: &Key,
        wanted: Vec<(String, Machine)>,
        locks: &mut Locks<'a>,
    ) -> Result<Option<Lack>, Error> {
        let (objects, namespace, count) = (&self.machines.objects, &session.namespace, wanted.len());
        let own: Vec<_> =
            wanted.iter().filter_map(|(vm, it)| self.uncounted(&session.sibling(vm), it)).collect();
        if own.is_empty() {
            return Ok(None);
        }
        let quotas = objects.list::<ResourceQuota>(namespace).await?;
        if quotas.is_empty() {
            return Ok(None);
        }
        let ranges = objects.list::<LimitRange>(namespace).await?;
        let excess = excess_of(&Room::new(quotas, ranges.clone()), &own);
        if let Some((quota, line, _)) = excess.first() {
            let message = format!(
                "The session's {count} machines do not all fit {line} of the ResourceQuota {quota}, so none is started. \
                 Raise the quota, or end other sessions."
            );
            return Ok(Some(Lack {
                finding: Finding::no(Reason::QuotaExceeded, message),
                persistent: own.into_iter().map(|it| it.machine).find(Machine::is_persistent),
                excess: excess.into_iter().map(|(_, line, over)| (line, over)).collect(),
            }));
        }

        if locks.admission.is_none() {
            locks.admission = Some(self.memory.admission.lock().await);
        }
        // Before the quotas are read again, so that a machine may be counted twice but never missed.
        let mut all = self.promised(session);
        all.extend(own);
        let room = Room::new(objects.list::<ResourceQuota>(namespace).await?, ranges);
        Ok((!excess_of(&room, &all).is_empty()).then(|| Lack {
            finding: Finding::no(
                Reason::Pending,
                "Waiting to see what room in the quota other starting sessions leave.",
            ),
            persistent: None,
            excess: Vec::new(),
        }))
    }

    /// The machines of the other sessions that have been told that they fit.
    fn promised(&self, session: &Key) -> Vec<Uncounted> {
        let mut others = self.sessions.find(Group::Live(&session.namespace));
        others
            .retain(|other| slots::has_started(other) && other.metadata.name.as_ref() != Some(&session.name));
        let entries = others.iter().flat_map(|other| other.machines());
        entries
            .filter_map(|entry| self.uncounted(&session.sibling(entry.vm_name.as_ref()?), &entry.machine))
            .collect()
    }

    fn uncounted(&self, key: &Key, machine: &Machine) -> Option<Uncounted> {
        let objects = &self.machines.objects;
        let vm = objects.vm(key).filter(|vm| !vm.meta.is_terminating);
        let has_pod = vm.as_ref().is_some_and(|vm| {
            vm.has_instance && !matches!(vm.finding.reason, Reason::Starting | Reason::QuotaExceeded)
        });
        (!has_pod).then(|| Uncounted {
            machine: machine.clone(),
            has_objects: vm.is_some() && objects.cache(OwnedKind::Service).get(key).is_some(),
            has_disk: objects.disk(key).is_some_and(|disk| !disk.is_terminating),
        })
    }
}

fn excess_of(room: &Room, machines: &[Uncounted]) -> Vec<(String, String, u64)> {
    let costs: Vec<Amounts> =
        machines.iter().map(|it| room.cost_of_starting(&it.machine, it.has_objects, it.has_disk)).collect();
    room.excess(&costs)
}
