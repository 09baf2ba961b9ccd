use axum::http::{Method, StatusCode};

use super::*;
use crate::previews::address::{Host, Mount};

fn host() -> Host {
    Host { port: 3000, id: "id".into(), domain: "p.example".parse().unwrap() }
}

fn basic() -> Mount {
    Mount::Basic { prefix: "/preview/T".into(), port: 3000 }
}

/// From lines that are separated by ` | `.
fn parse(lines: &str) -> HeaderMap {
    let header = |line: &str| {
        let (name, value) = line.split_once(": ").unwrap();
        (name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    lines.split(" | ").filter(|line| !line.is_empty()).map(header).collect()
}

/// Each case is what comes in, and what goes out besides the lines that always do.
#[track_caller]
fn assert_becomes(rule: impl Fn(&HeaderMap) -> HeaderMap, always: &str, cases: &[(&str, &str)]) {
    for (given, expected) in cases {
        assert_eq!(rule(&parse(given)), parse(&format!("{expected} | {always}")), "{given}");
    }
}

fn reply(mount: &Mount, from_app: &HeaderMap) -> HeaderMap {
    let framers = ["https://labs.example", "https://lms.example"].map(|origin| origin.parse().unwrap());
    response::for_browser(mount, &framers, StatusCode::OK, from_app)
}

const IN_EVERY_REPLY: &str = "content-security-policy: frame-ancestors 'self' https://labs.example https://lms.example \
    | cache-control: private, no-cache | x-accel-buffering: no";

#[test]
fn only_the_machines_own_pages_may_make_requests() {
    for (method, headers, is_allowed) in [
        ("GET", "", true),
        ("GET", "sec-fetch-site: same-origin", true),
        ("GET", "sec-fetch-site: cross-site | sec-fetch-mode: navigate", true),
        ("GET", "sec-fetch-site: none | sec-fetch-mode: navigate", true),
        ("GET", "sec-fetch-site: cross-site | sec-fetch-mode: no-cors", false),
        ("GET", "sec-fetch-site: same-site | sec-fetch-mode: no-cors", false),
        ("POST", "sec-fetch-site: same-site | sec-fetch-mode: navigate", false),
        ("POST", "origin: https://3000-id.p.example", true),
        ("PUT", "origin: https://8000-id.p.example | sec-fetch-site: same-site", true),
        ("POST", "origin: null | sec-fetch-site: same-origin", true),
        ("POST", "origin: null | sec-fetch-site: cross-site", false),
        ("GET", "origin: null | upgrade: websocket", false),
        ("GET", "origin: https://3000-other.p.example | upgrade: websocket", false),
        ("GET", "origin: https://labs.example | sec-fetch-mode: navigate", false),
        ("GET", "origin: http://3000-id.p.example", false),
        ("GET", "origin: https://3000-id.p.example:8443", false),
        ("GET", "origin: https://3000-id.p.example.net", false),
        ("GET", "origin: https://3000-id.p.example@elsewhere.example", false),
        ("GET", "origin: https://é.example", false),
    ] {
        let found = request::is_from_own_page(&host(), &method.parse().unwrap(), &parse(headers));
        assert_eq!(found, is_allowed, "{method} {headers}");
    }
}

#[test]
fn the_gateways_pages_load_no_code_from_the_basic_mode() {
    for (headers, is_refused) in [
        ("sec-fetch-site: same-origin | sec-fetch-dest: script", true),
        ("sec-fetch-site: same-origin | sec-fetch-dest: serviceworker", true),
        ("sec-fetch-site: same-origin | sec-fetch-dest: iframe", false),
        ("sec-fetch-site: cross-site | sec-fetch-dest: script", false),
    ] {
        assert_eq!(request::is_code_for_the_gateway(&parse(headers)), is_refused, "{headers}");
    }
}

#[test]
fn an_app_sees_a_browser_in_its_own_machine() {
    let cases = [
        ("host: 3000-id.p.example | authorization: Basic YQ==", "authorization: Basic YQ=="),
        ("cookie: __Host-labyard-preview=x", ""),
        (
            "cookie: __Host-labyard-preview=x; a=\"é\"; bare; __Host-labyard-preview=y",
            "cookie: a=\"é\"; bare",
        ),
        ("x-forwarded-host: a | x-forwarded-for: b | forwarded: for=c | x-real-ip: d", ""),
        ("connection: close, X-Own | x-own: 1 | te: trailers | proxy-authorization: a", ""),
        ("transfer-encoding: chunked | content-length: 5", ""),
        ("connection: upgrade | upgrade: h2c | http2-settings: a", ""),
        ("connection: keep-alive, Upgrade | upgrade: WebSocket", "connection: Upgrade | upgrade: websocket"),
        ("origin: https://3000-id.p.example", "origin: http://localhost:3000"),
        ("origin: https://8000-id.p.example", "origin: http://localhost:8000"),
        ("origin: null", "origin: null"),
        ("referer: https://3000-id.p.example/a/b?c", "referer: http://localhost:3000/a/b?c"),
        ("referer: https://lms.example/course/7", ""),
    ];
    assert_becomes(|given| request::for_app(&Mount::Origin(host()), given), "host: localhost:3000", &cases);
}

#[test]
fn in_the_basic_mode_an_app_gets_nothing_that_was_meant_for_the_gateway() {
    let cases = [
        ("cookie: sso=1 | authorization: Bearer a | x-user: ada | referer: https://labs.example/learn", ""),
        ("accept-language: ja | range: bytes=1-", "accept-language: ja | range: bytes=1-"),
        ("origin: null", "origin: http://localhost:3000"),
    ];
    assert_becomes(|given| request::for_app(&basic(), given), "host: localhost:3000", &cases);
}

#[test]
fn an_app_speaks_only_for_its_own_origin() {
    let cases = [
        ("content-type: text/html | x-own: 1", "content-type: text/html | x-own: 1"),
        ("clear-site-data: \"*\" | strict-transport-security: max-age=9 | alt-svc: h3=\":1\"", ""),
        ("x-accel-redirect: /internal | x-accel-expires: 9 | cdn-cache-control: max-age=9", ""),
        ("connection: close | keep-alive: timeout=5 | transfer-encoding: chunked | content-length: 5", ""),
        ("x-frame-options: DENY | origin-agent-cluster: ?0", ""),
        ("content-security-policy: FRAME-ANCESTORS *", ""),
        (
            "content-security-policy: img-src a; frame-ancestors 'none';, frame-ancestors *; font-src b",
            "content-security-policy: img-src a, font-src b",
        ),
        ("set-cookie: __Host-labyard-preview=x; Secure; Path=/ | set-cookie: __host-LABYARD-preview =x", ""),
        ("set-cookie: =__Host-labyard-preview=x", ""),
        (
            "set-cookie: a=\"b\"; domain=.p.example; HttpOnly; SameSite=Strict; Path=/x; Max-Age=9",
            "set-cookie: a=\"b\"; HttpOnly; SameSite=None; Partitioned; Secure; Path=/x; Max-Age=9",
        ),
        (
            "set-cookie: a=; expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "set-cookie: a=; SameSite=None; Partitioned; Secure; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        ),
        ("location: http://localhost:3000/a?b#c", "location: https://3000-id.p.example/a?b#c"),
        ("location: http://localhost/docs/", "location: https://3000-id.p.example/docs/"),
        ("location: //127.0.0.1:8000", "location: https://8000-id.p.example/"),
        ("location: /a", "location: /a"),
        ("location: http://localhost.example/a", "location: http://localhost.example/a"),
        (
            "access-control-allow-origin: http://localhost:8000",
            "access-control-allow-origin: https://8000-id.p.example",
        ),
    ];
    let always = format!("{IN_EVERY_REPLY} | origin-agent-cluster: ?1");
    assert_becomes(|given| reply(&Mount::Origin(host()), given), &always, &cases);
}

#[test]
fn in_the_basic_mode_an_app_cannot_speak_for_the_gateways_origin() {
    let cases = [
        ("content-type: text/html | etag: \"1\"", "content-type: text/html | etag: \"1\""),
        ("set-cookie: a=b | service-worker-allowed: / | nel: {} | www-authenticate: Basic | refresh: 0", ""),
        ("content-security-policy: sandbox allow-same-origin | referrer-policy: unsafe-url", ""),
        ("location: /../learn", "location: /preview/T/learn"),
        ("location: http://localhost:3000/docs/", "location: /preview/T/docs/"),
        ("location: http://localhost:8000/", "location: http://localhost:8000/"),
        ("location: next.html", "location: next.html"),
    ];
    let confined = |given: &HeaderMap| {
        let mut headers = reply(&basic(), given);
        response::confine(&mut headers);
        headers
    };
    let always = format!(
        "{IN_EVERY_REPLY} | access-control-allow-origin: * | content-security-policy: sandbox allow-scripts allow-forms \
         | x-content-type-options: nosniff | referrer-policy: no-referrer"
    );
    assert_becomes(confined, &always, &cases);
}

#[test]
fn no_shared_cache_keeps_a_reply() {
    for (given, expected) in [
        ("cache-control: public, max-age=60, s-maxage=600, immutable", "private, max-age=60, immutable"),
        ("cache-control: PUBLIC | cache-control: no-store", "private, no-store"),
        ("cache-control: private=\"x-own\"", "private, no-cache"),
    ] {
        assert_eq!(reply(&Mount::Origin(host()), &parse(given))["cache-control"], expected);
    }
}

#[test]
fn a_preflight_is_answered_for_what_it_asks() {
    let asked =
        parse("origin: o | access-control-request-method: PUT | access-control-request-headers: x-own");
    let answer = "access-control-allow-origin: o | access-control-allow-credentials: true \
        | access-control-allow-methods: PUT | access-control-allow-headers: x-own";
    assert_eq!(response::to_preflight(&Method::OPTIONS, &asked), Some(parse(answer)));
    assert_eq!(response::to_preflight(&Method::GET, &asked), None);
    assert_eq!(response::to_preflight(&Method::OPTIONS, &parse("origin: o")), None);
}
