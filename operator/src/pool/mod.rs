//! The LabPool controller, which counts, makes and removes spares. [`Spares`] boots each one.

pub mod autoscale;
mod observations;
pub mod plan;
pub mod sets;
pub mod spares;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Finding, Lab, LabPool, LabPoolStatus, OwnedKind, names};
use labyard_machine::objects::{Desired, Holder};
use labyard_machine::observed::Vm;
use labyard_machine::resolve::{ValidMachine, resolve_all};
use labyard_machine::{Installation, Key, problems};
use parking_lot::Mutex;

use self::plan::Backoff;
use self::spares::Spares;
use crate::availability::{Availability, Moment};
use crate::machine::{Index, Machines};
use crate::resources::{Store, Stored, Written};
use crate::runtime::api::Error;
use crate::runtime::events::Events;
use crate::runtime::queue::{Next, Turn};

/// A pool looks at all its spares at once, so changes within this time are taken together.
pub const BATCH: Duration = Duration::from_millis(100);

pub struct Context {
    pub installation: Arc<Installation>,
    pub availability: Arc<Availability>,
    pub pools: Arc<Store<LabPool>>,
    pub labs: Arc<Store<Lab>>,
    pub machines: Arc<Machines>,
    pub spares: Arc<Spares>,
    pub events: Arc<Events>,
    pub memory: Mutex<HashMap<Key, Memory>>,
}

/// What is kept of a pool between reconciles. Losing it costs a restarted backoff, or a spare too many for a moment.
#[derive(Default)]
pub struct Memory {
    backoff: Backoff,
    /// The name of a spare whose creation got no answer. Asking again under the same name cannot make two.
    unconfirmed: Option<String>,
}

pub async fn reconcile(context: Arc<Context>, key: Key, turn: Turn) -> Result<Next, Error> {
    let Some(moment) = context.availability.moment(&key.namespace)? else { return Ok(Next::NEVER) };
    let mut memory = context.memory.lock().remove(&key).unwrap_or_default();
    let stored = context.pools.cache.get(&key);
    let active =
        stored.as_ref().and_then(|stored| stored.valid()).filter(|pool| !names::is_paused(&pool.metadata));
    if active.is_none_or(|pool| pool.spec.autoscale.is_none()) {
        context.spares.observations.forget(&key);
    }
    match stored.as_deref() {
        Some(stored) if names::is_paused(stored.meta()) => Ok(Next::NEVER),
        Some(Stored::Valid(pool)) if pool.metadata.deletion_timestamp.is_none() => {
            let next = context.reconcile_pool(pool, &mut memory, turn, moment).await;
            context.memory.lock().insert(key, memory);
            next
        }
        Some(Stored::Malformed { meta, error }) => context.pools.report_malformed(meta, error).await,
        _ => Ok(Next::NEVER),
    }
}

impl Context {
    async fn reconcile_pool(
        &self,
        pool: &LabPool,
        memory: &mut Memory,
        turn: Turn,
        Moment { now, outage, .. }: Moment,
    ) -> Result<Next, Error> {
        let machines = self.resolve_machines(pool);
        let vms = self.machines.objects.vms_by(Index::Owner(&Holder::pool(pool).uid));
        let (fingerprint, fingerprints) = match &machines {
            Ok(all) => (
                Some(sets::fingerprint(all.iter().map(|it| &**it))),
                all.iter().map(|it| it.fingerprint()).collect(),
            ),
            Err(_) => (None, self.earlier_set(pool, &vms)),
        };
        let wanted = machines.is_ok().then_some(&*fingerprints);
        let states: Vec<_> =
            vms.iter().map(|vm| (vm.fingerprint.as_deref(), self.spares.state(vm, wanted))).collect();
        let hands = sets::deal(&fingerprints, &states);
        let spares: Vec<Vec<_>> =
            hands.iter().map(|hand| hand.iter().map(|&index| states[index].1.clone()).collect()).collect();

        let (key, observations) = (Key::of(&pool.metadata), &self.spares.observations);
        let seen = pool.spec.autoscale.map(|_| observations.read(&key, fingerprint.as_deref()));
        let demand = seen.as_ref().map(|seen| {
            let earlier = pool.status.as_ref().and_then(|status| status.demand.clone()).unwrap_or_default();
            autoscale::follow_demand(&earlier, seen, outage.map(|away| away.from..away.until).as_ref(), now)
        });
        let fades_at = demand.as_ref().filter(|demand| demand.spares > 0).map(|_| now + autoscale::RECHECK);
        let size = autoscale::size(&pool.spec, demand.as_ref(), now);

        let (wanted, burst) = (size.spares, self.installation.config.pool_burst.max(1) as usize);
        let plan = plan::decide(&spares, wanted, burst, &memory.backoff, now);
        memory.backoff = plan.backoff;
        // Refilling is background work, so that it never slows down the starts that empty the pool.
        let is_deferred = !plan.create.is_empty() && machines.is_ok() && !turn.allows_background;

        let apply = async {
            self.remove(plan.remove.iter().map(|&(place, index)| &*vms[hands[place][index]]).collect())
                .await?;
            match machines.as_ref().ok().filter(|_| !is_deferred) {
                Some(all) => {
                    self.refill(pool, plan.create.iter().map(|&place| &all[place]).collect(), memory, now)
                        .await
                }
                None => Ok(()),
            }
        };
        let result = apply.await;

        let error = result.as_ref().err().filter(|error| turn.is_failing && !matches!(error, Error::Stale));
        let problem = machines.err().or(error.map(problems::api_error));
        let ready = problem.unwrap_or_else(|| plan::finding(&spares, wanted, &memory.backoff));
        let old = pool.status.as_ref().map(|old| (old, &*old.conditions));
        let new = |conditions| LabPoolStatus {
            sized_by: Some(size.by),
            size_message: Some(size.message),
            demand,
            conditions,
            observed_generation: pool.metadata.generation,
            ..plan::counts(&spares, wanted)
        };
        let written = self.pools.write_ready(&self.events, pool, old, (ready, now), turn, new).await;
        if matches!(written, Ok(Written::Stored)) {
            observations.consume(&key, seen.map_or(0, |seen| seen.len()));
        }
        let next = Next::earliest(now, [pool.spec.next_change(now), memory.backoff.retry_at(), fades_at]);
        result.and(written).map(|written| next.defer(is_deferred || written == Written::Deferred))
    }

