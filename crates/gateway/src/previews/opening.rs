//! The gateway's own paths on a preview's host, where a browser trades a ticket for that host's cookie.

use std::sync::LazyLock;
use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cookie::{Cookie, SameSite};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::address::{Host, OPENING_PATH};
use super::grant::{self, Grant, Purpose, Ticket};
use super::headers::COOKIE_NAME;
use super::notice::Notice;
use crate::link::LinkKey;
use crate::wire::INSTALLATION_AT_PREVIEW;

const SCRIPT: &str = include_str!("../../web/ticket.js");
const TICKET_BYTES: usize = 16 << 10;
const TICKET_TIME: Duration = Duration::from_secs(10);
/// A browser may hold one cookie of our name in the frame's partition, and one outside it.
const COOKIES_TRIED: usize = 2;

pub async fn serve(key: &LinkKey, host: &Host, request: Request) -> Result<Response, Notice> {
    let (head, body) = request.into_parts();
    let response = match (&head.method, head.uri.path()) {
        (&Method::GET, OPENING_PATH) => page(),
        (&Method::POST, "/__labyard/ticket") => {
            let body = timeout(TICKET_TIME, axum::body::to_bytes(body, TICKET_BYTES)).await;
            let text = body.ok().and_then(Result::ok).unwrap_or_default();
            let (cookie, path) = redeem(key, host, &String::from_utf8_lossy(&text), Timestamp::now())
                .ok_or(Notice::NotOpen)?;
            ([(header::SET_COOKIE, cookie)], path).into_response()
        }
        (&Method::GET, "/__labyard/cookie") => {
            grant(key, host, &head.headers).ok_or(Notice::CookieRefused)?;
            StatusCode::NO_CONTENT.into_response()
        }
        (&Method::GET, "/__labyard/not-open.html") => return Err(Notice::NotOpen),
        (&Method::GET, "/__labyard/cookie-refused.html") => return Err(Notice::CookieRefused),
        (&Method::GET, INSTALLATION_AT_PREVIEW) => grant::installation(key).into_response(),
        _ => return Err(Notice::NotFound),
    };
    Ok(([(header::CACHE_CONTROL, "no-store")], response).into_response())
}

/// The grant in a request's cookie, if that is good for this host.
pub fn grant(key: &LinkKey, host: &Host, headers: &HeaderMap) -> Option<Grant> {
    let lists = headers.get_all(header::COOKIE).iter().map(|list| String::from_utf8_lossy(list.as_bytes()));
    let ours = lists.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == COOKIE_NAME);
    ours.take(COOKIES_TRIED)
        .filter_map(|cookie| grant::unseal::<Grant>(key, Purpose::Cookie, cookie.value()))
        .find(|grant| grant.opens(host, Timestamp::now()))
}

/// The cookie to set, and the path to go on to. The cookie's end was fixed with the ticket, so it cannot be put off.
fn redeem(key: &LinkKey, host: &Host, ticket: &str, now: Timestamp) -> Option<(String, String)> {
    let ticket = grant::unseal::<Ticket>(key, Purpose::Ticket, ticket)?;
    if now >= ticket.expires_at || !ticket.grant.opens(host, now) {
        return None;
    }
    let cookie = Cookie::build((COOKIE_NAME, grant::seal(key, Purpose::Cookie, &ticket.grant)?))
        .path("/")
        .secure(true)
        .http_only(true)
        .same_site(SameSite::None)
        .partitioned(true)
        .max_age(cookie::time::Duration::seconds(ticket.grant.expires_at.as_second() - now.as_second()));
    Some((cookie.to_string(), ticket.path))
}

fn page() -> Response {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let hash = BASE64.encode(Sha256::digest(SCRIPT));
        format!("default-src 'none'; img-src data:; script-src 'sha256-{hash}'; connect-src 'self'")
    });
    let html = format!(
        r#"<!doctype html><link rel="icon" href="data:,"><title>Labyard</title><script type="module">{SCRIPT}</script>"#
    );
    ([(header::CONTENT_SECURITY_POLICY, POLICY.as_str())], Html(html)).into_response()
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use labyard_api::LabSession;

    use super::*;
    use crate::readiness::Chosen;

    #[test]
    fn a_ticket_opens_its_own_host_for_a_minute() {
        let (key, now) = (LinkKey::new([1; 32]), Timestamp::UNIX_EPOCH);
        let session = LabSession::new("ada", Default::default());
        let grant =
            Grant::new(&key, Chosen::at(&session, 0), 80, None, "https://labs.example".parse().unwrap(), now);
        let host = Host { port: 80, id: grant.id.clone(), domain: "p.example".parse().unwrap() };
        let url = grant.offer(&key, Some(host.domain.clone()), "/a".into(), now).unwrap().url;
        let redeem = |host: &Host, seconds| {
            redeem(&key, host, url.split_once('#').unwrap().1, now + SignedDuration::from_secs(seconds))
        };

        let (cookie, path) = redeem(&host, 59).unwrap();
        let attributes = "HttpOnly; SameSite=None; Partitioned; Secure; Path=/; Max-Age=28741";
        assert!(cookie.starts_with("__Host-") && cookie.ends_with(attributes), "{cookie}");
        assert_eq!(path, "/a");
        assert_eq!(redeem(&host, 60), None);
        assert_eq!(redeem(&Host { port: 81, ..host.clone() }, 0), None);
        assert_eq!(redeem(&Host { id: "0".repeat(32), ..host.clone() }, 0), None);
    }
}
