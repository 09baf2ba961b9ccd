//! The LabSession controller. A reconcile observes, plans, applies, and writes status last, also after an error.
//!
//! This file has the I/O, with [`lookup`], [`room`] and [`give_way`]. The decisions are pure: [`plan`] says what to do and [`status`] what to
//! report, with the help of `lifetime`, `placement`, `retention`, `slots`, `disks` and `succession`.

pub mod disks;
mod entries;
mod give_way;
pub mod lifetime;
mod lookup;
mod notices;
pub mod placement;
pub mod plan;
mod retention;
mod room;
pub mod slots;
pub mod status;
mod succession;
mod transition;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::Resource;
use kube::api::{DeleteParams, Patch, Preconditions};
use labyard_api::{
    Lab, LabClass, LabSession, LabSessionStatus, Machine, OwnedKind, Phase, Reason, State, names,
};
use labyard_machine::objects::Holder;
use labyard_machine::{Installation, Key, problems, quota, recorded};
use labyard_protocol::Agent;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::disks::Disks;
use self::lookup::Locks;
use self::plan::{Action, Answers, Observed, Plan};
use crate::availability::Availability;
use crate::machine::{Index, Machines, Reconciled};
use crate::metrics::Metrics;
use crate::pool::spares::Spares;
use crate::resources::{Store, Stored, class_of};
use crate::results::Results;
use crate::runtime::api::{Error, call, patch_params};
use crate::runtime::events::{Events, Notice};
use crate::runtime::queue::{Next, Turn};

const DISK: OwnedKind = OwnedKind::PersistentVolumeClaim;
/// The longest that a reconcile waits on a guest, which it only does near an expiry.
const GUEST_PATIENCE: Duration = Duration::from_secs(3);
/// How much longer a session lives each time that its guest does not say how idle it is.
const BENEFIT_OF_DOUBT_SECONDS: u64 = 60;

pub struct Context {
    pub installation: Arc<Installation>,
    pub availability: Arc<Availability>,
    pub sessions: Arc<Store<LabSession>>,
    pub labs: Arc<Store<Lab>>,
    pub classes: Arc<Store<LabClass>>,
    pub results: Arc<Results>,
    pub machines: Arc<Machines>,
    pub spares: Arc<Spares>,
    pub events: Arc<Events>,
    pub metrics: Metrics,
    pub memory: Memory,
}

/// What is kept between reconciles. Losing it costs a repeated warning and a less exact metric.
#[derive(Default)]
pub struct Memory {
    /// Held from counting the free slots to recording that one is taken.
    admission: tokio::sync::Mutex<()>,
    /// The expiry that each session's terminals were last warned of.
    warned: Mutex<HashMap<Key, Timestamp>>,
    /// When each start that is under way began. A status has whole seconds, and a warm start takes hundredths of one.
    began: Mutex<HashMap<Key, Timestamp>>,
    refusals: Mutex<give_way::Refusals>,
    /// Held from choosing kept disks to deleting them, so that no two sessions count on the same room.
    giving_way: tokio::sync::Mutex<()>,
}

