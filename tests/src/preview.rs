//! A web server in a sandbox, and a client that opens its previews as a browser would.

use labyard_protocol::Run;
use reqwest::{RequestBuilder, Url};

use crate::Namespace;

impl Namespace {
    /// Starts `preview_app.py` in a session once that is ready, on the ports 3000 and 8000.
    pub async fn serve_app(&self, session: &str) {
        self.ready(session).await;
        let app = include_str!("preview_app.py");
        let script = format!(
            "setsid --wait python3 - 3000 8000 >/tmp/app.log 2>&1 <<'END' || cat /tmp/app.log\n{app}END"
        );
        let outcome = self.agent(session).await.run(&Run { script, timeout_seconds: 60 }).await.unwrap();
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(0), ""), "the app needs python3");
    }
}

#[derive(Clone)]
pub struct Preview {
    pub http: reqwest::Client,
    /// Where the app's root is dialled, without a slash at the end.
    pub root: String,
    pub host: String,
    /// As `NAME=VALUE`.
    pub cookie: String,
}

impl Preview {
    /// The host of a preview's URL under `localhost`, with no cookie yet.
    pub fn at(url: &str) -> Self {
        let url: Url = url.parse().unwrap();
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Self {
            http: http.build().unwrap(),
            root: format!("http://127.0.0.1:{}", url.port().unwrap()),
            host: url.authority().into(),
            cookie: String::new(),
        }
    }

    /// Trades the URL's ticket for a cookie.
    pub async fn open(url: &str) -> Self {
        let (preview, ticket) = (Self::at(url), url.split_once('#').unwrap().1.to_owned());
        let reply = preview.request("POST", "/__labyard/ticket").body(ticket).send().await.unwrap();
        let cookie = reply.error_for_status().unwrap().headers()["set-cookie"].clone();
        Self { cookie: cookie.to_str().unwrap().split(';').next().unwrap().into(), ..preview }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.root));
        request.header("host", &self.host).header("cookie", &self.cookie)
    }
}
