//! Sending an activity's scores to its learning platform again.

use axum::Json;

use super::ClassPath;
use super::classes::check_size;
use crate::access::{self, Allowed, check_user};
use crate::problem::{Error, Result};
use crate::wire::{ResendRequest, Resent};

/// Send scores to the learning platform again
///
/// The class must be an LTI activity. It returns at once, and each learner's `passback` in the grades shows how it
/// goes. Safe to retry.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/resend", tag = "classes", params(ClassPath),
    request_body = ResendRequest,
    responses((status = 200, description = "Whose scores are now owed", body = Resent)))]
pub async fn resend_scores(
    allowed: Allowed<access::Resend>,
    Json(request): Json<ResendRequest>,
) -> Result<Json<Resent>> {
    if request.all != request.users.is_empty() {
        return Err(Error::Invalid("give either users or all".into()));
    }
    check_size(request.users.len())?;
    request.users.iter().try_for_each(|user| check_user(user))?;
    Ok(Json(allowed.store.sessions().resend(allowed.name(), &request).await?))
}