pub async fn reconcile(context: Arc<Context>, key: Key, turn: Turn) -> Result<Next, Error> {
    // Observe.
    let Some(moment) = context.availability.moment(&key.namespace)? else { return Ok(Next::NEVER) };
    let session = match context.sessions.cache.get(&key).as_deref() {
        Some(stored) if names::is_paused(stored.meta()) => return Ok(Next::NEVER),
        Some(Stored::Valid(session)) if session.metadata.deletion_timestamp.is_none() => session.clone(),
        Some(Stored::Malformed { meta, error }) => {
            return context.sessions.report_malformed(meta, error).await;
        }
        _ => {
            context.memory.warned.lock().remove(&key);
            context.memory.began.lock().remove(&key);
            context.memory.refusals.lock().remove(&key);
            return Ok(Next::NEVER);
        }
    };
    let uid = session.metadata.uid.as_deref().unwrap_or_default();
    // A session that has just been restored must not start, if its result says that it has ended.
    if session.status.is_none() && names::identity(&session.metadata) != uid {
        context.results.refresh(&session).await?;
    }
    let (config, objects) = (&context.installation.config, &context.machines.objects);
    let lab = context.labs.named(&key.namespace, session.spec.lab.as_ref());
    let class = class_of(&session.metadata).and_then(|class| context.classes.valid(&class));
    let class_end = |class| context.availability.class_end(class, moment, config.expiry_warning.to_std());
    let mut observed = Observed {
        session: &session,
        lab: lab.as_ref().map(Option::as_deref),
        class: class.as_deref(),
        // A review is mostly wanted after its class has ended.
        class_end: class.as_deref().filter(|_| !session.is_review()).and_then(class_end),
        config,
        moment,
        has_kubevirt: objects.has_kubevirt(&key.namespace),
        vms: objects.vms_by(Index::Owner(uid)),
        disks: Disks {
            named: recorded::vms(&session).filter_map(|vm| objects.disk(&vm)).collect(),
            kept: objects.disks_kept_by(uid),
        },
        result: context.results.of(&session),
        activity: None,
        warned: context.memory.warned.lock().get(&key).copied(),
        answers: Answers::default(),
    };
    observed.activity = context.ask_for_activity(&observed).await;

    // Plan and apply: first for the session itself, then for each of its machines.
    let mut stored = session.clone();
    let (plan, mut failure) = match context.plan_and_apply(&mut observed, &mut stored).await {
        Ok(applied) => applied,
        Err(error) if matches!(error, Error::Stale) || !turn.is_failing => return Err(error),
        Err(error) => {
            let status = stored.status.clone().unwrap_or_default();
            let status = status::after_error(&observed, status, problems::api_error(&error));
            context.write_status(&stored, &status, moment.now).await?;
            return Err(error);
        }
    };
    let lasting_error = failure.as_ref().filter(|_| turn.is_failing).map(problems::api_error);
    let records = status::boot_records(&plan.status);
    let (mut outcome, error) =
        context.machines.reconcile(&plan.boots(&observed, &records), turn.is_failing).await?;
    for machine in &mut outcome.machines {
        machine.observed.error = machine.observed.error.take().or(lasting_error.clone());
        if !observed.is_inheriting() {
            context.announce_repairs(&session, machine);
        }
    }
    let room = context.make_room(&key, refused_disk(&observed, &plan, &outcome.machines)).await;
    failure = failure.or(error).or(room.err());

    if observed.is_result_due() && context.sessions.valid(&key).is_some() {
        failure = failure.or(context.results.store(&session).await.err());
    }

    // Write status.
    let (status, times) = status::compute(&observed, plan, &outcome);
    let is_progress = stored.status.as_ref().is_some_and(|old| status::is_only_progress(old, &status));
    let is_deferred = is_progress && !turn.allows_background;
    if !is_deferred {
        context.write_status(&stored, &status, moment.now).await?;
    }
    // An ended session that waits for nothing is not worth a periodic look.
    let is_settled = session.phase() == Phase::Ended && observed.vms.is_empty();
    let next = match Next::earliest(moment.now, times) {
        next if next == Next::ON_CHANGE && is_settled => Next::NEVER,
        next => next.defer(is_deferred),
    };
    failure.map_or(Ok(next), Err)
}

/// A machine whose disk a quota has no room for, and by how much each of its lines is exceeded.
fn refused_disk<'a>(
    observed: &'a Observed<'_>,
    plan: &'a Plan,
    machines: &'a [Reconciled],
) -> Option<(&'a Machine, Vec<(&'a str, u64)>)> {
    if let Some(Some(lack)) = &observed.answers.room {
        return Some((
            lack.persistent.as_ref()?,
            lack.excess.iter().map(|(line, over)| (&**line, *over)).collect(),
        ));
    }
    plan.machines.iter().zip(machines).find_map(|(desired, machine)| {
        Some((&*desired.machine, quota::excess(machine.observed.disk_refusal.as_ref()?)?))
    })
}

