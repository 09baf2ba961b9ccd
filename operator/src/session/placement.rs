//! Which existing VMs, if any, a session may take as its own.

use std::sync::Arc;

use labyard_api::{LabSessionStatus, Machine, MachineName, names};
use labyard_machine::objects::{Holder, Tenancy};
use labyard_machine::observed::Vm;
use labyard_machine::recorded::Recorded;
use labyard_machine::resolve::ValidMachine;

use super::transition::Named;

/// A VM that a session might take.
#[derive(Clone)]
pub struct Candidate {
    pub vm: Arc<Vm>,
    /// What it was made as, unless its annotation has been spoilt.
    pub machine: Option<ValidMachine>,
    /// It is a spare, and neither it nor its pool is being deleted.
    pub is_free_spare: bool,
}

#[derive(Debug, PartialEq)]
pub enum Placement {
    /// Carry on with the VM that the status names, making it if need be.
    Keep,
    /// Take this VM, which is a spare or has lost its owner.
    Claim(Arc<Vm>),
    /// The status names no VM, or a spare that somebody else took first.
    Choose,
}

/// `named` is the VM that has the name in the status's `entry`.
pub fn of_named_vm(
    holder: &Holder,
    status: &LabSessionStatus,
    entry: Recorded<'_>,
    named: Option<&Candidate>,
) -> Placement {
    let in_use = status.in_use == Some(true);
    match named {
        Some(named) if named.vm.meta.is_owned_by(&holder.uid) => Placement::Keep,
        Some(named) if is_adoptable(holder, &named.vm) || named.is_free_spare && !in_use => {
            Placement::Claim(named.vm.clone())
        }
        _ if in_use || entry.vm_name == Some(&cold_name(holder, status, entry.name)) => Placement::Keep,
        _ => Placement::Choose,
    }
}

/// The VMs of a session that has lost its status, or that was made again after an orphaning delete. A named machine
/// whose VM is missing gets a new one, as `of_lab` has it or else like the others.
pub fn earlier_vms(
    holder: &Holder,
    status: &LabSessionStatus,
    has_history: bool,
    candidates: &[Candidate],
    of_lab: impl Fn(&MachineName) -> Option<Machine>,
) -> Option<Vec<(Named, Placement)>> {
    let best = |is_wanted: &dyn Fn(&Vm) -> bool| {
        let newest = |is_eligible: &dyn Fn(&Vm) -> bool| {
            let eligible = candidates.iter().filter(|found| is_wanted(&found.vm) && is_eligible(&found.vm));
            eligible.max_by_key(|found| found.vm.meta.created)
        };
        // With a history, a VM that the session owns and does not name is one that a reset has replaced.
        let owned = newest(&|vm| !has_history && vm.meta.is_owned_by(&holder.uid) && !vm.meta.is_terminating);
        owned.or_else(|| newest(&|vm| status.ready_at.is_none() && is_adoptable(holder, vm)))
    };
    let adopt = |name: Option<&MachineName>, found: &Candidate, machine: Machine| {
        let Candidate { vm, .. } = found;
        let placement =
            if vm.meta.is_owned_by(&holder.uid) { Placement::Keep } else { Placement::Claim(vm.clone()) };
        (Named { name: name.cloned(), machine, vm_name: vm.meta.key.name.clone(), start: None }, placement)
    };
    let any = best(&|_| true)?;
    let model = Machine::clone(any.machine.as_ref()?);
    let Some(place) = &any.vm.place else { return Some(vec![adopt(None, any, model)]) };
    let at = |(index, name): (usize, &MachineName)| {
        let found =
            best(&|vm| vm.place.as_ref().is_some_and(|own| own.index == index && own.names == place.names));
        let known = found.and_then(|found| found.machine.as_deref().cloned());
        let machine = known.or_else(|| of_lab(name)).unwrap_or_else(|| model.clone());
        match found {
            Some(found) => adopt(Some(name), found, machine),
            None => {
                let vm_name = cold_name(holder, status, Some(name));
                (Named { name: Some(name.clone()), machine, vm_name, start: None }, Placement::Keep)
            }
        }
    };
    Some(place.names.iter().enumerate().map(at).collect())
}

