//! What a boot is given, and what it gives back.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use labyard_api::{Finding, Reason};

use crate::drift::Drifted;
use crate::guest::{Console, Goal, Report};
use crate::kubevirt;
use crate::objects::Part;
use crate::observed::{BootAnnotations, Instance, Vm};

/// What a machine's holder remembers of it. A session keeps this in its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// When the latest start, resume or recovery began.
    pub started_at: Option<Timestamp>,
    /// That start has been reported as failed.
    pub has_failed: bool,
    /// The machine may hold a learner's work.
    pub in_use: bool,
    /// The UID of the instance that has been Ready. It is not tested again, since a learner may be root in it.
    pub ready_guest: Option<String>,
    /// Since when it has been Ready without a break.
    pub ready_since: Option<Timestamp>,
    pub guests_lost: Option<i32>,
    /// The UIDs of the volume claims that the machine was first and last Ready with.
    pub first_disk: Option<String>,
    pub ready_disk: Option<String>,
    /// Its guest has said that the disk holds the whole system.
    pub is_disk_whole: bool,
}

/// A machine as the cluster and its guest show it.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Absent too if the VM of that name is somebody else's.
    pub vm: Option<Arc<Vm>>,
    /// Present until it has gone, not just until it is told to.
    pub instance: Option<Instance>,
    pub has_secret: bool,
    /// Of its Service.
    pub address: Option<IpAddr>,
    /// Of a persistent disk's claim.
    pub disk_uid: Option<String>,
    /// What the instance's agent has said.
    pub guest: Option<Arc<Report>>,
    /// The instance's serial console, which is read only until its agent answers.
    pub console: Option<Arc<Console>>,
    /// The instance booted from user-data that has been replaced since.
    pub has_outdated_user_data: bool,
    /// Its agent has never answered, while some guest is asking for an agent that the operator no longer has.
    pub may_lack_agent: bool,

    // The rest is what came of this reconcile's actions.
    /// The egress policy is known to be as this reconcile wanted it.
    pub is_egress_applied: bool,
    /// Likewise the private network's policy, which only the first machine has.
    pub is_private_policy_applied: bool,
    /// What keeps the machine from working until somebody acts.
    pub obstacle: Option<Finding>,
    /// The API server's words, if it refused to create the volume claim.
    pub disk_refusal: Option<String>,
    /// A request that failed, and will be made again.
    pub error: Option<Finding>,
    pub drifted: Vec<Drifted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    NamespacePolicy,
    CreateVm,
    Secret,
    Service,
    VolumeClaim,
    Milestones,
    Egress,
    RunStrategy,
    PrivatePolicy,
}

impl Step {
    /// The VM is created halted and started last: it must exist to own its Secret, and must not boot without it.
    pub const ALL: [Self; 9] = [
        Self::NamespacePolicy,
        Self::CreateVm,
        Self::Secret,
        Self::Service,
        Self::VolumeClaim,
        Self::Milestones,
        Self::Egress,
        Self::RunStrategy,
        Self::PrivatePolicy,
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Create the VM, halted. Unlike `Apply`, this never changes a VM that turns out to exist, which might stop it.
    CreateVm,
    /// Create, update, repair or delete this object so that it is as desired. Usually that takes no write.
    Apply(Part),
    Annotate(BootAnnotations),
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// A write was refused or keeps failing, or a hand edit that breaks the machine is being kept.
    Blocked(Finding),
    /// KubeVirt is not running the guest yet.
    Starting(Finding),
    /// The guest runs, and its agent has not answered.
    Booting,
    /// Likewise, and its console shows why.
    Stuck(Finding),
    /// The stages, the isolation test or the join are under way.
    Provisioning(Finding),
    /// It can go no further until the session's other machines have caught up. The start deadline is theirs to miss.
    Waiting,
    SettingUp,
    /// The guest proved itself a while ago, and does not pass its probe. A spare that hangs comes to this.
    AwaitingProbe,
    Ready,
    /// The instance has been Ready, and no longer passes its probe.
    Unresponsive(Finding),
    /// A stage or the setup failed, or a tool is missing.
    Failed(Finding),
    /// The start deadline has passed, with this still in the way.
    Overdue(Finding),
    /// The guest is to be stopped, and its instance has not gone yet.
    Stopping,
    Stopped,
}

impl State {
    /// The Ready condition. A session adds advice and history to it.
    pub fn finding(&self) -> Finding {
        let (reason, message) = match self {
            Self::Blocked(finding)
            | Self::Starting(finding)
            | Self::Stuck(finding)
            | Self::Provisioning(finding)
            | Self::Unresponsive(finding)
            | Self::Failed(finding)
            | Self::Overdue(finding) => return finding.clone(),
            Self::Ready => return Finding::yes(Reason::Ready, "The machine is ready."),
            Self::Booting => (Reason::Booting, "The guest is booting."),
            Self::Waiting => (Reason::WaitingForMachines, "It is waiting for the other machines."),
            Self::SettingUp => (Reason::RunningSetup, "The lab's setup script is running."),
            Self::AwaitingProbe => {
                (Reason::Provisioning, "The guest is provisioned, and waits for its readiness probe.")
            }
            Self::Stopping => (Reason::Stopping, "The guest is shutting down."),
            Self::Stopped => (Reason::Stopped, "The guest is stopped."),
        };
        Finding::no(reason, message)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub state: State,
    pub record: Record,
    /// What keeps a machine that has been Ready off the private network. Its learner can type all the same.
    pub rejoin: Option<State>,
    /// The VMReady condition.
    pub vm_ready: Finding,
    /// How far to take the guest. `None` if there is no agent to talk to, or no more need to.
    pub goal: Option<Goal>,
    /// When to look again, if nothing changes first.
    pub recheck_at: Option<Timestamp>,
}

impl Observed {
    /// The current boot, unless it, its pod or its VM is on its way out.
    pub fn live_instance(&self) -> Option<&Instance> {
        let vm = self.live_vm().filter(|vm| !vm.is_pod_terminating);
        vm.and(self.instance.as_ref()).filter(|instance| !instance.is_terminating)
    }

    pub(super) fn live_vm(&self) -> Option<&Vm> {
        self.vm.as_deref().filter(|vm| !vm.meta.is_terminating)
    }

    pub(super) fn vm_ready(&self) -> Finding {
        match &self.vm {
            Some(vm) if vm.meta.is_terminating => {
                Finding::no(Reason::Starting, "The VM was deleted, and is made again once it has gone.")
            }
            // A VM's status can still say ready after its instance has been lost.
            Some(vm) if vm.finding.holds != Some(true) || self.live_instance().is_some() => {
                vm.finding.clone()
            }
            _ => kubevirt::starting(),
        }
    }
}
