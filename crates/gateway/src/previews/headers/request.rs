//! From the browser to the app, which is to see a request from a browser in its own machine.

use axum::http::{HeaderMap, HeaderValue, Method, header};

use super::{COOKIE_NAME, append, end_to_end, is_among, text, upgrade_to_websocket};
use crate::previews::address::{Host, Mount};

/// What proxies say of the browser's address, and what those that sign users in say of the user.
const WITHHELD: &[&str] = &[
    "cf-*",
    "forwarded",
    "host",
    "true-client-ip",
    "via",
    "x-amzn-oidc-*",
    "x-auth-request-*",
    "x-envoy-*",
    "x-forwarded-*",
    "x-goog-authenticated-*",
    "x-goog-iap-*",
    "x-original-*",
    "x-real-ip",
    "x-scheme",
];
const PASSED_IN_BASIC_MODE: &[&str] = &[
    "accept*",
    "cache-control",
    "content-encoding",
    "content-length",
    "content-type",
    "if-*",
    "last-event-id",
    "range",
    "sec-websocket-*",
    "user-agent",
];

/// Any frame under the same top site can make a request with the cookie, so that alone proves too little. Other
/// sites may only lead the browser to a page, which they cannot read.
pub fn is_from_own_page(host: &Host, method: &Method, headers: &HeaderMap) -> bool {
    let site = text(headers, "sec-fetch-site");
    match text(headers, header::ORIGIN) {
        // The form of a page that sends no referrer.
        Some("null") => site == Some("same-origin"),
        Some(origin) => host.port_at(origin).is_some(),
        None if method == Method::GET && text(headers, "sec-fetch-mode") == Some("navigate") => true,
        None => site.is_none_or(|site| site == "same-origin"),
    }
}

/// The policy of the gateway's pages trusts their own origin, which the basic mode shares. An app's pages are in a
/// sandbox, so none of their requests is same-origin.
pub fn is_code_for_the_gateway(headers: &HeaderMap) -> bool {
    let kind = text(headers, "sec-fetch-dest").unwrap_or_default();
    text(headers, "sec-fetch-site") == Some("same-origin")
        && (matches!(kind, "script" | "style") || kind.ends_with("worker"))
}

pub fn for_app(mount: &Mount, from_browser: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    // Dev servers refuse a host that they do not know.
    append(&mut headers, header::HOST, format!("localhost:{}", mount.port()));
    for (name, value) in end_to_end(from_browser) {
        let value = match (mount, name.as_str()) {
            (Mount::Origin(_), "cookie") => without_our_cookie(value),
            (Mount::Origin(host), "origin" | "referer") if value != "null" => on_localhost(host, value),
            (Mount::Origin(_), _) => (!is_among(name, WITHHELD)).then(|| value.clone()),
            (Mount::Basic { port, .. }, "origin") => format!("http://localhost:{port}").parse().ok(),
            (Mount::Basic { .. }, _) => is_among(name, PASSED_IN_BASIC_MODE).then(|| value.clone()),
        };
        if let Some(value) = value {
            headers.append(name, value);
        }
    }
    if text(from_browser, header::UPGRADE).is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
    {
        upgrade_to_websocket(&mut headers);
    }
    headers
}

/// The app's own cookies stay byte for byte as they were.
fn without_our_cookie(list: &HeaderValue) -> Option<HeaderValue> {
    let cookies = list.as_bytes().split(|byte| *byte == b';');
    let kept: Vec<_> =
        cookies.filter(|cookie| !cookie.trim_ascii().starts_with(COOKIE_NAME.as_bytes())).collect();
    HeaderValue::from_bytes(kept.join(&b';').trim_ascii()).ok().filter(|list| !list.is_empty())
}

/// An address of one of the machine's previews as it is inside the machine. `None` for any other.
fn on_localhost(host: &Host, address: &HeaderValue) -> Option<HeaderValue> {
    let address = address.to_str().ok()?;
    let (origin, rest) =
        address.split_at(address.match_indices('/').nth(2).map_or(address.len(), |(at, _)| at));
    format!("http://localhost:{}{rest}", host.port_at(origin)?).parse().ok()
}
