//! Boots each spare, and keeps its state for the pool that counts it and the sessions that may claim it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Config, LabPool, Machine, names};
use labyard_machine::boot::{Boot, Record};
use labyard_machine::objects::{Desired, Holder};
use labyard_machine::observed::Vm;
use labyard_machine::{Installation, Key, kubevirt};
use parking_lot::Mutex;

use super::autoscale::Observation;
use super::observations::Observations;
use super::plan::SpareState;
use super::sets;
use crate::availability::{Availability, Moment};
use crate::machine::{Index, Machines};
use crate::resources::Store;
use crate::runtime::api::Error;
use crate::runtime::queue::{Lane, Next, Turn};

pub struct Spares {
    installation: Arc<Installation>,
    availability: Arc<Availability>,
    machines: Arc<Machines>,
    pools: Arc<Store<LabPool>>,
    pool_lane: Arc<Lane>,
    /// Each spare's state at its last reconcile, and when its latest boot began.
    known: Mutex<HashMap<Key, (SpareState, Timestamp)>>,
    /// Spares that a session is about to claim, so that others need not race it.
    reserved: Mutex<HashSet<Key>>,
    pub(super) observations: Observations,
}

/// Keeps other sessions off a spare until it is dropped.
pub struct Reservation<'a> {
    spares: &'a Spares,
    pub vm: Arc<Vm>,
    /// What was known of it when it was reserved.
    earlier: Option<(SpareState, Timestamp)>,
}

impl Reservation<'_> {
    /// Tells the spare's pool that a session has chosen it.
    pub fn note_start(&self, moment: Moment) {
        let Some(owner) = &self.vm.meta.owner else { return };
        let (pool, observations) = (self.vm.meta.key.sibling(&owner.name), &self.spares.observations);
        let is_booting = is_on_first_boot(&self.vm, self.earlier.as_ref());
        if let Some(age) = age(&self.vm, moment).filter(|_| is_booting) {
            observations.add(&pool, Observation::StillBooting(age));
        }
        observations.add(&pool, Observation::Start(moment.now));
    }
}

/// Only then is a spare's age a boot time. One whose guest has restarted may be days old.
fn is_on_first_boot(vm: &Vm, known: Option<&(SpareState, Timestamp)>) -> bool {
    known.is_some_and(|(state, started_at)| *state != SpareState::Ready && *started_at == vm.meta.created)
}

/// `None` if the operator has been away since the spare was made, which would have held up its boot.
fn age(vm: &Vm, moment: Moment) -> Option<Duration> {
    let age = vm.meta.created.duration_until(moment.now).try_into().ok();
    age.filter(|_| vm.meta.created.as_second() >= moment.available_since.as_second())
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.spares.reserved.lock().remove(&self.vm.meta.key);
    }
}

/// A spare has no status, so its record is only when its boot began. One that was ready gets a whole deadline again.
pub fn record(vm: &Vm, known: Option<&(SpareState, Timestamp)>, now: Timestamp) -> Record {
    let started_at = match known {
        Some((SpareState::Ready, _)) => now,
        Some((_, started_at)) => *started_at,
        None => vm.meta.created,
    };
    Record { started_at: Some(started_at), ..Record::default() }
}

pub fn boot<'a>(record: &'a Record, machine: &'a Machine, config: &'a Config, moment: Moment) -> Boot<'a> {
    let Moment { now, available_since, .. } = moment;
    Boot {
        record,
        running: true,
        machine,
        drift: None,
        lab: Ok(None),
        member: None,
        config,
        available_since,
        now,
    }
}

impl Spares {
    pub fn new(
        installation: Arc<Installation>,
        availability: Arc<Availability>,
        machines: Arc<Machines>,
        pools: Arc<Store<LabPool>>,
        pool_lane: Arc<Lane>,
    ) -> Self {
        Self {
            installation,
            availability,
            machines,
            pools,
            observations: Observations::new(pool_lane.clone()),
            pool_lane,
            known: Mutex::default(),
            reserved: Mutex::default(),
        }
    }

