//! What must hold in every history. It is judged from what really happened, never from the operator's own beliefs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Config, LabSession, LabSessionStatus, Phase, Reason, Start, State};

use labyard_machine::recorded::{self, Recorded};

use super::cluster::{Cluster, POOL};
use super::guest::Character;
use crate::session::status::ready_reason;

/// The reasons and kinds of start that were seen.
pub type Coverage = BTreeSet<String>;

/// Whose work is on a VM's disk.
#[derive(Debug, PartialEq)]
struct Work {
    session: String,
    uid: String,
    resets: i32,
}

pub struct Promises {
    warning: Duration,
    enforces_policies: bool,
    /// By the VM's UID.
    work: BTreeMap<String, Work>,
    /// By the session's UID, the expiry that its learner was last warned of.
    warned: BTreeMap<String, Timestamp>,
    /// The UIDs of the sessions that a user has ever stopped.
    stopped: BTreeSet<String>,
    broken: Option<String>,
    pub coverage: Coverage,
}

impl Promises {
    pub fn new(config: &Config, enforces_policies: bool) -> Self {
        let (warning, coverage) = (config.expiry_warning.to_std(), Coverage::new());
        Self {
            warning,
            enforces_policies,
            work: BTreeMap::new(),
            warned: BTreeMap::new(),
            stopped: BTreeSet::new(),
            broken: None,
            coverage,
        }
    }

    pub fn fail(&mut self, message: String) {
        self.broken.get_or_insert(message);
    }

    pub fn is_broken(&self) -> bool {
        self.broken.is_some()
    }

    pub fn learner_is_warned(&mut self, session_uid: &str, expiry: Timestamp) {
        self.warned.insert(session_uid.into(), expiry);
    }

    /// `working_since` is when the operator really last came back.
    pub fn status_is_written(
        &mut self,
        cluster: &Cluster,
        old: &LabSession,
        new: &LabSessionStatus,
        working_since: Timestamp,
    ) {
        let reason = ready_reason(new);
        self.coverage.extend(reason.map(|reason| reason.as_str().to_owned()));
        self.coverage.extend((new.start == Some(Start::Warm)).then(|| "Warm".to_owned()));
        let earlier: Vec<_> =
            old.status.iter().flat_map(recorded::machines).filter_map(|it| it.ready_guest).collect();
        for entry in recorded::machines(new) {
            if entry.ready_guest.is_some_and(|guest| !earlier.contains(&guest)) {
                self.guest_becomes_ready(cluster, old, new, entry);
            }
        }
        self.network_is_recorded(cluster, old, new);
        if matches!(reason, Some(Reason::Expired | Reason::IdleTimeout)) && old.phase() != Phase::Ended {
            self.session_expires(cluster.now, old, working_since);
        }
    }

    fn guest_becomes_ready(
        &mut self,
        cluster: &Cluster,
        session: &LabSession,
        status: &LabSessionStatus,
        entry: Recorded<'_>,
    ) {
        let (name, vm_name) = (session.metadata.name.clone().unwrap(), entry.vm_name.unwrap());
        if !self.enforces_policies {
            self.fail(format!("{name} is Ready on a cluster that enforces no policies"));
        }
        // The instance may have been lost since, and the status is then about to say so.
        let is_current =
            cluster.objects.instances.get(vm_name).is_some_and(|it| Some(&it.uid) == entry.ready_guest);
        let guest = cluster.guests.get(vm_name).filter(|_| is_current);
        if guest.is_some_and(|guest| !guest.is_tested()) {
            self.fail(format!("{name} is Ready without a whole isolation test"));
        }

        let Some(vm) = cluster.objects.vms.get(vm_name) else { return };
        let work = Work {
            session: name,
            uid: session.metadata.uid.clone().unwrap(),
            resets: status.observed_resets.unwrap(),
        };
        if !vm.meta.is_owned_by(&work.uid)
            || self.work.get(&vm.meta.uid).is_some_and(|earlier| *earlier != work)
        {
            self.fail(format!("{vm_name} is shared: {work:?} is Ready on it"));
        }
        self.work.insert(vm.meta.uid.clone(), work);
    }

    fn network_is_recorded(&mut self, cluster: &Cluster, session: &LabSession, new: &LabSessionStatus) {
        let (name, old) = (session.metadata.name.as_ref().unwrap(), session.status.as_ref());
        let Some(network) = &new.private_network else {
            if new.phase == Some(Phase::Ready) && !new.machines.is_empty() {
                self.fail(format!("{name} is Ready with no private network"));
            }
            return;
        };
        if let Some(earlier) = old.and_then(|old| old.private_network.as_ref()) {
            let is_changed = (&earlier.guests, &earlier.endpoints) != (&network.guests, &network.endpoints);
            if network.generation != earlier.generation + i32::from(is_changed) {
                self.fail(format!("{name}'s generation does not follow its guests and addresses"));
            }
        }
        if new.phase != Some(Phase::Ready) {
            return;
        }
        self.coverage.insert(if network.generation > 1 { "Rejoined" } else { "Joined" }.into());
        // If one has been lost since, the status is about to say so, and its successor may have answered in its place.
        let current = new.machines.iter().map(|entry| {
            let vm = entry.vm_name.as_ref()?;
            let is_current = Some(&cluster.objects.instances.get(vm)?.uid) == entry.ready_guest.as_ref();
            cluster.guests.get(vm).filter(|_| is_current)
        });
        let Some(guests) = current.collect::<Option<Vec<_>>>() else { return };
        if guests.iter().any(|guest| !guest.generations_joined.contains(&network.generation.cast_unsigned()))
        {
            self.fail(format!("{name} is Ready before every pair has answered"));
        }
        if old.is_some_and(|old| old.in_use.is_none()) && !guests[..2].iter().all(|guest| guest.is_set_up()) {
            self.fail(format!("{name} is Ready before its setups have run"));
        }
    }

