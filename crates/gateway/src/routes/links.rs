//! Making and revoking signed links, and the text that a learner's link shows.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::members::Revocations;
use labyard_api::{Duration, Lab, LabClass, LabSession, LabSpec, Links, Origin, names};
use labyard_client::classes;
use serde_json::{Value, json};

use super::{ClassPath, SessionPath};
use crate::access::{Allowed, Exec, LinkClass, LinkMember, LinkSession, Review, View};
use crate::link::{Claims, Holder};
use crate::problem::{Error, Result};
use crate::wire::{LabText, LanguageQuery, Link, LinkQuery, UserRequest};
use crate::{Gateway, pages};

/// Sessions whose links are being revoked at one time.
const AT_ONCE: usize = 16;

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
    let session = allowed.session().await?;
    let claims = Claims::new(Holder::Learner, &*session, expiry(&query, &gateway.config.links)?);
    allowed.store.pin_identity(&*session).await?;
    issue(&gateway, &claims, &headers)
}

/// Revoke every link to a session
///
/// Its member's links are among them. Terminals and event streams that were opened with one are closed.
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/sessions/{name}/link", tag = "links", params(SessionPath),
    responses((status = 204, description = "Only links made from now on are valid")))]
pub async fn revoke_session_links(allowed: Allowed<LinkSession>) -> Result<StatusCode> {
    let store = &allowed.store;
    // The links of a session that cannot be decoded are revoked all the same.
    if let Some(Ok(session)) = store.find_stored::<LabSession>(allowed.name()).await?
        && let Some((class, user)) = session.class().zip(session.spec.user.as_deref())
        && !session.is_review()
        && store.find::<LabClass>(class).await?.is_some()
    {
        let revoke = |class: &LabClass| Ok(Some(set_revocations(Revocations::of(class).revoke(user))));
        store.sessions().update_class(class, revoke).await?;
    }
    store.revoke_links::<LabSession>(allowed.name()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Make a member's link
///
/// It is a learner's link to whichever session the class has given them. It can be made before the class starts,
/// and lasts as long as the class does.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/members/link", tag = "links", params(ClassPath, LinkQuery),
    request_body = UserRequest,
    responses((status = 200, description = "A link", body = Link)))]
pub async fn link_member(
    allowed: Allowed<LinkMember>,
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<LinkQuery>,
    headers: HeaderMap,
    Json(UserRequest { user }): Json<UserRequest>,
) -> Result<Json<Link>> {
    let class = allowed.store.class_for_a_member(allowed.name()).await?;
    classes::require_member(&class, &user).map_err(|refusal| Error::NotFound(refusal.to_string()))?;
    let mut claims = Claims::of_member(&class, &user, expiry(&query, &gateway.config.links)?);
    if query.lifetime.is_none() {
        claims.last_with(&class, &gateway.config.links, Timestamp::now());
    }
    allowed.link().into_iter().for_each(|own| claims.stay_within(own));
    allowed.store.pin_identity(&*class).await?;
    issue(&gateway, &claims, &headers)
}

/// Revoke every member's link, and every link to the class's sessions
#[utoipa::path(delete, path = "/v1/namespaces/{ns}/classes/{name}/members/link", tag = "links", params(ClassPath),
    responses((status = 204, description = "Only links made from now on are valid")))]
pub async fn revoke_member_links(allowed: Allowed<LinkSession>) -> Result<StatusCode> {
    let (store, client) = (&allowed.store, allowed.store.sessions());
    client
        .update_class(allowed.name(), |class| Ok(Some(set_revocations(Revocations::of(class).revoke_all()))))
        .await?;
    let sessions = client.of_class(allowed.name()).await?;
    let unread = sessions.undecodable.into_iter().map(|session| session.name);
    let names: Vec<_> = sessions.items.iter().map(ResourceExt::name_any).chain(unread).collect();
    let revocations = stream::iter(names).map(|name| async move {
        match store.revoke_links::<LabSession>(&name).await {
            Err(Error::NotFound(_)) => Ok(()),
            revoked => revoked,
        }
    });
    revocations.buffer_unordered(AT_ONCE).try_collect::<()>().await.map(|()| StatusCode::NO_CONTENT)
}

