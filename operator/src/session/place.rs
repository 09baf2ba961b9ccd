//! Gives a session its VM: an earlier one of its own, a spare, or a new one.
//!
//! The name is always recorded in the status before the VM is claimed or made. An operator that dies in
//! between then finishes the job, and does not start a second.

use std::sync::Arc;

use labyard_api::{Finding, Machine, OwnedKind, Phase, Reason, Start, State, names};

use super::placement::{self, Placement};
use super::{Memory, Pass, report, slots};
use crate::machine::diagnose;
use crate::machine::live::{self, Live};
use crate::runtime::Key;
use crate::runtime::api::Error;
use crate::{build, pool};

pub enum Placed {
    Nowhere(Phase, Finding),
    /// The machine is in use, and its state cannot be read.
    OutOfSight(Finding),
    /// `held` says why the guest is not to run.
    On {
        vm: Key,
        machine: Box<Machine>,
        held: Option<(Phase, Finding)>,
    },
}

/// Keeps other reconciles off a spare until it is dropped.
struct Reservation<'a> {
    memory: &'a Memory,
    spare: Arc<Live>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.memory.reserved.lock().remove(&self.spare.key);
    }
}

fn stopped() -> (Phase, Finding) {
    (
        Phase::Stopped,
        Finding::no(Reason::Stopped, "The session is stopped and its disk is kept. Resume it to carry on."),
    )
}

impl<'a> Pass<'a> {
    pub(super) async fn place(&mut self) -> Result<Placed, Error> {
        let cluster = self.cluster;
        let has_history =
            self.status.observed_resets.replace(self.session.spec.resets.unwrap_or(0)).is_some();
        if !cluster.has_kubevirt() {
            // It may be only the watch that failed. Without its slot, a running guest would be halted afterwards.
            return Ok(match self.status.in_use == Some(true) && slots::holds_slot(&self.stored) {
                true => Placed::OutOfSight(diagnose::kubevirt_missing()),
                false => Placed::Nowhere(Phase::Pending, diagnose::kubevirt_missing()),
            });
        }
        let mut vm = self.named_vm().await?;
        let is_free = vm.as_deref().is_some_and(|vm| pool::is_free(cluster, vm));
        let mut placement = placement::decide(&self.holder, &self.status, vm.as_deref(), is_free);
        if placement == Placement::Choose {
            self.status.vm_name = None;
            vm = self.earlier_vm(has_history).await?;
            if let Some((found, machine)) = vm.as_deref().and_then(|vm| Some((vm, vm.machine()?))) {
                report::adopt(&mut self.status, self.session, &found.key.name, machine, self.now);
                self.write().await?;
                placement = placement::decide(&self.holder, &self.status, Some(found), false);
            }
        }

        // Stopping an ephemeral guest would destroy its files, so it does not happen even if the schema let it through.
        let can_stop =
            self.status.vm_name.is_none() || self.status.machine.as_ref().is_some_and(Machine::is_persistent);
        let mut held = (self.session.spec.state == Some(State::Stopped) && can_stop).then(stopped);
        let mut reservation = None;
        if held.is_none() && (placement == Placement::Choose || !slots::holds_slot(&self.stored)) {
            match self.begin().await? {
                Ok(spare) => reservation = spare,
                Err(wait) => held = Some(wait),
            }
        }
        if let Some(reservation) = &reservation {
            (placement, vm) = (Placement::Claim, Some(reservation.spare.clone()));
        }
        if let (Placement::Claim, Some(vm)) = (placement, vm) {
            let is_spare = vm.owner.is_some();
            self.claim(&vm).await?;
            if is_spare {
                cluster.metrics.spare_claimed();
            }
        }
        Ok(match (&self.status.vm_name, &self.status.machine) {
            (Some(name), Some(machine)) => {
                Placed::On { vm: self.key.sibling(name), machine: machine.clone().into(), held }
            }
            _ => {
                let lost =
                    || (Phase::Failed, diagnose::invalid("The status is incomplete", &"reset the session"));
                let (phase, finding) = held.unwrap_or_else(lost);
                Placed::Nowhere(phase, finding)
            }
        })
    }

    /// The VM that the status names. Anything but "ours, as expected" is checked with the API server.
    async fn named_vm(&mut self) -> Result<Option<Arc<Live>>, Error> {
        let Some(key) = self.status.vm_name.as_ref().map(|name| self.key.sibling(name)) else {
            return Ok(None);
        };
        if let Some(vm) = self.cluster.vms().get(&key).filter(|vm| vm.is_owned_by(&self.holder.uid)) {
            return Ok(Some(vm));
        }
        let vm = self.cluster.fetch(OwnedKind::VirtualMachine, &key).await?;
        // The VM may have been orphaned or collected because this session is being deleted.
        self.confirm().await?;
        Ok(vm)
    }