    /// The operator is about to stop this VM's guest.
    pub fn vm_is_halted(&mut self, cluster: &Cluster, name: &str) {
        let vm = &cluster.objects.vms[name];
        let session = vm.meta.owner.as_ref().and_then(|owner| cluster.objects.sessions.get(&owner.name));
        let Some((session, place)) = session
            .filter(|it| it.metadata.uid == vm.meta.owner.clone().map(|it| it.uid))
            .zip(vm.place.as_ref())
        else {
            return;
        };
        let is_asked = session.spec.restarts.is_some()
            || session.spec.machine_restarts.contains_key(place.names[place.index].as_str())
            || self.stopped.contains(session.metadata.uid.as_ref().unwrap());
        if !is_asked {
            self.fail(format!("{name} is restarted, and nobody asked for that"));
        }
    }

    pub fn session_is_stopped(&mut self, session_uid: &str) {
        self.stopped.insert(session_uid.into());
    }

    fn session_expires(&mut self, now: Timestamp, session: &LabSession, working_since: Timestamp) {
        let (name, uid) = (session.metadata.name.as_ref().unwrap(), session.metadata.uid.as_ref().unwrap());
        let shown = session.status.as_ref().and_then(|status| status.expires_at.as_ref()).map(|time| time.0);
        if shown.is_none_or(|shown| now < shown) {
            self.fail(format!("{name} expired before the time that was shown"));
        }
        // A stopped session has no terminal to write to, and one that was resumed a moment ago had none.
        // Nor has one whose start after a reset has failed.
        let failed_unused =
            session.phase() == Phase::Failed && session.status.as_ref().is_some_and(|it| it.in_use.is_none());
        let had_terminal =
            session.spec.state != Some(State::Stopped) && session.is_observed() && !failed_unused;
        if now < working_since + self.warning || had_terminal && self.warned.get(uid) != shown.as_ref() {
            self.fail(format!("{name} expired without a whole warning"));
        }
    }

    /// The operator is about to delete this VM, or the session that owns it.
    pub fn vm_is_deleted(&mut self, cluster: &Cluster, name: &str) {
        let Some(work) = self.work.get(&cluster.objects.vms[name].meta.uid) else { return };
        let session = cluster.objects.sessions.get(&work.session);
        // An expiry ends the session first, and is judged then.
        let is_wanted = session.is_some_and(|session| {
            let is_same = session.metadata.uid.as_ref() == Some(&work.uid);
            is_same && !session.is_ended() && session.spec.resets.unwrap_or(0) == work.resets
        });
        if is_wanted {
            self.fail(format!("{name} is deleted with {work:?} on it"));
        }
    }

    /// What holds at any time. Also gives the first promise that was broken since the history began.
    pub fn check(&mut self, cluster: &Cluster) -> Result<(), String> {
        for (name, status) in
            cluster.objects.sessions.iter().filter_map(|(name, it)| Some((name, it.status.as_ref()?)))
        {
            for entry in recorded::machines(status).filter(|entry| entry.ready_guest.is_some()) {
                let vm = entry.vm_name.unwrap();
                let instance = cluster.objects.instances.get(vm).map(|instance| &instance.uid);
                if instance == entry.ready_guest && cluster.is_egress_open(vm) {
                    self.fail(format!("{name} is Ready with its egress open"));
                }
            }
        }
        for (vm, instance) in &cluster.objects.instances {
            let is_admitted = cluster.objects.children.values().any(|it| it.admitted.contains(&instance.uid));
            if is_admitted && (!cluster.guests[vm].is_tested() || cluster.is_egress_open(vm)) {
                self.fail(format!("{vm} is on a private network without a whole isolation test"));
            }
        }
        self.broken.clone().map_or(Ok(()), Err)
    }

    /// What holds once the faults have stopped and nobody has anything left to do.
    pub fn check_at_rest(&mut self, cluster: &Cluster, pool_size: usize) {
        let objects = &cluster.objects;
        for (name, vm) in &objects.vms {
            let owner =
                vm.meta.owner_of_kind("LabSession").and_then(|owner| objects.sessions.get(&owner.name));
            let status =
                owner.filter(|session| !session.is_ended()).and_then(|session| session.status.as_ref());
            if !vm.meta.is_owned_by(POOL)
                && status.is_none_or(|status| !recorded::vm_names(status).any(|own| own == name))
            {
                self.fail(format!("{name} is leaked"));
            }
        }
        if objects.vms.values().filter(|vm| vm.meta.is_owned_by(POOL)).count() > pool_size {
            self.fail("the pool has leaked a spare".into());
        }
        for (name, session) in objects.sessions.iter() {
            let guests: Vec<_> =
                recorded::vms(session).filter_map(|vm| cluster.guests.get(&vm.name)).collect();
            let is_of_several = session.phase() == Phase::Ready && !session.machines().is_empty();
            if is_of_several && !guests.iter().all(|guest| guest.is_joined()) {
                self.fail(format!("{name} is Ready with a machine that has not joined again"));
            }
            let is_starting =
                matches!(session.phase(), Phase::Pending | Phase::Starting | Phase::Provisioning);
            if self.enforces_policies
                && is_starting
                && guests.iter().all(|guest| guest.character != Character::Stuck)
            {
                self.fail(format!("{name} is stuck: {:?}", session.summary()));
            }
        }
    }
}
