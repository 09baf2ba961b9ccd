//! The LabClass controller.
//!
//! Sessions point at their class by annotation and are not owned by it, since deleting a class must end its
//! sessions and keep their grades. So a key is reconciled even when its class is gone.

mod plan;

use std::sync::Arc;

use futures::future::join_all;
use kube::api::Patch;
use labyard_api::{Finding, LabClass, LabClassStatus, LabSession, Reason, State, names};
use labyard_machine::{Installation, Key, problems};
use serde_json::json;

pub use self::plan::is_affected;
use crate::availability::Availability;
use crate::resources::{Group, Store, Stored, Written, class_of, count};
use crate::runtime::api::{Error, call, patch_params, post_params};
use crate::runtime::events::Events;
use crate::runtime::queue::{Next, Turn};

/// Writes in one reconcile. Each of them wakes the class again, so a large roster is worked off in turns.
const BATCH: usize = 32;
const REFUSAL_POLL: std::time::Duration = std::time::Duration::from_secs(30);

pub struct Context {
    pub installation: Arc<Installation>,
    pub availability: Arc<Availability>,
    pub classes: Arc<Store<LabClass>>,
    pub sessions: Arc<Store<LabSession>>,
    pub events: Arc<Events>,
}

pub async fn reconcile(context: Arc<Context>, key: Key, turn: Turn) -> Result<Next, Error> {
    let Some(moment) = context.availability.moment(&key.namespace)? else { return Ok(Next::NEVER) };
    let stored = match context.classes.cache.get(&key).as_deref() {
        Some(stored) if names::is_paused(stored.meta()) => return Ok(Next::NEVER),
        Some(Stored::Malformed { meta, error }) => {
            return context.classes.report_malformed(meta, error).await;
        }
        stored => stored.and_then(Stored::valid).cloned(),
    };
    let members = context.sessions.find(Group::Class(&key));

    let (config, now) = (&context.installation.config, moment.now);
    let class = stored.as_deref().filter(|class| class.metadata.deletion_timestamp.is_none());
    let ends_at =
        class.and_then(|class| context.availability.class_end(class, moment, config.expiry_warning.to_std()));
    let sessions: Vec<&LabSession> = members.iter().map(Arc::as_ref).collect();
    let plan = plan::decide(class, &sessions, config.class_lead_time.to_std(), ends_at, now);

    let (problem, result) = match apply(&context, &key, stored.as_deref(), &plan).await {
        Ok(refusal) => (refusal, Ok(())),
        Err(Error::Stale) => return Err(Error::Stale),
        Err(error) => (turn.is_failing.then(|| problems::api_error(&error)), Err(error)),
    };
    let retry_at = problem.is_some().then(|| now + REFUSAL_POLL);
    let Some(class) = class else { return result.map(|()| retry_at.map_or(Next::NEVER, Next::at)) };
    let old = class.status.as_ref().map(|old| (old, &*old.conditions));
    let new = |conditions| LabClassStatus {
        members: count(class.spec.members.len()),
        ready: count(plan.ready),
        conditions,
        observed_generation: class.metadata.generation,
        roster: class.status.as_ref().and_then(|status| status.roster.clone()),
    };
    let written = context
        .classes
        .write_ready(&context.events, class, old, (problem.unwrap_or(plan.finding), now), turn, new)
        .await;
    let next = Next::earliest(now, [plan.next_change, retry_at]);
    result.and(written).map(|written| next.defer(written == Written::Deferred))
}

/// Returns what stands in the way of a write, if anything does.
async fn apply(
    context: &Context,
    key: &Key,
    class: Option<&LabClass>,
    plan: &plan::Plan<'_>,
) -> Result<Option<Finding>, Error> {
    if !plan.end.is_empty() || !plan.create.is_empty() {
        // A stale roster would take a member's machine away, or bring back a user who has just been erased.
        context.classes.confirm(key, class).await?;
    }
    let ends = join_all(plan.end.iter().take(BATCH).map(|session| end(&context.sessions, session))).await;
    let creates =
        join_all(plan.create.iter().take(BATCH).map(|session| create(&context.sessions, session))).await;
    Ok(ends.into_iter().chain(creates).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().next())
}

async fn end(sessions: &Store<LabSession>, session: &LabSession) -> Result<Option<Finding>, Error> {
    let key = Key::of(&session.metadata);
    let metadata = json!({"uid": session.metadata.uid, "annotations": {names::ENDED_BY_CLASS: "true"}});
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"state": State::Ended}}));
    let api = sessions.api(&key.namespace);
    settle(sessions, &key, call(format!("end {key}"), api.patch(&key.name, &patch_params(), &patch)).await)
        .await
}

async fn create(sessions: &Store<LabSession>, session: &LabSession) -> Result<Option<Finding>, Error> {
    let key = Key::of(&session.metadata);
    let api = sessions.api(&key.namespace);
    settle(sessions, &key, call(format!("create {key}"), api.create(&post_params(), session)).await).await
}

/// Takes in the answer to a write, and returns what stands in the way of it.
async fn settle(
    sessions: &Store<LabSession>,
    key: &Key,
    answer: Result<LabSession, Error>,
) -> Result<Option<Finding>, Error> {
    match answer {
        Ok(session) => {
            sessions.remember(session);
            Ok(None)
        }
        Err(error) if error.is_conflict() || error.is_not_found() => {
            let is_foreign =
                sessions.refresh(key).await?.is_some_and(|session| class_of(&session.metadata).is_none());
            let message = format!(
                "The session {} exists and is not this class's. Delete it to let the member in.",
                key.name
            );
            Ok(is_foreign.then(|| Finding::no(Reason::NameTaken, message)))
        }
        Err(error) => match error.refusal() {
            Some(message) => Ok(Some(problems::refusal("LabSession", message))),
            None => Err(error),
        },
    }
}