    fn resolve_machines(&self, pool: &LabPool) -> Result<Vec<ValidMachine>, Finding> {
        let namespace = pool.metadata.namespace.as_deref().unwrap_or_default();
        if !self.machines.objects.has_kubevirt(namespace) {
            return Err(problems::kubevirt_missing());
        }
        let lab = self.labs.named(namespace, pool.spec.lab.as_ref())?;
        let all = resolve_all(&self.installation.config, lab.as_deref(), pool.spec.machine.as_ref())
            .map_err(|error| problems::unprovisionable(&error))?;
        Ok(all.into_iter().map(|(_, machine)| machine).collect())
    }

    /// While its Lab cannot be had, the fingerprints of a pool's set are judged from its spares, so that none is taken
    /// for one too many. Empty unless they are named machines.
    fn earlier_set(&self, pool: &LabPool, vms: &[Arc<Vm>]) -> Vec<String> {
        let is_named = |vm: &&Arc<Vm>| {
            let machine = self.machines.objects.vms().get(&vm.meta.key).and_then(|stored| stored.machine());
            !vm.meta.is_terminating && machine.is_some_and(|machine| machine.private_network)
        };
        let mut all: Vec<_> = vms.iter().filter(is_named).filter_map(|vm| vm.fingerprint.clone()).collect();
        all.sort();
        let sets = pool.status.as_ref().map_or(1, |status| status.wanted.max(1).unsigned_abs() as usize);
        all.chunk_by(PartialEq::eq).flat_map(|alike| alike.iter().step_by(sets)).cloned().collect()
    }

    async fn remove(&self, vms: Vec<&Vm>) -> Result<(), Error> {
        for vm in vms {
            // A session may be claiming this very spare, which a UID precondition alone would not notice.
            self.machines.objects.delete(OwnedKind::VirtualMachine, &vm.meta, true).await?;
        }
        Ok(())
    }

    /// Creates halted VMs. Each is then reconciled as a spare, which makes the rest and starts it.
    async fn refill(
        &self,
        pool: &LabPool,
        machines: Vec<&ValidMachine>,
        memory: &mut Memory,
        now: Timestamp,
    ) -> Result<(), Error> {
        for machine in machines {
            let holder = Holder::pool(pool);
            // A name is never used twice, because a guest's token is derived from it.
            let name = memory
                .unconfirmed
                .get_or_insert_with(|| names::vm(&holder.name, &holder.uid, fastrand::u64(..)));
            let desired =
                Desired { key: Key::of(&pool.metadata).sibling(name), machine: machine.clone(), holder };
            match self.machines.objects.create(&desired.vm(&self.installation.config, false)).await {
                Ok(_) => {}
                Err(error) if error.is_conflict() => {
                    self.machines.objects.fetch(OwnedKind::VirtualMachine, &desired.key).await?;
                }
                Err(error) => {
                    let Some(message) = error.refusal() else { return Err(error) };
                    memory.backoff.note_failure(problems::refusal("VirtualMachine", message), now);
                    memory.unconfirmed = None;
                    break;
                }
            }
            memory.unconfirmed = None;
        }
        Ok(())
    }
}
