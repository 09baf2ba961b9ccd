//! The setting `limits`, under which a session has one slot for all its machines. Sessions over a limit wait, and are let in oldest first.

use std::collections::HashMap;
use std::sync::Arc;

use labyard_api::{Finding, LabSession, Phase, Reason, SessionLimits, State, names};
use labyard_machine::objects::{Holder, Tenancy};
use labyard_machine::observed::Vm;

/// Whether the session has been let in, and its machine is meant to be running.
pub fn has_started(session: &LabSession) -> bool {
    match session.phase() {
        Phase::Starting | Phase::Provisioning | Phase::Ready => true,
        Phase::Failed => session.status.as_ref().is_some_and(|status| status.in_use == Some(true)),
        Phase::Pending | Phase::Stopped | Phase::Ended => false,
    }
}

/// Whether a VM takes up room on a node, or is about to.
pub fn is_active(vm: &Vm) -> bool {
    !vm.is_halted || vm.has_instance
}

/// The slots that these VMs of one session take up: as many as the machine that has the most VMs has.
fn slots_of(vms: &[Arc<Vm>]) -> usize {
    let places =
        || vms.iter().filter(|vm| is_active(vm)).map(|vm| vm.place.as_ref().map_or(0, |place| place.index));
    places().map(|place| places().filter(|&other| other == place).count()).max().unwrap_or(0)
}

/// A machine counts for as long as it exists, unless it has been stopped. `vms` are those that the session owns.
pub fn holds_slot(session: &LabSession, vms: &[Arc<Vm>]) -> bool {
    match session.phase() {
        _ if has_started(session) || is_stopping(session) => true,
        Phase::Failed | Phase::Ended => !vms.is_empty(),
        _ => vms.iter().any(|vm| is_active(vm)),
    }
}

fn is_stopping(session: &LabSession) -> bool {
    session.ready_condition().is_some_and(|ready| ready.reason == Reason::Stopping.as_str())
}

/// Whether it has been told to wait for a slot.
pub fn is_waiting(session: &LabSession) -> bool {
    session.ready_condition().is_some_and(|ready| ready.reason == Reason::WaitingForSlot.as_str())
}

/// Whether the session's status alone keeps others waiting, so that a change of it may let one in.
pub fn is_counted(session: &LabSession) -> bool {
    has_started(session) || is_stopping(session) || is_in_line(session)
}

/// A session that waits for something else, such as its Lab, keeps nobody else waiting.
fn is_in_line(session: &LabSession) -> bool {
    let wants_to_run = session.spec.state.unwrap_or_default() == State::Running
        && session.metadata.deletion_timestamp.is_none()
        && !names::is_paused(&session.metadata);
    wants_to_run && (session.ready_condition().is_none() || is_waiting(session))
}

