//! Finding labs and sessions, and starting a session at most once per user and lab.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use labyard_api::{DiskSpec, DiskType, Lab, LabSession, LabSessionSpec, MachineSpec, ObjectName, names};
use labyard_client::decode::Listing;

use super::{NamespacePath, SessionPath};
use crate::access::{self, Allowed, check_user, object_name};
use crate::problem::{Error, Result};
use crate::warnings::Warnings;
use crate::wire::{LabList, ListQuery, Session, SessionList, StartRequest, WaitQuery};
use crate::{limits, view};

/// How long the caller wants the reply to be held.
pub(super) fn patience(query: &WaitQuery) -> Result<Duration> {
    match query.wait.unwrap_or(0) {
        seconds @ ..=limits::WAIT_SECONDS => Ok(Duration::from_secs(seconds.into())),
        _ => Err(Error::Invalid(format!("wait is at most {} seconds", limits::WAIT_SECONDS))),
    }
}

/// List the labs
#[utoipa::path(get, path = "/v1/namespaces/{ns}/labs", tag = "labs", params(NamespacePath),
    responses((status = 200, description = "Every lab in the namespace", body = LabList,
        headers(("Warning" = String, description = "Names a stored object that was left out because it cannot be decoded")))))]
pub async fn list_labs(allowed: Allowed<access::ListLabs>) -> Result<(Warnings, Json<LabList>)> {
    let Listing { items, undecodable } = allowed.store.labs().await?;
    Ok((Warnings(undecodable), Json(LabList { items: items.iter().map(|lab| view::lab(lab)).collect() })))
}

/// List sessions
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions", tag = "sessions", params(NamespacePath, ListQuery),
    responses((status = 200, description = "Up to 500 sessions, ended ones included", body = SessionList,
        headers(("Warning" = String, description = "Names a stored object that was left out because it cannot be decoded")))))]
pub async fn list_sessions(
    allowed: Allowed<access::List>,
    Query(query): Query<ListQuery>,
) -> Result<(Warnings, Json<SessionList>)> {
    let ((sessions, next), labs) =
        tokio::try_join!(allowed.store.session_page(&query), allowed.store.labs())?;
    let items = sessions.items.iter().map(|session| {
        let name = session.spec.lab.as_ref().map(ObjectName::as_str);
        view::session(
            session,
            labs.items.iter().find(|lab| lab.metadata.name.as_deref() == name).map(Arc::as_ref),
        )
    });
    let list = SessionList { items: items.collect(), next };
    Ok((Warnings([sessions.undecodable, labs.undecodable].concat()), Json(list)))
}

/// Get a session, or wait for it
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}", tag = "sessions", params(SessionPath, WaitQuery),
    responses((status = 200, description = "The session. After a wait, see `ready`", body = Session)))]
pub async fn get_session(
    allowed: Allowed<access::View>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<Session>> {
    let patience = patience(&wait)?;
    let session = allowed.store.wait(allowed.session().await?, patience, view::is_settled).await?;
    Ok(Json(view::session(&session, allowed.store.lab_of(&session).await?.as_deref())))
}

/// Start a lab
///
/// Safe to retry: while the user has a session of this lab that has neither ended nor failed, that one is returned.
/// A member of an open class whose session is over is readmitted, with or without `class`.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions", tag = "sessions", params(NamespacePath, WaitQuery),
    request_body = StartRequest,
    responses(
        (status = 201, description = "A new session", body = Session),
        (status = 200, description = "The user's live session of this lab", body = Session),
    ))]
pub async fn start_session(
    allowed: Allowed<access::Create>,
    Query(wait): Query<WaitQuery>,
    Json(request): Json<StartRequest>,
) -> Result<(StatusCode, Warnings, Json<Session>)> {
    let patience = patience(&wait)?;
    let (lab_name, class) =
        (object_name(&request.lab)?, request.class.as_deref().map(object_name).transpose()?);
    check_user(&request.user)?;
    let lab: Arc<Lab> = allowed.store.get(lab_name.as_str()).await?;
    let spec = LabSessionSpec { lab: Some(lab_name), ..asked_for(request, &lab)? };
    let mut wanted = LabSession { metadata: ObjectMeta::default(), spec, status: None };
    wanted.labels_mut().insert(names::MANAGED_BY.into(), names::MANAGER.into());
    let started = match class {
        Some(class) => allowed.store.sessions().start_in_class(class.as_str(), &wanted).await?,
        None => allowed.store.sessions().start(wanted).await?,
    };
    let status = if started.is_new { StatusCode::CREATED } else { StatusCode::OK };
    let session = allowed.store.wait(started.session.into(), patience, view::is_settled).await?;
    Ok((status, Warnings(started.undecodable), Json(view::session(&session, Some(&lab)))))
}

/// The spec that a start asks for, within its lab's cap.
fn asked_for(request: StartRequest, lab: &Lab) -> Result<LabSessionSpec> {
    let parse = |ttl: String| ttl.parse().map_err(|malformed| Error::Invalid(format!("ttl: {malformed}")));
    let ttl: Option<labyard_api::Duration> = request.ttl.map(parse).transpose()?;
    let cap =
        lab.spec.lifetime.as_ref().and_then(|limits| limits.max_ttl.as_ref()).filter(|cap| cap.seconds() > 0);
    match (&ttl, cap) {
        (Some(ttl), _) if ttl.seconds() == 0 => return Err(Error::Invalid("ttl must be at least 1s".into())),
        (Some(ttl), Some(cap)) if ttl.seconds() > cap.seconds() => {
            return Err(Error::Invalid(format!("ttl is at most {cap}, the lab's lifetime.maxTtl")));
        }
        _ => {}
    }
    let longest = labyard_api::limits::LABEL;
    if request.reference.as_ref().is_some_and(|reference| reference.chars().count() > longest) {
        return Err(Error::Invalid(format!("reference is at most {longest} characters")));
    }
    let machine = request.persistent.map(|is_persistent| {
        let kind = Some(if is_persistent { DiskType::Persistent } else { DiskType::Ephemeral });
        MachineSpec { disk: Some(DiskSpec { kind, ..DiskSpec::default() }), ..MachineSpec::default() }
    });
    Ok(LabSessionSpec {
        user: Some(request.user),
        ttl,
        machine,
        reference: request.reference,
        ..LabSessionSpec::default()
    })
}
