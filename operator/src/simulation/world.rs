//! All that one history has, what its users do, and the operator's requests. Any request can fail, lose its reply
//! or be the process's last.

use std::sync::Arc;

use fastrand::Rng;
use labyard_api::{Config, Lab, LabSession, LabSessionSpec, LabSessionStatus, State};
use labyard_machine::observed::Vm;
use labyard_machine::resolve::ValidMachine;

use super::cluster::Cluster;
use super::guest::Loss;
use super::operator::{Failure, Item, Operator, refresh};
use super::promises::Promises;

pub const SESSIONS: [&str; 2] = ["ada", "bo"];

/// A fault that Labyard once had or could easily have, put in to show that the simulation finds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Regression {
    OneFailedDialIsProof,
    OutagesAreIgnored,
    /// The private network's policy selects VMs, whichever instances they have.
    PolicyAdmitsAnyInstance,
}

pub struct Setting {
    pub config: Config,
    /// What every machine is.
    pub machine: ValidMachine,
    /// Only sessions of several machines have one.
    pub lab: Option<Lab>,
}

impl Setting {
    pub fn machines(&self) -> usize {
        self.lab.as_ref().map_or(1, |lab| lab.spec.machines.len())
    }
}

pub struct World<'a> {
    pub setting: &'a Setting,
    pub regression: Option<Regression>,
    pub cluster: Cluster,
    pub operator: Operator,
    pub promises: Promises,
    pub pool_size: usize,
    pub enforces_policies: bool,
    pub loss: Loss,
    /// One request, and one guest, in this many goes wrong. At 0, none does.
    pub odds: u32,
    pub random: Rng,
    pub is_traced: bool,
}