impl Context {
    /// Plans, and carries out the plan's actions. `stored` is kept as the API server has the session.
    /// An earlier VM that cannot be deleted holds nothing else up, so that error is returned beside the plan.
    async fn plan_and_apply(
        &self,
        observed: &mut Observed<'_>,
        stored: &mut Arc<LabSession>,
    ) -> Result<(Plan, Option<Error>), Error> {
        let mut locks = Locks::default();
        let mut plan = loop {
            match plan::plan(observed) {
                Ok(plan) => break plan,
                Err(question) => self.answer(question, observed, &mut locks).await?,
            }
        };
        let (key, objects) = (Key::of(&stored.metadata), &self.machines.objects);
        // Sessions that were made during an outage all start at its end, which says nothing of their pace.
        let created = stored.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        let is_demand = observed.moment.outage.is_none_or(|away| !(away.from..away.until).contains(&created));
        let mut failure = None;
        for action in std::mem::take(&mut plan.actions) {
            match action {
                Action::RecordStart => {
                    plan.status = status::finish(plan.status, observed);
                    *stored = self.write_status(stored, &plan.status, observed.moment.now).await?;
                    locks.admission = None;
                    // Here and not at the claim, which may conflict and be made again by a later reconcile.
                    if is_demand && observed.answers.spares.is_some() {
                        let machines = recorded::machines(&plan.status).filter_map(|entry| entry.machine);
                        match locks.spares.first() {
                            Some(spare) => spare.note_start(observed.moment),
                            None => {
                                self.spares.note_cold_start(&key.namespace, machines, observed.moment.now)
                            }
                        }
                    }
                }
                Action::Claim(vm, holder) => {
                    let patch = holder.claim_patch(&vm.meta.version);
                    let claimed = objects.patch(OwnedKind::VirtualMachine, &vm.meta.key, &patch).await;
                    objects.or_stale(OwnedKind::VirtualMachine, &vm.meta.key, claimed).await?;
                    if vm.meta.owner.is_some() {
                        self.metrics.spare_claimed();
                    }
                }
                Action::DeleteVm(vm) => {
                    self.sessions.confirm(&key, Some(stored)).await?;
                    match objects.delete(OwnedKind::VirtualMachine, &vm.meta, false).await {
                        Err(error) if error.is_answer() && !plan.machines.is_empty() => failure = Some(error),
                        deleted => deleted?,
                    }
                }
                Action::KeepDisk(disk) => {
                    let patch = Holder::session(stored).keep_disk_patch(&disk.version);
                    objects.or_stale(DISK, &disk.key, objects.patch(DISK, &disk.key, &patch).await).await?;
                }
                Action::DeleteDisk(disk) => {
                    self.sessions.confirm(&key, Some(stored)).await?;
                    objects.delete(DISK, &disk, true).await?;
                }
                Action::StopIdle => {
                    *stored = self.mark_idle(stored, Some("true"), json!({"state": State::Stopped})).await?
                }
                Action::ForgetIdleStop => *stored = self.mark_idle(stored, None, json!({})).await?,
                Action::DeleteSession => self.delete(stored).await?,
                Action::StopWatchingGuest(vm) => self.machines.guests.stop_watching(&vm),
                Action::Warn(expiry) => {
                    let warning = expiry.warning(observed.moment.now, observed.timing().is_extendable());
                    let agents = self.agents(observed.session);
                    if join_all(agents.iter().map(|agent| agent.notify(&warning)))
                        .await
                        .iter()
                        .any(Result::is_ok)
                    {
                        self.memory.warned.lock().insert(key.clone(), expiry.at);
                    }
                }
            }
        }
        Ok((plan, failure))
    }

