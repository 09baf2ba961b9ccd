//! Previews of the web servers in guests, which are served beside the API and share none of its middleware.
//!
//! A request is told to be a preview's by its `address`, and shows a `grant` that a browser got by `opening` the preview.
//! After `admission` it goes through the `proxy`, on one of the `tunnels`, under the rules for `headers`. Whatever goes
//! wrong is told in a `notice`.

pub mod address;
mod admission;
pub mod grant;
mod headers;
mod notice;
mod opening;
mod proxy;
mod tunnels;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use jiff::Timestamp;
use tower::ServiceExt;

use self::address::{BASIC_PREFIX, Destination, Host, Mount, RESERVED_PREFIX};
use self::grant::{Grant, Purpose};
use self::notice::{Language, Notice};
use self::proxy::Exchange;
use self::tunnels::Pool;
use crate::Gateway;
use crate::limits::previews::PreviewLimits;
use crate::limits::refusals::{self, Refusals};
use crate::wire::INSTALLATION_AT_GATEWAY;

struct Previews {
    gateway: Arc<Gateway>,
    api: Router,
    refusals: Arc<Refusals>,
    limits: PreviewLimits,
    pool: Arc<Pool>,
}

/// Serves previews, and leaves every other request to `api`.
pub fn in_front_of(api: Router, gateway: Arc<Gateway>, refusals: Arc<Refusals>) -> Router {
    let previews =
        Previews { gateway, api, refusals, limits: PreviewLimits::default(), pool: Arc::default() };
    Router::new().fallback(dispatch).with_state(Arc::new(previews))
}

async fn dispatch(State(previews): State<Arc<Previews>>, request: Request) -> Response {
    let host = headers::text(request.headers(), header::HOST).unwrap_or_default();
    match Destination::of(host, &previews.gateway.config.previews) {
        Destination::Gateway if !request.uri().path().starts_with(BASIC_PREFIX) => {
            previews.api.clone().oneshot(request).await.into_response()
        }
        // Boxed, or each of the API's requests would carry the room for a preview's.
        destination => Box::pin(previews.serve(destination, request)).await,
    }
}

impl Previews {
    async fn serve(&self, destination: Destination, request: Request) -> Response {
        let (language, is_basic) = (Language::of(request.headers()), destination == Destination::Gateway);
        let outcome = match destination {
            Destination::Gateway => self.serve_basic(request).await,
            Destination::Preview(host) => self.serve_origin(host, request).await,
            Destination::Unknown => Err(Notice::NotFound),
        };
        let mut response = match outcome {
            Ok(response) => response,
            Err(notice) => {
                refusals::count_and_slow(State(self.refusals.clone()), notice.page(language)).await
            }
        };
        if is_basic {
            headers::response::confine(response.headers_mut());
        }
        response
    }

    async fn serve_origin(&self, host: Host, request: Request) -> Result<Response, Notice> {
        if !headers::request::is_from_own_page(&host, request.method(), request.headers()) {
            return Err(Notice::Foreign);
        }
        if request.uri().path().starts_with(RESERVED_PREFIX) {
            return opening::serve(&self.gateway.link_key, &host, request).await;
        }
        if let Some(permission) = headers::response::to_preflight(request.method(), request.headers()) {
            return Ok((StatusCode::NO_CONTENT, permission).into_response());
        }
        let grant =
            opening::grant(&self.gateway.link_key, &host, request.headers()).ok_or(Notice::NotOpen)?;
        let target = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
        self.forward(grant, Mount::Origin(host), &target, request).await
    }

    async fn serve_basic(&self, request: Request) -> Result<Response, Notice> {
        let (key, uri) = (&self.gateway.link_key, request.uri().clone());
        if uri.path() == INSTALLATION_AT_GATEWAY {
            return Ok(grant::installation(key).into_response());
        }
        if headers::request::is_code_for_the_gateway(request.headers()) {
            return Err(Notice::Foreign);
        }
        let whole = uri.path_and_query().map_or("", |target| target.as_str());
        let (token, target) = address::split_basic(whole).ok_or(Notice::NotFound)?;
        let grant = grant::unseal::<Grant>(key, Purpose::BasicToken, token);
        let grant = grant.filter(|grant| Timestamp::now() < grant.expires_at).ok_or(Notice::NotOpen)?;
        let mount = Mount::Basic { prefix: format!("{BASIC_PREFIX}{token}"), port: grant.port };
        self.forward(grant, mount, target, request).await
    }

    async fn forward(
        &self,
        grant: Grant,
        mount: Mount,
        target: &str,
        mut request: Request,
    ) -> Result<Response, Notice> {
        if request.method() == Method::CONNECT || !target.starts_with('/') {
            return Err(Notice::NotFound);
        }
        *request.uri_mut() = target.parse().map_err(|_| Notice::NotFound)?;
        *request.version_mut() = Version::HTTP_11;
        *request.headers_mut() = headers::request::for_app(&mount, request.headers());

        let slot =
            self.limits.admit(&grant.id, Instant::now()).await.map_err(|limit| Notice::Busy(Some(limit)))?;
        let (cache, agent) = admission::admit(&self.gateway, &grant).await?;
        let framers: Vec<_> =
            grant.framers().chain(&self.gateway.config.links.frame_origins).cloned().collect();
        let exchange = Exchange {
            pool: self.pool.clone(),
            agent,
            id: grant.id.clone(),
            port: grant.port,
            slot,
            lapse: admission::lapse(self.gateway.clone(), cache, grant).boxed(),
        };
        let mut response = exchange.run(request).await?;
        *response.headers_mut() =
            headers::response::for_browser(&mount, &framers, response.status(), response.headers());
        Ok(response)
    }
}
