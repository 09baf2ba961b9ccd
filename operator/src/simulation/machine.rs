//! The I/O for a holder's machines: their boots' actions, and the calls of their guests' watchers.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use labyard_machine::boot::{self, Boot, Step, assess_together};
use labyard_machine::guest::{Call, Conversation, DIALS, Greetings, Reply};
use labyard_machine::objects::{Desired, Egress, Part, Tenancy};
use labyard_machine::problems;

use super::cluster::Children;
use super::guest::{Loss, Path};
use super::operator::{Failure, Item, Operator, Watcher};
use super::world::{Regression, World};
use crate::machine::{Outcome, Reconciled};

impl World<'_> {
    pub fn reconcile_machines(
        &mut self,
        machines: &[(&Desired, Boot<'_>)],
    ) -> Result<(Outcome, Option<Failure>), Failure> {
        let (mut seen, mut failure) = (Vec::new(), None);
        for &(desired, boot) in machines {
            seen.push(self.apply_steps(desired, boot, &mut failure)?);
        }
        let boots: Vec<_> = machines.iter().map(|(_, boot)| *boot).zip(&seen).collect();
        let (assessments, network) = assess_together(&boots, |index| machines[index].0.key.name.clone());
        let mut outcome = Outcome { machines: Vec::new(), network };
        for (((desired, boot), observed), assessment) in machines.iter().zip(seen).zip(assessments) {
            self.watch_guest(&desired.key.name, boot, &observed, &assessment);
            outcome.machines.push(Reconciled {
                observed,
                assessment,
                repaired: Vec::new(),
                overdue_log: None,
            });
        }
        Ok((outcome, failure))
    }

    fn apply_steps(
        &mut self,
        desired: &Desired,
        boot: Boot<'_>,
        failure: &mut Option<Failure>,
    ) -> Result<boot::Observed, Failure> {
        let (name, Operator { cache, watchers, .. }) = (&desired.key.name, &self.operator);
        let vm = cache.vms.get(name).filter(|vm| vm.meta.is_owned_by(&desired.holder.uid)).cloned();
        let is_live = vm.as_ref().is_some_and(|vm| !vm.meta.is_terminating);
        let children = cache.children.get(name).filter(|_| is_live).cloned().unwrap_or_default();
        let instance = cache.instances.get(name).cloned();
        let watcher =
            watchers.get(name).filter(|it| instance.as_ref().is_some_and(|live| live.uid == it.instance));
        let mut observed = boot::Observed {
            guest: watcher.and_then(|watcher| watcher.conversation.report()).cloned().map(Arc::new),
            has_secret: children.has_secret,
            address: children.address,
            disk_uid: children.disk_uid,
            vm,
            instance,
            ..boot::Observed::default()
        };

        for step in Step::ALL {
            let Some(action) = boot.action(step, &observed) else { continue };
            match self.apply(action, desired, &mut observed) {
                Ok(()) => {}
                Err(Failure::Unanswered) => {
                    *failure = Some(Failure::Unanswered);
                    observed.error = Some(problems::api_error(&"no answer"));
                }
                Err(fatal) => return Err(fatal),
            }
        }
        Ok(observed)
    }

    fn watch_guest(
        &mut self,
        name: &str,
        boot: &Boot<'_>,
        observed: &boot::Observed,
        assessment: &boot::Assessment,
    ) {
        let watchers = &mut self.operator.watchers;
        let is_watched = watchers
            .get(name)
            .zip(observed.instance.as_ref())
            .is_some_and(|(it, live)| it.instance == live.uid);
        match (assessment.goal.clone(), &observed.vm, &observed.instance) {
            (Some(goal), ..) if is_watched => watchers.get_mut(name).unwrap().goal = goal,
            (Some(goal), Some(vm), Some(instance)) if vm.is_running() => {
                let evidence = vm.annotations.of(&instance.uid).isolation;
                let conversation = Conversation::new("token", evidence, boot.config);
                let watcher =
                    Watcher { instance: instance.uid.clone(), conversation, goal, heard_at: boot.now };
                watchers.insert(name.into(), watcher);
            }
            _ => drop(watchers.remove(name)),
        }
    }

    fn apply(
        &mut self,
        action: boot::Action,
        desired: &Desired,
        observed: &mut boot::Observed,
    ) -> Result<(), Failure> {
        let (name, holder) = (&desired.key.name, &desired.holder);
        match (action, observed.vm.clone()) {
            (boot::Action::CreateVm, _) if holder.tenancy == Tenancy::Spare => return Err(Failure::Stale),
            (boot::Action::CreateVm, _) => self.request(&Item::Spare(name.clone()), |world| {
                if !world.cluster.objects.vms.contains_key(name) {
                    world.cluster.create_vm(name, holder);
                }
                world.cluster.objects.vms[name].meta.is_owned_by(&holder.uid)
            })?,
            (boot::Action::Annotate(annotations), Some(vm)) => self.write_vm(&vm, false, |world, name| {
                world.cluster.edit_vm(name, |vm| vm.annotations = annotations);
            })?,
            (boot::Action::Apply(Part::Vm { running }), Some(vm)) if vm.is_halted == running => {
                self.write_vm(&vm, true, |world, name| {
                    if !running {
                        world.promises.vm_is_halted(&world.cluster, name);
                    }
                    world.cluster.edit_vm(name, |vm| vm.is_halted = !running)
                })?;
            }
            (boot::Action::Apply(part), Some(_)) => return self.apply_child(part, name, observed),
            _ => return Ok(()),
        }
        observed.vm = self.operator.cache.vms.get(name).cloned();
        Ok(())
    }

    fn apply_child(&mut self, part: Part, name: &str, observed: &mut boot::Observed) -> Result<(), Failure> {
        let edit = |children: &mut Children, uid: &str, address| match &part {
            Part::Secret => children.has_secret = true,
            Part::Service => children.address = children.address.or(Some(address)),
            Part::VolumeClaim => drop(children.disk_uid.get_or_insert_with(|| uid.into())),
            Part::EgressPolicy(egress) => {
                children.egress_policy = Some(egress.clone()).filter(|it| *it != Egress::Closed)
            }
            Part::PrivatePolicy { guests, .. } => children.admitted.clone_from(guests),
            Part::Vm { .. } | Part::NamespacePolicy => {}
        };
        let cached = self.operator.cache.children.get(name).cloned().unwrap_or_default();
        let (mut wanted, uid) = (cached.clone(), self.cluster.fresh());
        let address = Ipv4Addr::from_bits(uid.parse().unwrap()).into();
        edit(&mut wanted, &uid, address);
        if wanted != cached {
            self.request(&Item::Pool, |world| {
                let has_vm = world.cluster.objects.vms.contains_key(name);
                has_vm
                    .then(|| {
                        edit(world.cluster.objects.children.entry(name.into()).or_default(), &uid, address)
                    })
                    .is_some()
            })?;
            // The reply has only the object that was written.
            let uid = self.cluster.objects.children[name].disk_uid.clone().unwrap_or(uid);
            wanted = cached;
            edit(&mut wanted, &uid, self.cluster.objects.children[name].address.unwrap_or(address));
            self.operator.cache.children.insert(name.into(), wanted.clone());
        }
        (observed.has_secret, observed.address) = (wanted.has_secret, wanted.address);
        observed.disk_uid = wanted.disk_uid;
        observed.is_private_policy_applied |= matches!(part, Part::PrivatePolicy { .. });
        observed.is_egress_applied |= matches!(part, Part::EgressPolicy(_));
        Ok(())
    }

    /// The watcher of this VM's guest makes its next call. False if it has none to make yet.
    pub fn call_guest(&mut self, name: &str) -> bool {
        let (enforces_policies, loss, now) = (self.enforces_policies, self.loss, self.cluster.now);
        let path = Path { enforces_policies, is_egress_open: self.cluster.is_egress_open(name), loss };
        // A watcher dials the VM's Service, which leads to whichever instance there is now.
        let (Some(watcher), Some(guest)) =
            (self.operator.watchers.get_mut(name), self.cluster.guests.get_mut(name))
        else {
            return false;
        };
        let Some((pause, call)) = watcher.conversation.next_call(&watcher.goal) else { return false };
        let needs_canary = watcher.conversation.report().is_some_and(|report| !report.evidence.is_enforced);
        let is_failing_dial = matches!(call, Call::Dial { .. })
            && (loss != Loss::None || !enforces_policies || needs_canary && !path.is_egress_open);
        // Dials that go well are too quick to matter. The others would go on for ever, so they take their time.
        if is_failing_dial && now < watcher.heard_at + pause.max(Duration::from_millis(1)) {
            return false;
        }
        // An agent refuses these until it is provisioned, and the watcher tries again later.
        if matches!(call, Call::Join(_) | Call::RunSetup(_)) && !guest.passes_probe() {
            return false;
        }
        let before = watcher.conversation.report().cloned();
        match guest.answer(call, path) {
            None => return false,
            Some(Reply::Dialled(greetings, state))
                if self.regression == Some(Regression::OneFailedDialIsProof) =>
            {
                let is_proof = watcher.goal.is_egress_closed && greetings.canary == 0;
                for canary in [DIALS].into_iter().chain([0; 20].into_iter().filter(|_| is_proof)) {
                    watcher
                        .conversation
                        .record(Reply::Dialled(Greetings { canary, control: 0 }, state.clone()), now);
                }
            }
            Some(reply) => watcher.conversation.record(reply, now),
        }
        watcher.heard_at = now;
        if watcher.conversation.report() != before.as_ref() {
            self.operator.wake_holder(name, now);
        }
        true
    }
}
