//! The session and pool controllers' I/O, in the order in which they do it.

use std::sync::Arc;

use jiff::Timestamp;
use labyard_machine::objects::{Desired, Holder};
use labyard_machine::observed::Vm;
use labyard_machine::recorded;

use super::cluster::POOL;
use super::operator::{Failure, Item};
use super::world::{Regression, World};
use crate::availability::Moment;
use crate::pool::plan::{self as pool, SpareState};
use crate::pool::{sets, spares};
use crate::session::placement::Candidate;
use crate::session::plan::{self, Action, Answers, Observed, Question};
use crate::session::status;

type Next = Result<Option<Timestamp>, Failure>;

fn pool_holder() -> Holder {
    Holder::of_spares(POOL, POOL)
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
            lab: Ok(self.setting.lab.as_ref()),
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
        let guests = recorded::vms(&session).filter_map(|vm| self.cluster.guests.get(&vm.name));
        let asks = session.idle_seconds(None).is_some() && observed.timing().expiry_in_warning().is_some();
        observed.activity = guests.filter(|_| asks).map(|guest| guest.last_input).max();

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
                Action::Claim(vm, holder) => {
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
                        "no simulated session has a class or a Lab with a lifetime, and only those ask for {action:?}"
                    )
                }
                Action::StopWatchingGuest(vm) => drop(self.operator.watchers.remove(&vm.name)),
                Action::Warn(expiry) => {
                    self.promises.learner_is_warned(&holder.uid, expiry.at);
                    self.operator.warned.insert(name.into(), expiry.at);
                }
            }
        }
        let records = status::boot_records(&plan.status);
        let (outcome, failure) = self.reconcile_machines(&plan.boots(&observed, &records))?;
        let (status, times) = status::compute(&observed, plan, &outcome);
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
                answers.named_vms.insert(key.clone(), self.fetch_vm(&key.name)?.map(candidate));
                self.if_unchanged(observed.session, |_, _| {})?;
            }
            Question::EarlierVms => {
                answers.earlier_vms =
                    Some(self.operator.cache.vms.values().cloned().map(candidate).collect());
            }
            Question::Relatives => answers.relatives = Some(Vec::new()),
            Question::Assets(_) => answers.assets = Some(None),
            Question::Wait => answers.wait = Some(None),
            Question::Room(_) => answers.room = Some(None),
            Question::Spares(wanted) => {
                let spares = self.operator.vms_of(POOL).into_iter();
                let mut ranked: Vec<_> =
                    spares.filter_map(|vm| Some((self.operator.spare_state(&vm).rank()?, vm))).collect();
                ranked.sort_by_key(|(rank, _)| *rank);
                let best = wanted.iter().map(|wanted| wanted.as_ref().and_then(|_| ranked.pop()));
                answers.spares = Some(best.map(|best| best.map(|(_, vm)| candidate(vm))).collect());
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
        let (outcome, failure) =
            self.reconcile_machines(&[(&desired, spares::boot(&record, &desired.machine, config, moment))])?;
        let machine = &outcome.machines[0];
        let state = SpareState::of(&machine.assessment.state, &machine.observed, config);
        self.operator.spares.insert(name.into(), (state, record.started_at.unwrap()));
        self.operator.queue.insert(Item::Pool, moment.now);
        failure.map_or(Ok(machine.assessment.recheck_at), Err)
    }

    fn reconcile_pool(&mut self) -> Next {
        let (vms, now) = (self.operator.vms_of(POOL), self.cluster.now);
        let states: Vec<_> = vms.iter().map(|vm| (Some(""), self.operator.spare_state(vm))).collect();
        let hands = sets::deal(&vec![String::new(); self.setting.machines()], &states);
        let states: Vec<Vec<_>> =
            hands.iter().map(|hand| hand.iter().map(|&index| states[index].1.clone()).collect()).collect();
        let plan = pool::decide(&states, self.pool_size, 1, &self.operator.backoff, now);
        self.operator.backoff = plan.backoff;
        for (place, index) in plan.remove {
            self.delete_vm(&vms[hands[place][index]], true)?;
        }
        for _ in plan.create {
            let name = format!("spare-{}", self.cluster.fresh());
            self.request(&Item::Spare(name.clone()), |world| {
                world.cluster.create_vm(&name, &pool_holder());
                true
            })?;
        }
        Ok(self.operator.backoff.retry_at().filter(|&time| time > now))
    }
}
