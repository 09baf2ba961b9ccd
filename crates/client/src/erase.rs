//! Removes all that one namespace holds of a user.

use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Preconditions};
use labyard_api::starting::{self, RACES};
use labyard_api::{LabClass, LabResult, LabSession, Machine, Phase, members, names};
use labyard_machine::recorded;
use serde_json::{Value, json};

use crate::decode::Listing;
use crate::error::Error;
use crate::refusal::Refusal;
use crate::sessions::{Kind, Sessions};
use crate::wire::Erasure;

const NOT_REACHED: [&str; 5] = [
    "other namespaces",
    "backups, exported grades, and the roster files and manifests that a class was made from",
    "the logs of the operator and the cluster, and Events until they expire, which name sessions",
    "whatever webhooks and learning platforms have been sent",
    "volumes whose storage class retains them, and their snapshots",
];

impl Sessions {
    /// What [`Self::erase`] would remove now.
    pub async fn find_user(&self, user: &str) -> Result<Erasure, Error> {
        let sessions: Listing<LabSession> = self.list(of_user(user)).await?;
        if let Some(protected) = sessions.items.iter().find(|session| session.is_protected()) {
            return Err(Refusal::Protected(protected.name_any()).into());
        }
        let classes: Listing<LabClass> = self.list(ListParams::default()).await?;
        // Somebody who has just launched an activity may not be on its roster yet.
        let has_launched = |class: &LabClass| {
            class.erasing(user).is_some()
                && sessions.items.iter().any(|session| members::is_in(session, class))
        };
        let rosters = classes.items.iter().filter(|class| names_user(class, user) || has_launched(class));
        let unread = classes
            .undecodable
            .iter()
            .map(|class| format!("the class {}, which cannot be decoded", class.name));
        let mut disks: Vec<_> = sessions.items.iter().flat_map(disks_of).collect();
        disks.sort();
        disks.dedup();
        Ok(Erasure {
            sessions: self.names_of::<LabSession>(user).await?,
            results: self.names_of::<LabResult>(user).await?,
            disks,
            rosters: rosters.map(ResourceExt::name_any).collect(),
            not_reached: unread.chain(NOT_REACHED.map(String::from)).collect(),
        })
    }

    /// Can be run again, to finish what a failure has left.
    pub async fn erase(&self, user: &str) -> Result<Erasure, Error> {
        let mut erased = self.find_user(user).await?;
        // First, or the class would give its member a new session.
        for class in &erased.rosters {
            self.update_class(class, |class| Ok(without(class, user))).await?;
        }
        for _ in 0..RACES {
            let (sessions, results) =
                (self.delete_all::<LabSession>(user).await?, self.delete_all::<LabResult>(user).await?);
            if sessions.is_empty() && results.is_empty() {
                return Ok(erased);
            }
            for (list, more) in [(&mut erased.sessions, sessions), (&mut erased.results, results)] {
                list.extend(more);
                list.sort();
                list.dedup();
            }
        }
        Err(Error::DuplicateConflict)
    }

    /// Only metadata is read, so an object that cannot be decoded is found too.
    async fn names_of<K: Kind>(&self, user: &str) -> Result<Vec<String>, Error> {
        Ok(self
            .call(self.api::<K>().list_metadata(&of_user(user)))
            .await?
            .iter()
            .map(ResourceExt::name_any)
            .collect())
    }

    async fn delete_all<K: Kind>(&self, user: &str) -> Result<Vec<String>, Error> {
        let mut deleted = Vec::new();
        let objects = self.call(self.api::<K>().list_metadata(&of_user(user))).await?;
        for object in objects.into_iter().filter(|object| object.metadata.deletion_timestamp.is_none()) {
            let params = DeleteParams::background()
                .preconditions(Preconditions { uid: object.uid(), resource_version: None });
            match self.call(self.reader::<K>().delete(&object.name_any(), &params)).await {
                Err(Error::Api(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => {}
                reply => drop(reply?),
            }
            deleted.push(object.name_any());
        }
        Ok(deleted)
    }
}

fn of_user(user: &str) -> ListParams {
    ListParams::default().fields(&starting::selector(None, Some(user)))
}

fn disks_of(session: &LabSession) -> Vec<String> {
    let status = session.status.iter();
    status
        .filter(|status| session.phase() != Phase::Ended || status.disk_kept_until.is_some())
        .flat_map(recorded::machines)
        .filter(|entry| entry.machine.is_some_and(Machine::is_persistent))
        .filter_map(|entry| entry.vm_name.cloned())
        .collect()
}

/// kubectl's copy of the class.
fn applied(class: &LabClass) -> Option<Value> {
    serde_json::from_str(names::annotation(&class.metadata, names::KUBECTL_APPLIED)?).ok()
}

fn names_user(class: &LabClass, user: &str) -> bool {
    let applied = applied(class).unwrap_or_default();
    let mut copy = applied["spec"]["members"].as_array().into_iter().flatten();
    class.member(user).is_some() || copy.any(|member| member["user"] == user)
}

/// The merge patch that takes the user out of a class that names them, and revokes their link for good. An activity
/// also stops sending their score, and no longer takes them from its platform's roster.
fn without(class: &LabClass, user: &str) -> Option<Value> {
    let (mut applied, erased) = (applied(class), class.erasing(user));
    let copy = applied.as_mut().and_then(|applied| applied.pointer_mut("/spec/members")?.as_array_mut());
    copy.into_iter().for_each(|copy| copy.retain(|member| member["user"] != user));
    let others: Vec<_> = class.spec.members.iter().filter(|member| member.user != user).collect();
    let mut annotations = json!({names::MEMBER_LINKS_REVOKED: members::Revocations::of(class).revoke(user)});
    if let Some(applied) = applied {
        annotations[names::KUBECTL_APPLIED] = applied.to_string().into();
    }
    if let Some(erased) = &erased {
        annotations[names::LTI_ERASED] = json!(erased);
    }
    (names_user(class, user) || erased.is_some())
        .then(|| json!({"metadata": {"annotations": annotations}, "spec": {"members": others}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_disk_of_every_persistent_machine_is_listed() {
        let machine = |name, disk| {
            let mut machine = json!(Machine::standard());
            machine["disk"]["type"] = json!(disk);
            json!({"name": name, "address": "198.18.1.1", "vmName": name, "machine": machine})
        };
        let machines =
            [machine("one", "Ephemeral"), machine("web", "Persistent"), machine("db", "Persistent")];
        let disks = |status: Value| {
            disks_of(&serde_json::from_value(json!({"metadata": {}, "spec": {}, "status": status})).unwrap())
        };
        assert_eq!(disks(json!({"phase": "Ready", "machines": machines})), ["web", "db"]);
        assert_eq!(
            disks(json!({"phase": "Ready", "machine": machines[1]["machine"], "vmName": "only"})),
            ["only"]
        );
        assert!(disks(json!({"phase": "Ended", "machines": machines})).is_empty());
    }

    #[test]
    fn kubectls_copy_of_the_roster_loses_the_user_too() {
        let spec = json!({"lab": "intro", "members": [{"user": "ada", "name": "Ada L"}, {"user": "bob"}]});
        let metadata = json!({"annotations": {names::KUBECTL_APPLIED: json!({"spec": spec}).to_string()}});
        let class = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        let patch = without(&class, "ada").unwrap().to_string();
        assert!(!patch.contains("Ada L") && patch.matches("bob").count() == 2, "{patch}");
        assert_eq!(without(&class, "eve"), None);
    }
}
