//! What the holder of a signed link may do, and for how long.

use std::sync::Arc;

use axum::extract::Query;
use axum::http::{HeaderMap, Uri, header};
use jiff::Timestamp;
use labyard_api::{Config, LabClass, LabSession, Links};
use tokio::time::timeout;

use super::permissions::{Permission, Target};
use crate::cache::{self, Key};
use crate::link::{self, Claims, Role};
use crate::problem::{Error, Result};
use crate::room;
use crate::store::Store;

/// The parameters that the pages use. A dry run would skip the order of steps, and a `wait` holds a request open.
const PARAMETERS: [&str; 11] =
    ["language", "path", "version", "id", "cols", "rows", "shell", "offset", "writer", "watch", "machine"];

pub fn beyond_link() -> Error {
    Error::Forbidden("this link does not allow that; use a Kubernetes token".into())
}

/// A browser cannot set headers on a WebSocket, so the page offers its token as a subprotocol.
pub fn offered_token(headers: &HeaderMap) -> Option<&str> {
    let offers = headers.get(header::SEC_WEBSOCKET_PROTOCOL)?.to_str().ok()?;
    offers.split(',').map(str::trim).find(|offer| offer.starts_with(link::PREFIX))
}

/// Browsers let any site open a WebSocket, and say which site it is. Other clients send no origin.
pub fn check_origin(headers: &HeaderMap, settings: &Links) -> Result<()> {
    let Some(origin) = headers.get(header::ORIGIN).filter(|_| headers.contains_key(header::UPGRADE)) else {
        return Ok(());
    };
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    if link::is_own_origin(origin.to_str().unwrap_or_default(), host, settings) {
        return Ok(());
    }
    let rule = "only the gateway's own pages may open a WebSocket; behind a proxy, set links.publicUrl";
    Err(Error::Forbidden(rule.into()))
}

/// Refuses a request that the link would not allow whatever the cluster holds.
pub fn check_request<P: Permission>(claims: &Claims, target: &Target, uri: &Uri) -> Result<()> {
    let is_plain = Query::<Vec<(String, String)>>::try_from_uri(uri)
        .is_ok_and(|query| query.iter().all(|(key, _)| PARAMETERS.contains(&key.as_str())));
    let has_role = P::ROLES.iter().any(|&role| claims.has(role));
    (has_role && claims.ns == target.ns && is_plain).then_some(()).ok_or_else(beyond_link)
}

/// The very objects that a link was held against.
pub struct Subjects {
    /// On a route of a session.
    pub session: Option<Arc<LabSession>>,
    /// For the link of a member or an instructor.
    pub class: Option<Arc<LabClass>>,
}

/// Holds a link against the cluster as it is now. For a request that `writes`, the session is read from the API server.
pub async fn admit(
    claims: &mut Claims,
    target: &Target,
    store: &Store,
    writes: bool,
    settings: &Links,
) -> Result<Subjects> {
    let sessions = if writes { &store.uncached() } else { store };
    let is_subject = claims.name == target.name;
    if claims.has(Role::Learner) && !claims.has(Role::Member) {
        if !is_subject {
            return Err(beyond_link());
        }
        let session = sessions.find(&claims.name).await?;
        claims.admit(session.as_deref())?;
        return Ok(Subjects { session, class: None });
    }
    let class = store.find(&claims.name).await?;
    let admitted = claims.admit_class(class.as_deref(), settings, Timestamp::now())?;
    if target.is_class {
        return is_subject.then_some(Subjects { session: None, class }).ok_or_else(beyond_link);
    }
    let session = sessions.find(&target.name).await?.filter(|session| reaches(claims, session, admitted));
    Ok(Subjects { session: Some(session.ok_or_else(beyond_link)?), class })
}

/// A review is the instructor's, although it has the member's name.
fn reaches(claims: &Claims, session: &LabSession, class: &LabClass) -> bool {
    let is_own = claims.user.is_none() || claims.user == session.spec.user && !session.is_review();
    is_own
        && session.class() == class.metadata.name.as_deref()
        && session.spec.lab.as_ref() == Some(&class.spec.lab)
}

/// Resolves when the link expires, or when its class no longer admits it, as after its member has left the roster.
pub async fn lapse(mut claims: Claims, mut class: Option<Arc<LabClass>>, store: Store, config: Arc<Config>) {
    let mut changes = store.subscribe::<LabClass>(Key::Name(claims.name.clone()));
    loop {
        if let Some(judged) = &mut class
            && let Some(latest) = store.last_seen::<LabClass>(&claims.name)
            && cache::version(&*latest) > cache::version(&**judged)
        {
            let was_edited = room::is_edited(judged, &latest);
            if was_edited && claims.admit_class(Some(&latest), &config.links, Timestamp::now()).is_err() {
                return;
            }
            *judged = latest;
        }
        let left = claims.expires_at.duration_since(Timestamp::now());
        if timeout(left.try_into().unwrap_or_default(), changes.changed()).await.is_err() {
            return;
        }
    }
}