pub fn cold_name(holder: &Holder, status: &LabSessionStatus, machine: Option<&MachineName>) -> String {
    holder.cold_name(machine, status.observed_resets.unwrap_or(0))
}

/// A VM that still has an owner will be deleted with that owner, and one learner's files never go to another.
fn is_adoptable(holder: &Holder, vm: &Vm) -> bool {
    let is_same_learner = vm.session_label == Some(names::label_value(&holder.name))
        && vm.tenant.clone().map(Tenancy::Session).as_ref() == Some(&holder.tenancy);
    is_same_learner && vm.meta.owner.is_none() && !vm.meta.is_terminating
}

#[cfg(test)]
mod tests {
    use labyard_api::{LabSession, OwnedKind};
    use labyard_machine::objects::{Desired, Place};
    use labyard_machine::observed::ObservedObject;
    use labyard_machine::{Key, recorded};
    use serde_json::json;

    use super::*;

    fn holder(uid: &str, user: &str) -> Holder {
        let session = json!({"metadata": {"name": "alice", "uid": uid}, "spec": {"user": user}});
        Holder::session(&serde_json::from_value::<LabSession>(session).unwrap())
    }

    fn vm(holder: Holder, is_orphan: bool) -> Candidate {
        let machine = ValidMachine::recorded(Machine::standard());
        let mut vm =
            Desired { key: Key::new("labs", "vm"), machine, holder }.vm(&Default::default(), true).to_json();
        if is_orphan {
            vm["metadata"]["ownerReferences"] = json!([]);
        }
        let stored = ObservedObject::new(OwnedKind::VirtualMachine, &serde_json::from_value(vm).unwrap());
        Candidate { vm: stored.vm().unwrap().clone(), machine: stored.machine(), is_free_spare: false }
    }

    #[test]
    fn only_an_ownerless_vm_of_the_same_learner_is_adopted() {
        let adopts = |user, is_orphan| {
            let candidates = [vm(holder("old", "alice"), is_orphan)];
            earlier_vms(&holder("new", user), &LabSessionStatus::default(), false, &candidates, |_| None)
                .is_some()
        };
        assert_eq!(
            [adopts("alice", true), adopts("alice", false), adopts("mallory", true)],
            [true, false, false]
        );
    }

    #[test]
    fn a_spare_that_went_to_another_session_is_given_up() {
        let mut status = LabSessionStatus { vm_name: Some("vm".into()), ..LabSessionStatus::default() };
        let (me, taken) = (holder("me", "alice"), vm(holder("other", "bob"), false));
        let placement = |status: &LabSessionStatus, named| {
            of_named_vm(&me, status, recorded::machines(status).next().unwrap(), named)
        };
        assert_eq!(placement(&status, Some(&taken)), Placement::Choose);
        assert_eq!(placement(&status, None), Placement::Choose);
        status.vm_name = Some(cold_name(&me, &status, None));
        assert_eq!(placement(&status, None), Placement::Keep);
    }

    #[test]
    fn a_named_machine_is_adopted_into_its_place_and_a_missing_one_is_made_again() {
        let names: Vec<MachineName> = ["control", "web"].map(|name| name.parse().unwrap()).into();
        let web = Holder { place: Some(Place { index: 1, names: names.clone() }), ..holder("old", "alice") };
        let (me, status, candidates) = (holder("new", "alice"), LabSessionStatus::default(), [vm(web, true)]);
        let adopted = earlier_vms(&me, &status, false, &candidates, |_| None).unwrap();
        let found: Vec<_> =
            adopted.into_iter().map(|(named, how)| (named.name.unwrap(), named.vm_name, how)).collect();
        let control = (names[0].clone(), cold_name(&me, &status, Some(&names[0])), Placement::Keep);
        assert_eq!(
            found,
            [control, (names[1].clone(), "vm".into(), Placement::Claim(candidates[0].vm.clone()))]
        );
    }
}