/// Open an ended session's files
///
/// Boots its kept disk for an hour, in a session that is never graded. Asking again gives the same session.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/review", tag = "links", params(SessionPath),
    responses((status = 200, description = "A learner's link to that session", body = Link)))]
pub async fn review_session(
    allowed: Allowed<Review>,
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> Result<Json<Link>> {
    let review = allowed.store.sessions().review(&*allowed.session().await?).await?;
    let expiry = expiry(&LinkQuery::default(), &gateway.config.links)?;
    let mut claims = Claims::new(Holder::Learner, &review, expiry);
    allowed.link().into_iter().for_each(|own| claims.stay_within(own));
    issue(&gateway, &claims, &headers)
}

/// Make an instructor's link
///
/// It opens this class's page. As a bearer token it may read the class's grades and histories, override steps, extend,
/// reset, end and review its sessions, make its members' links, readmit them and end the class. If its maker may exec in
/// every session of the namespace, it may watch and join their terminals too. It lasts as long as the class does.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/link", tag = "links", params(ClassPath, LinkQuery),
    responses((status = 200, description = "A new link", body = Link)))]
pub async fn link_class(
    allowed: Allowed<LinkClass>,
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<LinkQuery>,
    headers: HeaderMap,
) -> Result<Json<Link>> {
    let class: Arc<LabClass> = allowed.store.get(allowed.name()).await?;
    let mut claims = Claims::new(Holder::Instructor, &*class, expiry(&query, &gateway.config.links)?);
    claims.by = Some(allowed.caller().to_owned());
    claims.assists = match allowed.also::<Exec>(&gateway).await {
        Err(Error::Forbidden(_)) => false,
        answer => answer.map(|()| true)?,
    };
    if query.lifetime.is_none() {
        claims.last_with(&class, &gateway.config.links, Timestamp::now());
    }
    allowed.store.pin_identity(&*class).await?;
    issue(&gateway, &claims, &headers)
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
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<LanguageQuery>,
) -> Result<Response> {
    let lab = allowed.store.lab_of(&*allowed.session().await?).await?;
    let lab = lab.unwrap_or_else(|| Arc::new(Lab::new("", LabSpec::default())));
    Ok(([(header::CONTENT_TYPE, "application/json")], gateway.texts.json(&lab, &query.language))
        .into_response())
}

pub fn issue(gateway: &Gateway, claims: &Claims, headers: &HeaderMap) -> Result<Json<Link>> {
    let token = gateway.link_key.sign(claims);
    let url = format!("{}{}#{token}", origin(headers, &gateway.config.links)?, pages::path(claims.holder));
    Ok(Json(Link { url, token, expires_at: claims.expires_at }))
}

fn expiry(query: &LinkQuery, settings: &Links) -> Result<Timestamp> {
    let now = Timestamp::now();
    let Some(asked) = &query.lifetime else { return Ok(now + settings.lifetime.to_std()) };
    let asked: Duration =
        asked.parse().map_err(|malformed| Error::Invalid(format!("lifetime: {malformed}")))?;
    let longest = &settings.max_lifetime;
    if !(1..=longest.seconds()).contains(&asked.seconds()) {
        return Err(Error::Invalid(format!("lifetime must be from 1s to {longest} (links.maxLifetime)")));
    }
    Ok(now + asked.to_std())
}

fn set_revocations(value: String) -> Value {
    json!({"metadata": {"annotations": {names::MEMBER_LINKS_REVOKED: value}}})
}

/// The caller's headers shape only the reply to that same caller, so they can be believed.
pub fn origin(headers: &HeaderMap, settings: &Links) -> Result<Origin> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let dialled = || format!("{scheme}://{}", text(header::HOST.as_str())?.to_ascii_lowercase()).parse().ok();
    let unknown = || Error::Invalid("the Host header cannot be part of a link; set links.publicUrl".into());
    settings.public_url.clone().or_else(dialled).ok_or_else(unknown)
}
