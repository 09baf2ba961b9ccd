//! The LabClass controller.
//!
//! Sessions point at their class by annotation and are not owned by it, since deleting a class must end its
//! sessions and keep their grades. So a key is reconciled even when its class is gone.

mod plan;

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use kube::api::{ObjectMeta, Patch};
use labyard_api::{Finding, LabClass, LabClassStatus, LabSession, Reason, State, names};
use serde_json::json;

use crate::cluster::{Cluster, Stored};
use crate::machine::diagnose;
use crate::runtime::Key;
use crate::runtime::api::{Error, call, patch_params, post_params};
use crate::runtime::queue::Next;
use crate::{controllers, status};

/// Writes in one pass. Each of them wakes the class again, so a large roster is worked off in turns.
const BATCH: usize = 32;
const REFUSAL_POLL: std::time::Duration = std::time::Duration::from_secs(30);

/// The class that a session belongs to.
pub fn of(session: &ObjectMeta) -> Option<Key> {
    Some(Key::of(session).sibling(session.annotations.as_ref()?.get(names::CLASS_LABEL)?))
}

pub fn members_tag(class: &Key) -> String {
    format!("class {class}")
}

pub async fn reconcile(cluster: Arc<Cluster>, key: Key) -> Result<Next, Error> {
    let class = match cluster.classes.get(&key).as_deref() {
        Some(Stored::Malformed { meta, error }) => {
            return controllers::report_malformed::<LabClass>(&cluster, meta, error).await;
        }
        stored => stored.and_then(Stored::valid).cloned(),
    };
    let stored = cluster.sessions.tagged(&members_tag(&key));
    let sessions: Vec<&LabSession> =
        stored.iter().filter_map(|stored| stored.valid()).map(Arc::as_ref).collect();
    let now = Timestamp::now();
    let live_class = class.as_deref().filter(|class| class.metadata.deletion_timestamp.is_none());
    let plan = plan::decide(live_class, &sessions, cluster.site.config.class_lead_time.to_std(), now);

    if !plan.end.is_empty() {
        // Ending destroys a learner's disk, so the cache alone is not trusted with it.
        let version =
            |class: Option<&LabClass>| class.and_then(|class| class.metadata.resource_version.clone());
        if version(cluster.refresh::<LabClass>(&key).await?.as_deref()) != version(class.as_deref()) {
            return Err(Error::Stale);
        }
    }
    let ends = join_all(plan.end.iter().take(BATCH).map(|session| end(&cluster, session))).await;
    let creates = join_all(plan.create.iter().take(BATCH).map(|session| create(&cluster, session))).await;
    let refusal =
        ends.into_iter().chain(creates).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().next();

    let Some(class) = live_class else {
        return Ok(if refusal.is_some() { Next::At(now + REFUSAL_POLL) } else { Next::Never });
    };
    let next = Next::earliest(now, [plan.next_change, refusal.is_some().then(|| now + REFUSAL_POLL)]);
    let old = class.status.as_ref().map(|old| (old, &*old.conditions));
    let new = |conditions| LabClassStatus {
        members: status::count(class.spec.members.len()),
        ready: status::count(plan.ready),
        conditions,
        observed_generation: class.metadata.generation,
    };
    status::write(&cluster, class, old, refusal.unwrap_or(plan.finding), now, new).await?;
    Ok(next)
}

async fn end(cluster: &Cluster, session: &LabSession) -> Result<Option<Finding>, Error> {
    let key = Key::of(&session.metadata);
    let metadata = json!({"uid": session.metadata.uid, "annotations": {plan::ENDED_BY_CLASS: "true"}});
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"state": State::Ended}}));
    let api = cluster.api::<LabSession>(&key.namespace);
    settle(cluster, &key, call(format!("end {key}"), api.patch(&key.name, &patch_params(), &patch)).await)
        .await
}

async fn create(cluster: &Cluster, session: &LabSession) -> Result<Option<Finding>, Error> {
    let key = Key::of(&session.metadata);
    let api = cluster.api::<LabSession>(&key.namespace);
    settle(cluster, &key, call(format!("create {key}"), api.create(&post_params(), session)).await).await
}

/// Takes in the answer to a write, and returns what stands in the way of it.
async fn settle(
    cluster: &Cluster,
    key: &Key,
    answer: Result<LabSession, Error>,
) -> Result<Option<Finding>, Error> {
    match answer {
        Ok(session) => {
            cluster.remember(session);
            Ok(None)
        }
        Err(error) if error.is_conflict() || error.is_not_found() => {
            let is_foreign = cluster
                .refresh::<LabSession>(key)
                .await?
                .is_some_and(|session| of(&session.metadata).is_none());
            let message = format!(
                "The session {} exists and is not this class's. Delete it to let the member in.",
                key.name
            );
            Ok(is_foreign.then(|| Finding::no(Reason::NameTaken, message)))
        }
        Err(error) => match error.refusal() {
            Some(message) => Ok(Some(diagnose::refusal("LabSession", message))),
            None => Err(error),
        },
    }
}
