//! Labyard's HTTP API and terminal relay.
//!
//! A request is let in by `access`, reads and writes the API server through `store`, and is answered
//! with a type from [`wire`] or a `problem`. The decisions are in `view` and `grading`, which do no I/O.
//! A replica keeps nothing that another would need, so any number can serve side by side.

mod access;
mod grading;
mod limits;
mod problem;
mod relay;
mod routes;
mod store;
mod view;
pub mod wire;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router, middleware};
use labyard_api::Config;

struct Gateway {
    client: kube::Client,
    config: Arc<Config>,
    access: access::Access,
    check_rate: limits::CheckRate,
    connections: limits::Connections,
}

/// Every route. Serve it with `TCP_NODELAY`, or keystrokes wait for acknowledgements.
pub fn router(client: kube::Client, config: Arc<Config>) -> Router {
    let gateway = Gateway {
        access: access::Access::new(client.clone()),
        client,
        config,
        check_rate: limits::CheckRate::default(),
        connections: limits::Connections::default(),
    };
    let (routes, document) = routes::all();
    let document = Json(Arc::new(document));
    routes
        .route("/openapi.json", get(move || std::future::ready(document.clone())))
        .layer(DefaultBodyLimit::max(limits::BODY_BYTES))
        .layer(middleware::map_response(problem::normalise))
        .with_state(Arc::new(gateway))
}