    /// Sets or removes [`names::STOPPED_IDLE`] and patches the spec, unless the session has changed since it was read.
    async fn mark_idle(
        &self,
        session: &LabSession,
        mark: Option<&str>,
        spec: Value,
    ) -> Result<Arc<LabSession>, Error> {
        let (key, version) = (Key::of(&session.metadata), &session.metadata.resource_version);
        let metadata = json!({"resourceVersion": version, "annotations": {names::STOPPED_IDLE: mark}});
        let (api, patch) =
            (self.sessions.api(&key.namespace), Patch::Merge(json!({"metadata": metadata, "spec": spec})));
        match call("record whether the session is idle", api.patch(&key.name, &patch_params(), &patch)).await
        {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.sessions.refresh(&key).await.and(Err(Error::Stale))
            }
            written => Ok(self.sessions.remember(written?)),
        }
    }

    async fn delete(&self, session: &LabSession) -> Result<(), Error> {
        let (meta, key) = (&session.metadata, Key::of(&session.metadata));
        let unchanged =
            Preconditions { uid: meta.uid.clone(), resource_version: meta.resource_version.clone() };
        let (api, params) =
            (self.sessions.api(&key.namespace), DeleteParams::background().preconditions(unchanged));
        match call("delete the session after its retention", api.delete(&key.name, &params)).await {
            Err(error) if error.is_conflict() => self.sessions.confirm(&key, Some(session)).await,
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Stores the status if it has changed, and announces and counts what is new in it.
    async fn write_status(
        &self,
        stored: &Arc<LabSession>,
        new: &LabSessionStatus,
        now: Timestamp,
    ) -> Result<Arc<LabSession>, Error> {
        let old = stored.status.clone().unwrap_or_default();
        if old == *new {
            return Ok(stored.clone());
        }
        let written = self.sessions.write_status(stored, &old, new).await?;
        let notices = notices::between(&old, new);
        self.metrics.session_changed(
            &old,
            new,
            &notices,
            self.time_since_start(Key::of(&stored.metadata), &old, new, now),
        );
        notices.into_iter().for_each(|notice| self.events.announce(stored.object_ref(&()), notice));
        Ok(written)
    }

    fn time_since_start(
        &self,
        key: Key,
        old: &LabSessionStatus,
        new: &LabSessionStatus,
        now: Timestamp,
    ) -> Duration {
        let mut began = self.memory.began.lock();
        if old.started_at != new.started_at {
            began.insert(key.clone(), now);
        }
        let exact = match new.phase {
            Some(Phase::Starting | Phase::Provisioning) => None,
            _ => began.remove(&key),
        };
        let since = exact.or(new.started_at.as_ref().map(|time| time.0)).unwrap_or(now);
        since.duration_until(Timestamp::now()).try_into().unwrap_or_default()
    }

    fn announce_repairs(&self, session: &LabSession, machine: &Reconciled) {
        for repaired in &machine.repaired {
            let notice =
                Notice { is_warning: false, reason: Reason::Repaired, note: format!("Restored {repaired}.") };
            self.events.announce(session.object_ref(&()), notice);
        }
    }

    fn agents(&self, session: &LabSession) -> Vec<Agent> {
        let contacts = recorded::vms(session).filter_map(|vm| self.machines.contact(&vm));
        contacts.map(|contact| contact.agent().with_patience(GUEST_PATIENCE)).collect()
    }

    /// When the learner last did something, on any machine. Guests are asked only near an expiry, so a session at rest costs nothing.
    async fn ask_for_activity(&self, observed: &Observed<'_>) -> Option<Timestamp> {
        let timeout = observed.session.idle_seconds(observed.lab.ok().flatten())?;
        observed.timing().expiry_in_warning()?;
        let agents = self.agents(observed.session);
        let states = join_all(agents.iter().map(Agent::state)).await;
        let idle = states.into_iter().filter_map(|state| match state {
            Ok(state) => state.idle_seconds,
            // Silence is no proof of idleness. If it lasts, the probe fails and the idle clock stops.
            Err(_) => Some(timeout.saturating_sub(BENEFIT_OF_DOUBT_SECONDS)),
        });
        let idle = idle.min()?;
        observed.moment.now.checked_sub(Duration::from_secs(idle)).ok()
    }

    /// The sessions of a namespace that are waiting for a slot and can have one now.
    pub fn next_in_line(&self, namespace: &str) -> Vec<Key> {
        let line = self.line(namespace, None);
        line.into_iter().filter(|(_, wait)| wait.is_none()).map(|(key, _)| key).collect()
    }
}
