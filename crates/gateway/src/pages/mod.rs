//! The learner's and the instructor's pages: the files of `web/`, and the headers that confine them.
//!
//! They are the same for everybody. A link's token is in its fragment, which a browser never sends.

pub mod text;

use std::future::ready;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use labyard_api::{Config, Origin};
use sha2::{Digest, Sha256};

use crate::link::Holder;
use crate::previews::address::frame_sources;

/// Names and contents, gathered by build.rs.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/web.rs"));

/// Where a binary that was built without xterm.js gets it. The page pins each file by its hash.
const XTERM: [(&str, &str); 6] = [
    ("xterm.js", "https://cdn.jsdelivr.net/npm/@xterm/xterm@6.0.0/lib/xterm.js"),
    ("xterm.css", "https://cdn.jsdelivr.net/npm/@xterm/xterm@6.0.0/css/xterm.css"),
    ("addon-fit.js", "https://cdn.jsdelivr.net/npm/@xterm/addon-fit@0.11.0/lib/addon-fit.js"),
    ("addon-search.js", "https://cdn.jsdelivr.net/npm/@xterm/addon-search@0.16.0/lib/addon-search.js"),
    (
        "addon-unicode11.js",
        "https://cdn.jsdelivr.net/npm/@xterm/addon-unicode11@0.9.0/lib/addon-unicode11.js",
    ),
    (
        "addon-web-links.js",
        "https://cdn.jsdelivr.net/npm/@xterm/addon-web-links@0.12.0/lib/addon-web-links.js",
    ),
];

pub fn path(holder: Holder) -> &'static str {
    match holder {
        Holder::Learner => "/learn",
        Holder::Instructor => "/teach",
    }
}

pub fn router<S: Clone + Send + Sync + 'static>(config: &Config) -> Router<S> {
    let absent = absent();
    let policy = policy(config, &absent);
    let [learn, teach] =
        [&include_bytes!("../../web/learn.html")[..], include_bytes!("../../web/teach.html")]
            .map(|template| File::new("page.html", page(template, config, &absent), &policy));
    let router = FILES.iter().fold(Router::new(), |router, &(name, bytes)| {
        let (path, file) = match name {
            "learn.html" => (path(Holder::Learner).into(), learn.clone()),
            "teach.html" => (path(Holder::Instructor).into(), teach.clone()),
            _ => (format!("/assets/{name}"), File::new(name, Bytes::from_static(bytes), &policy)),
        };
        router.route(&path, get(move |request: HeaderMap| ready(file.respond(&request))))
    });
    router.fallback(move |uri: Uri, request: HeaderMap| {
        let page = if uri.path().starts_with(path(Holder::Instructor)) { &teach } else { &learn };
        ready(not_found(page, &uri, &request))
    })
}

fn absent() -> Vec<(&'static str, &'static str)> {
    XTERM.into_iter().filter(|(wanted, _)| !FILES.iter().any(|(name, _)| name == wanted)).collect()
}

/// The holder's page for a learning platform, whose sites may frame it in place of those in the settings.
pub fn framed(holder: Holder, config: &Config, framers: Vec<Origin>) -> Response {
    let template = match holder {
        Holder::Learner => &include_bytes!("../../web/learn.html")[..],
        Holder::Instructor => include_bytes!("../../web/teach.html"),
    };
    let (mut config, absent) = (config.clone(), absent());
    config.links.frame_origins = framers;
    File::new("page.html", page(template, &config, &absent), &policy(&config, &absent))
        .respond(&HeaderMap::new())
}

/// A link that was cut short or mangled gets a page, which says so in its reader's language.
fn not_found(page: &File, uri: &Uri, request: &HeaderMap) -> Response {
    let accepted = request.get(header::ACCEPT).and_then(|types| types.to_str().ok()).unwrap_or_default();
    if accepted.starts_with("text/html") && !uri.path().starts_with("/v1/") {
        (StatusCode::NOT_FOUND, page.respond(&HeaderMap::new())).into_response()
    } else {
        StatusCode::NOT_FOUND.into_response()
    }
}

fn page(template: &[u8], config: &Config, absent: &[(&str, &str)]) -> Bytes {
    let html = String::from_utf8_lossy(template);
    let html = html.replace("{extension}", &config.links.extension.seconds().to_string());
    let html = html.replace("{warning}", &config.expiry_warning.seconds().to_string());
    absent.iter().fold(html, |html, (name, url)| html.replace(&format!("/assets/{name}"), url)).into()
}

fn policy(config: &Config, absent: &[(&str, &str)]) -> String {
    let remote: String = absent.iter().map(|(_, url)| format!(" {url}")).collect();
    let parents: Vec<_> = config.links.frame_origins.iter().map(Origin::as_str).collect();
    let parents = if parents.is_empty() { "'none'".into() } else { parents.join(" ") };
    let previews = frame_sources(config);
    // xterm.js colours its cells with inline styles. A lab's images are fetched by script, and shown from memory.
    format!(
        "default-src 'none'; script-src 'self'{remote}; style-src 'self' 'unsafe-inline'{remote}; \
         img-src 'self' https: blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-src {previews}; frame-ancestors {parents}; require-trusted-types-for 'script'; trusted-types lab-text"
    )
}

#[derive(Clone)]
struct File {
    media_type: &'static str,
    policy: String,
    tag: String,
    body: Bytes,
}

impl File {
    fn new(name: &str, body: Bytes, policy: &str) -> Self {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/plain; charset=utf-8",
        };
        let tag = format!("\"{}\"", BASE64.encode(&Sha256::digest(&body)[..12]));
        Self { media_type, policy: policy.into(), tag, body }
    }

    fn respond(&self, request: &HeaderMap) -> Response {
        let headers = [
            (header::CONTENT_TYPE, self.media_type),
            (header::CONTENT_SECURITY_POLICY, &self.policy),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // Asked for again each time, so that an upgrade never mixes old modules with new.
            (header::CACHE_CONTROL, "no-cache"),
            (header::ETAG, &self.tag),
        ];
        match request.get(header::IF_NONE_MATCH) {
            Some(held) if *held == self.tag => (StatusCode::NOT_MODIFIED, headers).into_response(),
            _ => (headers, self.body.clone()).into_response(),
        }
    }
}

#[cfg(test)]
mod tests {
    use labyard_api::Links;

    use super::*;

    #[test]
    fn nobody_may_frame_a_page_unless_the_settings_name_them() {
        assert!(policy(&Config::default(), &[]).contains("frame-ancestors 'none';"));
        let frame_origins = ["https://a.example", "http://b.example:81"].map(|text| text.parse().unwrap());
        let links = Links { frame_origins: frame_origins.into(), ..Links::default() };
        let policy = policy(&Config { links, ..Config::default() }, &[]);
        assert!(policy.contains("frame-ancestors https://a.example http://b.example:81;"), "{policy}");
        assert!("https://a.example; script-src *".parse::<Origin>().is_err());
    }

    #[test]
    fn without_xterm_the_page_names_pinned_copies_that_the_policy_allows() {
        let page = page(include_bytes!("../../web/learn.html"), &Config::default(), &XTERM);
        let page = String::from_utf8_lossy(&page);
        for (_, url) in XTERM {
            let tag = page.split('<').find(|tag| tag.contains(url)).unwrap();
            assert!(tag.contains("integrity=\"sha384-"), "{tag}");
            assert!(policy(&Config::default(), &XTERM).contains(url));
        }
    }
}
