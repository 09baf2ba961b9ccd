//! Ending, extending, stopping, resuming, restarting and resetting. Each only edits the spec; the operator does the rest.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use labyard_api::LabSession;
use labyard_client::Edit;

use super::SessionPath;
use super::sessions::patience;
use crate::access::{Allowed, End, Extend, Patch, Reset, Restart, Resume};
use crate::limits::{Bucket, Limit};
use crate::problem::{Error, Result};
use crate::store::Store;
use crate::wire::{ExtendRequest, Session, WaitQuery};
use crate::{Gateway, view};

/// How long a reply waits for the operator, so that it can show the new phase and expiry.
const CATCH_UP: Duration = Duration::from_secs(3);

/// End a session
///
/// Its machine is removed and its grades stay. Ending it again changes nothing.
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/sessions/{name}", tag = "sessions", params(SessionPath),
    responses((status = 200, description = "The ended session", body = Session)))]
pub async fn end_session(allowed: Allowed<End>) -> Result<Json<Session>> {
    edit(allowed, Duration::ZERO, Edit::End).await
}

/// Give a session more time
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/extend", tag = "sessions", params(SessionPath),
    request_body = ExtendRequest,
    responses((status = 200, description = "The session", body = Session)))]
pub async fn extend_session(
    allowed: Allowed<Extend>,
    State(gateway): State<Arc<Gateway>>,
    Json(request): Json<ExtendRequest>,
) -> Result<Json<Session>> {
    let extra: labyard_api::Duration =
        request.duration.parse().map_err(|malformed| Error::Invalid(format!("duration: {malformed}")))?;
    if extra.seconds() == 0 {
        return Err(Error::Invalid("duration must be at least 1s".into()));
    }
    let most = &gateway.config.links.extension;
    if allowed.is_learner() && extra.seconds() > most.seconds() {
        return Err(Error::Forbidden(format!("a learner's link adds at most {most} at a time")));
    }
    edit(allowed, Duration::ZERO, Edit::Extend(extra)).await
}

/// Stop a session's machine
///
/// Only a session with a persistent disk can be stopped.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/stop", tag = "sessions", params(SessionPath),
    responses((status = 200, description = "The session", body = Session)))]
pub async fn stop_session(allowed: Allowed<Patch>) -> Result<Json<Session>> {
    edit(allowed, Duration::ZERO, Edit::Stop).await
}

/// Start a stopped session's machine
///
/// A learner's link may do this only for a session that is `wakeable`.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/resume", tag = "sessions",
    params(SessionPath, WaitQuery),
    responses((status = 200, description = "The session", body = Session)))]
pub async fn resume_session(
    allowed: Allowed<Resume>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<Session>> {
    if allowed.is_learner() && !allowed.session().await?.is_stopped_idle() {
        return Err(Error::Forbidden(
            "a learner's link resumes only a session that was stopped for being idle".into(),
        ));
    }
    edit(allowed, patience(&wait)?, Edit::Resume).await
}

/// Shut a session's guest down and boot it again
///
/// A persistent disk is kept. An ephemeral one is lost, and the lab's setup runs again.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/restart", tag = "sessions",
    params(
        SessionPath,
        WaitQuery,
        ("machine" = Option<String>, Query, description = "Restart only this one of the session's `machines`. The default is all"),
    ),
    responses((status = 200, description = "The session", body = Session)))]
pub async fn restart_session(
    allowed: Allowed<Restart>,
    State(gateway): State<Arc<Gateway>>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<Session>> {
    let (patience, session) = (patience(&wait)?, allowed.session().await?);
    let quota = gateway.access.machine_quota(allowed.machine(&session)?);
    let edit = allowed.machine_name().map_or(Edit::Restart, |name| Edit::RestartMachine(name.into()));
    let cool_down = (&quota.restarts, "restarts with a learner's link");
    let session = write_with_cool_down(&allowed, session, edit, cool_down).await?;
    reply(&allowed.store, session, patience).await
}

/// Replace a session's machine with a fresh one
///
/// The learner's files are lost, and the grades stay. A failed session is refused once its user has another of the lab.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/reset", tag = "sessions",
    params(SessionPath, WaitQuery),
    responses((status = 200, description = "The session", body = Session)))]
pub async fn reset_session(
    allowed: Allowed<Reset>,
    State(gateway): State<Arc<Gateway>>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<Session>> {
    let (patience, session) = (patience(&wait)?, allowed.session().await?);
    let cool_down = (&gateway.access.quota(&*session).resets, "resets with a learner's link");
    let session = write_with_cool_down(&allowed, session, Edit::Reset, cool_down).await?;
    reply(&allowed.store, session, patience).await
}

async fn edit<P: 'static>(allowed: Allowed<P>, patience: Duration, edit: Edit) -> Result<Json<Session>> {
    let session = write(&allowed.store, allowed.session().await?, edit).await?;
    reply(&allowed.store, session, patience).await
}

/// A learner's edit is counted in the bucket, unless it fails.
async fn write_with_cool_down<P: 'static>(
    allowed: &Allowed<P>,
    session: Arc<LabSession>,
    edit: Edit,
    (bucket, what): (&Bucket, &str),
) -> Result<LabSession> {
    if !allowed.is_learner() {
        return write(&allowed.store, session, edit).await;
    }
    bucket.spend(Limit::Resets, what, Instant::now())?;
    write(&allowed.store, session, edit).await.inspect_err(|_| bucket.refund())
}

async fn write(store: &Store, session: Arc<LabSession>, edit: Edit) -> Result<LabSession> {
    let sessions = store.sessions();
    let (others, lab) = (sessions.others_for(&edit, &session).await?.items, store.lab_of(&session).await?);
    let decide = |current: &LabSession| edit.change(current, lab.as_deref(), &others);
    Ok(sessions.update(Arc::unwrap_or_clone(session), decide).await?)
}

/// The session once the operator has seen the edit, and after up to `patience` for it to settle.
async fn reply(store: &Store, session: LabSession, patience: Duration) -> Result<Json<Session>> {
    let session = store.wait(session.into(), CATCH_UP, LabSession::is_observed).await?;
    let session = store.wait(session, patience, view::is_settled).await?;
    Ok(Json(view::session(&session, store.cached().lab_of(&session).await?.as_deref())))
}