    pub async fn reconcile(self: Arc<Self>, key: Key, turn: Turn) -> Result<Next, Error> {
        let Some(moment) = self.availability.moment(&key.namespace)? else { return Ok(Next::NEVER) };
        let stored = self.machines.objects.vms().get(&key);
        let spare = stored
            .and_then(|stored| Some((self.pool_of(stored.vm()?)?, stored.machine()?, stored.vm()?.clone())));
        let Some((pool, machine, vm)) = spare else {
            self.known.lock().remove(&key);
            return Ok(Next::NEVER);
        };
        let config = &self.installation.config;
        let record = record(&vm, self.known.lock().get(&key), moment.now);
        let desired = Desired { key: key.clone(), machine, holder: Holder::pool(&pool) };
        let boot = boot(&record, &desired.machine, config, moment);
        let (mut outcome, failure) = self.machines.reconcile(&[(&desired, boot)], turn.is_failing).await?;
        let Some(machine) = outcome.machines.pop() else { return Ok(Next::NEVER) };

        // A session that has claimed the VM meanwhile must give the guest's watcher its own goal again.
        if !self.machines.objects.vm(&key).is_some_and(|vm| self.is_free(&vm)) {
            self.machines.guests.wake_holder(&key);
        }
        let state = SpareState::of(&machine.assessment.state, &machine.observed, config);
        let earlier = self.known.lock().insert(key, (state.clone(), record.started_at.unwrap_or(moment.now)));
        let has_booted = state == SpareState::Ready && is_on_first_boot(&vm, earlier.as_ref());
        if let Some(age) = age(&vm, moment).filter(|_| has_booted) {
            self.observations.add(&Key::of(&pool.metadata), Observation::Booted(age));
        }
        if earlier.is_none_or(|(earlier, _)| earlier != state) {
            self.pool_lane.add_after(Key::of(&pool.metadata), super::BATCH);
        }
        failure.map_or(Ok(Next::earliest(moment.now, [machine.assessment.recheck_at])), Err)
    }

    /// The pool of a spare, unless either is being deleted: a claim on such a VM would succeed, and then lose it.
    /// A paused pool has no spares either.
    fn pool_of(&self, vm: &Vm) -> Option<Arc<LabPool>> {
        let owner = vm.meta.owner.as_ref().filter(|_| !vm.meta.is_terminating)?;
        let pool = self.pools.valid(&vm.meta.key.sibling(&owner.name))?;
        let is_active = pool.metadata.deletion_timestamp.is_none() && !names::is_paused(&pool.metadata);
        (pool.metadata.uid.as_ref() == Some(&owner.uid) && is_active).then_some(pool)
    }

    /// Whether this VM is a spare that a session may claim.
    pub fn is_free(&self, vm: &Vm) -> bool {
        self.pool_of(vm).is_some()
    }

    /// `wanted` has the fingerprints of the pool's machines, if they are known.
    pub(super) fn state(&self, vm: &Vm, wanted: Option<&[String]>) -> SpareState {
        if vm.meta.is_terminating {
            return SpareState::Terminating;
        }
        if vm.fingerprint.as_ref().is_none_or(|own| wanted.is_some_and(|wanted| !wanted.contains(own))) {
            return SpareState::Outdated;
        }
        let known = self.known.lock().get(&vm.meta.key).map(|(state, _)| state.clone());
        known.unwrap_or_else(|| SpareState::Booting { progress: 0, finding: kubevirt::starting() })
    }

    /// Reserves a ready spare of this machine, or else the one nearest to ready.
    pub fn reserve(&self, namespace: &str, machine: &Machine) -> Option<Reservation<'_>> {
        let spares =
            self.machines.objects.vms_by(Index::Spares { namespace, fingerprint: &machine.fingerprint() });
        let mut reserved = self.reserved.lock();
        let mut best: Option<(_, Arc<Vm>)> = None;
        for vm in spares.into_iter().filter(|vm| !reserved.contains(&vm.meta.key) && self.is_free(vm)) {
            let state = self.state(&vm, None);
            let rank = state.rank().map(|rank| (rank, Reverse(vm.meta.created)));
            if rank > best.as_ref().map(|(rank, _)| *rank) {
                best = rank.map(|rank| (rank, vm));
            }
            if state == SpareState::Ready {
                break;
            }
        }
        let (_, vm) = best?;
        reserved.insert(vm.meta.key.clone());
        let earlier = self.known.lock().get(&vm.meta.key).cloned();
        Some(Reservation { spares: self, vm, earlier })
    }

    /// Tells the pools of these machines that a session found no spare.
    pub fn note_cold_start<'a>(
        &self,
        namespace: &str,
        machines: impl Iterator<Item = &'a Machine>,
        now: Timestamp,
    ) {
        for pool in self.observations.pools_with(namespace, &sets::fingerprint(machines)) {
            self.observations.add(&pool, Observation::Start(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use labyard_api::OwnedKind;
    use labyard_machine::observed::ObservedObject;

    use super::*;

    #[test]
    fn the_age_of_a_spare_whose_guest_has_restarted_is_no_boot_time() {
        let stored = serde_yaml::from_str("metadata: {creationTimestamp: '1970-01-01T00:00:00Z'}").unwrap();
        let vm = ObservedObject::new(OwnedKind::VirtualMachine, &stored).vm().unwrap().clone();
        let booting = || SpareState::Booting { progress: 0, finding: kubevirt::starting() };
        let mut known = None;
        let first_boots =
            [(1, booting()), (40, SpareState::Ready), (9000, booting())].map(|(second, state)| {
                let record = record(&vm, known.as_ref(), Timestamp::from_second(second).unwrap());
                known = Some((state, record.started_at.unwrap()));
                is_on_first_boot(&vm, known.as_ref())
            });
        assert_eq!(first_boots, [true, false, false]);
    }
}
