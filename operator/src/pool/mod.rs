//! The LabPool controller, which counts, makes and removes spares, and the controller that boots each one.

mod plan;
mod spare;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::{Finding, LabPool, LabPoolStatus, Machine, OwnedKind, names};
use parking_lot::Mutex;

use self::plan::{Pace, Probe, Spare};
pub use self::spare::{best_spare, is_free, reconcile_spare};
use crate::build::{self, Blueprint, Holder};
use crate::cluster::{Cluster, Stored};
use crate::machine::{diagnose, live};
use crate::runtime::Key;
use crate::runtime::api::Error;
use crate::runtime::queue::Next;
use crate::{controllers, status};

/// What this controller keeps between reconciles. Losing it costs a restarted back-off, or a spare that was rebooting.
#[derive(Default)]
pub struct Memory {
    pools: Mutex<HashMap<Key, PoolMemory>>,
    /// What keeps each spare from starting.
    obstacles: Mutex<HashMap<Key, Finding>>,
    probes: Mutex<HashMap<Key, Probe>>,
    last_claim: Mutex<Option<Timestamp>>,
}

#[derive(Clone, Default)]
struct PoolMemory {
    pace: Pace,
    /// A spare whose creation got no answer. Asking again under the same name cannot make two.
    unconfirmed: Option<String>,
}

impl Memory {
    pub fn note_claim(&self, now: Timestamp) {
        *self.last_claim.lock() = Some(now);
    }
}

pub async fn reconcile(cluster: Arc<Cluster>, key: Key) -> Result<Next, Error> {
    let memories = &cluster.pool_memory.pools;
    let mut memory = memories.lock().remove(&key).unwrap_or_default();
    match cluster.pools.get(&key).as_deref() {
        Some(Stored::Valid(pool)) if pool.metadata.deletion_timestamp.is_none() => {
            let next = tend(&cluster, pool, &mut memory, Timestamp::now()).await;
            memories.lock().insert(key, memory);
            next
        }
        Some(Stored::Malformed { meta, error }) => {
            controllers::report_malformed::<LabPool>(&cluster, meta, error).await
        }
        _ => Ok(Next::Never),
    }
}

async fn tend(
    cluster: &Cluster,
    pool: &LabPool,
    memory: &mut PoolMemory,
    now: Timestamp,
) -> Result<Next, Error> {
    let (key, holder) = (Key::of(&pool.metadata), Holder::pool(pool));
    let machine = resolve_machine(cluster, pool, &key);
    let fingerprint = machine.as_ref().ok().map(Machine::fingerprint);
    let vms = cluster.vms().tagged(&live::owned_by(&holder.uid));
    let spares: Vec<Spare> =
        vms.iter().map(|vm| spare::assess(cluster, vm, fingerprint.as_deref(), now)).collect();

    let wanted = pool.spec.size_at(now);
    let burst = cluster.site.config.pool_burst.max(1) as usize;
    let last_claim = *cluster.pool_memory.last_claim.lock();
    let plan = plan::decide(&spares, wanted, burst, &mut memory.pace, last_claim, now);
    for &index in &plan.remove {
        // A session may be claiming this very spare, which a UID precondition would not notice.
        cluster.delete(OwnedKind::VirtualMachine, &vms[index], true).await?;
    }
    if let Ok(machine) = &machine {
        for _ in 0..plan.create {
            if let Some(refusal) = create_spare(cluster, &key, &holder, machine, memory).await? {
                memory.pace.note_failure(refusal, now);
                break;
            }
        }
    }
    let finding = machine.err().unwrap_or_else(|| plan::finding(&spares, wanted, &memory.pace));
    let old = pool.status.as_ref().map(|old| (old, &*old.conditions));
    let new = |conditions| LabPoolStatus {
        conditions,
        observed_generation: pool.metadata.generation,
        ..plan::count(&spares, wanted)
    };
    status::write(cluster, pool, old, finding, now, new).await?;
    let deadlines = spares.iter().map(|spare| spare.deadline);
    Ok(Next::earliest(
        now,
        deadlines.chain([pool.spec.next_change(now), plan.resume_at, memory.pace.retry_at()]),
    ))
}

fn resolve_machine(cluster: &Cluster, pool: &LabPool, key: &Key) -> Result<Machine, Finding> {
    if !cluster.has_kubevirt() {
        return Err(diagnose::kubevirt_missing());
    }
    let lab = cluster.lab(&key.namespace, pool.spec.lab.as_ref())?;
    let machine = cluster.site.config.machine_for(lab.as_deref(), pool.spec.machine.as_ref());
    build::check(&cluster.site, &machine)?;
    Ok(machine)
}

/// Returns the API server's refusal, if that is its answer.
async fn create_spare(
    cluster: &Cluster,
    pool: &Key,
    holder: &Holder,
    machine: &Machine,
    memory: &mut PoolMemory,
) -> Result<Option<Finding>, Error> {
    // A name is never used twice, because a guest's token is derived from it.
    let name =
        memory.unconfirmed.get_or_insert_with(|| names::vm(&holder.name, &holder.uid, fastrand::u64(..)));
    let blueprint = Blueprint { key: pool.sibling(name), machine, holder: holder.clone() };
    let refusal = match cluster
        .create(OwnedKind::VirtualMachine, &blueprint.key, &build::virtual_machine(&blueprint, false))
        .await
    {
        Ok(_) => None,
        Err(error) if error.is_conflict() => {
            cluster.fetch(OwnedKind::VirtualMachine, &blueprint.key).await?;
            None
        }
        Err(error) => match error.refusal() {
            Some(message) => Some(diagnose::refusal("VirtualMachine", message)),
            None => return Err(error),
        },
    };
    memory.unconfirmed = None;
    Ok(refusal)
}
