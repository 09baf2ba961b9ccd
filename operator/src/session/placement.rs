//! Which VM is a session's own.

use labyard_api::{LabSessionStatus, names};

use crate::build::{Holder, Tenancy};
use crate::machine::live::Live;

#[derive(Debug, PartialEq, Eq)]
pub enum Placement {
    /// Carry on with the VM that the status names, making it if need be.
    Keep,
    /// Take that VM, which is a spare or has lost its owner.
    Claim,
    /// The status names no VM, or one that somebody else took first.
    Choose,
}

/// `vm` is the VM that the status names, and `is_free` whether it is a spare that may be claimed.
pub fn decide(holder: &Holder, status: &LabSessionStatus, vm: Option<&Live>, is_free: bool) -> Placement {
    let Some(name) = &status.vm_name else { return Placement::Choose };
    let in_use = status.in_use == Some(true);
    match vm {
        Some(vm) if vm.is_owned_by(&holder.uid) => Placement::Keep,
        Some(vm) if is_adoptable(holder, vm) || is_free && !in_use => Placement::Claim,
        _ if in_use || *name == cold_name(holder, status) => Placement::Keep,
        _ => Placement::Choose,
    }
}

pub fn cold_name(holder: &Holder, status: &LabSessionStatus) -> String {
    names::vm(&holder.name, &holder.uid, status.observed_resets.unwrap_or(0).unsigned_abs().into())
}

/// A VM that still has an owner is on its way out with that owner, and one learner's files never go to another.
pub fn is_adoptable(holder: &Holder, live: &Live) -> bool {
    let is_same_learner = live.vm().is_some_and(|vm| {
        vm.session_label == Some(names::label_value(&holder.name))
            && vm.tenant.clone().map(Tenancy::InUse).as_ref() == Some(&holder.tenancy)
    });
    is_same_learner && live.owner.is_none() && !live.terminating
}

#[cfg(test)]
mod tests {
    use labyard_api::{LabSession, Machine, OwnedKind};
    use serde_json::json;

    use super::*;
    use crate::build::{self, Blueprint};
    use crate::runtime::Key;

    fn holder(uid: &str, user: &str) -> Holder {
        let session = json!({"metadata": {"name": "alice", "uid": uid}, "spec": {"user": user}});
        Holder::session(&serde_json::from_value::<LabSession>(session).unwrap())
    }

    fn vm(holder: Holder, is_orphan: bool) -> Live {
        let mut vm = build::virtual_machine(
            &Blueprint { key: Key::new("labs", "vm"), machine: &Machine::standard(), holder },
            true,
        );
        if is_orphan {
            vm["metadata"]["ownerReferences"] = json!([]);
        }
        Live::new(OwnedKind::VirtualMachine, &serde_json::from_value(vm).unwrap())
    }

    #[test]
    fn only_an_ownerless_vm_of_the_same_learner_is_adopted() {
        assert!(is_adoptable(&holder("new", "alice"), &vm(holder("old", "alice"), true)));
        assert!(!is_adoptable(&holder("new", "alice"), &vm(holder("old", "alice"), false)));
        assert!(!is_adoptable(&holder("new", "mallory"), &vm(holder("old", "alice"), true)));
    }

    #[test]
    fn a_spare_that_went_to_another_session_is_given_up() {
        let mut status = LabSessionStatus { vm_name: Some("vm".into()), ..LabSessionStatus::default() };
        let (me, taken) = (holder("me", "alice"), vm(holder("other", "bob"), false));
        assert_eq!(decide(&me, &status, Some(&taken), false), Placement::Choose);
        assert_eq!(decide(&me, &status, None, false), Placement::Choose);
        status.vm_name = Some(cold_name(&me, &status));
        assert_eq!(decide(&me, &status, None, false), Placement::Keep);
    }
}
