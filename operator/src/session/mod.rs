//! The LabSession controller: read, decide, apply, report.
//!
//! [`course`] says whether the session goes on at all, [`placement`] which VM is its own, [`slots`] whether it
//! may run yet, [`lifetime`] when it expires, [`report`] what its status is and [`progress`] whether
//! writing that can wait. All six are pure.

mod course;
mod lifetime;
mod place;
mod placement;
mod progress;
mod report;
mod slots;
#[cfg(test)]
mod states;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Resource;
use kube::api::{DeleteParams, Preconditions};
use labyard_api::{
    Config, Finding, Lab, LabClass, LabSession, LabSessionStatus, OwnedKind, Phase, Reason, State,
};
use labyard_protocol::Setup;
use parking_lot::Mutex;

use self::course::Course;
use self::lifetime::{Clock, Limit};
use self::place::Placed;
pub use self::slots::wake_next_in_line;
use crate::build::{Blueprint, Holder};
use crate::cluster::{Cluster, Stored};
use crate::guest::{self, Contact};
use crate::machine::plan::Rules;
use crate::machine::{self, Outcome, Wish, live};
use crate::runtime::Key;
use crate::runtime::api::{Error, call};
use crate::runtime::events::Notice;
use crate::runtime::queue::Next;
use crate::webhook::outbox;
use crate::{class, controllers};

/// The longest that a reconcile waits on a guest, which it only does near an expiry.
const GUEST_PATIENCE: Duration = Duration::from_secs(3);
const BENEFIT_OF_DOUBT_SECONDS: u64 = 60;
/// How often to look again at what no watch covers: somebody else's object, a quota, a learner's activity.
const POLL: Duration = Duration::from_secs(5);

/// What this controller keeps between reconciles. Losing it costs a lost race or a repeated warning.
#[derive(Default)]
pub struct Memory {
    /// Spares that a reconcile is about to claim, so that others need not race it.
    reserved: Mutex<HashSet<Key>>,
    /// Held from counting the free slots to recording that one is taken.
    admission: tokio::sync::Mutex<()>,
    /// The expiry that each session's terminals were last warned of.
    warned: Mutex<HashMap<Key, Timestamp>>,
    /// When each start that is under way began.
    began: Mutex<HashMap<Key, Timestamp>>,
}

pub async fn reconcile(cluster: Arc<Cluster>, key: Key) -> Result<Next, Error> {
    let session = match cluster.sessions.get(&key).as_deref() {
        Some(Stored::Valid(session)) if session.metadata.deletion_timestamp.is_none() => session.clone(),
        Some(Stored::Malformed { meta, error }) => {
            return controllers::report_malformed::<LabSession>(&cluster, meta, error).await;
        }
        _ => {
            cluster.session_memory.warned.lock().remove(&key);
            cluster.session_memory.began.lock().remove(&key);
            return Ok(Next::Never);
        }
    };
    let pass = Pass {
        cluster: &cluster,
        config: &cluster.site.config,
        lab: cluster.lab(&key.namespace, session.spec.lab.as_ref()),
        class: class::of(&session.metadata).and_then(|class| cluster.valid(&class)),
        status: session.status.clone().unwrap_or_default(),
        holder: Holder::session(&session),
        stored: session.clone(),
        session: &session,
        is_confirmed: false,
        key,
        now: Timestamp::now(),
    };
    pass.run().await
}

