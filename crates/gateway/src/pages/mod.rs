//! The learner's and the instructor's pages: the files of `web/`, and the headers that confine them.
//!
//! They are the same for everybody. A link's token is in its fragment, which a browser never sends.

pub mod text;

use std::future::ready;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use labyard_api::{Links, Origin};
use sha2::{Digest, Sha256};

use crate::link::Holder;

/// Names and contents, gathered by build.rs.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/web.rs"));

/// Where a binary that was built without xterm.js gets it. The page pins each file by its hash.
const XTERM: [(&str, &str); 3] = [
    ("xterm.js", "https://cdn.jsdelivr.net/npm/@xterm/xterm@6.0.0/lib/xterm.js"),
    ("xterm.css", "https://cdn.jsdelivr.net/npm/@xterm/xterm@6.0.0/css/xterm.css"),
    ("addon-fit.js", "https://cdn.jsdelivr.net/npm/@xterm/addon-fit@0.11.0/lib/addon-fit.js"),
];

pub fn path(holder: Holder) -> &'static str {
    match holder {
        Holder::Learner => "/learn",
        Holder::Instructor => "/teach",
    }
}

pub fn router<S: Clone + Send + Sync + 'static>(settings: &Links) -> Router<S> {
    let absent: Vec<_> =
        XTERM.into_iter().filter(|(wanted, _)| !FILES.iter().any(|(name, _)| name == wanted)).collect();
    let policy = policy(settings, &absent);
    FILES.iter().fold(Router::new(), |router, &(name, bytes)| {
        let (path, body) = match name {
            "learn.html" => (path(Holder::Learner).into(), page(bytes, settings, &absent)),
            "teach.html" => (path(Holder::Instructor).into(), page(bytes, settings, &absent)),
            _ => (format!("/assets/{name}"), Bytes::from_static(bytes)),
        };
        let file = File::new(name, body, &policy);
        router.route(&path, get(move |request: HeaderMap| ready(file.respond(&request))))
    })
}

fn page(template: &[u8], settings: &Links, absent: &[(&str, &str)]) -> Bytes {
    let html = String::from_utf8_lossy(template);
    let html = html.replace("{extension}", &settings.extension.seconds().to_string());
    absent.iter().fold(html, |html, (name, url)| html.replace(&format!("/assets/{name}"), url)).into()
}

fn policy(settings: &Links, absent: &[(&str, &str)]) -> String {
    let remote: String = absent.iter().map(|(_, url)| format!(" {url}")).collect();
    let parents: Vec<_> = settings.frame_origins.iter().map(Origin::as_str).collect();
    let parents = if parents.is_empty() { "'none'".into() } else { parents.join(" ") };
    // xterm.js colours its cells with inline styles. A lab's images are fetched by script, and shown from memory.
    format!(
        "default-src 'none'; script-src 'self'{remote}; style-src 'self' 'unsafe-inline'{remote}; \
         img-src 'self' https: blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-ancestors {parents}; require-trusted-types-for 'script'; trusted-types lab-text"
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
    use super::*;

    #[test]
    fn nobody_may_frame_a_page_unless_the_settings_name_them() {
        assert!(policy(&Links::default(), &[]).contains("frame-ancestors 'none';"));
        let frame_origins = ["https://a.example", "http://b.example:81"].map(|text| text.parse().unwrap());
        let policy = policy(&Links { frame_origins: frame_origins.into(), ..Links::default() }, &[]);
        assert!(policy.contains("frame-ancestors https://a.example http://b.example:81;"), "{policy}");
        assert!("https://a.example; script-src *".parse::<Origin>().is_err());
    }

    #[test]
    fn without_xterm_the_page_names_pinned_copies_that_the_policy_allows() {
        let page = page(include_bytes!("../../web/learn.html"), &Links::default(), &XTERM);
        let page = String::from_utf8_lossy(&page);
        for (_, url) in XTERM {
            let tag = page.split('<').find(|tag| tag.contains(url)).unwrap();
            assert!(tag.contains("integrity=\"sha384-"), "{tag}");
            assert!(policy(&Links::default(), &XTERM).contains(url));
        }
    }
}
