//! A machine's way from no VM to Ready, as a state machine. Sessions and spares both go through it.
//!
//! ```text
//! Starting -> Booting -> Provisioning -> SettingUp -> Ready <-> Unresponsive
//!    ^                                                  |
//!    +--------------- the instance is lost -------------+
//! ```
//!
//! `Booting` can become `Stuck`, any state before Ready `Blocked`, `Failed` or `Overdue`, and any state `Stopping`,
//! then `Stopped`. The state is never stored. It is worked out from a small [`Record`] and from what is [`Observed`], so an operator
//! that dies between two writes carries on where it was.
//!
//! For each [`Step`] in turn the caller asks for an [`Action`], carries it out and updates what is observed.
//! Then [`Boot::assess`] gives the state, the conditions and the new record. For all the machines of a session,
//! [`assess_together`] does, and has each `Waiting` wherever it is ahead of the others.

mod model;
mod together;

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Config, Drift, Finding, Lab, Machine, Reason};
use labyard_protocol::Setup;

pub use self::model::{Action, Assessment, Observed, Record, State, Step};
use self::together::Gates;
pub use self::together::{Member, assess_together};
use crate::guest::{Goal, Report};
use crate::kubevirt;
use crate::objects::{Egress, PROBE_TOLERANCE, Part};
use crate::observed::{BootAnnotations, Instance, Milestones};

/// How often to look again at what no watch reports: another's object, a quota, a request for an earlier agent.
const POLL: Duration = Duration::from_secs(5);

/// All that a boot depends on, besides what is observed.
#[derive(Clone, Copy)]
pub struct Boot<'a> {
    pub record: &'a Record,
    /// False if the guest is to be stopped.
    pub running: bool,
    pub machine: &'a Machine,
    pub drift: Option<&'a Drift>,
    /// The Lab whose tools and setup the guest needs, or why it cannot be had. A spare has none.
    pub lab: Result<Option<&'a Lab>, &'a Finding>,
    /// Present for a session's named machine.
    pub member: Option<Member<'a>>,
    pub config: &'a Config,
    /// Since when the operator has been at work without a break. No guest can boot without it.
    pub available_since: Timestamp,
    pub now: Timestamp,
}

