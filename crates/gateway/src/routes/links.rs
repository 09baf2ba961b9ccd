//! Making and revoking signed links, and the text that a learner's link shows.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Duration, LabClass, LabSession, Links, Origin};

use super::{ClassPath, SessionPath};
use crate::access::{Allowed, LinkClass, LinkSession, View};
use crate::link::{Claims, Holder};
use crate::problem::{Error, Result};
use crate::wire::{LabText, LanguageQuery, Link, LinkQuery};
use crate::{Gateway, pages};

/// Make a learner's link
///
/// It opens this session's page. As a bearer token it may get and follow the session, read its lab, use its
/// terminals, check its steps, extend it and reset it. It outlives a reset, and earlier links stay valid.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/link", tag = "links", params(SessionPath, LinkQuery),
    responses((status = 200, description = "A new link", body = Link)))]
pub async fn link_session(
    allowed: Allowed<LinkSession>,
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<LinkQuery>,
    headers: HeaderMap,
) -> Result<Json<Link>> {
    issue(&gateway, Holder::Learner, &allowed.session().await?, &query, &headers)
}

/// Revoke every link to a session
///
/// Terminals and event streams that were opened with one are closed.
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/sessions/{name}/link", tag = "links", params(SessionPath),
    responses((status = 204, description = "Only links made from now on are valid")))]
pub async fn revoke_session_links(allowed: Allowed<LinkSession>) -> Result<StatusCode> {
    allowed.store.revoke_links::<LabSession>(allowed.name()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Make an instructor's link
///
/// It opens this class's page. As a bearer token it may read the class's grades, and extend, reset and end
/// its sessions.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/link", tag = "links", params(ClassPath, LinkQuery),
    responses((status = 200, description = "A new link", body = Link)))]
pub async fn link_class(
    allowed: Allowed<LinkClass>,
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<LinkQuery>,
    headers: HeaderMap,
) -> Result<Json<Link>> {
    issue(
        &gateway,
        Holder::Instructor,
        &allowed.store.get::<LabClass>(allowed.name()).await?,
        &query,
        &headers,
    )
}

/// Revoke every instructor's link to a class
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/classes/{name}/link", tag = "links", params(ClassPath),
    responses((status = 204, description = "Only links made from now on are valid")))]
pub async fn revoke_class_links(allowed: Allowed<LinkClass>) -> Result<StatusCode> {
    allowed.store.revoke_links::<LabClass>(allowed.name()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Read a session's lab as HTML
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/lab", tag = "labs", params(SessionPath, LanguageQuery),
    responses((status = 200, description = "The lab's text. Empty if the session has no lab", body = LabText)))]
pub async fn get_lab_text(
    allowed: Allowed<View>,
    Query(query): Query<LanguageQuery>,
) -> Result<Json<LabText>> {
    let lab = allowed.store.lab_of(&allowed.session().await?).await?;
    Ok(Json(pages::text::lab_text(&lab.map(|lab| lab.spec).unwrap_or_default(), &query.language)))
}

fn issue(
    gateway: &Gateway,
    holder: Holder,
    subject: &impl ResourceExt,
    query: &LinkQuery,
    headers: &HeaderMap,
) -> Result<Json<Link>> {
    let settings = &gateway.config.links;
    let claims = Claims::new(holder, subject, Timestamp::now() + lifetime(query, settings)?.to_std());
    let token = gateway.link_key.sign(&claims);
    let url = format!("{}{}#{token}", origin(headers, settings)?, pages::path(holder));
    Ok(Json(Link { url, token, expires_at: claims.expires_at }))
}

fn lifetime(query: &LinkQuery, settings: &Links) -> Result<Duration> {
    let Some(asked) = &query.lifetime else { return Ok(settings.lifetime.clone()) };
    let asked: Duration =
        asked.parse().map_err(|malformed| Error::Invalid(format!("lifetime: {malformed}")))?;
    let longest = &settings.max_lifetime;
    if !(1..=longest.seconds()).contains(&asked.seconds()) {
        return Err(Error::Invalid(format!("lifetime must be from 1s to {longest} (links.maxLifetime)")));
    }
    Ok(asked)
}

/// The caller's headers shape only the reply to that same caller, so they can be believed.
fn origin(headers: &HeaderMap, settings: &Links) -> Result<Origin> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let dialled = || format!("{scheme}://{}", text(header::HOST.as_str())?.to_ascii_lowercase()).parse().ok();
    let unknown = || Error::Invalid("the Host header cannot be part of a link; set links.publicUrl".into());
    settings.public_url.clone().or_else(dialled).ok_or_else(unknown)
}
