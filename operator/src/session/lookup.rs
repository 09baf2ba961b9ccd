//! Answers a plan's questions, from the API server where a cache could mislead it.

use std::sync::Arc;

use kube::ResourceExt;
use labyard_api::{Finding, LabSession, OwnedKind, SessionLimits, names};
use labyard_machine::observed::ObservedObject;
use labyard_machine::resolve::ValidMachine;
use labyard_machine::{Key, recorded};
use tokio::sync::MutexGuard;

use super::placement::Candidate;
use super::plan::{Observed, Question};
use super::succession::{self, Relative};
use super::{Context, slots};
use crate::machine::Index;
use crate::pool::spares::Reservation;
use crate::runtime::api::Error;

/// What keeps an answer true until the plan has acted on it.
#[derive(Default)]
pub struct Locks<'a> {
    pub admission: Option<MutexGuard<'a, ()>>,
    pub spares: Vec<Reservation<'a>>,
}

impl Context {
    pub(super) async fn answer<'a>(
        &'a self,
        question: Question,
        observed: &mut Observed<'_>,
        locks: &mut Locks<'a>,
    ) -> Result<(), Error> {
        let (key, objects) = (Key::of(&observed.session.metadata), &self.machines.objects);
        match question {
            Question::NamedVm(name) => {
                let vm = objects.fetch(OwnedKind::VirtualMachine, &name).await?;
                // The VM may have been orphaned or collected because this session is being deleted.
                self.sessions.confirm(&key, Some(observed.session)).await?;
                observed.answers.named_vms.insert(name, vm.and_then(|vm| self.candidate(&vm)));
            }
            Question::EarlierVms => {
                let mut found: Vec<_> =
                    observed.vms.iter().filter_map(|vm| objects.vms().get(&vm.meta.key)).collect();
                let label = &names::label_value(&key.name);
                for vm in objects.vms_by(Index::SessionLabel { namespace: &key.namespace, label }) {
                    // The cache may not have seen it lose its owner yet.
                    if !vm.meta.is_terminating && !observed.vms.iter().any(|own| own.meta.key == vm.meta.key)
                    {
                        found.extend(objects.fetch(OwnedKind::VirtualMachine, &vm.meta.key).await?);
                    }
                }
                observed.answers.earlier_vms =
                    Some(found.iter().filter_map(|vm| self.candidate(vm)).collect());
            }
            Question::Assets(blob) => {
                observed.answers.assets =
                    Some(self.machines.guests.assets.problem(&key.namespace, &blob).await);
            }
            Question::Wait => {
                if self.has_limits() {
                    locks.admission = Some(self.memory.admission.lock().await);
                }
                let place =
                    self.line(&key.namespace, Some(&key.name)).into_iter().find(|(found, _)| *found == key);
                observed.answers.wait = Some(place.and_then(|(_, wait)| wait));
            }
            Question::Spares(machines) => {
                let reserve = |machine: Option<ValidMachine>| {
                    let spare = self.spares.reserve(&key.namespace, &*machine?)?;
                    let stored = objects.vms().get(&spare.vm.meta.key);
                    locks.spares.push(spare);
                    self.candidate(&*stored?).filter(|spare| spare.is_free_spare)
                };
                observed.answers.spares = Some(machines.into_iter().map(reserve).collect());
            }
            Question::Room(wanted) => {
                observed.answers.room = Some(self.lack_of_room(&key, wanted, locks).await?)
            }
            Question::Relatives => observed.answers.relatives = Some(self.relatives(observed.session).await?),
        }
        Ok(())
    }

    async fn relatives(&self, session: &LabSession) -> Result<Vec<Relative>, Error> {
        let (others, objects) = (self.sessions.relatives_of(session), &self.machines.objects);
        let relative = |other: Arc<LabSession>| {
            let exists = |vm: Key| objects.vm(&vm).is_some() || objects.instances.get(&vm).is_some();
            let has_machine = recorded::vms(&other).any(exists);
            Relative {
                has_machine,
                kept: objects.disks_kept_by(&other.uid().unwrap_or_default()),
                session: other,
            }
        };
        let mut relatives: Vec<_> = others.into_iter().map(relative).collect();
        // Passes are taken over only once, and a status can lag its result.
        if session.is_ended() || succession::wait(session, &relatives).is_none() {
            for Relative { session: other, .. } in &mut relatives {
                self.results.refresh(other).await?;
                if let Some(result) = self.results.of(other) {
                    result.grades.write_to(Arc::make_mut(other).status.get_or_insert_default());
                }
            }
        }
        Ok(relatives)
    }

    fn candidate(&self, stored: &ObservedObject) -> Option<Candidate> {
        let vm = stored.vm()?.clone();
        Some(Candidate { machine: stored.machine(), is_free_spare: self.spares.is_free(&vm), vm })
    }

    fn has_limits(&self) -> bool {
        self.installation.config.limits != SessionLimits::default()
    }

    /// The sessions that want a slot, each with what it must wait for. Without limits there is no line.
    pub(super) fn line(&self, namespace: &str, joining: Option<&str>) -> Vec<(Key, Option<Finding>)> {
        if !self.has_limits() {
            return Vec::new();
        }
        let vms = self.machines.objects.vms_in(namespace);
        // An ended session holds its slot until its VM has gone.
        let owners = vms.iter().filter_map(|vm| Some(&*vm.meta.owner_of_kind("LabSession")?.name));
        let sessions = self.sessions.live_and(namespace, owners.chain(joining));
        let line = slots::line(&sessions, &vms, joining, self.installation.config.limits);
        line.into_iter().map(|(session, wait)| (Key::of(&session.metadata), wait)).collect()
    }
}
