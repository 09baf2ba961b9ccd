//! Labyard's HTTP API, terminal relay and web pages.
//!
//! A request is let in by `access` within its caller's `limits`. Through `store` it reads the `cache` and writes to
//! the `api` server, and it is answered with a type from [`wire`] or a `problem`. The decisions are in `view`, `room`,
//! `grading`, `setups` and `link`, which do no I/O. A replica keeps nothing that another would need, so any number can serve
//! side by side. `previews` takes its own requests before any of this, and `lti` turns a platform's launch into a link.

mod access;
mod api;
mod cache;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod grading;
mod heartbeat;
mod limits;
mod link;
mod lti;
mod pages;
mod previews;
mod problem;
mod readiness;
mod relay;
mod room;
mod routes;
mod setups;
mod shutdown;
mod store;
mod tunnel;
mod view;
mod visit;
mod warnings;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router, middleware};
use labyard_api::Config;
use labyard_client::blob_cache::BlobCache;
pub use labyard_client::wire;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tower_http::timeout::RequestBodyTimeoutLayer;

use crate::limits::refusals::{self, Refusals};
pub use crate::link::LinkKey;
pub use crate::shutdown::Shutdown;

/// Load balancers take anything but a 200 at `/` for a dead replica.
const FRONT_DOOR: &str =
    "This is Labyard. Open the link that you were given, or see /openapi.json for the API.\n";

struct Gateway {
    config: Arc<Config>,
    link_key: LinkKey,
    access: access::Access,
    lti: lti::Directory,
    checks: Family<[(&'static str, String); 1], Counter>,
    texts: pages::text::Texts,
    images: BlobCache,
    shutdown: Shutdown,
}

/// Every route. Serve it with `TCP_NODELAY`, or keystrokes wait for acknowledgements.
pub fn router(
    api_server: kube::Config,
    config: Arc<Config>,
    link_key: LinkKey,
    metrics: &mut Registry,
) -> kube::Result<Router> {
    router_with_shutdown(api_server, config, link_key, metrics, Shutdown::default())
}

/// [`router`], for a server that shuts down gracefully.
pub fn router_with_shutdown(
    api_server: kube::Config,
    config: Arc<Config>,
    link_key: LinkKey,
    metrics: &mut Registry,
    shutdown: Shutdown,
) -> kube::Result<Router> {
    let pages = pages::router(&config);
    let clients = api::Clients::new(api_server)?;
    let gateway = Gateway {
        lti: lti::Directory::new(clients.clone(), &config),
        access: access::Access::new(clients),
        config,
        link_key,
        checks: Family::default(),
        texts: pages::text::Texts::default(),
        images: BlobCache::default(),
        shutdown,
    };
    // A rate needs an earlier sample, so the first broken grader would go unseen if its counter began only then.
    drop(gateway.checks.get_or_create(&[("result", "CouldNotCheck".to_owned())]));
    metrics.register("checks", "Checks by result, dry runs aside", gateway.checks.clone());
    let (routes, document) = routes::all();
    let document = Json(document);
    let (gateway, refusals) = (Arc::new(gateway), Refusals::register(metrics));
    let api = routes
        .route("/", get(FRONT_DOOR))
        .route("/openapi.json", get(move || std::future::ready(document.clone())))
        .merge(lti::router())
        .merge(pages)
        .layer(DefaultBodyLimit::max(limits::BODY_BYTES))
        .layer(middleware::map_response(|response| {
            problem::normalise(response, [limits::BODY_BYTES, limits::ROSTER_BYTES])
        }))
        .layer(middleware::map_response_with_state(refusals.clone(), refusals::count_and_slow))
        .layer(RequestBodyTimeoutLayer::new(limits::BODY_PAUSE))
        .layer(middleware::from_fn_with_state(heartbeat::INTERVAL, heartbeat::while_slow))
        .with_state(gateway.clone());
    Ok(previews::in_front_of(api, gateway, refusals))
}
