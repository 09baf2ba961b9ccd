//! The session and pool controllers' I/O, in the order in which they do it.

use std::sync::Arc;

use jiff::Timestamp;
use labyard_machine::objects::{Desired, Holder, Tenancy};
use labyard_machine::observed::Vm;

use super::cluster::POOL;
use super::operator::{Failure, Item};
use super::world::{Regression, World};
use crate::availability::Moment;
use crate::pool::plan::{self as pool, SpareState};
use crate::pool::spares;
use crate::session::placement::Candidate;
use crate::session::plan::{self, Action, Answers, Observed, Question};
use crate::session::status;

type Next = Result<Option<Timestamp>, Failure>;

fn pool_holder() -> Holder {
    Holder { name: POOL.into(), uid: POOL.into(), tenancy: Tenancy::Spare }
}

impl World<'_> {
    pub fn reconcile(&mut self, item: &Item) -> Next {
        match item {
            Item::Session(name) => self.reconcile_session(name),
            Item::Spare(name) => self.reconcile_spare(name),
            Item::Pool => self.reconcile_pool(),
        }
    }

    fn moment(&self) -> Moment {
        let (now, operator) = (self.cluster.now, &self.operator);
        match self.regression {
            Some(Regression::OutagesAreIgnored) => {
                Moment { now, available_since: Timestamp::MIN, outage: None }
            }
            _ => Moment { now, available_since: operator.since, outage: operator.outage },
        }
    }

    fn reconcile_session(&mut self, name: &str) -> Next {
        let Some(session) = self.operator.cache.sessions.get(name).cloned() else {
            self.operator.warned.remove(name);
            return Ok(None);
        };
        let (holder, now) = (Holder::session(&session), self.cluster.now);
        let mut observed = Observed {
            session: &session,
            lab: Ok(None),
            class: None,
            class_end: None,
            config: &self.setting.config,
            moment: self.moment(),
            has_kubevirt: true,
            vms: self.operator.vms_of(&holder.uid),
            disks: Default::default(),
            result: None,
            activity: None,
            warned: self.operator.warned.get(name).copied(),
            answers: Answers::default(),
        };
        let guest =
            session.status.as_ref().and_then(|status| self.cluster.guests.get(status.vm_name.as_ref()?));
        let asks = session.idle_seconds(None).is_some() && observed.timing().expiry_in_warning().is_some();
        observed.activity = guest.filter(|_| asks).map(|guest| guest.last_input);

        let mut plan = loop {
            match plan::plan(&observed) {
                Ok(plan) => break plan,
                Err(question) => self.answer(question, &mut observed)?,
            }
        };
        let mut stored = session.clone();
        for action in std::mem::take(&mut plan.actions) {
            match action {
                Action::RecordStart => {
                    plan.status = status::finish(plan.status, &observed);
                    stored = self.write_status(&stored, &plan.status)?;
                }
                Action::Claim(vm) => {
                    self.write_vm(&vm, true, |world, name| world.cluster.give_vm(name, &holder))?
                }
                Action::DeleteVm(vm) => {
                    self.if_unchanged(&stored, |_, _| {})?;
                    self.delete_vm(&vm, false)?;
                }
                Action::DeleteSession => self.if_unchanged(&stored, |world, name| {
                    let vms =
                        world.cluster.objects.vms.iter().filter(|(_, vm)| vm.meta.is_owned_by(&holder.uid));
                    vms.for_each(|(vm, _)| world.promises.vm_is_deleted(&world.cluster, vm));
                    world.cluster.objects.sessions.remove(name);
                })?,
                Action::KeepDisk(_) | Action::DeleteDisk(_) | Action::StopIdle | Action::ForgetIdleStop => {
                    unreachable!(
                        "no simulated session has a Lab or a class, and only those ask for {action:?}"
                    )
                }
                Action::StopWatchingGuest(vm) => drop(self.operator.watchers.remove(&vm.name)),
                Action::Warn(expiry) => {
                    self.promises.learner_is_warned(&holder.uid, expiry.at);
                    self.operator.warned.insert(name.into(), expiry.at);
                }
            }
        }
        let (mut machines, mut failure) = (Vec::new(), None);
        let record = status::boot_record(&plan.status);
        for desired in &plan.machines {
            let (machine, error) = self.reconcile_machine(desired, plan.boot(&observed, desired, &record))?;
            machines.push(machine);
            failure = failure.or(error);
        }
        let (status, times) = status::compute(&observed, plan, &machines);
        self.write_status(&stored, &status)?;
        failure.map_or(Ok(times.into_iter().flatten().filter(|&time| time > now).min()), Err)
    }

    fn answer(&mut self, question: Question, observed: &mut Observed<'_>) -> Result<(), Failure> {
        let machine = &self.setting.machine;
        let candidate = |vm: Arc<Vm>| {
            let is_free_spare = vm.meta.is_owned_by(POOL) && !vm.meta.is_terminating;
            Candidate { vm, machine: Some(machine.clone()), is_free_spare }
        };
        let answers = &mut observed.answers;
        match question {
            Question::NamedVm(key) => {
                answers.named_vm = Some(self.fetch_vm(&key.name)?.map(candidate));
                self.if_unchanged(observed.session, |_, _| {})?;
            }
            Question::EarlierVms => {
                answers.earlier_vms =
                    Some(self.operator.cache.vms.values().cloned().map(candidate).collect());
            }
            Question::Relatives => answers.relatives = Some(Vec::new()),
            Question::Assets(_) => answers.assets = Some(None),
            Question::Wait => answers.wait = Some(None),
            Question::Spare(_) => {
                let spares = self.operator.vms_of(POOL).into_iter();
                let ranked = spares.filter_map(|vm| Some((self.operator.spare_state(&vm).rank()?, vm)));
                answers.spare = Some(ranked.max_by_key(|(rank, _)| *rank).map(|(_, vm)| candidate(vm)));
            }
        }
        Ok(())
    }

    fn reconcile_spare(&mut self, name: &str) -> Next {
        let is_spare = |vm: &&Arc<Vm>| vm.meta.is_owned_by(POOL) && !vm.meta.is_terminating;
        let Some(vm) = self.operator.cache.vms.get(name).filter(is_spare).cloned() else { return Ok(None) };
        let (config, moment) = (&self.setting.config, self.moment());
        let record = spares::record(&vm, self.operator.spares.get(name), moment.now);
        let desired = Desired {
            key: vm.meta.key.clone(),
            machine: self.setting.machine.clone(),
            holder: pool_holder(),
        };
        let (machine, failure) =
            self.reconcile_machine(&desired, spares::boot(&record, &desired.machine, config, moment))?;
        let state = SpareState::of(&machine.assessment.state, &machine.observed, config);
        self.operator.spares.insert(name.into(), (state, record.started_at.unwrap()));
        self.operator.queue.insert(Item::Pool, moment.now);
        failure.map_or(Ok(machine.assessment.recheck_at), Err)
    }

    fn reconcile_pool(&mut self) -> Next {
        let (vms, now) = (self.operator.vms_of(POOL), self.cluster.now);
        let states: Vec<_> = vms.iter().map(|vm| self.operator.spare_state(vm)).collect();
        let plan = pool::decide(&states, self.pool_size, 1, &self.operator.backoff, now);
        self.operator.backoff = plan.backoff;
        for index in plan.remove {
            self.delete_vm(&vms[index], true)?;
        }
        for _ in 0..plan.create {
            let name = format!("spare-{}", self.cluster.fresh());
            self.request(&Item::Spare(name.clone()), |world| {
                world.cluster.create_vm(&name, &pool_holder());
                true
            })?;
        }
        Ok(self.operator.backoff.retry_at().filter(|&time| time > now))
    }
}
