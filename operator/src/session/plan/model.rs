//! What a session's plan is made from, and what it consists of.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::{
    Blob, Config, Ending, Finding, Lab, LabClass, LabSession, LabSessionStatus, Machine, Phase,
};
use labyard_machine::Key;
use labyard_machine::boot::{Boot, Member, Record};
use labyard_machine::objects::{Desired, Holder};
use labyard_machine::observed::{Meta, Vm};
use labyard_machine::resolve::ValidMachine;

use crate::availability::Moment;
use crate::results::ResultSummary;
use crate::session::disks::Disks;
use crate::session::lifetime::{Expiry, Timing};
use crate::session::placement::Candidate;
use crate::session::room::Lack;
use crate::session::succession::Relative;

/// All that a session's plan depends on.
pub struct Observed<'a> {
    pub session: &'a LabSession,
    /// Its Lab, or why that cannot be had.
    pub lab: Result<Option<&'a Lab>, &'a Finding>,
    pub class: Option<&'a LabClass>,
    /// When that class ends.
    pub class_end: Option<Timestamp>,
    pub config: &'a Config,
    pub moment: Moment,
    pub has_kubevirt: bool,
    /// The VMs that it owns.
    pub vms: Vec<Arc<Vm>>,
    pub disks: Disks,
    pub result: Option<ResultSummary>,
    /// When the learner last did something. The guest is asked only near an expiry.
    pub activity: Option<Timestamp>,
    /// The expiry that its terminals have been warned of.
    pub warned: Option<Timestamp>,
    pub answers: Answers,
}

/// A fact that costs a request or a lock, and so is looked up only when a plan asks for it.
#[derive(Debug)]
pub enum Question {
    /// What the API server has under the name in the status, and whether the session is still as it was read.
    NamedVm(Key),
    /// The VMs that the session owns, and those of earlier sessions of its name.
    EarlierVms,
    /// Why these assets of its Lab cannot be read, if they cannot.
    Assets(Blob),
    /// What it must wait for, under the setting `limits`. No other session is admitted until its start is recorded.
    Wait,
    /// The best spare for each machine that needs a VM, which is then reserved for it.
    Spares(Vec<Option<ValidMachine>>),
    /// What the quotas lack to run these machines as these VMs. No other session is admitted until its start is recorded.
    Room(Vec<(String, Machine)>),
    /// The other sessions of the work that it continues or reviews.
    Relatives,
}

/// Each is absent until its [`Question`] has been asked.
#[derive(Default)]
pub struct Answers {
    pub named_vms: BTreeMap<Key, Option<Candidate>>,
    pub earlier_vms: Option<Vec<Candidate>>,
    pub assets: Option<Option<Finding>>,
    pub wait: Option<Option<Finding>>,
    pub spares: Option<Vec<Option<Candidate>>>,
    pub room: Option<Option<Lack>>,
    pub relatives: Option<Vec<Relative>>,
}

#[derive(Debug)]
pub enum Action {
    /// Store the plan's status now. This is the one status write that is not the reconcile's last.
    RecordStart,
    /// One conditional write that makes a spare or an orphan, and all that it owns, this session's.
    Claim(Arc<Vm>, Holder),
    DeleteVm(Arc<Vm>),
    /// One conditional write that makes this session the owner of a disk, which then needs no VM.
    KeepDisk(Arc<Meta>),
    DeleteDisk(Arc<Meta>),
    /// Stop the session, and mark it as one that its learner may resume.
    StopIdle,
    /// Take that mark off a session that has been resumed.
    ForgetIdleStop,
    /// By the setting `retention`.
    DeleteSession,
    StopWatchingGuest(Key),
    Warn(Expiry),
}

pub struct Plan {
    pub actions: Vec<Action>,
    /// The machines to reconcile after those actions: all of the session's, or none.
    pub machines: Vec<Desired>,
    /// Why their guests are not to run.
    pub hold: Option<(Phase, Finding)>,
    /// Their guests are to be shut down, and booted again once they have gone.
    pub is_restarting: bool,
    /// Likewise, but only the machines at these places.
    pub restarting: Vec<usize>,
    /// The status, before the machines have their say.
    pub status: LabSessionStatus,
    /// The session has ended or failed for good, so it has no expiry to keep up.
    pub is_over: bool,
    pub recheck_at: Option<Timestamp>,
}

impl Plan {
    /// A plan that changes nothing.
    pub fn keep(session: &LabSession) -> Self {
        let status = session.status.clone().unwrap_or_default();
        Self {
            actions: Vec::new(),
            machines: Vec::new(),
            hold: None,
            is_restarting: false,
            restarting: Vec::new(),
            status,
            is_over: false,
            recheck_at: None,
        }
    }

    /// The plan's machines, each with its boot.
    pub fn boots<'a>(
        &'a self,
        observed: &Observed<'a>,
        records: &'a [Record],
    ) -> Vec<(&'a Desired, Boot<'a>)> {
        let (machines, network) = (&*self.status.machines, self.status.private_network.as_ref());
        let boot = |(index, (desired, record)): (usize, (&'a Desired, &'a Record))| {
            let boot = Boot {
                record,
                running: self.hold.is_none() && !self.is_restarting && !self.restarting.contains(&index),
                machine: &desired.machine,
                drift: observed.session.spec.drift.as_ref().filter(|_| !observed.is_inheriting()),
                lab: observed.lab,
                member: (!machines.is_empty()).then_some(Member { index, machines, network }),
                config: observed.config,
                available_since: observed.moment.available_since,
                now: observed.moment.now,
            };
            (desired, boot)
        };
        self.machines.iter().zip(records).enumerate().map(boot).collect()
    }
}

impl Observed<'_> {
    /// Whether it has a used disk from an earlier session, and its other objects are still to be made.
    pub fn is_inheriting(&self) -> bool {
        self.session.predecessor().is_some()
            && self.session.status.as_ref().is_none_or(|status| status.ready_at.is_none())
    }

    /// How its result says that it ended. After a restore, only the result knows.
    pub fn recorded_end(&self) -> Option<&Ending> {
        self.result.as_ref()?.grades.end.as_ref()
    }

    /// Whether the stored status has grades or an end that no result of its own has yet.
    pub fn is_result_due(&self) -> bool {
        let is_ended = self.session.phase() == Phase::Ended;
        let steps = self.session.status.iter().flat_map(|status| &status.steps);
        !self.session.is_review()
            && match &self.result {
                Some(result) => {
                    !result.is_paused && (!result.has_owner() || is_ended && result.grades.end.is_none())
                }
                None => is_ended || steps.count() > 0,
            }
    }

    pub fn timing(&self) -> Timing<'_> {
        Timing {
            session: self.session,
            lab: self.lab.ok().flatten(),
            class_start: self.class.and_then(|class| class.spec.start()),
            class_end: self.class_end,
            activity: self.activity,
            warning: self.config.expiry_warning.to_std(),
            moment: self.moment,
        }
    }
}