impl World<'_> {
    pub fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:.3} {event}", self.cluster.now);
        }
    }

    pub fn goes_wrong(&mut self) -> bool {
        self.odds > 0 && self.random.u32(..self.odds) == 0
    }

    /// Makes the session if there is none, and otherwise an edit that the schema allows.
    pub fn user_acts(&mut self, name: &str) {
        let seconds = |seconds| Some(labyard_api::Duration::from_seconds(seconds));
        let Some(session) = self.cluster.objects.sessions.get(name) else {
            let spec = LabSessionSpec {
                user: Some(name.into()),
                ttl: seconds(self.random.u64(20..120)).filter(|_| self.random.bool()),
                idle_timeout: seconds(self.random.u64(20..60)).filter(|_| self.random.bool()),
                ..LabSessionSpec::default()
            };
            self.trace(format_args!("{name} is created: {spec:?}"));
            return self.cluster.create_session(name, spec);
        };
        let mut spec = session.spec.clone();
        match self.random.u8(..9) {
            0 => {
                self.trace(format_args!("{name} is deleted"));
                self.cluster.objects.sessions.remove(name);
                return;
            }
            _ if spec.state == Some(State::Ended) => return,
            1 => spec.state = Some(State::Ended),
            2 | 3 => spec.resets = Some(spec.resets.unwrap_or(0) + 1),
            4 => spec.ttl = seconds(self.random.u64(20..240)),
            5 | 6 if self.setting.lab.is_some() && self.random.u8(..4) > 0 => {
                let machines = &self.setting.lab.as_ref().unwrap().spec.machines;
                let name = machines[self.random.usize(..machines.len())].name.to_string();
                *spec.machine_restarts.entry(name).or_default() += 1;
            }
            5 => spec.restarts = Some(spec.restarts.unwrap_or(0) + 1),
            _ if spec.state == Some(State::Stopped) || !self.setting.machine.is_persistent() => {
                spec.state = None
            }
            _ => {
                self.promises.session_is_stopped(session.metadata.uid.as_ref().unwrap());
                spec.state = Some(State::Stopped)
            }
        }
        self.trace(format_args!("{name} is edited: {spec:?}"));
        self.cluster.edit_session(name, |session| {
            session.spec = spec;
            session.metadata.generation = session.metadata.generation.map(|generation| generation + 1);
        });
    }

    /// Whether a request reaches the API server, and what the operator sees go wrong.
    fn fate_of_request(&mut self) -> (bool, Option<Failure>) {
        if !self.goes_wrong() {
            return (true, None);
        }
        let failure = match self.random.u8(..6) {
            0 => Some(Failure::Crash),
            1 => {
                // A user's edit lands between two of a reconcile's requests.
                let session = SESSIONS[self.random.usize(..2)];
                self.user_acts(session);
                return (true, None);
            }
            _ => Some(Failure::Unanswered),
        };
        let is_delivered = self.random.bool();
        self.trace(format_args!("  a request meets {failure:?}; delivered: {is_delivered}"));
        (is_delivered, failure)
    }

    /// One request about the objects of this name. `write` says false if a precondition fails, as a 409 would.
    pub fn request(&mut self, item: &Item, write: impl FnOnce(&mut Self) -> bool) -> Result<(), Failure> {
        let (is_delivered, failure) = self.fate_of_request();
        let is_accepted = is_delivered && write(self);
        failure.map_or(Ok(()), Err)?;
        let (cache, stored, now) = (&mut self.operator.cache, &self.cluster.objects, self.cluster.now);
        match item {
            Item::Session(name) if cache.sessions.get(name) != stored.sessions.get(name) => {
                refresh(&mut cache.sessions, &stored.sessions, name);
                self.operator.queue.insert(item.clone(), now);
            }
            Item::Spare(name) if cache.vms.get(name) != stored.vms.get(name) => {
                self.operator.wake_holder(name, now);
                refresh(&mut self.operator.cache.vms, &stored.vms, name);
                self.operator.wake_holder(name, now);
            }
            _ => {}
        }
        if is_accepted { Ok(()) } else { Err(Failure::Stale) }
    }

    /// A write to a session, or a read that confirms it, on condition that it is as it was read.
    pub fn if_unchanged(
        &mut self,
        read: &LabSession,
        write: impl FnOnce(&mut Self, &str),
    ) -> Result<(), Failure> {
        let name = read.metadata.name.clone().unwrap();
        self.request(&Item::Session(name.clone()), |world| {
            let stored = world.cluster.objects.sessions.get(&name);
            let is_unchanged =
                stored.is_some_and(|it| it.metadata.resource_version == read.metadata.resource_version);
            is_unchanged.then(|| write(world, &name)).is_some()
        })
    }

    /// A write to this very VM, and with `if_unchanged` to this very version of it.
    pub fn write_vm(
        &mut self,
        read: &Vm,
        if_unchanged: bool,
        write: impl FnOnce(&mut Self, &str),
    ) -> Result<(), Failure> {
        let name = &read.meta.key.name;
        self.request(&Item::Spare(name.clone()), |world| {
            let stored = world.cluster.objects.vms.get(name).filter(|vm| vm.meta.uid == read.meta.uid);
            let holds = stored.is_some_and(|vm| !if_unchanged || vm.meta.version == read.meta.version);
            holds.then(|| write(world, name)).is_some()
        })
    }

    pub fn fetch_vm(&mut self, name: &str) -> Result<Option<Arc<Vm>>, Failure> {
        self.request(&Item::Spare(name.into()), |_| true)?;
        Ok(self.operator.cache.vms.get(name).cloned())
    }

    pub fn write_status(
        &mut self,
        stored: &Arc<LabSession>,
        status: &LabSessionStatus,
    ) -> Result<Arc<LabSession>, Failure> {
        if stored.status.as_ref() == Some(status) {
            return Ok(stored.clone());
        }
        self.if_unchanged(stored, |world, name| {
            world.promises.status_is_written(&world.cluster, stored, status, world.operator.since);
            world.cluster.edit_session(name, |session| session.status = Some(status.clone()));
        })?;
        Ok(self.operator.cache.sessions[stored.metadata.name.as_ref().unwrap()].clone())
    }

    pub fn delete_vm(&mut self, vm: &Vm, if_unchanged: bool) -> Result<(), Failure> {
        self.write_vm(vm, if_unchanged, |world, name| {
            world.promises.vm_is_deleted(&world.cluster, name);
            world.cluster.delete_vm(name);
        })
    }
}
