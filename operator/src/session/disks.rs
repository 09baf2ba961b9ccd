//! A Persistent disk that outlives its session, and gives way when a quota would refuse a new one.
//!
//! A VM owns its disk, so the session takes the disk over before the VM is deleted. Deleting the session still
//! deletes both.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Lab, LabSession, LabSessionStatus, Machine, members, names, stored_time};
use labyard_machine::observed::{Meta, Vm};
use labyard_machine::recorded;

/// A session's volume claims.
#[derive(Default)]
pub struct Disks {
    /// Those that have the names of the VMs in its status, whoever owns them.
    pub named: Vec<Arc<Meta>>,
    /// Those that the session owns itself.
    pub kept: Vec<Arc<Meta>>,
}

impl Disks {
    /// The disks that would go with these VMs.
    pub fn of_vms(&self, vms: &[Arc<Vm>]) -> Vec<Arc<Meta>> {
        let is_theirs = |disk: &Meta| vms.iter().any(|vm| disk.is_owned_by(&vm.meta.uid));
        self.named.iter().filter(|disk| !disk.is_terminating && is_theirs(disk)).cloned().collect()
    }

    /// Until when the disk of a session that ends now is kept. One that nobody has used, or that a reset was to erase, is not.
    pub fn kept_until(
        &self,
        session: &LabSession,
        lab: Option<&Lab>,
        vms: &[Arc<Vm>],
        now: Timestamp,
    ) -> Option<Timestamp> {
        let in_use = session.status.as_ref().is_some_and(|status| status.in_use == Some(true));
        let has_work = in_use && !self.of_vms(vms).is_empty() || !self.kept.is_empty();
        let seconds = session.keep_disk_seconds(lab);
        let until = now.checked_add(Duration::from_secs(seconds)).ok()?;
        (has_work && seconds > 0 && !session.is_reset_pending()).then(|| stored_time(until).0)
    }
}

/// The ended sessions whose disks must go to make up the `excess` of a quota's lines for `wanted`, oldest first.
/// There are none unless that would be enough. `has_disk` says whether a session owns one.
pub fn giving_way<'a>(
    mut excess: Vec<(&str, u64)>,
    wanted: &Machine,
    sessions: &'a [Arc<LabSession>],
    has_disk: impl Fn(&LabSession) -> bool,
) -> Vec<&'a LabSession> {
    let is_kept_by_default = |status: &&LabSessionStatus| {
        status.disk_kept_until.is_some()
            && status.lifetime.as_ref().is_none_or(|limits| limits.keep_disk.is_none())
    };
    let mut kept: Vec<_> = (sessions.iter().map(Arc::as_ref))
        .filter(|session| !names::is_paused(&session.metadata) && has_disk(session))
        .filter_map(|session| Some((session, session.status.as_ref().filter(is_kept_by_default)?)))
        .collect();
    kept.sort_by_key(|(_, status)| status.ended_at.clone());
    let mut chosen = Vec::new();
    for (session, status) in kept {
        let freed = |line: &str| {
            let machines = recorded::machines(status).filter_map(|entry| entry.machine);
            machines
                .filter(|machine| machine.is_persistent())
                .map(|machine| share(line, machine, wanted))
                .sum::<u64>()
        };
        let is_awaited =
            || sessions.iter().any(|other| !other.is_ended() && members::are_related(session, other));
        if excess.iter().any(|&(line, over)| over > 0 && freed(line) > 0) && !is_awaited() {
            excess.iter_mut().for_each(|(line, over)| *over = over.saturating_sub(freed(line)));
            chosen.push(session);
        }
    }
    if excess.iter().all(|&(_, over)| over == 0) { chosen } else { Vec::new() }
}

/// How much of a quota's line the disk of `kept` takes up.
fn share(line: &str, kept: &Machine, wanted: &Machine) -> u64 {
    let (class, resource) = line
        .split_once(".storageclass.storage.k8s.io/")
        .map_or((None, line), |(class, rest)| (Some(class), rest));
    let own_class = &kept.disk.storage_class;
    // Two disks that name no class both have the default one.
    let is_counted = class.is_none_or(|class| {
        *own_class == wanted.disk.storage_class || own_class.as_ref().is_some_and(|own| own.as_str() == class)
    });
    match resource.trim_start_matches("count/") {
        "requests.storage" if is_counted => kept.disk.size.bytes(),
        "persistentvolumeclaims" if is_counted => 1,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ended(user: &str, hour: u8, lifetime: Value) -> Arc<LabSession> {
        let machine =
            Machine::standard().with(&serde_yaml::from_str("disk: {type: Persistent, size: 5Gi}").unwrap());
        let time = format!("2027-01-01T0{hour}:00:00Z");
        let status = json!({"phase": "Ended", "endedAt": time, "diskKeptUntil": time, "machine": machine, "lifetime": lifetime});
        let metadata = json!({"name": user, "annotations": {names::CLASS_LABEL: "monday"}});
        Arc::new(
            serde_json::from_value(json!({"metadata": metadata, "spec": {"user": user}, "status": status}))
                .unwrap(),
        )
    }

    #[test]
    fn only_as_many_disks_give_way_as_make_room_and_none_that_somebody_asked_for() {
        let mut readmitted = LabSession::clone(&ended("back", 0, Value::Null));
        readmitted.status = None;
        let sessions = [
            ended("young", 4, Value::Null),
            ended("old", 3, json!({"ttl": "1h"})),
            ended("asked", 1, json!({"keepDisk": "168h"})),
            ended("back", 2, Value::Null),
            Arc::new(readmitted),
        ];
        for (line, requested, expected) in [
            ("persistentvolumeclaims", "1", &["old"][..]),
            ("requests.storage", "6Gi", &["old", "young"]),
            ("fast.storageclass.storage.k8s.io/requests.storage", "5Gi", &["old"]),
            ("requests.storage", "11Gi", &[]),
            ("pods", "1", &[]),
        ] {
            let refusal = format!(
                "exceeded quota: q, requested: {line}={requested}, used: {line}=20Gi, limited: {line}=20Gi"
            );
            let excess = labyard_machine::quota::excess(&refusal).unwrap();
            let chosen = giving_way(excess, &Machine::standard(), &sessions, |_| true);
            let users: Vec<_> = chosen.iter().map(|session| session.spec.user.as_deref().unwrap()).collect();
            assert_eq!(users, expected, "{refusal}");
        }
    }
}
