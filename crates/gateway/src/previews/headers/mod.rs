//! Which headers pass between a browser and an app, and what they become. Nothing here does I/O.
//!
//! At an origin of its own, all pass but those that are named. The basic mode shares the gateway's origin, so there only
//! those that are named pass.

pub mod request;
pub mod response;
#[cfg(test)]
mod tests;

use axum::http::header::{self, AsHeaderName};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

/// Its prefix keeps a neighbouring host from setting it.
pub const COOKIE_NAME: &str = "__Host-labyard-preview";

const HOP_BY_HOP: &[&str] = &[
    "connection",
    "expect",
    "http2-settings",
    "keep-alive",
    "proxy-*",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// A value that is not ASCII is there, and is empty.
pub fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A pattern is a name, or the start of one and `*`.
fn is_among(name: &HeaderName, patterns: &[&str]) -> bool {
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => name.as_str().starts_with(start),
        None => name == *pattern,
    };
    patterns.iter().any(matches)
}

/// The entries of a header that is a list with commas.
fn entries(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(name).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
}

/// The headers that are about the message, and not about the connection that it came on.
fn end_to_end(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    let named: Vec<_> = entries(headers, header::CONNECTION).collect();
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    headers.iter().filter(move |(name, _)| {
        let is_named = named.iter().any(|named| named.eq_ignore_ascii_case(name.as_str()));
        let is_overruled = is_chunked && **name == header::CONTENT_LENGTH;
        !(is_among(name, HOP_BY_HOP) || is_named || is_overruled)
    })
}

/// No other upgrade is passed on, since requests inside it would escape these rules.
fn upgrade_to_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

fn append(headers: &mut HeaderMap, name: HeaderName, value: impl TryInto<HeaderValue>) {
    if let Ok(value) = value.try_into() {
        headers.append(name, value);
    }
}
