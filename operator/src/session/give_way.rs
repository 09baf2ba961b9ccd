//! Deletes kept disks for a session whose own disk a quota refuses. [`disks::giving_way`] chooses them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::{Resource, ResourceExt};
use labyard_api::{LabSession, Machine, OwnedKind, Reason};
use labyard_machine::Key;
use labyard_machine::observed::Meta;

use super::{Context, disks};
use crate::resources::Group;
use crate::runtime::api::Error;
use crate::runtime::events::Notice;

/// A quota counts a deleted disk for a moment longer, so a refusal must last this long before another goes.
const QUOTA_LAG: Duration = Duration::from_secs(10);

/// How long to wait for disks that are going anyway, as after a reset. A guest may take minutes to shut down.
const SHUTDOWN: Duration = Duration::from_secs(240);

/// For each session whose disk is being refused: since when, and the disks that were last deleted for it.
pub type Refusals = HashMap<Key, (Instant, Vec<Arc<Meta>>)>;

impl Context {
    /// `refusal` is a machine whose disk does not fit, and by how much each line of the quota is exceeded.
    pub(super) async fn make_room(
        &self,
        key: &Key,
        refusal: Option<(&Machine, Vec<(&str, u64)>)>,
    ) -> Result<(), Error> {
        let Some((wanted, excess)) = refusal else {
            self.memory.refusals.lock().remove(key);
            return Ok(());
        };
        let objects = &self.machines.objects;
        let (since, deleted) =
            self.memory.refusals.lock().entry(key.clone()).or_insert((Instant::now(), Vec::new())).clone();
        if since.elapsed() < QUOTA_LAG || deleted.iter().any(|disk| objects.disk(&disk.key).is_some()) {
            return Ok(());
        }
        if since.elapsed() < SHUTDOWN && objects.has_departing_disk(&key.namespace) {
            return Ok(());
        }
        let _turn = self.memory.giving_way.lock().await;
        let mut sessions = self.sessions.find(Group::KeepingDisk(&key.namespace));
        let relatives = sessions.iter().flat_map(|session| self.sessions.relatives_of(session));
        let heirs: Vec<_> = relatives.filter(|relative| !relative.is_ended()).collect();
        sessions.extend(heirs);
        let disks_of = |session: &LabSession| objects.disks_kept_by(&session.uid().unwrap_or_default());
        let chosen = disks::giving_way(excess, wanted, &sessions, |session| !disks_of(session).is_empty());
        let deleted = chosen.iter().flat_map(|session| disks_of(session)).collect();
        self.memory.refusals.lock().insert(key.clone(), (Instant::now(), deleted));
        for session in chosen {
            for disk in disks_of(session) {
                objects.delete(OwnedKind::PersistentVolumeClaim, &disk, true).await?;
            }
            let note = format!(
                "Its kept disk was deleted, since the quota had no room for that of {}. A Lab that sets lifetime.keepDisk keeps its disks whatever the quota.",
                key.name
            );
            let notice = Notice { is_warning: true, reason: Reason::QuotaExceeded, note };
            self.events.announce(session.object_ref(&()), notice);
        }
        Ok(())
    }
}
