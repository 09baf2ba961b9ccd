//! A teacher's own go at an activity's lab.

use std::collections::HashSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use labyard_api::{Duration, Lab, LabClass, limits, members, names};

use super::{ClassPath, links};
use crate::Gateway;
use crate::access::{Allowed, Create, Trial};
use crate::link::{Claims, Holder};
use crate::problem::{Error, Result};
use crate::wire::Link;

const TTL_SECONDS: u64 = 2 * 3600;

/// Try an activity's lab
///
/// Starts a session of two hours on the class's machine. It is in no class, so it has no row in the grid and the
/// platform gets no score for it. Asking again gives the same session.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/trial", tag = "links", params(ClassPath),
    responses((status = 200, description = "A learner's link to that session", body = Link)))]
pub async fn try_lab(
    allowed: Allowed<Trial>,
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> Result<Json<Link>> {
    if allowed.link().is_none() {
        allowed.also::<Create>(&gateway).await?;
    }
    let class: Arc<LabClass> = allowed.store.get(allowed.name()).await?;
    if class.spec.lti.is_none() {
        return Err(Error::Refused(
            "this class is no learning platform's activity; start a session of its lab".into(),
        ));
    }
    allowed.store.get::<Lab>(class.spec.lab.as_str()).await?;
    let user: String = format!("trial by {}", allowed.caller()).chars().take(limits::USER).collect();
    let mut wanted = members::next_session(&class, &user, None, &HashSet::new());
    let labels = Some([(names::MANAGED_BY.to_owned(), names::MANAGER.to_owned())].into());
    wanted.metadata = ObjectMeta { labels, ..ObjectMeta::default() };
    wanted.spec.ttl = Some(Duration::from_seconds(TTL_SECONDS));
    let session = allowed.store.sessions().start(wanted).await?.session;
    let expiry = Timestamp::now() + gateway.config.links.lifetime.to_std();
    let mut claims = Claims::new(Holder::Learner, &session, expiry);
    allowed.link().into_iter().for_each(|own| claims.stay_within(own));
    links::issue(&gateway, &claims, &headers)
}
