//! A learner's history, an instructor's overrides, and erasing a user.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use labyard_client::results::Decision;

use super::{NamespacePath, SessionPath, StepPath};
use crate::access::{self, Allowed, check_user};
use crate::problem::Result;
use crate::view;
use crate::wire::{Erasure, History, OverrideRequest, Session, UserRequest};

/// Get every attempt and override
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/history", tag = "grading", params(SessionPath),
    responses((status = 200, description = "Over all the learner's sessions of the same class", body = History)))]
pub async fn get_history(allowed: Allowed<access::History>) -> Result<Json<History>> {
    Ok(Json(allowed.store.sessions().history(&*allowed.session().await?).await?))
}

/// Pass or fail a step by hand, or undo that
///
/// It works after the session has ended too. Sending the same again changes nothing.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/steps/{step}/override", tag = "grading",
    params(SessionPath, StepPath), request_body = OverrideRequest,
    responses((status = 200, description = "The session with its new score", body = Session)))]
pub async fn override_step(
    allowed: Allowed<access::Override>,
    Path(path): Path<StepPath>,
    Json(request): Json<OverrideRequest>,
) -> Result<Json<Session>> {
    let (session, sessions) = (allowed.session().await?, allowed.store.sessions());
    let lab = allowed.store.lab_of(&session).await?;
    let decision = Decision {
        step: &path.step,
        verdict: request.verdict,
        by: allowed.caller(),
        reason: &request.reason,
    };
    let result = sessions.add_override(&session, lab.as_deref(), &decision).await?;
    let session = sessions.summarize(Arc::unwrap_or_clone(session), lab.as_deref(), &result).await?;
    Ok(Json(view::session(&session, lab.as_deref())))
}

/// Erase a user
///
/// Deletes their sessions, results and disks in this namespace, and takes them off every roster. It cannot be
/// undone, and is safe to retry.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/erase", tag = "sessions", params(NamespacePath),
    request_body = UserRequest,
    responses((status = 200, description = "What was removed, and what cannot be reached", body = Erasure)))]
pub async fn erase_user(
    allowed: Allowed<access::Erase>,
    Json(request): Json<UserRequest>,
) -> Result<Json<Erasure>> {
    check_user(&request.user)?;
    Ok(Json(allowed.store.sessions().erase(&request.user).await?))
}
