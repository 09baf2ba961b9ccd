//! What a session that `continues` or `reviews` another takes over: the learner's passes and used tries, and their kept disk.

use std::sync::Arc;

use kube::ResourceExt;
use labyard_api::{Finding, Lab, LabSession, LabSessionStatus, Phase, Reason, members};
use labyard_machine::observed::Meta;
use labyard_machine::recorded;

use super::transition;

/// Another session of the same learner's work.
pub struct Relative {
    pub session: Arc<LabSession>,
    /// It still has a VM or a guest, which its disk would be attached to.
    pub has_machine: bool,
    /// The disks that it owns itself.
    pub kept: Vec<Arc<Meta>>,
}

pub enum Succession {
    Wait(Finding),
    /// The status now has what there was to take over, and the session must be made the owner of these disks.
    Done(Vec<Arc<Meta>>),
}

/// `own` are the disks that the session has taken already, if the operator died before it could record that.
pub fn take_over(
    session: &LabSession,
    lab: Option<&Lab>,
    status: &mut LabSessionStatus,
    own: &[Arc<Meta>],
    relatives: &[Relative],
) -> Succession {
    if let Some(finding) = wait(session, relatives) {
        return Succession::Wait(finding);
    }
    take_passes(status, lab, relatives);

    let ended = || relatives.iter().filter(|relative| relative.session.is_ended());
    // A disk keeps the name of the VM that it was made for, and each session that had it knows its machine.
    let last_user = |disk: &Meta| {
        let statuses = ended().filter_map(|relative| relative.session.status.as_ref());
        statuses.filter(|old| has_disk(old, disk)).max_by_key(|old| old.ended_at.clone())
    };
    let disks = || own.iter().chain(ended().flat_map(|relative| &relative.kept));
    // Disks are taken one by one, and whoever has one of a session's is to have the rest.
    let is_being_taken = |old: &LabSessionStatus| {
        let mut live = relatives.iter().filter(|relative| !relative.session.is_ended());
        own.is_empty() && live.any(|relative| relative.kept.iter().any(|disk| has_disk(old, disk)))
    };
    let latest = disks().filter_map(|disk| last_user(disk)).max_by_key(|old| old.ended_at.clone());
    let Some(old) = latest.filter(|old| !is_being_taken(old)) else { return Succession::Done(Vec::new()) };
    transition::inherit_machines(status, old);
    let mut taken: Vec<_> = disks().filter(|disk| has_disk(old, disk)).cloned().collect();
    // In one order for all, so that the first write settles who has them.
    taken.sort_by(|one, other| one.key.cmp(&other.key));
    Succession::Done(taken)
}

fn has_disk(status: &LabSessionStatus, disk: &Meta) -> bool {
    recorded::vm_names(status).any(|name| *name == disk.key.name)
}

pub fn take_passes(status: &mut LabSessionStatus, lab: Option<&Lab>, relatives: &[Relative]) {
    let earlier = members::in_order(relatives.iter().map(|relative| &*relative.session));
    status.steps = members::passes_and_tries(&earlier, lab.map(|lab| &lab.spec));
    status.has_earlier_passes = true;
}

/// What the session must wait for before it takes over, if anything.
pub fn wait(session: &LabSession, relatives: &[Relative]) -> Option<Finding> {
    let busy = &relatives.iter().find(|relative| must_wait_for(session, relative))?.session;
    let name = busy.name_any();
    let message = match busy.is_ended() {
        true => format!("Waiting for the machine of the session {name} to shut down."),
        false => format!("Waiting for the session {name} to end, since it has the learner's files."),
    };
    Some(Finding::no(Reason::Pending, message))
}

fn must_wait_for(session: &LabSession, Relative { session: other, has_machine, kept }: &Relative) -> bool {
    let status = other.status.as_ref();
    if other.is_ended() {
        let is_keeping = status.is_some_and(|status| status.disk_kept_until.is_some());
        return other.phase() != Phase::Ended || is_keeping && *has_machine;
    }
    let has_files = !kept.is_empty() || status.is_some_and(|status| status.in_use == Some(true));
    // A review never waits for a learner, so no two sessions wait for each other.
    let is_predecessor = session.predecessor().is_some_and(|name| name.as_str() == other.name_any());
    !session.is_review() && (is_predecessor || other.is_review() && has_files)
}

#[cfg(test)]
mod tests {
    use labyard_machine::Key;

    use super::*;

    const KEEPS: &str = "phase: Ended, vmName: disk, diskUid: u, diskKeptUntil: '2027-01-01T00:00:00Z', \
                         steps: [{id: one, passed: true, attempts: 3}]";

    fn session(name: &str, spec: &str, status: &str) -> LabSession {
        serde_yaml::from_str(&format!(
            "{{metadata: {{name: {name}}}, spec: {{{spec}}}, status: {{{status}}}}}"
        ))
        .unwrap()
    }

    fn disk() -> Arc<Meta> {
        Arc::new(Meta { key: Key::new("labs", "disk"), ..Meta::default() })
    }

    fn relative(session: LabSession, has_machine: bool, has_disk: bool) -> Relative {
        Relative { session: session.into(), has_machine, kept: Vec::from_iter(has_disk.then(disk)) }
    }

    fn outcome(spec: &str, own: &[Arc<Meta>], relatives: &[Relative]) -> &'static str {
        let mut status = LabSessionStatus::default();
        match take_over(&session("next", spec, ""), None, &mut status, own, relatives) {
            Succession::Wait(_) => "waits",
            Succession::Done(disks) => {
                let disk = disks.first();
                assert!(status.has_passed("one") && status.steps[0].attempts == 0);
                assert_eq!(status.in_use.zip(status.disk_uid), disk.map(|_| (true, "u".into())));
                if disk.is_some() { "has files" } else { "has none" }
            }
        }
    }

    #[test]
    fn a_disk_is_taken_only_once_no_other_guest_can_have_it() {
        let old = |has_machine, has_disk| relative(session("old", "", KEEPS), has_machine, has_disk);
        let ending = relative(session("old", "state: Ended", "phase: Ready"), true, false);
        let review = || relative(session("review", "reviews: old", "inUse: true"), true, false);
        assert_eq!(outcome("continues: old", &[], &[ending]), "waits");
        assert_eq!(outcome("continues: old", &[], &[old(true, true)]), "waits");
        assert_eq!(outcome("continues: old", &[], &[old(false, false), review()]), "waits");
        assert_eq!(outcome("reviews: old", &[], &[old(false, false), review()]), "has none");
        assert_eq!(outcome("continues: old", &[], &[old(false, true)]), "has files");
        assert_eq!(outcome("continues: old", &[disk()], &[old(false, false)]), "has files");
        assert_eq!(outcome("continues: old", &[], &[old(false, false)]), "has none");
    }
}
