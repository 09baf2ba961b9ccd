//! One spare: booting it, judging how near to ready it is, and whether a session may take it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Finding, LabPool, Machine, Reason};

use super::plan::{Probe, Spare, Standing};
use crate::build::{Blueprint, Holder};
use crate::cluster::Cluster;
use crate::machine::live::{self, Live};
use crate::machine::plan::Rules;
use crate::machine::{self, Wish, diagnose};
use crate::runtime::Key;
use crate::runtime::api::Error;
use crate::runtime::queue::Next;

const OBSTACLE_POLL: Duration = Duration::from_secs(30);

/// The pool of a spare, unless either is on its way out: a claim on a dying VM would succeed, and then lose it.
fn pool_of(cluster: &Cluster, vm: &Live) -> Option<Arc<LabPool>> {
    let owner = vm.owner.as_ref().filter(|_| !vm.terminating)?;
    let pool = cluster.valid::<LabPool>(&vm.key.sibling(&owner.name))?;
    (pool.metadata.uid.as_ref() == Some(&owner.uid) && pool.metadata.deletion_timestamp.is_none())
        .then_some(pool)
}

pub fn is_free(cluster: &Cluster, vm: &Live) -> bool {
    pool_of(cluster, vm).is_some()
}

pub async fn reconcile_spare(cluster: Arc<Cluster>, key: Key) -> Result<Next, Error> {
    let (obstacles, probes) = (&cluster.pool_memory.obstacles, &cluster.pool_memory.probes);
    let spare = cluster.vms().get(&key).and_then(|vm| Some((pool_of(&cluster, &vm)?, vm.machine()?, vm)));
    let Some((pool, machine, vm)) = spare else {
        obstacles.lock().remove(&key);
        probes.lock().remove(&key);
        return Ok(Next::Never);
    };
    let now = Timestamp::now();
    let probe = probe(&cluster, &vm, now);
    probes.lock().insert(key.clone(), probe);
    let blueprint = Blueprint { key: key.clone(), machine: &machine, holder: Holder::pool(&pool) };
    let outcome = machine::apply(
        &cluster,
        &Wish { blueprint, running: true, rules: Rules::default(), proven: None, started_at: None },
        now,
    )
    .await?;
    cluster.guests.attend(&cluster.site, &key, &outcome, None);
    // If a session has claimed the VM meanwhile, it must give the guest its own errand again.
    if !cluster.vms().get(&key).is_some_and(|vm| is_free(&cluster, &vm)) {
        cluster.wake_holder(&key);
    }
    let previous = match outcome.obstacle.clone() {
        Some(obstacle) => obstacles.lock().insert(key, obstacle),
        None => obstacles.lock().remove(&key),
    };
    if previous != outcome.obstacle {
        cluster.queues.pools.add(Key::of(&pool.metadata));
    }
    Ok(Next::earliest(now, [outcome.open_until, outcome.obstacle.map(|_| now + OBSTACLE_POLL)]))
}

fn probe(cluster: &Cluster, live: &Live, now: Timestamp) -> Probe {
    let before = cluster.pool_memory.probes.lock().get(&live.key).copied().unwrap_or_default();
    before.after(live.vm().is_some_and(|vm| vm.finding.holds == Some(true)), now)
}

/// `fingerprint` is that of the machine that is wanted, if it is known.
pub fn assess(cluster: &Cluster, live: &Live, fingerprint: Option<&str>, now: Timestamp) -> Spare {
    let config = &cluster.site.config;
    let settled = |standing| Spare { standing, deadline: None };
    let Some(vm) = live.vm().filter(|_| !live.terminating) else { return settled(Standing::Terminating) };
    if vm.fingerprint.is_none() || fingerprint.is_some_and(|wanted| vm.fingerprint.as_deref() != Some(wanted))
    {
        return settled(Standing::Outdated);
    }
    let instance = cluster.instances.get(&live.key).filter(|instance| !instance.terminating);
    let guest = instance.and_then(|instance| cluster.guests.report(&live.key, &instance.uid));
    if let Some(failure) = guest.as_ref().and_then(|guest| guest.failure()) {
        return settled(Standing::Broken(failure));
    }
    let is_probed = vm.finding.holds == Some(true);
    let shortfall = match &guest {
        Some(guest) => guest.shortfall(config.network.allow_unenforced_policies),
        None => Some(if is_probed { diagnose::starting() } else { vm.finding.clone() }),
    };
    let obstacle = cluster.pool_memory.obstacles.lock().get(&live.key).cloned();
    let Some(finding) = obstacle.or(shortfall).or((!is_probed).then(|| vm.finding.clone())) else {
        return settled(Standing::Ready);
    };

    // A new leader has no reports yet, and must not take that for a failure of spares that pass their probe.
    let deadline = probe(cluster, live, now).deadline(live.created, config.start_deadline.to_std());
    if deadline.is_some_and(|deadline| deadline <= now) {
        let reason = if finding.reason.is_problem() { finding.reason } else { Reason::StartDeadlineExceeded };
        let message = format!("A spare was not ready after {}. {}", config.start_deadline, finding.message);
        return settled(Standing::Broken(Finding::no(reason, message)));
    }
    let milestones =
        [!finding.reason.is_problem(), !vm.is_halted, vm.finding.reason == Reason::Booting, guest.is_some()];
    let stages = if is_probed {
        labyard_protocol::STAGES.len() + 2
    } else {
        guest.map_or(0, |guest| guest.stages_done())
    };
    let progress = milestones.into_iter().filter(|&reached| reached).count() + stages;
    Spare { standing: Standing::Booting { progress, finding }, deadline }
}

/// A ready spare of this machine, or else the one nearest to ready.
pub fn best_spare(
    cluster: &Cluster,
    namespace: &str,
    machine: &Machine,
    is_unreserved: impl Fn(&Key) -> bool,
    now: Timestamp,
) -> Option<Arc<Live>> {
    let mut best = None;
    for vm in cluster.vms().tagged(&live::spares(namespace, &machine.fingerprint())) {
        if !is_unreserved(&vm.key) || !is_free(cluster, &vm) {
            continue;
        }
        let standing = assess(cluster, &vm, None, now).standing;
        if standing == Standing::Ready {
            return Some(vm);
        }
        let Some(rank) = standing.rank().map(|rank| (rank, std::cmp::Reverse(vm.created))) else { continue };
        if best.as_ref().is_none_or(|(best, _)| rank > *best) {
            best = Some((rank, vm));
        }
    }
    best.map(|(_, vm)| vm)
}
