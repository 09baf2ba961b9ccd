//! The images in a lab's text.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use labyard_api::LabImage;
use serde::Deserialize;

use super::SessionPath;
use crate::Gateway;
use crate::access::{Allowed, View};
use crate::problem::{Error, Result};

/// An SVG is a document. Opened by itself, it gets no origin, runs nothing and loads nothing.
const POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// An image's bytes, for the OpenAPI document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
struct Image(Vec<u8>);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImageQuery {
    /// The `data-path` of an `img` in the lab's HTML.
    #[param(example = "steps/one/diagram.svg")]
    path: String,
}

/// Read an image of a session's lab
#[utoipa::path(get, path = "/v1/namespaces/{ns}/sessions/{name}/lab/image", tag = "labs", params(SessionPath, ImageQuery),
    responses((status = 200, description = "A PNG, JPEG, GIF, WebP or SVG image", body = Image, content_type = "image/*")))]
pub async fn get_lab_image(
    allowed: Allowed<View>,
    State(gateway): State<Arc<Gateway>>,
    Query(ImageQuery { path }): Query<ImageQuery>,
) -> Result<Response> {
    let lab = allowed.store.lab_of(&*allowed.session().await?).await?;
    let image = lab.iter().flat_map(|lab| &lab.spec.images).find(|image| image.path == path);
    let Some((image, media_type)) = image.zip(LabImage::media_type(&path)) else {
        return Err(Error::NotFound(format!("the session's lab has no image {path:?}")));
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "private, no-cache"),
    ];
    Ok((headers, allowed.store.blob(&gateway.images, &image.blob).await?).into_response())
}