impl Boot<'_> {
    /// What `step` has to do, if anything.
    pub fn action(&self, step: Step, observed: &Observed) -> Option<Action> {
        let part = match (step, observed.live_vm()) {
            (Step::NamespacePolicy, _) => Part::NamespacePolicy,
            (Step::CreateVm, _) => return observed.vm.is_none().then_some(Action::CreateVm),
            (_, None) => return None,
            (Step::Secret, _) => Part::Secret,
            (Step::Service, _) => Part::Service,
            (Step::VolumeClaim, _) => self.machine.is_persistent().then_some(Part::VolumeClaim)?,
            (Step::Milestones, _) => {
                let (instance, stored, due) = self.milestones(observed)?;
                return (due != stored).then(|| Action::Annotate(BootAnnotations::new(&instance.uid, due)));
            }
            (Step::Egress, _) => Part::EgressPolicy(self.egress(observed)),
            (Step::PrivatePolicy, _) => {
                let first = self.member.filter(|member| member.index == 0)?;
                Part::private_policy(first.machines, first.network?)
            }
            (Step::RunStrategy, Some(vm)) => {
                let has_disk = observed.disk_uid.is_some() || !self.machine.is_persistent();
                let is_complete = observed.has_secret && observed.address.is_some() && has_disk;
                let may_start = is_complete && observed.obstacle.is_none() && observed.error.is_none();
                Part::Vm {
                    running: self.running && (may_start || !vm.is_halted) && !self.must_reboot(observed),
                }
            }
        };
        Some(Action::Apply(part))
    }

    /// After an upgrade, a guest can be waiting for an agent that is gone. Only a new instance reads new user-data.
    fn must_reboot(&self, observed: &Observed) -> bool {
        let is_unheard = self.milestones(observed).is_some_and(|(_, stored, _)| !stored.is_closed);
        is_unheard && observed.has_outdated_user_data && observed.may_lack_agent
    }

    /// For an instance that has not been Ready: the milestones that its VM has, and those that it should have.
    fn milestones<'o>(&self, observed: &'o Observed) -> Option<(&'o Instance, Milestones, Milestones)> {
        let (vm, instance) = observed.live_vm().zip(observed.live_instance())?;
        if self.record.ready_guest.as_ref() == Some(&instance.uid) {
            return None;
        }
        let stored = vm.annotations.of(&instance.uid);
        let mut due = stored;
        // The guest can close its provisioning egress early, but cannot extend it.
        let is_done =
            |guest: &Report| guest.needs_no_network() || guest.outdated_agent(self.machine).is_some();
        due.is_closed |= observed.guest.as_deref().is_some_and(is_done)
            || self.egress_deadline(instance, stored).is_some_and(|deadline| deadline <= self.now);
        if self.record.in_use && vm.is_running() && !due.is_closed {
            due.running_since.get_or_insert(self.now);
        }
        // While egress is open the test can simply be run again, so only a leak is worth a write of its own.
        if let Some(guest) =
            observed.guest.as_ref().filter(|guest| due.is_closed || guest.evidence.has_leaked)
        {
            due.isolation = guest.evidence;
        }
        Some((instance, stored, due))
    }

    /// A machine in use may wait hours for a node and must still come back, so its time counts from when it runs.
    fn egress_deadline(&self, instance: &Instance, milestones: Milestones) -> Option<Timestamp> {
        let since = match self.record.in_use {
            true => milestones.running_since?,
            false => self.record.started_at.unwrap_or(instance.created).max(instance.created),
        };
        self.deadline(since.min(self.now))
    }

    fn egress(&self, observed: &Observed) -> Egress {
        match self.milestones(observed) {
            // An opening whose start could not be recorded would have no deadline.
            Some((instance, stored, due)) if !due.is_closed && due.running_since == stored.running_since => {
                match self.record.is_disk_whole
                    && observed.disk_uid.is_some()
                    && self.record.ready_disk == observed.disk_uid
                {
                    true => Egress::Resume(instance.uid.clone()),
                    false => Egress::Provisioning(instance.uid.clone()),
                }
            }
            Some((instance, ..)) if observed.guest.as_ref().is_some_and(|guest| guest.needs_canary()) => {
                Egress::Canary(instance.uid.clone())
            }
            _ => Egress::Closed,
        }
    }

    /// The deadline of what began at `since`. An outage of the operator starts it again, unless it has passed already.
    fn deadline(&self, since: Timestamp) -> Option<Timestamp> {
        let since = if self.record.has_failed { since } else { since.max(self.available_since) };
        since.checked_add(self.config.start_deadline.to_std()).ok()
    }

    /// The state that the machine is in after this reconcile's actions.
    pub fn assess(&self, observed: &Observed) -> Assessment {
        self.assess_up_to(observed, &Gates::OPEN)
    }

    fn was_ready(&self, observed: &Observed) -> bool {
        let instance = observed.live_instance().filter(|_| self.running);
        instance.is_some_and(|live| self.record.ready_guest.as_ref() == Some(&live.uid))
    }

    fn assess_up_to(&self, observed: &Observed, gates: &Gates) -> Assessment {
        let (instance, was_ready) =
            (observed.live_instance().filter(|_| self.running), self.was_ready(observed));
        let mut record = self.record.clone();
        if !was_ready && record.ready_guest.take().is_some() && self.running {
            record.guests_lost = Some(record.guests_lost.unwrap_or(0).saturating_add(1));
            (record.started_at, record.has_failed) = (Some(self.now), false);
        }
        let started_at = record.started_at.filter(|_| self.running && !was_ready);
        let deadline = started_at.and_then(|since| Boot { record: &record, ..*self }.deadline(since));

        let mut vm_ready = observed.vm_ready();
        let probe_due = self.probe_due(observed, was_ready).filter(|_| vm_ready.reason == Reason::Booting);
        if probe_due.is_some_and(|due| self.now < due) {
            vm_ready = kubevirt::running();
        }
        let state = match self.state(observed, &vm_ready, was_ready, gates) {
            settled @ (State::Ready | State::Waiting | State::Failed(_)) => settled,
            late if deadline.is_some_and(|deadline| deadline <= self.now) => State::Overdue(late.finding()),
            state => state,
        };
        if state == State::Ready {
            (record.in_use, record.ready_guest) = (true, instance.map(|instance| instance.uid.clone()));
            record.first_disk = record.first_disk.or_else(|| observed.disk_uid.clone());
            record.ready_disk = observed.disk_uid.clone().or(record.ready_disk);
        }

        let opening = self.milestones(observed).filter(|(.., due)| !due.is_closed);
        let needs_polling = observed.obstacle.is_some()
            || !observed.drifted.is_empty()
            || (observed.has_outdated_user_data && matches!(state, State::Booting | State::Stuck(_)));
        let times = [
            deadline.filter(|_| state != State::Ready),
            opening.and_then(|(instance, _, due)| self.egress_deadline(instance, due)),
            needs_polling.then(|| self.now + POLL),
            probe_due,
        ];
        let has_agent = instance.is_some() && observed.has_secret && observed.address.is_some();
        let goal = match was_ready {
            _ if !has_agent => None,
            false => Some(self.goal(observed, gates)),
            // A guest that reboots forgets its join, and only its agent can tell.
            true => self.member.map(|_| Goal { was_ready, ..Goal::default() }),
        };
        Assessment {
            goal,
            rejoin: gates.join.clone().filter(|state| was_ready && *state != State::Waiting),
            recheck_at: times.into_iter().flatten().filter(|&time| time > self.now).min(),
            state,
            record,
            vm_ready,
        }
    }

    /// KubeVirt starts the probe 10 s late. So a guest's proof to the operator counts as one passed probe, until this time.
    fn probe_due(&self, observed: &Observed, was_ready: bool) -> Option<Timestamp> {
        let proved_at = match was_ready {
            true => self.record.ready_since?,
            false => {
                let timeline = &observed.live_instance().and(observed.guest.as_ref())?.timeline;
                timeline.provisioned_at.as_ref()?.0.max(timeline.isolated_at.as_ref()?.0)
            }
        };
        proved_at.checked_add(PROBE_TOLERANCE).ok()
    }

    /// The first thing, from the outside in, that keeps a learner from typing.
    fn state(&self, observed: &Observed, vm_ready: &Finding, was_ready: bool, gates: &Gates) -> State {
        if !self.running {
            let is_going = observed.vm.as_ref().is_some_and(|vm| vm.has_instance || !vm.is_halted);
            return if is_going || observed.instance.is_some() { State::Stopping } else { State::Stopped };
        }
        if let Some(blocker) = self.blocker(observed, was_ready) {
            return State::Blocked(blocker);
        }
        if was_ready {
            let silent = "The guest has stopped answering. It may be rebooting or hung; if this lasts, restart the \
                          session, which keeps a Persistent disk.";
            return match vm_ready.reason {
                Reason::Running => State::Ready,
                Reason::Booting => State::Unresponsive(
                    self.sparing_the_others(Finding::no(Reason::AgentUnreachable, silent)),
                ),
                _ => State::Unresponsive(vm_ready.clone()),
            };
        }
        let guest = observed.live_instance().and(observed.guest.as_deref());
        let Some(guest) = guest.filter(|_| !vm_ready.reason.is_problem()) else {
            let is_running = matches!(vm_ready.reason, Reason::Booting | Reason::Running);
            return match observed.console.as_ref().and_then(|console| console.trouble.clone()) {
                _ if !is_running => State::Starting(vm_ready.clone()),
                Some(trouble) => State::Stuck(trouble),
                None => State::Booting,
            };
        };
        if let Some(failure) = guest.outdated_agent(self.machine).or_else(|| guest.failure()) {
            return State::Failed(self.sparing_the_others(failure));
        }
        if let Some(shortfall) = guest.shortfall() {
            return State::Provisioning(shortfall);
        }
        // A machine that is in use has had its setup, and no longer depends on the Lab.
        if let Some(missing) = self.lab.err().filter(|_| !self.record.in_use) {
            return State::Provisioning(missing.clone());
        }
        let lab = self.lab_to_set_up(observed);
        if let Some(missing) = lab.and_then(|lab| missing_tool(lab, guest)) {
            return State::Failed(missing);
        }
        if let Some(unjoined) = &gates.join {
            return unjoined.clone();
        }
        match lab.is_some_and(needs_setup) && !guest.has_run_setup() {
            true if !gates.may_set_up => State::Waiting,
            true => guest.missing_assets.clone().map_or(State::SettingUp, State::Provisioning),
            false if vm_ready.holds != Some(true) => State::AwaitingProbe,
            false if !gates.may_finish => State::Waiting,
            false => State::Ready,
        }
    }

    /// Once a learner has used a session of several machines, to restart or reset it all for the sake of one would
    /// erase their work on the others.
    fn sparing_the_others(&self, mut finding: Finding) -> Finding {
        if self.record.in_use && self.member.is_some_and(|member| member.machines.len() > 1) {
            // A Persistent disk remembers that its setup failed. It has never been Ready, so it holds nobody's work.
            let after_setup = match self.machine.is_persistent() {
                true => "setup script, then delete this machine's VM, which is made again with a new disk",
                false => "setup script, then restart this machine",
            };
            for (all, one) in [
                ("restart the session, or reset it", "restart this machine"),
                ("restart the session", "restart this machine"),
                ("setup script, then reset the session", after_setup),
            ] {
                finding.message = finding.message.replacen(all, one, 1);
            }
        }
        finding
    }

    fn blocker(&self, observed: &Observed, was_ready: bool) -> Option<Finding> {
        let is_whole = observed.has_secret
            && observed.address.is_some()
            && observed.live_vm().is_some_and(|vm| !vm.is_halted);
        // A failed request does not take a working machine from its learner. It does keep a start from ending, as
        // Ready or as Failed, since that request may have been the one to close the network.
        let error = observed.error.as_ref().filter(|_| !(was_ready && is_whole));
        if let Some(finding) = observed.obstacle.as_ref().or(error) {
            return Some(finding.clone());
        }
        let is_being_replaced =
            observed.vm.as_ref().is_some_and(|vm| vm.meta.is_terminating) || self.must_reboot(observed);
        let kept = "Part of the machine was deleted or stopped by hand, and spec.drift keeps it so. Use the policy Repair.";
        (!is_whole && !is_being_replaced).then(|| Finding::no(Reason::Drifted, kept))
    }

    fn goal(&self, observed: &Observed, gates: &Gates) -> Goal {
        let is_recorded =
            self.milestones(observed).is_some_and(|(_, stored, due)| stored.is_closed && stored == due);
        let has_tools = |lab: &(&Lab, usize)| {
            observed.guest.as_ref().is_some_and(|guest| missing_tool(*lab, guest).is_none())
        };
        let lab = self.lab_to_set_up(observed).filter(|_| gates.may_set_up).filter(has_tools);
        let timeout_seconds = self.setup_seconds();
        Goal {
            is_egress_closed: is_recorded
                && observed.is_egress_applied
                && self.egress(observed) == Egress::Closed,
            setup: lab
                .filter(|lab| needs_setup(*lab))
                .map(|_| Setup { script: String::new(), timeout_seconds }),
            assets: lab
                .filter(|(lab, index)| *index == 0 || lab.spec.files_on(*index).next().is_some())
                .and_then(|(lab, _)| lab.spec.assets.clone()),
            ..Goal::default()
        }
    }

    fn setup_seconds(&self) -> u64 {
        self.config.setup_timeout.seconds() * u64::from(self.config.time_scale.max(1))
    }

    /// The Lab and this machine's place in it, unless its disk has had its setup. The Lab may have been edited since
    /// the session began, so the machine is found by its name.
    pub fn lab_to_set_up(&self, observed: &Observed) -> Option<(&Lab, usize)> {
        let lab = self.lab.ok().flatten().filter(|_| !self.has_used_disk(observed))?;
        let index = match self.member {
            None => 0,
            Some(member) if lab.spec.machines.is_empty() => (member.index == 0).then_some(0)?,
            Some(member) => {
                lab.spec.machine_index(Some(member.machines.get(member.index)?.name.as_str())).ok()?
            }
        };
        Some((lab, index))
    }

    /// Whether the data disk has been Ready. It holds a learner's work, so nothing added to the Lab since applies to it.
    fn has_used_disk(&self, observed: &Observed) -> bool {
        observed.disk_uid.is_some()
            && [&self.record.first_disk, &self.record.ready_disk].contains(&&observed.disk_uid)
    }
}

/// A lab's files and shell are put in place as part of its setup, and so once on a disk too.
fn needs_setup((lab, index): (&Lab, usize)) -> bool {
    let has_shell = index == 0 && lab.spec.shell.is_some();
    has_shell || lab.spec.setups_on(index).next().is_some() || lab.spec.files_on(index).next().is_some()
}

/// `requires` speaks of the first machine.
fn missing_tool((lab, index): (&Lab, usize), guest: &Report) -> Option<Finding> {
    let tool = lab.spec.requires.iter().find(|&&tool| index == 0 && guest.lacks(tool))?;
    let message = format!(
        "The lab needs {tool:?}, and this machine has none. List it in machine.tools, and run the lab on a real VM: \
         `labyard local up --node vm`, or KubeVirt."
    );
    Some(Finding::no(Reason::MissingTool, message))
}

#[cfg(test)]
mod tests;
