//! Opening a preview. What is served there is in `previews`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use jiff::Timestamp;

use super::{PortPath, SessionPath, links};
use crate::Gateway;
use crate::access::{Allowed, Terminal};
use crate::previews::address::{self, PATH_BYTES};
use crate::previews::grant::Grant;
use crate::problem::{Error, Result};
use crate::wire::{MachineQuery, Preview, PreviewRequest};

/// Open a preview of a web server in the guest
///
/// Ask anew for each frame or window. If the machine is not ready or the port is closed, the address shows a page that
/// says so. The preview ends with a reset, with the session, when its links are revoked, and when the link that asked expires.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/sessions/{name}/ports/{port}/preview", tag = "guest",
    params(SessionPath, MachineQuery, PortPath), request_body = PreviewRequest,
    responses((status = 200, description = "An address for a browser", body = Preview)))]
pub async fn open_preview(
    allowed: Allowed<Terminal>,
    State(gateway): State<Arc<Gateway>>,
    Path(PortPath { port }): Path<PortPath>,
    headers: HeaderMap,
    Json(request): Json<PreviewRequest>,
) -> Result<Json<Preview>> {
    let path = address::normalise_path(request.path.as_deref().unwrap_or("/"))
        .ok_or_else(|| Error::Invalid(format!("path must start with / and be at most {PATH_BYTES} bytes")))?;
    let session = allowed.session().await?;
    if session.is_ended() {
        return Err(Error::Ended);
    }
    let (key, now) = (&gateway.link_key, Timestamp::now());
    let page = links::origin(&headers, &gateway.config.links)?;
    let domain = address::domain_for(&page, &gateway.config.previews);
    let preview = Grant::new(key, allowed.machine(&session)?, port.get(), allowed.link(), page, now)
        .offer(key, domain, path, now);
    preview.map(Json).ok_or_else(|| Error::Unavailable("the gateway got no random numbers; try again".into()))
}