/// One reconcile of one session.
struct Pass<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    key: Key,
    now: Timestamp,
    /// As it was when the pass began.
    session: &'a LabSession,
    /// As the API server has it, with this pass's writes.
    stored: Arc<LabSession>,
    /// The API server has vouched for `stored` during this pass.
    is_confirmed: bool,
    holder: Holder,
    lab: Result<Option<Arc<Lab>>, Finding>,
    class: Option<Arc<LabClass>>,
    /// The status as it is being worked out.
    status: LabSessionStatus,
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Next, Error> {
        let activity = self.ask_for_activity().await;
        let expiry =
            self.clock(activity).expiry(&self.status).filter(|expiry| expiry.limit != Limit::ClassEnd);
        match course::decide(self.session, expiry, self.config, self.now) {
            Course::End(finding) => self.end(finding).await,
            Course::GiveUp { remove_at } => self.give_up(remove_at).await,
            Course::Run { is_reset } => {
                if is_reset {
                    report::forget_machine(&mut self.status);
                }
                let mut times = self.run_machine().await?;
                let clock = self.clock(activity);
                let expiry = clock.expiry(&self.status);
                let (class_start, class_end) = (clock.latest_class_start(), clock.class_end);
                report::expiry(&mut self.status, expiry, class_start, class_end);
                match self.progress_waits_until() {
                    None => self.write().await?,
                    later => times.push(later),
                }
                self.remove_vms(self.status.vm_name.clone().as_deref()).await?;
                times.extend(self.warn_of_expiry(activity).await);
                Ok(Next::earliest(self.now, times))
            }
        }
    }

    fn lab(&self) -> Option<&Lab> {
        self.lab.as_ref().ok()?.as_deref()
    }

    fn clock(&self, activity: Option<Timestamp>) -> Clock<'_> {
        let class_start = self.class.as_ref().and_then(|class| class.spec.start());
        let class_end = self.class.as_ref().and_then(|class| class.spec.end());
        let warning = self.config.expiry_warning.to_std();
        Clock {
            session: self.session,
            lab: self.lab(),
            class_start,
            class_end,
            activity,
            warning,
            now: self.now,
        }
    }

    /// Returns the times at which to look again.
    async fn run_machine(&mut self) -> Result<Vec<Option<Timestamp>>, Error> {
        let (key, machine, held) = match self.place().await? {
            Placed::Nowhere(phase, finding) => {
                report::without_machine(&mut self.status, self.session, phase, finding, self.now);
                return Ok(Vec::new());
            }
            Placed::OutOfSight(finding) => {
                report::out_of_sight(&mut self.status, self.session, finding, self.now);
                return Ok(Vec::new());
            }
            Placed::On { vm, machine, held } => (vm, machine, held),
        };
        let proven = self.status.ready_guest.clone();
        let wish = Wish {
            blueprint: Blueprint { key: key.clone(), machine: &machine, holder: self.holder.clone() },
            running: held.is_none(),
            rules: Rules {
                drift: self.session.spec.drift.as_ref(),
                established: self.status.in_use == Some(true),
            },
            proven: proven.as_deref(),
            started_at: self.status.started_at.as_ref().map(|time| time.0),
        };
        let outcome = machine::apply(self.cluster, &wish, self.now).await?;
        for repaired in &outcome.repaired {
            let notice =
                Notice { is_warning: false, reason: Reason::Repaired, note: format!("Restored {repaired}.") };
            self.cluster.events.announce(self.session.object_ref(&()), notice);
        }
        let lab = self.lab.as_ref().map(Option::as_deref);
        let facts = report::Facts {
            session: self.session,
            lab,
            config: self.config,
            machine: &outcome,
            held,
            now: self.now,
        };
        report::with_machine(&mut self.status, facts);
        self.attend(&key, &outcome).await;
        let needs_polling = outcome.obstacle.is_some() || !outcome.drifted.is_empty();
        let deadline =
            course::start_deadline(&self.status, self.config).filter(|_| self.status.ready_guest.is_none());
        Ok(vec![outcome.open_until, deadline, needs_polling.then(|| self.now + POLL)])
    }

    async fn attend(&mut self, vm: &Key, outcome: &Outcome) {
        let (guests, phase) = (&self.cluster.guests, self.status.phase.unwrap_or_default());
        if phase == Phase::Failed && self.session.phase() != Phase::Failed {
            // A stage that ran out of time has no failure of its own, and its guest is about to go.
            let running = outcome.guest.as_ref().and_then(|guest| guest.running_stage());
            if let (Some(name), Some(contact)) = (running, &outcome.contact) {
                let log = guest::log_tail(contact, name).await;
                self.status
                    .stages
                    .iter_mut()
                    .filter(|stage| stage.name == name)
                    .for_each(|stage| stage.log.clone_from(&log));
            }
        }
        // Only a stored Ready lets the attendant go: if this pass's write fails, its report is needed again.
        let proven = self.session.status.as_ref().and_then(|status| status.ready_guest.as_ref());
        if proven.is_some() && proven == self.status.ready_guest.as_ref() {
            return guests.dismiss(vm);
        }
        let has_tools = |lab: &&Lab| {
            outcome.guest.as_ref().is_some_and(|guest| report::missing_tool(lab, guest).is_none())
        };
        let lab = self.lab().filter(|_| !report::has_used_disk(&self.status, outcome));
        let setup = lab.filter(has_tools).and_then(|lab| lab.spec.setup.clone()).map(|script| Setup {
            script,
            timeout_seconds: self.config.setup_timeout.seconds() * u64::from(self.config.time_scale.max(1)),
        });
        guests.attend(&self.cluster.site, vm, outcome, setup);
    }

    /// When to come back, if all that is new is progress, and that must give way to other sessions.
    fn progress_waits_until(&self) -> Option<Timestamp> {
        let old = self.stored.status.as_ref().filter(|_| self.stored.is_observed())?;
        let load = progress::Load {
            queued: self.cluster.queues.sessions.depth(),
            starting: self.cluster.session_memory.began.lock().len(),
        };
        progress::waits_until(old, &self.status, load, self.now)
    }

    async fn end(mut self, finding: Finding) -> Result<Next, Error> {
        report::ended(&mut self.status, self.session, finding, self.now);
        self.write().await?;
        self.cluster.session_memory.warned.lock().remove(&self.key);
        self.remove_vms(None).await?;
        let Some(due) = course::deletion_time(&self.stored, self.class.as_deref(), self.config) else {
            return Ok(Next::OnChange);
        };
        if self.now < due {
            return Ok(Next::At(due));
        }
        let is_owed = |notification| {
            self.config.webhooks.iter().any(|webhook| outbox::is_owed(notification, webhook, self.now))
        };
        if self.status.notifications.iter().any(is_owed) {
            return Ok(Next::OnChange);
        }
        let meta = &self.stored.metadata;
        let unchanged =
            Preconditions { uid: meta.uid.clone(), resource_version: meta.resource_version.clone() };
        let (api, params) = (
            self.cluster.api::<LabSession>(&self.key.namespace),
            DeleteParams::background().preconditions(unchanged),
        );
        match call("delete the session after its retention", api.delete(&self.key.name, &params)).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(Next::Never),
        }
    }

    async fn give_up(mut self, remove_at: Timestamp) -> Result<Next, Error> {
        self.status.vm_name.iter().for_each(|name| self.cluster.guests.dismiss(&self.key.sibling(name)));
        self.write().await?;
        if self.now < remove_at {
            return Ok(Next::At(remove_at));
        }
        self.remove_vms(None).await?;
        Ok(Next::OnChange)
    }

    /// Stores the status if it has changed, and announces what is new in it.
    async fn write(&mut self) -> Result<(), Error> {
        self.status.observed_generation = self.session.metadata.generation;
        if let Some(score) = self.lab().map(|lab| self.status.score_for(&lab.spec)) {
            self.status.score = score;
        }
        let lab = self.lab.as_ref().ok().and_then(Option::as_deref);
        outbox::record(&mut self.status, lab, &self.config.webhooks, self.now);
        let old = self.stored.status.clone().unwrap_or_default();
        if old != self.status {
            self.stored = self.cluster.write_status(&*self.stored, &old, &self.status).await?;
            self.is_confirmed = true;
            let notices = report::notices(&old, &self.status);
            self.cluster.metrics.session_changed(&old, &self.status, &notices, self.time_since_start(&old));
            for notice in notices {
                self.cluster.events.announce(self.session.object_ref(&()), notice);
            }
        }
        Ok(())
    }

    /// A stored time has whole seconds, and a warm start takes hundredths of one.
    fn time_since_start(&self, old: &LabSessionStatus) -> Duration {
        let mut began = self.cluster.session_memory.began.lock();
        if old.started_at != self.status.started_at {
            began.insert(self.key.clone(), self.now);
        }
        let exact = match self.status.phase {
            Some(Phase::Starting | Phase::Provisioning) => None,
            _ => began.remove(&self.key),
        };
        let since = exact.or(self.status.started_at.as_ref().map(|time| time.0)).unwrap_or(self.now);
        since.duration_until(Timestamp::now()).try_into().unwrap_or_default()
    }

    /// Makes sure that the session is as it was read, before something is done that cannot be undone.
    async fn confirm(&mut self) -> Result<(), Error> {
        if !self.is_confirmed {
            let fresh = self.cluster.refresh::<LabSession>(&self.key).await?;
            self.is_confirmed = fresh.is_some_and(|fresh| {
                fresh.metadata.resource_version == self.stored.metadata.resource_version
            });
        }
        if self.is_confirmed { Ok(()) } else { Err(Error::Stale) }
    }

    /// Deletes the session's VMs but one. Left to the garbage collector, they would wait their turn.
    async fn remove_vms(&mut self, keep: Option<&str>) -> Result<(), Error> {
        for vm in self.cluster.vms().tagged(&live::owned_by(&self.holder.uid)) {
            if !vm.terminating && Some(&*vm.key.name) != keep {
                self.confirm().await?;
                self.cluster.delete(OwnedKind::VirtualMachine, &vm, false).await?;
            }
        }
        Ok(())
    }

    /// How to reach the guest of a running session that is about to expire.
    fn expiring_guest(&self) -> Option<Contact> {
        let expiry = self.status.expires_at.as_ref()?.0;
        if self.now < self.clock(None).warning_time(expiry) || self.session.spec.state == Some(State::Stopped)
        {
            return None;
        }
        let vm = self.key.sibling(self.status.vm_name.as_ref().filter(|_| !self.session.is_ended())?);
        let address = self.cluster.owned(OwnedKind::Service).get(&vm)?.address()?;
        Some(Contact { address: (address, labyard_protocol::PORT).into(), token: self.cluster.token(&vm) })
    }

    /// When the learner last did something. Guests are asked only near an expiry, so a session at rest costs nothing.
    async fn ask_for_activity(&self) -> Option<Timestamp> {
        let timeout = self.session.idle_seconds(self.lab())?;
        let idle = match self.expiring_guest()?.agent().with_patience(GUEST_PATIENCE).state().await {
            Ok(state) => state.idle_seconds?,
            // Silence is no proof of idleness. If it lasts, the probe fails and the idle clock stops.
            Err(_) => timeout.saturating_sub(BENEFIT_OF_DOUBT_SECONDS),
        };
        self.now.checked_sub(Duration::from_secs(idle)).ok()
    }

    /// Returns the times at which to look again.
    async fn warn_of_expiry(&self, activity: Option<Timestamp>) -> Vec<Option<Timestamp>> {
        let Some(expiry) = self.clock(activity).expiry(&self.status) else { return Vec::new() };
        let warned = &self.cluster.session_memory.warned;
        let guest = self.expiring_guest();
        if let Some(guest) = guest.as_ref().filter(|_| warned.lock().get(&self.key) != Some(&expiry.at))
            && guest.agent().with_patience(GUEST_PATIENCE).notify(&expiry.warning(self.now)).await.is_ok()
        {
            warned.lock().insert(self.key.clone(), expiry.at);
        }
        vec![Some(expiry.at), Some(self.clock(None).warning_time(expiry.at)), guest.map(|_| self.now + POLL)]
    }
}
