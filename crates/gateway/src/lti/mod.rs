//! The routes that learning platforms and their users' browsers call. Each path names its registration.
//!
//! `login` binds a launch to one browser, and checks what the platform sends back. Only then does `enter` make the
//! activity's `class`, a machine and a link, or offer a teacher the labs, and has the launch `spent`. `register` enrols
//! a platform. What a replica remembers of registrations is in `directory`, and every answer is a `page`.

mod class;
mod directory;
mod enter;
mod login;
mod page;
mod register;
mod spent;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::Timestamp;

pub use self::directory::Directory;
use self::directory::Platform;
use self::page::Refusal;
use crate::link::Holder;
use crate::{Gateway, pages};

/// Canvas's tokens hold other tokens.
const BODY_BYTES: usize = 128 << 10;

pub fn router() -> Router<Arc<Gateway>> {
    let framed = |holder| {
        get(async move |State(gateway): State<Arc<Gateway>>, platform: Platform| {
            pages::framed(holder, &gateway.config, platform.registration.framers())
        })
    };
    Router::new()
        .route("/lti/login/{ns}/{name}", get(login::begin).post(login::begin))
        .route("/lti/launch/{ns}/{name}", post(login::come_back).get(async || Refusal::stale()))
        .route("/lti/enter/{ns}/{name}", post(enter::enter))
        .route("/lti/pick/{ns}/{name}", post(enter::pick))
        .route("/lti/learn/{ns}/{name}", framed(Holder::Learner))
        .route("/lti/teach/{ns}/{name}", framed(Holder::Instructor))
        .route("/lti/jwks/{ns}/{name}", get(jwks))
        .route("/lti/register/{ns}/{name}/{secret}", get(register::register))
        .layer(DefaultBodyLimit::max(BODY_BYTES))
}

/// A platform may ask while it is being registered.
async fn jwks(platform: Platform) -> Result<Response, Refusal> {
    let keys = platform.tool_keys().await?.jwks(Timestamp::now());
    Ok(([(header::CACHE_CONTROL, "max-age=300")], Json(keys)).into_response())
}
