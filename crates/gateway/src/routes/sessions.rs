//! Finding labs and sessions, and starting a session at most once per user and lab.

use std::collections::HashSet;
use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use kube::ResourceExt;
use labyard_api::starting::{self, RACES};
use labyard_api::{Lab, LabSession, LabSessionSpec, ObjectName, names};

use super::{NamespacePath, SessionPath};
use crate::access::{self, Allowed, object_name};
use crate::problem::{Error, Result};
use crate::store::Store;
use crate::wire::{LabList, ListQuery, Session, SessionList, StartRequest, WaitQuery};
use crate::{limits, view};

impl WaitQuery {
    pub(crate) fn patience(&self) -> Result<Duration> {
        match self.wait.unwrap_or(0) {
            seconds @ ..=limits::WAIT_SECONDS => Ok(Duration::from_secs(seconds.into())),
            _ => Err(Error::Invalid(format!("wait is at most {} seconds", limits::WAIT_SECONDS))),
        }
    }
}

/// List the labs
#[utoipa::path(get, path = "/v1/namespaces/{ns}/labs", tag = "labs", params(NamespacePath),
    responses((status = 200, description = "Every lab in the namespace", body = LabList)))]
pub async fn list_labs(allowed: Allowed<access::ListLabs>) -> Result<Json<LabList>> {
    Ok(Json(LabList { items: allowed.store.labs().await?.into_iter().map(view::lab).collect() }))
}

/// List sessions
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions", tag = "sessions", params(NamespacePath, ListQuery),
    responses((status = 200, description = "Up to 500 sessions, ended ones included", body = SessionList)))]
pub async fn list_sessions(
    allowed: Allowed<access::List>,
    Query(query): Query<ListQuery>,
) -> Result<Json<SessionList>> {
    let ((sessions, next), labs) = tokio::try_join!(allowed.store.sessions(&query), allowed.store.labs())?;
    let items = sessions.iter().map(|session| {
        let name = session.spec.lab.as_ref().map(ObjectName::as_str);
        view::session(session, labs.iter().find(|lab| lab.metadata.name.as_deref() == name))
    });
    Ok(Json(SessionList { items: items.collect(), next }))
}

/// Get a session, or wait for it
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}", tag = "sessions", params(SessionPath, WaitQuery),
    responses((status = 200, description = "The session. After a wait, see `ready`", body = Session)))]
pub async fn get_session(
    allowed: Allowed<access::View>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<Session>> {
    let patience = wait.patience()?;
    let session = allowed.store.wait(allowed.session().await?, patience, view::is_settled).await?;
    Ok(Json(view::session(&session, allowed.store.lab_of(&session).await?.as_ref())))
}

/// Start a lab
///
/// Safe to retry: while the user has a session of this lab that has neither ended nor failed, that one is returned.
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
) -> Result<(StatusCode, Json<Session>)> {
    let patience = wait.patience()?;
    let lab_name = object_name(&request.lab)?;
    let longest = labyard_api::limits::USER;
    if request.user.is_empty() || request.user.chars().count() > longest {
        return Err(Error::Invalid(format!("user must be 1 to {longest} characters")));
    }
    let lab: Lab = allowed.store.get(lab_name.as_str()).await?;
    let (status, session) = find_or_create(&allowed.store, lab_name, request.user).await?;
    let session = allowed.store.wait(session, patience, view::is_settled).await?;
    Ok((status, Json(view::session(&session, Some(&lab)))))
}

/// Replicas need no lock: they all choose the same name, and the API server lets one of them have it.
async fn find_or_create(store: &Store, lab: ObjectName, user: String) -> Result<(StatusCode, LabSession)> {
    let mut taken = HashSet::new();
    for _ in 0..RACES {
        let earlier = store.sessions_for(Some(&lab), &user).await?;
        if let Some(current) = starting::current(&earlier) {
            return Ok((StatusCode::OK, current.clone()));
        }
        taken.extend(earlier.iter().map(ResourceExt::name_any));
        let name = names::session(lab.as_str(), &user, &taken);
        let spec =
            LabSessionSpec { lab: Some(lab.clone()), user: Some(user.clone()), ..LabSessionSpec::default() };
        let mut session = LabSession::new(&name, spec);
        session.labels_mut().insert(names::MANAGED_BY.into(), names::MANAGER.into());
        if let Some(created) = store.create(&session).await? {
            return end_surplus(store, created, &user).await;
        }
        taken.insert(name);
    }
    Err(Error::Unavailable("other requests kept taking the session's name; try again".into()))
}

/// Gives the session that stays, which is `created` unless another start crossed this one.
async fn end_surplus(store: &Store, created: LabSession, user: &str) -> Result<(StatusCode, LabSession)> {
    for _ in 0..RACES {
        let sessions = store.sessions_for(created.spec.lab.as_ref(), user).await?;
        let Some(surplus) = starting::surplus(&created, &sessions) else {
            let other = starting::current(&sessions).filter(|kept| kept.uid() != created.uid());
            return Ok(other.map_or((StatusCode::CREATED, created), |kept| (StatusCode::OK, kept.clone())));
        };
        store.end(surplus).await?;
    }
    Err(Error::Unavailable("other requests kept changing the user's sessions; try again".into()))
}
