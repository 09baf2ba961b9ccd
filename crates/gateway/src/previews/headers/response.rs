//! From the app to the browser. The app may speak for its own origin, and for no other host or proxy.

use std::fmt::Write;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use cookie::{Cookie, SameSite};
use labyard_api::Origin;
use url::{Position, Url};

use super::{COOKIE_NAME, append, end_to_end, entries, is_among, upgrade_to_websocket};
use crate::previews::address::Mount;

/// What reaches beyond the host, what a proxy before the gateway would obey, and what is replaced.
const DROPPED: &[&str] = &[
    "alt-svc",
    "cache-control",
    "cdn-cache-control",
    "clear-site-data",
    "cloudflare-cdn-cache-control",
    "origin-agent-cluster",
    "strict-transport-security",
    "surrogate-control",
    "x-accel-*",
    "x-envoy-*",
    "x-frame-options",
    "x-sendfile",
];
const PASSED_IN_BASIC_MODE: &[&str] = &[
    "accept-ranges",
    "allow",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-length",
    "content-range",
    "content-type",
    "etag",
    "last-modified",
    "sec-websocket-*",
    "vary",
];

/// Only the app itself and `framers` may show the reply in a frame.
pub fn for_browser(mount: &Mount, framers: &[Origin], status: StatusCode, from_app: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in end_to_end(from_app) {
        let value = match (mount, name.as_str()) {
            (_, "location") => Some(outside(mount, value).unwrap_or_else(|| value.clone())),
            (Mount::Basic { .. }, _) => is_among(name, PASSED_IN_BASIC_MODE).then(|| value.clone()),
            (_, "access-control-allow-origin") => {
                Some(outside_origin(mount, value).unwrap_or_else(|| value.clone()))
            }
            (_, "set-cookie") => for_this_host(value),
            (_, "content-security-policy") => without_framing_rules(value),
            _ => (!is_among(name, DROPPED)).then(|| value.clone()),
        };
        if let Some(value) = value {
            headers.append(name, value);
        }
    }
    let framers: Vec<_> = framers.iter().map(Origin::as_str).collect();
    append(
        &mut headers,
        header::CONTENT_SECURITY_POLICY,
        format!("frame-ancestors 'self' {}", framers.join(" ")),
    );
    append(&mut headers, header::CACHE_CONTROL, private(from_app));
    // Or nginx before the gateway would hold back an event stream.
    append(&mut headers, HeaderName::from_static("x-accel-buffering"), "no");
    match mount {
        // Or two sessions' pages could become one origin, by `document.domain`.
        Mount::Origin(_) => append(&mut headers, HeaderName::from_static("origin-agent-cluster"), "?1"),
        // A sandboxed page is foreign even to its own modules and fonts. Whoever has the address can read it anyway.
        Mount::Basic { .. } => append(&mut headers, header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    }
    if status == StatusCode::SWITCHING_PROTOCOLS {
        upgrade_to_websocket(&mut headers);
    }
    headers
}

/// For every reply in the basic mode, so that nothing there runs as the gateway's origin or passes its token on.
pub fn confine(headers: &mut HeaderMap) {
    append(headers, header::CONTENT_SECURITY_POLICY, "sandbox allow-scripts allow-forms");
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
}

/// The answer to a CORS preflight from another port of the same machine. It has no cookie, so the app cannot be asked.
pub fn to_preflight(method: &Method, request: &HeaderMap) -> Option<HeaderMap> {
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_METHOD).filter(|_| method == Method::OPTIONS)?;
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, request.get(header::ORIGIN)?.clone());
    headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, asked.clone());
    if let Some(names) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    Some(headers)
}

/// An address inside the machine as the browser reaches it. `None` if it needs no change, or has no preview.
fn outside(mount: &Mount, address: &HeaderValue) -> Option<HeaderValue> {
    let address = str::from_utf8(address.as_bytes()).ok()?;
    let needs_base = match mount {
        Mount::Origin(_) => address.starts_with("//"),
        Mount::Basic { .. } => address.starts_with('/'),
    };
    let base = Url::parse("http://localhost").ok().filter(|_| needs_base);
    let url = Url::options().base_url(base.as_ref()).parse(address).ok()?;
    (root_of(mount, &url)? + &url[Position::BeforePath..]).parse().ok()
}

fn outside_origin(mount: &Mount, origin: &HeaderValue) -> Option<HeaderValue> {
    root_of(mount, &Url::parse(origin.to_str().ok()?).ok()?)?.parse().ok()
}

fn root_of(mount: &Mount, url: &Url) -> Option<String> {
    let is_inside = matches!(url.host_str()?, "localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]" | "[::]");
    // A server that listens on 80 in a container names no port, whichever one it was published as.
    let port = url.port().unwrap_or(mount.port());
    match mount {
        _ if !is_inside || url.scheme() != "http" => None,
        Mount::Origin(host) => Some(host.origin_of(port)),
        Mount::Basic { prefix, port: own } => (port == *own).then(|| prefix.clone()),
    }
}

/// Keeps an app's cookie from its neighbours, and makes it work in a frame.
fn for_this_host(cookie: &HeaderValue) -> Option<HeaderValue> {
    let mut cookie = Cookie::parse(str::from_utf8(cookie.as_bytes()).ok()?).ok()?;
    if cookie.name().eq_ignore_ascii_case(COOKIE_NAME) {
        return None;
    }
    cookie.unset_domain();
    cookie.set_secure(true);
    cookie.set_same_site(SameSite::None);
    cookie.set_partitioned(true);
    // Writing a date can fail, on which `to_string` would panic.
    let mut text = String::new();
    write!(text, "{cookie}").ok()?;
    HeaderValue::from_bytes(text.as_bytes()).ok()
}

fn without_framing_rules(policies: &HeaderValue) -> Option<HeaderValue> {
    let is_kept = |rule: &&str| {
        rule.split_whitespace().next().is_some_and(|name| !name.eq_ignore_ascii_case("frame-ancestors"))
    };
    let keep = |policy: &str| policy.split(';').filter(is_kept).map(str::trim).collect::<Vec<_>>().join("; ");
    let kept: Vec<_> =
        policies.to_str().ok()?.split(',').map(keep).filter(|policy| !policy.is_empty()).collect();
    kept.join(", ").parse().ok().filter(|_| !kept.is_empty())
}

/// No shared cache may keep a reply. A browser asks again each time unless the app says otherwise, or a learner would
/// not see the file that they have just changed.
fn private(from_app: &HeaderMap) -> String {
    let is_for_browsers = |entry: &&str| {
        let name = entry.split('=').next().unwrap_or_default().to_ascii_lowercase();
        matches!(name.as_str(), "immutable" | "max-age" | "must-revalidate" | "no-store" | "no-transform")
            || entry.eq_ignore_ascii_case("no-cache")
    };
    let own: Vec<_> = entries(from_app, header::CACHE_CONTROL).filter(is_for_browsers).collect();
    format!("private, {}", if own.is_empty() { "no-cache".into() } else { own.join(", ") })
}