    /// The VM of a session that has lost its status, or that was made again after an orphaning delete.
    async fn earlier_vm(&self, has_history: bool) -> Result<Option<Arc<Live>>, Error> {
        let vms = self.cluster.vms();
        // With a history, a VM that the session owns and does not name is one that a reset has replaced.
        let owned = vms.tagged(&live::owned_by(&self.holder.uid)).into_iter();
        let owned = owned.filter(|vm| !has_history && !vm.terminating).max_by_key(|vm| vm.created);
        if owned.is_some() || self.status.ready_at.is_some() {
            return Ok(owned);
        }
        let mut namesakes =
            vms.tagged(&live::labelled(&self.key.namespace, &names::label_value(&self.key.name)));
        namesakes.sort_by_key(|vm| std::cmp::Reverse(vm.created));
        for vm in namesakes.iter().filter(|vm| !vm.terminating) {
            // The cache may not have seen it lose its owner yet.
            let fresh = self.cluster.fetch(OwnedKind::VirtualMachine, &vm.key).await?;
            if let Some(orphan) = fresh.filter(|vm| placement::is_adoptable(&self.holder, vm)) {
                return Ok(Some(orphan));
            }
        }
        Ok(None)
    }

    /// Takes a slot and records the start, or says what the session must wait for.
    async fn begin(&mut self) -> Result<Result<Option<Reservation<'a>>, (Phase, Finding)>, Error> {
        let cluster = self.cluster;
        let machine = match self.resolve_machine() {
            Ok(machine) => machine,
            Err(finding) if finding.reason == Reason::LabNotFound => {
                return Ok(Err((Phase::Pending, finding)));
            }
            Err(finding) => return Ok(Err((Phase::Failed, finding))),
        };
        let is_limited = slots::are_limited(cluster) && !slots::holds_slot(&self.stored);
        let _admission = if is_limited { Some(cluster.session_memory.admission.lock().await) } else { None };
        if let Some(wait) = is_limited.then(|| slots::wait(cluster, &self.key)).flatten() {
            return Ok(Err((Phase::Pending, wait)));
        }
        let mut reservation = None;
        if self.status.vm_name.is_none() {
            reservation = self.reserve_spare(&machine);
            let spare = reservation.as_ref().map(|reservation| &reservation.spare);
            let name = spare.map_or_else(
                || placement::cold_name(&self.holder, &self.status),
                |spare| spare.key.name.clone(),
            );
            self.status.start = Some(if spare.is_some() { Start::Warm } else { Start::Cold });
            // The spare's spelling of the same machine, so that none of its objects needs rewriting.
            self.status.machine = Some(spare.and_then(|spare| spare.machine()).unwrap_or(machine));
            report::name_vm(&mut self.status, &name);
        }
        report::begin(&mut self.status, self.session, self.now);
        self.write().await?;
        Ok(Ok(reservation))
    }

    fn resolve_machine(&self) -> Result<Machine, Finding> {
        // After a reset, a machine that never worked is resolved again, so that mending the Lab helps.
        let is_settled = self.status.started_at.is_some() || self.status.ready_at.is_some();
        if let Some(machine) = self.status.machine.as_ref().filter(|_| is_settled) {
            return Ok(machine.clone());
        }
        let machine =
            self.config.machine_for(self.lab.clone()?.as_deref(), self.session.spec.machine.as_ref());
        build::check(&self.cluster.site, &machine)?;
        Ok(machine)
    }

    fn reserve_spare(&self, machine: &Machine) -> Option<Reservation<'a>> {
        let memory = &self.cluster.session_memory;
        let mut reserved = memory.reserved.lock();
        let spare = pool::best_spare(
            self.cluster,
            &self.key.namespace,
            machine,
            |key| !reserved.contains(key),
            self.now,
        )?;
        reserved.insert(spare.key.clone());
        Some(Reservation { memory, spare })
    }

    /// One conditional write makes the VM, and with it everything that it owns, this session's.
    async fn claim(&mut self, vm: &Live) -> Result<(), Error> {
        self.cluster.pool_memory.note_claim(self.now);
        match self.cluster.patch(OwnedKind::VirtualMachine, &vm.key, &self.holder.claim(&vm.version)).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.cluster.fetch(OwnedKind::VirtualMachine, &vm.key).await?;
                Err(Error::Stale)
            }
            claimed => claimed.map(drop),
        }
    }
}