/// Goes down the line, and gives each session in it with what it must wait for, if anything.
/// `vms` are one namespace's, and `sessions` those there that are live or own one, in order of arrival.
/// `joining` is only now joining the line.
pub fn line<'a>(
    sessions: &'a [Arc<LabSession>],
    vms: &[Arc<Vm>],
    joining: Option<&str>,
    limits: SessionLimits,
) -> Vec<(&'a LabSession, Option<Finding>)> {
    let mut vms_by_owner: HashMap<&str, Vec<Arc<Vm>>> = HashMap::new();
    for (owner, vm) in vms.iter().filter_map(|vm| Some((vm.meta.owner_of_kind("LabSession")?, vm))) {
        vms_by_owner.entry(&owner.uid).or_default().push(vm.clone());
    }
    // A review has its learner's name, and is not their machine.
    let user = |session: &'a LabSession| {
        session.spec.user.as_deref().filter(|user| !user.is_empty() && !session.is_review())
    };
    let mut by_user: HashMap<Option<&str>, usize> = HashMap::new();
    let (mut total, mut rest) = (0, Vec::new());
    for session in sessions.iter().map(Arc::as_ref) {
        let own =
            vms_by_owner.remove(session.metadata.uid.as_deref().unwrap_or_default()).unwrap_or_default();
        if holds_slot(session, &own) {
            // After a reset, the earlier machine is still shutting down beside the new one.
            let machines = slots_of(&own).max(1);
            *by_user.entry(user(session)).or_default() += machines;
            total += machines;
        } else {
            rest.push(session);
        }
    }
    // The VMs that are left belong to deleted sessions, whose user is known only by a hash of it and the lab.
    let leftovers: Vec<_> = vms_by_owner.into_values().collect();
    total += leftovers.iter().map(|vms| slots_of(vms)).sum::<usize>();
    let leftovers_of = |session: &LabSession| {
        let is_own =
            |vm: &Arc<Vm>| vm.tenant.clone().map(Tenancy::Session) == Some(Holder::session(session).tenancy);
        leftovers.iter().filter(|vms| vms.iter().any(is_own)).map(|vms| slots_of(vms)).sum::<usize>()
    };

    let is_joining = |session: &LabSession| joining.is_some() && session.metadata.name.as_deref() == joining;
    let mut waiting: Vec<_> =
        rest.into_iter().filter(|session| is_in_line(session) || is_joining(session)).collect();
    waiting.sort_by_key(|session| session.metadata.creation_timestamp.as_ref().map(|time| time.0));
    let verdict = |session: &'a LabSession| {
        let own = by_user.entry(user(session)).or_default();
        let wait = if let Some(limit) =
            limits.per_user.filter(|&limit| user(session).is_some() && *own + leftovers_of(session) >= limit)
        {
            Some(format!(
                "Waiting for one of this user's sessions to end or stop: limits.perUser is {limit}. \
                 A failed session counts while it has its machine."
            ))
        } else if let Some(limit) = limits.per_namespace.filter(|&limit| total >= limit) {
            Some(format!(
                "Waiting in line for a session in this namespace to end or stop: limits.perNamespace is {limit}."
            ))
        } else {
            (*own, total) = (*own + 1, total + 1);
            None
        };
        (session, wait.map(|message| Finding::no(Reason::WaitingForSlot, message)))
    };
    waiting.into_iter().map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use labyard_api::OwnedKind;
    use labyard_machine::observed::ObservedObject;

    use super::*;

    /// `running` names the sessions that have a VM that is running.
    fn admitted_beside(sessions: &[(&str, &str, &str)], running: &[&str], limits: &str) -> Vec<String> {
        let session = |(name, user, status): &(&str, &str, &str)| {
            let metadata = format!("{{name: {name}, uid: {name}}}");
            let yaml = format!("{{metadata: {metadata}, spec: {{user: '{user}'}}, status: {status}}}");
            Arc::new(serde_yaml::from_str(&yaml).unwrap())
        };
        let vm = |owner: &&str| {
            let yaml = format!(
                "metadata: {{ownerReferences: [{{apiVersion: v1, kind: LabSession, name: a, uid: {owner}}}]}}"
            );
            ObservedObject::new(OwnedKind::VirtualMachine, &serde_yaml::from_str(&yaml).unwrap())
                .vm()
                .unwrap()
                .clone()
        };
        let sessions: Vec<_> = sessions.iter().map(session).collect();
        let vms: Vec<_> = running.iter().map(vm).collect();
        let line = line(&sessions, &vms, None, serde_yaml::from_str(limits).unwrap());
        line.iter()
            .filter(|(_, wait)| wait.is_none())
            .map(|(session, _)| session.metadata.name.clone().unwrap())
            .collect()
    }

    fn admitted(sessions: &[(&str, &str, &str)], limits: &str) -> Vec<String> {
        admitted_beside(sessions, &[], limits)
    }

    #[test]
    fn a_machine_counts_until_it_has_gone_whatever_became_of_its_session() {
        for status in ["{phase: Failed}", "{phase: Ended}", "{phase: Stopped}"] {
            let sessions = [("old", "alice", status), ("new", "alice", "{}")];
            assert!(!admitted_beside(&sessions, &["old"], "perUser: 1").contains(&"new".into()), "{status}");
            assert!(admitted_beside(&sessions, &[], "perUser: 2").contains(&"new".into()), "{status}");
        }
        assert_eq!(admitted_beside(&[("new", "", "{}")], &["deleted"], "perNamespace: 1"), [""; 0]);
    }

    #[test]
    fn a_reset_sessions_earlier_machine_counts_too() {
        let sessions = [("old", "", "{phase: Starting}"), ("new", "", "{}")];
        assert_eq!(admitted_beside(&sessions, &["old", "old"], "perNamespace: 2"), [""; 0]);
        assert_eq!(admitted_beside(&sessions, &["old"], "perNamespace: 2"), ["new"]);
    }

    #[test]
    fn a_sessions_named_machines_share_one_slot_and_those_from_before_a_reset_take_another() {
        let vm = |index: &u8| {
            let yaml = format!("metadata: {{annotations: {{labyard.dev/place: '{index} a,b,c'}}}}");
            let stored =
                ObservedObject::new(OwnedKind::VirtualMachine, &serde_yaml::from_str(&yaml).unwrap());
            stored.vm().unwrap().clone()
        };
        let slots = |places: &[u8]| slots_of(&places.iter().map(vm).collect::<Vec<_>>());
        assert_eq!([slots(&[]), slots(&[0, 1, 2]), slots(&[0, 1, 2, 1])], [0, 1, 2]);
    }

    #[test]
    fn free_slots_go_to_those_who_came_first() {
        let sessions = [("z", "", "{phase: Ready}"), ("c", "", "{}"), ("a", "", "{}"), ("b", "", "{}")];
        assert_eq!(admitted(&sessions, "{perNamespace: 3, perUser: 1}"), ["c", "a"]);
    }

    #[test]
    fn a_user_over_their_own_limit_holds_nobody_else_up() {
        let sessions = [("a1", "alice", "{phase: Ready}"), ("a2", "alice", "{}"), ("b1", "bob", "{}")];
        assert_eq!(admitted(&sessions, "{perNamespace: 2, perUser: 1}"), ["b1"]);
    }
}
