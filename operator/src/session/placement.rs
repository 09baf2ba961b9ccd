//! Which existing VM, if any, a session may take as its own.

use std::sync::Arc;

use labyard_api::{LabSessionStatus, names};
use labyard_machine::objects::{Holder, Tenancy};
use labyard_machine::observed::Vm;
use labyard_machine::resolve::ValidMachine;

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

/// `named` is the VM that has the name in the status.
pub fn of_named_vm(holder: &Holder, status: &LabSessionStatus, named: Option<&Candidate>) -> Placement {
    let in_use = status.in_use == Some(true);
    match named {
        Some(named) if named.vm.meta.is_owned_by(&holder.uid) => Placement::Keep,
        Some(named) if is_adoptable(holder, &named.vm) || named.is_free_spare && !in_use => {
            Placement::Claim(named.vm.clone())
        }
        _ if in_use || status.vm_name == Some(cold_name(holder, status)) => Placement::Keep,
        _ => Placement::Choose,
    }
}

/// The VM of a session that has lost its status, or that was made again after an orphaning delete.
pub fn earlier_vm<'a>(
    holder: &Holder,
    status: &LabSessionStatus,
    has_history: bool,
    candidates: &'a [Candidate],
) -> Option<(&'a Arc<Vm>, &'a ValidMachine)> {
    let newest = |is_eligible: &dyn Fn(&Vm) -> bool| {
        candidates.iter().filter(|found| is_eligible(&found.vm)).max_by_key(|found| found.vm.meta.created)
    };
    // With a history, a VM that the session owns and does not name is one that a reset has replaced.
    let owned = newest(&|vm| !has_history && vm.meta.is_owned_by(&holder.uid) && !vm.meta.is_terminating);
    let found = owned.or_else(|| newest(&|vm| status.ready_at.is_none() && is_adoptable(holder, vm)))?;
    Some((&found.vm, found.machine.as_ref()?))
}

pub fn cold_name(holder: &Holder, status: &LabSessionStatus) -> String {
    names::vm(&holder.name, &holder.uid, status.observed_resets.unwrap_or(0).unsigned_abs().into())
}

/// A VM that still has an owner will be deleted with that owner, and one learner's files never go to another.
fn is_adoptable(holder: &Holder, vm: &Vm) -> bool {
    let is_same_learner = vm.session_label == Some(names::label_value(&holder.name))
        && vm.tenant.clone().map(Tenancy::Session).as_ref() == Some(&holder.tenancy);
    is_same_learner && vm.meta.owner.is_none() && !vm.meta.is_terminating
}

#[cfg(test)]
mod tests {
    use labyard_api::{LabSession, Machine, OwnedKind};
    use labyard_machine::Key;
    use labyard_machine::objects::Desired;
    use labyard_machine::observed::ObservedObject;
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
            earlier_vm(&holder("new", user), &LabSessionStatus::default(), false, &candidates).is_some()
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
        assert_eq!(of_named_vm(&me, &status, Some(&taken)), Placement::Choose);
        assert_eq!(of_named_vm(&me, &status, None), Placement::Choose);
        status.vm_name = Some(cold_name(&me, &status));
        assert_eq!(of_named_vm(&me, &status, None), Placement::Keep);
    }
}
